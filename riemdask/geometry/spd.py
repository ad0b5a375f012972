"""What all metrics on positive definite matrices share, real symmetric or complex Hermitian."""

import numpy as np
import scipy.linalg

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.geometry.space import Space, weighted_sum
from riemdask.kernels import spectral, triangular
from riemdask.kernels.dense import ASYMMETRY
from riemdask.kernels.hermitian import adjoint, symmetrize


def power(matrix: Array, exponent: float) -> Array:
    """A power of one positive definite matrix."""
    lapack = scipy.linalg.lapack
    values, vectors, _ = (lapack.zheevd if matrix.dtype.kind == "c" else lapack.dsyevd)(matrix)
    if not values[0] > 1e-3 * values[-1]:
        # The Cholesky factor has the root of the condition number. Graded by size, it also serves
        # channels in units as far apart as teslas and volts.
        order = np.argsort(-matrix.diagonal().real)
        vectors, roots, _ = np.linalg.svd(np.linalg.cholesky(matrix[order[:, None], order]))
        values, vectors = roots**2, vectors[np.argsort(order)]
    result: Array = (vectors * values**exponent) @ adjoint(vectors)
    return result


def whitener_of(matrix: Array) -> Array:
    """Lower-triangular W with W M Wᴴ = I, for one matrix that is known to be positive definite."""
    lapack, is_complex = scipy.linalg.lapack, matrix.dtype.kind == "c"
    factor_of, invert = (
        (lapack.zpotrf, lapack.ztrtri) if is_complex else (lapack.dpotrf, lapack.dtrtri)
    )
    whitener: Array = invert(factor_of(matrix, lower=True)[0], lower=True)[0]
    return whitener


def congruence(factor: Array, matrices: Array) -> Array:
    """F X Fᴴ for each matrix."""
    return symmetrize(factor @ matrices @ adjoint(factor))


def rank(matrix: Array) -> int:
    """The rank, whatever the units of the channels, up to the rounding of the dtype."""
    scales = np.sqrt(abs(matrix.diagonal()).astype(float))
    scales[scales == 0] = 1
    values = spectral.eigenvalues((matrix / scales / scales[:, None])[None])[0]
    return int((abs(values) > triangular.singular_below(matrix.dtype) * len(matrix)).sum())


class PositiveDefinite(Space):
    """Positive definite matrices (p, p). Subclasses choose the metric."""

    dims = ("channel", "channel2")

    def contains(self, points: Array) -> Array:
        return triangular.are_positive_definite(points)

    def check(self, points: Array) -> None:
        super().check(points)
        if points.shape[1] != points.shape[2]:
            raise InputError(
                f"Expected square matrices, not items of shape {points.shape[1:]}. "
                "Estimate matrices from signals with Covariance first."
            )

    def explain(self, point: Array) -> str:
        scales = np.sqrt(abs(point.diagonal()).astype(float))
        if (abs(point - adjoint(point)) > ASYMMETRY * np.outer(scales, scales)).any():
            return "a matrix is not symmetric; estimate matrices from signals with Covariance"
        if (found := rank(point)) == len(point):
            if self.contains(point[None])[0]:
                return "a matrix is too far from the centre for double precision; shrink them all"
            return "a matrix is not positive definite: it has a negative eigenvalue"
        return (
            f"a matrix has rank {found} of {len(point)}; put ReduceRank first, "
            "or shrink with Covariance(method='oas')"
        )

    def origin(self, like: Array) -> Array:
        return np.eye(len(like))

    def align(self, points: Array, centre: Array, target: Array, factor: float) -> Array:
        """The congruence that takes `centre` to the identity, which is the `target`."""
        whitened = congruence(power(centre, -0.5), points)
        return whitened if factor == 1 else self.exp(factor * self.log(whitened, target), target)

    def magnitude(self, points: Array) -> Array:
        size: Array = np.sqrt(abs(np.einsum("nii->n", points)))
        return size

    def start(self, points: Array, weights: Array) -> Array:
        average = weighted_sum(weights, points)
        # Rounding of the signals can hide a lost rank in each matrix, but not in their mean.
        if rank(average) < len(average):
            raise InputError(f"The matrices cannot be averaged: {self.explain(average)}.")
        return average
