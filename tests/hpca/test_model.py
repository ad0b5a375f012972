import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import riemdask as rd
from benchmarks.hpca import ACCURACY, median_errors
from benchmarks.hpca_errors import squared_error, subspace_error
from riemdask.datasets.spectra import DESIGNS
from riemdask.hpca import HybridPCA
from tests.helpers import no_compute


@pytest.fixture(scope="module", params=DESIGNS)
def case(request):
    power = rd.simulate_hpca(request.param, [7, 6], n_points=12, sparse=True).power
    power.values.flags.writeable = False
    return HybridPCA().fit(power), power


def assert_same_fit(found, expected, atol=1e-7):
    for name, value in vars(expected).items():
        if isinstance(value, xr.DataArray) and name != "n_iter_":
            xr.testing.assert_allclose(getattr(found, name), value, atol=atol)
    for axis, components in expected.components_.items():
        xr.testing.assert_allclose(found.components_[axis], components, atol=atol)


@pytest.mark.parametrize("row", ACCURACY, ids=lambda row: row.name)
def test_the_truth_is_recovered(row):
    found = median_errors(row, n_sets=1 if row.design == "multilevel-3d" else 3)
    assert {name: found[name] for name, most in row.limits.items() if found[name] > most} == {}


@pytest.mark.parametrize("chunks", [{"subject": 1}, {"subject": 5, "region": 4}])
def test_chunks_change_nothing_and_results_are_lazy(case, chunks):
    model, power = case
    lazy = power.copy(data=power.chunk(chunks).data)
    assert_same_fit(other := clone(model).fit(lazy), model)
    with no_compute():
        scores, fitted = other.transform(lazy), other.predict(lazy)
    other.fit(power[2:] * 2)  # Must not reach into the lazy results.
    assert_allclose(scores, model.scores_, atol=1e-7)
    assert_allclose(fitted, model.predict(), atol=1e-7)
    assert fitted.dims == power.dims and (scores.group == power.group).all()


def test_the_order_of_subjects_and_dimensions_changes_nothing(case):
    model, power = case
    order = np.random.default_rng(0).permutation(13)
    other = clone(model).fit(power[order].T)
    xr.testing.assert_allclose(other.scores_.sortby("subject"), model.scores_, atol=1e-7)


@pytest.mark.parametrize("scale", [1e-13, 1e6])
def test_units_change_nothing(case, scale):
    model, power = case
    other = clone(model).fit((power - 25) * scale)
    assert_allclose(other.scores_ / scale, model.scores_, atol=1e-6)
    assert_allclose(other.test().p, model.test().p)


def test_components_are_orthonormal_on_an_uneven_grid():
    power = rd.simulate_hpca("3d", 6, n_points=30).power.isel(frequency=[0, 1, 2, *range(4, 30, 3)])
    components = HybridPCA().fit(power).components_["frequency"][0].dropna("component").values
    products = np.trapezoid(components[:, None] * components, power.frequency)
    assert_allclose(products, np.eye(len(components)), atol=1e-12)


def test_a_few_segments_with_gaps_give_the_true_components():
    errors = []
    for seed in range(5):
        truth = rd.simulate_hpca("multilevel-3d", 16, n_points=10, sparse=True, seed=seed)
        found = HybridPCA().fit(truth.power).components_["segment"].sel(level="within")
        errors += [subspace_error(own, truth.segment_components[1], truth.segment) for own in found]
    assert np.median(errors) < 0.05


def test_survives_a_model_file(case, tmp_path):
    model, power = case
    rd.save_model(model, tmp_path / "model")
    loaded = rd.load_model(tmp_path / "model")
    assert_same_fit(loaded, model, atol=0)
    xr.testing.assert_identical(loaded.predict(power), model.predict(power))
    for method in "auto", "bootstrap":
        options = {"method": method, "n_resamples": 19}
        xr.testing.assert_identical(loaded.test(**options), model.test(**options))


def test_plain_arrays_come_back_in_kind():
    power = rd.simulate_hpca("3d", 5, n_points=10).power
    values, groups = power.values.astype(np.float32), ["a"] * 5 + ["b"] * 5
    scores = (model := HybridPCA()).fit_transform(values, groups)
    assert type(scores) is np.ndarray and scores.shape[0] == 10
    lazy = model.transform(da.from_array(values, 3), groups)
    assert isinstance(lazy, da.Array)
    assert_allclose(lazy.compute(), scores, atol=1e-10)
    assert_allclose(model.predict(values, groups), HybridPCA().fit(power).predict(), atol=1e-4)
    assert model.transform(values[:0], []).shape == (0, *scores.shape[1:])


def test_new_subjects_are_scored_from_what_they_have():
    truth = rd.simulate_hpca("multilevel-3d", 30, n_points=16)
    model = HybridPCA().fit(truth.power[5:])
    new = truth.power[:5].isel(region=slice(None, None, -1), segment=slice(12))
    fitted = model.predict(new)
    assert fitted.shape == truth.power[:5].shape
    deviation = (truth.signal - truth["mean"] - truth.shifts)[:5]
    assert squared_error((fitted - truth.signal[:5] + deviation).values, deviation.values) < 0.1
    first_only = model.transform(new.sel(condition=[1]), level="within")
    assert (first_only.sel(condition=2).fillna(0) == 0).all() and first_only.sel(condition=1).any()


def test_the_leading_products_can_be_kept_alone():
    power = rd.simulate_hpca("multilevel", 15, n_points=20).power
    full, reduced = HybridPCA().fit(power), HybridPCA(product_variance=0.8).fit(power)
    keys, ranks = ["group", "level", "region_component", "frequency_component"], full.ranking()
    needed = ranks[ranks.cumulative - ranks.share < 0.8]
    assert set(map(tuple, reduced.ranking()[keys].values)) == set(map(tuple, needed[keys].values))
    assert (reduced.noise_variance_ > full.noise_variance_).all()
    assert_array_equal(reduced.icc_, full.icc_)


def test_one_group_one_region_and_a_few_bands():
    power = rd.simulate_hpca("2d", 10, n_points=5).power.drop_vars("group").isel(region=[2])
    model = HybridPCA().fit(power)
    assert list(model.shifts_.group) == ["all"]
    assert_allclose(model.transform(power), model.scores_)


def test_a_second_fit_leaves_nothing_of_the_first():
    power = rd.simulate_hpca("multilevel", 5, n_points=10).power
    assert not hasattr(HybridPCA().fit(power).fit(power[:, 0]), "icc_")


def test_says_when_it_is_not_fitted_or_has_not_converged():
    power = rd.simulate_hpca("multilevel", 5, n_points=10).power
    for use in HybridPCA().test, HybridPCA().predict, lambda: HybridPCA().transform(power):
        with pytest.raises(NotFittedError):
            use()
    with pytest.warns(ConvergenceWarning, match="did not converge in 1 steps"):
        HybridPCA(max_iter=1).fit(power)


def test_a_cluster_changes_nothing(client):
    power = rd.simulate_hpca("multilevel", 6, n_points=10).power
    model = HybridPCA().fit(power.chunk(subject=5))

    def results():
        tests = [
            model.test("interaction", method=m, n_resamples=300) for m in ("auto", "bootstrap")
        ]
        return [*tests, model.icc(n_resamples=19)]

    on_cluster = results()
    with dask.config.set(scheduler="synchronous"):
        assert_same_fit(model, HybridPCA().fit(power))
        for found, expected in zip(on_cluster, results(), strict=True):
            xr.testing.assert_allclose(found, expected)
