"""The nearest of several centres, exactly, without most of the distances."""

import math

import numpy as np

from riemdask.arrays import Array
from riemdask.kernels import dense
from riemdask.kernels.compiler import Input, Output, entry, kernel
from riemdask.kernels.eigen import tridiagonalize
from riemdask.kernels.lanes import WIDTH, Lane, any_lane, splat, where
from riemdask.kernels.logarithm import MOST_NODES, rules, tridiagonal_log
from riemdask.kernels.matrices import Matrix, lane_matrix, scalars
from riemdask.kernels.spectral import log_norm, whiten
from riemdask.kernels.transfer import Stack, gather, launch, scatter
from riemdask.kernels.triangular import singular_below

_MARGIN = 1 - 1e-4  # For the rounding of the logarithms.


def pruned_log_norms(
    matrices: Array, anchor: Array, logs: Array, whiteners: Array, offsets: Array
) -> tuple[Array, Array]:
    """Squared distances plus `offsets`, (n, k), from real matrices X (n, p, p) to k centres C.

    `anchor` is a lower-triangular A, `logs` are log A C Aᵀ, and `whiteners` are the inverse
    Cholesky factors of C. Each entry starts as the lower bound ‖log A X Aᵀ − log A C Aᵀ‖². The
    least is then measured, and so are the few whose bounds are below that distance. Also returns
    the widest log(λ_max/λ_min) among those, (n,). A bad matrix gives NaN.
    """
    logs, whiteners = logs.reshape(len(logs), -1), whiteners.reshape(len(logs), -1)
    constants = np.stack([_MARGIN * np.vecdot(logs, logs) + offsets, offsets])
    tolerance, size = singular_below(matrices.dtype), len(logs)
    table, first = np.empty((len(matrices), size)), np.empty((len(matrices), 3))
    launch(_bound, [matrices], tolerance, rules(), anchor, logs, whiteners, constants, table, first)
    rows, places, spreads = np.arange(len(table)), first[:, 0].astype(np.intp), first[:, 2]
    best = first[:, 1] + offsets[places]
    table[rows, places] = np.inf
    close, rivals = np.divmod(np.flatnonzero(table <= best[:, None]), size)
    table[rows, places], others = best, np.empty((len(close), 3))
    pairs = [matrices.take(close, axis=0), rivals[:, None, None]]
    launch(_measure_pairs, pairs, tolerance, whiteners, others)
    table[close, rivals] = others[:, 1] + offsets[rivals]
    np.fmax.at(spreads, close, others[:, 2])
    return table, spreads


@kernel
def _products(upper: Matrix, logs: Matrix, out: Matrix) -> Lane:
    """The inner products of a symmetric matrix with each row of `logs`, and with itself."""
    size, last, square = upper.rows, logs.rows - 1, splat(0.0)
    for i in range(size):
        row = upper[i, i] * upper[i, i]
        for j in range(i + 1, size):
            value = upper[i, j]
            upper[i, j] = value + value
            row += value * upper[i, j]
        square += row
    for k0 in range(0, logs.rows, 4):
        k1, k2, k3 = min(k0 + 1, last), min(k0 + 2, last), min(k0 + 3, last)
        s0 = s1 = s2 = s3 = splat(0.0)
        for i in range(size):
            for j in range(i, size):
                x, at = upper[i, j], i * size + j
                s0, s1 = s0 + x * logs[k0, at], s1 + x * logs[k1, at]
                s2, s3 = s2 + x * logs[k2, at], s3 + x * logs[k3, at]
        out[k0], out[k1], out[k2], out[k3] = s0, s1, s2, s3
    return square


@kernel
def _measure(factor: Matrix, whiteners: Matrix, room: tuple[Matrix, ...], result: Matrix) -> None:
    """`log_norm` against the centre whose place is the first entry of `result`, into the others."""
    whitener, a, b, values, off, work = room
    for k in range(whiteners.rows):
        chosen = result[0] == k
        for i in range(a.rows if any_lane(chosen) else 0):
            for j in range(i + 1):
                whitener[i, j] = where(chosen, whiteners[k, i * a.rows + j], whitener[i, j])
    whiten(whitener, True, factor, b, a)
    result[1], result[2] = log_norm(a, values, off, work)


@entry
def _bound(
    matrices: Stack,
    tolerance: float,
    log_rules: Input,
    anchor: Input,
    logs: Input,
    whiteners: Input,
    constants: Input,
    out_table: Output,
    out_first: Output,
) -> None:
    size, count, constant = matrices[1], len(logs), scalars(constants)
    factor, a, b = lane_matrix(size, size), lane_matrix(size, size), lane_matrix(size, size)
    values, off, work = lane_matrix(1, size), lane_matrix(1, size), lane_matrix(1, size)
    table, first = lane_matrix(1, count), lane_matrix(1, 3)
    nodes = lane_matrix(2 * size + 2, MOST_NODES)
    room = lane_matrix(size, size), a, b, values, off, work
    for start in range(0, matrices[0], WIDTH):
        gather(matrices, start, factor)
        dense.factorize_checked(factor, tolerance, values, off, work)
        whiten(scalars(anchor), True, factor, b, a)
        scale = tridiagonalize(a, values, off, work)
        failed = tridiagonal_log(a, values, off, scale, scalars(log_rules), nodes, work, b)
        square = _MARGIN * _products(b, scalars(logs), table)
        least, first[0] = splat(math.inf), 0.0
        for k in range(count):
            # A logarithm that failed rules nothing out.
            table[k] = where(failed, constant[1, k], square - 2.0 * table[k] + constant[0, k])
            better = table[k] < least
            least, first[0] = where(better, table[k], least), where(better, k, first[0])
        _measure(factor, scalars(whiteners), room, first)
        scatter(table, start, out_table)
        scatter(first, start, out_first)


@entry
def _measure_pairs(
    matrices: Stack, places: Stack, tolerance: float, whiteners: Input, out: Output
) -> None:
    size, result = matrices[1], lane_matrix(1, 3)
    factor, a, b = lane_matrix(size, size), lane_matrix(size, size), lane_matrix(size, size)
    values, off, work = lane_matrix(1, size), lane_matrix(1, size), lane_matrix(1, size)
    room = lane_matrix(size, size), a, b, values, off, work
    for start in range(0, matrices[0], WIDTH):
        gather(matrices, start, factor)
        gather(places, start, result)
        dense.factorize_checked(factor, tolerance, values, off, work)
        _measure(factor, scalars(whiteners), room, result)
        scatter(result, start, out)
