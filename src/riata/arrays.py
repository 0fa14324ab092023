"""Names for the array types and the rounding unit that every layer uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

EPSILON = 2.0**-52


def spans(count: int, size: int) -> list[slice]:
    """Cuts `range(count)` into the fewest slices of at most `size`, of nearly equal lengths."""
    pieces = max(1, -(-count // max(1, size)))
    return [slice(count * piece // pieces, count * (piece + 1) // pieces) for piece in range(pieces)]


def read_only(array: Array) -> Array:
    """A view that cannot be written through."""
    view = array.view()
    view.flags.writeable = False
    return view
