"""All the items of an input, in memory or lazy, with the steps still to be applied to them."""

import itertools
import math
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.layers import ArraySliceDep

from riemdask.arrays import AnyArray, Array
from riemdask.engine import scratch
from riemdask.engine.blas import one_blas_thread
from riemdask.engine.block import Block
from riemdask.engine.execution import Window, optimized, run
from riemdask.engine.planning import whole_items
from riemdask.engine.reduction import fold_batches, tree_reduce
from riemdask.errors import InputError
from riemdask.points import assemble, map_parts, parts_of
from riemdask.status import Tally

type Step = Callable[[Block], Block]


@dataclass(frozen=True)
class Collection:
    """Items along any number of axes. `map` only records a step; `reduce` and `result` run them."""

    source: Block | da.Array
    """One block, or a Dask array, cut along the item axes only, whose every chunk is a `Block`."""
    shape: tuple[int, ...]
    nothing: Block | None = None
    """For a lazy source, a block like its own with no items."""
    steps: tuple[Step, ...] = ()

    @classmethod
    def of(
        cls,
        values: Any,
        item_ndim: int,
        *,
        status: AnyArray | None = None,
        columns: Mapping[str, AnyArray] | None = None,
        dates: Array | None = None,
        nodata: float = math.nan,
    ) -> Self:
        """Wrap NumPy or Dask arrays, or `Points`. `status` and `columns` have the item axes."""
        parts, columns = parts_of(values), columns or {}
        shape = parts[0].shape[:item_ndim]
        arrays = [*parts, *columns.values(), *([] if status is None else [status])]
        layout = _Layout(
            assemble(values, [None] * len(parts)), tuple(columns), shape, dates, nodata
        )
        if not any(isinstance(array, da.Array) for array in arrays):
            block = layout(None, *arrays)
            return cls(block, shape)

        if any(math.isnan(size) for part in parts for size in part.shape):
            raise InputError("The Dask array has unknown sizes. Call its compute_chunk_sizes().")
        first = next(array for array in arrays if isinstance(array, da.Array))
        chunks = whole_items(first, item_ndim).chunks[:item_ndim]
        axes = tuple(range(item_ndim))
        arguments = [ArraySliceDep(chunks), axes]
        unused = itertools.count(item_ndim)
        for array in arrays:
            own = tuple(itertools.islice(unused, array.ndim - item_ndim))
            arguments += [_chunked(array, (*chunks, *[-1] * len(own))), axes + own]
        # Dask fuses no layers across one that drops an axis, so the items' own axes stay on.
        ndim = next(unused)
        source = da.blockwise(layout, tuple(range(ndim)), *arguments, **_objects("items", ndim))
        nothing = [np.empty((0, *array.shape[item_ndim:]), array.dtype) for array in arrays]
        return cls(source, shape, replace(layout, shape=(0,))(None, *nothing))

    @property
    def is_lazy(self) -> bool:
        return not isinstance(self.source, Block)

    @property
    def empty(self) -> Block:
        """The source without its items."""
        return self.source[:0] if self.nothing is None else self.nothing

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def template(self) -> Block:
        """A block of no items, with the shapes and dtypes that the steps give."""
        return _apply(self.steps, None, self.empty)

    @property
    def nbytes(self) -> int:
        """The size of the values that the steps give."""
        parts = parts_of(self.template.values)
        return self.size * sum(part.itemsize * math.prod(part.shape[1:]) for part in parts)

    def map(self, step: Step) -> Self:
        """Add a step. It is given batches of items, and returns the same items in order."""
        return type(self)(self.source, self.shape, self.nothing, (*self.steps, step))

    def joined(
        self, array: da.Array, make: Callable[[Block, Array], Block], nothing: Array
    ) -> Self:
        """New blocks from these lazy ones and the matching chunks of `array`, of whatever size.

        `nothing` is the values of no items, as the new blocks' batches hold them.
        """
        items, axes = tuple(range(len(self.shape))), tuple(range(array.ndim))
        options = _objects("items", array.ndim)
        source = da.blockwise(make, axes, self.source, items, array, axes, **options)
        return type(self)(source, self.shape, replace(self.empty, values=nothing))

    def reduce[T](self, summarize: Callable[[Block], T], description: str = "fitting") -> T:
        """One pass: summarize each batch, and add the summaries up with `reduction.merge`."""
        work = partial(fold_batches, partial(_chain, self.steps, summarize))
        total: T = (
            tree_reduce(self._each(work, "summarize"), description)
            if self.is_lazy
            else work(self.source)
        )
        return total

    @contextmanager
    def kept(self) -> Iterator[Self]:
        """Run the steps once, for passes that would each run them again."""
        if not self.is_lazy:
            block = _apply(self.steps, None, self.source)
            yield type(self)(block, self.shape)
            return
        blocks = self._each(partial(_apply, self.steps, None), "keep")
        with scratch.keep(blocks, self.nbytes) as source:
            yield type(self)(source, self.shape, self.template)

    def gathered(self) -> Self:
        """Run the steps, and bring all items into this process."""
        if isinstance(self.source, Block):
            return type(self)(_apply(self.steps, None, self.source), self.shape)
        blocks = self._each(partial(_apply, self.steps, None), "gather")
        found = dict.fromkeys(flatten(blocks.__dask_keys__()), self.empty)
        run(optimized(blocks), list(found), found.__setitem__, "estimating")
        block = Block.followed_by(*found.values())
        return type(self)(
            block[np.argsort(block.index)] if len(self.shape) > 1 else block, self.shape
        )

    def result(self, consequence: str | None = "have no result") -> tuple[Any, AnyArray]:
        """The values and the status, on the item axes, lazy if the input is.

        A warning counts the items that the steps found bad, unless `consequence` is None. Input
        in memory raises if they all are.
        """
        ndim = len(self.shape)
        if isinstance(self.source, Block):
            block = _apply(self.steps, None, self.source)
            if consequence and np.count_nonzero(block.status):
                if self.shape != (1,):
                    block.tally().require_some()
                _warn(self.source, block, consequence)
            values = map_parts(
                lambda part: part.reshape(self.shape + part.shape[1:]), block.values, item_ndim=ndim
            )
            return values, block.status.reshape(self.shape)
        blocks = self._each(partial(_apply, self.steps, consequence), "map")
        template = self.template
        *parts, status = (_field(blocks, ndim, n, like) for n, like in enumerate(_fields(template)))
        return assemble(template.values, parts, ndim), status

    def _each(self, work: Callable[[Block], Any], name: str) -> da.Array:
        # As a key of its own, the model is in the graph once, not once per task.
        shared = dask.delayed(work, name=f"model-{uuid.uuid4().hex}", traverse=False)
        assert isinstance(self.source, da.Array)
        axes = tuple(range(self.source.ndim))
        options = _objects(name, len(axes))
        return da.blockwise(_task, axes, shared, None, self.source, axes, **options)


@dataclass(frozen=True)
class _Layout:
    """Makes a `Block` of the matching chunks of the values, the columns and the status."""

    like: Any
    columns: tuple[str, ...]
    shape: tuple[int, ...]
    dates: Array | None
    nodata: float

    def __call__(self, window: Window | None, *chunks: Any) -> Block:
        if window is None:
            index = np.arange(math.prod(self.shape))
        else:
            index = np.zeros(1, np.int64)
            for span, size in zip(window, self.shape, strict=True):
                index = (index[:, None] * size + np.arange(span.start, span.stop)).ravel()
        arrays = [chunk.reshape(len(index), *chunk.shape[len(self.shape) :]) for chunk in chunks]
        values = assemble(self.like, [arrays.pop(0) for _ in parts_of(self.like)])
        columns = {name: arrays.pop(0) for name in self.columns}
        status = arrays.pop() if arrays else np.zeros(len(index), np.uint8)
        return Block(values, status, index, columns, self.dates, self.nodata)


def _objects(name: str, ndim: int) -> dict[str, Any]:
    meta = np.empty((0,) * ndim, object)
    return {"name": f"{name}-{uuid.uuid4().hex}", "meta": meta, "align_arrays": False}


def _chunked(array: AnyArray, chunks: tuple[Any, ...]) -> da.Array:
    if isinstance(array, da.Array):
        return array.rechunk(chunks)
    return da.from_array(array, chunks=chunks, name=False)


def _chain(steps: tuple[Step, ...], last: Callable[[Block], Any] | None, block: Block) -> Any:
    for step in steps:
        block = step(block)
    return last(block) if last else block


def _apply(steps: tuple[Step, ...], consequence: str | None, block: Block) -> Block:
    result = block.map(partial(_chain, steps, None)) if steps else block
    if consequence:
        _warn(block, result, consequence)
    return result


def _warn(before: Block, after: Block, consequence: str) -> None:
    # The step that found a fault has already told of it.
    Tally.of(np.where(before.status == 0, after.status, 0), after.note).warn(consequence)


def _task(work: Callable[[Block], Any], block: Block) -> Any:
    with one_blas_thread():
        return work(block)


def _fields(block: Block) -> list[Array]:
    return [*parts_of(block.values), block.status]


def _pick(n: int, block: Any, window: Window) -> Array:
    while isinstance(block, list):  # Dask nests the one chunk of each axis that is dropped.
        (block,) = block
    array = _fields(block)[n]
    return array.reshape(tuple(span.stop - span.start for span in window) + array.shape[1:])


def _field(blocks: da.Array, item_ndim: int, n: int, like: Array) -> da.Array:
    items = tuple(range(item_ndim))
    own = {blocks.ndim + axis: size for axis, size in enumerate(like.shape[1:])}
    return da.blockwise(
        partial(_pick, n),
        (*items, *own),
        *(blocks, tuple(range(blocks.ndim)), ArraySliceDep(blocks.chunks[:item_ndim]), items),
        new_axes=own,
        name=f"field{n}-{blocks.name}",
        meta=np.empty((0,) * (len(items) + len(own)), like.dtype),
        align_arrays=False,
    )
