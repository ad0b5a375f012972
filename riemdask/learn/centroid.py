"""Classification by the nearest class centre."""

from typing import Any, Self

import numpy as np

from riemdask.arrays import AnyArray
from riemdask.engine.block import Block
from riemdask.features.base import OnSpace
from riemdask.geometry.space import Space
from riemdask.learn.base import Classifier, ClassWeight
from riemdask.points import stack
from riemdask.stats.centres import group_centres
from riemdask.stats.mean import in_order
from riemdask.stats.screening import flag_failures


class NearestCentroid(OnSpace, Classifier):
    """Give each point (..., p, p) the class whose centre of mass is nearest.

    The probability of class k is in proportion to w_k exp(−d²(X, M_k)). This is the minimum
    distance to mean of Barachant, Bonnet, Congedo and Jutten (2012), on any space.

    Parameters
    ----------
    metric
        The name of a metric on positive definite matrices, or a `Space`.
    class_weight
        The w_k, by class. Classes count alike whatever their size, so "balanced" changes nothing.

    Attributes
    ----------
    classes_ : (k,)
    centroids_ : (k, p, p)
    """

    def __init__(
        self, metric: str | Space = "riemann", *, class_weight: ClassWeight = None
    ) -> None:
        self.metric = metric
        self.class_weight = class_weight

    def fit(self, X: AnyArray, y: Any, sample_weight: Any = None) -> Self:
        """Find the centres of all classes, in the same passes."""
        frame = self.frame(X)
        classes, codes, weights = self._targets(frame, y, sample_weight)
        priors = self._class_weights(classes, np.ones(len(classes)))
        centres = group_centres(frame.collect(group=codes, weight=weights), self.space)
        self.centroids_ = stack([centre.point for centre in in_order(centres, classes, "class")])
        self.classes_, self.log_priors_ = classes, np.log(priors)
        self._learn_channels(frame)
        return self

    def log_odds(self, block: Block) -> Block:
        space, count = self.space, len(self.classes_)
        each = [space.divergence(block.values, self.centroids_[k]) for k in range(count)]
        odds = self.log_priors_ - np.stack(each, axis=1)
        return flag_failures(space, block, np.isnan(odds.sum(axis=1))).holding(odds)

    def guard(self, block: Block) -> Block:
        return self._flag_other_units(block, self.centroids_)
