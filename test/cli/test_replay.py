import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import rasterio
from affine import Affine

from crossview_localiser.geometry import se2, se3
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.resizing import resize
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.bag_writer import write_bag
from crossview_localiser.io.images import read_image, read_mask, read_pixels, write_image
from crossview_localiser.io.maps import write_map
from crossview_localiser.io.trajectories import read_trajectory, write_tum
from crossview_localiser.pipeline import replay as core
from crossview_localiser.tools.cli.main import main
from support import FRAMES, distance, frames, yard

SCENARIO = yard()
DRIVE = SCENARIO.drive
HINT = ["--initial-pose", *(DRIVE.planar[0] + np.array([0.07, -0.07, 0.12]))]


@pytest.fixture(scope="module")
def images():
    return [picture.image for _, picture in SCENARIO.pictures()]


@pytest.fixture
def replay(crossview, drive, tmp_path):
    def run(*arguments, bag=drive / "bag", site=drive / "map.yaml", truth=drive / "truth" / "poses.tum"):
        crossview("replay", bag, "--map", site, "--out", tmp_path / "out", "--truth", truth, *arguments)
        return crossview.json("evaluate", tmp_path / "out" / "poses.tum", truth)

    return run


def record(path, images, odometry=DRIVE.odometry, camera=SCENARIO.camera, form="jpeg", on_tf=False, late=0):
    with write_bag(path, "sqlite3") as bag:
        bag.mount(DRIVE.stamps[late], SCENARIO.mount)
        for tick, stamp in enumerate(DRIVE.stamps[: 10 * len(images)]):
            if on_tf:
                bag.transform(stamp, "odom", "base_link", se3.from_planar(odometry[tick]))
            elif odometry is not None:
                bag.odometry(stamp, odometry[tick], DRIVE.velocities[tick])
            if tick % 10 == 0:
                bag.image(stamp, images[tick // 10], form)
                if camera and tick >= late:
                    bag.camera_info(stamp, camera)
    return path


def test_replay_tracks_and_writes_its_files(replay, tmp_path):
    scores, out = replay(*HINT), tmp_path / "out"
    assert scores["poses"] == FRAMES
    assert scores["median_m"] < 0.02
    assert scores["median_yaw_deg"] < 0.5
    rows, page = frames(out), (out / "report.html").read_text()
    assert [float(row["stamp"]) for row in rows] == DRIVE.stamps[::10].tolist()
    assert {"state", "var_x", "cov_xy", "var_y", "var_yaw", "segment_ms", "localise_ms"} <= rows[0].keys()
    assert f"{100 * scores['median_m']:.1f} cm" in page
    assert page.count("data:image/jpeg") > FRAMES
    assert replay(*HINT, "--params", out / "params.yaml") == scores


def test_the_demo_runs_without_torch_or_ros(tmp_path):
    script = (
        "import sys; from crossview_localiser.tools.cli.main import main;"
        "assert main(['demo', '--out', 'démo <b>']) == 0;"
        "assert not {'torch', 'transformers', 'rclpy'} & sys.modules.keys()"
    )
    said = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert float(re.search(r"tracked 30 of 30 frames: median error (\S+) cm", said)[1]) < 4
    assert "démo &lt;b&gt;" in (tmp_path / "démo <b>" / "report.html").read_text()


def test_given_masks_and_a_given_rock_map(replay, drive):
    truth = drive / "truth"
    assert (
        replay("--masks", truth / "masks", "--map-rocks", truth / "map_rocks.png", "--set=compact.model=/unused")[
            "max_m"
        ]
        < 0.03
    )


def test_no_odometry_and_a_late_calibration(replay, images, tmp_path):
    scores = replay(bag=record(tmp_path / "bag", images, odometry=None, late=60))
    assert scores["poses"] >= FRAMES - 1
    assert scores["max_m"] < 0.08
    assert [row["motion"] for row in frames(tmp_path / "out")].count("visual") >= 12


def test_odometry_on_tf_alone_and_raw_mono16(replay, images, tmp_path):
    mono = [image.mean(axis=2).astype(np.uint16) * 16 for image in images]
    assert replay(*HINT, bag=record(tmp_path / "bag", mono, form="raw", on_tf=True))["max_m"] < 0.08
    assert frames(tmp_path / "out")[-1]["motion"] == "odometry"


def test_4k_frames(replay, images, tmp_path):
    large = [image.repeat(6, axis=0).repeat(6, axis=1) for image in images[:3]]
    assert (
        replay(*HINT, bag=record(tmp_path / "bag", large, camera=SCENARIO.camera.resized(3840, 2160)))["max_m"] < 0.06
    )


@pytest.mark.parametrize(
    ("model", "lens"), [("plumb_bob", (-0.28, 0.06, 0.0005, 0.0003, 0.0)), ("equidistant", (0.02, -0.01, 0.0, 0.0))]
)
def test_a_strongly_distorted_lens(model, lens, replay, tmp_path):
    camera = Camera(640, 480, 340, 340, 306, 232, model, lens)
    bent = replace(SCENARIO, camera=camera, renderer=replace(SCENARIO.renderer, samples=1))
    scores = replay(
        *HINT, bag=record(tmp_path / "bag", [seen.image for _, seen in bent.pictures() if _ < 80], camera=camera)
    )
    assert scores["poses"] >= 7
    assert scores["max_m"] < 0.06


def test_a_polarisation_mosaic(replay, tmp_path):
    short = yard(seconds=4).with_polarisation()
    short.write(tmp_path / "raw")
    assert replay(*HINT, "--set=camera.polarisation=45", bag=tmp_path / "raw" / "bag")["max_m"] < 0.08


def test_a_rotated_map_at_utm_coordinates(replay, tmp_path):
    origin = np.array([512_345.678, 4_123_456.789, 2.2])
    write_map(tmp_path / "carte d'été.yaml", SCENARIO.aerial.image, replace(SCENARIO.frame, origin=tuple(origin)))
    write_tum(tmp_path / "truth.tum", Trajectory.from_planar(DRIVE.stamps, se2.compose(origin, DRIVE.planar)))
    assert replay(site=tmp_path / "carte d'été.yaml", truth=tmp_path / "truth.tum")["median_m"] < 0.02


def test_a_stretched_projection_gives_poses_in_its_own_coordinates(replay, crossview, drive, tmp_path):
    stretch, north, frame = np.cos(np.radians(45)) / np.cos(np.radians(49)), np.radians(49) * 3396190, SCENARIO.frame
    image = resize(SCENARIO.aerial.image, round(stretch * frame.width), frame.height)
    where = Affine(frame.resolution, 0, 0, 0, -frame.resolution, north + frame.size[1])
    shape = {"count": 3, "height": len(image), "width": image.shape[1], "dtype": "uint8"}
    with rasterio.open(
        site := tmp_path / "map.tif", "w", transform=where, crs="+proj=eqc +lat_ts=45 +R=3396190", **shape
    ) as out:
        out.write(image.transpose(2, 0, 1))
    x, y, yaw = se2.between(frame.pose, DRIVE.planar).T
    own = np.column_stack([stretch * x, y + north, np.arctan2(np.sin(yaw), stretch * np.cos(yaw))])
    write_tum(truth := tmp_path / "truth.tum", Trajectory.from_planar(DRIVE.stamps, own))
    scores = replay("--initial-pose", *own[0], "--set=measurement=landmarks", site=site, truth=truth)
    assert (scores["poses"], scores["median_m"] < 0.02, scores["median_yaw_deg"] < 0.5) == (FRAMES, True, True)

    mount = {"height": 0.6, "pitch_deg": np.degrees(SCENARIO.mount.pitch), "x": SCENARIO.mount.x}
    arguments = [drive / "truth" / "masks" / "0005.png", "--mask", "--map", site, "--camera", drive / "camera.yaml"]
    arguments += ["--set=measurement=landmarks", *(f"--set=camera.{name}={value}" for name, value in mount.items())]
    best = crossview.json("locate", *arguments)["poses"][0]
    assert distance((best["x"], best["y"]), own[50]) < 0.06

    plain = drive / "map.yaml", drive / "truth" / "poses.tum"
    for name, files in (("stretched", (site, truth)), ("plain", plain)):
        crossview("dataset", "--drive", drive / "bag", *files, "--pixels=64", "--out", tmp_path / name)
    patches = [read_pixels(max((tmp_path / name).glob("*/*-rgb.png"))) for name in ("stretched", "plain")]
    assert np.corrcoef([patch.ravel() for patch in patches])[0, 1] > 0.99


def test_a_restart_nans_glare_and_black_frames_give_no_wrong_pose(replay, images, tmp_path):
    odometry, pictures = DRIVE.odometry.copy(), list(images)
    odometry[45:] = se2.between(odometry[45], odometry[45:])
    odometry[68:73, 0] = np.nan
    pictures[9:13] = [np.full_like(images[0], level) for level in (255, 255, 255, 0)]
    scores = replay(*HINT, bag=record(tmp_path / "bag", pictures, odometry))
    assert scores["poses"] == FRAMES - 4
    assert frames(tmp_path / "out")[9]["state"] == "coasting"
    assert scores["max_m"] < 0.3
    assert distance(read_trajectory(tmp_path / "out" / "poses.tum").positions[-1], DRIVE.planar[150]) < 0.05


def test_a_slam_trajectory_of_unknown_scale_serves_as_odometry(replay, images, tmp_path):
    poses = se3.transform(se3.rotation(1, 2, 3), [0, 0, 0]) @ DRIVE.truth @ SCENARIO.mount.base_from_optical
    poses[:, :3, 3] *= 0.13
    write_tum(tmp_path / "slam.txt", Trajectory(DRIVE.stamps, poses))
    blinded = [*images[:10], *[0 * images[0]] * 3]
    scores = replay(*HINT, "--odometry", tmp_path / "slam.txt", bag=record(tmp_path / "bag", blinded, odometry=None))
    assert scores["poses"] == 10
    last = frames(tmp_path / "out")[12]
    assert last["state"] == "coasting"
    assert distance((float(last["guess_x"]), float(last["guess_y"])), DRIVE.planar[120]) < 0.1


def test_a_bad_frame_is_skipped_and_counted(replay, images, tmp_path, caplog):
    assert replay(*HINT, bag=record(tmp_path / "bag", [*images[:2], images[2][:, :100], images[3]]))["poses"] == 3
    assert "skipped 1 of 4 frames" in caplog.text
    assert "another shape" in frames(tmp_path / "out")[2]["skipped"]


def test_an_interrupted_replay_keeps_what_it_has(drive, tmp_path, monkeypatch):
    def interrupted(*arguments, whole=core.replay):
        yield from (step for step, _ in zip(whole(*arguments), range(3), strict=False))
        raise KeyboardInterrupt

    monkeypatch.setattr(core, "replay", interrupted)
    assert main(["replay", str(drive / "bag"), f"--map={drive / 'map.yaml'}", f"--out={tmp_path}"]) == 130
    assert len(frames(tmp_path)) == len(read_trajectory(tmp_path / "poses.tum").stamps) == 3
    assert (tmp_path / "report.html").exists()


def test_whatever_is_missing_or_wrong_gets_one_line_and_no_output(crossview, drive, images, tmp_path):
    write_map(tmp_path / "grid.yaml", SCENARIO.aerial.mask, SCENARIO.frame)
    write_map(tmp_path / "orbit.yaml", SCENARIO.aerial.image, replace(SCENARIO.frame, resolution=0.5))
    bag, site = drive / "bag", f"--map={drive / 'map.yaml'}"
    for arguments, cause in (
        ([tmp_path / "absent", site], "does not exist"),
        ([bag, "--map=absent.tif"], "absent.tif does not exist"),
        ([bag, f"--map={tmp_path / 'grid.yaml'}"], "occupancy grid"),
        ([bag, f"--map={tmp_path / 'orbit.yaml'}", "--set=measurement=landmarks"], "measurement=auto"),
        ([bag, site, "--camera=absent.yaml"], "calibration absent.yaml"),
        ([bag, site, "--set=birdseye.model=absent"], "absent/model.json"),
        ([bag, site, "--set=max_particle=9"], "did you mean 'max_particles'"),
        ([bag, site, "--set=max_particles=9000000"], "100000"),
        ([bag, site, "--set=measurement=lidar"], "choose auto, or from"),
        ([bag, site, "--set=base_frame_id=chassis"], "no transform from 'chassis'"),
        ([bag, site, f"--masks={drive}"], "1 masks for the bag's 16"),
        ([record(tmp_path / "bag", images[:2], camera=None), site], "no CameraInfo"),
    ):
        assert cause in crossview.refused("replay", *arguments, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_no_output_replaces_an_input(crossview, drive):
    truth = drive / "truth"
    arguments = [drive / "bag", "--map", drive / "map.yaml", "--truth", truth / "poses.tum"]
    assert "one of the inputs" in crossview.refused("replay", *arguments, "--out", truth)
    assert "one of the inputs" in crossview.refused("segment", drive / "map.png", "--out", drive)
    assert "may hold corrections" in crossview.refused(
        "map", "rocks", drive / "map.yaml", "--out", truth / "map_rocks.png"
    )
    assert "not empty" in crossview.refused("simulate", "--out", drive)


@pytest.mark.parametrize("as_mask", [False, True])
def test_locate_places_one_frame(as_mask, crossview, drive, images, tmp_path):
    write_image(tmp_path / "frame.png", images[5])
    frame = [drive / "truth" / "masks" / "0005.png", "--mask"] if as_mask else [tmp_path / "frame.png"]
    mount = {"height": 0.6, "pitch_deg": np.degrees(SCENARIO.mount.pitch), "x": SCENARIO.mount.x}
    arguments = [*frame, "--map", drive / "map.yaml", "--camera", drive / "camera.yaml"]
    found = crossview.json("locate", *arguments, *(f"--set=camera.{name}={value}" for name, value in mount.items()))
    best, scores = found["poses"][0], [pose["score"] for pose in found["poses"]]
    assert found["confirmed"]
    assert distance((best["x"], best["y"]), DRIVE.planar[50]) < 0.06
    assert scores == sorted(scores, reverse=True)
    assert "camera.height" in crossview.refused("locate", *arguments)


def test_segment_writes_masks_at_the_images_size_and_scores_them(crossview, drive, images, tmp_path):
    write_image(tmp_path / "in" / "0003.jpg", images[3])
    scores = crossview.json("segment", tmp_path / "in", "--truth", drive / "truth" / "masks", "--out", tmp_path)
    assert scores["pooled_iou"] > 0.7
    assert set(np.unique(read_image(tmp_path / "0003.png"))) == {0, 255}
    crossview("map", "rocks", drive / "map.yaml", "--out", tmp_path / "rocks.png")
    assert (read_mask(tmp_path / "rocks.png") == SCENARIO.aerial.mask).mean() > 0.98


def test_compare_plots_runs(crossview, drive, tmp_path):
    truth = drive / "truth" / "poses.tum"
    write_tum(tmp_path / "$odd$" / "poses.tum", Trajectory.from_planar(DRIVE.stamps, DRIVE.planar + 0.01))
    crossview("compare", tmp_path / "$odd$", truth, "--truth", truth, "--out", tmp_path / "runs.svg")
    assert "$odd$" in (tmp_path / "runs.svg").read_text()


def test_doctor_passes_a_good_drive_and_points_at_a_wrong_height(crossview, drive):
    arguments = ["doctor", drive / "bag", "--map", drive / "map.yaml"]
    assert re.search(r"ok +trial +12 of the first 12", crossview(*arguments))
    assert main([*map(str, arguments), "--set=camera.pitch_deg=50", "--set=measurement=landmarks"]) == 2
    assert re.search(r"(?s)note +mount.*pitch 50.*FAULT +trial +0 of", crossview.capsys.readouterr().out)
    assert "1 of the checks" in crossview.refused("doctor", drive / "absent")
    assert "ready, on the runtime" in crossview("prepare")


def test_doctor_names_the_topics_that_could_help(crossview, images, tmp_path):
    with write_bag(tmp_path / "bag") as bag:
        bag.mount(10, SCENARIO.mount)
        bag.camera_info(10, SCENARIO.camera)
        for name in ("camera", "rear"):
            bag.image(10, images[0], name=name)
        header, nothing = bag._header(10, "base_link"), (bag._make("geometry_msgs/Vector3", 0, 0, 0), np.zeros(9))
        turn = bag._quaternion(se3.rotation(0, 0, 1))
        bag._write("/imu/data", 10, bag._make("sensor_msgs/Imu", header, turn, np.zeros(9), *nothing, *nothing))
        status = bag._make("sensor_msgs/NavSatStatus", 0, 0)
        bag._write("/gps", 10, bag._make("sensor_msgs/NavSatFix", header, status, 37, 15, 0, np.zeros(9), 0))
    arguments = "doctor", tmp_path / "bag", "--image-topic=/camera/image_raw"
    assert re.findall(r"unused[^/]*/(\w+)", crossview(*arguments)) == ["gps", "imu", "rear"]
    said = crossview(*arguments, "--gnss-topic=/gps", "--set=imu.absolute_heading=true")
    assert re.findall(r"unused[^/]*/(\w+)", said) == ["rear"]


def test_doctor_names_a_camera_on_another_clock_and_an_odd_principal_point(crossview, images, tmp_path):
    with write_bag(tmp_path / "bag", "sqlite3") as bag:
        bag.mount(10, SCENARIO.mount)
        bag.camera_info(10, replace(SCENARIO.camera, cy=100))
        bag.image(10, images[0])
        bag.odometry(47, DRIVE.odometry[0], DRIVE.velocities[0])
    with closing(sqlite3.connect(file := next((tmp_path / "bag").glob("*.db3")))) as database, database:
        database.execute("UPDATE messages SET timestamp = 10000000000")
    assert main(["doctor", str(file)]) == 2
    said = crossview.capsys.readouterr().out
    assert re.search(
        r"(?s)FAULT +clocks[^\n]*37.0 s behind those of /odom.*principal point is 50% across .* 28% down", said
    )


def test_the_accuracy_benchmark_reports_a_few_drives(crossview):
    scores = crossview.json(
        "bench", "accuracy", "--conditions", "plain", "dark_frames", "stray_stamp", "--drives=3", "--frames=8"
    )["all"]
    assert (scores["drives"], scores["wrong_poses"]) == (3, 0)
    assert scores["median_cm"] < 4
