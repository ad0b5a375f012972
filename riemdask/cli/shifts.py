"""The command that runs the BreizhCrops experiment."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import riemdask as rd
from riemdask.cli.groups import with_groups
from riemdask.cli.options import Computing, Overwrite, Seed
from riemdask.errors import InputError


@with_groups
def breizhcrops(
    source: Annotated[
        Path | None,
        Argument(exists=True, help="The BreizhCrops folder, or a table of series to use instead."),
    ] = None,
    simulate: Annotated[
        int | None, Option(min=100, help="Use this many simulated parcels instead.")
    ] = None,
    output: Annotated[
        Path, Option("--output", "-o", help="The curves: .png, .pdf or .svg. A CSV goes beside.")
    ] = Path("shifts.png"),
    level: Literal["L1C", "L2A"] = "L1C",
    label: Annotated[str, Option(help="The table's column of classes.")] = "label",
    penalty: Annotated[Literal["kl", "l1", "l2", "bw", "af"], Option(help="Of NC-MSG.")] = "l2",
    beta: Annotated[float, Option(help="The weight of that penalty.")] = 1e-11,
    seed: Seed = 0,
    *,
    computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Test six classifiers under shifts of the mean and rotations, and draw their accuracy."""
    from riemdask.jobs import shifts
    from riemdask.storage.outputs import PICTURES, check_outputs, check_suffix

    if (source is None) == (simulate is None):
        raise InputError("Give either a source or --simulate N.")
    check_suffix(output, PICTURES)
    check_outputs([output, output.with_suffix(".csv")], overwrite, inputs=[source])
    if source is None:
        title, split = "Simulated parcels", shifts.simulated_split(simulate or 0, seed)
    elif source.is_dir():
        title, split = f"BreizhCrops {level}", shifts.breizhcrops_split(source, level, seed)
    else:
        title, split = source.name, shifts.table_split(source, label)
    train, test = split
    with computing.cluster():
        accuracies = shifts.shift_accuracies(train, test, rd.NCMSG(penalty, beta), seed)
    print(shifts.write_shifts(accuracies, title, output, overwrite))
    print(f"{title}: {len(test):,} items tested. Wrote {output} and its CSV.")
