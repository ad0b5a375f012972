"""Hold BLAS to one thread while tasks run: Dask owns the cores."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)
_lock = threading.Lock()
_holders = 0
_previous: list[int] = []


def _set_threads(library: Any, count: int) -> None:
    # For OpenBLAS, threadpoolctl obeys only the first thread that ever asked. Tasks run on many.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Each task sets the limit, which some libraries keep per thread; the last one lifts it."""
    global _holders
    with _lock:
        libraries = _controller().select(user_api="blas").lib_controllers
        if not _holders:
            _previous[:] = [library.num_threads for library in libraries]
        for library in libraries:
            _set_threads(library, 1)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                for library, count in zip(libraries, _previous, strict=True):
                    _set_threads(library, count)
