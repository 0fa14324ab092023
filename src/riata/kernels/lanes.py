"""A Numba type for eight numbers side by side in a register, so that one sparse entry serves eight λ."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from riata.kernels.simd import LANES, broadcast


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def _as(context: Any, builder: Any, value: Any, given: Any, wanted: _Lanes) -> Any:
    """A number is repeated, and lanes change their precision."""
    if not isinstance(given, _Lanes):
        return broadcast(builder, context.cast(builder, value, given, wanted.dtype), LANES)
    convert = builder.fpext if given.dtype.bitwidth < wanted.dtype.bitwidth else builder.fptrunc
    convert = builder.sitofp if given.dtype in types.integer_domain else convert
    return value if given == wanted else convert(value, context.get_value_type(wanted))


def _row(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    table, kind = signature.args[0], _Lanes(signature.args[0].dtype)
    row = context.get_value_type(kind if table.ndim > 1 else table.dtype)
    data = context.make_array(table)(context, builder, values[0]).data
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, row.as_pointer()), [index])


def _load(typing_context: Any, table: Any, row: Any) -> Any:
    """A row of a contiguous table whose last axis is the lanes. An entry of a vector is repeated in all."""
    kind = _Lanes(table.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = builder.load(_row(context, builder, signature, values), align=2)
        return _as(context, builder, value, kind if table.ndim > 1 else table.dtype, kind)

    return kind(table, row), generate


def _store(typing_context: Any, table: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = _as(context, builder, values[2], value, _Lanes(table.dtype))
        builder.store(stored, _row(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.void(table, row, value), generate


def _filled(typing_context: Any, number: Any) -> Any:
    kind = _Lanes(number)
    return kind(number), lambda context, builder, _, values: _as(context, builder, values[0], number, kind)


def _any_positive(typing_context: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.fcmp_ordered(">", values[0], values[0].type(None))
        return cgutils.is_not_null(builder, builder.bitcast(flags, ir.IntType(LANES)))

    return types.boolean(lanes), generate


def _define(function: Any, emit: Any) -> None:
    """Extends `function` to lanes and a second operand, in the precision of the first."""
    type_callable(function)(lambda context: lambda left, right: left if isinstance(left, _Lanes) else None)

    @lower_builtin(function, _Lanes, types.Any)  # type: ignore[untyped-decorator]
    def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, values[0], _as(context, builder, values[1], *signature.args[::-1]))


def _arithmetic(name: str) -> Any:
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=["contract"])


def _choice(order: str) -> Any:
    return lambda builder, left, right: builder.select(builder.fcmp_ordered(order, left, right), left, right)


def least(lanes: Any, other: Any) -> Any:
    """The smaller in each lane. Only kernels can call it."""


def most(lanes: Any, other: Any) -> Any:
    """The larger in each lane. Only kernels can call it."""


def like(lanes: Any, other: Any) -> Any:
    """`other` as lanes of the same precision. Only kernels can call it."""


_define(like, lambda builder, left, right: right)
_define(operator.add, _arithmetic("fadd"))
_define(operator.sub, _arithmetic("fsub"))
_define(operator.mul, _arithmetic("fmul"))
_define(operator.truediv, _arithmetic("fdiv"))
_define(least, _choice("<"))
_define(most, _choice(">"))
load, store, filled, any_positive = map(intrinsic, (_load, _store, _filled, _any_positive))
