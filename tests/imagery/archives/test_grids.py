import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import Transformer
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

import riemdask as rd
from riemdask.imagery.archives import warp
from riemdask.imagery.source import padded_tiles, tiled
from tests.helpers import TRANSFORM
from tests.imagery.archives.products import counts, days, write


def moved(columns, rows):
    return TRANSFORM @ Affine.translation(columns, rows)


def test_two_half_empty_scenes_of_one_day_become_one_date(tmp_path):
    one, other = counts((2, 2, 6, 9))
    expected = np.concatenate([one[..., :4], other[..., 4:]], axis=-1).astype(float)
    one[0, :, 4:], one[1, :, 6:], other[..., :4] = 0, 0, 0
    one[:, 0, 0] = 0
    expected[:, 0, 0] = np.nan
    for name, values in {"20210105T100500": one, "20210105T100000": other}.items():
        write(tmp_path / f"{name}.tif", values, names=["red", "nir"], nodata=0)
    cube = rd.open_cube(tmp_path, tile=4)
    assert days(cube) == ["2021-01-05"]
    assert_array_equal(cube[0], expected)
    assert tiled(cube).dtype == np.uint16


def test_pixels_with_too_few_dates_get_a_status_and_no_class(tmp_path, region, model):
    values = region.cube[..., :2, :3].fillna(-9999).astype(np.int16).compute()
    values[:, :, 0, 0] = values[1:, :, 0, 1] = -9999
    for day, scene in zip(days(values), values.values, strict=True):
        write(tmp_path / f"{day}.tif", scene, names=list(values.band.values), nodata=-9999)
    result = rd.predict_map(model, rd.open_cube(tmp_path)).compute()
    assert result.status[0, 0] == rd.Status.NO_DATA
    assert_array_equal(result.status != 0, [[1, 1, 0], [0, 0, 0]])
    assert_array_equal(result.label == result.label.nodata, result.status != 0)


def test_neighbouring_tiles_are_joined_each_under_its_own_mask(tmp_path):
    values = counts((10, 16))
    expected = values.astype(float)
    expected[8:, :6] = expected[:2, 10:] = expected[0, 0] = np.nan
    for tile, (row, column) in {"west": (0, 0), "east": (2, 6)}.items():
        part = values[row : row + 8, column : column + 10]
        cloud = np.zeros(part.shape, np.uint8)
        cloud[0, 0] = 1  # The other tile sees through the eastern one's.
        place = {"transform": moved(column, row)}
        write(tmp_path / "scenes" / f"{tile}_20210105.tif", np.where(cloud, 1, part), **place)
        write(tmp_path / "flags" / f"flags_{tile}_20210105.tif", cloud, **place)
    cube = rd.open_cube(tmp_path / "scenes", masks=tmp_path / "flags", tile=5)
    assert_array_equal(cube[0, 0], expected)
    assert cube.odc.geobox.transform == TRANSFORM
    (tmp_path / "flags" / "flags_east_20210105.tif").unlink()
    with pytest.raises(rd.InputError, match=r"no mask for .*east_20210105"):
        rd.open_cube(tmp_path / "scenes", masks=tmp_path / "flags")


def test_a_tile_that_lacks_a_band_is_named(tmp_path):
    for name in "west_B04", "west_B08", "east_B04":
        write(
            tmp_path / f"20210105_{name}.tif", counts(), transform=moved(12 * ("east" in name), 0)
        )
    with pytest.raises(rd.InputError, match=r"east_B04\.tif lacks B08"):
        rd.open_cube(tmp_path)


def test_bands_are_interpolated_or_averaged_and_classes_are_neither(tmp_path):
    fine, classes = counts((24, 24)) * 4, np.resize(np.uint8([10, 50, 90]), (4, 4))
    ramp = np.tile(np.arange(12, dtype=np.uint16) * 400 + 200, (12, 1))
    for name, values in {"B04": fine, "B11": ramp, "LULC": classes}.items():
        write(tmp_path / f"20210105_{name}.tif", values, 240 // len(values))
    bands = ["B04", "B11", "LULC"]
    cube = rd.open_cube(tmp_path, bands=bands)[0]
    assert_array_equal(cube[0], fine)
    assert_array_equal(cube[1, 5, 1:-1], np.arange(1, 23) * 200 + 100)
    assert_array_equal(cube[2], classes.repeat(6, 0).repeat(6, 1))
    coarse = rd.open_cube(tmp_path, bands=bands, resolution=20)[0]
    assert_array_equal(coarse[0], fine.reshape(12, 2, 12, 2).mean((1, 3)))
    assert_array_equal(coarse[1], ramp)
    nearest = rd.open_cube(tmp_path, resampling="nearest")[0]
    assert_array_equal(nearest[1], ramp.repeat(2, 0).repeat(2, 1))


@pytest.mark.parametrize("resolution", [5, 15, 30])
def test_clouds_do_not_bleed_into_resampled_neighbours(tmp_path, resolution):
    cloud = np.zeros((12, 12), np.uint8)
    cloud[4:8, 2:7] = 1
    write(tmp_path / "20210105_B04.tif", np.where(cloud, 9000, 500).astype(np.uint16))
    write(tmp_path / "20210105_CLM.tif", cloud)
    cube = rd.open_cube(tmp_path, resolution=resolution)
    assert_allclose([cube.min(), cube.max()], 500)
    assert cube.sel(x=500_045, y=4_999_945, method="nearest").isnull()


@pytest.mark.parametrize("size", [20, 25, 60])
def test_enlarged_bands_are_what_the_warper_of_rasterio_makes_of_them(tmp_path, size):
    values = counts((30, 30), dtype=np.float32)
    values[values < 3000] = np.nan
    scene = write(tmp_path / "20210105.tif", values, size, nodata=np.nan)
    cube = rd.open_cube(scene, resolution=10, aoi=[500_030, 4_999_400, 500_500, 4_999_990])
    onto = {"transform": moved(3, 1), "width": 47, "height": 59}
    with (
        rasterio.open(scene) as raster,
        WarpedVRT(raster, resampling=Resampling.bilinear, **onto) as expected,
    ):
        assert_allclose(cube[0], expected.read(), rtol=1e-5)


def height_at(x, y, crs):
    """A slope that is known anywhere."""
    east, north = Transformer.from_crs(crs, 32633, always_xy=True).transform(*np.meshgrid(x, y))
    return 3000 + (east - 735_000) + (5_000_000 - north) / 2


@pytest.fixture
def two_zones(tmp_path):
    corners = {32633: (735_000, 5_000_000), 32634: (263_800, 5_000_000)}
    for crs, (west, north) in corners.items():
        centres = 10 * np.arange(70) + 5
        values = height_at(west + centres, north - centres, crs).round().astype(np.uint16)
        place = {"transform": Affine(10, 0, west, 0, -10, north), "crs": f"EPSG:{crs}"}
        write(tmp_path / f"{crs}_20210105_B04.tif", values, nodata=0, **place)
        clouds = (counts((35, 35), crs) < 2000).astype(np.uint8)
        write(tmp_path / f"{crs}_20210105_CLM.tif", clouds, 20, **place)
    return tmp_path


@pytest.mark.parametrize("crs", ["EPSG:32633", 32634, "EPSG:3035", "EPSG:4326"])
def test_scenes_in_two_crss_go_onto_the_stated_grid(two_zones, crs):
    with pytest.raises(rd.InputError, match=r"another grid.*--crs EPSG:3263"):
        rd.open_cube(two_zones)
    cube = rd.open_cube(two_zones, crs=crs, masks=False)[0, 0].compute()
    assert cube.odc.crs == crs
    error = abs(cube - height_at(cube.x, cube.y, crs))
    assert error.median() < 1 and error.max() < 10
    covered = cube.count() / cube.size * cube.odc.geobox.extent.to_crs(32633).area
    assert_allclose(covered, 2 * 700**2, rtol=0.01)


@pytest.mark.parametrize("grid", [{"crs": 32633}, {"crs": 3035, "resolution": 25}])
def test_warped_pixels_do_not_depend_on_the_tiles(two_zones, monkeypatch, grid):
    monkeypatch.setattr(warp, "_CELL", 32)
    whole, tiles = (rd.open_cube(two_zones, tile=tile, **grid) for tile in (None, (23, 50)))
    assert_array_equal(tiles, whole := whole.values)
    padded = np.pad(whole, [(0, 0), (0, 0), (2, 2), (2, 2)], constant_values=np.nan)
    assert_array_equal(padded_tiles(tiles, 2).blocks[0, 0, 0, 0], padded[..., :27, :54])


def test_workers_warp_as_the_client_does(two_zones, client):
    cube = rd.open_cube(two_zones, crs=32633, tile=64)
    assert_array_equal(cube.compute(), cube.compute(scheduler="sync"))


def test_a_cube_takes_the_grid_of_a_file_or_of_another_cube(tmp_path):
    values = counts()
    scene = write(tmp_path / "20210105.tif", values)
    like = write(tmp_path / "like.tif", counts((4, 20)), transform=moved(-3, 2))
    expected = np.pad(values[2:6].astype(float), [(0, 0), (3, 5)], constant_values=np.nan)
    for grid in like, rd.open_cube(like):
        cube = rd.open_cube(scene, like=grid)
        assert_array_equal(cube[0, 0], expected)
        assert cube.odc.geobox.transform == moved(-3, 2)


def test_an_area_of_interest_cuts_the_grid_and_its_polygons_clip(tmp_path):
    values = counts()
    scene = write(tmp_path / "20210105.tif", values, transform=moved(0.5, 0))
    box = 500_026, 4_999_921, 500_084, 4_999_979
    degrees = Transformer.from_crs(32633, 4326, always_xy=True).transform_bounds(*box)
    for aoi in box, degrees:
        assert_array_equal(rd.open_cube(scene, aoi=aoi)[0, 0], values[2:8, 2:8])
    assert_array_equal(rd.open_cube(scene, aoi=[-180, -90, 180, 90])[0, 0], values)
    west, south, east, north = box
    triangle = shapely.Polygon([(west, north), (west, south), (east - 1, south)])
    geopandas.GeoSeries([triangle], crs=32633).to_crs(4326).to_file(tmp_path / "aoi.gpkg")
    cube = rd.open_cube(scene, aoi=tmp_path / "aoi.gpkg", tile=2)
    assert_array_equal(cube[0, 0], np.where(np.tri(6, k=-1), values[2:8, 2:8], np.nan))


@pytest.mark.parametrize(
    ("shape", "transform"),
    [
        ((9, 11), Affine(10, 0, 500_000, 0, 10, 5_000_000)),
        ((9, 11), Affine(10, 0, 500_000, 0, -25, 5_000_000)),
        ((1, 11), TRANSFORM),
    ],
)
@pytest.mark.parametrize("view", [np.s_[:, :], np.s_[::2, ::2], np.s_[::-1, :]])
def test_a_marked_pixel_keeps_its_place_in_the_world(tmp_path, shape, transform, view):
    values, row = np.ones(shape, np.uint16), min(2, shape[0] - 1)
    values[row, 6] = 99
    place = transform @ (6.5, row + 0.5)
    scene = write(tmp_path / "20210105.tif", values, transform=transform)
    rd.write_cube(rd.open_cube(scene)[:, :, *view], tmp_path / "cube.zarr")
    for source in scene, tmp_path / "cube.zarr":
        for options in {}, {"resolution": 5, "resampling": "nearest"}:
            cube = rd.open_cube(source, **options)[0, 0]
            column, row = map(int, ~cube.odc.geobox.transform @ place)
            assert cube[row, column] == 99
            marked = cube.where(cube == 99).compute().stack(pixel=["y", "x"]).dropna("pixel")
            assert_allclose([marked.x.mean(), marked.y.mean()], place, rtol=0, atol=2.5)


def test_a_south_up_scene_joins_north_up_ones(tmp_path):
    values = counts()
    write(tmp_path / "20210101.tif", values)
    write(tmp_path / "20210102.tif", values[::-1], transform=moved(0, 12) @ Affine.scale(1, -1))
    assert_array_equal(rd.open_cube(tmp_path)[:, 0], [values, values])


def test_a_tile_is_one_task_that_opens_each_needed_file_once(tmp_path, monkeypatch):
    for day, (band, size) in ((d, b) for d in "123" for b in [("B04", 10), ("B11", 20)]):
        write(tmp_path / f"2021010{day}_{band}.tif", counts((3000 // size,) * 2), size, nodata=0)
        write(tmp_path / f"2021010{day}_CLM.tif", np.full((150, 150), day == "2", np.uint8), 20)
    cube = rd.open_cube(tmp_path)
    assert len(rd.open_cube(tmp_path, tile=150).data.dask) == 4 + 1
    opened, real = [], rasterio.open
    monkeypatch.setattr(
        rasterio, "open", lambda path, *rest: opened.append(path) or real(path, *rest)
    )
    tiled(cube).compute()
    opened = list(filter(None, opened))  # Warping opens nameless rasters in memory.
    assert len(opened) == len(set(opened)) == 3 + 2 * 2
