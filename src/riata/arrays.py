"""Names for the array types and the rounding unit that every layer uses."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

EPSILON = 2.0**-52
_ROUNDING_TIE = 1e-13  # the predictions of equal rows differ by up to this share


def spans(count: int, size: int) -> list[slice]:
    """Cuts `range(count)` into slices of at most `size`, of a number and of lengths that threads can share evenly."""
    if count <= max(1, size):
        return [slice(0, count)]
    pieces = -(-count // max(1, size))
    multiple = 2 if pieces <= 16 else 16
    return equal_spans(count, min(-(-pieces // multiple) * multiple, count))


def equal_spans(count: int, pieces: int) -> list[slice]:
    return [slice(count * piece // pieces, count * (piece + 1) // pieces) for piece in range(pieces)]


def is_everything(index: Indices, count: int) -> bool:
    """Whether `index` is `range(count)`."""
    return len(index) == count and bool((index[1:] - index[:-1] == 1).all())


def tied_ranks(values: Floats, tie: float = _ROUNDING_TIE) -> Array:
    """From 0, in the shape of `values`. Those within `tie` of each other, as a share of the largest, rank alike."""
    distinct, places = np.unique(values, return_inverse=True)
    return np.append(0, np.diff(distinct) > tie * np.abs(distinct).max()).cumsum()[places].reshape(values.shape)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that starts on a cache line, so that a row of one line is not read as two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def read_only(array: Array) -> Array:
    """A view that cannot be written through."""
    view = array.view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True)
class ColumnList:
    """A matrix whose columns are separate arrays."""

    arrays: tuple[Array, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.arrays[0]), len(self.arrays)

    def as_one(self) -> Array | None:
        """Evenly spaced columns of one array are that array."""
        first, spacings = self.arrays[0], set(np.diff([array.ctypes.data for array in self.arrays]).tolist())
        if len(spacings) != 1 or first.base is None:
            return None
        if any(a.base is not first.base or (a.dtype, a.strides) != (first.dtype, first.strides) for a in self.arrays):
            return None
        return as_strided(first, self.shape, (first.strides[0], spacings.pop()), writeable=False)
