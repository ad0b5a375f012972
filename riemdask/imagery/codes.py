"""Rasters of whole numbers, such as classes or zones, on a cube's grid."""

import json
from contextlib import ExitStack
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from riemdask.arrays import Array
from riemdask.engine.frame import nodata_of
from riemdask.errors import InputError
from riemdask.imagery.grid import describe, grid_of, same_grid
from riemdask.imagery.scenes import opened
from riemdask.storage.locations import Location, absolute, redacted

NO_CODE = np.iinfo(np.int64).min


def require_crs(crs: Any, grid: GeoBox, name: str) -> None:
    """Raise unless a file can be placed on the grid."""
    if not crs or not grid.crs:
        raise InputError(
            f"{'The image' if crs else name} has no CRS, so the two cannot be overlaid. Assign one."
        )


def codes_on(grid: GeoBox, raster: xr.DataArray | Location, chunks: Any) -> tuple[da.Array, Any]:
    """Lazy codes (y, x), `NO_CODE` where the raster has none; and its class names, if any.

    A file on another grid is resampled by nearest neighbour.
    """
    if isinstance(raster, xr.DataArray):
        raster = raster.squeeze([dim for dim in raster.dims if dim not in ("y", "x")])
        own = grid_of(raster)
        if not (same_grid(grid, own) or ("x" not in raster.coords and own.shape == grid.shape)):
            raise InputError(
                f"The raster is on another grid ({describe(own)}) than the cube "
                f"({describe(grid)}). Reproject it, or pass it as a file."
            )
        values = raster.transpose("y", "x").chunk().data.rechunk(chunks)
        codes = values.map_blocks(_whole, nodata_of(raster), dtype=np.int64)
        return codes, raster.attrs.get("classes")
    path = absolute(raster)
    with opened(path) as file:
        classes = json.loads(file.tags().get("classes", "null"))
        if warp := not same_grid(grid, GeoBox(file.shape, file.transform, file.crs)):
            require_crs(file.crs, grid, redacted(path))
    chunks = da.core.normalize_chunks(chunks, grid.shape.yx)
    read = partial(_read, path, grid if warp else None)
    return da.map_blocks(read, chunks=chunks, meta=np.empty((0, 0), np.int64)), classes


def _read(path: str, grid: GeoBox | None, block_info: Any = None) -> Array:
    with ExitStack() as stack:
        raster = stack.enter_context(opened(path))
        if grid is not None:
            onto = {"transform": grid.transform, "width": grid.width, "height": grid.height}
            warped = WarpedVRT(raster, crs=grid.crs, dtype="float64", nodata=np.nan, **onto)
            raster = stack.enter_context(warped)
        window = Window.from_slices(*block_info[None]["array-location"])
        return _whole(
            raster.read(1, window=window, masked=True).astype(float).filled(np.nan), np.nan
        )


def _whole(values: Array, nodata: float) -> Array:
    known = np.isfinite(values) & (values != nodata)
    if values.dtype.kind == "f" and (values[known] % 1).any():
        raise InputError("The raster holds fractions. Give each class or zone a whole number.")
    return np.where(known, np.where(known, values, 0).astype(np.int64), NO_CODE)
