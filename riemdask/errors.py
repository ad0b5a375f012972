"""What riemdask raises and warns of."""

import importlib
from typing import Any


class InputError(ValueError):
    """The input is bad as a whole. The message names the cause and the remedy."""


class BadItemsWarning(UserWarning):
    """Some items got no answer, or were left out of a fit. The message counts them by cause."""


def needed(module: str, purpose: str = "Recordings", extra: str = "meeg") -> Any:
    """A library of an extra, or an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"{purpose} need {module}. In riemdask's folder, run: pip install '.[{extra}]'"
        ) from None
