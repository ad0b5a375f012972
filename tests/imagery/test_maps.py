import copy
import json
from collections import Counter

import numpy as np
import pyriemann.classification
import pyriemann.estimation
import pytest
import rasterio
import xarray as xr
from dask.utils import key_split
from numpy.testing import assert_allclose, assert_array_equal
from rio_cogeo import cog_validate
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import riemdask as rd
from riemdask.engine.execution import optimized
from tests.helpers import no_compute


@pytest.fixture(scope="module")
def expected(model, region):
    return rd.predict_map(model, region.cube).compute()


@pytest.fixture(scope="module")
def centroids(samples):
    return make_pipeline(rd.Covariance("oas"), rd.NearestCentroid()).fit(samples, samples.label)


def names(result):
    return np.array(result.label.classes)[result.label]


def assert_same_map(result, expected):
    result = result.compute()
    xr.testing.assert_equal(result[["label", "status"]], expected[["label", "status"]])
    assert_allclose(result.confidence, expected.confidence, atol=1e-6)


def test_a_map_equals_the_prediction_of_each_pixel(model, region, expected):
    assert_array_equal(names(expected), model.predict(region.cube))
    assert_allclose(expected.confidence, model.predict_proba(region.cube).max("class"), atol=1e-6)
    assert (names(expected) == np.array(region.truth.classes)[region.truth]).mean() > 0.9


@pytest.mark.parametrize(
    "change",
    [
        lambda cube: cube.chunk(y=13, x=90, time=1, band=3),
        lambda cube: cube.chunk(-1),
        lambda cube: cube.compute(),
        lambda cube: cube.persist(),
        lambda cube: cube.transpose("x", "band", "y", "time"),
        lambda cube: cube.isel(band=[3, 1, 0, 2], time=slice(None, None, -1)),
        lambda cube: cube.fillna(32767).astype("int16").assign_attrs(nodata=32767),
    ],
)
def test_the_same_map_from_any_layout_and_nothing_computes(model, region, expected, change):
    cube = change(region.cube)
    with no_compute():
        result = rd.predict_map(model, cube)
    assert_same_map(result, expected)


def test_the_same_map_from_two_processes(model, region, expected, client, tmp_path):
    rd.write_cube(region.cube, tmp_path / "cube.zarr")
    result = rd.predict_map(model, rd.open_cube(tmp_path / "cube.zarr", tile=20))
    assert_same_map(result, expected)
    rd.write_map(result, tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as raster:
        assert_array_equal(raster.read(1), expected.label)


def test_the_graph_has_one_task_per_tile_and_the_model_once(model, region):
    labels = rd.predict_map(model, region.cube).label.data
    kinds = Counter(key_split(key).split("-")[0] for key in optimized(labels))
    # Reading, masking, estimating and scoring are "map"; "field0" only picks the labels out.
    assert kinds == {"source": 1, "model": 1, "map": 9, "field0": 9}


def test_nearest_centroid_maps_slovenia_as_pyriemann_does(slovenia, data):
    samples = rd.extract_samples(slovenia, data / "slovenia" / "LULC.tif", max_per_class=300)
    ours = make_pipeline(rd.Covariance("oas"), rd.NearestCentroid()).fit(samples, samples.label)
    peer = make_pipeline(pyriemann.estimation.Covariances("oas"), pyriemann.classification.MDM())
    peer.fit(samples.dropna("time").values.astype(float), samples.label.values)
    pixels = slovenia.dropna("time").values.reshape(3, 13, -1).T.astype(float)
    assert (names(rd.predict_map(ours, slovenia)).ravel() == peer.predict(pixels)).mean() >= 0.999


def test_pruning_keeps_the_labels_and_bounds_the_confidence(centroids, region):
    exhaustive = copy.deepcopy(centroids).set_params(nearestcentroid__prune=False)
    pruned, exact = (rd.predict_map(m, region.cube).compute() for m in (centroids, exhaustive))
    assert_array_equal(pruned.label, exact.label)
    assert_allclose(exact.confidence, centroids.predict_proba(region.cube).max("class"), atol=1e-6)
    assert (pruned.confidence <= exact.confidence + 1e-6).all()


def test_steps_of_other_libraries_get_the_good_pixels(region, samples):
    forest = RandomForestClassifier(5, random_state=0)
    model = make_pipeline(rd.Covariance("oas"), rd.TangentSpace(), forest).fit(
        samples, samples.label
    )
    result = rd.predict_map(model, region.cube.where(region.cube.x > region.cube.x[40]))
    assert (result.status[:, :41] == rd.Status.NO_DATA).all()
    pixels = region.cube[..., 41:].stack(item=["y", "x"]).T.values
    assert_array_equal(names(result.isel(x=slice(41, None))).ravel(), model.predict(pixels))


def test_a_step_that_works_in_place_leaves_a_cube_in_memory_alone():
    def doubled(series):
        series *= 2
        return series.reshape(len(series), -1)

    small = rd.simulate_crops((12, 12), cloud_cover=0)
    cube = small.cube.compute()
    pixels = cube.stack(item=["y", "x"]).T.values.copy()
    model = make_pipeline(FunctionTransformer(doubled), RandomForestClassifier(5, random_state=0))
    model.fit(pixels.copy(), np.arange(len(pixels)) % 2)
    result, expected = rd.predict_map(model, cube), model.predict(pixels)
    for _ in range(2):
        assert_array_equal(result.compute().label.values.ravel(), expected)
    assert_array_equal(cube, small.cube)


def test_a_lazy_map_ignores_later_changes_of_a_cube_in_memory(model, region, expected):
    cube = region.cube.compute().copy()
    result = rd.predict_map(model, cube)
    cube[:] = np.nan
    assert_array_equal(result.label, expected.label)


def test_cubes_that_do_not_suit_the_model_are_refused_at_once(model, region):
    cube = region.cube
    later = cube.assign_coords(time=cube.time + np.timedelta64(365, "D"))
    for wrong, message in [
        (cube.drop_sel(band="B04"), "lacks B04"),
        (cube.drop_vars("band"), "have no names"),
        (cube[:8], "train again"),
        (xr.concat([cube, later], "time"), "several seasons"),
        (cube[:, 0], "dimensions"),
    ]:
        with no_compute(), pytest.raises(rd.InputError, match=message):
            rd.predict_map(model, wrong)


@pytest.mark.parametrize("factor", [1e-4, 1e4])
def test_another_unit_gives_no_map(model, centroids, region, tmp_path, factor):
    for trained in model, centroids:
        with pytest.raises(rd.InputError, match=r"another scale.*--scale"):
            rd.write_map(rd.predict_map(trained, region.cube * factor), tmp_path / "map.tif")
    assert not list(tmp_path.iterdir())


def test_a_cog_has_nodata_colours_names_and_overviews_of_real_classes(expected, tmp_path):
    large = expected.isel(y=np.arange(1100) % 70, x=np.arange(600) % 90).drop_vars("spatial_ref")
    large = large.assign_coords(y=-10.0 * np.arange(1100), x=10.0 * np.arange(600))
    large["label"] = large.label.copy(data=np.uint8([0, 5, 255])[large.label % 3])
    rd.write_map(large.rio.write_crs(2154).chunk(y=300, x=250), tmp_path / "map.tif")
    assert cog_validate(tmp_path / "map.tif", strict=True)[0]
    assert [path.name for path in tmp_path.iterdir()] == ["map.tif"]
    with rasterio.open(tmp_path / "map.tif") as raster:
        assert_array_equal(raster.read(1), large.label)
        assert_allclose(raster.read(2), 100 * large.confidence, atol=0.51)
        assert json.loads(raster.tags()["classes"]) == expected.label.classes
        assert (raster.nodata, raster.overviews(1)) == (255, [2, 4])
        assert raster.colormap(1)[0] != raster.colormap(1)[1]
        assert set(np.unique(raster.read(1, out_shape=(275, 150)))) <= {0, 5, 255}


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("bigtiff", ["no", "yes"])
def test_no_gis_takes_the_confidence_for_opacity(expected, tmp_path, monkeypatch, bigtiff):
    gdal_copy, path = rasterio.shutil.copy, tmp_path / "map.tif"
    monkeypatch.setattr(
        "rasterio.shutil.copy",
        lambda *paths, **options: gdal_copy(*paths, **options | {"bigtiff": bigtiff}),
    )
    wide = expected.isel(x=np.arange(600) % 90).assign_coords(x=10.0 * np.arange(600))
    rd.write_map(wide, path)
    assert cog_validate(path, strict=True)[0]
    for name in path, f"GTIFF_DIR:2:{path}":  # The image and its overview.
        with rasterio.open(name) as raster:
            assert [band.name for band in raster.colorinterp] == ["palette", "undefined"]


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_zarr_map_opens_in_xarray_and_gdal(model, region, tmp_path, zarr_format):
    result = rd.predict_map(model, region.cube.where(region.cube.x > region.cube.x[40])).compute()
    tally = rd.write_map(result, tmp_path / "map.zarr", zarr_format=zarr_format)
    assert tally.bad == 70 * 41
    stored = xr.open_zarr(tmp_path / "map.zarr", consolidated=False, decode_coords="all")
    assert_array_equal(stored.label.fillna(255), result.label)
    assert_array_equal(stored.status, result.status)
    assert_array_equal(stored.confidence, result.confidence)
    assert stored.label.classes == result.label.classes
    assert stored.rio.crs == region.cube.rio.crs
    with rasterio.open(f'ZARR:"{tmp_path / "map.zarr"}":/label') as raster:
        assert (raster.nodata, raster.crs) == (255, region.cube.rio.crs)
        assert raster.transform.almost_equals(region.cube.rio.transform())


@pytest.mark.parametrize(
    "window", [np.s_[::-1, :], np.s_[::2, ::3], np.s_[5:6, :], np.s_[7:30, 11:12], np.s_[:, ::-1]]
)
def test_pixels_keep_their_place_in_the_world(model, region, expected, tmp_path, window):
    cube = region.cube[:, :, *window]
    rd.write_map(rd.predict_map(model, cube), tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as raster:
        assert_array_equal(raster.read(1), expected.label[window])
        assert_allclose(raster.xy(0, 0), (cube.x[0], cube.y[0]))
        assert_allclose(raster.xy(raster.height - 1, raster.width - 1), (cube.x[-1], cube.y[-1]))


@pytest.mark.parametrize("name", ["map.tif", "map.zarr"])
def test_a_failed_map_keeps_the_old_one_and_a_whole_one_replaces_it(expected, tmp_path, name):
    def fail_late(tile, block_id):
        return tile if block_id != (1, 1) else 1 / 0

    def content():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    rd.write_map(expected, tmp_path / name)
    before, broken = content(), expected.chunk(40)
    broken.label.data = broken.label.data.map_blocks(fail_late, dtype=np.uint8)
    with pytest.raises(rd.InputError, match="ZeroDivisionError"):
        rd.write_map(broken, tmp_path / name, overwrite=True)
    assert content() == before
    rd.write_map(expected.isel(x=slice(9)), tmp_path / name, overwrite=True)
    assert content() != before
