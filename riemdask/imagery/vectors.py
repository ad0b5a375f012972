"""Read polygons and points from any vector file, and place them on a grid."""

import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pyogrio.errors
import shapely
from odc.geo.geobox import GeoBox

from riemdask.arrays import Array, as_list
from riemdask.errors import InputError
from riemdask.imagery.codes import require_crs
from riemdask.storage import cells, tables
from riemdask.storage.locations import Location, redacted

type Features = Location | geopandas.GeoDataFrame | geopandas.GeoSeries

_ARCHIVED = (".shp", ".gpkg", ".geojson", ".fgb", ".kml", ".gdb")
# With NumPy's dtypes, one empty cell would turn a column of identifiers into floats.
_NULLABLE = {
    pyarrow.bool_(): pd.BooleanDtype(),
    pyarrow.int16(): pd.Int16Dtype(),
    pyarrow.int32(): pd.Int32Dtype(),
    pyarrow.int64(): pd.Int64Dtype(),
}


def title_of(source: Features) -> str:
    """What messages call the features."""
    return "The GeoDataFrame" if isinstance(source, pd.DataFrame | pd.Series) else redacted(source)


def read_features(
    source: Features, label: str | None = None, layer: str | None = None
) -> geopandas.GeoDataFrame:
    """All columns of a vector file, or the `label` of a table of positions.

    Of several layers, `layer` is read, or else the only one that has the column `label`.
    """
    if isinstance(source, geopandas.GeoDataFrame):
        return source
    if isinstance(source, geopandas.GeoSeries):
        return source.to_frame("geometry")
    try:
        if isinstance(source, pd.DataFrame):
            return _from_table(source, label or "label")
        if tables.is_parquet(source) and b"geo" in (
            pyarrow.parquet.read_schema(source).metadata or ()
        ):
            return geopandas.read_parquet(source, to_pandas_kwargs={"types_mapper": _NULLABLE.get})
        if tables.is_table(source):
            return _from_table(source, label or "label")
        parts = [_read_layer(*found) for found in _layers(source, label, layer)]
        return parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)
    except (
        pyogrio.errors.DataSourceError,
        pyogrio.errors.DataLayerError,
        pyarrow.ArrowInvalid,
        zipfile.BadZipFile,
    ) as error:
        raise InputError(f"Cannot read {title_of(source)}: {redacted(error)}") from None


def _datasets(source: Location) -> list[str]:
    """The file itself, or those in a zip: GDAL looks into none of its folders."""
    if Path(source).suffix.lower() != ".zip" or not Path(source).is_file():
        return [str(source)]
    with zipfile.ZipFile(source) as archive:
        members = [PurePosixPath(name) for name in archive.namelist()]
    inside = {
        path
        for member in members
        for path in (member, member.parent)
        if path.suffix.lower() in _ARCHIVED and not path.name.startswith(".")
    }
    return [f"/vsizip/{Path(source).absolute()}/{path}" for path in sorted(inside)]


def _layers(source: Location, label: str | None, layer: str | None) -> list[tuple[str, str]]:
    """The dataset and the name of each layer to read."""
    layers = [
        (dataset, name)
        for dataset in _datasets(source)
        for name, geometry in pyogrio.list_layers(dataset)
        if geometry
    ]
    chosen = [found for found in layers if not layer or found[1].casefold() == layer.casefold()]
    # The layers of KML are the folders of one collection.
    if chosen and Path(source).suffix.lower() in (".kml", ".kmz"):
        return chosen
    if len(chosen) > 1 and label:
        fields = (pyogrio.read_info(*found)["fields"] for found in chosen)
        chosen = [
            c for c, names in zip(chosen, fields, strict=True) if _find(label, names)
        ] or chosen
    if len(chosen) != 1:
        raise InputError(
            f"{redacted(source)} has the map layers {', '.join(name for _, name in layers)}. "
            "Name one with layer= (--layer)."
            if layers
            else f"{redacted(source)} has no geometries. Give a vector file, or a CSV of points."
        )
    return chosen


def _read_layer(dataset: str, layer: str) -> geopandas.GeoDataFrame:
    info = pyogrio.read_info(dataset, layer)
    key, encoding = info["fid_column"], info["encoding"]
    features = pyogrio.read_dataframe(
        dataset,
        layer,
        # GDAL recodes all text but that of a shapefile which names no encoding.
        encoding=encoding if info["driver"] == "ESRI Shapefile" and encoding != "UTF-8" else None,
        fid_as_index=bool(key) and key not in info["fields"],
        on_invalid="fix",
        use_arrow=True,
        arrow_to_pandas_kwargs={"types_mapper": _NULLABLE.get},
    )
    return features.rename_axis(features.index.name and key)


def _from_table(source: Location | pd.DataFrame, label: str) -> geopandas.GeoDataFrame:
    table = tables.read_table(source, label)
    column = table.require([label], "the classes")
    table = table.rows(table.filled(column))
    if wkt := None if table.find(*tables.LONGITUDE) else table.find("wkt", "geometry", "geom"):
        shapes = shapely.from_wkt(table.text(wkt).to_numpy(object), on_invalid="ignore")
        if (wrong := shapely.is_missing(shapes) & table.filled(wkt)).any():
            raise table.fail(wkt, wrong, "is not a geometry. Write it as WKT.")
        east = north = wkt
    else:
        east = table.require([*tables.LONGITUDE, "x"], "the position")
        north = table.require([*tables.LATITUDE, "y"], "the position")
        shapes = shapely.points(table.numbers(east), table.numbers(north))
    beyond = abs(shapely.bounds(shapes)) > (360, 90, 360, 90)
    for position, wrong in (east, beyond[:, ::2]), (north, beyond[:, 1::2]):
        if wrong.any():
            raise table.fail(
                position,
                wrong.any(axis=1),
                "is not in degrees, and a table names no CRS. "
                "Give longitude and latitude, or save the labels as a GeoPackage.",
            )
    return geopandas.GeoDataFrame({label: table.labels(column)}, geometry=shapes, crs="EPSG:4326")


def _find(wanted: str, columns: Sequence[Any]) -> Any:
    alike = (name for name in columns if cells.column_key(name) == cells.column_key(wanted))
    return wanted if wanted in columns else next(alike, None)


def labels_of(features: geopandas.GeoDataFrame, label: str | None, name: str) -> pd.Series:
    """The class of each feature that has one, indexed by the feature's place in the file."""
    columns = [column for column in features if column != features.geometry.name]
    wanted = label or (columns[0] if len(columns) == 1 else "label")
    if (column := _find(wanted, columns)) is None:
        raise InputError(
            f"{name} has no column {wanted!r}. Name the one that holds the classes with label= "
            f"(--label): it has {', '.join(map(str, columns))}."
        )
    values = features[column].reset_index(drop=True).dropna()
    if pd.api.types.is_numeric_dtype(values):
        values = values.astype(np.int64 if (values == values.round()).all() else float)
    else:
        values = values.astype(str).str.strip()
        values = pd.Series(cells.one_spelling(values), values.index)[values != ""]
    if values.empty:
        raise InputError(f"{name} has nothing in its column {column!r}. Fill in the classes.")
    return values


def ignored(labels: pd.Series, ignore: Sequence[Any]) -> Array:
    """Which labels are among `ignore`, in any spelling."""
    keys = set(map(cells.spelling_key, as_list(ignore)))
    found = [label for label in labels.unique() if cells.spelling_key(label) in keys]
    return np.array(labels.isin(found))


def in_pixels(features: geopandas.GeoDataFrame, grid: GeoBox, name: str) -> geopandas.GeoSeries:
    """Valid shapes in (column, row), indexed by their place in the file; none that is empty."""
    shapes = features.geometry.reset_index(drop=True)
    if shapes.crs or grid.crs:
        require_crs(shapes.crs, grid, name)
        shapes = shapes.to_crs(grid.crs and grid.crs.proj)
    shapes = shapes[np.isfinite(shapes.bounds).all(axis=1)]
    inverse = ~grid.transform
    moved = shapely.transform(shapes.to_numpy(), lambda x, y: inverse @ (x, y), interleaved=False)
    invalid = ~shapely.is_valid(moved)
    moved[invalid] = shapely.make_valid(moved[invalid], method="structure", keep_collapsed=False)
    return geopandas.GeoSeries(moved, shapes.index)[~shapely.is_empty(moved)]
