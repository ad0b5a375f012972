"""What the models with one texture per sample share."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block, as_float
from riemdask.engine.frame import Frame
from riemdask.errors import require
from riemdask.features.base import Descriptor
from riemdask.optimize.descent import METHODS, METRICS, Problem, minimize
from riemdask.points import Points
from riemdask.status import Status

_SOLVERS = ("sweeps", *METHODS)


class TexturedModel(Descriptor):
    """A likelihood per item, maximised by block-coordinate sweeps or by Fisher descent.

    Attributes
    ----------
    n_samples_
        The training items' number of samples. Textures are compared by their place, so later
        items must have as many.
    """

    solver: str
    tolerance: float
    max_iter: int
    n_samples_: int | None = None

    @abstractmethod
    def _sweep(self, block: Block, max_iter: int) -> tuple[Block, Array]:
        """The items flagged for bad input and holding their fits; each fit's last change."""

    @abstractmethod
    def _problem(self, samples: Array, metric: str) -> Problem:
        """The problem of one good item's valid samples."""

    def _from_problem(self, samples: Array, point: Points) -> Points:
        """The solution of `_problem` in the unit of the samples."""
        return point

    def fit(self, X: AnyArray, y: Any = None) -> Self:
        """Note the channels and the number of samples. Nothing is computed."""
        frame = self.frame(X)
        self.n_samples_ = frame.values.shape[-1]
        self._learn_channels(frame)
        return self

    def frame(self, X: Any) -> Frame:
        require(self.solver in _SOLVERS, f"Unknown solver {self.solver!r}. Choose from {_SOLVERS}.")
        require(min(self.tolerance, self.max_iter) > 0, "tolerance and max_iter must be positive.")
        return super().frame(X)

    def problem(self, item: AnyArray, metric: str = "fisher") -> Problem:
        """The estimation of one item (channel, sample), for `minimize`.

        `metric` is ``"fisher"`` or ``"product"``. Missing samples are dropped.
        """
        require(metric in METRICS, f"Unknown metric {metric!r}. Choose {' or '.join(METRICS)}.")
        frame = self._matched(item)
        require(not frame.shape, "A problem is that of one item. Pass an array (channel, sample).")
        values, _ = frame.collect().map(self._checked).result()
        return self._problem(values[:, np.isfinite(values).all(axis=0)], metric)

    def apply(self, block: Block) -> Block:
        length = block.values.shape[-1]
        require(
            self.n_samples_ in (None, length),
            f"The input has {length} dates or samples, and the model was fitted on "
            f"{self.n_samples_}. Its textures are compared date by date: give it as many, with NaN "
            "for those that are missing, or train again.",
        )
        if self.solver == "sweeps":
            fitted, change = self._sweep(block, int(self.max_iter))
        else:
            fitted, change = self._descend(block)
        if (moving := (change > self.tolerance) & (fitted.status == 0)).any():
            note = (
                f"it is still off by {change[moving].max():.2g} after {self.max_iter} iterations, "
                f"against a tolerance of {self.tolerance:g}; raise max_iter"
            )
            fitted = fitted.flag(moving, Status.NOT_CONVERGED, note)
        return fitted.holding(fitted.values)

    def _checked(self, block: Block) -> Block:
        if len(block):
            self._sweep(block, 0)[0].tally().require_some()
        values = as_float(block.values, block.nodata)
        return replace(block, values=values.astype(np.result_type(values, float)))

    def _descend(self, block: Block) -> tuple[Block, Array]:
        fitted, norms = self._sweep(block, 0)
        for n in np.flatnonzero(fitted.status == 0):
            item = as_float(block.values[n], block.nodata)
            valid = np.isfinite(item).all(axis=0)
            samples = item[:, valid].astype(np.result_type(item, float))
            problem = self._problem(samples, "fisher")
            descent = minimize(
                problem, self.solver, tolerance=self.tolerance, max_iter=self.max_iter
            )
            for name, part in self._from_problem(samples, descent.point).parts.items():
                fitted.values.parts[name][n][valid if name == "textures" else ...] = part
            norms[n] = descent.gradient_norms[-1]
        return fitted, norms
