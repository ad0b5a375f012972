"""Labelled time series from a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.stats.blocks import spatial_blocks
from riemdask.storage import tables
from riemdask.storage.atomic import Location

MAX_VALUES = 2**30

_SAMPLE = ("sample", "sample_id", "id", "item", "series", "point_id", "parcel_id", "field_id")
_DATE = ("date", "time", "datetime", "timestamp")
_NOT_BANDS = ("index", "row", "unnamed: 0", "year", "month", "day", "doy", "step", "t")


def read_samples(
    path: Location,
    label: str = "label",
    *,
    sample: str | None = None,
    date: str | None = None,
    group: str | None = None,
    bands: Sequence[str] | None = None,
    nodata: float | None = None,
) -> xr.DataArray:
    """Read a table with one row per sample and date, as (item, band, time).

    Parameters
    ----------
    path
        A text table, compressed or not.
    label, sample, date, group
        The columns of the class, the series, the date, and the group that validation keeps
        together. By default: `sample` or `id`; `date` or `time`; `group` if there is one.
    bands
        The columns of values. By default, all the numeric ones that change within a series.
    nodata
        A number that stands for missing, besides empty cells.

    Returns
    -------
    Floats, NaN where missing, with the coordinates `label`, `sample` and `group`, and `x` and `y`
    if the table has longitude and latitude. Without a group column, a group is a block of
    neighbours, or else one series. Series of one season share the coordinate `time`; those of
    several have `date` (item, time).
    """
    table = tables.read_table(path, label)
    label = table.require([label], "the classes")
    sample = table.require([sample] if sample else _SAMPLE, "the series that a row belongs to")
    date = table.require([date] if date else _DATE, "the dates")
    group = table.require([group], "the groups") if group else table.find("group")
    position = [table.find(*tables.LONGITUDE), table.find(*tables.LATITUDE)]
    for column in filter(None, (sample, label, group)):
        if (blank := table.cells[column] == "").any():
            raise table.fail(column, blank, "is empty. Fill it in every row, or delete the row.")

    items, _ = pd.factorize(table.cells[sample])
    firsts = np.unique(items, return_index=True)[1]
    labels, dates = table.labels(label), table.dates(date)
    if (clash := labels != labels[firsts][items]).any():
        problem = f"is a second class for one {sample}. Give each series its own {sample}."
        raise table.fail(label, pd.Series(clash, table.cells.index), problem)
    values = _bands(table, bands, {label, sample, date, group, *position}, firsts[items])
    rows = pd.DataFrame({"item": items, "date": dates}, table.cells.index)
    repeated = pd.concat([rows, values], axis=1).duplicated()
    if (twice := rows.duplicated() & ~repeated).any():
        problem = f"occurs twice for one {sample}, with other values. Keep one row."
        raise table.fail(date, twice, problem)

    coords: dict[str, Any] = {"label": labels[firsts], "sample": table.labels(sample)[firsts]}
    coords["group"] = np.arange(len(firsts))
    if position[0] and position[1]:
        coords["x"], coords["y"] = (table.numbers(str(column))[firsts] for column in position)
        coords["group"] = spatial_blocks(coords["x"], coords["y"])
    if group:
        coords["group"] = table.labels(group)[firsts]
    coords = {name: ("item", column) for name, column in coords.items()}

    slots, calendar = _calendar(rows)
    shape = (len(firsts), values.shape[1], calendar.shape[-1])
    if np.prod(shape) > MAX_VALUES:
        raise InputError(f"{table.name} makes an array of shape {shape}. Use fewer samples.")
    series = np.full(shape, np.nan)
    series[items, :, slots] = values.mask(values == nodata).to_numpy()
    coords["band"] = list(values)
    coords |= {"time": calendar} if calendar.ndim == 1 else {"date": (("item", "time"), calendar)}
    return xr.DataArray(series, dims=("item", "band", "time"), coords=coords, name="samples")


def _bands(
    table: tables.Table, bands: Sequence[str] | None, taken: set[str | None], first_rows: Array
) -> pd.DataFrame:
    if bands:
        columns = [table.require([band], "a band") for band in bands]
    else:
        taken = taken | {table.find(name) for name in _NOT_BANDS}
        columns = [c for c in table.cells if c not in taken and table.is_numeric(c)]
    values = pd.DataFrame({column: table.numbers(column) for column in columns}, table.cells.index)
    if not bands and columns:
        changes = values.groupby(first_rows).max() > values.groupby(first_rows).min()
        counts_rows = (values.diff().iloc[1:] == 1).all()
        values = values.loc[:, changes.any() & ~counts_rows]
    if values.empty:
        raise InputError(
            f"{table.name} has no numeric column that changes within a series. "
            "Give it one row per sample and date, and one column per band."
        )
    return values


def _calendar(rows: pd.DataFrame) -> tuple[Array, Array]:
    """Each row's place along time, and the dates: (time,) if of one season, else (item, time)."""
    dates = rows["date"].to_numpy()
    shared, slots = np.unique(dates, return_inverse=True)
    by_item = rows.groupby("item")["date"]
    longest = (by_item.max() - by_item.min()).max()
    ranks = by_item.rank(method="dense").to_numpy(int) - 1
    if np.ptp(shared) <= longest + np.timedelta64(60, "D") and len(shared) <= 4 * (ranks.max() + 1):
        return slots, shared
    own = np.full((by_item.ngroups, ranks.max() + 1), np.datetime64("NaT", "s"))
    own[rows["item"], ranks] = dates
    return ranks, own
