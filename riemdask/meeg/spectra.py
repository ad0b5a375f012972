"""A cross-spectral matrix per frequency."""

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import get_window

from riemdask.arrays import Array
from riemdask.errors import require
from riemdask.kernels.hermitian import adjoint
from riemdask.kernels.symmetry import mirror_in_place
from riemdask.meeg.signal import PIECE_VALUES, Signal
from riemdask.meeg.spectral import Spectral, overlaps
from riemdask.status import Status

_MOST_FREQUENCIES = 4096


class CrossSpectra(Spectral):
    """`Recordings`, or trials (..., channel, sample), to Hermitian (..., frequency, p, p).

    Welch's (1967) one-sided density S(f) = mean X(f) X(f)ᴴ, over Hann windows that overlap by half
    and from which the mean is removed. No window touches a bad segment. The frequencies are the
    multiples of 1/`window`, the same at every sampling rate.

    Parameters
    ----------
    low, high
        The range of frequencies, in Hz.
    window
        In seconds.
    real
        Keep only the real part, the co-spectra.
    rate
        The sampling rate of arrays, in Hz.
    """

    def __init__(
        self,
        low: float = 1.0,
        high: float = 40.0,
        window: float = 1.0,
        *,
        real: bool = False,
        rate: float | None = None,
    ) -> None:
        self.low = low
        self.high = high
        self.window = window
        self.real = real
        self.rate = rate

    @property
    def dtype(self) -> type:
        return float if self.real else complex

    @property
    def frequencies(self) -> list[Any]:
        first, last = (round(edge * self.window, 9) for edge in (self.low, self.high))
        return [k / self.window for k in range(math.ceil(first), math.floor(last) + 1)]

    def check(self, rate: float, owner: str) -> None:
        require(
            0 < self.low <= self.high
            and 0 < self.window * self.high <= _MOST_FREQUENCIES
            and bool(self.frequencies),
            f"Give 0 < low ≤ high, and a window that puts 1 to {_MOST_FREQUENCIES} multiples of "
            "1/window between them.",
        )
        require(
            self.high < rate / 2,
            f"{owner} is sampled at {rate:g} Hz. Keep high below {rate / 2:g}.",
        )

    def _amounts(self, dims: Any, samples: Array, rates: Any) -> dict[str, Any]:
        windows = 2 * samples // np.rint(self.window * rates) - 1
        return {"samples": (dims, windows.clip(0).astype(int))}

    def _estimate(self, signal: Signal, spans: Array) -> tuple[Array, Array]:
        size = round(self.window * signal.rate)
        hop, waves = size - size // 2, _waves(size, signal.rate, *self.frequencies)
        shape = len(spans), len(self.frequencies), signal.width, signal.width
        matrices = np.zeros(shape, complex)
        counts, moving = np.zeros(len(spans)), np.zeros(len(spans), bool)
        most = max(1, PIECE_VALUES // (size * signal.width))
        for start, stop in signal.stretches.tolist():
            for n, top, bottom in overlaps(spans, start, stop):
                for first in range(start + top, start + bottom - size + 1, most * hop):
                    last = min(first + (most - 1) * hop + size, start + bottom)
                    values = signal.read(first, last)
                    windows = sliding_window_view(values, size, axis=1)[:, ::hop]
                    spectra = np.ascontiguousarray(windows, float).reshape(-1, size) @ waves
                    spectra = spectra.view(complex).T.reshape(-1, *windows.shape[:2]).copy()
                    if counts[n]:
                        matrices[n] += spectra @ adjoint(spectra)
                    else:
                        np.matmul(spectra, adjoint(spectra), out=matrices[n])
                    counts[n] += windows.shape[1]
                    moving[n] = moving[n] or (values != values[:, :1]).any()
        for sums, count in zip(matrices, counts.tolist(), strict=True):
            mirror_in_place(sums, 1 / max(count, 1))
        status = np.select([counts == 0, ~moving], [Status.TOO_FEW_SAMPLES, Status.CONSTANT])
        return matrices.real if self.real else matrices, status.astype(np.uint8)


@functools.lru_cache(4)
def _waves(size: int, rate: float, *frequencies: float) -> Array:
    """What takes a window to the real and imaginary parts of its spectrum, scaled as a density."""
    taper = get_window("hann", size)
    waves = taper[:, None] * np.exp(-2j * np.pi * np.outer(np.arange(size) / rate, frequencies))
    waves -= waves.mean(axis=0)  # This removes each window's mean.
    scaled: Array = waves.view(float) * math.sqrt(2 / (rate * (taper @ taper)))
    return scaled
