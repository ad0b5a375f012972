"""What the estimators of a matrix per frequency share."""

import copy
from abc import abstractmethod
from functools import partial
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from riemdask.arrays import AnyArray, Array
from riemdask.engine.block import Block
from riemdask.engine.frame import Frame
from riemdask.engine.names import names_of
from riemdask.errors import require
from riemdask.features.base import Descriptor
from riemdask.meeg.recordings import Recordings
from riemdask.meeg.signal import Signal
from riemdask.meeg.spans import inside
from riemdask.status import Status


class Spectral(Descriptor):
    """`Recordings`, or trials (..., channel, sample), to (..., frequency, channel, channel2)."""

    rate: float | None

    @property
    @abstractmethod
    def frequencies(self) -> list[Any]:
        """The names along `frequency`."""

    @abstractmethod
    def check(self, rate: float, owner: str) -> None:
        """Raise if the settings are wrong, or do not suit this sampling rate."""

    @abstractmethod
    def _estimate(self, signal: Signal, spans: Array) -> tuple[Array, Array]:
        """The matrices and the status of each span."""

    @abstractmethod
    def _amounts(self, dims: Any, samples: Array, rates: Any) -> dict[str, Any]:
        """The coordinates that tell `ReduceRank` how much signal is behind each matrix."""

    @property
    def dtype(self) -> type:
        return float

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters that decide the matrices of recordings, as plain values."""
        return {name: value for name, value in self.get_params().items() if name != "rate"}

    def frame(self, X: Any) -> Frame:
        require(
            not hasattr(X, "ch_names"),
            "Open MNE's objects with riemdask.meeg.open_recordings first.",
        )
        frame = super().frame(X)
        require(frame.values.dtype.kind != "c", f"{type(self).__name__} takes real signals.")
        self.check(self._rate_of(X), "The input")
        return frame

    def _rate_of(self, X: Any) -> float:
        rate = getattr(X, "attrs", {}).get("rate", self.rate or 0)
        require(
            rate > 0,
            f"An array states no sampling rate. Pass it in Hz: {type(self).__name__}(rate=...).",
        )
        return float(rate)

    def fit(self, X: AnyArray, y: Any = None) -> Self:
        """Note the channels. Nothing is computed."""
        if not isinstance(X, Recordings):
            return super().fit(X)
        self.channels_, self.n_channels_ = X.channels, len(X.channels)
        return self

    def transform(self, X: AnyArray) -> AnyArray:
        """The matrices of each item; lazily for `Recordings` and for lazy arrays."""
        check_is_fitted(self)
        bound = copy.copy(self)
        if not isinstance(X, Recordings):
            frame, bound.rate = self._matched(X), self._rate_of(X)
            axes = self._axes(frame)
            result = frame.wrap(frame.collect().map(bound.apply).result(), tuple(axes), axes)
            if frame.labelled is None:
                return result
            samples = np.full(frame.shape, frame.values.shape[-1])
            result = result.drop_vars("samples", errors="ignore")
            result = result.assign_coords(self._amounts(frame.item_dims, samples, bound.rate))
            if "kind" in X.coords and frame.channels:
                kinds = dict(zip(names_of(X, "channel") or (), X["kind"].values, strict=True))
                result = result.assign_coords(
                    kind=("channel", list(map(kinds.get, frame.channels)))
                )
            return result
        X = X.with_channels(getattr(self, "channels_", None) or X.channels)
        for picked, _, _ in X.by_recording():
            self.check(picked.recording.rate, picked.recording.name)
        self._check_kinds(set(X.kinds.values()))
        axes = {"frequency": self.frequencies, "channel": X.channels, "channel2": X.channels}
        matrices: xr.DataArray = X.map(partial(_estimate, bound, X.is_cut), axes, self.dtype)
        rates = np.empty(len(X))
        for picked, items, _ in X.by_recording():
            rates[items] = picked.recording.rate
        amounts = self._amounts("item", matrices["samples"].to_numpy(), rates)
        matrices = matrices.drop_vars("samples").assign_coords(amounts)
        return matrices.assign_attrs(recipe={**X.recipe, type(self).__name__: self.settings})

    def _check_kinds(self, kinds: set[str]) -> None:
        """Raise if the settings do not suit these kinds of channel together."""

    def apply(self, block: Block) -> Block:
        count, width, length = block.values.shape
        matrices = np.empty((count, len(self.frequencies), width, width), self.dtype)
        status, whole = block.status.copy(), np.array([[0, length]])
        for n in np.flatnonzero(status == 0):
            signal = Signal(partial(_part, block.values[n]), width, self.rate or 0, whole)
            matrices[n : n + 1], status[n : n + 1] = _estimate(self, False, signal, whole)
        for code in np.unique(status).tolist():
            block = block.flag(status == code, Status(code)) if code else block
        return block.holding(matrices)

    def _axes(self, frame: Frame) -> dict[str, list[str] | None]:
        return {
            "frequency": self.frequencies,
            "channel": frame.channels,
            "channel2": frame.channels,
        }


def _part(values: Array, start: int, stop: int) -> Array:
    return values[:, start:stop]


def _estimate(
    estimator: Spectral, is_cut: bool, signal: Signal, spans: Array
) -> tuple[Array, Array]:
    """Missing samples are rare, so they are looked for only once they have spoilt a result."""
    with np.errstate(invalid="ignore", over="ignore"):
        matrices, status = estimator._estimate(signal, spans)
        if not np.isfinite(np.einsum("nfii->n", matrices)).all():
            signal = signal.without_missing()
            matrices, status = estimator._estimate(signal, spans)
            status[is_cut & ~inside(spans, signal.stretches)] = Status.NO_DATA
    powers = np.einsum("nfii->nf", matrices).real
    status[(status == 0) & ~np.isfinite(powers).all(axis=1)] = Status.INVALID_POINT
    status[(status == 0) & (powers == 0).any(axis=1)] = Status.CONSTANT
    return matrices, status


def overlaps(spans: Array, start: int, stop: int) -> list[tuple[int, int, int]]:
    """The place of each span that meets a run, and what they share, counted from `start`."""
    shared = spans.clip(start, stop) - start
    places = np.flatnonzero(shared[:, 0] < shared[:, 1])
    return list(zip(places.tolist(), *shared[places].T.tolist(), strict=True))
