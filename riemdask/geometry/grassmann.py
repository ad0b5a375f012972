"""Subspaces."""

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.space import Space, are_finite, squared_norms
from riemdask.kernels.hermitian import adjoint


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
        left, cosines, right = np.linalg.svd(adjoint(points) @ base)
        principal = points @ left
        normal = principal - base @ (adjoint(base) @ principal)
        sines = np.linalg.norm(normal, axis=1)
        stretch = 1 / np.sinc(np.arctan2(sines, cosines) / np.pi)
        return np.where(inside, (normal * stretch[:, None]) @ right, np.nan)

    def exp(self, vectors: Array, base: Array) -> Array:
        finite = are_finite(vectors)[:, None, None]
        left, angles, right = np.linalg.svd(np.where(finite, vectors, 0), full_matrices=False)
        moved = base @ adjoint(right) * np.cos(angles)[:, None] + left * np.sin(angles)[:, None]
        return np.where(finite, moved @ right, np.nan)

    def start(self, points: Array, weights: Array) -> Array:
        """The leading eigenvectors of the mean projector."""
        columns = np.hstack(list(points * np.sqrt(weights)[:, None, None]))
        basis: Array = np.linalg.eigh(columns @ adjoint(columns))[1][:, -points.shape[-1] :]
        return basis
