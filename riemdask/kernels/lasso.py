"""Exact Lasso paths of many targets on one design (Osborne et al. 2000; Efron et al. 2004).

A path is linear between events, at which a feature enters or leaves. Finding the next event reads
every feature, so each lane holds another target and they share that reading. The small algebra of
the active features is scalar. A lane whose path has ended takes the next target.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from riemdask.arrays import Array
from riemdask.kernels import active_set
from riemdask.kernels.compiler import Input, Output, entry, kernel
from riemdask.kernels.lanes import WIDTH, Lane, any_lane, copysign, splat, where
from riemdask.kernels.matrices import Matrix, lane_matrix, scalars

FEATURE_BLOCK = 4
"""The number of features must be a multiple of this. Rows of zeros fill it up."""

# A feature must pass the penalty by this share of the largest one. So none enters by rounding:
# not an active one, nor its duplicate, nor one that has just left.
_SLACK = 1e-11
_SET_BACK = 1e-5
_LONGEST_FIRST_STEP = 1e12
_EVENTS_PER_FEATURE = 100

# What the search for the next event takes and gives, per lane.
_PENALTY, _SLOPE, _MARGIN, _LAST_STEP, _STEP, _ENTERING, _SIGN = range(7)
_COUNTERS = ("target", "n_active", "n_entered", "n_events", "stop", "leaving")
_PATH = np.dtype([*((name, np.int64) for name in _COUNTERS), ("largest", np.float64)])


@dataclass(frozen=True)
class Paths:
    """Per target. Lists of features are filled up with −1."""

    predictions: Array
    """(target, ratio, held-out sample)."""
    active: Array
    """The features at the end of the path."""
    weights: Array
    """Their coefficients."""
    entered: Array
    """The first distinct features to enter."""
    largest: Array
    """The least penalty that keeps no feature; NaN if the path did not end."""


def follow(
    features: Array, targets: Array, ratios: Array, held_out: Array | None = None, first: int = 0
) -> Paths:
    """Minimise ‖y − Xᵀβ‖²/2 + λ‖β‖₁ for each row y of `targets`, with λ = ratio × the largest.

    `features` X (feature, sample) and `targets` are centred, and features have norms up to 1.
    `ratios` (ratio,) or (target, ratio) descend. With `first`, a path ends as soon as so many
    features have entered.
    """
    count, stops = len(targets), np.shape(ratios)[-1]
    held_out = np.empty((len(features), 0)) if held_out is None else held_out
    norms = np.linalg.norm(targets, axis=1, keepdims=True)
    capacity = min(len(features), features.shape[1] - 1, first or len(features))
    predictions = np.zeros((count, stops * held_out.shape[1]))
    active, weights = np.full((count, capacity), -1.0), np.zeros((count, capacity))
    entered, largest = np.full((count, first), -1.0), np.zeros((count, 1))
    units = targets / np.where(norms > 0, norms, 1)
    inputs = features, units, np.broadcast_to(ratios, (count, stops)), held_out
    contiguous = [np.ascontiguousarray(array, float) for array in inputs]
    _follow(*contiguous, predictions, active, weights, entered, largest)  # type: ignore[call-arg]
    return Paths(
        (predictions * norms).reshape(count, stops, held_out.shape[1]),
        np.where(weights == 0, -1, active).astype(np.intp),
        weights * norms,
        entered.astype(np.intp),
        (largest * norms)[:, 0],
    )


@kernel
def _search(x: Matrix, moves: Matrix, c: Matrix, a: Matrix, control: Matrix) -> None:
    """Shorten each lane's step to where the first correlation c − step · a meets the penalty."""
    penalty, slope, last = control[_PENALTY], control[_SLOPE], control[_LAST_STEP]
    step, entering, sign = control[_STEP], splat(-1.0), splat(0.0)
    ceiling = penalty + control[_MARGIN]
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
    control[_STEP], control[_ENTERING], control[_SIGN] = step, entering, sign


@kernel
def _move_on(c: Matrix, a: Matrix, j: int, rate: Lane, last: Lane, slope: Lane) -> None:
    c[j] = where(slope > 0.0, c[j] - last * a[j], 0.0)
    a[j] = rate


@kernel
def _begin(path: Any, slot: int, target: int, y: Array, moves: Matrix, control: Matrix) -> None:
    """From c = 0 under a level penalty of 1, the search finds the largest correlation with y."""
    path.target = target
    path.n_active = path.n_entered = path.n_events = path.stop = 0
    for s in range(len(y)):
        moves[0, s, slot] = y[s]
    control[0, _PENALTY, slot], control[0, _SLOPE, slot] = 1.0, 0.0
    control[0, _MARGIN, slot], control[0, _STEP, slot] = _SLACK, _LONGEST_FIRST_STEP


@kernel
def _aim(path: Any, slot: int, end: float, own: Any, moves: Matrix, control: Matrix) -> None:
    """Set the direction, and the step to the `end` or to where a coefficient reaches zero."""
    active_set.solve(own, path.n_active)
    for s in range(len(own.move)):
        moves[0, s, slot] = own.move[s]
    step, path.leaving = max(control[0, _PENALTY, slot] - end * path.largest, 0.0), -1
    for i in range(path.n_active):
        shrinking, size = -own.signs[i] * own.direction[i], own.signs[i] * own.weights[i]
        if shrinking > 0 and size < step * shrinking:
            step, path.leaving = max(size / shrinking, 0.0), i
    control[0, _STEP, slot] = step


@kernel
def _advance(
    path: Any, slot: int, own: Any, control: Matrix, ratios: Array, held_out: Array, out: Array
) -> None:
    """Take the step, and predict at each ratio on the way."""
    penalty, step = control[0, _PENALTY, slot], control[0, _STEP, slot]
    width = held_out.shape[1]
    while path.stop < len(ratios):
        part = penalty - ratios[path.stop] * path.largest
        if part > step:
            break
        row = out[path.stop * width :]
        for i in range(path.n_active):
            weight = own.weights[i] + part * own.direction[i]
            active_set.add_multiple(weight, held_out[own.features[i]], row, width)
        path.stop += 1
    active_set.add_multiple(step, own.direction, own.weights, path.n_active)
    control[0, _PENALTY, slot], control[0, _LAST_STEP, slot] = penalty - step, step


@kernel
def _take_event(
    path: Any, slot: int, own: Any, x: Array, c: Matrix, a: Matrix, control: Matrix, entered: Array
) -> bool:
    """Let a feature enter or leave. Returns whether the path goes on."""
    j, sign = int(control[0, _ENTERING, slot]), control[0, _SIGN, slot]
    penalty = control[0, _PENALTY, slot]
    if j < 0:
        if not path.n_active or path.leaving < 0:
            return False
        j = own.features[path.leaving]
        c[0, j, slot], a[0, j, slot] = own.signs[path.leaving] * penalty, 0.0
        active_set.remove(own, path.n_active, path.leaving)
        path.n_active -= 1
    elif active_set.append(own, path.n_active, x, j, sign):
        path.n_active += 1
        is_new = len(entered) > 0
        for i in range(path.n_entered):
            is_new &= entered[i] != j
        if is_new:
            entered[path.n_entered] = j
            path.n_entered += 1
            return bool(path.n_entered < len(entered))
    else:  # The active features all but span it.
        c[0, j, slot] -= sign * _SET_BACK * penalty
    return True


@kernel
def _run(inputs: Any, outputs: Any, paths: Array, sets: Any, lanes: Any) -> None:
    x, targets, ratios, held_out = inputs
    predictions, active, weights, entered, largest = outputs
    moves, c, a, control = lanes
    begun = ended = 0
    while ended < len(targets):
        for slot in range(WIDTH):
            path = paths[slot]
            if path.target >= 0:
                own = active_set.of_slot(sets, slot)
                _aim(path, slot, ratios[path.target, -1], own, moves, control)
            elif begun < len(targets):
                _begin(path, slot, begun, targets[begun], moves, control)
                begun += 1
            else:
                control[0, _PENALTY, slot] = math.inf
        _search(scalars(x), moves, c, a, control)
        for slot in range(WIDTH):
            path, own = paths[slot], active_set.of_slot(sets, slot)
            k = path.target
            if k < 0:
                continue
            if path.n_events:
                _advance(path, slot, own, control, ratios[k], held_out, predictions[k])
            elif control[0, _ENTERING, slot] >= 0:
                largest[k, 0] = path.largest = 1.0 / control[0, _STEP, slot]
                control[0, _PENALTY, slot], control[0, _SLOPE, slot] = path.largest, 1.0
                control[0, _MARGIN, slot] = _SLACK * path.largest
                control[0, _LAST_STEP, slot] = -1.0  # The rates just found are the correlations.
                control[0, _SIGN, slot] = -control[0, _SIGN, slot]
            path.n_events += 1
            if path.n_events > _EVENTS_PER_FEATURE * active.shape[1] + len(x):
                largest[k, 0] = math.nan
            elif _take_event(path, slot, own, x, c, a, control, entered[k]):
                continue
            for i in range(path.n_active):
                active[k, i], weights[k, i] = own.features[i], own.weights[i]
            path.target = -1
            ended += 1


@entry
def _follow(
    x: Input,
    targets: Input,
    ratios: Input,
    held_out: Input,
    out_predictions: Output,
    out_active: Output,
    out_weights: Output,
    out_entered: Output,
    out_largest: Output,
) -> None:
    (count, samples), capacity = x.shape, out_active.shape[1]
    paths = np.zeros(WIDTH, _PATH)
    for slot in range(WIDTH):
        paths[slot].target = -1
    sets = active_set.ActiveSet(
        np.zeros((WIDTH, capacity), np.int64),
        np.zeros((WIDTH, capacity)),
        np.zeros((WIDTH, capacity)),
        np.zeros((WIDTH, capacity)),
        np.zeros((WIDTH, capacity, capacity)),
        np.zeros((WIDTH, capacity, samples)),
        np.zeros((WIDTH, capacity)),
        np.zeros((WIDTH, samples)),
    )
    lanes = lane_matrix(1, samples), lane_matrix(1, count), lane_matrix(1, count), lane_matrix(1, 7)
    outputs = out_predictions, out_active, out_weights, out_entered, out_largest
    _run((x, targets, ratios, held_out), outputs, paths, sets, lanes)
