"""What all reports share: formats by suffix, pages, and text that stays text."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jinja2

from riemdask.errors import InputError
from riemdask.storage.atomic import Location, check_writable, redacted, staged


def check_outputs(paths: Sequence[Location], suffixes: Collection[str], overwrite: bool) -> None:
    """Raise unless each name says which format to write, and may be written."""
    for path in paths:
        if Path(path).suffix.lower() not in suffixes:
            *others, last = (suffix for suffix in suffixes if suffix != ".htm")
            raise InputError(
                f"Cannot tell the format of {redacted(path)}. "
                f"End it in {', '.join(others)} or {last}."
            )
        check_writable(path, overwrite)


def write_outputs[T](
    subject: T,
    paths: Sequence[Location],
    formats: Mapping[str, Callable[[T], bytes]],
    overwrite: bool,
) -> None:
    """Write each path in the format of its suffix. No file appears until all are complete."""
    check_outputs(paths, formats, overwrite)
    with ExitStack() as stack:
        for path in dict.fromkeys(paths):
            draft = stack.enter_context(staged(path, overwrite=overwrite))
            draft.write_bytes(formats[draft.suffix.lower()](subject))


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
