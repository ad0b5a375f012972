"""Curves of convergence and of robustness."""

from collections.abc import Mapping

import xarray as xr
from matplotlib.figure import Figure

from riemdask.optimize.descent import Descent
from riemdask.plot.figure import Picture


def plot_descents(descents: Mapping[str, Descent]) -> Figure:
    """The cost above the least one found, and the gradient norm, at each iteration.

    `descents` holds results of `minimize`, by their names in the legend.
    """
    figure = Picture(figsize=(9, 3.6), layout="constrained")
    costs, norms = figure.subplots(1, 2)
    least = min(descent.costs.min() for descent in descents.values())
    for name, descent in descents.items():
        steps = range(1, len(descent.costs) + 1)
        costs.loglog(steps, descent.costs - least, label=name, nonpositive="mask")
        norms.loglog(steps, descent.gradient_norms)
    costs.set(xlabel="iterate", ylabel="cost above the least")
    norms.set(xlabel="iterate", ylabel="gradient norm")
    costs.legend(frameon=False)
    return figure


def plot_shifts(accuracies: xr.DataArray, title: str) -> Figure:
    """Accuracies (change, size, classifier): a panel for each change, a curve per classifier."""
    figure = Picture(figsize=(10, 3.8), layout="constrained")
    panels = figure.subplots(1, accuracies.sizes["change"], sharey=True, squeeze=False)[0]
    for axes, curves in zip(panels, accuracies, strict=True):
        lines = axes.semilogx(curves["size"], curves, marker="o", markersize=3)
        axes.set(xlabel=f"size t of the {curves['change'].item()} shift", ylim=(0, 1))
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("overall accuracy")
    names = accuracies["classifier"].values
    figure.legend(lines, names, loc="outside right center", frameon=False)
    figure.suptitle(title, parse_math=False)
    return figure
