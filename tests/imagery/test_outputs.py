"""Probabilities, unfamiliar pixels, smoothing, pictures and provenance."""

import json

import numpy as np
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from rio_cogeo import cog_validate
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import riemdask as rd
from tests.helpers import no_compute, spatial_folds


@pytest.fixture(scope="module")
def result(model, region):
    cube = region.cube.where(
        (region.cube.x != region.cube.x[5]) | (region.cube.y > region.cube.y[9])
    )
    return rd.predict_map(model, cube, probabilities=True).compute()


def test_probabilities_are_the_models_and_agree_with_the_label(result, model, region):
    assert result.probability.dims == ("class", "y", "x")
    expected = model.predict_proba(region.cube[..., :9, :]).transpose("class", ...)
    assert_allclose(result.probability[:, :9], expected, atol=1e-6)
    assert_array_equal(result.probability.max("class"), result.confidence)
    assert np.isnan(result.probability[:, 20, 5]).all() and result.unfamiliar[20, 5] == 255


@pytest.mark.parametrize(
    "head", [RandomForestClassifier(5), HistGradientBoostingClassifier(max_iter=2), LinearSVC()]
)
def test_any_classifier_ends_a_pipeline(head, model, samples, region):
    pipeline = make_pipeline(*clone(model)[:-1], head).fit(samples, samples.label)
    cube, sure = region.cube[..., :20, :20], hasattr(head, "predict_proba")
    result = rd.predict_map(pipeline, cube, probabilities=sure).compute()
    items = cube.stack(item=["y", "x"]).transpose("item", "band", "time")
    assert_array_equal(head.classes_[result.label].ravel(), pipeline.predict(items))
    if not sure:
        with pytest.raises(rd.InputError, match="no probabilities"):
            rd.predict_map(pipeline, cube, probabilities=True)


def test_a_class_that_training_lacks_is_unfamiliar(rondonia):
    known, tested = (rondonia.label != "Forest").values, spatial_folds(rondonia) == 0
    model = rd.default_classifier().fit(rondonia[known & ~tested], rondonia.label[known & ~tested])
    cube = rondonia.reset_coords(drop=True).rename(item="x").expand_dims("y")
    flagged = rd.predict_map(model, cube).unfamiliar.values[0]
    assert flagged[known & tested].mean() < 0.04
    assert flagged[~known].mean() > 0.2


@pytest.mark.parametrize(("tile", "sigma"), [(32, 1), (5, 2.5), (64, 30)])
def test_smoothing_is_a_weighted_mean_with_no_seam(result, tile, sigma):
    with no_compute():
        smooth = rd.smooth_map(result.chunk(y=tile, x=tile), sigma)
    smooth, radius = smooth.compute(), np.ceil(3 * sigma)
    for y, x in (0, 0), (31, 32), (20, 4), (69, 64):
        down, right = np.indices(result.label.shape) - np.array([y, x])[:, None, None]
        weights = np.exp(-(down**2 + right**2) / 2 / sigma**2) * (result.status == 0).values
        weights *= np.maximum(abs(down), abs(right)) <= radius
        expected = np.nansum(result.probability * weights, axis=(1, 2)) / weights.sum()
        assert_allclose(smooth.probability[:, y, x], expected, atol=1e-6)
        assert smooth.label[y, x] == expected.argmax()
    assert_array_equal(smooth.label == 255, result.status != 0)
    assert_array_equal(smooth.label, rd.smooth_map(result, sigma).label)


def test_smoothing_helps_on_slovenia(slovenia, data):
    truth = rd.open_map(data / "slovenia" / "LULC.tif").label.compute()
    tested = (np.indices(truth.shape) // 20).sum(axis=0) % 2 == 1
    samples = rd.extract_samples(slovenia, truth.where(~tested, 0), max_per_class=1500)
    model = rd.default_classifier().fit(samples, samples.label)
    result = rd.predict_map(model, slovenia, probabilities=True).compute()
    plain, smooth = (
        (model.classes_[x.label] != truth).values[tested & (truth > 0)].sum()
        for x in (result, rd.smooth_map(result))
    )
    assert smooth < plain


def test_further_rasters_hold_the_same_values_and_odd_names(result, tmp_path):
    names = ["=1+1", "<b>", "$x^$", *result.label.classes[3:]]
    result = result.assign(label=result.label.assign_attrs(classes=names)).chunk(y=32, x=32)
    paths = [tmp_path / f"{name}.tif" for name in ("map", "classes", "flags")]
    tally = rd.write_map(result, paths[0], probabilities=paths[1], flags=paths[2])
    assert tally.unfamiliar == (result.unfamiliar == 1).sum() > 0
    assert all(cog_validate(path, strict=True)[0] for path in paths)
    with rasterio.open(paths[1]) as shares, rasterio.open(paths[2]) as flags:
        assert list(shares.descriptions) == names
        assert_allclose(
            shares.read(masked=True).astype(float).filled(np.nan),
            100 * result.probability,
            atol=0.5001,
        )
        assert_array_equal(flags.read(), [result.status, result.unfamiliar])
        assert json.loads(flags.tags()["provenance"])["model"][-1] == "KernelDiscriminant()"
    figure = rd.plot_map(paths[0])
    figure.savefig(tmp_path / "look.png")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == names


def test_a_zarr_map_holds_every_layer_and_can_be_smoothed_later(result, tmp_path):
    rd.write_map(result, tmp_path / "map.zarr")
    stored = rd.open_map(tmp_path / "map.zarr")
    xr.testing.assert_equal(stored.drop_vars("spatial_ref"), result.drop_vars("spatial_ref"))
    assert_array_equal(rd.smooth_map(stored).label, rd.smooth_map(result).label)
    provenance = json.loads(rd.smooth_map(stored).provenance)
    assert provenance["smoothing"] == {"sigma": 1} and len(provenance["dates"]) == 16
