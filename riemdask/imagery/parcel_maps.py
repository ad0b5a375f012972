"""A class for each parcel, beside the user's own columns."""

import itertools
from contextlib import suppress
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import pyogrio.errors
import xarray as xr

from riemdask.arrays import Array
from riemdask.errors import InputError
from riemdask.imagery.parcels import means_by_batch, read_parcels, shapes_inside
from riemdask.imagery.predict import predict_map
from riemdask.imagery.source import DIMS, tiled
from riemdask.imagery.vectors import Features, title_of
from riemdask.imagery.windows import Window
from riemdask.learn.align import Align
from riemdask.learn.pipelines import steps_of
from riemdask.status import Status, Tally
from riemdask.storage.atomic import check_writable, staged
from riemdask.storage.locations import Location
from riemdask.storage.outputs import check_suffix
from riemdask.storage.tables import is_parquet

COLUMNS = ("predicted", "confidence", "status", "pixels")


def predict_parcels(
    model: Any, cube: xr.DataArray, parcels: Features, *, layer: str | None = None
) -> geopandas.GeoDataFrame:
    """Classify the mean series of each parcel, as `parcel_means` gives it.

    The model is checked against the cube as in `predict_map`. It does best if it was trained on
    parcel means. If no parcel gets a class, or most are in another unit, it raises.

    Returns
    -------
    The parcels as they were read, with four more columns: `predicted` (missing where there is no
    class), its `confidence`, the `status` that says why there is none, and the number of `pixels`.
    If one of these names is taken, all four end in ``_2``, or ``_3``, and so on.
    """
    steps = list(steps_of(model))
    if any(isinstance(step, Window) for step in steps):
        raise InputError("A parcel's mean has no neighbours. Train the model without a window.")
    if not (aligns := any(isinstance(step, Align) for step in steps)):
        predict_map(model, cube)  # It is lazy: this only refuses a cube that does not suit.
    cube, features = tiled(cube), read_parcels(parcels, None, layer)
    shapes = shapes_inside(features, cube, title_of(parcels))

    codes, confidence = np.full(len(features), -1), np.full(len(features), np.nan, np.float32)
    status, pixels = np.full(len(features), Status.NO_DATA, np.int16), np.zeros_like(codes)
    for rows, means, counts in means_by_batch(cube, shapes, whole=aligns):
        result = predict_map(model, _as_pixels(means, cube))
        layers = result[["label", "confidence", "status"]].compute().isel(y=0)
        status[rows], confidence[rows] = layers["status"], layers["confidence"]
        codes[rows], pixels[rows] = layers["label"], counts
    tally = Tally.of(status)
    if tally.is_hopeless:
        raise InputError(
            f"{tally.bad:,} of {tally.total:,} parcels get no class: {tally.causes()}."
        )
    classes = pd.array(result["label"].attrs["classes"])
    predicted = classes.take(np.where(status == Status.OK, codes, -1), allow_fill=True)
    columns = predicted, confidence, status, pixels
    return features.assign(**dict(zip(_unused(COLUMNS, features), columns, strict=True)))


def tally_of(parcels: geopandas.GeoDataFrame) -> Tally:
    """The number of parcels with each status, in the result of `predict_parcels`."""
    return Tally.of(parcels.iloc[:, COLUMNS.index("status") - len(COLUMNS)].to_numpy())


def _as_pixels(means: Array, cube: xr.DataArray) -> xr.DataArray:
    """Means as an image of one row, so that they pass the same checks and steps as a map."""
    coords = {dim: cube[dim].values for dim in ("time", "band") if dim in cube.coords}
    return xr.DataArray(means.T[:, :, None], dims=DIMS, coords=coords)


def _unused(names: tuple[str, ...], features: pd.DataFrame) -> list[str]:
    taken = {str(column).casefold() for column in features}  # A GeoPackage ignores case.
    endings = itertools.chain([""], (f"_{n}" for n in itertools.count(2)))
    candidates = ([name + ending for name in names] for ending in endings)
    return next(filter(taken.isdisjoint, candidates))


def check_parcels_output(path: Location, overwrite: bool) -> None:
    """Raise unless parcels can be written there, and nothing else would be lost."""
    if not is_parquet(path):
        check_suffix(path, (".gpkg", ".parquet"))
    check_writable(path, overwrite)
    if not is_parquet(path) and Path(path).is_file():
        with suppress(pyogrio.errors.DataSourceError):
            if len(layers := pyogrio.list_layers(path)) > 1:
                raise InputError(
                    f"{path} has the layers {', '.join(layers[:, 0])}, which would all be "
                    "replaced. Choose another name."
                )


def write_parcels(
    parcels: geopandas.GeoDataFrame, path: Location, *, overwrite: bool = False
) -> None:
    """Write a GeoPackage (``.gpkg``) or GeoParquet (``.parquet``), whole or not at all."""
    check_parcels_output(path, overwrite)
    parcels = parcels.reset_index(
        drop=not any(parcels.index.names) or parcels.index.name in parcels
    )
    with staged(path, overwrite=overwrite) as draft:
        if is_parquet(path):
            parcels.to_parquet(draft, index=False)
            return
        # GDAL takes a column `fid` for the table's key, and files that were merged repeat theirs.
        fid = parcels.rename(columns=lambda name: str(name).casefold()).get("fid")
        is_key = fid is not None and fid.dtype.kind == "i" and fid.is_unique and not fid.hasnans
        options = {"FID": "fid" if is_key else _unused(("fid",), parcels)[0]}
        options["GEOMETRY_NAME"] = _unused(("geom",), parcels)[0]
        try:
            parcels.to_file(draft, driver="GPKG", use_arrow=True, layer_options=options)
        except (pyogrio.errors.DataLayerError, pyogrio.errors.DataSourceError) as error:
            raise InputError(
                f"A GeoPackage cannot hold these parcels ({error}). Write a .parquet file."
            ) from None
