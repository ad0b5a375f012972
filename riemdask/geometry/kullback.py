"""Positive definite matrices with the symmetrised Kullback–Leibler divergence."""

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.riemann import AffineInvariant, relative_eigenvalues
from riemdask.geometry.space import Assessment, Sums
from riemdask.geometry.spd import PositiveDefinite, whitener_of
from riemdask.kernels import spectral, triangular
from riemdask.kernels.hermitian import adjoint


class KullbackLeibler(PositiveDefinite):
    """The metric ``"kl"``: KL(X‖M) + KL(M‖X) = (tr M⁻¹X + tr X⁻¹M)/2 − p, of centred Gaussians.

    It is no squared distance, so `distance` returns it as it is, and it has no tangent vectors.
    The centre is midway between the arithmetic and the harmonic mean (Moakher and Batchelor 2006).
    """

    closed_form = True
    has_distance = False

    def divergence(self, points: Array, other: Array) -> Array:
        return _total(spectral.eigenvalues(points, whitener_of(other)))

    def paired_divergence(self, points: Array, others: Array) -> Array:
        return _total(relative_eigenvalues(points, others))

    def geodesic(self, start: Array, end: Array, fraction: float) -> Array:
        """That of the affine-invariant metric, which this divergence induces."""
        point: Array = AffineInvariant().geodesic(start, end, fraction)
        return point

    def align(self, points: Array, centre: Array, target: Array, factor: float) -> Array:
        return AffineInvariant().align(points, centre, target, factor)

    def sums(self, points: Array, weights: Array, centre: Array) -> Sums:
        rows = triangular.inverse_factors(points) * np.sqrt(weights)[:, None, None]
        rows = rows.reshape(-1, len(centre))
        return np.tensordot(weights, points, 1), adjoint(rows) @ rows

    def assess(self, centre: Array, means: Sums) -> Assessment:
        arithmetic, inverse = means
        whitener = whitener_of(inverse)
        point = self.geodesic(adjoint(whitener) @ whitener, arithmetic, 0.5)
        return point, 0.0, max(float(np.vdot(point, inverse).real) - len(point), 0.0)


def _total(values: Array) -> Array:
    total: Array = ((values - 1) ** 2 / np.where(values > 0, 2 * values, np.nan)).sum(axis=1)
    return total
