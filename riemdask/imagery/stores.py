"""Write cubes as zarr stores."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
import zarr
from dask.layers import ArraySliceDep
from zarr.codecs import BloscCodec

from riemdask.arrays import Array
from riemdask.engine.execution import Window, stream
from riemdask.engine.frame import nodata_of
from riemdask.errors import InputError
from riemdask.imagery.source import tiled
from riemdask.storage.atomic import Location, staged

FORMAT = 1
FORMAT_KEY = "riemdask_cube_format"
_CHUNK_BYTES = 24 * 2**20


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
    workers must see `path`. The attribute `provenance` is kept.
    """
    cube = tiled(cube)
    tile = cube.data.chunksize
    data = cube.data.rechunk(tile)
    variable = cube.copy(data=data).drop_attrs(deep=False)
    if "provenance" in cube.attrs:
        variable.attrs["provenance"] = cube.attrs["provenance"]
    if not math.isnan(nodata := nodata_of(cube)):
        variable.attrs["nodata"] = nodata
    variable.encoding = {
        "chunks": _chunks_within(tile, data.shape, data.dtype.itemsize),
        "compressors": BloscCodec(cname="lz4", shuffle="shuffle"),
    }
    with staged(path, overwrite=overwrite) as draft:
        group = create_store(xr.Dataset({"cube": variable}, attrs={FORMAT_KEY: FORMAT}), draft)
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
