"""What a space must provide for means, distances and every estimator to work on it."""

import math
from abc import ABC
from typing import Any, ClassVar

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.points import Points, in_double, parts_of

type Point = Any
"""An array, or `Points` with no item axis."""

type Stack = Any
"""Points along one item axis."""

type Sums = tuple[Any, ...]

type Assessment = tuple[Point, float, float]
"""A point, the gradient norm there, free of units, and the mean divergence from it."""


def squared_norms(vectors: Array) -> Array:
    """The squared Euclidean norm of each item."""
    flat = as_features(vectors)
    norms: Array = np.einsum("ni,ni->n", flat, flat)
    return norms


def weighted_sum(weights: Array, values: Array) -> Array:
    """∑ w_i v_i over the item axis, for one row of weights or several."""
    total: Array = weights @ values.reshape(len(values), -1)
    return total.reshape(weights.shape[:-1] + values.shape[1:])


def as_features(vectors: Array) -> Array:
    """Tangent vectors as real rows (n, d)."""
    flat = np.ascontiguousarray(vectors).reshape(len(vectors), math.prod(vectors.shape[1:]))
    return flat.view(flat.real.dtype)


def from_features(features: Array, like: Array) -> Array:
    """The inverse of `as_features`, to the shape and dtype of the vectors `like`."""
    vectors = np.ascontiguousarray(features, like.real.dtype).view(like.dtype)
    return vectors.reshape(len(features), *like.shape[1:])


def are_finite(points: Stack) -> Array:
    """Whether each point is free of NaN and infinities."""
    each = [np.isfinite(part).all(axis=tuple(range(1, part.ndim))) for part in parts_of(points)]
    finite: Array = np.logical_and.reduce(each)
    return finite


class Space(ABC):  # noqa: B024  (a subclass gives either log and exp, or the methods built on them)
    """A set of points with a divergence and a centre of mass.

    Define `log` and `exp`, and the rest follows. A space without them defines `divergence`,
    `sums`, `assess` and `step`. Methods take NumPy points along one item axis, of which there may
    be none, and give NaN for a bad point rather than raise.
    """

    dims: ClassVar[tuple[str, ...]] = ("feature",)
    """The names of the axes of one point."""

    closed_form: bool = False
    """Whether one `step` from any point reaches the centre."""

    one_pass: bool = False
    """Whether `sums` and `assess` find the centre without being given one."""

    needs_scaling: bool = False
    """Whether an estimator should measure with the space that `scaled` returns."""

    has_distance: bool = True
    """Whether the divergence is the square of a distance."""

    def log(self, points: Stack, base: Point) -> Array:
        """Tangent vectors at `base`, in coordinates whose Euclidean norm is the distance."""
        raise InputError(f"{self!r} has no tangent vectors. Choose another metric.")

    def exp(self, vectors: Array, base: Point) -> Stack:
        """The inverse of `log`."""
        raise InputError(f"{self!r} has no exponential map. Choose another metric.")

    def geodesic(self, start: Point, end: Point, fraction: float) -> Point:
        """The point at `fraction` of the way from `start` to `end`."""
        return self.exp(fraction * self.log(end[None], start), start)[0]

    def divergence(self, points: Stack, other: Point) -> Array:
        """What the centre minimises, from each point to `other`: the squared distance."""
        return squared_norms(self.log(points, other))

    def paired_divergence(self, points: Stack, others: Stack) -> Array:
        """`divergence` from each point to its own other."""
        divergences, bases = np.full(len(points), np.nan), in_double(others)
        for n in np.flatnonzero(self.contains(others)).tolist():
            divergences[n] = self.divergence(points[n : n + 1], bases[n])[0]
        return divergences

    def divergences(self, points: Stack, others: Stack) -> Array:
        """`divergence` from each of n points to each of k others, (n, k)."""
        table = np.empty((len(points), len(others)))
        for k in range(len(others)):
            table[:, k] = self.divergence(points, others[k])
        return table

    def pruned_divergences(self, points: Stack, centres: Stack, offsets: Array) -> Array:
        """`divergences` plus `offsets` (k,). Each row's least is exact; others may be too low."""
        table: Array = self.divergences(points, centres) + offsets
        return table

    def contains(self, points: Stack) -> Array:
        """Whether each point is in the space."""
        return are_finite(points)

    def explain(self, point: Point) -> str:
        """Why a finite point is not in the space, and the remedy."""
        return f"not a point of {self!r}"

    def check(self, points: Stack) -> None:
        """Raise if points of this kind and shape cannot be in the space."""
        if isinstance(points, Points) or points.ndim != 1 + len(self.dims):
            raise InputError(f"{self!r} takes arrays of shape (..., {', '.join(self.dims)}).")

    def scaled(self, sample: Stack) -> Space:
        """The space with its weights set from a random sample of the training points."""
        return self

    def origin(self, like: Point) -> Point:
        """Where `align` brings all domains; `like` itself if the space has no natural origin."""
        return like

    def align(self, points: Stack, centre: Point, target: Point, factor: float) -> Stack:
        """Carry points from around `centre` to around `target`, and stretch them by `factor`.

        In a symmetric space, reflecting at the centre and then the midpoint is parallel transport.
        """
        middle = self.geodesic(centre, target, 0.5)
        reflected = self.exp(-factor * self.log(points, centre), centre)
        return self.exp(-self.log(reflected, middle), middle)

    def magnitude(self, points: Stack) -> Array | None:
        """A size per point that scales like the signal's unit, if the space has one."""
        return None

    # The centre of mass: `start` on a subsample, then passes of `sums`, `assess` and `step`.

    def start(self, points: Stack, weights: Array) -> Point:
        """A first guess of the centre. The weights sum to 1."""
        return in_double(points[[int(weights.argmax())]])[0]

    def sums(self, points: Stack, weights: Array, centre: Point) -> Sums:
        """Weighted sums over a block. `assess` and `step` get them divided by the total weight."""
        vectors = self.log(points, centre)
        return weighted_sum(weights, vectors), weights @ squared_norms(vectors)

    def assess(self, centre: Point, means: Sums) -> Assessment:
        """How good `centre` is. With a `closed_form`, the true centre takes its place."""
        norm = float(np.linalg.norm(means[0]))
        if self.closed_form:
            return self.exp(means[0][None], centre)[0], 0.0, max(means[1] - norm**2, 0.0)
        return centre, norm, means[1]

    def curvature(self, sample: Stack, weights: Array, centre: Point) -> Any:
        """Whatever helps `step` near `centre`, from a sample whose weights sum to 1."""
        return None

    def step(self, centre: Point, means: Sums, curvature: Any) -> Point:
        """A better centre."""
        if self.closed_form:
            return self.assess(centre, means)[0]
        return self.exp(means[0][None], centre)[0]

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({settings})"
