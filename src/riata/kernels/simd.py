"""The innermost loops, spelled in LLVM's portable vectors.

Each keeps a tile of sums in registers, which Numba's vectoriser does not do by itself.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.extending import intrinsic

TILE_COLUMNS = 16
TILE_RESIDUALS = 4
LANES = 8
VECTOR_BYTES = 64 if "+avx512f" in (config.CPU_FEATURES or binding.get_host_cpu_features().flatten()) else 32
FOUR, THREE = 4, 3  # the sides of a tile of vectors, which leaves four of sixteen registers for the operands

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


def broadcast(builder: Any, value: Any, count: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _INT32(0))
    return _shuffle(builder, vector, [0] * count)


def _vector_of(context: Any, array: Any) -> Any:
    return ir.VectorType(context.get_value_type(array.dtype), 8 * VECTOR_BYTES // array.dtype.bitwidth)


def _place(builder: Any, base: Any, index: Any, vector: Any) -> Any:
    """The address of a `vector` that starts `index` of its elements after `base`."""
    return builder.bitcast(_at(builder, base, index, vector.element), vector.as_pointer())


def _add_product(builder: Any, total: Any, left: Any, right: Any) -> None:
    product = builder.fmul(left, right, flags=["contract"])
    builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)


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
                pair = broadcast(builder, builder.load(_at(builder, factors, k, _INT32), align=2), TILE_COLUMNS)
                products = builder.mul(entries, builder.sext(builder.bitcast(pair, narrow), wide))
                # Adding neighbouring products is a single instruction on x86.
                halves = [_shuffle(builder, products, range(start, 2 * TILE_COLUMNS, 2)) for start in (0, 1)]
                builder.store(builder.add(builder.load(total), builder.add(*halves)), total)
        for k, total in enumerate(sums):
            unit = broadcast(builder, builder.load(_at(builder, units, k, ir.FloatType())), TILE_COLUMNS)
            target = _at(builder, _at(builder, out, builder.mul(stride, stride.type(k)), ir.FloatType()), 0, result)
            builder.store(builder.fmul(builder.sitofp(builder.load(total), result), unit), target, align=4)
        return context.get_dummy_value()

    return types.void(tile, residuals, units, out, types.UniTuple(types.intp, 4)), generate


def _totals(builder: Any, vectors: list[Any]) -> Any:
    """The sum of each of four vectors, as one vector of doubles."""
    count = vectors[0].type.count
    if VECTOR_BYTES > 32:
        count //= 2
        vectors = [builder.fadd(*(_shuffle(builder, v, range(at, at + count)) for at in (0, count))) for v in vectors]

    def fold(first: Any, second: Any, picks: list[list[int]]) -> Any:
        masks = (ir.VectorType(_INT32, len(each))(each) for each in picks)
        return builder.fadd(*(builder.shuffle_vector(first, second, mask) for mask in masks))

    # Neighbours are added first, within 128 bits, where shuffles are cheapest.
    run = count // 2
    order = [base + i for half in (0, run) for base in (half, count + half) for i in range(0, run, 2)]
    neighbours = [order, [i + 1 for i in order]]
    first, second = fold(vectors[0], vectors[1], neighbours), fold(vectors[2], vectors[3], neighbours)
    if count == FOUR:
        return fold(first, second, [[0, 1, 4, 5], [2, 3, 6, 7]])
    both = fold(first, second, neighbours)
    return builder.fpext(fold(both, both, [[0, 1, 2, 3], [4, 5, 6, 7]]), ir.VectorType(ir.DoubleType(), FOUR))


def _dot_tile(typing_context: Any, three: Any, four: Any, out: Any, soon: Any, counts: Any) -> Any:
    """out[j·stride + k] += Σ three[j·depth + t] · four[k·depth + t], over whole vectors of t. `out` is float64.

    `counts` is (count, depth, stride, ahead, pace). Step i prefetches the byte `ahead + i·pace` past `soon`.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        three, four, out, soon, counts = _addresses(context, builder, signature, values)
        count, depth, stride, ahead, pace = cgutils.unpack_tuple(builder, counts)
        vector, size = _vector_of(context, signature.args[0]), count.type
        sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in range(FOUR)] for _ in range(THREE)]
        with cgutils.for_range_slice(builder, size(0), count, size(vector.count)) as (t, step):
            _prefetch(builder, _at(builder, soon, builder.add(ahead, builder.mul(step, pace)), ir.IntType(8)))

            def load(base: Any, row: int) -> Any:
                return builder.load(
                    _place(builder, base, builder.add(t, builder.mul(depth, size(row))), vector), align=4
                )

            lefts = [load(three, j) for j in range(THREE)]
            for k in range(FOUR):
                right = load(four, k)
                for j in range(THREE):
                    _add_product(builder, sums[j][k], lefts[j], right)
        for j in range(THREE):
            totals = _totals(builder, list(map(builder.load, sums[j])))
            target = _place(builder, out, builder.mul(stride, size(j)), totals.type)
            builder.store(builder.fadd(builder.load(target, align=8), totals), target, align=8)
        return context.get_dummy_value()

    return types.void(three, four, out, soon, types.UniTuple(types.intp, 5)), generate


def _combine_tile(typing_context: Any, columns: Any, used: Any, coefs: Any, out: Any, counts: Any) -> Any:
    """out[k·depth + t] = Σ coefs[4·j + k] · columns[used[j]·depth + t], for four k and three vectors of t.

    `counts` is (the number of `used`, depth).
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        columns, used, coefs, out, counts = _addresses(context, builder, signature, values)
        count, depth = cgutils.unpack_tuple(builder, counts)
        vector, size = _vector_of(context, signature.args[0]), count.type
        sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in range(THREE)] for _ in range(FOUR)]
        with cgutils.for_range(builder, count) as loop:
            start = builder.mul(builder.load(_at(builder, used, loop.index, size)), depth)
            column = _at(builder, columns, start, vector.element)
            entries = [builder.load(_at(builder, column, t, vector), align=4) for t in range(THREE)]
            own = _at(builder, coefs, loop.index, ir.ArrayType(vector.element, FOUR))
            for k in range(FOUR):
                coef = broadcast(builder, builder.load(_at(builder, own, k, vector.element)), vector.count)
                for t in range(THREE):
                    _add_product(builder, sums[k][t], coef, entries[t])
        for k in range(FOUR):
            row = _at(builder, out, builder.mul(depth, size(k)), vector.element)
            for t in range(THREE):
                builder.store(builder.load(sums[k][t]), _at(builder, row, t, vector), align=4)
        return context.get_dummy_value()

    return types.void(columns, used, coefs, out, types.UniTuple(types.intp, 2)), generate


dot_tile = intrinsic(_dot_tile)
combine_tile = intrinsic(_combine_tile)
tile_products = intrinsic(_tile_products)
