"""What all reports share: pages, their figures, and text that stays text."""

import base64
import io
import re
from typing import Any

import jinja2
from matplotlib.figure import Figure


def printable(name: object) -> str:
    """A name that cannot steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(name))


def page_of(template: str, **values: Any) -> bytes:
    """Fill a template of this package."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return templates.get_template(template).render(**values).encode()


def drawn(figure: Figure, kind: str, dpi: int = 110) -> bytes:
    """A figure as the content of a file of that kind, such as "png"."""
    figure.savefig(picture := io.BytesIO(), format=kind, dpi=dpi)
    return picture.getvalue()


def embedded(figure: Figure, dpi: int = 110) -> str:
    """A figure as a PNG in base 64, for a page."""
    return base64.b64encode(drawn(figure, "png", dpi)).decode()
