"""The `riemdask` command. Commands import the library as they run, so that help is instant."""

import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import riemdask as rd
from riemdask.cli import connectivity, meeg
from riemdask.cli.groups import with_groups
from riemdask.cli.hpca import hpca
from riemdask.cli.labels import assess, parcels
from riemdask.cli.options import Computing, MapOutput, Output, Overwrite, check_output
from riemdask.cli.reading import Reading, Sources
from riemdask.cli.running import run
from riemdask.cli.shifts import breizhcrops
from riemdask.errors import InputError
from riemdask.jobs.recipe import Descriptors
from riemdask.jobs.settings import Mapping, Training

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
    from riemdask.jobs import mapping

    check_output(output, overwrite)
    cube = reading.open(sources)
    with computing.cluster():
        print(mapping.ingest(cube, mapping.identity(cube, reading.options), output, overwrite))


@app.command()
@with_groups
def train(
    sources: Sources,
    output: Output,
    *,
    settings: Training,
    reading: Reading,
    computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on labelled pixels or on a table of series, and cross-validate it."""
    from riemdask.jobs import training
    from riemdask.storage.atomic import check_distinct
    from riemdask.storage.tables import is_table

    check_output(output, overwrite)
    check_distinct([output], [*sources, *filter(None, [settings.labels])])
    with computing.cluster():
        if not any(map(is_table, sources)):
            samples = training.cube_samples(reading.open(sources), settings)
        elif len(sources) > 1 or reading.scene_options:
            others = " or ".join(["other source", *reading.scene_options])
            raise InputError(f"A table is read alone: give no {others}.")
        else:
            options = {"bands": reading.band_names, "nodata": reading.nodata}
            samples = training.table_samples(sources[0], settings, **options)
        print(training.train(samples, settings, output, overwrite, print))


@app.command("map")
@with_groups
def map_(
    sources: Sources,
    model: Annotated[str, Option(help="A file that `riemdask train` wrote.")],
    output: MapOutput,
    *,
    settings: Mapping,
    reading: Reading,
    computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Classify every pixel. If it is stopped, the same command resumes it."""
    from riemdask.jobs import mapping

    mapping.check_mapping(output, settings)
    check_output(output, overwrite)
    cube = reading.open(sources)
    source = mapping.identity(cube, reading.options)
    with computing.cluster():
        print(mapping.make_map(cube, source, model, output, settings, overwrite))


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
    from riemdask.jobs.mapping import map_report

    check_output(output, overwrite, is_map=True)
    descriptors.check_for(estimator)
    cube = reading.open(sources)
    steps = (
        descriptors.descriptor(estimator, components or cube.sizes["band"]),
        rd.KMeans(clusters, descriptors.metric(metric), random_state=seed),
    )
    with computing.cluster():
        result = cluster_map(cube, *steps, window, components, max_pixels)
        print(map_report(rd.write_map(result, output, overwrite=overwrite), output))


for command in parcels, assess, run, breizhcrops, hpca:
    app.command()(command)
app.add_typer(meeg.app, name="meeg")
app.add_typer(connectivity.app, name="connectivity")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main() -> None:
    """Run the command; bad input ends it with one message and no traceback."""
    warnings.showwarning = _show_warning
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # Unwind, so that drafts are removed.
    # Each of zarr's threads would keep a heap of its own, the size of a few chunks.
    os.environ.setdefault("ZARR_THREADING__MAX_WORKERS", str(os.process_cpu_count()))
    try:
        app()
    except (InputError, OSError) as error:
        from riemdask.storage.atomic import redacted

        sys.exit(f"error: {redacted(error)}")
