"""The likelihood of x_i ~ N(0, τ_i UUᴴ + I), and how well any estimator can do."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.kernels.hermitian import adjoint
from riemdask.optimize.descent import Problem, Vector
from riemdask.points import Points


def _pack(basis: Array, textures: Array) -> Points:
    return Points({"basis": basis, "textures": textures}, 0)


def _subspace_information(textures: Array) -> float:
    return float((textures**2 / (1 + textures)).sum())


class Bounds(NamedTuple):
    """The least mean squared errors of an unbiased estimator."""

    subspace: float
    """Of the principal angles: (p − k) k / ∑ τ²/(1 + τ)."""
    textures: float
    """Of log τ: ∑ (1 + 1/τ)² / k for complex samples, and twice that for real ones."""


def cramer_rao_bounds(
    textures: Array, n_channels: int, rank: int, *, is_complex: bool = False
) -> Bounds:
    """The intrinsic bounds of `HeteroscedasticPCA`, for textures (n,) in units of the noise power.

    With p = `n_channels` and k = `rank`, they are the least mean squared errors of an unbiased
    estimator (Collas, Bouchard, Breloy, Ginolhac, Ren and Ovarlez 2021).

    Returns
    -------
    subspace
        Of the principal angles: (p − k) k / ∑ τ²/(1 + τ).
    textures
        Of log τ: ∑ (1 + 1/τ)² / k if the samples are complex, and twice that if they are real.
    """
    textures = np.asarray(textures, float)
    if not (0 < rank < n_channels and textures.ndim == 1 and (textures > 0).all()):
        raise InputError("Give one vector of positive textures, and a rank below n_channels.")
    return Bounds(
        (n_channels - rank) * rank / _subspace_information(textures),
        float(((1 + 1 / textures) ** 2).sum()) / rank * (1 if is_complex else 2),
    )


@dataclass(frozen=True)
class SubspaceProblem(Problem):
    """mean[k log(1 + τ) − ‖Uᴴx‖² τ/(1 + τ)] for samples (p, n) whose noise power is 1.

    That is the negative log-likelihood of a complex sample, and twice that of a real one, up to a
    constant. The metrics are::

        fisher:   2 mean[τ²/(1 + τ)] Re tr(ξ_Uᴴη_U) + k mean[ξ_τ η_τ/(1 + τ)²]
        product:  Re tr(ξ_Uᴴη_U) + ∑ ξ_τ η_τ/τ²

    A step takes U to the polar factor of U + ξ, and τ to τ + ξ + ξ²/2τ, which is positive.
    """

    samples: Array
    rank: int
    metric: str

    def start(self) -> Points:
        basis = np.linalg.svd(self.samples, full_matrices=False)[0][:, : self.rank]
        return _pack(basis, self._energies(basis) / self.rank + 1e-3)

    def cost(self, point: Points) -> float:
        textures, energies = point.textures, self._energies(point.basis)
        value = np.mean(self.rank * np.log1p(textures) - energies * textures / (1 + textures))
        return float(value) if np.isfinite(value) else math.inf

    def gradient(self, point: Points) -> Vector:
        basis, textures = point.basis, point.textures
        weighted = self.samples * (textures / (1 + textures)) @ (adjoint(self.samples) @ basis)
        slopes = (self.rank - self._energies(basis) / (1 + textures)) / (1 + textures)
        of_basis, of_textures = (len(textures) * weight for weight in self._weights(textures))
        return self.project(point, _pack(-2 * weighted / of_basis, slopes / of_textures))

    def free_gradient(self, point: Points) -> Vector:
        """A sample no stronger than the noise has its best texture at 0."""
        gradient = self.gradient(point)
        return _pack(gradient.basis, np.minimum(gradient.textures, point.textures))

    def inner(self, point: Points, a: Vector, b: Vector) -> float:
        of_basis, of_textures = self._weights(point.textures)
        return float(
            of_basis * np.vdot(a.basis, b.basis).real + of_textures @ (a.textures * b.textures)
        )

    def project(self, point: Points, vector: Vector) -> Vector:
        inside = point.basis @ (adjoint(point.basis) @ vector.basis)
        return _pack(vector.basis - inside, vector.textures)

    def retract(self, point: Points, vector: Vector) -> Points:
        left, _, right = np.linalg.svd(point.basis + vector.basis, full_matrices=False)
        textures, step = point.textures, vector.textures
        return _pack(left @ right, textures + step + step**2 / (2 * textures))

    def _energies(self, basis: Array) -> Array:
        energies: Array = (abs(adjoint(basis) @ self.samples) ** 2).sum(axis=0)
        return energies

    def _weights(self, textures: Array) -> tuple[float, Array]:
        if self.metric == "product":
            return 1.0, textures**-2.0
        count = len(textures)
        return 2 * _subspace_information(textures) / count, self.rank / count / (1 + textures) ** 2
