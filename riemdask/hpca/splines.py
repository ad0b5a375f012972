"""Cubic P-splines (Eilers and Marx 1996), smoothed by generalised cross-validation (GCV)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import eigh

from riemdask.arrays import Array

_PENALTIES = np.logspace(-6, 6, 25)
_FEW_POINTS = 8
_UNSEEN = 1e-9


def trapezoid_weights(grid: Array) -> Array:
    """The weights of an integral over the grid; 1 for a single point."""
    if len(grid) == 1:
        return np.ones(1)
    halves = np.diff(grid) / 2
    weights: Array = np.append(halves, 0) + np.append(0, halves)
    return weights


def spline_basis(grid: Array, size: int) -> Array:
    """(point, function), on equal knots. A short grid, as of bands, gets a function per point."""
    if len(grid) <= _FEW_POINTS:
        return np.eye(len(grid))
    size = min(size, len(grid) - 1)
    places = (grid - grid[0]) / (grid[-1] - grid[0]) * (size - 3)
    basis: Array = BSpline.design_matrix(places, np.arange(-3.0, size + 1), 3).toarray()
    return basis


def projector(grid: Array, size: int) -> Array:
    """(point, function): takes curves to coordinates in which a spline's length is its L² norm."""
    roots = np.sqrt(trapezoid_weights(grid))[:, None]
    vectors, values, _ = np.linalg.svd(roots * spline_basis(grid, size), full_matrices=False)
    result: Array = roots * vectors[:, values**2 > _UNSEEN * values[0] ** 2]
    return result


def _roughness(size: int) -> Array:
    differences = np.diff(np.eye(size), 2, axis=0)
    return differences.T @ differences


def _diagonalize(gram: Array, roughness: Array) -> tuple[Array, Array]:
    """Directions that are orthonormal under `gram`, and what each penalty leaves of each."""
    if not roughness.any():
        return np.linalg.inv(np.linalg.cholesky(gram)).T, np.ones((1, len(gram)))
    shares, vectors = eigh(gram, gram + roughness * np.trace(gram) / np.trace(roughness))
    vectors, shares = vectors[:, shares > _UNSEEN], shares[shares > _UNSEEN].clip(max=1)
    return vectors / np.sqrt(shares), shares / (shares + _PENALTIES[:, None] * (1 - shares))


@dataclass(frozen=True)
class Smoother:
    """Smooths totals (..., frequency, segment) of `counts` observations per segment.

    Each axis has functions that are orthonormal over the observations and that its penalty only
    shrinks, so that the search for both penalties is two small matrix products.
    """

    functions: tuple[Array, Array]
    """For each axis, (point, function)."""
    shrinkage: tuple[Array, Array]
    """For each axis, (penalty, function)."""
    n_observations: float

    @classmethod
    def of(cls, grids: tuple[Array, Array], counts: Array, size: int) -> Self:
        axes = []
        for grid, weights in zip(grids, (1, counts), strict=True):
            basis = spline_basis(grid, size)
            vectors, kept = _diagonalize(basis.T * weights @ basis, _roughness(basis.shape[1]))
            axes.append((basis @ vectors, kept))
        return cls(*zip(*axes, strict=True), len(grids[0]) * counts.sum())  # type: ignore[call-arg]

    def project(self, totals: Array) -> Array:
        """The coefficients of the unpenalised fit. White noise stays white."""
        coefficients: Array = self.functions[0].T @ totals @ self.functions[1]
        return coefficients

    def shrink(self, coefficients: Array, misfit: Array | float) -> Array:
        """Apply the penalties with the least GCV to each of (n, function, function).

        `misfit` is the residual sum of squares of the unpenalised fit.
        """
        first, second = self.shrinkage
        squares = coefficients**2
        residual = first**2 @ squares @ (second**2).T - 2 * first @ squares @ second.T
        residual += (misfit + squares.sum(axis=(1, 2)))[:, None, None]
        freedom = self.n_observations - np.outer(first.sum(axis=1), second.sum(axis=1))
        best = (residual / freedom**2).reshape(len(squares), -1).argmin(axis=1)
        rows, columns = np.divmod(best, len(second))
        shrunk: Array = coefficients * first[rows, :, None] * second[columns, None]
        return shrunk

    def smooth(self, totals: Array, squares: Array) -> tuple[Array, Array]:
        """The surfaces of totals (n, frequency, segment) with sums of `squares`; their misfits."""
        coefficients = self.project(totals)
        misfit = squares - (coefficients**2).sum(axis=(1, 2))
        return self.functions[0] @ self.shrink(coefficients, misfit) @ self.functions[1].T, misfit


def smooth_covariance(raw: Array, grid: Array, size: int) -> Array:
    """A smooth symmetric surface through the entries of `raw` that are not NaN."""
    # With nearly a function per point, nothing but the missing diagonal would hold the corners.
    basis, seen = spline_basis(grid, min(size, 2 * len(grid) // 3)), np.isfinite(raw)
    values, size = np.where(seen, raw, 0), basis.shape[1]
    pairs = (basis[:, :, None] * basis[:, None]).reshape(len(grid), -1)
    gram = (pairs.T @ seen @ pairs).reshape([size] * 4).swapaxes(1, 2).reshape(size**2, -1)
    roughness = np.kron(_roughness(size), np.eye(size)) + np.kron(np.eye(size), _roughness(size))
    vectors, kept = _diagonalize(gram, roughness)
    coefficients = (basis.T @ values @ basis).ravel() @ vectors
    misfit = max((values**2).sum() - coefficients @ coefficients, 0)
    residual = misfit + (1 - kept) ** 2 @ coefficients**2
    freedom = seen.sum() - kept.sum(axis=1)
    best = (residual / freedom**2).argmin()
    surface = basis @ (vectors @ (kept[best] * coefficients)).reshape(size, size) @ basis.T
    symmetric: Array = (surface + surface.T) / 2
    return symmetric
