"""What hindsight says of a scripted drive: a metre a frame along y = 5, over a map that begins at x = 0."""

import json

import numpy as np
from rasterio.crs import CRS

from crossview_localiser.filtering.gate import Estimate
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.io.geography import Geography
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import RockMap, SiteMap
from crossview_localiser.pipeline.replay import Result
from crossview_localiser.pipeline.session import Session
from crossview_localiser.sensors.odometry import Odometry
from crossview_localiser.sensors.view import View
from crossview_localiser.settings import Settings
from crossview_localiser.tools.evaluation.drive import Drive
from crossview_localiser.tools.evaluation.geojson import track_geojson
from crossview_localiser.tools.evaluation.record import Record
from crossview_localiser.tools.evaluation.report_data import page_data
from support import parts

FRAME, CAMERA = MapFrame(100, 20, 0.5), '"camera" </script>'
VIEW = View(0.0, np.zeros((36, 64), bool), Camera.ideal(64, 36, 1.5), Mount(1.0, 0.3))
UTM = Geography(CRS.from_epsg(32633), CRS.from_epsg(4326), np.array([500_000, 4_000_000]))


def scripted(script, expected=1):
    """Each entry is the x of a fix, or the reason why its frame has none."""
    record = Record(expected, Session(parts()))
    for frame, entry in enumerate(script):
        if isinstance(entry, str):
            estimate = Estimate(frame, "lost", entry)
        else:
            estimate = Estimate(frame, "tracking", "", Gaussian.around(np.array([entry, 5, 0]), 0.03, 0.01), 30.0)
        record.add(Result(estimate, CAMERA, odometry=Odometry(np.array([frame, 0.0, 0.0]))), VIEW)
    site = SiteMap(FRAME, RockMap.from_mask(np.zeros((20, 100), bool), FRAME))
    return Drive("bag", "map", Settings(), record, site, UTM, [])


def features(drive, kind):
    return [each for each in json.loads(track_geojson(drive, UTM))["features"] if each["properties"]["kind"] == kind]


def test_a_drive_that_starts_beyond_the_edge_is_told_so():
    drive = scripted(
        ["still searching: 40%", "nothing fits", "camera frozen", "two places fit", "confirming", 1.5, 2.5]
    )
    assert drive.reasons == {"off the map": 3, "camera frozen": 1, "confirming": 1}
    assert "no pose for 3 frames: off the map" in drive.summary()


def test_no_line_is_drawn_across_a_kidnap_and_its_gap_is_where_the_rover_was_last_known():
    drive = scripted([1, 2, 3, "nothing fits", "nothing fits", 30, 31, 32, 10, 11])
    tracks, (gap,) = features(drive, "track"), features(drive, "gap")
    assert [len(track["geometry"]["coordinates"][0]) for track in tracks] == [3, 3, 2]
    assert gap["geometry"] == {"type": "Point", "coordinates": tracks[0]["geometry"]["coordinates"][0][-1]}
    assert [gap["properties"][name] for name in ("reason", "camera", "placed_frames")] == ["nothing fits", CAMERA, 0]
    for line in ("track", "smoothed"):
        assert np.nanmax(np.abs(np.diff(np.array(page_data(drive, [])[line][0], float)))) < 1.1


def test_a_drive_with_no_pose_has_a_gap_with_no_place():
    assert [gap["geometry"] for gap in features(scripted(["nothing fits"] * 3), "gap")] == [None]


def test_every_band_and_button_has_a_frame_of_its_own_even_where_pictures_are_few():
    drive = scripted([frame if frame % 2 else "camera frozen" for frame in range(90)], expected=100_000)
    data = page_data(drive, drive.gaps)
    assert len(data["shots"]) < len(data["bands"]) == 45
    shown = {shot["frame"] for shot in data["shots"] + data["bare"]}
    assert {first for _, _, first, _ in data["bands"]} == set(data["targets"]) == set(range(0, 90, 2)) <= shown
