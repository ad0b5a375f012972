"""The one tree reduction, and the sums that travel through it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.task_spec import List, Task, TaskRef

from riemdask.arrays import Array
from riemdask.engine import execution
from riemdask.engine.block import Block

_FAN_IN = 8


def merge(a: Any, b: Any) -> Any:
    """Add two summaries: tuples by position, dictionaries by key, anything else with ``+``."""
    if isinstance(a, tuple):
        return tuple(map(merge, a, b, strict=True))
    if isinstance(a, dict):
        return a | {key: merge(a[key], value) if key in a else value for key, value in b.items()}
    return a + b


def _merge_all(summaries: list[Any], *_ticks: Any) -> Any:
    return functools.reduce(merge, summaries)


def tree_reduce(summaries: da.Array, description: str) -> Any:
    """Merge one summary per chunk. The tree's shape is fixed, so a rerun gives the same bits."""
    graph = execution.optimized(summaries)
    leaves = level = list(flatten(summaries.__dask_keys__()))
    while len(level) > 1:
        counted = level is leaves
        branches = [level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN)]
        level = [(f"merge-{summaries.name}", len(level), n) for n in range(len(branches))]
        for key, branch in zip(level, branches, strict=True):
            ticks = [TaskRef(execution.tick(leaf)) for leaf in branch if counted]
            graph[key] = Task(key, _merge_all, List(*map(TaskRef, branch)), *ticks)
    results: dict[Any, Any] = {}
    execution.run(graph, level, results.__setitem__, description, leaves)
    return results[level[0]]


def uniform(index: Array, seed: int) -> Array:
    """A random number in (0, 1) that depends on the integer and the seed alone (SplitMix64)."""
    bits = (index.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits += np.uint64(int(seed) * 0xD1342543DE82EF95 % 2**64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return ((bits >> np.uint64(12)) + 0.5) / 2**52


@dataclass(frozen=True)
class Sample:
    """The `size` items with the least keys: the same items in the same order for any chunks."""

    block: Block
    keys: Array
    size: int
    population: int

    @classmethod
    def draw(cls, block: Block, size: int, seed: int, odds: Array | None = None) -> Self:
        """Draw without replacement, with probabilities in proportion to `odds`, or equal."""
        keys = -np.log(uniform(block.index, seed))
        return cls.least(block, keys if odds is None else keys / odds, size)

    @classmethod
    def least(cls, block: Block, keys: Array, size: int) -> Self:
        """The items with the least `keys`."""
        rows = np.argpartition(keys, size)[:size] if len(keys) > size else np.arange(len(keys))
        rows = rows[np.argsort(keys[rows])]
        return cls(block[rows], keys[rows], size, len(block))

    def __add__(self, other: Self) -> Self:
        population = self.population + other.population
        if len(self.keys) == self.size:
            entering = other.keys < self.keys[-1]
            other = type(self)(other.block[entering], other.keys[entering], self.size, 0)
        keys = np.concatenate([self.keys, other.keys])
        return replace(self.least(self.block + other.block, keys, self.size), population=population)

    @property
    def is_everything(self) -> bool:
        return len(self.keys) == self.population


def fold_batches(summarize: Callable[[Block], Any], block: Block) -> Any:
    """The summary of a block, from those of its batches."""
    return functools.reduce(merge, map(summarize, block.batches()))
