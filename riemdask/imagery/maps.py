"""Write a map as a Cloud Optimized GeoTIFF or as zarr."""

import colorsys
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import rasterio
import rasterio.shutil
import xarray as xr
from rasterio.windows import Window as RasterWindow

from riemdask.arrays import Array
from riemdask.engine.execution import Window, stream
from riemdask.errors import InputError
from riemdask.imagery.grid import grid_coords, grid_of
from riemdask.imagery.stores import create_store
from riemdask.status import Status, Tally
from riemdask.storage.atomic import Location, is_zarr, staged

FORMAT = 1

type _Sink = Callable[[str, Window, Array], None]

_LAYERS = ("label", "confidence", "status")
_BLOCK = 512
_GDAL_CACHE_MEGABYTES = 128
_COLOURS = (
    "e6b422", "2e7d32", "9ccc65", "d9603b", "4f83cc", "8e5ea2",
    "8d6e63", "f2a6c0", "26a69a", "9e9e9e", "1a3e72", "c2185b",
)  # fmt: skip


def class_colours(count: int) -> list[tuple[int, ...]]:
    """A distinct (red, green, blue) of 0 to 255 for each class."""
    colours = [tuple(bytes.fromhex(colour)) for colour in _COLOURS[:count]]
    for code in range(len(colours), count):
        rgb = colorsys.hsv_to_rgb(
            code * 0.381966 % 1, 0.45 + 0.25 * (code % 3), 0.95 - 0.3 * (code % 2)
        )
        colours.append(tuple(round(255 * part) for part in rgb))
    return colours


def check_map_name(path: Location) -> None:
    """Raise unless the name says which format to write."""
    if not is_zarr(path) and Path(path).suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"Cannot tell the format of {Path(path).name}. End it in .tif or .zarr.")


def write_map(
    result: xr.Dataset, path: Location, *, overwrite: bool = False, zarr_format: Literal[2, 3] = 3
) -> Tally:
    """Compute the result of `predict_map` tile by tile, and write it whole or not at all.

    This process does the writing, so workers need no shared disk. A map with no label at all, or
    with most pixels in another unit than the training data, raises and is not written.

    Parameters
    ----------
    path
        ``.tif`` gives a COG with overviews: the labels in band 1, with a colour table and the class
        names, and the confidence in percent in band 2. ``.zarr`` holds all three layers.
    zarr_format
        2 for readers with a GDAL older than 3.12.

    Returns
    -------
    The number of pixels with each status.
    """
    check_map_name(path)
    if not isinstance(result, xr.Dataset) or not set(_LAYERS) <= set(result.data_vars):
        raise InputError(f"Expected the Dataset of predict_map, with {', '.join(_LAYERS)}.")
    result = result[list(_LAYERS)].transpose("y", "x")
    label = result["label"]
    if label.dtype.kind != "u" or not {"classes", "nodata"} <= label.attrs.keys():
        raise InputError(
            "The layer 'label' has lost its integer codes or its attributes. To mask a map, use "
            "label.where(keep, label.nodata)."
        )
    arrays = {name: result[name].chunk().data for name in _LAYERS}
    tally = Tally.of(np.zeros(0, np.uint8))
    with (
        staged(path, overwrite=overwrite) as draft,
        _zarr(result, draft, zarr_format) if is_zarr(path) else _cog(label, draft) as write,
    ):

        def receive(name: str, window: Window, tile: Array) -> None:
            nonlocal tally
            write(name, window, tile)
            if name == "status":
                tally += Tally.of(tile)

        stream(arrays, receive, "mapping")
        if tally.bad == tally.total or tally.counts[Status.WRONG_SCALE] > tally.counts[Status.OK]:
            raise InputError(
                f"No map is written, as {tally.bad:,} of {tally.total:,} pixels have no label: "
                f"{tally.causes()}."
            )
    return tally


@contextmanager
def _zarr(result: xr.Dataset, path: Path, zarr_format: int) -> Iterator[_Sink]:
    layout = result.chunk(_BLOCK).assign_attrs(riemdask_map_format=FORMAT)
    if (grid := grid_of(result["label"])).crs:
        layout = layout.assign_coords(spatial_ref=grid_coords(grid)["spatial_ref"])
    layout["confidence"].attrs["nodata"] = np.nan
    for name, layer in layout.data_vars.items():
        layer.encoding = {"chunks": layer.data.chunksize}
        if grid.crs:
            layout[name].attrs["_CRS"] = {"wkt": grid.crs.wkt}  # Where GDAL looks for it.
    group = create_store(layout, path, zarr_format)
    stored = {name: group[name] for name in _LAYERS}
    yield lambda name, window, tile: stored[name].__setitem__(window, tile)


@contextmanager
def _cog(label: xr.DataArray, path: Path) -> Iterator[_Sink]:
    """Stream tiles into a plain GeoTIFF, because the COG driver can only copy."""
    grid, classes, nodata = grid_of(label), label.attrs["classes"], label.attrs["nodata"]
    plain = path.with_name(f"plain-{path.name}")
    profile: dict[str, Any] = {
        "driver": "GTiff", "count": 2, "dtype": label.dtype, "nodata": nodata,
        "width": grid.width, "height": grid.height, "transform": grid.transform,
        "crs": grid.crs and grid.crs.wkt, "tiled": True, "interleave": "band",
        "photometric": "palette", "bigtiff": "if_safer",
    }  # fmt: skip
    with rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_MEGABYTES * 2**20):
        with rasterio.open(plain, "w", **profile) as raster:
            raster.descriptions = ("label", "confidence")
            raster.units = ("", "percent")
            raster.write_colormap(1, dict(enumerate(class_colours(len(classes)))))
            raster.update_tags(classes=json.dumps(classes), riemdask_map_format=FORMAT)
            raster.update_tags(1, **{f"class_{code}": name for code, name in enumerate(classes)})

            def write(name: str, window: Window, tile: Array) -> None:
                if name == "confidence":
                    tile = np.nan_to_num(np.rint(100 * tile), nan=nodata).astype(label.dtype)
                if name != "status":
                    band = _LAYERS.index(name) + 1
                    raster.write(tile, band, window=RasterWindow.from_slices(*window))

            yield write
        # Any resampling but the mode would invent classes in the overviews.
        options = {"compress": "deflate", "overview_resampling": "mode", "bigtiff": "if_safer"}
        rasterio.shutil.copy(plain, path, driver="COG", blocksize=_BLOCK, **options)
