"""Lets one kernel read the columns of a matrix, or columns that are separate arrays."""

import operator
from typing import Any

from numba import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array


def _column_of(typing_context: Any, columns: Any, j: Any, length: Any) -> Any:
    """`columns[j]`; but if `columns` has one dimension, the `length` doubles at that address."""
    item = typing_context.resolve_function_type(operator.getitem, (columns, types.intp), {})
    result = item.return_type if columns.ndim == 2 else types.Array(types.float64, 1, "C", readonly=True)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        found = context.get_function(operator.getitem, item)(builder, values[:2])
        if columns.ndim == 2:
            return found
        array, size = context.make_array(result)(context, builder), context.get_constant(types.intp, 8)
        data = builder.inttoptr(found, array.data.type)
        populate_array(array, data=data, shape=[values[2]], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return result(columns, types.intp, types.intp), generate


column_of = intrinsic(_column_of)
