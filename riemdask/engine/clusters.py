"""Start or join a cluster."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import dask


@contextmanager
def cluster(address: str | None = None, workers: int | None = None) -> Iterator[None]:
    """Compute on the scheduler at `address`, else on `workers` local processes, else on threads."""
    if address is None and workers is None:
        yield
        return
    from distributed import Client

    local = {
        "n_workers": workers,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        # Failures reach the caller anyway; a heartbeat that races the shutdown should not.
        "silence_logs": logging.CRITICAL,
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    # Dask has its workers give memory back at once, and each batch would fault it in again.
    heap = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25}
    settings = {f"distributed.nanny.pre-spawn-environ.{name}": size for name, size in heap.items()}
    with dask.config.set(settings), Client(address) if address else Client(**local):
        yield
