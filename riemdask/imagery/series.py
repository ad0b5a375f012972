"""Labelled time series from a table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from riemdask.arrays import Array, as_list
from riemdask.errors import BadItemsWarning, InputError, warn
from riemdask.imagery.headers import dated_columns, numbered_columns
from riemdask.imagery.layouts import from_long, from_wide
from riemdask.stats.blocks import spatial_blocks
from riemdask.storage.locations import Location
from riemdask.storage.tables import LATITUDE, LONGITUDE, Table, read_table

_SAMPLE = (
    "sample", "sample_id", "id", "item", "series", "series_id", "point_id", "pixel_id", "point",
    "parcel_id", "field_id", "plot_id", "parcel", "field", "plot", "pid", "fid",
)  # fmt: skip
_DATE = ("date", "time", "datetime", "timestamp", "acquisition_date", "dates")
_BAND = ("band", "band_name", "bands", "variable", "channel")
_FIELD = ("parcel_id", "field_id", "polygon_id", "plot_id", "parcel", "field", "polygon", "plot")


def read_samples(
    path: Location | pd.DataFrame,
    label: str = "label",
    *,
    sample: str | None = None,
    date: str | None = None,
    group: str | None = None,
    bands: Sequence[str] | None = None,
    nodata: float | None = None,
) -> xr.DataArray:
    """Read a long or a wide table of time series, as (item, band, time).

    A long table has a row per sample and date, with a column per band or the columns `band` and
    `value`. A wide one has a row per sample, with columns such as ``B04_2021-03-02`` or ``NDVI_1``;
    or a row per sample and `band`, with a column per date.

    Parameters
    ----------
    path
        A text table, compressed or not; a Parquet file; or a DataFrame.
    label
        The column of the classes. Series without one are left out, with a warning.
    sample, date, group
        The columns of the series, the date, and the group that validation keeps together. By
        default: `sample` or `id`, else the position; `date` or `time`; `group`, else `parcel_id`
        or the like if series share it.
    bands
        The bands to take. By default all: in a long table, the numeric columns that change within
        a series.
    nodata
        A number that stands for missing, besides empty cells.

    Returns
    -------
    Floats, NaN where missing, with the coordinates `label`, `sample` and `group`, and `x` and `y`
    if the table has longitude and latitude. Without a group column, a group is a block of
    neighbours, or else one series. Series of one season share the coordinate `time`; those of
    several have `date` (item, time); numbered columns give neither.
    """
    table, bands = read_table(path, label), as_list(bands)
    label = table.require([label], "the classes")
    band = table.find(*_BAND)
    wide = None if date else _wide_columns(table)
    if wide is None:
        role = "the dates, nor columns named like B04_2021-03-02"
        date = table.require([date] if date else _DATE, role)
    position = [table.find(*LONGITUDE, "x"), table.find(*LATITUDE, "y")]
    identity = _identity(table, sample, position, several_rows=bool(date or band))
    table, items = _labelled_series(table, label, identity)
    firsts = table.rows(~pd.Index(items).duplicated())

    coords = {"label": _one_label_each(table, label, items), "group": np.arange(items.max() + 1)}
    coords["sample"] = firsts.identifiers(identity[0]) if len(identity) == 1 else coords["group"]
    if position[0] and position[1]:
        x, y = (pd.Series(table.numbers(str(c))).groupby(items).first() for c in position)
        if (x + y).notna().any():
            coords["x"], coords["y"] = x.to_numpy(), y.to_numpy()
            coords["group"] = spatial_blocks(coords["x"], coords["y"])
    if group := table.require([group], "the groups") if group else _group_column(firsts):
        _require_filled(firsts, group)
        coords["group"] = firsts.labels(group)

    if wide is None:
        taken = {label, date, band, group, *identity, *position}
        others = [column for column in table.cells if column not in taken]
        series = from_long(table, items, str(date), band, others, bands, nodata)
    else:
        series = from_wide(table, items, wide, band, bands, nodata)
    return series.assign_coords({name: ("item", values) for name, values in coords.items()})


def _wide_columns(table: Table) -> pd.DataFrame | None:
    """The band and time of the columns that hold values, unless dates run down the rows."""
    titles = list(table.cells)
    if len(columns := dated_columns(titles, table.name)):
        return columns
    # Beside a date column, or in the rows of one sample, numbers tell bands apart and not steps.
    if table.find(*_DATE) or (not table.find(*_BAND) and _repeated(table, _SAMPLE[:2])):
        return None
    columns = numbered_columns(titles)
    return columns if len(columns) else None


def _repeated(table: Table, names: Sequence[str]) -> str | None:
    """The first of these columns in which some value occurs twice."""
    columns = filter(None, map(table.find, names))
    return next((column for column in columns if not table.cells[column].is_unique), None)


def _identity(
    table: Table, sample: str | None, position: list[str | None], several_rows: bool
) -> list[str]:
    """The columns that tell series apart; none if each row is one."""
    if sample:
        return [table.require([sample], "the series")]
    if not several_rows:
        named = table.find(*_SAMPLE)
        return [named] if named and table.cells[named].is_unique else []
    if named := _repeated(table, _SAMPLE):
        return [named]
    if all(position):
        return list(filter(None, [*position, table.find("start_date")]))
    return [table.require(_SAMPLE, "the series that a row belongs to")]


def _group_column(firsts: Table) -> str | None:
    if group := firsts.find("group"):
        return group
    field = _repeated(firsts, _FIELD + _SAMPLE)
    return field if field and firsts.filled(field).all() else None


def _require_filled(table: Table, column: str) -> None:
    if (blank := table.text(column) == "").any():
        raise table.fail(column, blank, "is empty. Fill it in every row, or delete the row.")


def _labelled_series(table: Table, label: str, identity: list[str]) -> tuple[Table, Array]:
    """The rows of the series that have a label, and the number of each row's series."""
    items = np.arange(len(table.cells))
    if identity:
        items = table.cells.groupby(identity, sort=False, dropna=False).ngroup().to_numpy()
    labelled = np.bincount(items, table.filled(label)) > 0
    if not labelled.any():
        raise InputError(f"{table.name} has nothing in its column {label!r}. Fill in the classes.")
    if len(identity) == 1:
        # Else rows under a merged cell would pass for one series without a label.
        _require_filled(table, identity[0])
    if not labelled.all():
        line = table.cells.index[np.argmin(labelled[items])]
        warn(
            f"{np.sum(~labelled):,} of {len(labelled):,} series have no label and are left out, "
            f"the first in {table.unit} {line}.",
            BadItemsWarning,
        )
    return table.rows(labelled[items]), pd.factorize(items[labelled[items]])[0]


def _one_label_each(table: Table, label: str, items: Array) -> Array:
    filled = table.filled(label)
    table, items = table.rows(filled), items[filled]
    labels = table.labels(label)
    by_item: Array = labels[np.unique(items, return_index=True)[1]]
    if (clash := labels != by_item[items]).any():
        problem = "is a second class for one sample. Give each series its own identifier."
        raise table.fail(label, clash, problem)
    return by_item
