"""What every estimator of riemdask shares."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.engine.frame import SIGNALS, Frame
from riemdask.engine.names import frequencies_of, with_frequencies
from riemdask.geometry.banded import Banded
from riemdask.geometry.metrics import space_of
from riemdask.geometry.space import Space, Stack
from riemdask.stats.centres import scaled_space
from riemdask.stats.screening import frame_of, screen
from riemdask.status import Status


class Estimator(BaseEstimator, ABC):
    """An estimator that is written for one `Block` and takes NumPy, Dask and xarray.

    Attributes
    ----------
    channels_
        The names of the training bands or channels, or None. Input is matched to them.
    n_channels_
        Their number, or that of the features.
    """

    channels_: list[str] | None
    n_channels_: int

    @property
    def item_dims(self) -> tuple[str, ...]:
        """The axes of one input item."""
        return SIGNALS

    def frame(self, X: Any) -> Frame:
        """Take an input apart, and check it and the settings."""
        return Frame.of(X, self.item_dims)

    def for_map(self, cube: Frame) -> Self:
        """A copy to apply to the tiles of `cube`. Raises if the model does not suit the cube."""
        return copy.copy(self)

    def guard(self, block: Block) -> Block:
        """Flag the pixels of a map on which this step would be silently wrong."""
        return block

    def _learn_channels(self, frame: Frame) -> None:
        self.channels_, self.n_channels_ = frame.channels, frame.width

    def _matched(self, X: Any) -> Frame:
        check_is_fitted(self)
        frame = self.frame(X)
        return (
            frame.matched(self.channels_, self.n_channels_)
            if self.__sklearn_is_fitted__()
            else frame
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_channels_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags


class Transformer(TransformerMixin, Estimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """An estimator that turns each item into a point."""

    @abstractmethod
    def apply(self, block: Block) -> Block:
        """Transform the items of one block, and flag those that fail."""

    @abstractmethod
    def _axes(self, frame: Frame) -> dict[str, list[str] | None]:
        """The dimensions of one result, with their names if they have any."""

    def transform(self, X: AnyArray) -> AnyArray:
        """Transform each item; lazily if `X` is lazy. A bad item gets NaN, with a warning."""
        frame = self._matched(X)
        axes = self._axes(frame)
        # A copy, so that a lazy result does not change when this estimator is fitted again.
        return frame.wrap(frame.collect().map(copy.copy(self).apply).result(), tuple(axes), axes)


class Descriptor(Transformer):
    """A transformer of signals that estimates each item alone, and so works without a fit."""

    def fit(self, X: AnyArray, y: Any = None) -> Self:
        """Note the channels. Nothing is computed."""
        self._learn_channels(self.frame(X))
        return self

    def _axes(self, frame: Frame) -> dict[str, list[str] | None]:
        return {}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class OnSpace(Estimator):
    """An estimator whose items are points of the space that its `metric` names."""

    metric: str | Space
    space_: Space | None = None
    joins_bands: ClassVar[bool] = True
    """Whether the matrices of a filter bank make one point together."""

    @property
    def space(self) -> Space:
        return self.space_ or space_of(self.metric)

    def _learn_space(self, X: Any) -> Frame:
        """Choose the space of the training points, and take them apart."""
        self.space_ = space_of(self.metric, X)
        if self.joins_bands and len(self.space_.dims) == 2 and (bands := frequencies_of(X)):
            self.space_ = Banded(self.space_, bands)
        return self.frame(X)

    @contextmanager
    def _scaling(self, points: Collection) -> Iterator[Collection]:
        """Scale the space to the points if it needs that, and keep them for the fit."""
        if not self.space.needs_scaling:
            yield points
            return
        with points.map(partial(screen, self.space)).kept() as kept:
            self.space_ = scaled_space(kept, self.space)
            yield kept

    @property
    def item_dims(self) -> tuple[str, ...]:
        return self.space.dims

    def frame(self, X: Any) -> Frame:
        bands = self.space.frequencies if isinstance(self.space, Banded) else None
        return frame_of(with_frequencies(X, bands), self.space)

    def _flag_other_units(self, block: Block, typical: Stack) -> Block:
        sizes, expected = self.space.magnitude(block.values), self.space.magnitude(typical)
        if sizes is None or expected is None:
            return block
        return flag_other_units(block, sizes, (expected.min() / 300, expected.max() * 300))


def flag_other_units(block: Block, sizes: Array, limits: tuple[float, float]) -> Block:
    """Flag the items whose size is outside the limits."""
    return block.flag((sizes < limits[0]) | (sizes > limits[1]), Status.WRONG_SCALE)
