"""Distances between points on any space."""

from dataclasses import replace
from functools import partial

import numpy as np

from riemdask.arrays import AnyArray
from riemdask.engine.block import Block
from riemdask.engine.frame import Frame
from riemdask.errors import InputError
from riemdask.geometry.metrics import space_of
from riemdask.geometry.space import Point, Space, Stack, are_finite
from riemdask.points import Points, assemble, in_double, map_parts, parts_of
from riemdask.stats.screening import flag_failures, frame_of, screen


def distance(
    points: AnyArray | Points,
    other: AnyArray | Points,
    metric: str | Space = "auto",
    *,
    squared: bool = False,
) -> AnyArray:
    """The distance from each point to one other point, or to its own other point.

    For ``"riemann"``, d(X, M) = ‖log(M^−½ X M^−½)‖_F. A bad point gets NaN, with a warning.

    Parameters
    ----------
    points
        Matrices (..., p, p), or points of the `metric`'s space.
    other
        One point (p, p), or one per item (..., p, p).
    metric
        The name of a metric, or a `Space`. ``"auto"`` is ``"riemann"`` for matrices, and their own
        space for the points of `NCMSG`, `Gaussian` and `HeteroscedasticPCA`.
    squared
        Return the square.

    Returns
    -------
    Shape (...), in the kind of `points`, lazy if they are.
    """
    space = space_of(metric, points)
    frame, others = frame_of(points, space), frame_of(other, space)
    if not frame.shape and others.shape:
        frame, others = others, frame
    frame = frame.matched(others.channels, others.width)
    if not others.shape:
        items = frame.collect().map(partial(_to_one, space, fixed_points(others, space)[0]))
    else:
        parts = parts_of(others.values)
        if others.labelled is not None and set(others.item_dims) == set(frame.item_dims):
            parts = [others.labelled.transpose(*frame.item_dims, ...).data]
        if parts[0].shape[: others.item_ndim] != frame.shape:
            raise InputError(
                f"Cannot pair items of shape {frame.shape} with {others.shape}. Pass one other "
                "point or one per item; for all pairs, use pairwise_distances."
            )
        columns = {f"other{n}": part for n, part in enumerate(parts)}
        items = frame.collect(**columns).map(partial(_to_own, space))
    return frame.wrap(items.map(partial(_as_asked, space, squared)).result())


def pairwise_distances(
    points: AnyArray | Points,
    others: AnyArray | Points | None = None,
    metric: str | Space = "auto",
    *,
    squared: bool = False,
) -> AnyArray:
    """The distance from each point (..., p, p) to each of m `others`, by default the same points.

    The `others` are read into memory. The result (..., other) is computed block by block, and is
    lazy if `points` are. A bad point gets NaN. `metric` and `squared` are as in `distance`.
    """
    space = space_of(metric, points)
    frame = frame_of(points, space)
    second = frame if others is None else frame_of(others, space)
    frame = frame.matched(second.channels, second.width)
    step = partial(_to_many, space, _in_memory(second), others is None)
    items = frame.collect().map(step).map(partial(_as_asked, space, squared))
    return frame.wrap(items.result(), ("other",))


def to_each(space: Space, others: Stack, squared: bool, block: Block) -> Block:
    """The distances (item, other) to good points."""
    return _as_asked(space, squared, _to_many(space, others, False, block))


def _to_many(space: Space, others: Stack, same: bool, block: Block) -> Block:
    good = space.contains(others)
    table = np.full((len(block), len(others)), np.nan)
    table[:, good] = space.divergences(block.values, in_double(others[good]))
    if same:
        table[np.arange(len(block)), block.index] = 0
    return screen(space, block).holding(table)


def _in_memory(frame: Frame) -> Stack:
    ndim = frame.item_ndim
    return map_parts(lambda part: np.array(part).reshape(-1, *part.shape[ndim:]), frame.values)


def fixed_points(frame: Frame, space: Space) -> Stack:
    """A few points that all blocks need: in memory, along one axis, and all in the space."""
    points = _in_memory(frame)
    if not (inside := space.contains(points)).all():
        bad = points[int(inside.argmin())]
        cause = space.explain(bad) if are_finite(bad[None])[0] else "it has missing values"
        raise InputError(f"Cannot measure distances to the other point: {cause}.")
    return in_double(points)


def _to_one(space: Space, other: Point, block: Block) -> Block:
    divergences = space.divergence(block.values, other)
    return flag_failures(space, block, np.isnan(divergences)).holding(divergences)


def _to_own(space: Space, block: Block) -> Block:
    others = assemble(block.values, list(block.columns.values()))
    divergences = space.paired_divergence(block.values, others)
    if np.isnan(divergences).any():
        block = flag_failures(space, block, ~space.contains(block.values))
        block = flag_failures(space, replace(block, values=others), np.isnan(divergences))
    return block.holding(divergences)


def _as_asked(space: Space, squared: bool, block: Block) -> Block:
    """From divergences to distances or their squares."""
    if squared == space.has_distance:
        return block
    return block.holding(block.values**2 if squared else np.sqrt(block.values))
