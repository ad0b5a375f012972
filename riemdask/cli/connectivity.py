"""The commands of brain connectivity."""

from typing import Annotated

import typer
from typer import Argument, Option

from riemdask.cli.groups import with_groups
from riemdask.cli.options import REPORTS, Computing, Overwrite, Seed
from riemdask.jobs.connectivity_settings import Fitting, Graph, Inputs, Selecting

app = typer.Typer(
    no_args_is_help=True, help="Predict the brain's functional connectivity from its structure."
)

Structure = Annotated[
    str,
    Argument(
        metavar="STRUCTURE",
        help="Structural matrices (.mat, .npy, .npz, CSV or text): a pattern in quotes or a folder,"
        " with a file per subject; or one file of all.",
    ),
]
Series = Annotated[
    str, Argument(metavar="SERIES", help="Time series or correlation matrices, likewise.")
]


@app.command()
@with_groups
def train(
    structure: Structure,
    series: Series,
    output: Annotated[
        str | None, Option("--output", "-o", help="The model to write, fitted on all subjects.")
    ] = None,
    report: Annotated[list[str] | None, Option(help=f"Write the scores: {REPORTS}")] = None,
    seed: Seed = 0,
    *,
    inputs: Inputs,
    graph: Graph,
    fitting: Fitting,
    computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Cross-validate the model beside the training mean and other baselines, and save it."""
    from riemdask.jobs import connectivity

    sources, settings = (structure, series), (inputs, graph, fitting)
    with computing.cluster():
        connectivity.train(sources, output, report or [], settings, seed, overwrite, print)


@app.command()
def predict(
    structure: Structure,
    model: Annotated[str, Option(help="A file that `riemdask connectivity train` wrote.")],
    output: Annotated[str, Option("--output", "-o", help="The matrices: .npy, .mat or .csv.")],
    structure_key: Annotated[
        str | None, Option(help="The variable in a .mat or .npz file.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Predict each subject's correlation matrix from the structural one."""
    from riemdask.jobs import connectivity

    connectivity.predict(structure, structure_key, model, output, overwrite, print)


@app.command()
@with_groups
def select(
    structure: Structure,
    series: Series,
    output: Annotated[
        list[str] | None, Option("--output", "-o", help=f"Write the stable pairs: {REPORTS}")
    ] = None,
    seed: Seed = 0,
    *,
    inputs: Inputs,
    graph: Graph,
    selecting: Selecting,
    computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Find the structural connections that predict function reliably: stability selection."""
    from riemdask.jobs import connectivity

    sources, settings = (structure, series), (inputs, graph, selecting)
    with computing.cluster():
        connectivity.select(sources, output or [], settings, seed, overwrite, print)


@app.command()
def simulate(
    folder: Annotated[str, Argument(metavar="DIR", help="A new folder.")],
    subjects: Annotated[int, Option(help="How many.")] = 60,
    regions: Annotated[int, Option(help="How many.")] = 20,
    times: Annotated[int, Option(help="The length of each series.")] = 500,
    effect: Annotated[float, Option(help="How much structure decides function; 0 to 0.2.")] = 0.1,
    seed: Seed = 0,
) -> None:
    """Write a simulated cohort, to try the other commands on."""
    from riemdask.jobs import connectivity

    connectivity.simulate(folder, subjects, regions, print, n_times=times, effect=effect, seed=seed)
