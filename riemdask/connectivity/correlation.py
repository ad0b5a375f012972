"""One positive definite correlation matrix per subject, from time series or as published."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import scipy.linalg

from riemdask.arrays import AnyArray, Array
from riemdask.connectivity.lasso import centred
from riemdask.connectivity.subjects import Grid, Names, Regions, Subjects, mirrored, subject_label
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.engine.execution import computed
from riemdask.errors import InputError, require
from riemdask.features.covariance import Covariance

FUNCTION = "series or correlation matrix"

_KINDS = ("auto", "series", "correlation")
_SHRINKAGES = ("auto", "ledoit_wolf", "oas", None)
_TIME_DIMS = {"time", "sample", "volume", "frame"}
_REGION_DIMS = {"region", "roi", "parcel", "node", "channel"}
# Matrices are often published with three decimals.
_ROUNDING = 2e-3
_SINGULAR, _ALL_BUT_SINGULAR = 1e-10, 1e-4


@dataclass(frozen=True)
class Correlator:
    """How functional data become correlation matrices; see `correlations`."""

    function: str
    time_axis: int | None
    shrinkage: str | None
    floor: float

    def __post_init__(self) -> None:
        require(self.function in _KINDS, f"function must be one of {', '.join(_KINDS)}.")
        require(self.time_axis in (None, 0, 1, -1), "time_axis must be 0 (rows) or 1 (columns).")
        require(self.shrinkage in _SHRINKAGES, "shrinkage must be auto, ledoit_wolf, oas or None.")
        require(0 <= self.floor < 1, "floor must be at least 0, and below 1.")

    def __call__(self, subjects: Subjects, regions: Regions) -> Array:
        """Matrices (subject, region, region) in memory. A series is let go once it is used."""
        if subjects.lazy is not None:
            return computed([self.lazily(subjects, regions).result(None)[0]], "correlating")[0]
        matrices = [self.of_subject(subjects[n], regions) for n in range(subjects.count)]
        return np.array(computed(matrices, "correlating"))

    def lazily(self, subjects: Subjects, regions: Regions) -> Collection:
        """The matrices of subjects that are one Dask array, with a task for each of its chunks."""
        step = partial(self._of_block, replace(subjects[0], values=None), subjects.names, regions)
        return Collection.of(subjects.lazy, 1).map(step)

    def _of_block(self, like: Grid, names: Names, regions: Regions, block: Block) -> Block:
        matrices = np.empty((len(block), len(regions.kept), len(regions.kept)))
        for matrix, values, n in zip(matrices, block.values, block.index, strict=True):
            owner = f"the {FUNCTION} of {subject_label(names, n)}"
            grid = replace(like, values=np.array(values, float), owner=owner)
            matrix[:] = self.of_subject(grid, regions)
        return block.holding(matrices)

    def time_axis_of(self, grid: Grid, count: int | None) -> int | None:
        """By a dimension's name, by the setting, or as the axis that is not `count` long."""
        for axis, dim in enumerate(grid.dims):
            if dim in _TIME_DIMS:
                return axis
        shape = grid.values.shape
        if self.time_axis is not None:
            return self.time_axis % 2
        if len(named := [axis for axis, dim in enumerate(grid.dims) if dim in _REGION_DIMS]) == 1:
            return None if "region2" in grid.dims else 1 - named[0]
        if shape[0] == shape[1]:
            return None
        if count is None:
            return int(grid.names[0] is not None or grid.names[1] is None)
        return int(shape[1] != count)

    def names_in(self, grid: Grid, count: int) -> Names:
        """The names that one subject's data give to `count` regions."""
        axis = self.time_axis_of(grid, count)
        names = grid.names[0] or grid.names[1] if axis is None else grid.names[1 - axis]
        return names if names and len(names) == count else None

    def of_subject(self, grid: Grid, regions: Regions) -> Any:
        """One matrix; lazy if the data are."""
        axis = self.time_axis_of(grid, regions.count)
        if self.function == "correlation" or (self.function == "auto" and axis is None):
            owner = grid.owner.replace(FUNCTION, "correlation matrix")
            grid = Grid(grid.values, owner, grid.names)
            values, work = regions.square(grid), self._from_matrix
        else:
            owner = grid.owner.replace(FUNCTION, "series")
            require(
                axis is not None,
                f"Either axis could be time in {owner}, which is {grid.size}. Set time_axis "
                "(--time-axis) to 0 for rows or 1 for columns.",
            )
            rows = grid.transposed() if axis == 0 else grid
            require(
                len(rows.values) == regions.count,
                f"Expected {regions.count} regions, but {owner} is {grid.size}"
                + ("." if self.time_axis is None else f" with time along axis {axis}.")
                + " Use one atlas for all subjects, with no other rows or columns.",
            )
            values, work = rows.values[regions.places(rows.names[0], owner)], self._from_series
        if not isinstance(values, da.Array):
            return work(regions, owner, values)
        shape, like = (len(values), len(values)), np.empty((0, 0))
        whole = values.rechunk(-1).astype(float)
        return whole.map_blocks(partial(work, regions, owner), chunks=shape, meta=like)

    def _from_series(self, regions: Regions, owner: str, series: Array, /) -> Array:
        # Time points that all regions lack pad a shorter series, or were censored.
        present = ~np.isnan(series).all(axis=0)
        count, length = len(series), int(present.sum())
        require(length >= 3, f"There are only {length} time points in {owner}. Leave it out.")
        if (missing := ~np.isfinite(series) & present).any():
            region, time = np.argwhere(missing)[0]
            raise InputError(
                f"In {owner}, {regions.label(region)} is {series[region, time]} at time point "
                f"{time}. Remove such time points, or exclude the region."
            )
        deviations, means = centred(series[:, present])
        spans = abs(deviations).max(axis=1, keepdims=True)
        if (constant := spans <= 1e-14 * abs(means)).any():
            raise InputError(
                f"In {owner}, {regions.label(int(constant.argmax()))} is constant. Exclude that "
                "region, or leave the subject out."
            )
        deviations /= spans
        deviations /= deviations.std(axis=1, keepdims=True)
        remedy = "Set shrinkage to auto or ledoit_wolf."
        if self.shrinkage is None:
            require(
                length > count,
                f"There are {length} time points for {count} regions in {owner}, so its "
                f"correlation matrix is singular. {remedy}",
            )
        if self.shrinkage in (None, "auto") and length > count:
            matrix = unit_diagonal(deviations @ deviations.T)
            if self.shrinkage is None:
                return _regular(matrix, regions, owner, remedy)
            if _least_eigenvalue(matrix) > _ALL_BUT_SINGULAR:
                return matrix
        method = "oas" if self.shrinkage == "oas" else "ledoit_wolf"
        matrix = unit_diagonal(Covariance(method).transform(deviations))
        return _regular(matrix, regions, owner, "Set shrinkage to oas.")

    def _from_matrix(self, regions: Regions, owner: str, matrix: Array, /) -> Array:
        diagonal, is_diagonal = matrix.diagonal(), np.eye(len(matrix), dtype=bool)
        fisher = "If these are Fisher's z, take their tanh."
        require(
            not (diagonal[0] > 1.5 and (diagonal == diagonal[0]).all()),
            f"The diagonal of {owner} is {diagonal[0]:g} throughout. {fisher}",
        )
        if not (abs(diagonal) > 1e-9 * np.nan_to_num(abs(matrix), posinf=0).max()).any():
            diagonal = np.ones(len(matrix))
        matrix = mirrored(np.where(is_diagonal, diagonal, matrix))
        remedy = "A constant region has no correlations: exclude it, or leave the subject out."
        regions.refuse(~np.isfinite(matrix), matrix, owner, remedy)
        scales = np.sqrt(abs(np.outer(diagonal, diagonal)))
        regions.refuse(
            abs(matrix - matrix.T) > _ROUNDING * scales,
            matrix,
            owner,
            "The matrix is not symmetric there. If it is a series, set time_axis (--time-axis).",
        )
        if (empty := diagonal <= 0).any():
            region = regions.label(int(empty.argmax()))
            raise InputError(f"In {owner}, {region} has no positive variance. {remedy}")
        remedy = f"That is no correlation. {fisher}"
        regions.refuse(abs(matrix) > (1 + _ROUNDING) * scales, matrix, owner, remedy)
        matrix = lifted(unit_diagonal((matrix + matrix.T) / 2), self.floor)
        return _regular(matrix, regions, owner, "Raise the floor.")


def unit_diagonal(covariances: Array) -> Array:
    """The correlations of covariance matrices (..., p, p)."""
    scales = np.sqrt(np.einsum("...ii->...i", covariances))
    result: Array = covariances / (scales[..., :, None] * scales[..., None, :])
    np.einsum("...ii->...i", result)[:] = 1
    return result


def lifted(matrix: Array, floor: float) -> Array:
    """A correlation matrix, shrunk towards the identity until no eigenvalue is below `floor`."""
    if (least := _least_eigenvalue(matrix)) >= floor:
        return matrix
    result = matrix * ((1 - floor) / (1 - least))
    np.fill_diagonal(result, 1)
    return result


def _least_eigenvalue(matrix: Array) -> float:
    return float(scipy.linalg.eigvalsh(matrix, subset_by_index=(0, 0))[0])


def _regular(matrix: Array, regions: Regions, owner: str, remedy: str) -> Array:
    values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(0, 0))
    region = regions.label(int(abs(vectors).argmax()))
    require(
        values[0] > _SINGULAR,
        f"In {owner}, {region} is a combination of others, so the matrix is singular. {remedy}",
    )
    return matrix


def correlations(
    series: Any,
    *,
    function: str = "auto",
    time_axis: int | None = None,
    shrinkage: str | None = "auto",
    floor: float = 0.05,
) -> AnyArray:
    """The positive definite correlation matrix (region, region) of each subject, in memory.

    Parameters
    ----------
    series
        Per subject, a series (region, time) of any length, or a correlation or covariance matrix:
        in one array, a list, or a mapping by name. A matrix may lack its diagonal or one triangle.
        Time points that are NaN in all regions are left out.
    function
        ``"series"`` or ``"correlation"``. ``"auto"`` takes square arrays for matrices, unless time
        is named as a dimension or by `time_axis`.
    time_axis
        0 for series (time, region), as from nilearn. Dimension names go first. Estimators, which
        know the number of regions, need it only for square series.
    shrinkage
        Of standardised series: ``"ledoit_wolf"``, ``"oas"`` or None. ``"auto"`` is Ledoit–Wolf for
        the subjects whose sample matrix has an eigenvalue below 10⁻⁴, as with no more time points
        than regions.
    floor
        A given matrix C is replaced by (1 − a)C + aI, with the least a that leaves no eigenvalue
        below this.
    """
    correlator = Correlator(function, time_axis, shrinkage, floor)
    subjects = Subjects.of(series, FUNCTION)
    first = subjects[0]
    count = first.values.shape[int(correlator.time_axis_of(first, None) == 0)]
    regions = Regions.of(count, correlator.names_in(first, count))
    return subjects.wrap(correlator(subjects, regions), regions)
