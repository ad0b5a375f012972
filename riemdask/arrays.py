"""The kinds of arrays, and arguments that may be one value or several."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
"""An array in memory."""

type AnyArray = Any
"""A NumPy array, a Dask array or a DataArray. Results come back as the same kind."""


def as_list(values: Any) -> list[Any]:
    """Several values as a list; one number or text as a list of one; None as an empty one."""
    if values is None:
        return []
    return [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)
