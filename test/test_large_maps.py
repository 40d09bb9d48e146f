"""A large map is read a window at a time, and its rocks are found only when they are needed."""

import tempfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from crossview_localiser.io.unpacked import Unpacked
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import LaterRocks, RockMap, SiteMap
from crossview_localiser.maps.stretch import Stretch
from crossview_localiser.maps.true_scale import at_true_scale
from crossview_localiser.pipeline.factory import Factory
from support import frames
from support.survey import write_large_map


@pytest.mark.parametrize("has_room", [True, False])
def test_windows_come_out_the_same_in_any_order_and_with_room_each_row_is_decoded_once(has_room, rng, monkeypatch):
    picture, decoded = rng.integers(0, 256, (300, 50, 4), np.uint8), []
    if not has_room:
        monkeypatch.setattr(tempfile, "tempdir", "/nowhere")

    def read(top, bottom, left, right):
        decoded.extend(range(300)[top:bottom])
        return picture[top:bottom, left:right]

    unpacked = Unpacked(read, 50, 300)
    for top, bottom, left, right in ((200, 320, 10, 30), (5, 140, 20, 70), (0, 300, 0, 50)):
        assert_array_equal(unpacked.window(top, bottom, left, right), picture[top:bottom, left:right])
    assert (decoded == list(range(300))) == has_room


@pytest.mark.parametrize("is_awaited", [True, False])
def test_later_rocks_are_stretched_as_others_are(is_awaited, rng):
    frame = MapFrame(80, 60, 0.1, to_ground=Stretch(np.diag([1.1, 1.0]), np.zeros(2)))
    rocks = RockMap.from_mask(rng.random((60, 80)) > 0.7, frame)
    later = LaterRocks(frame, None if is_awaited else lambda: rocks)
    true = at_true_scale(SiteMap(frame, later_rocks=later))
    assert (true.rocks_at_hand, true.later_rocks.are_awaited) == (None, is_awaited)
    if is_awaited:
        later.supply(rocks)
    assert_array_equal(true.later_rocks.get().rock_bits, at_true_scale(SiteMap(frame, rocks)).rocks.rock_bits)


def test_a_replay_segments_a_large_map_only_for_a_view_that_needs_it(crossview, drive, tmp_path, monkeypatch):
    asked, rock_map = [], Factory.rock_map
    monkeypatch.setattr(Factory, "rock_map", lambda *arguments: asked.append(1) or rock_map(*arguments))
    inputs = "replay", drive / "bag", "--map", write_large_map(tmp_path), "--out", tmp_path / "out", "--initial-pose"
    for ample, times in ((10, 0), (10_000, 1)):
        crossview(*inputs, *(drive / "start.txt").read_text().split(), f"--set=belief.ample_ratio={ample}")
        assert sum(row["state"] == "tracking" for row in frames(tmp_path / "out")) >= 14
        assert len(asked) == times
