"""The Riemannian Gaussian distribution of positive definite matrices."""

import functools
import math
from dataclasses import dataclass
from typing import Any, Self

import mpmath
import numpy as np
from scipy.optimize import brentq
from scipy.special import multigammaln
from scipy.stats import ortho_group

from riemdask.arrays import AnyArray, Array
from riemdask.errors import InputError
from riemdask.geometry.riemann import AffineInvariant
from riemdask.geometry.spd import congruence, power
from riemdask.kernels.hermitian import symmetrize
from riemdask.stats.distance import distance, fixed_points
from riemdask.stats.mean import mean
from riemdask.stats.screening import frame_of

MAX_SIZE = 256


@dataclass(frozen=True, eq=False)
class RiemannianGaussian:
    """The density exp(−d²(X, M) / 2σ²) / Z(σ) of real SPD matrices, for the Riemannian volume.

    Said, Bombrun, Berthoumieu and Manton (2017). With K_jk = erf(σ(k − j)/2), bordered by ±1 for
    odd p, Z = π^(p²/2) / Γ_p(p/2) · 2^(p(p−1)/4) · (2πσ²)^(p/2) · exp(σ²p(p² − 1)/24) · Pf K.

    Parameters
    ----------
    mean
        M, (p, p).
    sigma
        σ. The mean squared distance is not σ², but at least p(p + 1)/2 times that.
    """

    mean: AnyArray
    sigma: float

    def __post_init__(self) -> None:
        frame = frame_of(self.mean, space := AffineInvariant())
        if frame.shape or frame.values.dtype.kind == "c" or frame.width > MAX_SIZE:
            raise InputError(f"The mean must be one real matrix of at most {MAX_SIZE} rows.")
        if not 0 < self.sigma < math.inf:
            raise InputError(f"sigma must be positive, not {self.sigma}.")
        fixed_points(frame, space)

    @classmethod
    def fit(cls, points: AnyArray, *, weights: Any = None) -> Self:
        """Maximum likelihood from matrices (..., p, p): the mean, and σ from the dispersion."""
        centre = mean(points, weights=weights, diagnostics=True)
        if centre.dispersion < 1e-24:
            raise InputError("The matrices are all the same. A fit needs at least two that differ.")
        size = len(centre.point)
        # Without curvature, σ² would be the dispersion over the dimension; with it, σ is less.
        flat = cls(centre.point, (2 * centre.dispersion / (size * (size + 1))) ** 0.5).sigma
        low = flat / (2 + size * flat**2) ** 0.5

        def excess(sigma: float) -> float:
            return _dispersion(size, sigma) / centre.dispersion - 1  # type: ignore[no-any-return]

        return cls(centre.point, brentq(excess, low, 1.001 * flat, xtol=1e-12 * flat))

    @property
    def log_normaliser(self) -> float:
        """log Z(σ)."""
        p, variance = len(self.mean), self.sigma**2
        volume = (
            p**2 / 2 * math.log(math.pi) - multigammaln(p / 2, p) + p * (p - 1) / 4 * math.log(2)
        )
        gaussian = p / 2 * math.log(2 * math.pi * variance) + variance * p * (p**2 - 1) / 24
        return float(volume + gaussian + _log_pfaffian(p, float(self.sigma))[0])

    @property
    def dispersion(self) -> float:
        """The expected squared distance from the mean, σ³ d(log Z)/dσ."""
        return _dispersion(len(self.mean), self.sigma)

    def log_density(self, points: AnyArray) -> AnyArray:
        """Of matrices (..., p, p); lazily if they are lazy."""
        return (
            distance(points, self.mean, squared=True) / (-2 * self.sigma**2) - self.log_normaliser
        )

    def sample(self, count: int, seed: int | np.random.Generator | None = None) -> Array:
        """Matrices (count, p, p), each from its own Metropolis chain on the log-eigenvalues."""
        random, size = np.random.default_rng(seed), len(self.mean)
        logs = self._log_eigenvalues(count, size, random)
        rotations = ortho_group.rvs(size, count, random).reshape(count, size, size)
        whitened = (rotations * np.exp(logs)[:, None]) @ rotations.mT
        return congruence(power(np.asarray(self.mean, float), 0.5), whitened)

    def _log_eigenvalues(self, count: int, size: int, random: np.random.Generator) -> Array:
        """Density ∝ exp(−‖r‖²/2σ²) ∏ sinh(|r_j − r_k|/2), updated one coordinate at a time."""
        logs = self.sigma * np.linalg.eigvalsh(
            symmetrize(random.standard_normal((count, size, size)))
        )
        # That is the limit of small σ. Spread the chains to the true dispersion before they start.
        steps = np.arange(size) - (size - 1) / 2
        pull = max((steps @ steps) ** 0.5, 1e-300)
        flat = (size * (size + 1) / 2) ** 0.5 * self.sigma
        logs += (self.dispersion**0.5 - flat) * steps / pull
        reach = self.sigma * min(2.4, max(3 / size**0.5, self.sigma))
        for _ in range(60):
            # The mean of the coordinates is Gaussian and independent of the rest: draw it exactly.
            level = self.sigma / size**0.5 * random.standard_normal((count, 1))
            logs += level - logs.mean(1, keepdims=True)
            for j in range(size):
                pair = logs[:, j] + np.outer([0, reach], random.standard_normal(count))
                gaps = abs(pair[:, :, None] - np.delete(logs, j, axis=1))
                repulsion = (gaps / 2 + np.log(-np.expm1(-gaps))).sum(axis=2)
                old, new = repulsion - pair**2 / (2 * self.sigma**2)
                logs[:, j] = np.where(np.log(random.random(count)) < new - old, pair[1], pair[0])
        chains: Array = logs
        return chains


def _dispersion(size: int, sigma: float) -> float:
    slope = size / sigma + sigma * size * (size**2 - 1) / 12 + _log_pfaffian(size, float(sigma))[1]
    return sigma**3 * slope


@functools.lru_cache(64)
def _log_pfaffian(size: int, sigma: float) -> tuple[float, float]:
    """log Pf K and its derivative in σ. The elimination cancels about 2p log₁₀(1/σ) digits."""
    precise = mpmath.MPContext()
    precise.dps = 50 + math.ceil(size * (1 + 2 * max(0, -math.log10(sigma))))
    step = precise.mpf(sigma) * 1e-18  # A complex step gives the derivative with the value.
    even = size + size % 2
    errors = [precise.erf(precise.mpc(sigma, step) * k / 2) for k in range(size)]
    lags = np.arange(even) - np.arange(even)[:, None]
    matrix = np.array(errors, object)[np.minimum(abs(lags), size - 1)] * np.sign(lags)
    if even > size:
        matrix[:-1, -1], matrix[-1, :-1] = precise.one, -precise.one
    total = precise.zero
    while len(matrix):
        total += precise.log(matrix[0, 1])
        update = np.outer(matrix[1, 2:], matrix[0, 2:] / matrix[0, 1])
        matrix = matrix[2:, 2:] + update - update.T
    return float(total.real), float(total.imag / step)
