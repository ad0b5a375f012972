"""Filter forward and backward, with only a piece of the signal in memory."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import butter, sosfilt_zi

from riemdask.arrays import Array
from riemdask.kernels.filters import run_sections, sample_rows
from riemdask.meeg.signal import Signal


@dataclass(frozen=True)
class Filter:
    sections: Array
    settled: Array
    """The state after a long input of ones, as a column."""
    padding: int

    def start(self, first: Array) -> Array:
        """The state as if the signal had always been the sample `first`."""
        state = sample_rows(len(self.settled), len(first))
        np.multiply(self.settled, first, out=state)
        return state

    def run(self, state: Array, x: Array, y: Array, backward: bool = False) -> None:
        run_sections(self.sections, state, x, y, backward)


@functools.lru_cache(1024)
def butterworth(low: float, high: float, order: int, rate: float) -> Filter:
    """A band-pass filter; a low-pass one if `low` is 0."""
    edges = ((low, high), "bandpass") if low else (high, "lowpass")
    sections = butter(order, *edges, fs=rate, output="sos")
    unused = min((sections[:, 2] == 0).sum(), (sections[:, 5] == 0).sum())
    padding = 3 * (2 * len(sections) + 1 - int(unused))
    if len(sections) % 2:
        sections = np.vstack([sections, [1, 0, 0, 1, 0, 0]])
    return Filter(sections, sosfilt_zi(sections).reshape(-1, 1), padding)


def zero_phase(
    signal: Signal, start: int, stop: int, filters: Sequence[Filter]
) -> Iterator[tuple[int | None, int, Array]]:
    """What `scipy.signal.sosfiltfilt` gives on a stretch, piece by piece from its end.

    Yields the filter's place, the piece's first sample, and rows (sample, channel) that hold until
    the next turn. Each piece first comes unfiltered, with None for the place.

    A first sweep keeps each filter's state at the start of each piece. From those, the second
    sweep repeats the forward run just before it needs it. So the pieces change no bit.
    """
    pieces, width = signal.pieces(start, stop), signal.width
    longest = max(last - first for first, last in pieces)
    margin = min(max(one.padding for one in filters), stop - start - 1)
    inputs, outputs = (sample_rows(longest + 2 * margin, width) for _ in range(2))

    def load(n: int) -> tuple[int, int]:
        """Read a piece, mirror it at the stretch's ends, and say how far the mirrors reach."""
        first, last = pieces[n]
        rows = inputs[margin : margin + last - first]
        rows[:, :width] = signal.read(first, last).T
        inputs[:margin] = 2 * rows[0] - rows[1 : margin + 1][::-1]
        inputs[margin + len(rows) :][:margin] = 2 * rows[-1] - rows[-margin - 1 : -1][::-1]
        return margin, margin + len(rows)

    def reach(n: int, one: Filter, top: int, bottom: int) -> slice:
        padding = min(one.padding, margin)
        return slice(top - padding * (n == 0), bottom + padding * (n == len(pieces) - 1))

    saved: list[list[Array]] = []
    for n in range(len(pieces)):
        limits = load(n)
        spans = [reach(n, one, *limits) for one in filters]
        if not saved:
            saved.append(
                [one.start(inputs[span.start]) for one, span in zip(filters, spans, strict=True)]
            )
        if n < len(pieces) - 1:
            saved.append([_copy(state) for state in saved[-1]])
            for one, span, state in zip(filters, spans, saved[-1], strict=True):
                one.run(state, inputs[span], outputs[span])
    returning: dict[int, Array] = {}
    for n in reversed(range(len(pieces))):
        top, bottom = load(n) if returning else limits
        yield None, pieces[n][0], inputs[top:bottom, :width]
        for place, one in enumerate(filters):
            span = reach(n, one, top, bottom)
            one.run(saved[n][place], inputs[span], rows := outputs[span])
            if place not in returning:
                returning[place] = one.start(rows[-1])
            one.run(returning[place], rows, rows, backward=True)
            yield place, pieces[n][0], outputs[top:bottom, :width]


def _copy(state: Array) -> Array:
    copied = sample_rows(*state.shape)
    copied[:] = state
    return copied
