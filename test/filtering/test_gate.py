"""What the camera's health and the set-up's faults make the localiser say."""

from dataclasses import replace

import numpy as np
import pytest

from crossview_localiser.filtering.self_calibration import SelfCalibration
from crossview_localiser.maps.layers import SiteMap
from crossview_localiser.measurement.distortion import Distortion
from crossview_localiser.motion.clock import ClockOffset
from crossview_localiser.pipeline.session import Session
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.settings import CalibrationSettings
from support import parts, rendered, sketched, yard


@pytest.mark.parametrize("measurement", ["auto", "birdseye"])
@pytest.mark.parametrize("odometry", [True, False])
def test_a_frozen_picture_gives_no_pose_until_its_pixels_change(measurement, odometry):
    scenario, site, views = rendered(yard(seconds=7), factory := parts(measurement=measurement))
    session, estimates = Session(factory), []
    session.set_map(site)
    for n, view in enumerate(views):
        shown = replace(views[2], stamp=view.stamp) if n in (3, 4) else view
        estimates.append(session.step(shown, Odometry(scenario.drive.odometry[10 * n]) if odometry else None))
    assert [each.reason for each in estimates[2:5]] == ["", "camera frozen", "camera frozen"]
    assert estimates[-1].state == "tracking"


def test_a_dark_camera_is_named():
    masks, session = sketched(), Session(parts())
    session.set_map(masks.site)
    view = replace(masks.view(0), rocks=np.zeros((360, 640), bool), image=np.full((360, 640, 3), 2, np.uint8))
    assert session.step(view, None).reason == "camera dark or dazzled"


def test_a_map_at_the_wrong_scale_is_reported_with_its_true_resolution():
    masks, session = sketched(), Session(parts())
    frame = replace(masks.site.frame, resolution=1.2 * masks.site.frame.resolution)
    session.set_map(SiteMap(frame, replace(masks.site.rocks, frame=frame)))
    for tick in range(0, 300, 10):
        session.step(masks.view(tick), Odometry(masks.scenario.drive.planar[tick]))
    assert float(session.findings["map scale"].split()[-1]) == pytest.approx(masks.site.frame.resolution, rel=0.03)


@pytest.mark.parametrize(("sigma", "least", "most"), [(0.003, 0.27, 0.33), (0.5, 0, 0.03)])
def test_a_views_tilt_is_reported_only_as_far_as_it_was_seen(sigma, least, most):
    calibration, precision = SelfCalibration(CalibrationSettings()), np.diag([1e5, 1e5, sigma**-2, 1e5])
    calibration.learn(sketched().view(0), Distortion(precision, precision @ (0, 0, 0.3, 0), np.zeros((3, 4))), 1.0)
    assert least < abs(calibration.tilt[0]) < most


@pytest.mark.parametrize("offset", [-0.3, 0.0, 0.2])
def test_a_clock_offset_shows_in_the_turns_and_is_in_doubt_until_then(offset, rng):
    clock, ticks = ClockOffset(1.0), np.arange(-30, 300) / 10
    totals = np.column_stack([1.03 * np.sin(ticks / 1.5), ticks])
    for second in range(1, 30):
        recent = slice(10 * second + 5, 10 * second + 31)
        clock.follow(second, np.column_stack([ticks[recent] - second, totals[recent]]), True)
        turned = np.diff(np.sin((np.array([second - 1, second]) + offset) / 1.5))[0]
        clock.add(second - 1, second, turned + rng.normal(0, 0.003), 1.0)
        if second == 8:
            assert clock.mean_square == pytest.approx(offset**2, abs=0.03)
    assert clock.offset == pytest.approx(offset, abs=0.03)
