"""From a cohort's files to a model, predictions or stable connections."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from riemdask.connectivity.files import Cohort, find_files, read_cohort, read_subjects
from riemdask.connectivity.lasso import FEWEST_SAMPLES
from riemdask.connectivity.model import StructureToFunction, Study
from riemdask.connectivity.stability import StabilitySelection
from riemdask.connectivity.structure import TESTS
from riemdask.connectivity.validation import validate
from riemdask.datasets.connectomes import simulate_connectomes
from riemdask.errors import InputError
from riemdask.features.base import require
from riemdask.jobs.connectivity_settings import Fitting, Graph, Inputs, Selecting
from riemdask.report.connectivity import (
    MATRIX_FORMATS,
    REPORT_FORMATS,
    format_connectivity,
    write_connectivity,
)
from riemdask.report.outputs import check_outputs, write_outputs
from riemdask.storage.atomic import check_distinct, check_writable, file_system, redacted, staged
from riemdask.storage.cells import spelling_key
from riemdask.storage.grids import read_names
from riemdask.storage.matrices import SUFFIXES, read_array
from riemdask.storage.models import load_model, save_model
from riemdask.storage.tables import read_table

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
    check_outputs(reports, REPORT_FORMATS, overwrite)
    if output:
        check_writable(output, overwrite)
    outputs = [*filter(None, [output]), *reports]
    cohort, names, model = _open(sources, outputs, inputs, graph, fitting.groups)
    model.set_params(ratio=fitting.ratio, constrain=fitting.constrain)
    with suppress(ValueError):
        model.set_params(ratio=float(fitting.ratio))
    purpose = "Cross-validation" if fitting.folds else "Fitting"
    study = model.study(*cohort, names, FEWEST_SAMPLES + bool(fitting.folds), purpose)
    if fitting.folds:
        validation = validate(model, study, fitting.folds, _groups(fitting.groups, study), seed)
        write_connectivity(validation, *reports, overwrite=overwrite)
    if output:
        save_model(model.fit_study(study), output, overwrite=overwrite)
    if fitting.folds:  # Last, so that a closed pipe loses no file.
        tell(format_connectivity(validation))
    _tell_of(outputs, tell)


def predict(
    source: str, key: str | None, model: str, output: str, overwrite: bool, tell: Tell
) -> None:
    """Write the predicted correlation matrices of some subjects."""
    check_outputs([output], MATRIX_FORMATS, overwrite)
    check_distinct([output], [model, *find_files(source)])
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
    check_outputs(outputs, REPORT_FORMATS, overwrite)
    cohort, names, model = _open(sources, outputs, inputs, graph)
    selection = StabilitySelection(
        model,
        n_splits=selecting.splits,
        q=selecting.per_fit,
        cutoff=selecting.cutoff,
        false_per_target=selecting.false_per_target,
        weakness=selecting.weakness,
        random_state=seed,
    )
    write_connectivity(selection.fit(*cohort, regions=names), *outputs, overwrite=overwrite)
    tell(format_connectivity(selection))
    _tell_of(outputs, tell)


def simulate(folder: str, subjects: int, regions: int, tell: Tell, **options: Any) -> None:
    """Write a simulated cohort to a new folder, with a CSV file per subject and kind."""
    files, path = file_system(folder)
    require(not files.exists(path), f"{redacted(folder)} exists. Choose a new folder.")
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
    groups: str | None = None,
) -> tuple[Cohort, list[str] | None, StructureToFunction]:
    """The data, the regions' names, and a model that reads them as the options say."""
    others = filter(None, [inputs.regions, graph.support, groups])
    check_distinct(outputs, [*find_files(sources), *others])
    if graph.support not in TESTS and not SUFFIXES.search(redacted(graph.support)):
        raise InputError(f"The support must be {', '.join(TESTS)} or a file, not {graph.support}.")
    model = StructureToFunction(
        graph.support if graph.support in TESTS else _dense(read_array(graph.support)),
        level=graph.level,
        threshold=graph.threshold,
        features=graph.features,
        exclude=inputs.exclude,
        function=inputs.kind,
        time_axis=inputs.time_axis,
        shrinkage=None if inputs.shrinkage == "none" else inputs.shrinkage,
        floor=inputs.floor,
    )
    keys: dict[str, Any] = {
        "structure_key": inputs.structure_key,
        "series_key": inputs.function_key,
    }
    return (
        read_cohort(*sources, **keys),
        read_names(inputs.regions) if inputs.regions else None,
        model,
    )


def _dense(mask: Any) -> Any:
    return mask.toarray() if hasattr(mask, "toarray") else mask


def _groups(path: str | None, study: Study) -> list[Any] | None:
    if path is None:
        return None
    table = read_table(path, "group")
    names = table.text(table.require(["subject", "participant_id"], "the subjects"))
    column = table.require(["group"], "the groups")
    table = table.rows(filled := table.filled(column))
    keys, labels = names[filled].map(spelling_key), table.labels(column)
    groups = dict(zip(keys, labels, strict=True))
    if (differs := keys.map(groups) != labels).any():
        raise table.fail(column, differs, "is not this subject's only group. Give each one.")
    subjects = study.subjects or list(map(str, range(len(study.weights))))
    if missing := [name for name in subjects if spelling_key(name) not in groups]:
        raise InputError(f"{table.name} gives no group for subject {missing[0]!r}. Add one.")
    return [groups[spelling_key(name)] for name in subjects]


def _tell_of(outputs: Sequence[str], tell: Tell) -> None:
    if outputs:
        tell(f"\nWrote {', '.join(map(redacted, outputs))}.")
