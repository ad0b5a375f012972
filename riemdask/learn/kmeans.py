"""k-means on any space."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.engine.reduction import Sample
from riemdask.errors import require, warn
from riemdask.geometry.space import Space, Stack
from riemdask.learn.base import MAX_CLASSES
from riemdask.learn.centroid import ByCentroids
from riemdask.points import in_double, stack
from riemdask.stats.centres import divided, draw_samples, sample_weights, scaled_space
from riemdask.stats.screening import checked_weights, screen, usable
from riemdask.status import Tally

_SEEDING_SAMPLE = 2048
_CURVATURE_SAMPLE = 32


@dataclass
class _Start:
    """One run of Lloyd's algorithm. `inertia` and `sizes` were measured at `centres`."""

    centres: Stack
    inertia: float = np.inf
    sizes: Any = None
    passes: int = 0
    shift: float = np.inf


class KMeans(ClusterMixin, ByCentroids):
    """Cluster points (..., p, p) around centres of mass, minimising ∑ w_i d²(X_i, M_k(i)).

    Each start is seeded by greedy k-means++ (Arthur and Vassilvitskii 2007) and refined on a
    sample. Then all starts share each pass over all points, which assigns them and moves each
    centre by one step of its mean. An empty cluster restarts at the point farthest from its centre.

    Parameters
    ----------
    n_clusters
        k, the number of clusters.
    metric
        The name of a metric, or a `Space`. ``"auto"`` is ``"riemann"`` for matrices, and their own
        space for the points of `NCMSG`, `Gaussian` and `HeteroscedasticPCA`.
    n_init
        The number of starts. The one with the least inertia is kept.
    max_iter
        The most passes.
    tolerance
        Stop when the centres' mean squared move is below this share of the mean squared distance.
    random_state
        The seed of the draws, which do not depend on the chunks.

    Attributes
    ----------
    centroids_ : (k, p, p)
        The largest cluster's first.
    inertia_, n_iter_
        The sum that is minimised, and the passes that it took.
    labels_
        Only after a fit in memory. For lazy input, call `predict`.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        metric: str | Space = "auto",
        *,
        n_init: int = 4,
        max_iter: int = 300,
        tolerance: float = 1e-5,
        random_state: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.n_init = n_init
        self.max_iter = max_iter
        self.tolerance = tolerance
        self.random_state = random_state

    def fit(self, X: AnyArray, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres. Lazy points are computed once, and need not fit in memory."""
        require(
            1 <= self.n_clusters <= MAX_CLASSES and min(self.n_init, self.max_iter) >= 1,
            f"n_clusters must be from 1 to {MAX_CLASSES:,}, and n_init and max_iter at least 1.",
        )
        require(isinstance(self.random_state, int | np.integer), "random_state must be an integer.")
        frame = self._learn_space(X)
        points = frame.collect(weight=checked_weights(frame, sample_weight))
        random = np.random.default_rng(self.random_state)
        with points.map(partial(screen, self.space)).kept() as kept:
            self.space_ = scaled_space(kept, self.space)
            size = max(_SEEDING_SAMPLE, 20 * self.n_clusters)
            sample = draw_samples(kept, size, self.random_state)[0]
            require(
                sample.population >= self.n_clusters,
                f"{sample.population} points cannot make {self.n_clusters} clusters. Use fewer.",
            )
            values, weights = sample.block.values, sample_weights(sample)
            seeds = [self._seed(values, weights, random) for _ in range(self.n_init)]
            if not sample.is_everything:
                drawn = Collection.of(values, 1, columns={"weight": weights})
                seeds = [start.centres for start in self._refine(drawn, seeds, 1e-3, 30)]
            starts = self._refine(kept, seeds, self.tolerance, self.max_iter)
            best = min(starts, key=lambda start: (not start.sizes.all(), start.inertia))
            self._accept(best)
            self._learn_channels(frame)
            self.__dict__.pop("labels_", None)
            if not kept.is_lazy:
                odds, status = kept.map(self._leading_odds).result(None)
                self.labels_ = np.where(status == 0, odds.argmax(axis=-1), -1)
        return self

    def fit_predict(self, X: AnyArray, y: Any = None, sample_weight: Any = None) -> AnyArray:
        """`fit`, then `predict`."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def score(self, X: AnyArray, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of these points about the fitted centres. Bad points are left out."""
        frame = self._matched(X)
        points = frame.collect(weight=checked_weights(frame, sample_weight))
        tally, total = points.map(self._leading_odds).reduce(_summed_odds, "scoring")
        tally.leave_out_bad()
        return float(total)

    def _accept(self, best: _Start) -> None:
        require(
            best.sizes.all(),
            f"The points have fewer than {self.n_clusters} distinct values. Use fewer clusters.",
        )
        if best.shift > max(self.tolerance, 1e-16):
            warn(
                f"k-means did not converge in {best.passes} passes: the centres still move by "
                f"{best.shift:.2g} against a tolerance of {self.tolerance:g}. Raise max_iter.",
                ConvergenceWarning,
            )
        self.centroids_ = best.centres[np.argsort(-best.sizes, kind="stable")]
        self.classes_, self.log_priors_ = np.arange(self.n_clusters), np.zeros(self.n_clusters)
        self.inertia_, self.n_iter_ = best.inertia, best.passes

    def _seed(self, points: Stack, weights: Array, random: np.random.Generator) -> Stack:
        """Of a few points drawn in proportion to their cost, keep the one that saves most."""
        chosen, nearest = [], np.full(len(points), np.inf)
        for k in range(self.n_clusters):
            odds = weights * nearest if k and nearest.any() else weights
            tries = random.choice(len(points), 2 + int(np.log(k)) if k else 1, p=odds / odds.sum())
            table = self.space.divergences(points, in_double(points[tries]))
            # Series with no date in common have no divergence: they count as the farthest.
            costs = np.fmin(nearest[:, None], np.nan_to_num(table, nan=np.nanmax(table)))
            best = int((weights @ costs).argmin())
            chosen.append(tries[best])
            nearest = costs[:, best]
        return in_double(points[np.array(chosen)])

    def _refine(
        self, points: Collection, seeds: list[Stack], tolerance: float, max_iter: int
    ) -> list[_Start]:
        starts = [_Start(centres) for centres in seeds]
        running = dict(enumerate(starts))
        while running:
            trials = {n: start.centres for n, start in running.items()}
            for n, summary in points.reduce(
                partial(_assign, self.space, trials), "k-means"
            ).items():
                start = running[n]
                moved = self._move(start, *summary)
                if start.shift <= max(tolerance, 1e-16) or start.passes == max_iter:
                    del running[n]
                else:
                    start.centres = moved
        return starts

    def _move(self, start: _Start, inertia: float, clusters: dict[int, Any], far: Sample) -> Stack:
        space, moved, spare = self.space, [], 0
        start.sizes = np.array(
            [clusters[k][0] if k in clusters else 0 for k in range(self.n_clusters)]
        )
        for k in range(self.n_clusters):
            if k in clusters:
                weight, sums, sample = clusters[k]
                weights = sample_weights(sample)
                curvature = space.curvature(
                    sample.block.values, weights / weights.sum(), start.centres[k]
                )
                moved.append(space.step(start.centres[k], divided(sums, weight), curvature))
            else:
                moved.append(far.block.values[spare])
                spare += 1
        centres = in_double(stack(moved))
        shift = start.sizes @ space.paired_divergence(centres, start.centres)
        # With as many distinct points as clusters, the inertia is rounding and stops falling.
        stuck = inertia >= start.inertia or not inertia
        start.shift = 0.0 if stuck and shift >= inertia * 1e-3 else shift / (inertia or 1)
        if spare and not stuck:
            start.shift = np.inf
        start.inertia, start.passes = float(inertia), start.passes + 1
        return centres


def _assign(space: Space, trials: dict[int, Stack], block: Block) -> dict[int, Any]:
    """For each start: the inertia, each cluster's sums and sample, and the farthest points."""
    block, summaries = usable(block), {}
    for n, centres in trials.items() if len(block) else ():
        table = space.pruned_divergences(block.values, centres, np.zeros(len(centres)))
        table = np.nan_to_num(table, nan=np.inf)
        costs = table.min(axis=1)
        assigned = replace(block, columns={**block.columns, "group": table.argmin(axis=1)})
        clusters = {
            k: (
                members.weights.sum(),
                space.sums(members.values, members.weights, centres[k]),
                Sample.draw(members, _CURVATURE_SAMPLE, 0, members.columns.get("weight")),
            )
            for k, members in assigned.split("group")
        }
        summaries[n] = block.weights @ costs, clusters, Sample.least(block, -costs, len(centres))
    return summaries


def _summed_odds(block: Block) -> tuple[Tally, float]:
    good = block.good()
    return block.tally(), good.weights @ good.values.max(axis=1)
