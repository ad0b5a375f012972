"""What the components of a fitted model look like on the sensors."""

from typing import Any

import numpy as np
import xarray as xr

from riemdask.errors import InputError, require
from riemdask.features.rank import ReduceRank
from riemdask.features.spatial import SpatialFilters
from riemdask.geometry.spd import power
from riemdask.learn.align import Align
from riemdask.learn.pipelines import steps_of
from riemdask.meeg.decoder import Decoder


def patterns(model: Any) -> xr.DataArray:
    """The patterns (frequency, component, channel) of a fitted `CSP` or `SPoC`, or of its pipeline.

    They are carried back through `ReduceRank`, and through `Align` as the mean over the domains.
    """
    steps = list(steps_of(model.model_ if isinstance(model, Decoder) else model))
    filters = next((step for step in steps if isinstance(step, SpatialFilters)), None)
    if filters is None or not hasattr(filters, "patterns_"):
        raise InputError("The model has no fitted CSP or SPoC. Train it with one of those.")
    values, first, kinds = filters.patterns_, filters, None
    for step in reversed(steps[: steps.index(filters)]):
        if isinstance(step, ReduceRank):
            first, kinds = step, step.kinds_
            scales = step.scales_[:, None, :]
            values = values @ (step.projection_.conj() / scales) / scales
        elif isinstance(step, Align) and step.method != "zscore":
            require(step.method in ("recenter", "rescale"), "Rotations leave no patterns.")
            roots = np.array([power(centre, 0.5) for centre in step.centres_])
            values = values @ roots.reshape(-1, len(values), *roots.shape[1:]).mean(axis=0).mT
            first = step
    coords = {
        "frequency": filters.frequencies_,
        "channel": first.channels_,
        "kind": None if kinds is None else ("channel", kinds),
        "eigenvalue": (("frequency", "component"), filters.eigenvalues_),
    }
    present = {name: coord for name, coord in coords.items() if coord is not None}
    return xr.DataArray(values, present, ("frequency", "component", "channel"))
