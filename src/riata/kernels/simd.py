"""The two innermost loops of the scans, spelled in LLVM's portable vectors.

Both keep a tile of sums in registers, which Numba's vectoriser does not do by itself.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

TILE_COLUMNS = 16
TILE_RESIDUALS = 4
LANES = 8

_INT16, _INT32 = ir.IntType(16), ir.IntType(32)


def _addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments, with each array replaced by the address of its first element."""
    return [
        context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _at(builder: Any, base: Any, index: Any, kind: Any) -> Any:
    """The address of the `index`-th value of type `kind` after `base`."""
    index = cgutils.intp_t(index) if isinstance(index, int) else index
    return builder.gep(builder.bitcast(base, kind.as_pointer()), [index])


def _shuffle(builder: Any, vector: Any, picks: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(picks))(list(picks)))


def _broadcast(builder: Any, value: Any, count: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _INT32(0))
    return _shuffle(builder, vector, [0] * count)


def _prefetch(builder: Any, address: Any) -> None:
    prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
    builder.call(function, [address, _INT32(0), _INT32(2), _INT32(1)])  # to read, into the second-level data cache


def _tile_products(typing_context: Any, tile: Any, residuals: Any, units: Any, out: Any, counts: Any) -> Any:
    """out[k·stride + j] = units[k] · Σ residuals[i, k, :] · tile[i, j, :], for int16 entries in pairs of rows.

    `counts` is (pairs, stride, ahead, pace). At each pair, the byte `ahead + i·pace` past `tile` is prefetched.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        tile, residuals, units, out, counts = _addresses(context, builder, signature, values)
        pairs, stride, ahead, pace = cgutils.unpack_tuple(builder, counts)
        narrow, wide = (ir.VectorType(kind, 2 * TILE_COLUMNS) for kind in (_INT16, _INT32))
        row, result = (ir.VectorType(kind, TILE_COLUMNS) for kind in (_INT32, ir.FloatType()))
        sums = [cgutils.alloca_once_value(builder, row(None)) for _ in range(TILE_RESIDUALS)]
        with cgutils.for_range(builder, pairs) as loop:
            _prefetch(builder, _at(builder, tile, builder.add(ahead, builder.mul(loop.index, pace)), ir.IntType(8)))
            entries = builder.sext(builder.load(_at(builder, tile, loop.index, narrow), align=2), wide)
            factors = _at(builder, residuals, loop.index, ir.ArrayType(_INT32, TILE_RESIDUALS))
            for k, total in enumerate(sums):
                pair = _broadcast(builder, builder.load(_at(builder, factors, k, _INT32), align=2), TILE_COLUMNS)
                products = builder.mul(entries, builder.sext(builder.bitcast(pair, narrow), wide))
                # Adding neighbouring products is a single instruction on x86.
                halves = [_shuffle(builder, products, range(start, 2 * TILE_COLUMNS, 2)) for start in (0, 1)]
                builder.store(builder.add(builder.load(total), builder.add(*halves)), total)
        for k, total in enumerate(sums):
            unit = _broadcast(builder, builder.load(_at(builder, units, k, ir.FloatType())), TILE_COLUMNS)
            target = _at(builder, _at(builder, out, builder.mul(stride, stride.type(k)), ir.FloatType()), 0, result)
            builder.store(builder.fmul(builder.sitofp(builder.load(total), result), unit), target, align=4)
        return context.get_dummy_value()

    return types.void(tile, residuals, units, out, types.UniTuple(types.intp, 4)), generate


def _combine_rows(typing_context: Any, values: Any, rows: Any, count: Any, table: Any, out: Any) -> Any:
    """out[:] = Σ values[i] · table[rows[i], :], in float64, for a float table with `LANES` columns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, rows, count, table, out = _addresses(context, builder, signature, arguments)
        row = ir.VectorType(ir.DoubleType(), LANES)
        stored = ir.VectorType(context.get_value_type(signature.args[3].dtype), LANES)
        # Even and odd entries have a sum each, so that one addition need not wait for the last.
        sums = [cgutils.alloca_once_value(builder, row(None)) for _ in range(2)]

        def add(total: Any, position: Any) -> None:
            index = builder.zext(builder.load(_at(builder, rows, position, _INT32)), cgutils.intp_t)
            value = _broadcast(builder, builder.load(_at(builder, values, position, ir.DoubleType())), LANES)
            entries = builder.load(_at(builder, table, index, stored), align=4)
            product = builder.fmul(value, entries if stored == row else builder.fpext(entries, row), flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)

        one, last = count.type(1), builder.sub(count, count.type(1))
        with cgutils.for_range_slice(builder, count.type(0), last, count.type(2)) as (position, _):
            add(sums[0], position)
            add(sums[1], builder.add(position, one))
        with builder.if_then(builder.trunc(count, ir.IntType(1))):
            add(sums[0], last)
        builder.store(builder.fadd(*map(builder.load, sums)), _at(builder, out, 0, row), align=8)
        return context.get_dummy_value()

    return types.void(values, rows, types.intp, table, out), generate


tile_products = intrinsic(_tile_products)
combine_rows = intrinsic(_combine_rows)
