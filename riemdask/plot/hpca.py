"""Figures of a hybrid PCA: its means, its components, its fit to one subject and its tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from riemdask.hpca.layout import labelled, places_of
from riemdask.hpca.model import HybridPCA
from riemdask.plot.hpca_panels import axis_label, cells, panels, plain, region_panels

_DIVERGING = "RdBu_r"
_STYLES = ("-", "--", ":", "-.")
_TRUTH: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 1}


def _surface(axes: Any, surface: xr.DataArray, **colours: Any) -> Any:
    first, second = surface.dims
    return axes.pcolormesh(surface[second], surface[first], surface, rasterized=True, **colours)


def plot_hpca_mean(model: HybridPCA, truth: xr.Dataset | None = None) -> Figure:
    """The overall mean μ; with the `truth` of `simulate_hpca` dotted over it."""
    mean = model.mean_
    figure, ((axes,),) = panels(1, 1, (4.5, 2.8))
    axes.set(xlabel=axis_label(mean, mean.dims[-1]), title="overall mean")
    if mean.ndim == 1:
        axes.plot(mean[mean.dims[0]], mean)
        axes.set_ylabel("log power")
        if truth is not None:
            axes.plot(mean[mean.dims[0]], truth["mean"], **_TRUTH)
        return figure
    figure.colorbar(_surface(axes, mean), label="log power")
    axes.set_ylabel(axis_label(mean, mean.dims[0]))
    if truth is not None:
        grids = [mean[dim] for dim in mean.dims[::-1]]
        levels = axes.contour(*grids, mean, colors="white", linewidths=1).levels
        axes.contour(*grids, truth["mean"], levels, colors="black", linestyles=":", linewidths=1)
    return figure


def plot_hpca_shifts(
    model: HybridPCA, regions: Sequence[Any] | None = None, *, average: bool = False
) -> Figure:
    """The shifts η of each region: curves by group and condition, or a surface for each.

    `average` turns the surfaces into curves, by their mean over the segments.
    """
    shifts = model.shifts_.isel(region=places_of(regions, model.shifts_.region.values, "region"))
    lines, names = cells(shifts, "group", "condition"), shifts.region.values
    shifts = shifts.mean(model.mean_.dims[1:]) if average else shifts
    if model.mean_.ndim == 2 and not average:
        figure, grid = panels(len(names), len(lines), (2.3, 1.25), sharex=True, sharey=True)
        limit = float(abs(shifts).quantile(0.995))
        for (row, column), axes in np.ndenumerate(grid):
            surface = shifts.isel(region=row).isel(lines[column][1])
            mesh = _surface(axes, surface, cmap=_DIVERGING, vmin=-limit, vmax=limit)
            axes.set_title("" if row else lines[column][0], fontsize="small")
            axes.set_ylabel("" if column else plain(names[row]), fontsize="small")
        figure.colorbar(mesh, ax=grid, label="shift in log power", shrink=0.6, extend="both")
        figure.supylabel(axis_label(shifts, shifts.dims[-2]), fontsize="medium")
    else:
        figure, each = region_panels(list(names), sharex=True, sharey=True)
        for row, axes in enumerate(each):
            axes.axhline(0, color="0.85", linewidth=1)
            handles = [
                axes.plot(
                    shifts[shifts.dims[-1]],
                    shifts.isel(region=row).isel(place),
                    color=f"C{place['group']}",
                    linestyle=_STYLES[place.get("condition", 0) % len(_STYLES)],
                )[0]
                for _, place in lines
            ]
        titles = [title for title, _ in lines]
        figure.legend(handles, titles, loc="outside upper center", ncols=2, frameon=False)
        figure.supylabel("shift in log power", fontsize="medium")
    figure.supxlabel(axis_label(shifts, shifts.dims[-1]), fontsize="medium")
    return figure


def leading(model: HybridPCA, axis: str, place: dict[str, int], count: int) -> Any:
    """Up to `count` components of one group and level, as rows, and a label for each."""
    components = model.components_[axis].isel(place).dropna("component")[:count]
    shares = model.explained_variance_ratio_[axis].isel(place).values
    return components, [f"{n + 1}: {shares[n]:.0%}" for n in range(len(components))]


def plot_hpca_components(
    model: HybridPCA, n_components: int = 3, truth: xr.Dataset | None = None
) -> Figure:
    """The leading components of each axis, a row per group and level, with their shares.

    Those of the `truth` of `simulate_hpca` are dotted over the curves.
    """
    rows = cells(model.variances_, "group", "level")
    figure, grid = panels(len(rows), len(model.components_), (3.3, 2), sharex="col")
    limit = float(abs(model.components_["region"]).max())
    for (title, place), (tiles, *curves) in zip(rows, grid, strict=True):
        components, labels = leading(model, "region", place, n_components)
        image = tiles.imshow(components, cmap=_DIVERGING, vmin=-limit, vmax=limit, aspect="auto")
        regions = list(map(plain, components.region.values))
        tiles.set_xticks(range(len(regions)), regions, rotation=40, ha="right", fontsize="small")
        tiles.set_yticks(range(len(labels)), labels)
        tiles.set_title(title, fontsize="medium", loc="left")
        for axes, axis in zip(curves, model.mean_.dims, strict=True):
            components, labels = leading(model, str(axis), place, n_components)
            axes.axhline(0, color="0.85", linewidth=1)
            handles = axes.plot(components[axis], components.T)
            if truth is not None:
                level = {"level": place["level"]} if "level" in place else {}
                true = truth[f"{axis}_components"].isel(level).values
                for found, row in zip(components.values, true, strict=False):
                    axes.plot(components[axis], row * np.copysign(1, found @ row), **_TRUTH)
                handles, labels = [*handles, Line2D([], [], **_TRUTH)], [*labels, "truth"]
            axes.legend(handles, labels, fontsize="x-small", ncols=2, framealpha=0.6)
    for axes, axis in zip(grid[-1, 1:], model.mean_.dims, strict=True):
        axes.set_xlabel(axis_label(model.mean_, axis))
    figure.colorbar(image, ax=grid[:, 0], location="left", shrink=0.6, label="regional loading")
    return figure


def plot_hpca_fit(model: HybridPCA, power: xr.DataArray, subject: Any, region: Any) -> Figure:
    """One subject's data in one region, beside its fitted values."""
    data = labelled(power)
    data = data.isel(subject=places_of([subject], data.subject.values, "subject", "The input"))
    data = data.compute()
    observed, fitted = (
        each.isel(subject=0, region=places_of([region], each.region.values, "region")[0])
        for each in (data, model.predict(data))
    )
    shown = [
        (title, observed.isel(place), fitted.sel({d: observed[d][n] for d, n in place.items()}))
        for title, place in cells(observed, "condition")
    ]
    if model.mean_.ndim == 1:
        figure, ((axes,),) = panels(1, 1, (5, 2.8))
        for n, (title, points, curve) in enumerate(shown):
            axes.plot(points[points.dims[0]], points, ".", color=f"C{n}")
            axes.plot(curve[curve.dims[0]], curve, color=f"C{n}", label=title or "fitted")
        axes.legend(frameon=False)
        axes.set_ylabel("log power")
    else:
        figure, grid = panels(len(shown), 2, (3.6, 2.1), sharex=True, sharey=True)
        low, high = np.nanquantile(observed, [0.005, 0.995])
        for row, (title, *surfaces) in zip(grid, shown, strict=True):
            for axes, surface, kind in zip(row, surfaces, ("observed", "fitted"), strict=True):
                mesh = _surface(axes, surface, vmin=low, vmax=high)
                axes.set_title(f"{title}: {kind}" if title else kind, fontsize="medium")
        figure.colorbar(mesh, ax=grid, label="log power")
        figure.supylabel(axis_label(model.mean_, model.mean_.dims[0]), fontsize="medium")
    figure.supxlabel(axis_label(model.mean_, model.mean_.dims[-1]), fontsize="medium")
    figure.suptitle(plain(f"subject {subject}", f"region {region}"))
    return figure


def plot_hpca_test(result: xr.Dataset) -> Figure:
    """For a result of `HybridPCA.test`: each region's replicates, its statistic and adjusted p."""
    figure, each = region_panels(list(result.region.values))
    for row, axes in enumerate(each):
        handles, labels = [], []
        for n, (title, place) in enumerate(cells(result.p, "group")):
            own = result.isel(region=row).isel(place)
            if np.isfinite(own.p):
                drawn = own.replicates.dropna("replicate").values
                # The longest tail would squeeze all else into one bar.
                span = drawn.min(), np.quantile(drawn, 0.995)
                axes.hist(
                    drawn,
                    20,
                    range=span,
                    density=True,
                    histtype="stepfilled",
                    alpha=0.4,
                    color=f"C{n}",
                )
                handles.append(axes.axvline(float(own.statistic), color=f"C{n}"))
                p = f"p = {float(own.p_adjusted):.2g}"
                labels.append(f"{title}: {p}" if title else p)
        axes.set_yticks([])
        axes.legend(handles, labels, fontsize="x-small", title=None if handles else "not tested")
    figure.supxlabel("statistic: under the null, and observed (p is adjusted)", fontsize="medium")
    return figure
