"""Logistic regression."""

from functools import partial
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from riemdask.arrays import AnyArray, Array
from riemdask.engine.blas import one_blas_thread
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.engine.scratch import memory_budget
from riemdask.errors import require, warn
from riemdask.features.bands import flag_missing
from riemdask.geometry.moments import Moments
from riemdask.learn.base import Classifier, ClassWeight, OnVectors, require_members
from riemdask.stats.screening import usable
from riemdask.status import Tally

_TOLERANCE = 1e-5


class Logistic(OnVectors, Classifier):
    """Classify vectors (..., feature): minimise ∑ w · log loss + λ‖coef‖²/2, by L-BFGS.

    The model is that of scikit-learn's `LogisticRegression`, multinomial for more than two classes.
    Vectors that do not fit in memory are read once per iteration.

    Parameters
    ----------
    penalty
        λ.
    class_weight
        ``"balanced"``, or weights by class.
    max_iter
        The most iterations.
    """

    def __init__(
        self, penalty: float = 1.0, *, class_weight: ClassWeight = None, max_iter: int = 2000
    ) -> None:
        self.penalty = penalty
        self.class_weight = class_weight
        self.max_iter = max_iter

    def fit(self, X: AnyArray, y: Any, sample_weight: Any = None) -> Self:
        """Find the coefficients."""
        require(0 < self.penalty < np.inf, "The penalty must be positive.")
        frame = self.frame(X)
        classes, codes, weights = self._weighted_targets(frame, y, sample_weight)
        items = frame.collect(label=codes, weight=weights).map(flag_missing)
        with (items.gathered() if items.nbytes <= memory_budget() else items).kept() as kept:
            tally, moments, totals = kept.reduce(partial(_survey, len(classes)))
            tally.leave_out_bad()
            require_members(classes, totals)
            self.coef_, self.intercept_ = self._solve(kept, moments, len(classes))
        self.classes_ = classes
        self._learn_channels(frame)
        return self

    @one_blas_thread()
    def _solve(self, items: Collection, moments: Moments, n_classes: int) -> tuple[Array, Array]:
        # In these units the curvature is about even, which L-BFGS needs.
        ridge = self.penalty / moments.weight
        scales = (0.1 * moments.covariance + ridge) ** -0.5
        shape = 1 if n_classes == 2 else n_classes, len(scales) + 1
        held = usable(items.source) if isinstance(items.source, Block) else None

        def model(flat: Array) -> tuple[Array, Array]:
            coef = flat.reshape(shape)[:, :-1] * scales
            return coef, flat.reshape(shape)[:, -1] - coef @ moments.mean

        def objective(flat: Array) -> tuple[float, Array]:
            coef, intercept = model(flat)
            sums = partial(_loss, coef, intercept)
            loss, slopes, offsets = sums(held) if held else items.reduce(lambda b: sums(usable(b)))
            slopes = (slopes - offsets[:, None] * moments.mean) / moments.weight + ridge * coef
            gradient = np.column_stack([slopes * scales, offsets / moments.weight])
            return loss / moments.weight + ridge * np.vdot(coef, coef) / 2, gradient.ravel()

        options = {"maxiter": self.max_iter, "gtol": _TOLERANCE, "ftol": 0}
        found = minimize(objective, np.zeros(np.prod(shape)), (), "L-BFGS-B", True, options=options)
        if (slope := abs(found.jac).max()) > 10 * _TOLERANCE:
            warn(
                f"The gradient is still {slope:.2g} after {found.nit} iterations, against a "
                f"tolerance of {_TOLERANCE:g}. Raise max_iter, or the penalty.",
                ConvergenceWarning,
            )
        return model(found.x)

    def log_odds(self, block: Block) -> Block:
        with np.errstate(invalid="ignore"):
            scores = _scores(self.coef_, self.intercept_, block.values)
        return flag_missing(block).holding(scores.T)


def _survey(n_classes: int, block: Block) -> tuple[Tally, Moments, Array]:
    good = usable(block)
    totals = np.bincount(good.columns["label"], good.weights, n_classes)
    return block.tally(), Moments.of(good.values, good.weights, diagonal=True), totals


def _scores(coef: Array, intercept: Array, vectors: Array) -> Array:
    """(class, item). Of two classes, the first scores 0."""
    scores = np.zeros((max(len(coef), 2), len(vectors)))
    scores[-len(coef) :] = coef @ vectors.T + intercept[:, None]
    return scores


def _loss(coef: Array, intercept: Array, block: Block) -> tuple[float, Array, Array]:
    """The weighted log loss, and its gradients."""
    scores, weights = _scores(coef, intercept, block.values), block.weights
    scores -= scores.max(axis=0)
    odds, truth = np.exp(scores), (block.columns["label"], np.arange(len(block)))
    totals = odds.sum(axis=0)
    odds /= totals
    odds[truth] -= 1
    residuals = odds[-len(coef) :] * weights
    return (
        weights @ (np.log(totals) - scores[truth]),
        residuals @ block.values,
        residuals.sum(axis=1),
    )
