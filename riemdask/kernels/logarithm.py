"""The matrix logarithm without eigenvectors.

On an interval, log x = c + ∑ w_n/(x + s_n) to rounding, with a few nodes for each decade. For a
tridiagonal T, each (T + s_n)⁻¹ costs one product per entry. So log T takes O(p²) a node, where the
rotations of the eigenvectors take several times p³. The nodes are those of the multipoint Padé
approximant at Zolotarev's points: the Gauss rule of log x = ∫ (1/(1 + s) − 1/(x + s)) ds, weighted
by 1/∏(x_k + s).
"""

import functools

import numpy as np
from scipy.special import ellipj, ellipkm1

from riemdask.arrays import Array
from riemdask.kernels import dense
from riemdask.kernels.compiler import kernel
from riemdask.kernels.eigen import reflect, reflect_rows
from riemdask.kernels.lanes import Lane, Mask, any_lane, maximum, splat, sqrt, where
from riemdask.kernels.matrices import Matrix

MOST_NODES = 32
_RATIO, _COUNT, _CONSTANT, _SHIFTS = range(4)
_WEIGHTS = _SHIFTS + MOST_NODES


@functools.cache
def rules() -> Array:
    """A row for each interval [r^−½, r^½], widest first: r, the node count, c, the s_n, the w_n."""
    table = np.zeros((MOST_NODES // 4 - 1, _WEIGHTS + MOST_NODES))
    for row, count in zip(table, range(MOST_NODES, 4, -4), strict=True):
        ratio = 1.1 * 7 ** (count / 4 - 1)  # The widest with an error below 5e-14.
        shifts = _gauss_nodes(ratio, count)
        x = ratio ** (np.cos(np.linspace(0, np.pi, 200)) / 2)
        terms = np.column_stack([shifts / (x[:, None] + shifts), np.ones_like(x)])
        fit = np.zeros(count + 1)
        for _ in range(2):
            fit += np.linalg.lstsq(terms, np.log(x) - terms @ fit, rcond=1e-17)[0]
        row[: _SHIFTS + count] = ratio, count, fit[-1], *shifts
        row[_WEIGHTS : _WEIGHTS + count] = fit[:-1] * shifts
    return table


def _gauss_nodes(ratio: float, count: int) -> Array:
    """By Lanczos on the discretised weight, in the variable t = (s − 1)/(s + 1)."""
    angles = (np.arange(2 * count) + 0.5) / (2 * count) * ellipkm1(ratio**-2)
    points = ratio**0.5 * ellipj(angles, 1 - ratio**-2)[2]
    s = np.exp(np.arange(-40, 40, 0.1))
    t, damping = (s - 1) / (s + 1), np.prod((s[:, None] + points) / (1 + s[:, None]), axis=1)
    basis, vector = np.zeros((count, len(s))), np.sqrt(s / (1 + s) ** 2 / damping)
    for row in basis:
        for _ in range(2):
            vector -= (basis @ vector) @ basis
        row[:] = vector / np.linalg.norm(vector)
        vector = t * row
    nodes = np.linalg.eigvalsh((basis * t) @ basis.T)
    shifts: Array = (1 + nodes) / (1 - nodes)
    return shifts


@kernel
def _bounds(diagonal: Matrix, off: Matrix) -> tuple[Lane, Lane]:
    """1/tr T⁻¹ (0 unless T is positive definite) and Gershgorin's bound enclose the eigenvalues."""
    high = trace = corner = inverse = above = splat(0.0)
    positive = high == 0.0
    for i in range(diagonal.columns):
        below = abs(off[i]) if i < diagonal.columns - 1 else splat(0.0)
        high = maximum(diagonal[i] + above + below, high)
        # With T = LDLᵀ, `corner` is the squared norm of row i of L⁻¹.
        corner = 1.0 + (above * inverse) * (above * inverse) * corner
        inverse = 1.0 / (diagonal[i] - above * above * inverse)
        positive &= inverse > 0.0
        trace += corner * inverse
        above = below
    return where(positive, 1.0 / trace, 0.0), high


@kernel
def tridiagonal_log(
    reduced: Matrix,
    diagonal: Matrix,
    off: Matrix,
    scale: Lane,
    table: Matrix,
    nodes: Matrix,
    work: Matrix,
    out: Matrix,
) -> Mask:
    """From what `eigen.tridiagonalize` left to the upper triangle of the logarithm.

    Returns the lanes whose eigenvalues span more than any rule does, and so have no result.
    `nodes` is scratch space of 2p + 2 rows by `MOST_NODES`.
    """
    size = reduced.rows
    shifts, weights = 2 * size, 2 * size + 1
    low, high = _bounds(diagonal, off)
    middle, constant, count = sqrt(low * high), splat(0.0), 0
    for n in range(MOST_NODES):
        nodes[shifts, n], nodes[weights, n] = 1.0, 0.0
    # Each lane has the least rule that suits it, so its neighbours only add terms of zero.
    for row in range(table.rows):
        suits = high <= table[row, _RATIO] * low
        if row + 1 < table.rows:
            suits &= high > table[row + 1, _RATIO] * low
        if any_lane(suits):
            count = max(count, int(table[row, _COUNT]))
            constant = where(suits, table[row, _CONSTANT], constant)
            for n in range(int(table[row, _COUNT])):
                nodes[shifts, n] = where(suits, table[row, _SHIFTS + n] * middle, nodes[shifts, n])
                weight = table[row, _WEIGHTS + n] * middle
                nodes[weights, n] = where(suits, weight, nodes[weights, n])
    constant += dense.log(middle * scale)

    # Row j of `nodes` gets the inverse pivot of T + s from below; row p + j, the ratio of each
    # entry in column j of the inverse's upper triangle to its left neighbour.
    for j in range(size - 1, -1, -1):
        for n in range(count):
            pivot = diagonal[j] + nodes[shifts, n]
            if j < size - 1:
                pivot += off[j] * nodes[size + j + 1, n]
            nodes[j, n] = 1.0 / pivot
            nodes[size + j, n] = -off[j - 1] * nodes[j, n] if j else splat(0.0)
        for k in range(j, size):
            out[j, k] = 0.0 * scale
        out[j, j] = constant
    for n in range(0, count, 4):
        g0 = g1 = g2 = g3 = splat(0.0)
        for i in range(size):
            r = size + i
            g0 = nodes[weights, n] * nodes[i, n] + nodes[r, n] * nodes[r, n] * g0
            g1 = nodes[weights, n + 1] * nodes[i, n + 1] + nodes[r, n + 1] * nodes[r, n + 1] * g1
            g2 = nodes[weights, n + 2] * nodes[i, n + 2] + nodes[r, n + 2] * nodes[r, n + 2] * g2
            g3 = nodes[weights, n + 3] * nodes[i, n + 3] + nodes[r, n + 3] * nodes[r, n + 3] * g3
            out[i, i] += (g0 + g1) + (g2 + g3)
            c0, c1, c2, c3 = g0, g1, g2, g3
            for j in range(i + 1, size):
                c0, c1 = c0 * nodes[size + j, n], c1 * nodes[size + j, n + 1]
                c2, c3 = c2 * nodes[size + j, n + 2], c3 * nodes[size + j, n + 3]
                out[i, j] += (c0 + c1) + (c2 + c3)

    for i in range(size - 3, -1, -1):
        reflect(out, reduced, i, work)
        for j in range(0, i + 1, 2):
            reflect_rows(out, j, min(j + 1, i), reduced, i)
    return ~(high <= table[0, _RATIO] * low) & (scale > 0.0)
