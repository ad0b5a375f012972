"""Composite points: several arrays that share their item axes."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from riemdask.arrays import AnyArray


@dataclass(frozen=True)
class Points:
    """Points with several parts, such as a location and a scatter matrix.

    Parts are read as attributes (``points.location``). Indexing selects items in every part, so
    scikit-learn's splitters can cut a `Points` like an array.

    Parameters
    ----------
    parts
        NumPy or Dask arrays by name. Each starts with the item axes.
    item_ndim
        The number of item axes: 0 for a single point.
    status
        The `Status` of each item, if known.
    coords
        Other values per item, such as the subject.
    dims
        The names of the item axes. With them, results come as DataArrays.
    """

    parts: Mapping[str, AnyArray]
    item_ndim: int = 1
    status: AnyArray | None = None
    coords: Mapping[str, AnyArray] = field(default_factory=dict)
    dims: tuple[Hashable, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the item axes."""
        return tuple(next(iter(self.parts.values())).shape[: self.item_ndim])

    def __len__(self) -> int:
        return self.shape[0]

    def __getattr__(self, name: str) -> AnyArray:
        try:
            return self.__dict__["parts"][name]
        except KeyError:
            raise AttributeError(name) from None

    def __getitem__(self, key: Any) -> Self:
        parts = {name: part[key] for name, part in self.parts.items()}
        name = next(iter(parts))
        item_ndim = self.item_ndim + parts[name].ndim - self.parts[name].ndim
        return type(self)(
            parts,
            item_ndim,
            None if self.status is None else self.status[key],
            {name: np.asarray(values)[key] for name, values in self.coords.items()},
            self.dims if item_ndim == self.item_ndim else (),
        )

    def compute(self) -> Self:
        """The same points in memory. Lazy parts are computed together."""
        import dask

        computed: Self = dask.compute(self)[0]
        return computed


def parts_of(values: Any) -> list[AnyArray]:
    """The arrays of composite points, or the one array of plain ones."""
    return list(values.parts.values()) if isinstance(values, Points) else [values]


def assemble(like: Any, parts: list[AnyArray], item_ndim: int = 1) -> Any:
    """The inverse of `parts_of`."""
    if isinstance(like, Points):
        return Points(dict(zip(like.parts, parts, strict=True)), item_ndim)
    return parts[0]


def map_parts(function: Callable[..., AnyArray], *values: Any, item_ndim: int = 1) -> Any:
    """Apply a function to the matching parts of plain or composite points."""
    if not isinstance(values[0], Points):
        return function(*values)
    return assemble(values[0], list(map(function, *map(parts_of, values), strict=True)), item_ndim)


def concatenate(values: list[Any]) -> Any:
    """Join plain or composite points along their one item axis."""
    return map_parts(lambda *parts: np.concatenate(parts), *values)


def stack(points: list[Any]) -> Any:
    """Single points, plain or composite, along a new item axis."""
    return concatenate([point[None] for point in points])


def in_double(values: Any) -> Any:
    """Plain or composite points along one item axis, in double precision."""
    return map_parts(lambda part: part.astype(np.result_type(part, float), copy=False), values)
