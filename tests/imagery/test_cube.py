import numpy as np
import pytest
import rasterio
import xarray as xr
import zarr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal

import riemdask as rd
from riemdask.imagery import stores
from tests.helpers import TRANSFORM, no_compute, write_raster

VALUES = np.random.default_rng(0).integers(1, 60_000, (3, 2, 20, 30), dtype=np.uint16)
NAMES = ["z_20210105T1030.tif", "b_2021-02-01.tif", "a_2021_03_01_v2.TIF"]


@pytest.fixture
def scenes(tmp_path):
    for name, values in zip(NAMES, VALUES, strict=True):
        write_raster(tmp_path / "scenes" / name, values, ["red", "nir"])
    return tmp_path / "scenes"


def test_slovenia_has_the_values_and_grid_that_rasterio_reads(slovenia, data):
    with rasterio.open(data / "slovenia" / "scenes" / "S2L1C_2015-08-30.tif") as raster:
        assert_array_equal(slovenia.sel(time="2015-08-30"), raster.read())
        assert slovenia.rio.crs == raster.crs
        assert slovenia.rio.transform().almost_equals(raster.transform)
        assert tuple(slovenia.band.values) == raster.descriptions
    assert slovenia.isnull().mean(["band", "y", "x"]).values.tolist() == [0, 1, 1, 0, 0]


def test_scenes_open_lazily_in_time_order_with_bands_matched_by_name(scenes):
    write_raster(scenes / NAMES[1], VALUES[1, ::-1], ["NIR", "red"])
    with no_compute():
        cube = rd.open_cube(scenes / "*", tile=8)
    assert_array_equal(cube, VALUES)
    assert_array_equal(rd.open_cube(scenes, bands=["nir"]), VALUES[:, 1:])


def test_masks_apply_to_scenes_without_a_nodata_value(scenes, tmp_path):
    codes = np.random.default_rng(0).integers(3, 7, (3, 20, 30), dtype=np.uint8)
    for name, mask in zip(NAMES, codes, strict=True):
        write_raster(tmp_path / "masks" / name, mask)
    cube = rd.open_cube(scenes, masks=tmp_path / "masks", clear=[4, 5])
    assert_array_equal(cube, np.where(np.isin(codes, [4, 5])[:, None], VALUES, np.nan))
    (tmp_path / "masks" / NAMES[1]).unlink()
    with pytest.raises(rd.InputError, match="no mask for 2021-02-01"):
        rd.open_cube(scenes, masks=tmp_path / "masks")


def test_each_scene_keeps_its_own_nodata_and_scale(scenes):
    write_raster(scenes / NAMES[1], VALUES[1], ["red", "nir"], nodata=VALUES[1, 0, 0, 0])
    with rasterio.open(scenes / NAMES[1], "r+") as raster:
        raster.scales, raster.offsets = (2, 2), (-1000, -1000)
    expected = VALUES.astype(float)
    expected[1] = np.where(VALUES[1] == VALUES[1, 0, 0, 0], np.nan, 2 * expected[1] - 1000)
    assert_array_equal(rd.open_cube(scenes), expected)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        (NAMES[1], {"transform": TRANSFORM @ Affine.translation(0.5, 0)}, "b_2021.* another grid"),
        (NAMES[1], {"crs": "EPSG:32634"}, "another grid"),
        (NAMES[1], {"names": ["red", "swir"]}, r"b_2021-02-01\.tif lacks nir"),
        (NAMES[1], {"names": None}, "without names"),
        ("dem.tif", {}, r"no date in the name of .*dem\.tif"),
    ],
)
def test_a_scene_that_does_not_fit_is_named(scenes, name, options, message):
    write_raster(scenes / name, VALUES[1], **({"names": ["red", "nir"]} | options))
    with pytest.raises(rd.InputError, match=message):
        rd.open_cube(scenes)


@pytest.mark.parametrize("kept", [20, 1500])
def test_a_truncated_scene_is_named_and_leaves_no_store(scenes, tmp_path, kept):
    path = scenes / NAMES[1]
    rasterio.shutil.copy(path, tmp_path / "copy.tif")
    path.write_bytes((tmp_path / "copy.tif").read_bytes()[:kept])
    with pytest.raises(rd.InputError, match=r"Cannot read .*b_2021-02-01\.tif"):
        rd.write_cube(rd.open_cube(scenes), tmp_path / "out" / "cube.zarr")
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("tile", [(7, 90), 32, (70, 33)])
def test_a_stored_cube_is_compact_and_whole(tmp_path, monkeypatch, tile):
    monkeypatch.setattr(stores, "_CHUNK_BYTES", 2000)
    cube = rd.simulate_crops((70, 90), n_dates=3, n_bands=2, cloud_cover=0.6, tile=tile).cube
    rd.write_cube(cube, tmp_path / "cube.zarr")
    assert zarr.open_array(tmp_path / "cube.zarr" / "cube").dtype == np.int16
    stored = rd.open_cube(tmp_path / "cube.zarr")
    xr.testing.assert_equal(stored, cube)
    assert stored.odc.geobox == cube.odc.geobox
    assert_array_equal(xr.open_zarr(tmp_path / "cube.zarr", consolidated=False).cube, cube)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_store_that_xarray_wrote_opens_in_any_layout(region, tmp_path, zarr_format):
    cube = region.cube.compute().assign_coords(band=region.cube.band.astype(object)) / 1e4
    foreign = cube.transpose("y", "time", "x", "band").rename(y="latitude", x="longitude")
    encoding = {
        "dtype": "int16",
        "scale_factor": 1e-4,
        "_FillValue": -9999,
        "chunks": (9, 1, 20, 2),
    }
    foreign.to_dataset(name="sr").to_zarr(
        tmp_path / "c", encoding={"sr": encoding}, zarr_format=zarr_format, consolidated=False
    )
    opened = rd.open_cube(tmp_path / "c")
    assert_allclose(opened, cube, atol=1e-6)
    assert opened.odc.geobox == cube.odc.geobox


def test_the_simulator_gives_the_same_pixels_for_any_tiles_and_size(region):
    with no_compute():
        large = rd.simulate_crops((16_500, 16_500), n_dates=16, n_bands=4)
    xr.testing.assert_equal(large.cube[..., :70, :90], region.cube)
    xr.testing.assert_equal(large.truth[:70, :90], region.truth)
    assert 0.1 < region.cube.isnull().mean() < 0.4
