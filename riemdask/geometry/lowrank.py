"""Positive semidefinite matrices of one rank, with the Bures–Wasserstein metric."""

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.geometry.space import Assessment, Space, Sums, are_finite, weighted_sum
from riemdask.kernels.hermitian import adjoint, symmetrize


class LowRankWasserstein(Space):
    """Matrices (p, p) cut to their `rank` largest eigenvalues; they need share no subspace.

    With X = YYᴴ and M = BBᴴ, both factors p × r, and the SVD YᴴB = UΣVᴴ, the tangent vector is
    YUVᴴ − B. Massart and Absil (2020); Sabbagh, Ablin, Varoquaux, Gramfort and Engemann (2019).
    """

    dims = ("channel", "channel2")

    def __init__(self, rank: int) -> None:
        self.rank = rank

    def check(self, points: Array) -> None:
        super().check(points)
        if not (points.shape[1] == points.shape[2] and 0 < self.rank <= points.shape[1]):
            raise InputError(f"Expected square matrices of at least {self.rank} channels.")

    def _factors(self, points: Array) -> Array:
        values, vectors = np.linalg.eigh(points.astype(np.result_type(points, float)))
        top = slice(-self.rank, None)
        factors: Array = vectors[..., top] * np.sqrt(values[..., None, top].clip(0))
        return factors

    def log(self, points: Array, base: Array) -> Array:
        finite, reference = are_finite(points)[:, None, None], self._factors(base)
        factors = self._factors(np.where(finite, points, 0))
        left, _, right = np.linalg.svd(adjoint(factors) @ reference)
        return np.where(finite, factors @ (left @ right) - reference, np.nan)

    def exp(self, vectors: Array, base: Array) -> Array:
        factors = self._factors(base) + vectors
        return symmetrize(factors @ adjoint(factors))

    def start(self, points: Array, weights: Array) -> Array:
        return weighted_sum(weights, points)

    def assess(self, centre: Array, means: Sums) -> Assessment:
        point, norm, dispersion = super().assess(centre, means)
        return point, norm / float(centre.trace().real) ** 0.5, dispersion
