"""Studentised statistics of subjects' curves, under relabellings that the null leaves alike.

Each resampler holds curves (region, subject, coordinate), and relabels all regions together. If
there are few relabellings it takes each once, and the p-value is exact.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from riemdask.arrays import Array

_TINY = 1e-300


def compressed(curves: Array) -> Array:
    """The same inner products between subjects, in no more coordinates than there are subjects."""
    return np.linalg.qr(curves.mT, mode="r").mT if curves.shape[2] > curves.shape[1] else curves


def _ratio(signal: Array, spread: Array) -> Array:
    ratio: Array = signal / np.maximum(spread, 1e-12 * signal + _TINY)
    return ratio


@dataclass(frozen=True)
class Regrouping:
    """F = Σ_d ‖x̄_d − x̄‖² / ((1 − 1/D) Σ_d tr S_d / n_d), with subjects dealt to groups anew.

    The denominator is the numerator's expectation under the null, also when the groups differ in
    size and covariance (Brunner, Dette and Munk 1997).
    """

    curves: Array
    """The subjects come group by group."""
    sizes: tuple[int, ...]
    n_resamples: int
    seed: int

    @property
    def others(self) -> int:
        """The number of groupings besides the true one."""
        totals = itertools.accumulate(self.sizes)
        return math.prod(map(math.comb, totals, self.sizes, strict=True)) - 1

    @property
    def count(self) -> int:
        return min(self.others, self.n_resamples)

    @property
    def labels(self) -> Array:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def observed(self) -> Array:
        return self._statistics(self.labels[None])[:, 0]

    def draw(self, start: int, stop: int) -> Array:
        if self.others <= self.n_resamples:
            orders = _deals(range(sum(self.sizes)), self.sizes)
            chosen = list(itertools.islice(orders, start + 1, stop + 1))
            return self._statistics(self.labels[np.argsort(chosen, axis=1)])
        random = np.random.default_rng([self.seed, start])
        return self._statistics(random.permuted(np.tile(self.labels, (stop - start, 1)), axis=1))

    def _statistics(self, labels: Array) -> Array:
        sizes, regions = np.array(self.sizes), len(self.curves)
        weights = (labels[:, None] == np.arange(len(sizes))[:, None]) / sizes[:, None]
        weights = weights.reshape(-1, labels.shape[1])
        means = (weights @ self.curves).reshape(regions, len(labels), len(sizes), -1)
        powers = (np.vecdot(self.curves, self.curves) @ weights.T).reshape(means.shape[:3])
        errors = (powers - np.vecdot(means, means)) / (sizes - 1)
        means -= means.mean(axis=2, keepdims=True)
        spread = (1 - 1 / len(sizes)) * errors.sum(axis=2)
        return _ratio(np.vecdot(means, means).sum(axis=2), spread)


def _deals(subjects: Sequence[int], sizes: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Each order of the subjects that gives other groups; first the present one."""
    if not sizes:
        yield ()
        return
    for first in itertools.combinations(subjects, sizes[0]):
        rest = [subject for subject in subjects if subject not in first]
        yield from (first + others for others in _deals(rest, sizes[1:]))


@dataclass(frozen=True)
class Flipping:
    """F = n ‖x̄‖² / tr S of the subjects' contrasts, with each subject's sign flipped at random.

    With two conditions, a flip exchanges them. With `rotate`, the subjects are mixed by a random
    rotation instead (Langsrud 2005). That is exact for Gaussian contrasts of any covariance, and
    has no smallest p-value.
    """

    curves: Array
    n_resamples: int
    seed: int
    rotate: bool

    @property
    def others(self) -> float:
        """The number of flips besides none; that of all subjects changes nothing."""
        return math.inf if self.rotate else 2 ** (self.curves.shape[1] - 1) - 1

    @property
    def count(self) -> int:
        return int(min(self.others, self.n_resamples))

    @property
    def observed(self) -> Array:
        return self._statistics(np.ones((1, self.curves.shape[1])))[:, 0]

    def draw(self, start: int, stop: int) -> Array:
        size = self.curves.shape[1]
        if self.others <= self.n_resamples:
            bits = np.arange(start + 1, stop + 1)[:, None] >> np.arange(size) & 1
            return self._statistics(1.0 - 2 * bits)
        normal = np.random.default_rng([self.seed, start]).standard_normal((stop - start, size))
        return self._statistics(normal if self.rotate else np.sign(normal))

    def _statistics(self, directions: Array) -> Array:
        along = directions / np.linalg.norm(directions, axis=1, keepdims=True) @ self.curves
        signal, total = np.vecdot(along, along), (self.curves**2).sum(axis=(1, 2))[:, None]
        return _ratio(signal, (total - signal) / (directions.shape[1] - 1))
