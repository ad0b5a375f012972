"""Spaces that one map makes Euclidean."""

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.moments import Moments
from riemdask.geometry.space import (
    Assessment,
    Space,
    Sums,
    as_features,
    from_features,
    squared_norms,
)
from riemdask.points import in_double


class Flat(Space):
    """d(X, M) = ‖f(X) − f(M)‖ for some f, so that the centre is f⁻¹(mean f(X))."""

    closed_form = one_pass = True

    def flatten(self, points: Array) -> Array:
        """f, in double precision; NaN for a point outside the space. By default the identity."""
        points, inside = in_double(points), self.contains(points)
        return points if inside.all() else np.where(inside, points.T, np.nan).T

    def unflatten(self, values: Array) -> Array:
        """The inverse of `flatten`."""
        return values

    def log(self, points: Array, base: Array) -> Array:
        vectors: Array = self.flatten(points) - self.flatten(base[None])
        return vectors

    def exp(self, vectors: Array, base: Array) -> Array:
        return self.unflatten(self.flatten(base[None]) + vectors)

    def divergence(self, points: Array, other: Array) -> Array:
        return self.paired_divergence(points, other[None])

    def paired_divergence(self, points: Array, others: Array) -> Array:
        return squared_norms(self.flatten(points) - self.flatten(others))

    def divergences(self, points: Array, others: Array) -> Array:
        values, table = self.flatten(points), np.empty((len(points), len(others)))
        for k, other in enumerate(self.flatten(others)):
            table[:, k] = squared_norms(values - other)
        return table

    def sums(self, points: Array, weights: Array, centre: Array | None) -> Sums:
        """The moments, and an empty stack that tells the shape and the dtype of a point."""
        values = self.flatten(points)
        return Moments.of(as_features(values), weights, diagonal=True), values[:0].copy()

    def assess(self, centre: Array | None, means: Sums) -> Assessment:
        moments, like = means
        point = self.unflatten(from_features(moments.mean[None], like))[0]
        return point, 0.0, float(moments.covariance.sum())
