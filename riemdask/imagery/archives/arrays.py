"""Variables of zarr stores, NetCDF files and NumPy files."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr

from riemdask.arrays import Array
from riemdask.engine.block import as_float
from riemdask.engine.frame import nodata_of
from riemdask.engine.names import match_names
from riemdask.errors import InputError
from riemdask.imagery.archives.bands import is_class, is_extra, is_known, is_mask
from riemdask.imagery.archives.layers import File, Layer, Read, Scaling
from riemdask.imagery.archives.listing import NETCDF, suffix_of
from riemdask.imagery.archives.names import Name
from riemdask.imagery.archives.request import Request
from riemdask.imagery.grid import Grid, Window, grid_coords, grid_of
from riemdask.imagery.source import DIMS, Source, standard_names
from riemdask.imagery.stores import FORMAT, FORMAT_KEY
from riemdask.storage.locations import file_system, is_zarr, redacted


def holds_arrays(path: str) -> bool:
    return is_zarr(redacted(path)) or suffix_of(path) in (*NETCDF, ".npy")


@dataclass(frozen=True, eq=False)
class _Stack(File):
    """A stored array. Its planes count through the bands of each date in `times`."""

    array: Any
    dims: tuple[str, ...]
    times: slice

    def read(self, rows: slice, columns: slice) -> Array:
        """(time, band, y, x)."""
        spans = {"time": self.times, "band": slice(None), "y": rows, "x": columns}
        try:
            values = np.asarray(self.array[tuple(spans[dim] for dim in self.dims)])
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"Cannot decode {self.name} at row {rows.start}, column {columns.start}: "
                f"{redacted(error)}. The store is damaged; write it again."
            ) from error
        absent = tuple(dim for dim in DIMS if dim not in self.dims)
        values = values.reshape(values.shape + (1,) * len(absent))
        return values.transpose([(self.dims + absent).index(dim) for dim in DIMS])

    @contextmanager
    def open(self, kept: dict[Any, Array]) -> Iterator[Read]:
        def read(planes: list[int], window: Window, out: Array) -> None:
            if (self, window) not in kept:
                kept[self, window] = self.read(*window)
            values = kept[self, window]
            out[:] = values[np.divmod(planes, values.shape[1])]

        yield read


@dataclass(frozen=True)
class _Npy:
    """A memory map that is sent to workers without its values."""

    path: str

    def __getitem__(self, window: tuple[slice, ...]) -> Array:
        return np.array(np.load(self.path, mmap_mode="r")[window])


@dataclass(frozen=True)
class Variable:
    """An image in a store, with the dimensions y and x, and perhaps time and band."""

    labels: xr.DataArray
    file: _Stack
    ours: bool
    """Whether `write_cube` wrote it, and so has masked and scaled it."""

    @property
    def nodata(self) -> float:
        stated = np.ravel(self.labels.attrs.get("missing_value", math.nan))[0]
        return float(stated) if math.isnan(fill := nodata_of(self.labels)) else fill

    @property
    def scaling(self) -> Scaling:
        attrs = self.labels.attrs
        scale, offset = attrs.get("scale_factor", 1), attrs.get("add_offset", 0)
        return Scaling(float(scale), float(offset), "the variable's attributes") or Scaling()

    @property
    def provenance(self) -> dict[str, Any]:
        return dict(self.labels.attrs.get("provenance", {})) if self.ours else {}

    def along(self, dim: str) -> list[Any] | None:
        """The names or the dates along a dimension, which may be a scalar coordinate."""
        if dim not in self.labels.coords:
            return None
        values = np.ravel(self.labels[dim].values)
        if values.dtype.kind in "iuf":
            return None
        if dim == "band":
            return [x.decode() if isinstance(x, bytes) else str(x) for x in values]
        try:
            return [date.fromisoformat(str(time)[:10]) for time in values]
        except ValueError:
            return None


def variables_of(path: str) -> list[Variable]:
    """The images of a store. No pixel is read."""
    name = redacted(path)
    if is_zarr(name):
        file_system(path)  # Names the library that a remote store lacks.
    try:
        dataset = _dataset(path)
    except (OSError, ValueError, KeyError, EOFError) as error:
        raise InputError(
            f"Cannot open {name} as a zarr store that xarray wrote, a NetCDF or a NumPy file: "
            f"{redacted(error)}"
        ) from None
    if dataset.attrs.get(FORMAT_KEY, FORMAT) > FORMAT:
        raise InputError(f"{name} was written by a newer riemdask. Upgrade riemdask.")
    degrees = "EPSG:4326" if {"lon", "longitude"} & set(dataset.dims) else None
    dataset = standard_names(dataset.set_coords([k for k, v in dataset.items() if not v.ndim]))
    moments = [name for name, coord in dataset.coords.items() if coord.dtype.kind == "M"]
    if moments and "time" not in dataset.variables and not dataset[moments[0]].ndim:
        dataset = dataset.rename({moments[0]: "time"})
    images = [v for v in dataset.data_vars.values() if {"y", "x"} <= set(v.dims) <= set(DIMS)]
    if not images or not all(image.size for image in images):
        found = ", ".join(f"{v.name} {dict(v.sizes)}" for v in dataset.data_vars.values())
        raise InputError(
            f"{name} holds {found or 'nothing'}. Expected variables with the dimensions {DIMS}, of "
            "which time and band may be absent. Open it with xarray and pass such a DataArray."
        )
    return [Variable(v, _stack(path, v, degrees), FORMAT_KEY in dataset.attrs) for v in images]


def _dataset(path: str) -> xr.Dataset:
    raw: dict[str, Any] = {"chunks": None, "mask_and_scale": False, "decode_coords": "all"}
    if suffix_of(path) in NETCDF:
        return xr.open_dataset(path, engine="netcdf4", cache=False, **raw)
    if suffix_of(path) != ".npy":
        store: xr.Dataset = xr.open_zarr(path, consolidated=False, **raw)
        return store
    values = np.load(path, mmap_mode="r")
    if values.ndim not in (2, 3, 4) or values.dtype.kind not in "iufc":
        raise ValueError(f"it holds {values.dtype} of shape {values.shape}, which is no image")
    first, middle, last = (1, *values.shape)[-3:]
    bands_last = values.ndim > 2 and middle != last and (first == middle or last < first)
    dims = ("time", "y", "x", "band") if bands_last else DIMS
    return xr.Dataset({Path(path).stem: (dims[-values.ndim :], values)})


def _stack(path: str, image: xr.DataArray, default_crs: str | None) -> _Stack:
    dims, grid = tuple(map(str, image.dims)), grid_of(image)
    if {"y", "x"} <= set(image.coords):
        grid = Grid(grid.shape, grid.transform, grid.crs or image.rio.crs or default_crs)
    array: Any
    if suffix_of(path) == ".npy":
        array, chunks = _Npy(path), None
    elif suffix_of(path) in NETCDF:
        array, chunks = image.variable, image.encoding.get("chunksizes")
    else:
        array = zarr.open_array(path, path=str(image.name), mode="r")
        chunks = array.chunks
    block = (chunks[dims.index("y")], chunks[dims.index("x")]) if chunks else (1, grid.width)
    return _Stack(path, grid, image.dtype, block, array, dims, slice(None))


def array_layers(name: Name, variables: list[Variable], request: Request) -> list[Layer]:
    """The wanted dates of a store as layers. A variable without bands is a band itself."""
    layers = []
    series = any("time" in variable.labels.dims for variable in variables)
    for variable in variables:
        sizes = variable.labels.sizes
        days = variable.along("time") or [name.day if sizes.get("time", 1) == 1 else None]
        if len(days) < sizes.get("time", 1):
            raise InputError(f"The time of {variable.file.name} holds no dates. Give it some.")
        wanted = [n for n, day in enumerate(days) if request.wants(day)]
        if not wanted or (series and "time" not in sizes):
            continue
        file = replace(variable.file, times=slice(wanted[0], wanted[-1] + 1))
        own = str(variable.labels.name)
        by_path = len(variables) == 1 and name.band and (own == "Band1" or not is_known(own))
        bands = variable.along("band") or [None] * sizes.get("band", 0)
        alone = not bands
        bands = bands or [name.band if by_path else own]
        layers += [
            Layer(
                file,
                (n - wanted[0]) * len(bands) + place,
                f"{name.scene}#{n}",
                days[n],
                band,
                variable.nodata,
                variable.scaling,
                name.sensor,
                extra=alone and is_extra(band),
            )
            for n in wanted
            for place, band in enumerate(bands)
        ]
    return layers


def is_ready(variables: list[Variable], request: Request) -> bool:
    """Whether a store is the wanted cube already, and so can be read as it lies."""
    variable, *others = variables
    bands = variable.along("band") or []
    scaled = variable.scaling.restated(request.scale, request.offset)
    masked = request.finds_masks and not variable.ours and any(map(is_mask, bands))
    return not (
        others
        or masked
        or request.masks
        or (scaled and any(map(is_class, bands)))
        or request.has_dates
        or request.has_grid
        or request.aoi is not None
    )


@dataclass(eq=False)
class _Ready(Source):
    file: _Stack
    bands: list[int] | None
    scaling: Scaling
    stored_nodata: float
    shape: tuple[int, int, int, int]
    tile: tuple[int, ...] | None

    def __post_init__(self) -> None:
        self.block = self.file.block
        self.dtype = np.result_type(self.file.dtype, np.float32 if self.scaling else np.bool)
        self.nodata = math.nan if self.scaling else self.stored_nodata

    @property
    def paths(self) -> list[str]:
        return [self.file.path]

    def read(self, rows: slice, columns: slice) -> Array:
        values = self.file.read(rows, columns)
        if self.bands:
            values = values.take(self.bands, axis=1)
        if self.scaling:
            values = as_float(values, self.stored_nodata) * self.scaling.scale + self.scaling.offset
        return values


def open_ready(variable: Variable, request: Request) -> xr.DataArray:
    """The cube of a store that `is_ready`, with all its coordinates."""
    labels, file, bands = variable.labels, variable.file, request.bands
    coords: dict[str, Any] = {str(k): v.variable.load() for k, v in labels.coords.items()}
    if file.grid.crs:
        coords = {k: v for k, v in coords.items() if "crs_wkt" not in v.attrs}
        coords["spatial_ref"] = grid_coords(file.grid)["spatial_ref"]
    for dim in "time", "band":
        if dim not in labels.dims and dim in labels.coords:
            coords[dim] = coords[dim].set_dims(dim)
    dates, count, height, width = (labels.sizes.get(dim, 1) for dim in DIMS)
    places = None
    if bands and (present := variable.along("band")):
        places = match_names(bands, present, file.name)
    elif bands and len(bands) != count:
        raise InputError(f"{file.name} has {count} bands, but {len(bands)} names are given.")
    if bands:
        coords = {k: v for k, v in coords.items() if "band" not in v.dims}
        coords["band"], count = list(bands), len(bands)
    nodata = variable.nodata if request.nodata is None else float(request.nodata)
    scaling = variable.scaling.restated(request.scale, request.offset)
    shape = dates, count, height, width
    return _Ready(file, places, scaling, nodata, shape, request.tile).cube(coords)
