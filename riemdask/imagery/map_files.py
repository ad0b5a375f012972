"""Open the maps that `write_map` wrote."""

import json
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from odc.geo.geobox import GeoBox
from rasterio.windows import Window

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.imagery.grid import grid_coords
from riemdask.imagery.maps import FORMAT
from riemdask.imagery.scenes import opened
from riemdask.storage.locations import Location, absolute, file_system, is_zarr, redacted

_TILE = 2048
_VECTORS = (".gpkg", ".shp", ".geojson", ".parquet")


def open_map(path: Location) -> xr.Dataset:
    """A map, from a COG or a zarr store, as the lazy Dataset (y, x) that `predict_map` gave.

    A COG has no `status`, and its `confidence` is rounded to hundredths. A raster from another
    program opens too: its first band is `label`, without the attribute `classes`.
    """
    location = absolute(path)
    try:
        result = _open_zarr(location) if is_zarr(path) else _open_raster(location)
    except InputError:
        if not location.lower().endswith(_VECTORS):
            raise
        raise InputError(
            f"Cannot read {redacted(path)} as a raster. Give a map: a .tif or a .zarr. To score "
            "parcels, compare their column 'predicted' with your classes."
        ) from None
    if int(result.attrs.pop("riemdask_map_format", FORMAT)) > FORMAT:
        raise InputError(f"{redacted(path)} was written by a newer riemdask. Upgrade riemdask.")
    return result


def _open_zarr(location: str) -> xr.Dataset:
    options: dict[str, Any] = {
        "consolidated": False,
        "mask_and_scale": False,
        "decode_coords": "all",
    }
    file_system(location)  # Names the library that a remote store lacks.
    try:
        result: xr.Dataset = xr.open_zarr(location, chunks=None, **options)
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"Cannot open {redacted(location)} as zarr: {redacted(error)}") from None
    if "label" not in result or result["label"].dims != ("y", "x"):
        raise InputError(f"{redacted(location)} has no layer 'label' (y, x). Give a map.")
    for layer in result.data_vars.values():
        layer.attrs.pop("_CRS", None)
        fill = layer.attrs.pop("_FillValue", None)
        if fill is not None and layer.dtype.kind in "iu":
            layer.attrs["nodata"] = int(fill)
    return result.chunk(y=_TILE, x=_TILE)


def _open_raster(location: str) -> xr.Dataset:
    with opened(location) as raster:
        grid, tags = GeoBox(raster.shape, raster.transform, raster.crs), raster.tags()
        names, units, dtypes = raster.descriptions, raster.units, raster.dtypes
        nodata = raster.nodata
    chunks, layers = da.core.normalize_chunks(_TILE, grid.shape.yx), {}
    for band, (name, unit, dtype) in enumerate(zip(names, units, dtypes, strict=True), 1):
        values = da.map_blocks(
            partial(_read, location, band), chunks=chunks, meta=np.empty((0, 0), dtype)
        )
        layer = xr.DataArray(values, dims=("y", "x"))
        if unit == "percent":
            layer = layer.astype(np.float32).where(layer != nodata) / 100
        elif nodata is not None:
            layer.attrs["nodata"] = np.dtype(dtype).type(nodata).item()
        layer.encoding["grid_mapping"] = "spatial_ref"
        layers["label" if band == 1 else name or f"band_{band}"] = layer
    if "classes" in tags:
        layers["label"].attrs["classes"] = json.loads(tags["classes"])
    attrs = {key: tags[key] for key in ("provenance", "riemdask_map_format") if key in tags}
    return xr.Dataset(layers, grid_coords(grid), attrs)


def _read(location: str, band: int, block_info: Any = None) -> Array:
    with opened(location) as raster:
        window = Window.from_slices(*block_info[None]["array-location"])
        values: Array = raster.read(band, window=window)
        return values
