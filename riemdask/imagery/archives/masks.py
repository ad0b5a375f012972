"""Which values of a mask mean a usable pixel."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from riemdask.arrays import Array
from riemdask.imagery.archives.layers import Layer


@dataclass(frozen=True)
class Rule:
    """A pixel is usable if its value is among `clear`; or, with `bits`, if it has none of them."""

    kind: str
    clear: tuple[int, ...] = (0,)
    bits: tuple[int, ...] = ()

    def hides(self, codes: Array) -> Array:
        if self.bits:
            flags = np.nan_to_num(codes, nan=-1).astype(np.int32)
            hidden: Array = flags & sum(1 << bit for bit in self.bits) != 0
            return hidden
        return np.isin(codes, self.clear, invert=True, kind="sort")


_SCL = Rule("SCL", (4, 5, 6, 7))
_QA_PIXEL = Rule("QA_PIXEL", bits=(0, 1, 2, 3, 4, 5))
_RELIABILITY = Rule("MODIS reliability", (0, 1))
_CMASK = Rule("CMASK", (127,))
_OTHER = Rule("mask")
_RULES = {
    "scl": _SCL,
    "qa_pixel": _QA_PIXEL,
    # These are HLS's flags of cloud, adjacency, shadow and snow. Of the older class codes, they
    # pass just 0 (land) and 1 (water), so one rule serves both.
    "c?fmask4?": Rule("Fmask", bits=(1, 2, 3, 4)),
    "pixel_qa": Rule("pixel_qa", bits=(0, 3, 4, 5)),
    "qa60": Rule("QA60", bits=(10, 11)),
    "(pixel_)?reliability": _RELIABILITY,
    "cmask": _CMASK,
    "mask_valid_pixels": Rule("PolSARpro", (1,)),
    "clm": Rule("CLM"),
}
_PYTHON_FMASK = Rule("Fmask counted from 1", (1, 5))
# sits calls the mask of every collection CLOUD.
_SITS = {"SENTINEL-2": _SCL, "LANDSAT": _QA_PIXEL, "TERRA_MODIS": _RELIABILITY, "CBERS": _CMASK}


def rule_of(mask: Layer, clear: Sequence[int] | None = None) -> Rule:
    """The rule of the mask's kind, unless the caller states the `clear` values."""
    if clear is not None:
        return Rule("stated by the user", tuple(clear))
    band, name = (mask.band or "").lower(), PurePath(mask.file.name).name
    if band == "fmask" and mask.nodata == 0:
        return _PYTHON_FMASK
    if mask.band == "CLOUD":
        return next((rule for start, rule in _SITS.items() if name.startswith(start)), _OTHER)
    return rule_named(band) or _OTHER


def rule_named(band: str) -> Rule | None:
    """The rule of a mask whose name tells its codes."""
    return next((rule for kind, rule in _RULES.items() if re.fullmatch(kind, band.lower())), None)


def preference(mask: Layer) -> tuple[int, float]:
    """A sort key for the masks of one scene: the best known kind, then the finest."""
    kinds, rule = [*_RULES.values()], rule_of(mask)
    rank = kinds.index(rule) if rule in kinds else len(kinds)
    return rank, abs(mask.file.grid.transform.determinant)
