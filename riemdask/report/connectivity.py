"""Connectivity results as text, tables, pictures and pages that need no other file."""

import textwrap
from collections.abc import Callable
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from riemdask.connectivity.evaluation import MEAN_MODEL, MODEL, TRAINING_MEAN, Evaluation
from riemdask.connectivity.stability import StabilitySelection
from riemdask.plot.connectivity import (
    plot_connectivity,
    plot_connectivity_scores,
    plot_stable_connections,
)
from riemdask.report.pages import printable
from riemdask.report.summary import Summary, summary_formats

_HEADING = "Function from structure"
_PRINTED_ROWS = 15
_FEW_SUBJECTS = 50


def text(result: Evaluation | StabilitySelection) -> str:
    """The scores beside the baselines, or the stable connections, with what limits them."""
    report = _summary(result)
    table = report.table.head(_PRINTED_ROWS).map(printable)
    rows = [table.to_string(index=False)] if len(table) else []
    rows += [f"... and {more:,} more."] if (more := len(report.table) - len(table)) else []
    notes = (textwrap.fill(note, 100) for note in report.notes)
    return "\n\n".join(filter(None, [f"{report.title}.", "\n".join(rows), "\n".join(notes)]))


def _summary(result: Evaluation | StabilitySelection) -> Summary:
    return _of_evaluation(result) if isinstance(result, Evaluation) else _of_selection(result)


def _of_evaluation(evaluation: Evaluation) -> Summary:
    summary, folds, scores = evaluation.summary(), evaluation.folds, evaluation.scores
    table = summary.drop(columns="not_positive_definite").map("{:.3f}".format).replace("nan", "-")
    table["not positive definite"] = summary["not_positive_definite"].map("{:.0%}".format)
    count, size, _ = evaluation.observed.shape

    def wins(baseline: str) -> str:
        own, theirs = (scores.sel(predictor=name, drop=True) for name in (MODEL, baseline))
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
        "Scores of each subject": partial(plot_connectivity_scores, evaluation),
        "The subject with the median error": partial(plot_connectivity, evaluation),
    }
    title = f"Mean scores of {count} held-out subjects, in {len(folds)} folds, on {size} regions"
    data = scores.to_dataframe().reset_index()
    return Summary(_HEADING, title, table.reset_index(), notes, data, figures)


def _span(counts: pd.Series) -> str:
    return " to ".join(f"{count:,}" for count in sorted({counts.min(), counts.max()}))


def _of_selection(selection: StabilitySelection) -> Summary:
    data, lasso = selection.table(), selection.lasso_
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
        f"Each of {lasso.n_fits_:,} fits selected {lasso.per_fit_} of {features:,} connections "
        f"for each of {targets:,} coefficients. The highest probability is "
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
    return Summary(_HEADING, title, table, notes, data, figures)


FORMATS = summary_formats(_summary)
