"""Keep computed blocks for several passes: on the cluster, in memory, or in scratch files."""

import pickle
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
import dask.array as da
from dask.core import flatten
from dask.task_spec import DataNode, Task

from riemdask.engine import execution
from riemdask.engine.block import Block
from riemdask.errors import InputError


def memory_budget() -> int:
    """The bytes that may be kept in memory: Dask's setting ``riemdask.memory``, or 512 MiB."""
    return int(dask.utils.parse_bytes(dask.config.get("riemdask.memory", "512MiB")))


def persisted[T](array: T) -> T:
    """A lazy array with its chunks computed, if they fit in the budget or a cluster holds them."""
    lazy: Any = array
    if not dask.is_dask_collection(lazy):
        return array
    held: T = (
        lazy.persist() if lazy.nbytes <= memory_budget() or execution.current_client() else lazy
    )
    return held


def at_hand(array: Any) -> Any:
    """An array in this process, if it fits in the budget; else `persisted`."""
    if dask.is_dask_collection(array) and array.nbytes <= memory_budget():
        execution.trusted_client()
        return array.compute()
    return persisted(array)


def _load(path: Path) -> Any:
    # Written a moment ago by this process, in a directory that only its user can open.
    return pickle.loads(path.read_bytes())


@contextmanager
def keep(blocks: da.Array, nbytes: int) -> Iterator[da.Array]:
    """Compute `blocks` once, and yield an array that only fetches them."""
    if execution.current_client():
        yield blocks.persist()  # Workers spill to their own disks, and recompute what they lose.
        return
    name, graph = f"kept-{uuid.uuid4().hex}", {}
    with ExitStack() as cleanup:
        directory = None
        if nbytes > memory_budget():
            parent = dask.config.get("temporary-directory", None)
            if nbytes > (free := shutil.disk_usage(parent or tempfile.gettempdir()).free):
                raise InputError(
                    f"The points take {nbytes / 1e9:,.1f} GB, and the scratch disk has "
                    f"{free / 1e9:,.1f} GB free. Set Dask's temporary-directory to a larger disk, "
                    "compute on a cluster, or use fewer items."
                )
            directory = cleanup.enter_context(tempfile.TemporaryDirectory(prefix=name, dir=parent))

        def store(computed: Any, block: Block) -> None:
            key = (name, *computed[1:])
            if directory is None:
                graph[key] = DataNode(key, block)
            else:
                path = Path(directory, str(len(graph)))
                path.write_bytes(pickle.dumps(block))
                graph[key] = Task(key, _load, path)

        keys = list(flatten(blocks.__dask_keys__()))
        execution.run(execution.optimized(blocks), keys, store, "estimating")
        yield da.Array(graph, name, blocks.chunks, meta=blocks._meta)
