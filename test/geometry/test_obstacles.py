import numpy as np
import pytest

from crossview_localiser.maps.frame import BAND, MapFrame
from crossview_localiser.maps.layers import GROUND, ROCK, UNKNOWN, RockMap, cells
from crossview_localiser.maps.obstacles import obstacle_cells

BOULDER, ACROSS_BANDS, PEBBLE, SOIL, NO_DATA = (420, 220), (105, BAND), (301, 701), (500, 900), (50, 50)


def rocks(yaw):
    rock, known = np.zeros((1200, 600), bool), np.ones((1200, 600), bool)
    rock[200:240, 400:440] = rock[BAND - 6 : BAND + 6, 103:108] = rock[699:704, 299:304] = True
    known[:100, :100] = False
    return RockMap.from_cells([cells(rock, known)], MapFrame(600, 1200, 0.01, (5e5, 4e6, yaw)))


def look_up(grid, frame, source, *pixels):
    u, v = np.rint(frame.to_uv(source.to_xy(np.array(pixels)))).astype(int).T
    return grid[v, u].tolist()


@pytest.mark.parametrize("yaw", [0, 0.9, -2.5])
def test_large_rocks_keep_their_place_on_a_grid_without_yaw(yaw):
    grid, frame = obstacle_cells(source := rocks(yaw), 0.1, 10**6)
    assert (frame.origin[2], frame.resolution) == (0, 0.05)
    found = look_up(grid, frame, source.frame, BOULDER, ACROSS_BANDS, PEBBLE, SOIL, NO_DATA)
    assert found == [ROCK, ROCK, GROUND, GROUND, UNKNOWN]
    assert (grid != UNKNOWN).sum() * 0.05**2 == pytest.approx(6 * 12 - 1, rel=0.03)


def test_no_obstacle_vanishes_from_a_coarse_grid():
    grid, frame = obstacle_cells(source := rocks(0.4), 0.1, 300)
    assert grid.size < 350
    assert look_up(grid, frame, source.frame, BOULDER, ACROSS_BANDS) == [ROCK, ROCK]
