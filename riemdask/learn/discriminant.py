"""Classifiers of vectors that fit from sums."""

import copy
import functools
import operator
from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.linalg
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.engine.frame import Frame
from riemdask.engine.reduction import Sample, uniform
from riemdask.errors import require
from riemdask.features.bands import flag_missing
from riemdask.features.covariance import oas_shrinkage
from riemdask.geometry.moments import Moments
from riemdask.learn.base import Classifier, ClassWeight, OnVectors, require_members
from riemdask.stats.screening import encode, usable
from riemdask.status import Status, Tally

MAX_FEATURES = 12_000
_FOLDS, _ALL = 3, -1
_SAMPLE = 4096


class Discriminant(OnVectors, Classifier):
    """Scores that are affine in some features of the vectors, calibrated on held-out groups.

    The first pass draws samples, from which the features are prepared. The second sums the moments
    of [features, one-hot labels], for the model and for a copy that leaves out each fold.
    """

    random_state: int = 0

    @abstractmethod
    def _features(self, vectors: Array) -> Array:
        """From standardised vectors."""

    @abstractmethod
    def _solve(self, moments: Moments, n_features: int) -> tuple[Array, Array]:
        """The coefficients (feature, class) and the intercepts."""

    @abstractmethod
    def _check(self) -> None:
        """Raise if a setting is wrong."""

    def _sample_size(self) -> int:
        return _SAMPLE

    def _prepare(self, sample: Block) -> None:
        """Learn what `_features` needs, from items drawn with probability ∝ (class count)^−½."""

    def _learn_from(self, held_out: Block) -> None:
        """Learn from the columns that `_raw_scores` gave to held-out items."""

    def frame(self, X: Any) -> Frame:
        self._check()
        return super().frame(X)

    def fit(self, X: AnyArray, y: Any, sample_weight: Any = None) -> Self:
        """Fit in two passes. Items with the same `group` coordinate are held out together."""
        frame = self.frame(X)
        require(
            frame.width <= MAX_FEATURES,
            f"{frame.width:,} features are past the limit of {MAX_FEATURES:,}. Use fewer channels.",
        )
        classes, codes, weights = self._weighted_targets(frame, y, sample_weight)
        odds = np.maximum(np.bincount(codes.ravel(), weights.ravel() > 0), 1) ** -0.5
        items = frame.collect(label=codes, weight=weights, fold=self._folds(frame))

        model = copy.copy(self)  # A fit that fails leaves this estimator as it was.
        with items.map(flag_missing).kept() as kept:
            tally, spread, even, tilted = kept.reduce(partial(model._survey, odds))
            tally.leave_out_bad()
            require(spread.scatter.any(), "All training vectors are the same.")
            model.classes_, model.mean_ = classes, spread.mean
            model.scale_ = float(np.sqrt(spread.covariance.sum()))
            drawn = tilted.block
            folds = np.unique(drawn.columns["fold"]).tolist()
            heads = {fold: copy.copy(model) for fold in folds if len(folds) > 1} | {_ALL: model}
            for fold, head in heads.items():
                head._prepare(drawn[drawn.columns["fold"] != fold])
            moments = kept.reduce(partial(model._moments_without, heads))
        shares = {fold: sums.mean[-len(classes) :] for fold, sums in moments.items()}
        require_members(classes, shares[_ALL])
        for fold, head in heads.items():
            n_features = len(moments[fold].mean) - len(classes)
            head.coef_, head.intercept_ = head._solve(moments[fold], n_features)
        # A class that a copy has never seen says nothing of how far its scores can be trusted.
        held_out = [
            heads[fold]._scores(part[shares[fold][part.columns["label"]] > 0])
            for fold, part in even.block.split("fold")
            if fold in heads
        ]
        model.sharpness_ = 1.0
        if sum(map(len, held_out)):
            model.sharpness_ = _sharpness(scored := functools.reduce(operator.add, held_out))
            model._learn_from(scored)
        model._learn_channels(frame)
        self.__dict__.update(vars(model))
        return self

    def log_odds(self, block: Block) -> Block:
        scored = self._scores(block)
        return scored.holding(self.sharpness_ * scored.values)

    def decision_function(self, X: AnyArray) -> AnyArray:
        """The scores before calibration, (..., class); for two classes, their difference (...)."""
        scores = self._per_class(X, copy.copy(self)._scores)
        return scores[..., 1] - scores[..., 0] if len(self.classes_) == 2 else scores

    def _scores(self, block: Block) -> Block:
        with np.errstate(invalid="ignore"):
            scores, columns = self._raw_scores(block)
        block = replace(block, columns={**block.columns, **columns})
        return block.flag(~np.isfinite(scores[:, 0]), Status.NO_DATA).holding(scores)

    def _raw_scores(self, block: Block) -> tuple[Array, dict[str, Any]]:
        """The scores, and any other columns that they yield."""
        return self._features(self._standard(block)) @ self.coef_ + self.intercept_, {}

    def _one_hot(self, block: Block) -> Array:
        members: Array = block.columns["label"][:, None] == np.arange(len(self.classes_))
        return members

    def _standard(self, block: Block) -> Array:
        vectors: Array = block.values - self.mean_
        vectors /= self.scale_
        return vectors

    def _folds(self, frame: Frame) -> Array:
        count = int(np.prod(frame.shape))
        groups = np.arange(count).reshape(frame.shape)
        if "group" in frame.coords:
            names, codes = encode(frame.per_item("group", "groups"), "groups")
            if len(names) >= _FOLDS:
                groups, count = codes, len(names)
        folds: Array = np.argsort(uniform(np.arange(count), self.random_state)) % _FOLDS
        return folds[groups]

    def _survey(self, odds: Array, block: Block) -> tuple[Tally, Moments, Sample, Sample]:
        good = usable(block)
        return (
            block.tally(),
            Moments.of(good.values, good.weights, diagonal=True),
            Sample.draw(good, _SAMPLE, self.random_state + 1),
            Sample.draw(good, self._sample_size(), self.random_state, odds[good.columns["label"]]),
        )

    def _moments(self, good: Block) -> Moments:
        joint = np.hstack([self._features(self._standard(good)), self._one_hot(good)])
        return Moments.of(joint, good.weights)

    def _moments_without(self, heads: dict[int, Self], block: Block) -> dict[int, Moments]:
        good = usable(block)
        return {n: head._moments(good[good.columns["fold"] != n]) for n, head in heads.items()}


def _sharpness(scored: Block) -> float:
    """The factor on the scores of held-out items that gives them the best log loss."""
    rows, labels = np.arange(len(scored)), scored.columns["label"]
    rivals = scored.values.copy()
    rivals[rows, labels] = -np.inf
    margin = np.median(abs(scored.values[rows, labels] - rivals.max(axis=1)))

    def loss(log_factor: float) -> float:
        logs = log_softmax(np.exp(log_factor) * scored.values, axis=1)[rows, labels]
        # One imagined error of typical margin keeps a faultless sample from giving certainty.
        error = np.logaddexp(0, np.exp(log_factor) * margin) * scored.weights.mean()
        return float(error - scored.weights @ logs)

    return float(np.exp(minimize_scalar(loss, bounds=(-20, 8), options={"xatol": 1e-6}).x))


class LinearDiscriminant(Discriminant):
    """Fisher's linear discriminant of vectors (..., feature), with a shrunk covariance.

    With class means μ_k, class shares π_k and the pooled covariance shrunk to
    Σ = (1 − ρ) S + ρ (tr S / d) I, the score of class k is xᵀΣ⁻¹μ_k − μ_kᵀΣ⁻¹μ_k / 2 + log π_k.
    Probabilities are a softmax of the scores, at a temperature fitted on held-out groups.

    Parameters
    ----------
    shrinkage
        ρ in (0, 1], or ``"oas"`` to estimate it (Chen, Wiesel, Eldar and Hero 2010).
    class_weight
        ``"balanced"``, or weights by class.
    """

    def __init__(self, shrinkage: float | str = "oas", *, class_weight: ClassWeight = None) -> None:
        self.shrinkage = shrinkage
        self.class_weight = class_weight

    def _check(self) -> None:
        number = not isinstance(self.shrinkage, str) and 0 < self.shrinkage <= 1
        require(number or self.shrinkage == "oas", "shrinkage must be 'oas' or in (0, 1].")

    def _features(self, vectors: Array) -> Array:
        return vectors

    def _moments_without(self, heads: dict[int, Self], block: Block) -> dict[int, Moments]:
        """All copies have the same features, so each fold is summed only once."""
        parts = {fold: self._moments(part) for fold, part in usable(block).split("fold")}
        nothing = self._moments(block[:0])
        return {n: sum((parts[fold] for fold in parts if fold != n), nothing) for n in heads}

    def _solve(self, moments: Moments, n_features: int) -> tuple[Array, Array]:
        covariance, centre = moments.covariance, moments.mean[:n_features]
        shares = np.maximum(moments.mean[n_features:], 1e-300)
        offsets = covariance[:n_features, n_features:] / shares
        within = covariance[:n_features, :n_features] - (offsets * shares) @ offsets.T
        trace = max(within.trace(), 1e-12)  # The total variance is 1.
        shrinkage = self.shrinkage
        if isinstance(shrinkage, str):
            concentration = np.vdot(within, within) / trace**2
            shrinkage = float(oas_shrinkage(moments.weight, n_features, concentration))
        within *= 1 - shrinkage
        within[np.diag_indices(n_features)] += shrinkage * trace / n_features
        coef = scipy.linalg.cho_solve(scipy.linalg.cho_factor(within), offsets)
        return coef, np.log(shares) - centre @ coef - np.vecdot(offsets.T, coef.T) / 2
