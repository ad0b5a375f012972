"""Let each pixel's neighbours share in its class."""

import math

import dask.array as da
import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

from riemdask.arrays import Array
from riemdask.errors import require
from riemdask.imagery.maps import map_layers, with_provenance

MAX_SIGMA = 30


def check_sigma(sigma: float) -> None:
    """Raise unless `smooth_map` takes this width."""
    require(0 < sigma <= MAX_SIGMA, f"Smooth over more than 0 and up to {MAX_SIGMA} pixels.")


def smooth_map(result: xr.Dataset, sigma: float = 1.0) -> xr.Dataset:
    """Average each class's probability over the neighbours, and take the labels from that.

    It is lazy, and tiles leave no seam. A pixel with no label gets none, and counts for nothing.

    Parameters
    ----------
    result
        From ``predict_map(..., probabilities=True)``.
    sigma
        The standard deviation of the Gaussian weights, in pixels. They end at three times that.
    """
    check_sigma(sigma)
    result = map_layers(result)
    require(
        "probability" in result,
        "Smoothing needs probabilities. Use predict_map(..., probabilities=True).",
    )
    values, label, radius = result["probability"].data, result["label"], math.ceil(3 * sigma)
    depth = {axis: min(radius, values.shape[axis]) for axis in (1, 2)}
    smooth = da.map_overlap(
        _averaged, values, depth=depth, boundary=np.nan, meta=values, sigma=sigma, radius=radius
    ).rechunk(values.chunks)
    codes = smooth.map_blocks(_likeliest, label.attrs["nodata"], drop_axis=0, dtype=label.dtype)
    confidence = smooth.map_blocks(np.max, 0, drop_axis=0, dtype=smooth.dtype)
    layers = {"probability": smooth, "label": codes, "confidence": confidence}
    result = result.assign({name: result[name].copy(data=data) for name, data in layers.items()})
    return with_provenance(result, smoothing={"sigma": sigma})


def _averaged(tile: Array, sigma: float, radius: int) -> Array:
    valid = ~np.isnan(tile)
    sums = gaussian_filter(
        np.where(valid, tile, 0), sigma, radius=radius, axes=(1, 2), mode="constant"
    )
    averages: Array = sums / np.where(valid[0], sums.sum(axis=0), np.nan)
    return averages


def _likeliest(tile: Array, nodata: int) -> Array:
    return np.where(np.isnan(tile[0]), nodata, tile.argmax(axis=0)).astype(
        np.min_scalar_type(nodata)
    )
