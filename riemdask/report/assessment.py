"""An accuracy assessment as text, as CSV and as a page that needs no other file."""

import base64
import io
import json
import math
import textwrap
from contextlib import suppress

import numpy as np
import pandas as pd
from matplotlib.image import imsave

from riemdask.imagery.assessment import Assessment
from riemdask.imagery.cogs import class_colours
from riemdask.report.pages import page_of, printable
from riemdask.storage.outputs import PAGES
from riemdask.storage.tables import csv_bytes


def text(assessment: Assessment) -> str:
    """The confusion matrix, the estimates and what limits them, for a terminal."""
    names = [printable(name) for name in assessment.classes.index]
    rows = columns = names
    # Long names are numbered to fit the columns. Beside class codes, numbers would pass for codes.
    if not all(name.isdecimal() for name in names):
        columns = [f"{n + 1:>{len(str(len(names)))}}" for n in range(len(names))]
        rows = [f"{n} {name}" for n, name in zip(columns, names, strict=True)]
    confusion = assessment.confusion.map("{:,}".format).set_axis(columns, axis=1)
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
    return page_of(
        "assessment.html",
        assessment=assessment,
        level=_level(assessment),
        estimates=_estimates(assessment),
        names=list(assessment.classes.index),
        colours=[bytes(colour).hex() for colour in colours],
        picture=base64.b64encode(picture.getvalue()).decode(),
        provenance=provenance,
    )


FORMATS = dict.fromkeys(PAGES, _page) | {".csv": _csv}
