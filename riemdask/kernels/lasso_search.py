"""Find the next feature to enter a Lasso path. Each lane holds another target.

The correlations c of the features with the residual change at the rates a = X · move while the
penalty falls. `control` holds the rest, per lane.
"""

from riemdask.arrays import Array
from riemdask.kernels.active_set import dot
from riemdask.kernels.compiler import kernel
from riemdask.kernels.lanes import Lane, any_lane, copysign, splat, where
from riemdask.kernels.matrices import Matrix

FEATURE_BLOCK = 4
"""The number of features must be a multiple of this. Rows of zeros fill it up."""

N_CONTROLS = 7
PENALTY, SLOPE, MARGIN, LAST_STEP, STEP, ENTERING, SIGN = range(N_CONTROLS)


@kernel
def search(x: Matrix, moves: Matrix, c: Matrix, a: Matrix, control: Matrix) -> None:
    """Shorten each lane's step to where the first correlation c − step · a meets the penalty."""
    penalty, slope, last = control[PENALTY], control[SLOPE], control[LAST_STEP]
    step, entering, sign = control[STEP], splat(-1.0), splat(0.0)
    ceiling = penalty + control[MARGIN]
    for start in range(0, x.rows, FEATURE_BLOCK):
        a0 = a1 = a2 = a3 = splat(0.0)
        for s in range(x.columns):
            move = moves[s]
            a0 += x[start, s] * move
            a1 += x[start + 1, s] * move
            a2 += x[start + 2, s] * move
            a3 += x[start + 3, s] * move
        _move_on(c, a, start, a0, last, slope)
        _move_on(c, a, start + 1, a1, last, slope)
        _move_on(c, a, start + 2, a2, last, slope)
        _move_on(c, a, start + 3, a3, last, slope)
        for j in range(start, start + FEATURE_BLOCK):
            end = c[j] - step * a[j]
            passes = abs(end) > ceiling - step * slope
            if any_lane(passes):
                side = copysign(1.0, end)
                gap = penalty - side * c[j]
                step = where(passes, where(gap > 0.0, gap / (slope - side * a[j]), 0.0), step)
                entering, sign = where(passes, j, entering), where(passes, side, sign)
    control[STEP], control[ENTERING], control[SIGN] = step, entering, sign


@kernel
def _move_on(c: Matrix, a: Matrix, j: int, rate: Lane, last: Lane, slope: Lane) -> None:
    c[j] = where(slope > 0.0, c[j] - last * a[j], 0.0)
    a[j] = rate


@kernel
def search_among(x: Array, rows: Array, move: Array, lanes: tuple[Matrix, ...]) -> None:
    """`search`, for the first lane alone, among some `rows` of x."""
    moves, c, a, control, rates = lanes
    for j in range(len(rows)):
        rates[j, 0, 0] = dot(x[int(rows[j])], move, len(move))
    moves[0] = 1.0
    search(rates, moves, c, a, control)
