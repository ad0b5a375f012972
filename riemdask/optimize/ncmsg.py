"""The penalised likelihood of x_i ~ N(μ, τ_i Σ), on the manifold where ∏τ = 1."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from riemdask.arrays import Array
from riemdask.kernels.hermitian import symmetrize
from riemdask.optimize.descent import Problem, Vector
from riemdask.points import Points

type _Entrywise = Callable[[Array, float], Array]

# ρ(v) and v ρ′(v), given κ.
_PENALTIES: dict[str, tuple[_Entrywise, _Entrywise]] = {
    "kl": (lambda v, k: k / v + np.log(v), lambda v, k: 1 - k / v),
    "l1": (lambda v, k: abs(1 / v - 1 / k), lambda v, k: np.sign(v - k) / v),
    "l2": (lambda v, k: (1 / v - 1 / k) ** 2, lambda v, k: -2 * (1 / v - 1 / k) / v),
    "bw": (lambda v, k: (v**-0.5 - k**-0.5) ** 2, lambda v, k: (k * v) ** -0.5 - 1 / v),
    "af": (lambda v, k: np.log(v / k) ** 2, lambda v, k: 2 * np.log(v / k)),
}


def _pack(location: Array, scatter: Array, textures: Array) -> Points:
    return Points({"location": location, "scatter": scatter, "textures": textures}, 0)


def _unpack(point: Points) -> tuple[Array, Array, Array]:
    return point.location, point.scatter, point.textures


@dataclass(frozen=True)
class NCMSGProblem(Problem):
    """The objective F of `NCMSG` for samples (p, n), under one of two metrics::

        fisher:   (∑ 1/τ) ξ_μᵀΣ⁻¹η_μ + (n/2) tr(Σ⁻¹ξ_Σ Σ⁻¹η_Σ) + (p/2) ∑ ξ_τ η_τ/τ²
        product:  ξ_μᵀη_μ + tr(Σ⁻¹ξ_Σ Σ⁻¹η_Σ) + ∑ ξ_τ η_τ/τ²

    The first has a second-order retraction, and the second its exponential map.
    """

    samples: Array
    penalty: str
    beta: float
    kappa: float
    metric: str

    def start(self) -> Points:
        size, count = self.samples.shape
        return _pack(self.samples.mean(axis=1), self.kappa * np.eye(size), np.ones(count))

    def cost(self, point: Points) -> float:
        location, scatter, textures = _unpack(point)
        if not (np.isfinite(scatter).all() and (textures > 0).all()):
            return math.inf
        values, vectors = np.linalg.eigh(scatter)
        if values[0] <= 0:
            return math.inf
        variances = np.outer(values, textures)
        squares = (vectors.T @ (self.samples - location[:, None])) ** 2
        penalty = _PENALTIES[self.penalty][0](variances, self.kappa)
        return float(np.mean(np.log(variances) + squares / variances + self.beta * penalty))

    def gradient(self, point: Points) -> Vector:
        location, scatter, textures = _unpack(point)
        values, vectors = np.linalg.eigh(scatter)
        variances, residuals = np.outer(values, textures), self.samples - location[:, None]
        pulls = 1 + self.beta * _PENALTIES[self.penalty][1](variances, self.kappa)
        radii = ((vectors.T @ residuals) ** 2 / variances).sum(axis=0)
        # The Euclidean gradient G, as G_μ, Σ G_Σ Σ and τ² G_τ.
        parts = (
            -2 * np.linalg.solve(scatter, residuals @ (1 / textures)),
            (vectors * values * pulls.sum(axis=1)) @ vectors.T - residuals / textures @ residuals.T,
            textures * (pulls.sum(axis=0) - radii),
        )
        matrix, of_scatter, of_textures = self._weights(point)
        raised = np.linalg.solve(matrix, parts[0]), parts[1] / of_scatter, parts[2] / of_textures
        return self.project(point, _pack(*(part / self.samples.size for part in raised)))

    def inner(self, point: Points, a: Vector, b: Vector) -> float:
        matrix, of_scatter, of_textures = self._weights(point)
        left, right = np.linalg.solve(point.scatter, np.stack([a.scatter, b.scatter]))
        return float(
            a.location @ matrix @ b.location
            + of_scatter * np.vdot(left, right.T)
            + of_textures * (a.textures * b.textures / point.textures**2).sum()
        )

    def project(self, point: Points, vector: Vector) -> Vector:
        excess = point.textures * np.mean(vector.textures / point.textures)
        return _pack(vector.location, symmetrize(vector.scatter), vector.textures - excess)

    def retract(self, point: Points, vector: Vector) -> Points:
        (location, scatter, textures), (move, bend, stretch) = _unpack(point), _unpack(vector)
        relative = np.linalg.solve(scatter, bend)
        if self.metric == "product":
            moved = symmetrize(scatter @ scipy.linalg.expm(relative))
            return _pack(location + move, moved, textures * np.exp(stretch / textures))
        (size, count), total = self.samples.shape, (1 / textures).sum()
        drift = (stretch / textures**2).sum() / total * move + relative.T @ move
        curve = symmetrize(bend @ relative) - total / count * np.outer(move, move)
        swell = stretch**2 / textures - move @ np.linalg.solve(scatter, move) / size
        textures = textures + stretch + swell / 2
        textures /= np.exp(np.log(textures).mean())
        return _pack(location + move + drift / 2, scatter + bend + curve / 2, textures)

    def _weights(self, point: Points) -> tuple[Array, float, float]:
        """The metric's matrix for the location, and its factors for the other two parts."""
        size, count = self.samples.shape
        if self.metric == "product":
            return np.eye(size), 1.0, 1.0
        return (1 / point.textures).sum() * np.linalg.inv(point.scatter), count / 2, size / 2
