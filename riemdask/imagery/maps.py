"""Write a map as Cloud Optimized GeoTIFFs or as zarr."""

import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import xarray as xr

from riemdask.arrays import Array
from riemdask.engine.execution import Window
from riemdask.engine.tiles import Place, Tiling
from riemdask.errors import InputError
from riemdask.imagery.cogs import BLOCK, Cog, Sink
from riemdask.imagery.grid import grid_coords, grid_of
from riemdask.imagery.stores import create_store
from riemdask.status import Status, Tally
from riemdask.storage.atomic import abandon, staged
from riemdask.storage.journal import open_journal
from riemdask.storage.locations import Location, is_zarr
from riemdask.storage.outputs import check_suffix
from riemdask.storage.stamps import digest

FORMAT = 1

TIFFS = (".tif", ".tiff")

_NEEDED = ("label", "confidence", "status")
_LAYERS = (*_NEEDED, "unfamiliar", "probability")


@dataclass(frozen=True)
class MapTally(Tally):
    """The number of pixels with each status, and of those that are `unfamiliar`."""

    unfamiliar: int = 0


def check_map_name(path: Location) -> None:
    """Raise unless the name says which format to write."""
    if not is_zarr(path):
        check_suffix(path, (*TIFFS, ".zarr"))


def map_layers(result: xr.Dataset) -> xr.Dataset:
    """The layers of `predict_map`, checked, lazy, and in the same tiles."""
    if not isinstance(result, xr.Dataset) or not set(_NEEDED) <= set(result.data_vars):
        raise InputError(f"Expected the Dataset of predict_map, with {', '.join(_NEEDED)}.")
    result = result[[name for name in _LAYERS if name in result]].transpose(..., "y", "x")
    label = result["label"]
    if label.dtype.kind != "u" or not {"classes", "nodata"} <= label.attrs.keys():
        raise InputError(
            "The layer 'label' has lost its integer codes or its attributes. To mask a map, use "
            "label.where(keep, label.nodata)."
        )
    # With a token, xarray need not hash the values of layers that are in memory.
    tiles = dict.fromkeys(result.dims, -1) | dict(label.chunksizes)
    return result.chunk(tiles, token=uuid.uuid4().hex)


def with_provenance(result: xr.Dataset, **facts: object) -> xr.Dataset:
    """The map with more entries in the JSON text of its attribute `provenance`."""
    known = json.loads(result.attrs.get("provenance", "{}"))
    return result.assign_attrs(provenance=json.dumps(known | facts, default=str))


def write_map(
    result: xr.Dataset,
    path: Location,
    *,
    probabilities: Location | None = None,
    flags: Location | None = None,
    overwrite: bool = False,
    resume: str | None = None,
    zarr_format: Literal[2, 3] = 3,
) -> MapTally:
    """Compute the result of `predict_map` tile by tile, and write it whole or not at all.

    This process does the writing, so workers need no shared disk. A map with no label at all, or
    with most pixels in another unit than the training data, raises and is not written.

    Parameters
    ----------
    path
        ``.tif`` gives a COG with overviews: the labels in band 1, with a colour table and the class
        names, and the confidence in percent in band 2. ``.zarr`` holds all layers.
    probabilities, flags
        Further COGs from the same pass: one with a band per class, in percent; one with the bands
        `status` and `unfamiliar`.
    resume
        Keep finished tiles if the work fails or is killed, and use them in the next call with the
        same text. It must change whenever the model or the cube does.
    zarr_format
        2 for readers with a GDAL older than 3.12.
    """
    check_map_name(path)
    result = map_layers(result).assign_attrs(riemdask_map_format=FORMAT)
    if probabilities and "probability" not in result:
        raise InputError("The map has no probabilities. Use predict_map(..., probabilities=True).")
    asked = (probabilities, ["probability"]), (flags, ["status", "unfamiliar"])
    others = [(target, Cog.of(result, *layers)) for target, layers in asked if target]
    for target, _ in others:
        check_suffix(target, TIFFS)
    if not (is_zarr(path) or probabilities):
        result = result.drop_vars("probability", errors="ignore")
    tiling = Tiling({str(name): layer.data for name, layer in result.data_vars.items()})
    key = resume and digest(resume, tiling.chunks, list(tiling.arrays))
    counts = np.zeros(len(Status) + 1, np.int64)

    # The map is the last to appear, and none does before all are complete.
    with ExitStack() as outputs:
        draft = outputs.enter_context(staged(path, overwrite=overwrite, resume=key))
        writers = [
            _zarr(result, draft, zarr_format)
            if is_zarr(path)
            else Cog.of(result, "label", "confidence").writer(draft),
            *(c.writer(outputs.enter_context(staged(to, overwrite=overwrite))) for to, c in others),
        ]
        with ExitStack() as files:
            sinks = [files.enter_context(writer) for writer in writers]

            def write(window: Window, tile: Mapping[str, Array]) -> None:
                for sink in sinks:
                    sink(window, tile)
                counts[:-1] += Tally.of(tile["status"]).counts
                counts[-1] += np.count_nonzero(tile.get("unfamiliar", 0) == 1)

            _compute(tiling, write, draft.with_name("tiles.sqlite") if key else None)
            tally = MapTally(counts[:-1], unfamiliar=int(counts[-1]))
            if tally.is_hopeless:
                abandon(draft)
                scaled = tally.counts[Status.WRONG_SCALE] > 0
                raise InputError(
                    f"No map is written, as {tally.bad:,} of {tally.total:,} pixels have no label: "
                    f"{tally.causes()}."
                    + (" For counts, give scale= (--scale), such as 0.0001." if scaled else "")
                )
    return tally


def _compute(tiling: Tiling, write: Sink, kept: Path | None) -> None:
    if kept is None:
        tiling.stream(lambda _, window, tile: write(window, tile), "mapping")
        return
    with open_journal(kept) as journal:
        windows = tiling.windows()
        for place, tile in journal.tiles():
            write(windows[place], tile)

        def receive(place: Place, window: Window, tile: dict[str, Array]) -> None:
            journal.add(place, tile)
            write(window, tile)

        tiling.stream(receive, "mapping", journal.places())


@contextmanager
def _zarr(result: xr.Dataset, path: Path, zarr_format: int) -> Iterator[Sink]:
    layout = result.copy()
    if (grid := grid_of(result["label"])).crs:
        layout = layout.assign_coords(spatial_ref=grid_coords(grid)["spatial_ref"])
    for layer in layout.data_vars.values():
        layer.encoding = {"chunks": tuple(min(size, BLOCK) for size in layer.shape)}
        if layer.dtype.kind == "f":
            layer.attrs["nodata"] = np.nan
        if grid.crs:
            layer.attrs["_CRS"] = {"wkt": grid.crs.wkt}  # Where GDAL looks for it.
    group = create_store(layout, str(path), zarr_format)
    stored = {name: group[name] for name in result.data_vars}

    def write(window: Window, tile: Mapping[str, Array]) -> None:
        for name, values in tile.items():
            stored[name][..., *window] = values

    yield write
