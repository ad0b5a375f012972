"""Means and covariances of vectors, as sums that merge without cancellation."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from riemdask.arrays import Array


@dataclass(frozen=True)
class Moments:
    """Total weight, mean, and scatter about the mean (Chan, Golub and LeVeque 1979)."""

    weight: float
    mean: Array
    scatter: Array
    """∑ w (x − mean)(x − mean)ᵀ, or only its diagonal."""

    @classmethod
    def of(cls, vectors: Array, weights: Array, *, diagonal: bool = False) -> Self:
        """The moments of vectors (n, d)."""
        weight = float(weights.sum())
        mean = weights @ vectors / (weight or 1.0)
        scaled = vectors - mean
        if diagonal:
            return cls(weight, mean, weights @ np.square(scaled, out=scaled))
        if (weights != 1).any():
            scaled *= np.sqrt(weights)[:, None]
        return cls(weight, mean, scaled.T @ scaled)

    def __add__(self, other: Self) -> Self:
        weight = self.weight + other.weight
        share = other.weight / (weight or 1.0)
        gap = other.mean - self.mean
        spread = gap**2 if self.scatter.ndim == 1 else np.outer(gap, gap)
        scatter = self.scatter + other.scatter + self.weight * share * spread
        return type(self)(weight, self.mean + share * gap, scatter)

    def __truediv__(self, weight: float) -> Self:
        return type(self)(self.weight / weight, self.mean, self.scatter / weight)

    @property
    def covariance(self) -> Array:
        return self.scatter / self.weight
