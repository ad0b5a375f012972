"""The features of one Lasso path that are not zero, kept as X = LQ while they come and go.

L is lower triangular and the rows of Q are orthonormal. Lowering the penalty by 1 moves the
coefficients by d = (XXᵀ)⁻¹s = L⁻ᵀz and the fit by Xᵀd = Qᵀz, where s are the signs and z = L⁻¹s.
"""

import math
from typing import Any, NamedTuple

from numba import types
from numba.extending import intrinsic

from riemdask.arrays import Array
from riemdask.kernels.compiler import kernel

_LEAST_SINE = 1e-7


class ActiveSet(NamedTuple):
    features: Array
    signs: Array
    weights: Array
    direction: Array
    factor: Array
    basis: Array
    z: Array
    move: Array


@kernel
def of_slot(sets: ActiveSet, slot: int) -> ActiveSet:
    """One of the sets that are stacked along a first axis."""
    return ActiveSet(
        sets.features[slot],
        sets.signs[slot],
        sets.weights[slot],
        sets.direction[slot],
        sets.factor[slot],
        sets.basis[slot],
        sets.z[slot],
        sets.move[slot],
    )


@intrinsic
def _add_in_any_order(_: Any, a: Any, b: Any) -> Any:
    """An addition that lets the compiler vectorise the sum that it is part of."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(*args, flags=("reassoc",))

    return types.float64(types.float64, types.float64), emit


@kernel
def dot(a: Array, b: Array, length: int) -> float:
    total = 0.0
    for i in range(length):
        total = _add_in_any_order(total, a[i] * b[i])
    return total


@kernel
def add_multiple(factor: float, source: Array, out: Array, length: int) -> None:
    for i in range(length):
        out[i] += factor * source[i]


@kernel
def append(own: ActiveSet, size: int, values: Array, feature: int, sign: float) -> bool:
    """Add a feature to the `size` active ones, unless they span its `values`."""
    if size == len(own.features):
        return False
    row, rest, samples = own.factor[size], own.basis[size], len(values)
    for s in range(samples):
        rest[s] = values[s]
    for i in range(size):
        row[i] = 0.0
    whole = left = dot(rest, rest, samples)
    for _ in range(2):  # Gram–Schmidt, once more if most of the feature cancelled.
        for i in range(size):
            own.direction[i] = dot(own.basis[i], rest, samples)
        for i in range(size):
            row[i] += own.direction[i]
            add_multiple(-own.direction[i], own.basis[i], rest, samples)
        left = dot(rest, rest, samples)
        if left > 0.01 * whole:
            break
    if not left > _LEAST_SINE**2 * whole:
        return False
    row[size] = math.sqrt(left)
    inverse = 1.0 / row[size]
    for s in range(samples):
        rest[s] *= inverse
    own.features[size], own.signs[size], own.weights[size] = feature, sign, 0.0
    own.z[size] = (sign - dot(row, own.z, size)) * inverse
    if not size:
        for s in range(samples):
            own.move[s] = 0.0
    add_multiple(own.z[size], rest, own.move, samples)
    return True


@kernel
def remove(own: ActiveSet, size: int, place: int) -> None:
    """Take out the feature at `place`. Givens rotations make the factor triangular again."""
    factor, basis, z = own.factor, own.basis, own.z
    for i in range(place, size - 1):
        own.features[i], own.signs[i] = own.features[i + 1], own.signs[i + 1]
        own.weights[i] = own.weights[i + 1]
        for j in range(i + 2):
            factor[i, j] = factor[i + 1, j]
    for i in range(place, size - 1):
        radius = math.sqrt(factor[i, i] ** 2 + factor[i, i + 1] ** 2)
        cosine, sine = factor[i, i] / radius, factor[i, i + 1] / radius
        for j in range(i, size - 1):
            factor[j, i], factor[j, i + 1] = _turn(cosine, sine, factor[j, i], factor[j, i + 1])
        upper, lower = basis[i], basis[i + 1]
        for s in range(len(upper)):
            upper[s], lower[s] = _turn(cosine, sine, upper[s], lower[s])
        z[i], z[i + 1] = _turn(cosine, sine, z[i], z[i + 1])
    for s in range(len(own.move)):
        own.move[s] = 0.0
    for i in range(size - 1):
        add_multiple(z[i], basis[i], own.move, len(own.move))


@kernel
def _turn(cosine: float, sine: float, a: float, b: float) -> tuple[float, float]:
    return cosine * a + sine * b, cosine * b - sine * a


@kernel
def solve(own: ActiveSet, size: int) -> None:
    """Set the direction of the coefficients."""
    for i in range(size):
        own.direction[i] = own.z[i]
    for i in range(size - 1, -1, -1):
        own.direction[i] /= own.factor[i, i]
        add_multiple(-own.direction[i], own.factor[i], own.direction, i)
