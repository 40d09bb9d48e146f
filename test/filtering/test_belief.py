"""What must hold of the filter whatever its measurements are, tried on scripted ratios at a few places."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossview_localiser.filtering.channel import Channel
from crossview_localiser.filtering.localiser import Localiser
from crossview_localiser.filtering.workers import Simulated
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.gaussian import ANY_YAW, Gaussian
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.measurement.measurement import Effort, Match
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import Settings

LANES = 10.0, 30.0, 50.0, 70.0  # the y of each place, at which x is the frame's number


class Scripted:
    """`ratios[frame][lane]`, of which the search sees a lane from the frame `hidden[lane]` on."""

    convergence_radius, is_quick, needs_mask = 0.3, True, False

    def __init__(self, ratios, hidden=(0, 0, 0, 0), side=100.0):
        self.ratios, self.hidden, self.efforts, self.searches = ratios, hidden, [Effort(side, 0.1)], []

    def observe(self, view, brief=False):
        return Seen(self, round(view.stamp))


class Seen:
    def __init__(self, script, frame):
        self.script, self.frame = script, frame
        self.places = [np.array([frame, y, 0]) for y in LANES[: len(script.ratios[frame])]]

    def match(self, prior):
        for place, ratio in zip(self.places, self.script.ratios[self.frame], strict=True):
            if prior.mahalanobis(place) < 16:
                return Match(prior, Gaussian.around(place, 0.02, 0.005), ratio, ratio, (0.01, 0.001))
        return Match(prior, prior, -10.0, -10.0, (0.01, 0.001))

    def search(self, region, effort):
        self.script.searches.append(self.frame)
        return [each for each, since in self._within(region) if self.frame >= since]

    def look_alikes(self, pose, region):
        return [each for each, _ in self._within(region)]

    def distortion(self, pose):
        return None

    def _within(self, region):
        for place, since in zip(self.places, self.script.hidden, strict=False):
            is_within = region.left <= place[0] <= region.right and region.bottom <= place[1] <= region.top
            if is_within and (match := self.match(Gaussian.around(place, 0.5, 0.15))).ratio > 0:
                yield match, since


def drive(script, hint=None, change=lambda view: view, worker=None, **settings):
    settings, frame = Settings().changed(settings), MapFrame(100, 100, 1.0)
    localiser = Localiser(settings, frame, {0: Channel(settings, [script], 1.0)}, worker)
    localiser.start(None if hint is None else localiser.hint([0, LANES[hint], 0]))
    camera, estimates = Camera.ideal(32, 32, 1.5), []
    for n in range(len(script.ratios)):
        view = View(float(n), np.random.default_rng(n).random((32, 32)) > 0.5, camera, Mount(1.0))
        estimates.append(localiser.step(change(view), Odometry(np.array([n, 0.0, 0]))))
    return estimates


def lanes(*arguments, **options):
    """For each frame, the lane that is published, or "-"."""
    return "".join(str(round((e.pose.mean[1] - 10) / 20)) if e.pose else "-" for e in drive(*arguments, **options))


@given(st.lists(st.tuples(st.floats(-12, 90), st.floats(0.85, 1.15)), min_size=2, max_size=10), st.integers(0, 6))
def test_of_two_equal_places_neither_is_published_whichever_is_found_first(views, delay):
    ratios = [(ratio, ratio * noise) for ratio, noise in views]
    for hidden in ((0, delay), (delay, 0)):
        assert set(lanes(Scripted(ratios, hidden))) == {"-"}


@given(st.lists(st.tuples(*[st.sampled_from([-10, 2, 20, 45, 80])] * 3), min_size=1, max_size=6))
def test_the_order_of_the_places_changes_nothing(ratios):
    first = lanes(Scripted(ratios))
    for order in itertools.islice(itertools.permutations(range(3)), 1, None, 2):
        shuffled = lanes(Scripted([[row[n] for n in order] for row in ratios]))
        assert "".join(each if each == "-" else str(order[int(each)]) for each in shuffled) == first


@given(st.lists(st.floats(-12, 4), min_size=1, max_size=12))
def test_what_chance_can_give_confirms_no_place(ratios):
    assert set(lanes(Scripted([(each,) for each in ratios]))) == {"-"}


@given(st.integers(3, 12), st.floats(-30, 2), st.floats(30, 300))
def test_one_stray_frame_moves_nothing_and_costs_only_its_own_pose(before, here, there):
    ratios = [(60, -10)] * before + [(here, there)] + [(60, -10)] * 2
    assert lanes(Scripted(ratios)) == "0" * before + "-00"


@given(st.integers(1, 12), st.floats(-30, 2))
def test_however_long_it_was_tracked_a_kidnap_costs_one_frame(before, left):
    assert lanes(Scripted([(60, -10)] * before + [(left, 60)] * 3)) == "0" * before + "-11"


def test_weak_views_add_up_and_so_does_their_past_for_a_place_that_is_found_late():
    assert lanes(Scripted([(12,)] * 8)).endswith("00")
    assert lanes(Scripted([(12,)] * 8, hidden=(7,))) == "-" * 7 + "0"


def test_a_tie_ends_where_the_ground_differs_and_stays_ended():
    assert lanes(Scripted([(60, 60)] * 3 + [(20, 60)] * 2 + [(60, 60)] * 12)) == "---" + "1" * 14


def test_a_hint_breaks_a_tie_and_no_more():
    assert lanes(Scripted([(60, 61)] * 12), hint=0) == "0" * 12
    assert "0" not in lanes(Scripted([(48, 62)] * 12), hint=0)
    assert lanes(Scripted([(-10, 62)] * 3), hint=0).endswith("11")


def test_a_hint_spares_the_wait_only_on_a_map_that_takes_long_to_search():
    def first_pose(side, hint):
        return lanes(Scripted([(60,)] * 16, side=side), hint=hint).index("0")

    assert first_pose(10, 0) == 0 < 5 < first_pose(10, None)
    assert first_pose(25, 0) > 0


@pytest.mark.parametrize("lane", [0, 1])
def test_a_satellite_fix_breaks_a_tie_and_a_false_one_does_not_move_a_clear_fit(lane):
    def fixed(view):
        return replace(view, gnss=Gaussian.around([3, LANES[lane] + 2, 0], 2, ANY_YAW)) if view.stamp == 3 else view

    assert lanes(Scripted([(60, 60)] * 12), change=fixed) == "---" + str(lane) * 9
    assert lanes(Scripted([(60, -10)] * 12), change=fixed) == "0" * 12


def test_it_coasts_a_short_way_over_nothing_and_as_far_as_it_is_told_over_ground_that_does_not_fit():
    def states(ratios, **settings):
        return "".join(each.state[0] for each in drive(Scripted([(r,) for r in ratios]), **settings))

    assert states([60, 16, 5, 0, 0, 0, 0, 60]) == "tttccclt"
    assert states([60, 60, -10, -10, -10, 60]) == "ttlllt"
    assert states([60, 60, -10, -10, -10, 60], **{"gate.coasting_distance": 2.5}) == "ttcclt"


def test_a_view_that_fits_nothing_is_reported_although_the_search_never_answers():
    class Stuck(Simulated):
        def wait(self):
            return self.job and self.job.keyframe.number < 2 and super().wait()

    assert lanes(Scripted([(60,), (60,), (-10,), (60,)]), worker=Stuck()) == "00-0"


def test_the_effort_of_a_search_in_vain_falls():
    drive(script := Scripted([(-10,)] * 30, side=50))
    per_frame = np.bincount(script.searches)
    assert per_frame[:5].min() > per_frame[-10:].max() > 0
