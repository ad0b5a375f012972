"""Resample pixels from one grid onto another."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import rasterio
from odc.geo.geobox import GeoBox
from rasterio.crs import CRS
from rasterio.warp import Resampling, reproject

from riemdask.arrays import Array
from riemdask.imagery.grid import Window, overlap, part_of, shift_of, whole, window_around

_CELL = 256
_TOLERANCE = 0.01
"""In pixels, of GDAL's interpolation between exactly projected points."""


@lru_cache(4096)
def reach(grid: GeoBox, target: GeoBox) -> Window | None:
    """The pixels of `grid` that resampling onto `target` may use; None if the two do not meet."""
    if shift := shift_of(grid, target):
        rows, columns = (slice(at, at + size) for at, size in zip(shift, target.shape, strict=True))
        return overlap(whole(grid), (rows, columns))
    if not overlap(whole(grid), window_around(grid, target.extent)):
        return None
    margin = 1 + math.ceil(coarsening(grid, target))
    return overlap(whole(grid), window_around(grid, target.extent, margin))


@lru_cache(4096)
def coarsening(grid: GeoBox, target: GeoBox) -> float:
    """How many pixels of `grid` lie along one in the middle of `target`."""
    row, column = target.height // 2, target.width // 2
    pixel = part_of(target, (slice(row, row + 1), slice(column, column + 1))).extent
    area = (pixel.to_crs(grid.crs) if grid.crs else pixel).area
    return math.sqrt(area / abs(grid.transform.determinant)) if math.isfinite(area) else 1.0


def cell_side(coarsest: float) -> int:
    """The side of a cell, whose source pixels must fit in memory however fine they are."""
    return max(_CELL >> int(math.log2(max(coarsest / 2, 1))), 8)


def cells(grid: GeoBox, window: Window, side: int) -> Iterator[Window]:
    """The squares that a window touches.

    What GDAL makes of a pixel depends a little on the window that it is asked for. Warping in
    these fixed cells gives the same bits whatever the tiles.
    """
    spans = (
        [slice(at, min(at + side, size)) for at in range(s.start // side * side, s.stop, side)]
        for s, size in zip(window, grid.shape, strict=True)
    )
    return ((rows, columns) for rows, columns in itertools.product(*spans))


class Warp:
    """From one grid onto another, for all bands and dates that lie on the first."""

    def __init__(self, grid: GeoBox, target: GeoBox) -> None:
        self.grid, self.target = grid, target

    def __call__(self, planes: Array, method: str) -> Array:
        """Floats (plane, y, x) on the target grid. NaN is left out, and never filled in."""
        if method == "nearest":
            return self.nearest(planes, np.nan)
        if method == "bilinear" and self._enlarged:
            return self._enlarge(planes)
        return self._reproject(planes, method)

    def nearest(self, planes: Array, beyond: Any) -> Array:
        """Planes of any dtype, with `beyond` where the source does not reach."""
        pixels = planes.reshape(len(planes), -1)
        result: Array = pixels.take(self._nearest, axis=1)
        np.copyto(result, beyond, where=self._nearest < 0)
        return result

    @cached_property
    def _nearest(self) -> Array:
        """The source pixel under each pixel of the target, or -1."""
        numbers = np.arange(self.grid.height * self.grid.width, dtype=float)
        under = self._reproject(numbers.reshape(1, *self.grid.shape), "nearest")
        return np.where(np.isnan(under[0]), -1, under[0]).astype(np.intp)

    @cached_property
    def _enlarged(self) -> rasterio.windows.Window | None:
        """The part of the source that the target shows, if it just has smaller pixels."""
        t = ~self.grid.transform @ self.target.transform
        width, height = t.a * self.target.width, t.e * self.target.height
        inside = 0 <= t.c <= self.grid.width - width and 0 <= t.f <= self.grid.height - height
        finer = t.b == t.d == 0 and 0 < t.a < 1 and 0 < t.e < 1
        plain = self.grid.crs == self.target.crs and finer and inside
        return rasterio.windows.Window(t.c, t.f, width, height) if plain else None

    def _enlarge(self, planes: Array) -> Array:
        """What GDAL's warper gives, from its reader, which is several times as fast."""
        missing = np.isnan(planes)
        if holes := missing.any():
            planes = np.concatenate([np.where(missing, 0, planes), ~missing])
        with _in_memory(self.grid, planes.dtype, len(planes)) as source:
            source.write(planes)
            smooth: Array = source.read(
                window=self._enlarged,
                out_shape=self.target.shape.yx,
                resampling=Resampling.bilinear,
            )
        if not holes:
            return smooth
        sums, weights = np.split(smooth, 2)
        np.copyto(weights, np.nan, where=self.nearest(missing, True))
        sums /= weights
        return sums

    def _reproject(self, planes: Array, method: str) -> Array:
        result = np.empty((len(planes), *self.target.shape), planes.dtype)
        with (
            _in_memory(self.grid, planes.dtype) as source,
            _in_memory(self.target, planes.dtype) as destination,
        ):
            # One at a time, or GDAL would fill a hole in one band if another band has none there.
            for plane, out in zip(planes, result, strict=True):
                source.write(plane, 1)
                reproject(
                    rasterio.band(source, 1),
                    rasterio.band(destination, 1),
                    src_nodata=np.nan,
                    dst_nodata=np.nan,
                    resampling=Resampling[method],
                    tolerance=_TOLERANCE,
                )
                destination.read(1, out)
        return result


def _in_memory(grid: GeoBox, dtype: np.dtype, count: int = 1) -> Any:
    """Given plain arrays, `reproject` changes the warning filters, which threads share."""
    crs = _gdal_crs(str(grid.crs))
    return rasterio.open(
        "", "w+", "MEM", grid.width, grid.height, count, crs, grid.transform, dtype
    )


_gdal_crs = lru_cache(CRS.from_user_input)
