"""The logarithm of power: of each channel, or through spatial filters learnt from the labels."""

from abc import abstractmethod
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.linalg

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.engine.frame import Frame
from riemdask.errors import InputError, require
from riemdask.features.bands import OnBands, flag_missing
from riemdask.features.base import Transformer
from riemdask.features.covariance import shrink_by
from riemdask.geometry.space import weighted_sum
from riemdask.geometry.spd import rank
from riemdask.kernels.hermitian import adjoint
from riemdask.stats.screening import encode, measurements
from riemdask.status import Status, Tally

_MOST_CLASSES = 100


class LogDiagonal(OnBands, Transformer):
    """Matrices (..., p, p) to the logarithms of their diagonals (..., feature), band after band."""

    def fit(self, X: AnyArray, y: Any = None) -> Self:
        """Note the channels and the frequencies. Nothing is computed."""
        self._learn_channels(self._learn_bands(X))
        return self

    def _powers(self, matrices: Array) -> Array:
        powers: Array = np.einsum("nfii->nfi", matrices)
        return powers

    def apply(self, block: Block) -> Block:
        block = flag_missing(block)
        with np.errstate(invalid="ignore"):
            powers = self._powers(self._by_band(block)).real.astype(float)
        powers = powers.reshape(len(block), powers.shape[1] * powers.shape[2])
        block = block.flag((powers <= 0).any(axis=1), Status.CONSTANT, "a channel has no power")
        return block.holding(np.log(np.where(powers > 0, powers, np.nan)))

    def _axes(self, frame: Frame) -> dict[str, list[str] | None]:
        return {"feature": None}


class SpatialFilters(LogDiagonal):
    """log(wᴴXw) for the filters w that solve A w = λ B w, where A and B are weighted means.

    Attributes
    ----------
    filters_, patterns_ : (frequency, component, p)
        The filters have unit norm. A pattern is what its component looks like on the channels.
    eigenvalues_ : (frequency, component)
    """

    def __init__(self, n_components: int | None = None, shrinkage: float = 0.0) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage

    @abstractmethod
    def _weights(self, frame: Frame, y: Any) -> Array:
        """Weights (..., k) of k sums of the matrices."""

    @abstractmethod
    def _contrasts(self, sums: Array, totals: Array) -> tuple[Array, Array]:
        """From the sums (k, frequency, p, p) and their total weights: one or more A, and B."""

    def fit(self, X: AnyArray, y: Any = None) -> Self:
        """One pass over the matrices."""
        require(y is not None, f"{type(self).__name__} needs labels: call fit(X, y).")
        require(0 <= self.shrinkage <= 1, "shrinkage must be from 0 to 1.")
        frame = self._learn_bands(X)
        count = frame.width if self.n_components is None else self.n_components
        require(count in range(1, frame.width + 1), f"n_components must be 1 to {frame.width}.")
        items = frame.collect(weights=self._weights(frame, y)).map(flag_missing)
        tally, sums, totals = items.reduce(partial(_weighted, self))
        tally.leave_out_bad()
        contrasts, means = self._contrasts(sums, totals)
        shrink_by(means, np.full(len(means), self.shrinkage))
        solved = [_solve(contrasts[:, band], mean, count) for band, mean in enumerate(means)]
        self.eigenvalues_, self.filters_, self.patterns_ = map(np.array, zip(*solved, strict=True))
        self._learn_channels(frame)
        return self

    def _powers(self, matrices: Array) -> Array:
        powers: Array = np.vecdot(self.filters_, self.filters_ @ matrices)
        return powers


def _weighted(estimator: SpatialFilters, block: Block) -> tuple[Tally, Any, Array]:
    good = block.good()
    weights = good.columns["weights"].T.astype(float)
    sums = weighted_sum(weights, estimator._by_band(good)) if len(good) else 0
    return block.tally(), sums, weights.sum(axis=1)


def _solve(contrasts: Array, mean: Array, count: int) -> tuple[Array, Array, Array]:
    """The filters with the largest |λ|, taken from each contrast in turn."""
    if (found := rank(mean)) < len(mean):
        raise InputError(f"The matrices have rank {found} of {len(mean)}. Put ReduceRank first.")
    values, vectors = map(
        np.array, zip(*(scipy.linalg.eigh(a, mean) for a in contrasts), strict=True)
    )
    order = np.argsort(-abs(values), axis=1).T.ravel()[:count]
    turns = np.arange(count) % len(contrasts)
    filters = vectors[turns, :, order].conj()
    filters /= np.linalg.norm(filters, axis=1, keepdims=True)
    patterns = (mean @ adjoint(filters)).T / np.vecdot(filters, filters @ mean).real[:, None]
    # An eigenvector has no sign of its own: make each pattern's peak positive.
    signs = np.sign(np.take_along_axis(patterns, abs(patterns).argmax(axis=1)[:, None], axis=1))
    return values[turns, order], filters * signs, patterns / signs


class SPoC(SpatialFilters):
    """Matrices (..., p, p) to the log power (..., feature) of components that follow a number y.

    With ỹ standardised, the filters solve mean(ỹX) w = λ mean(X) w, by falling |λ| (Dähne,
    Meinecke, Haufe, Höhne, Tangermann, Müller and Nikulin 2014). Each `frequency` has its own.

    Parameters
    ----------
    n_components
        Per band; all by default.
    shrinkage
        The weight of a multiple of the identity in mean(X).
    """

    def _weights(self, frame: Frame, y: Any) -> Array:
        values = measurements(frame, y)
        values = values - values.mean()
        return np.stack([np.ones_like(values), values, values**2], axis=-1)

    def _contrasts(self, sums: Array, totals: Array) -> tuple[Array, Array]:
        (mean, product, _), (_, centre, square) = sums / totals[0], totals / totals[0]
        require(square > centre**2 * (1 + 1e-12), "The target is constant. Give one that varies.")
        return (product - centre * mean)[None] / np.sqrt(square - centre**2), mean


class CSP(SpatialFilters):
    """Matrices (..., p, p) to the log power (..., feature) of common spatial patterns.

    With M the mean of the class means, the filters solve (M_k − M) w = λ M w, by falling |λ|
    (Koles, Lazar and Zhou 1990). With more than two classes, each gives a filter in turn. Each
    `frequency` has its own.

    Parameters
    ----------
    n_components
        Per band; all by default.
    shrinkage
        The weight of a multiple of the identity in M.
    """

    def _weights(self, frame: Frame, y: Any) -> Array:
        classes, codes = encode(frame.per_item(y, "labels"), "labels")
        require(
            2 <= len(classes) <= _MOST_CLASSES,
            f"CSP takes 2 to {_MOST_CLASSES} classes, not {len(classes):,}. For numbers, use SPoC.",
        )
        members: Array = codes[..., None] == np.arange(len(classes))
        return members

    def _contrasts(self, sums: Array, totals: Array) -> tuple[Array, Array]:
        require(totals.all(), "A class has no usable item. Drop it, or add items.")
        means = sums / totals[:, None, None, None]
        middle = means.mean(axis=0)
        # Two classes differ from their middle by the same contrast.
        return (means[1:] if len(means) == 2 else means) - middle, middle
