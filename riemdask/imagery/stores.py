"""Cubes in zarr stores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
import zarr
from dask.layers import ArraySliceDep
from zarr.codecs import BloscCodec

from riemdask.arrays import Array
from riemdask.engine.block import as_float
from riemdask.engine.execution import Window, stream
from riemdask.engine.frame import match_names, names_of, nodata_of
from riemdask.errors import InputError
from riemdask.imagery.grid import grid_coords, grid_of
from riemdask.imagery.source import DIMS, Source, standard_names, tiled
from riemdask.storage.atomic import Location, redacted, staged

FORMAT = 1
_FORMAT_KEY = "riemdask_cube_format"
_CHUNK_BYTES = 24 * 2**20


@dataclass(eq=False)
class _Store(Source):
    array: Any
    dims: tuple[str, ...]
    name: str
    bands: list[int] | None
    scaling: tuple[float, float, float] | None
    """The stored nodata, the scale and the offset."""
    shape: tuple[int, int, int, int]
    dtype: np.dtype
    nodata: float
    block: tuple[int, int]
    tile: tuple[int, ...] | None

    def read(self, rows: slice, columns: slice) -> Array:
        window = tuple({"y": rows, "x": columns}.get(dim, slice(None)) for dim in self.dims)
        try:
            values: Array = self.array[window]
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"Cannot decode {self.name} at row {rows.start}, column {columns.start}: {error}. "
                "The store is damaged; write it again."
            ) from error
        absent = tuple(dim for dim in DIMS if dim not in self.dims)
        values = values.reshape(values.shape + (1,) * len(absent))
        values = values.transpose([(self.dims + absent).index(dim) for dim in DIMS])
        if self.bands:
            values = values.take(self.bands, axis=1)
        if self.scaling:
            nodata, scale, offset = self.scaling
            values = as_float(values, nodata) * scale + offset
        return values


def open_store(
    location: str, bands: Sequence[str] | None, nodata: float | None, tile: tuple[int, ...] | None
) -> xr.DataArray:
    """See `open_cube`."""
    name = redacted(location)
    try:
        dataset = xr.open_zarr(
            location, chunks=None, consolidated=False, mask_and_scale=False, decode_coords="all"
        )
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"Cannot open {name} as a zarr store that xarray wrote: {redacted(error)}"
        ) from None
    if dataset.attrs.get(_FORMAT_KEY, FORMAT) > FORMAT:
        raise InputError(f"{name} was written by a newer riemdask. Upgrade riemdask.")
    dataset = standard_names(dataset.set_coords([k for k, v in dataset.items() if not v.ndim]))
    variables = list(dataset.data_vars.values())
    if len(variables) != 1 or not {"y", "x"} <= set(variables[0].dims) <= set(DIMS):
        found = ", ".join(f"{v.name} {v.dims}" for v in variables) or "nothing"
        raise InputError(
            f"{name} holds {found}. Expected one variable with the dimensions {DIMS}. "
            "Open it with xarray and pass that DataArray; to_dataarray('band') stacks variables."
        )
    (variable,) = variables
    array = zarr.open_array(location, path=str(variable.name), mode="r")
    coords: dict[str, Any] = {str(k): v.variable.load() for k, v in variable.coords.items()}
    if "x" in coords and "y" in coords and (grid := grid_of(variable)).crs:
        coords = {k: v for k, v in coords.items() if "crs_wkt" not in v.attrs}
        coords["spatial_ref"] = grid_coords(grid)["spatial_ref"]

    sizes = {dim: variable.sizes.get(dim, 1) for dim in DIMS}
    places = None
    if bands and (present := names_of(variable, "band")):
        places = match_names(bands, present, name)
    elif bands and len(bands) != sizes["band"]:
        raise InputError(f"{name} has {sizes['band']} bands, but {len(bands)} names are given.")
    if bands:
        coords = {k: v for k, v in coords.items() if "band" not in v.dims} | {"band": list(bands)}
        sizes["band"] = len(bands)
    for dim in "time", "band":
        if dim not in variable.dims and dim in variable.coords:
            coords[dim] = variable[dim].values[None]

    fill = nodata_of(variable) if nodata is None else float(nodata)
    scale, offset = variable.attrs.get("scale_factor", 1), variable.attrs.get("add_offset", 0)
    scaling = (fill, float(scale), float(offset)) if (scale, offset) != (1, 0) else None
    dtype = np.result_type(array.dtype, np.float32) if scaling else array.dtype
    dims = tuple(map(str, variable.dims))
    chunks = dict(zip(dims, array.chunks, strict=True))
    shape = (sizes["time"], sizes["band"], sizes["y"], sizes["x"])
    fill = math.nan if scaling else fill
    block = (chunks["y"], chunks["x"])
    return _Store(array, dims, name, places, scaling, shape, dtype, fill, block, tile).cube(coords)


def create_store(dataset: xr.Dataset, path: Path, zarr_format: int = 3) -> Any:
    """Write the coordinates and the metadata of lazy variables, and return the group to fill.

    Each variable's encoding gives its `chunks`, and its attribute `nodata` the fill value.
    """
    dataset = dataset.copy()
    for name, variable in dataset.variables.items():
        kept = {k: v for k, v in variable.encoding.items() if k in ("chunks", "compressors")}
        variable.encoding = kept if name in dataset.data_vars else {}
        if name in dataset.data_vars and "spatial_ref" in dataset.coords:
            variable.encoding["grid_mapping"] = "spatial_ref"
        if (nodata := variable.attrs.pop("nodata", None)) is not None:
            # Both, or a chunk that is all nodata, and so not stored, would read as zero.
            fill = variable.dtype.type(nodata)
            variable.encoding |= {"_FillValue": fill} | (
                {"fill_value": fill} if zarr_format == 3 else {}
            )
    text = {k: v.astype(object) for k, v in dataset.coords.items() if v.dtype.kind == "U"}
    options: dict[str, Any] = {
        "zarr_format": zarr_format,
        "consolidated": False,
        "safe_chunks": False,
    }
    dataset.assign_coords(text).to_zarr(path, compute=False, **options)
    return zarr.open_group(path, mode="r+")


def write_cube(cube: xr.DataArray, path: Location, *, overwrite: bool = False) -> None:
    """Store a cube as zarr, in chunks that hold all dates and bands of their pixels.

    That is the layout that maps are fastest from. Memory is one tile per thread. On a cluster, the
    workers must see `path`.
    """
    cube = tiled(cube)
    tile = cube.data.chunksize
    data = cube.data.rechunk(tile)
    variable = cube.copy(data=data).drop_attrs(deep=False)
    if not math.isnan(nodata := nodata_of(cube)):
        variable.attrs["nodata"] = nodata
    variable.encoding = {
        "chunks": _chunks_within(tile, data.shape, data.dtype.itemsize),
        "compressors": BloscCodec(cname="lz4", shuffle="shuffle"),
    }
    with staged(path, overwrite=overwrite) as draft:
        group = create_store(xr.Dataset({"cube": variable}, attrs={_FORMAT_KEY: FORMAT}), draft)
        written = da.blockwise(
            _write,
            "tbyx",
            *(group["cube"], None, data, "tbyx", ArraySliceDep(data.chunks), "tbyx"),
            meta=np.empty((0, 0, 0, 0), bool),
            align_arrays=False,
        )
        stream({"cube": written}, lambda *_: None, "ingesting")


def _write(array: Any, values: Array, window: Window) -> None:
    if not Path(array.store.root, "zarr.json").exists():
        raise InputError(f"A worker cannot see {array.store.root}. Write to a disk that all share.")
    array[window] = values


def _chunks_within(tile: Sequence[int], shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    """Smaller chunks that no two tiles share, so that each has one writer."""
    chunks = list(tile)
    while math.prod(chunks) * itemsize > _CHUNK_BYTES:
        free = [a for a in (2, 3) if chunks[a] > 1 and (chunks[a] % 2 == 0 or tile[a] == shape[a])]
        if not free:
            break
        axis = max(free, key=chunks.__getitem__)
        chunks[axis] = -(-chunks[axis] // 2)
    return tuple(chunks)
