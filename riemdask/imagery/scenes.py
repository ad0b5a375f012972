"""Rasters that GDAL reads, as layers."""

import os
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

import numpy as np
import rasterio
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.imagery.archives.bands import is_extra
from riemdask.imagery.archives.layers import File, Layer, Read, Scaling
from riemdask.imagery.archives.listing import is_remote, text_at
from riemdask.imagery.archives.names import Name
from riemdask.imagery.archives.products import calibrated
from riemdask.imagery.grid import Grid, Window
from riemdask.storage.locations import redacted

_HTTP = {
    "GDAL_HTTP_MAX_RETRY": "4",
    "GDAL_HTTP_RETRY_DELAY": "0.3",
    "GDAL_HTTP_RETRY_CODES": "429,500,502,503,504",
    "GDAL_HTTP_CONNECTTIMEOUT": "30",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
}
_CONNECTIONS = 16
# Listing a folder of hundreds of scenes would cost more than opening one.
_SIDECARS = {"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE"}
_ALONE = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}
# Looking up the CRS again would be half the cost of opening a GeoTIFF for its pixels.
_PIXELS_ONLY = _ALONE | {"GTIFF_SRS_SOURCE": "GEOKEYS"}


def _environment(options: dict[str, str]) -> Any:
    defaults = dict(_HTTP)
    # GDAL would go to Amazon, where fsspec and Amazon's own tools go to this server.
    if server := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        defaults |= {"AWS_S3_ENDPOINT": server, "AWS_VIRTUAL_HOSTING": "FALSE"}
    return rasterio.Env(**options, **{k: v for k, v in defaults.items() if k not in os.environ})


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except RasterioError as error:
        cause = redacted(error.__cause__ or error)
        # GDAL also quotes the bare name of a file, with its query string.
        if "://" in path and (query := urlsplit(path).query):
            for secret in query, unquote(query), query.rpartition("/")[2]:
                cause = cause.replace(f"?{secret}", "").replace(secret, "")
        raise InputError(
            f"Cannot read {redacted(path)}: {cause} "
            "If the file is damaged, fetch it again or leave it out."
        ) from None


@contextmanager
def opened(path: str) -> Iterator[Any]:
    """An open raster. If it cannot be opened or read, the error names the file."""
    options = _ALONE if is_remote(path) else _SIDECARS
    with _naming(path), _environment(options), rasterio.open(path) as raster:
        yield raster


@dataclass(frozen=True, eq=False)
class _Raster(File):
    alone: bool
    """Whether it needs no other file."""

    @contextmanager
    def open(self, kept: dict[Any, Array]) -> Iterator[Read]:
        def read(planes: list[int], window: Window, out: Array) -> None:
            with _naming(self.path):
                spans = rasterio.windows.Window.from_slices(*window)
                raster.read([plane + 1 for plane in planes], out, window=spans)

        with _environment(_PIXELS_ONLY if self.alone else _SIDECARS):
            with _naming(self.path):
                raster = rasterio.open(self.path)
            with raster:
                yield read


@dataclass(frozen=True)
class Header:
    """What a raster says of itself."""

    file: File
    descriptions: tuple[str | None, ...]
    nodata: float | None
    scalings: list[Scaling]
    tags: dict[str, str]


def headers_of(paths: Sequence[str]) -> list[Header]:
    """Read the header of every file, and no pixel."""
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        ThreadPoolExecutor(_CONNECTIONS) as pool,
    ):
        return list((pool.map if any(map(is_remote, paths)) else map)(_header, paths))


def _header(path: str) -> Header:
    with opened(path) as r:
        if not r.count:
            raise InputError(f"{redacted(path)} has no bands of its own. Convert it to GeoTIFF.")
        grid = _shared_grid(r.shape, r.transform, r.crs and r.crs.to_wkt())
        dtype = np.result_type(*(kind.replace("complex_int16", "complex64") for kind in r.dtypes))
        stated = (
            Scaling(*pair, "the file's tags") for pair in zip(r.scales, r.offsets, strict=True)
        )
        scalings = [scaling or Scaling() for scaling in stated]
        distinct = len(set(r.descriptions)) > 1 or r.count == 1  # rioxarray repeats one name.
        named = all(r.descriptions) and distinct and r.descriptions != ("Band 1",)
        names = r.descriptions if named else (None,) * r.count
        file = _Raster(path, grid, dtype, r.block_shapes[0], len(r.files) == 1)
        return Header(file, names, r.nodata, scalings, r.tags())


@lru_cache(256)
def _shared_grid(shape: tuple[int, int], transform: Affine, crs: str | None) -> GeoBox:
    """One object for all files on a grid, so that it is compared and sent to workers once."""
    return Grid(shape, transform, crs or None)


def raster_layers(names: Sequence[Name]) -> list[Layer]:
    """The layers of files, with what their products' metadata says."""
    texts, layers = cache(text_at), []
    for name, header in zip(names, headers_of([name.path for name in names]), strict=True):
        stack = len(header.descriptions) > 1
        for plane, description in enumerate(header.descriptions):
            band = description if stack else name.band or description
            layer = Layer(
                header.file,
                plane,
                header.file.name if stack else name.scene,
                name.day,
                band,
                header.nodata,
                header.scalings[plane],
                name.sensor,
                aliases=(description,) if description and name.band and not stack else (),
                extra=not stack and is_extra(band, name.sensor),
                named_by_path=not stack and name.band is not None,
            )
            layers.append(calibrated(layer, header.tags, texts))
    return layers
