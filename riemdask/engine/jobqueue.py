"""Submit workers to a batch system, through dask-jobqueue."""

import inspect
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os.path import expandvars
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, get_args

import dask

from riemdask.errors import InputError, needed

Jobqueue = Literal["slurm", "pbs", "sge", "lsf", "oar", "moab", "htcondor"]
JobOptions = dict[str, str | int]

# Options may come from a job file, and go unquoted into a shell script. So they only ask for
# resources, and each is a value that can neither end its line nor start another argument.
_WORD = r"[\w/.][\w/.:=,+@-]*", "one word of letters, digits and / . : = , + @ - _"
_SIZE = r"[1-9]\d*(\.\d+)? ?[kKMGT]i?B", "a size, such as 8GiB"
_FORMS = {
    "cores": (r"[1-9]\d*", "a positive whole number"),
    "memory": _SIZE,
    "disk": _SIZE,
    "queue": _WORD,
    "account": _WORD,
    "project": _WORD,
    "walltime": (r"\d[\d:-]*", "a duration, such as 01:30:00"),
    "resource_spec": _WORD,
    "interface": _WORD,
    "local_directory": _WORD,
    "log_directory": _WORD,
}
_LOOPBACK = "127.0.0.1:0"


def job_settings(name: str, options: JobOptions, environment: Mapping[str, int]) -> dict[str, Any]:
    """The arguments of dask-jobqueue's cluster: checked options, on top of Dask's configuration."""
    _check_options(name, options)
    configured = dask.config.get(f"jobqueue.{name}")
    settings = {key: configured[key] for key in ("cores", "memory", "disk") if key in configured}
    settings |= {key: str(value) for key, value in options.items()}
    if missing := [key for key, value in settings.items() if value is None]:
        raise InputError(f"Each {name} job needs its {' and '.join(missing)}. Add job options.")

    def of_site(key: str) -> Any:
        return dask.config.get(f"jobqueue.{name}.{key}", None)

    # Workers start in the job file's folder, and must import nothing from there.
    variables = {"PYTHONSAFEPATH": 1, **environment}
    exports = [f"export {variable}={value}" for variable, value in variables.items()]
    return settings | {
        "cores": int(settings["cores"]),
        "processes": 1,  # So that a lost worker is a lost job, which Dask submits again.
        "job_script_prologue": [*exports, *(of_site("job-script-prologue") or [])],
        # Dashboards ask for no certificate.
        "worker_extra_args": ["--dashboard-address", _LOOPBACK, *of_site("worker-extra-args")],
        "scheduler_options": {"dashboard_address": _LOOPBACK, **of_site("scheduler-options")},
    }


@contextmanager
def submitted(name: str, workers: int, settings: dict[str, Any]) -> Iterator[Any]:
    """A client, once the first job runs. Jobs that end are replaced; all are cancelled at exit."""
    from distributed import Client

    setting = f"jobqueue.{name}.shared-temp-directory"
    shared = Path(expandvars(dask.config.get(setting, None) or "~")).expanduser()
    try:
        private = TemporaryDirectory(prefix=".riemdask-", dir=shared)
    except OSError as error:
        raise InputError(
            f"Cannot keep the run's TLS key in {shared}: {error.strerror}. "
            f"Set Dask's {setting} to a writable folder that all nodes see."
        ) from error
    with (
        private as keys,
        _cluster_class(name)(security=True, shared_temp_directory=keys, **settings) as jobs,
    ):
        if refusal := jobs.sync(_submit, jobs, workers):
            raise InputError(f"Cannot submit to {name}. Check the job options.\n{refusal}")
        jobs.adapt(minimum=workers, maximum=workers)
        with Client(jobs) as client:
            client.wait_for_workers(1)
            yield client


async def _submit(jobs: Any, workers: int) -> str | None:
    """Why the batch system refuses the jobs, if it does. `scale` alone would only log that."""
    try:
        jobs.scale(workers)
        await jobs
    except (OSError, RuntimeError) as error:
        return str(error).strip()  # Dask cannot close while a traceback holds its jobs.
    return None


def _check_options(name: str, options: JobOptions) -> None:
    job = _cluster_class(name).job_cls
    taken = {key for kind in job.__mro__[:-1] for key in inspect.signature(kind).parameters}
    allowed = [key for key in _FORMS if key in taken]
    for key, value in options.items():
        if key not in allowed:
            raise InputError(
                f"{key!r} is no job option of {name}. Choose among {', '.join(allowed)}; "
                f"set anything else in Dask's configuration, under jobqueue.{name}."
            )
        pattern, form = _FORMS[key]
        if not re.fullmatch(pattern, str(value), re.ASCII):
            raise InputError(f"The job option {key} must be {form}, not {value!r}.")


def _cluster_class(name: str) -> Any:
    if name not in (names := get_args(Jobqueue)):
        raise InputError(f"{name!r} is no batch system. Choose among {', '.join(names)}.")
    dask_jobqueue = needed("dask_jobqueue", "Batch systems")
    needed("cryptography", "The certificates of batch jobs")
    classes = {key.lower(): value for key, value in vars(dask_jobqueue).items()}
    return classes[f"{name}cluster"]
