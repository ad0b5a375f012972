"""What bands are called, and what kind of values they hold."""

import re
from functools import cache

from riemdask.errors import InputError

SENTINEL2 = ("b1", "b2", "b3", "b4", "b5", "b6", "b7", "b8", "b8a", "b9", "b10", "b11", "b12")
"""In the order of ESA's metadata."""

MASKS = (
    r"SCL|Fmask4?|cfmask|QA_PIXEL|pixel_qa|QA60|(?:pixel_)?reliability|CMASK|CLM|mask_valid_pixels"
    r"|(?:(?:cloud[-_]?)?masks?|clouds?)(?![-_ ]?(?:free|masked))"
)
"""The masks that apply by themselves."""

_QUALITY = (
    r"(?:SR_|ST_)?QA(?:_RADSAT|_AEROSOL|(?!_PIXEL))|BQA|(?:SR_)?CLOUD_QA|(?:radsat|aerosol)_qa|sr_aerosol"
    r"|(?:VI_)?Quality|(?:sur_refl_)?(?:qc|state)_\d+m|MSK_\w+|PROVENANCE|LULC|land_?cover"
)
_EXTRAS = (
    r"AOT|WVP|[SV][AZ]A|ST_B\d+|ST_(?:ATRAN|CDIST|DRAD|EMIS|EMSD|TRAD|URAD)|(?:SR_)?ATMOS_OPACITY"
    r"|cloud_?prob(?:ability)?|B6_VCID_\d|CLEAROB|TOTALOB|DATASOURCE|(?:composite_)?day_of_(?:the_)?year"
    r"|(?:view|sun)_zenith_angle|relative_azimuth_angle|sur_refl_(?:[sv]zen|raz)"
    r"|TCI|PVI|visual|preview|thumb(?:nail)?|quick_?look|browse"
)
_NUMBERED = r"(?:SR_|TOA_|sur_refl_)?(?:B|BAND_?)0*(\d{1,3}A?)"
_SPECTRAL = (
    rf"{_NUMBERED}|coastal|blue|green|red(?:_?edge\d?)?|nir(?:0[89])?|swir(?:16|22|[12])?|MIR"
    r"|NDVI|EVI2?|NDWI|MNDWI|NDMI|NBR2?|M?SAVI|VV|VH|HH|HV"
)
ELEMENT = r"([CT])([1-4])([1-4])(?:_(real|imag))?"
"""An element of a polarimetric matrix."""

KNOWN = f"{_QUALITY}|{_EXTRAS}|{MASKS}|{_SPECTRAL}|{ELEMENT}"

_VISIBLE = {"b2": "blue", "b3": "green", "b4": "red"}
_COMMON = {
    "TM": {"b1": "blue", "b2": "green", "b3": "red", "b4": "nir", "b5": "swir1", "b7": "swir2"},
    "OLI": {"b1": "coastal", **_VISIBLE, "b5": "nir", "b6": "swir1", "b7": "swir2"},
    "MSI": {"b1": "coastal", **_VISIBLE, "b8": "nir", "b11": "swir1", "b12": "swir2"},
    # HLS adjusts the narrow band to Landsat's.
    "HLS-MSI": {"b1": "coastal", **_VISIBLE, "b8a": "nir", "b11": "swir1", "b12": "swir2"},
}
_SYNONYMS = {"swir16": "swir1", "swir22": "swir2"}


def _is(kinds: str, band: str | None) -> bool:
    return bool(band and re.fullmatch(kinds, band.strip(), re.IGNORECASE))


def is_known(band: str | None) -> bool:
    return _is(KNOWN, band)


def is_mask(band: str | None) -> bool:
    return _is(MASKS, band)


def is_class(band: str | None) -> bool:
    """Whether the values are codes, which may be neither scaled nor interpolated."""
    return _is(f"{MASKS}|{_QUALITY}", band)


def is_extra(band: str | None, sensor: str | None = None) -> bool:
    """Whether a product holds the layer besides its reflectances, as angles or a preview."""
    if sensor in ("TM", "OLI") and is_numbered(band):
        return not common_name(band, sensor)
    return _is(f"{_QUALITY}|{_EXTRAS}", band)


@cache
def key_of(band: str) -> str:
    """What all spellings of a band share: B04, b4, SR_B4 and BAND4 give b4."""
    band = band.partition(", central wavelength")[0].strip().casefold()
    numbered = re.fullmatch(_NUMBERED, band, re.IGNORECASE)
    return f"b{numbered[1]}" if numbered else _SYNONYMS.get(band, band)


def common_name(band: str | None, sensor: str | None) -> str | None:
    """Such as red, for a numbered band of a known sensor."""
    return _COMMON.get(sensor or "", {}).get(key_of(band or ""))


def natural_order(band: str) -> list[str]:
    """A sort key that puts B8A between B8 and B9."""
    return [part.zfill(4) if part.isdigit() else part for part in re.split(r"(\d+)", key_of(band))]


def is_numbered(band: str | None) -> bool:
    return _is(_NUMBERED, band)


def lacking(owner: str, missing: list[str], present: list[str]) -> InputError:
    """The error for bands that are not there."""
    return InputError(
        f"{owner} lacks {', '.join(missing)}; it has {', '.join(dict.fromkeys(present))}. "
        "Supply what is missing, or choose bands that all scenes have with bands= (--bands)."
    )
