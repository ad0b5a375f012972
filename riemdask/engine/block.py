"""The plain record that every algorithm is written for."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from riemdask.arrays import Array
from riemdask.points import concatenate, map_parts, parts_of
from riemdask.status import Status, Tally

_BATCH_VALUES = 2**20
_BATCH_ITEMS = (64, 8192)


def batch_size(values_per_item: int) -> int:
    """How many items to work on at a time, so that they stay in the cache."""
    fewest, most = _BATCH_ITEMS
    return min(max(_BATCH_VALUES // max(values_per_item, 1) // fewest * fewest, fewest), most)


@dataclass(frozen=True, slots=True)
class Block:
    """Items in memory, along one axis."""

    values: Any
    """An array (item, ...) or `Points`."""
    status: Array
    index: Array
    """Each item's place in the whole input, whatever the chunks."""
    columns: Mapping[str, Array] = field(default_factory=dict)
    """Other values per item: label, weight, group, date."""
    dates: Array | None = None
    """The dates that all items share."""
    nodata: float = math.nan
    note: str = ""
    """The details of one failure in this block."""

    def __len__(self) -> int:
        return len(self.status)

    def __getitem__(self, rows: slice | Array) -> Self:
        columns = {name: column[rows] for name, column in self.columns.items()}
        picked = self.values[rows], self.status[rows], self.index[rows]
        return type(self)(*picked, columns, self.dates, self.nodata, self.note)

    @property
    def weights(self) -> Array:
        return self.columns["weight"] if "weight" in self.columns else np.ones(len(self))

    def tally(self) -> Tally:
        return Tally.of(self.status, self.note)

    def good(self) -> Self:
        """The items with no fault."""
        return self[self.status == 0] if np.count_nonzero(self.status) else self

    def holding(self, values: Any) -> Self:
        """The same items with new values, which are NaN for the bad ones. Takes over `values`."""
        if np.count_nonzero(self.status):
            for part in parts_of(values):
                if part.dtype.kind in "fc":
                    part[self.status != 0] = np.nan
        return type(self)(
            values, self.status, self.index, self.columns, self.dates, math.nan, self.note
        )

    def flag(self, bad: Array, status: Status, note: str = "") -> Self:
        """Give `status` to the items marked `bad`, unless they already have a fault."""
        if not np.count_nonzero(bad) or not (fresh := bad & (self.status == 0)).any():
            return self
        flagged = np.where(fresh, np.uint8(status), self.status)
        return replace(self, status=flagged, note=self.note or note)

    def split(self, column: str) -> Iterator[tuple[int, Self]]:
        """The items of each value of an integer column; all of them under 0 if it is absent."""
        if not len(self):
            return
        codes = self.columns.get(column)
        if codes is None or (codes == codes[0]).all():
            yield 0 if codes is None else int(codes[0]), self
            return
        order = np.argsort(codes, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
            yield int(codes[rows[0]]), self[rows]

    def batches(self) -> Iterator[Block]:
        """Pieces that fit the cache; at least one."""
        if len(self) <= _BATCH_ITEMS[0]:
            yield self
            return
        parts = parts_of(self.values)
        size = batch_size(sum(part[0].size for part in parts))
        # In a raster, one pixel's values lie a whole plane apart: copy a batch's close together.
        planar = parts[0].ndim > 1 and parts[0].strides[0] == parts[0].itemsize and len(self) > size
        for start in range(0, len(self), size):
            batch = self[start : start + size]
            yield replace(batch, values=map_parts(np.copy, batch.values)) if planar else batch

    def map(self, function: Callable[[Block], Block]) -> Block:
        """Apply a function that keeps the items, batch by batch."""
        start, note, values = 0, "", None
        status = np.empty_like(self.status)
        for given in self.batches():
            batch = function(given)
            if len(batch) == len(self):
                return batch
            rows = slice(start, start := start + len(batch))
            status[rows], note = batch.status, note or batch.note
            if batch.values is given.values and type(self) is Block and values is None:
                continue  # The function only sets statuses.
            if values is None:
                values = map_parts(
                    lambda part: np.empty((len(self), *part.shape[1:]), part.dtype), batch.values
                )
            for whole, part in zip(parts_of(values), parts_of(batch.values), strict=True):
                whole[rows] = part
        values = self.values if values is None else values
        return Block(values, status, self.index, self.columns, batch.dates, batch.nodata, note)

    def __add__(self, other: Self) -> Self:
        """The items of both."""
        return self.followed_by(other)

    def followed_by(self, *others: Self) -> Self:
        blocks = [self, *others]
        return replace(
            self,
            values=concatenate([block.values for block in blocks]),
            status=np.concatenate([block.status for block in blocks]),
            index=np.concatenate([block.index for block in blocks]),
            columns={k: np.concatenate([b.columns[k] for b in blocks]) for k in self.columns},
            note=next(filter(None, (block.note for block in blocks)), ""),
        )


def as_float(values: Array, nodata: float) -> Array:
    """Floating-point values with NaN for `nodata`; `values` itself if they already are."""
    dtype = np.result_type(values, np.float32)
    if math.isnan(nodata):
        return values.astype(dtype, copy=False)
    floats = values.astype(dtype)
    np.copyto(floats, np.nan, where=floats == nodata)
    return floats
