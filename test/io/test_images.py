from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io import polarisation
from crossview_localiser.io.image_messages import message_pixels
from crossview_localiser.io.images import encode, list_images, read_mask, to_rgb

COLOUR = np.array([200, 120, 40], np.uint8)
RGB = np.tile(COLOUR, (8, 12, 1))
Y, U, V = cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_I420).ravel()[[0, 96, 120]]


def raw(pixels, encoding, padding=0, big_endian=False, height=8):
    rows = np.frombuffer(pixels.tobytes(), np.uint8).reshape(len(pixels), -1)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=99)
    return SimpleNamespace(
        width=12, height=height, step=rows.shape[1], encoding=encoding, is_bigendian=big_endian, data=rows.tobytes()
    )


def bayer(pattern):
    return np.tile(COLOUR[["rgb".index(letter) for letter in pattern]].reshape(2, 2), (4, 6))


ENCODED = {
    "rgb8": RGB,
    "bgr8": RGB[..., ::-1],
    "8UC3": RGB[..., ::-1],
    "rgba8": cv2.cvtColor(RGB, cv2.COLOR_RGB2RGBA),
    "bgra8": cv2.cvtColor(RGB, cv2.COLOR_RGB2BGRA),
    "bgr16": RGB[..., ::-1].astype("u2") * 257,
    **{f"bayer_{pattern}8": bayer(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
    "bayer_rggb16": bayer("rggb").astype("u2") * 16,
    "yuv422": np.tile([U, Y, V, Y], (8, 6)),
    "yuv422_yuy2": np.tile([Y, U, Y, V], (8, 6)),
    "nv21": np.vstack([np.full((8, 12), Y), np.tile([V, U], (4, 6))]),
}


@pytest.mark.parametrize("padding", [0, 4])
@pytest.mark.parametrize("encoding", ENCODED)
def test_every_encoding_gives_the_same_colours(encoding, padding):
    assert_allclose(to_rgb(message_pixels(raw(ENCODED[encoding], encoding, padding))), RGB, atol=3)


@pytest.mark.parametrize(("bits", "order"), [(10, "<"), (12, ">"), (16, "<")])
def test_mono16_is_scaled_by_the_bits_in_use(bits, order):
    pixels = np.full((8, 12), round(200 / 255 * (2**bits - 1)), f"{order}u2")
    assert_array_equal(to_rgb(message_pixels(raw(pixels, "mono16", big_endian=order == ">"))), 200)


@pytest.mark.parametrize(
    ("form", "pixels", "suffix"),
    [
        ("jpeg", RGB, ".jpg"),
        ("rgb8; png compressed bgr8", RGB, ".png"),
        ("bayer_rggb8; png compressed ", bayer("rggb"), ".png"),
    ],
)
def test_compressed_images(form, pixels, suffix):
    assert_allclose(to_rgb(message_pixels(SimpleNamespace(format=form, data=encode(pixels, suffix)))), RGB, atol=3)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (raw(RGB, "rgb8", height=9), "too few"),
        (raw(RGB, "hsv8"), "'hsv8'"),
        (raw(RGB, "32FC1"), "depth"),
        (raw(RGB, "rgb8", height=10**7), "limit"),
        (raw(RGB, "rgb8", height=0), "12x0"),
        (SimpleNamespace(format="jpeg", data=b"noise"), "'jpeg' is not a picture"),
        (SimpleNamespace(format="h264", data=b"\0\0\0\1"), "'h264', which is video"),
        (SimpleNamespace(format="png", data=encode(RGB)[:60]), "damaged|not a picture"),
    ],
)
def test_a_bad_image_names_its_fault(message, cause):
    with pytest.raises(CrossviewError, match=cause):
        message_pixels(message)


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "LA", "I;16", "labels"])
def test_a_mask_reads_the_same_from_any_editor(mode, tmp_path, rng):
    mask = rng.random((9, 9)) > 0.7
    picture = Image.fromarray(mask * np.uint8(1 if mode == "labels" else 255))
    picture.convert("L" if mode == "labels" else mode).save(tmp_path / "mask.png")
    assert_array_equal(read_mask(tmp_path / "mask.png"), mask)


def test_frames_are_listed_in_the_order_of_their_numbers(tmp_path):
    names = ["9.5.png", "10.25.png", "10.3.png", "f2.JPG", "f10.png"]
    for name in [*names, "notes.txt", "._f1.png"]:
        (tmp_path / name).touch()
    assert [path.name for path in list_images(tmp_path)] == names


@pytest.mark.parametrize("angle", [10, 44, 83, 175])
def test_a_mosaic_gives_its_polarisation_and_loses_its_glare(angle):
    passed = 1000 + 2000 * np.cos(np.radians(np.array([[90, 45], [135, 0]]) - angle)) ** 2
    mosaic = np.tile(passed, (4, 4)).round().astype(np.uint16)
    degree, found = polarisation.degree_and_angle(mosaic)
    assert_allclose(np.degrees(found), angle, atol=0.1)
    assert_allclose(degree, 0.5, atol=0.01)
    assert_allclose(polarisation.channel(mosaic, "unpolarised"), 1000, atol=2)
    assert_allclose(polarisation.channel(mosaic, "intensity"), 2000, atol=2)


@pytest.mark.parametrize("name", ["0", "45", "90", "135"])
def test_each_channel_is_centred_on_its_cell(name):
    ramp = np.add.outer(10 * np.arange(12), np.arange(12)).astype(np.uint8)
    assert polarisation.channel(ramp, name)[2, 3] == pytest.approx(10 * 4.5 + 6.5)
