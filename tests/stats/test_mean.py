import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from pyriemann.geometry.mean import mean_riemann
from sklearn.exceptions import ConvergenceWarning

import riemdask as rd
from tests import real
from tests.helpers import matrices, signals, with_spectrum


def gradient_norm(stack, centre):
    return np.linalg.norm(rd.AffineInvariant().log(stack, centre).mean(axis=0))


@pytest.mark.parametrize("count", [1, 2, 50, 5000])
@pytest.mark.parametrize("dtype", [float, complex])
def test_weighted_mean_agrees_with_pyriemann(count, dtype):
    stack, weights = matrices(count, 5, dtype=dtype), np.random.default_rng(0).random(count)
    expected = mean_riemann(stack, sample_weight=weights, tol=1e-12, maxiter=200)
    assert_allclose(rd.mean(stack, weights=weights), expected, atol=2e-8)


def test_diagnostics_are_true():
    stack = matrices(5000, 6)
    centre = rd.mean(stack, diagnostics=True)
    assert (centre.stop, centre.count) == ("converged", 5000)
    assert centre.gradient_norm == pytest.approx(gradient_norm(stack, centre.point), abs=1e-13)
    assert centre.dispersion == pytest.approx(np.mean(rd.distance(stack, centre.point) ** 2))


@pytest.mark.parametrize("source", [real.rondonia, real.indian_pines_matrices, real.motor_imagery])
def test_real_data_sorted_by_class_take_at_most_five_passes(data, source):
    points = source().sortby("label")
    centre = rd.mean(points.chunk(item=len(points) // 9), diagnostics=True)
    assert centre.passes <= 5
    assert gradient_norm(points.values, centre.point.values) <= 1e-8


def test_a_large_input_sorted_by_class_takes_five_passes():
    stack = np.concatenate([matrices(8000, 6, seed) for seed in range(5)])
    centre = rd.mean(da.from_array(stack, (4000, 6, 6)), diagnostics=True)
    assert 2 < centre.passes <= 5
    assert gradient_norm(stack, centre.point) <= 1e-8


def test_groups_come_back_labelled():
    stack, subjects = matrices(90, 3), np.repeat(["c", "a", "b"], 30)
    means = rd.mean(rd.as_items(stack, subject=subjects, channels=list("xyz")), groups="subject")
    assert means.dims == ("subject", "channel", "channel2")
    assert_allclose(means.sel(subject="c"), rd.mean(stack[:30]), atol=1e-12)


@pytest.mark.parametrize("count", [300, 4000])
def test_widely_spread_points_converge(count):
    stack = with_spectrum(np.geomspace(1e-3, 1e3, 4), count)
    stack *= np.geomspace(1e-20, 1e20, count)[:, None, None]
    assert gradient_norm(stack, rd.mean(stack)) < 1e-8


def test_a_mean_that_has_not_converged_says_so_with_numbers():
    lazy = da.from_array(matrices(5000, 6), (1000, 6, 6))
    with pytest.warns(ConvergenceWarning, match=r"gradient norm .* tolerance of 1e-08"):
        centre = rd.mean(lazy, max_iter=3, diagnostics=True)
    assert (centre.stop, centre.passes) == ("max_iter", 3)
    with pytest.warns(ConvergenceWarning, match="Rounding"):
        assert rd.mean(lazy, tolerance=1e-20, diagnostics=True).gradient_norm < 1e-13


def test_bad_points_are_left_out_and_counted():
    stack = matrices(40, 3)
    stack[0, 0, 0], stack[1] = np.nan, 1
    with pytest.warns(rd.BadItemsWarning, match="2 of 40 items are left out.*rank 1 of 3"):
        centre = rd.mean(da.from_array(stack, (7, 3, 3)))
    assert_allclose(centre, rd.mean(stack[2:]), atol=1e-12)


@pytest.mark.parametrize("size", [8, 64])
@pytest.mark.parametrize("scale", [1e-13, 1, 1e6])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lost_rank_is_named(size, scale, dtype):
    items = (scale * (signals(30, size, 500) + signals(30, 1, 500, seed=1))).astype(dtype)
    items -= items.mean(axis=1, keepdims=True)
    stack = rd.Covariance().fit_transform(items)
    for stored in stack, stack.astype(dtype):
        with pytest.raises(rd.InputError, match=f"rank {size - 1} of {size}.*oas"):
            rd.TangentSpace().fit(stored)


def test_channels_in_very_different_units_keep_their_rank():
    stack, units = matrices(200, 30), np.tile([1e-13, 1e-11, 1e-5], 10)
    scaled = stack * units * units[:, None]
    assert_allclose(rd.mean(scaled) / units / units[:, None], rd.mean(stack), atol=1e-7)
    assert_allclose(rd.distance(scaled, scaled[0]), rd.distance(stack, stack[0]), atol=1e-11)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rd.mean(signals(5, 3)), "square matrices"),
        (lambda: rd.mean(signals(5, 3, 3) ** 2), "not symmetric"),
        (lambda: rd.mean(np.empty((0, 3, 3))), "no items"),
        (lambda: rd.mean(matrices(5, 3), "rieman"), "Unknown metric"),
        (lambda: rd.mean(matrices(5, 3), {"mean": "riemann"}), "Unknown metric"),
        (lambda: rd.mean(matrices(5, 3), weights=[1, 2]), "one per item"),
        (lambda: rd.mean(matrices(2, 3), weights=[1, -1]), "not negative"),
        (lambda: rd.distance(matrices(5, 3), np.eye(4)), "3 bands.*4 are expected"),
        (lambda: rd.distance(matrices(5, 3), np.ones((3, 3))), "rank 1 of 3"),
        (lambda: rd.distance(matrices(5, 3), matrices(4, 3)), "Cannot pair"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(rd.InputError, match=message):
        call()


@pytest.mark.parametrize("dtype", [float, complex])
def test_scattered_subspaces_take_fewer_passes_than_by_gradient_steps(dtype):
    class Plain(rd.Grassmann):
        step = rd.Space.step

    bases = np.linalg.svd(signals(6000, 9, 20, dtype=dtype), full_matrices=False)[0][..., :3]
    found = rd.mean(bases, rd.Grassmann(), diagnostics=True)
    plain = rd.mean(bases, Plain(), diagnostics=True, max_iter=1000)
    assert found.passes <= 0.75 * plain.passes
    assert_allclose(found.dispersion, plain.dispersion, rtol=1e-4)
    assert np.linalg.norm(rd.Grassmann().log(bases, found.point).mean(axis=0)) <= 1e-8


def test_a_euclidean_mean_takes_one_pass_and_loses_nothing_to_an_offset():
    vectors = 1e9 + np.random.default_rng(0).standard_normal((5000, 3))
    found = rd.mean(da.from_array(vectors, (700, 3)), rd.Euclidean(), diagnostics=True)
    assert found.passes == 1
    assert_allclose(found.point - 1e9, (vectors - 1e9).mean(axis=0), atol=1e-5)
    assert_allclose(found.dispersion, (vectors - 1e9).var(axis=0).sum(), rtol=1e-6)
