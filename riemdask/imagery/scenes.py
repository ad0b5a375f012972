"""A cube from one raster file per date, each with an optional mask file."""

import itertools
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePath
from typing import Any

import numpy as np
import rasterio
import xarray as xr
from odc.geo.geobox import GeoBox
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from riemdask.arrays import Array
from riemdask.engine.frame import match_names
from riemdask.errors import InputError
from riemdask.imagery.grid import describe, grid_coords, same_grid
from riemdask.imagery.source import Source
from riemdask.storage.atomic import redacted

_ANY_DATE = datetime(2000, 1, 1)
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?=\d{6}(?!\d)|\D|$)")


@contextmanager
def opened(path: str) -> Iterator[Any]:
    """An open raster. If it cannot be opened or read, the error names the file."""
    try:
        with rasterio.open(path) as raster:
            yield raster
    except RasterioError as error:
        raise InputError(
            f"Cannot read {redacted(path)}: {redacted(error.__cause__ or error)} "
            "If the file is damaged, fetch it again or leave it out."
        ) from None


@dataclass(frozen=True)
class _Header:
    path: str
    date: datetime
    grid: GeoBox
    names: list[str] | None
    dtype: np.dtype
    nodata: float | None
    scales: tuple[float, ...]
    offsets: tuple[float, ...]
    block: tuple[int, int]


@dataclass(frozen=True)
class _Scene:
    path: str
    bands: list[int]
    nodata: float | None
    scaling: tuple[Array, Array] | None
    mask: str | None


@dataclass(eq=False)
class _Scenes(Source):
    scenes: list[_Scene]
    clear: tuple[int, ...]
    shape: tuple[int, int, int, int]
    dtype: np.dtype
    nodata: float
    block: tuple[int, int]
    tile: tuple[int, ...] | None

    def read(self, rows: slice, columns: slice) -> Array:
        window = Window.from_slices(rows, columns)
        tile = np.empty((*self.shape[:2], window.height, window.width), self.dtype)
        # Listing a folder of hundreds of scenes would cost more than opening one.
        with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="TRUE"):
            for scene, values in zip(self.scenes, tile, strict=True):
                self._read_scene(scene, window, values)
        return tile

    def _read_scene(self, scene: _Scene, window: Window, values: Array) -> None:
        hidden = None
        if scene.mask:
            with opened(scene.mask) as raster:
                hidden = np.isin(raster.read(1, window=window), self.clear, invert=True)
        if hidden is None or not hidden.all():
            with opened(scene.path) as raster:
                if scene.nodata is None or scene.nodata == self.nodata or math.isnan(scene.nodata):
                    raster.read(scene.bands, values, window=window)
                else:
                    stored = raster.read(scene.bands, window=window)
                    values[:] = np.where(stored == scene.nodata, self.nodata, stored)
            if scene.scaling:
                values *= scene.scaling[0]
                values += scene.scaling[1]
        if hidden is not None:
            np.copyto(values, self.nodata, where=hidden, casting="unsafe")


def open_scenes(
    paths: Sequence[str],
    mask_paths: Sequence[str],
    clear: Sequence[int],
    bands: Sequence[str] | None,
    nodata: float | None,
    tile: tuple[int, ...] | None,
) -> xr.DataArray:
    """See `open_cube`. Reads the header of every file, and no pixel."""
    # One image needs no date, and then neither does its mask.
    undated = len(paths) == 1 and len(mask_paths) <= 1 and not _date_in(paths[0])
    headers = _by_date(paths, "scenes", undated)
    first = headers[0]
    masks = {mask.date: mask for mask in _by_date(mask_paths, "masks", undated)}
    for header in headers:
        if masks and header.date not in masks:
            raise InputError(
                f"There is no mask for {header.date:%Y-%m-%d} ({redacted(header.path)}). "
                "Add its mask, or leave the scene out."
            )
        for other in filter(None, (header, masks.get(header.date))):
            if not same_grid(first.grid, other.grid):
                raise InputError(
                    f"{redacted(other.path)} is on another grid ({describe(other.grid)}) than "
                    f"{redacted(first.path)} ({describe(first.grid)}). "
                    "Warp all files onto one grid, for example with `rio warp --like`."
                )
    widest = max(headers, key=lambda header: len(header.scales))
    names = list(bands) if bands else widest.names
    scenes = [_scene(h, names, widest, nodata, masks.get(h.date)) for h in headers]

    dtype = np.result_type(*(header.dtype for header in headers))
    fills = {scene.nodata for scene in scenes}
    plain = len(fills) == 1 and not any(scene.scaling for scene in scenes)
    fill = fills.pop() if plain and dtype.kind in "iu" else math.nan
    if fill is None:
        fill = math.nan
        # Integers with no nodata value have none to spare for the masked pixels.
        dtype = np.result_type(dtype, np.float32) if masks else dtype
    elif math.isnan(fill) or not np.iinfo(dtype).min <= fill <= np.iinfo(dtype).max:
        fill, dtype = math.nan, np.result_type(dtype, np.float32)
    shape = (len(scenes), len(scenes[0].bands), first.grid.height, first.grid.width)
    source = _Scenes(scenes, tuple(clear), shape, dtype, float(fill), first.block, tile)
    dates = np.array([header.date for header in headers], "datetime64[ns]")
    band_coord = names or np.arange(1, shape[1] + 1)
    coords = {"band": band_coord, **grid_coords(first.grid)}
    return source.cube(coords if undated else {"time": dates, **coords})


def _scene(
    header: _Header,
    names: list[str] | None,
    widest: _Header,
    nodata: float | None,
    mask: _Header | None,
) -> _Scene:
    count, name = len(header.scales), redacted(header.path)
    if names and header.names:
        places = match_names(names, header.names, name)
    elif count == len(names or widest.scales) and not (widest.names and not header.names):
        places = list(range(count))
    else:
        raise InputError(
            f"{name} has {count} bands without names, where "
            f"{', '.join(names) if names else len(widest.scales)} are expected. "
            "Give all scenes the same bands; pass masks as masks= (--masks, with quotes)."
        )
    scales, offsets = (np.array(x)[places, None, None] for x in (header.scales, header.offsets))
    scaling = (scales, offsets) if (scales != 1).any() or offsets.any() else None
    fill = header.nodata if nodata is None else nodata
    return _Scene(header.path, [n + 1 for n in places], fill, scaling, mask.path if mask else None)


def _by_date(paths: Sequence[str], kind: str, undated: bool) -> list[_Header]:
    headers = [_header(path, _ANY_DATE if undated else _date_of(path)) for path in paths]
    headers.sort(key=lambda header: header.date)
    for a, b in itertools.pairwise(headers):
        if a.date == b.date:
            raise InputError(
                f"The {kind} {redacted(a.path)} and {redacted(b.path)} are both of "
                f"{a.date:%Y-%m-%d}. Give one file per date, with all its bands; "
                "pass masks as masks= (--masks, with quotes)."
            )
    return headers


def _header(path: str, date: datetime) -> _Header:
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        opened(path) as r,
    ):
        names = list(r.descriptions) if all(r.descriptions) else None
        grid = GeoBox(r.shape, r.transform, r.crs)
        dtype = np.result_type(*r.dtypes)
        return _Header(
            path, date, grid, names, dtype, r.nodata, r.scales, r.offsets, r.block_shapes[0]
        )


def _date_in(path: str) -> datetime | None:
    """The first date in the file's name, or else in its folder's."""
    for part in reversed(PurePath(redacted(path)).parts[-2:]):
        for year, _, month, day in _DATE.findall(part):
            try:
                return datetime(int(year), int(month), int(day))
            except ValueError:
                continue
    return None


def _date_of(path: str) -> datetime:
    if date := _date_in(path):
        return date
    raise InputError(
        f"There is no date in the name of {redacted(path)}. "
        "Name each scene with its date, as YYYY-MM-DD or YYYYMMDD, and leave other files out."
    )
