import numpy as np
import pytest
import rasterio
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from crossview_localiser.errors import CrossviewError
from crossview_localiser.geometry.map_frame import MapFrame
from crossview_localiser.geometry.maps import AerialMap, RockMap, cells
from crossview_localiser.io.elevation import read_elevation
from crossview_localiser.io.images import write_image
from crossview_localiser.io.maps import read_map, write_map
from crossview_localiser.io.rock_maps import cached_rock_map, encode_rock_map, read_rock_map

MARS = "+proj=eqc +lat_ts=18.4 +lon_0=77.4 +R=3396190"
MOON_POLE = "+proj=stere +lat_0=-90 +lon_0=0 +R=1737400"
NORTH_UP = Affine(0.05, 0, 1000, 0, -0.05, 1_090_000)
GREY = np.full((60, 90), 100, np.uint8)
GREY[10:16, 60:66] = 220  # a spot, centred on the pixel corner 63, 13


def geotiff(path, values=GREY, transform=NORTH_UP, crs=MARS, **options):
    bands = np.atleast_3d(values).transpose(2, 0, 1)
    shape = {"count": len(bands), "height": values.shape[0], "width": values.shape[1], "dtype": values.dtype}
    with rasterio.open(path, "w", driver="GTiff", transform=transform, crs=crs, **shape, **options) as out:
        out.write(bands)
    return path


def spot(aerial):
    rgba = aerial.rows(0, aerial.frame.height)
    grey = rgba[..., 1] * (rgba[..., 3] > 0)
    return aerial.frame.to_xy(np.argwhere(grey > 0.75 * grey.max()).mean(axis=0)[::-1])


def corner(t, column=63, row=13):
    return t.c + t.a * column + t.b * row, t.f + t.d * column + t.e * row


@pytest.mark.parametrize(
    ("transform", "crs"),
    [
        (NORTH_UP, MARS),
        (Affine(0.05, 0, -2000, 0, -0.05, 9000), MOON_POLE),
        (Affine(0.04, 0.03, 512_000, 0.03, -0.04, 4_100_000), "EPSG:32633"),
        (Affine(0.05, 0, 10, 0, -0.08, 20), None),
        (Affine(0.05, 0, 10, 0, 0.05, 20), None),
    ],
    ids=["mars", "moon", "rotated-utm", "oblong", "south-up"],
)
def test_a_geotiff_puts_things_where_its_transform_says(transform, crs, tmp_path):
    aerial = read_map(geotiff(tmp_path / "carte du cratère.tif", transform=transform, crs=crs))
    assert_allclose(spot(aerial), corner(transform), atol=0.02, rtol=0)


def test_a_world_file_names_the_centre_of_the_first_pixel(tmp_path):
    write_image(tmp_path / "map.png", GREY)
    (tmp_path / "map.pgw").write_bytes(b"0.5\r\n0\r\n0\r\n-0.5\r\n100\r\n200\r\n")
    assert_allclose(read_map(tmp_path / "map.png").frame.to_xy(np.zeros(2)), [100, 200])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_yaml_from_windows_with_a_turned_origin(encoding, tmp_path):
    write_image(tmp_path / "sous dossier" / "été.png", GREY)
    text = "image: sous dossier\\été.png\r\nresolution: 5e-2\r\norigin: [1, 2, 1.5707963]\r\n"
    (tmp_path / "map.yaml").write_bytes(text.encode(encoding))
    assert_allclose(spot(read_map(tmp_path / "map.yaml")), [1 - 47 * 0.05, 2 + 63 * 0.05], atol=1e-5)


@pytest.mark.parametrize(
    ("values", "nodata"),
    [(GREY.astype("u2") * 40, 0), (GREY / np.float32(900), -9999), (GREY / np.float32(900), np.nan), (GREY, 0)],
)
def test_any_depth_is_well_exposed_and_no_data_is_unknown(values, nodata, tmp_path):
    values = values.copy()
    values[:, :20] = nodata
    aerial = read_map(geotiff(tmp_path / "map.tif", values, nodata=None if np.isnan(nodata) else nodata))
    rgba = aerial.rows(0, 60)
    assert_array_equal(rgba[..., 3] > 0, np.tile(np.arange(90) >= 20, (60, 1)))
    assert 90 < rgba[40, 40, 0] < 170
    assert_allclose(spot(aerial), corner(NORTH_UP), atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("transform", "crs", "cause"),
    [
        (Affine(1e-6, 0, 77, 0, -1e-6, 18), "+proj=longlat +R=3396190", r"in degrees.*gdalwarp.*R=3396190"),
        (Affine(0.05, 0, 1e6, 0, -0.05, 6e6), "EPSG:3857", "units of 0.6"),
        (Affine(460, 0, 0, 0, -460, 0), MARS, "too coarse"),
    ],
)
def test_a_map_that_is_not_in_true_metres_is_refused(transform, crs, cause, tmp_path):
    with pytest.raises(CrossviewError, match=cause):
        read_map(geotiff(tmp_path / "map.tif", transform=transform, crs=crs))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image: map.png\norigin: [0, 0, 0]", "no 'resolution'"),
        ("image: map.png\nresolution: 0,05\norigin: [0, 0, 0]", "'0,05'"),
        ("image: map.png\nresolution: 0.05\norigin: [0,5, 1,5, 0]", "origin"),
        ("image: lost.png\nresolution: 0.05\norigin: [0, 0, 0]", "lost.png does not exist"),
        ("image: map.yaml\nresolution: 0.05\norigin: [0, 0, 0]", "cannot read"),
        ("image: huge.vrt\nresolution: 0.05\norigin: [0, 0, 0]", "limit is 40000"),
        ("[", "not valid YAML"),
    ],
)
def test_a_bad_yaml_names_its_fault(text, cause, tmp_path):
    write_image(tmp_path / "map.png", GREY)
    (tmp_path / "huge.vrt").write_text('<VRTDataset rasterXSize="90000" rasterYSize="9"><VRTRasterBand/></VRTDataset>')
    (tmp_path / "map.yaml").write_text(text)
    with pytest.raises(CrossviewError, match=cause):
        read_map(tmp_path / "map.yaml")


def test_a_plain_picture_is_no_map(tmp_path):
    write_image(tmp_path / "map.png", GREY)
    with pytest.raises(CrossviewError, match="does not say where it lies"):
        read_map(tmp_path / "map.png")


@pytest.mark.parametrize("saved_as", [None, "RGB", "RGBA", "P"])
def test_a_rock_map_survives_an_image_editor(saved_as, tmp_path):
    frame, grid = MapFrame(90, 60, 0.05), cells(GREY > 200, np.tile(np.arange(90) >= 20, (60, 1)))
    write_map(tmp_path / "map.yaml", GREY, frame)
    rocks = RockMap.from_cells([grid], frame)
    (tmp_path / "rocks.png").write_bytes(encode_rock_map(tmp_path / "rocks.png", rocks))
    if saved_as:
        Image.open(tmp_path / "rocks.png").convert(saved_as).save(tmp_path / "rocks.png")
    again = read_rock_map(tmp_path / "rocks.png", read_map(tmp_path / "map.yaml"))
    assert_array_equal([again.rock_bits, again.unknown_bits], [rocks.rock_bits, rocks.unknown_bits])


@pytest.mark.parametrize(("picture", "cause"), [(GREY[:30], "90x30"), (GREY < 200, "mostly white")])
def test_a_wrong_rock_map_is_refused(picture, cause, tmp_path):
    write_image(tmp_path / "rocks.png", picture)
    with pytest.raises(CrossviewError, match=cause):
        read_rock_map(tmp_path / "rocks.png", AerialMap.from_image(np.dstack([GREY] * 3), MapFrame(90, 60, 0.05)))


def test_the_cache_goes_by_the_picture_and_the_segmenter():
    frame, made = MapFrame(90, 60, 0.05), []

    def rocks(grey, fingerprint):
        aerial = AerialMap.from_image(np.dstack([grey] * 3), frame)
        return cached_rock_map(aerial, fingerprint, lambda: made.append(1) or RockMap.from_mask(grey > 200, frame))

    assert_array_equal(rocks(GREY, "a").rock_bits, rocks(GREY.copy(), "a").rock_bits)
    assert len(made) == 1
    rocks(GREY, "b")
    rocks(GREY[::-1], "a")
    assert len(made) == 3


def test_an_elevation_model_is_sampled_in_the_maps_frame(tmp_path):
    heights = np.tile(np.float32(-4400) + 0.1 * np.arange(30, dtype="f4"), (30, 1))
    dem = geotiff(tmp_path / "dem.tif", heights, Affine(1, 0, 990, 0, -1, 1_090_010))
    frame = read_map(site := geotiff(tmp_path / "map.tif")).frame
    assert read_elevation(dem, frame, site).at(np.array([1002.5, 1_089_999])) == pytest.approx(-4398.8, abs=0.01)
    with pytest.raises(CrossviewError, match="covers little or none"):
        read_elevation(dem, MapFrame(90, 60, 0.05))
