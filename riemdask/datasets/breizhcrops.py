"""The BreizhCrops parcels of Rußwurm, Pelletier, Zollner, Lefèvre and Körner (2020)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from riemdask.arrays import Array
from riemdask.engine.reduction import uniform
from riemdask.errors import InputError, needed
from riemdask.storage.locations import Location
from riemdask.storage.tables import read_table

REGIONS = ("frh01", "frh02", "frh03", "frh04")

_BANDS = {
    "L1C": ["B1", "B2", "B3", "B4", "B5", "B6", "B7", "B8", "B8A", "B9", "B10", "B11", "B12"],
    "L2A": ["B2", "B3", "B4", "B5", "B6", "B7", "B8", "B8A", "B11", "B12"],
}
_COLUMNS = {"L1C": 17, "L2A": 14}
_CHUNK, _PROBED = 4096, 64
_MOST_DATES = 1024


def open_breizhcrops(
    root: Location,
    regions: str | Sequence[str] = REGIONS,
    *,
    level: Literal["L1C", "L2A"] = "L1C",
    year: int = 2017,
    n_dates: int | None = 45,
    dates: bool = False,
    seed: int = 0,
) -> xr.DataArray:
    """Open the published files as lazy reflectances (item, band, time).

    The coordinates are `label`, `region` and `parcel`. Parcels with no class or no date are left
    out. A region is read from its HDF5 file, or from its parcels' CSV files if it has none.

    Parameters
    ----------
    root
        The folder with ``classmapping.csv`` and ``<year>/<level>/<region>.csv``.
    n_dates
        Draw this many dates of each parcel, in order, with replacement only if it has fewer. The
        draw depends on the parcel and the `seed` alone. None keeps all, padded with NaN.
    dates
        Also read the coordinate `date` (item, time), at once. Seasonal models need it.
    """
    if level not in _BANDS or not (n_dates is None or 1 <= n_dates <= _MOST_DATES):
        raise InputError(f"Choose the level L1C or L2A, and 1 to {_MOST_DATES} dates.")
    folder = Path(root).expanduser().absolute()
    mapping = read_table(_existing(folder / "classmapping.csv"), "classname")
    codes, names = (mapping.labels(mapping.require([c], "classes")) for c in ("code", "classname"))
    classes = dict(zip(np.char.upper(codes.astype(str)), names, strict=True))
    paths = [
        _existing(folder / str(year) / level / f"{region}.csv")
        for region in ([regions] if isinstance(regions, str) else regions)
    ]
    indexes = [_index(path, classes) for path in paths]
    index, bands = pd.concat(indexes), _BANDS[level]
    length = n_dates or int(index["length"].max())
    chunks = []
    for path, own in zip(paths, indexes, strict=True):
        reader = _Reader(path, level, _column_order(path, level, own), length, bool(n_dates), seed)
        for start in range(0, len(own), _CHUNK):
            part = own[["key", "parcel"]][start : start + _CHUNK]
            chunks.append((len(part), dask.delayed(reader.read, nout=2)(part)))

    def joined(output: int, dtype: Any, *shape: int) -> da.Array:
        return da.concatenate([da.from_delayed(r[output], (n, *shape), dtype) for n, r in chunks])

    coords: dict[str, Any] = {
        name: ("item", np.array(index[name].tolist())) for name in ("label", "region", "parcel")
    }
    if dates:
        coords["date"] = ("item", "time"), joined(1, "datetime64[s]", length).compute()
    values = joined(0, np.float32, len(bands), length)
    return xr.DataArray(values, {**coords, "band": bands}, ("item", "band", "time"), "parcels")


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"There is no {path}. Download it with the breizhcrops package.")
    return path


def _index(path: Path, classes: dict[str, str]) -> pd.DataFrame:
    """Either form of a region's index: as published, or as the authors' loader rewrites it."""
    table = read_table(path, "CODE_CULTU")
    code, key, parcel, length = (
        table.require([name], "parcels") for name in ("CODE_CULTU", "path", "id", "sequencelength")
    )
    index = pd.DataFrame(
        {
            "label": table.cells[code].str.upper().map(classes),
            "key": table.cells[key],
            "parcel": table.numbers(parcel),
            "length": table.numbers(length),
            "region": path.stem,
        }
    ).dropna()
    if (index := index[index["length"] > 0]).empty:
        raise InputError(f"{path} has no parcel with dates and a code of classmapping.csv.")
    return index.astype({"parcel": np.int64})


def _datasets(path: Path, keys: Sequence[str], width: int) -> Iterator[Array]:
    h5py = needed("h5py", "HDF5 files")
    key = "its header"
    try:
        with h5py.File(path, "r") as file:
            for key in keys:
                # The high-level interface would take several times as long for so small a read.
                dataset = h5py.h5d.open(file.id, key.encode())
                if dataset.shape[1:] != (width,):
                    raise OSError(f"its shape is {dataset.shape}, not (dates, {width})")
                dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values := np.empty(dataset.shape))
                yield values
    except (OSError, KeyError) as error:
        raise InputError(f"Cannot read {key} in {path}: {error}. Download it again.") from None


def _column_order(index: Path, level: str, parcels: pd.DataFrame) -> list[int] | None:
    """Where the bands and then the date are. The files do not say, and their writer has changed."""
    if not (path := index.with_suffix(".h5")).exists():
        return None
    keys = parcels["key"][:: max(len(parcels) // _PROBED, 1)].tolist()
    typical = np.nanmedian(np.vstack(list(_datasets(path, keys, _COLUMNS[level]))), axis=0)
    date, bands = int(typical.argmax()), _BANDS[level]
    others = [column for column in range(len(typical)) if column != date]
    # Cirrus, B10, is far darker than blue or near infrared, which the other order has in its place.
    orders = [bands] if level == "L2A" else [bands, sorted(bands)]
    for order in orders if typical[date] > 1e17 else ():
        rivals = [typical[others[other.index("B10")]] for other in orders if other is not order]
        if all(2 * typical[others[order.index("B10")]] < rival for rival in rivals):
            return [*(others[order.index(band)] for band in bands), date]
    raise InputError(
        f"Cannot tell the order of the columns of {path}, whose medians are "
        f"{', '.join(f'{value:.3g}' for value in typical)}. Expected dates in nanoseconds and, "
        "at L1C, a dark cirrus band. Download it again."
    )


@dataclass(frozen=True)
class _Reader:
    index: Path
    level: str
    columns: list[int] | None
    length: int
    draw: bool
    seed: int

    def read(self, parcels: pd.DataFrame) -> tuple[Array, Array]:
        """The reflectances (item, band, time) and the dates (item, time)."""
        series = np.full((len(parcels), len(_BANDS[self.level]), self.length), np.nan, np.float32)
        dates = np.full((len(parcels), self.length), np.datetime64("NaT", "s"))
        for n, (parcel, rows) in enumerate(
            zip(parcels["parcel"], self._rows(parcels), strict=True)
        ):
            rows = rows[np.isfinite(rows).all(axis=1)]
            rows = rows[np.unique(rows[:, -1], return_index=True)[1]]
            rows = rows[self._drawn(parcel, len(rows))] if self.draw and len(rows) else rows
            rows = rows[: self.length]
            series[n, :, : len(rows)] = rows[:, :-1].T / 1e4
            dates[n, : len(rows)] = np.rint(rows[:, -1] / 1e9).astype(np.int64)
        return series, dates

    def _drawn(self, parcel: int, count: int) -> Array:
        keys = uniform(parcel * 2**16 + np.arange(max(count, self.length)), self.seed)
        drawn = (keys * count).astype(int) if count < self.length else keys.argsort()[: self.length]
        return np.sort(drawn)

    def _rows(self, parcels: pd.DataFrame) -> Iterator[Array]:
        """Each parcel's bands, and its dates in nanoseconds."""
        if self.columns is not None:
            path, keys = self.index.with_suffix(".h5"), parcels["key"].tolist()
            yield from (a[:, self.columns] for a in _datasets(path, keys, _COLUMNS[self.level]))
            return
        for parcel in parcels["parcel"]:
            path = _existing(self.index.with_suffix("") / "csv" / f"{parcel}.csv")
            try:
                table = pd.read_csv(path, usecols=[*_BANDS[self.level], "doa"]).dropna()
                times = pd.to_datetime(table["doa"]).to_numpy("datetime64[ns]").astype(float)
                yield np.column_stack([table[_BANDS[self.level]].to_numpy(float), times])
            except ValueError as error:
                raise InputError(f"Cannot read {path}: {error}. Download it again.") from None
