"""A vector type for Numba: `WIDTH` float64 values that compiled code handles like one number.

Code written on lanes reads like a scalar textbook algorithm and runs on `WIDTH` matrices at once.
Comparisons give masks, and `where` takes the place of `if`. No operation mixes two lanes, so an
item's result never depends on its neighbours.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

type Lane = Any
type Mask = Any

# Two registers to a lane: the second works while the first waits for a division or a root.
WIDTH = 16 if binding.get_host_cpu_features().get("avx512f") else 8
VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)


class LaneType(types.Type):
    pass


class MaskType(types.Type):
    pass


lane, mask = LaneType(f"Lane{WIDTH}"), MaskType(f"Mask{WIDTH}")


@register_model(LaneType)
@register_model(MaskType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        bits = ir.VectorType(ir.IntType(1), WIDTH)
        super().__init__(manager, kind, VECTOR if kind == lane else bits)


def widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """Broadcast a number to a lane; lanes and masks pass."""
    if kind in (lane, mask):
        return value
    scalar = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(widen(context, builder, *pair) for pair in pairs))

    return lower


def _binary(function: Any, emit: Callable[..., Any], operand: Any, result: Any) -> None:
    type_callable(function)(lambda _: lambda a, b: result if operand in (a, b) else None)
    own = type(operand)
    for kinds in (own, own), (own, types.Number), (types.Number, own):
        lower_builtin(function, *kinds)(_lowering(emit))


def _unary(function: Any, emit: Callable[..., Any], operand: Any) -> None:
    type_callable(function)(lambda _: lambda a: operand if a == operand else None)
    lower_builtin(function, type(operand))(_lowering(emit))


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *args: Any) -> Any:
        kind = ir.FunctionType(VECTOR, [VECTOR] * len(args))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
        return builder.call(function, args)

    return emit


def _arithmetic(instruction: str) -> Callable[..., Any]:
    # "contract" allows fused multiply-add and nothing else.
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in "", "i":
        _binary(getattr(operator, _prefix + _name), _arithmetic(_instruction), lane, lane)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _binary(getattr(operator, _name), _comparison(_symbol), lane, mask)
for _name, _emit in {"and": ir.IRBuilder.and_, "or": ir.IRBuilder.or_}.items():
    for _function in f"{_name}_", f"i{_name}":
        _binary(getattr(operator, _function), _emit, mask, mask)
_unary(operator.neg, ir.IRBuilder.fneg, lane)
_unary(abs, _llvm("fabs"), lane)
_unary(operator.invert, lambda builder, a: builder.xor(a, a.type([1] * WIDTH)), mask)


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """The same number in every lane."""
    return lane(number), _lowering(lambda _, value: value)


@intrinsic
def where(_: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    return lane(condition, then, otherwise), _lowering(ir.IRBuilder.select)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return lane(value), _lowering(_llvm("sqrt"))


@intrinsic
def copysign(_: Any, magnitude: Any, sign: Any) -> Any:
    return lane(magnitude, sign), _lowering(_llvm("copysign"))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger of two; `b` if either is NaN."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), a, b)

    return lane(a, b), _lowering(emit)


@intrinsic
def any_lane(_: Any, condition: Any) -> Any:
    def emit(builder: Any, condition: Any) -> Any:
        bits = builder.bitcast(condition, ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(condition), _lowering(emit)


@intrinsic
def floor_power_of_two(_: Any, value: Any) -> Any:
    """The largest power of two up to a positive value. Dividing by it rounds nothing."""

    def emit(builder: Any, value: Any) -> Any:
        bits = builder.and_(builder.bitcast(value, INTEGERS), INTEGERS([0x7FF << 52] * WIDTH))
        return builder.bitcast(bits, VECTOR)

    return lane(value), _lowering(emit)


@intrinsic
def floor_log2(_: Any, value: Any) -> Any:
    """The exponent of `floor_power_of_two`."""

    def emit(builder: Any, value: Any) -> Any:
        biased = builder.lshr(builder.bitcast(value, INTEGERS), INTEGERS([52] * WIDTH))
        narrow = builder.trunc(biased, ir.VectorType(ir.IntType(32), WIDTH))
        return builder.fsub(builder.sitofp(narrow, VECTOR), VECTOR([1023.0] * WIDTH))

    return lane(value), _lowering(emit)


@intrinsic
def power_of_two(_: Any, exponent: Any) -> Any:
    """2 to a whole power from −1022 to 1023."""

    def emit(builder: Any, exponent: Any) -> Any:
        # Adding 2⁵² leaves a whole number in the lowest bits.
        biased = builder.bitcast(builder.fadd(exponent, VECTOR([2.0**52 + 1023] * WIDTH)), INTEGERS)
        return builder.bitcast(builder.shl(biased, INTEGERS([52] * WIDTH)), VECTOR)

    return lane(exponent), _lowering(emit)


@intrinsic
def rint(_: Any, value: Any) -> Any:
    return lane(value), _lowering(_llvm("rint"))
