"""What every classifier of riemdask shares."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.engine.frame import Frame
from riemdask.errors import InputError, require
from riemdask.features.base import Estimator
from riemdask.points import Points
from riemdask.stats.screening import checked_weights, encode

type ClassWeight = Mapping[Any, float] | str | None

MAX_CLASSES = 10_000
UNFAMILIAR = "unfamiliar"


class OnVectors(Estimator):
    """An estimator whose items are real vectors."""

    @property
    def item_dims(self) -> tuple[str, ...]:
        return ("feature",)

    def frame(self, X: Any) -> Frame:
        frame = super().frame(X)
        matrices = frame.labelled is not None and "channel2" in frame.labelled.dims
        require(
            frame.values.dtype.kind != "c" and not matrices,
            f"{type(self).__name__} takes real vectors. Put TangentSpace before it.",
        )
        return frame


class Labeller(Estimator):
    """An estimator that gives each item one of its `classes_`."""

    classes_: Array

    @abstractmethod
    def log_odds(self, block: Block) -> Block:
        """Values (item, class) whose softmax is the probability of each class."""

    @property
    def knows_unfamiliar(self) -> bool:
        """Whether `log_odds` adds the column `UNFAMILIAR`: items unlike any that it learnt from."""
        return False

    def classify(self, block: Block) -> Block:
        """`Points` with the parts `code`, the place of the likeliest class, and `confidence`."""
        return best_of(self.log_odds(block))

    def _leading_odds(self, block: Block) -> Block:
        """As `log_odds`, where only the greatest of each item need be exact."""
        return self.log_odds(block)

    def predict(self, X: AnyArray) -> AnyArray:
        """The class of each item; lazily if `X` is lazy. A bad item gets "", −1 or NaN."""
        frame = self._matched(X)
        items = (
            frame.collect().map(copy.copy(self)._leading_odds).map(partial(_name, self.classes_))
        )
        return frame.wrap(items.result("have no label"))

    def predict_proba(self, X: AnyArray) -> AnyArray:
        """The probability of each class, (..., class). A bad item gets NaN."""
        return self._per_class(X, copy.copy(self).probabilities)

    def probabilities(self, block: Block) -> Block:
        """Values (item, class) that sum to 1."""
        odds = self.log_odds(block)
        return odds.holding(softmax(odds.values, axis=1) if len(odds) else odds.values)

    def _per_class(self, X: AnyArray, *steps: Callable[[Block], Block]) -> AnyArray:
        frame = self._matched(X)
        items = frame.collect()
        for step in steps:
            items = items.map(step)
        return frame.wrap(items.result(), ("class",), {"class": self.classes_})


class Classifier(ClassifierMixin, Labeller):
    """A `Labeller` that learns from labelled items."""

    class_weight: ClassWeight

    def _targets(self, frame: Frame, y: Any, sample_weight: Any) -> tuple[Array, Array, Any]:
        """The classes, each item's place among them, and the checked weights or None."""
        require(y is not None, "A classifier needs labels: call fit(X, y).")
        classes, codes = encode(frame.per_item(y, "labels"), "labels")
        require(
            len(classes) >= 2,
            f"The labels have only the classes {classes.tolist()}. Give at least two.",
        )
        continuous = classes.dtype.kind == "f" and (classes != classes.round()).any()
        require(
            not continuous and len(classes) <= MAX_CLASSES,
            f"The labels take {len(classes):,} values and look like measurements or identifiers. "
            f"Give names or whole numbers, of at most {MAX_CLASSES:,} classes.",
        )
        require("" not in classes.tolist(), "Some labels are empty. Drop those items.")
        return classes, codes, checked_weights(frame, sample_weight)

    def _weighted_targets(self, frame: Frame, y: Any, sample_weight: Any) -> tuple[Array, ...]:
        """`_targets`, with each item's weight times that of its class."""
        classes, codes, weights = self._targets(frame, y, sample_weight)
        weights = np.ones(codes.shape) if weights is None else weights
        totals = np.bincount(codes.ravel(), weights.ravel())
        return classes, codes, self._class_weights(classes, totals)[codes] * weights

    def _class_weights(self, classes: Array, totals: Array) -> Array:
        """The factor that `class_weight` gives each class, whose items weigh `totals`."""
        given = self.class_weight or {}
        if given == "balanced":
            balanced: Array = totals.mean() / np.where(totals > 0, totals, 1)
            return balanced
        rule = "class_weight must be None, 'balanced' or positive weights by class"
        if not isinstance(given, Mapping):
            raise InputError(f"{rule}.")
        weights = np.array([given.get(name, 1.0) for name in classes.tolist()], float)
        # As in scikit-learn: a class may be absent from a fold, but not misspelt.
        misspelt = given.keys() - classes.tolist() and set(classes.tolist()) - given.keys()
        require(
            (weights > 0).all() and np.isfinite(weights).all() and not misspelt,
            f"{rule}; the classes are {classes.tolist()}.",
        )
        return weights


def require_members(classes: Array, totals: Array) -> None:
    """Raise unless the usable items of each class have some weight."""
    for name, total in zip(classes.tolist(), totals, strict=True):
        require(total > 0, f"The class {name!r} has no usable item. Drop it, or add items.")


def best_of(block: Block) -> Block:
    """From log odds (item, class) to the `code` and the probability of the likeliest class."""
    odds = block.values
    codes = odds.argmax(axis=1)
    best = np.take_along_axis(odds, codes[:, None], axis=1)
    # Maps hold single precision, in which NumPy's exponential is several times as fast.
    shares = np.exp(np.maximum(odds - best, -80).astype(np.float32))
    confidence = 1 / (shares @ np.ones(odds.shape[1]))
    return block.holding(Points({"code": codes, "confidence": confidence}))


def _name(classes: Array, block: Block) -> Block:
    if classes.dtype.kind in "US":
        no_label = np.array([""], classes.dtype)
    else:
        no_label = np.array([-1 if -1 not in classes else classes.min() - 1], np.int64)
        classes = classes if classes.dtype.kind == "f" else classes.astype(np.int64)
    names = np.concatenate([classes, no_label])
    return block.holding(names[np.where(block.status == 0, block.values.argmax(axis=1), -1)])
