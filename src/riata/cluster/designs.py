"""The two storages on a cluster: tall data by rows, and wide data by tiles."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from riata import mapped
from riata.arrays import Array, Floats, Indices, spans
from riata.cluster.shards import Blocks, Cluster, Shard
from riata.design import Block, Columns, Design, Moments, Storage
from riata.design.columns import BLOCK_ENTRIES, LEAST_BLOCK_ROWS, ExplicitBlock, SplitBlock
from riata.design.dense import DenseDesign
from riata.design.moments import merged_moments
from riata.design.tiled import Findings, TiledDesign, Visit
from riata.sharded import Part, Sharded, gathered, refuse
from riata.workers import Workers

_WHOLE_SHARD = 1 << 62


@dataclass(frozen=True)
class RowBlocks(Storage):
    shape: tuple[int, int]
    cluster: Cluster

    def design(self, workers: Workers) -> Design:
        return _TallDesign(self, workers)


def _read(index: Indices, centre: Floats, scale: Floats | None, part: Part) -> Block:
    shard, rows = part
    if not shard.matrix.shape[0]:
        return ExplicitBlock(np.empty((1 + len(index), 0)))
    own = Shard(0, shard.matrix[rows], {}).design
    return own.columns(index, centre, scale, once=True).all_rows()


class _TallDesign(Design):
    is_sparse = False
    widest_unscreened = 2000  # a scan would be one more round

    def __init__(self, matrix: RowBlocks, workers: Workers) -> None:
        super().__init__(matrix.shape, 8 * matrix.shape[0] * matrix.shape[1], workers)
        self._cluster = matrix.cluster

    @property
    def spare_bytes(self) -> int:
        return 1 << 62  # the rows' values are on the workers

    def moments(self, weights: Any) -> tuple[Floats, Floats]:
        return self._moments(weights)

    def _moments(self, weights: Any) -> tuple[Floats, Floats]:
        def of_shard(part: Part) -> tuple[float, Floats, Floats] | None:
            own = weights[part]
            return (total, *part.shard.design.moments(own / total)) if (total := own.sum()) else None

        return self._cluster.reduce(of_shard, merged_moments, size=_WHOLE_SHARD)[1:]

    def least_squares_moments(self, y: Any, weights: Any, sets: Sequence[Any]) -> list[Moments]:
        def of_shard(part: Part) -> list[Moments | None]:
            own, design, values = weights[part], part.shard.design, y[part]
            chosen = [np.flatnonzero(own * (True if rows is None else rows[part])) for rows in sets]
            return [Moments.of(design, values, own, rows) if len(rows) else None for rows in chosen]

        def join(*both: list[Moments | None]) -> list[Moments | None]:
            return [Moments.merged([a, b]) if a and b else a or b for a, b in zip(*both, strict=True)]

        return self._cluster.reduce(of_shard, join, size=_WHOLE_SHARD)

    def columns(
        self,
        index: Indices,
        centre: Floats,
        scale: Floats | None,
        *,
        rows: Any = None,
        once: bool = False,
        replacing: Columns | None = None,
    ) -> Columns:
        self.workers.checkpoint()
        if not (rows is None or isinstance(rows, Sharded)):
            refuse()
        cluster: Any = self._cluster if rows is None else rows.shards.where(rows.rule)
        kind = _AllRows if rows is None else _SomeRows
        block_rows = max(4 * BLOCK_ENTRIES // (1 + len(index)), LEAST_BLOCK_ROWS)
        return kind(index, self.n_rows, cluster, partial(_read, index, centre, scale), block_rows)

    def first_unusable(self) -> tuple[int, int, float] | None:
        def of_shard(part: Part) -> tuple[int, int, float] | None:
            found = part.shard.design.first_unusable()
            return found and (part.shard.start + found[0], *found[1:])

        return self._cluster.reduce(of_shard, min, None, _WHOLE_SHARD)

    def row(self, index: int) -> Floats:
        refuse()

    def times(self, index: Indices, coefs: Floats) -> Floats:
        refuse()

    def with_columns(self, extra: Floats) -> Any:
        refuse()


class _AllRows(Columns):
    def all_rows(self) -> Block:
        refuse()


class _SomeRows(Columns):
    """The test for separation brings a few rows to the client."""

    def all_rows(self) -> Block:
        read: Any = self.read
        return ExplicitBlock(gathered(Sharded(self.workers, lambda part: read(part).transposed())))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Tiles(Storage):
    shape: tuple[int, int]
    dtype: Any
    blocks: Blocks
    places: list[tuple[slice, slice]]

    def design(self, workers: Workers) -> Design:
        return _WideDesign(self, workers)


class _WideDesign(TiledDesign):
    """The rows are few, so y and the working sets come to the client."""

    def __init__(self, tiles: Tiles, workers: Workers) -> None:
        super().__init__(tiles.shape, tiles.dtype, mapped.budget_for(0, workers.memory), workers)
        self._tiles = tiles

    def _each(self, task: Callable[[Array, Any], Any], given: Callable[[slice, slice], Any]) -> Any:
        """Pairs of each tile's result and its place. `given` says what the tile is sent."""
        self.workers.checkpoint()
        places = self._tiles.places
        return zip(self._tiles.blocks.each(task, [given(*place) for place in places]), places, strict=True)

    def _visit(self, visit: Visit, absorb: Callable[[Findings, slice, slice], None]) -> None:
        for found, place in self._each(lambda tile, own: own(tile), visit.within):
            absorb(found, *place)

    def _keeps(self, count: int) -> bool:
        return 2 * count <= self.n_columns or count * self._column_bytes <= self._memory // 10

    def _streamed(self, index: Indices, centre: Floats, scale: Floats | None, rows: Indices | None) -> Columns:
        def read(part: slice, run: slice) -> Block:
            return self.columns(index[run], centre[run], None if scale is None else scale[run], rows=rows).read(part)

        n_rows, alone = self.n_rows if rows is None else len(rows), self.workers.alone()
        runs = spans(len(index), self._memory // 10 // self._column_bytes)
        return Columns(index, n_rows, alone, lambda part: SplitBlock(runs, partial(read, part), alone), n_rows)

    def row(self, index: int) -> Floats:
        found = self._each(
            lambda tile, row: tile[row] if 0 <= row < len(tile) else [], lambda rows, _: index - rows.start
        )
        return np.concatenate([values for values, _ in found], dtype=float)

    def times(self, index: Indices, coefs: Floats) -> Floats:
        points = np.column_stack([np.zeros(coefs.shape[1]), coefs.T])
        return self.columns(index, np.zeros(len(index)), None, once=True).times(points).T

    def with_columns(self, extra: Floats) -> Any:
        refuse("degree=2")

    def first_unusable(self) -> tuple[int, int, float] | None:
        results = self._each(lambda tile, _: DenseDesign(tile, Workers()).first_unusable(), lambda *_: None)
        return min(
            ((rows.start + at[0], columns.start + at[1], at[2]) for at, (rows, columns) in results if at), default=None
        )
