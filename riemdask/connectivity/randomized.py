"""The randomised Lasso: how often each feature is among the first that a target selects."""

import math
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from riemdask.arrays import AnyArray, Array
from riemdask.connectivity.lasso import Design, as_rows, centred, checked, of_samples
from riemdask.connectivity.spreading import in_chunks, rows_per_task
from riemdask.engine.block import Block
from riemdask.errors import require
from riemdask.kernels.lasso import follow

FEWEST_SAMPLES = 6
"""In halves of two samples, all features are equally good."""
MAX_SPLITS = 30_000
MAX_PAIRS = 2 * 10**9

_PAIRS_PER_PASS = 2**22
_END_OF_PATH = np.array([1e-6])


class RandomizedLasso(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Stability selection (Meinshausen and Bühlmann 2010) for each column of Y (sample, target).

    Each split cuts the samples into two halves. In each half, the features X (sample, feature) are
    standardised, a random half of them is multiplied by `weakness`, and each target selects the
    first q features to enter its Lasso path. Features that tie take turns at random.

    Of N features, those selected in a share π₀ of the fits hold at most q² / ((2π₀ − 1) N) false
    ones per target, in expectation. That assumes exchangeable null features and a selection no
    worse than chance, so with correlated features it is approximate.

    Parameters
    ----------
    n_splits
        Each gives two fits.
    per_fit
        q. By default the most that keeps the bound below `false_per_target`, from 1 to one less
        than the samples of a fit.
    cutoff
        π₀, above 1/2.
    halves
        Without, each split is one fit of all samples under random weights, and there is no bound.
    random_state
        With a split's index, it decides that split.

    Attributes
    ----------
    counts_, probabilities_, selected_
        (target, feature): the fits that selected each pair, their share, and whether that reaches
        the cutoff.
    per_fit_, n_fits_
        As used.
    bound_, total_bound_
        The expected number of false features at most: per target, and over all. NaN without halves.
    """

    def __init__(
        self,
        n_splits: int = 500,
        *,
        per_fit: int | None = None,
        cutoff: float = 0.75,
        false_per_target: float = 1.0,
        weakness: float = 0.5,
        halves: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.n_splits = n_splits
        self.per_fit = per_fit
        self.cutoff = cutoff
        self.false_per_target = false_per_target
        self.weakness = weakness
        self.halves = halves
        self.random_state = random_state

    def check_settings(self) -> None:
        require(
            isinstance(self.n_splits, Integral) and 1 <= self.n_splits <= MAX_SPLITS,
            f"The number of splits must be a whole number from 1 to {MAX_SPLITS:,}.",
        )
        require(0.5 < self.cutoff <= 1, "cutoff must be above 0.5, and at most 1.")
        require(0 < self.weakness <= 1, "weakness must be above 0, and at most 1.")
        require(0 < self.false_per_target < math.inf, "false_per_target must be positive.")

    def fit(self, X: Any, y: Any) -> Self:
        """Count how often each target of y (sample, target) selects each feature of X."""
        self.check_settings()
        features, targets = as_rows(self, X, y, FEWEST_SAMPLES)
        count, samples = features.shape
        require(
            count * len(targets) <= MAX_PAIRS,
            f"{len(targets):,} targets and {count:,} features make over {MAX_PAIRS:,} pairs. "
            "Use fewer of either, as with a stricter support.",
        )
        q = self._choose_q(count, samples // 2 if self.halves else samples)
        seed = int(check_random_state(self.random_state).randint(2**31))
        counts = np.empty((len(targets), count), np.uint16)
        step = max(_PAIRS_PER_PASS // count, 1)
        for start in range(0, len(targets), step):
            some = targets[start : start + step]
            size = rows_per_task(len(some) * features.size * q, 1)
            work = partial(_count, features, some, q, self.weakness, self.halves, seed)
            splits = in_chunks(np.arange(self.n_splits), size)
            description = f"selecting for targets {start + 1:,}+ of {len(targets):,}"
            counts[start : start + step] = splits.reduce(work, description)
        self.counts_, self.per_fit_ = counts, q
        self.n_fits_ = self.n_splits * (2 if self.halves else 1)
        return self

    def get_support(self) -> Array:
        """Which features (feature,) some target has selected."""
        check_is_fitted(self)
        support: Array = self.counts_.max(axis=0) >= self._fits(self.cutoff)
        return support

    def transform(self, X: Any) -> AnyArray:
        """The columns of X (sample, feature) in `get_support`; lazily if X is lazy."""
        check_is_fitted(self)
        return of_samples(self, RandomizedLasso._transform, X, ("feature",))

    def _transform(self, X: Any) -> Array:
        rows: Array = validate_data(self, X, reset=False, dtype=float, ensure_min_samples=0)
        return rows[:, self.get_support()]

    def _choose_q(self, count: int, samples: int) -> int:
        most = min(samples - 1, count)
        if self.per_fit is None:
            allowed = int(math.sqrt(self.false_per_target * (2 * self.cutoff - 1) * count))
            return min(max(allowed, 1), most)
        require(
            isinstance(self.per_fit, Integral) and 1 <= self.per_fit <= most,
            f"per_fit must be a whole number from 1 to {most}: a fit has {samples} samples of "
            f"{count:,} features.",
        )
        return int(self.per_fit)

    @property
    def probabilities_(self) -> Array:
        return self.counts_ / self.n_fits_

    @property
    def selected_(self) -> Array:
        return self.counts_ >= self._fits(self.cutoff)

    def pairs(self, cutoff: float | None = None) -> tuple[Array, Array]:
        """The targets and the features of the pairs that reach the cutoff, or another one."""
        check_is_fitted(self)
        fits = self._fits(self.cutoff if cutoff is None else cutoff)
        features = [np.flatnonzero(counts >= fits) for counts in self.counts_]
        targets = np.repeat(np.arange(len(features)), list(map(len, features)))
        return targets, np.concatenate(features)

    def _fits(self, share: float) -> int:
        return math.ceil(round(share * self.n_fits_, 6))

    @property
    def bound_(self) -> float:
        bound: float = self.per_fit_**2 / ((2 * self.cutoff - 1) * self.n_features_in_)
        return bound if self.halves else math.nan

    @property
    def total_bound_(self) -> float:
        return self.bound_ * len(self.counts_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "counts_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


def _count(
    features: Array, targets: Array, q: int, weakness: float, halves: bool, seed: int, splits: Block
) -> Array:
    count, samples = features.shape
    counts = np.zeros((len(targets), count), np.uint16)
    for split in splits.index:
        random = np.random.default_rng([seed, split])
        shuffled = random.permutation(samples)
        for members in shuffled[: samples // 2 * 2].reshape(2, -1) if halves else [shuffled]:
            order = random.permutation(count)  # Or the first of equal features would always win.
            weakened = Design.of(features[order][:, members]).features
            weakened[:count][random.random(count) < 0.5] *= weakness
            paths = follow(weakened, centred(targets[:, members])[0], _END_OF_PATH, first=q)
            target, place = np.nonzero(checked(paths).entered >= 0)
            counts[target, order[paths.entered[target, place]]] += 1
    return counts
