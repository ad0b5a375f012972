"""Run graphs: on threads by default, on the current `distributed` client if there is one."""

import sys
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from datetime import timedelta
from functools import partial
from time import monotonic, strftime
from typing import Any

import dask
import dask.array as da
import dask.threaded
import numpy as np
from dask.array.core import slices_from_chunks
from dask.blockwise import optimize_blockwise
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.utils import ensure_dict
from tqdm import TqdmWarning

from riemdask.arrays import Array

# A notebook without ipywidgets gets bars of text, which deserves no warning.
with warnings.catch_warnings(action="ignore", category=TqdmWarning):
    from tqdm.auto import tqdm

type Window = tuple[slice, ...]

_LOG_SECONDS = 60


def current_client() -> Any:
    """The `distributed` client that Dask would use now, or None."""
    owner = getattr(dask.base.get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "scheduler_info") else None


def trusted_client() -> Any:
    """`current_client`, once its cluster is known to run this version of riemdask."""
    if client := current_client():
        from riemdask.engine.versions import require_same_version

        require_same_version(client)
    return client


def progress(total: int, description: str | None, done: int = 0) -> Any:
    """For work that lasts and has a description: a bar, or lines where stderr is a log."""
    wanted = description and dask.config.get("riemdask.progress", True)
    if wanted and sys.stderr and not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        return nullcontext(_Log(total, str(description), done))
    options = {"unit": "task", "delay": 1, "leave": False, "disable": not (wanted and sys.stderr)}
    return tqdm(total=total, initial=done, desc=description, **options)


class _Log:
    """Progress as whole lines, at most one a minute."""

    def __init__(self, total: int, description: str, done: int) -> None:
        self.total, self.description, self.before, self.done = total, description, done, done
        self.started = self.told = monotonic()
        if done:
            self._tell("done by an earlier run")

    def update(self) -> None:
        self.done += 1
        if (now := monotonic()) - self.told >= _LOG_SECONDS and self.done < self.total:
            left = (now - self.started) * (self.total - self.done) / (self.done - self.before)
            self._tell(f"done, about {timedelta(seconds=round(left))} left")
            self.told = now

    def _tell(self, state: str) -> None:
        count = f"{self.done:,} of {self.total:,} tasks"
        print(strftime("%F %T"), f"{self.description}: {count} {state}", file=sys.stderr)


class _Inbox:
    """Hands results to `receive` one at a time, from the threads that compute them."""

    def __init__(self, receive: Callable[[int, Any], None]) -> None:
        self.receive: Callable[[int, Any], None] | None = receive
        self.lock = threading.Lock()

    def __call__(self, n: int, result: Any) -> None:
        with self.lock:
            if self.receive:
                self.receive(n, result)

    def close(self) -> None:
        """After a failure, tasks that are still running must deliver nothing."""
        with self.lock:
            self.receive = None

    def __reduce__(self) -> Any:
        return partial, (_send_back,)  # In another process, it can only return the result.


def _send_back(n: int, result: Any) -> tuple[int, Any]:
    return n, result


def _discard(_: Any) -> None:
    return None


def tick(milestone: Any) -> Any:
    """The key of the task that counts a milestone."""
    return f"tick-{milestone[0]}", *milestone[1:]


def run(
    graph: Mapping[Any, Any],
    keys: Sequence[Any],
    receive: Callable[[Any, Any], None],
    description: str | None,
    milestones: Sequence[Any] = (),
) -> None:
    """Call ``receive(key, result)`` in this process as each of `keys` finishes, then let it go.

    Calls never overlap. The progress bar also counts `milestones`, whose results stay put. A task
    that takes one must also take its `tick`, or Dask would make all of them before it used any.
    """
    token, total = uuid.uuid4().hex, len(keys) + len(milestones)
    with progress(total, description) as bar:

        def finished(n: int, result: Any) -> None:
            if n < len(keys):
                receive(keys[n], result)
            bar.update()

        inbox, ends = _Inbox(finished), {}
        for n, key in enumerate(keys):
            ends[f"deliver-{token}", n] = Task((f"deliver-{token}", n), inbox, n, TaskRef(key))
        for key in milestones:
            ends[tick(key)] = Task(tick(key), inbox, len(keys), Task(None, _discard, TaskRef(key)))
        get = dask.base.get_scheduler() or dask.threaded.get
        try:
            if client := trusted_client():
                returned = _as_completed(client, {**graph, **ends}, list(ends))
            else:
                returned = get({**graph, **ends}, list(ends))
            for delivery in filter(None, returned):
                inbox(*delivery)
        finally:
            inbox.close()


def _as_completed(client: Any, graph: dict[Any, Any], keys: list[Any]) -> Iterator[Any]:
    from distributed import as_completed

    for futures in as_completed(client.get(graph, keys, sync=False), loop=client.loop).batches():
        yield from client.gather(list(futures))


def optimized(*arrays: da.Array, keys: list[Any] | None = None) -> dict[Any, Any]:
    """The fused graph of arrays, or of some of their `keys`, with shared tasks kept once."""
    graph = HighLevelGraph.merge(*(array.dask for array in arrays))
    if keys is None:
        return dict(da.optimize(graph, [array.__dask_keys__() for array in arrays]))
    # Left to itself, Dask would build every task before it dropped the unwanted ones.
    wanted = list(flatten(keys))
    return dict(da.optimize(ensure_dict(optimize_blockwise(graph, wanted).cull(wanted)), wanted))


def stream(
    arrays: Mapping[str, da.Array], receive: Callable[[str, Window, Array], None], description: str
) -> None:
    """Compute arrays together, handing over each chunk with its name and window as it finishes."""
    places: dict[Any, list[tuple[str, Window]]] = {}
    for name, array in arrays.items():
        keys = flatten(array.__dask_keys__())
        for key, window in zip(keys, slices_from_chunks(array.chunks), strict=True):
            places.setdefault(key, []).append((name, window))

    def deliver(key: Any, chunk: Array) -> None:
        for name, window in places[key]:
            receive(name, window, chunk)

    run(optimized(*arrays.values()), list(places), deliver, description)


def computed(arrays: Sequence[Any], description: str) -> list[Array]:
    """The arrays in memory. The lazy ones share one pass."""
    lazy = {str(n): array for n, array in enumerate(arrays) if isinstance(array, da.Array)}
    found = {name: np.empty(array.shape, array.dtype) for name, array in lazy.items()}
    if lazy:
        stream(lazy, lambda name, at, chunk: found[name].__setitem__(at, chunk), description)
    return [found.get(str(n), array) for n, array in enumerate(arrays)]
