"""What riemdask raises and warns of."""

import importlib
import shlex
import sys
from typing import Any

# What a feature needs together, by the module that it misses first.
_TOGETHER = {"mne": "mne mne-bids", "dask_jobqueue": "dask-jobqueue cryptography"}
_BUILT_ON_HDF5 = ("h5py", "pymatreader")


class InputError(ValueError):
    """The input is bad as a whole. The message names the cause and the remedy."""


class BadItemsWarning(UserWarning):
    """Some items got no answer, or were left out of a fit. The message counts them by cause."""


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
