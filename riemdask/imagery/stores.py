"""Write cubes as zarr stores."""

import math
import operator
import uuid
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
import zarr
from dask.layers import ArraySliceDep
from zarr.codecs import BloscCodec

from riemdask.arrays import Array
from riemdask.engine.execution import Window
from riemdask.engine.frame import nodata_of
from riemdask.engine.tiles import Tiling
from riemdask.errors import InputError
from riemdask.imagery.source import tiled
from riemdask.storage.atomic import remote_draft, staged
from riemdask.storage.journal import open_journal
from riemdask.storage.locations import Location
from riemdask.storage.stamps import digest

FORMAT = 1
FORMAT_KEY = "riemdask_cube_format"
_CHUNK_BYTES = 24 * 2**20


def create_store(dataset: xr.Dataset, path: str, zarr_format: int = 3) -> Any:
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
    dataset.assign_coords(text).to_zarr(path, mode="w", compute=False, **options)
    return zarr.open_group(path, mode="r+")


def write_cube(
    cube: xr.DataArray, path: Location, *, overwrite: bool = False, resume: str | None = None
) -> None:
    """Store a cube as zarr, in chunks that hold all dates and bands of their pixels.

    That is the layout that maps are fastest from. Memory is one tile per thread. On a cluster, the
    workers must see `path`. The attribute `provenance` is kept. `resume` is as in `write_map`.
    """
    if Path(path).suffix.lower() in (".tif", ".tiff", ".nc"):
        raise InputError(
            f"A cube is a zarr store, not a {Path(path).suffix}. End its name in .zarr."
        )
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
    key = resume and digest(resume, data.chunks)
    with (
        staged(path, overwrite=overwrite, resume=key) as draft,
        open_journal(draft.with_name("tiles.sqlite")) as journal,
    ):
        store, finished = remote_draft(path, draft), journal.places()
        if not finished:
            create_store(xr.Dataset({"cube": variable}, attrs={FORMAT_KEY: FORMAT}), store)
        array = zarr.open_array(store, path="cube", mode="r+")
        shared = dask.delayed(partial(_write, store, array), name=f"store-{uuid.uuid4().hex}")
        written = da.blockwise(
            operator.call,
            "tbyx",
            *(shared, None, data, "tbyx", ArraySliceDep(data.chunks), "tbyx"),
            name=f"write-{uuid.uuid4().hex}",
            meta=np.empty((0, 0, 0, 0), bool),
            align_arrays=False,
        )
        Tiling({"": written}).stream(lambda at, *_: journal.add(at, {}), "ingesting", finished)


def _write(store: str, array: Any, values: Array, window: Window) -> None:
    if "://" not in store and not Path(store, "zarr.json").exists():
        raise InputError(f"A worker cannot see {store}. Write to a disk that all share.")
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
