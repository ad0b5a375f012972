"""The command that runs a job file."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from riemdask.cli.options import Overwrite


def run(
    job: Annotated[Path, Argument(metavar="JOB.toml", exists=True, dir_okay=False)],
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only check, and print tiles, memory and output sizes.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Ingest, train, map, smooth and assess, as a job file says. Resumes where it stopped."""
    from riemdask.jobs.run import run_job

    # Workers start in the job file's folder, and must import nothing from there.
    os.environ["PYTHONSAFEPATH"] = "1"
    run_job(job, print, dry=dry_run, overwrite=overwrite)
