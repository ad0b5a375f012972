"""The `riemdask` command. Commands import the library as they run, so that help is instant."""

import signal
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import riemdask as rd
from riemdask.cli.groups import with_groups
from riemdask.cli.labels import assess, parcels
from riemdask.cli.options import Computing, MapOutput, Output, Overwrite, check_output
from riemdask.cli.reading import Reading, Sources
from riemdask.cli.shifts import breizhcrops
from riemdask.errors import InputError
from riemdask.jobs.recipe import Descriptors, Recipe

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
    """Map satellite image time series with Riemannian models, on Dask."""


@app.command()
def demo(
    directory: Annotated[
        Path, Argument(metavar="[DIR]", help="Where to leave the results.")
    ] = Path("demo"),
) -> None:
    """Simulate fields with seasons and clouds, train, map and score. Needs no download."""
    from riemdask.jobs.demo import run_demo

    run_demo(directory, print)


@app.command()
@with_groups
def ingest(
    sources: Sources,
    output: Output,
    *,
    reading: Reading,
    computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Store scenes as one masked zarr cube, which is faster to train on and to map."""
    check_output(output, overwrite)
    cube = reading.open(sources)
    with computing.cluster():
        rd.write_cube(cube, output, overwrite=overwrite)
    dates, count, height, width = cube.shape
    print(f"Wrote {output}: {dates} dates, {count} bands, {width} × {height} pixels.")


@app.command()
@with_groups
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
    folds: Annotated[int, Option(min=0, help="Cross-validation folds; 0 for none.")] = 5,
    max_per_class: Annotated[int, Option(min=1, help="The most pixels of a class.")] = 20_000,
    *,
    recipe: Recipe,
    reading: Reading,
    computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on labelled pixels or on a table of series, and cross-validate it."""
    from riemdask.imagery.polarimetry import holds_matrices
    from riemdask.jobs.training import validation_report
    from riemdask.storage.tables import is_table

    check_output(output, overwrite)
    with computing.cluster():
        if any(map(is_table, sources)):
            if len(sources) > 1 or labels or reading.scene_options or recipe.window:
                others = ", ".join(["other source", "labels", *reading.scene_options])
                raise InputError(f"A table is read alone: give no {others} or window.")
            samples = rd.read_samples(
                sources[0], label or "label", bands=reading.band_names, nodata=reading.nodata
            )
            samples = samples[~samples.label.astype(str).isin(ignore or [])]
        elif labels is None:
            raise InputError("Scenes need --labels: polygons, points or a label raster.")
        else:
            cube = reading.open(sources)
            samples = rd.extract_samples(
                cube,
                labels,
                label=label,
                ignore=ignore or (),
                max_per_class=max_per_class,
                window=recipe.window,
            )
        count, width, dates = samples.shape[:3]
        print(f"Training on {count:,} samples of {width} bands and {dates} dates.")
        model = recipe.model(width, holds_matrices(samples)).fit(samples, samples.label)
        if folds:
            print(validation_report(model, samples, max(folds, 2)))
    rd.save_model(model, output, overwrite=overwrite)
    print(f"Wrote {output}.")


@app.command("map")
@with_groups
def map_(
    sources: Sources,
    model: Annotated[str, Option(help="A file that `riemdask train` wrote.")],
    output: MapOutput,
    zones: Annotated[
        str | None, Option(help="A raster of zones to align one by one, for a model that aligns.")
    ] = None,
    *,
    reading: Reading,
    computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Classify every pixel."""
    check_output(output, overwrite, is_map=True)
    fitted, cube = rd.load_model(model), reading.open(sources)
    with computing.cluster():
        _write_map(rd.predict_map(fitted, cube, zones=zones), output, overwrite)


@app.command()
@with_groups
def cluster(
    sources: Sources,
    output: MapOutput,
    clusters: Annotated[int, Option("--clusters", "-k", min=1, help="How many.")] = 8,
    window: Annotated[
        int | None,
        Option(
            help="The odd side of each pixel's neighbourhood.", show_default="the least that serves"
        ),
    ] = None,
    components: Annotated[
        int | None,
        Option(
            min=1, help="Reduce the bands to principal components.", show_default="8, past 16 bands"
        ),
    ] = None,
    estimator: Annotated[
        str,
        Option(
            help="sample, oas, ledoit_wolf, tyler, huber, student, gaussian, ncmsg or subspace."
        ),
    ] = "oas",
    metric: Annotated[
        str, Option(help="For matrices: riemann, logeuclid, euclid, wasserstein or kl.")
    ] = "auto",
    max_pixels: Annotated[int, Option(min=1, help="About how many pixels to fit on.")] = 50_000,
    seed: int = 0,
    *,
    descriptors: Descriptors,
    reading: Reading,
    computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Map without labels: k-means on a descriptor of each pixel's dates and neighbours."""
    from riemdask.jobs.clustering import cluster_map

    check_output(output, overwrite, is_map=True)
    descriptors.check_for(estimator)
    cube = reading.open(sources)
    steps = (
        descriptors.descriptor(estimator, components or cube.sizes["band"]),
        rd.KMeans(clusters, descriptors.metric(metric), random_state=seed),
    )
    with computing.cluster():
        _write_map(cluster_map(cube, *steps, window, components, max_pixels), output, overwrite)


app.command()(breizhcrops)
app.command()(parcels)
app.command()(assess)


def _write_map(result: Any, output: str, overwrite: bool) -> None:
    tally = rd.write_map(result, output, overwrite=overwrite)
    print(f"Wrote {output}: {tally.total - tally.bad:,} of {tally.total:,} pixels have a label.")
    if tally.bad:
        print(f"Without a label: {tally.causes()}.")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main() -> None:
    """Run the command; bad input ends it with one message and no traceback."""
    warnings.showwarning = _show_warning
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # Unwind, so that drafts are removed.
    try:
        app()
    except (InputError, OSError) as error:
        from riemdask.storage.atomic import redacted

        sys.exit(f"error: {redacted(error)}")
