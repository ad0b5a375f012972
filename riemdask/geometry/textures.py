"""One positive number per sample, some of which may be missing."""

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.geometry.positive import PositiveVectors
from riemdask.geometry.space import Assessment, Sums


def require_same_length(textures: Array, others: Array) -> None:
    """Raise unless the two can be compared sample by sample."""
    if textures.shape[-1] != others.shape[-1]:
        raise InputError(
            f"Items of {textures.shape[-1]} and of {others.shape[-1]} samples cannot be compared: "
            "textures are matched by their place. Give all the same dates, with NaN where missing."
        )


class Textures(PositiveVectors):
    """Positive vectors (n,) with NaN for a missing sample.

    d² is the sum of (log x_i − log m_i)² over the samples that both have, scaled up to n.
    """

    one_pass = True

    def contains(self, points: Array) -> Array:
        inside: Array = ~((points <= 0) | (points == np.inf)).any(axis=1) & (points > 0).any(axis=1)
        return inside

    def explain(self, point: Array) -> str:
        return f"a texture is {np.fmin.reduce(point):g}, and must be positive"

    def present(self, points: Array) -> Array:
        """1 or 0 for each sample; NaN throughout a point outside the space."""
        return np.where(self.contains(points)[:, None], ~np.isnan(points), np.nan)

    def magnitude(self, points: Array) -> Array:
        size: Array = np.sqrt(abs(np.fmax.reduce(points, axis=1)))
        return size

    def log(self, points: Array, base: Array) -> Array:
        require_same_length(points, base)
        shared = self.present(points) * ~np.isnan(base)
        share = shared.mean(axis=1, keepdims=True)
        logs = np.log(np.where(shared == 1, points / base.astype(float), 1))
        vectors: Array = logs / np.sqrt(np.where(share > 0, share, np.nan))
        return vectors

    def divergences(self, points: Array, others: Array) -> Array:
        require_same_length(points, others)
        (own, a), (theirs, b) = self._logs(points), self._logs(others)
        with np.errstate(invalid="ignore"):
            means = (a**2 @ theirs.T - 2 * a @ b.T + own @ (b**2).T) / (own @ theirs.T)
        table: Array = np.maximum(means, 0) * points.shape[1]
        return table

    def start(self, points: Array, weights: Array) -> Array:
        point: Array = self.assess(None, self.sums(points, weights, None))[0]
        return point

    def sums(self, points: Array, weights: Array, centre: Array | None) -> Sums:
        present, logs = self._logs(points)
        weights = weights / present.mean(axis=1)
        return weights @ present, weights @ logs, weights @ np.vecdot(logs, logs)

    def assess(self, centre: Array | None, means: Sums) -> Assessment:
        shares, logs, squares = means
        centred = logs / np.where(shares > 0, shares, np.nan)
        return np.exp(centred), 0.0, max(squares - np.nansum(centred * logs), 0.0)

    def _logs(self, points: Array) -> tuple[Array, Array]:
        present = self.present(points)
        return present, np.log(np.where(present == 1, points, 1), dtype=float)
