"""From a cohort's files to a model, predictions or stable connections."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from riemdask.arrays import Array
from riemdask.connectivity.evaluation import evaluate_study
from riemdask.connectivity.files import find_files, read_connectomes, read_subjects
from riemdask.connectivity.lasso import FEWEST_SAMPLES
from riemdask.connectivity.model import StructureToFunction, Study
from riemdask.connectivity.stability import StabilitySelection
from riemdask.connectivity.structure import TESTS
from riemdask.datasets.connectomes import simulate_connectomes
from riemdask.errors import InputError, require
from riemdask.jobs.connectivity_settings import Fitting, Graph, Inputs, Selecting
from riemdask.meeg.subjects import coordinate_name, with_table
from riemdask.report.connectivity import FORMATS
from riemdask.report.matrices import MATRIX_FORMATS
from riemdask.report.results import format_report, write_report
from riemdask.storage.atomic import staged
from riemdask.storage.cells import are_blank
from riemdask.storage.grids import read_names
from riemdask.storage.locations import exists, redacted
from riemdask.storage.matrices import SUFFIXES, read_array
from riemdask.storage.models import load_model, save_model
from riemdask.storage.outputs import check_distinct, check_outputs, write_outputs

type Tell = Callable[[str], None]


def train(
    sources: tuple[str, str],
    output: str | None,
    reports: Sequence[str],
    settings: tuple[Inputs, Graph, Fitting],
    seed: int,
    overwrite: bool,
    tell: Tell,
) -> None:
    """Cross-validate a model beside the baselines; with an `output`, fit it on all and save it."""
    inputs, graph, fitting = settings
    require(
        bool(fitting.folds or (output and not reports)),
        "With no folds there is nothing to report. Give folds, or only an output.",
    )
    require(bool(fitting.table or not fitting.leave_out), "--leave-out names a column of --table.")
    check_outputs(reports, overwrite, suffixes=FORMATS)
    check_outputs([output], overwrite)
    outputs = [*filter(None, [output]), *reports]
    cohort, names, model = _open(sources, outputs, inputs, graph, fitting.table)
    model.set_params(ratio=fitting.ratio, constrain=fitting.constrain)
    with suppress(ValueError):
        model.set_params(ratio=float(fitting.ratio))
    purpose = "Cross-validation" if fitting.folds else "Fitting"
    study = model.study(*cohort, names, FEWEST_SAMPLES + bool(fitting.folds), purpose)
    if fitting.folds:
        groups = _groups(fitting.table, fitting.leave_out, study) if fitting.table else None
        evaluation = evaluate_study(model, study, fitting.folds, groups, seed)
        write_report(evaluation, *reports, overwrite=overwrite)
    if output:
        save_model(model.fit_study(study), output, overwrite=overwrite)
    if fitting.folds:  # Last, so that a closed pipe loses no file.
        tell(format_report(evaluation))
    _tell_of(outputs, tell)


def predict(
    source: str, key: str | None, model: str, output: str, overwrite: bool, tell: Tell
) -> None:
    """Write the predicted correlation matrices of some subjects."""
    check_outputs([output], overwrite, suffixes=MATRIX_FORMATS, inputs=[model, *find_files(source)])
    fitted, structure = load_model(model), read_subjects(source, key)
    require(
        isinstance(fitted, StructureToFunction),
        f"{redacted(model)} is no connectivity model. Write one with riemdask connectivity train.",
    )
    named = dict(enumerate(structure)) if isinstance(structure, list | np.ndarray) else structure
    matrices = fitted.predict(named)
    write_outputs(matrices, [output], MATRIX_FORMATS, overwrite)
    count, size, _ = matrices.shape
    tell(f"Wrote {redacted(output)}: {count:,} × {size} × {size} correlations.")


def select(
    sources: tuple[str, str],
    outputs: Sequence[str],
    settings: tuple[Inputs, Graph, Selecting],
    seed: int,
    overwrite: bool,
    tell: Tell,
) -> None:
    """Find the stable connections."""
    inputs, graph, selecting = settings
    check_outputs(outputs, overwrite, suffixes=FORMATS)
    cohort, names, model = _open(sources, outputs, inputs, graph)
    selection = StabilitySelection(
        model,
        n_splits=selecting.splits,
        per_fit=selecting.per_fit,
        cutoff=selecting.cutoff,
        false_per_target=selecting.false_per_target,
        weakness=selecting.weakness,
        random_state=seed,
    )
    write_report(selection.fit(*cohort, regions=names), *outputs, overwrite=overwrite)
    tell(format_report(selection))
    _tell_of(outputs, tell)


def simulate(folder: str, subjects: int, regions: int, tell: Tell, **options: Any) -> None:
    """Write a simulated cohort to a new folder, with a CSV file per subject and kind."""
    require(not exists(folder), f"{redacted(folder)} exists. Choose a new folder.")
    cohort = simulate_connectomes(subjects, regions, **options)
    with staged(folder, overwrite=False) as draft:
        for kind, arrays in {"structure": cohort.structure, "series": cohort.series.mT}.items():
            (draft / kind).mkdir(parents=True)
            for n, array in enumerate(arrays, 1):
                np.savetxt(draft / kind / f"sub-{n:03}.csv", array, "%.7g", ",")
    tell(f"Wrote {subjects} simulated subjects to structure/ and series/ in {redacted(folder)}.")


def _open(
    sources: tuple[str, str],
    outputs: Sequence[str],
    inputs: Inputs,
    graph: Graph,
    table: str | None = None,
) -> tuple[tuple[Any, Any], list[str] | None, StructureToFunction]:
    """The data, the regions' names, and a model that reads them as the options say."""
    check_distinct(outputs, [*find_files(sources), inputs.regions, graph.support, table])
    if graph.support not in TESTS and not SUFFIXES.search(redacted(graph.support)):
        raise InputError(f"The support must be {', '.join(TESTS)} or a file, not {graph.support}.")
    model = StructureToFunction(
        graph.support if graph.support in TESTS else _dense(read_array(graph.support)),
        level=graph.level,
        threshold=graph.threshold,
        features=graph.features,
        exclude=inputs.exclude,
        function=inputs.function,
        time_axis=inputs.time_axis,
        shrinkage=None if inputs.shrinkage == "none" else inputs.shrinkage,
        floor=inputs.floor,
    )
    data = read_connectomes(
        *sources, structure_key=inputs.structure_key, series_key=inputs.series_key
    )
    return data, read_names(inputs.regions) if inputs.regions else None, model


def _dense(mask: Any) -> Any:
    return mask.toarray() if hasattr(mask, "toarray") else mask


def _groups(table: str, title: str | None, study: Study) -> Array:
    subjects = pd.DataFrame({"subject": study.subjects or range(len(study.weights))}, dtype=str)
    rows = with_table(subjects, table, "Name the subjects as their files are named.")
    name = coordinate_name(title or "group")
    require(name in rows, f"{redacted(table)} has no column {name!r}. Name one with --leave-out.")
    if (blank := are_blank(rows[name])).any():
        subject = rows["subject"][blank.argmax()]
        raise InputError(f"{redacted(table)} gives no {name} for subject {subject!r}. Add one.")
    return np.asarray(rows[name])


def _tell_of(outputs: Sequence[str], tell: Tell) -> None:
    if outputs:
        tell(f"\nWrote {', '.join(map(redacted, outputs))}.")
