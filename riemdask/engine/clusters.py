"""Start or join a cluster."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import dask

from riemdask.engine.execution import current_client
from riemdask.engine.jobqueue import JobOptions, Jobqueue, job_settings, submitted
from riemdask.engine.tls_repair import repair_tls
from riemdask.errors import InputError, warn

# Dask has its workers give memory back at once, and each batch would fault it in again.
_HEAP = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25}


@contextmanager
def cluster(
    scheduler: str | None = None,
    workers: int | None = None,
    *,
    scheduler_file: str | None = None,
    jobqueue: Jobqueue | None = None,
    job_options: JobOptions | None = None,
    tls: str | None = None,
) -> Iterator[None]:
    """Compute on a cluster for the length of a `with` block.

    Without arguments: on the current client, else at ``DASK_SCHEDULER_ADDRESS``, else on threads.

    Parameters
    ----------
    scheduler
        The address of a running scheduler, such as ``"tls://host:8786"``.
    workers
        How many workers to start: local processes on loopback, or jobs of `jobqueue`.
    scheduler_file
        The file in which a running scheduler has left its address.
    jobqueue
        The batch system to submit workers to. They use TLS, with a certificate of their own.
    job_options
        What each job asks for, such as ``{"cores": 4, "memory": "8GiB", "queue": "short"}``.
    tls
        A folder that holds ``ca.crt``, ``tls.crt`` and ``tls.key``.
    """
    connect = _choose(scheduler, workers, scheduler_file, jobqueue, job_options, tls)
    if scheduler and workers:
        warn("A running scheduler has its own workers: none are started.")
    repair_tls()
    with connect() as client:
        if client:
            from riemdask.engine.versions import require_same_version

            require_same_version(client)
        yield


def check_cluster(**settings: Any) -> None:
    """Raise InputError if `cluster` would refuse these settings. Nothing is started or joined."""
    _choose(**settings)


def _choose(
    scheduler: str | None = None,
    workers: int | None = None,
    scheduler_file: str | None = None,
    jobqueue: Jobqueue | None = None,
    job_options: JobOptions | None = None,
    tls: str | None = None,
) -> Callable[[], AbstractContextManager[Any]]:
    """Check the settings, and return what opens their client."""
    places = {"scheduler": scheduler, "scheduler_file": scheduler_file, "jobqueue": jobqueue}
    if len(given := [name for name, value in places.items() if value]) > 1:
        raise InputError(f"{' and '.join(given)} each choose a cluster. Give one of them.")
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}.")
    if job_options and not jobqueue:
        raise InputError("Job options need a batch system. Name one with jobqueue, such as slurm.")
    if tls and jobqueue:
        raise InputError("Batch jobs always get a certificate of their own. Give no tls.")
    if workers and scheduler_file:
        raise InputError("A running scheduler has its own workers. Give no number of workers.")

    security = _certificates(Path(tls).expanduser()) if tls else None
    if not (given or workers or current_client()):
        scheduler = dask.config.get("scheduler-address", None)
    if scheduler:
        return partial(_join, _checked_address(scheduler, security), security)
    if scheduler_file:
        return lambda: _join(_checked_address(_read_address(scheduler_file), security), security)
    if jobqueue:
        settings = job_settings(jobqueue, job_options or {}, _HEAP)
        return partial(submitted, jobqueue, workers or 1, settings)
    if workers:
        return partial(_local, workers, security)
    if tls:
        raise InputError("tls needs a cluster. Give a scheduler, a scheduler file or workers.")
    return partial(nullcontext, current_client())


def _certificates(folder: Path) -> Any:
    """One certificate for all roles, with the file names of a Kubernetes TLS secret."""
    from distributed import Security

    ca, cert, key = (str(folder.absolute() / name) for name in ("ca.crt", "tls.crt", "tls.key"))
    files = {"tls_ca_file": ca}
    for role in "client", "scheduler", "worker":
        files |= {f"tls_{role}_cert": cert, f"tls_{role}_key": key}
    security = Security(require_encryption=True, **files)
    try:
        security.get_connection_args("client")
    except OSError as error:
        raise InputError(
            f"{folder} must hold ca.crt, tls.crt and its key tls.key, in PEM format: {error}"
        ) from error
    return security


def _checked_address(address: str, security: Any) -> str:
    from distributed.comm import get_address_host_port

    try:
        get_address_host_port(address, strict=False)
    except ValueError as error:
        raise InputError(f"{address} is no address like tls://host:8786: {error}") from error
    encrypted = address.startswith(("tls://", "wss://"))
    if security and not encrypted:
        raise InputError(f"{address} is not encrypted. With tls, give an address like tls://host.")
    if encrypted and not (security or dask.config.get("distributed.comm.tls.ca-file", None)):
        raise InputError(f"{address} needs certificates. Give their folder as tls (--tls).")
    return address


def _read_address(scheduler_file: str) -> str:
    """Wait for a scheduler that is starting, though not for ever as a Client would."""
    from distributed.utils import json_load_robust

    patience = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    try:
        return str(json_load_robust(scheduler_file, timeout=patience)["address"])
    except (TimeoutError, KeyError, TypeError) as error:
        raise InputError(
            f"{scheduler_file} names no scheduler. "
            f"Start one with: dask scheduler --scheduler-file {scheduler_file}"
        ) from error


def _join(address: str, security: Any) -> Any:
    from distributed import Client

    try:
        return Client(address, security=security)
    except OSError as error:
        raise InputError(
            f"Cannot join {address}: {error.__cause__ or error}. "
            "Check that the scheduler runs, and that both sides have TLS with the same "
            "certificates, or neither has."
        ) from error


@contextmanager
def _local(workers: int, security: Any) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    with (
        dask.config.set({f"distributed.nanny.pre-spawn-environ.{k}": v for k, v in _HEAP.items()}),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            security=security,
            # Failures reach the caller anyway; a heartbeat that races the shutdown should not.
            silence_logs=logging.CRITICAL,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as processes,
        Client(processes) as client,
    ):
        yield client
