"""Arrange the values of a long or a wide table as (item, band, time)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from riemdask.arrays import Array
from riemdask.engine.names import match_names
from riemdask.errors import InputError
from riemdask.storage.tables import Table

MAX_VALUES = 2**30
DIMS = ("item", "band", "time")

_VALUE = ("value", "values", "reflectance", "mean", "median")
_NOT_BANDS = (
    "index", "row", "unnamed: 0", "year", "month", "week", "day", "doy", "step", "t", "fid", "id",
    "system:index", "system:time_start",
)  # fmt: skip


def from_long(
    table: Table,
    items: Array,
    date: str,
    band: str | None,
    others: Sequence[str],
    bands: Sequence[str] | None,
    nodata: float | None,
) -> xr.DataArray:
    """A row per item and date, with a column per band; or per item, date and `band`.

    `items` numbers each row's series from 0, and `others` are the columns that may hold values.
    """
    slots, calendar = _calendar(items, table.dates(date))
    if band:
        names, places = _chosen(table.labels(band), bands, table.name)
        value = table.find(*_VALUE)
        columns = [value] if value else _changing(table, others, items)
        if len(columns) > 1:
            raise InputError(
                f"{table.name} may have its values in {' or '.join(columns)}. "
                "Name the right column 'value'."
            )
        targets = {columns[0]: (items, places, slots)}
    else:
        names = [table.require([name], "a band") for name in bands or ()]
        names = names or _changing(table, others, items)
        targets = {name: (items, np.array(n), slots) for n, name in enumerate(names)}
    shape = (items.max() + 1, len(names), calendar.shape[-1])
    return _labelled(_filled(table, shape, targets, nodata), names, calendar)


def from_wide(
    table: Table,
    items: Array,
    columns: pd.DataFrame,
    band: str | None,
    bands: Sequence[str] | None,
    nodata: float | None,
) -> xr.DataArray:
    """A row per item, or per item and `band`. `columns` has the band and time of each title."""
    times, slots = np.unique(columns["time"].to_numpy(), return_inverse=True)
    if band:
        names, places = _chosen(table.labels(band), bands, table.name)
        per_column = [places] * len(columns)
    else:
        titles = columns["band"].replace("", bands[0] if bands else "value")
        names, places = _chosen(titles.to_numpy(str), bands, table.name)
        per_column = list(places)
    targets = {
        column: (items, place, slot)
        for column, place, slot in zip(columns.index, per_column, slots, strict=True)
        if np.any(place >= 0)
    }
    series = _filled(table, (items.max() + 1, len(names), len(times)), targets, nodata)
    if times.dtype.kind != "M":
        return _labelled(series, names, None)
    items, slots = np.nonzero(~np.isnan(series).all(axis=1))
    if not len(items):
        raise InputError(f"{table.name} has no value under its dates. Fill them in.")
    own_slots, calendar = _calendar(items, times[slots], len(series))
    if calendar.ndim == 1:
        return _labelled(series, names, times)
    packed = np.full((*series.shape[:2], calendar.shape[1]), np.nan)
    packed[items, :, own_slots] = series[items, :, slots]
    return _labelled(packed, names, calendar)


def _chosen(found: Array, bands: Sequence[str] | None, owner: str) -> tuple[list[str], Array]:
    """The bands to take, and the place among them of each that is `found`, or −1."""
    codes, present = pd.factorize(found)
    present = [str(name) for name in present]
    order = match_names(bands, present, owner) if bands else range(len(present))
    return [present[n] for n in order], pd.Index(order).get_indexer(codes)


def _changing(table: Table, columns: Sequence[str], items: Array) -> list[str]:
    """The numeric columns that change within a series, unless they count rows or dates."""
    counters = {table.find(name) for name in _NOT_BANDS}
    firsts = np.unique(items, return_index=True)[1][items]

    def changes(column: str) -> bool:
        if not table.is_numeric(column):
            return False
        try:
            values = table.numbers(column)
        except InputError:
            cells = table.cells[column].array
            if cells.equals(cells[firsts]):  # Such as a parcel's code.
                return False
            raise
        known, one_of_each = ~np.isnan(values), np.empty(items.max() + 1)
        one_of_each[items[known]] = values[known]
        counts_rows = values[0] % 1 == 0 and (np.diff(values) == 1).all()
        return bool((known & (values != one_of_each[items])).any() and not counts_rows)

    changing = [column for column in columns if column not in counters and changes(column)]
    if not changing:
        raise InputError(
            f"{table.name} has no numeric column that changes within a series. "
            "Give it one row per sample and date, and one column per band."
        )
    return changing


def _filled(
    table: Table, shape: tuple[int, ...], targets: dict[str, Any], nodata: float | None
) -> Array:
    """The values of each column at its (item, band, time); a band of −1 is not wanted."""
    if math.prod(map(int, shape)) > MAX_VALUES:
        raise InputError(f"{table.name} makes more than {MAX_VALUES:,} values. Use fewer samples.")
    series = np.full(math.prod(shape), np.nan)
    for column, (items, bands, slots) in targets.items():
        values = table.numbers(column)
        rows = np.flatnonzero(~np.isnan(values) & (values != nodata) & (bands >= 0))
        places, values = ((items * shape[1] + bands) * shape[2] + slots)[rows], values[rows]
        fresh = np.flatnonzero(np.isnan(series[places]))[::-1]  # Of two, the first is written last.
        series[places[fresh]] = values[fresh]
        if (clash := series[places] != values).any():
            raise table.fail(
                column,
                pd.Series(clash, table.cells.index[rows]),
                "is for a sample, band and date that occurs twice, with another value. Keep one.",
            )
    return series.reshape(shape)


def _calendar(items: Array, dates: Array, count: int | None = None) -> tuple[Array, Array]:
    """Each date's place along time, and the dates: (time,) if of one season, else (item, time)."""
    shared, slots = np.unique(dates, return_inverse=True)
    by_item = pd.Series(dates).groupby(items)
    longest = (by_item.max() - by_item.min()).max()
    ranks = by_item.rank(method="dense").to_numpy(int) - 1
    if np.ptp(shared) <= longest + np.timedelta64(60, "D") and len(shared) <= 4 * (ranks.max() + 1):
        return slots, shared
    own = np.full((count or by_item.ngroups, ranks.max() + 1), np.datetime64("NaT", "s"))
    own[items, ranks] = dates
    return ranks, own


def _labelled(series: Array, bands: list[str], calendar: Array | None) -> xr.DataArray:
    coords: dict[str, Any] = {"band": bands}
    if calendar is not None:
        coords |= {"time": calendar} if calendar.ndim == 1 else {"date": (DIMS[::2], calendar)}
    return xr.DataArray(series, dims=DIMS, coords=coords, name="samples")
