"""What every estimator must do."""

from contextlib import nullcontext

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

import riemdask as rd
from tests.helpers import labelled_signals, no_compute

SIGNALS, LABELS = labelled_signals()
MATRICES = rd.Covariance().transform(SIGNALS)
VECTORS = rd.TangentSpace().fit_transform(MATRICES)
NUMBERS = np.log(MATRICES[:, 0, 0] / MATRICES[:, 1, 1])
for array in SIGNALS, MATRICES, VECTORS:
    array.flags.writeable = False

CASES = [
    (rd.Covariance("oas"), SIGNALS),
    (rd.SeasonalCovariance(), SIGNALS),
    (rd.Covariance("tyler"), SIGNALS),
    (rd.NCMSG(), SIGNALS),
    (rd.Gaussian(), SIGNALS),
    (rd.HeteroscedasticPCA(1), SIGNALS),
    (rd.Align("rescale"), MATRICES),
    (rd.KMeans(3), MATRICES),
    (rd.NearestCentroid("wasserstein"), MATRICES),
    (rd.TangentSpace(), MATRICES),
    (rd.NearestCentroid(), MATRICES),
    (rd.LinearDiscriminant(), VECTORS),
    (rd.KernelDiscriminant(30), VECTORS),
    (rd.Logistic(), VECTORS),
    (rd.Ridge(), VECTORS),
    (rd.DomainIntercept(None), VECTORS),
    (rd.GOPSA(None), MATRICES),
    (rd.ReduceRank(3), MATRICES),
    (rd.LogDiagonal(), MATRICES),
    (rd.CSP(), MATRICES),
    (rd.SPoC(), MATRICES),
    (rd.FilterBank([(0, 20), (10, 45)], rate=100), SIGNALS),
    (rd.CrossSpectra(10, 30, 0.1, real=True, rate=100), SIGNALS),
]


@pytest.fixture(params=CASES, ids=lambda case: repr(case[0]))
def case(request):
    estimator, points = request.param
    numeric = is_regressor(estimator) or isinstance(estimator, rd.SPoC)
    return clone(estimator), points, NUMBERS if numeric else LABELS


def output(estimator, points):
    """One array. Composite points are seen through their distance from a fixed one."""
    method = next(m for m in ("predict_proba", "transform", "predict") if hasattr(estimator, m))
    result = getattr(estimator, method)(points)
    if isinstance(result, rd.Points):
        return rd.distance(result, clone(estimator).transform(SIGNALS[0] + SIGNALS[1]))
    return result


def lazily(estimator):
    """`Align` must reduce a new domain before it can map it."""
    return nullcontext() if isinstance(estimator, rd.Align) else no_compute()


def test_every_public_estimator_is_covered():
    public = {getattr(rd, name) for name in rd.__all__}
    estimators = {k for k in public if isinstance(k, type) and issubclass(k, BaseEstimator)}
    assert estimators - {rd.Window, rd.Multilook} == {type(estimator) for estimator, _ in CASES}


@pytest.mark.parametrize("chunk", [1000, 50, 7])
def test_chunks_change_nothing_and_results_are_lazy(case, chunk):
    estimator, points, labels = case
    expected = output(clone(estimator).fit(points, labels), points)
    lazy = da.from_array(points, (chunk, *[3] * (points.ndim - 1)))
    estimator.fit(lazy, labels)
    with lazily(estimator):
        result = output(estimator, lazy)
    estimator.fit(points[:60] * 2, labels[:60])  # Must not reach into the lazy result.
    assert isinstance(result, da.Array)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert_allclose(result.compute(), expected, atol=1e-8)


def test_fits_and_predicts_on_a_cluster(case, client):
    estimator, points, labels = case
    expected = output(clone(estimator).fit(points, labels), points)
    lazy = da.from_array(points, (50, *points.shape[1:]))
    assert_allclose(output(estimator.fit(lazy, labels), lazy).compute(), expected, atol=1e-8)


@pytest.mark.parametrize("lazy", [False, True])
def test_coordinates_travel(case, lazy):
    estimator, points, labels = case
    items = rd.as_items(points, label=labels, subject=np.arange(120) // 10)
    items = items.chunk(item=50) if lazy else items
    estimator.fit(items, items.label)
    with lazily(estimator):
        result = output(estimator, items)
    assert isinstance(result, xr.DataArray)
    assert (result.dims[0], result.status.dtype, bool(result.chunks)) == ("item", np.uint8, lazy)
    assert_array_equal(result.subject, items.subject)
    assert_allclose(result, output(estimator, points))


def test_any_leading_axes(case):
    estimator, points, labels = case
    expected = output(estimator.fit(points, labels), points)
    grid = points.reshape(10, 12, *points.shape[1:])
    for shaped in grid, da.from_array(grid, (4, 5, *points.shape[1:])):
        assert_allclose(
            np.reshape(np.asarray(output(estimator, shaped)), expected.shape), expected, atol=1e-12
        )
    if not isinstance(estimator, rd.Align):  # It refuses a domain of one item.
        assert_allclose(output(estimator, points[3]), expected[3])
    assert output(estimator, points[:0]).shape == (0, *expected.shape[1:])


def test_a_bad_item_leaves_its_neighbours_alone(case):
    estimator, points, labels = case
    estimator.fit(points, labels)
    expected = np.insert(output(estimator, np.delete(points, 5, axis=0)), 5, np.nan, axis=0)
    spoilt = points.copy()
    spoilt[5] = np.nan
    # Align finds a mean in each call, to a gradient norm of 1e-8.
    tolerance = 1e-8 if isinstance(estimator, rd.Align) else 1e-12
    with pytest.warns(rd.BadItemsWarning, match="1 of 120"):
        assert_allclose(output(estimator, spoilt), expected, atol=tolerance)
    with pytest.raises(rd.InputError, match="None of the 120 items"):
        output(estimator, spoilt * np.nan)


def test_channels_are_matched_by_name(case):
    estimator, points, labels = case
    if points is VECTORS:
        with pytest.raises(rd.InputError, match="4 bands, channels or features"):
            output(estimator.fit(points, labels), points[:, :4])
        return
    items = rd.as_items(points, channels=["a", "b", "c", "d"])
    expected = output(estimator.fit(items, labels), items)
    order = [2, 0, 3, 1]
    shuffled = items.isel(channel=order, sample=order if points is MATRICES else slice(None))
    xr.testing.assert_allclose(output(estimator, shuffled), expected)
    with pytest.raises(rd.InputError, match="lacks d"):
        output(estimator, items.assign_coords(channel=list("abce")))


def test_survives_a_model_file(case, tmp_path):
    estimator, points, labels = case
    rd.save_model(estimator.fit(points, labels), tmp_path / "model")
    loaded = rd.load_model(tmp_path / "model")
    assert repr(loaded) == repr(estimator)
    assert_array_equal(output(loaded, points), output(estimator, points))


def test_says_when_it_is_not_fitted(case):
    estimator, points, _ = case
    if get_tags(estimator).requires_fit:
        with pytest.raises(NotFittedError):
            output(estimator, points)


@pytest.mark.parametrize("labelled", [False, True])
def test_works_in_scikit_learn_searches(case, labelled):
    estimator, points, labels = case
    steps = [estimator]
    if not (is_classifier(estimator) or is_regressor(estimator)):
        ndim = output(clone(estimator).fit(points, labels), points).ndim
        steps += [FunctionTransformer(lambda bank: bank[:, 0])] * (ndim == 4)
        steps += [rd.TangentSpace()] * (ndim >= 3)
        head = rd.Ridge() if labels is NUMBERS else LogisticRegression()
        steps.append(rd.NearestCentroid() if ndim == 1 else head)
    pipeline, points = make_pipeline(*steps), rd.as_items(points) if labelled else points
    assert cross_val_score(pipeline, points, labels, cv=3, error_score="raise").min() > 0.85
    grid = {f"{pipeline.steps[0][0]}__{k}": [v] for k, v in estimator.get_params().items()}
    assert (
        GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(points, labels).best_score_
        > 0.85
    )
