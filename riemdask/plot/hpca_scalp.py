"""The regional components of a hybrid PCA, on a head."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from riemdask.errors import require
from riemdask.hpca.model import HybridPCA
from riemdask.plot.hpca import leading
from riemdask.plot.hpca_panels import cells, panels
from riemdask.plot.scalp import draw_scalp


def electrodes(model: HybridPCA) -> dict[str, list[int]]:
    """The regions of each electrode, by number."""
    require(
        hasattr(model, "electrodes_"),
        "The model does not know its regions' electrodes. Fit it on the result of log_power, or "
        "give the regions a coordinate 'electrodes' such as 'F3,F7'.",
    )
    homes: dict[str, list[int]] = {}
    for region, names in enumerate(model.electrodes_.values):
        for name in str(names).split(","):
            homes.setdefault(name.strip(), []).append(region)
    return homes


def plot_hpca_scalp(model: HybridPCA, info: Any = None, n_components: int = 4) -> Figure:
    """The leading regional components of each group and level; electrodes show their region's.

    Electrodes without 10-05 names take their positions from MNE's `info`.
    """
    homes, rows = electrodes(model), cells(model.variances_, "group", "level")
    n_components = min(n_components, model.components_["region"].sizes["component"])
    figure, grid = panels(len(rows), n_components, (1.7, 1.7))
    limit = float(abs(model.components_["region"]).max())
    for (title, place), row in zip(rows, grid, strict=True):
        components, labels = leading(model, "region", place, n_components)
        for axes, loadings, label in zip(row, components.values, labels, strict=False):
            values = np.array([loadings[regions].mean() for regions in homes.values()])
            image = draw_scalp(axes, values, list(homes), info, limit)
            axes.set_title(label, fontsize="small")
        for axes in row[len(labels) :]:
            axes.set_axis_off()
        row[0].set_ylabel(title, fontsize="small")
    figure.colorbar(image, ax=grid, shrink=0.6, label="regional loading")
    return figure
