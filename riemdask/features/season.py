"""Place dates in a model's season, whatever their year."""

import math
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import InputError

_YEAR = 365.2425
_MARKS = 63  # One bit each of a uint64.


def _days(dates: Array) -> Array:
    days: Array = (dates - np.datetime64("2001-01-01")) / np.timedelta64(1, "D")
    return days


def _middles(days: Array) -> Array:
    middles: Array = (np.fmin.reduce(days, axis=-1) + np.fmax.reduce(days, axis=-1)) / 2
    return middles[..., None]


def _nearest_year(days: Array, middle: float) -> Array:
    """Each series moved by whole years, so that its middle is nearest to `middle`."""
    moved: Array = days - _YEAR * np.round((_middles(days) - middle) / _YEAR)
    return moved


def even_positions(length: int) -> Array:
    """The positions (1, length) of dates that are not known: evenly spaced."""
    return (np.arange(length)[None] + 0.5) / length


@dataclass(frozen=True)
class Season:
    """A stretch of the calendar that comes back each year. It may be longer than a year."""

    start: float
    """Days after the first of January."""
    length: float
    """In days."""

    @classmethod
    def between(cls, first: str, last: str) -> Self:
        """From the start of one day to the end of another, each as "MM-DD"."""
        try:
            start, end = (date.fromisoformat(f"2001-{day}") for day in (first, last))
        except ValueError:
            raise InputError(
                f"Cannot read the season ({first!r}, {last!r}). "
                "Give its first and last day as MM-DD, such as ('09-01', '08-31')."
            ) from None
        # Half a day of margin at each end: the calendar drifts that much between leap years.
        return cls((start - date(2001, 1, 1)).days - 0.75, (end - start).days % 365 + 1.75)

    @classmethod
    def spanning(cls, dates: Array) -> Self:
        """The season of series (..., time), with half a step to spare at each end."""
        days = _days(dates.reshape(-1, dates.shape[-1]))
        days = days[np.isfinite(days).any(axis=1)]
        turn = np.exp(2j * np.pi * _middles(days) / _YEAR).sum()
        days = np.sort(_nearest_year(days, np.angle(turn) / (2 * np.pi) * _YEAR))
        steps = np.diff(days)
        step = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0
        first, last, margin = np.nanmin(days), np.nanmax(days), max(step / 2, 1.0)
        return cls(float(first - margin) % _YEAR, float(last - first + 2 * margin))

    def positions(self, dates: Array) -> Array:
        """Where in [0, 1] each date of series (..., time) falls; NaN outside the season.

        A series is placed in the one year whose season holds most of its dates.
        """
        return self._placed(dates)[0]

    def require_one(self, dates: Array, owner: str) -> None:
        """Raise if a series (..., time) reaches far into the season of a second year."""
        positions, others = self._placed(dates)
        others = np.where(np.isnan(positions), others, np.nan)
        spans = np.fmax.reduce(others, axis=-1) - np.fmin.reduce(others, axis=-1)
        if (several := spans > 0.25).any():
            series = dates[several][0].astype("datetime64[D]")
            raise InputError(
                f"{owner} runs from {np.nanmin(series)} to {np.nanmax(series)}, which spans "
                f"several seasons of {self}. Select the dates of one season; "
                "of scenes, with start= and end= (--start, --end)."
            )

    def _placed(self, dates: Array) -> tuple[Array, Array]:
        """The positions in the best year, and those in any other year, stacked along time."""
        days = _nearest_year(_days(dates), self.start + self.length / 2) - self.start
        reach = math.ceil(np.nanmax(abs(days), initial=0) / _YEAR)
        years = np.array(sorted(range(-reach, reach + 1), key=abs))
        candidates = (days - _YEAR * years.reshape(-1, *[1] * days.ndim)) / self.length
        candidates[(candidates < 0) | (candidates > 1)] = np.nan
        best = np.isfinite(candidates).sum(axis=-1, keepdims=True).argmax(axis=0)[None]
        positions = np.take_along_axis(candidates, best, axis=0)[0]
        # Dates before the season fall at the end of the one before: fold both sides to a distance
        # from the nearer end, so that a few weeks on each side do not look like a whole season.
        others = np.fmax.reduce(candidates, axis=0)
        before = days - _YEAR * years[best[0]] < 0
        return positions, np.where(before, 1 - others, others)

    def __str__(self) -> str:
        first = date(2001, 1, 1).toordinal() + math.ceil(self.start)
        last = first + round(self.length) - 2
        ends = (f"{date.fromordinal(day):%d %b}" for day in (first, last))
        return f"{' to '.join(ends)} ({last - first + 1} days)"


@dataclass(frozen=True)
class Coverage:
    """Where in the season the training data were seen, and how much of that an item may miss."""

    marks: Array
    """Sorted positions, each of which stands for an equal share of the valid training dates."""
    reach: float
    """How far from a date the season counts as seen."""
    limit: float
    """The largest share of the marks that an item may miss."""

    @classmethod
    def learn(cls, positions: Array, valid: Array, reach: float) -> Self:
        """From a sample of items: `positions` (1 or n, time) and `valid` (n, time)."""
        seen = np.broadcast_to(positions, valid.shape)[valid]
        marks = np.quantile(seen, (np.arange(_MARKS) + 0.5) / _MARKS, method="inverted_cdf")
        coverage = cls(marks, reach, 0.25)
        # Gaps that are common in the training data are gaps that the model has learnt.
        usual = np.quantile(coverage.missed(positions, valid)[valid.any(axis=1)], 0.9)
        return replace(coverage, limit=max(coverage.limit, min(float(usual) + 0.1, 0.75)))

    def marks_near(self, positions: Array) -> Array:
        """For each position, a bit for each mark in reach; 0 for NaN."""
        low = np.searchsorted(self.marks, positions - self.reach).astype(np.uint64)
        high = np.searchsorted(self.marks, positions + self.reach, "right").astype(np.uint64)
        return (np.uint64(1) << high) - (np.uint64(1) << low)

    def missed(self, positions: Array, valid: Array) -> Array:
        """The share of the trained season that is out of reach of each item's valid dates."""
        seen = np.bitwise_or.reduce(self.marks_near(positions) * valid, axis=-1)
        share: Array = 1 - np.bitwise_count(seen) / _MARKS
        return share
