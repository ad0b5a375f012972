"""Items made of a pixel's neighbourhood."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import dask.array as da
import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block, batch_size
from riemdask.engine.collection import Collection
from riemdask.engine.frame import Frame
from riemdask.errors import require
from riemdask.features.base import Transformer
from riemdask.imagery.source import padded_tiles, tiled
from riemdask.status import Status

MAX_SIZE = 101
NEIGHBOURHOODS = ("channel", "sample", "neighbour")


def check_window(size: int) -> None:
    """Raise unless a window of this side has a centre."""
    require(
        size in range(1, MAX_SIZE + 1, 2), f"A window's size must be odd, from 1 to {MAX_SIZE}."
    )


def neighbourhoods(padded: Array, rows: Array, columns: Array, size: int) -> Array:
    """The windows (item, band, time, neighbour) around pixels of a padded tile."""
    windows = sliding_window_view(padded, (size, size), axis=(2, 3)).transpose(2, 3, 1, 0, 4, 5)
    return windows[rows, columns].reshape(len(rows), *padded.shape[1::-1], size * size)


class Window(Transformer):
    """Make each pixel's item of its neighbourhood, as images of one date need.

    It is the first step of a pipeline. It takes a cube (time, band, y, x) or (band, y, x), or the
    samples of ``extract_samples(..., window=size)``, and gives items (..., band, sample).
    Neighbours beyond the edge of the image count as missing. A pixel with no data gets a status,
    whatever its neighbours hold.

    Parameters
    ----------
    size
        The side of the square, an odd number.
    time
        ``"samples"``: each date of each neighbour is a sample of the p bands. ``"channels"``: each
        neighbour is a sample of all bands on all dates.
    """

    def __init__(self, size: int = 5, *, time: str = "samples") -> None:
        self.size = size
        self.time = time

    @property
    def item_dims(self) -> tuple[str, ...]:
        return NEIGHBOURHOODS

    def fit(self, X: AnyArray, y: Any = None) -> Self:
        """Note the bands. Nothing is computed."""
        frame = self.frame(X)
        self.n_dates_ = frame.values.shape[-2]
        self._learn_channels(frame)
        return self

    def frame(self, X: Any) -> Frame:
        check_window(self.size)
        require(self.time in ("samples", "channels"), "time must be 'samples' or 'channels'.")
        if isinstance(X, xr.DataArray) and "item" not in X.dims and "neighbour" not in X.dims:
            return _CubeFrame.around(X, self.size)
        require(
            np.ndim(X) >= 3 and np.shape(X)[-1] == self.size**2,
            f"Window({self.size}) takes a cube as a DataArray, or the samples of "
            f"extract_samples(..., window={self.size}).",
        )
        return super().frame(X)

    def apply(self, block: Block) -> Block:
        values = block.values
        count, bands, dates, neighbours = values.shape
        seen = np.isfinite(values[..., neighbours // 2]).all(axis=1).any(axis=1)
        if self.time == "channels":
            shape, times = (count, bands * dates, neighbours), None
        else:
            shape = (count, bands, dates * neighbours)
            times = None if block.dates is None else block.dates.repeat(neighbours)
        block = replace(block.flag(~seen, Status.NO_DATA), dates=times)
        return block.holding(values.astype(np.result_type(values, np.float32)).reshape(shape))

    def for_map(self, cube: Frame) -> Self:
        self._check_dates(cube)
        return super().for_map(cube)

    def _matched(self, X: Any) -> Frame:
        frame = super()._matched(X)
        self._check_dates(frame)
        return frame

    def _check_dates(self, frame: Frame) -> None:
        count = frame.values.shape[-2]
        require(
            self.time == "samples" or count == self.n_dates_,
            f"The input has {count} dates, and the model has {self.n_dates_} as channels. "
            "Give it as many, or train again.",
        )

    def _axes(self, frame: Frame) -> dict[str, Any]:
        if self.time == "channels":
            dates = range(frame.values.shape[-2])
            names = frame.channels and [f"{band}@{n}" for band in frame.channels for n in dates]
            return {"band": names, "sample": None}
        times = frame.dates
        return {
            "band": frame.channels,
            "sample": None if times is None else times.repeat(self.size**2),
        }


@dataclass(frozen=True)
class _CubeFrame(Frame):
    """A cube seen as neighbourhoods, which are only ever formed a batch at a time."""

    tiles: Any = None
    size: int = 1

    @classmethod
    def around(cls, cube: xr.DataArray, size: int) -> Self:
        pixels = tiled(cube).transpose("y", "x", "band", "time")
        frame = Frame.of(pixels.expand_dims(neighbour=size**2, axis=-1), NEIGHBOURHOODS)
        return cls(**vars(frame), tiles=padded_tiles(cube, size // 2), size=size)

    def _source(
        self, status: Any, columns: dict[str, Any], dates: Any, nodata: float
    ) -> Collection:
        places = da.zeros(self.shape, chunks=self.values.chunks[:2], dtype=bool)
        pixels = Collection.of(places, 2, status=status, columns=columns, dates=dates)
        nothing = np.empty((0, *self.values.shape[2:]), self.tiles.dtype)
        return pixels.joined(
            self.tiles.transpose(2, 3, 0, 1), partial(_Tile.of, self.size), nothing
        )


@dataclass(frozen=True, slots=True)
class _Tile(Block):
    """A block whose `values` are a padded tile (time, band, y, x)."""

    size: int = 1

    @classmethod
    def of(cls, size: int, pixels: Block, tile: Array) -> Self:
        known = pixels.status, pixels.index, pixels.columns, pixels.dates
        return cls(tile.transpose(2, 3, 0, 1), *known, size=size)

    def batches(self) -> Iterator[Block]:
        dates, bands, _, width = self.values.shape
        pixels = Block(np.arange(len(self)), self.status, self.index, self.columns, self.dates)
        step = batch_size(dates * bands * self.size**2)
        for start in range(0, len(self), step):
            batch = pixels[start : start + step]
            rows, columns = np.divmod(batch.values, width - self.size + 1)
            yield replace(batch, values=neighbourhoods(self.values, rows, columns, self.size))
