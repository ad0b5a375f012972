"""The exact block update of NC-MSG under each penalty ρ, for κ = 1.

Given m `others` o, each takes a sum of squares s to argmin_v m log v + s/v + β ∑ ρ(v o). It serves
the eigenvalues of the scatter given the textures, and the textures given the eigenvalues.
"""

from riemdask.kernels import dense
from riemdask.kernels.compiler import kernel
from riemdask.kernels.lanes import Lane, maximum, splat, sqrt, where
from riemdask.kernels.matrices import Matrix

KL, L1, L2, BW, AF = range(5)


@kernel
def unit_power(penalty: int) -> int:
    """Dividing the samples by √κ divides β by κ to this power."""
    return (0, 1, 2, 1, 0)[penalty]


@kernel
def minimize(
    penalty: int, beta: Lane, others: Matrix, counted: Matrix, sums: Matrix, work: Matrix
) -> None:
    """Overwrite each of `sums` with its minimiser. `counted` is 1 or 0 for each of the `others`."""
    count = first = special = splat(0.0)
    for k in range(others.columns):
        inverse = work[0, k] = counted[k] / others[k]
        count, first = count + counted[k], first + inverse
        if penalty == L2:
            special += inverse * inverse
        elif penalty == BW:
            special += sqrt(inverse)
        elif penalty == AF:
            special += counted[k] * dense.log(others[k])
    if penalty == L1:
        _absolute(beta, count, first, others.columns, work, sums)
        return
    for j in range(sums.columns):
        s = maximum(1e-300, sums[j])
        if penalty == KL:
            sums[j] = kullback(beta, count, first, s)
        elif penalty == L2:
            linear, constant = s - 2.0 * beta * first, 2.0 * beta * special
            total = abs(linear) + sqrt(linear * linear + 4.0 * count * constant)
            sums[j] = where(linear >= 0.0, total / (2.0 * count), 2.0 * constant / total)
        elif penalty == BW:
            a, h = s + beta * first, beta * special
            root = 2.0 * a / (h + sqrt(h * h + 4.0 * count * a))
            sums[j] = root * root
        else:
            level, ratio = -special / count - 0.5 / beta, s / (2.0 * beta * count)
            omega = _wright_omega(dense.log(ratio) - level)
            sums[j] = where(omega > 1.0, ratio / omega, dense.exp(level + omega))


@kernel
def kullback(beta: Lane, count: Lane, inverse_sum: Lane, s: Lane) -> Lane:
    """The minimiser for `KL`. It is affine in s, so it needs no eigenvectors."""
    return (s + beta * inverse_sum) * (1.0 / (count * (1.0 + beta)))


@kernel
def _absolute(
    beta: Lane, count: Lane, inverse_sum: Lane, size: int, work: Matrix, sums: Matrix
) -> None:
    """With t = 1/o in the first row of `work`, the root of m v − s − β ∑ t sign(t − v).

    That rises with v, and is linear between kinks. So the root is the largest, over the kinks, of
    the lesser of the kink and the root of the piece below it.
    """
    for k in range(size):
        total = splat(0.0)
        for other in range(size):
            total += where(work[0, other] >= work[0, k], work[0, other], -work[0, other])
        work[1, k] = beta * total
    share = 1.0 / count
    for j in range(sums.columns):
        best = (sums[j] - beta * inverse_sum) * share
        for k in range(size):
            root = (sums[j] + work[1, k]) * share
            best = maximum(where(root < work[0, k], root, work[0, k]), best)
        sums[j] = best


@kernel
def _wright_omega(z: Lane) -> Lane:
    """The ω with ω + log ω = z. Newton's steps on log ω approach it from above."""
    y = where(z < 1.0, z, dense.log(z))
    for _ in range(6):
        omega = dense.exp(y)
        y -= (y + omega - z) / (1.0 + omega)
    return dense.exp(y)
