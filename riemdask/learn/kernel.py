"""A kernel classifier of vectors that learns its own metric."""

import copy
from typing import Any

import numpy as np
import scipy.linalg
from sklearn.utils.extmath import randomized_svd

from riemdask.arrays import Array
from riemdask.engine.block import Block
from riemdask.errors import require
from riemdask.geometry.moments import Moments
from riemdask.geometry.space import squared_norms
from riemdask.learn.base import UNFAMILIAR, ClassWeight, best_of
from riemdask.learn.discriminant import MAX_FEATURES, Discriminant

_AXES, _LEARNT_SHARE = 96, 0.7
_PILOT_LANDMARKS, _GRADIENTS = 256, 1024
_LINEAR_PENALTY = 4.0
_FAMILIAR_SHARE = 0.99
_ROUNDING = 1e-4  # Far above that of single precision, relative to the coefficients.
_ROWS = 192  # Their kernels stay in the cache.


class KernelDiscriminant(Discriminant):
    """Ridge on vectors (..., feature) and on their Gaussian kernels with landmarks.

    With z the centred vectors scaled to a total variance of 1, and Y the one-hot labels::

        f = [exp(−‖zW − L_j‖² / 2), z], centred
        A = (FᵀF + penalty · blockdiag(K_LL + 1e-6 I, 4 I))⁻¹ FᵀY
        scores = f A + class shares

    The landmarks L are training vectors, drawn with probability ∝ (class count)^−½: the Nyström
    method of Williams and Seeger (2001). W takes the first 96 principal axes, and stretches those
    along which the scores of a pilot fit change most (Radhakrishnan, Beaglehole, Pandit and Belkin
    2024). Probabilities are a softmax of the scores, at a temperature fitted on held-out groups.

    In a map, a pixel is `unfamiliar` if it is farther from every landmark than 99% of the held-out
    training items were.

    Parameters
    ----------
    n_landmarks
        The most landmarks.
    penalty
        The weight of the ridge.
    class_weight
        ``"balanced"``, or weights by class.
    random_state
        The seed of the draws, which do not depend on the chunks.
    """

    projection_: Array
    reach_: float | None
    _single = False

    def __init__(
        self,
        n_landmarks: int = 512,
        *,
        penalty: float = 0.1,
        class_weight: ClassWeight = None,
        random_state: int = 0,
    ) -> None:
        self.n_landmarks = n_landmarks
        self.penalty = penalty
        self.class_weight = class_weight
        self.random_state = random_state

    @property
    def knows_unfamiliar(self) -> bool:
        return self.reach_ is not None

    def _check(self) -> None:
        require(
            1 <= self.n_landmarks <= MAX_FEATURES and self.penalty > 0,
            f"n_landmarks must be from 1 to {MAX_FEATURES:,}, and penalty positive.",
        )
        require(isinstance(self.random_state, int | np.integer), "random_state must be an integer.")

    def _sample_size(self) -> int:
        return max(super()._sample_size(), 2 * self.n_landmarks)

    def _prepare(self, sample: Block) -> None:
        z, self.reach_ = self._standard(sample), None
        axes = _principal_axes(z)
        scores = z @ axes
        self.projection_ = np.eye(axes.shape[1]) * 2**0.5
        self.landmarks_ = scores[: min(self.n_landmarks, _PILOT_LANDMARKS)] @ self.projection_
        self.projection_ = axes @ self._stretch(scores, sample) * 2**0.5
        self.landmarks_ = z[: self.n_landmarks] @ self.projection_

    def _stretch(self, x: Array, sample: Block) -> Array:
        """A map of x that keeps its variance, by the root of the pilot's mean squared gradient."""
        features, count = self._features(x), len(self.landmarks_)
        joint = np.hstack([features, self._one_hot(sample)])
        coef = self._solve(Moments.of(joint, sample.weights), features.shape[1])[0]
        kernels, squares = features[:_GRADIENTS, :count], np.zeros((x.shape[1],) * 2)
        for own, linear in zip(coef[:count].T, coef[count:].T, strict=True):
            pulls = kernels * own
            slopes = pulls @ self.landmarks_ * 2**0.5 + linear
            slopes -= 2 * pulls.sum(axis=1, keepdims=True) * x[:_GRADIENTS]
            squares += slopes.T @ slopes
        values, vectors = np.linalg.eigh(squares)
        # The floor keeps the root from magnifying rounding.
        gains = np.sqrt(values + 1e-6 * values[-1] + np.finfo(float).tiny)
        gains /= gains @ (x @ vectors).var(axis=0) or gains[-1]
        stretch: Array = vectors * np.sqrt(_LEARNT_SHARE * gains + 1 - _LEARNT_SHARE) @ vectors.T
        return stretch

    def _features(self, vectors: Array) -> Array:
        exponents = _with_norms(vectors @ self.projection_) @ _against(self.landmarks_)
        return np.hstack([np.exp(exponents), vectors])

    def _solve(self, moments: Moments, n_features: int) -> tuple[Array, Array]:
        count = len(self.landmarks_)
        among = np.exp(_with_norms(self.landmarks_) @ _against(self.landmarks_))
        among += 1e-6 * np.eye(count)
        norm = scipy.linalg.block_diag(among, _LINEAR_PENALTY * np.eye(n_features - count))
        gram = moments.scatter[:n_features, :n_features] + self.penalty * norm
        targets = moments.scatter[:n_features, n_features:]
        coef = scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram), targets)
        return coef, moments.mean[n_features:] - moments.mean[:n_features] @ coef

    def _learn_from(self, held_out: Block) -> None:
        self.reach_ = float(np.quantile(held_out.columns["gap"], _FAMILIAR_SHARE))

    def classify(self, block: Block) -> Block:
        """The class and `UNFAMILIAR` are exact; the confidence has about four digits."""
        return best_of(self._leading_odds(block))

    def _leading_odds(self, block: Block) -> Block:
        quick = copy.copy(self)
        quick._single = True
        return quick.log_odds(block)

    def _raw_scores(self, block: Block) -> tuple[Array, dict[str, Any]]:
        with np.errstate(over="ignore"):
            scores, gaps = self._evaluate(block.values, np.float32 if self._single else float)
        if self._single:
            # Wherever rounding could have decided, double precision does.
            rounding = _ROUNDING * (
                1 + np.linalg.norm(self.coef_[: len(self.landmarks_)], axis=0).max()
            )
            leaders = (scores > scores.max(axis=1, keepdims=True) - rounding).sum(axis=1)
            borderline = np.isclose(gaps, self.reach_ or -1, rtol=_ROUNDING, atol=_ROUNDING)
            if (unsure := (leaders != 1) | borderline).any():
                scores[unsure], gaps[unsure] = self._evaluate(block.values[unsure], float)
        return scores, {"gap": gaps} if self.reach_ is None else {UNFAMILIAR: gaps > self.reach_}

    def _evaluate(self, vectors: Array, dtype: Any) -> tuple[Array, Array]:
        """`_features` times the coefficients, and half the squared distance to the landmarks."""
        count, width = self.landmarks_.shape
        linear = np.hstack([self.projection_, self.coef_[count:]]) / self.scale_
        linear, marks, coef = (
            x.astype(dtype) for x in (linear, _against(self.landmarks_), self.coef_[:count])
        )
        scores, gaps = np.empty((len(vectors), coef.shape[1])), np.empty(len(vectors))
        centred = np.empty((_ROWS, vectors.shape[1]), dtype)
        points = np.ones((_ROWS, width + 2), dtype)
        for start in range(0, len(vectors), _ROWS):
            rows = slice(start, start + _ROWS)
            own = points[: len(vectors[rows])]
            both = np.subtract(vectors[rows], self.mean_, out=centred[: len(own)]) @ linear
            own[:, :width] = both[:, :width]
            own[:, width] = np.vecdot(both[:, :width], both[:, :width]) / -2
            kernels = own @ marks
            gaps[rows] = -kernels.max(axis=1)
            scores[rows] = np.exp(kernels, out=kernels) @ coef + both[:, width:]
        return scores + self.intercept_, gaps


def _with_norms(points: Array) -> Array:
    return np.column_stack([points, squared_norms(points) / -2, np.ones(len(points))])


def _against(landmarks: Array) -> Array:
    """The matrix that takes `_with_norms` of u to −‖u − L_j‖²/2."""
    return np.vstack([landmarks.T, np.ones(len(landmarks)), squared_norms(landmarks) / -2])


def _principal_axes(vectors: Array) -> Array:
    if vectors.shape[1] <= _AXES:
        return np.eye(vectors.shape[1])
    axes: Array = randomized_svd(vectors, _AXES, n_iter=2, random_state=0)[2].T
    return axes
