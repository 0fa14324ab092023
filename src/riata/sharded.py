"""Values for rows that lie on other machines.

A `Sharded` array is only a rule for computing any part of it where its rows are. Arithmetic makes new rules, and a
reduction brings back sums. So the solver's NumPy code runs on it, and nothing as long as the rows ever travels.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from riata.arrays import Array, Flags, Indices
from riata.errors import InputError
from riata.lazy import lazy


class Part(NamedTuple):
    """Some rows of one shard, on the machine that holds it."""

    shard: Any
    rows: slice | Indices


Rule = Callable[[Part], Any]


class Shards(Protocol):
    blank: Part
    """No rows, for finding a rule's shape."""

    def where(self, rule: Rule) -> Shards: ...

    def reduce(self, task: Rule, join: Callable[[Any, Any], Any], empty: Any = 0) -> Any: ...


def refuse(what: str = "this verb, or one of its options,") -> NoReturn:
    raise InputError(f"{what} needs all rows in one place, so it is not offered for this Dask data")


def by_row(function: Callable[..., Any], *values: Any) -> Any:
    """`function` of arrays whose last axis is the rows, which it must treat one by one."""
    if (first := next((value for value in values if isinstance(value, Sharded)), None)) is None:
        return function(*values)
    if any(isinstance(value, np.ndarray) and value.shape[-1:] > (1,) for value in values):
        refuse()
    return Sharded(first.shards, partial(_apply, function, values))


def _apply(function: Callable[..., Any], values: tuple[Any, ...], part: Part) -> Any:
    return function(*(value.rule(part) if isinstance(value, Sharded) else value for value in values))


def total(function: Callable[..., Any], *values: Any) -> Any:
    """`function` of the arrays, if it is a sum over their rows."""
    found = by_row(function, *values)
    return found.shards.reduce(found.rule, operator.add) if isinstance(found, Sharded) else found


def gathered(values: Any) -> Any:
    """For a selection of few rows."""
    if not isinstance(values, Sharded):
        return values
    return values.shards.reduce(values.rule, lambda *pair: np.concatenate(pair, axis=-1), values.blank)


def row_numbers(like: Any) -> Any:
    return Sharded(like.shards, _numbers) if isinstance(like, Sharded) else np.arange(like.shape[-1])


def _numbers(part: Part) -> Indices:
    rows = part.rows
    return part.shard.start + (np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows)


def largest(values: Any, count: int) -> Indices:
    """The numbers of the rows with the `count` largest positive values, in their order."""

    def best(pairs: Array) -> Array:
        pairs = pairs[:, pairs[0] > 0]
        return pairs[:, np.argsort(-pairs[0], kind="stable")[:count]]

    found = by_row(lambda *both: best(np.array(both)), values, row_numbers(values))
    if isinstance(found, Sharded):
        found = found.shards.reduce(found.rule, lambda *both: best(np.hstack(both)))
    return np.sort(found[1].astype(np.intp))


def among(like: Any, rows: Indices) -> Flags:
    """Whether each row of `like` is one of `rows`."""
    return by_row(partial(np.isin, test_elements=rows), row_numbers(like))


class Sharded(NDArrayOperatorsMixin):
    """Its last axis is the rows. A reduction without an axis covers every axis, as NumPy's does."""

    def __init__(self, shards: Shards, rule: Rule) -> None:
        self.shards, self.rule = shards, rule

    def __reduce__(self) -> tuple[Any, ...]:
        return Sharded, (None, self.rule)

    @lazy
    def blank(self) -> Array:
        return self.rule(self.shards.blank)

    @lazy
    def shape(self) -> tuple[int, ...]:
        return (*self.blank.shape[:-1], self.shards.reduce(lambda part: len(_numbers(part)), operator.add))

    def __len__(self) -> int:
        return self.blank.shape[0] if self.blank.ndim > 1 else self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        last = key[-1] if type(key) is tuple else key
        if isinstance(last, Part):
            return self.rule(last)[key[:-1] if type(key) is tuple else ()]
        if isinstance(last, Sharded):
            return Sharded(last.shards.where(last.rule), self.rule)
        if isinstance(key, np.ndarray):
            refuse()
        if isinstance(key, int | np.integer) and self.blank.ndim == 1:
            return gathered(self[row_numbers(self) == key])[0]
        return by_row(operator.itemgetter(key), self)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        refuse()

    __bool__ = __iter__ = __setitem__ = __array__

    def __getattr__(self, name: str) -> Any:
        if name in ("astype", "clip", "copy", "round"):
            return lambda *given: by_row(operator.methodcaller(name, *given), self)
        if not name.startswith("_") and hasattr(np.ndarray, name):
            refuse()
        raise AttributeError(name)

    def __array_ufunc__(self, ufunc: Any, method: str, *values: Any, out: Any = None, **options: Any) -> Any:
        """`out` is not written: after `a += b`, the name stands for a new rule."""
        if method != "__call__":
            refuse()
        return (total if ufunc in (np.matmul, np.vecdot) else by_row)(partial(ufunc, **options), *values)

    def __array_function__(self, function: Any, _: Any, values: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if function in (np.where, np.zeros_like, np.ones_like, np.full_like):
            return by_row(partial(function, **options), *values)
        if function in (np.count_nonzero, np.sum, np.einsum, np.bincount) and not options:
            return total(function, *values)
        return self.max() - self.min() if function is np.ptp else refuse()

    def sum(self, axis: int | None = None) -> Any:
        if axis is not None and 0 <= axis < self.blank.ndim - 1:
            return by_row(partial(np.sum, axis=axis), self)
        return total(partial(np.sum, axis=axis), self)

    def mean(self) -> float:
        return self.sum() / np.prod(self.shape)

    def max(self) -> Any:
        return self.shards.reduce(by_row(np.max, self).rule, np.maximum)

    def min(self) -> Any:
        return self.shards.reduce(by_row(np.min, self).rule, np.minimum)

    def any(self) -> bool:
        return bool(np.count_nonzero(self))

    def all(self) -> bool:
        return not np.count_nonzero(self == 0)

    def argmax(self, axis: int | None = None) -> Any:
        return by_row(partial(np.argmax, axis=axis), self) if axis else int(largest(self, 1)[0])

    def nonzero(self) -> tuple[Sharded]:
        """A mask selects rows here, as their numbers do elsewhere."""
        return (self != 0,)
