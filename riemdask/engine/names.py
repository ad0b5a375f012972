"""Match bands, channels and frequencies by name."""

from collections.abc import Hashable, Sequence
from typing import Any

import xarray as xr

from riemdask.errors import InputError


def names_of(array: xr.DataArray, dim: Hashable) -> list[str] | None:
    """The names along a dimension; None if it has no coordinate or only numbers."""
    if dim not in array.coords or array[dim].dtype.kind in "iuf":
        return None
    return [str(name) for name in array[dim].values]


def match_names(wanted: Sequence[str], present: Sequence[str], owner: str) -> list[int]:
    """Where each wanted band or channel is among those of `owner`. Case matters only in a tie."""
    folded = [name.strip().casefold() for name in present]
    places = [
        [n for n, name in enumerate(present) if name == target]
        or [n for n, name in enumerate(folded) if name == target.strip().casefold()]
        for target in wanted
    ]
    if missing := [name for name, found in zip(wanted, places, strict=True) if not found]:
        raise InputError(
            f"{owner} lacks {', '.join(missing)}; it has {', '.join(present)}. "
            "Supply what is missing, or work with the bands or channels that all inputs have."
        )
    if twice := [name for name, found in zip(wanted, places, strict=True) if len(found) > 1]:
        raise InputError(f"{owner} has {twice[0]} more than once. Give each its own name.")
    return [found[0] for found in places]


def frequencies_of(data: Any) -> list[Any] | None:
    """The names along the dimension `frequency` of matrices that have one."""
    if not (isinstance(data, xr.DataArray) and "frequency" in data.dims and data.ndim > 2):
        return None
    names: list[Any] = data["frequency"].to_numpy().tolist()
    return names


def with_frequencies(data: Any, wanted: Sequence[Any] | None) -> Any:
    """The matrices of the wanted frequencies, in their order, and one status for all of them."""
    if not wanted:
        return data
    if not (present := frequencies_of(data)):
        raise InputError(
            "The model was fitted on a filter bank. Pass a DataArray with its 'frequency'."
        )
    if present != wanted:
        places = match_names([*map(str, wanted)], [*map(str, present)], "The filter bank")
        data = data.isel(frequency=places)
    if "status" in data.coords and "frequency" in data["status"].dims:
        data = data.assign_coords(status=data["status"].variable.max("frequency"))
    return data
