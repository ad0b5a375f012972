"""Subspaces."""

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.geometry.secants import Secants
from riemdask.geometry.space import Space, Sums, are_finite, squared_norms
from riemdask.kernels import spectral
from riemdask.kernels.hermitian import adjoint
from riemdask.points import in_double

_PAIRS = 16_384


class Grassmann(Space):
    """Subspaces, real or complex, each given by an orthonormal basis (p, k).

    The distance is the norm of the principal angles, and does not depend on the bases. Edelman,
    Arias and Smith (1998).
    """

    dims = ("channel", "component")

    def contains(self, points: Array) -> Array:
        with np.errstate(invalid="ignore"):
            inside: Array = (
                squared_norms(adjoint(points) @ points - np.eye(points.shape[-1])) < 1e-9
            )
        return inside

    def explain(self, point: Array) -> str:
        return "a basis is not orthonormal; take the Q of numpy.linalg.qr"

    def log(self, points: Array, base: Array) -> Array:
        inside = self.contains(points)[:, None, None]
        points = np.where(inside, points, base).astype(np.result_type(points, base, float))
        left, cosines, right = spectral.svd(adjoint(points) @ base)
        principal = points @ left
        normal = principal - base @ (adjoint(base) @ principal)
        sines = np.linalg.norm(normal, axis=1)
        stretch = 1 / np.sinc(np.arctan2(sines, cosines) / np.pi)
        return np.where(inside, (normal * stretch[:, None]) @ right, np.nan)

    def divergence(self, points: Array, other: Array) -> Array:
        return self.divergences(points, other[None])[:, 0]

    def divergences(self, points: Array, others: Array) -> Array:
        (count, size, rank), inside = points.shape, self.contains(points)
        if others.shape[1:] != (size, rank):
            raise InputError(
                f"Bases of shape {points.shape[1:]} and {others.shape[1:]} cannot be compared. "
                "Estimate all with the same channels and rank."
            )
        rows = adjoint(np.where(inside[:, None, None], points, np.nan)).reshape(-1, size)
        table, step = np.empty((count, len(others))), max(_PAIRS // max(count, 1), 1)
        for start in range(0, len(others), step):
            some = in_double(others[start : start + step])
            overlaps = (rows @ np.hstack(list(some))).reshape(count, rank, len(some), rank)
            overlaps = overlaps.swapaxes(1, 2).reshape(-1, rank, rank)
            squares = spectral.eigenvalues(overlaps @ adjoint(overlaps).copy()).clip(0, 1)
            sums = squared_norms(np.arccos(np.sqrt(squares)))
            # Squared cosines resolve neither tiny distances nor angles that are almost right.
            rough = np.flatnonzero((sums < 1e-4) | ((squares < 1e-10) @ np.ones(rank) > 0))
            if len(rough):
                own, theirs = np.divmod(rough, len(some))
                sums[rough] = self.paired_divergence(points[own], some[theirs])
            table[:, start : start + step] = sums.reshape(count, len(some))
        return table

    def paired_divergence(self, points: Array, others: Array) -> Array:
        inside = self.contains(others)
        others = np.where(inside[:, None, None], in_double(others), np.eye(*others.shape[1:]))
        return np.where(inside, squared_norms(self.log(points, others)), np.nan)

    def exp(self, vectors: Array, base: Array) -> Array:
        finite = are_finite(vectors)[:, None, None]
        left, angles, right = np.linalg.svd(np.where(finite, vectors, 0), full_matrices=False)
        moved = base @ adjoint(right) * np.cos(angles)[:, None] + left * np.sin(angles)[:, None]
        return np.where(finite, moved @ right, np.nan)

    def sums(self, points: Array, weights: Array, centre: Array) -> Sums:
        """Each logarithm is (I − BBᴴ) U G for a small G, so their sum is one product."""
        size, rank = centre.shape
        rows = adjoint(in_double(points)).reshape(-1, size)
        left, cosines, right = spectral.svd((rows @ centre).reshape(-1, rank, rank))
        angles = np.arccos(cosines.clip(0, 1))
        factors = left * (weights[:, None] / np.sinc(angles / np.pi))[:, None] @ right
        total = adjoint(rows) @ factors.reshape(-1, rank)
        return total - centre @ (adjoint(centre) @ total), weights @ squared_norms(angles)

    def curvature(self, sample: Array, weights: Array, centre: Array) -> Secants:
        """Scattered subspaces make the cost so flat that gradient steps take dozens of passes."""
        return Secants()

    def step(self, centre: Array, means: Sums, curvature: Secants) -> Array:
        direction = curvature.direction(centre, means[0])
        point: Array = self.exp((direction - centre @ (adjoint(centre) @ direction))[None], centre)[
            0
        ]
        return point

    def start(self, points: Array, weights: Array) -> Array:
        """The leading eigenvectors of the mean projector."""
        columns = (points * np.sqrt(weights)[:, None, None]).swapaxes(0, 1)
        columns = columns.reshape(len(columns), -1)
        basis: Array = np.linalg.eigh(columns @ adjoint(columns))[1][:, -points.shape[-1] :]
        return basis
