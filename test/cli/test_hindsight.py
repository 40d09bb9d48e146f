"""The smoothed track, the GIS file and the scores of a drive that has a gap."""

import json
import shutil

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.warp import transform

from crossview_localiser.io.trajectories import read_trajectory
from crossview_localiser.tools.cli.main import main
from support import FRAMES, frames, yard
from support.frozen import FROZEN, write_frozen
from support.survey import CORNER, GROUND

SCENARIO = yard()
TRUTH = SCENARIO.drive.planar[::10, :2]
MARS = 3_396_190


@pytest.fixture(scope="module")
def bag(tmp_path_factory, drive):
    return write_frozen(tmp_path_factory.mktemp("frozen") / "bag", drive)


@pytest.fixture(scope="module")
def run(tmp_path_factory, bag, project):
    """On a survey in UTM, with a datum that makes the published frame the truth's."""
    out, datum = tmp_path_factory.mktemp("run"), "--set=datum={} {}".format(*CORNER)
    assert main(["replay", str(bag), f"--map={project}", f"--out={out}", datum, "--set=two_d_mode=false"]) == 0
    return out


def columns(run, *names):
    return np.array([[float(row[name]) for name in names] for row in frames(run)])


def features(run, kind):
    found = json.loads((run / "track.geojson").read_text())["features"]
    return [each for each in found if each["properties"]["kind"] == kind]


def projected(points, source, target):
    return np.column_stack(transform(source, target, *np.array(points).T))


def test_the_smoothed_track_has_the_frames_that_had_no_pose(run):
    track = read_trajectory(run / "smoothed.tum").positions
    assert np.isnan(columns(run, "x")[FROZEN[1:]]).all()
    assert track[:, :2] == pytest.approx(columns(run, "smoothed_x", "smoothed_y"))
    errors, sigmas = np.hypot(*(track[:, :2] - TRUTH).T), columns(run, "smoothed_var_x", "smoothed_var_y").max(1) ** 0.5
    assert (errors < np.minimum(3 * sigmas, 0.15)).all()
    assert sigmas[FROZEN[2]] > 2 * sigmas[-1]
    assert track[:, 2] == pytest.approx(SCENARIO.drive.truth[::10, 2, 3] + GROUND, abs=0.1)


def test_the_track_the_fixes_and_the_gap_lie_on_the_map_in_wgs_84(run):
    def on_site(points):
        return projected(points, "EPSG:4326", "EPSG:32633") - CORNER

    assert "crs" not in json.loads((run / "track.geojson").read_text())
    (track,), fixes = features(run, "track"), features(run, "fix")
    assert on_site(track["geometry"]["coordinates"][0]) == pytest.approx(TRUTH, abs=0.15)
    fixed = [fix["properties"]["first_frame"] for fix in fixes]
    assert len(fixed) > 6
    assert not set(fixed) & set(FROZEN)
    assert on_site([fix["geometry"]["coordinates"] for fix in fixes]) == pytest.approx(TRUTH[fixed], abs=0.1)
    (gap,) = (each for each in features(run, "gap") if each["properties"]["reason"] == "camera frozen")
    first, last = gap["properties"]["first_frame"], gap["properties"]["last_frame"]
    assert (first in FROZEN[:2], last) == (True, FROZEN[-1])
    assert on_site(gap["geometry"]["coordinates"][0]) == pytest.approx(TRUTH[first : last + 1], abs=0.15)
    for prefix, rows in (("", fixed), ("smoothed_", range(FRAMES))):
        degrees, xy = (columns(run, prefix + a, prefix + b)[rows] for a, b in (("longitude", "latitude"), "xy"))
        assert on_site(degrees) == pytest.approx(xy, abs=0.001)


def test_a_track_on_mars_names_its_body_and_is_cut_at_the_antimeridian(crossview, bag, drive, tmp_path):
    crs, frame, image = f"+proj=eqc +lon_0=180 +R={MARS}", SCENARIO.frame, SCENARIO.aerial.image
    west = TRUTH[:, 0].mean()
    left, top = frame.pose[:2] + np.array([-west, frame.size[1]])
    place = {"crs": crs, "transform": Affine(frame.resolution, 0, left, 0, -frame.resolution, top), "dtype": "uint8"}
    with rasterio.open(tmp_path / "map.tif", "w", "GTiff", frame.width, frame.height, 3, **place) as out:
        out.write(image.transpose(2, 0, 1))
    crossview(
        "replay", bag, "--map", tmp_path / "map.tif", "--out", run := tmp_path / "run", "--set=measurement=birdseye"
    )
    named = CRS.from_user_input(json.loads((run / "track.geojson").read_text())["crs"]["properties"]["name"])
    assert named.to_dict()["R"] == MARS
    lines = features(run, "track")[0]["geometry"]["coordinates"]
    assert len(lines) > 1
    assert all(np.ptp(line, axis=0).max() < 1 for line in lines)
    assert projected(lines[0][:1], named, crs)[0] == pytest.approx(TRUTH[0] - (west, 0), abs=0.1)

    crossview("replay", bag, "--map", drive / "map.yaml", "--out", run, "--set=measurement=birdseye")
    assert not (run / "track.geojson").exists()
    assert np.isnan(columns(run, "latitude", "smoothed_longitude")).all()


def test_evaluate_and_compare_show_the_gap_and_can_score_the_guess(crossview, run, drive, tmp_path):
    truth, tracked = drive / "truth" / "poses.tum", np.isfinite(columns(run, "x")).sum()
    published = crossview.json("evaluate", run / "poses.tum", truth)
    assert published == crossview.json("evaluate", run, truth)
    assert published["coverage"] == pytest.approx(tracked / FRAMES, abs=0.02)
    assert crossview.json("evaluate", run, truth, "--poses=smoothed")["coverage"] == 1
    guesses = np.hypot(*(columns(run, "guess_x", "guess_y") - TRUTH).T)
    scores = crossview.json("evaluate", run, truth, "--poses=guess")
    assert scores["poses"] == np.isfinite(guesses).sum() > tracked
    assert scores["max_m"] == pytest.approx(np.nanmax(guesses), abs=1e-4)
    for poses, coverage in (("published", published["coverage"]), ("guess", scores["coverage"])):
        said = crossview("compare", run, "--truth", truth, "--out", tmp_path / "runs.svg", "--poses", poses)
        assert f"cover {coverage:.0%}" in said
        assert f"{coverage:.0%} coverage" in (tmp_path / "runs.svg").read_text()


def test_guesses_come_only_from_a_replays_table(crossview, run, drive, tmp_path):
    truth = drive / "truth" / "poses.tum"
    assert "is not a folder" in crossview.refused("evaluate", run / "poses.tum", truth, "--poses=guess")
    assert "frames.csv" in crossview.refused("evaluate", tmp_path, truth, "--poses=guess")
    shutil.copy(truth, tmp_path / "frames.csv")
    assert "line 2 of" in crossview.refused("evaluate", tmp_path, truth, "--poses=guess")
