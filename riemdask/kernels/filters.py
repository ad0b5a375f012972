"""Recursive filters, with one channel in each lane."""

import numpy as np

from riemdask.arrays import Array
from riemdask.kernels.compiler import Input, Output, entry, kernel
from riemdask.kernels.lanes import WIDTH, Lane
from riemdask.kernels.matrices import Matrix, aligned_zeros, in_lanes, scalars

_RUN = 64


def sample_rows(length: int, channels: int) -> Array:
    """Room for `length` samples, one to a row, padded with zeros to whole lanes."""
    return aligned_zeros(length, -(-channels // WIDTH) * WIDTH)


def run_sections(sections: Array, state: Array, x: Array, y: Array, backward: bool) -> None:
    """Filter the rows of `x` into `y`, which may be `x`, as `scipy.signal.sosfilt` does.

    The sections are even in number. `state` has two rows for each, and is carried on. All other
    arrays are `sample_rows`.
    """
    _run(np.ascontiguousarray(sections, np.float64), state, x, y, backward)


@kernel
def _section(c: Matrix, s: int) -> tuple[float, ...]:
    return c[s, 0], c[s, 1], c[s, 2], c[s, 4], c[s, 5]


@kernel
def _advance(section: tuple[float, ...], x: Lane, z0: Lane, z1: Lane) -> tuple[Lane, Lane, Lane]:
    b0, b1, b2, a1, a2 = section
    y = b0 * x + z0
    return y, b1 * x + z1 - a1 * y, b2 * x - a2 * y


@entry
def _run(sections: Input, state: Output, signal: Output, out: Output, backward: bool) -> None:
    c, z, x, y = scalars(sections), in_lanes(state), in_lanes(signal), in_lanes(out)
    first, stride = (x.rows - 1, -1) if backward else (0, 1)
    for done in range(0, x.rows, _RUN):
        start, count = first + done * stride, min(_RUN, x.rows - done)
        for lane in range(x.columns):
            # Two sections at a time: their states fit in the registers, and their waits overlap.
            for s in range(0, c.rows, 2):
                source = y if s else x
                one, two = _section(c, s), _section(c, s + 1)
                z0, z1, z2, z3 = (
                    z[2 * s, lane],
                    z[2 * s + 1, lane],
                    z[2 * s + 2, lane],
                    z[2 * s + 3, lane],
                )
                for t in range(start, start + count * stride, stride):
                    value, z0, z1 = _advance(one, source[t, lane], z0, z1)
                    y[t, lane], z2, z3 = _advance(two, value, z2, z3)
                z[2 * s, lane], z[2 * s + 1, lane], z[2 * s + 2, lane], z[2 * s + 3, lane] = (
                    z0,
                    z1,
                    z2,
                    z3,
                )
