"""Predicted matrices, their scores beside the baselines, and stable connections."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from riemdask.arrays import Array
from riemdask.connectivity.evaluation import MODEL, TRAINING_MEAN, Evaluation
from riemdask.connectivity.stability import StabilitySelection
from riemdask.errors import require
from riemdask.plot.figure import Picture

_MOST_LABELS = 40
_RED, _BLUE, _GREY = "#b2182b", "#2166ac", "#8c959f"
_SCORES = {
    "relative": "relative error (less is better)",
    "riemann": "Riemannian distance (less is better)",
    "correlation": "correlation (more is better)",
}


def plot_connectivity(evaluation: Evaluation, subject: str | int | None = None) -> Figure:
    """A held-out subject's matrix, beside its prediction and the training mean.

    By default it is the subject with the model's median error.
    """
    subjects = evaluation.scores["subject"].values.tolist()
    require(subject is None or subject in subjects, f"There is no subject {subject!r}.")
    errors = evaluation.scores["relative"].sel(predictor=MODEL).values
    n = np.argsort(errors)[len(errors) // 2] if subject is None else subjects.index(subject)
    panels = {
        "observed": evaluation.observed,
        MODEL: evaluation.predicted,
        TRAINING_MEAN: evaluation.training_mean,
    }
    regions = evaluation.observed["region"].values
    matrices = np.array([stack[n] for stack in panels.values()])
    matrices[:, *np.diag_indices(len(regions))] = np.nan
    limit = np.nanmax(abs(matrices))
    figure = Picture(figsize=(12.5, 4.6), layout="compressed")
    every = figure.subplots(1, 3)
    for axes, title, matrix in zip(every, panels, matrices, strict=True):
        shown = axes.imshow(matrix, "RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest")
        if title != "observed":
            scores = evaluation.scores.sel(predictor=title).isel(subject=n)
            title += f": r = {scores['correlation']:.2f}, distance {scores['riemann']:.2f}"
        axes.set_title(title, fontsize=11)
        _name_regions(axes, regions)
        axes.tick_params(labelleft=axes is every[0])
    figure.colorbar(shown, ax=every, label="correlation")
    figure.suptitle(f"Subject {subjects[n]}, held out", parse_math=False)
    return figure


def plot_connectivity_scores(evaluation: Evaluation) -> Figure:
    """Each held-out subject's scores and their mean, for the model and each baseline."""
    predictors = evaluation.scores["predictor"].values.tolist()
    figure = Picture(figsize=(12.5, 3.6), layout="constrained")
    panels = figure.subplots(1, len(_SCORES), sharey=True)
    offsets = np.linspace(-0.2, 0.2, evaluation.scores.sizes["subject"])
    for axes, (score, title) in zip(panels, _SCORES.items(), strict=True):
        for row, (predictor, values) in enumerate(
            zip(predictors, evaluation.scores[score].values, strict=True)
        ):
            colour = {MODEL: _RED, TRAINING_MEAN: _BLUE}.get(predictor, _GREY)
            axes.plot(values, row + offsets, ".", color=colour, alpha=0.5)
            axes.plot(values.mean(), row, "|", color=colour, markersize=18, markeredgewidth=2.5)
            if predictor == TRAINING_MEAN:
                axes.axvline(values.mean(), color=colour, linewidth=0.8, linestyle=":")
            if singular := np.isinf(values).sum():
                note = f"{singular} not positive definite"
                axes.text(0.98, row, note, ha="right", transform=axes.get_yaxis_transform())
        if score == "relative" and evaluation.scores[score].min() > 0:
            spread = evaluation.scores[score].max() / evaluation.scores[score].min()
            # Over fewer decades, the labels of a log scale overlap.
            axes.set_xscale("log" if spread > 100 else "linear")
        axes.set_xlabel(title)
    panels[0].set_yticks(range(len(predictors)), predictors)
    panels[0].set_ylim(len(predictors) - 0.5, -0.5)
    return figure


def plot_stable_connections(selection: StabilitySelection) -> Figure:
    """Each structural connection's highest selection probability, and the stable ones on a ring."""
    regions, lasso, (first, second) = selection.regions_, selection.lasso_, selection.connections_.T
    highest = np.full((len(regions), len(regions)), np.nan)
    highest[first, second] = highest[second, first] = lasso.counts_.max(axis=0) / lasso.n_fits_
    figure = Picture(figsize=(12.5, 6), layout="constrained")
    matrix, ring = figure.subplots(1, 2)
    shown = matrix.imshow(highest, "viridis", vmin=0, vmax=1, interpolation="nearest")
    matrix.set_title("Highest probability of each structural connection", fontsize=11)
    _name_regions(matrix, regions)
    figure.colorbar(shown, shrink=0.7).ax.axhline(lasso.cutoff, color=_RED)

    uses = np.bincount(lasso.pairs()[1], minlength=len(first))
    angles = np.pi / 2 - np.linspace(0, 2 * np.pi, len(regions), endpoint=False)
    places = np.column_stack([np.cos(angles), np.sin(angles)])
    for n in np.flatnonzero(uses):
        start, end = places[first[n]], places[second[n]]
        arc = Path([start, 0.25 * (start + end), end], [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        width = 0.5 + 2.5 * uses[n] / uses.max()
        ring.add_patch(PathPatch(arc, fill=False, color=_RED, alpha=0.7, linewidth=width))
    ring.plot(*places.T, "o", color=_GREY, markersize=min(6, 300 / len(regions)))
    involved = np.unique(selection.connections_[uses > 0])
    for n in np.arange(len(regions)) if len(regions) <= _MOST_LABELS else involved:
        is_left = places[n, 0] < -1e-9
        label = ring.text(*1.05 * places[n], _short(regions[n]), parse_math=False, va="center")
        label.set(ha="right" if is_left else "left", size=min(8, 900 / len(regions)))
        label.set(rotation=np.degrees(angles[n]) + 180 * is_left, rotation_mode="anchor")
    ring.set(xlim=(-1.5, 1.5), ylim=(-1.5, 1.5), aspect=1)
    ring.set_axis_off()
    title = f"{np.count_nonzero(uses):,} stable connections; wider ones predict more coefficients"
    ring.set_title(title if uses.any() else "No connection is stable", fontsize=11)
    return figure


def _short(name: object) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= 20 else f"{text[:9]}…{text[-10:]}"


def _name_regions(axes: Any, regions: Array) -> None:
    ticks = range(0, len(regions), -(-len(regions) // 25))
    labels = [_short(regions[n]) for n in ticks]
    axes.set_xticks(ticks, labels, rotation=90, size=7, parse_math=False)
    axes.set_yticks(ticks, labels, size=7, parse_math=False)
    axes.set_xlabel("region")
