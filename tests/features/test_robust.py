import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyriemann.geometry.covariance import covariance_mest
from scipy.stats import chi2

import riemdask as rd
from tests.helpers import reference, signals

METHODS = ["tyler", "huber", "student"]


def heavy_tailed(dtype=float):
    return signals(19, 5, 40, dtype=dtype) * np.random.default_rng(1).lognormal(size=(19, 1, 40))


@pytest.mark.parametrize("dtype", [float, complex])
def test_huber_is_consistent_for_gaussians_and_resists_outliers(dtype):
    items = signals(1, 13, 60_000, dtype=dtype)
    clean = rd.Covariance().transform(items)[0]
    assert rd.distance(rd.Covariance("huber").transform(items)[0], clean) < 0.02
    items[:, :, :300] *= 1000
    assert rd.distance(rd.Covariance("huber", center=False).transform(items)[0], clean) < 0.3


def test_huber_solves_its_equation():
    items = heavy_tailed()
    fit = rd.Covariance("huber", quantile=0.8, tolerance=1e-13).decompose(items)
    threshold = chi2.ppf(0.8, 5)
    weights = np.minimum(1, threshold / (5 * fit.textures)) / (
        chi2.expect(lambda s: min(s, threshold), (5,)) / 5
    )
    centred = items - items.mean(axis=2, keepdims=True)
    assert_allclose((weights[:, None] * centred) @ centred.mT / 40, fit.scatter, atol=1e-7)


@pytest.mark.parametrize("method", ["tyler", "student"])
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("center", [True, False])
def test_agrees_with_pyriemann_with_missing_samples(method, dtype, center):
    items = heavy_tailed(dtype)
    settings = {"tol": 1e-13, "n_iter_max": 5000, "assume_centered": not center}
    expected = [
        covariance_mest(np.delete(x, n, 1), method[:3], **settings) for n, x in enumerate(items)
    ]
    items[np.arange(19), 2, np.arange(19)] = np.nan
    ours = rd.Covariance(method, center=center, tolerance=1e-12).transform(items)
    assert_allclose(ours, expected, atol=1e-9)


@pytest.mark.parametrize(("center", "name"), [(False, "centered"), ("joint", "joint")])
def test_tyler_agrees_with_the_authors_program(center, name):
    case = reference("tyler")
    fit = rd.Covariance("tyler", center=center, tolerance=1e-12).decompose(case["X"].T)
    scale = np.linalg.det(fit.scatter) ** (1 / 6)
    assert_allclose(fit.scatter / scale, case[f"{name}_Sigma"], atol=1e-9)
    assert_allclose(fit.textures * scale, case[f"{name}_tau"].ravel(), rtol=1e-9)
    assert_allclose(fit.location, case["joint_mu"].ravel() if center else 0, atol=1e-9)


@pytest.mark.parametrize("method", ["sample", "oas", "ledoit_wolf", *METHODS])
def test_complex_results_are_hermitian_and_blind_to_phase_and_unit(method):
    items, estimator = heavy_tailed(complex), rd.Covariance(method)
    result = estimator.transform(items)
    assert_array_equal(result, result.conj().mT)
    assert abs(result.imag).max() > 0.01
    turned = estimator.transform(1e-13 * np.exp(0.7j) * items)
    assert_allclose(turned * (1 if method == "tyler" else 1e26), result, atol=1e-6)


@pytest.mark.parametrize("center", [False, "joint"])
def test_an_item_does_not_depend_on_its_neighbours(center):
    items, estimator = heavy_tailed(), rd.Covariance("tyler", center=center)
    items[3, :, 0] = 0
    assert_array_equal(estimator.transform(items), [estimator.transform(item) for item in items])


@pytest.mark.parametrize("method", METHODS)
def test_failures_get_a_status_and_numbers(method):
    items = heavy_tailed()
    items[0, 4], items[1, :, 5:] = items[0, 3], np.nan
    with pytest.warns(rd.BadItemsWarning, match="2 of 19"):
        status = rd.Covariance(method).transform(rd.as_items(items)).status.values
    assert status[:3].tolist() == [rd.Status.INVALID_POINT, rd.Status.TOO_FEW_SAMPLES, 0]
    with pytest.raises(rd.InputError, match="rank 4 of 5"):
        rd.Covariance(method).transform(items[0])
    with pytest.raises(rd.InputError, match=r"still changes by .* after 2 iterations"):
        rd.Covariance(method, max_iter=2).transform(items[2:])


@pytest.mark.parametrize("method", ["ledoit_wolf", "tyler"])
def test_a_long_item_needs_no_matrix_of_samples_by_samples(method):
    item = np.random.default_rng(0).standard_normal((2, 200_000))  # That matrix would take 320 GB.
    assert_allclose(rd.Covariance(method, tolerance=1e-4).transform(item), np.eye(2), atol=0.02)
