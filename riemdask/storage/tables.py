"""Read tables as people save them: any separator, a title above, decimal commas, local dates."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import charset_normalizer
import fsspec
import numpy as np
import pandas as pd

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.storage.atomic import Location, redacted

SUFFIXES = (".csv", ".tsv", ".txt")
LONGITUDE, LATITUDE = ("longitude", "lon", "long", "lng"), ("latitude", "lat")
MAX_BYTES = 4 * 2**30

_SEPARATORS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEADER_WITHIN = 50
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—")
_DAY_AND_MONTH = r"^(\d{1,2})[./-](\d{1,2})[./-](?:\d{4}|\d{2})\b"
_SPREADSHEET_EPOCH = "1899-12-30"


def is_table(location: Location) -> bool:
    """Whether the name is that of a text table, compressed or not."""
    return re.sub(r"\.(gz|bz2|xz|zip)$", "", str(location).lower()).endswith(SUFFIXES)


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def one_spelling(names: pd.Series) -> pd.Series:
    """Names that differ only in case or spacing, all in their most frequent spelling."""
    usual: dict[str, str] = {}
    spellings = names.value_counts().index
    return names.map({s: usual.setdefault(" ".join(s.casefold().split()), s) for s in spellings})


@dataclass(frozen=True)
class Table:
    """Cells as text, indexed by line number. Columns are found whatever their case."""

    cells: pd.DataFrame
    name: str

    def find(self, *names: str) -> str | None:
        """The first of these columns that the table has."""
        columns = {_key(column): column for column in self.cells}
        return next((columns[_key(name)] for name in names if _key(name) in columns), None)

    def require(self, names: Sequence[str], role: str) -> str:
        """As `find`, with an error that says what the column is for."""
        if (column := self.find(*names)) is None:
            raise InputError(
                f"{self.name} has no column {' or '.join(map(repr, names))} for {role}; "
                f"it has {', '.join(self.cells)}. Rename the column, or name it in the call."
            )
        return column

    def without_blanks(self, column: str) -> Table:
        """The rows that have something in `column`."""
        return Table(self.cells[self.cells[column] != ""], self.name)

    def fail(self, column: str, wrong: pd.Series, problem: str) -> InputError:
        """An error that names the first `wrong` cell."""
        line = wrong.idxmax()
        cell = self.cells.at[line, column]
        return InputError(f"{self.name}, line {line}, column {column!r}: {cell!r} {problem}")

    def is_numeric(self, column: str) -> bool:
        """Whether most of a column's values start like numbers."""
        text = self.cells[column].drop_duplicates()
        text = text[~text.str.casefold().isin(_MISSING)]
        return bool(text.str.fullmatch(r"[-+−]?[\d.,'\s]*\d[.,]?([eE][-+]?\d+)?").mean() >= 0.5)

    def numbers(self, column: str) -> Array:
        """A column as floats, NaN where empty."""
        text = self.cells[column].str.replace("−", "-").str.replace(r"(?<=\d)['\s]", "", regex=True)
        if (commas := text.str.contains(",", regex=False)).any():
            grouped = text[commas].str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?").all()
            if grouped and not text.str.contains(r"\.|,.*,").any():
                raise self.fail(
                    column,
                    commas,
                    "may have a decimal comma or a thousands separator. "
                    "Save the table with decimal points and no thousands separators.",
                )
            if grouped:
                text = text.str.replace(",", "")
            else:
                text = text.str.replace(r"\.(?=\d{3}[.,])", "", regex=True).str.replace(",", ".")
        values = pd.to_numeric(text, errors="coerce")
        unread = text[values.isna()]
        if (wrong := ~unread.str.casefold().isin(_MISSING)).any():
            raise self.fail(column, wrong, "is not a number. Correct it, or leave the cell empty.")
        numbers: Array = values.replace([np.inf, -np.inf], np.nan).to_numpy(float)
        return numbers

    def dates(self, column: str) -> Array:
        """A column as dates. The order of day and month must follow from the column itself."""
        text = self.cells[column].drop_duplicates()
        pairs = text.str.extract(_DAY_AND_MONTH).dropna().astype(int)
        day_first, month_first = (pairs[0] > 12).any(), (pairs[1] > 12).any()
        if day_first == month_first and (unsure := pairs[0] != pairs[1]).any():
            problem = "may have the day or the month first. Write dates as YYYY-MM-DD."
            raise self.fail(column, unsure, problem)
        parsed = {}
        for line, cell in text.items():
            if re.fullmatch(r"\d{5}(\.\d+)?", cell):
                date = pd.to_datetime(float(cell), unit="D", origin=_SPREADSHEET_EPOCH)
            elif len(cell) >= 6:
                leading_day = bool(day_first) and line in pairs.index
                date = pd.to_datetime(cell, dayfirst=leading_day, errors="coerce")
            else:
                date = pd.NaT
            if pd.isna(date) or not 1900 < date.year < 2200:
                raise self.fail(column, text == cell, "is not a date. Write dates as YYYY-MM-DD.")
            parsed[cell] = date.tz_localize(None)
        dates: Array = self.cells[column].map(parsed).to_numpy("datetime64[s]")
        return dates

    def labels(self, column: str) -> Array:
        """A column as integers if all are written as such, else as text."""
        text = self.cells[column]
        if text.str.fullmatch(r"-?(0|[1-9]\d{0,17})([.,]0+)?").all():
            return np.array(text.str.replace(r"[.,]0+$", "", regex=True).tolist(), np.int64)
        return np.array(one_spelling(text).tolist(), str)


def read_table(location: Location, column: str) -> Table:
    """Read a delimited text file whose header is the first line that names `column`."""
    name = redacted(location)
    with fsspec.open(location, "rb", compression="infer") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{name} is larger than {MAX_BYTES >> 30} GiB. Use fewer samples.")
    text = str(charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS).best() or "")
    source = io.StringIO(unicodedata.normalize("NFC", text), newline=None)
    header, separator, above = _find_header(source, column, name)
    rows, lines = [], []
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            # Empty rows, notes and repeats of the header hold no data.
            if sum(map(bool, row)) > 1 and row != header:
                rows.append(row)
                lines.append(above + reader.line_num)
    except csv.Error as error:
        raise InputError(f"{name}, line {above + reader.line_num}: {error}.") from None
    if not rows:
        raise InputError(f"{name} has no rows below its header.")
    width = max(len(header), *map(len, rows))
    padded = [row + [""] * (width - len(row)) for row in rows]
    cells = pd.DataFrame(padded, lines, dtype=str).apply(lambda cell: cell.str.strip())
    cells = cells[(cells != "").any(axis=1)]
    if (extra := (cells.iloc[:, len(header) :] != "").any(axis=1)).any():
        raise InputError(
            f"{name}, line {extra.idxmax()}: there are more cells than the header has names. "
            f"Put quotes around cells that contain {separator!r}."
        )
    named = {n: title.strip() for n, title in enumerate(header) if title.strip()}
    if len({_key(title) for title in named.values()}) < len(named):
        raise InputError(f"{name} has two columns of one name. Rename one of them.")
    return Table(cells[list(named)].rename(columns=named), name)


def _find_header(source: io.StringIO, column: str, name: str) -> tuple[list[str], str, int]:
    """The header's cells, its separator and its line number."""
    widest: list[str] = []
    for number in range(1, _HEADER_WITHIN + 1):
        line = source.readline(2**17)
        splits = {
            s: next(csv.reader([line], delimiter=s, skipinitialspace=True)) for s in _SEPARATORS
        }
        separator, cells = max(splits.items(), key=lambda split: len(split[1]))
        if sum(map(bool, cells)) > 2 and _key(column) in map(_key, cells):
            return cells, separator, number
        widest = max(widest, [cell for cell in cells if cell], key=len)
    raise InputError(
        f"{name} has no column {column!r}; its header seems to be: {', '.join(widest)[:300]}. "
        "Name the column that holds the classes, and separate cells by commas, "
        "semicolons or tabs."
    )
