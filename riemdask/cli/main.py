"""The `riemdask` command. Commands import the library as they run, so that help is instant."""

import signal
import sys
import warnings
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import riemdask as rd
from riemdask.cli.options import (
    Bands,
    Clear,
    Directory,
    Masks,
    Nodata,
    Output,
    Overwrite,
    Scheduler,
    Sources,
    Workers,
)
from riemdask.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


class Method(StrEnum):
    default = auto()
    linear = auto()
    centroid = auto()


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
    """Map satellite image time series with Riemannian models, on Dask."""


@app.command()
def demo(directory: Directory = Path("demo")) -> None:
    """Simulate fields with seasons and clouds, train, map and score. Needs no download."""
    from riemdask.jobs.demo import run_demo

    run_demo(directory, print)


@app.command()
def ingest(
    sources: Sources,
    output: Output,
    masks: Masks = None,
    clear: Clear = None,
    bands: Bands = None,
    nodata: Nodata = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Store scenes as one masked zarr cube, which is faster to train on and to map."""
    _check_output(output, overwrite)
    cube = _open(sources, masks, clear, bands, nodata)
    with rd.cluster(scheduler, workers):
        rd.write_cube(cube, output, overwrite=overwrite)
    dates, count, height, width = cube.shape
    print(f"Wrote {output}: {dates} dates, {count} bands, {width} × {height} pixels.")


@app.command()
def train(
    sources: Sources,
    output: Output,
    labels: Annotated[
        str | None,
        Option(help="Polygons, points or a label raster. Not needed if SOURCE is a table."),
    ] = None,
    label: Annotated[str | None, Option(help="The column that holds the classes.")] = None,
    ignore: Annotated[
        list[str] | None, Option(help="A label that means no label; repeat for several.")
    ] = None,
    method: Annotated[Method, Option(help="The model to train.")] = Method.default,
    season: Annotated[
        tuple[str, str] | None,
        Option(metavar="MM-DD MM-DD", help="Its first and last day.", show_default="the dates'"),
    ] = None,
    folds: Annotated[int, Option(min=0, help="Cross-validation folds; 0 for none.")] = 5,
    max_per_class: Annotated[int, Option(min=1, help="The most pixels of a class.")] = 20_000,
    masks: Masks = None,
    clear: Clear = None,
    bands: Bands = None,
    nodata: Nodata = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on labelled pixels or on a table of series, and cross-validate it."""
    from riemdask.jobs.training import make_model, validation_report
    from riemdask.storage.tables import is_table

    _check_output(output, overwrite)
    model = make_model(method, season)
    with rd.cluster(scheduler, workers):
        if any(map(is_table, sources)):
            if len(sources) > 1 or labels or masks:
                raise InputError("A table is read alone: give no other source, labels or masks.")
            samples = rd.read_samples(
                sources[0], label or "label", bands=_split(bands), nodata=nodata
            )
            samples = samples[~samples.label.astype(str).isin(ignore or [])]
        elif labels is None:
            raise InputError("Scenes need --labels: polygons, points or a label raster.")
        else:
            cube = _open(sources, masks, clear, bands, nodata)
            samples = rd.extract_samples(
                cube, labels, label=label, ignore=ignore or (), max_per_class=max_per_class
            )
        count, width, dates = samples.shape
        print(f"Training on {count:,} samples of {width} bands and {dates} dates.")
        model.fit(samples, samples.label)
        if folds:
            print(validation_report(model, samples, max(folds, 2)))
    rd.save_model(model, output, overwrite=overwrite)
    print(f"Wrote {output}.")


@app.command("map")
def map_(
    sources: Sources,
    model: Annotated[str, Option(help="A file that `riemdask train` wrote.")],
    output: Annotated[str, Option("--output", "-o", help="The map: .tif (a COG) or .zarr.")],
    masks: Masks = None,
    clear: Clear = None,
    bands: Bands = None,
    nodata: Nodata = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
) -> None:
    """Classify every pixel."""
    _check_output(output, overwrite)
    fitted, cube = rd.load_model(model), _open(sources, masks, clear, bands, nodata)
    with rd.cluster(scheduler, workers):
        tally = rd.write_map(rd.predict_map(fitted, cube), output, overwrite=overwrite)
    print(f"Wrote {output}: {tally.total - tally.bad:,} of {tally.total:,} pixels have a label.")
    if tally.bad:
        print(f"Without a label: {tally.causes()}.")


def _split(names: str | None) -> list[str] | None:
    return [name.strip() for name in names.split(",")] if names else None


def _open(sources: list[str], masks: Masks, clear: Clear, bands: Bands, nodata: Nodata) -> Any:
    return rd.open_cube(
        sources, masks=masks, clear=clear or (0,), bands=_split(bands), nodata=nodata
    )


def _check_output(output: str, overwrite: bool) -> None:
    from riemdask.storage.atomic import check_writable

    check_writable(output, overwrite)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main() -> None:
    """Run the command; bad input ends it with one message and no traceback."""
    warnings.showwarning = _show_warning
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # Unwind, so that drafts are removed.
    try:
        app()
    except (InputError, OSError) as error:
        from riemdask.storage.atomic import redacted

        sys.exit(f"error: {redacted(error)}")
