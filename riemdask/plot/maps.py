"""Pictures of class maps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from riemdask.arrays import Array
from riemdask.imagery.maps import class_colours


def plot_maps(panels: Mapping[str, Array], classes: Sequence[Any]) -> Figure:
    """Maps of class codes (y, x) side by side under their titles; white where there is no class."""
    colours = np.array([*class_colours(len(classes)), (255, 255, 255)], np.uint8)
    figure = Figure(figsize=(4.2 * len(panels) + 1.4, 4.5), layout="constrained")
    for n, (title, codes) in enumerate(panels.items()):
        axes = figure.add_subplot(1, len(panels), n + 1)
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
