"""Recursive filters, with one channel in each lane."""

import numpy as np

from riemdask.arrays import Array
from riemdask.kernels.compiler import Input, Output, entry
from riemdask.kernels.lanes import WIDTH
from riemdask.kernels.matrices import aligned_zeros, in_lanes, scalars


def sample_rows(length: int, channels: int) -> Array:
    """Room for `length` samples, one to a row, padded with zeros to whole lanes."""
    return aligned_zeros(length, -(-channels // WIDTH) * WIDTH)


def run_sections(sections: Array, state: Array, x: Array, y: Array, backward: bool) -> None:
    """Filter the rows of `x` into `y`, which may be `x`, as `scipy.signal.sosfilt` does.

    `state` has two rows per section and is carried on. All but `sections` are `sample_rows`.
    """
    _run(np.ascontiguousarray(sections, np.float64), state, x, y, backward)


@entry
def _run(sections: Input, state: Output, signal: Output, out: Output, backward: bool) -> None:
    c, z, x, y = scalars(sections), in_lanes(state), in_lanes(signal), in_lanes(out)
    for step in range(x.rows):
        t = x.rows - 1 - step if backward else step
        for lane in range(x.columns):
            value = x[t, lane]
            for s in range(c.rows):
                result = c[s, 0] * value + z[2 * s, lane]
                z[2 * s, lane] = c[s, 1] * value + z[2 * s + 1, lane] - c[s, 4] * result
                z[2 * s + 1, lane] = c[s, 2] * value - c[s, 5] * result
                value = result
            y[t, lane] = value
