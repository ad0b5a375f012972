"""Positive definite matrices with the Bures–Wasserstein metric."""

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.space import Assessment, Sums
from riemdask.geometry.spd import PositiveDefinite, power
from riemdask.kernels import spectral
from riemdask.kernels.hermitian import adjoint, symmetrize


class Wasserstein(PositiveDefinite):
    """The metric ``"wasserstein"``: d²(X, M) = tr X + tr M − 2 tr (M^½ X M^½)^½.

    The tangent vector is the p × p matrix Y − M^½, where Y is the factor of X = YYᴴ nearest to
    M^½. Bhatia, Jain and Lim (2019).
    """

    def log(self, points: Array, base: Array) -> Array:
        root = power(base, 0.5)
        vectors: Array = power(base, -0.5) @ spectral.powm(points, 0.5, root) - root
        return vectors

    def exp(self, vectors: Array, base: Array) -> Array:
        factors = power(base, 0.5) + vectors
        return symmetrize(factors @ adjoint(factors))

    def divergence(self, points: Array, other: Array) -> Array:
        values = spectral.eigenvalues(points, adjoint(np.linalg.cholesky(other)))
        traces = np.einsum("nii->n", points).real + other.trace().real
        squares: Array = np.maximum(traces - 2 * np.sqrt(np.maximum(values, 0)).sum(axis=1), 0)
        return squares

    def assess(self, centre: Array, means: Sums) -> Assessment:
        point, norm, dispersion = super().assess(centre, means)
        return point, norm / float(centre.trace().real) ** 0.5, dispersion
