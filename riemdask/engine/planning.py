"""Size tiles by their working set."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import dask.array as da

TARGET_BYTES = 64 * 2**20
LARGEST_BYTES = 320 * 2**20


def plan_tile(shape: Sequence[int], stored: Sequence[int], item_bytes: int) -> tuple[int, ...]:
    """The shape of a tile of items, each of which takes `item_bytes`.

    A tile is made of whole `stored` blocks, so that none is decoded twice, up to `TARGET_BYTES`.
    A block past `LARGEST_BYTES` is halved until it fits.
    """
    tile = [max(1, min(pair)) for pair in zip(stored, shape, strict=True)]
    while math.prod(tile) * item_bytes > LARGEST_BYTES and max(tile) > 1:
        # Halving the slowest axis first keeps rows whole, as they are stored.
        axis = next(axis for axis, size in enumerate(tile) if size > 1)
        tile[axis] = -(-tile[axis] // 2)
    while 2 * math.prod(tile) * item_bytes <= TARGET_BYTES:
        short = [axis for axis, size in enumerate(shape) if tile[axis] < size]
        if not short:
            break
        axis = min(reversed(short), key=tile.__getitem__)
        tile[axis] = min(2 * tile[axis], shape[axis])
    return tuple(tile)


def regrouped(array: Any) -> Any:
    """Join chunks along the first axis that a step has made small. Input in memory passes."""
    data = getattr(array, "data", array)
    if not isinstance(data, da.Array) or not data.size:
        return array
    together = TARGET_BYTES // 8 * data.numblocks[0] // data.nbytes
    if together < 2:
        return array
    sizes = tuple(map(sum, itertools.batched(data.chunks[0], together, strict=False)))
    return array.rechunk({0: sizes}) if data is array else array.chunk({array.dims[0]: sizes})


def whole_items(array: da.Array, item_ndim: int) -> da.Array:
    """Rechunk so that no item is split. The item axes keep their chunks, if those are not huge."""
    item_bytes = array.dtype.itemsize * math.prod(array.shape[item_ndim:])
    chunks, largest = array.chunks[:item_ndim], array.chunksize[:item_ndim]
    if math.prod(largest) * item_bytes > LARGEST_BYTES:
        chunks = plan_tile(array.shape[:item_ndim], largest, item_bytes)
    return array.rechunk((*chunks, *[-1] * (array.ndim - item_ndim)))
