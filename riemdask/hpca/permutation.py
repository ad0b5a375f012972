"""Studentised statistics of subjects' curves, under relabellings that the null leaves alike.

Each resampler holds curves (region, subject, coordinate), and relabels all regions together. If
there are few relabellings it takes each once, and the p-value is exact.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from riemdask.arrays import Array

_TINY = 1e-300


def compressed(curves: Array) -> Array:
    """The same inner products between subjects, in no more coordinates than there are subjects."""
    return np.linalg.qr(curves.T, mode="r").T if curves.shape[1] > len(curves) else curves


def _ratio(signal: Array, spread: Array) -> Array:
    ratio: Array = signal / np.maximum(spread, 1e-12 * signal + _TINY)
    return ratio


@dataclass(frozen=True)
class Regrouping:
    """F = Σ_d ‖x̄_d − x̄‖² / ((1 − 1/D) Σ_d tr S_d / n_d), with subjects dealt to groups anew.

    The denominator is the numerator's expectation under the null, also when the groups differ in
    size and covariance (Brunner, Dette and Munk 1997). Its degrees of freedom change with the deal,
    so F is brought to the scale of χ² first. Without that, a small group with a large spread
    rejects too often.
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
    def smallest_p(self) -> float:
        """Among all groupings, the true one ties with those that exchange groups of one size."""
        ties = math.prod(map(math.factorial, Counter(self.sizes).values()))
        return (ties if self.others <= self.n_resamples else 1) / (1 + self.count)

    @property
    def labels(self) -> Array:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def observed(self) -> Array:
        return self._statistics(self.labels[None])[:, 0]

    def draw(self, start: int, stop: int) -> Array:
        if self.others <= self.n_resamples:
            return self._statistics(self.labels[self._orders[start + 1 : stop + 1].argsort(axis=1)])
        random = np.random.default_rng([self.seed, start])
        return self._statistics(random.permuted(np.tile(self.labels, (stop - start, 1)), axis=1))

    @functools.cached_property
    def _orders(self) -> Array:
        total = sum(self.sizes)
        return np.fromiter(_deals(range(total), self.sizes), (np.uint8, total))

    @functools.cached_property
    def _concentration(self) -> Array:
        """tr Σ² / (tr Σ)² of all subjects, (region, 1): one over the curves' effective dimension.

        The estimate is that of Huynh and Feldt (1976), and is the same for every deal.
        """
        centred, size = self.curves - self.curves.mean(axis=1, keepdims=True), sum(self.sizes)
        scatter = centred.mT @ centred
        scatter /= np.maximum(np.linalg.trace(scatter), _TINY)[:, None, None]
        plain = (scatter**2).sum(axis=(1, 2))[:, None]
        corrected: Array = ((size - 1) * plain - 1) / (size - 2 * plain)
        return corrected.clip(0, 1)

    def _statistics(self, labels: Array) -> Array:
        sizes, regions = np.array(self.sizes), len(self.curves)
        weights = (labels[:, None] == np.arange(len(sizes))[:, None]) / sizes[:, None]
        weights = weights.reshape(-1, labels.shape[1])
        means = (weights @ self.curves).reshape(regions, len(labels), len(sizes), -1)
        powers = (np.vecdot(self.curves, self.curves) @ weights.T).reshape(means.shape[:3])
        errors = ((powers - np.vecdot(means, means)) / (sizes - 1)).clip(_TINY)
        means -= means.mean(axis=2, keepdims=True)
        total, contrasts = errors.sum(axis=2), len(sizes) - 1
        ratio = _ratio(np.vecdot(means, means).sum(axis=2), total * contrasts / len(sizes))
        # Satterthwaite's degrees of freedom, per contrast. For F with m and n of them,
        # (n + m/2 − 1) log(1 + mF/n) is close to χ² with m.
        freedom = 1 / ((errors / total[..., None]) ** 2 / (sizes - 1)).sum(axis=2) / contrasts
        scale = freedom + 0.5 - self._concentration / contrasts
        statistics: Array = scale * np.log1p(ratio / freedom)
        return statistics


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
    def smallest_p(self) -> float:
        return 1 / (1 + self.count)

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
