"""Drone surveys, geography, height, several cameras, and the truth in the forms that people have it."""

from dataclasses import replace

import numpy as np
import pytest
from rasterio.warp import transform
from rosbags.typesys import Stores, get_typestore

from crossview_localiser.geometry import se3
from crossview_localiser.io.bag_writer import write_bag
from crossview_localiser.io.images import read_image, write_image
from crossview_localiser.io.trajectories import read_trajectory
from support import FRAMES, distance, frames, yard
from support.survey import CORNER, CRS, GROUND

DRIVE = yard().drive
LONGITUDES, LATITUDES = transform(CRS, "EPSG:4326", *(CORNER + DRIVE.planar[:, :2]).T)


def test_an_opendronemap_project_is_a_map_with_heights(crossview, drive, project, tmp_path):
    assert "elevation" in crossview("doctor", drive / "bag", "--map", project)
    fix = ("--initial-fix", LATITUDES[0], LONGITUDES[0])
    crossview("replay", drive / "bag", "--map", project, "--out", tmp_path, "--set", "two_d_mode=false", *fix)
    found, true = read_trajectory(tmp_path / "poses.tum").poses, DRIVE.truth[::10]
    assert len(found) == FRAMES
    assert (np.median(np.abs(found[:, :3, 3] - true[:, :3, 3] - (*CORNER, GROUND)), axis=0) < 0.03).all()
    turns = [np.linalg.norm(se3.angles(a[:3, :3].T @ b[:3, :3])) for a, b in zip(found, true, strict=True)]
    assert np.degrees(np.median(turns)) < 0.7


def test_a_folder_of_photographs_points_to_the_guide(crossview, drive, tmp_path):
    for name in ("DJI_0001.JPG", "DJI_0002.JPG"):
        (tmp_path / name).write_bytes(b"")
    assert "Make a map from a drone" in crossview.refused(
        "replay", drive / "bag", "--map", tmp_path, "--out", tmp_path / "o"
    )


def test_every_form_of_the_truth_gives_the_same_figures(crossview, drive, project, tmp_path):
    datum = ("--set", "datum={} {}".format(*CORNER))
    crossview("replay", drive / "bag", "--map", project, "--out", tmp_path, *datum)
    expected = crossview.json("evaluate", tmp_path / "poses.tum", drive / "truth" / "poses.tum")
    assert expected["median_m"] < 0.03
    tables = {"time,x,y": DRIVE.planar[:, :2].T, "stamp,longitude,latitude": (LONGITUDES, LATITUDES)}
    for number, (header, columns) in enumerate(tables.items()):
        np.savetxt(
            tmp_path / f"{number}.csv",
            np.column_stack([DRIVE.stamps, *columns]),
            "%.10f",
            ",",
            header=header,
            comments="",
        )
    types = get_typestore(Stores.ROS2_JAZZY).types
    with write_bag(tmp_path / "gnss") as bag:
        for stamp, latitude, longitude in zip(DRIVE.stamps, LATITUDES, LONGITUDES, strict=True):
            status, header = types["sensor_msgs/msg/NavSatStatus"](2, 1), bag._header(stamp, "base_link")
            bag._write(
                "/fix",
                stamp,
                types["sensor_msgs/msg/NavSatFix"](header, status, latitude, longitude, 0.0, np.zeros(9), 0),
            )
    for truth in ("0.csv", "1.csv", "gnss"):
        scores = crossview.json("evaluate", tmp_path / "poses.tum", tmp_path / truth, "--map", project, *datum)
        assert scores["median_m"] == pytest.approx(expected["median_m"], abs=1e-4)
    assert "coordinate system" in crossview.refused("evaluate", tmp_path / "poses.tum", tmp_path / "gnss")


def test_either_camera_carries_on_while_the_other_is_dark_or_frozen(crossview, drive, tmp_path):
    cameras = replace(yard(), more_cameras=1).cameras
    shots = sorted((tick, name, picture.image) for name, each in cameras.items() for tick, picture in each.pictures())
    stuck = next(image for tick, name, image in shots if tick == 94)
    with write_bag(tmp_path / "bag") as bag:
        bag.mount(DRIVE.stamps[0], yard().mount, rear=cameras["rear"].mount)
        for tick, name, image in shots:
            faulty = (
                0 * image if name == "camera" and 30 <= tick < 80 else stuck if name == "rear" and tick > 94 else image
            )
            bag.camera_info(DRIVE.stamps[tick], cameras[name].camera, name)
            bag.image(DRIVE.stamps[tick], faulty, "jpeg", name)
    topics = ("--image-topic", "/camera/image_raw", "--image-topic", "/rear/image_raw")
    crossview("replay", tmp_path / "bag", "--map", drive / "map.yaml", "--out", tmp_path, *topics)
    rows = frames(tmp_path)
    poses = {
        round(10 * (float(r["stamp"]) - DRIVE.stamps[0])): (float(r["x"]), float(r["y"]))
        for r in rows
        if r["state"] == "tracking"
    }
    assert len({tick // 10 for tick in poses}) >= FRAMES - 1
    assert max(distance(pose, DRIVE.planar[tick]) for tick, pose in poses.items()) < 0.1
    assert {"camera dark or dazzled", "camera frozen"} <= {row["reason"] for row in rows}


def test_map_rocks_and_locate_draw_their_answers(crossview, drive, tmp_path):
    said = crossview("map", "rocks", drive / "map.yaml", "--out", tmp_path / "rocks.png")
    assert "rocks" in said
    assert len(list(tmp_path.glob("rocks*"))) >= 2
    write_image(tmp_path / "frame.png", next(yard().pictures())[1].image)
    mount = yard().mount
    settings = ("--set", f"camera.height={mount.height}", "--set", f"camera.pitch_deg={np.degrees(mount.pitch)}")
    files = ("--map", drive / "map.yaml", "--camera", drive / "camera.yaml", "--picture", tmp_path / "answer.png")
    crossview("locate", tmp_path / "frame.png", *files, *settings)
    assert read_image(tmp_path / "answer.png").shape[1] > 1500
