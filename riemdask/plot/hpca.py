"""Figures of a hybrid PCA: its means, its components and its fit to one subject."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

from riemdask.hpca.layout import labelled, places_of
from riemdask.hpca.model import HybridPCA

DIVERGING = "RdBu_r"

_STYLES = ("-", "--", ":", "-.")
_TRUTH: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 1}


def plain(*parts: Any) -> str:
    """Names as text that Matplotlib takes for no formula."""
    return ", ".join(str(part) for part in parts).replace("$", r"\$")


def panels(
    rows: int, columns: int, size: tuple[float, float], **sharing: Any
) -> tuple[Figure, Any]:
    """A figure, and its grid of axes of about `size` inches each."""
    figure = Figure(figsize=(size[0] * columns + 1.2, size[1] * rows + 0.6), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def region_panels(regions: Sequence[Any], **sharing: Any) -> tuple[Figure, list[Any]]:
    """Axes for each region. The nine default ones lie as on a head seen from above."""
    columns = math.ceil(len(regions) ** 0.5)
    figure, grid = panels(math.ceil(len(regions) / columns), columns, (2.7, 1.9), **sharing)
    for axes in grid.flat[len(regions) :]:
        axes.remove()
    for axes, region in zip(grid.flat, regions, strict=False):
        axes.set_title(plain(region), fontsize="medium")
    return figure, list(grid.flat[: len(regions)])


def cells(array: xr.DataArray, *dims: str) -> list[tuple[str, dict[str, int]]]:
    """The title and the place of each combination of those `dims` that the array has."""
    present = [dim for dim in dims if dim in array.dims]
    places = (
        dict(zip(present, n, strict=True)) for n in np.ndindex(*map(array.sizes.get, present))
    )

    def title(place: dict[str, int]) -> str:
        names = {dim: array[dim].values[n] for dim, n in place.items()}
        return plain(*(name if dim == "level" else f"{dim} {name}" for dim, name in names.items()))

    return [(title(place), place) for place in places]


def axis_label(array: xr.DataArray, dim: Any) -> str:
    units = array[dim].attrs.get("units")
    return plain(f"{dim} ({units})" if units else dim)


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


def plot_hpca_shifts(model: HybridPCA, regions: Sequence[Any] | None = None) -> Figure:
    """The shifts η of each region: curves by group and condition, or a surface for each."""
    shifts = model.shifts_.isel(region=places_of(regions, model.shifts_.region.values, "region"))
    lines, names = cells(shifts, "group", "condition"), shifts.region.values
    if model.mean_.ndim == 2:
        figure, grid = panels(len(names), len(lines), (2.3, 1.25), sharex=True, sharey=True)
        limit = float(abs(shifts).quantile(0.995))
        for (row, column), axes in np.ndenumerate(grid):
            surface = shifts.isel(region=row).isel(lines[column][1])
            mesh = _surface(axes, surface, cmap=DIVERGING, vmin=-limit, vmax=limit)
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
    model: HybridPCA, count: int = 3, truth: xr.Dataset | None = None
) -> Figure:
    """The leading components of each axis, a row per group and level, with their shares.

    Those of the `truth` of `simulate_hpca` are dotted over the curves.
    """
    rows = cells(model.variances_, "group", "level")
    figure, grid = panels(len(rows), len(model.components_), (3.3, 2), sharex="col")
    limit = float(abs(model.components_["region"]).max())
    for (title, place), (tiles, *curves) in zip(rows, grid, strict=True):
        components, labels = leading(model, "region", place, count)
        image = tiles.imshow(components, cmap=DIVERGING, vmin=-limit, vmax=limit, aspect="auto")
        regions = list(map(plain, components.region.values))
        tiles.set_xticks(range(len(regions)), regions, rotation=40, ha="right", fontsize="small")
        tiles.set_yticks(range(len(labels)), labels)
        tiles.set_title(title, fontsize="medium", loc="left")
        for axes, axis in zip(curves, model.mean_.dims, strict=True):
            components, labels = leading(model, str(axis), place, count)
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
                # Studentised statistics have long tails.
                logs = np.log10(own.replicates.values[own.replicates.values > 0])
                counts, edges = np.histogram(logs, 20)
                axes.stairs(
                    counts / max(len(logs), 1), 10**edges, fill=True, alpha=0.4, color=f"C{n}"
                )
                handles.append(axes.axvline(float(own.statistic), color=f"C{n}"))
                labels.append(f"{title}: " * bool(title) + f"p = {float(own.p_adjusted):.2g}")
        axes.set(xscale="log", yticks=[])
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=6))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False)
        axes.legend(handles, labels, fontsize="x-small", title=None if handles else "not tested")
    figure.supxlabel("statistic: under the null, and observed (p is adjusted)", fontsize="medium")
    return figure
