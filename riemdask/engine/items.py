"""Give coordinates to plain arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from riemdask.arrays import AnyArray
from riemdask.errors import InputError

_DIMS = {2: ("feature",), 3: ("channel", "sample"), 4: ("frequency", "channel", "channel2")}


def as_items(
    array: AnyArray, *, channels: Sequence[str] | None = None, dates: Any = None, **coords: Any
) -> xr.DataArray:
    """Label a NumPy or Dask array of items, so that its coordinates travel through a pipeline.

    Parameters
    ----------
    array
        Signals (item, channel, sample) or matrices (item, p, p), as either of which the result
        serves; vectors (item, feature); or a filter bank (item, frequency, p, p).
    channels
        Names, by which models match channels.
    dates
        (sample,) or (item, sample).
    **coords
        One value per item, such as ``subject=subjects``.
    """
    if np.ndim(array) not in _DIMS:
        raise InputError(f"Expected 2 to 4 axes with the items first, not shape {np.shape(array)}.")
    dims = ("item", *_DIMS[np.ndim(array)])
    labels: dict[str, Any] = {name: ("item", np.asarray(values)) for name, values in coords.items()}
    if channels is not None:
        labels["channel"] = list(channels)
    try:
        if dates is not None:
            dates = np.asarray(dates, "datetime64[s]")
            labels["date"] = (("item", "sample")[-dates.ndim :], dates)
        return xr.DataArray(array, dims=dims, coords=labels)
    except ValueError as error:
        raise InputError(
            f"Cannot label an array {dims} of shape {np.shape(array)}: {error}. Give one value "
            "per item, one name per channel, and one date per sample."
        ) from None
