"""The report of any field's result, as text or in files."""

import importlib
from typing import Any

from riemdask.errors import InputError
from riemdask.storage.locations import Location
from riemdask.storage.outputs import write_outputs

# By the module of the result. A presenter has `text` and `FORMATS`, and loads only its own field.
_PRESENTERS = {
    "riemdask.imagery.assessment": "assessment",
    "riemdask.meeg.evaluation": "meeg",
    "riemdask.connectivity.evaluation": "connectivity",
    "riemdask.connectivity.stability": "connectivity",
    "riemdask.report.hpca": "hpca",
}


def format_report(result: Any) -> str:
    """A result's main tables, and what limits them, for a terminal.

    `result` is an `Assessment`, an `Evaluation` of `meeg` or `connectivity`, a fitted
    `StabilitySelection`, or a `HybridReport`.
    """
    return str(_presenter(result).text(result))


def write_report(result: Any, *paths: Location, overwrite: bool = False) -> None:
    """Write a result of `format_report` as a page (``.html``) or a table (``.csv``) to each path.

    An evaluation or a selection can also be a picture (``.png``, ``.pdf``, ``.svg``). No file
    appears until all are complete.
    """
    write_outputs(result, paths, _presenter(result).FORMATS, overwrite)


def _presenter(result: Any) -> Any:
    if (name := _PRESENTERS.get(type(result).__module__)) is None:
        raise InputError(
            f"There is no report of a {type(result).__name__}. Pass what assess or evaluate "
            "returns, a fitted StabilitySelection, or a HybridReport."
        )
    return importlib.import_module(f"riemdask.report.{name}")
