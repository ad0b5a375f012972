import mpmath
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import riemdask as rd
from riemdask.kernels import hermitian, spectral, triangular
from tests.helpers import matrices, with_spectrum

SIZES = [1, 2, 3, 4, 7, 13, 25, 33, 90, 170]


def traps(size=8):
    random, half = np.random.default_rng(1), size // 2
    blocks = [
        scipy.linalg.block_diag(a, b)
        for a, b in zip(matrices(20, half, 1), matrices(20, half, 2), strict=True)
    ]
    order = random.permutation(size)
    wilkinson = np.diag(abs(np.arange(size) - half) + 3.0) + np.eye(size, k=1) + np.eye(size, k=-1)
    return {
        "identity": np.eye(size)[None],
        "diagonal": np.array([np.diag(random.uniform(0.1, 10, size)) for _ in range(20)]),
        "block-diagonal": np.array(blocks),
        "interleaved blocks": np.array(blocks)[:, order][:, :, order],
        "equal blocks": np.array([scipy.linalg.block_diag(a, a) for a in matrices(20, half)]),
        "nearly split": np.array(blocks) + 1e-13 * matrices(20, size),
        "repeated": with_spectrum(np.repeat([1.0, 5.0], half)),
        "clustered": with_spectrum(1 + 1e-10 * np.arange(size)),
        "wilkinson": wilkinson[None],
        "equal diagonal": (3 * np.eye(size) + np.eye(size, k=1) + np.eye(size, k=-1))[None],
        "condition 1e4": with_spectrum(np.logspace(0, 4, size)),
        "scale 1e30": 1e30 * matrices(20, size),
        "scale 1e-30": 1e-30 * matrices(20, size),
    }


def exact_distance(matrix, centre):
    with mpmath.workdps(80):
        whitener = mpmath.cholesky(mpmath.matrix(centre.tolist())) ** -1
        whitened = whitener * mpmath.matrix(matrix.tolist()) * whitener.T
        values = mpmath.eigsy((whitened + whitened.T) / 2, eigvals_only=True)
        return float(mpmath.sqrt(sum(mpmath.log(value) ** 2 for value in values)))


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("size", SIZES)
def test_primitives_agree_with_lapack(size, dtype):
    stack = matrices(19 if size < 100 else 5, size, dtype=dtype)
    values, vectors = np.linalg.eigh(stack)
    assert_allclose(np.sort(spectral.eigenvalues(stack)), values, rtol=1e-11)
    ours, basis = spectral.eigh(stack)
    assert_allclose((basis * ours[:, None]) @ basis.conj().mT, stack, atol=1e-12)
    for function, result in [
        (np.log, spectral.logm(stack)),
        (np.exp, spectral.expm(stack)),
        (np.sqrt, spectral.powm(stack, 0.5)),
        (lambda x: x**-0.3, spectral.powm(stack, -0.3)),
    ]:
        expected = (vectors * function(values)[:, None]) @ vectors.conj().mT
        assert_allclose(result, expected, atol=1e-12 * abs(expected).max())
    factors = triangular.cholesky(stack)
    assert_allclose(factors, np.linalg.cholesky(stack), atol=1e-12)
    sides = stack[..., :2]
    assert_allclose(factors @ triangular.solve_triangular(factors, sides), sides, atol=1e-12)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("size", SIZES)
def test_whitening_is_fused(size, dtype):
    stack = matrices(6, size, dtype=dtype)
    for whitener in triangular.inverse_factors(stack[:1])[0], stack[1]:
        whitened = whitener @ stack @ whitener.conj().T
        expected = np.linalg.eigvalsh(whitened)
        assert_allclose(np.sort(spectral.eigenvalues(stack, whitener)), expected, rtol=1e-9)
        vectors = spectral.logm(stack, whitener, packed=True)
        assert_allclose(hermitian.unpack(vectors, size), spectral.logm(whitened), atol=1e-9)


@pytest.mark.parametrize("name", traps())
def test_distances_are_right_on_the_traps(name):
    stack = traps()[name][:6]
    for centre in np.eye(8), matrices(1, 8, seed=9)[0], stack[0]:
        exact = [exact_distance(matrix, centre) for matrix in stack]
        assert_allclose(rd.distance(stack, centre), exact, rtol=0, atol=1e-11)


@pytest.mark.parametrize("name", traps())
def test_logarithms_are_right_on_the_traps(name):
    stack = traps()[name]
    values, vectors = np.linalg.eigh(stack)
    expected = (vectors * np.log(values)[:, None]) @ vectors.mT
    assert_allclose(spectral.logm(stack, np.eye(8)), expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("size", [2, 3, 4, 6, 9])
def test_small_integer_matrices_hit_every_exact_zero(size):
    random = np.random.default_rng(0)
    upper = np.triu(
        random.integers(-1, 2, (20_000, size, size)) * (random.random((20_000, size, size)) < 0.6)
    )
    upper[::2] = np.tril(upper[::2], 1)
    stack = (upper + np.triu(upper, 1).mT).astype(float)
    assert_allclose(np.sort(spectral.eigenvalues(stack)), np.linalg.eigvalsh(stack), atol=1e-13)
    values, vectors = spectral.eigh(stack)
    assert_allclose((vectors * values[:, None]) @ vectors.mT, stack, atol=1e-13)


@pytest.mark.parametrize("condition", [1e6, 1e9, 1e12])
def test_ill_conditioned_distances_are_as_accurate_as_lapack(condition):
    stack, centre = with_spectrum(np.geomspace(1, condition, 8), 40), matrices(1, 8)[0]
    exact = np.array([exact_distance(matrix, centre) for matrix in stack])
    lapack = [np.linalg.norm(np.log(scipy.linalg.eigvalsh(matrix, centre))) for matrix in stack]
    error = np.linalg.norm(lapack - exact)
    assert np.linalg.norm(rd.distance(stack, centre) - exact) <= 1.5 * error


def test_blocks_of_very_different_scale_keep_their_own_precision():
    small, large = matrices(8, 4, 1), matrices(8, 4, 2)
    pairs = [(1e-12 * a, b) for a, b in zip(small, large, strict=True)]
    stack = np.array([scipy.linalg.block_diag(*pair[::s]) for pair in pairs for s in (1, -1)])
    exact = [exact_distance(matrix, np.eye(8)) for matrix in stack]
    assert_allclose(rd.distance(stack, np.eye(8)), exact, rtol=0, atol=1e-11)


@pytest.mark.parametrize("size", [2, 5, 14])
def test_logarithms_are_right_for_every_rule_and_past_them(size):
    spectra = np.geomspace(1, 1e8, 400)[:, None] ** np.linspace(-0.5, 0.5, size)
    diagonal = spectra[:, None] * np.eye(size)
    assert_allclose(
        spectral.logm(diagonal), np.log(spectra)[:, None] * np.eye(size), rtol=0, atol=1e-13
    )
    rotations = np.linalg.qr(matrices(400, size))[0]
    expected = (rotations * np.log(spectra)[:, None]) @ rotations.mT
    errors = abs(spectral.logm(rotations @ diagonal @ rotations.mT) - expected).max(axis=(1, 2))
    assert (errors < 1e-13 + 1e-15 * spectra[:, -1] ** 2).all()


def test_a_result_does_not_depend_on_its_neighbours():
    stack = np.concatenate([*traps().values(), np.full((9, 8, 8), np.nan), -matrices(9, 8)])
    stack = stack[np.random.default_rng(0).permutation(len(stack))]
    for function in spectral.eigenvalues, spectral.logm:
        alone = np.concatenate([function(matrix[None], np.eye(8)) for matrix in stack])
        assert_array_equal(function(stack, np.eye(8)), alone)
        assert np.isnan(alone).reshape(len(stack), -1).any(axis=1).sum() == 18


@pytest.mark.parametrize("size", [5, 260])
def test_bad_matrices_are_told_from_good_ones(size):
    stack = matrices(7, size)
    centring = np.eye(size) - 1 / size
    stack[0, 0, 1] = np.nan
    stack[1, 2, 2] = np.inf
    stack[2] = centring @ stack[2] @ centring
    stack[3, 0, 1] += 0.1
    stack[4] = 0
    stack[5] = with_spectrum(np.geomspace(1, 1e12, size), 1)[0]
    good = [False] * 5 + [True] * 2
    assert triangular.are_positive_definite(stack).tolist() == good
    assert np.isfinite(spectral.eigenvalues(stack, np.eye(size))).all(axis=1).tolist() == good


def test_singular_matrices_are_all_found_despite_rounding():
    items = np.random.default_rng(0).standard_normal((20_000, 13, 12))
    assert not triangular.are_positive_definite(items @ items.mT).any()


def test_indefinite_matrices_have_eigenvalues():
    stack = with_spectrum(np.array([-2.0, -1, 0, 0, 1, 2]))
    stack[0], stack[1] = 0, np.eye(6, k=1) + np.eye(6, k=-1)
    assert_allclose(np.sort(spectral.eigenvalues(stack)), np.linalg.eigvalsh(stack), atol=1e-14)
    assert_allclose(spectral.expm(stack), scipy.linalg.expm(stack), atol=1e-13)


@pytest.mark.parametrize("size", [1, 3, 8])
def test_singular_values_of_well_and_ill_conditioned_matrices(size):
    stack = np.random.default_rng(size).standard_normal((60, size, size))
    stack[:30, 0] *= np.logspace(-14, 0, 30)[:, None]
    stack[30] = 0
    left, values, right = spectral.svd(stack)
    assert_allclose(left * values[:, None] @ right, stack, atol=1e-12)
    assert_allclose(np.sort(values)[:, ::-1], np.linalg.svdvals(stack), atol=1e-12)
    for factor in left, right:
        assert_allclose(factor @ factor.mT, np.broadcast_to(np.eye(size), stack.shape), atol=1e-10)
