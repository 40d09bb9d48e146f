import numpy as np
import pytest
import rasterio
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.enums import ColorInterp

from crossview_localiser.errors import CrossviewError
from crossview_localiser.io.elevation import read_elevation
from crossview_localiser.io.geography import Geography
from crossview_localiser.io.images import write_image
from crossview_localiser.io.maps import read_map, write_map
from crossview_localiser.io.rock_maps import cached_rock_map, encode_rock_map, read_rock_map
from crossview_localiser.maps.frame import MapFrame
from crossview_localiser.maps.layers import AerialMap, Elevation, RockMap, SiteMap, cells
from crossview_localiser.maps.true_scale import at_true_scale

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
    aerial = read_map(geotiff(tmp_path / "carte du cratère #2?.tif", transform=transform, crs=crs))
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
        (Affine(0.05, 0, 1e6, 0, -0.05, 1.6e7), "EPSG:3857", "units of 0.16"),
        (Affine(0.1, 0, 0, 0, -0.1, 0), "EPSG:32630", "no GPS.*no true scale"),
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


@pytest.mark.parametrize("transform", [NORTH_UP, Affine(0.05, 0, 1000, 0, -0.08, 1_090_000)], ids=["square", "oblong"])
@pytest.mark.parametrize(
    ("kind", "gain", "colours", "opaque"),
    [("u2", 257, 3, 255), ("u2", 40, 5, 65535), ("f4", 1e-3, 3, 1), ("f4", 1e-3, 1, 255), ("u1", 1, 3, 90)],
    ids=["16-bit", "multispectral", "float", "thermal", "infrared"],
)
def test_only_an_alpha_of_zero_is_unknown(kind, gain, colours, opaque, transform, tmp_path):
    values = np.dstack([GREY.astype(float) * gain] * colours + [np.full(GREY.shape, opaque)]).astype(kind)
    values[:, :50] = 0
    with rasterio.open(path := geotiff(tmp_path / "map.tif", values, transform), "r+") as file:
        file.colorinterp = [ColorInterp.gray, *[ColorInterp.undefined] * (colours - 1), ColorInterp.alpha]
    rgba = read_map(path).rows(0, 60)
    assert_array_equal(rgba[..., 3] > 0, np.tile(np.arange(90) >= 50, (60, 1)))
    assert 90 < rgba[40, 80, 0] < 170


@pytest.mark.parametrize(
    ("values", "options"),
    [(np.dstack([GREY] * 3 + [0 * GREY]), {}), (0 * GREY, {"nodata": 0}), (GREY * np.float32("nan"), {})],
)
def test_a_map_with_no_known_pixel_is_a_fault(values, options, crossview, tmp_path):
    with pytest.raises(CrossviewError, match="every pixel"):
        read_map(path := geotiff(tmp_path / "map.tif", values, **options))
    assert "1 of the checks" in crossview.refused("doctor", "--map", path)


def test_control_points_alone_are_refused_by_name(tmp_path):
    points = [GroundControlPoint(row, column, *corner(NORTH_UP, column, row)) for row in (0, 60) for column in (0, 90)]
    with pytest.raises(CrossviewError, match=r"control points.*gdalwarp"):
        read_map(geotiff(tmp_path / "map.tif", transform=None, gcps=points))


def test_web_mercator_is_scaled_to_the_ground(tmp_path):
    at_60_north = Affine(0.05, 0, 1e6, 0, -0.05, 8_399_738)
    stretch = read_map(geotiff(tmp_path / "map.tif", transform=at_60_north, crs="EPSG:3857")).frame.to_ground
    assert_allclose(stretch.matrix, np.eye(2) / 2, atol=0.002)


@pytest.mark.parametrize(("origin", "y", "latitude"), [(15, 18.4, 18.4), (-40, -43, -43), (15, 0.1, 15.1)])
def test_an_old_hirise_header_gives_its_standard_parallel_as_the_origin(origin, y, latitude, tmp_path):
    """The last map does count y from its latitude of origin."""
    place = Affine(0.25, 0, 0, 0, -0.25, 3396190 * np.radians(y))
    path = geotiff(tmp_path / "map.tif", transform=place, crs=f"+proj=eqc +lat_0={origin} +R=3396190")
    assert Geography.of(path, (0, 0)).to_degrees(np.array([[0, place.f]]))[0, 0] == pytest.approx(latitude)
    across = np.cos(np.radians(latitude)) / np.cos(np.radians(origin if y == latitude else 0))
    assert read_map(path).frame.to_ground.matrix[0, 0] == pytest.approx(across, abs=1e-4)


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


def local(unit):
    return CRS.from_wkt(f'LOCAL_CS["site",LOCAL_DATUM["none",0],UNIT[{unit}]]')


def test_other_units_and_a_folder_are_refused_by_name(tmp_path):
    write_image(tmp_path / "plan.png", GREY)
    (tmp_path / "plan.pgw").write_text("0.1\n0\n0\n-0.1\n6000000\n2000000\n")
    (tmp_path / "plan.prj").write_text(CRS.from_epsg(2227).to_wkt(version="WKT1_ESRI"))
    (tmp_path / "a.yaml").write_text("image: plan.png\nresolution: 1\norigin: [0, 0, 0]\nunits: cm")
    (tmp_path / "b.yaml").write_text("image: plan.png\nresolution: 1\norigin: [0, 0, 90]")
    for path, cause in (
        (geotiff(tmp_path / "site.tif", crs=local('"foot",0.3048')), "'foot'"),
        (tmp_path / "plan.png", "US survey foot.*gdalwarp -s_srs"),
        (tmp_path / "a.yaml", "units: cm"),
        (tmp_path / "b.yaml", "radians"),
        (tmp_path, "is a folder"),
    ):
        with pytest.raises(CrossviewError, match=cause):
            read_map(path)


def elevation(folder, crs=MARS, across=1.0, up=1.0, base=0.0, units=None, offset=0.0):
    """Of ground that is 100 m high at the map's left edge, and rises 0.1 m a metre."""
    heights = np.tile(base + (99.05 + 0.1 * np.arange(30)) / up - offset, (30, 1))
    path = geotiff(folder / "dem.tif", heights, Affine(*np.array([1, 0, 990, 0, -1, 1_090_010]) / across), crs)
    with rasterio.open(path, "r+") as dem:
        dem.units, dem.offsets = [units or ""], [offset]
    return read_elevation(path, read_map(site := geotiff(folder / "map.tif")).frame, site)


@pytest.mark.parametrize(
    "form",
    [
        {"up": 0.01, "units": "cm", "offset": 9000},
        {"crs": f"{MARS} +units=ft", "across": 0.3048, "up": 0.3048, "units": "feet"},
        {"crs": local('"foot",0.3048'), "across": 0.3048, "units": "metres"},
        {"crs": local('"metre",1')},
        {"base": 3396190},
        {"crs": MARS.replace("3396190", "3394839.8")},
    ],
)
def test_heights_are_read_in_their_own_units(form, tmp_path):
    heights = elevation(tmp_path, **form).at(np.array([[1001, 1_089_999], [1003, 1_089_999]]))
    assert_allclose(heights, [100.1, 100.3], atol=0.002)


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"units": "fathoms"}, "'fathoms'"),
        ({"crs": f"{MARS} +units=ft", "across": 0.3048}, "no unit for its heights"),
        ({"crs": "EPSG:32633"}, "6378 km in radius.*3396 km"),
        ({"base": 1e5}, "values near 100100"),
        ({"up": 0.02}, "steeper than 45°"),
    ],
)
def test_a_doubtful_elevation_model_names_its_fault(form, cause, tmp_path):
    with pytest.raises(CrossviewError, match=cause):
        elevation(tmp_path, **form)


SLOPE = np.tile(350 + 0.01 * np.arange(90, dtype="f4"), (60, 1))


@pytest.mark.parametrize("columns", [slice(40, 41), slice(0, 50)], ids=["few", "most"])
@pytest.mark.parametrize("fill", [-9999, -32768, -999, 0, 9999, -3.4e38])
def test_holes_that_a_model_does_not_declare_are_no_heights(fill, columns, tmp_path):
    heights = SLOPE.copy()
    heights[10:, columns] = fill
    site, dem = geotiff(tmp_path / "map.tif"), geotiff(tmp_path / "dem.tif", heights)
    assert_allclose(read_elevation(dem, read_map(site).frame, site).heights, 350.45, atol=0.46)


@pytest.mark.parametrize("bands", [1, 3, 4])
def test_a_picture_is_no_elevation_model(bands, tmp_path):
    site, dem = geotiff(tmp_path / "map.tif"), geotiff(tmp_path / "dem.tif", np.dstack([GREY] * bands))
    with pytest.raises(CrossviewError, match="is a picture"):
        read_elevation(dem, read_map(site).frame, site)


def test_a_model_needs_to_cover_only_what_the_photograph_does(tmp_path):
    strip = np.abs(np.arange(90) - 1.5 * np.arange(60)[:, None]) < 5
    frame = read_map(site := geotiff(tmp_path / "map.tif", GREY * strip, nodata=0)).frame
    along = geotiff(tmp_path / "along.tif", SLOPE * strip, nodata=0)
    assert read_elevation(along, frame, site).at(np.array(corner(NORTH_UP, 45, 30))) == pytest.approx(350.45, abs=0.02)
    with pytest.raises(CrossviewError, match="covers little"):
        read_elevation(geotiff(tmp_path / "across.tif", SLOPE * strip[::-1], nodata=0), frame, site)


def test_a_model_on_another_sphere_is_reprojected_where_only_that_puts_it_under_the_map(tmp_path):
    place = Affine(0.05, 0, 1000 * 3394839.8 / 3396190, 0, -0.05, 1_090_000 * 3394839.8 / 3396190)
    site, dem = geotiff(tmp_path / "map.tif"), geotiff(tmp_path / "d.tif", SLOPE, place, MARS.replace("6190", "4839.8"))
    found = read_elevation(dem, read_map(site).frame, site).at(np.array(corner(NORTH_UP, 45.5, 30)))
    assert found == pytest.approx(350.45, abs=0.005)


def test_heights_in_the_unit_of_a_vertical_coordinate_system(tmp_path):
    where = Affine(1, 0, 500_000, 0, -1, 4_000_000)
    site = geotiff(tmp_path / "map.tif", transform=where, crs="EPSG:26913")
    dem = geotiff(tmp_path / "dem.tif", np.full((60, 90), 1000.0), where, CRS.from_user_input("EPSG:26913+8228"))
    assert_allclose(read_elevation(dem, read_map(site).frame, site).heights, 304.8)


@pytest.mark.parametrize("transform", [NORTH_UP, Affine(0.04, 0.03, 1000, 0.03, -0.04, 1_090_000)])
def test_a_stretched_map_is_resampled_to_true_metres(transform, tmp_path):
    aerial = read_map(geotiff(tmp_path / "map.tif", transform=transform, crs=MARS.replace("18.4", "30")))
    frame, stretch = aerial.frame, aerial.frame.to_ground
    assert_allclose(stretch.matrix, np.diag([np.cos(1_090_000 / 3396190) / np.cos(np.pi / 6), 1]), atol=1e-5)
    rocks, heights = RockMap.from_mask(GREY > 200, frame), Elevation(GREY.astype(float), frame)
    true, place = at_true_scale(SiteMap(frame, rocks, aerial, heights)), stretch.points(np.array(corner(transform)))
    rock = true.frame.to_xy(np.argwhere(true.rocks.rock(0, 999)).mean(axis=0)[::-1])
    assert_allclose([spot(true.aerial), rock], [place, place], atol=0.02, rtol=0)
    assert true.aerial.digest()[:8] != aerial.digest()[:8]
    assert true.elevation.at(place) == pytest.approx(220)
    assert np.abs(true.aerial.window(5, 30, 50, 80) - true.aerial.rows(5, 30)[:, 50:80].astype(int)).max() <= 4
    assert (
        read_map(
            geotiff(tmp_path / "utm.tif", transform=Affine(0.05, 0, 3e5, 0, -0.05, 5e5), crs="EPSG:32633")
        ).frame.to_ground
        is None
    )


def test_a_map_that_is_replaced_while_open_shares_no_cache_with_the_new_one(rng, tmp_path):
    path, frame = tmp_path / "map.yaml", MapFrame(30, 20, 0.1)
    old, new = rng.integers(0, 255, (2, 20, 30, 3), np.uint8)
    write_map(path, old, frame)
    opened = read_map(path)
    write_map(path, new, frame)
    assert opened.digest() != read_map(path).digest() == read_map(path).digest()


def test_a_rock_map_of_noise_is_refused(rng, tmp_path):
    write_image(tmp_path / "rocks.png", rng.random((200, 300)) < 0.06)
    with pytest.raises(CrossviewError, match="specks"):
        read_rock_map(
            tmp_path / "rocks.png", AerialMap.from_image(np.zeros((200, 300, 3), np.uint8), MapFrame(300, 200, 1))
        )
