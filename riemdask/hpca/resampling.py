"""Draw replicates over Dask, in fixed batches whose random numbers no scheduler can change."""

import uuid
from numbers import Integral
from typing import Any, Protocol

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef

from riemdask.arrays import Array
from riemdask.engine import execution
from riemdask.engine.blas import one_blas_thread
from riemdask.errors import require

MOST_RESAMPLES = 10**6


class Resampler(Protocol):
    @property
    def count(self) -> int:
        """The number of replicates."""

    def draw(self, start: int, stop: int) -> Array:
        """The statistics of those replicates, on the last axis."""


def check_resampling(count: int, seed: int) -> None:
    require(
        isinstance(count, Integral) and 19 <= count <= MOST_RESAMPLES,
        f"n_resamples must be from 19 to {MOST_RESAMPLES:,}, not {count}.",
    )
    require(isinstance(seed, Integral) and seed >= 0, "The seed must be a whole number from 0 on.")


def _draw(resampler: Resampler, start: int, stop: int) -> Array:
    with one_blas_thread():
        return resampler.draw(start, stop)


def replicate(resampler: Resampler, batch: int) -> Array:
    """All replicates, on the last axis."""
    name = f"resample-{uuid.uuid4().hex}"
    shared, keys = f"model-{name}", [(name, start) for start in range(0, resampler.count, batch)]
    graph: dict[Any, Any] = {shared: DataNode(shared, resampler)}
    for key in keys:
        start = key[1]
        graph[key] = Task(key, _draw, TaskRef(shared), start, min(start + batch, resampler.count))
    results: dict[Any, Array] = {}
    execution.run(graph, keys, results.__setitem__, "resampling")
    return np.concatenate([results[key] for key in keys], axis=-1)
