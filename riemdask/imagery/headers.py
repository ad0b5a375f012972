"""The band and the date that each column of a wide table stands for."""

import re
from collections.abc import Sequence

import pandas as pd

from riemdask.errors import InputError
from riemdask.storage import cells

_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_DATE = re.compile(
    rf"""(?<!\d)(?:
        (?P<year>{_YEAR})(?P<gap>[-_./ ]?)(?P<month>{_MONTH})(?P=gap)(?P<day>{_DAY})
        (?:[T ](?P<time>\d\d:?\d\d:?\d\d)Z?)?
      | {_YEAR}[-/.]\d\d?[-/.]\d\d?
      | \d\d?[-/.]\d\d?[-/.]{_YEAR}
      | ^\d\d?[/.]\d\d?[/.]\d\d$
      | ^[345]\d{{4}}$  # as spreadsheets count days
      | \d\d?[- ]?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- ]?{_YEAR}
      | (?P<monthly>{_YEAR}[-_/.]{_MONTH})
    )(?!\d)""",
    re.VERBOSE | re.IGNORECASE,
)
_STEPS = (
    r"(?P<band>.+?)[-_. ]+(?:t|d|doy|step|time|date)?[_ ]?(?P<step>\d{1,3})",
    r"[tx]?(?P<step>\d{1,3})[-_. ]+(?P<band>.+)",
    r"(?P<band>[a-z]{3,})(?P<step>\d{1,3})",
    r"(?P<band>)t?(?P<step>\d{1,3})",
)
_NOT_SERIES = ("b", "band", "channel", "unnamed:")
_LEAST_STEPS = 4
_PUNCTUATION = " _-.:/@()[]"


def dated_columns(titles: Sequence[str], owner: str) -> pd.DataFrame:
    """The `band` and `time` of each title with a date, such as B04_2021-03-02 or 20210302_B04."""
    found = {title: match for title in titles if (match := _DATE.search(title))}
    spelt = pd.Series({title: _spelling(match) for title, match in found.items()}, dtype=str)
    try:
        dates = cells.dates(spelt)
    except cells.CellError as error:
        wrong, problem = error.args
        raise InputError(f"{owner}: the column name {wrong.idxmax()!r} {problem}") from None
    columns = pd.DataFrame({"band": list(map(_band, found.values())), "time": dates}, spelt.index)
    # A name that has one date only, such as yield_2021-09, is no series.
    return columns[columns.groupby("band")["time"].transform("nunique") > 1]


def _spelling(date: re.Match[str]) -> str:
    if date["year"]:
        return f"{date['year']}{date['month']}{date['day']}T{date['time'] or '00'}".replace(":", "")
    return re.sub(r"\D", "-", date[0]) if date["monthly"] else date[0]


def _band(date: re.Match[str]) -> str:
    before = date.string[: date.start()].strip(_PUNCTUATION)
    after = date.string[date.end() :].strip(_PUNCTUATION)
    # Earth Engine puts a scene's whole identifier before the band; R puts an X before a digit.
    after = re.sub(r"^(\d{8}T\d{6}_)?T\d\d[A-Z]{3}_", "", after)
    if re.fullmatch(r"X|L[CETO]0\d_\d{6}", before):
        return after
    return "_".join(filter(None, (before, after)))


def numbered_columns(titles: Sequence[str]) -> pd.DataFrame:
    """The `band` and `time` of each title in a numbered run, such as NDVI_1 or t01_B04."""
    names = pd.Series(titles, titles, dtype=str)
    runs = []
    for pattern in _STEPS:
        found = names.str.extract(f"^{pattern}$", flags=re.IGNORECASE).dropna()
        found = found[~found["band"].str.lower().isin(_NOT_SERIES)]
        runs.append(found[found.groupby("band")["step"].transform("size") >= _LEAST_STEPS])
    longest = max(runs, key=len)
    return pd.DataFrame({"band": longest["band"], "time": longest["step"].astype(int)})
