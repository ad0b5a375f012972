"""Images whose pixels are polarimetric matrices already."""

import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import xarray as xr

from riemdask.arrays import AnyArray
from riemdask.engine.block import Block, as_float
from riemdask.engine.frame import Frame
from riemdask.engine.names import names_of
from riemdask.errors import InputError
from riemdask.features.base import Transformer
from riemdask.status import Status

_SIZES = (2, 3, 4)


def element_names(letter: str, size: int) -> list[str]:
    """PolSARpro's names for the upper triangle, row by row: C11, C12_real, C12_imag, ..."""
    return [
        f"{letter}{row}{column}{part}"
        for row, column in itertools.combinations_with_replacement(range(1, size + 1), 2)
        for part in ([""] if row == column else ["_real", "_imag"])
    ]


def _elements_among(bands: Sequence[str]) -> list[str] | None:
    """The bands in the order of `element_names`, if they make up a matrix."""
    spelling = {band.casefold(): band for band in bands}
    for letter, size in itertools.product("ct", _SIZES):
        if set(names := element_names(letter, size)) == spelling.keys():
            return [spelling[name] for name in names]
    return None


def holds_matrices(array: xr.DataArray) -> bool:
    """Whether the bands of a cube or of samples are the elements of a matrix."""
    return _elements_among(names_of(array, "band") or []) is not None


class Multilook(Transformer):
    """Matrix elements (..., band, sample) to Hermitian matrices (..., channel, channel2).

    It takes the place of `Covariance` where the pixels are covariance or coherency matrices, as
    `open_cube` reads them from a PolSARpro folder. An item's matrix is the mean over its valid
    samples, which is the maximum likelihood estimate for Wishart samples (Goodman 1963). After
    `Window`, that is the boxcar speckle filter.

    The p² bands are named C11, C12_real, C12_imag, ..., or likewise with T. Bands without names
    must come in that order, row by row through the upper triangle.
    """

    def fit(self, X: AnyArray, y: Any = None) -> Self:
        """Note the bands. Nothing is computed."""
        frame = self.frame(X)
        elements = frame.channels and _elements_among(frame.channels)
        if not elements and (frame.channels or frame.width not in np.square(_SIZES)):
            raise InputError(
                "Multilook needs all elements of a matrix as bands, named C11, C12_real, C12_imag "
                f"and so on, not {', '.join(frame.channels or [f'{frame.width} bands'])}. "
                "For other signals, use Covariance."
            )
        self._learn_channels(frame)
        bands = frame.channels or []
        self.order_ = np.array(
            [bands.index(x) for x in elements] if elements else range(frame.width)
        )
        return self

    def apply(self, block: Block) -> Block:
        values = as_float(block.values, block.nodata)
        valid = np.isfinite(values).all(axis=1, keepdims=True)
        count = valid.sum(axis=2)
        means = values.sum(axis=2, dtype=float, where=valid) / np.maximum(count, 1)
        size = round(len(self.order_) ** 0.5)
        parts = iter(means.T[self.order_])
        matrices = np.empty((len(block), size, size), complex)
        for row, column in itertools.combinations_with_replacement(range(size), 2):
            element = next(parts) if row == column else next(parts) + 1j * next(parts)
            matrices[:, row, column], matrices[:, column, row] = element, element.conj()
        return block.flag(count[:, 0] == 0, Status.NO_DATA).holding(matrices)

    def _axes(self, frame: Frame) -> dict[str, list[str] | None]:
        return {"channel": None, "channel2": None}
