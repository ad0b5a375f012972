"""Changes of a test set: shifts of its mean, and rotations of its bands."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import scipy.linalg

from riemdask.arrays import AnyArray

_SHIFT_NORM = 5
SIZES = np.geomspace(5e-4, 5e-2, 10)


def changes_of(size: int, seed: int) -> Iterator[Callable[[AnyArray], AnyArray]]:
    """x ↦ x + tμ for each size t, with ‖μ‖ = 5; then x ↦ expm(tK)ᵀx, with K skew-symmetric."""
    random = np.random.default_rng(seed)
    direction, normal = random.standard_normal((size, 1)), random.standard_normal((size, size))
    direction *= _SHIFT_NORM / np.linalg.norm(direction)
    yield from (partial(np.add, t * direction) for t in SIZES)
    yield from (partial(np.matmul, scipy.linalg.expm(t * (normal - normal.T) / 2).T) for t in SIZES)
