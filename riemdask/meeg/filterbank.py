"""A covariance matrix per frequency band."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from riemdask.arrays import Array
from riemdask.errors import InputError, require
from riemdask.features.covariance import shrink_oas
from riemdask.meeg.filtering import butterworth, zero_phase
from riemdask.meeg.signal import Signal
from riemdask.meeg.spectral import Spectral, overlaps
from riemdask.status import Status

type Band = Sequence[float]

BANDS = {
    "low": (0.1, 1.0),
    "delta": (1.0, 4.0),
    "theta": (4.0, 8.0),
    "alpha": (8.0, 15.0),
    "beta_low": (15.0, 26.0),
    "beta_mid": (26.0, 35.0),
    "beta_high": (35.0, 49.0),
}
_MOST_BANDS, _HIGHEST_ORDER = 256, 16


class FilterBank(Spectral):
    """`Recordings`, or trials (..., channel, sample), to (..., frequency, channel, channel2).

    Each recording is band-passed whole, as by ``sosfiltfilt(butter(order, band))``, and each item
    gets the covariance of its own samples. Bad segments are never read: the stretches between them
    are filtered apart, as are epochs and the trials of an array.

    Parameters
    ----------
    bands
        (low, high) in Hz, a list of those, or a dictionary of them by name. By default the seven of
        Sabbagh, Ablin, Varoquaux, Gramfort and Engemann (2020), from 0.1 to 49 Hz.
    method
        ``"sample"`` leaves the shrinkage to `ReduceRank`, which must see the true rank first.
        ``"oas"`` shrinks at once, as `Covariance` does.
    order
        Of the Butterworth filters.
    rate
        The sampling rate of arrays, in Hz.
    """

    def __init__(
        self,
        bands: Band | Sequence[Band] | Mapping[str, Band] | None = None,
        method: str = "sample",
        *,
        order: int = 4,
        rate: float | None = None,
    ) -> None:
        self.bands = bands
        self.method = method
        self.order = order
        self.rate = rate

    @property
    def edges(self) -> dict[str, tuple[float, float]]:
        """The bands by name."""
        bands: Any = BANDS if self.bands is None else self.bands
        try:
            pairs = np.array(list(bands.values()) if isinstance(bands, Mapping) else bands, float)
            lows, highs = np.atleast_2d(pairs).T.tolist()
        except TypeError, ValueError:
            raise InputError(
                f"Give bands as pairs in Hz, such as (8, 15), not {bands!r}."
            ) from None
        numbered = (f"{low:g}-{high:g}" for low, high in zip(lows, highs, strict=True))
        names = map(str, bands) if isinstance(bands, Mapping) else numbered
        return dict(zip(names, zip(lows, highs, strict=True), strict=True))

    @property
    def frequencies(self) -> list[Any]:
        return list(self.edges)

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"bands": self.edges}

    def check(self, rate: float, owner: str) -> None:
        require(self.method in ("sample", "oas"), "The method must be 'sample' or 'oas'.")
        require(self.order in range(1, _HIGHEST_ORDER + 1), f"order must be 1 to {_HIGHEST_ORDER}.")
        require(len(self.edges) <= _MOST_BANDS, f"Give at most {_MOST_BANDS} bands.")
        for low, high in self.edges.values():
            require(0 <= low < high, f"The band {low:g} to {high:g} Hz must rise, from 0 or more.")
            require(
                high < rate / 2,
                f"{owner} is sampled at {rate:g} Hz, so it has no band {low:g} to {high:g} Hz. "
                f"Keep the bands below {rate / 2:g} Hz.",
            )

    def _amounts(self, dims: Any, samples: Array, rates: Any) -> dict[str, Any]:
        if self.method == "oas":
            return {}
        return {
            "samples": (dims, samples),
            "seconds": (dims, samples / rates),
            "bandwidth": ("frequency", [high - low for low, high in self.edges.values()]),
        }

    def _check_kinds(self, kinds: set[str]) -> None:
        require(
            self.method == "sample" or len(kinds) == 1,
            f"Shrinking {' and '.join(sorted(kinds))} channels together would drown the weaker "
            "kind. Keep the method 'sample', and let ReduceRank scale and shrink them.",
        )

    def _estimate(self, signal: Signal, spans: Array) -> tuple[Array, Array]:
        filters = [butterworth(*band, self.order, signal.rate) for band in self.edges.values()]
        products = np.zeros((len(spans), len(filters), signal.width, signal.width))
        sums, (counts, flat) = np.zeros(products.shape[:3]), np.zeros((2, len(spans)))
        for start, stop in signal.stretches.tolist():
            if not overlaps(spans, start, stop):
                continue
            for band, first, rows in zero_phase(signal, start, stop, filters):
                if band is None:
                    shares, still = overlaps(spans, first, first + len(rows)), _still(rows)
                    ones = np.ones(len(rows))
                    for n, top, bottom in shares:
                        counts[n] += bottom - top
                        flat[n] += np.count_nonzero(still[top:bottom])
                    continue
                for n, top, bottom in shares:
                    part = rows[top:bottom]
                    products[n, band] += part.T @ part
                    sums[n, band] += ones[top:bottom] @ part
        divisors = np.maximum(counts, 1)[:, None, None]
        for matrices, totals, divisor in zip(products, sums, divisors, strict=True):
            matrices -= totals[:, :, None] * totals[:, None, :] / divisor
            matrices /= divisor
        if self.method == "oas":
            shrink_oas(products, counts[:, None])
        faults = counts == 0, counts < 2, 2 * flat > counts
        codes = Status.NO_DATA, Status.TOO_FEW_SAMPLES, Status.CONSTANT
        return products, np.select(faults, codes).astype(np.uint8)


def _still(rows: Array) -> Array:
    """The samples at which no channel moves, as in the padding that ends a file."""
    still = np.zeros(len(rows), bool)
    suspects = 1 + np.flatnonzero(rows[1:, 0] == rows[:-1, 0])
    still[suspects] = (rows[suspects] == rows[suspects - 1]).all(axis=1)
    return still
