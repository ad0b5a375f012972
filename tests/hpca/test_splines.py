import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from riemdask.hpca.splines import Smoother, projector, smooth_covariance, spline_basis

PENALTIES = np.logspace(-6, 6, 25)


def roughness(size):
    differences = np.diff(np.eye(size), 2, axis=0)
    return differences.T @ differences


@pytest.mark.parametrize("gap", [0, 5])
def test_the_search_finds_the_least_gcv_of_the_explicit_smoothers(gap):
    random = np.random.default_rng(0)
    grids = np.sort(random.random(15)), np.linspace(3, 9, 20)
    seen = random.random((8, 1, 20)) < 0.7
    seen[..., 8 : 8 + gap] = False
    values = seen * random.normal(np.outer(np.sin(5 * grids[0]), np.cos(grids[1])), 1, (8, 15, 20))
    counts, totals = seen.sum(axis=(0, 1)), values.sum(axis=0)

    def hats(grid, weights):
        basis = spline_basis(grid, 12)
        gram, penalty = basis.T * weights @ basis, roughness(12)
        scaled = PENALTIES * np.trace(gram) / np.trace(penalty)
        return [basis @ np.linalg.solve(gram + x * penalty, basis.T) for x in scaled]

    fits = []
    for first, second in itertools.product(hats(grids[0], 1), hats(grids[1], counts)):
        surface = first @ totals @ second.T
        freedom = 1 - np.trace(first) * np.trace(second * counts) / (15 * counts.sum())
        fits.append((((values - seen * surface) ** 2).sum() / freedom**2, surface))
    found, _ = Smoother.of(grids, counts, 12).smooth(totals[None], (values**2).sum())
    assert_allclose(found[0], min(fits, key=lambda fit: fit[0])[1], atol=1e-7)


def test_a_covariance_is_recovered_without_its_diagonal():
    grid = np.linspace(0, 1, 30)
    true = np.exp(-4 * np.subtract.outer(grid, grid) ** 2)
    raw = np.where(np.eye(30, dtype=bool), np.nan, true)
    raw[3, 20] = raw[20, 3] = np.nan
    assert_allclose(smooth_covariance(raw, grid, 10), true, atol=2e-3)


def test_the_coordinates_of_a_spline_have_its_norm():
    grid = np.geomspace(1, 40, 25)
    curve = spline_basis(grid, 10) @ np.arange(10.0) ** 2
    assert_allclose(np.sum((curve @ projector(grid, 10)) ** 2), np.trapezoid(curve**2, grid))
