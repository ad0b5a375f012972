"""What every estimator must do."""

import copy
import inspect
import pickle
from contextlib import nullcontext

import dask.array as da
import joblib
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

import riemdask as rd
from tests.contract.cases import CASES, SIGNALS
from tests.helpers import no_compute

METHODS = ("predict_proba", "transform", "predict")


def cases(*clauses):
    """Run a test on each case that is exempt from none of these."""
    bound = [case for case in CASES if case.exempt.keys().isdisjoint(clauses)]
    return pytest.mark.parametrize("case", bound, ids=repr)


def bare(case, items=None):
    """The items with no more labels than the estimator needs."""
    items = case.items if items is None else items
    return items if "plain arrays" in case.exempt else items.data


def fitted(case, items, rows=slice(None)):
    return clone(case.estimator).fit(items[rows], None if case.y is None else case.y[rows])


def output(estimator, items):
    """One array. Composite points are seen through their distance from a fixed one."""
    method = next((name for name in METHODS if hasattr(estimator, name)), None)
    if method is None:
        return estimator.probabilities_
    result = getattr(estimator, method)(items)
    if isinstance(result, rd.Points):
        return rd.distance(result, clone(estimator).transform(SIGNALS[0].data + SIGNALS[1].data))
    return result


def lazily(case):
    return nullcontext() if "no pass" in case.exempt else no_compute()


def in_chunks(items, count):
    """Each item is cut too. Coordinates stay in memory, as riemdask's readers leave them."""
    chunks = count, *(size // 2 + 1 for size in items.shape[1:])
    return items.copy(data=da.from_array(items.data, chunks))


def settings(estimator):
    """The parameters, at any depth, that are no estimators themselves."""
    return {
        name: joblib.hash(value)
        for name, value in estimator.get_params().items()
        if not (isinstance(value, BaseEstimator) or name.endswith("steps"))
    }


def public_objects(package=rd):
    for name in package.__all__:
        found = getattr(package, name)
        yield from public_objects(found) if inspect.ismodule(found) else [found]


def test_every_public_estimator_has_a_case():
    public = set(public_objects())
    learners = {x for x in public if inspect.isclass(x) and hasattr(x, "fit")}
    makers = {
        function
        for function in filter(inspect.isfunction, public)
        if function.__annotations__.get("return") is Pipeline
    }
    # A distribution, whose `fit` is a constructor as in scipy.stats.
    learners.remove(rd.RiemannianGaussian)
    assert learners | makers == {case.maker or type(case.estimator) for case in CASES}


@cases()
def test_a_constructor_only_stores(case):
    for step in case.estimator if case.maker else [case.estimator]:
        given = {name: object() for name in inspect.signature(type(step)).parameters}
        assert vars(type(step)(**given)) == type(step)(**given).get_params() == given
        assert clone(step).set_params(**given).get_params() == given


@cases()
def test_a_fit_changes_no_setting_and_a_clone_forgets_it(case):
    estimator = clone(case.estimator)
    assert estimator.fit(case.items, case.y) is estimator
    check_is_fitted(estimator)
    assert settings(estimator) == settings(clone(estimator)) == settings(case.estimator)
    if get_tags(estimator).requires_fit:
        with pytest.raises(NotFittedError):
            output(clone(estimator), case.items)


@cases()
def test_a_second_fit_leaves_nothing_of_the_first(case):
    again = fitted(case, case.items, slice(0, None, 2)).fit(bare(case), case.y)
    assert_array_equal(output(again, bare(case)), output(fitted(case, bare(case)), bare(case)))


@cases()
def test_survives_a_model_file_and_a_pickle(case, tmp_path):
    rd.save_model(estimator := fitted(case, case.items), tmp_path / "model")
    for loaded in rd.load_model(tmp_path / "model"), pickle.loads(pickle.dumps(estimator)):
        assert repr(loaded) == repr(estimator)
        assert_array_equal(output(loaded, case.items), output(estimator, case.items))


@cases()
def test_input_is_left_as_it_was(case):
    """Every other test passes read-only arrays, which a careless step might copy first."""
    items, y = case.items.copy(deep=True), copy.deepcopy(case.y)
    for given in items, bare(case, items), items.chunk():
        estimator = clone(case.estimator).fit(given, y)
        np.asarray(output(estimator, given))
    xr.testing.assert_identical(items, case.items)
    assert_array_equal(y, case.y)


@cases()
@pytest.mark.parametrize("chunk", [1000, 17])
def test_chunks_change_nothing(case, chunk):
    expected = output(fitted(case, bare(case)), bare(case))
    lazy = bare(case, in_chunks(case.items, chunk))
    result = output(fitted(case, lazy), lazy)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert_allclose(result, expected, atol=1e-8)


@cases()
def test_fits_and_predicts_on_a_cluster(case, client):
    expected = output(fitted(case, bare(case)), bare(case))
    lazy = bare(case, in_chunks(case.items, len(case.items) // 2 - 3))
    assert_allclose(output(fitted(case, lazy), lazy), expected, atol=1e-8)


@cases("new items")
def test_results_are_lazy_and_a_later_fit_does_not_reach_them(case):
    estimator, lazy = fitted(case, bare(case)), bare(case, in_chunks(case.items, 7))
    methods = [getattr(estimator, name) for name in METHODS if hasattr(estimator, name)]
    expected = output(estimator, bare(case))
    with lazily(case):
        result, others = output(estimator, lazy), [method(lazy) for method in methods]
    for found in result, *(other for other in others if not isinstance(other, rd.Points)):
        assert isinstance(found, type(lazy)) and found.chunks
    estimator.fit(bare(case)[::2], None if case.y is None else case.y[::2])
    assert_allclose(result.compute(), expected, atol=1e-8)


@cases("new items")
@pytest.mark.parametrize("lazy", [False, True])
def test_coordinates_travel(case, lazy):
    dim, count = case.items.dims[0], len(case.items)
    items = in_chunks(case.items, count // 2 + 3) if lazy else case.items
    items = items.assign_coords(tag=(dim, (da if lazy else np).arange(count) // 10))
    estimator = fitted(case, items)
    with lazily(case):
        result = output(estimator, items)
    assert isinstance(result, xr.DataArray)
    assert (result.dims[0], bool(result.chunks)) == (dim, lazy)
    assert "bad items" in case.exempt or result.status.dtype == np.uint8
    assert_array_equal(result.tag, items.tag)
    assert_allclose(result, output(estimator, bare(case)))


@cases("new items", "any axes")
def test_any_leading_axes(case):
    estimator, items = fitted(case, bare(case)), case.items
    expected = output(estimator, bare(case))
    grid = items.coarsen(item=12).construct(item=("y", "x"))
    for shaped in grid, grid.chunk(y=4, x=5):
        found = np.asarray(output(estimator, bare(case, shaped)))
        assert_allclose(found.reshape(expected.shape), expected, atol=1e-12)
    assert output(estimator, bare(case)[:0]).shape == (0, *expected.shape[1:])


@cases("new items", "one item")
def test_an_item_may_come_alone(case):
    for items in bare(case), case.items:
        estimator = fitted(case, items)
        assert_allclose(output(estimator, items[3]), output(estimator, items)[3], atol=1e-12)


@cases("new items")
def test_a_bad_item_gets_no_answer(case):
    estimator, count = fitted(case, bare(case)), len(case.items)
    spoilt = case.items.copy(deep=True)
    spoilt[5] = np.nan
    if "bad items" in case.exempt:
        for given in spoilt, spoilt.chunk():
            with pytest.raises(ValueError, match=r"subject 's5'|contains NaN"):
                np.asarray(output(estimator, given))
        return
    others = output(estimator, bare(case)[np.arange(count) != 5])
    expected = np.insert(np.asarray(others), 5, np.nan, axis=0)
    # A mean that is found in each call has a gradient norm of 1e-8.
    tolerance = 1e-8 if "no pass" in case.exempt else 1e-12
    with pytest.warns(rd.BadItemsWarning, match=f"1 of {count}"):
        assert_allclose(output(estimator, bare(case, spoilt)), expected, atol=tolerance)
    with pytest.raises(rd.InputError, match=f"None of the {count} items"):
        output(estimator, bare(case, spoilt.copy(data=spoilt.data * np.nan)))


@cases("new items", "names")
def test_channels_are_matched_by_name(case):
    estimator, items = fitted(case, case.items), case.items
    named = [dim for dim in ("channel", "channel2", "region", "region2") if dim in items.dims]
    names = items[named[0]].values
    shuffled = items.isel(dict.fromkeys(named, np.roll(range(len(names)), 1)))
    xr.testing.assert_allclose(output(estimator, shuffled), output(estimator, items))
    with pytest.raises(rd.InputError, match=rf"(lacks|no region|Region) '?{names[-1]}\b"):
        output(estimator, items.assign_coords({dim: [*names[:-1], "other"] for dim in named}))


@cases("new items")
def test_another_number_of_channels_is_refused(case):
    estimator, items = fitted(case, bare(case)), case.items
    own = [d for d in items.dims if d.removesuffix("2") in ("channel", "region", "feature")]
    with pytest.raises(ValueError, match=rf"\b{items.sizes[own[0]] - 1}\b|lacks d"):
        output(estimator, bare(case, items.isel(dict.fromkeys(own, slice(-1)))))


@cases()
@pytest.mark.parametrize("labelled", [False, True])
def test_a_grid_search_agrees_with_cross_validation(case, labelled):
    items = case.items if labelled else bare(case)
    model, grid = case.estimator, case.grid
    if case.then:
        model = make_pipeline(model, *case.then)
        grid = {f"{model.steps[0][0]}__{name}": values for name, values in grid.items()}
    grid = grid or {"logisticregression__alpha": [1, 100]}
    options = {"cv": KFold(3), "scoring": case.scoring, "error_score": "raise"}
    search = GridSearchCV(model, grid, **options).fit(items, case.y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()

    best, other = sorted(search.cv_results_["params"], key=search.best_params_.__ne__)
    scores = cross_val_score(clone(model).set_params(**best), items, case.y, **options)
    assert search.best_score_ == pytest.approx(scores.mean()), scores
    assert scores.min() > case.least
    chosen = output(search.best_estimator_, items)
    rejected = output(clone(model).set_params(**other).fit(items, case.y), items)
    assert chosen.shape != rejected.shape or not np.allclose(chosen, rejected, atol=0)
