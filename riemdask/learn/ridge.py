"""Ridge regression, with the penalty that leave-one-out prefers."""

import copy
import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, Self

import numpy as np
import scipy.linalg
from sklearn.base import RegressorMixin

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.engine.frame import Frame
from riemdask.errors import require
from riemdask.features.bands import flag_missing
from riemdask.geometry.moments import Moments
from riemdask.learn.base import OnVectors
from riemdask.learn.domains import domain_codes
from riemdask.stats.screening import checked_weights, measurements, usable
from riemdask.status import Tally

MAX_SIDE = 16_000
_FEWEST_FOLDS, _SUMMED_FOLDS, _MOST_FOLDS = 3, 5, 50
PENALTIES = np.logspace(-5, 10, 100)

type Penalty = float | Sequence[float] | None


class Ridge(RegressorMixin, OnVectors):
    """Predict a number from vectors (..., feature): minimise ∑ w (y − zᵀb − c)² + λ‖b‖².

    λ has the least leave-one-out error, which is known in closed form (Golub, Heath and Wahba
    1979). With more items than features the fit takes two passes of sums; else it uses the items'
    Gram matrix. Constant features are left out. Items that share a coordinate `subject` are held
    out together, in up to 50 folds with the Gram matrix and 5 with sums.

    Parameters
    ----------
    penalty
        λ, or its candidates: by default 100 from 10⁻⁵ to 10¹⁰, times the features' mean variance.
    standardize
        Give each feature unit variance first.

    Attributes
    ----------
    coef_, intercept_, penalty_
        b (feature,) in the units of the input, c, and the λ that was chosen.
    errors_
        The mean squared leave-one-out error of each candidate.
    """

    def __init__(self, penalty: Penalty = None, *, standardize: bool = True) -> None:
        self.penalty = penalty
        self.standardize = standardize

    def fit(self, X: AnyArray, y: Any, sample_weight: Any = None) -> Self:
        """Find the penalty and the coefficients."""
        frame = self.frame(X)
        weights = checked_weights(frame, sample_weight)
        items = frame.collect(target=measurements(frame, y), weight=weights, fold=_folds(frame))
        self._fit(items, frame.width)
        self._learn_channels(frame)
        return self

    def _fit(self, items: Collection, width: int) -> None:
        penalties = np.ravel(PENALTIES if self.penalty is None else self.penalty).astype(float)
        require(
            penalties.size > 0 and (penalties > 0).all() and np.isfinite(penalties).all(),
            "The penalty must be positive.",
        )
        require(
            min(items.size, width) <= MAX_SIDE,
            f"Both the {items.size:,} items and the {width:,} features are past the limit of "
            f"{MAX_SIDE:,}. Lower the rank, use fewer bands, or take whole recordings as items.",
        )
        wide, items = items.size <= width, items.map(flag_missing)
        with (items.gathered() if wide else items).kept() as kept:
            tally, moments = kept.reduce(partial(_moments, wide))
            tally.leave_out_bad()
            require(tally.good > 2, "Ridge needs at least three usable items.")
            variances = (moments.covariance if wide else moments.covariance.diagonal())[:-1]
            spreads, mean = np.sqrt(variances), moments.mean[:-1]
            live = spreads > 1e-10 * np.maximum(abs(mean), np.median(spreads))
            require(live.any(), "All training vectors are the same.")
            scales = live / np.where(live & self.standardize, spreads, 1)
            if self.penalty is None:
                penalties *= np.mean((spreads * scales)[live] ** 2)
            solve = _by_gram if wide else _by_folds if "fold" in items.empty.columns else _by_sums
            errors, coef = solve(kept, moments, scales, penalties)
        self.errors_, self.penalty_ = errors / moments.weight, float(penalties[errors.argmin()])
        self.coef_ = coef * scales
        self.intercept_ = float(moments.mean[-1] - mean @ self.coef_)

    def predict(self, X: AnyArray) -> AnyArray:
        """The number for each item; lazily if `X` is lazy. A bad item gets NaN."""
        frame = self._matched(X)
        return frame.wrap(frame.collect().map(copy.copy(self).estimate).result())

    def estimate(self, block: Block) -> Block:
        """The predictions for one block."""
        with np.errstate(invalid="ignore"):
            values = block.values @ self.coef_ + self.intercept_
        return flag_missing(block).holding(values + block.columns.get("offset", 0))


def _folds(frame: Frame) -> Array | None:
    if "subject" not in frame.coords:
        return None
    names, codes = domain_codes(frame, "subject")
    return codes % _MOST_FOLDS if _FEWEST_FOLDS <= len(names) < codes.size else None


def _moments(diagonal: bool, block: Block) -> tuple[Tally, Moments]:
    good = usable(block)
    joint = np.column_stack([good.values, good.columns["target"]])
    return block.tally(), Moments.of(joint, good.weights, diagonal=diagonal)


def _centred(block: Block, mean: Array, scales: Array) -> tuple[Array, Array, Array]:
    """The standardised vectors and the centred targets, both times the root of the weights; it."""
    good = usable(block)
    roots = np.sqrt(good.weights)
    vectors = good.values - mean[:-1]
    vectors *= scales
    vectors *= roots[:, None]
    return vectors, (good.columns["target"] - mean[-1]) * roots, roots


def _path(moments: Moments, scales: Array, penalties: Array) -> tuple[Array, Array, Array]:
    """The principal axes; along them, 1/(variance + λ) and the coefficients for each λ."""
    values, axes = scipy.linalg.eigh(
        moments.scatter[:-1, :-1] * scales * scales[:, None], driver="evd"
    )
    gains = 1 / (values.clip(0)[:, None] + penalties)
    return axes, gains, gains * (moments.scatter[-1, :-1] * scales @ axes)[:, None]


def _by_folds(
    items: Collection, moments: Moments, scales: Array, penalties: Array
) -> tuple[Array, Array]:
    def each(block: Block) -> dict[int, Moments]:
        folds = block.columns["fold"] % _SUMMED_FOLDS
        return {fold: _moments(False, block[folds == fold])[1] for fold in set(folds.tolist())}

    parts, errors = items.reduce(each), np.zeros(len(penalties))
    for fold, tested in sorted(parts.items()):
        rest = reduce(operator.add, (parts[other] for other in sorted(parts) if other != fold))
        axes, _, coefs = _path(rest, scales, penalties)
        residual = np.vstack([-scales[:, None] * (axes @ coefs), np.ones(len(penalties))])
        errors += np.vecdot(residual.T, residual.T @ tested.scatter)
        errors += tested.weight * ((tested.mean - rest.mean) @ residual) ** 2
    axes, _, coefs = _path(moments, scales, penalties)
    return errors, axes @ coefs[:, errors.argmin()]


def _by_sums(
    items: Collection, moments: Moments, scales: Array, penalties: Array
) -> tuple[Array, Array]:
    axes, gains, coefs = _path(moments, scales, penalties)

    def errors(block: Block) -> Array:
        vectors, targets, roots = _centred(block, mean, scales)
        turned = vectors @ axes
        free = 1 - (roots**2 / weight)[:, None] - turned**2 @ gains
        total: Array = (((targets[:, None] - turned @ coefs) / free.clip(1e-12)) ** 2).sum(axis=0)
        return total

    mean, weight = moments.mean, moments.weight
    found = items.reduce(errors)
    return found, axes @ coefs[:, found.argmin()]


def _by_gram(
    items: Collection, moments: Moments, scales: Array, penalties: Array
) -> tuple[Array, Array]:
    assert isinstance(items.source, Block)
    vectors, targets, roots = _centred(items.source, moments.mean, scales)
    gram = vectors @ vectors.T
    # The intercept fits one direction exactly. Made the last axis, it can be left out.
    gram += np.outer(roots, roots) * (2 * gram.trace() / moments.weight)
    values, axes = (part[..., :-1] for part in scipy.linalg.eigh(gram, driver="evd"))
    gains = 1 / (values.clip(0)[:, None] + penalties)
    duals = axes @ (gains * (targets @ axes)[:, None])
    if (folds := usable(items.source).columns.get("fold")) is None:
        errors = ((duals / (axes**2 @ gains)) ** 2).sum(axis=0)
    else:
        errors = np.zeros(len(penalties))
        for rows in (folds == fold for fold in np.unique(folds)):
            for k, (gain, dual) in enumerate(zip(gains.T, duals[rows].T, strict=True)):
                half = axes[rows] * np.sqrt(gain)
                errors[k] += (np.linalg.solve(half @ half.T, dual) ** 2).sum()
    return errors, duals[:, errors.argmin()] @ vectors
