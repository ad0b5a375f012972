"""When BLAS and LAPACK beat the lanes. `benchmarks/handover.py` measures both sides.

Each limit is the number of entries in one item: past it, a batch of lanes leaves the cache.
"""

from riemdask.arrays import Array

LARGEST_FOR_VALUES = 160**2
LARGEST_FOR_VECTORS = 96**2
LARGEST_FOR_COVARIANCE = 8192
_ALWAYS_UP_TO = 16**2
_FEWEST = 4


def lanes_win(stack: Array, largest: int) -> bool:
    """Whether the items fit, and are too small or too many for idle lanes to matter."""
    count, rows, columns = stack.shape
    entries = rows * columns
    return bool(entries <= _ALWAYS_UP_TO or (entries <= largest and count >= _FEWEST))
