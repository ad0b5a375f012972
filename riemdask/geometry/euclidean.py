"""Plain vectors."""

import numpy as np

from riemdask.arrays import Array
from riemdask.geometry.flat import Flat


class Euclidean(Flat):
    """Vectors (d,), real or complex, with d(x, m) = ‖x − m‖."""

    def origin(self, like: Array) -> Array:
        return np.zeros(like.shape)
