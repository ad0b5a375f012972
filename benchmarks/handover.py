"""LAPACK's time over the lanes' at each size. `kernels/handover.py` hands over near 1."""

from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks.common import race, row, use_one_core
from riemdask.kernels import covariance, handover, spectral


def ratio(function, *arguments):
    def on(lanes):
        with patch.object(handover, "lanes_win", lambda *_: lanes):
            function(*arguments)

    (lanes, lapack), _ = race(partial(on, True), partial(on, False))
    return f"{lapack / lanes:.1f}"


def main():
    use_one_core()
    random = np.random.default_rng(0)
    row("p", "Eigenvalues", "Logarithm", "Logarithm of 4", header=True)
    for size in 32, 64, 96, 128, 160, 200:
        signals = random.standard_normal((32, size, 2 * size))
        matrices, whitener = signals @ signals.mT, np.eye(size)
        cases = (spectral.eigenvalues, 32), (spectral.logm, 32), (spectral.logm, 4)
        row(size, *(ratio(function, matrices[:count], whitener) for function, count in cases))
    print()
    row("p × samples", "Covariance", header=True)
    for shape in (13, 45), (13, 300), (32, 128), (8, 1000), (64, 128), (22, 500), (64, 320):
        items = random.standard_normal((256, *shape))
        row(shape, ratio(covariance.sample_moments, items, np.nan, True, False))


if __name__ == "__main__":
    main()
