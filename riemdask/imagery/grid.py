"""Where pixels lie in the world."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import odc.geo.xr
import rioxarray  # noqa: F401  (gives cubes and maps the .rio accessor that users expect)
import shapely
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox
from odc.geo.geom import Geometry

from riemdask.arrays import Array

type Window = tuple[slice, slice]
"""Rows and columns."""

_PIXEL_FRACTION = 1e-3


class Grid(GeoBox):
    """A GeoBox that is quick to look up: its own hash spells out the CRS each time."""

    def __hash__(self) -> int:
        return hash((self.height, self.width, self.transform))


def same_grid(a: GeoBox, b: GeoBox) -> bool:
    """Whether all pixels coincide, to a thousandth of their size."""
    if a.shape != b.shape or a.crs != b.crs:
        return False
    corners = [(0, 0), (a.width, 0), (0, a.height)]
    moved = [~a.transform @ (b.transform @ corner) for corner in corners]
    return bool(np.allclose(moved, corners, rtol=0, atol=_PIXEL_FRACTION))


@lru_cache(1024)
def shift_of(grid: GeoBox, other: GeoBox) -> tuple[int, int] | None:
    """The row and column of `grid` where `other` starts, if the pixels of both line up."""
    column, row = map(round, ~grid.transform @ (other.transform @ (0, 0)))
    lined_up = part_of(grid, (slice(row, row + other.height), slice(column, column + other.width)))
    return (row, column) if same_grid(lined_up, other) else None


@lru_cache(4096)
def part_of(grid: GeoBox, window: Window) -> GeoBox:
    """The grid of a window, which may reach beyond the edges."""
    corner = Affine.translation(window[1].start, window[0].start)
    return Grid(shape_of(window), grid.transform @ corner, grid.crs)


def shape_of(window: Window) -> tuple[int, int]:
    return window[0].stop - window[0].start, window[1].stop - window[1].start


def whole(grid: GeoBox) -> Window:
    return slice(0, grid.height), slice(0, grid.width)


def moved(window: Window, rows: int, columns: int) -> Window:
    y, x = window
    return slice(y.start + rows, y.stop + rows), slice(x.start + columns, x.stop + columns)


def within(outer: Window, inner: Window) -> Window:
    """`inner`, counted from the corner of `outer`."""
    return moved(inner, -outer[0].start, -outer[1].start)


def overlap(a: Window, b: Window | None) -> Window | None:
    """What two windows share, if anything."""
    if b is None:
        return None
    y, x = (slice(max(p.start, q.start), min(p.stop, q.stop)) for p, q in zip(a, b, strict=True))
    return (y, x) if min(shape_of((y, x))) > 0 else None


def projected(shape: Geometry, crs: Any) -> Geometry:
    """A shape in another CRS, where its long edges bend."""
    if shape.crs == crs or shape.is_empty:
        return shape
    box = shape.boundingbox
    return shape.to_crs(crs, resolution=max(box.span_x, box.span_y, 1e-9) / 32)


def window_around(grid: GeoBox, shape: Geometry, margin: int = 0) -> Window | None:
    """The pixels that a shape reaches, also beyond the edges; None if the CRS cannot show it."""
    points = shapely.get_coordinates(projected(shape.convex_hull, grid.crs).geom)
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        return None
    x, y = (_span(along, margin) for along in ~grid.transform @ tuple(points.T))
    return y, x


def covers(grid: GeoBox, other: GeoBox) -> bool:
    """Whether a grid holds all of another, but for a pixel at the edges."""
    if same_grid(grid, other):
        return True
    inner = window_around(grid, other.extent, margin=-1)
    return inner is not None and all(
        span.start >= 0 and span.stop <= size for span, size in zip(inner, grid.shape, strict=True)
    )


def _span(positions: Array, margin: int) -> slice:
    start = math.floor(positions.min() + _PIXEL_FRACTION)
    stop = max(math.ceil(positions.max() - _PIXEL_FRACTION), start + 1)
    return slice(start - margin, stop + margin)


def pixel_size(grid: GeoBox) -> float:
    return math.sqrt(abs(grid.transform.determinant))


def grid_of(array: xr.DataArray) -> GeoBox:
    """The grid that the coordinates describe; plain pixel positions if there are none."""
    grid = odc.geo.xr.ODCExtensionDa(array).geobox if {"x", "y"} <= set(array.coords) else None
    if not isinstance(grid, GeoBox):
        return GeoBox((array.sizes["y"], array.sizes["x"]), Affine.identity(), None)
    # The stored transform is exact where the coordinates have rounded, but is stale after slicing.
    for coord in array.coords.values():
        if stored := coord.attrs.get("GeoTransform"):
            exact = GeoBox(grid.shape, Affine.from_gdal(*map(float, stored.split())), grid.crs)
            if same_grid(grid, exact):
                return exact
    return grid


def grid_coords(grid: GeoBox) -> dict[str, xr.DataArray]:
    """The coordinates y, x and spatial_ref."""
    return {str(k): v for k, v in odc.geo.xr.xr_coords(grid, dims=("y", "x")).items()}


def describe(grid: GeoBox) -> str:
    """One line for messages."""
    crs = grid.crs and (f"EPSG:{grid.crs.epsg}" if grid.crs.epsg else grid.crs.proj.name)
    t = grid.transform
    return (
        f"{grid.width} × {grid.height} pixels of {abs(t.a):.6g} × {abs(t.e):.6g} "
        f"from ({t.c:.9g}, {t.f:.9g}) in {crs or 'no CRS'}"
    )
