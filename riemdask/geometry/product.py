"""Weighted products of spaces."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.geometry.space import Assessment, Space, Sums, as_features, from_features
from riemdask.points import Points


class Product(Space):
    """`Points` whose parts each lie in a space: the divergence is ∑ w_part · divergence_part.

    Parameters
    ----------
    spaces
        The space of each part, by name.
    weights
        Positive, by name; 1 by default.
    """

    dims = ()

    def __init__(self, spaces: Mapping[str, Space], weights: Mapping[str, float] | None = None):
        self.spaces = dict(spaces)
        self.weights = dict.fromkeys(spaces, 1.0) | dict(weights or {})
        if not spaces or not all(isinstance(space, Space) for space in spaces.values()):
            raise InputError("Give a Product a Space for each part, such as rd.AffineInvariant().")
        if len(self.weights) > len(spaces) or not all(
            0 < w < math.inf for w in self.weights.values()
        ):
            raise InputError(f"Give positive weights to parts among {', '.join(spaces)}.")

    @property
    def has_distance(self) -> bool:  # type: ignore[override]
        return all(space.has_distance for space in self.spaces.values())

    def _each(self, method: str, *arguments: Any) -> dict[str, Any]:
        """Call a method of every factor, on its own part of the arguments that are `Points`."""
        return {
            name: getattr(space, method)(
                *(a.parts[name] if isinstance(a, Points) else a for a in arguments)
            )
            for name, space in self.spaces.items()
        }

    def _total(self, values: Mapping[str, Any]) -> Any:
        return sum(self.weights[name] * value for name, value in values.items())

    def check(self, points: Points) -> None:
        if not isinstance(points, Points) or points.parts.keys() != self.spaces.keys():
            raise InputError(f"Expected Points with the parts {', '.join(self.spaces)}.")
        self._each("check", points)

    def contains(self, points: Points) -> Array:
        inside: Array = np.logical_and.reduce(list(self._each("contains", points).values()))
        return inside

    def explain(self, point: Points) -> str:
        name = min(inside := self._each("contains", point[None]), key=lambda part: inside[part][0])
        return f"in the part {name!r}, {self.spaces[name].explain(point.parts[name])}"

    def log(self, points: Points, base: Points) -> Array:
        logs = self._each("log", points, base)
        return np.hstack([self.weights[name] ** 0.5 * as_features(logs[name]) for name in logs])

    def exp(self, vectors: Array, base: Points) -> Points:
        parts, start = {}, 0
        for name, like in self._each("log", base[None], base).items():
            own = vectors[:, start : (start := start + as_features(like).size)]
            parts[name] = from_features(own / self.weights[name] ** 0.5, like)
        return Points(self._each("exp", Points(parts), base))

    def geodesic(self, start: Points, end: Points, fraction: float) -> Points:
        return Points(self._each("geodesic", start, end, fraction), 0)

    def divergence(self, points: Points, other: Points) -> Array:
        total: Array = self._total(self._each("divergence", points, other))
        return total

    def divergences(self, points: Points, others: Points) -> Array:
        total: Array = self._total(self._each("divergences", points, others))
        return total

    def paired_divergence(self, points: Points, others: Points) -> Array:
        total: Array = self._total(self._each("paired_divergence", points, others))
        return total

    def origin(self, like: Points) -> Points:
        return Points(self._each("origin", like), 0)

    def align(self, points: Points, centre: Points, target: Points, factor: float) -> Points:
        return Points(self._each("align", points, centre, target, factor))

    def start(self, points: Points, weights: Array) -> Points:
        return Points(self._each("start", points, weights), 0)

    def sums(self, points: Points, weights: Array, centre: Points) -> Sums:
        return tuple(self._each("sums", points, weights, centre).values())

    def assess(self, centre: Points, means: Sums) -> Assessment:
        found = self._each("assess", centre, self._by_part(means))
        points, norms, dispersions = ({k: v[n] for k, v in found.items()} for n in range(3))
        return Points(points, 0), math.hypot(*norms.values()), self._total(dispersions)

    def curvature(self, sample: Points, weights: Array, centre: Points) -> Points:
        return Points(self._each("curvature", sample, weights, centre), 0)

    def step(self, centre: Points, means: Sums, curvature: Points) -> Points:
        return Points(self._each("step", centre, self._by_part(means), curvature), 0)

    def _by_part(self, means: Sums) -> Points:
        return Points(dict(zip(self.spaces, means, strict=True)), 0)
