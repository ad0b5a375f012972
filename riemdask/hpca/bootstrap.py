"""The parametric bootstrap of Scheffler et al. (2020) and Campos et al. (2022)."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from riemdask.arrays import Array
from riemdask.hpca.splines import Smoother, projector


@dataclass(frozen=True)
class NullGroup:
    """What simulating one group takes."""

    masks: Array
    bases: list[list[Array]]
    variances: list[Array]
    noise: float
    null: Array
    """Its shifts (condition, region, frequency, segment) under the null."""
    misfits: Array


@dataclass(frozen=True)
class Bootstrap:
    """Simulates one region's totals under the null, and estimates the shifts again.

    Everything happens in the smoothers' coordinates, where white noise stays white. Each subject
    keeps its missing segments, and each replicate chooses its own penalties.
    """

    groups: Sequence[NullGroup]
    regions: Sequence[int]
    distance: Callable[[Array], Array]
    """The statistic, from shifts (group, condition, replicate, coordinate, coordinate)."""
    grids: tuple[Array, Array]
    n_basis: int
    count: int
    seed: int

    @functools.cached_property
    def _smoothers(self) -> list[list[Smoother]]:
        return [
            [Smoother.of(self.grids, counts, self.n_basis) for counts in group.masks.sum(axis=0)]
            for group in self.groups
        ]

    def draw(self, start: int, stop: int) -> Array:
        projectors = [projector(grid, self.n_basis) for grid in self.grids]
        statistics = []
        for region in self.regions:
            random = np.random.default_rng([self.seed, region, start])
            shifts = [
                self._shifts(group, smoothers, projectors, region, random, stop - start)
                for group, smoothers in zip(self.groups, self._smoothers, strict=True)
            ]
            statistics.append(self.distance(np.array(shifts)))
        return np.array(statistics)

    @staticmethod
    def _shifts(
        group: NullGroup,
        smoothers: list[Smoother],
        projectors: list[Array],
        region: int,
        random: np.random.Generator,
        count: int,
    ) -> list[Array]:
        size = len(group.masks)

        def scores(level: int) -> Array:
            """(replicate, l, subject × m), summed over the regional components."""
            loadings = group.bases[level][0][region] ** 2
            # Residuals about a group's own mean fall short by that factor.
            variances = np.tensordot(loadings, group.variances[level], 1) * size / (size - 1)
            deviations = np.tile(np.sqrt(variances), size)
            drawn: Array = random.standard_normal((count, *deviations.shape)) * deviations
            return drawn

        shared, shifts = scores(0), []
        for condition, smoother in enumerate(smoothers):
            seen, (first, second) = group.masks[:, condition], smoother.functions
            totals = smoother.project(group.null[condition, region] * seen.sum(axis=0))
            totals = random.normal(totals, group.noise**0.5, (count, *totals.shape))
            for level, (_, along, across) in enumerate(group.bases):
                observed = (across.T * seen[:, None] @ second).reshape(-1, second.shape[1])
                totals += first.T @ along @ ((scores(level) if level else shared) @ observed)
            shrunk = smoother.shrink(totals, group.misfits[condition, region])
            shifts.append(projectors[0].T @ first @ shrunk @ (second.T @ projectors[1]))
        return shifts
