"""What a timed feature is, and how its time and memory are measured."""

import ctypes
import functools
import gc
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import dask
import dask.array as da
import numpy as np

import riemdask as rd

INTERFACES = ("NumPy", "Dask", "xarray", "Command")
CHUNK_BYTES = 32 * 2**20
ENOUGH_SECONDS, MOST_TURNS = 0.5, 15
FEATURES = []

clock = time.perf_counter


@dataclass
class Ways:
    """One piece of work, as a call for each interface and for the peer."""

    peer: Callable
    numpy: Callable | None = None
    dask: Callable | None = None
    xarray: Callable | None = None
    command: list = field(default_factory=list)
    share: float = 1
    """The share of the work that the peer does. Its time is scaled up to the whole."""
    same: float | None = None
    """The largest relative difference from the peer's answer, where it is the same quantity."""
    peer_files: Callable = lambda: None
    """What the peer must read besides, to do the work of the command."""
    before: Callable = lambda: None
    """Removes the results that a further turn would only reuse."""

    def calls(self):
        command = functools.partial(run_command, *self.command) if self.command else None
        calls = self.numpy, self.dask, self.xarray, command
        named = zip(INTERFACES, calls, strict=True)
        return {name: functools.partial(self._afresh, call) for name, call in named if call}

    def _afresh(self, call):
        self.before()
        return call()


@dataclass
class Feature:
    name: str
    unit: str
    peer: str
    sizes: tuple[int, int]
    prepare: Callable[[int], Ways]
    imports: str
    """What a script of the peer imports. Beside a command, that time counts too."""


def feature(name, unit, peer, sizes, imports="numpy"):
    """Register a function from a size to its `Ways`. It runs in an empty folder."""

    def register(prepare):
        FEATURES.append(Feature(name, unit, peer, sizes, prepare, imports))
        return prepare

    return register


def chunked(array):
    rows = max(1, CHUNK_BYTES * len(array) // array.nbytes)
    return da.from_array(array, (rows, *array.shape[1:]), name=False)


def computed(result):
    return result.compute() if isinstance(result, rd.Points) else dask.compute(result)[0]


def on_arrays(work, peer, array, peer_items=None, same=None):
    """`work` on an array as NumPy, Dask and xarray. The peer may take only `peer_items` of it."""
    lazy, labelled, part = chunked(array), rd.as_items(array), array[:peer_items]
    return Ways(
        lambda: peer(part),
        lambda: work(array),
        lambda: computed(work(lazy)),
        lambda: work(labelled),
        share=len(part) / len(array),
        same=same,
    )


def in_batches(work, size=2048):
    """A peer that is given as many items at a time as suit the cache."""
    return lambda x: np.concatenate([work(x[n : n + size]) for n in range(0, len(x), size)])


def run_python(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def run_command(*arguments):
    run_python("from riemdask.cli.main import main; main()", *arguments, "--overwrite")


@functools.cache
def import_seconds(modules):
    return best_seconds({"import": lambda: run_python(f"import {modules}")})["import"]


def best_seconds(calls):
    """The calls take turns, each until it has had enough seconds in all."""
    turns = {name: [] for name in calls}
    for _ in range(MOST_TURNS):
        for name, seconds in turns.items():
            if sum(seconds) < ENOUGH_SECONDS:
                start = clock()
                calls[name]()
                seconds.append(clock() - start)
    return {name: min(seconds) for name, seconds in turns.items()}


def _megabytes(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def peak_megabytes(call):
    """How far the resident memory rises during the call. Its result counts; its input does not."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _megabytes("VmRSS")
    call()
    return _megabytes("VmHWM") - before


def check(ways):
    """Run each call in this process once, so that no compiling is timed, and compare answers."""
    expected = ways.peer()
    for call in filter(None, (ways.numpy, ways.dask, ways.xarray)):
        found = call()
        if ways.same is not None:
            found = np.asarray(found)[: len(expected)]
            gap = np.linalg.norm(found.ravel() - np.ravel(expected)) / np.linalg.norm(expected)
            assert gap <= ways.same, f"the answers differ by {gap:.1e}"
