"""The commands for images and their time series."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import riemdask as rd
from riemdask.cli.groups import with_groups
from riemdask.cli.options import Computing, MapOutput, Output, Overwrite, Seed, report
from riemdask.cli.reading import Reading, Sources
from riemdask.errors import InputError
from riemdask.jobs.recipe import Descriptors
from riemdask.jobs.settings import Mapping, Training

Layer = Annotated[str | None, Option(help="The layer of a vector file that has several.")]


def demo(
    directory: Annotated[
        Path, Argument(metavar="[DIR]", help="Where to leave the results.")
    ] = Path("demo"),
) -> None:
    """Simulate fields with seasons and clouds, train, map and score. Needs no download."""
    from riemdask.jobs.demo import run_demo

    run_demo(directory, print)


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
    from riemdask.storage.outputs import check_outputs

    check_outputs([output], overwrite)
    cube = reading.open(sources)
    with computing.cluster():
        print(mapping.ingest(cube, mapping.identity(cube, reading.options), output, overwrite))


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
    from riemdask.storage.outputs import check_outputs
    from riemdask.storage.tables import is_table

    check_outputs([output], overwrite, inputs=[*sources, settings.labels])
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
    from riemdask.storage.outputs import check_outputs

    mapping.check_mapping(output, settings)
    check_outputs([output], overwrite)
    cube = reading.open(sources)
    source = mapping.identity(cube, reading.options)
    with computing.cluster():
        print(mapping.make_map(cube, source, model, output, settings, overwrite))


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
    method: Annotated[
        str,
        Option(
            help="sample, oas, ledoit_wolf, tyler, huber, student, gaussian, ncmsg or subspace."
        ),
    ] = "oas",
    metric: Annotated[
        str, Option(help="For matrices: riemann, logeuclid, euclid, wasserstein or kl.")
    ] = "auto",
    max_pixels: Annotated[int, Option(min=1, help="About how many pixels to fit on.")] = 50_000,
    seed: Seed = 0,
    *,
    descriptors: Descriptors,
    reading: Reading,
    computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Map without labels: k-means on a descriptor of each pixel's dates and neighbours."""
    from riemdask.imagery.maps import check_map_name
    from riemdask.imagery.source import paths_of
    from riemdask.jobs.clustering import cluster_map
    from riemdask.jobs.mapping import map_report
    from riemdask.storage.outputs import check_outputs

    check_map_name(output)
    descriptors.check_for(method)
    cube = reading.open(sources)
    check_outputs([output], overwrite, inputs=paths_of(cube))
    steps = (
        descriptors.descriptor(method, components or cube.sizes["band"]),
        rd.KMeans(clusters, descriptors.metric(metric), random_state=seed),
    )
    with computing.cluster():
        result = cluster_map(cube, *steps, window, components, max_pixels)
        print(map_report(rd.write_map(result, output, overwrite=overwrite), output))


@with_groups
def parcels(
    sources: Sources,
    parcels: Annotated[str, Option(help="A vector file of polygons.")],
    model: Annotated[str, Option(help="A file that `riemdask train` wrote.")],
    output: Annotated[
        str, Option("--output", "-o", help="The parcels with their classes: .gpkg or .parquet.")
    ],
    layer: Layer = None,
    *,
    reading: Reading,
    computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Classify the mean series of each polygon."""
    from riemdask.imagery.parcel_maps import check_parcels_output
    from riemdask.jobs.mapping import classify_parcels

    check_parcels_output(output, overwrite)
    cube = reading.open(sources)
    with computing.cluster():
        print(classify_parcels(cube, model, parcels, layer, output, overwrite))


@with_groups
def assess(
    source: Annotated[str, Argument(metavar="MAP", help="The map: .tif or .zarr.")],
    labels: Annotated[
        str, Option(help="Points, polygons or a label raster that training did not see.")
    ],
    label: Annotated[str | None, Option(help="The column that holds the classes.")] = None,
    layer: Layer = None,
    ignore: Annotated[
        list[str] | None, Option(help="A label that means no label; repeat for several.")
    ] = None,
    level: Annotated[float, Option(help="The confidence level of the intervals.")] = 0.95,
    output: Annotated[
        list[str] | None,
        Option("--output", "-o", help="A report to write: .html or .csv; repeat for both."),
    ] = None,
    *,
    computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Estimate a map's accuracy and the area of each class, with confidence intervals."""
    from riemdask.report.assessment import FORMATS
    from riemdask.storage.outputs import check_outputs

    check_outputs(output or (), overwrite, suffixes=FORMATS, inputs=[source, labels])
    with computing.cluster():
        found = rd.assess(
            source, labels, label=label, layer=layer, ignore=ignore or (), level=level
        )
    report(found, output, overwrite)
