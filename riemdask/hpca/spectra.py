"""The principal power of each region's electrodes, in each segment."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft
from scipy.signal.windows import hann

from riemdask.arrays import Array
from riemdask.kernels.hermitian import adjoint
from riemdask.kernels.spectral import eigenvalues

DROPOUT = 4.0
"""How far below its recording's median a segment's mean log power is taken for no signal."""


@dataclass(frozen=True)
class PrincipalPower:
    """The largest eigenvalue of a region's spectral matrix, per electrode, as a one-sided density.

    The matrix is the mean of a(ω)a(ω)ᴴ over `smoothing` bins on either side, with half weights at
    the ends, where a is the Fourier transform of the electrodes under a Hann window.
    """

    regions: Sequence[Sequence[int]]
    bins: Array
    """Consecutive ones, between the zero and the Nyquist frequency."""
    smoothing: int

    def __call__(self, segments: Array, rate: float) -> Array:
        """(segment, channel, sample) to (segment, region, frequency)."""
        length, reach = segments.shape[2], self.smoothing
        taper = hann(length, sym=False)
        near = np.arange(self.bins[0] - reach, self.bins[-1] + reach + 1)
        exists = (near >= 1) & (2 * near < length)
        weights = sliding_window_view(exists, 2 * reach + 1).astype(float)
        weights[:, [0, -1]] /= 2
        weights *= 2 / (rate * taper @ taper) / weights.sum(axis=1, keepdims=True)
        # Less its first sample, a flat electrode is exactly 0, which less its mean it need not be.
        centred = np.subtract(segments, segments[..., :1], dtype=float)
        centred -= centred.mean(axis=2, keepdims=True)
        centred *= taper
        spectra = sliding_window_view(fft.rfft(centred)[..., near * exists], 2 * reach + 1, axis=2)
        power = np.empty((len(segments), len(self.regions), len(weights)))
        for n, electrodes in enumerate(self.regions):
            rows = (spectra[:, electrodes] * np.sqrt(weights)).swapaxes(1, 2)
            power[:, n] = _largest_squared_singular_value(rows) / len(electrodes)
        return power


def _largest_squared_singular_value(matrices: Array) -> Array:
    rows, columns = matrices.shape[-2:]
    if min(rows, columns) == 1:
        return np.asarray((matrices.real**2 + matrices.imag**2).sum(axis=(-2, -1)))
    grams = matrices @ adjoint(matrices) if rows <= columns else adjoint(matrices) @ matrices
    values: Array = eigenvalues(grams.reshape(-1, *grams.shape[-2:])).max(axis=1)
    return values.reshape(matrices.shape[:-2])


def dropouts(power: Array) -> Array:
    """Where (segment, region) one recording's power (segment, region, frequency) is no signal's.

    Files often end in flat padding, whose log power would outweigh any real difference.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        levels = np.log(power).mean(axis=2)
    flat: Array = ~np.isfinite(levels)
    if len(sound := levels[~flat.any(axis=1)]):
        flat |= levels < np.median(sound, axis=0) - DROPOUT
    return flat
