"""Find the labelled pixels of a grid, from polygons, points or a label raster."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import pyogrio.errors
import shapely
import xarray as xr
from odc.geo.geobox import GeoBox
from rasterio.features import rasterize

from riemdask.errors import BadItemsWarning, InputError
from riemdask.imagery.codes import NO_CODE, codes_on, require_crs
from riemdask.storage import tables
from riemdask.storage.atomic import Location, redacted

_RASTERS = (".tif", ".tiff", ".jp2", ".vrt", ".img")
_WINDOW = 1024
NO_FEATURE = -1


def labelled_pixels(labels: Any, label: str | None, grid: GeoBox) -> Iterator[pd.DataFrame]:
    """Tables of `row`, `column`, `label`, `feature` and `polygon`, for each piece of the grid."""
    if isinstance(labels, geopandas.GeoDataFrame):
        return _from_features(labels, label, grid, "The GeoDataFrame")
    if isinstance(labels, xr.DataArray) or Path(labels).suffix.lower() in _RASTERS:
        return _from_raster(labels, grid)
    return _from_features(_read_features(labels, label), label, grid, redacted(labels))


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


def _read_features(path: Any, label: str | None) -> geopandas.GeoDataFrame:
    if tables.is_table(path):
        table = tables.read_table(path, label or "label")
        column = table.require([label or "label"], "the classes")
        table = table.without_blanks(column)
        east = table.numbers(table.require(tables.LONGITUDE, "the position"))
        north = table.numbers(table.require(tables.LATITUDE, "the position"))
        points = geopandas.points_from_xy(east, north, crs="EPSG:4326")
        return geopandas.GeoDataFrame({label or "label": table.labels(column)}, geometry=points)
    try:
        layers = pyogrio.list_layers(path)
        if len(spatial := [name for name, geometry in layers if geometry]) != 1:
            raise InputError(
                f"{redacted(path)} has {len(spatial)} map layers ({', '.join(spatial)}). "
                "Save the labels alone, or pass geopandas.read_file(path, layer=...)."
            )
        return geopandas.read_file(path, layer=spatial[0])
    except pyogrio.errors.DataSourceError as error:
        raise InputError(f"Cannot read the labels: {redacted(error)}") from None


def _label_column(features: geopandas.GeoDataFrame, label: str | None, name: str) -> pd.Series:
    columns = [column for column in features if column != features.geometry.name]
    wanted = label or (columns[0] if len(columns) == 1 else "label")
    found = [c for c in columns if c == wanted] or [
        c for c in columns if c.lower() == wanted.lower()
    ]
    if not found:
        raise InputError(
            f"{name} has no column {wanted!r}. Name the one that holds the classes with label= "
            f"(--label): it has {', '.join(columns)}."
        )
    values = features[found[0]].dropna()
    if pd.api.types.is_numeric_dtype(values):
        return values.astype(np.int64) if (values == values.round()).all() else values
    values = values.astype(str).str.strip()
    return tables.one_spelling(values[values != ""])


def _from_features(
    features: geopandas.GeoDataFrame, label: str | None, grid: GeoBox, name: str
) -> Iterator[pd.DataFrame]:
    features = features.reset_index(drop=True)
    labels = _label_column(features, label, name)
    shapes = features.geometry[labels.index]
    if features.crs or grid.crs:
        require_crs(features.crs, grid, name)
        shapes = shapes.to_crs(grid.crs and grid.crs.proj)
    inverse = ~grid.transform
    shapes = shapes[shapes.notna() & ~shapes.is_empty].affine_transform(inverse.to_shapely())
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
        near = polygons.iloc[np.sort(polygons.sindex.query(box))].translate(-left, -top)
        if near.empty:
            continue
        pairs = list(zip(near, near.index, strict=True))
        shape = (window[0].stop - top, window[1].stop - left)
        last, first = (
            rasterize(order, shape, fill=NO_FEATURE, dtype="int32")
            for order in (pairs, pairs[::-1])
        )
        rows, columns = np.nonzero(last != NO_FEATURE)
        owners, rivals = last[rows, columns], first[rows, columns]
        used.update(np.unique(owners), np.unique(rivals))
        # The polygons are in class order, so these differ where polygons of two classes overlap.
        sure = labels[owners].to_numpy() == labels[rivals].to_numpy()
        found = _table(rows + top, columns + left, labels[owners].to_numpy(), owners, True)
        yield found[sure]
    if 0 < len(used) < len(labels):
        warnings.warn(
            f"{len(labels) - len(used):,} of {len(labels):,} labelled features are left out: they "
            "lie outside the cube, or cover no pixel's centre.",
            BadItemsWarning,
            stacklevel=3,
        )
