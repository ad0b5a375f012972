"""Move items between NumPy arrays and lanes.

An input reaches a kernel as its address, strides and a code for its dtype. So one compiled kernel
reads every dtype and layout, without a copy.
"""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from riemdask.arrays import Array
from riemdask.kernels.compiler import Output, kernel
from riemdask.kernels.lanes import VECTOR, WIDTH, lane
from riemdask.kernels.matrices import Matrix, scalars

Stack = Annotated[tuple[int, ...], types.UniTuple(types.int64, 8)]
"""A 3-D array as (items, rows, columns, address, three strides in bytes, dtype code)."""

_READERS: dict[np.dtype, tuple[Any, str]] = {
    np.dtype("float64"): (ir.DoubleType(), "bitcast"),
    np.dtype("float32"): (ir.FloatType(), "fpext"),
    np.dtype("int16"): (ir.IntType(16), "sitofp"),
    np.dtype("uint16"): (ir.IntType(16), "uitofp"),
}
_CODES = {dtype: code for code, dtype in enumerate(_READERS)}


def launch(function: Callable[..., None], stacks: list[Array], *arguments: Any) -> None:
    """Call an entry whose first parameters are `Stack`s, keeping their memory alive."""
    arrays = [a if a.dtype in _CODES else a.astype(np.float64) for a in stacks]
    function(*[(*a.shape, a.ctypes.data, *a.strides, _CODES[a.dtype]) for a in arrays], *arguments)


@intrinsic
def _load(_: Any, address: Any, stride: Any, last: Any, code: Any) -> Any:
    """One value of each of the items 0 to `last`; further lanes repeat the last."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, stride, last, code = args
        integer = address.type
        offsets = []
        for slot in map(integer, range(WIDTH)):
            item = builder.select(builder.icmp_signed("<", slot, last), slot, last)
            offsets.append(builder.mul(item, stride))
        full = builder.icmp_signed(">=", last, integer(WIDTH - 1))
        done = builder.append_basic_block()
        switch = builder.switch(code, done)
        results = [(VECTOR(None), builder.block)]
        for dtype, (element, conversion) in _READERS.items():
            stored = ir.VectorType(element, WIDTH)
            case, together, apart = (builder.append_basic_block() for _ in range(3))
            switch.add_case(integer(_CODES[dtype]), case)
            builder.position_at_end(case)
            adjacent = builder.icmp_signed("==", stride, integer(dtype.itemsize))
            builder.cbranch(builder.and_(full, adjacent), together, apart)
            for block in together, apart:
                builder.position_at_end(block)
                if block is together:
                    values = builder.load(builder.inttoptr(address, stored.as_pointer()), align=1)
                else:
                    values = stored(ir.Undefined)
                    for slot, offset in enumerate(offsets):
                        at = builder.inttoptr(builder.add(address, offset), element.as_pointer())
                        value = builder.load(at, align=1)
                        values = builder.insert_element(values, value, integer(slot))
                results.append((getattr(builder, conversion)(values, VECTOR), block))
                builder.branch(done)
        builder.position_at_end(done)
        result = builder.phi(VECTOR)
        for incoming in results:
            result.add_incoming(*incoming)
        return result

    return lane(types.int64, types.int64, types.int64, types.int64), emit


@intrinsic
def _prefetch(_: Any, address: Any) -> Any:
    """Ask for a line to be brought near. Any address will do: a prefetch cannot fault."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(args[0], pointer), word(0), word(2), word(1)])

    return types.none(types.int64), emit


@kernel
def gather(stack: Stack, start: int, out: Matrix) -> None:
    """Read `WIDTH` items from `start` on into the top left of `out`."""
    count, rows, columns, address, item_stride, row_stride, column_stride, code = stack
    address += start * item_stride
    # Side by side, `WIDTH` items are more streams than the processor follows by itself.
    ahead, step = address + WIDTH * item_stride, WIDTH * item_stride // (rows * columns)
    for i in range(rows):
        for j in range(columns):
            _prefetch(ahead)
            _prefetch(ahead + step // 2)
            ahead += step
            at = address + i * row_stride + j * column_stride
            out[i, j] = _load(at, item_stride, count - 1 - start, code)


@kernel
def scatter(a: Matrix, start: int, output: Output) -> None:
    """Write each lane of `a`, flattened, as a row of `output` from `start` on."""
    out = scalars(output)
    for i in range(a.rows):
        for slot in range(min(WIDTH, out.rows - start)):
            for j in range(a.columns):
                out[start + slot, i * a.columns + j] = a[i, j, slot]
