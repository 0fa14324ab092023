"""A Dask collection's blocks, and the same rows of other values beside each."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from riata import checks
from riata.cluster.shards import Blocks
from riata.errors import InputError
from riata.names import are_names


def is_dask(value: object) -> bool:
    return "dask" in sys.modules and type(value).__module__.partition(".")[0] in ("dask", "dask_expr")


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def runs_of(lengths: Sequence[int]) -> list[slice]:
    return list(itertools.starmap(slice, itertools.pairwise(itertools.accumulate(lengths, initial=0))))


class Pieces(NamedTuple):
    delayed: Sequence[Any]
    """Row by row of the grid."""
    lengths: list[int]
    widths: list[int]

    @classmethod
    def of(cls, collection: Any, name: str, *, keep: bool = True) -> Pieces:
        import dask

        is_array = hasattr(collection, "chunks")
        if name == "X" and collection.ndim != 2:
            raise InputError("X must be a Dask array with rows and columns, or a Dask data frame")
        if is_array and not isinstance(collection._meta, np.ndarray):
            raise InputError(f"the blocks of {name} must be NumPy arrays, not {type(collection._meta).__name__}")
        delayed = list(collection.to_delayed().ravel()) if is_array else collection.to_delayed()
        if keep:  # under keys of their own, since the scheduler may still be forgetting those of an earlier call
            delayed = Blocks(list(map(dask.delayed(_itself), delayed))).delayed
        across = collection.numblocks[1] if is_array and collection.ndim > 1 else 1
        is_known = is_array and not np.isnan(collection.shape).any()
        shapes = (
            list(itertools.product(*collection.chunks))
            if is_known
            else dask.compute(*map(dask.delayed(np.shape), delayed))
        )
        return cls(delayed, [shape[0] for shape in shapes[::across]], [shape[-1] for shape in shapes[:across]])

    def rows(self) -> list[Any]:
        """A delayed value for each block of whole rows."""
        import dask

        delayed, across = self.delayed, len(self.widths)
        if across == 1:
            return list(delayed)
        return [dask.delayed(np.hstack)(list(delayed[k : k + across])) for k in range(0, len(delayed), across)]


def _itself(value: Any) -> Any:
    return value


def lined_up(X: Pieces, given: Mapping[str, Any], *, keep: bool = True) -> list[Any]:
    """For each block of X's rows, a delayed pair of it and its part of each value."""
    import dask

    columns = [_cut(role, value, runs_of(X.lengths), keep) for role, value in given.items()]
    return [
        dask.delayed(_paired)(block, tuple(given), *values) for block, *values in zip(X.rows(), *columns, strict=True)
    ]


def _cut(role: str, value: Any, runs: list[slice], keep: bool) -> list[Any]:
    import dask

    if not is_dask(value) and (value is None or isinstance(value, str | int | float | np.number) or are_names(value)):
        return [value] * len(runs)
    if is_dask(value):
        pieces = Pieces.of(value, role, keep=keep)
        blocks, own = pieces.rows(), runs_of(pieces.lengths)
    else:
        blocks, own = [], [slice(0, len(value := np.atleast_1d(checks.array(value, role))))]
    if own[-1].stop != runs[-1].stop:
        raise InputError(f"{role} has {own[-1].stop:,} rows, but X has {runs[-1].stop:,}")
    if not blocks:
        return [value[run] for run in runs]
    stops, parts = [run.stop for run in own], []
    for run in runs:
        first, last = np.searchsorted(stops, [min(run.start + 1, run.stop), run.stop])
        parts.append(
            dask.delayed(_rows_of)(run.start - own[first].start, run.stop - run.start, *blocks[first : last + 1])
        )
    return parts


def _rows_of(start: int, count: int, *blocks: Any) -> Any:
    return np.concatenate([np.asarray(block) for block in blocks])[start : start + count]


def _paired(block: Any, roles: tuple[str, ...], *values: Any) -> tuple[Any, dict[str, Any]]:
    return block, dict(zip(roles, values, strict=True))
