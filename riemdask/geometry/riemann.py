"""Positive definite matrices with the affine-invariant metric."""

import math

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.space import Sums, squared_norms, weighted_sum
from riemdask.geometry.spd import PositiveDefinite, congruence, power
from riemdask.kernels import spectral, triangular
from riemdask.kernels.hermitian import adjoint, pack, unpack

_CONJUGATE_GRADIENTS = 20
_FEWEST_TO_PRUNE = 4
_WIDE = math.log(2e5)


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
        return _squared_logs(spectral.eigenvalues(points, whitener), points, other[None])

    def paired_divergence(self, points: Array, others: Array) -> Array:
        return _squared_logs(relative_eigenvalues(points, others), points, others)

    def lower_bounds(self, points: Array, centres: Array) -> Array | None:
        """Tangent vectors are no farther apart than their points, as the curvature is negative.

        Taken amid the centres, the bound is about 99% tight on real data.
        """
        if len(centres) < _FEWEST_TO_PRUNE:
            return None
        dtype = np.result_type(points, centres)
        traces = np.einsum("nii->n", centres).real
        anchor = weighted_sum(np.exp(np.log(traces).mean()) / traces / len(centres), centres)
        anchor = self.exp(self.log(centres, anchor).mean(axis=0, keepdims=True), anchor)
        whitener = triangular.inverse_factors(anchor.astype(dtype))[0]
        own, theirs = (spectral.logm(x, whitener, packed=True) for x in (points, centres))
        norms = squared_norms(own)[:, None] + squared_norms(theirs)
        # The margin covers the rounding of the logarithms. A bound that failed rules nothing out.
        bounds: Array = np.fmax((1 - 1e-4) * norms - 2 * own @ theirs.T, 0)
        return bounds

    def align(self, points: Array, centre: Array, target: Array, factor: float) -> Array:
        if factor == 1:
            return super().align(points, centre, target, factor)
        return spectral.powm(points, factor, power(centre, -0.5))

    def start(self, points: Array, weights: Array) -> Array:
        # Scaled alike first, or the largest matrices would decide the shape.
        traces = np.einsum("nii->n", points).real.astype(float)
        return super().start(points, weights / traces) * math.exp(weights @ np.log(traces))

    def step(self, centre: Array, means: Sums, sample: Array, weights: Array) -> Array:
        """A Newton step: the gradient is that of all points, the Hessian the sample's."""
        gradient = unpack(means[0], len(centre))
        values, vectors = spectral.eigh(sample, power(centre, -0.5))
        direction = _solve_hessian(values, vectors, weights, gradient)
        point: Array = self.exp(pack(direction)[None], centre)[0]
        return point


def relative_eigenvalues(points: Array, others: Array) -> Array:
    """The eigenvalues of M⁻¹X, pair by pair."""
    halves = triangular.solve_triangular(*map(triangular.cholesky, (others, points)))
    return spectral.eigenvalues(halves @ adjoint(halves))


def _squared_logs(values: Array, points: Array, others: Array) -> Array:
    """∑ log² λ, from the eigenvalues of `points` relative to one or as many `others`."""
    logs = np.log(np.maximum(values, np.finfo(float).tiny))
    squares: Array = np.einsum("ni,ni->n", logs, logs)
    # Rounding is relative to the largest eigenvalue. Where the others are far below it, take them
    # from the swapped pair, whose largest they are.
    rows = np.flatnonzero(squares > _WIDE**2 / 2)
    if len(rows) and len(rows := rows[np.ptp(logs[rows], axis=1) > _WIDE]):
        swapped = relative_eigenvalues(np.broadcast_to(others, points.shape)[rows], points[rows])
        forward = np.sort(logs[rows])
        backward = np.sort(-np.log(np.maximum(swapped, np.finfo(float).tiny)))
        nearer_top = forward[:, -1:] - forward < backward - backward[:, :1]
        best = np.where(nearer_top, forward, backward)
        squares[rows] = np.einsum("ni,ni->n", best, best)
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
