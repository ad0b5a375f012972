"""Keep another version of riemdask from computing any part of a result."""

import importlib
import sys
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import cloudpickle
from distributed import SchedulerPlugin, WorkerPlugin

from riemdask.engine.tls_repair import repair_tls
from riemdask.errors import InputError

# The checks travel as code, because they must run where riemdask is another version, or absent.
cloudpickle.register_pickle_by_value(sys.modules[__name__])

_guarded: WeakSet[Any] = WeakSet()


def require_same_version(client: Any) -> None:
    """Raise if the scheduler or a worker has another riemdask. Only the first call does any work.

    While `client` is connected, such a worker that joins later is sent away with a warning.
    All that are admitted get `repair_tls`.
    """
    if client in _guarded:
        return
    repair_tls()
    ours = _installed()
    # A worker that is lost meanwhile computes nothing, and its successor meets the gate.
    found = dict(client.run(_identify, on_error="ignore").values())
    found["the scheduler"] = client.run_on_scheduler(_installed)
    if others := [f"{who} has {theirs}" for who, theirs in sorted(found.items()) if theirs != ours]:
        raise InputError(_refusal(", ".join(others), ours))
    client.run_on_scheduler(_repair_tls)
    name = f"riemdask-version-{client.id}"
    client.register_plugin(_RemoveGate(name, client.id), name)
    with suppress(OSError):  # The gate stands even if a worker is lost as it is told.
        client.register_plugin(_Gate(ours), name)
    _guarded.add(client)


def _installed() -> str:
    try:
        return f"riemdask {importlib.import_module('riemdask').__version__}"
    except ImportError, AttributeError:  # A folder of that name imports, and has no version.
        return "no riemdask"


def _repair_tls() -> None:
    """By name: a reference would fail to unpickle on the very workers that must be refused."""
    importlib.import_module("riemdask.engine.tls_repair").repair_tls()


def _identify(dask_worker: Any) -> tuple[str, str]:
    return f"worker {dask_worker.name} at {dask_worker.address}", _installed()


def _refusal(others: str, ours: str) -> str:
    return f"Refused: {others}, but this process has {ours}. Install one version everywhere."


class _Gate(WorkerPlugin):
    """Runs on each worker that joins, before its first task."""

    def __init__(self, ours: str) -> None:
        self.ours = ours

    async def setup(self, worker: Any) -> None:
        who, theirs = _identify(worker)
        if theirs == self.ours:
            _repair_tls()
        else:
            refusal = _refusal(f"{who} has {theirs}", self.ours)
            await worker.scheduler.log_event(topic="warn", msg=refusal)
            # Once retired, its going is not held against the tasks that it was given.
            await worker.scheduler.retire_workers(workers=[worker.address])
            # To await this would deadlock with a nanny, which waits for the worker to start.
            worker.loop.add_callback(worker.close, reason=refusal)


class _RemoveGate(SchedulerPlugin):
    """A scheduler may outlive its client, and then serve another version."""

    def __init__(self, name: str, client: str) -> None:
        self.name, self.client = name, client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:
            scheduler.worker_plugins.pop(self.name, None)
            scheduler.remove_plugin(self.name)
