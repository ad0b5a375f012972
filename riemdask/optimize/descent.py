"""Steepest descent and conjugate gradient on any manifold.

Absil, Mahony and Sepulchre, Optimization Algorithms on Matrix Manifolds (2008), chapters 4 and 8.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.points import Points, map_parts

type Vector = Points
"""A tangent vector has the parts of a point."""

METHODS, METRICS = ("steepest", "conjugate"), ("fisher", "product")
_ARMIJO, _HALVINGS = 1e-4, 60


class Problem(ABC):
    """A cost on a Riemannian manifold whose points are `Points` with no item axis."""

    @abstractmethod
    def start(self) -> Points:
        """Where to begin."""

    @abstractmethod
    def cost(self, point: Points) -> float:
        """Infinite outside the manifold."""

    @abstractmethod
    def gradient(self, point: Points) -> Vector:
        """The Riemannian gradient of the cost."""

    @abstractmethod
    def inner(self, point: Points, a: Vector, b: Vector) -> float:
        """The metric."""

    @abstractmethod
    def project(self, point: Points, vector: Vector) -> Vector:
        """The nearest tangent vector. It also carries vectors from one point to the next."""

    @abstractmethod
    def retract(self, point: Points, vector: Vector) -> Points:
        """Where a step leads."""

    def free_gradient(self, point: Points) -> Vector:
        """The gradient, less the part that leads past a boundary. It is zero at a minimum."""
        return self.gradient(point)


@dataclass(frozen=True)
class Descent:
    """A minimum, and the way to it: the cost and the gradient norm at each iterate."""

    point: Points
    """The last iterate."""
    costs: Array
    """(iterations + 1,), from the start on."""
    gradient_norms: Array
    """(iterations + 1,)."""
    stop: Literal["converged", "stalled", "max_iter"]
    """``"converged"``, ``"max_iter"``, or ``"stalled"`` if no step gains more than rounding."""

    @property
    def iterations(self) -> int:
        return len(self.costs) - 1


def minimize(
    problem: Problem, method: str = "steepest", *, tolerance: float = 1e-6, max_iter: int = 1000
) -> Descent:
    """Descend with Armijo's backtracking until the gradient norm is below `tolerance`.

    `method` is ``"steepest"``, or ``"conjugate"`` for the directions of Polak and Ribière. The
    result is a `Descent`, whose `stop` tells whether it converged within `max_iter` iterations.
    """
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}. Choose {' or '.join(METHODS)}.")
    point = problem.start()
    costs, gradient = [problem.cost(point)], problem.free_gradient(point)
    squares = [problem.inner(point, gradient, gradient)]
    direction, length = combine(-1, gradient), 1 / math.sqrt(squares[0] or 1)
    stalled = False
    while squares[-1] > tolerance**2 and len(costs) <= max_iter:
        if (slope := problem.inner(point, gradient, direction)) >= 0:
            direction, slope = combine(-1, gradient), -squares[-1]
        found = _search(problem, point, direction, costs[-1], slope, 2 * length)
        if stalled := found is None:
            break
        assert found is not None
        point, cost, length = found
        previous, gradient = gradient, problem.free_gradient(point)
        square, memory = problem.inner(point, gradient, gradient), 0.0
        if method == "conjugate":
            overlap = problem.inner(point, gradient, problem.project(point, previous))
            memory = max((square - overlap) / squares[-1], 0.0)
        direction = combine(-1, gradient, memory, problem.project(point, direction))
        costs.append(cost)
        squares.append(square)
    history = point, np.array(costs), np.sqrt(squares)
    if squares[-1] <= tolerance**2:
        return Descent(*history, "converged")
    return Descent(*history, "stalled" if stalled else "max_iter")


def combine(a: float, u: Vector, b: float = 0.0, v: Vector | None = None) -> Vector:
    """a u + b v."""
    total: Vector = map_parts(lambda x, y: a * x + b * y, u, u if v is None else v, item_ndim=0)
    return total


def _search(
    problem: Problem, point: Points, direction: Vector, cost: float, slope: float, length: float
) -> tuple[Points, float, float] | None:
    """Halve the step until it gains enough, and then for as long as that gains more."""
    best = None
    for _ in range(_HALVINGS):
        with np.errstate(all="ignore"):
            trial = problem.retract(point, combine(length, direction))
            value = problem.cost(trial)
        if best is not None and not value < best[1]:
            break
        if value < cost + _ARMIJO * length * slope:
            best = trial, value, length
        length /= 2
    return best
