"""The nearest of several centres, exactly, without most of the distances."""

import itertools

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.space import Space, Stack
from riemdask.points import map_parts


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
    rows, first = np.arange(len(table)), table.argmin(axis=1)
    best = _measure(space, points, centres, rows, first) + offsets[first]
    table[rows, first] = np.inf
    close, rivals = np.divmod(np.flatnonzero(table <= best[:, None]), len(centres))
    table[rows, first] = best
    table[close, rivals] = _measure(space, points, centres, close, rivals) + offsets[rivals]
    return table


def _measure(space: Space, points: Stack, centres: Stack, rows: Array, columns: Array) -> Array:
    """The divergence of each listed point from its listed centre."""
    order = np.argsort(columns.astype(np.uint16), kind="stable")
    ends = np.bincount(columns).cumsum().tolist()
    ordered = map_parts(lambda part: part.take(rows[order], axis=0), points)
    divergences = np.empty(len(rows))
    for k, (start, end) in enumerate(itertools.pairwise([0, *ends])):
        if end > start:
            divergences[order[start:end]] = space.divergence(ordered[start:end], centres[k])
    return divergences
