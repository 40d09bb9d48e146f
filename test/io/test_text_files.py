"""Markers, trajectories and calibrations, as people save them."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se3
from crossview_localiser.geometry.calibration import Calibration
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.calibration import read_calibration, write_calibration
from crossview_localiser.io.markers import read_markers
from crossview_localiser.io.trajectories import read_trajectory, write_tum

MARKERS = [[10.5, 20, -1.25, 2], [300, 40.5, 3.5, -0.75]]
PATH = Trajectory.from_planar(1.7e9 + np.arange(3), np.array([[0, 0, 0], [1, 0.5, 1], [2, 2, -3.0]]))
LENS = Camera(640, 480, 340, 341, 306, 232, "plumb_bob", (-0.28, 0.06, 0.001, 0.002))


@pytest.mark.parametrize(
    "content",
    [
        b"u,v,x,y\n10.5,20,-1.25,2\n300,40.5,3.5,-0.75\n",
        b"10.5 20 -1.25 2\n300 40.5 3.5 -0.75",
        "\ufeffsep=;\r\nU;V;X;Y;\r\n10,5;20;-1,25;2;\r\n;;;;\r\n300;40,5;3,5;-0,75;\r\n".encode(),
        "Repères du bac\nnom;x (m);y (m);u;v\ncoin é;-1,25;2;10,5;20\nb;3,5;-0,75;300;40,5\n".encode("cp1252"),
        "u\tv\tx [mm]\ty [mm]\r\n10.5\t20\t\u22121250\t2000\r\n300\t40.5\t3500\t-750\r\n".encode("utf-16"),
        b'"u", "v", "x", "y"\n"10,5", "20", "-1,25", "2"\n"300", "40,5", "3,5", "-0,75"\n',
    ],
)
def test_markers_read_the_same_from_any_spreadsheet(content, tmp_path):
    (tmp_path / "markers.csv").write_bytes(content)
    assert_allclose(read_markers(tmp_path / "markers.csv"), MARKERS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("u;v;x;y\n1.234;2;1,5;2,5", "line 2.*'1.234'"),
        ("u,v,x,y\n1,2,,4", "line 2"),
        ("u,v,x,y\n#REF!,2,3,4", "line 2.*#REF!"),
        ("a,b\n1,2", "columns u, v, x and y"),
        ("u,v,x,y\n1,5,2,5,3,5,4,5", "line 2"),
    ],
)
def test_doubtful_markers_are_refused(text, cause, tmp_path):
    (tmp_path / "markers.csv").write_text(text)
    with pytest.raises(CrossviewError, match=cause):
        read_markers(tmp_path / "markers.csv")


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "# stamp x y z qx qy qz qw\n\n" + text.replace("\n", "\r\n"),
        lambda text: "t,x,y,z,qx,qy,qz,qw\n" + text.replace(" ", ","),
        lambda text: text.replace(" ", ";").replace(".", ","),
        lambda text: "\n".join(line.replace(".", "", 1).replace(" ", "000 ", 1) for line in text.splitlines()[::-1]),
    ],
    ids=["plain", "windows", "csv", "european", "nanoseconds-reversed"],
)
def test_tum_in_its_usual_forms(change, tmp_path):
    write_tum(path := tmp_path / "poses.tum", PATH)
    path.write_text(change(path.read_text()))
    assert_allclose(read_trajectory(path).poses, PATH.poses, atol=1e-5)
    assert_allclose(read_trajectory(path).stamps, PATH.stamps, atol=1e-5, rtol=0)


def test_kitti_is_timed_only_by_a_times_file(tmp_path):
    np.savetxt(tmp_path / "00.txt", PATH.poses[:, :3].reshape(-1, 12))
    assert_allclose(read_trajectory(tmp_path / "00.txt").poses, PATH.poses)
    assert not read_trajectory(tmp_path / "00.txt").timed
    np.savetxt(tmp_path / "times.txt", [0, 0.1, 0.2])
    assert read_trajectory(tmp_path / "00.txt").timed


def test_colmap_gives_the_camera_in_the_world_in_the_order_of_its_names(tmp_path):
    lines = ["# Image list with two lines of data per image:"]
    for number in (2, 0, 1):
        inverse = np.linalg.inv(PATH.poses[number])
        values = [*np.roll(se3.to_quaternion(inverse[:3, :3]), 1), *inverse[:3, 3]]
        lines += [f"{9 - number} {' '.join(map(str, values))} 1 frame{number + 9}.png", "1.5 2.5 -1 " * 4 * number]
    (tmp_path / "images.txt").write_text("\n".join(lines))
    assert_allclose(read_trajectory(tmp_path / "images.txt").poses, PATH.poses, atol=1e-9)


def test_a_trajectory_is_not_interpolated_across_a_gap():
    gapped = Trajectory.from_planar(np.array([0, 0.1, 0.2, 0.3, 5, 5.1]), np.zeros((6, 3)))
    assert gapped.at(np.array([-1, 0.15, 2, 5, 6]))[1].tolist() == [False, True, False, True, False]


def test_ros_and_kalibr_files_give_the_same_camera(tmp_path):
    write_calibration(tmp_path / "ros.yaml", LENS)
    (tmp_path / "kalibr.yaml").write_text(
        "cam0:\n  camera_model: pinhole\n  intrinsics: [340, 341, 306, 232]\n  resolution: [640, 480]\n"
        "  distortion_model: radtan\n  distortion_coeffs: [-0.28, 0.06, 1e-3, 0.002]\n"
    )
    assert read_calibration(tmp_path / "ros.yaml").camera == read_calibration(tmp_path / "kalibr.yaml").camera == LENS
    (tmp_path / "ros.yaml").write_text("image_width: 640\nimage_height: 480")
    with pytest.raises(CrossviewError, match="no 'camera_matrix'"):
        read_calibration(tmp_path / "ros.yaml")


def test_camera_info_with_a_region_binning_or_rectification():
    region = SimpleNamespace(x_offset=100, y_offset=40, width=400, height=300)
    fields = {
        "width": 640,
        "height": 480,
        "distortion_model": "plumb_bob",
        "roi": region,
        "binning_x": 2,
        "binning_y": 2,
    }
    info = SimpleNamespace(
        k=LENS.matrix.ravel(), d=LENS.distortion, p=[230, 0, 310, 0, 0, 230, 235, 0, 0, 0, 1, 0], **fields
    )
    camera, direction = Calibration.from_info(info).camera, np.array([0.2, 0.1, 1])
    assert (camera.width, camera.height) == (200, 150)
    assert_allclose(camera.project(direction), (LENS.project(direction) - (100, 40) + 0.5) / 2 - 0.5)
    assert (
        Calibration.from_info(info, rectified=True).camera.fx,
        Calibration.from_info(info, rectified=True).camera.distortion,
    ) == (115, ())
