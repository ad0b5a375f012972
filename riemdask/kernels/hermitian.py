"""Hermitian matrices as real ones, and as vectors.

A + iB ↦ [[A, −B], [B, A]], entry by entry, respects sums, products and matrix functions, keeps
triangular matrices with a real diagonal triangular, and doubles each eigenvalue. So the real
kernels serve complex input too.
"""

import functools
import math

import numpy as np

from riemdask.arrays import Array


def as_real(matrices: Array) -> Array:
    """(..., p, q) complex to (..., 2p, 2q) real."""
    *lead, rows, columns = matrices.shape
    numbers = np.ascontiguousarray(matrices, np.result_type(matrices, np.complex64))
    places, signs = _real_form(rows, columns)
    real = numbers.view(numbers.real.dtype).reshape(*lead, 2 * rows * columns).take(places, axis=-1)
    real *= signs
    return real.reshape(*lead, 2 * rows, 2 * columns)


@functools.cache
def _real_form(rows: int, columns: int) -> tuple[Array, Array]:
    """For each entry of the real form: its place among the real and imaginary parts; its sign."""
    starts = np.kron(2 * np.arange(rows * columns).reshape(rows, columns), np.ones((2, 2), int))
    places = starts + np.tile([[0, 1], [1, 0]], (rows, columns))
    return places.ravel(), np.tile([[1.0, -1.0], [1.0, 1.0]], (rows, columns)).ravel()


def as_complex(matrices: Array) -> Array:
    """The inverse of `as_real`; of any other real matrix, the nearest complex one."""
    *lead, rows, columns = matrices.shape
    result = np.empty((*lead, rows // 2, columns // 2), np.result_type(matrices, np.complex64))
    np.add(matrices[..., ::2, ::2], matrices[..., 1::2, 1::2], out=result.real)
    np.subtract(matrices[..., 1::2, ::2], matrices[..., ::2, 1::2], out=result.imag)
    result.view(result.real.dtype)[...] *= 0.5
    return result


def adjoint(matrices: Array) -> Array:
    """The conjugate transpose of the last two axes."""
    return matrices.conj().mT


def symmetrize(matrices: Array) -> Array:
    """The Hermitian part."""
    result: Array = 0.5 * (matrices + adjoint(matrices))
    return result


@functools.cache
def _upper(size: int) -> tuple[Array, Array, Array]:
    rows, columns = np.triu_indices(size)
    return rows, columns, np.where(rows == columns, 1.0, math.sqrt(2))


def pack(matrices: Array) -> Array:
    """Hermitian (..., p, p) to real vectors of the same Frobenius norm.

    The upper triangle row by row, off-diagonal entries times √2: p(p + 1)/2 numbers. For complex
    matrices the imaginary parts above the diagonal follow, which makes p².
    """
    rows, columns, weights = _upper(size := matrices.shape[-1])
    flat = matrices.reshape(*matrices.shape[:-2], size * size)
    upper: Array = flat.take(rows * size + columns, axis=-1) * weights
    if np.iscomplexobj(upper):
        return np.concatenate([upper.real, upper.imag[..., rows != columns]], axis=-1)
    return upper


def unpack(vectors: Array, size: int) -> Array:
    """The inverse of `pack`, to matrices of `size` × `size`."""
    rows, columns, weights = _upper(size)
    upper = vectors[..., : len(rows)] / weights
    if vectors.shape[-1] > len(rows):
        upper = upper.astype(complex)
        upper.imag[..., rows != columns] = vectors[..., len(rows) :] / math.sqrt(2)
    matrices = np.empty((*vectors.shape[:-1], size, size), upper.dtype)
    matrices[..., columns, rows] = upper.conj()
    matrices[..., rows, columns] = upper
    return matrices


def interleave(signals: Array) -> Array:
    """Complex (n, p, T) to real (n, 2p, T), in the channel order of `as_real`."""
    count, size, length = signals.shape
    return np.stack([signals.real, signals.imag], axis=2).reshape(count, 2 * size, length)
