"""From a cube to a store, and from a cube and a model file to a map."""

import hashlib
from importlib.metadata import version
from pathlib import Path

import xarray as xr

from riemdask.imagery.maps import TIFFS, MapTally, check_map_name, with_provenance, write_map
from riemdask.imagery.parcel_maps import predict_parcels, tally_of, write_parcels
from riemdask.imagery.predict import predict_map
from riemdask.imagery.smoothing import check_sigma, smooth_map
from riemdask.imagery.source import paths_of
from riemdask.imagery.stores import write_cube
from riemdask.jobs.settings import Mapping
from riemdask.storage.locations import open_file, redacted
from riemdask.storage.models import load_model
from riemdask.storage.outputs import PICTURES, check_distinct, check_outputs, check_suffix
from riemdask.storage.stamps import digest, stamp


def identity(cube: xr.DataArray, reading: dict[str, object]) -> str:
    """Changes with the cube's files, the options it was opened with, or riemdask's version."""
    areas = [path for path in map(reading.get, ("aoi", "like")) if isinstance(path, str)]
    files = stamp([*paths_of(cube), *areas])
    return digest(version("riemdask"), files, reading, cube.attrs["provenance"])


def ingest(cube: xr.DataArray, source: str, output: str, overwrite: bool) -> str:
    """Store the cube, whose `identity` is `source`, and say what was written."""
    check_distinct([output], paths_of(cube))
    write_cube(cube, output, overwrite=overwrite, resume=source)
    dates, count, height, width = cube.shape
    return f"Wrote {redacted(output)}: {dates} dates, {count} bands, {width} × {height} pixels."


def check_mapping(output: str, settings: Mapping) -> None:
    """Raise if a name or a setting is wrong."""
    check_map_name(output)
    for kind, path in settings.extras.items():
        check_suffix(path, PICTURES if kind == "picture" else TIFFS)
    check_distinct([output, *settings.extras.values()], [settings.zones])
    if settings.smooth:
        check_sigma(settings.smooth)


def make_map(
    cube: xr.DataArray, source: str, model: str, output: str, settings: Mapping, overwrite: bool
) -> str:
    """Classify, smooth and write, resuming if it can. Says what was written."""
    check_distinct([output, *settings.extras.values()], [model, *paths_of(cube)])
    check_outputs(settings.extras.values(), overwrite)
    with open_file(model) as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    wanted = bool(settings.smooth or settings.probabilities)
    result = predict_map(load_model(model), cube, zones=settings.zones, probabilities=wanted)
    if settings.smooth:
        result = smooth_map(result, settings.smooth)
    if not settings.probabilities:
        result = result.drop_vars(["probability", "class"], errors="ignore")
    tally = write_map(
        with_provenance(result, model_file={"name": _name(model), "sha256": checksum}),
        output,
        probabilities=settings.probabilities,
        flags=settings.flags,
        overwrite=overwrite,
        resume=digest(
            source, checksum, settings.smooth, settings.zones and stamp([settings.zones])
        ),
    )
    if settings.picture:
        from riemdask.plot.maps import plot_map, save_figure  # Matplotlib is slow to load.

        save_figure(plot_map(output), settings.picture, overwrite)
    legend = ", ".join(f"{code} = {name!r}" for code, name in enumerate(result["label"].classes))
    return f"{map_report(tally, output)}\nPixel value = class: {legend}."


def map_report(tally: MapTally, output: str) -> str:
    """What was written, and which pixels to distrust."""
    labelled = tally.good
    lines = [f"Wrote {redacted(output)}: {labelled:,} of {tally.total:,} pixels have a label."]
    if tally.unfamiliar:
        lines.append(
            f"{tally.unfamiliar / labelled:.1%} of them are unlike the training data "
            "(about 1% is usual)."
        )
    if tally.unfamiliar > labelled / 4:
        lines.append(
            "Distrust this map: check that the scenes are masked and scaled as in training "
            "(--masks, --scale), and that the labels cover this region and year."
        )
    if tally.bad:
        lines.append(f"Without a label: {tally.causes()}.")
    return "\n".join(lines)


def classify_parcels(
    cube: xr.DataArray, model: str, parcels: str, layer: str | None, output: str, overwrite: bool
) -> str:
    """Give each parcel a class, and say what was written."""
    result = predict_parcels(load_model(model), cube, parcels, layer=layer)
    write_parcels(result, output, overwrite=overwrite)
    tally = tally_of(result)
    lines = [f"Wrote {redacted(output)}: {tally.good:,} of {tally.total:,} parcels have a class."]
    if tally.bad:
        lines.append(f"Without a class: {tally.causes()}.")
    return "\n".join(lines)


def _name(location: str) -> str:
    return Path(redacted(location)).name
