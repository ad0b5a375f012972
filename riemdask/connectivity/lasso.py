"""One Lasso for each of many targets, which share few samples of many features."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, Self

import dask.array as da
import numpy as np
import scipy.sparse
import xarray as xr
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from riemdask.arrays import AnyArray, Array
from riemdask.connectivity.screening import solutions
from riemdask.connectivity.spreading import on_values, rows_per_task, spread
from riemdask.engine.frame import Frame
from riemdask.errors import InputError, require
from riemdask.kernels.lasso import Paths
from riemdask.kernels.lasso_search import FEATURE_BLOCK

RATIOS = np.geomspace(1, 0.01, 20)
FEWEST_SAMPLES = 3

_INNER_FOLDS = 5
_TARGETS_PER_TASK = 256
# Past this many samples × features × targets, the search for a shared ratio takes short cuts.
_EXHAUSTIVE_UP_TO = 10**9
_SAMPLED_TARGETS = 512
_STAGES = (3, 5, 8, 12, len(RATIOS))


def centred(rows: Array) -> tuple[Array, Array]:
    """Rows less their means, and the means. A constant row becomes exactly zero."""
    shifted = np.subtract(rows, rows[:, :1], order="C")
    offsets = shifted.mean(axis=1, keepdims=True)
    shifted -= offsets
    return shifted, rows[:, :1] + offsets


@dataclass(frozen=True)
class Design:
    """Features (feature, sample) as the kernel takes them: centred, of norm 1 or 0, filled up."""

    features: Array
    means: Array
    scales: Array

    @classmethod
    def of(cls, features: Array) -> Self:
        deviations, means = centred(_filled_up(features))
        norms = np.linalg.norm(deviations, axis=1, keepdims=True)
        # Less than this is the rounding of a constant.
        varies = norms > 1e-14 * abs(means) * features.shape[1] ** 0.5
        scales = np.divide(1, norms, out=np.zeros_like(norms), where=varies)
        deviations *= scales
        return cls(deviations, means, scales)

    def standardized(self, features: Array) -> Array:
        """Other samples of the same features."""
        result: Array = (_filled_up(features) - self.means) * self.scales
        return result


def _filled_up(features: Array) -> Array:
    return np.pad(features, [(0, -len(features) % FEATURE_BLOCK), (0, 0)])


def checked(paths: Paths) -> Paths:
    """Raise if a path did not end."""
    if np.isnan(paths.largest).any():
        raise InputError(
            "A Lasso path goes round in circles among features that tie. Drop redundant "
            "features, or use a larger ratio."
        )
    return paths


class LassoBank(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """One Lasso per column of Y (sample, target), on features X (sample, feature).

    With the S samples of each feature scaled to unit variance, target k minimises
    ‖y_k − β_k0 − Xβ_k‖² / 2S + ρ λ_k ‖β_k‖₁, where λ_k is the least penalty that keeps no feature.
    The solutions are exact: they follow the homotopy of Efron, Hastie, Johnstone and Tibshirani
    (2004). Of features that are equal, the first is used.

    Parameters
    ----------
    ratio
        ρ, from 0 (excluded) to 1. ``"shared"`` takes the one of 20 values from 1 to 0.01 with the
        least squared error of all targets in 5 folds, and ``"per_target"`` one for each. Sample s
        is in fold s mod 5. Where samples × features × targets exceed 10⁹, ``"shared"`` estimates
        that error from 512 targets, and stops once two further values have been worse than the
        best.

    Attributes
    ----------
    coef_
        Sparse (target, feature), in the units of X.
    intercept_, ratio_, alpha_
        Per target: β_k0, ρ and the penalty ρ λ_k.
    cv_errors_
        The mean squared error at each value of ρ that was tried.
    """

    def __init__(self, ratio: float | str = "shared") -> None:
        self.ratio = ratio

    def check_settings(self) -> None:
        require(
            0 < float(self.ratio) <= 1
            if isinstance(self.ratio, Real)
            else self.ratio in ("shared", "per_target"),
            f"ratio must be 'shared', 'per_target' or a number in (0, 1], not {self.ratio!r}.",
        )

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the targets y (sample, target) on the features X (sample, feature)."""
        self.check_settings()
        features, targets = as_rows(self, X, y, FEWEST_SAMPLES)
        samples, self.is_vector_ = features.shape[1], np.asarray(y).ndim == 1
        self.cv_errors_ = np.empty(0)
        if isinstance(self.ratio, str):
            self.ratio_ = self._choose_ratios(features, targets)
        else:
            self.ratio_ = np.full(len(targets), float(self.ratio))
        design = Design.of(features)
        rows = np.column_stack([self.ratio_, targets])
        found = spread(partial(_solve, design), rows, _task_size(features, 1), "Lasso")
        self.alpha_, self.intercept_ = self.ratio_ * found[:, 0] / samples**0.5, found[:, 1].copy()
        active, weights = np.hsplit(found[:, 2:], 2)
        used = active >= 0
        self.weights_, self.features_ = weights[used], active[used].astype(np.int64)
        self.starts_ = np.concatenate([[0], used.sum(axis=1).cumsum()])
        return self

    @property
    def coef_(self) -> Any:
        shape = len(self.intercept_), self.n_features_in_
        parts = self.weights_, self.features_, self.starts_
        return scipy.sparse.csr_array(parts, shape, copy=True)

    def predict(self, X: Any) -> AnyArray:
        """The targets (sample, target) of features (sample, feature); lazily if they are lazy."""
        check_is_fitted(self, "starts_")
        return of_samples(self, LassoBank._predict, X, () if self.is_vector_ else ("target",))

    def _predict(self, X: Any) -> Array:
        X = validate_data(self, X, reset=False, dtype=float, ensure_min_samples=0)
        predictions: Array = (self.coef_ @ X.T).T + self.intercept_
        return predictions[:, 0] if self.is_vector_ else predictions

    def _choose_ratios(self, features: Array, targets: Array) -> Array:
        samples, folds = np.arange(features.shape[1]), []
        for fold in range(min(_INNER_FOLDS, len(samples))):
            tested = samples % _INNER_FOLDS == fold
            design = Design.of(features[:, ~tested])
            folds.append((tested, design.features, design.standardized(features[:, tested])))
        is_shared, size = self.ratio == "shared", _task_size(features, len(folds))
        in_stages = is_shared and features.size * len(targets) > _EXHAUSTIVE_UP_TO
        some, weights = _sample(targets) if in_stages else (targets, None)
        for count in _STAGES if in_stages else _STAGES[-1:]:
            work = partial(_held_out_errors, folds, RATIOS[:count])
            errors = spread(work, some, size, "choosing the penalty")
            self.cv_errors_ = errors.mean(axis=0) if weights is None else weights @ errors
            if self.cv_errors_.argmin() < count - 2:
                break
        best = self.cv_errors_.argmin() if is_shared else errors.argmin(axis=1)
        return np.full(len(targets), RATIOS[best])


def as_rows(estimator: BaseEstimator, X: Any, y: Any, fewest: int) -> tuple[Array, Array]:
    """Checked features (feature, sample) and targets (target, sample)."""
    X, y = validate_data(
        estimator, X, y, dtype=float, multi_output=True, y_numeric=True, ensure_min_samples=fewest
    )
    return X.T, np.ascontiguousarray(y.reshape(len(y), -1).T, float)


def of_samples[E: BaseEstimator](
    estimator: E, method: Callable[[E, Any], Array], X: Any, dims: tuple[str, ...]
) -> AnyArray:
    """Apply a method of rows in memory to Dask and xarray too. `dims` are those of one result."""
    if not isinstance(X, da.Array | xr.DataArray):
        return method(estimator, X)
    frame = Frame.of(X, ("feature",)).matched(None, estimator.n_features_in_)
    # A copy, so that a lazy result does not change when the estimator is fitted again.
    step = partial(on_values, partial(method, copy.copy(estimator)))
    return frame.wrap(frame.collect().map(step).result(None), dims)


def _task_size(features: Array, passes: int) -> int:
    work = passes * features.size * min(features.shape)
    return rows_per_task(work, _TARGETS_PER_TASK)


def _sample(targets: Array) -> tuple[Array, Array | None]:
    """Targets at even steps of their summed variance, and weights that estimate a mean over all."""
    variances = (centred(targets)[0] ** 2).sum(axis=1)
    if len(targets) <= _SAMPLED_TARGETS or not variances.any():
        return targets, None
    step = variances.sum() / _SAMPLED_TARGETS
    drawn = np.searchsorted(variances.cumsum(), step * (np.arange(_SAMPLED_TARGETS) + 0.5))
    drawn, times = np.unique(drawn, return_counts=True)
    return targets[drawn], times * step / variances[drawn] / len(targets)


def _held_out_errors(
    folds: list[tuple[Array, Array, Array]], ratios: Array, targets: Array
) -> Array:
    errors = np.zeros((len(targets), len(ratios)))
    for tested, features, held_out in folds:
        deviations, means = centred(targets[:, ~tested])
        misses = checked(solutions(features, deviations, ratios, held_out)).predictions
        misses -= (targets[:, tested] - means)[:, None]
        errors += (misses**2).sum(axis=2)
    return errors / int(targets.shape[1])


def _solve(design: Design, rows: Array) -> Array:
    """From rows (ratio, *target) to rows (largest penalty, intercept, *features, *weights)."""
    deviations, means = centred(rows[:, 1:])
    paths = checked(solutions(design.features, deviations, rows[:, :1]))
    weights = paths.weights * design.scales[paths.active, 0]
    intercepts = means[:, 0] - (weights * design.means[paths.active, 0]).sum(axis=1)
    return np.column_stack([paths.largest, intercepts, paths.active, weights])
