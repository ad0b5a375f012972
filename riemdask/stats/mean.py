"""The centre of mass of points on any space."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from riemdask.arrays import AnyArray, Array
from riemdask.engine.frame import Frame
from riemdask.errors import InputError
from riemdask.geometry.metrics import space_of
from riemdask.geometry.space import Space
from riemdask.points import Points, stack
from riemdask.stats.centres import MAX_PASSES, TOLERANCE, Centre, group_centres
from riemdask.stats.screening import checked_weights, encode, frame_of


def mean(
    points: AnyArray | Points,
    metric: str | Space = "auto",
    *,
    weights: Any = None,
    groups: Any = None,
    tolerance: float = TOLERANCE,
    max_iter: int = MAX_PASSES,
    diagnostics: bool = False,
) -> Any:
    """The centre of mass, argmin_M ∑ w_i d²(X_i, M) (Fréchet 1948; Karcher 1977).

    It is computed at once, also from lazy input, which is read once and need not fit in memory.
    Bad points are left out, with a warning.

    Parameters
    ----------
    points
        Matrices (..., p, p), or points of the `metric`'s space. All item axes are averaged.
    metric
        The name of a metric, or a `Space`. ``"auto"`` is ``"riemann"`` for matrices, and their own
        space for the points of `NCMSG`, `Gaussian` and `HeteroscedasticPCA`.
    weights, groups
        One value per item, or the name of a coordinate. All groups share each pass.
    tolerance
        The gradient norm at which to stop.
    max_iter
        The most readings of the points. A `ConvergenceWarning` tells if they did not suffice.
    diagnostics
        Return a `Centre`, with the dispersion, the passes, the gradient norm and the reason for
        stopping; with `groups`, a dictionary of them.

    Returns
    -------
    The point (p, p), in memory; with `groups`, (group, p, p) in sorted order. A DataArray gives a
    DataArray.
    """
    space = space_of(metric, points)
    frame = frame_of(points, space)
    names, codes = (
        (None, None) if groups is None else encode(frame.per_item(groups, "groups"), "groups")
    )
    items = frame.collect(weight=checked_weights(frame, weights), group=codes)
    found = group_centres(items, space, tolerance, max_iter)
    centres = in_order(found, [0] if names is None else names, "group")
    if diagnostics:
        labelled = [replace(centre, point=_label(frame, centre.point)) for centre in centres]
        return labelled[0] if names is None else dict(zip(names.tolist(), labelled, strict=True))
    if names is None:
        return _label(frame, centres[0].point)
    dim = groups if isinstance(groups, str) else getattr(groups, "name", None) or "group"
    return _label(frame, stack([centre.point for centre in centres]), {dim: names})


def in_order(centres: dict[int, Centre], names: Array | list[Any], kind: str) -> list[Centre]:
    """The centre of every group, or an error that names one without."""
    for code, name in enumerate(np.asarray(names).tolist()):
        if code not in centres:
            raise InputError(
                f"The {kind} {name!r} has no usable item: all are bad or have weight 0. "
                "Drop it, or add items."
            )
    return [centres[code] for code in range(len(names))]


def _label(frame: Frame, point: Any, groups: dict[str, Array] | None = None) -> Any:
    if frame.labelled is None:
        return point
    channels = {dim: frame.channels for dim in frame.dims if frame.channels and "channel" in dim}
    coords: dict[str, Any] = (groups or {}) | channels
    return xr.DataArray(point, dims=(*(groups or ()), *frame.dims), coords=coords)
