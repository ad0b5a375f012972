"""Fewer bands for a cube that has many."""

import numpy as np
import xarray as xr

from riemdask.engine.block import Block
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
    cube = cube.where(cube != nodata_of(cube)).drop_attrs(deep=False)
    moments = Frame.of(cube, ("band",)).collect().reduce(_spectra, "components")
    require(moments.weight > 1, "The cube has no valid pixels. Check the masks and the nodata.")
    axes = np.linalg.eigh(moments.covariance)[1][:, : -n_components - 1 : -1]
    # An eigenvector's sign may turn with the rounding, and so with the tiles.
    axes = axes * np.sign(axes[abs(axes).argmax(axis=0), range(n_components)])
    centred = cube - xr.DataArray(moments.mean, dims="band")
    scores: xr.DataArray = xr.dot(centred, xr.DataArray(axes, dims=("band", "pc")), dim="band")
    names = [f"PC{n + 1}" for n in range(n_components)]
    return scores.rename(pc="band").assign_coords(band=names).transpose(*cube.dims)


def _spectra(block: Block) -> Moments:
    spectra = block.values[np.isfinite(block.values).all(axis=1)]
    return Moments.of(spectra, np.ones(len(spectra)))
