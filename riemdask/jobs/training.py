"""From labelled samples to a model and an honest estimate of its accuracy."""

from typing import Any

import numpy as np
import xarray as xr

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.learn.validation import held_out_predictions


def validation_report(model: Any, samples: xr.DataArray, folds: int) -> str:
    """The spatially cross-validated accuracy, overall and by class, as text."""
    try:
        predicted = held_out_predictions(model, samples, folds)
    except InputError as error:
        return f"There is no cross-validated accuracy: {error}"
    return accuracy_report(samples["label"].to_numpy(), predicted, "Spatially cross-validated")


def accuracy_report(truth: Array, predicted: Array, kind: str) -> str:
    """Overall accuracy, and recall and precision by class. No label counts as wrong."""
    right = truth == predicted
    classes = np.unique(truth).tolist()
    width = max(len("class"), *(len(str(name)) for name in classes))
    lines = [f"{'class':<{width}}  samples  recall  precision"]
    for name in classes:
        members, chosen = truth == name, predicted == name
        precision = f"{right[chosen].mean():.3f}" if chosen.any() else "-"
        lines.append(
            f"{name!s:<{width}}  {members.sum():>7,}  {right[members].mean():>6.3f}  {precision:>9}"
        )
    return "\n".join([*lines, f"{kind} accuracy: {right.mean():.3f}"])
