import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LassoLars, lars_path
from sklearn.utils.estimator_checks import check_estimator

import riemdask as rd
from riemdask.connectivity import LassoBank, RandomizedLasso, lasso, screening
from riemdask.kernels.lasso import follow
from tests.connectivity.oracles import regression, use_tasks_of, violation


@pytest.mark.parametrize(("samples", "features"), [(26, 201), (60, 54), (80, 7)])
@pytest.mark.parametrize("ratio", [0.5, 0.01])
def test_agrees_with_lars(samples, features, ratio):
    x, y = regression(samples, features, 20)
    bank = LassoBank(ratio).fit(x, y)
    assert_allclose(bank.alpha_, ratio * abs(x.T @ (y - y.mean(axis=0))).max(axis=0) / samples)
    expected = [LassoLars(alpha).fit(x, t).coef_ for alpha, t in zip(bank.alpha_, y.T, strict=True)]
    assert_allclose(bank.coef_.toarray(), expected, rtol=0, atol=1e-8)
    assert violation(bank, x, y) < 1e-8


@given(st.integers(3, 30), st.integers(1, 150), st.sampled_from([0.05, 0.3, 1]), st.booleans())
def test_is_optimal_with_duplicates_constants_and_ties(samples, features, density, whole):
    random = np.random.default_rng([samples, features])
    x = random.exponential(size=(samples, features)) * (
        random.random((samples, features)) < density
    )
    x, y = np.column_stack([x, -3 * x[:, :5], np.full(samples, 0.1)]), random.random((samples, 40))
    x[0, 0] += 1
    if whole:
        x, y = np.ceil(x), np.round(3 * y)
    y[-1] += 5
    bank = LassoBank(0.01).fit(x, y)
    assert violation(bank, x, y) < 1e-8
    assert not bank.coef_.toarray()[:, -1].any()


@pytest.mark.parametrize("noise", [1e-3, 1e-6, 1e-8, 1e-12])
def test_nearly_equal_features_do_no_harm(noise):
    x, y = regression(20, 30, 50)
    x = np.column_stack([x, x + noise * regression(20, 30, 1, seed=1)[0]])
    assert violation(LassoBank(0.01).fit(x, y), x, y) < 1e-5


def test_units_change_nothing_and_a_constant_target_stays():
    x, y = regression(20, 30, 5)
    y[:, 0] = 0.1
    expected = LassoBank().fit(x, y).predict(x[:3] + 1)
    units = np.geomspace(1e-13, 1e6, 30)
    assert_allclose(
        LassoBank().fit(x * units, y * 1e-9).predict((x[:3] + 1) * units), expected * 1e-9
    )
    assert_array_equal(expected[:, 0], 0.1)


def test_the_penalty_has_the_least_error_in_the_inner_folds():
    x, y = regression(23, 12, 3)
    errors = np.zeros((3, 20))
    for fold in range(5):
        test = np.arange(23) % 5 == fold
        z = (x - x[~test].mean(axis=0)) / x[~test].std(axis=0)
        for k, target in enumerate((y - y[~test].mean(axis=0)).T):
            alphas, _, path = lars_path(z[~test], target[~test], method="lasso")
            grid = [np.interp(-lasso.RATIOS * alphas[0], -alphas, weights) for weights in path]
            errors[k] += ((z[test] @ grid - target[test, None]) ** 2).sum(axis=0) / 23
    shared = LassoBank().fit(x, y)
    assert_allclose(shared.cv_errors_, errors.mean(axis=0))
    assert_array_equal(shared.ratio_, lasso.RATIOS[errors.mean(axis=0).argmin()])
    assert_array_equal(
        LassoBank("per_target").fit(x, y).ratio_, lasso.RATIOS[errors.argmin(axis=1)]
    )


def test_a_large_search_stops_early_at_the_same_penalty(monkeypatch):
    x, y = regression(26, 300, 200)
    whole = LassoBank().fit(x, y)
    monkeypatch.setattr(lasso, "_EXHAUSTIVE_UP_TO", 0)
    early = LassoBank().fit(x, y)
    assert len(early.cv_errors_) < 20
    assert_array_equal(early.predict(x), whole.predict(x))


def test_a_sample_of_many_targets_estimates_the_errors_of_all(monkeypatch):
    x, y = regression(20, 12, 4000)
    y[:, ::20] = 10 * x[:, :1]  # Few, but they decide.
    y[:, 1::20] = 3
    whole = LassoBank().fit(x, y)
    monkeypatch.setattr(lasso, "_EXHAUSTIVE_UP_TO", 0)
    sampled = LassoBank().fit(x, y).cv_errors_
    assert_allclose(sampled, whole.cv_errors_[: len(sampled)], rtol=0.1)
    assert whole.cv_errors_[sampled.argmin()] < 1.01 * whole.cv_errors_.min()


@pytest.mark.parametrize("tries", [screening._TRIES, (1,)])
@pytest.mark.parametrize("density", [0.05, 1])
def test_screening_changes_no_solution(density, tries, monkeypatch):
    monkeypatch.setattr(screening, "_TRIES", tries)
    monkeypatch.setattr(screening, "_BATCH", 16)
    x, y = regression(50, 1700, 40)
    x *= np.random.default_rng(0).random(x.shape) < density
    y[:, 0] = 1
    features, targets = lasso.Design.of(x.T).features, lasso.centred(1e-30 * y.T)[0]
    for ratios in [0.1], lasso.RATIOS[:6]:
        found = screening.solutions(features, targets, ratios, features[:, :7])
        expected = follow(features, targets, ratios, features[:, :7])
        assert_allclose(found.predictions, expected.predictions, rtol=0, atol=1e-39)
        assert_allclose(found.largest, expected.largest)
    bank = LassoBank(0.1).fit(x, y[:, 1:])
    assert violation(bank, x, y[:, 1:]) < 1e-8
    use_tasks_of(7, monkeypatch)
    assert (LassoBank(0.1).fit(x, y[:, 1:]).coef_ != bank.coef_).nnz == 0


def test_selects_the_first_distinct_features_of_the_path():
    x, y = regression(13, 100, 40)
    x, y = x * np.resize([0.5, 1], 100) / 13**0.5, y - y.mean(axis=0)
    for target, found in zip(y.T, follow(x.T, y.T, [1e-6], first=10).entered, strict=True):
        path = abs(lars_path(x, target, method="lasso")[2]) > 1e-12
        assert found.tolist() == list(dict.fromkeys(np.nonzero(path.T)[1]))[:10]


@pytest.mark.parametrize("on_cluster", [False, True])
def test_chunks_change_no_bit(on_cluster, request, monkeypatch):
    x, y = regression(20, 50, 45)
    expected = LassoBank().fit(x, y).predict(x), RandomizedLasso(12).fit(x, y).counts_
    if on_cluster:
        request.getfixturevalue("client")
    use_tasks_of(5, monkeypatch)
    assert_array_equal(LassoBank().fit(x, y).predict(x), expected[0])
    assert_array_equal(RandomizedLasso(12).fit(x, y).counts_, expected[1])


def test_a_target_is_selected_for_whatever_the_others(monkeypatch):
    x, y = regression(20, 50, 9)
    expected = RandomizedLasso(10).fit(x, y).counts_
    monkeypatch.setattr("riemdask.connectivity.randomized._PAIRS_PER_PASS", 100)
    assert_array_equal(RandomizedLasso(10).fit(x, y[:, 4:]).counts_, expected[4:])
    assert (RandomizedLasso(10, random_state=1).fit(x, y).counts_ != expected).any()


def test_the_bound_and_its_q():
    x, y = regression(60, 54, 6)
    found = RandomizedLasso(10).fit(x, y)
    assert (found.per_fit_, found.bound_) == (5, 25 / 27)
    assert found.total_bound_ == 6 * found.bound_
    assert_allclose(found.probabilities_.sum(axis=1), 5)
    assert RandomizedLasso(1).fit(x[:7], y[:7]).per_fit_ == 2
    assert np.isnan(RandomizedLasso(2, halves=False).fit(x, y).bound_)
    with pytest.raises(rd.InputError, match="from 1 to 29"):
        RandomizedLasso(per_fit=30).fit(x, y)


def test_equal_features_share_their_probability():
    x = regression(30, 20, 1)[0]
    x[:, 1] = x[:, 0]
    assert_allclose(
        RandomizedLasso(200, per_fit=1).fit(x, x[:, 0]).probabilities_[0, :2], 0.45, atol=0.1
    )


def test_follows_the_contract_of_scikit_learn():
    check_estimator(LassoBank(), on_skip=None)
