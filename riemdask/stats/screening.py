"""Check input against a space: as a whole, and point by point."""

from typing import Any

import numpy as np

from riemdask.arrays import Array
from riemdask.engine.block import Block
from riemdask.engine.frame import Frame
from riemdask.errors import InputError
from riemdask.geometry.space import Space, are_finite
from riemdask.points import map_parts
from riemdask.status import Status


def frame_of(points: Any, space: Space) -> Frame:
    """The frame of points whose shape suits the space."""
    frame = Frame.of(points, space.dims)
    ndim = frame.item_ndim
    space.check(map_parts(lambda part: np.empty((0, *part.shape[ndim:]), part.dtype), frame.values))
    return frame


def have_nan(rows: Array) -> Array:
    """Whether each row holds a NaN. A product is far faster than NumPy's sum along a short axis."""
    failed: Array = np.isnan(rows @ np.ones(rows.shape[1]))
    return failed


def flag_failures(space: Space, block: Block, failed: Array) -> Block:
    """Give each point on which the space `failed` the status that says why."""
    if not np.count_nonzero(failed):
        return block
    block = block.flag(failed & ~are_finite(block.values), Status.NO_DATA)
    outside = failed & (block.status == 0)
    note = space.explain(block.values[int(outside.argmax())]) if outside.any() else ""
    return block.flag(outside, Status.INVALID_POINT, note)


def screen(space: Space, block: Block) -> Block:
    """Flag the points that are not in the space."""
    return flag_failures(space, block, ~space.contains(block.values))


def checked_weights(frame: Frame, weights: Any) -> Array | None:
    """One finite, non-negative weight per item; None stays None."""
    if weights is None:
        return None
    values = frame.per_item(weights, "weights").astype(float)
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise InputError("Weights must be finite, not negative, and not all zero.")
    return values


def measurements(frame: Frame, y: Any) -> Array:
    """One finite number per item."""
    if y is None:
        raise InputError("A target is needed: call fit(X, y).")
    given = frame.per_item(y, "targets")
    try:
        values = given.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The targets must be numbers ({error}). Or use a classifier.") from None
    if missing := np.count_nonzero(~np.isfinite(values)):
        raise InputError(f"{missing:,} of the targets are missing. Drop those items.")
    return values


def usable(block: Block) -> Block:
    """The items that count in a fit: good, and of some weight."""
    good = block.good()
    return good if "weight" not in good.columns or good.weights.all() else good[good.weights > 0]


def encode(values: Array, what: str) -> tuple[Array, Array]:
    """The distinct labels in order, and each item's place among them."""
    flat = values.ravel()
    missing = flat != flat  # NaN and NaT
    if values.dtype.kind == "O":
        missing |= np.equal(flat, np.array(None))
    if missing.any():
        raise InputError(f"{missing.sum():,} of the {what} are missing. Drop those items.")
    if values.dtype.kind in "OT":
        flat = np.array(flat.tolist())
    distinct, codes = np.unique(flat, return_inverse=True)
    return distinct, codes.reshape(values.shape)
