"""Import the libraries of the `meeg` extra on first use."""

import importlib
from typing import Any

from riemdask.errors import InputError


def needed(module: str) -> Any:
    """The module, or an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"Recordings need {module}. In riemdask's folder, run: pip install '.[meeg]'"
        ) from None
