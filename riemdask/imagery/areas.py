"""The ground that each class of a map covers, counted tile by tile."""

import math
import uuid
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.layers import ArraySliceDep
from odc.geo.geobox import GeoBox
from pyproj import Transformer
from pyproj.crs import GeographicCRS
from scipy.interpolate import RectBivariateSpline

from riemdask.arrays import Array
from riemdask.engine.execution import Window
from riemdask.engine.frame import nodata_of
from riemdask.engine.reduction import tree_reduce
from riemdask.errors import InputError
from riemdask.imagery.grid import grid_of

MAX_CLASSES = 1000

_FEW_NODES, _NODES = 33, 257
_NOMINAL_WITHIN = 0.01
_SQUARE_METRES_PER_HECTARE = 1e4
_THUMBNAIL = 900


@dataclass(frozen=True)
class Census:
    """What one pass over a map finds."""

    areas: pd.Series
    """The area of each code."""
    unlabelled: float
    """The area of the pixels without a code."""
    unit: str
    thumbnail: Array
    """The codes of evenly spaced pixels, as floats with NaN."""


def take_census(label: xr.DataArray) -> Census:
    """Count a lazy (y, x) of codes: in hectares, or in pixels if it has no CRS."""
    grid, codes = grid_of(label), label.data
    step = math.ceil(max(grid.shape) / _THUMBNAIL)
    summaries = da.blockwise(
        _count,
        "yx",
        *(codes, "yx", ArraySliceDep(codes.chunks), "yx"),
        name=f"census-{uuid.uuid4().hex}",
        meta=np.empty((0, 0), object),
        align_arrays=False,
        nodata=nodata_of(label),
        hectares=pixel_hectares(grid) if grid.crs else 1.0,
        step=step,
    )
    areas, unlabelled, pieces = tree_reduce(summaries, "counting")
    thumbnail = np.empty([math.ceil(size / step) for size in label.shape])
    for (top, left), piece in pieces.items():
        thumbnail[top : top + piece.shape[0], left : left + piece.shape[1]] = piece
    thumbnail[thumbnail == nodata_of(label)] = np.nan
    unit = "ha" if grid.crs else "pixels"
    return Census(pd.Series(areas, dtype=float).sort_index(), unlabelled, unit, thumbnail)


def _count(
    tile: Array, window: Window, nodata: float, hectares: Any, step: int
) -> tuple[dict[int, float], float, dict[tuple[int, ...], Array]]:
    places, codes = pd.factorize(tile.ravel(), use_na_sentinel=False)
    if isinstance(hectares, float):
        areas = np.bincount(places) * hectares
    else:
        centres = (np.arange(span.start, span.stop) + 0.5 for span in window)
        areas = np.bincount(places, hectares(*centres).ravel())
    known = np.isfinite(codes) & (codes != nodata)
    if known.sum() > MAX_CLASSES or (codes[known] % 1).any():
        raise InputError(
            f"The map holds fractions or more than {MAX_CLASSES:,} values. Give a map of classes."
        )
    by_code = dict(zip(map(int, codes[known]), areas[known], strict=True))
    rows, columns = (slice(-span.start % step, None, step) for span in window)
    corner = tuple(math.ceil(span.start / step) for span in window)
    return by_code, areas[~known].sum(), {corner: tile[rows, columns].copy()}


def pixel_hectares(grid: GeoBox) -> float | RectBivariateSpline:
    """The area of a pixel on the ellipsoid, as a function of row and column.

    Where the projection keeps areas to 1%, as UTM and national grids do, it is the grid's own.
    """
    assert grid.crs
    crs = grid.crs.proj
    nominal = abs(grid.transform.determinant) * crs.axis_info[0].unit_conversion_factor ** 2
    if crs.get_geod() is not None:
        ratios = _ground_areas(grid, _FEW_NODES)[2] / nominal
        if crs.is_geographic or (abs(ratios - 1) > _NOMINAL_WITHIN).any():
            down, across, areas = _ground_areas(grid, _NODES)
            hectares = np.nan_to_num(areas) / _SQUARE_METRES_PER_HECTARE
            return RectBivariateSpline(down, across, hectares, kx=1, ky=1)
    return float(nominal / _SQUARE_METRES_PER_HECTARE)


def _ground_areas(grid: Any, count: int) -> tuple[Array, Array, Array]:
    """Evenly spaced rows and columns, and the square metres of a pixel where they cross."""
    crs = grid.crs.proj
    to_degrees = Transformer.from_crs(crs, GeographicCRS(datum=crs.datum), always_xy=True).transform
    down, across = (np.linspace(0.25, size - 0.25, count) for size in grid.shape.yx)
    nodes: Any = np.meshgrid(across, down)

    def side(right: float, lower: float) -> tuple[Array, Array]:
        """The bearing and the length of a pixel's side, from a short stretch of it."""
        ends = (
            grid.transform @ (nodes[0] + s * right, nodes[1] + s * lower) for s in (-0.01, 0.01)
        )
        start, end = (to_degrees(*point) for point in ends)
        bearing, _, metres = crs.get_geod().inv(*start, *end)
        return np.radians(bearing), metres / 0.02

    (east, width), (south, height) = side(1, 0), side(0, 1)
    return down, across, width * height * abs(np.sin(south - east))
