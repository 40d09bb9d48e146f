"""Faults between two updates, with a camera at 10 Hz."""

from dataclasses import replace

import numpy as np
import pytest

from crossview_localiser.geometry import se2
from crossview_localiser.pipeline.session import Session
from crossview_localiser.sensors.odometry import Odometry
from support import distance, parts, sketched

FAULT = 41  # the last frame before it


def drive(places, readings, change=lambda frame, view: view):
    """Each frame's estimate and error, for the ticks at which the rover is and what its odometry says."""
    masks = sketched()
    truth = masks.scenario.drive.planar
    session = Session(parts(), truth[0].tolist())
    session.set_map(masks.site)
    estimates = [
        session.step(change(frame, replace(masks.view(tick, frame), stamp=frame / 10)), Odometry(reading))
        for frame, (tick, reading) in enumerate(zip(places, readings, strict=True))
    ]
    errors = [distance(e.pose.mean, truth[t]) if e.pose else np.nan for e, t in zip(estimates, places, strict=True)]
    return estimates, np.array(errors)


@pytest.fixture
def wheels():
    return sketched().scenario.drive.odometry


@pytest.mark.parametrize("fault", ["the wheels spin", "the odometry freezes"])
def test_when_odometry_and_the_ground_part_the_pose_stays_with_the_ground(fault, wheels):
    moving, stuck = np.arange(70), np.arange(70).clip(max=FAULT)
    _, errors = drive(stuck, wheels[moving]) if fault == "the wheels spin" else drive(moving, wheels[stuck])
    assert np.isfinite(errors[FAULT:]).mean() > 0.9
    assert np.nanmax(errors[FAULT:]) < 0.08


def test_carried_off_between_updates_it_publishes_no_stale_pose(wheels):
    places = np.arange(55) + 100 * (np.arange(55) > FAULT)
    readings = wheels[:55].copy()
    readings[FAULT:] = se2.compose(wheels[FAULT], se2.between(wheels[FAULT + 100], wheels[FAULT + 100 : 155]))
    _, errors = drive(places, readings)
    assert np.nanmax(errors) < 0.1
    assert np.isfinite(errors[-1])


def test_one_bad_frame_costs_a_moving_rover_one_pose(wheels):
    def mirrored(frame, view):
        return replace(view, rocks=view.mask[:, ::-1].copy()) if frame == FAULT + 1 else view

    _, errors = drive(np.arange(50), wheels[:50], mirrored)
    assert np.flatnonzero(np.isnan(errors[5:])).tolist() == [FAULT + 1 - 5]


def test_frames_that_agree_with_the_odometry_do_not_count(wheels):
    estimates, errors = drive(np.arange(60), wheels[:60])
    assert sum(np.isfinite(estimate.ratio) for estimate in estimates) <= 16
    assert np.nanmax(errors) < 0.06
