import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from crossview_localiser.geometry import se2, se3
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.mount import Mount

poses = st.tuples(st.floats(-5e6, 5e6), st.floats(-5e6, 5e6), st.floats(-np.pi, np.pi)).map(np.array)
steps = st.tuples(st.floats(-5, 5), st.floats(-5, 5), st.floats(-np.pi, np.pi)).map(np.array)
tilts = st.floats(-1.4, 1.4)


@given(poses, steps)
def test_between_undoes_compose_at_any_map_coordinates(pose, step):
    assert_allclose(se2.difference(se2.between(pose, se2.compose(pose, step)), step), 0, atol=1e-8)


@given(steps, steps)
def test_composing_agrees_with_matrices(first, second):
    expected = se3.to_planar(se3.from_planar(first) @ se3.from_planar(second))
    assert_allclose(se2.difference(se2.compose(first, second), expected), 0, atol=1e-9)


def test_interpolation_takes_the_short_way_round():
    assert abs(se2.interpolate(np.array([0, 0, 3.0]), np.array([0, 0, -3.0]), 0.5)[2]) > 3.14


@given(tilts, tilts, st.floats(-3, 3))
def test_a_rotation_is_yaw_then_pitch_then_roll(roll, pitch, yaw):
    assert_allclose(
        se3.rotation(roll, pitch, yaw), Rotation.from_euler("ZYX", [yaw, pitch, roll]).as_matrix(), atol=1e-9
    )
    again = Mount.from_transform(Mount(1.0, pitch, roll, yaw).base_from_optical)
    assert_allclose([again.roll, again.pitch, again.yaw], [roll, pitch, yaw], atol=1e-7)


def test_a_positive_pitch_looks_down():
    assert_allclose(Mount(1.0, np.pi / 6).base_from_optical[:3, 2], [np.sqrt(0.75), 0, -0.5], atol=1e-9)


@given(steps, steps)
def test_a_moved_gaussian_matches_its_moved_samples(pose, step):
    rng, noise = np.random.default_rng(0), Gaussian(step, np.diag([0.02, 0.005, 0.01]) ** 2)
    start = Gaussian(pose, np.diag([0.01, 0.03, 0.02]) ** 2)
    moved = start.moved(step, noise.covariance)
    assert abs(moved.mahalanobis(se2.compose(start.sample(4000, rng), noise.sample(4000, rng))).mean() - 3) < 0.25
