import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from pyriemann.geometry import distance, geodesic, mean

import riemdask as rd
from riemdask.geometry.metrics import space_of
from tests.helpers import matrices, signals

PEER = {name: name for name in ("riemann", "logeuclid", "euclid", "wasserstein")} | {
    "kl": "kullback_sym"
}


@pytest.mark.parametrize("metric", PEER)
@pytest.mark.parametrize("dtype", [float, complex])
def test_values_agree_with_pyriemann(metric, dtype):
    stack, name = matrices(30, 5, dtype=dtype), PEER[metric]
    expected = distance.distance(stack[1:], stack[0], name).ravel()
    assert_allclose(rd.distance(stack[1:], stack[0], metric), expected, rtol=1e-10)
    assert_allclose(rd.distance(stack[1:], stack[0], metric, squared=True), expected**2, rtol=1e-10)
    assert_allclose(rd.mean(stack, metric), getattr(mean, f"mean_{name}")(stack), atol=1e-7)
    if metric != "kl":
        between = geodesic.geodesic(stack[0], stack[1], 0.3, name)
        assert_allclose(space_of(metric).geodesic(stack[0], stack[1], 0.3), between, atol=1e-10)


@pytest.mark.parametrize("metric", PEER)
@pytest.mark.parametrize("scale", [1e-26, 1e12])
def test_means_do_not_depend_on_the_unit(metric, scale):
    stack = matrices(30, 5)
    assert_allclose(rd.mean(scale * stack, metric) / scale, rd.mean(stack, metric), atol=1e-7)


def test_subspace_distances_are_norms_of_principal_angles():
    bases = np.linalg.qr(signals(20, 7, 3))[0]
    expected = [np.linalg.norm(scipy.linalg.subspace_angles(basis, bases[0])) for basis in bases]
    assert_allclose(rd.distance(bases, bases[0], rd.Grassmann()), expected, atol=1e-12)
