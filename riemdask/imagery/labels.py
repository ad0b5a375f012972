"""Find the labelled pixels of a grid, from polygons, points or a label raster."""

import json
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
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
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from riemdask.errors import BadItemsWarning, InputError
from riemdask.imagery.grid import describe, grid_of, same_grid
from riemdask.imagery.scenes import opened
from riemdask.storage import tables
from riemdask.storage.atomic import redacted

_RASTERS = (".tif", ".tiff", ".jp2", ".vrt", ".img")
_WINDOW = 1024
NO_FEATURE = -1


def labelled_pixels(labels: Any, label: str | None, grid: GeoBox) -> Iterator[pd.DataFrame]:
    """Tables of `row`, `column`, `label`, `feature` and `polygon`, for each piece of the grid."""
    if isinstance(labels, xr.DataArray):
        return _from_array(labels, grid)
    if isinstance(labels, geopandas.GeoDataFrame):
        return _from_features(labels, label, grid, "The GeoDataFrame")
    if Path(labels).suffix.lower() in _RASTERS:
        return _from_raster(str(labels), grid)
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


def _from_codes(values: Any, window: tuple[slice, slice], classes: Any) -> pd.DataFrame:
    rows, columns = np.nonzero(np.isfinite(values))
    codes = values[rows, columns]
    if (codes != codes.round()).any():
        raise InputError("The label raster holds fractions. Give each class a whole number.")
    labels = codes.astype(np.int64) if classes is None else np.array(classes)[codes.astype(int)]
    return _table(rows + window[0].start, columns + window[1].start, labels, NO_FEATURE, False)


def _from_array(labels: xr.DataArray, grid: GeoBox) -> Iterator[pd.DataFrame]:
    labels = labels.squeeze([dim for dim in labels.dims if dim not in ("y", "x")])
    if not same_grid(grid, own := grid_of(labels)):
        raise InputError(
            f"The labels are on another grid ({describe(own)}) than the cube ({describe(grid)}). "
            "Reproject them, or pass them as a file."
        )
    nodata = labels.attrs.get("nodata", labels.attrs.get("_FillValue", np.nan))
    for window in _windows(grid):
        values = labels.transpose("y", "x")[window].to_numpy().astype(float)
        values[values == nodata] = np.nan
        yield _from_codes(values, window, labels.attrs.get("classes"))


def _from_raster(path: str, grid: GeoBox) -> Iterator[pd.DataFrame]:
    with ExitStack() as stack:
        raster = stack.enter_context(opened(path))
        classes = json.loads(raster.tags().get("classes", "null"))
        if not same_grid(grid, GeoBox(raster.shape, raster.transform, raster.crs)):
            _require_crs(raster.crs, grid, redacted(path))
            onto = {"transform": grid.transform, "width": grid.width, "height": grid.height}
            warped = WarpedVRT(raster, crs=grid.crs, dtype="float64", nodata=np.nan, **onto)
            raster = stack.enter_context(warped)
        for window in _windows(grid):
            values = raster.read(1, window=Window.from_slices(*window), masked=True)
            yield _from_codes(values.astype(float).filled(np.nan), window, classes)


def _require_crs(crs: Any, grid: GeoBox, name: str) -> None:
    if not crs or not grid.crs:
        raise InputError(
            f"{'The cube' if crs else name} has no CRS, so the labels cannot be placed. Assign one."
        )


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
    return values[values != ""]


def _from_features(
    features: geopandas.GeoDataFrame, label: str | None, grid: GeoBox, name: str
) -> Iterator[pd.DataFrame]:
    features = features.reset_index(drop=True)
    labels = _label_column(features, label, name)
    shapes = features.geometry[labels.index]
    if features.crs or grid.crs:
        _require_crs(features.crs, grid, name)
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
