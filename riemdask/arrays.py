"""Names for the array types in annotations."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
"""An array in memory."""

type AnyArray = Any
"""A NumPy array, a Dask array or a DataArray. Results come back as the same kind."""
