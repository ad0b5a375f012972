"""Bring any input to the axes (subject, condition, region, frequency, segment), and back."""

from dataclasses import dataclass
from typing import Any, Self

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from riemdask.arrays import AnyArray, Array
from riemdask.engine.frame import Frame
from riemdask.errors import InputError, require
from riemdask.storage.cells import are_blank

FEWEST_POINTS, MOST_POINTS = 4, 5000
MOST_LABELS = 512

_FUNCTIONAL = ("frequency", "time", "segment")
_RECIPE = ("relative_power", "smoothing_bins")
_PLAIN = {
    3: ("subject", "region", "frequency"),
    4: ("subject", "region", "frequency", "segment"),
    5: ("subject", "condition", "region", "frequency", "segment"),
}
_EXPECTED = (
    "Expected real numbers with the dimensions (subject, [condition,] region, frequency[, "
    "segment]), where time may stand for either of the last two"
)


def labelled(power: AnyArray) -> xr.DataArray:
    """The input with its dimensions named and in order."""
    if not isinstance(power, xr.DataArray):
        values = power if isinstance(power, da.Array) else np.asanyarray(power)
        require(values.ndim in _PLAIN, f"{_EXPECTED}, not shape {values.shape}.")
        power = xr.DataArray(values, dims=_PLAIN[values.ndim])
    order = [dim for dim in ("subject", "condition", "region", *_FUNCTIONAL) if dim in power.dims]
    require(
        len(order) == power.ndim
        and {"subject", "region"} <= set(order)
        and len(set(order) & set(_FUNCTIONAL)) in (1, 2)
        and power.dtype.kind in "iuf",
        f"{_EXPECTED}, not {power.dtype} with {power.dims}. Rename them with its rename method.",
    )
    ordered: xr.DataArray = power.transpose(*order)
    return ordered


def groups_of(power: xr.DataArray, groups: Any) -> Array:
    """Each subject's group, from an array or the name of a coordinate."""
    own = tuple(map(str, power.dims[1:]))
    labels = Frame(power.data, own, 1, power).per_item(groups, "groups")
    if (blank := are_blank(labels)).any():
        raise InputError(
            f"Subject {power['subject'].values[blank.argmax()]} has no group. Give it one, or "
            "leave it out."
        )
    return np.array(labels.tolist())


def places_of(wanted: Any, present: Any, kind: str, owner: str = "The model") -> list[int]:
    """Where each of the `wanted` names is, or all if None. Numbers match their text."""
    names = list(map(str, present))
    asked = names if wanted is None else list(dict.fromkeys(map(str, np.atleast_1d(wanted))))
    require(len(asked) > 0, f"Choose at least one {kind}.")
    for name in asked:
        if names.count(name) != 1:
            problem = "more than one" if name in names else "no"
            raise InputError(f"{owner} has {problem} {kind} {name}; it has {', '.join(names)}.")
    return [names.index(name) for name in asked]


@dataclass(frozen=True)
class Layout:
    """The dimensions of one subject, in order, with their coordinates."""

    coords: dict[str, Array]
    units: dict[str, str]
    recipe: dict[str, int]
    """The settings of `log_power` that no coordinate shows."""

    @classmethod
    def of(cls, power: xr.DataArray) -> Self:
        own = {str(dim): power[dim] for dim in power.dims[1:]}
        layout = cls(
            {dim: np.array(coord.values.tolist()) for dim, coord in own.items()},
            {dim: str(coord.units) for dim, coord in own.items() if "units" in coord.attrs},
            {name: int(power.attrs[name]) for name in _RECIPE if name in power.attrs},
        )
        for dim, values in layout.coords.items():
            if dim not in _FUNCTIONAL:
                require(
                    1 <= len(set(values)) == len(values) <= MOST_LABELS,
                    f"Give 1 to {MOST_LABELS} {dim}s, each with its own name.",
                )
                continue
            require(
                FEWEST_POINTS <= len(values) <= MOST_POINTS,
                f"The dimension {dim} has {len(values):,} points, and the model takes "
                f"{FEWEST_POINTS} to {MOST_POINTS:,}. Choose another grid, or average over it.",
            )
            require(
                power[dim].dtype.kind in "iuf"
                and np.isfinite(values).all()
                and (np.diff(values) > 0).all(),
                f"The coordinate {dim} must hold increasing numbers, such as hertz or seconds. "
                "Assign those, or sort it with the sortby method.",
            )
        require(
            power.sizes.get("condition") != 1,
            "There is one condition only. Drop the dimension with squeeze('condition').",
        )
        return layout

    @property
    def is_multilevel(self) -> bool:
        return "condition" in self.coords

    @property
    def levels(self) -> list[str]:
        return ["between", "within"] if self.is_multilevel else ["between"]

    @property
    def functional(self) -> list[str]:
        """The names of the one or two smooth axes."""
        return [dim for dim in self.coords if dim in _FUNCTIONAL]

    @property
    def axes(self) -> list[str]:
        """The names of the axes that have components."""
        return ["region", *self.functional]

    @property
    def grids(self) -> tuple[Array, Array]:
        first, *second = (self.coords[dim].astype(float) for dim in self.functional)
        return first, second[0] if second else np.zeros(1)

    @property
    def shape(self) -> tuple[int, ...]:
        """(condition, region, frequency, segment), with 1 for those that are absent."""
        conditions = len(self.coords.get("condition", [0]))
        return conditions, len(self.coords["region"]), *map(len, self.grids)

    def values(self, power: xr.DataArray) -> AnyArray:
        """The numbers on all five axes."""
        return power.data.reshape(len(power), *self.shape)

    def label(self, values: AnyArray, dims: list[str], **outer: Any) -> xr.DataArray:
        """Values on the `outer` axes and those of `dims` that the model has."""
        coords = outer | {dim: self.coords[dim] for dim in dims if dim in self.coords}
        units = {dim: {"units": unit} for dim, unit in self.units.items()}
        axes = {dim: (dim, points, units.get(dim)) for dim, points in coords.items()}
        shaped = values.reshape([len(points) for points in coords.values()])
        return xr.DataArray(shaped, axes, list(coords)).rename(None)  # Not as a Dask task is.

    def place(self, condition: int, segment: int | None = None) -> str:
        """For messages, such as " in condition rest at segment 4"."""
        text = f" in condition {self.coords['condition'][condition]}" if self.is_multilevel else ""
        if segment is not None and len(self.functional) == 2:
            text += f" at {self.functional[1]} {self.grids[1][segment]:g}"
        return text

    def conform(self, power: xr.DataArray, named: list[str]) -> xr.DataArray:
        """New subjects on these coordinates. They may lack conditions and segments.

        Dimensions that are not `named`, here or in the input, go by position.
        """
        require(
            list(power.dims[1:]) == list(self.coords),
            f"The model was fitted on (subject, {', '.join(self.coords)}), not {power.dims}.",
        )
        for name, value in self.recipe.items():
            require(
                power.attrs.get(name, value) == value,
                f"The input has {name} = {power.attrs.get(name)}, and the model {value}. Call "
                "log_power as for the fit.",
            )
        for dim, wanted in self.coords.items():
            if dim not in named or dim not in power.coords:
                require(
                    power.sizes[dim] == len(wanted),
                    f"The input has {power.sizes[dim]} values of {dim}, the model {len(wanted)}.",
                )
            elif dim == "region":
                places = places_of(wanted, power[dim].values, dim, "The input")
                power = power if places == list(range(power.sizes[dim])) else power[{dim: places}]
            else:
                power = self._on_grid(power, dim)
        return power.assign_coords(self.coords)

    def _on_grid(self, power: xr.DataArray, dim: str) -> xr.DataArray:
        wanted, given = self.coords[dim], power[dim].values
        near = {}
        if dim != "condition":
            near = {"method": "nearest", "tolerance": 1e-3 * np.diff(wanted).min()}
        places = pd.Index(wanted).get_indexer(given, **near)
        if (places < 0).any():
            raise InputError(
                f"The model has no {dim} {given[places.argmin()]}; it has {len(wanted)}, from "
                f"{wanted[0]} to {wanted[-1]}. Select those, or fit it again."
            )
        require(len(set(places)) == len(places), f"The input has a {dim} more than once.")
        require(
            dim != self.functional[0] or len(places) == len(wanted),
            f"The input has {len(places)} values of {dim}, and the model needs all {len(wanted)}.",
        )
        if np.array_equal(places, np.arange(len(wanted))):
            return power
        return power.assign_coords({dim: wanted[places]}).reindex({dim: wanted})
