"""The subjects and regions of an input, in whichever container it comes."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from riemdask.arrays import AnyArray, Array, as_list
from riemdask.engine.names import names_of
from riemdask.errors import InputError, listed, require
from riemdask.storage.cells import spelling_key

MAX_REGIONS = 1200
MATRIX_DIMS = ("region", "region2")

type Names = list[str] | None


@dataclass(frozen=True)
class Grid:
    """One subject's two-dimensional array, in memory or lazy."""

    values: Any
    owner: str
    """What messages call it."""
    names: tuple[Names, Names] = (None, None)
    dims: tuple[str, ...] = ()

    @classmethod
    def of(cls, item: Any, owner: str) -> Self:
        if isinstance(item, pd.DataFrame):
            item = xr.DataArray(item.rename_axis(index="rows", columns="columns"))
        values = item.data if isinstance(item, xr.DataArray) else item
        if hasattr(values, "toarray"):
            values = values.toarray()
        try:
            if not isinstance(values, da.Array) and not np.iscomplexobj(values):
                values = np.ma.filled(np.ma.asarray(values, float), np.nan).view(np.ndarray)
        except (TypeError, ValueError) as error:
            raise InputError(f"Expected only numbers in {owner}: {error}.") from None
        require(
            np.ndim(values) == 2 and not np.iscomplexobj(values),
            f"Expected real numbers along two axes in {owner}, not shape {np.shape(values)}.",
        )
        if not isinstance(item, xr.DataArray):
            return cls(values, owner)
        rows, columns = (names_of(item, dim) for dim in item.dims)
        return cls(values, owner, (rows, columns), tuple(str(dim).lower() for dim in item.dims))

    @property
    def size(self) -> str:
        return " × ".join(map(str, self.values.shape))

    def transposed(self) -> Self:
        return replace(self, values=self.values.T, names=self.names[::-1], dims=self.dims[::-1])


@dataclass(frozen=True)
class Subjects:
    """One array per subject. Each is fetched when it is needed."""

    fetch: Callable[[int], Any]
    count: int
    kind: str
    """What the arrays are, for messages."""
    names: Names = None
    is_single: bool = False
    stack: AnyArray | None = None
    """The input, if it is one array; subjects first."""

    @classmethod
    def of(cls, data: Any, kind: str) -> Self:
        """From an array (subject, ...), a list, a mapping by name, or one subject's array."""
        require(
            data is not None and not isinstance(data, str | os.PathLike),
            f"Expected arrays as the {kind}. Open files with read_connectomes or read_subjects.",
        )
        if isinstance(data, Mapping):
            keys = list(data)
            found = cls(lambda n: data[keys[n]], len(keys), kind, list(map(str, keys)))
        elif isinstance(data, Sequence) and not (data and np.ndim(data[0]) == 1):
            found = cls(data.__getitem__, len(data), kind)
        elif isinstance(data, xr.DataArray) and data.ndim == 3:
            dim = next((dim for dim in ("subject", "item") if dim in data.dims), data.dims[0])
            stack, coord = data.transpose(dim, ...), data.coords.get(dim)
            names = None if dim not in data.indexes else list(map(str, np.asarray(coord)))
            found = cls(stack.__getitem__, len(stack), kind, names, stack=stack)
        elif np.ndim(data) == 3:
            found = cls(data.__getitem__, len(data), kind, stack=data)
        elif np.ndim(data) == 1 and data.dtype == object:
            found = cls(list(data).__getitem__, len(data), kind)
        else:
            found = cls([data].__getitem__, 1, kind, is_single=True)
        require(found.count > 0, f"No {kind} is given. Pass one for each subject.")
        return found

    @property
    def lazy(self) -> da.Array | None:
        """The values of the input, if it is one Dask array."""
        values = self.stack.data if isinstance(self.stack, xr.DataArray) else self.stack
        return values if isinstance(values, da.Array) else None

    def __getitem__(self, n: int) -> Grid:
        return Grid.of(self.fetch(n), self.owner(n))

    def owner(self, n: int) -> str:
        return f"the {self.kind} of {subject_label(self.names, n)}"

    def paired_with(self, other: Subjects) -> Self:
        """These subjects in the order of the `other`: by name if both have names."""
        if self.names is None or other.names is None or self.names == other.names:
            require(
                self.count == other.count,
                f"{other.count} subjects have a {other.kind}, but {self.count} a {self.kind}. "
                "Give both for every subject.",
            )
            return replace(self, names=self.names or other.names)
        for has, lacks in (self, other), (other, self):
            if alone := sorted(set(has.names or ()) - set(lacks.names or ())):
                raise InputError(
                    f"Subject {alone[0]!r} has a {has.kind} but no {lacks.kind}. Give both for "
                    "every subject, under the same name."
                )
        places = {name: n for n, name in enumerate(self.names)}
        require(
            len(places) == self.count == other.count,
            "Subjects share a name, so they cannot be paired. Give each its own.",
        )
        order = [places[name] for name in other.names]
        return replace(self, fetch=lambda n: self.fetch(order[n]), names=other.names, stack=None)

    def wrap(self, matrices: AnyArray, regions: Regions) -> AnyArray:
        """Matrices (subject, region, region2) in the kind of the input; labelled if it is."""
        if self.names is not None or isinstance(self.fetch(0), xr.DataArray | pd.DataFrame):
            matrices = labelled(matrices, self.names, regions)
            if isinstance(self.stack, xr.DataArray):
                dim, coords = self.stack.dims[0], self.stack.coords.variables
                own = {name: coord for name, coord in coords.items() if coord.dims == (dim,)}
                matrices = matrices.rename(subject=dim).assign_coords(own)
        return matrices[0] if self.is_single else matrices


def subject_label(names: Names, n: int) -> str:
    return f"subject {names[n]!r}" if names else f"subject {n} (counting from 0)"


def labelled(matrices: AnyArray, subjects: Names, regions: Regions) -> xr.DataArray:
    coords: dict[str, Any] = dict.fromkeys(MATRIX_DIMS, regions.labels)
    coords |= {"subject": subjects} if subjects else {}
    return xr.DataArray(matrices, coords, ("subject", *MATRIX_DIMS))


@dataclass(frozen=True)
class Regions:
    """The regions that every array must have, and those of them that are used."""

    count: int
    names: Names
    kept: Array

    @classmethod
    def of(cls, count: int, names: Any = None, exclude: Sequence[str | int] | None = None) -> Self:
        require(2 <= count <= MAX_REGIONS, f"Use 2 to {MAX_REGIONS:,} regions, not {count:,}.")
        names = None if names is None else list(map(str, names))
        keys = [spelling_key(name) for name in names or range(count)]
        require(len(keys) == count, f"There are {len(keys)} names for {count} regions.")
        if names and (twice := pd.Index(keys).duplicated()).any():
            raise InputError(f"Two regions are named {names[twice.argmax()]!r}. Rename one.")
        kept = np.ones(count, bool)
        for region in as_list(exclude):
            is_place = isinstance(region, Integral) and 0 <= int(region) < count
            require(
                is_place or spelling_key(region) in keys,
                f"There is no region {region!r} to exclude. Give its name or, if regions have "
                "none, its place, counting from 0.",
            )
            kept[int(region) if is_place else keys.index(spelling_key(region))] = False
        require(kept.sum() >= 2, "Fewer than two regions are left. Exclude fewer.")
        return cls(count, names, np.flatnonzero(kept))

    @property
    def labels(self) -> Array:
        """The names of the regions that are used, or else their places in the input."""
        return self.kept if self.names is None else np.array(self.names)[self.kept]

    def label(self, n: int) -> str:
        """What messages call the n-th region that is used."""
        return f"region {self.labels[n].item()!r}" + ("" if self.names else " (counting from 0)")

    def places(self, names: Names, owner: str) -> Array:
        """Where the regions that are used lie along an axis with these `names`."""
        if names is None or self.names is None or names == self.names:
            return self.kept
        places = {spelling_key(name): n for n, name in enumerate(names)}
        if missing := [name for name in self.names if spelling_key(name) not in places]:
            raise InputError(
                f"Region {missing[0]!r} is missing from {owner}, which has "
                f"{listed(names)}. Use the same names everywhere, or none."
            )
        return np.array([places[spelling_key(self.names[n])] for n in self.kept])

    def square_places(self, grid: Grid) -> tuple[Array, Array]:
        """`places` along the rows and along the columns of a matrix."""
        require(
            grid.values.shape == (self.count, self.count),
            f"Expected {self.count} × {self.count} regions, but {grid.owner} is {grid.size}. "
            "Use one atlas for all subjects.",
        )
        rows, columns = grid.names
        return self.places(rows or columns, grid.owner), self.places(columns or rows, grid.owner)

    def square(self, grid: Grid) -> Any:
        """A copy of a matrix, with the regions that are used, in order."""
        rows, columns = self.square_places(grid)
        return grid.values[rows][:, columns]

    def refuse(self, wrong: Array, matrix: Array, owner: str, problem: str) -> None:
        """Raise if an entry of a matrix is marked `wrong`."""
        if wrong.any():
            worst = int(wrong.sum(axis=1).argmax())
            other = wrong[worst].argmax()
            raise InputError(
                f"In {owner}, {self.label(worst)} has {matrix[worst, other]:g} with "
                f"{self.label(other).removesuffix(' (counting from 0)')}. {problem}"
            )


def mirrored(matrix: Array) -> Array:
    """A matrix of which only one triangle was saved, made whole; any other as it is."""
    filled = np.nan_to_num(matrix) != 0
    for empty in np.tri(len(matrix), k=-1, dtype=bool), ~np.tri(len(matrix), dtype=bool):
        if not filled[empty].any():
            return np.where(empty, matrix.T, matrix)
    return matrix
