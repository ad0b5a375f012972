"""Accuracy and area from a reference sample, with the map's classes as strata."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from riemdask.arrays import Array


class Estimate(NamedTuple):
    """A proportion, its standard error, and the ends of its confidence interval."""

    value: float
    standard_error: float
    low: float
    high: float


UNKNOWN = Estimate(np.nan, np.nan, np.nan, np.nan)


class StratifiedSample:
    """The estimators of Olofsson et al. (2014), for samples that may come in clusters.

    With n_ij samples mapped as i that are truly j, and the share W_i of the map in class i, the
    share of the area in cell (i, j) is p_ij = W_i n_ij / n_i. Each quantity is a ratio
    R = ∑ p_ij y_ij / ∑ p_ij x_ij. Its variance is that of its linearisation, with clusters as the
    independent units::

        d_ij = (y_ij − R x_ij) / ∑ p x          d̄_i = ∑_j d_ij n_ij / n_i
        V = ∑_c [∑_ij √(m_i / (m_i − 1)) (W_i / n_i) n_cij (d_ij − d̄_i)]²

    where m_i clusters meet stratum i. For clusters of one sample these are the paper's variances.
    A stratum with one cluster adds the largest variance it could have, and one with none is no part
    of the population.

    Olofsson, Foody, Herold, Stehman, Woodcock and Wulder, "Good practices for estimating area and
    assessing accuracy of land change", Remote Sensing of Environment 148, 42–57.

    Parameters
    ----------
    cluster, mapped, true, count
        (record,): `count` samples of that cluster are mapped as one class and are truly another.
    areas
        (class,): the mapped area of each class.
    level
        The confidence level of the intervals.
    """

    def __init__(
        self, cluster: Array, mapped: Array, true: Array, count: Array, areas: Array, level: float
    ) -> None:
        size = len(areas)
        self._cluster = np.unique(cluster, return_inverse=True)[1]
        self._mapped, self._true, self._count, self._level = mapped, true, count, level
        self.counts = np.zeros((size, size), np.int64)
        np.add.at(self.counts, (mapped, true), count)
        self.clusters = np.bincount(np.unique(self._cluster * size + mapped) % size, minlength=size)
        self.area = float(areas[self.clusters > 0].sum())
        self._weights = np.where(self.clusters > 0, areas / self.area, 0)
        self._samples = np.maximum(self.counts.sum(axis=1), 1)
        self.proportions = (self._weights / self._samples)[:, None] * self.counts
        self._right = np.eye(size)

    def overall(self) -> Estimate:
        """The share of the area that is mapped right."""
        return self._ratio(self._right, np.ones(1))

    def users(self, code: int) -> Estimate:
        """The share of the area mapped as a class that truly is that class."""
        mapped = self._right[:, [code]]
        return self._ratio(self._right * mapped, mapped)

    def producers(self, code: int) -> Estimate:
        """The share of a class's true area that is mapped as that class."""
        return self._ratio(self._right * self._right[code], self._right[code])

    def share(self, code: int) -> Estimate:
        """The share of the area that truly is a class."""
        return self._ratio(self._right[code], np.ones(1))

    def _ratio(self, y: Array, x: Array) -> Estimate:
        if not (total := (self.proportions * x).sum()):
            return UNKNOWN
        value = (self.proportions * y).sum() / total
        d = np.broadcast_to((y - value * x) / total, self.counts.shape)
        d = self._weights[:, None] * (d - ((d * self.counts).sum(axis=1) / self._samples)[:, None])
        factors = np.sqrt(self.clusters / np.maximum(self.clusters - 1, 1)) / self._samples
        terms = factors[self._mapped] * self._count * d[self._mapped, self._true]
        variance = np.sum(np.bincount(self._cluster, terms) ** 2)
        error = np.sqrt(variance + np.sum(np.ptp(d[self.clusters == 1], axis=1) ** 2) / 4)
        tail = (1 - self._level) / 2
        below = above = -ndtri(tail) * error
        if error < 1e-12:
            # Samples that all agree prove no certainty: m of them can miss this share of a stratum.
            missed = 1 - tail ** (1 / np.maximum(self.clusters, 1))
            below, above = (np.linalg.norm(missed * end) for end in (d.min(axis=1), d.max(axis=1)))
        return Estimate(*map(float, (value, error, max(value - below, 0), min(value + above, 1))))
