"""Positive semidefinite matrices of one rank, with the Bures–Wasserstein metric."""

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.geometry.space import Assessment, Space, Sums, are_finite, weighted_sum
from riemdask.kernels import spectral
from riemdask.kernels.hermitian import adjoint, symmetrize
from riemdask.points import in_double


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

    def _factors(self, values: Array, vectors: Array) -> Array:
        top = values.argsort(kind="stable")[..., None, -self.rank :]
        scaled = vectors * np.sqrt(values[..., None, :].clip(0))
        return np.take_along_axis(scaled, top, axis=-1)

    def _reference(self, base: Array) -> Array:
        """By LAPACK, whose signs are the coordinates of the tangent vectors."""
        return self._factors(*np.linalg.eigh(in_double(base)))

    def log(self, points: Array, base: Array) -> Array:
        finite, reference = are_finite(points)[:, None, None], self._reference(base)
        factors = self._factors(*spectral.eigh(np.where(finite, points, 0)))
        left, _, right = spectral.svd(adjoint(factors) @ reference)
        return np.where(finite, factors @ (left @ right) - reference, np.nan)

    def exp(self, vectors: Array, base: Array) -> Array:
        factors = self._reference(base) + vectors
        return symmetrize(factors @ adjoint(factors))

    def start(self, points: Array, weights: Array) -> Array:
        return weighted_sum(weights, points)

    def assess(self, centre: Array, means: Sums) -> Assessment:
        point, norm, dispersion = super().assess(centre, means)
        return point, norm / float(centre.trace().real) ** 0.5, dispersion
