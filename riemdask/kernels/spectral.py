"""Eigenvalues, eigenvectors and matrix functions of stacks of Hermitian matrices.

Each function takes matrices X of shape (n, p, p) and, optionally, one whitener W of shape (p, p).
With a whitener it works on W X Wᴴ, which it never stores, and X must be positive definite. A bad
matrix gives NaN and leaves its neighbours untouched.
"""

import math

import numpy as np

from riemdask.arrays import Array
from riemdask.kernels import dense, handover
from riemdask.kernels.compiler import Input, Output, entry, kernel
from riemdask.kernels.dense import LOWER_A, LOWER_B, LOWER_RESULT, UPPER_B
from riemdask.kernels.eigen import ROUNDING, diagonalize, eigenvalues_in_place, tridiagonalize
from riemdask.kernels.hermitian import adjoint, as_complex, as_real, pack, symmetrize
from riemdask.kernels.lanes import WIDTH, Lane, any_lane, maximum, splat, sqrt, where
from riemdask.kernels.logarithm import MOST_NODES, rules, tridiagonal_log
from riemdask.kernels.matrices import Matrix, lane_matrix, scalars, transposed
from riemdask.kernels.transfer import Stack, gather, launch, scatter
from riemdask.kernels.triangular import cholesky, singular_below

_LOG, _EXP, _POWER, _VECTORS = range(4)
_FLOOR = 1e-300
_SMALLEST_SQUARE = 1e-5
_NOTHING = np.empty((0, 0))


def eigenvalues(matrices: Array, whitener: Array | None = None) -> Array:
    """The eigenvalues, (n, p), in no particular order."""
    if _is_complex(matrices, whitener):
        return np.sort(eigenvalues(*_real_pair(matrices, whitener)))[:, ::2]
    if not handover.lanes_win(matrices, handover.LARGEST_FOR_VALUES):
        finite, poison = _for_lapack(matrices, whitener)
        values: Array = np.linalg.eigvalsh(finite) + poison
        return values
    values = np.empty(matrices.shape[:2])
    launch(_eigenvalues, [matrices], *_whitening(matrices, whitener), False, values)
    return values


def log_norms(matrices: Array, whitener: Array) -> tuple[Array, Array]:
    """∑ log² λ and log(λ_max/λ_min), each (n,)."""
    if _is_complex(matrices, whitener):
        squares, spreads = log_norms(as_real(matrices), as_real(whitener))
        return squares / 2, spreads
    if not handover.lanes_win(matrices, handover.LARGEST_FOR_VALUES):
        logs = floored_logs(eigenvalues(matrices, whitener))
        return np.vecdot(logs, logs), np.ptp(logs, axis=1)
    out = np.empty((len(matrices), 2))
    launch(_eigenvalues, [matrices], *_whitening(matrices, whitener), True, out)
    return out[:, 0], out[:, 1]


def floored_logs(values: Array) -> Array:
    """The logarithms of eigenvalues that rounding may have pushed below zero."""
    logs: Array = np.log(np.maximum(values, _FLOOR))
    return logs


def eigh(matrices: Array, whitener: Array | None = None) -> tuple[Array, Array]:
    """The eigenvalues (n, p), in no particular order, and the eigenvectors as columns (n, p, p)."""
    # In the real form of a complex matrix the eigenvectors come in pairs that cannot be told apart.
    if _is_complex(matrices, whitener) or not handover.lanes_win(
        matrices, handover.LARGEST_FOR_VECTORS
    ):
        finite, poison = _for_lapack(matrices, whitener)
        values, vectors = np.linalg.eigh(finite)
        return values + poison, vectors + poison[..., None]
    count, size, _ = matrices.shape
    values, rows = np.empty((count, size)), np.empty((count, size * size))
    launch(
        _decompose,
        [matrices],
        *_whitening(matrices, whitener),
        _VECTORS,
        0.0,
        _NOTHING,
        values,
        rows,
    )
    return values, rows.reshape(matrices.shape).mT


def svd(matrices: Array) -> tuple[Array, Array, Array]:
    """U, s and Vᴴ of finite square matrices, with the singular values in no particular order."""
    if np.iscomplexobj(matrices) or len(matrices) < WIDTH:
        return np.linalg.svd(matrices)
    squares, vectors = eigh(matrices.mT.copy() @ matrices)
    # Squaring costs the small values their digits, so LAPACK takes over where any is small.
    floors = _SMALLEST_SQUARE * (squares @ np.ones(squares.shape[1]))[:, None]
    rough = np.unique(np.nonzero(~(squares > floors))[0])
    squares[rough] = 1
    values = np.sqrt(squares)
    left, right = matrices @ np.ascontiguousarray(vectors) / values[:, None], vectors.mT
    left[rough], values[rough], right[rough] = np.linalg.svd(matrices[rough])
    return left, values, right


def logm(matrices: Array, whitener: Array | None = None, *, packed: bool = False) -> Array:
    """The matrix logarithms, (n, p, p); with `packed`, as the vectors of `hermitian.pack`."""
    return _function(matrices, whitener, _LOG, packed=packed)


def expm(matrices: Array) -> Array:
    """The matrix exponentials, (n, p, p)."""
    return _function(matrices, None, _EXP)


def powm(matrices: Array, exponent: float, whitener: Array | None = None) -> Array:
    """The matrix powers, (n, p, p)."""
    return _function(matrices, whitener, _POWER, exponent)


def _function(
    matrices: Array, whitener: Array | None, code: int, exponent: float = 0.0, packed: bool = False
) -> Array:
    count, size, _ = matrices.shape
    if not handover.lanes_win(matrices, handover.LARGEST_FOR_VECTORS):
        values, vectors = eigh(matrices, whitener)
        if code != _EXP:
            values = np.where(values > 0, values, np.nan)
        values = (np.log, np.exp, lambda x: x**exponent)[code](values)
        result = symmetrize((vectors * values[:, None]) @ adjoint(vectors))
    elif _is_complex(matrices, whitener):
        result = as_complex(_function(*_real_pair(matrices, whitener), code, exponent))
    else:
        out = np.empty((count, size * (size + 1) // 2 if packed else size * size))
        launch(
            _decompose,
            [matrices],
            *_whitening(matrices, whitener),
            code,
            exponent,
            rules(),
            _NOTHING,
            out,
        )
        return out if packed else out.reshape(matrices.shape)
    return pack(result) if packed else result


def _is_complex(matrices: Array, whitener: Array | None) -> bool:
    return matrices.dtype.kind == "c" or (whitener is not None and whitener.dtype.kind == "c")


def _real_pair(matrices: Array, whitener: Array | None) -> tuple[Array, Array | None]:
    return as_real(matrices), None if whitener is None else as_real(whitener)


def _whitening(matrices: Array, whitener: Array | None) -> tuple[Array, float]:
    whitener = _NOTHING if whitener is None else np.ascontiguousarray(whitener, np.float64)
    return whitener, singular_below(matrices.dtype)


def _for_lapack(matrices: Array, whitener: Array | None) -> tuple[Array, Array]:
    """Whitened matrices, zero where LAPACK would fail; and NaN to add to their results."""
    if whitener is not None:
        factors = whitener @ cholesky(matrices)
        matrices = factors @ adjoint(factors)
    good = np.isfinite(matrices).all(axis=(1, 2))[:, None]
    finite = np.where(good[..., None], matrices, 0).astype(np.result_type(matrices, float))
    return finite, np.where(good, 0.0, np.nan)


@kernel
def _is_lower(whitener: Matrix) -> bool:
    nonzero = 0
    for i in range(whitener.rows):
        for j in range(i):
            nonzero += whitener[j, i] != 0.0
    return nonzero == 0


@kernel
def whiten(whitener: Matrix, lower: bool, factor: Matrix, work: Matrix, out: Matrix) -> None:
    """From the Cholesky factor L to the upper triangle of (WL)(WL)ᵀ. `out` may be the factor."""
    triangular = LOWER_RESULT | LOWER_A if lower else 0
    dense.multiply(whitener, transposed(factor), work, triangular | UPPER_B)
    dense.multiply(work, work, transposed(out), LOWER_RESULT | (LOWER_B if lower else 0))


@kernel
def log_norm(a: Matrix, values: Matrix, off: Matrix, work: Matrix) -> tuple[Lane, Lane]:
    """∑ log² λ and log(λ_max/λ_min) of the upper triangle of `a`, which is destroyed."""
    # An off-diagonal entry that is left changes the sum only by its square.
    least = splat(0.0)
    for i in range(a.rows):
        least = maximum(abs(a[i, i] - 1.0) / (a[i, i] + 1.0), least)
    eigenvalues_in_place(a, values, off, work, maximum(2.0**-53 * least * least, ROUNDING))
    squares, top, bottom = splat(0.0), splat(-math.inf), splat(-math.inf)
    for i in range(values.columns):
        value = dense.log(maximum(_FLOOR, values[i]))
        squares += value * value
        top, bottom = maximum(value, top), maximum(-value, bottom)
    return squares, top + bottom


@entry
def _eigenvalues(
    matrices: Stack, whitener: Input, tolerance: float, norms: bool, out: Output
) -> None:
    count, size = matrices[0], matrices[1]
    summary = lane_matrix(1, 2)
    a, b = lane_matrix(size, size), lane_matrix(size, size)
    values, off, work = lane_matrix(1, size), lane_matrix(1, size), lane_matrix(1, size)
    w = scalars(whitener)
    lower = _is_lower(w)
    for start in range(0, count, WIDTH):
        gather(matrices, start, a)
        if w.rows:
            dense.factorize_checked(a, tolerance, values, off, work)
            whiten(w, lower, a, b, a)
        if norms:
            summary[0], summary[1] = log_norm(a, values, off, work)
        else:
            eigenvalues_in_place(a, values, off, work, splat(ROUNDING))
        scatter(summary if norms else values, start, out)


@entry
def _decompose(
    matrices: Stack,
    whitener: Input,
    tolerance: float,
    code: int,
    exponent: float,
    log_rules: Input,
    out_values: Output,
    out: Output,
) -> None:
    count, size = matrices[0], matrices[1]
    nodes, other = lane_matrix(2 * size + 2, MOST_NODES), lane_matrix(size, size)
    a, vectors, result = lane_matrix(size, size), lane_matrix(size, size), lane_matrix(size, size)
    values, off, work = lane_matrix(1, size), lane_matrix(1, size), lane_matrix(1, size)
    w = scalars(whitener)
    lower = _is_lower(w)
    for start in range(0, count, WIDTH):
        gather(matrices, start, a)
        if w.rows:
            dense.factorize_checked(a, tolerance, values, off, work)
            whiten(w, lower, a, vectors, a)
        scale = tridiagonalize(a, values, off, work)
        wanted = splat(0.0) == 0.0
        if code == _LOG:
            table, upper = scalars(log_rules), transposed(result)
            wanted = tridiagonal_log(a, values, off, scale, table, nodes, work, upper)
        if any_lane(wanted):
            diagonalize(a, values, off, scale, vectors, False)
            if code == _VECTORS:
                scatter(values, start, out_values)
                scatter(vectors, start, out)
                continue
            _apply(code, exponent, values)
            for i in range(size):
                for j in range(size):
                    a[i, j] = values[i] * vectors[i, j]
            dense.multiply(transposed(a), transposed(vectors), other, LOWER_RESULT)
            for i in range(size):
                for j in range(i + 1):
                    result[i, j] = where(wanted, other[i, j], result[i, j])
        if out.shape[1] == size * size:
            dense.mirror(result)
            scatter(result, start, out)
        else:
            _scatter_packed(result, start, scalars(out))


@kernel
def _apply(code: int, exponent: float, values: Matrix) -> None:
    for i in range(values.columns):
        if code == _LOG:
            values[i] = dense.log(values[i])
        elif code == _POWER and exponent == 0.5:
            values[i] = sqrt(values[i])
        else:
            for slot in range(WIDTH):
                value = values[0, i, slot]
                if code == _EXP:
                    values[0, i, slot] = math.exp(value)
                else:
                    values[0, i, slot] = value**exponent if value > 0.0 else math.nan


@kernel
def _scatter_packed(lower: Matrix, start: int, out: Matrix) -> None:
    offset = 0
    for j in range(lower.rows):
        for i in range(j + 1, lower.rows):
            lower[i, j] *= math.sqrt(2.0)
        for slot in range(min(WIDTH, out.rows - start)):
            for i in range(j, lower.rows):
                out[start + slot, offset + i - j] = lower[i, j, slot]
        offset += lower.rows - j
