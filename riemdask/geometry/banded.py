"""A point per frequency band."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.space import Assessment, Space, Sums, as_features, from_features


class Banded(Space):
    """Points of `space` along a last axis `frequency`; their divergences add up.

    Each band has its own centre, and tangent vectors are those of the bands one after another.
    Estimators choose this space for xarray input with that dimension.
    """

    def __init__(self, space: Space, frequencies: Sequence[Any]) -> None:
        self.space = space
        self.frequencies = list(frequencies)

    @property
    def dims(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self.space.dims, "frequency")

    @property
    def has_distance(self) -> bool:  # type: ignore[override]
        return self.space.has_distance

    def _each(self, method: str, *banded: Array, shared: tuple[Any, ...] = ()) -> list[Any]:
        """Call a method for each band. The `shared` arguments follow the first one."""
        parts = zip(*map(_bands, banded), strict=True)
        return [getattr(self.space, method)(first, *shared, *rest) for first, *rest in parts]

    def check(self, points: Array) -> None:
        self.space.check(points[..., 0])

    def contains(self, points: Array) -> Array:
        inside: Array = np.all(self._each("contains", points), axis=0)
        return inside

    def explain(self, point: Array) -> str:
        band = int(np.argmin(self._each("contains", point[None])))
        return f"in the band {self.frequencies[band]}, {self.space.explain(point[..., band])}"

    def log(self, points: Array, base: Array) -> Array:
        return np.hstack(list(map(as_features, self._each("log", points, base))))

    def exp(self, vectors: Array, base: Array) -> Array:
        like = self.space.log(base[None, ..., 0], base[..., 0])
        parts = [from_features(part, like) for part in np.hsplit(vectors, base.shape[-1])]
        return _joined(self._each("exp", _joined(parts), base))

    def geodesic(self, start: Array, end: Array, fraction: float) -> Array:
        pairs = zip(_bands(start), _bands(end), strict=True)
        return _joined([self.space.geodesic(*pair, fraction) for pair in pairs])

    def divergence(self, points: Array, other: Array) -> Array:
        total: Array = np.sum(self._each("divergence", points, other), axis=0)
        return total

    def divergences(self, points: Array, others: Array) -> Array:
        total: Array = np.sum(self._each("divergences", points, others), axis=0)
        return total

    def start(self, points: Array, weights: Array) -> Array:
        return _joined(self._each("start", points, shared=(weights,)))

    def sums(self, points: Array, weights: Array, centre: Array) -> Sums:
        return tuple(self._each("sums", points, centre, shared=(weights,)))

    def assess(self, centre: Array, means: Sums) -> Assessment:
        points, norms, dispersions = zip(
            *map(self.space.assess, _bands(centre), means, strict=True), strict=True
        )
        return _joined(points), math.hypot(*norms), sum(dispersions)

    def curvature(self, sample: Array, weights: Array, centre: Array) -> list[Any]:
        return self._each("curvature", sample, centre, shared=(weights,))

    def step(self, centre: Array, means: Sums, curvature: list[Any]) -> Array:
        return _joined(list(map(self.space.step, _bands(centre), means, curvature, strict=True)))


def _bands(array: Array) -> Array:
    return np.moveaxis(array, -1, 0)


def _joined(parts: Sequence[Array]) -> Array:
    """Each band stays together in memory."""
    return np.moveaxis(np.stack(parts), 0, -1)
