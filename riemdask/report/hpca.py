"""A hybrid PCA and its tests as text, as CSV and as a page that needs no other file."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from riemdask.hpca.model import HybridPCA
from riemdask.meeg.channels import is_standard
from riemdask.plot import hpca as figures
from riemdask.plot.hpca_panels import cells
from riemdask.plot.hpca_scalp import electrodes, plot_hpca_scalp
from riemdask.report.pages import embedded, page_of, printable
from riemdask.storage.outputs import PAGES
from riemdask.storage.tables import csv_bytes

LEVEL = 0.05

_MOST_REGIONS, _MOST_CELLS, _MOST_PRODUCTS = 16, 12, 5
_EFFECTS = {
    "group": "Between groups",
    "condition": "Between conditions",
    "interaction": "Change between conditions, between groups",
}
_METHODS = {
    "permutation": "permutation of a studentised statistic",
    "rotation": "rotation test, which assumes Gaussian contrasts",
    "bootstrap": "parametric bootstrap, which rejects too often in small groups",
    "none": "too few subjects for a valid test",
}


@dataclass(frozen=True)
class HybridReport:
    """What a report of hybrid PCA shows: pass it to `format_report` or `write_report`."""

    model: HybridPCA
    tests: Sequence[xr.Dataset] = ()
    """Results of `HybridPCA.test`."""
    icc: xr.Dataset | None = None
    """A result of `HybridPCA.icc`."""
    power: xr.DataArray | None = None
    """Data, of which the first subject is shown beside its fit."""
    notes: Sequence[str] = ()


def text(report: HybridReport) -> str:
    """The groups and the adjusted p-values, for a terminal."""

    def shown(table: pd.DataFrame) -> str:
        return str(table.rename(index=printable, columns=printable).to_string())

    parts = [shown(_groups(report))]
    if report.tests:
        parts.append(f"Adjusted p-values:\n{shown(_p_values(report))}")
        lines = map(printable, _findings(report))
        parts.append("\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines))
    return "\n\n".join(parts)


def _each_test(report: HybridReport) -> Iterator[tuple[str, xr.Dataset]]:
    """Each column of p-values, with a short title."""
    for result in report.tests:
        if "group" not in result.dims:
            yield result.effect, result
            continue
        for n, name in enumerate(result.group.values):
            own = result.isel(group=n, drop=True)
            attrs = {"groups": [name], "method": result.method.values[n]}
            yield f"{result.effect} ({name})", own.assign_attrs(attrs)


def _p_values(report: HybridReport) -> pd.DataFrame:
    columns = {title: own.p_adjusted.to_series() for title, own in _each_test(report)}
    return pd.DataFrame(columns).map(_number).rename_axis(index=None)


def _findings(report: HybridReport) -> list[str]:
    lines = []
    for _, own in _each_test(report):
        groups = ", ".join(map(str, own.groups))
        found = own.region.values[own.p_adjusted <= LEVEL].astype(str)
        outcome = f"{len(found)} of {own.sizes['region']} regions differ at {LEVEL}"
        if 0 < len(found) < own.sizes["region"]:
            outcome += f": {', '.join(found)}"
        if own.method == "none":
            outcome = "no p-value"
        how = _METHODS[own.method]
        if own.method != "none" and own.smallest_p > LEVEL / own.sizes["region"]:
            how += f"; no p-value can be below {_number(float(own.smallest_p))}"
        lines.append(f"{_EFFECTS[own.effect]} ({groups}): {outcome} ({how}).")
    return lines


def _groups(report: HybridReport) -> pd.DataFrame:
    model, counts = report.model, report.model.n_components_
    table = pd.DataFrame({"subjects": model.n_subjects_.to_series()})
    for title, place in cells(counts, "level"):
        column = f"components {title}".strip()
        table[column] = [" × ".join(map(str, row)) for row in counts.isel(place).values]
    table["noise variance"] = model.noise_variance_.to_series().map("{:.3g}".format)
    if report.icc is not None:
        ends = report.icc[["icc", "low", "high"]].to_dataframe().map(_number).to_numpy()
        title = f"intraclass correlation ({report.icc.level:.0%})"
        table[title] = [f"{value} ({low} to {high})" for value, low, high in ends]
    return table.rename_axis(index=None).rename(index="group {}".format)


def _products(report: HybridReport) -> pd.DataFrame:
    table = report.model.ranking()
    table = table.groupby([key for key in ("group", "level") if key in table]).head(_MOST_PRODUCTS)
    shown = {name: table[name].map("{:.0%}".format) for name in ("share", "cumulative")}
    table = table.assign(**shown, variance=table["variance"].map("{:.3g}".format))
    return table.rename(columns=lambda name: name.removesuffix("_component")).set_index("group")


def _figures(report: HybridReport) -> Iterator[tuple[str, Figure]]:
    model, regions = report.model, report.model.shifts_.region.values[:_MOST_REGIONS]
    some = (
        f" (the first {_MOST_REGIONS} regions)" if len(regions) < len(model.shifts_.region) else ""
    )
    yield "Overall mean", figures.plot_hpca_mean(model)
    if len(cells(model.shifts_, "group", "condition")) <= _MOST_CELLS:
        yield f"Shifts from the mean{some}", figures.plot_hpca_shifts(model, regions)
        if model.mean_.ndim == 2:
            curves = figures.plot_hpca_shifts(model, regions, average=True)
            yield "The same, averaged over the segments", curves
        yield "Components, with their shares of variance", figures.plot_hpca_components(model)
        if hasattr(model, "electrodes_") and find_spec("mne"):  # MNE draws the head.
            names = electrodes(model)
            if len(names) > 3 and all(map(is_standard, names)):
                yield "Regional components on the scalp", plot_hpca_scalp(model)
    if report.power is not None:
        scores = model.scores_.dropna("subject", how="all")
        subject, region = scores.subject.values[0], regions[-1]
        yield "One subject's fit", figures.plot_hpca_fit(model, report.power, subject, region)
    for result in report.tests:
        if result.p.notnull().any():
            first = result.isel(region=slice(_MOST_REGIONS))
            names = result.group.values if "group" in result.dims else result.groups
            title = f"{_EFFECTS[result.effect]} ({', '.join(map(str, names))}){some}"
            yield title, figures.plot_hpca_test(first)


def _page(report: HybridReport) -> bytes:
    members: Any = getattr(report.model, "electrodes_", None)
    return page_of(
        "hpca.html",
        axes=list(report.model.components_),
        findings=_findings(report),
        notes=report.notes,
        groups=_groups(report),
        p_values=_p_values(report),
        level=LEVEL,
        products=_products(report),
        regions={} if members is None else members.to_series().to_dict(),
        figures=[(title, embedded(figure, dpi=90)) for title, figure in _figures(report)],
    )


def _csv(report: HybridReport) -> bytes:
    rows = [
        {"effect": own.effect, "groups": ", ".join(map(str, own.groups)), "method": own.method}
        | row
        for _, own in _each_test(report)
        for row in own[["distance", "statistic", "p", "p_adjusted"]]
        .to_dataframe()
        .reset_index()
        .to_dict("records")
    ]
    return csv_bytes(pd.DataFrame(rows))


def _number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3f}" if value >= 0.001 else f"{value:.1g}"


FORMATS = dict.fromkeys(PAGES, _page) | {".csv": _csv}
