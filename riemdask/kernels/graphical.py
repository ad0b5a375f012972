"""Gaussian graphical models of many matrices on one graph: each lane holds another matrix.

The estimate is the W of greatest determinant that equals C on the diagonal and on the edges; its
inverse is zero elsewhere (Dempster 1972). A sweep maximises over each column in turn (Hastie,
Tibshirani and Friedman 2009, algorithm 17.1).
"""

import math

import numpy as np

from riemdask.arrays import Array
from riemdask.kernels import dense, triangular
from riemdask.kernels.compiler import Input, Output, entry, kernel
from riemdask.kernels.hermitian import symmetrize
from riemdask.kernels.lanes import WIDTH, Lane, Mask, any_lane, maximum, splat, where
from riemdask.kernels.matrices import Matrix, lane_matrix
from riemdask.kernels.transfer import Stack, gather, launch, scatter


def precisions(
    matrices: Array, graph: Array, tolerance: float, max_sweeps: int
) -> tuple[Array, Array]:
    """W⁻¹ for positive definite matrices (n, p, p), and the last sweep's largest change (n,).

    `graph` (p, p) is boolean and symmetric, with no loops.
    """
    count, size, _ = matrices.shape
    out, changes = np.empty((count, size * size)), np.empty((count, 1))
    settings = np.ascontiguousarray(graph, float), tolerance, max_sweeps
    edges, gaps = graph.sum(axis=0), size - 1 - graph.sum(axis=0)
    if (gaps**3 / 6 + size**2)[gaps > 0].sum() < (edges**3 / 6).sum():
        # The same sweeps, cheaper on a dense graph. Those below then only confirm the result.
        launch(_sweep_gaps, [matrices, triangular.inverses(matrices)], *settings, out)
        matrices = out.reshape(matrices.shape).copy()
    launch(_sweep_edges, [matrices], *settings, out, changes)
    return symmetrize(out.reshape(matrices.shape)), changes[:, 0]


@kernel
def _partition(graph: Array, j: int, edges: Array, gaps: Array) -> int:
    """List the nodes that are joined to j, and the others. Returns how many are joined."""
    n_edges = n_gaps = 0
    for i in range(len(graph)):
        if graph[j, i]:
            edges[n_edges] = i
            n_edges += 1
        elif i != j:
            gaps[n_gaps] = i
            n_gaps += 1
    return n_edges


@kernel
def _solve(system: Matrix, pivots: Matrix, side: Matrix) -> None:
    dense.factorize(system, pivots)
    dense.solve_lower(system, pivots, side)
    dense.solve_transposed(system, pivots, side)


@kernel
def _regress(
    w: Matrix, k: Matrix, j: int, edges: Array, gaps: Array, b: Matrix, moving: Mask
) -> Lane:
    """Set column j of W and of its inverse K, from the regression `b` of j on its neighbours."""
    change, variance = splat(0.0), w[j, j]
    for i in gaps:
        value = splat(0.0)
        for n in range(len(edges)):
            value += w[i, edges[n]] * b[n]
        change = maximum(change, abs(value - w[j, i]))
        w[i, j] = w[j, i] = where(moving, value, w[j, i])
    for n in range(len(edges)):
        variance -= w[j, edges[n]] * b[n]
    k[j, j] = where(moving, 1.0 / variance, k[j, j])
    for n in range(len(edges)):
        k[j, edges[n]] = where(moving, -b[n] * k[j, j], k[j, edges[n]])
    return change


@entry
def _sweep_edges(
    matrices: Stack,
    graph: Input,
    tolerance: float,
    max_sweeps: int,
    out: Output,
    out_change: Output,
) -> None:
    """Each column solves a system of its node's neighbours."""
    size = len(graph)
    w, k, pivots = lane_matrix(size, size), lane_matrix(size, size), lane_matrix(1, size)
    last, nodes = lane_matrix(1, 1), np.empty((2, size), np.int64)
    for start in range(0, matrices[0], WIDTH):
        gather(matrices, start, w)
        last[0] = math.inf
        for _ in range(max_sweeps):
            moving, change = last[0] > tolerance, splat(0.0)
            if not any_lane(moving):
                break
            for j in range(size):
                degree = _partition(graph, j, nodes[0], nodes[1])
                edges, gaps = nodes[0, :degree], nodes[1, : size - 1 - degree]
                system, b = lane_matrix(len(edges), len(edges)), lane_matrix(1, len(edges))
                for n in range(len(edges)):
                    b[n] = w[j, edges[n]]
                    for m in range(n + 1):
                        system[n, m] = w[edges[n], edges[m]]
                _solve(system, pivots, b)
                change = maximum(change, _regress(w, k, j, edges, gaps, b, moving))
            last[0] = where(moving, change, last[0])
        scatter(k, start, out)
        scatter(last, start, out_change)


@kernel
def _update_inverse(k: Matrix, j: int, gaps: Array, shift: Matrix, columns: Matrix) -> None:
    """The lower triangle of K after `shift` is added to W[gaps, j]. `columns[0]` is K[j]/K_jj."""
    size, old = k.rows, k[j, j]
    along = splat(0.0)
    for n in range(len(gaps)):
        along += columns[0, gaps[n]] * shift[n]
    for i in range(size):
        value = columns[0, i] * (1.0 + old * along)
        for n in range(len(gaps)):
            value -= k[max(i, gaps[n]), min(i, gaps[n])] * shift[n]
        columns[1, i] = value
    columns[1, j] = 1.0
    new = old / (1.0 + old * along)
    for i in range(size):
        before, after = old * columns[0, i], new * columns[1, i]
        for m in range(i + 1):
            k[i, m] += after * columns[1, m] - before * columns[0, m]


@entry
def _sweep_gaps(
    matrices: Stack, inverses: Stack, graph: Input, tolerance: float, max_sweeps: int, out: Output
) -> None:
    """Each column solves a system of the nodes that its own is not joined to. Gives W."""
    size = len(graph)
    w, k, pivots = lane_matrix(size, size), lane_matrix(size, size), lane_matrix(1, size)
    columns, nodes = lane_matrix(2, size), np.empty((2, size), np.int64)
    for start in range(0, matrices[0], WIDTH):
        gather(matrices, start, w)
        gather(inverses, start, k)
        moving = splat(1.0) > 0.0
        for _ in range(max_sweeps):
            change = splat(0.0)
            for j in range(size):
                gaps = nodes[1, : size - 1 - _partition(graph, j, nodes[0], nodes[1])]
                if not len(gaps):
                    continue
                inverse = 1.0 / k[j, j]
                for i in range(size):
                    columns[0, i] = k[max(i, j), min(i, j)] * inverse
                system, shift = lane_matrix(len(gaps), len(gaps)), lane_matrix(1, len(gaps))
                for n in range(len(gaps)):
                    shift[n] = columns[0, gaps[n]]
                    for m in range(n + 1):
                        system[n, m] = (
                            k[gaps[n], gaps[m]] - k[j, j] * shift[n] * columns[0, gaps[m]]
                        )
                _solve(system, pivots, shift)
                for n in range(len(gaps)):
                    shift[n] = where(moving, shift[n], 0.0)
                    change = maximum(change, abs(shift[n]))
                    w[gaps[n], j] = w[j, gaps[n]] = w[j, gaps[n]] + shift[n]
                _update_inverse(k, j, gaps, shift, columns)
            moving &= change > tolerance
            if not any_lane(moving):
                break
        scatter(w, start, out)
