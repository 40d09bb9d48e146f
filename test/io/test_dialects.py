"""Units, orders and spellings that files declare are obeyed, and what is not understood is refused by name."""

import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry import se3
from crossview_localiser.geometry.calibration import Calibration
from crossview_localiser.geometry.camera import Camera
from crossview_localiser.geometry.trajectory import Trajectory
from crossview_localiser.io.calibration import read_calibration
from crossview_localiser.io.footage import read_footage
from crossview_localiser.io.markers import read_markers
from crossview_localiser.io.motive import is_motive, read_motive
from crossview_localiser.io.positions import positions_in
from crossview_localiser.io.stamps import stamps_in_names
from crossview_localiser.io.tables import Table
from crossview_localiser.io.text import read_yaml
from crossview_localiser.io.trajectories import read_trajectory, trajectory_in, tum_text
from crossview_localiser.settings import Settings, read_parameters

PATH = Trajectory.from_planar(1.7e9 + np.arange(3) / 4, np.array([[0.5, 0, 0.3], [1, 0.5, 1], [2, 2, -3.0]]))
LENS = Camera(640, 480, 340, 341, 306, 232, "plumb_bob", (-0.28, 0.06, 0.001, 0.002, 0.01))
K, D = LENS.matrix.ravel().tolist(), list(LENS.distortion)
SIZE = "image_width: 640\nimage_height: 480\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, name="file.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        "u,v,x [inches],y [inches]\n10,2210.5,100,50",
        "u (px),v (px),X/cm,Y in Millimetres\n10,2210.5,254,1270",
        "name,x,y,u,v\n,ft,yd,px,px\na,8.3333333,1.3888889,10,2210.5",
        "# Pit, 3 May\n# y x v u\n1.27 2.54 2210.5 10",
        "u,v,x,y\n-,-,m,m\n10,2210.5,2.54,1.27",
        "u v x [cm] y [cm]\n10 2210.5 254 127 # by the door",
        'u,v,x,y\n10,"2,210.5",2.54,1.27',
        "u;v;x;y\n10;2.210,5;2,54;1,27",
        "u\tv\tx\ty\n10\t2\u202f210,5\t2,54\t1,27",
        "id,u,v,x,y\n#1,10,2210.5,2.54,1.27",
        "id,u,v,x,y\nthe north west corner,10,2210.5,2.54,1.27\n# 2,1,1,1,1",
        "u,v,x,y\n10,2210.5,2.54,1.27\n#1,1,1,1",
    ],
)
def test_markers(text, saved):
    assert_allclose(read_markers(saved(text)), [[10, 2210.5, 2.54, 1.27]], rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("u,v,x (paces),y (paces)\n1,2,3,4", "'paces'"),
        ("u (%),v (%),x,y\n1,2,3,4", "'%'"),
        ("u,v,x (mm),y\n1,2,3,4", "no unit for y"),
        ("u;v;x;y\n412;2.210;0;0", "'2.210' that may be a fraction or thousands"),
        ("id,u,v,x,y\nA,1,2,3,4\n#B,1,2,3,4", "line 3.*'#B'"),
        ("# east,north,column,row\n1,2,3,4", "columns u, v, x and y"),
    ],
)
def test_doubtful_markers(text, cause, saved):
    with pytest.raises(CrossviewError, match=cause):
        read_markers(saved(text))


def table(header, order, separator=",", seconds=1.0, metres=1.0):
    """`order` spells the columns: t, the position as xyz, the quaternion as ijkw, and 0 for anything else."""
    lines = [header]
    for stamp, pose in zip(PATH.stamps, PATH.poses, strict=True):
        values = [
            stamp / seconds,
            *pose[:3, 3] / metres,
            *se3.to_quaternion(pose[:3, :3]),
            0,
            stamp // 1,
            stamp % 1 * 1e9,
        ]
        lines.append(separator.join(f"{values['txyzijkw0sn'.index(name)]:.7f}" for name in order))
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        table("# columns: time x y z qw qx qy qz", "txyzwijk", " "),
        table("# the rover's track on a rainy Monday morning", "txyzijkw", " "),
        table("qx;qy;qz;qw;X (mm);Y (mm);Z (mm);Time (ms)", "ijkwxyzt", ";", 1e-3, 1e-3),
        table(
            "#time(ns),p_RS_R_x [m],p_RS_R_y [m],p_RS_R_z [m],q_RS_w [],q_RS_x [],q_RS_y [],q_RS_z [],a,b,c,d",
            "txyzwijk0000",
            ",",
            1e-9,
        ),
        table(
            "%time,field.header.stamp,"
            + ",".join(
                [*(f"field.pose.position.{a}" for a in "xyz"), *(f"field.pose.orientation.{a}" for a in "xyzw")]
            ),
            "0txyzijkw",
            ",",
            1e-9,
        ),
        table("sec,nsec,x,y,z,w,x,y,z", "snxyzwijk"),
        table("stamp.secs,x,y,z,w,x,y,z", "txyzwijk", ",", 1e-3),
        tum_text(PATH) + "1700000009.000000 1.0 -",
        tum_text(PATH) + "1700000009.000000 0.000000 0.000000 0.000000 0.000000 0.000000 0.300000 0.9\0\0\0",
        tum_text(PATH).rstrip(),
    ],
    ids=["comment", "prose", "units", "euroc", "rostopic", "split", "misnamed", "torn", "torn-number", "no-newline"],
)
def test_trajectories(text, saved):
    found = read_trajectory(saved(text))
    assert_allclose(found.poses, PATH.poses, atol=1e-5)
    assert_allclose(found.stamps, PATH.stamps, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table("t,x,y,z,q0,q1,q2,q3", "txyzwijk"), "q0.*no qx"),
        (table("Zeit,a,b,c,d,e,f,g", "txyzwijk"), "Zeit"),
        (table("", "txyzwijk0000", " "), "not KITTI"),
        ("1 2 3\n" + tum_text(PATH), "line 1 .* 3 values"),
        (tum_text(PATH) + "1700000009 1\n" + tum_text(PATH), "line 4 .* 2 values"),
        ("1.76E+09 0 0 0 0 0 0 1\n" * 9, "1 different times for 9"),
        ("no pose here\n" * 300_000, "no poses in its first rows"),
        ("\n" * 2_000_001, "limit of 2000000 lines"),
    ],
    ids=["numbered", "foreign", "twelve", "short-first", "short-middle", "rounded", "prose", "lines"],
)
def test_doubtful_trajectories(text, cause, saved):
    with pytest.raises(CrossviewError, match=cause):
        read_trajectory(saved(text))


@pytest.mark.parametrize(
    ("names", "order"),
    [
        ("Time,header.stamp.secs,header.stamp.nsecs", "0sn"),
        ("time,header_stamp_sec,header_stamp_nanosec", "0sn"),
        ("__time,/gt/header/stamp/nanosec,/gt/header/stamp/sec", "0ns"),
        ("time,secs,nsecs", "0sn"),
        ("stamp,nsec", "tn"),
        ("time,nsec", "sn"),
    ],
)
def test_the_parts_of_a_stamp_are_added_to_each_other_and_to_no_other_time(names, order, saved):
    poses = read_trajectory(saved(table(f"{names},x,y,z,qx,qy,qz,qw", f"{order}xyzijkw")))
    positions = positions_in(Table(saved(table(f"{names},x,y", f"{order}xy")), "truth"))
    assert_allclose([poses.stamps, positions.stamps], [PATH.stamps] * 2, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "text",
    [
        "% program : RTKLIB\n%  GPST  latitude(deg) longitude(deg)  h(m) Q ns\n2387 377618.0 45.1 15.0 100.0 1 9\n",
        "%  GPST  x-ecef(m) y-ecef(m) z-ecef(m) Q\n2025/10/09 08:53:38.000 4352104.1 1166142.9 4499209.3 1\n",
        "GPS week,TOW (s),lat,lon\n2387,377618.0,45.1,15.0\n",
    ],
)
def test_gps_time_is_refused_by_name(text, saved):
    for read in (positions_in, trajectory_in):
        with pytest.raises(CrossviewError, match="GPS time"):
            read(Table(saved(text), "truth"))


@pytest.mark.parametrize(
    ("start", "turn", "mount"),
    [(0, 2, (0, 0, 0)), (3, -0.5, (0, 0, 0)), (1, 0, (0, 0, 0)), (0, 2, (-1.9, 0, -1.57)), (0, 6, (3.14, 0, 0))],
    ids=["bend", "westwards", "straight", "optical", "z-down"],
)
def test_a_quaternion_with_w_first_needs_a_header(start, turn, mount, saved):
    yaws = start + np.linspace(0, turn, 40)
    path = Trajectory.from_planar(np.arange(40.0), np.c_[np.cos(yaws).cumsum(), np.sin(yaws).cumsum(), yaws])
    path.poses[:, :3, :3] = path.poses[:, :3, :3] @ se3.rotation(*mount)
    assert_allclose(read_trajectory(saved(tum_text(path))).poses, path.poses, atol=1e-5)
    rows = "".join(
        ",".join(np.array(line.split())[[0, 1, 2, 3, 7, 4, 5, 6]]) + ",\n" for line in tum_text(path).splitlines()
    )
    with pytest.raises(CrossviewError, match=r"w first.*'time,x,y,z,qw,qx,qy,qz'"):
        read_trajectory(saved(rows))
    assert_allclose(read_trajectory(saved("time,x,y,z,qw,qx,qy,qz\n" + rows)).poses, path.poses, atol=1e-5)


def test_a_body_that_spins_as_it_flies_straight_is_not_taken_to_have_w_first(saved):
    path = Trajectory.from_planar(np.arange(40.0), np.linspace((0, 0, 0), (9, 0, 6), 40))
    assert_allclose(read_trajectory(saved(tum_text(path))).poses, path.poses, atol=1e-5)


def test_zero_quaternions_give_positions_alone(saved):
    found = trajectory_in(Table(path := saved(table("", "txyz0000", " ")), "truth"))
    assert not found.oriented
    assert_allclose(found.positions, PATH.positions)
    with pytest.raises(CrossviewError, match="every quaternion"):
        read_trajectory(path)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "drive.mcap").open("wb") as stream:
        stream.truncate(10**10)
    with pytest.raises(CrossviewError, match="limit of 100 MB"):
        read_trajectory(tmp_path / "drive.mcap")


def test_motive_under_a_title_and_before_its_body_is_seen(saved):
    text = "Rigid body test;May\n\nFormat Version;1,23;Length Units;Inches\n\n;Type" + ";Rigid Body" * 7
    text += (
        "\n;Name" + ";Leo" * 7 + "\n;" + ";Rotation" * 4 + ";Position" * 3 + "\nFrame;Time (Seconds);X;Y;Z;W;X;Y;Z\n"
    )
    text += "0;0;0;0;0;-1;0;0;0\n1;0,5;0;0;0;1;100;0;0\n2;1;;;;;;;\n3;1,5;0;0;0;1;200;0;0\n"
    export = Table(saved(text), "pose file")
    assert is_motive(export)
    assert_allclose(read_motive(export).positions[:, 0], [2.54, 5.08])
    assert not is_motive(Table(saved("# the rigid body on the mast\n" + tum_text(PATH)), "pose file"))


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_what_opencv_stores(suffix, tmp_path):
    storage = cv2.FileStorage(str(path := tmp_path / f"camera.{suffix}"), cv2.FILE_STORAGE_WRITE)
    stored = {"image_width": 640, "image_height": 480, "cameraMatrix": LENS.matrix, "distCoeffs": np.array([D])}
    for name, value in stored.items():
        storage.write(name, value)
    storage.release()
    assert read_calibration(path).camera == LENS


@pytest.mark.parametrize("rectified", [False, True])
@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_an_echoed_message_is_read_as_the_message_is(case, rectified, saved):
    turn, region = se3.rotation(0.01, 0.02, 0), {"x_offset": 100, "y_offset": 40, "width": 400, "height": 300}
    matrices = {
        "k": K,
        "d": [*D, 0.0, 0.0, 0.0],
        "r": turn.ravel().tolist(),
        "p": [230, 0, 310, -23, 0, 230, 235, 0, 0, 0, 1, 0],
    }
    fields = {case(name): values for name, values in matrices.items()}
    fields |= {"width": 640, "height": 480, "distortion_model": "plumb_bob", "binning_x": 2, "binning_y": 2}
    file = read_calibration(saved("---\n" + yaml.safe_dump(fields | {"roi": region}) + "---\n"), rectified)
    message = Calibration.from_info(SimpleNamespace(roi=SimpleNamespace(**region), **fields), rectified)
    assert file.camera == message.camera
    assert (file.camera.width, file.camera.distortion) == (200, () if rectified else LENS.distortion)
    assert_allclose([file.offset, message.offset], [0.1 * turn[0]] * 2)
    assert_allclose(file.turn, turn.T if rectified else np.eye(3))


PINHOLE = "{fx: 340, fy: 341, cx: 306, cy: 232}"
ORB_SLAM = "Camera.width: 640\nCamera.height: 480\nCamera1.fx: 340\nCamera1.fy: 341\nCamera1.cx: 306\nCamera1.cy: 232\n"
FISHEYE = Camera(640, 480, 340, 341, 306, 232, "equidistant", (0.1, 0.2, 0.3, 0.4))


@pytest.mark.parametrize(
    ("text", "camera"),
    [
        (
            f"{SIZE}model_type: PINHOLE\nprojection_parameters: {PINHOLE}\n"
            "distortion_parameters: {k1: -0.28, k2: 0.06, k3: 0.01, p1: 1e-3, p2: 0.002}",
            LENS,
        ),
        (
            f"{SIZE}model_type: KANNALA_BRANDT\n"
            "projection_parameters: {k2: 0.1, k3: 0.2, k4: 0.3, k5: 0.4, mu: 340, mv: 341, u0: 306, v0: 232}",
            FISHEYE,
        ),
        (ORB_SLAM + "Camera.type: KannalaBrandt8\n" + "".join(f"Camera1.k{n}: 0.{n}\n" for n in range(1, 5)), FISHEYE),
        (f"{ORB_SLAM}dist_coeffs: {D}", LENS),
        (f"{SIZE}K: {K}\nD: {D}\ndistortion_model: Brown Conrady", LENS),
        (f"{SIZE}K: {K}\nD: [0.1, 0.2, 0.3, 0.4]\ndistortion_model: Kannala-Brandt4", FISHEYE),
    ],
)
def test_numbers_and_lens_models_go_by_any_of_their_names(text, camera, saved):
    assert read_calibration(saved(text)).camera == camera


def test_kalibr_obeys_rectified(saved):
    text = "%YAML:1.0\ncam0: {intrinsics: [340, 341, 306, 232], resolution: [640, 480], distortion_model: equi,"
    path = saved(text + " distortion_coeffs: [0.1, 0, 0, 0]}")
    assert [read_calibration(path, each).camera.model for each in (False, True)] == ["equidistant", "plumb_bob"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"camera_matrix: {LENS.matrix.T.tolist()}", "transpose"),
        (f"camera_matrix: {K}\nRadialDistortion: [-0.2, 0.1]", "RadialDistortion"),
        (f"camera_matrix: {K}\nk1: -0.2", "k1"),
        (f"camera_matrix: {K}\nD: {D[:4]}", "two lens models"),
        (f"camera_matrix: {K}\nD: {[0] * 13 + [0.1]}", "tilted sensor"),
        (f"camera_matrix: {K}\nD: [0.9]\ndistortion_model: fov", "'fov'"),
        ("camera_matrix: [340, 30, 306, 0, 341, 232, 0, 0, 1]", "skew of 30"),
        ("camera_matrix: [170, 0, 160, 0, 170, 120, 0, 0, 1]", "principal point.*320x240"),
        (f"camera_matrix: {K}\nimage_width: 320", "image_width twice"),
        (f"camera_matrix: {K}\nD: {D}\ndistortion_model: Inverse Brown Conrady", "Inverse Brown"),
        ("model_type: MEI\nmirror_parameters: {xi: 2.1}", "MEI"),
        (ORB_SLAM + "Camera2.fx: 342", "Camera2.fx"),
        (ORB_SLAM + "k1: 0.1\nk2: 0\nk3: 0\nk4: 0", "two lens models"),
        (ORB_SLAM + "coeffs: [0.1, 0]", "coeffs"),
    ],
)
def test_doubtful_calibrations(text, cause, saved):
    with pytest.raises(CrossviewError, match=cause):
        read_calibration(saved(SIZE + text))


def sections(**named):
    keys = {"every": "/**", "one": "/rover1/**", "two": "/rover2/localiser"}
    return "".join(f"{keys.get(key, key)}:\n  ros__parameters: {{{values}}}\n" for key, values in named.items())


@pytest.mark.parametrize(
    "text",
    [
        "camera:\n  height: 0.5\nthreads: 3\ncamera:\n  x: 0.1\nembedding:\n  # model: none",
        sections(every="threads: 3, camera.x: 0.1") + sections(every="camera: {height: 0.5}"),
        sections(
            every="threads: 3, camera.x: 0.1, camera.height: 9", one="camera.height: 0.5", amcl="max_particles: 20"
        ),
        sections(localiser="threads: 3, camera: {x: 0.1, height: 0.5}", segmentation="threads: 8"),
        "crossview:\n  localiser:\n    ros__parameters: {threads: 3, camera.x: 0.1, camera.height: 0.5}\n"
        "local_costmap:\n  local_costmap:\n    ros__parameters: {width: 3}",
    ],
)
def test_parameter_files_mean_what_they_do_to_ros(text, saved):
    expected = Settings().changed({"threads": 3, "camera.x": 0.1, "camera.height": 0.5})
    assert Settings().changed(read_parameters(saved(text))) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (sections(one="camera.x: 1", two="camera.y: 1"), "rover1 and rover2"),
        (sections(localiser="camera.x: 1", every="camera.x: 2"), "camera.x as 1 for localiser"),
        (sections(localiser="segmenter: compact", map="segmenter: dinov2"), "segmenter as 'compact'"),
        (sections(amcl="max_particles: 20"), "for amcl only"),
        ("camera: {x: 1}\ncamera: {x: 2}", "x twice"),
    ],
)
def test_doubtful_parameter_files(text, cause, saved):
    with pytest.raises(CrossviewError, match=cause):
        read_parameters(saved(text))


@pytest.mark.parametrize("text", ["", "---\n", "/**:\n  ros__parameters:\n    # threads: 2\n"])
def test_a_parameter_file_may_change_nothing(text, saved):
    assert read_parameters(saved(text)) == {}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["Ærø.png", "cañón €.tif", "é"])
def test_a_name_is_never_garbled(name, encoding, saved):
    assert read_yaml(saved(f"image: {name}", encoding=encoding), "map") == {"image": name}


@pytest.mark.parametrize(
    ("stems", "first"),
    [
        (["000000000001", "000000000002"], None),
        (["20240501123000123", "20240501123001123"], None),
        (["20240501123000.5", "20240501123001.0"], None),
        (["1714566600500", "1714566601000"], 1714566600.5),
        (["12.5", "13.0"], 12.5),
    ],
)
def test_names_are_times_only_where_they_can_be(stems, first):
    stamps = stamps_in_names([f"{stem}.jpg" for stem in stems])
    assert (None if stamps is None else stamps[0]) == first


def test_a_phones_video_is_turned_upright(tmp_path):
    writer, frame = (
        cv2.VideoWriter(str(path := tmp_path / "a.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 5, (64, 32)),
        np.zeros((32, 64, 3), np.uint8),
    )
    frame[:, :16] = 255
    writer.write(frame)
    writer.release()
    content = path.read_bytes()
    matrix = content.index(b"tkhd") + 44  # to show it, turn it a quarter clockwise
    path.write_bytes(content[:matrix] + struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0) + content[matrix + 20 :])
    ((_, image),) = read_footage(path, 10, 1)
    assert image.shape == (64, 32, 3)
    assert image[:12].min() > 200


@pytest.mark.parametrize("name", ["drive.mjpeg", "drive.avi"])
def test_a_video_with_no_times_needs_its_rate(name, tmp_path, monkeypatch):
    writer = cv2.VideoWriter(
        str(path := tmp_path / name), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"MJPG"), 25, (64, 32)
    )
    for level in range(6):
        writer.write(np.full((32, 64, 3), 40 * level, np.uint8))
    writer.release()
    if path.suffix == ".avi":  # every frame is then at 0, as in bare H.264, which OpenCV cannot write
        monkeypatch.setattr(cv2, "CAP_PROP_POS_MSEC", cv2.CAP_PROP_ZOOM)
    with pytest.raises(CrossviewError, match="--fps"):
        list(read_footage(path, 10))
    found = [(stamp, round(image.mean() / 40)) for stamp, image in read_footage(path, 10, 5)]
    assert found == [(n / 5, n) for n in range(6)]
