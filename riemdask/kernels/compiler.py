"""Compile each kernel on first use, once per machine."""

import functools
import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import numba
from filelock import FileLock
from numba import types
from numpy.typing import NDArray
from platformdirs import user_cache_path

from riemdask.errors import warn

# No fastmath, which would remove the tests for NaN; no parallel, because Dask owns the threads.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_compiling = threading.Lock()

Input = Annotated[NDArray[Any], types.Array(types.float64, 2, "C", readonly=True)]
Output = Annotated[NDArray[Any], types.Array(types.float64, 2, "C")]


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Mark a function that only compiled code calls."""
    # Only entries allocate. Without reference counts here, calls cost no atomic operations.
    compiled: F = numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)
    return compiled


def entry[**P](function: Callable[P, None]) -> Callable[P, None]:
    """Mark a kernel that Python calls. Its annotations are its one signature."""
    compiled = None

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> None:
        nonlocal compiled
        if compiled is None:
            with _compiling:
                compiled = compiled or _load_or_compile(function)
        compiled(*args, **kwargs)

    return call


def cache_directory() -> Path:
    """Where the machine code of this version of the kernels is kept."""
    # Numba would notice a change to an entry's own file only, not to the kernels that it calls.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path())
    return root / "riemdask" / hashlib.sha256(sources).hexdigest()[:16]


def _load_or_compile(function: Callable[..., None]) -> Any:
    hints = get_type_hints(function, include_extras=True)
    del hints["return"]
    signature = tuple(_SCALARS.get(hint) or hint.__metadata__[0] for hint in hints.values())
    compile_with = functools.partial(numba.njit, signature, **_OPTIONS)
    directory, previous = cache_directory(), numba.config.CACHE_DIR
    try:
        directory.mkdir(parents=True, exist_ok=True)
        # Numba's index has no lock. With this one, one worker compiles and the others load.
        with FileLock(directory / f"{function.__name__}.lock"):
            numba.config.CACHE_DIR = str(directory)
            return compile_with(cache=True)(function)
    except OSError:
        warn(
            f"Cannot write to {directory.parent}, so every run compiles again. Set NUMBA_CACHE_DIR."
        )
        return compile_with()(function)
    finally:
        numba.config.CACHE_DIR = previous
