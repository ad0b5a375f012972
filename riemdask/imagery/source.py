"""Stored pixels as lazy cubes, one task per tile."""

import math
import uuid
import weakref
from abc import ABC, abstractmethod
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.layers import ArraySliceDep

from riemdask.arrays import Array
from riemdask.engine.block import as_float
from riemdask.engine.planning import plan_tile, whole_items
from riemdask.errors import InputError

DIMS = ("time", "band", "y", "x")

_OTHER_NAMES = {
    "latitude": "y", "lat": "y", "longitude": "x", "lon": "x",
    "channel": "band", "bands": "band", "date": "time",
}  # fmt: skip
_by_array_name: weakref.WeakValueDictionary[str, Source] = weakref.WeakValueDictionary()


class Source(ABC):
    """Something that reads windows of a cube in their stored dtype."""

    shape: tuple[int, int, int, int]
    dtype: np.dtype
    nodata: float
    block: tuple[int, int]
    """The height and width of what is decoded at a time."""
    tile: tuple[int, ...] | None = None
    """The height and width of a task's window, if the caller chose one."""

    @abstractmethod
    def read(self, rows: slice, columns: slice) -> Array:
        """All dates and bands of a window, (time, band, y, x)."""

    def lazy(self, *, stored: bool) -> da.Array:
        """The values as stored, or as floats with NaN where they are missing."""
        pixel_bytes = self.shape[0] * self.shape[1] * self.dtype.itemsize
        tile = self.tile or plan_tile(self.shape[2:], self.block, pixel_bytes)
        chunks = da.core.normalize_chunks((-1, -1, *tile), self.shape)
        name = f"read-{uuid.uuid4().hex}"
        shared = dask.delayed(self, name=f"source-{name}", traverse=False)
        dtype = self.dtype if stored else np.result_type(self.dtype, np.float32)
        if not stored:
            _by_array_name[name] = self
        arguments = (shared, None, stored, None, ArraySliceDep(chunks), "tbyx")
        return da.blockwise(
            _read,
            "tbyx",
            *arguments,
            name=name,
            meta=np.empty((0, 0, 0, 0), dtype),
            new_axes=dict(zip("tbyx", chunks, strict=True)),
            align_arrays=False,
        )

    def cube(self, coords: dict[str, Any]) -> xr.DataArray:
        """The lazy cube that users see."""
        cube = xr.DataArray(self.lazy(stored=False), dims=DIMS, coords=coords).rename("cube")
        if "spatial_ref" in coords:
            cube.encoding["grid_mapping"] = "spatial_ref"
        return cube


def _read(source: Source, stored: bool, window: tuple[slice, ...]) -> Array:
    values = source.read(*window[2:])
    return values if stored else as_float(values, source.nodata)


def standard_names[T: (xr.DataArray, xr.Dataset)](array: T) -> T:
    """With the dimensions called time, band, y and x, if they have other usual names."""
    return array.rename(
        {k: v for k, v in _OTHER_NAMES.items() if k in array.dims and v not in array.dims}
    )


def tiled(cube: xr.DataArray) -> xr.DataArray:
    """Any cube as a lazy (time, band, y, x) whose tiles hold all dates and bands.

    A cube that is still as `open_cube` gave it is read in its stored dtype, with the attribute
    `nodata`: the kernels mask as they read, which spares a copy of twice the size.
    """
    if not isinstance(cube, xr.DataArray):
        raise InputError(f"Expected a cube from open_cube, not a {type(cube).__name__}.")
    cube = standard_names(cube)
    if set(cube.dims) != set(DIMS) or not cube.size:
        raise InputError(
            f"Expected a cube with the dimensions {DIMS}, none empty, not {dict(cube.sizes)}. "
            "Rename them, or add one with expand_dims."
        )
    cube = cube.transpose(*DIMS)
    data = cube.data
    if not isinstance(data, da.Array):
        pixel_bytes = math.prod(data.shape[:2]) * data.dtype.itemsize
        tile = plan_tile(data.shape[2:], (1, data.shape[3]), pixel_bytes)
        return cube.copy(data=da.from_array(data, (-1, -1, *tile), name=False))
    # A persisted cube keeps its name, but no longer depends on its source.
    if (source := _by_array_name.get(data.name)) and f"source-{data.name}" in data.dask.layers:
        stored = cube.copy(data=source.lazy(stored=True))
        if "nodata" not in cube.attrs:
            return (
                stored if math.isnan(source.nodata) else stored.assign_attrs(nodata=source.nodata)
            )
    return cube.copy(
        data=data.rechunk((-1, -1, *whole_items(data.transpose(2, 3, 0, 1), 2).chunks[:2]))
    )
