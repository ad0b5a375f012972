"""Score subjects under a fitted model, and rebuild their data from the scores."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from riemdask.arrays import Array
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.hpca import passes
from riemdask.hpca.fitting import Group
from riemdask.hpca.layout import places_of
from riemdask.hpca.likelihood import Design
from riemdask.hpca.results import Results, padded
from riemdask.status import Status


@dataclass(frozen=True)
class _Step:
    """All that a task needs of the model; no subject of the fit travels with it."""

    groups: list[tuple[Design, Array, Array]]
    """The design, parameters and means of each."""
    level: int | None
    shape: tuple[int, ...]
    """That of one result; () asks for the log-likelihood."""

    def __call__(self, block: Block) -> Block:
        values, whole, torn = passes.observed(block.values)
        note = "a segment is infinite or missing in part; set all of it to NaN"
        block = block.flag(torn.any(axis=(1, 2)), Status.INVALID_POINT, note)
        block = block.flag(~whole.any(axis=(1, 2)), Status.NO_DATA)
        result, codes = np.empty((len(block), *self.shape)), block.columns["group"]
        for code in np.unique(codes):
            rows, (design, parameters, means) = codes == code, self.groups[code]
            inner, squares = passes.projections(values[rows], whole[rows], means, design.bases)
            if self.shape:
                result[rows] = self.finish(code, inner, whole[rows])
            else:
                result[rows] = design.log_densities(parameters, inner, squares, whole[rows])
        return block.holding(result)

    def finish(self, code: int, inner: Array, masks: Array) -> Any:
        """The results of subjects of one group, from their projections."""
        design, parameters, means = self.groups[code]
        scores = design.split(design.scores(parameters, inner, masks))
        if self.level is not None:
            return padded(scores[self.level], self.shape)
        levels = zip(scores, design.bases, strict=True)
        return sum((passes.contract(own, [m.T for m in basis]) for own, basis in levels), means)


@dataclass(frozen=True)
class Scorer:
    """Gives the scores of one level, or the fitted values if that is None."""

    results: Results
    mean: Array
    level: int | None

    def _step(self) -> _Step:
        def essentials(group: Group) -> tuple[Design, Array, Array]:
            return group.design, group.parameters, group.shifts + mean

        mean = self.mean.reshape(self.results.layout.shape[2:])
        groups = list(map(essentials, self.results.groups))
        return _Step(groups, self.level, self.results.shape(self.level))

    def of_members(self, roll: xr.DataArray) -> xr.DataArray:
        """For the subjects of the fit, which needs no data."""
        step = self._step()
        values = np.full((len(roll), *step.shape), np.nan)
        for code, group in enumerate(self.results.groups):
            values[group.members] = step.finish(code, group.inner, group.masks)
        return self.results.subjects(values, self.level, roll)

    def of_subjects(self, data: xr.DataArray, labels: Array) -> xr.DataArray:
        """For any subjects on the model's coordinates, of the groups `labels`."""
        values, status = self._subjects(data, labels).map(self._step()).result()
        result = self.results.subjects(values, self.level, data["subject"])
        return result.assign_coords(status=("subject", status))

    def log_likelihoods(self, data: xr.DataArray, labels: Array) -> xr.DataArray:
        """(subject,), for the input of `of_subjects`."""
        values, status = self._subjects(data, labels).map(replace(self._step(), shape=())).result()
        result = self.results.layout.label(values, [], subject=data["subject"].values)
        return result.assign_coords(data["subject"].coords).assign_coords(
            status=("subject", status)
        )

    def _subjects(self, data: xr.DataArray, labels: Array) -> Collection:
        names, codes = np.unique(labels, return_inverse=True)
        if len(names):
            codes = np.array(places_of(names, self.results.names, "group"))[codes]
        return Collection.of(self.results.layout.values(data), 1, columns={"group": codes})
