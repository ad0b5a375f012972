"""A fit's plain arrays as labelled ones. Where a group has fewer components, the rest are NaN."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from riemdask.arrays import AnyArray, Array
from riemdask.hpca.fitting import Group
from riemdask.hpca.layout import Layout


def padded(array: Array, shape: Sequence[int]) -> Array:
    """With NaN after the end of each of the last axes, up to `shape`."""
    result = np.full((*array.shape[: array.ndim - len(shape)], *shape), np.nan)
    result[tuple(map(slice, array.shape))] = array
    return result


def correlation(group: Group, parameters: Array) -> float:
    """The share of the products' variance that lies between subjects."""
    between, within = (level.sum() for level in group.design.levels(parameters))
    return float(between / (between + within)) if between + within else np.nan


@dataclass(frozen=True)
class Results:
    """The groups of a fit, on the coordinates of its input."""

    layout: Layout
    groups: list[Group]

    @property
    def names(self) -> list[Any]:
        return [group.name for group in self.groups]

    def attributes(self, mean: Array) -> dict[str, Any]:
        """The fitted attributes of `HybridPCA`, but for the scores."""
        layout, groups = self.layout, self.groups
        shapes = np.array([group.design.shapes for group in groups])
        largest = shapes.max(axis=(0, 1)).tolist()
        variances = [[padded(v, largest) for v in g.design.levels(g.parameters)] for g in groups]
        found: dict[str, Any] = {
            "mean_": layout.label(mean, layout.functional),
            "shifts_": self._by_group([g.shifts for g in groups], list(layout.coords)),
            "n_components_": self._by_level(shapes[..., : len(layout.axes)], axis=layout.axes),
            "variances_": self._by_level(variances, **self._products(largest)),
            "noise_variance_": self._by_group([g.parameters[-1] for g in groups]),
            "log_likelihood_": self._by_group([g.log_likelihood for g in groups]),
            "n_iter_": self._by_group([g.n_iter for g in groups]),
            "n_subjects_": self._by_group([len(g.members) for g in groups]),
        }
        if layout.is_multilevel:
            found["icc_"] = self._by_group([correlation(g, g.full) for g in groups])
        for n, axis in enumerate(layout.axes):
            numbers, points = np.arange(1, largest[n] + 1), layout.coords[axis]
            for name, field, coords in (
                ("covariances_", "covariances", {axis: points, f"{axis}2": points}),
                ("components_", "bases", {"component": numbers, axis: points}),
                ("eigenvalues_", "eigenvalues", {"component": numbers}),
                ("explained_variance_ratio_", "shares", {"component": numbers}),
            ):
                shape = list(map(len, coords.values()))
                values = [[padded(x[n].T, shape) for x in getattr(g, field)] for g in groups]
                found.setdefault(name, {})[axis] = self._by_level(values, **coords)
        return found

    def shape(self, level: int | None) -> tuple[int, ...]:
        """That of a subject's scores, with room for every group; or of its data, for None."""
        if level is None:
            return self.layout.shape
        largest = np.max([group.design.shapes[level] for group in self.groups], axis=0)
        return self.layout.shape[0] if level else 1, *largest.tolist()

    def subjects(self, values: AnyArray, level: int | None, roll: xr.DataArray) -> xr.DataArray:
        """Label values (subject, *shape), with the coordinates of `roll` (subject,)."""
        own = self.layout.coords
        if level is not None:
            own = ({"condition": own["condition"]} if level else {}) | self._products(
                values.shape[2:]
            )
        return self.layout.label(values, [], subject=roll.values, **own).assign_coords(roll.coords)

    def _products(self, shape: Any) -> dict[str, Array]:
        pairs = zip(self.layout.axes, shape, strict=False)
        return {f"{axis}_component": np.arange(1, size + 1) for axis, size in pairs}

    def _by_group(self, values: list[Any], dims: Sequence[str] = ()) -> xr.DataArray:
        return self.layout.label(np.array(values), list(dims), group=self.names)

    def _by_level(self, values: Any, **coords: Any) -> xr.DataArray:
        levels = {"level": self.layout.levels} if self.layout.is_multilevel else {}
        return self.layout.label(np.array(values), [], group=self.names, **levels, **coords)
