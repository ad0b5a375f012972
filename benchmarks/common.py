"""One core, the best of several runs, and tables in Markdown."""

import os
import time

import scipy.linalg  # noqa: F401  (so that its BLAS is limited too)
from threadpoolctl import threadpool_limits


def use_one_core():
    """Pin this process, with the threads that zarr decodes on, to one core."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    threadpool_limits(1)


def race(*contenders, repeats=3):
    """The least seconds and the result of each. They take turns, so that noise hits all alike."""
    seconds, results = [float("inf")] * len(contenders), [None] * len(contenders)
    for _ in range(repeats):
        for n, contender in enumerate(contenders):
            results[n], start = None, time.perf_counter()
            results[n] = contender()
            seconds[n] = min(seconds[n], time.perf_counter() - start)
    return seconds, results


def row(*cells, header=False):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if header:
        print("|" + "---|" * len(cells))
