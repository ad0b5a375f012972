"""Apply a model to every pixel of a cube, in one fused task per tile."""

import copy
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from riemdask.engine.block import Block
from riemdask.engine.collection import Collection
from riemdask.engine.frame import SIGNALS, Frame
from riemdask.errors import InputError, require
from riemdask.features.base import Estimator, Transformer
from riemdask.imagery.codes import NO_CODE, codes_on
from riemdask.imagery.grid import grid_of
from riemdask.imagery.maps import with_provenance
from riemdask.imagery.scoring import Scorer
from riemdask.imagery.source import tiled
from riemdask.imagery.windows import Window
from riemdask.learn.align import Align
from riemdask.learn.pipelines import one_line, steps_of
from riemdask.status import Status


def predict_map(
    model: Any, cube: xr.DataArray, *, zones: Any = None, probabilities: bool = False
) -> xr.Dataset:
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
    zones
        For a model with `Align`: a raster of whole numbers (a file, or a DataArray on the cube's
        grid), each of which is aligned on its own pixels. By default the cube is one zone. The
        statistics of the zones are computed at once; only the labels are lazy.
    probabilities
        Add the layer `probability` (class, y, x).

    Returns
    -------
    A Dataset (y, x) on the cube's grid. `label` holds each pixel's place in its attribute
    `classes`, or its attribute `nodata`. `confidence` is the probability of that class. `status`
    is the `Status` that says why a pixel has no label. If the model ends in `KernelDiscriminant`,
    `unfamiliar` is 1 where a pixel is unlike all training data. The attribute `provenance` is JSON
    text that says how the map was made.
    """
    check_is_fitted(model)
    steps = list(steps_of(model))
    if not hasattr(steps[-1], "classes_"):
        raise InputError(f"The model ends in {type(steps[-1]).__name__}. End it with a classifier.")
    require(not hasattr(model, "recipe_"), "This model is of M/EEG. Use riemdask meeg predict.")
    if probabilities and not hasattr(steps[-1], "predict_proba"):
        raise InputError(
            f"{type(steps[-1]).__name__} gives no probabilities. Wrap it in CalibratedClassifierCV."
        )
    if not getattr(cube, "chunks", None):
        cube = tiled(cube)  # This copies a cube in memory, which once is enough.
    frame, cube = _frame(steps[0], cube), tiled(cube)
    if zones is None:
        pixels = frame.collect()
    elif any(isinstance(step, Align) for step in steps):
        codes, _ = codes_on(grid_of(cube), zones, cube.data.chunks[2:])
        pixels = frame.collect(group=codes).map(_flag_no_zone)
    else:
        raise InputError("Zones are for alignment, and the model has no Align. Leave them out.")
    bound = _bind(steps, frame, pixels)
    classes = np.asarray(steps[-1].classes_)
    scorer = Scorer(bound, classes, probabilities)
    layers, status = pixels.map(scorer).result(None)

    meanings = " ".join(code.name.lower() for code in Status)
    attrs: dict[str, dict[str, Any]] = {
        "label": {"classes": classes.tolist(), "nodata": int(scorer.blanks["label"])},
        "status": {"flag_values": list(map(int, Status)), "flag_meanings": meanings},
        "unfamiliar": {"nodata": 255},
    }
    encoding = {"grid_mapping": "spatial_ref"} if "spatial_ref" in cube.coords else {}
    variables = {
        name: xr.Variable(("y", "x", "class")[: values.ndim], values, attrs.get(name), encoding)
        for name, values in {**layers.parts, "status": status}.items()
    }
    coords = {k: v for k, v in frame.coords.items() if k not in variables}
    result = xr.Dataset(variables, coords | ({"class": classes} if probabilities else {}))
    return with_provenance(result.transpose(..., "y", "x"), **_provenance(steps, cube, frame))


def _provenance(steps: list[Any], cube: xr.DataArray, frame: Frame) -> dict[str, Any]:
    days = [] if frame.dates is None else np.datetime_as_string(frame.dates, "D").tolist()
    return {
        "riemdask": version("riemdask"),
        "model": list(map(one_line, steps)),
        "bands": frame.channels,
        "dates": days,
        "cube": cube.attrs.get("provenance"),
    }


def _bind(steps: list[Any], frame: Frame, pixels: Collection) -> list[Any]:
    """Copies of the steps that have checked the cube, and hold its statistics if they align."""
    bound: list[Any] = []
    points: Collection | None = pixels
    for step in steps:
        if not isinstance(step, Align):
            bound.append(step.for_map(frame) if isinstance(step, Estimator) else copy.copy(step))
        elif points is None:
            raise InputError("In a map, only steps of riemdask can come before Align.")
        else:
            bound.append(step.for_pixels(points))
        if points is not None and isinstance(step, Transformer):
            points = points.map(bound[-1].guard).map(bound[-1].apply)
            _ = points.template  # A step that cannot take such pixels raises now.
        else:
            points = None
    return bound


def _flag_no_zone(block: Block) -> Block:
    return block.flag(block.columns["group"] == NO_CODE, Status.NO_DOMAIN)


def _frame(first: Any, pixels: xr.DataArray) -> Frame:
    """The cube's pixels as the items that the first step takes, with its bands."""
    cube = first.frame(pixels) if isinstance(first, Window) else Frame.of(tiled(pixels), SIGNALS)
    if not isinstance(first, Estimator) or not first.__sklearn_is_fitted__():
        return cube
    if first.item_dims != cube.dims:
        raise InputError(
            f"The model starts with {type(first).__name__}, which takes no time series. "
            "Make it a Pipeline that starts with SeasonalCovariance, Covariance or Window."
        )
    if first.channels_ and not cube.channels:
        raise InputError(
            f"The model needs the bands {', '.join(first.channels_)}, and the cube's {cube.width} "
            "have no names. Name them in the files' order, with open_cube(bands=...) or --bands."
        )
    return cube.matched(first.channels_, first.n_channels_, "The cube")
