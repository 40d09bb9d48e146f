"""The accuracy benchmark's faults, each over several seeds and whole drives."""

import re
from dataclasses import replace

import numpy as np
import pytest

from crossview_localiser.filtering.self_calibration import adjusted
from crossview_localiser.tools.benchmarks.accuracy import SKETCHED, sketched_trial
from crossview_localiser.tools.benchmarks.trials import summary
from support import parts

FACTORY = parts()


def outcomes(condition, frames=12):
    return [sketched_trial(condition, frames, 7, number).run(FACTORY) for number in range(3)]


@pytest.mark.parametrize("condition", SKETCHED)
def test_no_wrong_pose_and_a_reason_for_every_missing_one(condition):
    figures = summary(drives := outcomes(condition))
    assert figures["wrong_poses"] == 0
    assert figures.get("tracked_percent", 100) > 50
    assert all(bool(each.pose) != bool(each.reason) for drive in drives for each in drive.estimates if each)
    if condition in ("look_alike", "wrong_map"):
        assert figures["poses"] == 0


def test_a_frozen_camera_is_not_believed_again_after_a_gap_in_the_odometry():
    for drive in outcomes("frozen_camera"):
        assert [each.reason for each in drive.estimates[4:9]] == ["camera frozen"] * 5


def test_a_stamp_far_in_the_future_costs_only_its_own_frame():
    for drive in outcomes("stray_stamp"):
        assert drive.estimates[4] is None
        assert drive.estimates[5].state == drive.estimates[3].state


def miscalibrated(number, errors):
    trial = sketched_trial("plain", 50, 7, number)
    camera, mount = adjusted(trial.moments[0].view.camera, trial.moments[0].view.mount, np.array(errors))
    moments = [replace(each, view=replace(each.view, camera=camera, mount=mount)) for each in trial.moments]
    return replace(trial, moments=moments).run(FACTORY)


@pytest.mark.parametrize(
    ("errors", "setting"),
    [((np.radians(4), np.radians(3), np.log(1.15), 0), "pitch_deg"), ((0, 0, 0, 0.1), "focal_scale")],
)
def test_a_wrong_calibration_is_in_the_covariance_until_it_is_learnt_and_reported(errors, setting):
    drives = [miscalibrated(number, errors) for number in range(3)]
    assert summary(drives)["inside_95_ellipse_percent"] >= 85
    assert np.nanmedian([drive.errors[25:] for drive in drives]) < 0.03
    assert sum(bool(re.search(rf"set camera\.{setting}=", " ".join(drive.findings.values()))) for drive in drives) >= 2


def test_a_true_calibration_is_left_alone():
    assert [drive.findings for drive in outcomes("plain", 30)] == [{}] * 3
