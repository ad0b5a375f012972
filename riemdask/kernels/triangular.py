"""Cholesky factors and triangular solves of stacks of matrices, real or complex."""

import numpy as np
import scipy.linalg

from riemdask.arrays import Array
from riemdask.kernels import dense, handover
from riemdask.kernels.compiler import Output, entry
from riemdask.kernels.hermitian import as_complex, as_real
from riemdask.kernels.lanes import WIDTH
from riemdask.kernels.matrices import lane_matrix, transposed
from riemdask.kernels.transfer import Stack, gather, launch, scatter


def singular_below(dtype: np.dtype) -> float:
    """The least eigenvalue of a correlation matrix that is more than the rounding of `dtype`."""
    return 5e-7 if dtype in (np.float32, np.complex64) else 5e-14


def cholesky(matrices: Array) -> Array:
    """Lower-triangular L with L Lᴴ = X, for X of shape (n, p, p).

    A matrix that is not finite, not Hermitian, or singular up to the rounding of its dtype gets
    NaN on its diagonal.
    """
    if np.iscomplexobj(matrices):
        return as_complex(cholesky(as_real(matrices)))
    count, size, _ = matrices.shape
    tolerance = singular_below(matrices.dtype)
    factors = np.empty(matrices.shape)
    if handover.lanes_win(matrices, handover.LARGEST_FOR_VALUES):
        launch(_cholesky, [matrices], tolerance, factors.reshape(count, size * size))
    else:
        for matrix, factor in zip(matrices, factors, strict=True):
            factor[:] = _lapack_cholesky(matrix.astype(np.float64), tolerance)
    return factors


def are_positive_definite(matrices: Array) -> Array:
    """Whether `cholesky` succeeds on each matrix."""
    if np.iscomplexobj(matrices):
        return are_positive_definite(as_real(matrices))
    if handover.lanes_win(matrices, handover.LARGEST_FOR_VALUES):
        corners = np.empty((len(matrices), 1))
        launch(_cholesky, [matrices], singular_below(matrices.dtype), corners)
    else:
        corners = cholesky(matrices)[:, 0]
    return ~np.isnan(corners[:, 0])


def solve_triangular(factors: Array, sides: Array) -> Array:
    """L⁻¹B for lower-triangular L (n, p, p) with a real diagonal, and B (n, p, q)."""
    if np.iscomplexobj(factors) or np.iscomplexobj(sides):
        return as_complex(solve_triangular(as_real(factors), as_real(sides)))
    count, size, columns = sides.shape
    solutions = np.empty(sides.shape)
    if handover.lanes_win(factors, handover.LARGEST_FOR_VECTORS):
        launch(_solve, [factors, sides], solutions.reshape(count, size * columns))
    else:
        for factor, side, solution in zip(factors, sides, solutions, strict=True):
            solution[:] = scipy.linalg.blas.dtrsm(1.0, factor, side, lower=True)
    return solutions


def inverse_factors(matrices: Array) -> Array:
    """Lower-triangular W with W X Wᴴ = I, for X of shape (n, p, p); NaN as in `cholesky`."""
    identities = np.broadcast_to(np.eye(matrices.shape[-1]), matrices.shape)
    return solve_triangular(cholesky(matrices), identities)


def inverses(matrices: Array) -> Array:
    """X⁻¹ for real X of shape (n, p, p); NaN as in `cholesky`."""
    if not handover.lanes_win(matrices, handover.LARGEST_FOR_VECTORS):
        factors = inverse_factors(matrices)
        products: Array = factors.mT @ factors
        return products
    count, size, _ = matrices.shape
    launch(_invert, [matrices], singular_below(matrices.dtype), out := np.empty((count, size**2)))
    return out.reshape(matrices.shape)


def _lapack_cholesky(matrix: Array, tolerance: float) -> Array | float:
    with np.errstate(all="ignore"):
        scales = np.sqrt(matrix.diagonal())
        correlation = matrix / scales / scales[:, None]
        if not np.all(abs(correlation - correlation.T) <= dense.ASYMMETRY):
            return np.nan
    factor, failed = scipy.linalg.lapack.dpotrf(correlation, lower=True)
    if failed or scipy.linalg.lapack.dpocon(factor, 1.0, uplo="L")[0] <= tolerance:
        return np.nan
    result: Array = factor * scales[:, None]
    return result


@entry
def _cholesky(matrices: Stack, tolerance: float, out: Output) -> None:
    """The factors, or their first entries if `out` has room for no more."""
    count, size = matrices[0], matrices[1]
    a, corner = lane_matrix(size, size), lane_matrix(1, 1)
    inverse, scales, probe = lane_matrix(1, size), lane_matrix(1, size), lane_matrix(1, size)
    for start in range(0, count, WIDTH):
        gather(matrices, start, a)
        dense.factorize_checked(a, tolerance, inverse, scales, probe)
        corner[0] = a[0, 0]
        scatter(corner if out.shape[1] == 1 else a, start, out)


@entry
def _solve(factors: Stack, sides: Stack, out: Output) -> None:
    count, size, columns = sides[0], sides[1], sides[2]
    factor, inverse, b = lane_matrix(size, size), lane_matrix(1, size), lane_matrix(size, columns)
    for start in range(0, count, WIDTH):
        gather(factors, start, factor)
        gather(sides, start, b)
        for i in range(size):
            inverse[i] = 1.0 / factor[i, i]
        dense.solve_lower(factor, inverse, transposed(b))
        scatter(b, start, out)


@entry
def _invert(matrices: Stack, tolerance: float, out: Output) -> None:
    size = matrices[1]
    a, whitener = lane_matrix(size, size), lane_matrix(size, size)
    inverse, scales, probe = lane_matrix(1, size), lane_matrix(1, size), lane_matrix(1, size)
    for start in range(0, matrices[0], WIDTH):
        gather(matrices, start, a)
        dense.factorize_checked(a, tolerance, inverse, scales, probe)
        for i in range(size):
            inverse[i] += 0.0 * a[i, i]
        dense.invert_lower(a, inverse, whitener)
        columns = transposed(whitener)
        dense.multiply(columns, columns, a, dense.LOWER_RESULT | dense.UPPER_B)
        dense.mirror(a)
        scatter(a, start, out)
