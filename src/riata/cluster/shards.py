"""Runs tasks where the rows are. A task keeps no state, so Dask can run it again if its worker is lost."""

from __future__ import annotations

import operator
import pickle
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from riata.arrays import spans
from riata.design import Design, as_design
from riata.errors import InputError, with_rows
from riata.sharded import Part, Rule, Sharded
from riata.workers import Workers

_FAN_IN = 8
_PART_ROWS = 1 << 14


class Shard(NamedTuple):
    start: int
    """The number of its first row in all the data."""
    matrix: Any
    values: dict[str, Any]

    @property
    def design(self) -> Design:
        return as_design(self.matrix, may_be_empty=True)


class Blocks:
    """Values that the user's scheduler keeps, one for each block of rows."""

    def __init__(self, delayed: Sequence[Any], scheduler: Any = None) -> None:
        import dask

        # Fits run on threads of their own, which would not see a client that the caller's thread has made current.
        self._scheduler = scheduler or dask.base.get_scheduler(collections=delayed)
        self.delayed = dask.persist(*delayed, scheduler=self._scheduler)
        self.each(lambda _: None)  # until then, dropping what they are made from would lose them

    def _calls(self, task: Callable[..., Any], *others: Sequence[Any]) -> list[Any]:
        import cloudpickle
        import dask

        code, name = cloudpickle.dumps(task), f"riata-{uuid.uuid4().hex}"
        call, sent = dask.delayed(_call), dask.delayed(code, name=f"{name}-task", traverse=False)
        own = map(pickle.dumps, zip(*others, strict=True) if others else [()] * len(self.delayed))
        return [
            call(sent, *each, dask_key_name=f"{name}-{k}") for k, each in enumerate(zip(self.delayed, own, strict=True))
        ]

    def then(self, task: Callable[..., Any], *others: Sequence[Any]) -> Blocks:
        return Blocks(self._calls(task, *others), self._scheduler)

    def each(self, task: Callable[..., Any], *others: Sequence[Any]) -> list[Any]:
        import dask

        return list(dask.compute(*self._calls(task, *others), scheduler=self._scheduler, optimize_graph=False))

    def joined(self, task: Callable[[Any], Any], join: Callable[[Any, Any], Any]) -> Any:
        """The results are joined on the workers, in a fixed order. Those that are None are left out."""
        import cloudpickle
        import dask

        level, code = self._calls(task), cloudpickle.dumps(join)
        while len(level) > 1:
            level = [dask.delayed(_join)(code, *level[k : k + _FAN_IN]) for k in range(0, len(level), _FAN_IN)]
        return level[0].compute(scheduler=self._scheduler, optimize_graph=False)


def _call(code: bytes, value: Any, own: bytes) -> Any:
    with np.errstate(all="ignore"):
        return pickle.loads(code)(value, *pickle.loads(own))


def _join(code: bytes, *results: Any) -> Any:
    return _folded(pickle.loads(code), results)


def _folded(join: Callable[[Any, Any], Any], results: Any) -> Any:
    found = None
    for result in results:
        found = result if found is None else found if result is None else join(found, result)
    return found


def counting_from(start: int, task: Callable[[], Any]) -> Any:
    """Errors about a block's rows name their places in all the data."""
    try:
        return task()
    except InputError as error:
        raise InputError(with_rows(str(error), lambda row: f"row {start + row}")) from None


class _PartsOf(tuple[int, int]):
    """Stands for the parts of every shard, of at most so many rows. It has the length of several."""


class Cluster(Workers):
    """The rows of some `Shard`s, or those of them that meet some conditions. Other work runs on the local threads."""

    def __init__(self, blocks: Blocks, blank: Shard, conditions: tuple[Rule, ...] = ()) -> None:
        super().__init__()
        self.blocks, self.blank, self._conditions = blocks, Part(blank, slice(0, 0)), conditions

    def __reduce__(self) -> tuple[Any, ...]:
        return Workers, ()

    def where(self, rule: Rule) -> Cluster:
        return Cluster(self.blocks, self.blank.shard, (*self._conditions, rule))

    def values(self, name: str) -> Any:
        if self.blank.shard.values.get(name) is None:
            return None
        return Sharded(self, lambda part: part.shard.values[name][part.rows])

    def reduce(self, task: Rule, join: Callable[[Any, Any], Any], empty: Any = 0, size: int = _PART_ROWS) -> Any:
        conditions = self._conditions

        def of_part(part: Part) -> Any:
            for condition in conditions:
                rows = np.r_[part.rows][condition(part)]
                if not len((part := Part(part.shard, rows)).rows):  # type: ignore[arg-type]
                    return None
            return task(part)

        def of_shard(shard: Shard) -> Any:
            parts = spans(count, size) if (count := shard.matrix.shape[0]) else []
            return _folded(join, (of_part(Part(shard, rows)) for rows in parts))

        return empty if (found := self.blocks.joined(of_shard, join)) is None else found

    def row_parts(self, n_rows: int, size: int) -> Any:
        return _PartsOf((size, size))

    def sum(self, task: Callable[[Any], Any], items: Sequence[Any], result_bytes: int = 1) -> Any:
        if isinstance(items, _PartsOf):
            return self.reduce(task, operator.add, size=items[0])
        return super().sum(task, items, result_bytes)

    def along_rows(self, task: Callable[[Any], Any], parts: Sequence[Any]) -> Any:
        return Sharded(self, task)
