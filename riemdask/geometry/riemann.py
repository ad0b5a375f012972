"""Positive definite matrices with the affine-invariant metric."""

import math

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.space import Sums, weighted_sum
from riemdask.geometry.spd import PositiveDefinite, congruence, power
from riemdask.kernels import spectral, triangular
from riemdask.kernels.hermitian import adjoint, pack, unpack

_CONJUGATE_GRADIENTS = 20


class AffineInvariant(PositiveDefinite):
    """The metric ``"riemann"``: d(X, M) = ‖log(M^−½ X M^−½)‖_F.

    Distances do not change under X ↦ A X Aᴴ or X ↦ X⁻¹. Tangent vectors are the upper triangle
    of that logarithm, row by row, with the off-diagonal entries times √2; for complex matrices
    the imaginary parts follow. Bhatia, Positive Definite Matrices (2007), chapter 6.
    """

    def log(self, points: Array, base: Array) -> Array:
        return spectral.logm(points, power(base, -0.5), packed=True)

    def exp(self, vectors: Array, base: Array) -> Array:
        return congruence(power(base, 0.5), spectral.expm(unpack(vectors, len(base))))

    def divergence(self, points: Array, other: Array) -> Array:
        whitener = triangular.inverse_factors(other[None])[0]
        return _squared_logs(spectral.eigenvalues(points, whitener))

    def paired_divergence(self, points: Array, others: Array) -> Array:
        halves = triangular.solve_triangular(*map(triangular.cholesky, (others, points)))
        return _squared_logs(spectral.eigenvalues(halves @ adjoint(halves)))

    def start(self, points: Array, weights: Array) -> Array:
        # Scaled alike first, or the largest matrices would decide the shape.
        traces = np.einsum("nii->n", points).real.astype(float)
        return weighted_sum(weights / traces, points) * math.exp(weights @ np.log(traces))

    def step(self, centre: Array, means: Sums, sample: Array, weights: Array) -> Array:
        """A Newton step: the gradient is that of all points, the Hessian the sample's."""
        gradient = unpack(means[0], len(centre))
        values, vectors = spectral.eigh(sample, power(centre, -0.5))
        direction = _solve_hessian(values, vectors, weights, gradient)
        point: Array = self.exp(pack(direction)[None], centre)[0]
        return point


def _squared_logs(values: Array) -> Array:
    logs = np.log(np.where(values > 0, values, np.nan))
    squares: Array = np.einsum("ni,ni->n", logs, logs)
    return squares


def _solve_hessian(values: Array, vectors: Array, weights: Array, gradient: Array) -> Array:
    """Conjugate gradients for mean V[(VᴴξV) ∘ G]Vᴴ = gradient.

    G_ij = x coth x with x = (log λ_i − log λ_j)/2.
    """
    size = len(gradient)
    logs = np.log(values)
    half_gaps = np.maximum(0.5 * abs(logs[:, :, None] - logs[:, None, :]), 1e-8)
    gains = weights[:, None, None] * half_gaps / np.tanh(half_gaps)
    rows = np.ascontiguousarray(adjoint(vectors))
    columns, stacked = np.ascontiguousarray(vectors), rows.reshape(-1, size)
    solution, residual = np.zeros_like(gradient), gradient
    direction = residual
    first = square = np.vdot(residual, residual).real
    for _ in range(_CONJUGATE_GRADIENTS):
        if square <= 1e-7 * first:
            break
        rotated = (stacked @ direction).reshape(rows.shape) @ columns
        product = adjoint(stacked) @ ((rotated * gains) @ rows).reshape(-1, size)
        length = square / np.vdot(direction, product).real
        solution, residual = solution + length * direction, residual - length * product
        previous, square = square, np.vdot(residual, residual).real
        direction = residual + square / previous * direction
    return solution
