"""Connectivity results as text, tables, pictures and pages that need no other file."""

import base64
import io
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
import xarray as xr
from matplotlib.figure import Figure

from riemdask.connectivity.stability import StabilitySelection
from riemdask.connectivity.validation import MEAN_MODEL, MODEL, TRAINING_MEAN, Validation
from riemdask.plot.connectivity import (
    plot_connectivity,
    plot_connectivity_scores,
    plot_stable_connections,
)
from riemdask.report.outputs import page_of, printable, write_outputs
from riemdask.storage.atomic import Location
from riemdask.storage.tables import csv_bytes

_PRINTED_ROWS, _ROWS_ON_A_PAGE = 15, 500
_FEW_SUBJECTS = 50


@dataclass(frozen=True)
class _Report:
    title: str
    table: pd.DataFrame
    """To read."""
    notes: list[str]
    data: pd.DataFrame
    """To compute with."""
    figures: dict[str, Callable[[], Figure]]


def format_connectivity(result: Validation | StabilitySelection) -> str:
    """The scores beside the baselines, or the stable connections, with what limits them."""
    report = _report(result)
    table = report.table.head(_PRINTED_ROWS).map(printable)
    rows = [table.to_string(index=False)] if len(table) else []
    rows += [f"... and {more:,} more."] if (more := len(report.table) - len(table)) else []
    notes = (textwrap.fill(note, 100) for note in report.notes)
    return "\n\n".join(filter(None, [f"{report.title}.", "\n".join(rows), "\n".join(notes)]))


def write_connectivity(
    result: Validation | StabilitySelection, *paths: Location, overwrite: bool = False
) -> None:
    """Write a page (``.html``), a table (``.csv``) or a picture (``.png``, ``.pdf``, ``.svg``).

    No file appears until all are complete.
    """
    write_outputs(_report(result), paths, REPORT_FORMATS, overwrite)


def _report(result: Validation | StabilitySelection) -> _Report:
    return _of_validation(result) if isinstance(result, Validation) else _of_selection(result)


def _of_validation(validation: Validation) -> _Report:
    summary, folds, scores = validation.summary(), validation.folds, validation.scores
    table = summary.drop(columns="not_positive_definite").map("{:.3f}".format).replace("nan", "-")
    table["not positive definite"] = summary["not_positive_definite"].map("{:.0%}".format)
    count, size, _ = validation.observed.shape

    def wins(baseline: str) -> str:
        own, theirs = (
            scores.sel(predictor=MODEL, drop=True),
            scores.sel(predictor=baseline, drop=True),
        )
        gains = (own - theirs).round(9)
        better = (gains.relative < 0), (gains.riemann < 0), (gains.correlation > 0)
        relative, riemann, correlation = (int(each.sum()) for each in better)
        return (
            f"Of {count} subjects, the model beats the {baseline} in {relative} by relative error, "
            f"{riemann} by Riemannian distance and {correlation} by correlation."
        )

    notes = [
        "relative and riemann are errors; correlation is with the held-out matrix.",
        wins(TRAINING_MEAN),
        wins(MEAN_MODEL) + " Only this gain comes from a subject's own structure.",
        f"The support has {_span(folds['connections'])} of {size * (size - 1) // 2:,} connections.",
    ]
    if idle := int((folds["nonzero"] == 0).sum()):
        notes.append(
            f"In {idle} of {len(folds)} folds the Lasso kept no connection, so the prediction "
            "ignored the subject's own structure."
        )
    figures: dict[str, Callable[[], Figure]] = {
        "Scores of each subject": partial(plot_connectivity_scores, validation),
        "The subject with the median error": partial(plot_connectivity, validation),
    }
    title = f"Mean scores of {count} held-out subjects, in {len(folds)} folds, on {size} regions"
    return _Report(title, table.reset_index(), notes, scores.to_dataframe().reset_index(), figures)


def _span(counts: pd.Series) -> str:
    return " to ".join(f"{count:,}" for count in sorted({counts.min(), counts.max()}))


def _of_selection(selection: StabilitySelection) -> _Report:
    lasso, data = selection.lasso_, selection.table()
    names = data.iloc[:, :4].astype(str)
    table = pd.DataFrame(
        {
            "functional coefficient": names["functional_1"] + " – " + names["functional_2"],
            "structural connection": names["structural_1"] + " – " + names["structural_2"],
            **{name: data[name].map("{:.2f}".format) for name in ("probability", "correlation")},
        }
    )
    targets, features = lasso.counts_.shape
    notes = [
        f"Each of {lasso.n_fits_:,} fits selected {lasso.q_} of {features:,} connections for each "
        f"of {targets:,} coefficients. The highest probability is "
        f"{lasso.counts_.max() / lasso.n_fits_:.2f}.",
        f"Expected false pairs: at most {lasso.bound_:.2g} per coefficient, "
        f"{lasso.total_bound_:,.1f} in all. With correlated connections, that is approximate."
        if lasso.halves
        else "The subjects were not halved, so there is no bound on false pairs.",
    ]
    if 0 < len(data) < lasso.total_bound_:
        notes.append(
            "That allows all these pairs to be false. To tighten it, allow fewer per target."
        )
    if selection.n_subjects_ < _FEW_SUBJECTS:
        notes.append(f"With {selection.n_subjects_} subjects, most true pairs may be missed.")
    title = f"{len(data):,} stable pairs, with a selection probability of {lasso.cutoff:g} or more"
    figures = {"Stable connections": lambda: plot_stable_connections(selection)}
    return _Report(title, table, notes, data, figures)


def _drawn(figure: Figure, kind: str) -> bytes:
    figure.savefig(picture := io.BytesIO(), format=kind, dpi=110)
    return picture.getvalue()


def _picture(kind: str, report: _Report) -> bytes:
    return _drawn(next(iter(report.figures.values()))(), kind)


def _page(report: _Report) -> bytes:
    pictures = {
        title: base64.b64encode(_drawn(draw(), "png")).decode()
        for title, draw in report.figures.items()
    }
    return page_of("connectivity.html", report=report, pictures=pictures, most=_ROWS_ON_A_PAGE)


REPORT_FORMATS: dict[str, Callable[[Any], bytes]] = {
    ".html": _page,
    ".htm": _page,
    ".csv": lambda report: csv_bytes(report.data),
    **{f".{kind}": partial(_picture, kind) for kind in ("png", "pdf", "svg")},
}


def _npy(matrices: xr.DataArray) -> bytes:
    np.save(content := io.BytesIO(), matrices.values)
    return content.getvalue()


def _mat(matrices: xr.DataArray) -> bytes:
    names = {f"{dim}s": matrices[dim].values.astype(object) for dim in ("subject", "region")}
    scipy.io.savemat(content := io.BytesIO(), {"fc": np.moveaxis(matrices.values, 0, -1), **names})
    return content.getvalue()


def _csv(matrices: xr.DataArray) -> bytes:
    subjects, regions = (matrices[dim].values.tolist() for dim in matrices.dims[:2])
    rows = pd.MultiIndex.from_product([subjects, regions], names=["subject", "region"])
    table = pd.DataFrame(matrices.values.reshape(len(rows), -1), rows, regions)
    return csv_bytes(table.reset_index(allow_duplicates=True))


MATRIX_FORMATS = {".npy": _npy, ".mat": _mat, ".csv": _csv}
"""For predictions (subject, region, region2). MATLAB gets the subjects last, as is its custom."""
