from dataclasses import replace

import numpy as np
import pytest

from crossview_localiser.filtering.gate import Estimate
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.gaussian import Gaussian
from crossview_localiser.geometry.mount import Mount
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.pipeline import pictures
from crossview_localiser.pipeline.replay import Result
from crossview_localiser.pipeline.session import Session
from crossview_localiser.sensors.view import View
from crossview_localiser.tools.evaluation.record import Record
from support import parts

VIEW = View(0.0, np.zeros((36, 64), bool), Camera.ideal(64, 36, 1.5), Mount(1.0, 0.3))


def test_each_camera_has_its_share_of_the_pictures():
    record = Record(300, Session(parts()))
    for frame in range(300):
        record.add(Result(Estimate(frame / 2, "searching", "nothing fits"), f"camera{frame % 2}"), VIEW)
    shown = np.array([shot.index for shot in record.snapshots()])
    assert np.bincount(shown % 2).tolist() == [75, 75]
    assert shown[-2:].min() > 290


@pytest.mark.parametrize(("has_truth", "worst"), [(True, 123), (False, 71)])
def test_the_worst_frame_of_a_long_drive_has_a_picture(has_truth, worst):
    truth = Trajectory.from_planar(np.arange(200.0), np.outer(np.arange(200), [1, 0, 0]))
    record = Record(30_000, Session(parts()), truth if has_truth else None)
    for frame in range(200):
        pose = Gaussian.around(np.array([frame, 0.5 if frame == 123 else 0.1, 0]), 0.2 if frame == 71 else 0.1, 0.01)
        record.add(Result(Estimate(frame, "tracking", guess=pose), "camera"), VIEW)
    assert [shot.index for shot in record.snapshots()] == [0, worst]


def test_a_camera_that_looks_steeply_down_shows_no_horizon():
    assert len(pictures.horizon(VIEW)) > 10
    assert len(pictures.horizon(replace(VIEW, mount=Mount(1.0, 0.9)))) == 0
