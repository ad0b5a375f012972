"""Tests of the shifts, region by region: what each compares, and its table of p-values."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import xarray as xr
from scipy.stats import false_discovery_control

from riemdask.arrays import Array
from riemdask.errors import BadItemsWarning, require, warn
from riemdask.hpca import passes
from riemdask.hpca.bootstrap import Bootstrap, NullGroup
from riemdask.hpca.fitting import Group
from riemdask.hpca.layout import Layout
from riemdask.hpca.permutation import Flipping, Regrouping, compressed
from riemdask.hpca.resampling import check_resampling, replicate
from riemdask.hpca.splines import projector

type Effect = Literal["group", "condition", "interaction"]

FEWEST_SUBJECTS = {"group": 4, "interaction": 4, "condition": 5}
"""Per group. With fewer, a p-value below 0.05 would rest on assumptions that nothing can check."""

_BATCH = 125
_TIE = 1e-9


def departure(effect: Effect, shifts: Array) -> Array:
    """The part of the shifts (group, condition, ...) that is 0 under the null."""
    level = shifts.mean(axis=1, keepdims=True)
    part: Array = level if effect == "group" else shifts - level
    return part if effect == "condition" else part - part.mean(axis=0)


def distance(effect: Effect, coordinates: Array) -> Array:
    """The published statistic T, from shifts (group, condition, n, coordinate, coordinate)."""
    squares = (departure(effect, coordinates) ** 2).sum(axis=(0, 1, 3, 4))
    # The published contrast of two conditions is their difference, not their departures.
    result: Array = np.sqrt(2 * squares if effect == "interaction" else squares)
    return result


def adjusted(p: Array, method: str) -> Array:
    """P-values adjusted by Benjamini and Hochberg ("bh") or by Holm."""
    if method == "bh":
        return np.asarray(false_discovery_control(p))
    order = np.argsort(p)
    steps = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    holm: Array = steps[np.argsort(order)]
    return holm


@dataclass(frozen=True)
class Comparison:
    """One effect, and how to test it."""

    effect: Effect
    layout: Layout
    n_basis: int
    regions: list[int]
    method: str
    n_resamples: int
    adjust: str
    seed: int

    def run(self, groups: Sequence[Group]) -> xr.Dataset:
        methods = ["auto", "permutation", "bootstrap"]
        methods += ["rotation"] if self.effect == "condition" else []
        require(self.method in methods, f"method must be one of {methods}, not {self.method!r}.")
        require(self.adjust in ("bh", "holm"), f"adjust must be bh or holm, not {self.adjust!r}.")
        check_resampling(self.n_resamples, self.seed)
        large = [group for group in groups if self._is_large_enough(group)]
        if self.effect != "condition":
            tested = large if len(large) > 1 else groups
            table = self._table(tested, len(large) > 1)
            return table.assign_attrs(groups=[group.name for group in tested])
        names = [group.name for group in large]
        tables = [self._table([group], group.name in names) for group in groups]
        methods = [table.attrs.pop("method") for table in tables]
        together: xr.Dataset = xr.concat(tables, "group", join="outer", data_vars="all")
        coords = {"group": [group.name for group in groups], "method": ("group", methods)}
        return together.assign_coords(coords)

    def _usable(self, group: Group) -> Array:
        """Which subjects tell of the effect."""
        usable: Array = (group.masks.sum(axis=1) > (self.effect != "group")).any(axis=1)
        return usable

    def _is_large_enough(self, group: Group) -> bool:
        count, fewest = self._usable(group).sum(), FEWEST_SUBJECTS[self.effect]
        if count < fewest:
            having = "" if self.effect == "group" else " seen in two conditions"
            warn(
                f"Group {group.name} has {count} subjects{having}, and a valid test of the "
                f"{self.effect} effect needs {fewest}. It is not tested.",
                BadItemsWarning,
            )
        return bool(count >= fewest)

    @functools.cached_property
    def _projectors(self) -> list[Array]:
        return [projector(grid, self.n_basis) for grid in self.layout.grids]

    def _table(self, groups: Sequence[Group], valid: bool) -> xr.Dataset:
        shifts = np.array([group.shifts for group in groups])
        first, second = self._projectors
        distances = distance(self.effect, first.T @ shifts[:, :, self.regions] @ second)
        observed = p = corrected = np.full(len(self.regions), np.nan)
        replicates, method, smallest = np.empty((len(self.regions), 0)), "none", np.nan
        if valid:
            resampler: Bootstrap | Flipping | Regrouping
            if self.method == "bootstrap":
                resampler, observed = self._bootstrap(groups, shifts), distances
                method, smallest = "bootstrap", 1 / (1 + self.n_resamples)
            else:
                resampler, method = self._relabelling(groups)
                observed, smallest = resampler.observed, resampler.smallest_p
            replicates = replicate(resampler, _BATCH)
            as_large = replicates >= (1 - _TIE) * observed[:, None]
            p = (1 + as_large.sum(axis=1)) / (1 + resampler.count)
            corrected = adjusted(p, self.adjust)
        columns = {"distance": distances, "statistic": observed, "p": p, "p_adjusted": corrected}
        return xr.Dataset(
            {name: ("region", values) for name, values in columns.items()}
            | {"smallest_p": smallest, "replicates": (("region", "replicate"), replicates)},
            {
                "region": self.layout.coords["region"][self.regions],
                "replicate": np.arange(replicates.shape[1]),
            },
            {"effect": self.effect, "method": method, "adjust": self.adjust},
        )

    def _bootstrap(self, groups: Sequence[Group], shifts: Array) -> Bootstrap:
        sources = [
            NullGroup(g.masks, g.bases, g.design.levels(g.full), g.full[-1], null, g.misfits)
            for g, null in zip(groups, shifts - departure(self.effect, shifts), strict=True)
        ]
        statistic = functools.partial(distance, self.effect)
        settings: Any = self.layout.grids, self.n_basis, self.n_resamples, self.seed
        return Bootstrap(sources, self.regions, statistic, *settings)

    def _relabelling(self, groups: Sequence[Group]) -> tuple[Flipping | Regrouping, str]:
        curves = np.array([self._curves(groups, region) for region in self.regions])
        if self.effect != "condition":
            sizes = tuple(int(self._usable(group).sum()) for group in groups)
            return Regrouping(curves, sizes, self.n_resamples, self.seed), "permutation"
        # The flips of five subjects cannot give a p-value below 1/16.
        rotate = self.method == "rotation" or (self.method == "auto" and curves.shape[1] <= 5)
        method = "rotation" if rotate else "permutation"
        return Flipping(curves, self.n_resamples, self.seed, rotate), method

    def _curves(self, groups: Sequence[Group], region: int) -> Array:
        """(subject, coordinate): curves that average 0 under the null, whatever the masks."""
        part = slice(1) if self.effect == "group" else slice(1, None)
        curves = np.concatenate([g.sketches[self._usable(g), part, region] for g in groups])
        if self.effect != "condition":
            masks = np.concatenate([g.masks[self._usable(g)] for g in groups])
            counts = np.sum([g.masks.sum(axis=0) for g in groups], axis=0).clip(1)
            pooled = np.sum([g.totals[:, region] for g in groups], axis=0) / counts[:, None]
            # The sketch is linear: take off that of the pooled mean, as each subject would show it.
            shown = (self._projectors[0].T @ pooled)[:, None] * masks[:, :, None, None]
            unchanged = np.eye(curves.shape[2])
            curves -= passes.sketch(shown, masks, [unchanged, self._projectors[1]])[:, part, 0]
        return compressed(curves.reshape(len(curves), -1))
