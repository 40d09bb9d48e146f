"""The descriptors of a whole view, which `birdseye.descriptor` offers beside the embedding per pixel."""

from dataclasses import replace

import numpy as np
import pytest

from crossview_localiser.measurement.birdseye.whole_view.likelihood import WholeView
from crossview_localiser.measurement.birdseye.whole_view.warp import lay_flat
from crossview_localiser.measurement.sampling import Sampling
from support import meadow


@pytest.mark.parametrize("descriptor", ["sift", "surf", "freak", "phow"])
def test_each_of_the_papers_descriptors_prefers_the_true_pose(descriptor):
    scenario, site, views = meadow()
    matcher, beaten = WholeView(site.aerial, 2.0, descriptor, None, Sampling()), []
    for view, truth in zip(views[3::2], scenario.drive.planar[30::20], strict=True):
        match = matcher.observe(view).flat
        beaten.append(np.mean(match.chance < match.scorer.scores(matcher.to_pixels(truth[None]))))
    assert np.median(beaten) > 0.9


def test_what_stands_up_is_left_out():
    view = meadow()[2][0]
    image = view.image.copy()
    image[120:200, 300:340] = (20, 25, 70)  # a wall ahead, whose foot is 4.8 m away
    weight = lay_flat(replace(view, image=image), 48, 0.25).weight
    assert weight[48, 48 + 14] > 0.9
    assert not weight[48, 48 + 23 :].any()
    assert weight[48, 48 - 40] > 0.9
