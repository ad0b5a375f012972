"""Stored pixels as lazy cubes, one task per tile."""

import itertools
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
from tenacity import retry, stop_after_attempt, wait_exponential

from riemdask.arrays import Array
from riemdask.engine.block import as_float
from riemdask.engine.frame import nodata_of
from riemdask.engine.planning import plan_tile, whole_items
from riemdask.errors import InputError

DIMS = ("time", "band", "y", "x")

_OTHER_NAMES = {
    "latitude": "y", "lat": "y", "longitude": "x", "lon": "x",
    "channel": "band", "bands": "band", "date": "time", "t": "time", "valid_time": "time",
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

    @property
    def paths(self) -> list[str]:
        """The files and stores that it reads."""
        return []

    @abstractmethod
    def read(self, rows: slice, columns: slice) -> Array:
        """All dates and bands of a window, (time, band, y, x)."""

    def lazy(self, *, stored: bool, margin: int = 0) -> da.Array:
        """The values as stored, or as floats with NaN where they are missing.

        With a `margin`, each tile of floats also holds that many pixels on each side.
        """
        pixel_bytes = self.shape[0] * self.shape[1] * self.dtype.itemsize
        tile = self.tile or plan_tile(self.shape[2:], self.block, pixel_bytes)
        chunks = da.core.normalize_chunks((-1, -1, *tile), self.shape)
        name = f"read-{uuid.uuid4().hex}"
        shared = dask.delayed(self, name=f"source-{name}", traverse=False)
        dtype = self.dtype if stored else np.result_type(self.dtype, np.float32)
        if not stored and not margin:
            _by_array_name[name] = self
        arguments = (shared, None, stored, None, margin, None, ArraySliceDep(chunks), "tbyx")
        return da.blockwise(
            _read,
            "tbyx",
            *arguments,
            name=name,
            meta=np.empty((0, 0, 0, 0), dtype),
            new_axes=dict(zip("tbyx", chunks, strict=True)),
            adjust_chunks=dict.fromkeys("yx", lambda size: size + 2 * margin),
            align_arrays=False,
        )

    def cube(self, coords: dict[str, Any]) -> xr.DataArray:
        """The lazy cube that users see."""
        cube = xr.DataArray(self.lazy(stored=False), dims=DIMS, coords=coords).rename("cube")
        if "spatial_ref" in coords:
            cube.encoding["grid_mapping"] = "spatial_ref"
        return cube


@retry(stop=stop_after_attempt(3), wait=wait_exponential(0.2), reraise=True)
def _read(source: Source, stored: bool, margin: int, window: tuple[slice, ...]) -> Array:
    spans, beyond = [], [(0, 0), (0, 0)]
    for span, size in zip(window[2:], source.shape[2:], strict=True):
        spans.append(slice(max(span.start - margin, 0), min(span.stop + margin, size)))
        beyond.append((max(margin - span.start, 0), max(span.stop + margin - size, 0)))
    values = source.read(*spans)
    values = values if stored else as_float(values, source.nodata)
    return np.pad(values, beyond, constant_values=np.nan) if np.any(beyond) else values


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
    cube = _standard(cube)
    data = cube.data
    if source := _source_of(cube):
        stored = cube.copy(data=source.lazy(stored=True))
        return stored if math.isnan(source.nodata) else stored.assign_attrs(nodata=source.nodata)
    if isinstance(data, da.Array):
        tiles = whole_items(data.transpose(2, 3, 0, 1), 2).chunks[:2]
        return cube.copy(data=data.rechunk((-1, -1, *tiles)))
    pixel_bytes = math.prod(data.shape[:2]) * data.dtype.itemsize
    tile = plan_tile(data.shape[2:], (1, data.shape[3]), pixel_bytes)
    return cube.copy(data=da.from_array(data, (-1, -1, *tile), name=False))


def padded_tiles(cube: xr.DataArray, margin: int) -> da.Array:
    """The tiles of `tiled` as floats, each with `margin` more pixels on every side."""
    if source := _source_of(_standard(cube)):
        return source.lazy(stored=False, margin=margin)
    cube = tiled(cube)
    dtype = np.result_type(cube.dtype, np.float32)
    tiles = cube.data.map_blocks(as_float, nodata_of(cube), dtype=dtype)
    for axis in (2, 3) if margin else ():
        # Unlike dask.array.overlap, this keeps tiles that are narrower than the margin.
        widths = [(margin, margin) if n == axis else (0, 0) for n in range(4)]
        padded = da.pad(tiles, widths, constant_values=np.nan)
        edges = itertools.pairwise(np.cumsum((0, *tiles.chunks[axis])).tolist())
        pieces = [padded[(slice(None),) * axis + (slice(a, b + 2 * margin),)] for a, b in edges]
        others = dict(enumerate(tiles.chunks))
        tiles = da.concatenate([piece.rechunk(others | {axis: -1}) for piece in pieces], axis)
    return tiles


def _standard(cube: xr.DataArray) -> xr.DataArray:
    if not isinstance(cube, xr.DataArray):
        raise InputError(f"Expected a cube from open_cube, not a {type(cube).__name__}.")
    cube = standard_names(cube)
    if set(cube.dims) | {"time"} != set(DIMS) or not cube.size:
        raise InputError(
            f"Expected a cube with the dimensions {DIMS}, none empty, not {dict(cube.sizes)}. "
            "Rename them, or add one with expand_dims."
        )
    return (cube if "time" in cube.dims else cube.expand_dims("time")).transpose(*DIMS)


def paths_of(cube: xr.DataArray) -> list[str]:
    """The files of a cube that is as `open_cube` gave it."""
    return source.paths if (source := _source_of(cube)) else []


def _source_of(cube: xr.DataArray) -> Source | None:
    if not isinstance(cube.data, da.Array) or not math.isnan(nodata_of(cube)):
        return None
    # A persisted cube keeps its name, but no longer depends on its source.
    name = cube.data.name
    return _by_array_name.get(name) if f"source-{name}" in cube.data.dask.layers else None
