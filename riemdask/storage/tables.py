"""Read tables as people save them: Parquet, or text with any separator and a title above."""

import csv
import functools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import charset_normalizer
import fsspec
import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.storage import cells
from riemdask.storage.atomic import Location, redacted

SUFFIXES = (".csv", ".tsv", ".txt")
PARQUET_SUFFIXES = (".parquet", ".geoparquet", ".pq")
MAX_BYTES = 4 * 2**30

LONGITUDE = ("longitude", "lon", "long", "lng", "decimal_longitude")
LATITUDE = ("latitude", "lat", "decimal_latitude")

_SEPARATORS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEADER_WITHIN = 50
_HEAD_BYTES = 2**22


def is_parquet(location: Location) -> bool:
    """Whether the name is that of a Parquet file."""
    return str(location).lower().rstrip("/").endswith(PARQUET_SUFFIXES)


def is_table(location: Location) -> bool:
    """Whether the name is that of a Parquet file or of a text table, compressed or not."""
    plain = re.sub(r"\.(gz|bz2|xz|zip|zst)$", "", str(location).lower())
    return plain.endswith(SUFFIXES) or is_parquet(location)


def column_key(name: object) -> str:
    """What all spellings of a column's name share."""
    return re.sub(r"[\s_.-]+", "", str(name).casefold())


@dataclass(frozen=True)
class Table:
    """Cells, indexed by their line. Columns are found whatever their case."""

    cells: pd.DataFrame
    name: str
    unit: str = "line"
    """What messages call a row."""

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
        return self if wanted.all() else Table(self.cells[wanted], self.name, self.unit)

    def fail(self, column: str, wrong: Array | pd.Series, problem: str) -> InputError:
        """An error that names the first `wrong` cell."""
        line = wrong.idxmax() if isinstance(wrong, pd.Series) else self.cells.index[wrong.argmax()]
        cell = self.text(column)[line]
        return InputError(f"{self.name}, {self.unit} {line}, column {column!r}: {cell!r} {problem}")

    def text(self, column: str) -> pd.Series:
        """A column as text, empty where missing."""
        return self.cells[column].astype(str).fillna("").str.strip()

    def filled(self, column: str) -> Array:
        """Which cells are neither empty nor a mark such as NA."""
        return np.array(~self.text(column).str.lower().isin(cells.NOT_AVAILABLE))

    def is_numeric(self, column: str) -> bool:
        """Whether a column holds numbers, or mostly text that is written like them."""
        kind = self.cells[column].dtype.kind
        return kind in "iuf" or (kind == "O" and cells.look_numeric(self.text(column)))

    def numbers(self, column: str) -> Array:
        """A column as floats, NaN where empty or infinite."""
        if self.cells[column].dtype.kind in "iuf":
            values = self.cells[column].to_numpy(float, na_value=np.nan)
        else:
            with self._naming(column):
                values = cells.numbers(self.text(column), self._decimal_marks)
        return np.where(np.isinf(values), np.nan, values)

    def dates(self, column: str) -> Array:
        """A column as dates."""
        with self._naming(column):
            return cells.dates(self.text(column))

    def identifiers(self, column: str) -> Array:
        """A column as integers if all are written as such, else as text."""
        whole = cells.whole_numbers(text := self.text(column))
        return text.to_numpy(str) if whole is None else whole

    def labels(self, column: str) -> Array:
        """As `identifiers`, with one spelling for each name."""
        whole = cells.whole_numbers(text := self.text(column))
        return cells.one_spelling(text) if whole is None else whole

    @functools.cached_property
    def _decimal_marks(self) -> set[str]:
        head = self.cells.head(10**4 // self.cells.shape[1] + 1).select_dtypes("str")
        return cells.decimal_marks(pd.Series(head.to_numpy().ravel(), dtype=str))

    @contextmanager
    def _naming(self, column: str) -> Iterator[None]:
        try:
            yield
        except cells.CellError as error:
            raise self.fail(column, *error.args) from None


def read_table(source: Location | pd.DataFrame, column: str) -> Table:
    """Read Parquet, or delimited text whose header is the first line that names `column`."""
    if isinstance(source, pd.DataFrame):
        table = _of_frame(source, "The DataFrame")
    else:
        name = redacted(source)
        try:
            table = (
                _of_frame(pd.read_parquet(source), name)
                if is_parquet(source)
                else _read_text(source, column, name)
            )
        except (pyarrow.ArrowInvalid, EOFError) as error:
            raise InputError(f"Cannot read {name}: {redacted(error)}. Save it again.") from None
    if table.cells.empty:
        raise InputError(f"{table.name} has no rows below its header.")
    if (twice := table.cells.columns[table.cells.columns.duplicated()]).size:
        raise InputError(
            f"{table.name} has two columns named {twice[0]!r}. Give each column its own name, in "
            "one header row."
        )
    return table


def _of_frame(frame: pd.DataFrame, name: str) -> Table:
    frame = pd.DataFrame(frame).reset_index(drop=not any(frame.index.names), allow_duplicates=True)
    # A pivoted frame names its columns by (band, date).
    titles = (title if isinstance(title, tuple) else (title,) for title in frame)
    frame.columns = [" ".join(str(p) for p in title if pd.notna(p)).strip() for title in titles]
    frame.index += 1
    return Table(frame, name, "row")


def _read_text(location: Location, column: str, name: str) -> Table:
    content = _utf8(location, name)
    header, separator, above = _find_header(content, column, name)
    # Arrow takes a quote only at the very start of a cell.
    content = content.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
    places = [str(n) for n in range(len(header))]
    overlong: list[int] = []

    def refuse(row: Any) -> str:
        overlong.append(row.number)
        return "skip"

    frame = pyarrow.csv.read_csv(
        pyarrow.BufferReader(content),
        pyarrow.csv.ReadOptions(
            use_threads=False,
            skip_rows=above - 1,
            column_names=[*places, "extra"],
            block_size=_HEAD_BYTES,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            pad_short_rows=True,
            invalid_row_handler=refuse,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys([*places, "extra"], pyarrow.large_string())
        ),
    ).to_pandas()
    del content
    frame.index += above
    for place in frame:
        frame[place] = frame[place].fillna("").str.strip(" \t\r\n\0\xa0")
    if overlong := overlong or frame.index[frame["extra"] != ""].tolist():
        raise InputError(
            f"{name}, line {overlong[0]}: there are more cells than the header has names. "
            f"Put quotes around cells that contain {separator!r}."
        )
    # Empty rows, notes, and the header and its repeats hold no data.
    data = ((frame != "").sum(axis=1) > 1) & (frame != frame.iloc[0]).any(axis=1)
    named = {place: title for place, title in zip(places, header, strict=True) if title}
    frame = frame[list(named)].rename(columns=named)
    return Table(frame.iloc[1:], name).rows(data.iloc[1:])


def _utf8(location: Location, name: str) -> bytes:
    with fsspec.open(location, "rb", compression="infer", expand=False) as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{name} is larger than {MAX_BYTES >> 30} GiB. Save it as Parquet.")
    if (text := charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS).best()) is None:
        raise InputError(f"{name} is not a text table. Save it as CSV in UTF-8, or as Parquet.")
    return str(text).encode()


def _find_header(content: bytes, column: str, name: str) -> tuple[list[str], str, int]:
    """The header's cells, its separator and its line number."""
    lines = content[:_HEAD_BYTES].splitlines()[:_HEADER_WITHIN]
    rows = []
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            split = csv.reader(
                [line.decode(errors="replace")], delimiter=separator, skipinitialspace=True
            )
            with suppress(csv.Error):  # With the wrong separator, a long line is too large a cell.
                rows.append(([cell.strip() for cell in next(split)], separator, number))

    def width(row: tuple[list[str], str, int]) -> int:
        return sum(map(bool, row[0]))

    naming = [r for r in rows if width(r) > 1 and column_key(column) in map(column_key, r[0])]
    if not naming:
        seen = ", ".join(max(rows, key=width)[0])[:300] if rows else "empty"
        raise InputError(
            f"{name} has no column {column!r}; its header seems to be: {seen}. Name the column "
            "that holds the classes, and separate cells by commas, semicolons or tabs."
        )
    # A line of two cells may be a setting above the header, such as "label,crop".
    return max(naming, key=lambda row: (width(row) > 2, -row[2], width(row)))
