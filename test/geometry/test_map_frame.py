import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import Elevation, RockMap


def test_the_origin_is_the_lower_left_corner_and_its_yaw_turns_the_map():
    assert_allclose(MapFrame(40, 20, 0.5, (10, 5, 0)).to_xy(np.array([0, 19])), [10.25, 5.25])
    assert_allclose(MapFrame(40, 20, 0.5, (10, 5, np.pi / 2)).to_xy(np.array([39.5, 19.5])), [10, 25])


@given(st.floats(-5e6, 5e6), st.floats(-3, 3), st.floats(0, 500), st.floats(0, 300))
def test_pixels_and_metres_round_trip(offset, yaw, u, v):
    frame = MapFrame(500, 300, 0.02, (offset, -offset, yaw))
    assert_allclose(frame.to_uv(frame.to_xy(np.array([u, v]))), [u, v], atol=1e-5)


@pytest.mark.parametrize("ratio", [0.6, 1.0, 1.7, 2.0, 5.3])
def test_a_coarser_raster_keeps_each_rock_in_place_across_bands(ratio):
    frame, rock = MapFrame(203, 2301, 0.01, (3, 4, 0.7)), np.zeros((2301, 203), bool)
    rock[1010:1041, 50:81] = True
    coarse = frame.average(RockMap.from_mask(rock, frame).rock, 0.01 * ratio).astype(float)
    centre = [(np.indices(coarse.shape)[axis] * coarse).sum() / coarse.sum() for axis in (1, 0)]
    assert_allclose(
        frame.coarsened(0.01 * ratio).to_xy(np.array(centre)), frame.to_xy(np.array([65, 1025])), atol=0.002
    )
    assert coarse.sum() / 255 * ratio**2 == pytest.approx(31**2, rel=0.04)


def test_cells_survive_packing(rng):
    grid = rng.choice(np.array([-1, 0, 100], np.int8), (30, 21))
    rocks = RockMap.from_cells([grid[:7], grid[7:]], MapFrame(21, 30, 1.0))
    assert_array_equal(rocks.rock(0, 30) > 0, grid == 100)
    assert_array_equal(rocks.unknown(5, 9) > 0, grid[5:9] == -1)


def test_a_slope_is_given_ahead_and_to_the_left():
    frame = MapFrame(20, 20, 1.0)
    rising_east = Elevation(0.1 * frame.to_xy(np.dstack(np.meshgrid(range(20), range(20))))[..., 0], frame)
    assert_allclose(rising_east.slope(np.array([10, 10, np.pi / 2]), 1.0), [0, -0.1], atol=1e-9)
