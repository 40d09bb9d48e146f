from dataclasses import replace

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from crossview_localiser.maps.layers import ROCK, UNKNOWN, AerialMap
from crossview_localiser.segmentation.tiles import TILE, segment_map, segment_tiles
from crossview_localiser.tools.simulation.scenario import Scenario
from support import parts, yard


def iou(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


@pytest.fixture(scope="module")
def compact():
    return parts()


def test_rocks_are_found_in_colour_and_in_grey(compact):
    pictures = [next(Scenario.random(kind, 11, 1).pictures())[1] for kind in ("mars", "moon", "sandpit")]
    truth = np.array([picture.mask for picture in pictures])
    greys = [np.dstack([cv2.cvtColor(picture.image, cv2.COLOR_RGB2GRAY)] * 3) for picture in pictures]
    assert iou(np.array([compact.mask(picture.image) for picture in pictures]), truth) > 0.7
    assert iou(np.array([compact.mask(grey) for grey in greys]), truth) > 0.65


@pytest.mark.parametrize("kind", ["mars", "moon", "sandpit"])
def test_sky_curtains_ripples_and_tracks_are_not_rock(kind, compact):
    shares = []
    for seed in range(3):
        bare = Scenario.random(kind, seed, 1, replace(Scenario.random(kind, seed, 1).renderer.site.plan, density=0))
        shares.append(compact.mask(next(bare.pictures())[1].image).mean())
    assert np.mean(shares) < 0.005


def test_a_map_keeps_its_rocks_in_place_and_its_border_unknown(compact):
    aerial = yard().aerial
    rgba = cv2.cvtColor(aerial.image, cv2.COLOR_RGB2RGBA)
    rgba[:, :90] = 0
    rocks = segment_map(AerialMap.from_image(rgba, yard().frame), compact.segmenter)
    assert_array_equal(rocks.unknown(0, 9999) > 0, rgba[..., 3] == 0)
    assert iou(rocks.rock(0, 9999)[:, 90:] > 0, aerial.mask[:, 90:]) > 0.7


class Bright:
    """Takes what is bright for rock, and is wrong at the rim of whatever it is shown."""

    fingerprint = "bright"

    def chances(self, image):
        assert max(image.shape) <= TILE
        chances = np.float32(image[..., 0] > 127)
        inner = np.s_[8:-8, 8:-8]
        return np.pad(chances[inner], 8, constant_values=1) if min(image.shape[:2]) > 16 else chances


@pytest.mark.parametrize(("height", "width", "zoom"), [(2100, 1025, 1), (1913, 100, 1), (513, 1409, 2), (5, 3, 1)])
def test_tiles_leave_no_seams(height, width, zoom, rng):
    rock = np.kron(rng.random((height // 4 + 1, width // 4 + 1)) > 0.7, np.ones((4, 4), bool))[:height, :width]
    rgba = np.dstack([rock * np.uint8(255)] * 3 + [np.full(rock.shape, 255, np.uint8)])
    found = np.concatenate(list(segment_tiles(lambda top, bottom: rgba[top:bottom], width, height, Bright(), zoom)))
    assert found.shape == rock.shape
    assert_array_equal(found[8:-8, 8:-8] == ROCK, rock[8:-8, 8:-8])
    assert UNKNOWN not in found
