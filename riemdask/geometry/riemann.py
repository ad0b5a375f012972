"""Positive definite matrices with the affine-invariant metric."""

import functools
import math

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.space import Sums, squared_norms, weighted_sum
from riemdask.geometry.spd import PositiveDefinite, congruence, power, whitener_of
from riemdask.kernels import spectral, triangular
from riemdask.kernels.handover import LARGEST_FOR_VECTORS
from riemdask.kernels.hermitian import adjoint, as_real, symmetrize, unpack
from riemdask.kernels.nearest import pruned_log_norms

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
        squares, spreads = spectral.log_norms(points, whitener_of(other))
        if np.count_nonzero(wide := spreads > _WIDE):
            rows = points[wide]
            squares[wide] = self.paired_divergence(rows, np.broadcast_to(other, rows.shape))
        return squares

    def paired_divergence(self, points: Array, others: Array) -> Array:
        logs = spectral.floored_logs(relative_eigenvalues(points, others))
        # Rounding is relative to the largest eigenvalue. Where others are far below it, take them
        # from the swapped pair, whose largest they are.
        if (wide := np.ptp(logs, axis=1) > _WIDE).any():
            swapped = spectral.floored_logs(relative_eigenvalues(others[wide], points[wide]))
            forward, backward = np.sort(logs[wide]), np.sort(-swapped)
            nearer_top = forward[:, -1:] - forward < backward - backward[:, :1]
            logs[wide] = np.where(nearer_top, forward, backward)
        return squared_norms(logs)

    def pruned_divergences(self, points: Array, centres: Array, offsets: Array) -> Array:
        """Tangent vectors are no farther apart than their points, as the curvature is negative.

        Taken amid the centres, that bound is about 99% tight on real data.
        """
        copies = 2 if np.iscomplexobj(points) or np.iscomplexobj(centres) else 1
        if len(centres) < _FEWEST_TO_PRUNE or copies**2 * centres[0].size > LARGEST_FOR_VECTORS:
            return super().pruned_divergences(points, centres, offsets)
        own, theirs = (as_real(points), as_real(centres)) if copies == 2 else (points, centres)
        seen = _seen_from_amid(theirs.astype(float).tobytes(), theirs.shape[1])
        table, spreads = pruned_log_norms(own, *seen, copies * offsets)
        table /= copies
        if np.count_nonzero(wide := spreads > _WIDE):
            table[wide] = super().pruned_divergences(points[wide], centres, offsets)
        return table

    def align(self, points: Array, centre: Array, target: Array, factor: float) -> Array:
        if factor == 1:
            return super().align(points, centre, target, factor)
        return spectral.powm(points, factor, power(centre, -0.5))

    def start(self, points: Array, weights: Array) -> Array:
        # Scaled alike first, or the largest matrices would decide the shape.
        traces = np.einsum("nii->n", points).real.astype(float)
        return super().start(points, weights / traces) * math.exp(weights @ np.log(traces))

    def sums(self, points: Array, weights: Array, centre: Array) -> Sums:
        """In the coordinates of the Cholesky factor, which is far cheaper than the root."""
        vectors = spectral.logm(points, whitener_of(centre), packed=True)
        return weights @ vectors, weights @ squared_norms(vectors)

    def curvature(self, sample: Array, weights: Array, centre: Array) -> _Hessian:
        return _Hessian(sample, weights, centre)

    def step(self, centre: Array, means: Sums, curvature: _Hessian) -> Array:
        """A Newton step: the gradient is that of all points, the Hessian the sample's."""
        root = np.linalg.cholesky(centre)
        # Parallel transport to where the Hessian was taken is a rotation of the coordinates.
        left, _, right = np.linalg.svd(curvature.whitener @ root)
        turn = left @ right
        direction = curvature.solve(turn @ unpack(means[0], len(centre)) @ adjoint(turn))
        return congruence(root @ adjoint(turn), spectral.expm(symmetrize(direction)[None])[0])


@functools.lru_cache(8)
def _seen_from_amid(centres: bytes, size: int) -> tuple[Array, Array, Array]:
    """What `pruned_log_norms` takes of the centres. A map asks for it again in every batch."""
    space, stack = AffineInvariant(), np.frombuffer(centres).reshape(-1, size, size)
    traces = np.einsum("nii->n", stack)
    anchor = weighted_sum(np.exp(np.log(traces).mean()) / traces / len(stack), stack)
    anchor = space.exp(space.log(stack, anchor).mean(axis=0, keepdims=True), anchor)[0]
    whiteners = np.array([whitener_of(matrix) for matrix in (anchor, *stack)])
    return whiteners[0], spectral.logm(stack, whiteners[0]), whiteners[1:]


def relative_eigenvalues(points: Array, others: Array) -> Array:
    """The eigenvalues of M⁻¹X, pair by pair."""
    halves = triangular.solve_triangular(*map(triangular.cholesky, (others, points)))
    return spectral.eigenvalues(halves @ adjoint(halves))


def coth_gains(logs: Array) -> Array:
    """x coth x for x = (l_i − l_j)/2, from log eigenvalues (n, p)."""
    halves = logs / 2
    gaps = np.maximum(abs(halves[:, :, None] - halves[:, None, :]), 1e-6)
    gains: Array = gaps / np.tanh(gaps)
    return gains


class _Hessian:
    """ξ ↦ mean V[(VᴴξV) ∘ G]Vᴴ, where W X Wᴴ = V diag(exp l) Vᴴ.

    G_ij = x coth x with x = (l_i − l_j)/2. A sample is only good to three digits, so single
    precision loses nothing.
    """

    def __init__(self, sample: Array, weights: Array, centre: Array) -> None:
        self.whitener = whitener_of(centre)
        values, vectors = spectral.eigh(sample, self.whitener)
        logs = spectral.floored_logs(values).astype(np.float32)
        self.gains = coth_gains(logs) * weights.astype(np.float32)[:, None, None]
        single = np.complex64 if vectors.dtype.kind == "c" else np.float32
        self.rows = np.ascontiguousarray(adjoint(vectors), single)
        self.columns = np.ascontiguousarray(adjoint(self.rows))

    def solve(self, gradient: Array) -> Array:
        """By conjugate gradients."""
        scale, stacked = np.linalg.norm(gradient) or 1.0, self.rows.reshape(-1, len(gradient))
        direction = residual = (gradient / scale).astype(stacked.dtype)
        solution, square = np.zeros_like(gradient), np.vdot(residual, residual).real
        for _ in range(_CONJUGATE_GRADIENTS):
            if square <= 1e-6:
                break
            rotated = (stacked @ direction).reshape(self.rows.shape) @ self.columns
            rotated *= self.gains
            product = adjoint(stacked) @ (rotated @ self.rows).reshape(stacked.shape)
            length = square / np.vdot(direction, product).real
            solution, residual = solution + length * direction, residual - length * product
            previous, square = square, np.vdot(residual, residual).real
            direction = residual + square / previous * direction
        result: Array = scale * solution
        return result
