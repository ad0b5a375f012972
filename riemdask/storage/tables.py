"""Tables from text or Parquet, whose faults are named by line and column."""

import csv
import functools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.storage import cells
from riemdask.storage.atomic import staged
from riemdask.storage.cells import column_key
from riemdask.storage.delimited import read_delimited
from riemdask.storage.locations import Location, redacted

SUFFIXES = (".csv", ".tsv", ".txt")
PARQUET_SUFFIXES = (".parquet", ".geoparquet", ".pq")

LONGITUDE = ("longitude", "lon", "long", "lng", "decimal_longitude")
LATITUDE = ("latitude", "lat", "decimal_latitude")


_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


def is_parquet(location: Location) -> bool:
    """Whether the name is that of a Parquet file."""
    return str(location).lower().rstrip("/").endswith(PARQUET_SUFFIXES)


def is_table(location: Location) -> bool:
    """Whether the name is that of a Parquet file or of a text table, compressed or not."""
    plain = re.sub(r"\.(gz|bz2|xz|zip|zst)$", "", str(location).lower())
    return plain.endswith(SUFFIXES) or is_parquet(location)


@dataclass(frozen=True)
class Table:
    """Cells, indexed by their line. Columns are found whatever their case."""

    cells: pd.DataFrame
    name: str
    separator: str | None = None
    _read: dict[str, Array | None] = field(default_factory=dict, init=False, repr=False)

    @property
    def unit(self) -> str:
        """What messages call a row."""
        return "line" if self.separator else "row"

    def find(self, *names: str) -> str | None:
        """The first of these columns that the table has."""
        columns = {column_key(column): column for column in self.cells}
        found = (name if name in self.cells else columns.get(column_key(name)) for name in names)
        return next(filter(None, found), None)

    def require(self, names: Sequence[str], role: str) -> str:
        """As `find`, with an error that says what the column is for."""
        if (column := self.find(*names)) is None:
            raise InputError(
                f"{self.name} has no column {' or '.join(map(repr, names[:4]))} for {role}; it has "
                f"{', '.join(self.cells)[:300]}. Rename the column, or name it in the call."
            )
        return column

    def rows(self, wanted: Array | pd.Series) -> Table:
        """The rows of a mask."""
        return self if wanted.all() else replace(self, cells=self.cells[wanted])

    def fail(self, column: str, wrong: Array | pd.Series, problem: str) -> InputError:
        """An error that names the first `wrong` cell."""
        line = wrong.idxmax() if isinstance(wrong, pd.Series) else self.cells.index[wrong.argmax()]
        cell = self.text(column)[line]
        return InputError(f"{self.name}, {self.unit} {line}, column {column!r}: {cell!r} {problem}")

    def text(self, column: str) -> pd.Series:
        """A column as text, empty where missing."""
        text: pd.Series = self.cells[column]
        return text if self.separator else text.astype(str).fillna("").str.strip()

    def filled(self, column: str) -> Array:
        """Which cells are neither empty nor a mark such as NA."""
        places, distinct = self.text(column).factorize()
        filled: Array = ~distinct.str.lower().isin(cells.NOT_AVAILABLE)[places]
        return filled

    def is_numeric(self, column: str) -> bool:
        """Whether a column holds numbers, or mostly text that is written like them."""
        if (kind := pd.api.types.infer_dtype(self.cells[column])) != "string":
            return kind in _NUMBERS
        if (values := self._plain_numbers(column)) is not None:
            return bool(np.isfinite(values).any())
        return cells.look_numeric(self.text(column))

    def numbers(self, column: str) -> Array:
        """A column as floats, NaN where empty or infinite."""
        if (values := self._plain_numbers(column)) is None:
            with self._naming(column):
                values = cells.numbers(self.text(column), self._decimal_marks)
        return np.where(np.isinf(values), np.nan, values)

    def _plain_numbers(self, column: str) -> Array | None:
        if self.cells[column].dtype.kind in "iuf":
            values: Array = self.cells[column].to_numpy(float, na_value=np.nan)
            return values
        if column not in self._read and "," not in self._decimal_marks:
            self._read[column] = cells.plain_numbers(self.text(column))
        return self._read.get(column)

    def dates(self, column: str) -> Array:
        """A column as dates."""
        with self._naming(column):
            return cells.dates(self.text(column))

    def identifiers(self, column: str) -> Array:
        """A column as integers if all are written as such, else as text."""
        whole = cells.whole_numbers(text := self.text(column), self._decimal_marks)
        return text.to_numpy(str) if whole is None else whole

    def labels(self, column: str) -> Array:
        """As `identifiers`, with one spelling for each name."""
        whole = cells.whole_numbers(text := self.text(column), self._decimal_marks)
        return cells.one_spelling(text) if whole is None else whole

    @functools.cached_property
    def _decimal_marks(self) -> set[str]:
        head = self.cells.head(10**4 // self.cells.shape[1] + 1).select_dtypes("str")
        marks = cells.decimal_marks(pd.Series(head.to_numpy().ravel(), dtype=str))
        # Semicolons come from places where 1.234 may be a whole number.
        return marks or ({".", ","} if self.separator == ";" else set())

    @contextmanager
    def _naming(self, column: str) -> Iterator[None]:
        try:
            yield
        except cells.CellError as error:
            raise self.fail(column, *error.args) from None


def read_table(source: Location | pd.DataFrame, *columns: str) -> Table:
    """Read Parquet, or delimited text whose header is the first line with one of `columns`."""
    if isinstance(source, pd.DataFrame):
        table = _of_frame(source, "The DataFrame")
    else:
        name = redacted(source)
        try:
            if is_parquet(source):
                table = _of_frame(pd.read_parquet(source), name)
            else:
                frame, separator = read_delimited(source, columns)
                table = Table(frame, name, separator)
        except (pyarrow.ArrowInvalid, EOFError) as error:
            raise InputError(f"Cannot read {name}: {redacted(error)}. Save it again.") from None
    if table.cells.empty:
        raise InputError(f"{table.name} has no rows below its header.")
    if (twice := table.cells.columns[table.cells.columns.duplicated()]).size:
        raise InputError(
            f"{table.name} has two columns named {twice[0]!r}. Give each column its own name."
        )
    return table


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """The columns as CSV, in which no spreadsheet takes text for a formula."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[-=+@]", cell) else cell

    safe = frame.apply(lambda column: column if column.dtype.kind in "biuf" else column.map(inert))
    text: str = safe.rename(columns=inert).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
    return text.encode("utf-8-sig")  # Without the byte-order mark, Excel garbles accents.


def write_table(frame: pd.DataFrame, path: Location, overwrite: bool) -> None:
    """`csv_bytes`, whole or not at all."""
    with staged(path, overwrite=overwrite) as draft:
        draft.write_bytes(csv_bytes(frame))


def _of_frame(frame: pd.DataFrame, name: str) -> Table:
    frame = pd.DataFrame(frame).reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    # A pivoted frame names its columns by (band, date).
    titles = (title if isinstance(title, tuple) else (title,) for title in frame)
    frame.columns = [" ".join(str(p) for p in title if pd.notna(p)).strip() for title in titles]
    frame.index += 1
    return Table(frame, name)
