"""What riemdask raises and warns of, and words for its messages."""

import functools
import importlib
import shlex
import sys
import warnings
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

# What a feature needs together, by the module that it misses first.
_TOGETHER = {"mne": "mne mne-bids", "dask_jobqueue": "dask-jobqueue cryptography"}
_BUILT_ON_HDF5 = ("h5py", "pymatreader")


class InputError(ValueError):
    """The input is bad as a whole. The message names the cause and the remedy."""


class BadItemsWarning(UserWarning):
    """Some items got no answer, or were left out of a fit. The message counts them by cause."""


def require(condition: object, message: str) -> None:
    """Raise `InputError` unless a setting or an input is as it must be."""
    if not condition:
        raise InputError(message)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the caller's own line, however deep in a Pipeline this is."""
    warnings.warn(message, category, skip_file_prefixes=_between_us_and_the_caller())


@functools.cache
def _between_us_and_the_caller() -> tuple[str, ...]:
    """Past these files, a Pipeline's steps warn from one line, and Python drops the repeats."""
    specs = filter(None, map(find_spec, ["riemdask", "sklearn", "joblib", "contextlib"]))
    return tuple(str(spec.origin).removesuffix(".py").removesuffix("__init__") for spec in specs)


def counted(count: int, noun: str) -> str:
    """Such as "1 item" or "2,000 items"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[object], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    words = list(map(str, names))
    more = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more


def needed(module: str, purpose: str = "Recordings") -> Any:
    """An optional library, or an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        # An extra's name would not do: the folder, wheel or URL of riemdask may be out of reach.
        libraries = _TOGETHER.get(module, module.replace("_", "-"))
        caveat = "Where h5py has no wheel, as for Python 3.15, pip needs HDF5's headers. "
        raise InputError(
            f"{purpose} need {module}. {caveat * (module in _BUILT_ON_HDF5)}"
            f"Run: {shlex.quote(sys.executable)} -m pip install {libraries}"
        ) from None
