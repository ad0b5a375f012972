"""Cross-validation that keeps neighbours on one side of each split."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold

from riemdask.arrays import Array
from riemdask.engine.execution import progress
from riemdask.errors import BadItemsWarning, InputError
from riemdask.stats.blocks import BLOCKS, spatial_blocks


def blocks_of(samples: xr.DataArray) -> Array:
    """Each sample's block: whole groups, by their mean position if the samples have `x` and `y`."""
    _, groups = np.unique(samples["group"], return_inverse=True)
    if "x" in samples.coords and groups.max() >= 2 * BLOCKS:
        x, y = (np.bincount(groups, samples[axis]) / np.bincount(groups) for axis in "xy")
        groups = spatial_blocks(x, y)[groups]
    return groups


def held_out_predictions(model: Any, samples: xr.DataArray, folds: int = 5) -> Array:
    """Each sample's label as predicted by a model that saw nothing of its block."""
    labels, groups = samples["label"].to_numpy(), blocks_of(samples)
    folds = min(folds, len(np.unique(groups)))
    if folds < 2:
        raise InputError("all samples are in one group")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BadItemsWarning)
        warnings.filterwarnings("ignore", "The least populated class")
        try:
            splits = list(StratifiedGroupKFold(folds).split(labels, labels, groups))
        except ValueError:
            raise InputError(f"no class has {folds} samples") from None
        return predict_splits(model, samples, labels, splits, "cross-validating")


def predict_splits(
    model: Any, items: Any, truth: Array, splits: Sequence[tuple[Array, Array]], description: str
) -> Array:
    """Each item's prediction by a copy of the model, fitted in the split that tests it."""
    splits, predictions = [(train, test) for train, test in splits if len(test)], []
    with progress(len(splits), description) as bar:
        for train, test in splits:
            fitted = clone(model).fit(items[train], truth[train])
            predictions.append(np.asarray(fitted.predict(items[test])))
            bar.update()
    return np.concatenate(predictions)[np.argsort(np.concatenate([test for _, test in splits]))]
