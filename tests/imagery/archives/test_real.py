from datetime import date

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import CRS
from rasterio.enums import Resampling
from rasterio.warp import transform
from typer.testing import CliRunner

import riemdask as rd
from riemdask.cli.main import app
from riemdask.imagery.grid import grid_of


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def read(path, grid):
    with rasterio.open(path) as raster:
        assert (grid.transform, grid.crs.proj) == (raster.transform, CRS(raster.crs.to_wkt()))
        return raster.read(1, masked=True).astype(float).filled(np.nan)


def test_slovenia_finds_its_scenes_and_clouds(data, slovenia):
    xr.testing.assert_equal(rd.open_cube(data / "slovenia"), slovenia)


def test_mato_grosso_has_the_values_and_grid_that_rasterio_reads(data):
    cube = rd.open_cube(data / "mato_grosso").compute()
    assert cube.shape == (23, 2, 144, 254)
    grid = grid_of(cube)
    for path in (data / "mato_grosso" / "mod13q1").iterdir():
        *_, band, day = path.stem.split("_")
        assert_array_equal(cube.sel(time=day, band=band), read(path, grid))


def test_landsat_is_in_time_order_under_its_fmask(data):
    cube = rd.open_cube(data / "landsat_series").compute()
    assert cube.shape == (105, 3, 61, 61) and cube.indexes["time"].is_monotonic_increasing
    grid = grid_of(cube)
    for folder in (data / "landsat_series").glob("L[ET][57]*"):
        fmask, *bands = (
            read(folder / f"{folder.name}_{band}.tif", grid) for band in ("fmask", "b3", "b4", "b5")
        )
        day = date.strptime(folder.name[9:16], "%Y%j")
        assert_array_equal(cube.sel(time=str(day)), np.where(fmask <= 1, bands, np.nan))


def test_the_sentinel_scene_has_its_three_resolutions_on_the_finest_grid(data):
    cube = rd.open_cube(data / "sentinel2_scene")
    assert cube.shape == (1, 13, 768, 1536) and list(cube.band[7:10]) == ["B08", "B8A", "B09"]
    cube = rd.open_cube(data / "sentinel2_scene", bands=["B04", "B11", "B01"]).compute()
    paths = [next(data.glob(f"sentinel2_scene/*/*_{band}.jp2")) for band in cube.band.values]
    assert_array_equal(cube[0, 0], read(paths[0], grid_of(cube)))
    for band, path in zip(cube[0, 1:], paths[1:], strict=True):
        with rasterio.open(path) as raster:
            smooth = raster.read(1, out_shape=band.shape, resampling=Resampling.bilinear)
        assert_allclose(band, smooth, rtol=0, atol=1)  # Halves round either way.


def test_indian_pines_opens_beside_its_labels(data):
    values = np.load(data / "indian_pines" / "Indian_pines_corrected.npy")
    assert_array_equal(rd.open_cube(data / "indian_pines")[0], values.transpose(2, 0, 1))


def test_the_mato_grosso_table_maps_its_cube_once_the_scale_is_stated(data, tmp_path):
    folder, model, path = data / "mato_grosso", tmp_path / "model", tmp_path / "map.tif"
    run("train", folder / "samples.csv.gz", "--bands", "NDVI,EVI", "--folds", 0, "-o", model)
    with pytest.raises(rd.InputError, match="another scale"):
        run(
            "map",
            folder,
            "--aoi",
            "-6073000,-1281000,-6071000,-1279000",
            "--model",
            model,
            "-o",
            path,
        )
    assert "36,576 of 36,576" in run("map", folder, "--scale", 0.0001, "--model", model, "-o", path)
    points = pd.read_csv(folder / "points.csv")
    with rasterio.open(path) as raster:
        places = transform("EPSG:4326", raster.crs, points.longitude, points.latitude)
        codes = [code for code, *_ in raster.sample(zip(*places, strict=True))]
    assert (rd.load_model(model).classes_[codes] == points.label).sum() >= 11


def test_manitoba_gives_a_map_of_coherent_clusters(data, tmp_path):
    scene = data / "polsar_manitoba"
    run("cluster", scene, "-k", 5, "--max-pixels", 3000, "-o", tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as raster:
        labels = raster.read(1)
        assert (raster.transform, raster.crs) == (
            grid_of(rd.open_cube(scene)).transform,
            "EPSG:4326",
        )
    assert set(labels.ravel()) == set(range(5))
    assert (labels[1:] == labels[:-1]).mean() > 0.85


def test_the_command_line_passes_on_its_reading_options(data, tmp_path):
    source, box = data / "landsat_series", [336_500, 4_461_000, 337_500, 4_462_000]
    options = {"start": "2010", "end": "2010-06", "resolution": 60, "scale": 1e-4, "crs": "32613"}
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    area = ",".join(map(str, box))
    run("ingest", source, *flags, "--aoi", area, "--no-masks", "-o", tmp_path / "cube.zarr")
    expected = rd.open_cube(source, aoi=box, masks=False, **options)
    xr.testing.assert_equal(rd.open_cube(tmp_path / "cube.zarr"), expected)
    assert expected.shape[2:] == (17, 17)
