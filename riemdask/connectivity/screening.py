"""Lasso solutions among thousands of features, without reading them all at each step.

A target follows its path among the few features that are most correlated with its residuals. One
matrix product then shows whether any other reaches the penalty. If none does, the solution is that
of all features; else the target tries again, with the new residuals.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from riemdask.arrays import Array
from riemdask.kernels.lasso import Paths, follow
from riemdask.kernels.lasso_search import FEATURE_BLOCK

# The candidates of each try, per sample. A target that is left then gets all features.
_TRIES = (1, 1.5, 2, 2, 3, 4)
_FEWEST_SAMPLES, _FEWEST_FEATURES_PER_SAMPLE = 48, 32
_LEAST_RATIO = 0.05
_BATCH = 128


def solutions(
    features: Array, targets: Array, ratios: Array, held_out: Array | None = None
) -> Paths:
    """What `follow` gives, and sooner where samples are many and features far more."""
    count, samples = features.shape
    is_small = samples < _FEWEST_SAMPLES or count < _FEWEST_FEATURES_PER_SAMPLE * samples
    if is_small or not len(targets) or (np.min(ratios) < _LEAST_RATIO):
        return follow(features, targets, ratios, held_out)
    ratios = np.broadcast_to(ratios, (len(targets), np.shape(ratios)[-1]))
    # Predictions of the training samples give the residuals.
    both = features if held_out is None else np.hstack([features, held_out])
    rough = features.astype(np.float32)
    batches = np.split(np.arange(len(targets)), range(_BATCH, len(targets), _BATCH))
    tries = [
        each for own in batches for each in _tries(features, rough, both, targets, ratios, own)
    ]
    found = Paths.joined([paths for _, paths in tries])
    found = found[np.concatenate([own for own, _ in tries]).argsort()]
    return replace(found, predictions=found.predictions[..., samples:])


def _tries(
    features: Array, rough: Array, both: Array, targets: Array, ratios: Array, left: Array
) -> Iterator[tuple[Array, Paths]]:
    """The targets that each try settles, and their paths."""
    samples = features.shape[1]
    nearness = abs(targets[left] @ features.T)
    leaders = nearness.argmax(axis=1)
    for share in _TRIES:
        nearness[np.arange(len(left)), leaders] = np.inf  # They set the largest penalty.
        size = FEATURE_BLOCK * int(share * samples / FEATURE_BLOCK)
        among = np.sort(np.argpartition(nearness, -size)[:, -size:])
        paths = follow(features, targets[left], ratios[left], both, among=among)
        residuals = targets[left, None] - paths.predictions[..., :samples]
        penalties = ratios[left] * np.where(paths.largest > 0, paths.largest, 1)[:, None]
        nearness = _reach(rough, residuals[:, -1], penalties[:, -1:])
        for stop in range(ratios.shape[1] - 1):
            reach = _reach(rough, residuals[:, stop], penalties[:, stop, None])
            np.maximum(nearness, reach, out=nearness)
        reached = nearness >= 1
        own = np.arange(len(left))[:, None], among
        nearness[own] = np.where(reached[own], np.inf, nearness[own])  # Those in use must stay.
        reached[own] = False
        unsettled = reached.any(axis=1)
        yield left[~unsettled], paths[~unsettled]
        left, nearness, leaders = left[unsettled], nearness[unsettled], leaders[unsettled]
        if not len(left):
            return
    yield left, follow(features, targets[left], ratios[left], both)


def _reach(rough: Array, residuals: Array, penalties: Array) -> Array:
    """An upper bound (target, feature) of each correlation, as a share of the penalty."""
    scaled = (residuals / penalties).astype(np.float32)
    bounds: Array = scaled @ rough.T
    np.abs(bounds, out=bounds)
    rounding = rough.shape[1] * np.finfo(np.float32).eps
    bounds += rounding * np.linalg.norm(scaled, axis=1, keepdims=True)
    return bounds
