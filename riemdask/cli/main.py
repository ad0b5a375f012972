"""The `riemdask` command. Commands import the library as they run, so that help is instant."""

import atexit
import gc
import os
import signal
import sys
import warnings
from typing import Annotated, Any

import typer
from typer import Option

import riemdask as rd
from riemdask.cli import connectivity, meeg
from riemdask.cli.hpca import hpca
from riemdask.cli.imagery import assess, cluster, demo, ingest, map_, parcels, train
from riemdask.cli.running import run
from riemdask.cli.shifts import breizhcrops
from riemdask.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"riemdask {rd.__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Riemannian models of image time series and M/EEG, on Dask."""


for command in demo, ingest, train, map_, cluster, parcels, assess, run, breizhcrops, hpca:
    app.command(command.__name__.rstrip("_"))(command)
app.add_typer(meeg.app, name="meeg")
app.add_typer(connectivity.app, name="connectivity")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main() -> None:
    """Run the command; bad input ends it with one message and no traceback."""
    warnings.showwarning = _show_warning
    atexit.register(gc.freeze)  # A last collection of all the libraries' objects takes a second.
    # A batch log gets each line as it is printed, not when the job ends.
    sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # Unwind, so that drafts are removed.
    # Each of zarr's threads would keep a heap of its own, the size of a few chunks.
    os.environ.setdefault("ZARR_THREADING__MAX_WORKERS", str(os.process_cpu_count()))
    try:
        app()
    except (InputError, OSError) as error:
        from riemdask.storage.locations import redacted

        sys.exit(f"error: {redacted(error)}")
