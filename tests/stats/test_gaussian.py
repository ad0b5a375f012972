import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import erf

import riemdask as rd
from tests.helpers import matrices


@pytest.mark.parametrize(
    ("size", "sigma", "log_z", "dispersion"),
    [
        (2, 1, 2.9262, 3.3442),
        (3, 0.5, 1.5124, 1.5796),
        (5, 0.5, 4.1303, 4.1287),
        (5, 1, 16.9186, 21.6746),
    ],
)
def test_normaliser_and_dispersion(size, sigma, log_z, dispersion):
    law = rd.RiemannianGaussian(np.eye(size), sigma)
    assert_allclose([law.log_normaliser, law.dispersion], [log_z, dispersion], atol=5e-5)


@pytest.mark.parametrize(("size", "sigma"), [(1, 2.0), (10, 0.01), (21, 0.003), (40, 1e-4)])
def test_the_normaliser_stays_exact_where_float64_fails(size, sigma):
    flat = size * (size + 1) / 4 * np.log(2 * np.pi * sigma**2)
    expected = flat + sigma**2 * size * (size - 1) * (size + 2) / 48
    assert rd.RiemannianGaussian(np.eye(size), sigma).log_normaliser == pytest.approx(
        expected, abs=1e-5
    )


def test_density_of_two_by_two_matrices():
    points, sigma = matrices(5, 2), 0.7
    z = (2 * np.pi) ** 1.5 * np.pi**0.5 * sigma**2 * np.exp(sigma**2 / 4) * erf(sigma / 2)
    expected = -(rd.distance(points, points[0]) ** 2) / (2 * sigma**2) - np.log(z)
    assert_allclose(rd.RiemannianGaussian(points[0], sigma).log_density(points), expected)


@pytest.mark.parametrize(("size", "sigma"), [(1, 1.0), (2, 1.5), (5, 1.0), (13, 0.05), (13, 0.6)])
def test_a_fit_recovers_the_law_of_its_samples(size, sigma):
    law = rd.RiemannianGaussian(matrices(1, size)[0], sigma)
    points = law.sample(2000, seed=0)
    squares = rd.distance(points, law.mean, squared=True)
    error = squares.std() / 2000**0.5
    assert abs(squares.mean() - law.dispersion) < 4 * error
    # As for any exponential family, the variance is the slope of the mean in −1/2σ².
    slope = (rd.RiemannianGaussian(law.mean, sigma * 1.0001).dispersion - law.dispersion) / 1e-4
    assert squares.var() == pytest.approx(sigma**2 * slope, rel=0.2)
    fitted = rd.RiemannianGaussian.fit(points)
    assert fitted.sigma == pytest.approx(sigma, rel=0.04)
    assert rd.distance(fitted.mean, law.mean) < 3 * (law.dispersion / 2000) ** 0.5
