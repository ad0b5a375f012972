"""When BLAS and LAPACK beat the lanes. `benchmarks/handover.py` measures both sides.

Each limit is the number of entries in one item: past it, a batch of lanes leaves the cache.
"""

from riemdask.arrays import Array

LARGEST_FOR_VALUES = 256**2
LARGEST_FOR_VECTORS = 160**2
LARGEST_FOR_COVARIANCE = 24_000
_ALWAYS_UP_TO = 16**2


def lanes_win(stack: Array, largest: int) -> bool:
    """Whether the items fit, and are too small or too many for idle lanes to matter."""
    count, rows, columns = stack.shape
    entries = rows * columns
    enough = count >= 2 + 12 * entries / largest
    return bool(entries <= _ALWAYS_UP_TO or (entries <= largest and enough))
