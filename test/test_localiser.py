"""Whole drives, on masks that are sketched and damaged so that they are quick."""

from dataclasses import replace

import numpy as np
import pytest

from crossview_localiser.geometry import se2
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import RockMap, SiteMap
from crossview_localiser.pipeline.session import Session
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.settings import read_parameters
from crossview_localiser.tools.simulation.damaged import DamagedMasks
from crossview_localiser.tools.simulation.drive import sense
from support import ROOT, distance, parts, sketched

TICKS = range(0, 300, 10)
NEAR = 0.25
OFF = np.array([0.07, -0.07, 0.12])


def session_on(site, hint=None, yaw=None, **settings):
    session = Session(parts(**settings), None if hint is None else list(hint), yaw)
    session.set_map(site)
    return session


def drive(masks, session, ticks=TICKS, odometry=True):
    """The estimates, and the error of each that has a pose (NaN for the rest)."""
    estimates = [session.step(masks.view(tick), masks.odometry(tick) if odometry else None) for tick in ticks]
    truths = masks.scenario.drive.planar[list(ticks)]
    return estimates, np.array(
        [distance(e.pose.mean, t) if e.pose else np.nan for e, t in zip(estimates, truths, strict=True)]
    )


def hinted(masks, **settings):
    return session_on(masks.site, masks.scenario.drive.planar[0] + OFF, **settings)


@pytest.mark.parametrize(
    ("measurement", "median"), [("embedding,landmarks", 0.02), ("landmarks", 0.02), ("embedding", 0.2)]
)
def test_each_measurement_tracks_alone_and_fused(measurement, median):
    _, errors = drive(sketched(), hinted(sketched(), measurement=measurement))
    assert np.isfinite(errors).mean() >= 0.8
    assert np.nanmedian(errors) < median


@pytest.mark.parametrize("seed", range(4))
def test_it_finds_itself_with_no_initial_pose(seed):
    estimates, errors = drive(sketched(seed), session_on(sketched(seed).site))
    assert all(estimate.state == "tracking" for estimate in estimates[4:])
    assert np.nanmax(errors) < 0.12


def test_the_embedding_alone_finds_the_rover_from_its_index():
    _, errors = drive(sketched(), session_on(sketched().site, measurement="embedding"))
    assert np.isfinite(errors[-10:]).all()
    assert np.nanmax(errors) < 0.7


def test_a_known_heading_narrows_the_search_and_a_wrong_one_excludes_the_truth():
    masks, yaw = sketched(), sketched().scenario.drive.planar[0, 2]
    assert drive(masks, session_on(masks.site, yaw=yaw), TICKS[:3])[1][-1] < NEAR
    assert np.isnan(drive(masks, session_on(masks.site, yaw=yaw + 2), TICKS[:3])[1]).all()


@pytest.mark.parametrize("hint", [True, False])
@pytest.mark.parametrize("seed", [1, 2])
def test_another_sites_map_gives_no_pose(seed, hint):
    session = session_on(sketched(seed).site, sketched().scenario.drive.planar[0] if hint else None)
    estimates, _ = drive(sketched(), session)
    assert {estimate.state for estimate in estimates} == {"searching"}
    assert sum(estimate.reason == "nothing fits" for estimate in estimates) > len(estimates) / 2


def test_a_wrong_hint_is_overruled():
    _, errors = drive(sketched(), session_on(sketched().site, (3, 3, 1)), TICKS[:5])
    assert np.nanmax(errors) < NEAR


@pytest.mark.parametrize("seed", range(5))
def test_two_places_that_look_alike_are_both_kept_and_neither_is_published(seed):
    masks = sketched(seed)
    frame, rock = masks.site.frame, masks.site.rocks.rock(0, 9999)
    twice = MapFrame(2 * frame.width, frame.height, frame.resolution)
    session = session_on(SiteMap(twice, RockMap.from_mask(np.hstack([rock, rock]), twice)), measurement="landmarks")
    estimates, errors = drive(masks, session, TICKS[:6])
    first, second = (each.pose.mean for each in session.localiser.belief.tracks[:2])
    assert distance(first, second) == pytest.approx(frame.size[0], abs=0.1)
    assert estimates[-1].reason == "two places fit"
    # Near the seam one copy sees the other's rocks on its map, so the drive may in the end tell them apart.
    assert np.isnan(errors).all()
    assert not (drive(masks, session, TICKS[6:])[1] > NEAR).any()


@pytest.mark.parametrize("parked", [False, True])
def test_carried_off_it_notices_and_recovers(parked):
    masks, session = sketched(), hinted(sketched())
    drive(masks, session, TICKS[:8])
    wheels = masks.scenario.drive.odometry
    errors = []
    for tick in range(190, 240, 10):
        reading = (
            wheels[70]
            if parked and tick == 190
            else se2.compose(wheels[70], se2.between(wheels[190 if parked else 180], wheels[tick]))
        )
        pose = session.step(replace(masks.view(tick), stamp=masks.view(tick - 110).stamp), Odometry(reading)).pose
        errors.append(distance(pose.mean, masks.scenario.drive.planar[tick]) if pose else np.nan)
    assert not np.any(np.array(errors) > NEAR)
    assert errors[-1] < 0.05


def test_without_odometry_or_images_the_rocks_alone_carry_it():
    _, errors = drive(sketched(), hinted(sketched()), odometry=False)
    assert (errors < NEAR).mean() >= 0.9
    assert np.nanmax(errors) < NEAR


def test_rocks_that_all_vanish_at_once_may_be_a_kidnap_so_there_is_no_pose_until_they_are_back():
    masks, session = sketched(), hinted(sketched())
    drive(masks, session, TICKS[:5])
    empty = replace(view := masks.view(TICKS[5]), rocks=0 * view.mask > 0)
    assert session.step(empty, masks.odometry(TICKS[5])).reason == "too little in view"
    assert session.step(masks.view(TICKS[6]), masks.odometry(TICKS[6])).pose


def test_in_the_dark_it_coasts_ever_less_surely_and_then_says_lost():
    masks, session = sketched(), hinted(sketched())
    drive(masks, session, TICKS[:5])
    black = np.zeros((*masks.view(0).mask.shape, 3), np.uint8)
    dark = (replace(masks.view(tick), rocks=black[..., 0] > 0, image=black) for tick in TICKS[5:])
    blind = [session.step(view, masks.odometry(tick)) for view, tick in zip(dark, TICKS[5:], strict=True)]
    assert not any(each.pose for each in blind)
    coasting = [
        (e.guess, masks.scenario.drive.planar[tick])
        for e, tick in zip(blind, TICKS[5:], strict=True)
        if e.state == "coasting"
    ]
    assert len(coasting) == 3  # three camera heights
    assert (np.diff([np.linalg.det(pose.covariance) for pose, _ in coasting]) > 0).all()
    assert all(pose.mahalanobis(truth) < 12 for pose, truth in coasting)
    assert (blind[-1].state, blind[-1].reason) == ("lost", "camera dark or dazzled")


@pytest.mark.parametrize("odometry", [True, False])
def test_a_parked_minute_makes_it_no_surer(odometry):
    masks = DamagedMasks(sketched().scenario, missed=0.02, false=0.01)
    session = hinted(masks)
    before = drive(masks, session, TICKS[:6], odometry)[0][-1]
    for second in range(1, 61):
        view = replace(masks.view(50, noise_seed=second), stamp=before.stamp + second)
        after = session.step(view, masks.odometry(50) if odometry else None)
    assert np.trace(after.pose.covariance) > 0.7 * np.trace(before.pose.covariance)
    assert distance(after.pose.mean, before.pose.mean) < 0.03


def test_the_covariance_is_honest_at_any_frame_rate():
    distances = {1: [], 10: []}
    for seed in range(3):
        masks = sketched(seed)
        for every, found in distances.items():
            ticks = range(0, 150, every)
            estimates, _ = drive(masks, hinted(masks, calibration__error_probability=0), ticks)
            found += [
                e.pose.mahalanobis(masks.scenario.drive.planar[t])
                for e, t in zip(estimates, ticks, strict=True)
                if e.pose
            ]
    for found in distances.values():
        assert np.mean(np.array(found) < 7.81) >= 0.9
        assert np.median(found) > 0.4


def test_an_odometry_restart_is_ridden_through():
    masks, session = sketched(), hinted(sketched())
    drive(masks, session, TICKS[:10])
    wheels = masks.scenario.drive.odometry
    poses = [
        session.step(masks.view(tick), Odometry(se2.between(wheels[95], wheels[tick]), epoch=1)).pose
        for tick in TICKS[10:14]
    ]
    assert all(
        distance(pose.mean, masks.scenario.drive.planar[tick]) < 0.06
        for pose, tick in zip(poses, TICKS[10:], strict=False)
    )


def test_a_looping_bag_starts_again_and_one_late_frame_does_not():
    masks, session = sketched(), hinted(sketched())
    drive(masks, session, TICKS[:8])
    assert session.step(masks.view(20), masks.odometry(20)) is None
    assert drive(masks, session, [80])[1][0] < 0.05
    assert session.step(masks.view(0), masks.odometry(0)) is None
    assert (drive(masks, session, [10, 20, 30])[1] < 0.08).all()


@pytest.mark.parametrize("yaw", [np.pi / 2, np.pi])
def test_a_camera_that_faces_sideways_or_backwards(yaw):
    scenario = sketched().scenario
    masks = DamagedMasks(replace(scenario, mount=replace(scenario.mount, yaw=yaw, y=0.2)))
    _, errors = drive(masks, hinted(masks))
    assert np.isfinite(errors).mean() > 0.8
    assert np.nanmedian(errors) < 0.03


def test_a_third_of_the_rocks_gone_since_the_map_was_made():
    masks = DamagedMasks(sketched().scenario, missed=0.35, false=0.25, unmapped=0.3)
    _, errors = drive(masks, hinted(masks))
    assert np.isfinite(errors).mean() > 0.7
    assert np.nanmax(errors) < NEAR


def test_a_new_map_mid_drive_moves_the_pose_into_its_frame():
    masks, session = sketched(), hinted(sketched())
    drive(masks, session, TICKS[:5])
    frame = replace(masks.site.frame, origin=(3e5, 4e6, 0.6))
    session.set_map(SiteMap(frame, replace(masks.site.rocks, frame=frame)))
    assert session.state == "searching"
    pose = drive(masks, session, TICKS[5:9])[0][-1].pose
    assert distance(pose.mean, se2.compose(frame.pose, masks.scenario.drive.planar[80])) < 0.04


def test_a_rover_that_leaves_the_map_ends_lost_and_is_never_overconfident(rng):
    scenario = sketched().scenario
    route = np.column_stack([np.linspace(5, 24, 360), np.full(360, 5.0), np.zeros(360)])
    masks = DamagedMasks(replace(scenario, drive=sense(scenario.renderer.site, route, rng)))
    estimates, _ = drive(masks, hinted(masks), range(0, 360, 10))
    assert (estimates[3].state, estimates[-1].state) == ("tracking", "lost")
    assert estimates[-1].reason == "off the map"
    assert all(e.pose.mahalanobis(truth) < 16 for e, truth in zip(estimates, route[::10], strict=True) if e.pose)


def test_the_papers_filter_follows_a_rover_like_the_papers(rng):
    scenario = sketched().scenario
    route = np.column_stack([3 + 0.025 * np.arange(200), np.full(200, 5.0), np.zeros(200)])
    masks = DamagedMasks(replace(scenario, drive=sense(scenario.renderer.site, route, rng)))
    session = session_on(masks.site, route[0], **read_parameters(ROOT / "config" / "paper.yaml"))
    estimates, errors = drive(masks, session, range(0, 200, 5), odometry=False)
    assert len(session.localiser.belief.best.particles.poses) == 500
    assert sum(np.isfinite(estimate.ratio) for estimate in estimates) == 20
    assert np.nanmedian(errors[::2]) < 0.25


def test_a_seed_repeats_a_run():
    first, second = (drive(sketched(), hinted(sketched()), TICKS[:4])[1] for _ in range(2))
    assert first.tolist() == second.tolist()


def test_a_parked_rover_searches_all_of_a_map_too_large_for_one_frame():
    masks, frame = sketched(), sketched().site.frame
    wide = MapFrame(24 * frame.width, frame.height, frame.resolution, (-23 * frame.size[0], 0, 0))
    rock = np.pad(masks.site.rocks.rock(0, 9999), ((0, 0), (23 * frame.width, 0)))
    session = session_on(SiteMap(wide, RockMap.from_mask(rock, wide)))
    estimates = [session.step(replace(masks.view(20), stamp=second), masks.odometry(20)) for second in range(5)]
    assert estimates[0].cause == "still searching"
    assert distance(estimates[-1].pose.mean, masks.scenario.drive.planar[20]) < 0.05


def test_after_an_interruption_the_same_view_confirms_the_pose_again():
    masks, session = sketched(), hinted(sketched())
    last = drive(masks, session, TICKS[:3])[0][-1]
    assert session.localiser.camera_fell_silent().reason == "camera silent"
    assert session.state == "lost"
    assert session.step(replace(masks.view(20), stamp=last.stamp + 9), masks.odometry(20)).pose


def test_a_blind_guess_is_not_published():
    masks, session = sketched(), hinted(sketched())
    drive(masks, session, TICKS[:6])
    view = masks.view(60)
    assert session.step(replace(view, rocks=0 * view.mask > 0), None).state == "lost"


def test_a_driver_that_repeats_one_frame_leaves_a_second_of_odometry_and_then_no_pose():
    masks, session = sketched(), hinted(sketched())
    drive(masks, session, TICKS[:6])
    for tick in range(52, 90, 2):
        estimate = session.step(replace(masks.view(50), stamp=masks.view(tick).stamp), masks.odometry(tick))
        assert (estimate.state in ("tracking", "coasting")) == (tick < 60)
        assert tick >= 60 or distance(estimate.guess.mean, masks.scenario.drive.planar[tick]) < 0.06
    assert (drive(masks, session, TICKS[9:12])[1] < 0.06).all()


def test_wheels_that_spin_between_slow_frames_do_not_move_the_pose():
    masks = DamagedMasks(sketched().scenario, missed=0.02, false=0.01)
    session = hinted(masks)
    drive(masks, session, TICKS[:6])
    for tick in TICKS[6:12]:
        stuck = replace(masks.view(50, noise_seed=tick), stamp=masks.view(tick).stamp)
        assert distance(session.step(stuck, masks.odometry(tick)).pose.mean, masks.scenario.drive.planar[50]) < 0.06
