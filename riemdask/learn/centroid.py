"""Labels by the nearest centre."""

from functools import partial
from typing import Any, Self

import numpy as np

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.features.base import OnSpace
from riemdask.geometry.space import Space, Stack
from riemdask.learn.base import Classifier, ClassWeight, Labeller, best_of
from riemdask.points import stack
from riemdask.stats.centres import group_centres
from riemdask.stats.distance import to_each
from riemdask.stats.mean import in_order
from riemdask.stats.screening import flag_failures, have_nan

_FEW = 64


class ByCentroids(OnSpace, Labeller):
    """The probability of class k is in proportion to exp(log_priors_[k] − d²(X, centroids_[k]))."""

    centroids_: Stack
    log_priors_: Array
    prune: bool = True

    def log_odds(self, block: Block) -> Block:
        return self._odds(
            block, self.space.divergences(block.values, self.centroids_) - self.log_priors_
        )

    def classify(self, block: Block) -> Block:
        """The class is exact. Pruned, the confidence is a lower bound of its probability."""
        return best_of(self._pruned(block))

    def _leading_odds(self, block: Block) -> Block:
        return self._pruned(block) if len(block) > _FEW else self.log_odds(block)

    def _pruned(self, block: Block) -> Block:
        if not self.prune:
            return self.log_odds(block)
        table = self.space.pruned_divergences(block.values, self.centroids_, -self.log_priors_)
        return self._odds(block, table)

    def _odds(self, block: Block, table: Array) -> Block:
        return flag_failures(self.space, block, have_nan(table)).holding(-table)

    def transform(self, X: AnyArray) -> AnyArray:
        """The distance from each point to each centroid, (..., class)."""
        return self._per_class(X, partial(to_each, self.space, self.centroids_, False))

    def guard(self, block: Block) -> Block:
        return self._flag_other_units(block, self.centroids_)


class NearestCentroid(ByCentroids, Classifier):
    """Give each point (..., p, p) the class whose centre of mass is nearest.

    The probability of class k is in proportion to w_k exp(−d²(X, M_k)). This is the minimum
    distance to mean of Barachant, Bonnet, Congedo and Jutten (2012), on any space.

    Parameters
    ----------
    metric
        The name of a metric, or a `Space`. ``"auto"`` is ``"riemann"`` for matrices, and their own
        space for the points of `NCMSG`, `Gaussian` and `HeteroscedasticPCA`.
    class_weight
        The w_k, by class. Classes count alike whatever their size, so "balanced" changes nothing.
    prune
        Whether `predict` and maps skip the distances that a lower bound rules out. That changes no
        label, but makes a map's `confidence` a lower bound of `predict_proba`.

    Attributes
    ----------
    classes_ : (k,)
    centroids_ : (k, p, p)
    """

    def __init__(
        self,
        metric: str | Space = "auto",
        *,
        class_weight: ClassWeight = None,
        prune: bool = True,
    ) -> None:
        self.metric = metric
        self.class_weight = class_weight
        self.prune = prune

    def fit(self, X: AnyArray, y: Any, sample_weight: Any = None) -> Self:
        """Find the centres of all classes, in the same passes."""
        frame = self._learn_space(X)
        classes, codes, weights = self._targets(frame, y, sample_weight)
        priors = self._class_weights(classes, np.ones(len(classes)))
        with self._scaling(frame.collect(group=codes, weight=weights)) as points:
            centres = group_centres(points, self.space)
        self.centroids_ = stack([centre.point for centre in in_order(centres, classes, "class")])
        self.classes_, self.log_priors_ = classes, np.log(priors)
        self._learn_channels(frame)
        return self
