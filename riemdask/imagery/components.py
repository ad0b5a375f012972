"""Fewer bands for a cube that has many."""

from functools import partial

import numpy as np
import xarray as xr

from riemdask.arrays import Array
from riemdask.engine.block import Block, as_float
from riemdask.engine.frame import Frame, nodata_of
from riemdask.errors import require
from riemdask.geometry.moments import Moments
from riemdask.imagery.source import tiled


def principal_components(cube: xr.DataArray, n_components: int = 8) -> xr.DataArray:
    """A lazy cube (time, band, y, x) whose bands are the leading principal components of `cube`.

    One pass, made at once, finds the mean spectrum and the covariance of the bands, over all dates
    and all pixels that lack no band. Other pixels get NaN. The components are this cube's own: a
    model that is fitted on them does not apply to those of another cube.
    """
    cube = tiled(cube)
    require(cube.dtype.kind != "c", "Principal components need real values. Choose fewer bands.")
    require(
        n_components in range(1, cube.sizes["band"] + 1),
        f"The cube has {cube.sizes['band']} bands. Ask for 1 to that many components.",
    )
    nodata = nodata_of(cube)
    moments = Frame.of(cube, ("band",)).collect().reduce(partial(_spectra, nodata), "components")
    require(moments.weight > 1, "The cube has no valid pixels. Check the masks and the nodata.")
    axes = np.linalg.eigh(moments.covariance)[1][:, : -n_components - 1 : -1]
    # An eigenvector's sign may turn with the rounding, and so with the tiles.
    axes = axes * np.sign(axes[abs(axes).argmax(axis=0), range(n_components)])
    chunks = list(cube.data.chunks)
    chunks[1] = (n_components,)
    scores = cube.data.map_blocks(_scores, nodata, moments.mean, axes, chunks=chunks, dtype=float)
    coords = {name: coord for name, coord in cube.coords.items() if "band" not in coord.dims}
    names = [f"PC{n + 1}" for n in range(n_components)]
    return xr.DataArray(scores, coords | {"band": names}, cube.dims)


def _spectra(nodata: float, block: Block) -> Moments:
    spectra = as_float(block.values, nodata)
    valid = np.isfinite(spectra).all(axis=1)
    return Moments.of(spectra if valid.all() else spectra[valid], np.ones(valid.sum()))


def _scores(tile: Array, nodata: float, mean: Array, axes: Array) -> Array:
    centred = as_float(tile, nodata).reshape(*tile.shape[:2], -1) - mean[:, None]
    scores: Array = axes.T @ centred
    return scores.reshape(len(tile), -1, *tile.shape[2:])
