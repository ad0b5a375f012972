"""What the caller of `open_cube` asks for."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from riemdask.errors import InputError, require
from riemdask.storage.locations import Location

RESAMPLINGS = ("nearest", "bilinear", "average")

_ISO = re.compile(r"\d{4}(-\d\d(-\d\d)?)?")


@dataclass(frozen=True)
class Request:
    """The options of `open_cube`, checked."""

    bands: Sequence[str] | None
    start: str | date | None
    end: str | date | None
    aoi: Any
    crs: Any
    resolution: float | None
    like: Any
    resampling: str | None
    masks: Location | Sequence[Location] | bool | None
    clear: Sequence[int] | None
    scale: float | None
    offset: float | None
    nodata: float | None
    pattern: str | None
    collection: str | None
    tile: tuple[int, ...] | None

    def __post_init__(self) -> None:
        require(
            not self.tile or min(self.tile) >= 1,
            f"A tile cannot be {self.tile} pixels. Give positive sizes.",
        )
        require(
            self.days[0] <= self.days[1],
            f"The start {self.start} is after the end {self.end}. Swap them.",
        )
        for name in "resolution", "scale":
            value = getattr(self, name)
            require(
                value is None or (isinstance(value, Real) and 0 < float(value) < math.inf),
                f"The {name} cannot be {value}. Give a positive number.",
            )
        require(
            math.isfinite(self.offset or 0), f"The offset cannot be {self.offset}. Give a number."
        )
        require(
            not (self.offset == -1000 and self.scale == 1e-4),
            "Values are stored × scale + offset, so with a scale of 0.0001, "
            "Sentinel-2's offset of -1000 is offset=-0.1.",
        )
        require(
            self.like is None or (self.crs is None and self.resolution is None),
            "like= (--like) states the whole grid. Leave crs and resolution out.",
        )
        require(
            self.resampling in (None, *RESAMPLINGS),
            f"Unknown resampling {self.resampling!r}. Choose {', '.join(RESAMPLINGS)}.",
        )

    @cached_property
    def days(self) -> tuple[date, date]:
        """The first and the last day wanted."""
        return (
            date.min if self.start is None else _period(self.start)[0],
            date.max if self.end is None else _period(self.end)[1],
        )

    @property
    def mask_layer(self) -> str | None:
        """The layer of the scenes that `masks` names, if it is a bare word and no file."""
        word = isinstance(self.masks, str) and re.fullmatch(r"[\w-]+", self.masks)
        return word[0] if word and not Path(word[0]).exists() else None

    @property
    def mask_files(self) -> Location | Sequence[Location] | None:
        return None if isinstance(self.masks, bool) or self.mask_layer else self.masks

    @property
    def finds_masks(self) -> bool:
        """Whether the masks that lie with the scenes apply."""
        return self.masks is None or self.masks is True

    def wants(self, day: date | None) -> bool:
        """Whether a day lies from `start` to `end`. What has no date is kept."""
        return day is None or self.days[0] <= day <= self.days[1]

    @property
    def has_dates(self) -> bool:
        return self.start is not None or self.end is not None

    @property
    def has_grid(self) -> bool:
        return any(option is not None for option in (self.crs, self.resolution, self.like))


def _period(when: str | date) -> tuple[date, date]:
    """The first and the last day of a year, a month or a day."""
    text = re.split("[T ]", str(when).strip())[0]
    with suppress(ValueError):
        if _ISO.fullmatch(text):
            period = pd.Period(text)
            return period.start_time.date(), period.end_time.date()
    raise InputError(f"{when!r} is no date. Write YYYY-MM-DD, YYYY-MM or YYYY.")
