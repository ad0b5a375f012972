"""Group positions into blocks, for splits that keep neighbours together."""

import numpy as np

from riemdask.arrays import Array

BLOCKS = 32


def spatial_blocks(x: Array, y: Array) -> Array:
    """The block of each position, on the coarsest square grid with `BLOCKS` occupied blocks."""
    offsets = np.nan_to_num(np.stack([x - np.nanmin(x), y - np.nanmin(y)]))
    offsets /= offsets.max() * (1 + 1e-9) or 1
    for cells in (6, 8, 12, 16, 32, 64, 256, 1024, 2**16):
        column, row = (offsets * cells).astype(np.int64)
        occupied, blocks = np.unique(row * cells + column, return_inverse=True)
        if len(occupied) >= BLOCKS:
            break
    return blocks
