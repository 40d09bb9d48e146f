from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from crossview_localiser.geometry import se2
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.motion.odometry import OdometryModel
from crossview_localiser.motion.visual_odometry import VisualOdometry
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.sensors.view import View
from support import yard


@pytest.mark.parametrize(
    "step", [(-0.4, 0, 0), (0, 0, 1.2), (0, 0.3, 0), (-0.002, 0.001, 0.5)], ids=["reverse", "spin", "slip", "creep"]
)
def test_any_kind_of_motion_is_carried_over_whole(step):
    start = np.array([3, -2, 3.0])
    motion = OdometryModel(0.5).motion(Odometry(start), Odometry(se2.compose(start, np.array(step))))
    assert_allclose(motion.mean, step, atol=1e-9)
    assert motion.sigma < 0.06


@pytest.mark.parametrize(("scale", "lever"), [(1.12, None), (40.0, np.zeros(3)), (0.01, np.zeros(3))])
def test_the_scale_and_the_turn_bias_are_learnt_from_fixes(scale, lever, rng):
    model, truth, odometry = OdometryModel(0.5, metric=lever is None), np.zeros(3), np.zeros(3)
    assert model.has_scale == (lever is None)
    for _ in range(40):
        step = np.array([0.5, 0, rng.normal(0, 0.2)])
        measured = step * (scale, scale, 0.92) + (0, 0, 0.015 * (lever is None))
        readings = Odometry(odometry, lever=lever), Odometry(odometry := se2.compose(odometry, measured), lever=lever)
        model.learn(
            *readings,
            Gaussian.around(truth, 0.01, 0.003),
            Gaussian.around(truth := se2.compose(truth, step), 0.01, 0.003),
        )
    assert model.has_scale
    assert_allclose(model.motion(*readings).mean, step, atol=0.006)


@pytest.fixture(scope="module")
def first_view():
    return view_after(np.zeros(3))


def view_after(step):
    scenario = yard()
    pose = se2.compose(scenario.drive.planar[0], np.array(step, float))
    eye = scenario.renderer.site.terrain.stand(pose, 0.3) @ scenario.mount.base_from_optical
    picture = scenario.renderer.ground(scenario.camera, eye, scenario.light)
    return View(0, picture.mask, scenario.camera, scenario.mount, image=picture.image)


@pytest.mark.parametrize("step", [(0, 0, 0), (0.03, 0, 0.01), (0.55, 0.12, 0.45), (-0.3, 0, -0.1), (0, 0, -0.4)])
def test_visual_odometry_measures_a_step_in_metres(step, first_view):
    motion = VisualOdometry().between(first_view, view_after(step))
    assert_allclose(motion.mean, step, atol=0.003 + 0.08 * np.abs(step).max())
    assert motion.mahalanobis(np.array(step, float)) < 14


def test_visual_odometry_admits_when_it_cannot_tell(first_view):
    assert VisualOdometry().between(first_view, view_after((4, 1, 2))) is None
    assert VisualOdometry().between(first_view, replace(first_view, image=np.full_like(first_view.image, 255))) is None
