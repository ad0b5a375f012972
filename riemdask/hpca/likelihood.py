"""Variances by maximum likelihood, and scores, from each subject's projections alone.

A subject's residuals are e ~ N(0, V), V = Z diag(κ) Zᵀ + σ²I. With A = ZᵀZ on the observed
segments and P = (I + diag(κ)A/σ²)⁻¹, all follows from b = Zᵀe and ‖e‖²: ZᵀV⁻¹ = PᵀZᵀ/σ², and
det V = σ²ᴺ/det P. Neither Z nor V is formed.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from riemdask.arrays import Array
from riemdask.hpca.passes import Basis

_BATCH_VALUES = 2**19
_LEAST_NOISE = 1e-9
_HALVINGS = 30


@dataclass(frozen=True)
class Design:
    """The products of the components, at one level or at two."""

    bases: Sequence[Basis]
    n_conditions: int

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """For each level, the number of components on each axis."""
        return [tuple(matrix.shape[1] for matrix in basis) for basis in self.bases]

    @functools.cached_property
    def owners(self) -> Array:
        """For each score, which variance is its own: (independent block, score in it)."""
        sizes = list(map(math.prod, self.shapes))
        if len(sizes) == 1:  # The regional components are orthogonal whatever is missing.
            return np.arange(sizes[0]).reshape(self.shapes[0][0], -1)
        within = np.tile(sizes[0] + np.arange(sizes[1]), self.n_conditions)
        return np.append(np.arange(sizes[0]), within)[None]

    def levels(self, variances: Array) -> list[Array]:
        """The variances of each level, on its three axes."""
        parts = np.split(variances, np.cumsum(list(map(math.prod, self.shapes))))
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=False)]

    def split(self, scores: Array) -> list[Array]:
        """Scores (subject, score) as (subject, 1 or condition, k, l, m) for each level."""
        parts = np.split(scores, [math.prod(self.shapes[0])], axis=1)
        return [
            part.reshape(len(scores), repeats, *shape)
            for part, repeats, shape in zip(
                parts, (1, self.n_conditions), self.shapes, strict=False
            )
        ]

    def grams(self, masks: Array) -> Array:
        """A for each of the masks (n, condition, segment), the same for every block."""
        if len(self.bases) == 1:
            basis = [np.ones((1, 1)), *self.bases[0][1:]]
            return _inner_products(basis, basis, masks[:, 0])[:, None]
        subject, condition = self.bases
        first, second = map(math.prod, self.shapes)
        grams = np.zeros((len(masks), self.owners.size, self.owners.size))
        grams[:, :first, :first] = _inner_products(subject, subject, masks.sum(axis=1))
        for n, seen in enumerate(masks.swapaxes(0, 1)):
            own = slice(first + n * second, first + (n + 1) * second)
            grams[:, own, own] = _inner_products(condition, condition, seen)
            grams[:, :first, own] = _inner_products(subject, condition, seen)
            grams[:, own, :first] = grams[:, :first, own].mT
        return grams[:, None]

    def batches(self, masks: Array) -> Iterator[Array]:
        """Subjects as (distinct mask, subject with it), so that each mask is solved once."""
        sharing: dict[bytes, list[int]] = {}
        for subject, mask in enumerate(masks):
            sharing.setdefault(mask.tobytes(), []).append(subject)
        step = max(1, _BATCH_VALUES // (self.owners.size * self.owners.shape[1]))
        for count in sorted(set(map(len, sharing.values()))):
            members = np.array([rows for rows in sharing.values() if len(rows) == count])
            yield from np.split(members, range(step, len(members), step))

    def scores(self, parameters: Array, inner: Array, masks: Array) -> Array:
        """The best linear unbiased predictions (subject, score), given κ and, last, σ²."""
        scores, ratios = np.empty_like(inner), parameters[self.owners, None] / parameters[-1]
        for members in self.batches(masks):
            system = np.eye(ratios.shape[1]) + ratios * self.grams(masks[members[:, 0]])
            solved = np.linalg.solve(system, ratios * self.columns(inner[members]))
            scores[members] = solved.reshape(len(members), self.owners.size, -1).mT
        return scores

    def log_densities(self, parameters: Array, inner: Array, squares: Array, masks: Array) -> Array:
        """Each subject's log-likelihood (subject,), where `squares` is ‖e‖²."""
        noise, log_dets = parameters[-1], np.empty(len(inner))
        ratios = parameters[self.owners, None] / noise
        for members in self.batches(masks):
            system = np.eye(ratios.shape[1]) + ratios * self.grams(masks[members[:, 0]])
            log_dets[members] = np.linalg.slogdet(system)[1].sum(axis=1, keepdims=True)
        sizes = masks.sum(axis=(1, 2)) * len(self.bases[0][0]) * len(self.bases[0][1])
        left = squares - np.vecdot(self.scores(parameters, inner, masks), inner)
        deviances: Array = sizes * math.log(2 * math.pi * noise) + log_dets + left / noise
        return -deviances / 2

    def columns(self, inner: Array) -> Array:
        """(mask, subject, score) as (mask, block, score, subject)."""
        return inner.mT.reshape(len(inner), *self.owners.shape, -1)


def _inner_products(left: Basis, right: Basis, counts: Array) -> Array:
    fixed = np.kron(left[0].T @ right[0], left[1].T @ right[1])
    varying = left[2].T * counts[:, None] @ right[2]
    both = fixed[:, None, :, None] * varying[:, None, :, None]
    products: Array = both.reshape(len(counts), len(fixed) * left[2].shape[1], -1)
    return products


class Point(NamedTuple):
    """The likelihood at the parameters: the variances κ and, last, σ²."""

    parameters: Array
    deviance: float
    """−2 log L."""
    slope: Array
    """Minus the gradient of the deviance."""
    information: Array
    """Its expected Hessian."""


class Likelihood:
    """That of one group, from its projections (subject, score), sums of squares and masks."""

    def __init__(self, design: Design, inner: Array, squares: Array, masks: Array) -> None:
        self.design, self.inner, self.masks = design, inner, masks
        self.batches = list(design.batches(masks))
        self.squares = float(squares.sum())
        self.size = int(masks.sum()) * len(design.bases[0][0]) * len(design.bases[0][1])

    def at(self, parameters: Array) -> Point:
        owners, noise = self.design.owners, parameters[-1]
        ratios, width = parameters[owners, None] / noise, owners.shape[1]
        slope, mixed = np.zeros(owners.shape), np.zeros(owners.shape)
        curvature = np.zeros((*owners.shape, width))
        explained = shrunk = log_det = 0.0
        trace = trace_squared = float(self.size - len(self.inner) * owners.size)
        for members in self.batches:
            grams, count = self.design.grams(self.masks[members[:, 0]]), members.shape[1]
            system = np.eye(width) + ratios * grams
            inverse, inner = np.linalg.inv(system), self.design.columns(self.inner[members])
            precision, weighted = grams @ inverse, inverse.mT @ inner
            log_det += count * np.linalg.slogdet(system)[1].sum()
            explained += (ratios * weighted * inner).sum()
            shrunk += (ratios * weighted**2).sum()
            slope += (weighted**2).sum(axis=(0, 3))
            slope -= count * noise * np.einsum("nbii->bi", precision)
            curvature += count * np.einsum("nbij,nbij->bij", precision, precision)
            mixed += count * np.einsum("nbij,nbij->bj", inverse, precision)
            trace += count * np.einsum("nbii->", inverse)
            trace_squared += count * np.einsum("nbij,nbji->", inverse, inverse)

        size, left = len(parameters), self.squares - explained
        pairs = (owners[:, :, None] * size + owners[:, None]).ravel()
        information = np.bincount(pairs, curvature.ravel(), size**2).reshape(size, size)
        information[-1] = information[:, -1] = np.bincount(owners.ravel(), mixed.ravel(), size)
        information[-1, -1] = trace_squared
        slope = np.bincount(owners.ravel(), slope.ravel(), size)
        slope[-1] = left - shrunk - noise * trace
        deviance = self.size * math.log(2 * math.pi * noise) + log_det + left / noise
        return Point(parameters, deviance, slope / noise**2, information / noise**2)

    def maximize(
        self, tolerance: float, max_iter: int, start: Array | None = None, free: Array | None = None
    ) -> tuple[Point, int, float]:
        """Fisher scoring over variances ≥ 0, of which only the `free` ones move.

        Returns the best point, the steps taken, and the gain per observation that one more step
        promises. Unlike multiplicative updates, scoring reaches a variance of 0 in one step.
        """
        least = np.zeros(self.design.owners.max() + 2)
        least[-1] = _LEAST_NOISE * self.squares / self.size
        point = self.at(least / _LEAST_NOISE if start is None else start)
        moving = np.ones(len(least), bool) if free is None else free
        for steps in range(max_iter + 1):
            step = _scoring_step(point, least, moving)
            gain = step @ (point.slope - point.information @ step / 2) / self.size
            if gain < tolerance or steps == max_iter:
                break
            if (better := self._search(point, step)) is None:
                return point, steps, 0.0  # Rounding hides whatever is left.
            point = better
        return point, steps, gain

    def _search(self, point: Point, step: Array) -> Point | None:
        for _ in range(_HALVINGS):
            trial = self.at((point.parameters + step).clip(0))
            if trial.deviance < point.deviance - 0.1 * step @ point.slope:
                return trial
            step = step / 2
        return None


def _scoring_step(point: Point, least: Array, moving: Array) -> Array:
    """The best step of the quadratic model that stays above `least`."""
    moving = moving & (np.diag(point.information) > 0)
    information = point.information[np.ix_(moving, moving)]
    scales = np.sqrt(np.diag(information))
    root = cholesky(information / np.outer(scales, scales) + 1e-10 * np.eye(len(scales)))
    room = (point.parameters - least)[moving]
    target = root @ (room * scales) + solve_triangular(root, point.slope[moving] / scales, "T")
    step = np.zeros(len(least))
    step[moving] = nnls(root, target)[0] / scales - room
    return step
