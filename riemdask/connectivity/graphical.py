"""The Gaussian graphical model on a known graph."""

from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from riemdask.arrays import AnyArray, Array
from riemdask.connectivity.correlation import FUNCTION, Correlator, unit_diagonal
from riemdask.connectivity.spreading import rows_per_task, spread
from riemdask.connectivity.structure import mask_of, regions_of
from riemdask.connectivity.subjects import Grid, Names, Regions, Subjects, subject_label
from riemdask.engine.block import Block
from riemdask.engine.names import names_of
from riemdask.errors import InputError, require, warn
from riemdask.kernels import graphical, triangular
from riemdask.kernels.lanes import WIDTH

TOLERANCE, MAX_ITER = 1e-10, 1000

_USUAL_SWEEPS = 50


def constrained_precisions(
    matrices: Array,
    support: Array,
    subjects: list[str],
    tolerance: float = TOLERANCE,
    max_iter: int = MAX_ITER,
    *,
    in_task: bool = False,
) -> Array:
    """The most likely precision of each correlation matrix that is zero off the support.

    The subjects are spread over Dask, unless this runs `in_task` already.
    """
    work = _USUAL_SWEEPS * (support.sum(axis=0) ** 3 / 6 + support.size / 4).sum()
    fit = partial(_fit, support, float(tolerance), int(max_iter))
    size = rows_per_task(work, WIDTH)
    found = fit(matrices) if in_task else spread(fit, matrices, size, "graphical models")
    return _checked(found[:, 1:].reshape(matrices.shape), found[:, 0], subjects, tolerance)


def _fit(support: Array, tolerance: float, max_iter: int, matrices: Array) -> Array:
    """Rows (last change, *precision)."""
    precisions, changes = graphical.precisions(matrices, support, tolerance, max_iter)
    return np.column_stack([changes, precisions.reshape(len(matrices), support.size)])


def _checked(precisions: Array, changes: Array, subjects: list[str], tolerance: float) -> Array:
    """Tell of the subjects whose sweeps failed or did not converge."""
    remedy = "The correlations are close to singular: set shrinkage to ledoit_wolf, or raise floor."
    if not (valid := triangular.are_positive_definite(precisions)).all():
        raise InputError(f"Found no graphical model of {subjects[valid.argmin()]}. {remedy}")
    if late := np.count_nonzero(changes > tolerance):
        warn(
            f"{late} of {len(changes)} graphical models did not converge: that of "
            f"{subjects[changes.argmax()]} still changes by {changes.max():.2g}, against a "
            f"tolerance of {tolerance:g}. {remedy}",
            ConvergenceWarning,
        )
    return precisions


def partial_correlations(precisions: Array) -> Array:
    """−K_ij / √(K_ii K_jj), with a unit diagonal."""
    return 2 * np.eye(precisions.shape[-1]) - unit_diagonal(precisions)


class GraphicalModel(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Each subject's Gaussian model in which regions off a graph are independent, given the rest.

    For the correlation matrix C, the precision K maximises log det K − tr(CK) with K_ij = 0 off the
    support. Then K⁻¹ equals C on the support and on the diagonal (Dempster 1972).

    Parameters
    ----------
    support
        A mask (region, region), such as that of `structural_support`.
    function, time_axis, shrinkage, floor
        As in `correlations`, which describes the input.
    tolerance, max_iter
        A `ConvergenceWarning` tells if an entry of K⁻¹ still changes by more after so many sweeps.

    Attributes
    ----------
    precision_, covariance_, partial_correlation_
        K, K⁻¹ and −K_ij / √(K_ii K_jj) of the subjects of `fit`: (subject, region, region2).
    """

    def __init__(
        self,
        support: Any,
        *,
        function: str = "auto",
        time_axis: int | None = None,
        shrinkage: str | None = "auto",
        floor: float = 0.05,
        tolerance: float = TOLERANCE,
        max_iter: int = MAX_ITER,
    ) -> None:
        self.support = support
        self.function = function
        self.time_axis = time_axis
        self.shrinkage = shrinkage
        self.floor = floor
        self.tolerance = tolerance
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit each subject's series (region, time) or correlation matrix."""
        subjects = Subjects.of(X, FUNCTION)
        regions = self._regions(subjects[0], None)
        precisions = self._precisions(subjects, regions)
        self.precision_ = subjects.wrap(precisions, regions)
        self.covariance_ = subjects.wrap(triangular.inverses(precisions), regions)
        self.partial_correlation_ = subjects.wrap(partial_correlations(precisions), regions)
        return self

    def transform(self, X: Any) -> AnyArray:
        """The partial correlations; lazy for one Dask array.

        Each subject is estimated alone, so this needs no fit. After one, regions are matched to it.
        """
        subjects, fitted = Subjects.of(X, FUNCTION), getattr(self, "precision_", None)
        names = names_of(fitted, "region") if isinstance(fitted, xr.DataArray) else None
        regions = self._regions(subjects[0], names)
        if subjects.lazy is None:
            return subjects.wrap(partial_correlations(self._precisions(subjects, regions)), regions)
        step = partial(clone(self)._transform_block, subjects.names, regions)
        matrices = self._correlator.lazily(subjects, regions).map(step)
        return subjects.wrap(matrices.result(None)[0], regions)

    def fit_transform(self, X: Any, y: Any = None) -> AnyArray:
        """`fit`, and give the partial correlations (subject, region, region2)."""
        return self.fit(X).partial_correlation_.copy()

    @property
    def _correlator(self) -> Correlator:
        return Correlator(self.function, self.time_axis, self.shrinkage, self.floor)

    def _regions(self, first: Grid, names: Names) -> Regions:
        """Check the settings. Regions go by the support's names, or `names`, or the subject's."""
        require(min(self.tolerance, self.max_iter) > 0, "tolerance and max_iter must be positive.")
        own = regions_of(mask := Grid.of(self.support, "the support"))
        return regions_of(mask, own.names or names or self._correlator.names_in(first, own.count))

    def _precisions(self, subjects: Subjects, regions: Regions) -> Array:
        support = mask_of(self.support, regions)
        labels = [subject_label(subjects.names, n) for n in range(subjects.count)]
        matrices = self._correlator(subjects, regions)
        return constrained_precisions(matrices, support, labels, self.tolerance, self.max_iter)

    def _transform_block(self, names: Names, regions: Regions, block: Block) -> Block:
        support, matrices = mask_of(self.support, regions), block.values
        labels = [subject_label(names, n) for n in block.index]
        settings = self.tolerance, self.max_iter
        precisions = constrained_precisions(matrices, support, labels, *settings, in_task=True)
        return block.holding(partial_correlations(precisions))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array, tags.requires_fit = True, False
        return tags
