"""Against the explicit Gaussian, with its full covariance."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize

import riemdask as rd
from riemdask.datasets.spectra import DESIGNS
from riemdask.hpca import passes
from riemdask.hpca.likelihood import Design, Likelihood


def explicit(model, group):
    """The design Z of one subject with nothing missing, and its scores' variances."""
    variances = model.variances_.sel(group=group)
    conditions = model.shifts_.sizes.get("condition", 1)
    columns, diagonal = [], []
    for level in variances.level.values if "level" in variances.dims else [None]:
        at = {"level": level} if level else {}
        factors = [c.sel(group=group, **at).dropna("component") for c in model.components_.values()]
        spread = np.eye(conditions) if level == "within" else np.ones((conditions, 1))
        columns.append(functools.reduce(np.kron, [spread, *(f.values.T for f in factors)]))
        diagonal.append(np.tile(known(variances.sel(at)), spread.shape[1]))
    return np.hstack(columns), np.concatenate(diagonal)


def known(array):
    return array.values[np.isfinite(array.values)]


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_likelihood_scores_and_fitted_values(design, sparse):
    power = rd.simulate_hpca(design, 5, n_points=6, n_conditions=3, sparse=sparse).power
    power = power.isel(region=[1, 2, 3, 5])
    model = rd.hpca.HybridPCA(max_components=3).fit(power)
    fitted, densities, total = model.predict(), model.score_samples(power), 0
    products, variances = explicit(model, 2)
    means = (model.shifts_.sel(group=2) + model.mean_).values.ravel()
    for n in range(5, 10):
        residuals = power[n].values.ravel() - means
        seen = np.isfinite(residuals)
        covariance = products[seen] * variances @ products[seen].T
        covariance += float(model.noise_variance_[1]) * np.eye(seen.sum())
        total += (own := stats.multivariate_normal.logpdf(residuals[seen], cov=covariance))
        assert float(densities[n]) == pytest.approx(own, abs=1e-9)
        scores = variances * (products[seen].T @ np.linalg.solve(covariance, residuals[seen]))
        ours = [known(getattr(model, name)[n]) for name in vars(model) if name.endswith("scores_")]
        assert_allclose(np.concatenate(ours), scores, rtol=0, atol=1e-9)
        assert_allclose(fitted[n].values.ravel(), means + products @ scores, rtol=0, atol=1e-9)
    assert float(model.log_likelihood_[1]) == pytest.approx(total, abs=1e-9)
    assert model.score(power[5:]) == pytest.approx(total / 5, abs=1e-9)


def random_likelihood(seed, levels, missing):
    random = np.random.default_rng(seed)
    sizes, conditions = (4, 6, 5), levels
    bases = [[np.linalg.qr(random.normal(size=(n, 2)))[0] for n in sizes] for _ in range(levels)]
    values = random.normal(size=(12, conditions, *sizes))
    for repeats, basis in zip((1, conditions), bases, strict=False):
        scores = random.normal(size=(12, repeats, 2, 2, 2)) * random.choice([0, 2], (2, 2, 2))
        values += passes.contract(scores, [matrix.T for matrix in basis])
    masks = random.random((12, conditions, 5)) >= missing
    return Likelihood(
        Design(bases, conditions), *passes.projections(values, masks, 0, bases), masks
    )


@given(st.integers(0, 1000))
def test_complete_data_have_a_closed_form(seed):
    model = random_likelihood(seed, 1, 0)
    powers, positive = (model.inner**2).mean(axis=0), np.ones(8, bool)
    for _ in range(8):
        noise = (model.squares / 12 - powers[positive].sum()) / (120 - positive.sum())
        positive = powers > noise
    expected = np.append((powers - noise).clip(0), noise)
    assert_allclose(model.maximize(1e-14, 100)[0].parameters, expected, atol=1e-6)


@pytest.mark.parametrize("levels", [1, 2])
def test_no_general_optimiser_does_better(levels):
    model = random_likelihood(0, levels, 0.3)
    best, _, gain = model.maximize(1e-12, 100)
    start = np.ones_like(best.parameters)
    other = minimize(lambda x: model.at(x).deviance, start, bounds=[(1e-9, None)] * len(start))
    assert best.deviance <= other.fun + 1e-8 and gain < 1e-12
    assert_allclose(best.parameters, other.x, rtol=0.02, atol=0.02)
