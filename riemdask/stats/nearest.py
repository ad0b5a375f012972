"""The nearest of several centres, exactly, without most of the distances."""

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.space import Space, Stack


def pruned_divergences(space: Space, points: Stack, centres: Stack, offsets: Array) -> Array:
    """Divergences (n, k) plus `offsets` (k,). Each row's least is exact; others may be too low.

    The centre with the least lower bound is measured first. Only a centre whose bound is below
    that distance can then still win, and few are.
    """
    table = space.lower_bounds(points, centres)
    if table is None:
        exact: Array = space.divergences(points, centres) + offsets
        return exact
    table += offsets
    first = table.argmin(axis=1)
    wanted = first[:, None] == np.arange(len(centres))
    _measure(space, points, centres, offsets, wanted, table)
    best = np.take_along_axis(table, first[:, None], axis=1)
    _measure(space, points, centres, offsets, (table <= best) & ~wanted, table)
    return table


def _measure(
    space: Space, points: Stack, centres: Stack, offsets: Array, wanted: Array, table: Array
) -> None:
    for k in np.flatnonzero(wanted.any(axis=0)).tolist():
        rows = np.flatnonzero(wanted[:, k])
        table[rows, k] = space.divergence(points[rows], centres[k]) + offsets[k]
