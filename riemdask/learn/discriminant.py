"""Classifiers of vectors that fit from sums: linear in the vectors, or in kernels of them."""

import copy
import functools
import operator
from abc import abstractmethod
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
from riemdask.features.base import require
from riemdask.features.covariance import oas_shrinkage
from riemdask.geometry.space import are_finite, squared_norms
from riemdask.learn.base import Classifier, ClassWeight
from riemdask.stats.moments import Moments
from riemdask.stats.screening import encode, usable
from riemdask.status import Status, Tally

MAX_FEATURES = 12_000
_FOLDS = 3
_CALIBRATION_SAMPLE = 4096


class _Discriminant(Classifier):
    """Scores that are affine in some features of the vectors, calibrated on held-out groups.

    The second pass sums the moments of [features, one-hot labels] per fold. Their total gives the
    model; the totals of all folds but one give held-out scores, at no further pass.
    """

    random_state: int = 0

    @abstractmethod
    def _features(self, vectors: Array) -> Array:
        """From standardised vectors."""

    @abstractmethod
    def _solve(self, moments: Moments, n_features: int) -> tuple[Array, Array]:
        """The coefficients (feature, class) and the intercepts."""

    def _draw(self, odds: Array, block: Block) -> tuple[Sample, ...]:
        """The samples that the first pass draws: one to calibrate on, then any for `_prepare`."""
        return (Sample.draw(block, _CALIBRATION_SAMPLE, self.random_state + 1),)

    def _prepare(self, *samples: Sample) -> None:
        """Learn what `_features` needs."""

    @property
    def item_dims(self) -> tuple[str, ...]:
        return ("feature",)

    def frame(self, X: Any) -> Frame:
        frame = super().frame(X)
        matrices = frame.labelled is not None and "channel2" in frame.labelled.dims
        require(
            frame.values.dtype.kind != "c" and not matrices,
            f"{type(self).__name__} takes real vectors. Put TangentSpace before it.",
        )
        return frame

    def fit(self, X: AnyArray, y: Any, sample_weight: Any = None) -> Self:
        """Fit in two passes. Items with the same `group` coordinate are held out together."""
        frame = self.frame(X)
        require(
            frame.width <= MAX_FEATURES,
            f"{frame.width:,} features are past the limit of {MAX_FEATURES:,}. Use fewer channels.",
        )
        classes, codes, weights = self._targets(frame, y, sample_weight)
        totals = np.bincount(codes.ravel(), None if weights is None else weights.ravel())
        weights = self._class_weights(classes, totals)[codes] * (1 if weights is None else weights)
        odds = np.maximum(np.bincount(codes.ravel(), weights.ravel() > 0), 1) ** -0.5
        items = frame.collect(label=codes, weight=weights, fold=self._folds(frame))

        model = copy.copy(self)  # A fit that fails leaves this estimator as it was.
        with items.map(_flag_missing).kept() as kept:
            tally, spread, samples = kept.reduce(partial(model._survey, odds))
            tally.require_some()
            tally.warn("are left out")
            require(spread.scatter.any(), "All training vectors are the same.")
            model.classes_, model.mean_ = classes, spread.mean
            model.scale_ = float(np.sqrt(spread.covariance.sum()))
            model._prepare(*samples[1:])
            folds = kept.reduce(model._fold_moments)
        total = functools.reduce(operator.add, folds.values())
        n_features = len(total.mean) - len(classes)
        for name, share in zip(classes.tolist(), total.mean[n_features:], strict=True):
            require(share > 0, f"The class {name!r} has no usable item. Drop it, or add items.")
        model.coef_, model.intercept_ = model._solve(total, n_features)
        model.sharpness_ = model._calibrate(folds, samples[0].block, n_features)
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
            scores = self._features(self._standard(block)) @ self.coef_ + self.intercept_
        return block.flag(~np.isfinite(scores[:, 0]), Status.NO_DATA).holding(scores)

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

    def _survey(self, odds: Array, block: Block) -> tuple[Tally, Moments, tuple[Sample, ...]]:
        good = usable(block)
        spread = Moments.of(good.values, good.weights, diagonal=True)
        return block.tally(), spread, self._draw(odds, good)

    def _fold_moments(self, block: Block) -> dict[int, Moments]:
        moments = {}
        for fold, part in usable(block).split("fold"):
            one_hot = part.columns["label"][:, None] == np.arange(len(self.classes_))
            joint = np.hstack([self._features(self._standard(part)), one_hot])
            moments[fold] = Moments.of(joint, part.weights)
        return moments

    def _calibrate(self, folds: dict[int, Moments], sample: Block, n_features: int) -> float:
        """The factor on the scores that gives held-out items the best log loss."""
        held_out = []
        for fold, part in sample.split("fold") if len(folds) > 1 else ():
            rest = functools.reduce(operator.add, (m for f, m in folds.items() if f != fold))
            coef, intercept = self._solve(rest, n_features)
            part = part[rest.mean[n_features + part.columns["label"]] > 0]
            held_out.append(part.holding(self._features(self._standard(part)) @ coef + intercept))
        if not sum(map(len, held_out)):
            return 1.0
        scored = functools.reduce(operator.add, held_out)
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


class LinearDiscriminant(_Discriminant):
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

    def _prepare(self, *samples: Sample) -> None:
        number = not isinstance(self.shrinkage, str) and 0 < self.shrinkage <= 1
        require(number or self.shrinkage == "oas", "shrinkage must be 'oas' or in (0, 1].")

    def _features(self, vectors: Array) -> Array:
        return vectors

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


class KernelDiscriminant(_Discriminant):
    """Ridge on vectors (..., feature) and on their Gaussian kernels with landmarks.

    With z the centred vectors scaled to a total variance of 1, and Y the one-hot labels::

        f = [exp(−‖z − L_j‖² / 2), z], centred
        A = (FᵀF + alpha · blockdiag(K_LL + 1e-6 I, 4 I))⁻¹ FᵀY
        scores = f A + class shares

    The landmarks L are training vectors, drawn with probability ∝ (class count)^−½: the Nyström
    method of Williams and Seeger (2001). Probabilities are a softmax of the scores, at a
    temperature fitted on held-out groups.

    Parameters
    ----------
    n_landmarks
        The most landmarks.
    alpha
        The ridge penalty.
    class_weight
        ``"balanced"``, or weights by class.
    random_state
        The seed of the draws, which do not depend on the chunks.
    """

    def __init__(
        self,
        n_landmarks: int = 256,
        *,
        alpha: float = 0.1,
        class_weight: ClassWeight = None,
        random_state: int = 0,
    ) -> None:
        self.n_landmarks = n_landmarks
        self.alpha = alpha
        self.class_weight = class_weight
        self.random_state = random_state

    def frame(self, X: Any) -> Frame:
        require(
            1 <= self.n_landmarks <= MAX_FEATURES and self.alpha > 0,
            f"n_landmarks must be from 1 to {MAX_FEATURES:,}, and alpha positive.",
        )
        require(isinstance(self.random_state, int | np.integer), "random_state must be an integer.")
        return super().frame(X)

    def _draw(self, odds: Array, block: Block) -> tuple[Sample, ...]:
        chances = odds[block.columns["label"]]
        landmarks = Sample.draw(block, self.n_landmarks, self.random_state, chances)
        return (*super()._draw(odds, block), landmarks)

    def _prepare(self, *samples: Sample) -> None:
        self.landmarks_ = self._standard(samples[0].block)

    def _features(self, vectors: Array) -> Array:
        count = len(self.landmarks_)
        features = np.empty((len(vectors), count + vectors.shape[1]))
        kernels = np.matmul(vectors, self.landmarks_.T, out=features[:, :count])
        kernels -= squared_norms(vectors)[:, None] / 2
        kernels -= squared_norms(self.landmarks_) / 2
        np.exp(kernels, out=kernels)
        features[:, count:] = vectors
        return features

    def _solve(self, moments: Moments, n_features: int) -> tuple[Array, Array]:
        count = len(self.landmarks_)
        among = self._features(self.landmarks_)[:, :count] + 1e-6 * np.eye(count)
        penalty = scipy.linalg.block_diag(among, 4 * np.eye(n_features - count))
        gram = moments.scatter[:n_features, :n_features] + self.alpha * penalty
        targets = moments.scatter[:n_features, n_features:]
        coef = scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram), targets)
        return coef, moments.mean[n_features:] - moments.mean[:n_features] @ coef


def _flag_missing(block: Block) -> Block:
    return block.flag(~are_finite(block.values), Status.NO_DATA)
