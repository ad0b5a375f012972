"""Spread subjects, targets or repetitions over Dask."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from riemdask.arrays import Array
from riemdask.engine import execution
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection

_TASK_WORK = 2e9


def rows_per_task(work_per_row: float, multiple: int) -> int:
    """Enough rows to be worth a task; work is in multiplications."""
    return multiple * (1 + int(_TASK_WORK / max(work_per_row, 1) / multiple))


def in_chunks(rows: Array, size: int) -> Collection:
    """Rows as items. Those of a single task stay in this process."""
    if len(rows) <= size:
        return Collection.of(rows, 1)
    return Collection.of(da.from_array(rows, (size, *rows.shape[1:]), name=False), 1)


def spread(work: Callable[[Array], Array], rows: Array, size: int, description: str) -> Array:
    """``work(rows)`` at once, in tasks of `size` rows. It must take an empty array too."""
    values: Array = in_chunks(rows, size).map(partial(on_values, work)).result(None)[0]
    return computed([values], description)[0]


def computed(arrays: list[Any], description: str) -> list[Array]:
    """The arrays in memory. The lazy ones share one pass."""
    lazy = {str(n): array for n, array in enumerate(arrays) if isinstance(array, da.Array)}
    found = {name: np.empty(array.shape, array.dtype) for name, array in lazy.items()}
    if lazy:
        execution.stream(
            lazy, lambda name, at, part: found[name].__setitem__(at, part), description
        )
    return [found.get(str(n), array) for n, array in enumerate(arrays)]


def on_values(work: Callable[[Array], Array], block: Block) -> Block:
    """A function of rows as a step of a `Collection`."""
    return block.holding(work(block.values))
