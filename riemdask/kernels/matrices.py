"""The matrix type of compiled code: a matrix of lanes, or a view of a NumPy array.

``a[i, j]`` is an entry, ``a[j]`` an entry of the first row, and ``a[i, j, slot]`` one number of a
lane. Unlike Numba's arrays, these have no negative indices to test for and are aligned for SIMD.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
)

from riemdask.arrays import Array
from riemdask.kernels.lanes import WIDTH, lane, widen

type Matrix = Any

_ALIGNMENT = 8 * WIDTH
_SIZES = ("rows", "columns", "row_step", "column_step")


class MatrixType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Matrix[{element}]")


@register_model(MatrixType)
class _MatrixModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        memory = [
            ("meminfo", types.MemInfoPointer(types.byte)),
            ("data", types.CPointer(kind.element)),
        ]
        super().__init__(manager, kind, memory + [(name, types.intp) for name in _SIZES])


make_attribute_wrapper(MatrixType, "rows", "rows")
make_attribute_wrapper(MatrixType, "columns", "columns")


def _fields(context: Any, builder: Any, kind: Any, value: Any = None) -> Any:
    return cgutils.create_struct_proxy(kind)(context, builder, value=value)


def _build(context: Any, builder: Any, kind: Any, meminfo: Any, data: Any, *sizes: Any) -> Any:
    matrix = _fields(context, builder, kind)
    matrix.meminfo, matrix.data = meminfo, builder.bitcast(data, matrix.data.type)
    for name, size in zip(_SIZES, sizes, strict=True):
        setattr(matrix, name, size)
    return matrix._getvalue()


@intrinsic
def lane_matrix(_: Any, rows: Any, columns: Any) -> Any:
    """A new matrix of lanes, all zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows, columns = args
        one = rows.type(1)
        step = builder.or_(columns, one)  # Odd, or a column would fall into one cache set.
        size = builder.mul(builder.mul(rows, step), rows.type(_ALIGNMENT))
        meminfo = context.nrt.meminfo_alloc_aligned(builder, size, _ALIGNMENT)
        data = context.nrt.meminfo_data(builder, meminfo)
        cgutils.memset(builder, data, size, 0)
        return _build(context, builder, signature.return_type, meminfo, data, *args, step, one)

    return MatrixType(lane)(types.intp, types.intp), emit


def aligned_zeros(rows: int, columns: int) -> Array:
    """An array that `in_lanes` can view, if `columns` is a multiple of `WIDTH`."""
    memory = np.zeros(rows * columns + WIDTH)
    return memory[-memory.ctypes.data % _ALIGNMENT // 8 :][: rows * columns].reshape(rows, columns)


@intrinsic
def scalars(_: Any, array: Any) -> Any:
    """View a C-ordered 2-D float64 array as a matrix."""
    return _view(array, types.float64, 1)


@intrinsic
def in_lanes(_: Any, array: Any) -> Any:
    """View rows of `aligned_zeros` as a matrix of lanes."""
    return _view(array, lane, WIDTH)


def _view(array: Any, element: Any, width: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        if context.enable_nrt:
            context.nrt.incref(builder, array, args[0])
        rows, columns = cgutils.unpack_tuple(builder, source.shape)
        columns = builder.udiv(columns, columns.type(width))
        sizes = rows, columns, columns, rows.type(1)
        return _build(context, builder, signature.return_type, source.meminfo, source.data, *sizes)

    return MatrixType(element)(array), emit


@intrinsic
def transposed(_: Any, matrix: Any) -> Any:
    """A view with rows and columns swapped."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a = _fields(context, builder, matrix, args[0])
        if context.enable_nrt:
            context.nrt.incref(builder, matrix, args[0])
        sizes = a.columns, a.rows, a.column_step, a.row_step
        return _build(context, builder, matrix, a.meminfo, a.data, *sizes)

    return matrix(matrix), emit


def _entry_type(matrix: Any, index: Any) -> Any:
    is_slot = isinstance(index, types.BaseTuple) and len(index) == 3
    return types.float64 if is_slot else matrix.element


def _pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    matrix = _fields(context, builder, signature.args[0], args[0])
    if isinstance(signature.args[1], types.Integer):
        return builder.gep(matrix.data, [builder.mul(args[1], matrix.column_step)], inbounds=True)
    row, column, *slot = cgutils.unpack_tuple(builder, args[1])
    offset = builder.add(builder.mul(row, matrix.row_step), builder.mul(column, matrix.column_step))
    pointer = builder.gep(matrix.data, [offset], inbounds=True)
    if slot:
        return builder.gep(builder.bitcast(pointer, ir.DoubleType().as_pointer()), slot)
    return pointer


@type_callable(operator.getitem)
def _type_getitem(_: Any) -> Any:
    return lambda a, index: _entry_type(a, index) if isinstance(a, MatrixType) else None


@type_callable(operator.setitem)
def _type_setitem(_: Any) -> Any:
    return lambda a, index, value: types.none if isinstance(a, MatrixType) else None


@lower_builtin(operator.getitem, MatrixType, types.Any)
def _getitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_pointer(context, builder, signature, args))


@lower_builtin(operator.setitem, MatrixType, types.Any, types.Any)
def _setitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    matrix, index, kind = signature.args
    if _entry_type(matrix, index) == lane:
        value = widen(context, builder, args[2], kind)
    else:
        value = context.cast(builder, args[2], kind, types.float64)
    builder.store(value, _pointer(context, builder, signature, args))
    return context.get_dummy_value()
