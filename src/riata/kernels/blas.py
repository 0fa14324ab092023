"""SciPy's BLAS and LAPACK, callable from kernels on parts of larger arrays.

Routines are linked by name, because a kernel that holds a function's address cannot be cached. Each takes one tuple
with the Fortran arguments; an array stands for the address of its first element. Fortran reads a row-major upper
triangle as a column-major lower one.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

LOWER, LEFT, PLAIN, TRANSPOSED = map(ord, "LLNT")

_SCALARS = {"c": types.uint8, "i": types.int32, "d": types.float64}


def _routine(name: str, kinds: str, result: Any = types.void, library: str = "blas") -> Any:
    """`kinds` has a letter per argument: character, integer, double or array."""
    symbol = f"riata_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = []
        for kind, given, value in zip(kinds, signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True):
            if kind == "a":
                address = context.make_array(given)(context, builder, value).data
            else:
                address = cgutils.alloca_once_value(builder, context.cast(builder, value, given, _SCALARS[kind]))
            addresses.append(builder.bitcast(address, cgutils.voidptr_t))
        returns = ir.VoidType() if result is types.void else context.get_value_type(result)
        prototype = ir.FunctionType(returns, [cgutils.voidptr_t] * len(kinds))
        returned = builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), addresses)
        return context.get_dummy_value() if result is types.void else returned

    def routine(typing_context: Any, arguments: Any) -> Any:
        return result(arguments), generate

    return intrinsic(routine)


axpy = _routine("daxpy", "idaiai")
copy = _routine("dcopy", "iaiai")
dot = _routine("ddot", "iaiai", types.float64)
gemm = _routine("dgemm", "cciiidaiaidai")
gemv = _routine("dgemv", "ciidaiaidai")
posv = _routine("dposv", "ciiaiaia", library="lapack")  # the last array gets the status, in 32 bits
syrk = _routine("dsyrk", "cciidaidai")
trsm = _routine("dtrsm", "cccciidaiai")
trsv = _routine("dtrsv", "ccciaiai")


def _move(typing_context: Any, source: Any, target: Any, count: Any) -> Any:
    """Copies `count` numbers, although the arrays may overlap."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        origin, goal = (context.make_array(signature.args[k])(context, builder, values[k]).data for k in (0, 1))
        cgutils.raw_memmove(builder, goal, origin, values[2], source.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.void(source, target, types.intp), generate


move = intrinsic(_move)
