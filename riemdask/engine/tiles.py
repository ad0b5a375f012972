"""Compute the tiles of images in bounded batches, so that no tile's failure stops another."""

import itertools
import traceback
import uuid
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef

from riemdask.engine import execution
from riemdask.errors import InputError
from riemdask.storage.locations import redacted

type Place = tuple[int, int]
"""A tile's row and column among the tiles."""

_BATCH_SIDE = 32
_HOPELESS = 64  # So many failures in a row are not the fault of single tiles.
_NAMED = 3
_LOST = "The scheduler is lost. Start the job again to resume it."


class TileError(InputError):
    """Some tiles failed every attempt."""


@dataclass(frozen=True)
class Tiling:
    """Arrays (..., y, x) with the same chunks on y and x, and one chunk on any other axis."""

    arrays: Mapping[str, da.Array]

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        chunks: tuple[tuple[int, ...], ...] = next(iter(self.arrays.values())).chunks[-2:]
        return chunks

    def windows(self) -> dict[Place, execution.Window]:
        """All tiles, a square of neighbours after another: they may share work."""
        spans = [
            list(itertools.starmap(slice, itertools.pairwise(np.cumsum((0, *sizes)).tolist())))
            for sizes in self.chunks
        ]
        places = itertools.product(*(range(len(sizes)) for sizes in self.chunks))
        ordered = sorted(places, key=lambda place: [n // _BATCH_SIDE for n in place])
        return {(i, j): (spans[0][i], spans[1][j]) for i, j in ordered}

    def stream(
        self,
        receive: Callable[[Place, execution.Window, dict[str, Any]], None],
        description: str,
        finished: Container[Place] = (),
    ) -> None:
        """Hand over the chunks of each tile that is not `finished`, one tile at a time.

        A tile that fails gets a second turn after all others, and then a `TileError` names it.
        """
        windows, failures, in_a_row = self.windows(), dict[Place, _Failure](), 0
        places = [place for place in windows if place not in finished]
        with execution.progress(len(windows), description, len(windows) - len(places)) as bar:

            def arrived(key: Any, result: Any) -> None:
                nonlocal in_a_row
                if isinstance(result, _Failure):
                    failures[key[1:]], in_a_row = result, in_a_row + 1
                    if in_a_row >= _HOPELESS:
                        raise _error(failures, windows)
                    return
                in_a_row = 0
                failures.pop(key[1:], None)
                receive(key[1:], windows[key[1:]], dict(zip(self.arrays, result, strict=True)))
                bar.update()

            self._run(places, arrived)
            in_a_row = 0
            self._run(list(failures), arrived)
        if failures:
            raise _error(failures, windows)

    def _run(self, places: Sequence[Place], arrived: Callable[[Any, Any], None]) -> None:
        batches = map(self._graph, itertools.batched(places, _BATCH_SIDE**2, strict=False))
        if client := execution.trusted_client():
            for key, result in _on_cluster(client, batches):
                arrived(key, result)
            return
        for graph, keys in batches:
            execution.run(graph, keys, arrived, None)

    def _graph(self, places: Sequence[Place]) -> tuple[dict[Any, Any], list[Any]]:
        """A task per tile, which holds all the work that no other tile needs."""
        name = f"tile-{uuid.uuid4().hex}"
        chunks = {
            (name, *place): [(a.name, *[0] * (a.ndim - 2), *place) for a in self.arrays.values()]
            for place in places
        }
        graph = execution.optimized(*self.arrays.values(), keys=list(chunks.values()))
        graph |= {key: Task(key, _together, *map(TaskRef, own)) for key, own in chunks.items()}
        needs = {key: _ancestry(graph, key) for key in chunks}
        users = Counter(itertools.chain.from_iterable(needs.values()))
        for key, needed in needs.items():
            graph[key] = Task.fuse(*(graph.pop(k) for k in needed if users[k] == 1), key=key)
        return {key: _guarded(key, task) for key, task in graph.items()}, list(chunks)


@dataclass(frozen=True)
class _Failure:
    cause: str
    trace: str = ""


@dataclass(frozen=True)
class _Attempt:
    """Runs a task, and returns its error, or that of a task before it, as a value."""

    task: Any
    inputs: tuple[Any, ...]

    def __call__(self, *values: Any) -> Any:
        if failures := [value for value in values if isinstance(value, _Failure)]:
            return failures[0]
        try:
            return self.task(dict(zip(self.inputs, values, strict=True)))
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else repr(error)
            return _Failure(cause, traceback.format_exc())


def _guarded(key: Any, task: Any) -> Any:
    if not isinstance(task, Task):
        return task
    inputs = tuple(sorted(task.dependencies, key=str))
    return Task(key, _Attempt(task, inputs), *map(TaskRef, inputs))


def _together(*chunks: Any) -> tuple[Any, ...]:
    return chunks


def _ancestry(graph: Mapping[Any, Any], key: Any) -> set[Any]:
    """A key and all it depends on, but for results that a cluster already holds."""
    found, pending = {key}, [key]
    while pending:
        fresh = [k for k in graph[pending.pop()].dependencies if k not in found and k in graph]
        found.update(fresh)
        pending += fresh
    return found


def _on_cluster(client: Any, batches: Iterator[tuple[Any, list[Any]]]) -> Iterator[tuple[Any, Any]]:
    """Batches overlap, so that no worker idles, and none forgets the model."""
    from distributed import KilledWorker, as_completed

    running = as_completed(loop=client.loop)
    while True:
        while running.count() < _BATCH_SIDE**2 // 2 and (batch := next(batches, None)):
            running.update(client.get(*batch, sync=False))
        if running.is_empty():
            return
        futures = running.next_batch()
        if any(future.status == "cancelled" for future in futures):
            raise ConnectionError(_LOST)
        lost = [future for future in futures if future.status == "error"]
        for future in lost:
            if not isinstance(error := future.exception(), KilledWorker):
                raise error
            yield future.key, _Failure("Its workers died, perhaps for lack of memory.")
        done = [future for future in futures if future not in lost]
        try:
            results = client.gather(done)
        except OSError, CancelledError:
            raise ConnectionError(_LOST) from None
        yield from zip((future.key for future in done), results, strict=True)


def _error(failures: Mapping[Place, _Failure], windows: Mapping[Place, Any]) -> TileError:
    named = [
        "rows {0.start} to {0.stop}, columns {1.start} to {1.stop}".format(*windows[place])
        for place in sorted(failures)[:_NAMED]
    ]
    others = f", and {len(failures) - _NAMED:,} more" if len(failures) > _NAMED else ""
    first = failures[min(failures)]
    error = TileError(
        f"{len(failures):,} of {len(windows):,} tiles failed ({'; '.join(named)}{others}). "
        f"{redacted(first.cause)}"
    )
    error.add_note(redacted(first.trace))
    return error
