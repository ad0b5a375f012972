"""Grids of axes and their titles, for the figures of a hybrid PCA."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from riemdask.plot.figure import Picture


def plain(*parts: Any) -> str:
    """Names as text that Matplotlib takes for no formula."""
    return ", ".join(str(part) for part in parts).replace("$", r"\$")


def panels(
    rows: int, columns: int, size: tuple[float, float], **sharing: Any
) -> tuple[Figure, Any]:
    """A figure, and its grid of axes of about `size` inches each."""
    figure = Picture(figsize=(size[0] * columns + 1.2, size[1] * rows + 0.6), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def region_panels(regions: Sequence[Any], **sharing: Any) -> tuple[Figure, list[Any]]:
    """Axes for each region. The nine default ones lie as on a head seen from above."""
    columns = math.ceil(len(regions) ** 0.5)
    figure, grid = panels(math.ceil(len(regions) / columns), columns, (2.7, 1.9), **sharing)
    for axes in grid.flat[len(regions) :]:
        axes.remove()
    for axes, region in zip(grid.flat, regions, strict=False):
        axes.set_title(plain(region), fontsize="medium")
    return figure, list(grid.flat[: len(regions)])


def cells(array: xr.DataArray, *dims: str) -> list[tuple[str, dict[str, int]]]:
    """The title and the place of each combination of those `dims` that the array has."""
    present = [dim for dim in dims if dim in array.dims]
    sizes = [array.sizes[dim] for dim in present]
    places = (dict(zip(present, n, strict=True)) for n in np.ndindex(*sizes))

    def title(place: dict[str, int]) -> str:
        names = {dim: array[dim].values[n] for dim, n in place.items()}
        return plain(*(name if _is_word(name) else f"{dim} {name}" for dim, name in names.items()))

    return [(title(place), place) for place in places]


def _is_word(name: Any) -> bool:
    """Whether it speaks for itself, as "patients" does and 1, "A" or True do not."""
    return isinstance(name, str) and len(name) > 3 and name[0].isalpha()


def axis_label(array: xr.DataArray, dim: Any) -> str:
    units = array[dim].attrs.get("units")
    return plain(f"{dim} ({units})" if units else dim)
