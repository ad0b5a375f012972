"""What the cells of a table mean: numbers, dates and names, in their usual spellings."""

import re
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from riemdask.arrays import Array

NOT_AVAILABLE = ("", "na", "n/a", "#n/a", "nan", "null")

_NO_NUMBER = (*NOT_AVAILABLE, "none", "-", "--", "–", "—")
_OTHER_MARK = {".": ",", ",": "."}
_DAY_AND_MONTH = r"^(\d{1,2})[./-](\d{1,2})[./-](?:\d{4}|\d{2})\b"
_SPREADSHEET_EPOCH = "1899-12-30"


class CellError(Exception):
    """Cells that cannot be read: a mask of them, and what is wrong."""


def column_key(name: object) -> str:
    """What all spellings of a column's name share."""
    return re.sub(r"[\s_.-]+", "", str(name).casefold())


def spelling_key(name: Any) -> str:
    """What all spellings of a name share: "Winter_wheat." and "winter wheat"; 3, 3.0 and "03"."""
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    text = " ".join(text.replace("_", " ").split()).removesuffix(".")
    return re.sub(r"^(-?)0*(\d+)(\.0+)?$", r"\1\2", text)


def _oddness(name: str) -> int:
    """Of spellings that are equally frequent, the plainest is kept."""
    return name.isupper() + name.endswith(".") + (not unicodedata.is_normalized("NFKC", name))


def one_spelling(names: pd.Series) -> Array:
    """Names that differ only in case or spacing, all in their most frequent spelling."""
    usual: dict[str, str] = {}
    counts = names.value_counts().sort_index(key=lambda spelt: spelt.map(_oddness))
    counts = counts.sort_values(ascending=False, kind="stable")
    spellings = [unicodedata.normalize("NFC", name) for name in counts.index]
    # Codes such as "01" and "1" may be two classes, so only words are merged.
    keys = [name if name.isdigit() else spelling_key(name) for name in spellings]
    merged = list(map(usual.setdefault, keys, spellings, strict=True))
    places, distinct = names.factorize()
    spelt: Array = np.array(merged, str)[counts.index.get_indexer(distinct)][places]
    return spelt


def whole_numbers(text: pd.Series, table_marks: set[str]) -> Array | None:
    """Integers, if all cells are written as such: 1200, 1200.0 or 1 200, but not 007."""
    places, distinct = text.factorize()
    separators = "' \xa0" + "".join(_OTHER_MARK[m] for m in table_marks if len(table_marks) == 1)
    grouped = distinct.str.fullmatch(rf"[1-9]\d{{0,2}}([{separators}]\d{{3}})+")
    distinct = distinct.where(~grouped, distinct.str.replace(r"\D", "", regex=True))
    if not distinct.str.fullmatch(r"-?(0|[1-9]\d{0,17})([.,]0+)?").all():
        return None
    values: Array = distinct.str.replace(r"[.,]0+$", "", regex=True).to_numpy(np.int64)[places]
    return values


def look_numeric(text: pd.Series) -> bool:
    """Whether most of the first values are written like numbers."""
    text = text[~text.str.lower().isin(_NO_NUMBER)].head(10_000).drop_duplicates()
    return bool(text.str.fullmatch(r"[-+−]?[\d.,'\s\xa0]*\d[.,]?([eE][-+]?\d+)?").mean() >= 0.5)


def _grouped(mark: str) -> str:
    """The pattern of numbers in which `mark` may separate thousands."""
    return rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{_OTHER_MARK[mark]}\d*)?"


def decimal_marks(text: pd.Series) -> set[str]:
    """The marks that some cell can only use as its decimal mark, as 0,5 and 1,234,567 do."""
    return {
        mark
        for mark, other in _OTHER_MARK.items()
        if (
            text.str.fullmatch(rf"[-+]?[\d{other}]*\{mark}\d+([eE][-+]?\d+)?")
            & ~text.str.fullmatch(_grouped(mark))
            | text.str.fullmatch(rf"[-+]?\d{{1,3}}(\{other}\d{{3}}){{2,}}")
        ).any()
    }


def plain_numbers(text: pd.Series) -> Array | None:
    """Floats, NaN where missing, if all cells are written as Python would: far quicker to read."""
    with suppress(ValueError):
        missing = [cell for cell in text[text.str.len() < 5].unique() if cell.lower() in _NO_NUMBER]
        return _floats(text.mask(text.isin(missing)) if missing else text)
    return None


def numbers(text: pd.Series, table_marks: set[str]) -> Array:
    """Floats, NaN where missing. 1.234 is read by the marks of its column, else of its table."""
    if "," not in table_marks and (values := plain_numbers(text)) is not None:
        return values
    text = _with_decimal_points(text.mask(text.str.lower().isin(_NO_NUMBER)), table_marks)
    try:
        return _floats(text)
    except ValueError:
        wrong = text.notna() & pd.to_numeric(text, errors="coerce").isna()
        raise CellError(wrong, "is not a number. Correct it, or leave the cell empty.") from None


def _floats(text: pd.Series) -> Array:
    values: Array = text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    return values


def _with_decimal_points(text: pd.Series, table_marks: set[str]) -> pd.Series:
    text = text.str.normalize("NFKC").str.replace("−", "-")
    text = text.str.replace(r"[' ](\d{3})", r"\1", regex=True)
    marks = decimal_marks(text) or table_marks
    for mark, other in _OTHER_MARK.items():
        grouped = text.str.fullmatch(_grouped(mark))
        if marks == {other}:
            text = text.mask(grouped, text.str.replace(mark, ""))
        elif marks != {mark} and grouped.any() and (marks or mark == ","):
            raise CellError(
                grouped,
                "may have a decimal mark or a thousands separator. "
                "Save the table with decimal points and no thousands separators.",
            )
    return text.str.replace(",", ".")


def dates(text: pd.Series) -> Array:
    """Dates, in local time. The order of day and month must follow from the cells themselves."""
    distinct = text.drop_duplicates()
    pairs = distinct.str.extract(_DAY_AND_MONTH).dropna().astype(int)
    day_first, month_first = (pairs[0] > 12).any(), (pairs[1] > 12).any()
    if day_first == month_first and (unsure := pairs[0] != pairs[1]).any():
        raise CellError(unsure, "may have the day or the month first. Write dates as YYYY-MM-DD.")
    spelt = distinct.str.replace(r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+][\d:]+)$", r"\1", regex=True)
    spelt = spelt.str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    found = pd.Series(pd.NaT, distinct.index, "datetime64[s]")
    formats: dict[str, dict[str, Any]] = {
        # Short ones would be misread: 201103 as a day of 2003.
        r".{7,}|\d\d?[./-]\d\d?[./-]\d\d": {"format": "mixed"},
        rf"{_DAY_AND_MONTH}.*": {"format": "mixed", "dayfirst": bool(day_first)},
        r"\d{7}": {"format": "%Y%j"},
        r"\d{5}(\.\d+)?": {"unit": "D", "origin": _SPREADSHEET_EPOCH},
        r"1\d{12}": {"unit": "ms"},
    }
    for pattern, options in formats.items():  # The last that matches holds.
        part = spelt[spelt.str.fullmatch(pattern)]
        part = part.astype(float) if "unit" in options else part
        parsed = pd.to_datetime(part, errors="coerce", utc=True, **options)
        found[part.index] = parsed.dt.tz_localize(None).to_numpy("datetime64[s]")
    if (wrong := ~found.dt.year.between(1901, 2199)).any():
        raise CellError(wrong, "is not a date. Write dates as YYYY-MM-DD.")
    values: Array = found.to_numpy()[text.factorize()[0]]
    return values


def are_blank(values: Any) -> Array:
    """Which values of a column state nothing: NaN, None or ""."""
    blank: Array = np.asarray(pd.isna(values)) | (np.asarray(values, object) == "")
    return blank
