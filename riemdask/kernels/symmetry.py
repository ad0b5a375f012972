"""The symmetry of matrices, be they definite or not."""

import math

import numpy as np

from riemdask.arrays import Array
from riemdask.kernels.compiler import Input, Output, entry
from riemdask.kernels.dense import ASYMMETRY
from riemdask.kernels.hermitian import as_real
from riemdask.kernels.matrices import scalars


def are_hermitian(matrices: Array) -> Array:
    """Whether each X of (n, p, p) is finite, with ‖X − Xᴴ‖ at most `ASYMMETRY` ‖X‖."""
    real = as_real(matrices) if np.iscomplexobj(matrices) else matrices
    count, size, _ = real.shape
    verdicts = np.empty((count, 1))
    _compare(np.ascontiguousarray(real, np.float64).reshape(count * size, size), verdicts)
    return verdicts[:, 0] > 0


def mirror_in_place(matrices: Array, factor: float) -> None:
    """Make C-ordered complex128 matrices exactly Hermitian: `factor` times their lower triangle."""
    _mirror(matrices.view(np.float64).reshape(-1, 2 * matrices.shape[-1], copy=False), factor)


@entry
def _mirror(rows: Output, factor: float) -> None:
    a, size = scalars(rows), rows.shape[1] // 2
    for top in range(0, a.rows, size):
        for i in range(size):
            for j in range(i + 1):
                real, imaginary = factor * a[top + i, 2 * j], factor * a[top + i, 2 * j + 1]
                a[top + i, 2 * j] = a[top + j, 2 * i] = real
                a[top + i, 2 * j + 1], a[top + j, 2 * i + 1] = imaginary, -imaginary
            a[top + i, 2 * i + 1] = 0.0


@entry
def _compare(rows: Input, out: Output) -> None:
    a, size = scalars(rows), rows.shape[1]
    for n in range(len(out)):
        top, diagonal, sums, gaps = n * size, 0.0, 0.0, 0.0
        for i in range(size):
            diagonal += a[top + i, i] ** 2
            for j in range(i):
                sums += (a[top + i, j] + a[top + j, i]) ** 2
                gaps += (a[top + i, j] - a[top + j, i]) ** 2
        square = diagonal + (sums + gaps) / 2
        out[n, 0] = square < math.inf and 2 * gaps <= ASYMMETRY**2 * square
