"""Pictures of M/EEG models: their scores and their patterns."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from riemdask.errors import require
from riemdask.meeg.evaluation import ALL, Evaluation
from riemdask.meeg.topography import patterns
from riemdask.plot.figure import Picture
from riemdask.plot.scalp import draw_scalp

_MOST_NAMED, _MOST_BANDS = 40, 12
_COLOURS = {"aligned": "C0", "model": "C0", "not aligned": "C1", "dummy": "0.6"}


def plot_evaluation(evaluation: Evaluation) -> Figure:
    """Each group's score beside the baselines; for a number, also prediction against truth."""
    require(
        isinstance(evaluation, Evaluation),
        "Pass what meeg.evaluate returns. For connectivity, use plot_connectivity_scores.",
    )
    table = evaluation.scores[evaluation.main_score].unstack()[evaluation.contenders]
    pooled, table = table.loc[ALL], table.drop(index=ALL)
    if len(table) > _MOST_NAMED:
        table = table.sort_values(evaluation.contenders[0])
    figure = Picture(figsize=(8 if evaluation.classifies else 11, 4.2), layout="constrained")
    axes, *beside = figure.subplots(1, 1 if evaluation.classifies else 2, squeeze=False)[0]
    for (name, scores), marker in zip(table.items(), "os^", strict=False):
        style = {"color": _COLOURS[name], "label": f"{name}: {pooled[name]:.3g}"}
        axes.plot(scores.to_numpy(), marker, ms=6 if len(table) <= _MOST_NAMED else 2, **style)
        axes.axhline(pooled[name], color=_COLOURS[name], lw=1, ls="--")
    if len(table) <= _MOST_NAMED:
        axes.set_xticks(range(len(table)), table.index, rotation=90, parse_math=False)
    label = "accuracy" if evaluation.classifies else "mean absolute error"
    axes.set(xlabel="left out", ylabel=label, ylim=(0, 1.03 if evaluation.classifies else None))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    for scatter in beside:
        rows, best = evaluation.predictions, evaluation.contenders[0]
        scatter.axline((rows["truth"].mean(),) * 2, slope=1, color="0.6", lw=1)
        scatter.scatter(rows["truth"], rows[best], 8, _COLOURS[best], alpha=0.6, lw=0)
        scatter.set(xlabel="truth", ylabel=f"prediction ({best})")
    return figure


def plot_patterns(model: Any, info: Any = None, n_components: int = 4) -> Figure:
    """The leading patterns of a fitted `CSP` or `SPoC` on the scalp, a row per band.

    Positions come from MNE's `info`, or from names of the 10-05 system. Of several kinds of
    channel, the magnetometers or else the first are drawn.
    """
    found = patterns(model)[:_MOST_BANDS, :n_components].real
    require("channel" in found.coords or info is not None, "The channels have no names. Pass info.")
    names = found["channel"].to_numpy() if "channel" in found.coords else np.array(info.ch_names)
    kinds = found["kind"].to_numpy() if "kind" in found.coords else np.zeros(len(names))
    drawn = kinds == ("mag" if "mag" in kinds.tolist() else kinds[0])
    bands, count = found.shape[:2]
    figure = Picture(figsize=(2 * count + 0.4, 2 * bands), layout="constrained")
    for band, row in zip(found, figure.subplots(bands, count, squeeze=False), strict=True):
        for pattern, axes in zip(band, row, strict=True):
            draw_scalp(axes, pattern.to_numpy()[drawn], names[drawn].tolist(), info)
            axes.set_title(f"λ = {pattern['eigenvalue'].item():.2f}", fontsize=9)
        if "frequency" in band.coords:
            row[0].set_ylabel(band["frequency"].item(), parse_math=False)
    return figure
