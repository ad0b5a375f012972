"""Centres of mass of groups of points, all groups in the same few passes."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from riemdask.arrays import Array
from riemdask.engine.blas import one_blas_thread
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.engine.reduction import Sample
from riemdask.errors import InputError, warn
from riemdask.geometry.space import Point, Space, Stack, Sums
from riemdask.points import parts_of
from riemdask.stats.screening import screen, usable
from riemdask.status import Tally

TOLERANCE = 1e-8
MAX_PASSES = 100
_MAX_SETBACKS = 6
_FEWEST_CURVED = 64
_CURVATURE_HOLDS = 0.3  # How far the centre may move before the curvature is taken again.
_ALL_UP_TO = 2048  # So few points are kept after the first pass.

type Stop = Literal["converged", "stalled", "max_iter"]


@dataclass(frozen=True)
class Centre:
    """A centre of mass, and how it was reached."""

    point: Any
    """The centre, such as a matrix (p, p)."""
    dispersion: float
    """The weighted mean divergence (squared distance) of the points from the centre."""
    count: int
    """The number of points used."""
    passes: int
    """How often the points were read, the sampling pass counted."""
    gradient_norm: float
    """Measured at `point`, over all points."""
    stop: Stop
    """``"converged"``, ``"stalled"`` or ``"max_iter"``."""


class _Descent:
    """The search for one centre. A step that makes things worse is halved."""

    def __init__(self, space: Space, sample: Stack, weights: Array, curved: int) -> None:
        self.space, self.sample, self.weights = space, sample, weights / weights.sum()
        self.trial = space.start(sample, self.weights)
        self.restart(curved)

    def restart(self, curved: int) -> None:
        """Start afresh from `trial`, with the curvature of the sample's first `curved` points."""
        self.curved, self.curvature, self.moved = curved, None, math.inf
        self.best = Centre(self.trial, math.inf, len(self.weights), 1, math.inf, "max_iter")
        self.setbacks = 0

    def settle(self, tolerance: float, max_steps: int) -> Centre:
        """Find the centre of the sample."""
        for _ in range(max_steps):
            if self.advance(1.0, self.space.sums(self.sample, self.weights, self.trial), tolerance):
                break
        return self.best

    def advance(self, weight: float, sums: Sums, tolerance: float) -> bool:
        """Take in the sums at `trial`, and choose the next one. True when there is none."""
        means = divided(sums, weight)
        self.trial, norm, dispersion = self.space.assess(self.trial, means)
        if norm < self.best.gradient_norm or dispersion < self.best.dispersion * (1 - 1e-10):
            self.best = replace(
                self.best, point=self.trial, gradient_norm=norm, dispersion=float(dispersion)
            )
            if norm <= tolerance:
                self.best = replace(self.best, stop="converged")
                return True
            if self.moved > _CURVATURE_HOLDS:
                points, weights = self.sample[: self.curved], self.weights[: self.curved]
                self.curvature = self.space.curvature(points, weights / weights.sum(), self.trial)
                self.moved = 0.0
            self.trial = self.space.step(self.trial, means, self.curvature)
            self.moved += norm
            return False
        if math.isinf(self.best.gradient_norm):
            raise InputError(
                "The points are too far apart, or too close to singular, to be averaged in double "
                "precision. Shrink them, for example with Covariance(method='oas')."
            )
        self.setbacks += 1
        if self.setbacks > _MAX_SETBACKS:
            self.best = replace(self.best, stop="stalled")
            return True
        self.trial = self.space.geodesic(self.best.point, self.trial, 0.5)
        return False


@one_blas_thread()
def group_centres(
    points: Collection,
    space: Space,
    tolerance: float = TOLERANCE,
    max_iter: int = MAX_PASSES,
    *,
    warn: bool = True,
    keep: bool = True,
) -> dict[int, Centre]:
    """The centre of each value of the column "group" that has a good point; of all, without it.

    The first pass draws a sample of each group. Its centre is the start, and it lends its
    curvature to the steps. Each further pass gives the gradient over all points. Without `keep`,
    each pass computes the points again.
    """
    if max_iter < 2 or not tolerance > 0:
        raise InputError("A mean needs max_iter of at least 2 and a positive tolerance.")
    points = points.map(partial(screen, space))
    if space.one_pass:
        return _in_one_pass(points, space, tolerance, warn)
    with points.kept() if keep else nullcontext(points) as kept:
        samples = draw_samples(kept, _sample_size(kept) if keep else _ALL_UP_TO, warn=warn)
        centres, descents = {}, {}
        for group, sample in samples.items():
            values, weights = sample.block.values, sample_weights(sample)
            if sample.is_everything:
                even = weights.max() <= 4 * weights.min()
                curved = max(_FEWEST_CURVED, len(weights) // 8) if even else len(weights)
                descent = _Descent(space, values, weights, curved)
                centres[group] = descent.settle(tolerance, max_iter - 1)
            else:
                descents[group] = descent = _Descent(space, values, weights, _FEWEST_CURVED)
                descent.settle(0.1, 4)
                descent.restart(len(weights))
        for passes in range(2, max_iter + 1):
            if not descents:
                break
            trials = {group: descent.trial for group, descent in descents.items()}
            for group, sums in kept.reduce(partial(_sums, space, trials), "averaging").items():
                descent = descents[group]
                if descent.advance(sums[0], sums[1], tolerance):
                    del descents[group]
                count = samples[group].population
                centres[group] = replace(descent.best, passes=passes, count=count)
    _warn_unconverged(centres, tolerance)
    return dict(sorted(centres.items()))


def _in_one_pass(
    points: Collection, space: Space, tolerance: float, warn: bool
) -> dict[int, Centre]:
    def summarize(members: Block) -> tuple[int, float, Sums]:
        weights = members.weights
        return len(members), weights.sum(), space.sums(members.values, weights, None)

    centres = {}
    for group, (count, weight, sums) in _by_group(points, summarize, "averaging", warn).items():
        point, norm, dispersion = space.assess(None, divided(sums, weight))
        stop: Stop = "converged" if norm <= tolerance else "stalled"
        centres[group] = Centre(point, dispersion, count, 1, norm, stop)
    _warn_unconverged(centres, tolerance)
    return dict(sorted(centres.items()))


def scaled_space(points: Collection, space: Space) -> Space:
    """The space to measure these screened points with."""
    if not space.needs_scaling:
        return space
    pooled = points.map(lambda block: replace(block, columns={}))
    size = max(256, 2**24 // _values_per_item(points))
    return space.scaled(draw_samples(pooled, min(size, 16_384), warn=False)[0].block.values)


def _values_per_item(points: Collection) -> int:
    return sum(math.prod(part.shape[1:]) for part in parts_of(points.empty.values)) or 1


def _sample_size(points: Collection) -> int:
    # The start's error and the steps' each fall as the root of the size; 5 passes take about 6000.
    wanted = min(max(_ALL_UP_TO, points.size // 4), max(6144, points.size // 50), 16_384)
    return max(256, min(wanted, 2**23 // _values_per_item(points)))


def draw_samples(
    points: Collection, size: int, seed: int = 0, warn: bool = True
) -> dict[int, Sample]:
    """One pass: a sample of each group's good points, drawn by weight. Tells of the bad ones."""
    return _by_group(points, partial(_draw, size, seed), "sampling", warn)


def _draw(size: int, seed: int, members: Block) -> Sample:
    return Sample.draw(members, size, seed, members.columns.get("weight"))


def _by_group[T](
    points: Collection, summarize: Callable[[Block], T], description: str, warn: bool
) -> dict[int, T]:
    def each(block: Block) -> tuple[Tally, dict[int, T]]:
        return block.tally(), {g: summarize(part) for g, part in usable(block).split("group")}

    tally, summaries = points.reduce(each, description)
    tally.require_some()
    if not summaries:
        raise InputError(f"No item with a weight can be used: {tally.causes()}.")
    if warn:
        tally.warn("are left out")
    return summaries


def sample_weights(sample: Sample) -> Array:
    """Each weight divided by the item's chance of being drawn."""
    weights = sample.block.weights
    if sample.is_everything:
        return weights
    corrected: Array = weights / -np.expm1(-weights * sample.keys[-1])
    return corrected


def _sums(space: Space, trials: dict[int, Point], block: Block) -> dict[int, tuple[float, Sums]]:
    return {
        group: (members.weights.sum(), space.sums(members.values, members.weights, trials[group]))
        for group, members in usable(block).split("group")
        if group in trials
    }


def divided(sums: Any, weight: float) -> Any:
    """Means from sums, which may be nested."""
    return tuple(divided(s, weight) for s in sums) if isinstance(sums, tuple) else sums / weight


def _warn_unconverged(centres: dict[int, Centre], tolerance: float) -> None:
    if failed := [centre for centre in centres.values() if centre.stop != "converged"]:
        worst = max(failed, key=lambda centre: centre.gradient_norm)
        remedy = {
            "stalled": "Rounding allows no better on such points: shrink them, or loosen it.",
            "max_iter": "Raise max_iter.",
        }[worst.stop]
        warn(
            f"{len(failed)} of {len(centres)} means did not converge: gradient norm "
            f"{worst.gradient_norm:.2g} against a tolerance of {tolerance:g}. {remedy}",
            ConvergenceWarning,
        )
