"""Spread subjects, targets or repetitions over Dask."""

from collections.abc import Callable
from functools import partial

import dask.array as da

from riemdask.arrays import Array
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.engine.execution import computed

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


def on_values(work: Callable[[Array], Array], block: Block) -> Block:
    """A function of rows as a step of a `Collection`."""
    return block.holding(work(block.values))
