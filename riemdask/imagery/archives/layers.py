"""One band of one scene, wherever it is stored."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

import numpy as np
from odc.geo.geobox import GeoBox

from riemdask.arrays import Array
from riemdask.imagery.archives.bands import common_name, key_of
from riemdask.imagery.grid import Window
from riemdask.storage.locations import redacted

type Read = Callable[[list[int], Window, Array], None]
"""Reads a window of some planes of a file into an array (plane, y, x)."""


@dataclass(frozen=True, eq=False)
class File(ABC):
    """Planes on one grid."""

    path: str
    grid: GeoBox
    dtype: np.dtype
    block: tuple[int, int]
    """The height and width of what is decoded at a time."""

    @abstractmethod
    def open(self, kept: dict[Any, Array]) -> AbstractContextManager[Read]:
        """A file of many dates leaves what it decodes in `kept`, which lasts for one tile."""

    @property
    def name(self) -> str:
        return redacted(self.path)


@dataclass(frozen=True)
class Scaling:
    """A value is what is stored × `scale` + `offset`."""

    scale: float = 1.0
    offset: float = 0.0
    reason: str = "none stated"

    def __bool__(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    def restated(self, scale: float | None, offset: float | None) -> Self:
        """With the caller's numbers. An offset that is not stated keeps its size in counts."""
        if scale is None and offset is None:
            return self
        scale = self.scale if scale is None else scale
        if offset is not None:
            return type(self)(scale, offset, "stated by the user")
        reason = "stated by the user" + (f"; the offset by {self.reason}" if self.offset else "")
        return type(self)(scale, self.offset / self.scale * scale, reason)


@dataclass(frozen=True)
class Layer:
    file: File
    plane: int
    scene: str
    """What the layers of one acquisition of one tile share."""
    day: date | None
    band: str | None
    nodata: float | None = None
    scaling: Scaling = Scaling()
    sensor: str | None = None
    aliases: tuple[str, ...] = ()
    extra: bool = False
    """Whether it is read only if asked for."""
    named_by_path: bool = False
    """Whether only the file's path calls the band so. The file's own name for it is an alias."""

    @property
    def colour(self) -> str | None:
        """The common name of a numbered band of a known sensor."""
        names = (common_name(name, self.sensor) for name in (self.band, *self.aliases))
        return next(filter(None, names), None)

    def answers_to(self, name: str) -> bool:
        return key_of(name) in {key_of(x) for x in (self.band, self.colour, *self.aliases) if x}
