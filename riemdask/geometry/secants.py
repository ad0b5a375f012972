"""Steps towards a centre that learn the curvature from the steps before them."""

import numpy as np

from riemdask.arrays import Array

_REMEMBERED = 8


class Secants:
    """Limited-memory BFGS (Nocedal 1980), for points and tangent vectors of one ambient space."""

    def __init__(self) -> None:
        self.last: tuple[Array, Array] | None = None
        self.pairs: list[tuple[Array, Array]] = []

    def direction(self, centre: Array, pull: Array) -> Array:
        """The step from `centre`, where the mean tangent vector is `pull`. At first, that."""
        if self.last is not None:
            move, change = centre - self.last[0], self.last[1] - pull
            # Where the cost is all but straight, or bends down, a secant would send the step far.
            trusted = _dot(move, change) > 0.05 * _dot(move, move)
            self.pairs = [*self.pairs[1 - _REMEMBERED :], (move, change)] if trusted else []
        self.last, step, shares = (centre, pull), pull, []
        for move, change in reversed(self.pairs):
            shares.append(_dot(move, step) / _dot(move, change))
            step = step - shares[-1] * change
        if self.pairs:
            move, change = self.pairs[-1]
            step = step * (_dot(move, change) / _dot(change, change))
        for (move, change), share in zip(self.pairs, reversed(shares), strict=True):
            step = step + (share - _dot(change, step) / _dot(move, change)) * move
        return step


def _dot(a: Array, b: Array) -> float:
    return float(np.vdot(a, b).real)
