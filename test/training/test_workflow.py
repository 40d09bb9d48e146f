"""From a user's recordings to a model for their site."""

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors.torch import load_file, save_file

from crossview_localiser.geometry import se2, se3
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.inference.model_folder import SHIPPED
from crossview_localiser.io.calibration import write_calibration
from crossview_localiser.io.images import write_image
from crossview_localiser.io.pairs import PairSet
from crossview_localiser.io.trajectories import read_trajectory
from support import frames, yard

CLOCK_OFFSET = 1.7  # the take began this long before the video
BASE_IN_MARKERS = (0.1, 0.0, -0.3, 0.5)
SCENARIO = yard()
MOUNT = [
    f"--set=camera.{name}={value}"
    for name, value in (("height", 0.6), ("pitch_deg", np.degrees(SCENARIO.mount.pitch)), ("x", SCENARIO.mount.x))
]


def write_video(path):
    small = replace(SCENARIO, camera=SCENARIO.camera.resized(480, 270), renderer=replace(SCENARIO.renderer, samples=1))
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 5, (480, 270))
    for tick in range(20, 160, 2):
        video.write(small.renderer.ground(small.camera, small.eye(tick), small.light).image[..., ::-1].copy())
    video.release()


def write_motive(path):
    """Y up, in millimetres, with a second body, a marker and dropped samples."""
    y_up = se3.transform(se3.rotation(-np.pi / 2, 0, 0), np.zeros(3))
    offset = se3.transform(se3.rotation(0, 0, BASE_IN_MARKERS[3]), BASE_IN_MARKERS[:3])
    lines = [
        "Format Version,1.23,Take Name,pit,Capture Frame Rate,10,Rotation Type,Quaternion,Length Units,Millimeters",
        "",
        ",Type," + "Rigid Body," * 14 + "Marker",
        ",Name," + "Mast," * 7 + "Leo," * 7 + "Unlabeled 1",
        ",ID," + "1," * 7 + "2," * 7 + "3",
        ",," + ("Rotation," * 4 + "Position," * 3) * 2 + "Position",
        "Frame,Time (Seconds)," + "X,Y,Z,W,X,Y,Z," * 2 + "X",
    ]
    for frame, base in enumerate(SCENARIO.drive.truth[3:]):
        body = y_up @ base @ np.linalg.inv(offset) @ y_up.T
        values = [f"{value:.6f}" for value in (*se3.to_quaternion(body[:3, :3]), *1000 * body[:3, 3])]
        lines.append(
            f"{frame},{frame / 10:.6f},0,0,0,1,5,5,5," + ",".join([""] * 7 if frame % 37 == 9 else values) + ","
        )
    path.write_text("\r\n".join(lines))


def write_survey(folder):
    """A photograph from a tall mast through a distorting lens, and its markers from a European spreadsheet."""
    camera = Camera(1200, 900, 1150, 1150, 600, 450, "plumb_bob", (-0.15, 0.03, 0.0, 0.0, 0.0))
    eye = Mount(15, 1.3, yaw=np.pi / 2, x=6.6, y=0.5).base_from_optical
    write_image(
        folder / "survey.jpg", replace(SCENARIO.renderer, samples=1).ground(camera, eye, SCENARIO.map_light).image
    )
    write_calibration(folder / "survey.yaml", camera)
    xy = np.array([[1, 1], [12, 1], [12, 8.5], [1, 8.5], [6, 5]])
    uv = camera.project((np.column_stack([xy, SCENARIO.renderer.site.terrain.height(xy)]) - eye[:3, 3]) @ eye[:3, :3])
    rows = [";".join(f"{value:.3f}".replace(".", ",") for value in row) for row in np.hstack([uv, xy])]
    (folder / "markers.csv").write_text("\r\n".join(["u;v;x;y", *rows]), encoding="utf-8-sig")


def first_and_last_loss(output):
    return [float(number) for number in re.search(r"loss: (\S+) at first, (\S+) at last", output).groups()]


def test_video_motive_and_a_photo_become_a_model_that_localises(crossview, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "drive.mp4")
    write_motive(tmp_path / "take.csv")
    write_survey(tmp_path)
    write_calibration(tmp_path / "camera.yaml", SCENARIO.camera)

    importing = ["import", "drive.mp4", "--camera", "camera.yaml", "--poses", "take.csv", "--out", "bag", *MOUNT]
    assert "Mast, Leo: choose one with --body" in crossview.refused(*importing)
    said = crossview(*importing, "--body", "Leo", "--marker-to-base", *BASE_IN_MARKERS)
    assert float(re.search(r"y is up; the poses' clock is (\S+) s", said)[1]) == pytest.approx(CLOCK_OFFSET, abs=0.04)
    imported = se3.to_planar(read_trajectory(tmp_path / "bag" / "truth.tum").at(np.array([1005.0]))[0][0])
    assert_allclose(se2.difference(imported, SCENARIO.drive.planar[70]), 0, atol=0.025)

    said = crossview(
        "map",
        "rectify",
        "survey.jpg",
        "--markers=markers.csv",
        "--camera=survey.yaml",
        "--resolution=0.02",
        "--out=map.yaml",
    )
    assert float(re.search(r"residual: (\S+) mm", said)[1]) < 30

    crossview("dataset", "--drive", "bag", "map.yaml", "bag/truth.tum", "--pixels", 64, "--out", "pairs")
    assert 20 < len(PairSet(tmp_path / "pairs", "train", "rgb")) < 50
    first, last = first_and_last_loss(
        crossview("train", "encoder", "--data=pairs", "--input=rgb", "--steps=60", "--out=run")
    )
    assert last < 0.5 * first
    crossview("train", "encoder", "--data=pairs", "--init=run", "--steps=10", "--out=tuned")
    crossview("export", "tuned", "--out", "model")
    assert crossview.json("retrieval", "pairs", "--split=train", "--set=embedding.model=model")["top_5"] > 80

    start = SCENARIO.drive.planar[20]
    fused = ["--set=measurement=embedding,landmarks", "--set=embedding.model=model"]
    crossview("replay", "bag", "--map=map.yaml", *fused, "--initial-pose", *start, "--out=out")
    scores = crossview.json("evaluate", "out/poses.tum", "bag/truth.tum")
    assert scores["poses"] > 60
    assert scores["median_m"] < 0.08


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    from crossview_localiser.tools.cli.main import main

    folder = tmp_path_factory.mktemp("pairs")
    assert main(["dataset", "--scenes=2", "--pairs=24", "--site", "mars", f"--out={folder}"]) == 0
    return folder


def test_the_shipped_encoder_retrieves_pairs_of_an_unseen_scene(crossview, pairs):
    scores = crossview.json("retrieval", pairs)
    assert scores["pairs"] == 24
    assert scores["top_1"] > 70


def test_the_papers_transformer_trains_from_a_file_exports_and_weighs_particles(crossview, pairs, drive, tmp_path):
    import timm

    from crossview_localiser.inference.networks.transgeo import BACKBONE

    start = timm.create_model(BACKBONE).state_dict()  # at 224 px with 1,000 classes, as published weights are
    save_file(start, tmp_path / "deit.safetensors")
    crossview("dataset", "--scenes=1", "--pairs=2", "--true-masks", "--out", tmp_path / "two")
    training = [
        "--architecture=transgeo",
        "--input=rgb",
        "--data",
        tmp_path / "two",
        "--pretrained",
        tmp_path / "deit.safetensors",
    ]
    first, last = first_and_last_loss(crossview("train", "encoder", *training, "--steps=10", "--out", tmp_path / "run"))
    assert last < first
    trained = load_file(tmp_path / "run" / "weights.safetensors")
    assert_allclose(trained["aerial.backbone.blocks.11.mlp.fc1.weight"], start["blocks.11.mlp.fc1.weight"], atol=1e-3)
    crossview("export", tmp_path / "run", "--out", tmp_path / "model")
    settings = [f"--set=embedding.model={tmp_path / 'model'}", "--set=max_particles=10", "--set=update_min_period=8"]
    hint = ["--initial-pose", *SCENARIO.drive.planar[0]]
    crossview(
        "replay",
        drive / "bag",
        "--map",
        drive / "map.yaml",
        *hint,
        *settings,
        "--set=filter=bootstrap",
        "--set=measurement=embedding",
        "--out",
        tmp_path,
    )
    assert sum(row["fit"] != "nan" for row in frames(tmp_path)) == 2


def test_adapting_to_a_bag_gives_a_segmenter_that_runs(crossview, drive, tmp_path):
    crossview("adapt", drive / "bag", "--most=1", "--renders=12", "--steps=3", "--batch=4", "--out", tmp_path / "site")
    before, after = (load_file(folder / "weights.safetensors") for folder in (SHIPPED / "compact", tmp_path / "site"))
    assert 0 < (after["segmenter.logits.weight"] - before["segmenter.logits.weight"]).abs().max() < 0.01
    crossview("segment", drive / "map.png", f"--set=compact.model={tmp_path / 'site'}", "--out", tmp_path)
    assert (tmp_path / "map.png").exists()


def test_the_embedding_per_pixel_learns_from_renders_and_photographs_and_then_runs(crossview, drive, tmp_path, rng):
    write_image(tmp_path / "textures" / "soil.jpg", cv2.blur(rng.integers(0, 255, (256, 256, 3), np.uint8), (3, 3)))
    training = ["--textures", tmp_path / "textures", "--pairs=40", "--steps=40", "--batch=4", "--out", tmp_path / "run"]
    first, last = first_and_last_loss(crossview("train", "birdseye", *training))
    assert last < first - 0.1
    crossview("export", tmp_path / "run", "--out", tmp_path / "model")
    view = [drive / "map.png", "--map", drive / "map.yaml", "--set=camera.model=equirectangular", *MOUNT]
    assert not crossview.json("locate", *view, f"--set=birdseye.model={tmp_path / 'model'}")["confirmed"]


def test_the_dinov2_head_learns_from_renders(crossview, tmp_path):
    first, last = first_and_last_loss(crossview("train", "head", "--renders=6", "--steps=40", "--out", tmp_path))
    assert last < 0.7 * first
