"""From labelled samples to a model and an honest estimate of its accuracy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from riemdask.errors import InputError
from riemdask.features.season import Season
from riemdask.features.textured import TexturedModel
from riemdask.imagery.parcels import parcel_means
from riemdask.imagery.polarimetry import holds_matrices
from riemdask.imagery.samples import extract_samples
from riemdask.imagery.series import read_samples
from riemdask.imagery.vectors import ignored
from riemdask.imagery.windows import check_window
from riemdask.jobs.settings import Training
from riemdask.learn.validation import blocks_of, held_out_predictions
from riemdask.report.accuracy import accuracy_report, block_notes
from riemdask.storage.locations import redacted
from riemdask.storage.models import save_model


def table_samples(path: str, settings: Training, **options: Any) -> xr.DataArray:
    """The series of a table, but for those with a label to ignore."""
    if settings.labels or settings.window or settings.parcels or settings.layer:
        raise InputError("A table is read alone: give no labels, layer, parcels or window.")
    samples = read_samples(path, settings.label or "label", **options)
    return samples[~np.asarray(ignored(samples["label"].to_series(), settings.ignore or ()))]


def cube_samples(cube: xr.DataArray, settings: Training) -> xr.DataArray:
    """The series of the labelled pixels or parcels."""
    if settings.labels is None:
        raise InputError("Scenes need --labels: polygons, points or a label raster.")
    options: dict[str, Any] = {
        "layer": settings.layer,
        "ignore": settings.ignore or (),
        "max_per_class": settings.max_per_class,
    }
    if settings.parcels:
        return parcel_means(cube, settings.labels, label=settings.label or "label", **options)
    options |= {"label": settings.label, "window": settings.window}
    return extract_samples(cube, settings.labels, **options)


def check_model(data: xr.DataArray, settings: Training) -> Any:
    """The model for a cube or its samples, not yet fitted. Raises if a setting is wrong."""
    if settings.window is not None:
        check_window(settings.window)
    if settings.season:
        Season.between(*settings.season)
    model = settings.model(data.sizes["band"], holds_matrices(data))
    for step in model:
        if isinstance(step, TexturedModel):
            step.frame(np.empty((0, 1, 1)))
    return model


def train(
    samples: xr.DataArray,
    settings: Training,
    output: str,
    overwrite: bool,
    tell: Callable[[str], None],
) -> str:
    """Fit, cross-validate and save a model. Says what was written."""
    count, bands, dates = samples.shape[:3]
    tell(f"Training on {count:,} samples of {bands} bands and {dates} dates.")
    model = check_model(samples, settings).fit(samples, samples.label)
    if settings.folds:
        tell(validation_report(model, samples, max(settings.folds, 2)))
    save_model(model, output, overwrite=overwrite)
    return f"Wrote {redacted(output)}."


def validation_report(model: Any, samples: xr.DataArray, folds: int) -> str:
    """The spatially cross-validated accuracy, overall and by class, as text."""
    try:
        predicted = held_out_predictions(model, samples, folds)
    except InputError as error:
        return f"There is no cross-validated accuracy: {error}"
    truth = samples["label"].to_numpy()
    report = accuracy_report(truth, predicted, "Spatially cross-validated")
    return "\n".join([report, *block_notes(truth, predicted, blocks_of(samples))])
