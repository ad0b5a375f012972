"""The symmetric eigenproblem on lanes: Householder reduction, then shifted QR sweeps.

Golub and Van Loan, Matrix Computations, section 8.3; Parlett, The Symmetric Eigenvalue Problem,
chapter 8. Lanes sweep together, but each rotates only its own last unreduced block. So a matrix
that splits in the middle is solved as accurately as any, and one that has converged is frozen.
"""

import math

from riemdask.kernels.compiler import kernel
from riemdask.kernels.lanes import (
    Lane,
    Mask,
    any_lane,
    copysign,
    floor_power_of_two,
    maximum,
    splat,
    sqrt,
    where,
)
from riemdask.kernels.matrices import Matrix

ROUNDING = 2.0**-106
"""The square of an off-diagonal entry, relative to its neighbours, that no eigenvalue feels."""

_TINY = 1e-280  # Relative: matrices are scaled to about 1 first.
_MAX_SWEEPS = 60


@kernel
def eigenvalues_in_place(
    a: Matrix, values: Matrix, off: Matrix, work: Matrix, negligible: Lane
) -> None:
    """The eigenvalues, unordered, of the upper triangle of `a`, which is destroyed."""
    scale = tridiagonalize(a, values, off, work)
    for i in range(a.rows - 1):
        off[i] *= off[i]
    for last in range(a.rows - 1, 0, -1):
        first = splat(0.0)
        for i in range(last - 1):
            first = where(_coupled(values, i, off[i], negligible), first, i + 1)
        for _ in range(_MAX_SWEEPS):
            active = _coupled(values, last - 1, off[last - 1], negligible)
            if not any_lane(active):
                break
            _sweep_values(values, off, where(active, first, last + 1), last)
        else:
            scale = where(active, math.nan, scale)
    for i in range(a.rows):
        values[i] *= scale


@kernel
def diagonalize(
    a: Matrix, values: Matrix, off: Matrix, scale: Lane, out: Matrix, record: bool
) -> int:
    """From what `tridiagonalize` left to the eigenvalues, and the eigenvectors as rows of `out`.

    With `record`, its two rows get each sweep's cosines and sines instead, followed by their
    number. Returns how many columns that took.
    """
    end = 0
    if not record:
        _accumulate_reflections(a, out)
    for last in range(a.rows - 1, 0, -1):
        first = splat(0.0)
        for i in range(last - 1):
            first = where(_coupled(values, i, off[i] * off[i], ROUNDING), first, i + 1)
        for sweep in range(_MAX_SWEEPS + 1):
            active = _coupled(values, last - 1, off[last - 1] * off[last - 1], ROUNDING)
            if not any_lane(active):
                break
            if sweep == _MAX_SWEEPS or (record and end + last >= out.columns):
                scale = where(active, math.nan, scale)
                break
            first = where(active, first, last + 1)
            _sweep_vectors(values, off, out, end if record else -1, first, last)
            if record:
                out[0, end + last] = last
                end += last + 1
    for i in range(a.rows):
        values[i] *= scale
    return end


@kernel
def tridiagonalize(a: Matrix, diagonal: Matrix, off: Matrix, work: Matrix) -> Lane:
    """Reduce a/scale and return the scale, which is NaN for a matrix that is not finite.

    Row i of `a` is left with the reflection I − τuuᵀ: τ on the diagonal, u to its right.
    """
    size = a.rows
    largest, poison = splat(_TINY), splat(0.0)
    for i in range(size):
        row = splat(0.0)
        for j in range(i, size):
            row += abs(a[i, j])
        largest, poison = maximum(row, largest), poison + 0.0 * row
    scale = floor_power_of_two(largest) + poison
    inverse = 1.0 / scale
    for i in range(size):
        for j in range(i, size):
            a[i, j] *= inverse

    for i in range(size - 2):
        head, tail = a[i, i + 1], splat(0.0)
        for k in range(i + 2, size):
            tail += a[i, k] * a[i, k]
        needed = tail > _TINY
        square = head * head + tail
        norm = copysign(sqrt(square), head)
        tau = where(needed, 1.0 / (square + head * norm), 0.0)
        diagonal[i], off[i] = a[i, i], where(needed, -norm, head)
        a[i, i], a[i, i + 1] = tau, head + norm
        reflect(a, a, i, work)
    if size > 1:
        diagonal[size - 2], off[size - 2] = a[size - 2, size - 2], a[size - 2, size - 1]
    diagonal[size - 1] = a[size - 1, size - 1]
    return scale


@kernel
def reflect(a: Matrix, reflections: Matrix, i: int, work: Matrix) -> None:
    """Apply reflection i to both sides of the upper triangle of `a` past row and column i."""
    size, tau, form = a.rows, reflections[i, i], splat(0.0)
    for j in range(i + 1, size):
        work[j] = 0.0
    # Two rows at a time halve the loads and stores.
    for j in range(i + 1, size - 1, 2):
        u, v = reflections[i, j], reflections[i, j + 1]
        first = work[j] + a[j, j] * u + a[j, j + 1] * v
        second = work[j + 1] + a[j, j + 1] * u + a[j + 1, j + 1] * v
        for k in range(j + 2, size):
            x, y, weight = a[j, k], a[j + 1, k], reflections[i, k]
            first, second = first + x * weight, second + y * weight
            work[k] = work[k] + x * u + y * v
        work[j], work[j + 1] = first, second
        form += first * u + second * v
    last, odd = size - 1, (size - i) % 2 == 0
    if odd:
        work[last] += a[last, last] * reflections[i, last]
        form += work[last] * reflections[i, last]
    form *= 0.5 * tau
    for j in range(i + 1, size):
        work[j] = tau * (work[j] - form * reflections[i, j])
    for j in range(i + 1, size - 1, 2):
        u, v, w, z = reflections[i, j], reflections[i, j + 1], work[j], work[j + 1]
        a[j, j] -= 2.0 * u * w
        for k in range(j + 1, size):
            x, y = work[k], reflections[i, k]
            a[j, k], a[j + 1, k] = a[j, k] - u * x - w * y, a[j + 1, k] - v * x - z * y
    if odd:
        a[last, last] -= 2.0 * reflections[i, last] * work[last]


@kernel
def reflect_rows(a: Matrix, j: int, other: int, reflections: Matrix, i: int) -> None:
    """Apply reflection i to two rows of `a`, or to one given twice."""
    first = second = splat(0.0)
    for k in range(i + 1, a.columns):
        first += reflections[i, k] * a[j, k]
        second += reflections[i, k] * a[other, k]
    first, second = first * reflections[i, i], second * reflections[i, i]
    for k in range(i + 1, a.columns):
        u, x, y = reflections[i, k], a[j, k], a[other, k]
        a[j, k], a[other, k] = x - first * u, y - second * u


@kernel
def _accumulate_reflections(a: Matrix, vectors: Matrix) -> None:
    size = a.rows
    for i in range(size):
        for j in range(size):
            vectors[i, j] = 0.0
        vectors[i, i] = 1.0
    for i in range(size - 3, -1, -1):
        for j in range(i + 1, size, 2):
            reflect_rows(vectors, j, min(j + 1, size - 1), a, i)


@kernel
def _coupled(diagonal: Matrix, i: int, off_squared: Lane, negligible: Lane) -> Mask:
    """Whether the entry between i and i + 1 still matters. False for NaN."""
    return off_squared > negligible * abs(diagonal[i] * diagonal[i + 1]) + _TINY


@kernel
def _wilkinson_shift(diagonal: Matrix, last: int, off_squared: Lane) -> Lane:
    gap = 0.5 * (diagonal[last - 1] - diagonal[last])
    return diagonal[last] - off_squared / (gap + copysign(sqrt(gap * gap + off_squared), gap))


@kernel
def _sweep_values(diagonal: Matrix, squares: Matrix, first: Lane, last: int) -> None:
    """One QR step on rows `first` to `last`, without square roots (Pal, Walker and Kahan)."""
    shift = _wilkinson_shift(diagonal, last, squares[last - 1])
    gamma = diagonal[0] - shift
    pivot, cos2, sin2 = gamma * gamma, splat(1.0), splat(0.0)
    for i in range(last):
        inside, square = first <= i, squares[i]
        rotate = inside & (square > _TINY)
        radius = pivot + square
        if i > 0:
            squares[i - 1] = where(first < i, sin2 * radius, squares[i - 1])
        inverse, secant2 = 1.0 / radius, where(rotate, radius / pivot, 1.0)
        vanished, limit = rotate & (pivot < 1e-20 * _TINY), cos2 * square
        cos2, sin2 = where(rotate, pivot * inverse, 1.0), where(rotate, square * inverse, 0.0)
        previous, below = gamma, diagonal[i + 1]
        gamma = cos2 * (below - shift) - sin2 * previous
        diagonal[i] = where(inside, previous + (below - gamma), diagonal[i])
        pivot = where(vanished, limit, gamma * (gamma * secant2))
    inside = first < last
    squares[last - 1] = where(inside, sin2 * pivot, squares[last - 1])
    diagonal[last] = where(inside, shift + gamma, diagonal[last])


@kernel
def _sweep_vectors(
    diagonal: Matrix, off: Matrix, vectors: Matrix, at: int, first: Lane, last: int
) -> None:
    """One QR step on rows `first` to `last`. It rotates `vectors`, or records from column `at`."""
    shift = _wilkinson_shift(diagonal, last, off[last - 1] * off[last - 1])
    pivot = diagonal[0] - shift
    cos, sin = splat(1.0), splat(0.0)
    for i in range(last):
        entry = off[i]
        square = pivot * pivot + entry * entry
        inside = first <= i
        rotate = inside & (square > _TINY)
        radius = sqrt(square)
        if i > 0:
            off[i - 1] = where(first < i, sin * radius, off[i - 1])
        coupling, gamma = cos * entry, cos * pivot
        inverse = 1.0 / radius
        cos, sin = where(rotate, pivot * inverse, 1.0), where(rotate, entry * inverse, 0.0)
        below = diagonal[i + 1]
        pivot = cos * (below - shift) - sin * coupling
        diagonal[i] = where(inside, gamma + (below - cos * pivot), diagonal[i])
        if at >= 0:
            vectors[0, at + i], vectors[1, at + i] = cos, sin
            continue
        for k in range(vectors.columns):
            x, y = vectors[i, k], vectors[i + 1, k]
            vectors[i, k], vectors[i + 1, k] = cos * x + sin * y, cos * y - sin * x
    inside = first < last
    off[last - 1] = where(inside, sin * pivot, off[last - 1])
    diagonal[last] = where(inside, shift + cos * pivot, diagonal[last])
