"""A report of one table, its notes and some figures."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from riemdask.report.pages import drawn, embedded, page_of
from riemdask.storage.outputs import PAGES, PICTURES, Formats
from riemdask.storage.tables import csv_bytes

_ROWS_ON_A_PAGE = 500


@dataclass(frozen=True)
class Summary:
    heading: str
    title: str
    table: pd.DataFrame
    """To read."""
    notes: list[str]
    data: pd.DataFrame
    """To compute with."""
    figures: dict[str, Callable[[], Figure]]
    """By title. A picture holds the first."""

    def content(self, suffix: str) -> bytes:
        if suffix == ".csv":
            return csv_bytes(self.data)
        if suffix in PICTURES:
            return drawn(next(iter(self.figures.values()))(), suffix[1:])
        pictures = {title: embedded(draw()) for title, draw in self.figures.items()}
        return page_of("summary.html", report=self, pictures=pictures, most=_ROWS_ON_A_PAGE)


def summary_formats[T](summarize: Callable[[T], Summary]) -> Formats[T]:
    """A page, a table and pictures, of the results that `summarize` takes."""

    def content(suffix: str, result: T) -> bytes:
        return summarize(result).content(suffix)

    return {suffix: partial(content, suffix) for suffix in (*PAGES, ".csv", *PICTURES)}
