"""Cut labelled time series out of a cube."""

import uuid
from collections.abc import Iterable, Sequence
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from riemdask.arrays import Array
from riemdask.engine.block import as_float, batch_size
from riemdask.engine.execution import stream
from riemdask.engine.frame import nodata_of
from riemdask.engine.reduction import uniform
from riemdask.engine.scratch import memory_budget
from riemdask.errors import InputError
from riemdask.imagery.grid import grid_of
from riemdask.imagery.labels import labelled_pixels
from riemdask.imagery.source import padded_tiles, tiled
from riemdask.imagery.windows import check_window, neighbourhoods
from riemdask.stats.blocks import spatial_blocks


def extract_samples(
    cube: xr.DataArray,
    labels: Any,
    *,
    label: str | None = None,
    layer: str | None = None,
    ignore: Sequence[Any] = (),
    max_per_class: int | None = None,
    window: int | None = None,
) -> xr.DataArray:
    """The time series of every labelled pixel, (item, band, time). Only their tiles are read.

    Parameters
    ----------
    cube
        (time, band, y, x).
    labels
        Polygons or points (a vector file, a GeoDataFrame, or a table with longitude and latitude),
        or a raster (a file, or a DataArray on the cube's grid) whose nodata means no label. Files
        in another CRS are reprojected. A polygon labels the pixels whose centres it covers, unless
        a polygon of another class covers them too.
    label
        The column that holds the classes. Features where it is empty are left out.
    layer
        The layer of a file that has several with that column.
    ignore
        Labels that mean no label.
    max_per_class
        Keep at most this many pixels of each class, drawn at random.
    window
        Take each pixel's neighbourhood of this side, as a last dimension `neighbour`, for a
        pipeline that starts with `Window`.

    Returns
    -------
    Floats, NaN where missing, with the coordinates `label`, `x`, `y` and `group`: the polygon, or
    else a block of neighbours. They are in memory if they fit the budget, and else lazy.
    """
    if window is not None:
        check_window(window)
    padded = None if window is None else padded_tiles(cube, window // 2)
    cube = tiled(cube)
    grid = grid_of(cube)
    if max_per_class is not None and max_per_class < 1:
        raise InputError("max_per_class must be at least 1.")
    pixels = _gather(labelled_pixels(labels, label, grid, layer, ignore), max_per_class, grid.width)
    rows, columns = pixels["row"].to_numpy(), pixels["column"].to_numpy()
    x, y = grid.transform @ (columns + 0.5, rows + 0.5)
    blocks = pixels["feature"].max() + 1 + spatial_blocks(rows * 1.0, columns * 1.0)
    coords: dict[str, Any] = {
        "label": ("item", np.array(pixels["label"].tolist())),
        "group": ("item", np.where(pixels["polygon"], pixels["feature"], blocks)),
        "x": ("item", x),
        "y": ("item", y),
    }
    coords |= {dim: cube[dim].values for dim in ("band", "time") if dim in cube.coords}
    values = series_at(cube, rows, columns, padded, window)
    dims = ("item", "band", "time", "neighbour")[: values.ndim]
    return xr.DataArray(values, dims=dims, coords=coords).rename("samples")


def _gather(pieces: Iterable[pd.DataFrame], limit: int | None, width: int) -> pd.DataFrame:
    kept: list[pd.DataFrame] = []
    for piece in pieces:
        kept.append(piece)
        if limit:
            pixels = pd.concat(kept)
            keys = uniform((pixels["row"] * width + pixels["column"]).to_numpy(), 0)
            kept = [pixels.iloc[np.argsort(keys, kind="stable")].groupby("label").head(limit)]
    return pd.concat(kept).sort_values(["feature", "row", "column"])


def _pick(tile: Array, rows: Array, columns: Array, nodata: float) -> Array:
    series = np.empty((len(rows), *tile.shape[1::-1]), np.result_type(tile, np.float32))
    size = batch_size(4 * len(tile) * tile.shape[1])
    for start in range(0, len(rows), size):
        some = slice(start, start + size)
        series[some] = as_float(tile[:, :, rows[some], columns[some]], nodata).T
    return series


def series_at(
    cube: xr.DataArray,
    rows: Array,
    columns: Array,
    padded: da.Array | None = None,
    window: int | None = None,
) -> Array | da.Array:
    """Floats (item, band, time) at pixels of a `tiled` cube. Only their tiles are read."""
    tiles = cube.data if padded is None else padded
    pick, setting = (_pick, nodata_of(cube)) if window is None else (neighbourhoods, window)
    own = (*tiles.shape[1::-1], *([] if window is None else [window**2]))
    tops, lefts = (np.cumsum((0, *chunks)) for chunks in cube.data.chunks[2:])
    down, across = tops.searchsorted(rows, "right") - 1, lefts.searchsorted(columns, "right") - 1
    members = pd.DataFrame({"down": down, "across": across}).groupby(["down", "across"]).indices
    name, layer = f"samples-{uuid.uuid4().hex}", {}
    for n, ((i, j), items) in enumerate(members.items()):
        tile = TaskRef((tiles.name, 0, 0, int(i), int(j)))
        at = rows[items] - tops[i], columns[items] - lefts[j]
        key = (name, n, *[0] * len(own))
        layer[key] = Task(key, pick, tile, *at, setting)
    by_tile = da.Array(
        HighLevelGraph.from_collections(name, layer, [tiles]),
        name,
        (tuple(map(len, members.values())), *((size,) for size in own)),
        np.result_type(tiles.dtype, np.float32),
    )
    order = np.concatenate(list(members.values()))
    if by_tile.nbytes > memory_budget():
        return by_tile[np.argsort(order)]
    values = np.empty(by_tile.shape, by_tile.dtype)
    stream({"": by_tile}, lambda _, at, chunk: values.__setitem__(order[at[0]], chunk), "reading")
    return values
