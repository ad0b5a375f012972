"""Where commands compute and write."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

import riemdask as rd
from riemdask.errors import InputError

_PANEL = "Computing"

Output = Annotated[str, Option("--output", "-o", help="The file to write.")]
MapOutput = Annotated[str, Option("--output", "-o", help="The map: .tif (a COG) or .zarr.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Decides all that is random.")]
REPORTS = ".html, .csv, or a picture (.png, .pdf, .svg); repeat for several."


@dataclass(frozen=True)
class Computing:
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Compute on this Dask scheduler.", rich_help_panel=_PANEL),
    ] = None
    workers: Annotated[
        int | None,
        Option(
            min=1,
            max=1024,
            help="Compute on this many local processes, or batch jobs, rather than on threads.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    scheduler_file: Annotated[
        str | None,
        Option(metavar="FILE", help="Join the scheduler that wrote this.", rich_help_panel=_PANEL),
    ] = None
    jobqueue: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Submit the workers to slurm, pbs, sge, lsf, oar, moab or htcondor.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    job_option: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE",
            help="What each batch job asks for, such as cores=4 or memory=8GiB; repeat it.",
            rich_help_panel=_PANEL,
        ),
    ] = None
    tls: Annotated[
        str | None,
        Option(
            metavar="FOLDER",
            help="Encrypt with its ca.crt, tls.crt and tls.key.",
            rich_help_panel=_PANEL,
        ),
    ] = None

    @property
    def settings(self) -> dict[str, Any]:
        """The options that were given, as arguments of `rd.cluster`."""
        settings = {
            "scheduler": self.scheduler,
            "workers": self.workers,
            "scheduler_file": self.scheduler_file,
            "jobqueue": self.jobqueue,
            "job_options": by_name(self.job_option, "--job-option", "cores=4"),
            "tls": self.tls,
        }
        return {name: value for name, value in settings.items() if value}

    def cluster(self) -> AbstractContextManager[None]:
        return rd.cluster(**self.settings)


def pairs(given: list[str] | None, option: str, example: str) -> list[tuple[str, str]]:
    """The NAME=VALUE of each use of an option."""
    parts = [text.partition("=") for text in given or ()]
    if not all(equals for _, equals, _ in parts):
        raise InputError(f"Write {option} like {example}.")
    return [(name.strip(), value.strip()) for name, _, value in parts]


def by_name(given: list[str] | None, option: str, example: str) -> dict[str, str]:
    """`pairs`, of which no two have one name."""
    if len(found := dict(pairs(given, option, example))) < len(given or ()):
        raise InputError(f"Give {option} once for each name.")
    return found


def commas(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def wrote(*outputs: object) -> str:
    """A sentence that names the outputs, without any credentials."""
    from riemdask.storage.locations import redacted

    return f"Wrote {', '.join(map(redacted, outputs))}"


def report(result: Any, outputs: list[str] | None, overwrite: bool) -> None:
    """Write a result, and only then print it, so that a closed pipe loses no file."""
    rd.write_report(result, *outputs or (), overwrite=overwrite)
    print(rd.format_report(result))
    if outputs:
        print(f"\n{wrote(*outputs)}.")
