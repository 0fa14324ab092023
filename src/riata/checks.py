"""Turns single arguments into clean values, or raises an error that names the argument and the first bad entry."""

import math
import numbers
import re
from typing import Any

import numpy as np
from scipy import sparse

from riata.arrays import Array, Flags, Floats, Indices
from riata.devices import fetched
from riata.errors import InputError

# Squares of such numbers, and their sums, stay far inside the range of a double.
LARGEST = 1e100
SMALLEST = 1e-100


def array(value: Any, name: str) -> Array:
    if value is None or isinstance(value, str) or sparse.issparse(value):
        raise InputError(f"{name} must be an array, not {'sparse' if sparse.issparse(value) else repr(value)}")
    if np.ma.is_masked(value):
        raise InputError(f"{name} has masked entries, the first in row {np.argwhere(np.ma.getmask(value))[0, 0]}")
    try:
        return np.asarray(fetched(value))
    except ValueError as problem:
        raise InputError(f"{name} is not a rectangular array: {problem}") from None


def real(values: Array, name: str, hint: str = "") -> Array:
    """`values` with a numeric dtype."""
    if values.dtype.kind in "biuf":
        return values
    if values.dtype.kind != "O":
        kind = "text" if values.dtype.kind in "UST" else values.dtype.name
        raise InputError(f"{name} must hold real numbers, not {kind}{hint}")
    for position, entry in np.ndenumerate(values):
        if isinstance(entry, str | bytes | complex) or not (entry is None or hasattr(entry, "__float__")):
            place = ", column ".join(map(str, position))
            raise InputError(f"{name} must hold real numbers, but has {entry!r} in row {place}{hint}")
    return values.astype(float)


def unusable(values: Array) -> Flags:
    return ~(np.abs(values, dtype=float) <= LARGEST)


def describe(value: float) -> str:
    """An unusable number, for a message."""
    if math.isfinite(value):
        return f"{value:g} (the limit is ±{LARGEST:g})"
    return "NaN" if math.isnan(value) else "infinity"


def one_dimensional(value: object, name: str, length: int | None = None) -> Array:
    values = array(value, name)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"{name} must have one value per row, but its shape is {values.shape}")
    if length is not None and len(values) != length:
        raise InputError(f"{name} has {len(values):,} rows, but X has {length:,}")
    return values


def vector(value: object, name: str, length: int | None = None, hint: str = "") -> Floats:
    """A private copy of one finite number per row."""
    values = real(one_dimensional(value, name, length), name, hint).astype(float)
    if len(values) and not max(values.max(), -values.min()) <= LARGEST:
        row = unusable(values).argmax()
        raise InputError(f"{name} has {describe(values[row])} in row {row}")
    return values


def non_negative(value: object, name: str, length: int | None = None) -> Floats:
    values = vector(value, name, length)
    if (negative := values < 0).any():
        raise InputError(f"{name} cannot be negative, but is {values[negative][0]:g} in row {negative.argmax()}")
    return values


def labels(value: object, name: str, length: int | None = None) -> tuple[Array, Indices]:
    """The sorted distinct labels, and each row's place among them."""
    values = one_dimensional(value, name, length)
    if values.dtype.kind == "f":
        vector(values, name)
    if values.dtype.kind == "O":
        for row, label in enumerate(values):
            if not isinstance(label, str | bytes) and (label is None or str(label) in ("nan", "<NA>", "NaT")):
                raise InputError(f"{name} has a missing value in row {row}")
    try:
        distinct = np.unique(values)
    except TypeError:
        raise InputError(f"{name} mixes labels of different types, such as text and numbers") from None
    return distinct, np.searchsorted(distinct, values)


def number(value: Any, name: str, low: float, high: float) -> float:
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float | np.integer | np.floating)
        or not low <= value <= high
    ):
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def shares(value: object, name: str) -> tuple[float, ...]:
    """One number from 0 to 1, or several, without repeats."""
    if not (found := tuple(dict.fromkeys(number(item, name, 0, 1) for item in np.array(value, dtype=object).ravel()))):
        raise InputError(f"{name} is empty")
    return found


def whole_number(value: Any, name: str, low: int, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}")
    return int(value)


def size(value: object, name: str) -> int:
    """In bytes, from a number of them or from text such as "1.5 GB"."""
    if found := isinstance(value, str) and re.fullmatch(r"\s*(\d+\.?\d*)\s*([kmgt]?)(i?)b?\s*", value.lower()):
        value = float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " ")
    if not isinstance(value, numbers.Real) or not 1e6 <= float(value) < math.inf:
        raise InputError(f'{name} must be at least a megabyte, as a number of bytes or like "2GB", not {value!r}')
    return int(float(value))


def flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)
