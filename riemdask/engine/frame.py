"""Take NumPy, Dask, xarray or `Points` apart for the engine, and give results back in kind."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import dask.array as da
import numpy as np
import xarray as xr

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.engine.names import match_names, names_of
from riemdask.errors import InputError
from riemdask.points import Points, parts_of

SIGNALS = ("channel", "sample")
"""The axes of an item that is still a signal."""

_SYNONYMS = {"channel": ("channel", "band"), "sample": ("sample", "time")}


def nodata_of(array: xr.DataArray) -> float:
    """The value that stands for missing, besides NaN, as the array's dtype holds it."""
    nodata = array.attrs.get("nodata", array.attrs.get("_FillValue"))
    if nodata is None:
        return math.nan
    with np.errstate(over="ignore"):
        return float(array.dtype.type(nodata).real if array.dtype.kind in "fc" else nodata)


@dataclass(frozen=True)
class Frame:
    """An input with its item axes first, and what its results must carry."""

    values: Any
    dims: tuple[str, ...]
    """What the axes of one item mean."""
    item_ndim: int
    labelled: xr.DataArray | None = None
    channels: list[str] | None = None
    order: tuple[int, ...] | None = None
    """The channels to take from `values`."""

    @classmethod
    def of(cls, data: Any, dims: tuple[str, ...]) -> Self:
        """`dims` names the axes of one item: the last ones, unless xarray has them by name."""
        if isinstance(data, Points):
            if dims:
                raise InputError(
                    f"Expected arrays (..., {', '.join(dims)}), not Points with the parts "
                    f"{', '.join(data.parts)}. Pass one part, or choose a metric that suits them."
                )
            return cls(data, dims, data.item_ndim)
        if not dims:
            raise InputError(f"This space takes Points, not a {type(data).__name__}.")
        labelled = channels = None
        if isinstance(data, xr.DataArray) and data.ndim >= len(dims):
            own = _own_dims(data, dims)
            labelled = data if data.dims[-len(own) :] == own else data.transpose(..., *own)
            channels = names_of(labelled, own[0]) if dims[0] == "channel" else None
            data = labelled.data
        elif isinstance(data, np.ma.MaskedArray):
            data = np.ma.filled(data.astype(np.result_type(data, np.float32)), np.nan)
        elif not isinstance(data, da.Array):
            data = np.asarray(data)
        if data.ndim < len(dims) or data.dtype.kind not in "biufc" or 0 in data.shape[-len(dims) :]:
            raise InputError(
                f"Expected numbers of shape (..., {', '.join(dims)}), "
                f"not {data.dtype} of shape {data.shape}."
            )
        return cls(data, dims, data.ndim - len(dims), labelled, channels)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the item axes."""
        return tuple(parts_of(self.values)[0].shape[: self.item_ndim])

    @property
    def item_dims(self) -> tuple[Hashable, ...]:
        if self.labelled is None:
            return self.values.dims if isinstance(self.values, Points) else ()
        return self.labelled.dims[: self.item_ndim]

    @property
    def width(self) -> int:
        """The number of channels or features."""
        if self.order is not None:
            return len(self.order)
        return math.prod(parts_of(self.values)[0].shape[self.item_ndim :][:1])

    @property
    def coords(self) -> Mapping[Any, Any]:
        """The coordinates of the item axes."""
        if self.labelled is None:
            return self.values.coords if isinstance(self.values, Points) else {}
        own = set(self.labelled.dims[self.item_ndim :])
        coords = self.labelled.coords.variables
        return {name: coord for name, coord in coords.items() if own.isdisjoint(coord.dims)}

    @property
    def dates(self) -> Array | None:
        """The dates of signals: (time,) if all share them, else (*items, time)."""
        if self.labelled is None or self.dims[:2] != SIGNALS:
            return None
        time = self.labelled.dims[self.item_ndim + 1]
        for name in "date", time:
            coord = self.labelled.coords.get(name)
            if coord is not None and time in coord.dims and coord.dtype.kind in "MOUT":
                axes = dict(zip(self.item_dims, self.shape, strict=True)) if coord.ndim > 1 else {}
                dates = coord.variable.set_dims({**axes, time: coord.sizes[time]}).values
                try:
                    return np.asarray(dates, "datetime64[s]")
                except ValueError as error:
                    raise InputError(f"The coordinate {name!r} must hold dates: {error}") from None
        return None

    def per_item(self, values: Any, what: str) -> Array:
        """One value per item, in memory, from an array or the name of a coordinate."""
        if isinstance(values, str):
            if values not in self.coords:
                have = ", ".join(map(str, self.coords)) or "none"
                raise InputError(
                    f"The items have no coordinate {values!r} for the {what} (they have: {have}). "
                    f"Attach it with riemdask.as_items(array, {values}=...)."
                )
            values = self.coords[values]
        array = np.asarray(self._on_items(values))
        if array.shape != self.shape:
            raise InputError(
                f"The {what} have shape {array.shape}, but the items {self.shape}. "
                "Give one per item."
            )
        return array

    def _on_items(self, values: Any) -> Any:
        """Values with named dimensions, spread over all item axes; lazy if they are."""
        named = isinstance(values, xr.DataArray | xr.Variable)
        has_dims = len(self.item_dims) == len(self.shape)
        if not (named and has_dims and set(values.dims) <= set(self.item_dims)):
            return values
        sizes = dict(zip(self.item_dims, self.shape, strict=True))
        variable: Any = xr.Variable(values.dims, values.data)
        return variable.set_dims(sizes | dict(values.sizes)).data

    def matched(self, channels: Sequence[str] | None, width: int, owner: str = "The input") -> Self:
        """The input with the `channels` of a model, by name if both have names."""
        if channels is not None and self.channels is not None:
            if list(channels) == self.channels:
                return self
            order = match_names(channels, self.channels, owner)
            return replace(self, channels=list(channels), order=tuple(order))
        if self.width != width:
            raise InputError(
                f"{owner} has {self.width} bands, channels or features, but {width} are expected. "
                "Pass the same ones, in the same order."
            )
        return self

    def collect(self, **columns: AnyArray | None) -> Collection:
        """The items, with the `columns` that are not None."""
        given = {name: column for name, column in columns.items() if column is not None}
        status, dates, nodata = None, self.dates, math.nan
        if isinstance(self.values, Points):
            status = self.values.status
        elif self.labelled is not None:
            coord = self.labelled.coords.get("status")
            if (
                coord is not None
                and coord.dtype == np.uint8
                and set(coord.dims) <= {*self.item_dims}
            ):
                status = self._on_items(coord)
            if self.dims == SIGNALS:
                nodata = nodata_of(self.labelled)
        if dates is not None and dates.ndim > 1:
            given["date"], dates = dates, None
        items = self._source(status, given, dates, nodata)
        if self.order is None:
            return items
        return items.map(partial(_take_channels, self.order, "channel2" in self.dims))

    def _source(
        self, status: Any, columns: dict[str, Any], dates: Any, nodata: float
    ) -> Collection:
        return Collection.of(
            self.values, self.item_ndim, status=status, columns=columns, dates=dates, nodata=nodata
        )

    def wrap(
        self,
        result: tuple[Any, AnyArray],
        dims: tuple[str, ...] = (),
        coords: Mapping[str, Any] | None = None,
    ) -> Any:
        """A `Collection.result` in the kind of the input; `dims` and `coords` are one item's."""
        values, status = result
        if isinstance(values, Points):
            kept = {
                name: self._on_items(coord)
                for name, coord in self.coords.items()
                if name != "status" and np.ndim(coord)
            }
            return replace(values, status=status, coords=kept, dims=self.item_dims)
        if self.labelled is None and not self.item_dims:
            return values[()] if values.ndim == 0 and isinstance(values, np.ndarray) else values
        own = {name: coord for name, coord in (coords or {}).items() if coord is not None}
        shared = self.coords
        if self.labelled is None:
            shared = {name: self._labelled(name, coord) for name, coord in shared.items()}
        every = {**shared, "status": (self.item_dims, status), **own}
        # Without a name, a lazy result would take that of its tasks.
        return xr.DataArray(values, dims=(*self.item_dims, *dims), coords=every).rename(None)

    def _labelled(self, name: str, values: AnyArray) -> Any:
        """A coordinate of `Points`, which hold each on all item axes, as xarray wants it."""
        coord = xr.Variable(self.item_dims, values)
        if name not in self.item_dims or not values.size:
            return coord
        return coord[dict.fromkeys(set(self.item_dims) - {name}, 0)]


def _own_dims(data: xr.DataArray, dims: tuple[str, ...]) -> tuple[Hashable, ...]:
    found = [next((s for s in _SYNONYMS.get(dim, [dim]) if s in data.dims), None) for dim in dims]
    if None not in found:
        return tuple(found)
    if dims == SIGNALS:
        raise InputError(
            f"The array has the dimensions {data.dims}. Name the channels 'band' or 'channel' "
            "and the samples 'time' or 'sample', with its rename method."
        )
    return data.dims[-len(dims) :]


def _take_channels(order: tuple[int, ...], both_axes: bool, block: Block) -> Block:
    values = block.values[:, list(order)]
    return replace(block, values=values[:, :, list(order)] if both_axes else values)
