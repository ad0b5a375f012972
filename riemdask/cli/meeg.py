"""The commands for M/EEG."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any

import typer
from typer import Option

import riemdask as rd
from riemdask.cli.groups import with_groups
from riemdask.cli.meeg_options import Cutting, LabelMeans, Modelling, means_of
from riemdask.cli.options import REPORTS, Computing, Output, Overwrite, commas, report, wrote
from riemdask.cli.recordings import Opening, Sources
from riemdask.errors import InputError, counted

app = typer.Typer(no_args_is_help=True, help="Predict from M/EEG across subjects and sites.")


def _cohort(sources: list[str], opening: Opening, cutting: Cutting) -> Any:
    """The stored cohort that the source names, if it names one."""
    from riemdask.storage.locations import is_zarr

    if not any(map(is_zarr, sources)):
        return None
    if len(sources) > 1 or (opening, cutting) != (Opening(), Cutting()):
        raise InputError(
            "A cohort is already read and cut. Give it alone, and those options to `meeg features`."
        )
    return rd.meeg.open_cohort(sources[0])


@contextmanager
def _prepared(
    sources: list[str], opening: Opening, cutting: Cutting, modelling: Modelling, means: Any
) -> Iterator[tuple[Any, Any]]:
    """The model, which is chosen before any work starts, and the matrices."""
    from riemdask.jobs.meeg import estimated

    if (cohort := _cohort(sources, opening, cutting)) is not None:
        yield modelling.model(cohort, means), cohort
        return
    print(items := cutting.cut(opening.open(sources)))
    model = modelling.model(cutting.bank().transform(items), means)
    with estimated(items, cutting.bank()) as matrices:
        yield model, matrices


@app.command()
@with_groups
def features(
    sources: Sources,
    output: Output,
    *,
    opening: Opening,
    cutting: Cutting,
    computing: Computing,
    overwrite: Annotated[bool, Option("--overwrite", help="Start the cohort afresh.")] = False,
) -> None:
    """Store filter-bank covariances as a zarr cohort. A rerun adds only the new recordings."""
    print(items := cutting.cut(opening.open(sources)))
    with computing.cluster():
        added = rd.meeg.write_cohort(items, output, cutting.bank(), overwrite=overwrite)
    cohort = rd.meeg.open_cohort(output)
    sizes = counted(len(set(cohort["subject"].to_numpy())), "subject"), counted(len(cohort), "item")
    print(f"Added {counted(added, 'recording')}. The cohort has {' and '.join(sizes)}.")


@app.command()
@with_groups
def evaluate(
    sources: Sources,
    output: Annotated[
        list[str] | None, Option("--output", "-o", help=f"Write the scores: {REPORTS}")
    ] = None,
    leave_out: Annotated[
        str, Option(help="What to test on, such as site or subject,session.")
    ] = "subject",
    folds: Annotated[int | None, Option(help="One per group by default, or 10 past 30.")] = None,
    label_means: LabelMeans = None,
    *,
    modelling: Modelling,
    opening: Opening,
    cutting: Cutting,
    computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Test on each subject or site in turn, beside no alignment and a dummy."""
    from riemdask.report.meeg import FORMATS
    from riemdask.storage.outputs import check_outputs

    check_outputs(output or (), overwrite, suffixes=FORMATS, inputs=[*sources, opening.table])
    prepared = _prepared(sources, opening, cutting, modelling, label_means)
    with computing.cluster(), prepared as (model, matrices):
        evaluation = rd.meeg.evaluate(model, matrices, modelling.target, commas(leave_out), folds)
    print()
    report(evaluation, output, overwrite)


@app.command()
@with_groups
def train(
    sources: Sources,
    output: Output,
    patterns: Annotated[
        str | None, Option(help="Draw the patterns of csp or spoc into this .png.")
    ] = None,
    *,
    modelling: Modelling,
    opening: Opening,
    cutting: Cutting,
    computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Fit a model on recordings or a cohort, and save it."""
    from riemdask.plot.maps import save_figure
    from riemdask.storage.outputs import PICTURES, check_outputs, check_suffix

    check_outputs([output, patterns], overwrite, inputs=[*sources, opening.table])
    if patterns:
        check_suffix(patterns, PICTURES)
        if modelling.method not in ("csp", "spoc"):
            raise InputError("Only the methods csp and spoc have patterns. Choose one.")
    prepared = _prepared(sources, opening, cutting, modelling, None)
    with computing.cluster(), prepared as (model, matrices):
        decoder = rd.meeg.Decoder(model, modelling.target).fit(matrices)
    rd.save_model(decoder, output, overwrite=overwrite)
    print(f"Rank {decoder.model_[0].rank_} of {len(decoder.channels_)}. {wrote(output)}.")
    if patterns:
        from riemdask.meeg.files import load

        info = None
        if _cohort(sources, Opening(), Cutting()) is None:
            info = load(opening.open(sources).picked[0].recording.source).info
        save_figure(rd.plot_patterns(decoder, info), patterns, overwrite)


@app.command()
@with_groups
def predict(
    sources: Sources,
    output: Output,
    model: Annotated[str, Option(help="From `meeg train`.")],
    known: Annotated[
        bool | None,
        Option(
            "--same-domains/--new-domains",
            help="Whether subjects or sites that are named like training ones are those.",
        ),
    ] = None,
    label_means: LabelMeans = None,
    *,
    opening: Opening,
    cutting: Cutting,
    computing: Computing,
    overwrite: Overwrite = False,
) -> None:
    """Write a prediction per item as .csv. Recordings are cut as in training by default."""
    from riemdask.jobs.meeg import prediction_table
    from riemdask.storage.outputs import check_outputs
    from riemdask.storage.tables import write_table

    check_outputs([output], overwrite, suffixes=[".csv"], inputs=[*sources, model, opening.table])
    if not isinstance(decoder := rd.load_model(model), rd.meeg.Decoder):
        raise InputError(f"{model} is no M/EEG model. Make one with `riemdask meeg train`.")
    if cutting.bands or opening.reference or opening.channels:
        raise InputError("The bands, the reference and the channels are the model's. Give none.")
    if (items := _cohort(sources, opening, cutting)) is None:
        items = cutting.cut(replace(opening, channels=decoder.channels_).open(sources))
    with computing.cluster():
        table = prediction_table(decoder, decoder.matrices(items), means_of(label_means), known)
    write_table(table, output, overwrite)
    print(f"{wrote(output)}: {len(table):,} predictions of {decoder.target}.")
