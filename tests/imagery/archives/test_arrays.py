import numpy as np
import pandas as pd
import pytest
import rasterio.shutil
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import riemdask as rd
from riemdask.imagery.grid import grid_of
from riemdask.imagery.source import tiled
from tests.helpers import TRANSFORM, no_compute
from tests.imagery.archives.products import counts, days, write

VALUES = counts((3, 2, 6, 8), dtype=np.int16)
SCL = np.where(counts((3, 6, 8), 1) < 3000, 9, 4).astype(np.uint8)
CLEAR = np.where(SCL[:, None] == 4, VALUES, np.nan)


def by_band():
    times = pd.date_range("2021-01-05 10:30", periods=3, freq="10D")
    coords = {"t": times, "y": 4_999_995.0 - 10 * np.arange(6), "x": 500_005.0 + 10 * np.arange(8)}
    layers = {"red": VALUES[:, 0], "nir": VALUES[:, 1], "SCL": SCL}
    attrs = {"_FillValue": np.int16(-9999)}
    variables = {k: (tuple(coords), v, {} if k == "SCL" else attrs) for k, v in layers.items()}
    return xr.Dataset(variables, coords).rio.write_crs(32633)


def save(dataset, path):
    return (
        dataset.to_netcdf(path)
        if path.suffix == ".nc"
        else dataset.to_zarr(path, consolidated=False)
    )


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
@pytest.mark.parametrize("split", ["whole", "dates", "bands"])
def test_variables_are_bands_in_one_store_or_in_several(tmp_path, suffix, split):
    dataset = by_band()
    parts = {
        "whole": [dataset],
        "dates": [dataset.isel(t=0), dataset.isel(t=[1, 2])],
        "bands": [dataset[[name]] for name in dataset],
    }
    for n, part in enumerate(parts[split]):
        save(part, tmp_path / f"part{n}{suffix}")
    with no_compute():
        cube = rd.open_cube(tmp_path, bands=["red", "nir"], tile=5)
    assert_array_equal(cube, CLEAR)
    assert days(cube) == ["2021-01-05", "2021-01-15", "2021-01-25"]
    assert (grid_of(cube).transform, grid_of(cube).crs) == (TRANSFORM, "EPSG:32633")
    assert tiled(cube).dtype == np.int16


def test_a_store_is_cut_scaled_and_resampled_like_scenes(tmp_path, two_processes):
    save(by_band(), path := tmp_path / "cube.nc")
    aoi = [500_020, 4_999_960, 500_080, 5_000_000]
    cube = rd.open_cube(path, start="2021-01-10", aoi=aoi, scale=0.5, resolution=20, masks=False)
    cube = cube.compute(scheduler=two_processes)
    assert_allclose(cube, VALUES[1:, :, :4, 2:].reshape(2, 2, 2, 2, 3, 2).mean((3, 5)) / 2)


def test_a_packed_netcdf_in_degrees_opens_with_its_bands(tmp_path):
    coords = {"time": by_band().t.values, "band": ["red", "nir"]}
    coords |= {"lat": 45 + np.arange(6) / 10, "lon": 15 + np.arange(8) / 10}
    image = xr.DataArray(CLEAR / 1e4, coords, tuple(coords), "reflectance")
    image.encoding = {"dtype": "int16", "scale_factor": 1e-4, "missing_value": -9999}
    image.to_netcdf(tmp_path / "cube.nc")
    for options in {}, {"end": "2021"}:
        cube = rd.open_cube(tmp_path / "cube.nc", bands=["nir", "red"], **options)
        assert_allclose(cube, image[:, ::-1], atol=1e-6)
        assert grid_of(cube).crs == "EPSG:4326"
        assert_allclose(cube.y, image.lat)


def test_netcdf_files_that_gdal_wrote_go_by_their_names(tmp_path):
    for day, band in np.ndindex(3, 2):
        source = write(tmp_path / "scene.tif", VALUES[day, band])
        rasterio.shutil.copy(source, tmp_path / f"2021010{day + 1}_B0{band + 3}.nc", "netCDF")
    cube = rd.open_cube(tmp_path / "*.nc", like=source)
    assert list(cube.band) == ["B03", "B04"]
    assert_array_equal(cube, VALUES)


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0)])
def test_the_bands_of_a_numpy_image_come_first_or_last(tmp_path, axes):
    np.save(tmp_path / "image.npy", VALUES[0].transpose(axes))
    assert_array_equal(rd.open_cube(tmp_path / "image.npy", tile=4), VALUES[:1])


@pytest.mark.parametrize("name", ["a.nc", "a.npy", "a_20210105.zip", "a.json"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"not what its name says")
    with pytest.raises(rd.InputError, match=f"Cannot .*{name}"):
        rd.open_cube(tmp_path / name)
