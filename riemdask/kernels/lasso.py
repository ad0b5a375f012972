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
from riemdask.kernels.lanes import WIDTH
from riemdask.kernels.lasso_search import (
    ENTERING,
    LAST_STEP,
    MARGIN,
    N_CONTROLS,
    PENALTY,
    SIGN,
    SLOPE,
    STEP,
    search,
    search_among,
)
from riemdask.kernels.matrices import Matrix, lane_matrix, scalars

# A feature must pass the penalty by this share of the largest one. So none enters by rounding:
# not an active one, nor its duplicate, nor one that has just left.
_SLACK = 1e-11
_SET_BACK = 1e-5
_LONGEST_FIRST_STEP = 1e12
_EVENTS_PER_FEATURE = 100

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

    def __getitem__(self, targets: Array) -> Paths:
        return Paths(*(part[targets] for part in vars(self).values()))

    @classmethod
    def joined(cls, several: list[Paths]) -> Paths:
        parts = zip(*(vars(paths).values() for paths in several), strict=True)
        return cls(*map(np.concatenate, parts))


def follow(
    features: Array,
    targets: Array,
    ratios: Array,
    held_out: Array | None = None,
    first: int = 0,
    among: Array | None = None,
) -> Paths:
    """Minimise ‖y − Xᵀβ‖²/2 + λ‖β‖₁ for each row y of `targets`, with λ = ratio × the largest.

    `features` X (feature, sample) and `targets` are centred, and features have norms up to 1.
    `ratios` (ratio,) or (target, ratio) descend. With `first`, a path ends as soon as so many
    features have entered. With `among` (target, feature), each target may use only those rows.
    """
    count, stops = len(targets), np.shape(ratios)[-1]
    held_out = np.empty((len(features), 0)) if held_out is None else held_out
    norms = np.linalg.norm(targets, axis=1, keepdims=True)
    capacity = min(len(features), features.shape[1] - 1, first or len(features))
    predictions = np.zeros((count, stops * held_out.shape[1]))
    active, weights = np.full((count, capacity), -1.0), np.zeros((count, capacity))
    entered, largest = np.full((count, first), -1.0), np.zeros((count, 1))
    units = targets / np.where(norms > 0, norms, 1)
    among = np.arange(len(features))[None] if among is None else among
    inputs = features, units, np.broadcast_to(ratios, (count, stops)), held_out, among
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
def _begin(path: Any, slot: int, target: int, y: Array, moves: Matrix, control: Matrix) -> None:
    """From c = 0 under a level penalty of 1, the search finds the largest correlation with y."""
    path.target = target
    path.n_active = path.n_entered = path.n_events = path.stop = 0
    for s in range(len(y)):
        moves[0, s, slot] = y[s]
    control[0, PENALTY, slot], control[0, SLOPE, slot] = 1.0, 0.0
    control[0, MARGIN, slot], control[0, STEP, slot] = _SLACK, _LONGEST_FIRST_STEP


@kernel
def _aim(path: Any, slot: int, end: float, own: Any, moves: Matrix, control: Matrix) -> None:
    """Set the direction, and the step to the `end` or to where a coefficient reaches zero."""
    active_set.solve(own, path.n_active)
    for s in range(len(own.move)):
        moves[0, s, slot] = own.move[s]
    step, path.leaving = max(control[0, PENALTY, slot] - end * path.largest, 0.0), -1
    for i in range(path.n_active):
        shrinking, size = -own.signs[i] * own.direction[i], own.signs[i] * own.weights[i]
        if shrinking > 0 and size < step * shrinking:
            step, path.leaving = max(size / shrinking, 0.0), i
    control[0, STEP, slot] = step


@kernel
def _advance(
    path: Any,
    slot: int,
    own: Any,
    control: Matrix,
    ratios: Array,
    held_out: Array,
    rows: Array,
    out: Array,
) -> None:
    """Take the step, and predict at each ratio on the way."""
    penalty, step = control[0, PENALTY, slot], control[0, STEP, slot]
    width = held_out.shape[1]
    while path.stop < len(ratios):
        part = penalty - ratios[path.stop] * path.largest
        if part > step:
            break
        row = out[path.stop * width :]
        for i in range(path.n_active):
            weight = own.weights[i] + part * own.direction[i]
            active_set.add_multiple(weight, held_out[int(rows[own.features[i]])], row, width)
        path.stop += 1
    active_set.add_multiple(step, own.direction, own.weights, path.n_active)
    control[0, PENALTY, slot], control[0, LAST_STEP, slot] = penalty - step, step


@kernel
def _take_event(
    path: Any, slot: int, own: Any, x: Array, rows: Array, lanes: Any, entered: Array
) -> bool:
    """Let a feature enter or leave. Returns whether the path goes on."""
    _, c, a, control, _ = lanes
    j, sign = int(control[0, ENTERING, slot]), control[0, SIGN, slot]
    penalty = control[0, PENALTY, slot]
    if j < 0:
        if not path.n_active or path.leaving < 0:
            return False
        j = own.features[path.leaving]
        c[0, j, slot], a[0, j, slot] = own.signs[path.leaving] * penalty, 0.0
        active_set.remove(own, path.n_active, path.leaving)
        path.n_active -= 1
    elif active_set.append(own, path.n_active, x[int(rows[j])], j, sign):
        path.n_active += 1
        is_new = len(entered) > 0
        for i in range(path.n_entered):
            is_new &= entered[i] != rows[j]
        if is_new:
            entered[path.n_entered] = rows[j]
            path.n_entered += 1
            return bool(path.n_entered < len(entered))
    else:  # The active features all but span it.
        c[0, j, slot] -= sign * _SET_BACK * penalty
    return True


@kernel
def _run(inputs: Any, outputs: Any, paths: Array, sets: Any, lanes: Any) -> None:
    x, targets, ratios, held_out, among = inputs
    predictions, active, weights, entered, largest = outputs
    moves, c, a, control, _ = lanes
    # Targets with their own features share no reading, and one at a time stays in the cache.
    is_shared = among.shape[1] == len(x)
    slots = WIDTH if is_shared else 1
    begun = ended = 0
    while ended < len(targets):
        for slot in range(slots):
            path = paths[slot]
            if path.target >= 0:
                own = active_set.of_slot(sets, slot)
                _aim(path, slot, ratios[path.target, -1], own, moves, control)
            elif begun < len(targets):
                _begin(path, slot, begun, targets[begun], moves, control)
                begun += 1
            else:
                control[0, PENALTY, slot] = math.inf
        if is_shared:
            search(scalars(x), moves, c, a, control)
        else:
            move = sets.move[0] if paths[0].n_events else targets[ended]
            search_among(x, among[ended], move, lanes)
        for slot in range(slots):
            path, own = paths[slot], active_set.of_slot(sets, slot)
            k = path.target
            if k < 0:
                continue
            rows = among[0 if is_shared else k]
            if path.n_events:
                _advance(path, slot, own, control, ratios[k], held_out, rows, predictions[k])
            elif control[0, ENTERING, slot] >= 0:
                largest[k, 0] = path.largest = 1.0 / control[0, STEP, slot]
                control[0, PENALTY, slot], control[0, SLOPE, slot] = path.largest, 1.0
                control[0, MARGIN, slot] = _SLACK * path.largest
                control[0, LAST_STEP, slot] = -1.0  # The rates just found are the correlations.
                control[0, SIGN, slot] = -control[0, SIGN, slot]
            path.n_events += 1
            if path.n_events > _EVENTS_PER_FEATURE * active.shape[1] + len(x):
                largest[k, 0] = math.nan
            elif _take_event(path, slot, own, x, rows, lanes, entered[k]):
                continue
            for i in range(path.n_active):
                active[k, i], weights[k, i] = rows[own.features[i]], own.weights[i]
            path.target = -1
            ended += 1


@entry
def _follow(
    x: Input,
    targets: Input,
    ratios: Input,
    held_out: Input,
    among: Input,
    out_predictions: Output,
    out_active: Output,
    out_weights: Output,
    out_entered: Output,
    out_largest: Output,
) -> None:
    count, samples, capacity = among.shape[1], x.shape[1], out_active.shape[1]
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
    lanes = (
        lane_matrix(1, samples),
        lane_matrix(1, count),
        lane_matrix(1, count),
        lane_matrix(1, N_CONTROLS),
        lane_matrix(count, 1),
    )
    outputs = out_predictions, out_active, out_weights, out_entered, out_largest
    _run((x, targets, ratios, held_out, among), outputs, paths, sets, lanes)
