"""Predict a subject's functional connectivity from the structural one."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from riemdask.arrays import AnyArray, Array
from riemdask.connectivity.correlation import FUNCTION, Correlator, lifted, unit_diagonal
from riemdask.connectivity.graphical import constrained_precisions
from riemdask.connectivity.interaction import Interactions
from riemdask.connectivity.lasso import FEWEST_SAMPLES, LassoBank
from riemdask.connectivity.scores import prediction_scores
from riemdask.connectivity.structure import (
    STRUCTURE,
    find_support,
    regions_of,
    structural_weights,
    weights_of,
)
from riemdask.connectivity.subjects import Names, Regions, Subjects, subject_label
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.errors import require, warn
from riemdask.kernels import spectral, triangular

_LARGEST_CONDITION = 1e12
_OTHER_UNIT = 10


@dataclass(frozen=True)
class Study:
    """Checked data in memory: structural weights and correlations (subject, region, region)."""

    weights: Array
    matrices: Array
    subjects: Names
    regions: Regions

    def labels(self, members: Array) -> list[str]:
        return [subject_label(self.subjects, n) for n in members]


class StructureToFunction(BaseEstimator):
    """Predict correlation matrices from structural ones, after Deligianni et al. (2011, 2013).

    The connections that the training subjects share are the support of a `GraphicalModel` of each.
    A `LassoBank` predicts the coefficients of its `Interactions` from the structural weights.
    Whatever it predicts, the matrix that they give is positive definite.

    Parameters
    ----------
    support, level, threshold
        The test of `structural_support`, ``"uncorrected"`` or ``"bonferroni"``; or a mask.
    features
        The weights on the ``"support"``, or those of ``"all"`` pairs.
    ratio
        The penalty, as in `LassoBank`.
    constrain
        Make each predicted precision zero off the support, on the fill too.
    exclude
        Regions to leave out of all data and results, by name or by place.
    function, time_axis, shrinkage, floor
        As in `correlations`.

    Attributes
    ----------
    regions_
        The names of the input's regions, or None. Later input is matched to them.
    support_, interactions_, lasso_
        The mask, its `Interactions` and the fitted `LassoBank`.
    connections_
        (feature, 2): the two regions of each of the Lasso's features.
    mean_
        The mean of the training correlation matrices: the prediction to beat.
    """

    def __init__(
        self,
        support: Any = "uncorrected",
        *,
        level: float = 0.05,
        threshold: float = 0.0,
        features: str = "support",
        ratio: float | str = "shared",
        constrain: bool = False,
        exclude: Sequence[str | int] | None = None,
        function: str = "auto",
        time_axis: int | None = None,
        shrinkage: str | None = "auto",
        floor: float = 0.05,
    ) -> None:
        self.support = support
        self.level = level
        self.threshold = threshold
        self.features = features
        self.ratio = ratio
        self.constrain = constrain
        self.exclude = exclude
        self.function = function
        self.time_axis = time_axis
        self.shrinkage = shrinkage
        self.floor = floor

    def fit(self, structure: Any, series: Any, *, regions: Sequence[str] | None = None) -> Self:
        """Learn from each subject's structural matrix, and series or correlation matrix.

        Either is one array with the subjects first, a list, or a mapping by name. Subjects and
        regions are matched by name where both sides have names. `regions` names those of plain
        arrays.
        """
        return self.fit_study(self.study(structure, series, regions, FEWEST_SAMPLES, "Fitting"))

    def fit_study(self, study: Study) -> Self:
        """`fit`, on checked data."""
        everyone = np.arange(len(study.weights))
        support = self.support_of(study, everyone)
        self.fit_targets(study, everyone, support, self.targets(study, everyone, support))
        if not self.lasso_.weights_.size:
            warn(
                "The Lasso kept no connection, so the prediction ignores a subject's own "
                "structure. It is the same for everyone."
            )
        return self

    def predict(self, structure: Any) -> AnyArray:
        """Correlation matrices (subject, region, region2); lazy for one Dask array."""
        check_is_fitted(self)
        subjects, regions = Subjects.of(structure, STRUCTURE), self._regions
        if (stack := subjects.lazy) is not None:
            rows, columns = regions.square_places(subjects[0])
            weights = stack[:, rows][:, :, columns]
        else:
            weights = structural_weights(subjects, regions)
        # A copy, so that a lazy result does not change when this estimator is fitted again.
        step = partial(copy.copy(self)._predict_block, subjects.names)
        return subjects.wrap(Collection.of(weights, 1).map(step).result(None)[0], regions)

    def score(self, structure: Any, series: Any) -> float:
        """Minus the mean ``relative`` error of `prediction_scores`."""
        predicted = np.asarray(self.predict(structure))
        functions = Subjects.of(series, FUNCTION).paired_with(Subjects.of(structure, STRUCTURE))
        observed = self._correlator(functions, self._regions)
        return -float(prediction_scores(predicted, observed)["relative"].mean())

    @property
    def interactions_(self) -> Interactions:
        return Interactions(self.support_)

    def study(self, structure: Any, series: Any, names: Any, fewest: int, purpose: str) -> Study:
        """Check the settings and the data, of which `purpose` needs the `fewest` subjects."""
        require(self.features in ("support", "all"), "features must be 'support' or 'all'.")
        LassoBank(self.ratio).check_settings()
        correlator, subjects = self._correlator, Subjects.of(structure, STRUCTURE)
        functions = Subjects.of(series, FUNCTION).paired_with(subjects)
        subjects = subjects.paired_with(functions)
        have = f" ({', '.join(subjects.names)})" if subjects.names else ""
        require(
            subjects.count >= fewest,
            f"{purpose} needs at least {fewest} subjects, not {subjects.count}{have}. Add more.",
        )
        own = regions_of(first := subjects[0], names)
        names = own.names or correlator.names_in(functions[0], own.count)
        regions = regions_of(first, names, self.exclude)
        weights = structural_weights(subjects, regions)
        return Study(weights, correlator(functions, regions), subjects.names, regions)

    def support_of(self, study: Study, members: Array) -> Array:
        settings = self.support, self.level, self.threshold
        return find_support(study.weights[members], study.regions, *settings)

    def connections_of(self, support: Array) -> Array:
        """The two regions of each feature."""
        return np.argwhere(np.triu(support | (self.features == "all"), 1))

    def targets(self, study: Study, members: Array, support: Array) -> Array:
        """The coefficients (member, coefficient) of these subjects."""
        precisions = constrained_precisions(study.matrices[members], support, study.labels(members))
        return Interactions(support).coefficients(precisions)

    def fit_targets(self, study: Study, members: Array, support: Array, targets: Array) -> Self:
        """Learn `targets` from the structure of the `members`."""
        connections = self.connections_of(support)
        self.lasso_ = LassoBank(self.ratio).fit(study.weights[:, *connections.T][members], targets)
        self.support_, self.connections_ = support, connections
        self.regions_, self.n_regions_ = study.regions.names, study.regions.count
        self.mean_ = study.matrices[members].mean(axis=0)
        strengths = study.weights.sum(axis=(1, 2))[members]
        self.strengths_ = np.array([strengths.min(), strengths.max()])
        return self

    def predict_weights(self, weights: Array, subjects: list[str]) -> Array:
        """`predict`, for checked weights in memory."""
        return self.reconstruct(self.lasso_.predict(weights[:, *self.connections_.T]), subjects)

    def reconstruct(self, coefficients: Array, subjects: list[str]) -> Array:
        """The correlation matrices of predicted coefficients."""
        matrices = self.interactions_.correlations(coefficients)
        spectra = spectral.eigenvalues(matrices)
        floors = spectra.max(axis=1) / _LARGEST_CONDITION
        for n in np.flatnonzero(spectra.min(axis=1) < floors):
            matrices[n] = lifted(matrices[n], floors[n])
            warn(
                f"The prediction for {subjects[n]} is all but singular, and was shrunk to a "
                f"condition number of {_LARGEST_CONDITION:g}. Its structure may lie far from that "
                "of the training subjects."
            )
        if not self.constrain:
            return matrices
        precisions = constrained_precisions(matrices, self.support_, subjects, in_task=True)
        return unit_diagonal(triangular.inverses(precisions))

    def _predict_block(self, names: Names, block: Block) -> Block:
        subjects, regions = [subject_label(names, n) for n in block.index], self._regions
        weights = np.array(block.values, float)
        for matrix, subject in zip(weights, subjects, strict=True):
            matrix[:] = weights_of(matrix, regions, f"the {STRUCTURE} of {subject}")
        (least, most), strengths = self.strengths_, weights.sum(axis=(1, 2))
        if (odd := (strengths < least / _OTHER_UNIT) | (strengths > most * _OTHER_UNIT)).any():
            warn(
                f"The weights of {subjects[odd.argmax()]} sum to {strengths[odd][0]:.3g}, but "
                f"those of the training subjects to between {least:.3g} and {most:.3g}. If they "
                "have another unit, the prediction is wrong."
            )
        return block.holding(self.predict_weights(weights, subjects))

    @property
    def _correlator(self) -> Correlator:
        return Correlator(self.function, self.time_axis, self.shrinkage, self.floor)

    @property
    def _regions(self) -> Regions:
        return Regions.of(self.n_regions_, self.regions_, self.exclude)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.target_tags.required = True
        return tags
