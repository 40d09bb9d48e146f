"""Truths whose drivers leave a field unset."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rosbags.typesys import Stores, get_typestore

from crossview_localiser.io.bag_writer import write_bag
from crossview_localiser.settings import Settings
from crossview_localiser.tools.evaluation.truth import read_truth

TYPES = {name.rpartition("/")[2]: kind for name, kind in get_typestore(Stores.ROS2_JAZZY).types.items()}


def fix(header, status):
    return TYPES["NavSatFix"](header, TYPES["NavSatStatus"](status, 0), 37.0, 15.0, 0.0, np.zeros(9), 0)


def test_only_a_status_of_no_fix_leaves_a_fix_out(project, tmp_path):
    with write_bag(tmp_path / "bag") as bag:
        for stamp, status in enumerate((-2, -1, 0, 2), 1):
            bag._write("/fix", stamp, fix(bag._header(stamp, "base_link"), status))
    assert read_truth(tmp_path / "bag", "", Settings(), project).stamps == pytest.approx([1, 3, 4])


def test_poses_with_zero_quaternions_are_positions(tmp_path):
    with write_bag(tmp_path / "bag") as bag:
        for stamp in (1, 2):
            pose = TYPES["Pose"](TYPES["Point"](stamp, 5, 0), TYPES["Quaternion"](0, 0, 0, 0))
            bag._write("/prism", stamp, TYPES["PoseStamped"](bag._header(stamp, "map"), pose))
    truth = read_truth(tmp_path / "bag", "", Settings(), None)
    assert not truth.oriented
    assert_allclose(truth.positions, [[1, 5, 0], [2, 5, 0]])
