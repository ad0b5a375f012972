"""From a cube to an unsupervised map."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from sklearn.pipeline import make_pipeline

from riemdask.engine.reduction import uniform
from riemdask.errors import require
from riemdask.features.base import Descriptor
from riemdask.features.covariance import Covariance
from riemdask.features.subspace import HeteroscedasticPCA
from riemdask.imagery.components import principal_components
from riemdask.imagery.polarimetry import Multilook, holds_matrices
from riemdask.imagery.predict import predict_map
from riemdask.imagery.samples import extract_samples
from riemdask.imagery.source import tiled
from riemdask.imagery.windows import Window
from riemdask.learn.kmeans import KMeans

_MOST_BANDS, _COMPONENTS = 16, 8


def cluster_map(
    cube: xr.DataArray,
    descriptor: Descriptor,
    kmeans: KMeans,
    window: int | None,
    components: int | None,
    max_pixels: int,
) -> xr.Dataset:
    """Fit k-means to about `max_pixels` random pixels, and label all pixels lazily.

    By default, the window is the least that gives three samples per band, and more than 16 bands
    are reduced to 8 principal components. A subspace takes all bands, and eight samples per rank.
    """
    dates, bands, height, width = tiled(cube).shape
    rank = descriptor.rank if isinstance(descriptor, HeteroscedasticPCA) else None
    if matrices := holds_matrices(cube):
        plain = isinstance(descriptor, Covariance) and descriptor.method == "oas"
        require(
            plain and not components, "These pixels are matrices: give no method or components."
        )
    if components or (bands > _MOST_BANDS and not rank):
        cube = principal_components(cube, bands := min(components or _COMPONENTS, bands))
    if window is None:
        wanted = 8 * rank if rank else 3 * bands
        side = max(3, int((wanted / dates) ** 0.5) + 1)
        window = 1 if dates >= wanted else side + (side % 2 == 0)
    share = max_pixels / (height * width)
    rows, columns = da.arange(height, chunks=1024), da.arange(width, chunks=1024)
    keys = da.blockwise(
        partial(_keys, kmeans.random_state),
        "yx",
        rows,
        "y",
        columns,
        "x",
        dtype=float,
        align_arrays=False,
    )
    coords = {k: v for k, v in tiled(cube).coords.items() if set(v.dims) <= {"y", "x"}}
    drawn = xr.DataArray(da.where(keys < share, 0, np.nan), coords, ("y", "x"))
    samples = extract_samples(cube, drawn, window=window)
    points = Multilook() if matrices else descriptor
    return predict_map(make_pipeline(Window(window), points, kmeans).fit(samples), cube)


def _keys(seed: int, rows: Any, columns: Any) -> Any:
    return uniform(rows[:, None] * 2**32 + columns, seed)
