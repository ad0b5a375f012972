"""Ridge regression, with the penalty that leave-one-out prefers."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.linalg
from sklearn.base import RegressorMixin

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.features.bands import flag_missing
from riemdask.features.base import require
from riemdask.learn.base import OnVectors
from riemdask.learn.domains import Domain, domain_codes, known_means, means_by_domain
from riemdask.stats.moments import Moments
from riemdask.stats.screening import checked_weights, measurements, usable
from riemdask.status import Tally

MAX_SIDE = 16_000
PENALTIES = np.logspace(-5, 10, 100)

type Penalty = float | Sequence[float] | None


class Ridge(RegressorMixin, OnVectors):
    """Predict a number from vectors (..., feature): minimise ∑ w (y − zᵀb − c)² + λ‖b‖².

    λ has the least leave-one-out error, which is known in closed form (Golub, Heath and Wahba
    1979). With more items than features the fit takes two passes of sums; else it uses the items'
    Gram matrix. Constant features are left out.

    Parameters
    ----------
    penalty
        λ, or its candidates: by default 100 from 10⁻⁵ to 10¹⁰, times the features' mean variance.
    standardize
        Give each feature unit variance first.

    Attributes
    ----------
    coef_, intercept_, penalty_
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
        self._fit(frame.collect(target=measurements(frame, y), weight=weights), frame.width)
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
            tally.require_some()
            tally.warn("are left out")
            require(tally.total - tally.bad > 2, "Ridge needs at least three usable items.")
            variances = (moments.covariance if wide else moments.covariance.diagonal())[:-1]
            spreads, mean = np.sqrt(variances), moments.mean[:-1]
            live = spreads > 1e-10 * np.maximum(abs(mean), np.median(spreads))
            require(live.any(), "All training vectors are the same.")
            scales = live / np.where(live & self.standardize, spreads, 1)
            if self.penalty is None:
                penalties *= np.mean((spreads * scales)[live] ** 2)
            solve = _by_gram if wide else _by_sums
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


def _by_sums(
    items: Collection, moments: Moments, scales: Array, penalties: Array
) -> tuple[Array, Array]:
    values, axes = scipy.linalg.eigh(
        moments.scatter[:-1, :-1] * scales * scales[:, None], driver="evd"
    )
    gains = 1 / (values.clip(0)[:, None] + penalties)
    coefs = gains * (moments.scatter[-1, :-1] * scales @ axes)[:, None]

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
    errors = ((duals / (axes**2 @ gains)) ** 2).sum(axis=0)
    return errors, duals[:, errors.argmin()] @ vectors


class DomainIntercept(Ridge):
    """`Ridge` on targets less their domain's mean, which is added back to the predictions.

    The baseline of Mellot, Collas, Chevallier, Gramfort and Engemann (2024) for `GOPSA`.

    Parameters
    ----------
    domain
        The coordinate that names each item's domain; None for one domain.
    label_means
        The mean target of each new domain, by name.
    penalty, standardize
        As in `Ridge`.
    """

    def __init__(
        self,
        domain: Domain = "site",
        label_means: Mapping[Any, float] | None = None,
        penalty: Penalty = None,
        *,
        standardize: bool = True,
    ) -> None:
        super().__init__(penalty, standardize=standardize)
        self.domain = domain
        self.label_means = label_means

    def fit(self, X: AnyArray, y: Any, sample_weight: Any = None) -> Self:
        """Note the mean target of each domain, and fit the rest."""
        frame = self.frame(X)
        self.domains_, codes = domain_codes(frame, self.domain)
        targets = measurements(frame, y)
        self.means_ = means_by_domain(targets, codes)
        return super().fit(X, targets - self.means_[codes], sample_weight)

    def predict(self, X: AnyArray, label_means: Mapping[Any, float] | None = None) -> AnyArray:
        """The number for each item. `label_means` adds to those of the constructor."""
        frame = self._matched(X)
        names, codes = domain_codes(frame, self.domain)
        trained = dict(zip(self.domains_, self.means_, strict=True))
        means = known_means(names, trained, self.label_means, label_means)
        return frame.wrap(frame.collect(offset=means[codes]).map(copy.copy(self).estimate).result())


def penalty_within_domains(block: Block, targets: Array) -> float:
    """The penalty that suits unscaled vectors once each "group" is centred."""
    vectors, codes = block.values.copy(), block.columns["group"]
    for code in np.unique(codes):
        vectors[codes == code] -= vectors[codes == code].mean(axis=0)
    columns = {"target": targets - means_by_domain(targets, codes)[codes]}
    ridge = Ridge(standardize=False)
    ridge._fit(
        Collection(replace(block, values=vectors, columns=columns), (len(block),)), vectors.shape[1]
    )
    return ridge.penalty_
