"""Points as vectors, for models that need flat features."""

from functools import partial
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from riemdask.arrays import AnyArray
from riemdask.engine.block import Block
from riemdask.engine.frame import Frame
from riemdask.features.base import OnSpace, Transformer
from riemdask.geometry.banded import Banded
from riemdask.geometry.space import Point, Space, as_features, from_features
from riemdask.stats.centres import group_centres
from riemdask.stats.screening import checked_weights, flag_failures, have_nan


class TangentSpace(OnSpace, Transformer):
    """Points (..., p, p) to their tangent vectors (..., feature) at the training mean M.

    For ``"riemann"``: the upper triangle of log(M^−½ X M^−½), row by row, with off-diagonal
    entries times √2 (Barachant, Bonnet, Congedo and Jutten 2012). Under every metric a vector's
    norm is the distance from X to M, and complex coordinates are split into real ones. Each
    `frequency` of a filter bank has its own mean, and their vectors follow one another.

    Parameters
    ----------
    metric
        The name of a metric, or a `Space`. ``"auto"`` is ``"riemann"`` for matrices, and their own
        space for the points of `NCMSG`, `Gaussian` and `HeteroscedasticPCA`.

    Attributes
    ----------
    reference_ : (p, p)
        The training mean.
    """

    def __init__(self, metric: str | Space = "auto") -> None:
        self.metric = metric

    def fit(self, X: AnyArray, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the mean of the points."""
        frame = self._learn_space(X)
        with self._scaling(frame.collect(weight=checked_weights(frame, sample_weight))) as points:
            self.reference_ = group_centres(points, self.space)[0].point
        self.space.log(self.reference_[None][:0], self.reference_)  # Raises if there is none.
        self._learn_channels(frame)
        return self

    def apply(self, block: Block) -> Block:
        vectors = as_features(self.space.log(block.values, self.reference_))
        return flag_failures(self.space, block, have_nan(vectors)).holding(vectors)

    def guard(self, block: Block) -> Block:
        return self._flag_other_units(block, self.reference_[None])

    def inverse_transform(self, X: AnyArray) -> AnyArray:
        """Tangent vectors (..., feature) back to points."""
        check_is_fitted(self)
        like = self.space.log(self.reference_[None], self.reference_)
        frame = Frame.of(X, ("feature",)).matched(None, as_features(like).size)
        step = partial(_exp, self.space, self.reference_, like)
        axes = {dim: self.channels_ if "channel" in dim else None for dim in self.space.dims}
        if isinstance(self.space, Banded):
            axes["frequency"] = self.space.frequencies
        return frame.wrap(frame.collect().map(step).result(), self.space.dims, axes)

    def _axes(self, frame: Frame) -> dict[str, list[str] | None]:
        return {"feature": None}


def _exp(space: Space, reference: Point, like: Any, block: Block) -> Block:
    return block.holding(space.exp(from_features(block.values, like), reference))
