"""The scale, offset and nodata that Sentinel-2 and Landsat products state beside their files."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from riemdask.errors import InputError
from riemdask.imagery.archives.bands import SENTINEL2, key_of
from riemdask.imagery.archives.layers import Layer, Scaling

type Texts = Callable[[str], str | None]

_NUMBER = r"(-?\d+\.?\d*(?:[Ee][-+]?\d+)?)"
_ESA_FILE = re.compile(r"T\d\d[A-Z]{3}_\d{8}T\d{6}_B")
_BASELINE = re.compile(r"S2[A-D]_MSIL(?:1C|2A)_\d{8}T\d{6}_N(\d\d)(\d\d)")
_LANDSAT = re.compile(r"L[COTE]0\d_(L[12])\w\w_\d{6}_\d{8}_\d{8}_(\d\d)_\w\w")
_LEVEL2 = {"SR": (2.75e-5, -0.2), "ST": (0.00341802, 149.0)}
"""USGS fixes these for all of Collection 2."""


def calibrated(layer: Layer, facts: Mapping[str, Any], texts: Texts) -> Layer:
    """A layer with what its product says of it. `facts` are the file's tags."""
    # Both products are counts. Floats were converted, and so are calibrated already.
    if layer.file.dtype.kind not in "iu":
        return layer
    path = PurePath(layer.file.name)
    if product := _LANDSAT.match(path.name):
        # Signed integers are reflectances that were made from the product, and named after it.
        unsigned = layer.file.dtype.kind == "u"
        scaling = _landsat(path, product, layer.band or "", texts) if unsigned else None
    elif layer.band is None or key_of(layer.band) in SENTINEL2:
        scaling = _sentinel2(path, key_of(layer.band or ""), facts, texts)
    else:
        scaling = None
    if scaling is None:
        return layer
    nodata = 0 if layer.nodata is None else layer.nodata
    return replace(layer, nodata=nodata, scaling=layer.scaling or scaling)


def by_baseline(facts: Mapping[str, Any], scale: float, offset: float | None) -> Scaling | None:
    """Sentinel-2's offset, by the processing baseline and the provider's flag among `facts`.

    `offset` is the one that is stated beside them, if any. None if there is no baseline or flag.
    """
    known = {name.rpartition(":")[2].lower(): str(value) for name, value in facts.items()}
    applied = known.get("boa_offset_applied", "").lower()
    if applied in ("true", "1"):
        return Scaling(scale, 0.0, "Sentinel-2 offset not applied: the provider has applied it")
    if not (baseline := re.fullmatch(r"N?(\d\d?)\.?(\d\d?)", known.get("processing_baseline", ""))):
        return None
    version = f"baseline {baseline[1]:0>2}.{baseline[2]:0<2}"
    if int(baseline[1]) < 4:
        return Scaling(scale, 0.0, f"Sentinel-2 offset not applied: {version} has none")
    if offset == 0 and not applied:
        return Scaling(scale, 0.0, f"Sentinel-2 offset not applied: stated as 0 for {version}")
    return Scaling(scale, offset or -1000 * scale, f"Sentinel-2 offset applied: {version}")


def _sentinel2(path: PurePath, band: str, facts: Mapping[str, Any], texts: Texts) -> Scaling | None:
    # The metadata of a SAFE folder lies up to five folders above its bands.
    places = (f / f"MTD_MSI{level}.xml" for f in path.parents[:5] for level in ("L2A", "L1C"))
    for place in places if band else ():
        if (text := texts(str(place))) is not None:
            counts = _number(text, r"<(?:L2A_)?(?:BOA_)?QUANTIFICATION_VALUE[^>]*>")
            if not counts:
                raise _damaged(place, "QUANTIFICATION_VALUE")
            shift = _number(text, rf"_ADD_OFFSET band_id=.{SENTINEL2.index(band)}.>")
            baseline = re.search(r"<PROCESSING_BASELINE>\s*([\d.]+)", text)
            stated = {"processing_baseline": baseline and baseline[1], **facts}
            offset = None if shift is None else shift / counts
            scaling = by_baseline(stated, 1 / counts, offset)
            return Scaling(1 / counts, offset or 0.0, place.name) if scaling is None else scaling
    named = _BASELINE.findall("/".join(path.parts[-6:]))
    stated = {"processing_baseline": ".".join(named[-1]) if named else None, **facts}
    scaling = by_baseline(stated, 1.0, None)
    if scaling is None and _ESA_FILE.search(path.name):
        return Scaling(reason="Sentinel-2 offset not applied: the baseline is unknown")
    return scaling


def _landsat(path: PurePath, product: re.Match[str], band: str, texts: Texts) -> Scaling | None:
    level, collection = product.groups()
    parts = re.fullmatch(r"(?:(S[RT])_)?B(\d+)", band, re.IGNORECASE)
    if not parts or (level == "L2" and collection != "02") or (level == "L1" and parts[1]):
        return None
    kind, number = (parts[1] or "SR").upper(), int(parts[2])
    places = [path.with_name(f"{product[0]}_MTL.{form}") for form in ("txt", "xml", "json")]
    place = next((place for place in places if texts(str(place)) is not None), None)
    if place is None:
        return Scaling(*_LEVEL2[kind], "Landsat Collection 2") if level == "L2" else Scaling()
    text, sun = texts(str(place)) or "", 1.0
    if level == "L2":
        # The same keys come again with the numbers of Level 1.
        text = text[max(text.find("LEVEL2_SURFACE_REFLECTANCE_PARAMETERS"), 0) :]
    else:
        sun = math.sin(math.radians(_number(text, r"SUN_ELEVATION\W+?") or 90))
    key = "TEMPERATURE_{}_BAND_ST_B" if kind == "ST" else "REFLECTANCE_{}_BAND_"
    scale, offset = (_number(text, rf"{key.format(term)}{number}\W+?") for term in ("MULT", "ADD"))
    if scale and offset is not None:
        return Scaling(scale / sun, offset / sun, "the MTL file")
    if level == "L1" and number in (6, 10, 11) and "REFLECTANCE_MULT" in text:
        return Scaling()  # A thermal band has no reflectance.
    raise _damaged(place, f"{key.format('MULT')}{number}")


def _number(text: str, before: str) -> float | None:
    match = re.search(rf"{before}\s*{_NUMBER}", text)
    return float(match[1]) if match else None


def _damaged(place: PurePath, key: str) -> InputError:
    return InputError(f"{place} does not state {key}. Fetch it again, or remove it.")
