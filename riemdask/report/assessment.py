"""An accuracy assessment as text, as CSV and as a page that needs no other file."""

import base64
import io
import json
import math
import re
import textwrap
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd
from matplotlib.image import imsave

from riemdask.errors import InputError
from riemdask.imagery.assessment import Assessment
from riemdask.imagery.cogs import class_colours
from riemdask.storage.atomic import Location, check_writable, redacted, staged
from riemdask.storage.tables import csv_bytes


def format_assessment(assessment: Assessment) -> str:
    """The confusion matrix, the estimates and what limits them, for a terminal."""
    names = [re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(name)) for name in assessment.classes.index]
    numbers = range(1, len(names) + 1)
    rows = [f"{n:>{len(str(len(names)))}} {name}" for n, name in zip(numbers, names, strict=True)]
    confusion = assessment.confusion.map("{:,}".format).set_axis(numbers, axis=1)
    return "\n\n".join(
        [
            "Reference pixels, with the map's classes down and the reference's across:",
            confusion.set_axis(rows).to_string(),
            f"Estimates weighted by mapped area, with {_level(assessment)} confidence intervals:",
            _estimates(assessment).set_axis(rows).to_string(),
            f"Overall accuracy: {_overall(assessment)}",
            *(textwrap.fill(f"Note: {note}", 100) for note in assessment.notes),
        ]
    )


def check_assessment_outputs(paths: Sequence[Location], overwrite: bool) -> None:
    """Raise unless each name says which format to write, and may be written."""
    for path in paths:
        if Path(path).suffix.lower() not in _FORMATS:
            raise InputError(
                f"Cannot tell the format of {redacted(path)}. End it in .html or .csv."
            )
        check_writable(path, overwrite)


def write_assessment(assessment: Assessment, *paths: Location, overwrite: bool = False) -> None:
    """Write a page (``.html``) or a table with a row per class (``.csv``) to each path.

    No file appears until all are complete.
    """
    check_assessment_outputs(paths, overwrite)
    with ExitStack() as stack:
        for path in dict.fromkeys(paths):
            draft = stack.enter_context(staged(path, overwrite=overwrite))
            draft.write_bytes(_FORMATS[draft.suffix.lower()](assessment))


def _level(assessment: Assessment) -> str:
    return f"{100 * assessment.level:g}%"


def _overall(assessment: Assessment) -> str:
    value, _, low, high = assessment.overall
    return _interval(value, low, high, ".3f")


def _interval(value: float, low: float, high: float, style: str) -> str:
    return "-" if math.isnan(value) else f"{value:{style}} ({low:{style}} to {high:{style}})"


def _estimates(assessment: Assessment) -> pd.DataFrame:
    table, unit = assessment.classes, assessment.area_unit
    digits = (
        0 if unit == "pixels" else max(0, 4 - math.ceil(math.log10(table["mapped_area"].sum())))
    )
    area = f",.{digits}f"

    def intervals(name: str, style: str) -> list[str]:
        ends = table[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        return [_interval(value, low, high, style) for value, low, high in ends]

    return pd.DataFrame(
        {
            "user's accuracy": intervals("users", ".3f"),
            "producer's accuracy": intervals("producers", ".3f"),
            f"mapped ({unit})": [f"{value:{area}}" for value in table["mapped_area"]],
            f"estimated ({unit})": intervals("area", area),
        }
    )


def _csv(assessment: Assessment) -> bytes:
    endings = ("", "_se", "_low", "_high")
    overall = {
        f"overall{end}": value for end, value in zip(endings, assessment.overall, strict=True)
    }
    table = assessment.classes.assign(
        **overall, area_unit=assessment.area_unit, level=assessment.level
    )
    table = table.join(assessment.confusion.add_prefix("reference_"))
    return csv_bytes(table.reset_index(names="class"))


def _page(assessment: Assessment) -> bytes:
    colours = class_colours(len(assessment.classes))
    palette = np.array([*((*colour, 255) for colour in colours), (0, 0, 0, 0)], np.uint8)
    imsave(picture := io.BytesIO(), palette[assessment.quick_look], format="png")
    provenance = assessment.provenance
    with suppress(TypeError, ValueError):
        provenance = json.dumps(json.loads(str(provenance)), indent=2, ensure_ascii=False)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return (
        templates.get_template("assessment.html")
        .render(
            assessment=assessment,
            level=_level(assessment),
            estimates=_estimates(assessment),
            names=list(assessment.classes.index),
            colours=[bytes(colour).hex() for colour in colours],
            picture=base64.b64encode(picture.getvalue()).decode(),
            provenance=provenance,
        )
        .encode()
    )


_FORMATS = {".csv": _csv, ".html": _page, ".htm": _page}
