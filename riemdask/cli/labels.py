"""The commands that take a file of fields or of reference labels."""

from typing import Annotated

from typer import Argument, Option

import riemdask as rd
from riemdask.cli.groups import with_groups
from riemdask.cli.options import Computing, Overwrite
from riemdask.cli.reading import Reading, Sources

Layer = Annotated[str | None, Option(help="The layer of a vector file that has several.")]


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
    from riemdask.imagery.parcel_maps import check_parcels_output, tally_of

    check_parcels_output(output, overwrite)
    fitted, cube = rd.load_model(model), reading.open(sources)
    with computing.cluster():
        result = rd.predict_parcels(fitted, cube, parcels, layer=layer)
    rd.write_parcels(result, output, overwrite=overwrite)
    tally = tally_of(result)
    print(f"Wrote {output}: {tally.total - tally.bad:,} of {tally.total:,} parcels have a class.")
    if tally.bad:
        print(f"Without a class: {tally.causes()}.")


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
    from riemdask.report.assessment import check_assessment_outputs

    check_assessment_outputs(output or (), overwrite)
    with computing.cluster():
        found = rd.assess(
            source, labels, label=label, layer=layer, ignore=ignore or (), level=level
        )
    print(rd.format_assessment(found))
    if output:
        rd.write_assessment(found, *output, overwrite=overwrite)
        print(f"\nWrote {' and '.join(output)}.")
