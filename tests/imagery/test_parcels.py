import dask
import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.features import geometry_mask, shapes
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

import riemdask as rd
from riemdask.cli.main import app
from tests.imagery.fields import fields


@pytest.fixture(scope="module")
def parcels(region):
    """The simulated fields as polygons."""
    ids, truth = pd.factorize(region.fields.values.ravel())[0], region.truth.values.ravel()
    transform = region.cube.odc.geobox.transform
    found = list(shapes(ids.reshape(region.truth.shape).astype("int32"), transform=transform))
    crops = [region.truth.classes[truth[ids == n][0]] for _, n in found]
    polygons = [shapely.geometry.shape(shape) for shape, _ in found]
    return geopandas.GeoDataFrame({"crop": crops}, geometry=polygons, crs=region.cube.rio.crs)


def direct_mean(cube, shape):
    inside = geometry_mask([shape], cube.shape[2:], cube.odc.geobox.transform, invert=True)
    pixels = cube.compute().astype(float).where(xr.DataArray(inside, dims=("y", "x")))
    return pixels.where(pixels.notnull().all("band")).mean(["y", "x"]).T, inside.sum()


@pytest.mark.parametrize(("tile", "memory"), [(100, "1GB"), (13, "1GB"), (13, "1kB")])
def test_means_of_overlapping_polygons_whatever_the_tiles_and_batches(region, tile, memory):
    cube = region.cube.compute()
    cube[3, 1, 20:30] = np.nan
    polygons = fields(cube, (20, 40, 20, 40), (25, 45, 25, 45), (-9, 9, 80, 99), (28, 30, 0, 60))
    polygons.geometry = polygons.rotate(17).difference(polygons.centroid.buffer(23))
    with dask.config.set({"riemdask.memory": memory}):
        means = rd.parcel_means(cube.chunk(x=tile, y=tile), polygons.to_crs(4326))
    expected, pixels = zip(*(direct_mean(cube, shape) for shape in polygons.geometry), strict=True)
    assert_allclose(means, expected, rtol=1e-7)
    assert_array_equal(means.pixels, pixels)


def test_stored_integers_neither_wrap_nor_count_nodata(region):
    cube = xr.full_like(region.cube[:2], 32000, np.int16).compute().assign_attrs(nodata=-9999)
    cube[0, 0, :2] = cube[1] = -9999
    means = rd.parcel_means(cube, fields(region.cube, (0, 9, 0, 9)))
    assert_array_equal(means[0], [[32000, np.nan]] * 4)


def test_small_absent_and_outside_parcels_keep_their_rows(region):
    boxes = (5.1, 5.3, 31.9, 32.2), (500, 510, 0, 9), (0, 1, 0, 1), (8, 9, 7, 8)
    polygons = fields(region.cube, *boxes, crop=list("abcd"))
    polygons.loc[2:, "geometry"] = [None, polygons.geometry[3].centroid]
    means = rd.parcel_means(region.cube, polygons)
    assert_array_equal(means[[0, 3]].T, region.cube.values[:, :, [5, 8], [32, 7]])
    assert means[1:3].isnull().all()
    assert not means.pixels.any()
    with pytest.warns(rd.BadItemsWarning, match="2 of 4"):
        labelled = rd.parcel_means(region.cube, polygons, label="crop")
    assert (labelled.label.values.tolist(), labelled.group.values.tolist()) == (["a", "d"], [0, 3])


def test_a_border_through_centres_gives_each_pixel_to_one_side(region):
    boxes = (0, 4.5, 0, 4.5), (0, 4.5, 4.5, 9), (4.5, 9, 0, 9)
    assert rd.parcel_means(region.cube, fields(region.cube, *boxes)).pixels.sum() == 81


def test_only_tiles_that_parcels_touch_are_read_and_each_once(region):
    read = []
    data = region.cube.data
    counted = data.map_blocks(lambda tile: read.append(1) or tile, meta=data._meta)
    corners = fields(region.cube, (1, 3, 1, 3), (66, 69, 80, 88), (4, 6, 4, 6))
    rd.parcel_means(region.cube.copy(data=counted), corners.dissolve(by=[0, 0, 1]))
    assert len(read) == 2


def test_classes_can_be_ignored_and_capped(region, parcels):
    means = rd.parcel_means(region.cube, parcels, label="crop", ignore=["WHEAT"], max_per_class=1)
    assert sorted(means.label.values) == sorted(set(parcels.crop) - {"wheat"})
    assert_array_equal(means.label, parcels.crop[means.group.values])


@pytest.mark.parametrize("aligned", [False, True])
def test_predictions_are_those_of_the_model_on_the_means(region, parcels, aligned):
    means = rd.parcel_means(region.cube, parcels, label="crop")
    model = make_pipeline(rd.Covariance("oas"), *[rd.Align()][:aligned], rd.NearestCentroid())
    model.fit(means, means.label)
    with dask.config.set({"riemdask.memory": "20kB"}):
        result = rd.predict_parcels(model, region.cube, parcels)
    assert_array_equal(result.predicted, model.predict(means))


def test_a_cluster_gives_the_same_means(region, parcels, client):
    with dask.config.set(scheduler="threads"):
        expected = rd.parcel_means(region.cube, parcels)
    xr.testing.assert_identical(rd.parcel_means(region.cube, parcels), expected)


@pytest.mark.parametrize("suffix", ["gpkg", "parquet"])
def test_the_command_keeps_the_users_columns_and_names_stay_text(region, tmp_path, samples, suffix):
    names = np.array(["=1+1", "<b>", "$x$"])[pd.factorize(samples.label.values)[0] % 3]
    model = make_pipeline(rd.Covariance("oas"), rd.NearestCentroid()).fit(samples, names)
    rd.save_model(model, tmp_path / "model")
    rd.write_cube(region.cube, tmp_path / "cube.zarr")
    own = {"fid": [8, 3], "Status": ["sown", None], "number": pd.array([2**60 + 1, None])}
    polygons = fields(region.cube, (30, 35, 30, 34), (500, 502, 0, 3), **own).to_crs(4326)
    polygons.to_file(tmp_path / "fields.gpkg")
    output = tmp_path / f"out.{suffix}"
    arguments = ["parcels", tmp_path / "cube.zarr", "--parcels", tmp_path / "fields.gpkg"]
    arguments += ["--model", tmp_path / "model", "-o", output]
    assert (
        "1 of 2 parcels have a class" in CliRunner().invoke(app, list(map(str, arguments))).output
    )

    if suffix == "gpkg":
        written = geopandas.read_file(output, fid_as_index=True)
        assert geopandas.read_file(output, where="number IS NOT NULL").number[0] == 2**60 + 1
    else:
        written = geopandas.read_parquet(output).set_index("fid")
        assert written.number[8] == 2**60 + 1
    assert written.crs == 4326
    assert written.geometry[8] == polygons.geometry[0]
    expected = model.predict(rd.parcel_means(region.cube, polygons[:1])).item()
    assert written.loc[8, ["Status", "predicted_2", "pixels_2"]].tolist() == ["sown", expected, 20]
    assert written.loc[3, ["predicted_2", "confidence_2"]].isna().all()
    assert written.status_2[[8, 3]].tolist() == [rd.Status.OK, rd.Status.NO_DATA]


def test_what_would_give_wrong_classes_is_refused(region, parcels, model):
    windowed = make_pipeline(rd.Window(3), rd.Covariance(), rd.NearestCentroid())
    for arguments, message in [
        ((model, region.cube / 1e4, parcels), "another scale"),
        ((model, region.cube[:, 1:], parcels), "lacks B02"),
        ((model, region.cube, fields(region.cube, (500, 502, 0, 3))), "No parcel lies inside"),
        ((windowed, region.cube, parcels), "without a window"),
    ]:
        with pytest.raises(rd.InputError, match=message):
            rd.predict_parcels(*arguments)


def test_no_file_or_layer_is_lost(parcels, tmp_path):
    path = tmp_path / "fields.gpkg"
    rd.write_parcels(parcels.assign(fid=1), path)
    assert geopandas.read_file(path).fid.tolist() == [1] * len(parcels)
    with pytest.raises(FileExistsError):
        rd.write_parcels(parcels, path)
    parcels.to_file(path, layer="roads")
    with pytest.raises(rd.InputError, match="fields, roads"):
        rd.write_parcels(parcels, path, overwrite=True)
    assert list(tmp_path.iterdir()) == [path]


def test_slovenia_means_are_those_of_the_extracted_pixels(slovenia, data):
    path = data / "slovenia" / "LULC.gpkg"
    with pytest.warns(rd.BadItemsWarning):
        pixels = rd.extract_samples(slovenia, path, label="LULC_ID")
    expected = pixels.astype(float).groupby("group").mean()
    assert_allclose(rd.parcel_means(slovenia, path)[expected.group.values], expected, rtol=1e-7)
