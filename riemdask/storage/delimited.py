"""Split text into cells as people save it: any separator, a title above, several header rows."""

import csv
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import charset_normalizer
import pandas as pd
import pyarrow
import pyarrow.csv

from riemdask.errors import InputError
from riemdask.storage.cells import column_key
from riemdask.storage.locations import Location, open_file, redacted

MAX_BYTES = 4 * 2**30

_SEPARATORS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BLANKS = "\0" + "".join(filter(str.isspace, map(chr, range(0x3001))))
_HEADER_WITHIN = 50
_BLOCK_BYTES = 2**22


def read_delimited(location: Location, columns: Sequence[str]) -> tuple[pd.DataFrame, str]:
    """The cells below the first line with one of `columns`, indexed by line; their separator."""
    name = redacted(location)
    content = read_utf8(location, name)
    separator, number, rows, column = _find_header(content, columns, name)
    titles, last = _titles(rows, number, column)
    frame = _split(content, separator, max(map(len, rows.values())), number, name)
    del content
    for place in frame:
        text = frame[place] = frame[place].fillna("").str.strip(_BLANKS)
        later_lines = text[text.str.contains("\n", regex=False)].str.split("\n").str[1]
        if whole := [
            n for n, line in later_lines.items() if line.count(separator) == len(titles) - 1
        ]:
            raise InputError(f"{name}, line {whole[0]}: a quote is not closed. Close or remove it.")
    if (extra := (frame.iloc[:, len(titles) :] != "").any(axis=1)).any():
        raise _too_long(name, extra.idxmax(), separator)
    frame = frame.iloc[:, : len(titles)]
    # Empty rows, notes and repeats of the header hold no data.
    data = ((frame != "").sum(axis=1) > 1) & (frame != frame.iloc[0]).any(axis=1)
    frame = frame.set_axis(titles, axis=1).drop(columns="", errors="ignore").loc[last + 1 :]
    return frame if data.loc[last + 1 :].all() else frame[data.loc[last + 1 :]], separator


def read_utf8(location: Location, name: str) -> bytes:
    """A text file, compressed or not, in UTF-8."""
    with open_file(location, "infer") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{name} is larger than {MAX_BYTES >> 30} GiB. Save it as Parquet.")
    if (text := charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS).best()) is None:
        raise InputError(f"{name} is not a text table. Save it as CSV in UTF-8, or as Parquet.")
    return str(text).encode()


def _width(row: list[str]) -> int:
    return sum(map(bool, row))


def _find_header(
    content: bytes, columns: Sequence[str], name: str
) -> tuple[str, int, dict[int, list[str]], str]:
    """The separator, the header's line number, the first lines' cells, and the column found."""
    rows = {}
    for number, line in enumerate(content[:_BLOCK_BYTES].splitlines()[:_HEADER_WITHIN], 1):
        for mark in _SEPARATORS:
            split = csv.reader(
                [line.decode(errors="replace")], delimiter=mark, skipinitialspace=True
            )
            with suppress(csv.Error):  # With the wrong separator, a long line is too large a cell.
                rows[mark, number] = [cell.strip() for cell in next(split)]
    # A line of two cells may be a setting above the header, such as "label,crop".
    likeliest = sorted(rows, key=lambda at: (-min(_width(rows[at]), 3), at[1], -_width(rows[at])))
    for separator, number in likeliest:
        row = rows[separator, number]
        for column in columns if _width(row) > 1 else ():
            if column_key(column) in map(column_key, row):
                lines = {n: cells for (mark, n), cells in rows.items() if mark == separator}
                return separator, number, lines, column
    if not rows:
        raise InputError(f"{name} is empty. Save it again.")
    raise InputError(
        f"{name} has no column {columns[0]!r}; its header seems to be: "
        f"{', '.join(rows[likeliest[0]])[:300]}. Name the right column, or rename it, and "
        "separate cells by commas, semicolons or tabs."
    )


def _titles(rows: dict[int, list[str]], number: int, column: str) -> tuple[list[str], int]:
    """The names of the columns, and the header's last line.

    A pivot table has its bands and dates in two rows, above line `number` or from it on.
    """
    header = rows[number]
    lines = [n for n in (number - 2, number - 1) if _width(rows.get(n, [])) > 1] + [number]
    place = list(map(column_key, header)).index(column_key(column))
    if below := rows.get(number + 1, [])[place : place + 1] in ([""], ["NaT"]):
        lines.append(number + 1)
    block = pd.DataFrame([dict(enumerate(rows[n][: len(header)])) for n in lines]).replace(
        ["", "NaT"], None
    )
    counts, used = Counter(header), block.notna().any()
    unclear = used & pd.Series([not title or counts[title] > 1 for title in header])
    if unclear.sum() < 2:
        return header, number
    joined = unclear | (below & block.iloc[-1].notna())
    block.iloc[:-1] = block.iloc[:-1].ffill(axis=1)  # A merged cell is saved in its first column.
    titles = [" ".join(block[n].dropna()) if joined[n] else title for n, title in enumerate(header)]
    return titles, lines[-1]


def _split(content: bytes, separator: str, width: int, first: int, name: str) -> pd.DataFrame:
    """The cells from line `first` on, with one spare column for a separator that ends a row."""
    places, too_long = [str(n) for n in range(width + 1)], []

    def refuse(row: Any) -> str:
        too_long.append(row.number)
        return "skip"

    # Arrow takes a quote only at the very start of a cell.
    content = content.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
    frame = pyarrow.csv.read_csv(
        pyarrow.BufferReader(content),
        pyarrow.csv.ReadOptions(
            use_threads=False, skip_rows=first - 1, column_names=places, block_size=_BLOCK_BYTES
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            pad_short_rows=True,
            invalid_row_handler=refuse,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pyarrow.large_string())),
    ).to_pandas()
    if too_long:
        raise _too_long(name, too_long[0], separator)
    return frame.set_axis(frame.index + first)


def _too_long(name: str, line: int, separator: str) -> InputError:
    return InputError(
        f"{name}, line {line}: there are more cells than the header has names. "
        f"Put quotes around cells that contain {separator!r}."
    )
