"""The few largest eigenvalues of Hermitian matrices, with their vectors.

The rotations of the QR sweeps are recorded and then replayed backwards on the wanted vectors alone.
That is as accurate as the whole decomposition, at k/p of its cost in rotations.
"""

import numpy as np

from riemdask.arrays import Array
from riemdask.kernels import handover, spectral
from riemdask.kernels.compiler import Output, entry, kernel
from riemdask.kernels.eigen import diagonalize, reflect_rows, tridiagonalize
from riemdask.kernels.hermitian import adjoint, as_real
from riemdask.kernels.lanes import WIDTH, splat, where
from riemdask.kernels.matrices import Matrix, lane_matrix
from riemdask.kernels.transfer import Stack, gather, launch, scatter


def leading_eigenpairs(matrices: Array, rank: int) -> tuple[Array, Array]:
    """Of matrices (n, p, p): eigenvalues (n, rank) from the largest down; vectors (n, p, rank)."""
    count, size, _ = matrices.shape
    halves = 2 if matrices.dtype.kind == "c" else 1
    real = as_real(matrices) if halves == 2 else matrices
    if not handover.lanes_win(real, handover.LARGEST_FOR_VECTORS):
        values, vectors = spectral.eigh(matrices)
        order = np.argsort(-values, axis=1)[:, :rank]
        return np.take_along_axis(values, order, 1), np.take_along_axis(vectors, order[:, None], 2)
    values, rows = np.empty((count, halves * rank)), np.empty((count, halves**2 * rank * size))
    launch(_leading, [real], values, rows)
    rows = rows.reshape(count, halves * rank, halves * size)
    return values[:, ::halves], (_one_of_each_pair(rows.view(complex)) if halves == 2 else rows).mT


def _one_of_each_pair(rows: Array) -> Array:
    """The real form has each vector twice, as v and iv, and mixes those of equal eigenvalues."""
    chosen = rows[:, ::2].copy()
    overlaps = abs(chosen @ adjoint(chosen) - np.eye(chosen.shape[1]))
    mixed = np.flatnonzero(overlaps.max(axis=(1, 2)) > 1e-13)
    rows, items = rows[mixed], np.arange(len(mixed))
    for k in range(chosen.shape[1] if len(mixed) else 0):
        norms = np.vecdot(rows[:, : 2 * k + 2], rows[:, : 2 * k + 2]).real
        best = norms.argmax(axis=1)
        chosen[mixed, k] = vector = rows[items, best] * norms[items, best, None] ** -0.5
        rows -= np.matvec(rows, vector.conj())[:, :, None] * vector[:, None]
    return chosen


@kernel
def _select(values: Matrix, largest: Matrix, rows: Matrix) -> None:
    """Make each of `rows` the unit vector at the place of one of the `largest` values."""
    for i in range(values.columns):
        place = splat(0.0)
        for j in range(values.columns):
            place += where(values[j] >= values[i] if j < i else values[j] > values[i], 1.0, 0.0)
        for k in range(rows.rows):
            rows[k, i] = where(place == k, 1.0, 0.0) + 0.0 * values[i]
            largest[k] = where(place == k, values[i], largest[k] if i else values[i])


@kernel
def _replay(turns: Matrix, end: int, rows: Matrix) -> None:
    while end:
        length = int(turns[0, end - 1, 0])
        end -= length + 1
        for i in range(length - 1, -1, -1):
            cos, sin = turns[0, end + i], turns[1, end + i]
            for k in range(rows.rows):
                x, y = rows[k, i], rows[k, i + 1]
                rows[k, i], rows[k, i + 1] = cos * x - sin * y, sin * x + cos * y


@entry
def _leading(matrices: Stack, out_values: Output, out: Output) -> None:
    size, rank = matrices[1], out_values.shape[1]
    a, rows, largest = lane_matrix(size, size), lane_matrix(rank, size), lane_matrix(1, rank)
    values, off, work = lane_matrix(1, size), lane_matrix(1, size), lane_matrix(1, size)
    turns = lane_matrix(2, 4 * size * (size + 16))  # Over eight sweeps a value; two are usual.
    for start in range(0, matrices[0], WIDTH):
        gather(matrices, start, a)
        scale = tridiagonalize(a, values, off, work)
        end = diagonalize(a, values, off, scale, turns, True)
        _select(values, largest, rows)
        _replay(turns, end, rows)
        for i in range(size - 3, -1, -1):
            for k in range(0, rank, 2):
                reflect_rows(rows, k, min(k + 1, rank - 1), a, i)
        scatter(largest, start, out_values)
        scatter(rows, start, out)
