"""A record of what was read and decided, for the attributes of a cube."""

import math
import os
from collections.abc import Iterable, Sequence
from typing import Any

from odc.geo.geobox import GeoBox
from toolz import groupby

from riemdask.errors import InputError
from riemdask.imagery.archives.layers import File, Scaling
from riemdask.imagery.archives.request import Request
from riemdask.imagery.archives.selection import Scene
from riemdask.imagery.grid import describe


def of_scenes(
    scenes: Sequence[Scene], names: Sequence[Any], grid: GeoBox, resampling: Sequence[str]
) -> dict[str, Any]:
    """Bands and dates that were treated alike are listed together."""
    layers = [(names[n], x) for scene in scenes for n, x in scene.layers.items()]
    alike = groupby(lambda pair: (pair[1].scaling, _number(pair[1].nodata)), layers)
    masks = groupby(lambda scene: (scene.mask.band, scene.rule), (x for x in scenes if x.mask))
    files = [layer.file for _, layer in layers] + [x.mask.file for x in scenes if x.mask]
    return {
        "sources": _sources(files),
        "grid": describe(grid),
        "resampling": list(resampling),
        "scaling": [
            _scaling(*key)
            | {
                "bands": list(dict.fromkeys(name for name, _ in pairs)),
                "dates": sorted({str(layer.day) for _, layer in pairs if layer.day}),
            }
            for key, pairs in alike.items()
        ],
        "masks": [
            {"layer": band, "kind": rule.kind}
            | ({"hidden_bits": list(rule.bits)} if rule.bits else {"clear": list(rule.clear)})
            for band, rule in masks
        ],
    }


def of_store(file: File, scaling: Scaling, nodata: float) -> dict[str, Any]:
    """For a store that is read as it lies."""
    return {
        "sources": _sources([file]),
        "grid": describe(file.grid),
        "resampling": [],
        "scaling": [_scaling(scaling, _number(nodata))],
        "masks": [],
    }


def check_not_twice(earlier: dict[str, Any], name: str, request: Request) -> None:
    """Refuse the scale or offset of a cube that was stored with one applied."""
    for option, neutral in ("scale", 1), ("offset", 0):
        applied = [x[option] for x in earlier.get("scaling", ()) if x[option] != neutral]
        if applied and getattr(request, option) not in (None, neutral):
            raise InputError(
                f"{name} was stored with the {option} {applied[0]:g} applied. "
                f"Leave {option}= (--{option}) out, or it would apply twice."
            )
    for record in earlier.get("earlier", ()):
        check_not_twice(record, name, request)


def _sources(files: Iterable[File]) -> list[str]:
    """The files' names from the folder that they share: no credentials, and no home folders."""
    names = list(dict.fromkeys(file.name.rstrip("/") for file in files))
    shared = os.path.commonprefix(names).rfind("/") + 1  # noqa: RUF071
    return [name[shared:] for name in names]


def _scaling(scaling: Scaling, nodata: float | None) -> dict[str, Any]:
    scale, offset = float(scaling.scale), float(scaling.offset)
    return {"scale": scale, "offset": offset, "reason": scaling.reason, "nodata": nodata}


def _number(nodata: float | None) -> float | None:
    return float(nodata) if nodata is not None and math.isfinite(nodata) else None
