"""The mean time series of each parcel, by a tree reduction over the tiles that parcels touch."""

import math
import os
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import dask.array as da
import geopandas
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from riemdask.arrays import Array, as_list
from riemdask.engine.block import as_float
from riemdask.engine.frame import nodata_of
from riemdask.engine.reduction import tree_reduce, uniform
from riemdask.engine.scratch import memory_budget
from riemdask.errors import BadItemsWarning, InputError, warn
from riemdask.imagery.grid import grid_of
from riemdask.imagery.labels import is_raster, nothing_inside
from riemdask.imagery.source import tiled
from riemdask.imagery.vectors import (
    Features,
    ignored,
    in_pixels,
    labels_of,
    read_features,
    title_of,
)
from riemdask.storage.tables import is_parquet, is_table

type _Sums = dict[int, tuple[Array, Array, int]]
"""By parcel: the sums (time, band), the valid pixels (time,), and the pixel centres covered."""

# Just off the centre, so that a border through centres gives each pixel to one of its two sides.
_CENTRE = (0.5 + 2**-20, 0.5 + 2**-21 * math.pi)


def parcel_means(
    cube: xr.DataArray,
    parcels: Features,
    *,
    label: str | None = None,
    layer: str | None = None,
    ignore: Sequence[Any] = (),
    max_per_class: int | None = None,
) -> xr.DataArray:
    """The mean series of each polygon, (item, band, time). Only the tiles they touch are read.

    A date's mean is over the pixels whose centre the polygon covers and that have all bands on
    that date. Polygons that overlap each count the pixels they share. A point, or a polygon that
    covers no centre, takes the pixel that it lies in.

    Parameters
    ----------
    cube
        (time, band, y, x).
    parcels
        A vector file or a GeoDataFrame, in any CRS.
    label
        The column of the classes, for training: parcels without a class are then left out, and
        with a warning those without data. By default every parcel is kept, in the file's order.
    layer
        The layer of a file that has several.
    ignore
        Labels that mean no label.
    max_per_class
        Keep at most this many parcels of each class, drawn at random.

    Returns
    -------
    Floats in memory, NaN where a parcel has no valid pixel. The coordinates are `group` (the
    parcel's place in the file), `pixels` (the centres it covers), `x`, `y` and `label`.
    """
    if label is None and (as_list(ignore) or max_per_class is not None):
        raise InputError("ignore and max_per_class go by class. Name its column with label=.")
    if max_per_class is not None and max_per_class < 1:
        raise InputError("max_per_class must be at least 1.")
    cube, features = tiled(cube), read_parcels(parcels, label, layer)
    shapes, places = shapes_inside(features, cube, title_of(parcels)), pd.RangeIndex(len(features))
    if label is not None:
        labels = labels_of(features, label, title_of(parcels))
        labels = labels[~ignored(labels, ignore)]
        inside = labels[labels.index.isin(shapes.index)]
        places = _at_most(inside, max_per_class or len(labels))
        shapes = shapes[places]

    values = np.full((len(places), *cube.shape[1::-1]), np.nan, np.result_type(cube, np.float32))
    pixels = np.zeros(len(places), np.int64)
    for batch, means, counts in means_by_batch(cube, shapes):
        rows = places.get_indexer(batch)
        values[rows], pixels[rows] = means, counts
    centres = shapes.centroid.get_coordinates().reindex(places).to_numpy().T
    x, y = grid_of(cube).transform @ centres
    per_item = {"group": places.to_numpy(), "pixels": pixels, "x": x, "y": y}
    coords: dict[str, Any] = {name: ("item", column) for name, column in per_item.items()}
    coords |= {dim: cube[dim].values for dim in ("band", "time") if dim in cube.coords}
    items = xr.DataArray(values, dims=("item", "band", "time"), coords=coords, name="samples")
    if label is None:
        return items

    seen = np.isfinite(values[:, 0]).any(axis=1)
    if not seen.any():
        raise nothing_inside(grid_of(cube))
    if lost := len(labels) - len(inside) + np.sum(~seen):
        warn(
            f"{lost:,} of {len(labels):,} labelled parcels are left out: they lie outside the "
            "image, or have no valid pixel.",
            BadItemsWarning,
        )
    items = items.assign_coords(label=("item", np.array(labels[places].tolist())))
    return items if seen.all() else items[seen]


def _at_most(labels: pd.Series, limit: int) -> pd.Index:
    shuffled = labels.iloc[np.argsort(uniform(labels.index.to_numpy(), 0))]
    return shuffled.groupby(shuffled).head(limit).index.sort_values()


def read_parcels(parcels: Features, label: str | None, layer: str | None) -> geopandas.GeoDataFrame:
    """The parcels with all their columns."""
    is_text = (
        isinstance(parcels, str | os.PathLike) and is_table(parcels) and not is_parquet(parcels)
    )
    if is_raster(parcels) or (is_text and label is None):
        raise InputError("Parcels come in a vector file, such as a GeoPackage. Save them as one.")
    return read_features(parcels, label, layer)


def shapes_inside(
    features: geopandas.GeoDataFrame, cube: xr.DataArray, name: str
) -> geopandas.GeoSeries:
    """The shapes, in pixels, that meet the cube. Raises if none does."""
    grid = grid_of(cube)
    shapes = in_pixels(features, grid, name)
    shapes = shapes[shapes.intersects(shapely.box(0, 0, grid.width, grid.height))]
    if shapes.empty:
        raise nothing_inside(grid, "parcel")
    return shapes


def means_by_batch(
    cube: xr.DataArray, shapes: geopandas.GeoSeries, *, whole: bool = False
) -> Iterator[tuple[Array, Array, Array]]:
    """The index of some shapes, their means (item, band, time) and their numbers of pixels.

    A batch holds neighbours whose sums fit the memory budget, or with `whole` all shapes.
    """
    dates, bands = cube.shape[:2]
    tops, lefts = (np.cumsum((0, *chunks)) for chunks in cube.data.chunks[2:])
    down, across = np.indices(cube.data.numblocks[2:]).reshape(2, -1)
    windows = np.stack([lefts[across], tops[down], lefts[across + 1], tops[down + 1]], axis=1)
    tiles = shapely.STRtree(shapely.box(*windows.T))
    pairs = pd.DataFrame(tiles.query(shapes.to_numpy(), "intersects").T, columns=["shape", "tile"])
    size = len(shapes) if whole else max(memory_budget() // (16 * dates * (bands + 1) + 1024), 1)
    turn = pairs.groupby("shape")["tile"].min().rank(method="first").astype(int) - 1
    for _, batch in pairs.groupby(pairs["shape"].map(turn // size)):
        name, layer = f"parcels-{uuid.uuid4().hex}", {}
        for n, (tile, members) in enumerate(batch.groupby("tile")["shape"]):
            # Each task gets shapes of its own: threads cannot share one that GEOS has prepared.
            own = shapes.iloc[members].to_wkb()
            values = TaskRef((cube.data.name, 0, 0, int(down[tile]), int(across[tile])))
            layer[name, n] = Task((name, n), _sums, values, windows[tile], own, nodata_of(cube))
        graph = HighLevelGraph.from_collections(name, layer, [cube.data])
        summaries = da.Array(graph, name, ((1,) * len(layer),), meta=np.empty(0, object))
        places = shapes.index[batch["shape"].unique()].to_numpy()
        yield places, *_means(tree_reduce(summaries, "averaging"), places, cube)


def _sums(tile: Array, window: Array, shapes: pd.Series, nodata: float) -> _Sums:
    """The sums in one tile. The pixel that stands in for parcel n has the key ~n."""
    corner, end = window[:2], window[2:]
    geometries = shapely.from_wkb(shapes.to_numpy())
    bounds = shapely.bounds(geometries)
    starts = np.clip(np.floor(bounds[:, :2]), corner, end).astype(int)
    stops = np.clip(np.ceil(bounds[:, 2:]), corner, end).astype(int)
    sums: _Sums = {}
    for place, shape, start, stop in zip(shapes.index, geometries, starts, stops, strict=True):
        x, y = (np.arange(start[n], stop[n]) + _CENTRE[n] for n in (0, 1))
        shapely.prepare(shape)
        covered = shapely.contains_xy(shape, x, y[:, None])
        shapely.destroy_prepared(shape)
        (left, top), (right, bottom) = start - corner, stop - corner
        if count := int(np.count_nonzero(covered)):
            sums[place] = *_valid_sums(tile[..., top:bottom, left:right], covered, nodata), count
            continue
        within = shapely.get_coordinates(shape.representative_point())[0]
        if ((corner <= within) & (within < end)).all():
            left, top = within.astype(int) - corner
            pixel = tile[..., top : top + 1, left : left + 1]
            sums[~place] = *_valid_sums(pixel, np.ones((1, 1), bool), nodata), 0
    return sums


def _valid_sums(values: Array, covered: Array, nodata: float) -> tuple[Array, Array]:
    box = values.reshape(*values.shape[:2], -1)
    pixels = as_float(box.compress(covered.ravel(), axis=2), nodata)
    valid = np.isfinite(pixels).all(axis=1)
    np.copyto(pixels, 0, where=~valid[:, None])
    return pixels.astype(float) @ np.ones(pixels.shape[2]), valid.sum(axis=1)


def _means(sums: _Sums, places: Array, cube: xr.DataArray) -> tuple[Array, Array]:
    means = np.full((len(places), *cube.shape[1::-1]), np.nan, np.result_type(cube, np.float32))
    pixels = np.zeros(len(places), np.int64)
    for row, place in enumerate(places.tolist()):
        if found := sums.get(place) or sums.get(~place):
            total, valid, pixels[row] = found
            np.divide(total.T, valid, out=means[row], where=valid > 0)
    return means, pixels
