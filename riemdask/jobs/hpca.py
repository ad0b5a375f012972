"""From recordings to a report of their hybrid PCA."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import clone

from riemdask.engine.execution import computed
from riemdask.errors import require
from riemdask.hpca.checks import Roster
from riemdask.hpca.hypotheses import Effect
from riemdask.hpca.layout import Layout
from riemdask.hpca.model import EVERYONE, HybridPCA
from riemdask.report.hpca import HybridReport
from riemdask.report.results import write_report
from riemdask.storage.atomic import staged
from riemdask.storage.models import save_model
from riemdask.storage.tables import csv_bytes

_MOST_REFITS = 199


def check_design(power: xr.DataArray) -> None:
    """Raise for what no fit can take, before any recording is read."""
    Layout.of(power)
    groups = power["group"].values if "group" in power.coords else np.full(len(power), EVERYONE)
    Roster.of(power["subject"].values, groups)


def in_memory(power: xr.DataArray) -> xr.DataArray:
    """Log power in memory, without the last segments if a group or condition has only flat ones."""
    values, counts = computed([power.data, power["n_segments"].data], "spectra")
    power = power.copy(data=values).assign_coords(n_segments=(power["n_segments"].dims, counts))
    require(
        bool(counts.any()),
        "Every segment is flat in some region, as when a region is only the reference electrode. "
        "Re-reference (--reference average), or choose other regions (--region).",
    )
    if "segment" not in power.dims:
        return power
    seen = power.isel(region=0, frequency=0).notnull()
    seen = seen.groupby("group").any() if "group" in seen.coords else seen.any("subject")
    covered = np.flatnonzero(seen.values.reshape(-1, power.sizes["segment"]).all(axis=0))
    return power.isel(segment=slice(covered[-1] + 1)) if len(covered) else power


def renamed(power: xr.DataArray, dim: str, names: Mapping[str, str]) -> xr.DataArray:
    """With other names for the groups or the conditions."""
    if not names:
        return power
    present = power[dim].values.astype(str) if dim in power.coords else np.array([])
    for old in names:
        have = ", ".join(np.unique(present)) or "none"
        require(old in present, f"There is no {dim} {old} to name; there are: {have}.")
    return power.assign_coords({dim: (power[dim].dims, [names.get(n, n) for n in present])})


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Keep the messages of the warnings that are shown, for the report."""
    messages, show = list[str](), warnings.showwarning

    def note(message: Warning | str, *place: Any, **options: Any) -> None:
        if str(message) not in messages:
            messages.append(str(message))
            show(message, *place, **options)

    with warnings.catch_warnings():
        warnings.showwarning = note
        yield messages


def analyse(power: xr.DataArray, model: HybridPCA, **testing: Any) -> HybridReport:
    """Fit, and test every effect that the design has. `testing` is for `HybridPCA.test`."""
    model.fit(power)
    grouped, repeated = len(model.n_subjects_) > 1, "condition" in power.dims
    effects: dict[Effect, bool] = {"condition": repeated, "group": grouped}
    effects["interaction"] = grouped and repeated
    tests = [model.test(effect, **testing) for effect, present in effects.items() if present]
    if grouped and repeated:
        together = clone(model).fit(power, [EVERYONE] * len(power))
        tests.insert(0, together.test("condition", **testing))
    refits = min(testing["n_resamples"], _MOST_REFITS)
    icc = model.icc(n_resamples=refits, random_state=testing["random_state"]) if repeated else None
    return HybridReport(model, tests, icc, power, _described(power))


def _described(power: xr.DataArray) -> list[str]:
    low, high = power["frequency"].values[[0, -1]]
    kind = "relative " if power.attrs["relative_power"] else ""
    notes = [f"Log {kind}principal power of {len(power)} subjects, from {low:g} to {high:g} Hz."]
    if "group" not in power.coords:
        notes.append("All are one group. To compare groups, name a column of --table with --group.")
    counts, use = power["n_segments"], ", averaged"
    if "segment" in power.dims:
        use = f" of the first {power.sizes['segment']}"
        counts = power.isel(region=0, frequency=0).count("segment")
    for n, name in enumerate(power["condition"].values if "condition" in power.dims else [None]):
        own = counts if name is None else counts.isel(condition=n)
        span = " to ".join(dict.fromkeys([f"{own.min():.0f}", f"{own.max():.0f}"]))
        where = "" if name is None else f" in condition {name}"
        notes.append(f"Usable segments per subject{where}: {span}{use}.")
    return notes


def score_table(model: HybridPCA) -> pd.DataFrame:
    """A row per subject and product of components; within subjects, also per condition."""
    tables = []
    for level, name in ("between", "scores_"), ("within", "within_scores_"):
        if (scores := getattr(model, name, None)) is not None:
            scores = scores.drop_vars(
                [c for c in scores.coords if c not in (*scores.dims, "group")]
            )
            if "condition" in scores.dims:
                scores = scores.assign_coords(condition=scores["condition"].astype(str))
            tables.append(scores.to_dataframe("score").dropna().reset_index().assign(level=level))
    table = pd.concat(tables)
    first = [name for name in ("subject", "group", "level", "condition") if name in table]
    return table[[*first, *table.columns.difference(first, sort=False)]]


def write_results(
    report: HybridReport,
    pages: Sequence[str],
    model: str | None,
    scores: str | None,
    overwrite: bool,
) -> None:
    """No output appears until all are complete."""
    with ExitStack() as stack:
        if model:
            save_model(report.model, stack.enter_context(staged(model, overwrite=overwrite)))
        if scores:
            table = csv_bytes(score_table(report.model))
            stack.enter_context(staged(scores, overwrite=overwrite)).write_bytes(table)
        write_report(report, *pages, overwrite=overwrite)
