"""Find the labelled pixels of a grid, from polygons, points or a label raster."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.features import rasterize

from riemdask.arrays import as_list
from riemdask.errors import BadItemsWarning, InputError, warn
from riemdask.imagery.codes import NO_CODE, codes_on
from riemdask.imagery.grid import describe
from riemdask.imagery.map_files import open_map
from riemdask.imagery.vectors import ignored, in_pixels, labels_of, read_features, title_of
from riemdask.storage.locations import Location, is_zarr

_RASTERS = (".tif", ".tiff", ".jp2", ".vrt", ".img")
_WINDOW = 1024
NO_FEATURE = -1


def labelled_pixels(
    labels: Any,
    label: str | None,
    grid: GeoBox,
    layer: str | None = None,
    ignore: Sequence[Any] = (),
) -> Iterator[pd.DataFrame]:
    """Tables of `row`, `column`, `label`, `feature` and `polygon`, for each piece of the grid.

    No table is empty, and it raises if there is none.
    """
    ignore = as_list(ignore)
    if isinstance(labels, str | os.PathLike) and is_zarr(labels):
        labels = open_map(labels)
    if isinstance(labels, xr.Dataset) and "label" in labels:
        labels = labels["label"]
    if is_raster(labels):
        pieces = _from_raster(labels, grid)
    else:
        features, name = read_features(labels, label, layer), title_of(labels)
        classes = labels_of(features, label, name)
        pieces = _from_features(
            in_pixels(features, grid, name), classes[~ignored(classes, ignore)], grid
        )
    found = False
    for piece in pieces:
        if len(piece := piece[~ignored(piece["label"], ignore)] if ignore else piece):
            found = True
            yield piece
    if not found:
        raise nothing_inside(grid)


def is_raster(labels: Any) -> bool:
    """Whether labels are a raster, and not features."""
    if isinstance(labels, str | os.PathLike):
        return Path(labels).suffix.lower() in _RASTERS
    return isinstance(labels, xr.DataArray)


def nothing_inside(grid: GeoBox, kind: str = "label") -> InputError:
    """The error for labels of another place."""
    return InputError(
        f"No {kind} lies inside the image, which has {describe(grid)}. "
        f"Check that the {kind}s are of this area, are not all left out, and have the right CRS."
    )


def _windows(grid: GeoBox) -> Iterator[tuple[slice, slice]]:
    for top in range(0, grid.height, _WINDOW):
        for left in range(0, grid.width, _WINDOW):
            yield (
                slice(top, min(top + _WINDOW, grid.height)),
                slice(left, min(left + _WINDOW, grid.width)),
            )


def _table(rows: Any, columns: Any, labels: Any, feature: Any, polygon: bool) -> pd.DataFrame:
    names = ("row", "column", "label", "feature", "polygon")
    return pd.DataFrame(dict(zip(names, (rows, columns, labels, feature, polygon), strict=True)))


def _from_raster(labels: xr.DataArray | Location, grid: GeoBox) -> Iterator[pd.DataFrame]:
    codes, classes = codes_on(grid, labels, (_WINDOW, _WINDOW))
    for window, block in zip(_windows(grid), codes.blocks.ravel(), strict=True):
        values = block.compute()
        rows, columns = np.nonzero(values != NO_CODE)
        names = (
            values[rows, columns] if classes is None else np.array(classes)[values[rows, columns]]
        )
        yield _table(rows + window[0].start, columns + window[1].start, names, NO_FEATURE, False)


def _from_features(
    shapes: geopandas.GeoSeries, labels: pd.Series, grid: GeoBox
) -> Iterator[pd.DataFrame]:
    shapes = shapes[shapes.index.isin(labels.index)]
    are_points = shapes.geom_type.isin(["Point", "MultiPoint"])
    used = set()

    positions, owners = shapely.get_coordinates(shapes[are_points], return_index=True)
    inside = ((positions >= 0) & (positions < (grid.width, grid.height))).all(axis=1)
    columns, rows = positions[inside].astype(np.int64).T
    owners = shapes.index[are_points][owners[inside]]
    used.update(owners)
    yield _table(rows, columns, labels[owners].to_numpy(), owners, False)

    polygons = shapes[~are_points].loc[
        labels[shapes.index[~are_points]].sort_values(kind="stable").index
    ]
    for window in _windows(grid) if len(polygons) else ():
        top, left = window[0].start, window[1].start
        box = shapely.box(left, top, window[1].stop, window[0].stop)
        near = polygons.iloc[np.sort(polygons.sindex.query(box))]
        if near.empty:
            continue
        pairs = list(zip(map(json.loads, shapely.to_geojson(near)), near.index, strict=True))
        shape = (window[0].stop - top, window[1].stop - left)
        corner = Affine.translation(left, top)
        last, first = (
            rasterize(order, shape, fill=NO_FEATURE, transform=corner, dtype="int32")
            for order in (pairs, pairs[::-1])
        )
        rows, columns = np.nonzero(last != NO_FEATURE)
        owners, rivals = last[rows, columns], first[rows, columns]
        used.update(np.unique(owners), np.unique(rivals))
        # The polygons are in class order, so these differ where polygons of two classes overlap.
        sure = owners == rivals
        sure[~sure] = labels[owners[~sure]].to_numpy() == labels[rivals[~sure]].to_numpy()
        yield _table(rows + top, columns + left, labels[owners].array, owners, True)[sure]
    if 0 < len(used) < len(labels):
        warn(
            f"{len(labels) - len(used):,} of {len(labels):,} labelled features are left out: they "
            "lie outside the image, or cover no pixel's centre.",
            BadItemsWarning,
        )
