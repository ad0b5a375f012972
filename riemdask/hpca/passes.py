"""What a fit takes from the subjects, in three passes. Each summary adds up over blocks."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from riemdask.arrays import Array
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.engine.reduction import merge

type Basis = Sequence[Array]
"""The components of one level, as columns: regional, of frequency, and of segment."""

_CACHED_VALUES = 2**17


def observed(values: Array) -> tuple[Array, Array, Array]:
    """The values with 0 where missing; which (subject, condition, segment) are whole, and torn."""
    finite = np.isfinite(values)
    if finite.all():
        whole = np.ones_like(finite[:, :, 0, 0])
        return values.astype(float, copy=False), whole, ~whole
    whole = finite.all(axis=(2, 3))
    torn = ~whole & ~np.isnan(values).all(axis=(2, 3))
    return np.where(whole[:, :, None, None], values, np.float64(0)), whole, torn


def by_group(
    subjects: Collection, summarize: Callable[[int, Block], Any], description: str
) -> list[Any]:
    """One pass: for each group, the sum of the summaries of a few of its subjects at a time."""
    sums = subjects.reduce(functools.partial(_by_group, summarize), description)
    return [sums[group] for group in sorted(sums)]


def _by_group(summarize: Callable[[int, Block], Any], block: Block) -> dict[int, Any]:
    step = max(1, _CACHED_VALUES // math.prod(block.values.shape[1:]))
    return {
        group: functools.reduce(
            merge, (summarize(group, own[n : n + step]) for n in range(0, len(own), step))
        )
        for group, own in block.split("group")
    }


def totals(_: int, block: Block) -> tuple[Any, ...]:
    """Pass 1: sums, sums of squares (condition, region), masks, and where data are torn."""
    values, whole, torn = observed(block.values)
    flat = values.reshape(*values.shape[:3], -1)
    faults = [
        (block.index[n], condition, segment, ~np.isfinite(block.values[n, condition, ..., segment]))
        for n, condition, segment in np.argwhere(torn)[:1]
    ]
    return values.sum(axis=0), np.vecdot(flat, flat).sum(axis=0), [whole], faults


def _residuals(values: Array, whole: Array, means: Array) -> Array:
    residuals: Array = values - means
    if not whole.all():
        residuals *= whole[:, :, None, None]
    return residuals


def _mean_over_conditions(values: Array, whole: Array) -> Array:
    mean: Array = values.sum(axis=1, keepdims=True)
    mean /= whole.sum(axis=1).clip(1)[:, None, None, None]
    return mean


def _marginal_products(residuals: Array) -> tuple[Array, ...]:
    """Of (..., region, frequency, segment): for each axis, the products summed over the others."""
    unfolded = (
        np.moveaxis(residuals, axis, 0).reshape(residuals.shape[axis], -1) for axis in (-3, -2, -1)
    )
    return tuple(rows @ rows.T for rows in unfolded)


def products(means: Array, group: int, block: Block) -> tuple[Any, ...]:
    """Pass 2: for each level, the marginal products of the residuals.

    Between subjects, they pair different conditions. Within them, they are of each condition's
    departure from the subject's mean.
    """
    values, whole, _ = observed(block.values)
    residuals = _residuals(values, whole, means[group])
    same = _marginal_products(residuals)
    if whole.shape[1] == 1:
        return (same,)
    crossed = tuple(map(np.subtract, _marginal_products(residuals.sum(axis=1)), same, strict=True))
    departures = _residuals(residuals, whole, _mean_over_conditions(residuals, whole))
    return crossed, _marginal_products(departures)


def contract(values: Array, basis: Basis) -> Array:
    """Multiply the last three axes by the three matrices of `basis`."""
    regional, first, second = basis
    *lead, _, rows, columns = values.shape
    reduced = regional.T @ values.reshape(*lead, len(regional), rows * columns)
    reduced = reduced.reshape(*lead, regional.shape[1], rows, columns)
    result: Array = first.T @ reduced @ second
    return result


def projections(
    values: Array, whole: Array, means: Array, bases: Sequence[Basis]
) -> tuple[Array, Array]:
    """Zᵀe as (subject, score), those of the subject before those of each condition; and ‖e‖²."""
    residuals = _residuals(values, whole, means)
    parts = [contract(residuals, basis) for basis in bases]
    parts[0] = parts[0].sum(axis=1)
    flat = residuals.reshape(len(values), -1)
    return np.hstack([part.reshape(len(values), -1) for part in parts]), np.vecdot(flat, flat)


def sketch(values: Array, whole: Array, projectors: Sequence[Array]) -> Array:
    """Each subject in spline coordinates: its mean over conditions, then each one's departure.

    Nothing here depends on the groups, so that their labels may be permuted. A departure is taken
    only from the conditions that share its segment, which removes the subject's own level.
    """
    if whole.shape[1] > 1:
        mean = _mean_over_conditions(values, whole)
        values = np.concatenate([mean, _residuals(values, whole, mean)], axis=1)
    result: Array = projectors[0].T @ values @ projectors[1]
    return result


def digests(
    means: Array,
    bases: Sequence[Sequence[Basis]],
    projectors: Sequence[Array],
    group: int,
    block: Block,
) -> tuple[list[Array], ...]:
    """Pass 3: the few numbers per subject that the likelihood and the tests need."""
    values, whole, _ = observed(block.values)
    inner, squares = projections(values, whole, means[group], bases[group])
    return [inner], [squares], [sketch(values, whole, projectors)]
