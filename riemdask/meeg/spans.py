"""Runs of samples, as rows (first, past the last)."""

import numpy as np

from riemdask.arrays import Array


def stretches_between(gaps: Array, length: int) -> Array:
    """What is left of a signal without the gaps. A gap of no length cuts it."""
    gaps = gaps[np.argsort(gaps[:, 0])].clip(0, length)
    starts = np.concatenate([[0], np.maximum.accumulate(gaps[:, 1])])
    stops = np.concatenate([gaps[:, 0], [length]])
    return np.column_stack([starts, stops])[starts < stops]


def runs_of(marked: Array) -> Array:
    """The runs of True."""
    return np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)


def covered(spans: Array, runs: Array) -> Array:
    """How many samples of each span lie in the runs, which are in order and apart."""
    if not len(runs):
        return np.zeros(len(spans), np.int64)
    totals = np.cumsum(np.column_stack([np.zeros(len(runs)), np.diff(runs)]))
    counts: Array = np.diff(np.interp(spans, runs.ravel(), totals)).ravel().round().astype(np.int64)
    return counts


def inside(spans: Array, runs: Array) -> Array:
    """Whether each span lies within one of the runs, which are in order and apart."""
    stops = np.concatenate([[-1], runs[:, 1]])
    within: Array = spans[:, 1] <= stops[np.searchsorted(runs[:, 0], spans[:, 0], "right")]
    return within
