"""Pictures of class maps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.imagery.cogs import class_colours
from riemdask.imagery.grid import grid_of
from riemdask.imagery.map_files import open_map
from riemdask.plot.figure import Picture
from riemdask.storage.atomic import staged
from riemdask.storage.locations import Location

_LARGEST_SIDE = 1200


def save_figure(figure: Figure, path: Location, overwrite: bool) -> None:
    """Whole or not at all."""
    with staged(path, overwrite=overwrite) as draft:
        figure.savefig(draft, dpi=110)


def plot_map(result: xr.Dataset | Location) -> Figure:
    """A quick look at a map or its file: the classes beside the confidence, north up."""
    result = result if isinstance(result, xr.Dataset) else open_map(result)
    if "confidence" not in result or "classes" not in result["label"].attrs:
        raise InputError("The map lacks class names or confidence. Pass one that riemdask made.")
    grid, classes = grid_of(result["label"]).transform, result["label"].attrs["classes"]
    step = math.ceil(max(result["label"].shape) / _LARGEST_SIDE)
    down = -step if grid.e > 0 and not grid.is_identity else step
    right = -step if grid.a < 0 else step
    small = result[["label", "confidence"]].isel(y=np.s_[::down], x=np.s_[::right]).compute()
    figure = plot_maps({"Classes": small["label"].values, "Confidence": None}, classes)
    shown = figure.axes[1].imshow(
        small["confidence"], "magma", vmin=0, vmax=1, interpolation="nearest"
    )
    figure.colorbar(shown, shrink=0.7)
    return figure


def plot_maps(panels: Mapping[str, Array | None], classes: Sequence[Any]) -> Figure:
    """Maps of class codes (y, x) side by side under their titles; white where there is no class."""
    colours = np.array([*class_colours(len(classes)), (255, 255, 255)], np.uint8)
    figure = Picture(figsize=(4.2 * len(panels) + 1.4, 4.5), layout="constrained")
    for n, (title, codes) in enumerate(panels.items()):
        axes = figure.add_subplot(1, len(panels), n + 1)
        if codes is not None:
            axes.imshow(colours[np.minimum(codes, len(classes))], interpolation="nearest")
        axes.set_title(title, fontsize=11)
        axes.set_axis_off()
    patches = [Patch(color=colour / 255) for colour in colours[:-1]]
    legend = figure.legend(
        patches, list(map(str, classes)), loc="outside right center", frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
