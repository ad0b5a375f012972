"""Apply a model to every pixel of a cube, in one fused task per tile."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from riemdask.arrays import Array
from riemdask.engine.block import Block, as_float
from riemdask.engine.frame import SIGNALS, Frame
from riemdask.errors import InputError
from riemdask.features.base import Estimator, Transformer
from riemdask.imagery.source import tiled
from riemdask.learn.base import Labeller
from riemdask.points import Points
from riemdask.status import Status


def predict_map(model: Any, cube: xr.DataArray) -> xr.Dataset:
    """Classify each pixel's time series. The result is lazy: no pixel is read yet.

    Bands are matched to the model's by name, and dates are placed in its season. A cube that lacks
    a band, spans several seasons or misses much of the trained one is refused.

    Parameters
    ----------
    model
        A fitted Pipeline from items (item, band, time) to classes. Steps of other libraries are
        given NumPy rows of the good pixels.
    cube
        (time, band, y, x).

    Returns
    -------
    A Dataset (y, x) on the cube's grid. `label` holds each pixel's place in its attribute
    `classes`, or its attribute `nodata`. `confidence` is the probability of that class. `status`
    is the `Status` that says why a pixel has no label.
    """
    check_is_fitted(model)
    steps = list(_steps_of(model))
    if not hasattr(steps[-1], "classes_"):
        raise InputError(f"The model ends in {type(steps[-1]).__name__}. End it with a classifier.")
    cube = tiled(cube)
    frame = _match_bands(steps[0], Frame.of(cube, SIGNALS))
    bound = [s.for_map(frame) if isinstance(s, Estimator) else copy.copy(s) for s in steps]
    classes = np.asarray(steps[-1].classes_)
    scorer = _Scorer(bound, classes, np.dtype(np.uint8 if len(classes) < 256 else np.uint16))
    layers, status = frame.collect().map(scorer).result(None)

    meanings = " ".join(code.name.lower() for code in Status)
    attrs: dict[str, dict[str, Any]] = {
        "label": {"classes": classes.tolist(), "nodata": int(np.iinfo(scorer.dtype).max)},
        "confidence": {},
        "status": {"flag_values": list(map(int, Status)), "flag_meanings": meanings},
    }
    arrays = {"label": layers.label, "confidence": layers.confidence, "status": status}
    encoding = {"grid_mapping": "spatial_ref"} if "spatial_ref" in cube.coords else {}
    variables = {k: xr.Variable(("y", "x"), arrays[k], attrs[k], encoding) for k in arrays}
    return xr.Dataset(variables, {k: v for k, v in frame.coords.items() if k not in arrays})


def _steps_of(model: Any) -> Iterator[Any]:
    if isinstance(model, Pipeline):
        for _, step in model.steps:
            yield from _steps_of(step)
    elif hasattr(model, "best_estimator_"):
        yield from _steps_of(model.best_estimator_)
    elif model is not None and model != "passthrough":
        yield model


def _match_bands(first: Any, cube: Frame) -> Frame:
    if not isinstance(first, Estimator) or not first.__sklearn_is_fitted__():
        return cube
    if first.item_dims != SIGNALS:
        raise InputError(
            f"The model starts with {type(first).__name__}, which takes no time series. "
            "Make it a Pipeline that starts with SeasonalCovariance or Covariance."
        )
    if first.channels_ and not cube.channels:
        raise InputError(
            f"The model needs the bands {', '.join(first.channels_)}, and the cube's {cube.width} "
            "have no names. Name them in the files' order, with open_cube(bands=...) or --bands."
        )
    return cube.matched(first.channels_, first.n_channels_, "The cube")


@dataclass(frozen=True)
class _Scorer:
    """Takes a batch of pixels through all steps, dropping the bad ones on the way."""

    steps: list[Any]
    classes: Array
    dtype: np.dtype

    def __call__(self, block: Block) -> Block:
        status = block.status.copy()
        label = np.full(len(block), np.iinfo(self.dtype).max, self.dtype)
        confidence = np.full(len(block), np.nan, np.float32)
        pixels = replace(block, index=np.arange(len(block)))
        for step in self.steps:
            for stage in _guard, self._advance:
                if len(pixels):
                    pixels = stage(step, pixels)
                    status[pixels.index] = pixels.status
                    pixels = pixels.good()
        if len(pixels):
            label[pixels.index] = pixels.values.code
            confidence[pixels.index] = pixels.values.confidence
        layers = Points({"label": label, "confidence": confidence})
        return replace(block, values=layers, status=status)

    def _advance(self, step: Any, pixels: Block) -> Block:
        if step is not self.steps[-1]:
            if isinstance(step, Transformer):
                return step.apply(pixels)
            return pixels.holding(np.asarray(step.transform(pixels.values)))
        if isinstance(step, Labeller):
            return step.classify(pixels)
        order = np.argsort(self.classes)
        codes = order[np.searchsorted(self.classes, step.predict(pixels.values), sorter=order)]
        confidence = np.full(len(pixels), np.nan)
        if hasattr(step, "predict_proba"):
            confidence = step.predict_proba(pixels.values)[np.arange(len(codes)), codes]
        return pixels.holding(Points({"code": codes, "confidence": confidence}))


def _guard(step: Any, pixels: Block) -> Block:
    if isinstance(step, Estimator):
        return step.guard(pixels)
    pixels = pixels.holding(as_float(pixels.values, pixels.nodata))
    missing = ~np.isfinite(pixels.values).reshape(len(pixels), -1)
    tags = get_tags(step)
    tolerant = tags.input_tags.allow_nan or tags.no_validation
    return pixels.flag(missing.all(axis=1) if tolerant else missing.any(axis=1), Status.NO_DATA)
