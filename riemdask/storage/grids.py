"""Matrices and lists of names in text files, with or without headers."""

import csv
import re
from collections import Counter
from contextlib import suppress

import numpy as np
import pandas as pd
import xarray as xr

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.storage import cells
from riemdask.storage.delimited import read_utf8
from riemdask.storage.locations import Location, redacted

_SEPARATORS = "\t;|,"
_LINES_TO_JUDGE = 50
_NAME_COLUMNS = ("name", "regionname", "roiname", "labelname", "region", "roi", "label")
_NUMBER = re.compile(r"[-+−]?([\d.,'\s]*\d[.,]?(e[-+]?\d+)?|inf|nan)", re.IGNORECASE)
# A spreadsheet's #N/A or #DIV/0! starts no comment.
_CONTENT = re.compile(r'[\s"]*+(?!%|#(?!N/A|[A-Z/0]+[!?])).*?[^\s,;|"\0\x1a]')


def read_grid(location: Location) -> Array | xr.DataArray:
    """A matrix of numbers; a DataArray if its rows or columns have names.

    Titles, comments and empty rows are skipped, and so is a row or a column that only counts.
    """
    name = redacted(location)
    content, separator = _lines(location, _SEPARATORS + " ")
    if (values := _only_numbers(list(content.values()), separator)) is not None:
        return values
    lines, text = _rectangle(_rows(content, separator, name), name)
    has_corner = not _NUMBER.fullmatch(text[0, 0]) and all(map(_are_labels, (text[0], text[:, 0])))
    top = int(has_corner or _are_names(text[0, 1:]))
    left = int(has_corner or _are_names(text[top:, 0]))
    if len(text) - top != text.shape[1] - left:
        top = top or int(_counts(text[0, left:], text[1, left:]))
    if len(text) - top != text.shape[1] - left:
        left = left or int(_counts(text[top:, 0], text[top:, 1]))
    body = pd.Series(text[top:, left:].ravel(), dtype=str)
    marks = cells.decimal_marks(body.head(5000)) or ({".", ","} if separator == ";" else set())
    try:
        values = cells.numbers(body, marks).reshape(len(text) - top, -1)
    except cells.CellError as error:
        wrong, problem = error.args
        row, column = divmod(place := wrong.idxmax(), text.shape[1] - left)
        raise InputError(
            f"{name}, line {lines[top + row]}, column {left + column + 1}: {body[place]!r} "
            + problem.removesuffix(", or leave the cell empty.").rstrip(".")
            + "."
        ) from None
    titles = {"rows": text[top:, 0] if left else (), "columns": text[0, left:] if top else ()}
    coords = {dim: list(names) for dim, names in titles.items() if _are_names(names)}
    return xr.DataArray(values, coords, list(titles)) if coords else values


def read_names(location: Location) -> list[str]:
    """Names: one per line, all on one line, or a table's column "name" or first column of text."""
    rows = list(_rows(*_lines(location, _SEPARATORS), redacted(location)).values())
    if len(rows) == 1:
        return [name for name in (rows[0] if len(rows[0]) > 1 else rows[0][0].split()) if name]
    if all(re.match(r"\d+\s+\S", row[0]) for row in rows):  # A look-up table: number, name, colour.
        return [re.sub(r"^\d+\s+|(\s+\d+){3,}$", "", row[0]) for row in rows]
    table = pd.DataFrame(rows).fillna("")
    for line, row in enumerate(rows[:_LINES_TO_JUDGE]):
        keys = list(map(cells.column_key, row))
        if title := next((title for title in _NAME_COLUMNS if title in keys), None):
            return [name for name in table[keys.index(title)][line + 1 :] if name]
    return list(next((table[n] for n in table if _are_names(table[n])), table[0]))


def _lines(location: Location, separators: str) -> tuple[dict[int, str], str]:
    """The lines that are neither empty nor comments, by number; and their separator."""
    name = redacted(location)
    numbered = enumerate(read_utf8(location, name).decode().splitlines(), 1)
    if not (lines := {n: line for n, line in numbered if _CONTENT.match(line)}):
        raise InputError(f"{name} is empty. Save it again.")
    first = list(lines.values())[:_LINES_TO_JUDGE]
    usual = (mark for mark in separators if 2 * sum(mark in line for line in first) > len(first))
    return lines, next(usual, "\t")


def _only_numbers(lines: list[str], separator: str) -> Array | None:
    """A matrix as programs write it, in which nothing may be a label: the usual case, and quick."""
    if separator != ";":  # There, 1.234 may be a whole number.
        with suppress(ValueError):
            marks = None if separator == " " else separator
            values = np.loadtxt(lines, delimiter=marks, comments=None, ndmin=2)
            if min(values.shape) > 2 and np.isfinite(values).all():
                edges = values[0], values[:, 0]
                return None if any((np.diff(edge[1:]) > 0).all() for edge in edges) else values
    return None


def _rows(lines: dict[int, str], separator: str, name: str) -> dict[int, list[str]]:
    rows = {}
    for n, line in lines.items():
        try:
            split = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)
            rows[n] = [cell.strip(" \t\0\x1a\xa0") for cell in next(split)]
        except csv.Error as error:
            raise InputError(f"{name}, line {n}: {error}. Save the file as CSV.") from None
    return rows


def _rectangle(rows: dict[int, list[str]], name: str) -> tuple[list[int], Array]:
    """The rows between any titles and notes, without empty columns; and their lines."""
    filled = {line: len(row) - row.count("") for line, row in rows.items()}
    half = max(filled.values()) / 2
    inside = [
        line
        for line, row in rows.items()
        if filled[line] > max(half, 2) or all(map(_NUMBER.fullmatch, filter(None, row)))
    ]
    rows = {line: row for line, row in rows.items() if inside and inside[0] <= line <= inside[-1]}
    width = Counter(map(len, reversed(rows.values()))).most_common(1)[0][0] if rows else 0
    if len(rows) < 2 or width < 2:
        raise InputError(f"{name} holds no matrix. Write one row per line, as CSV.")
    if len(header := rows[inside[0]]) == width - 1 and _are_names(header):
        # R writes no cell above the names of the rows.
        rows[inside[0]] = ["", *header] if rows[inside[-1]][-1] else [*header, ""]
    while width > 2 and not any("".join(row[width - 1 :]) for row in rows.values()):
        width -= 1
    for line, row in rows.items():
        if len(row) < width or any(row[width:]):
            raise InputError(
                f"{name}, line {line}: there are {len(row)} cells, but most lines have {width}. "
                "Give every row the same length."
            )
    text = np.array([row[:width] for row in rows.values()], object)
    return list(rows), text[:, (text != "").any(axis=0)]


def _are_labels(edge: Array) -> bool:
    """Whether the cells after the corner are names or count, unlike those beside a diagonal."""
    return _are_names(edge[1:]) or _counts(edge[1:], np.array([""]), fewest=2)


def _are_names(text: Array | list[str] | tuple[()]) -> bool:
    words = (c.lower() not in cells.NOT_AVAILABLE and not _NUMBER.fullmatch(c) for c in text)
    return 2 * sum(words) > len(text)


def _counts(text: Array, neighbours: Array, fewest: int = 5) -> bool:
    """Whether these numbers rise evenly, or are rising whole numbers beside others that are not."""
    numbers = pd.to_numeric(pd.Series(text).str.replace(",", "."), errors="coerce").to_numpy(float)
    steps = np.diff(numbers)
    if len(text) < fewest or not (steps > 0).all():
        return False
    are_labels = all(map(str.isdigit, text)) and not all(map(str.isdigit, neighbours))
    return are_labels or (len(steps) > 1 and bool(np.ptp(steps) < 1e-3 * steps[0]))
