"""Open an archive as one lazy cube."""

import os
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

import numpy as np
import xarray as xr

from riemdask.arrays import as_list
from riemdask.imagery.archives.gather import gather
from riemdask.imagery.archives.request import Request
from riemdask.storage.locations import Location


def open_cube(
    source: Location | Iterable[Location] | Any,
    *,
    bands: Sequence[str] | None = None,
    start: str | date | None = None,
    end: str | date | None = None,
    aoi: Location | Sequence[float] | Any = None,
    crs: str | int | Any = None,
    resolution: float | None = None,
    like: Location | xr.DataArray | Any = None,
    resampling: str | None = None,
    masks: Location | Sequence[Location] | bool | None = None,
    clear: Sequence[int] | None = None,
    scale: float | None = None,
    offset: float | None = None,
    nodata: float | None = None,
    pattern: str | None = None,
    collection: str | None = None,
    tile: int | Sequence[int] | None = None,
) -> xr.DataArray:
    """Open image time series as a lazy DataArray (time, band, y, x), with NaN where missing.

    No pixel is read. Masks that lie with the scenes apply, as do the scale, offset and nodata that
    their metadata states. Scenes of one day become one date. The attribute `provenance` records
    the files and these decisions.

    Parameters
    ----------
    source
        Folders, files, URLs or glob patterns of rasters: a file per date, per band and date, or a
        folder per scene. Or zarr, NetCDF, ``.npy`` or PolSARpro. Or STAC: a catalogue, an item
        collection, an API, or pystac's objects.
    bands
        The bands to take; or, if the files do not name their bands, the names to give them.
    start, end
        The first and the last day, month or year, as YYYY-MM-DD, YYYY-MM or YYYY.
    aoi
        The area of interest: west, south, east and north, in degrees or else in the cube's CRS; or
        a vector file or GeoDataFrame, outside whose polygons pixels are missing.
    crs, resolution
        The cube's CRS, and its pixel size in the unit of that CRS. By default those of the finest
        band. Scenes in several CRSs need `crs` or `like`.
    like
        A raster, store, DataArray or GeoBox whose grid the cube takes.
    resampling
        ``"nearest"``, ``"bilinear"`` or ``"average"``. By default bilinear onto a finer grid, and
        the average onto a coarser one. Masks and class layers always take the nearest pixel.
    masks
        A pattern, folder or list of one mask raster per scene; or the name of a layer of the
        scenes; or False for none; or True to insist that some are found.
    clear
        The mask values of usable pixels. By default they follow from the kind of mask, or are 0.
    scale, offset
        Values are stored × scale + offset. Each replaces the one of the metadata.
    nodata
        The stored value of missing pixels, in place of the files' own tag.
    pattern
        How the files are named, such as ``"site_{band}_{date:%d%m%Y}_*.tif"``. Others are left out.
    collection
        The STAC collection to take.
    tile
        The height and width of a task's window; by default, planned from the files' blocks.
    """
    if isinstance(masks, list | tuple) and len(masks) < 2:
        masks = masks[0] if masks else False
    request = Request(
        bands=None if bands is None else list(map(str, as_list(bands))),
        start=start,
        end=end,
        aoi=aoi,
        crs=crs,
        resolution=resolution,
        like=like,
        resampling=resampling,
        masks=masks,
        clear=None if clear is None else list(map(int, as_list(clear))),
        scale=scale,
        offset=offset,
        nodata=nodata,
        pattern=pattern,
        collection=collection,
        tile=None if tile is None else tuple(np.broadcast_to(tile, 2).tolist()),
    )
    if isinstance(source, str | os.PathLike) or not isinstance(source, Iterable):
        source = [source]
    return gather(list(source), request)
