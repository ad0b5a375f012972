"""Products, Cholesky factors and triangular solves on lanes."""

import math

from riemdask.kernels.compiler import kernel
from riemdask.kernels.lanes import (
    WIDTH,
    Lane,
    copysign,
    floor_log2,
    floor_power_of_two,
    maximum,
    power_of_two,
    rint,
    splat,
    sqrt,
    where,
)
from riemdask.kernels.matrices import Matrix

# What `multiply` may skip. The zeros of a triangular operand must really be there.
FULL, LOWER_RESULT, LOWER_A, LOWER_B, UPPER_B = 0, 1, 2, 4, 8

# AVX-512 has 32 registers, the others 16. The compiler drops the sums that are not stored.
_BLOCK = WIDTH // 4

ASYMMETRY = 1e-4
"""A matrix is symmetric if |a_ij − a_ji| is at most this times √(a_ii a_jj)."""


@kernel
def multiply(a: Matrix, b: Matrix, out: Matrix, structure: int) -> None:
    """out = a bᵀ, in blocks of `_BLOCK` × 2 that stay in registers."""
    last_row, last_column = a.rows - 1, b.rows - 1
    for i0 in range(0, a.rows, _BLOCK):
        i1, i2, i3 = min(i0 + 1, last_row), min(i0 + 2, last_row), min(i0 + 3, last_row)
        end = min(i0 + _BLOCK, a.rows)
        for j0 in range(0, end if structure & LOWER_RESULT else b.rows, 2):
            j1 = min(j0 + 1, last_column)
            stop = end if structure & LOWER_A else a.columns
            if structure & LOWER_B:
                stop = min(stop, j1 + 1)
            s00 = s01 = s10 = s11 = s20 = s21 = s30 = s31 = splat(0.0)
            for k in range(j0 if structure & UPPER_B else 0, stop):
                b0, b1 = b[j0, k], b[j1, k]
                a0, a1, a2, a3 = a[i0, k], a[i1, k], a[i2, k], a[i3, k]
                s00, s01 = s00 + a0 * b0, s01 + a0 * b1
                s10, s11 = s10 + a1 * b0, s11 + a1 * b1
                s20, s21 = s20 + a2 * b0, s21 + a2 * b1
                s30, s31 = s30 + a3 * b0, s31 + a3 * b1
            out[i0, j0], out[i0, j1], out[i1, j0], out[i1, j1] = s00, s01, s10, s11
            if _BLOCK == 4:
                out[i2, j0], out[i2, j1], out[i3, j0], out[i3, j1] = s20, s21, s30, s31


@kernel
def mirror(a: Matrix) -> None:
    """Copy the lower triangle onto the upper."""
    for i in range(a.rows):
        for j in range(i):
            a[j, i] = a[i, j]


@kernel
def factorize(a: Matrix, inverse_diagonal: Matrix) -> None:
    """Overwrite the lower triangle of `a` with its Cholesky factor, and zero the upper."""
    for j in range(a.rows):
        pivot = a[j, j]
        for k in range(j):
            pivot -= a[j, k] * a[j, k]
        a[j, j] = sqrt(pivot)
        inverse = inverse_diagonal[j] = 1.0 / a[j, j]
        for i in range(j + 1, a.rows, 2):
            below = min(i + 1, a.rows - 1)
            first, second = a[i, j], a[below, j]
            for k in range(j):
                first -= a[i, k] * a[j, k]
                second -= a[below, k] * a[j, k]
            a[i, j], a[below, j] = first * inverse, second * inverse
            a[j, i] = a[j, below] = 0.0


@kernel
def solve_lower(factor: Matrix, inverse_diagonal: Matrix, sides: Matrix) -> None:
    """Overwrite each row b of `sides` with L⁻¹b."""
    for i in range(factor.rows):
        for row in range(sides.rows):
            total = sides[row, i]
            for k in range(i):
                total -= factor[i, k] * sides[row, k]
            sides[row, i] = total * inverse_diagonal[i]


@kernel
def solve_transposed(factor: Matrix, inverse_diagonal: Matrix, sides: Matrix) -> None:
    """Overwrite each row b of `sides` with L⁻ᵀb."""
    for i in range(factor.rows - 1, -1, -1):
        for row in range(sides.rows):
            total = sides[row, i]
            for k in range(factor.rows - 1, i, -1):
                total -= factor[k, i] * sides[row, k]
            sides[row, i] = total * inverse_diagonal[i]


@kernel
def invert_lower(factor: Matrix, inverse_diagonal: Matrix, out: Matrix) -> None:
    """out = L⁻¹."""
    for i in range(factor.rows):
        for j in range(i):
            total = splat(0.0)
            for k in range(j, i):
                total -= factor[i, k] * out[k, j]
            out[i, j], out[j, i] = total * inverse_diagonal[i], 0.0
        out[i, i] = inverse_diagonal[i]


@kernel
def squared_radii(whitener: Matrix, lower: bool, x: Matrix, out: Matrix) -> None:
    """‖W x‖² for each column of `x`, in blocks of 2 × `_BLOCK` that stay in registers."""
    last = x.columns - 1
    for t0 in range(0, x.columns, _BLOCK):
        t1, t2, t3 = min(t0 + 1, last), min(t0 + 2, last), min(t0 + 3, last)
        r0 = r1 = r2 = r3 = splat(0.0)
        for i in range(whitener.rows - 1, -1, -2):
            above = max(i - 1, 0)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
            for k in range(i + 1 if lower else x.rows):
                a, b = whitener[i, k], whitener[above, k]
                x0, x1, x2, x3 = x[k, t0], x[k, t1], x[k, t2], x[k, t3]
                a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
                b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
            r0, r1, r2, r3 = r0 + a0 * a0, r1 + a1 * a1, r2 + a2 * a2, r3 + a3 * a3
            if i:
                r0, r1, r2, r3 = r0 + b0 * b0, r1 + b1 * b1, r2 + b2 * b2, r3 + b3 * b3
        out[t0], out[t1] = r0, r1
        if _BLOCK == 4:
            out[t2], out[t3] = r2, r3


@kernel
def factorize_checked(
    a: Matrix, tolerance: float, inverse_diagonal: Matrix, scales: Matrix, probe: Matrix
) -> None:
    """`factorize`, with a NaN diagonal in each lane that is not safely positive definite.

    Rounding often leaves a singular matrix with positive pivots. So one step of inverse iteration
    estimates the least eigenvalue of the correlation matrix, which must exceed `tolerance`.
    """
    good = splat(0.0) == 0.0
    for i in range(a.rows):
        scales[i] = sqrt(a[i, i])
        for j in range(i):
            good &= abs(a[i, j] - a[j, i]) <= ASYMMETRY * scales[i] * scales[j]
    factorize(a, inverse_diagonal)
    forward = backward = splat(0.0)
    for i in range(a.rows):
        total = splat(0.0)
        for k in range(i):
            total -= a[i, k] * probe[k]
        # The right-hand side takes the signs that make the solution grow (as in LINPACK).
        probe[i] = (total + copysign(scales[i], total)) * inverse_diagonal[i]
        forward += probe[i] * probe[i]
    solve_transposed(a, inverse_diagonal, probe)
    for i in range(a.rows):
        scaled = probe[i] * scales[i]
        backward += scaled * scaled
    good &= forward > tolerance * backward
    for i in range(a.rows):
        a[i, i] = where(good, a[i, i], math.nan)


@kernel
def log(value: Lane) -> Lane:
    """The natural logarithm of a positive lane, else NaN: e log 2 + 2 atanh((m − 1)/(m + 1))."""
    shifted = value * math.sqrt(2.0)
    power = floor_power_of_two(shifted)
    ratio = (value - power) / (value + power)
    square = ratio * ratio
    series = splat(0.0)
    for odd in range(21, 0, -2):
        series = series * square + 2.0 / odd
    return where(value > 0.0, floor_log2(shifted) * math.log(2.0) + ratio * series, math.nan)


@kernel
def exp(value: Lane) -> Lane:
    """The exponential, which stops at e^±700."""
    value = -maximum(-700.0, -maximum(-700.0, value))
    twos = rint(value * (1.0 / math.log(2.0)))
    rest, series = value - twos * math.log(2.0), splat(1.0)
    for order in range(13, 0, -1):
        series = 1.0 + series * rest * (1.0 / order)
    return series * power_of_two(twos)
