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
    def of(cls, collection: Any, delayed: Sequence[Any]) -> Pieces:
        import dask

        is_array = hasattr(collection, "chunks")
        across = collection.numblocks[1] if is_array and collection.ndim > 1 else 1
        if is_array and not np.isnan(collection.shape).any():
            shapes = list(itertools.product(*collection.chunks))
        else:
            shapes = dask.compute(*map(dask.delayed(np.shape), delayed))
        return cls(delayed, [shape[0] for shape in shapes[::across]], [shape[-1] for shape in shapes[:across]])

    def gathered(self, name: str) -> Any:
        import dask

        return _rows_of(name, 0, sum(self.lengths), *dask.compute(*self.rows()))

    def rows(self) -> list[Any]:
        """A delayed value for each block of whole rows."""
        import dask

        delayed, across = self.delayed, len(self.widths)
        if across == 1:
            return list(delayed)
        return [dask.delayed(np.hstack)(list(delayed[k : k + across])) for k in range(0, len(delayed), across)]


def in_pieces(given: Mapping[str, Any], *, keep: bool) -> dict[str, Any]:
    """`given`, which includes X, with `Pieces` for its Dask collections.

    They are computed together: a shuffle that ran once for X and again for y would order their rows differently.
    """
    import dask

    if given["X"].ndim != 2:
        raise InputError("X must be a Dask array with rows and columns, or a Dask data frame")
    collections = {name: value for name, value in given.items() if is_dask(value)}
    for name, value in collections.items():
        if hasattr(value, "chunks") and not isinstance(value._meta, np.ndarray):
            raise InputError(f"the blocks of {name} must be NumPy arrays, not {type(value._meta).__name__}")
    if len(collections) > 1 and (keep or any(map(_may_be_shuffled, collections.values()))):
        collections = dict(zip(collections, dask.persist(*collections.values()), strict=True))
    lists = [each.to_delayed() for each in collections.values()]
    lists = [list(each.ravel()) if isinstance(each, np.ndarray) else each for each in lists]
    delayed: Sequence[Any] = list(itertools.chain(*lists))
    if keep:
        delayed = Blocks(list(map(dask.delayed(_itself), delayed))).delayed
    runs = runs_of(list(map(len, lists)))
    return dict(given) | {
        name: Pieces.of(each, delayed[run]) for (name, each), run in zip(collections.items(), runs, strict=True)
    }


def _may_be_shuffled(collection: Any) -> bool:
    return not hasattr(collection, "chunks") or bool(np.isnan(collection.shape).any())


def _itself(value: Any) -> Any:
    return value


def lined_up(X: Pieces, given: Mapping[str, Any]) -> list[Any]:
    """For each block of X's rows, a delayed pair of it and its part of each value."""
    import dask

    columns = [_cut(role, value, runs_of(X.lengths)) for role, value in given.items()]
    return [
        dask.delayed(_paired)(block, tuple(given), *values) for block, *values in zip(X.rows(), *columns, strict=True)
    ]


def _cut(role: str, value: Any, runs: list[slice]) -> list[Any]:
    import dask

    if not isinstance(value, Pieces) and (
        value is None or isinstance(value, str | int | float | np.number) or are_names(value)
    ):
        return [value] * len(runs)
    if isinstance(value, Pieces):
        blocks, own = value.rows(), runs_of(value.lengths)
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
            dask.delayed(_rows_of)(role, run.start - own[first].start, run.stop - run.start, *blocks[first : last + 1])
        )
    return parts


def _rows_of(role: str, start: int, count: int, *blocks: Any) -> Any:
    return np.concatenate([checks.array(block, role) for block in blocks])[start : start + count]


def _paired(block: Any, roles: tuple[str, ...], *values: Any) -> tuple[Any, dict[str, Any]]:
    return block, dict(zip(roles, values, strict=True))
