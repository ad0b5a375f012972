"""Matrices that may come with a frequency dimension."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from riemdask.arrays import Array
from riemdask.engine.block import Block
from riemdask.engine.frame import Frame
from riemdask.engine.names import frequencies_of, with_frequencies
from riemdask.errors import require
from riemdask.features.base import Estimator
from riemdask.geometry.space import are_finite
from riemdask.geometry.spd import PositiveDefinite
from riemdask.status import Status


class OnBands(Estimator):
    """An estimator of matrices (..., p, p), or of xarray's (..., frequency, channel, channel2).

    Attributes
    ----------
    frequencies_
        Those of the training matrices, or None. Input is matched to them.
    """

    frequencies_: Sequence[Any] | None = None

    @property
    def item_dims(self) -> tuple[str, ...]:
        return (*PositiveDefinite.dims, "frequency") if self.frequencies_ else PositiveDefinite.dims

    def frame(self, X: Any) -> Frame:
        require(
            not hasattr(X, "picked"), "Estimate matrices from recordings with FilterBank first."
        )
        frame = Frame.of(with_frequencies(X, self.frequencies_), self.item_dims)
        rows, columns = frame.values.shape[frame.item_ndim :][:2]
        require(
            rows == columns,
            f"Expected square matrices, not {rows} × {columns}. Estimate them from signals with "
            "Covariance or FilterBank first.",
        )
        return frame

    def _learn_bands(self, X: Any) -> Frame:
        self.frequencies_ = frequencies_of(X)
        return self.frame(X)

    def _by_band(self, block: Block) -> Array:
        """The values as (item, frequency, p, p)."""
        values: Array = block.values
        return np.moveaxis(values, -1, 1) if self.frequencies_ else values[:, None]


def flag_missing(block: Block) -> Block:
    """Flag the items with a value that is not finite."""
    return block.flag(~are_finite(block.values), Status.NO_DATA)


def modality(kind: str) -> str:
    """Magnetometers and gradiometers see one field, and lose their rank together."""
    return "meg" if kind in ("mag", "grad") else kind


def kinds_of(X: Any, width: int) -> Array:
    """The kind of each channel, from the coordinate `kind`; all alike without it."""
    if isinstance(X, xr.DataArray) and "kind" in X.coords and X["kind"].shape == (width,):
        return np.array(X["kind"].to_numpy().tolist(), str)
    return np.full(width, "all")
