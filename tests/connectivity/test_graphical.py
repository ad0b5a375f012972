import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import riemdask as rd
from riemdask.connectivity import (
    GraphicalModel,
    Interactions,
    prediction_scores,
    structural_support,
)
from tests.connectivity.oracles import proportional_scaling, random_graph, use_tasks_of
from tests.helpers import matrices, signals


def standardized(covariances):
    scales = np.sqrt(np.einsum("nii->ni", covariances))
    return covariances / scales[:, :, None] / scales[:, None]


@pytest.mark.parametrize("density", [0, 0.1, 0.5, 0.9, 1])
def test_the_inverse_matches_on_the_graph_and_the_precision_is_zero_off_it(density, monkeypatch):
    graph, series = random_graph(40, density), signals(19, 40)
    series += series[:, :1]
    model = GraphicalModel(graph).fit(series)
    on = graph | np.eye(40, dtype=bool)
    expected = np.array([np.corrcoef(x) for x in series])
    assert abs(np.linalg.inv(model.precision_) - expected)[:, on].max() < 1e-8
    assert not model.precision_[:, ~on].any()
    assert_allclose(model.covariance_, np.linalg.inv(model.precision_), atol=1e-12)
    use_tasks_of(3, monkeypatch)
    assert_allclose(GraphicalModel(graph).fit(series).precision_, model.precision_)


@pytest.mark.parametrize(("size", "density"), [(12, 0.3), (24, 0.9)])
def test_agrees_with_proportional_scaling(size, density):
    graph, series = random_graph(size, density), signals(1, size, 300)[0]
    expected = proportional_scaling(np.corrcoef(series), graph)
    assert_allclose(GraphicalModel(graph).fit(series).precision_, expected, rtol=0, atol=1e-7)


def test_partial_correlations_are_those_of_the_residuals():
    series = signals(1, 5, 100)[0]
    others = np.column_stack([series[2:].T, np.ones(100)])
    residuals = series[:2].T - others @ np.linalg.lstsq(others, series[:2].T)[0]
    found = GraphicalModel(np.ones((5, 5))).transform(series)
    assert_allclose(found[:2, :2], np.corrcoef(residuals.T))


def test_says_whose_sweeps_did_not_converge():
    with pytest.warns(ConvergenceWarning, match=r"1 of 1 .* subject 'ann' still changes by 0\."):
        GraphicalModel(random_graph(12, 0.4), max_iter=1).fit({"ann": signals(1, 12)[0]})


@given(st.integers(2, 25), st.floats(0, 1))
def test_coefficients_give_the_correlations_back_in_any_units(size, density):
    graph = random_graph(size, density)
    precisions = GraphicalModel(graph).fit(signals(3, size)).precision_
    interactions = Interactions(graph)
    coefficients = interactions.coefficients(precisions)
    expected = standardized(np.linalg.inv(precisions))
    assert_allclose(interactions.correlations(coefficients), expected, rtol=0, atol=1e-12)
    units = np.geomspace(1e-6, 1e6, size)
    rescaled = interactions.coefficients(precisions * units * units[:, None])
    assert_allclose(rescaled, coefficients, rtol=0, atol=1e-12)


def test_the_order_avoids_fill():
    star = np.zeros((6, 6), bool)
    star[0, 1:] = star[1:, 0] = True
    assert Interactions(star).order.tolist() == [1, 2, 3, 4, 0, 5]
    assert len(Interactions(star).pairs) == 5
    ring = np.roll(np.eye(7, dtype=bool), 1, axis=0)
    assert len(Interactions(ring | ring.T).pairs) == 7 + 4


@pytest.mark.parametrize(("test", "pairs"), [("uncorrected", 1), ("bonferroni", 45)])
def test_the_support_is_a_one_sided_t_test(test, pairs):
    weights = np.random.default_rng(0).exponential(size=(12, 10, 10))
    weights[:, 0, 1], weights[:, 1, 0], weights[:, 0, 2], weights[:, 2, 0] = 0.3, 0.3, 0.31, 0.31
    found = structural_support(weights, test, threshold=0.3)
    assert (found[0, 1], found[0, 2], found.trace()) == (False, True, 0)
    rows, columns = np.triu_indices(9, 1)
    means = (weights + weights.mT)[:, rows + 1, columns + 1] / 2
    chances = scipy.stats.ttest_1samp(means, 0.3, alternative="greater").pvalue
    assert_array_equal(found[rows + 1, columns + 1], chances < 0.05 / pairs)
    with pytest.raises(rd.InputError, match="isolates 10 of 10 regions"):
        structural_support(weights, threshold=5)


def test_scores_follow_their_formulas_and_ignore_a_congruence():
    predicted, observed = matrices(4, 8), matrices(4, 8, seed=1)
    predicted[3] -= np.eye(8)
    scores = prediction_scores(predicted, observed)
    values = scipy.linalg.eigvalsh(predicted, observed)
    assert_allclose(scores["relative"], np.linalg.norm(values - 1, axis=1))
    assert_allclose(scores["riemann"], [*np.linalg.norm(np.log(values[:3]), axis=1), np.inf])
    upper = np.triu_indices(8, 1)
    assert_allclose(
        scores["correlation"][0], np.corrcoef(predicted[0][upper], observed[0][upper])[0, 1]
    )
    mix = np.random.default_rng(0).standard_normal((8, 8))
    mixed = prediction_scores(mix @ predicted @ mix.T, mix @ observed @ mix.T)
    for error in "relative", "riemann":
        assert_allclose(mixed[error], scores[error], rtol=1e-8)
