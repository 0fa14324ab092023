"""A dense matrix that is dear to read, and so is visited in tiles, for all running fits at once.

The columns of the working sets are kept in memory, in their own dtype.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from riata.arrays import Array, Floats, Indices, spans
from riata.design.base import Design, Scan
from riata.design.columns import BLOCK_ENTRIES, SAFE_SHIFT, Columns
from riata.design.dense import DenseDesign
from riata.design.lockstep import Lockstep
from riata.design.moments import Weighed, merged_moments
from riata.workers import Workers

_KEPT_SHARE, _FITS_SHARE = 0.15, 0.65  # of the memory; the kept columns are held twice while they are renewed
_SQUARES_BYTES = 330  # for each entry of a Gram matrix, in eleven fits
_WIDEST = 800


@dataclass
class _Request:
    weights: Floats | None = None
    residuals: Floats | None = None
    index: Indices | None = None
    answer: Any = None


class Findings(NamedTuple):
    moments: list[Weighed]
    products: Floats | None
    columns: Array


@dataclass(frozen=True)
class Visit:
    """What one pass does with each tile."""

    weights: list[Floats]
    residuals: Floats | None
    pivot: Floats | None
    index: Indices = field(default_factory=lambda: np.empty(0, np.intp))

    def within(self, rows: slice, columns: slice) -> Visit:
        index = self.index[slice(*np.searchsorted(self.index, [columns.start, columns.stop]))] - columns.start
        found = Visit([weights[rows] for weights in self.weights], None, None, index)
        if self.residuals is None or self.pivot is None:
            return found
        return replace(found, residuals=self.residuals[:, rows], pivot=self.pivot[columns])

    @property
    def is_empty(self) -> bool:
        return not (self.weights or self.residuals is not None or len(self.index))

    def __call__(self, tile: Array) -> Findings:
        design, products = DenseDesign(tile, Workers()), None
        moments = [
            (total, *design.moments(weights / total)) if (total := float(weights.sum())) else (0.0, tile[0], tile[0])
            for weights in self.weights
        ]
        if self.residuals is not None and self.pivot is not None:
            products = np.empty((len(self.residuals), tile.shape[1]))
            for run in spans(tile.shape[1], max(BLOCK_ENTRIES // len(tile), 64)):
                products[:, run] = self.residuals @ (tile[:, run] - self.pivot[run])
        return Findings(moments, products, tile[:, self.index].T)


class _Kept(NamedTuple):
    """Never changed once it is shared, but for rows of `values` that no column has yet."""

    values: Array  # slot × row
    slots: Indices  # each column's, or −1
    n_used: int


class TiledDesign(Design):
    is_sparse = False

    def __init__(self, shape: tuple[int, ...], dtype: Any, memory: int, workers: Workers) -> None:
        super().__init__(shape, shape[0] * shape[1] * dtype.itemsize, workers)
        self._memory, self._column_bytes = memory, self.n_rows * dtype.itemsize
        self._kept = _Kept(np.empty((0, self.n_rows), dtype), np.full(self.n_columns, -1, np.int32), 0)
        self.generous_width = min(math.isqrt(self.spare_bytes // _SQUARES_BYTES), _WIDEST)
        workers.sums_bytes = min(workers.sums_bytes, memory // 16)
        self._promise: Floats | None = None
        self._lockstep = Lockstep(self._serve, workers)

    @abstractmethod
    def _visit(self, visit: Visit, absorb: Callable[[Findings, slice, slice], None]) -> None:
        """Hands over the findings on each tile, with its rows and columns. Those of one column come in turn."""

    @abstractmethod
    def _streamed(self, index: Indices, centre: Floats, scale: Floats | None, rows: Indices | None) -> Columns:
        """`columns` that are read anew for each product."""

    @abstractmethod
    def _keeps(self, count: int) -> bool:
        """Whether a set of so many columns is brought into memory."""

    reads_whole_rows = False
    """Whether a few columns cost as much to read as all, so that likely ones are worth taking along."""

    @property
    def spare_bytes(self) -> int:
        return int(_FITS_SHARE * self._memory)

    def together(self, tasks: Sequence[Callable[[], Any]], most: int) -> list[Any]:
        return self._lockstep.map(tasks, most) if most > 1 else [task() for task in tasks]

    def _ask(self, request: _Request) -> Any:
        self._lockstep.ask(request)
        return request.answer

    def _moments(self, weights: Floats) -> tuple[Floats, Floats]:
        return self._ask(_Request(weights=weights))

    def scan(self, residuals: Floats, centre: Floats, scale: Floats) -> Scan:
        shift, sums = centre - self.plain_moments[0], residuals.sum(axis=1)
        values = self._ask(_Request(residuals=residuals))
        for row, total in zip(values, sums, strict=True):
            row -= total * shift
        # Products are taken about the mean of all rows. One that is far from this fit's centre costs digits.
        rounding = 2.0**-50 * self.n_rows * np.abs(residuals).sum(axis=1).max() * np.abs(shift) / scale
        return Scan(values, 1 / scale, rounding * (np.abs(shift) > SAFE_SHIFT * scale))

    def columns(
        self,
        index: Indices,
        centre: Floats,
        scale: Floats | None,
        *,
        rows: Indices | None = None,
        once: bool = False,
        replacing: Columns | None = None,
    ) -> Columns:
        if not self._keeps(len(index)):
            return self._streamed(index, centre, scale, rows)
        kept = self._kept  # read once, since another thread may replace it
        if (kept.slots[index] < 0).any():
            kept = self._ask(_Request(index=index))
        design = DenseDesign(kept.values.T, self.workers)
        once = once or 8 * len(index) * self.n_rows > self._memory // 100
        columns = design.columns(kept.slots[index].astype(np.intp), centre, scale, rows=rows, once=once)
        columns.index = index
        return columns

    def _serve(self, requests: list[_Request]) -> None:
        weighing, scanning, keeping = (
            [each for each in requests if getattr(each, kind) is not None] for kind in ("weights", "residuals", "index")
        )
        kept, fresh = self._room_for([each.index for each in keeping])  # type: ignore[misc]
        residuals = np.vstack([each.residuals for each in scanning]) if scanning else None  # type: ignore[misc]
        moments = np.zeros((len(weighing), 3, self.n_columns))
        for each in scanning:
            each.answer = np.zeros((len(each.residuals), self.n_columns))  # type: ignore[arg-type]

        def absorb(found: Findings, rows: slice, columns: slice) -> None:
            for sums, own in zip(moments, found.moments, strict=True):
                if own[0]:
                    sums[:, columns] = merged_moments(tuple(sums[:, columns]), own)
            start = 0
            for each in scanning:
                each.answer[:, columns] += found.products[start : (start := start + len(each.answer))]  # type: ignore[index]
            first = kept.n_used - len(fresh) + np.searchsorted(fresh, columns.start)
            kept.values[first : first + len(found.columns), rows] = found.columns

        pivot = self.plain_moments[0] if scanning else None
        self._visit(Visit([each.weights for each in weighing], residuals, pivot, fresh), absorb)  # type: ignore[misc]
        self._kept = kept
        for each, (_, mean, variance) in zip(weighing, moments, strict=True):
            each.answer = mean.copy(), np.maximum(variance, 0)
        for each in keeping:
            each.answer = kept
        if scanning and self.reads_whole_rows:
            sizes = np.array([np.abs(each.answer[-1]) for each in scanning]) / np.sqrt(self.plain_moments[1] + 1e-300)
            self._promise = (sizes / (sizes.mean(axis=1, keepdims=True) + 1e-300)).max(axis=0)

    def _room_for(self, sets: list[Indices]) -> tuple[_Kept, Indices]:
        """The kept columns as they will be after the pass, and those that it must read, which come last."""
        old, is_wanted = self._kept, np.zeros(self.n_columns, bool)
        for index in sets:
            is_wanted[index] = True
        room = min(int(_KEPT_SHARE * self._memory) // self._column_bytes, self.n_columns)
        if self._promise is not None and (likely := 3 * room // 4 - int(is_wanted.sum())) > 0:
            is_wanted[np.argpartition(np.where(is_wanted, 0, self._promise), -likely)[-likely:]] = True
        values, slots, count = old.values, old.slots.copy(), old.n_used
        if count + len(fresh := np.flatnonzero(is_wanted & (slots < 0))) > len(values):
            staying = np.flatnonzero(is_wanted & (slots >= 0))
            values = np.zeros((max(room, int(1.3 * is_wanted.sum())), self.n_rows), values.dtype)
            np.take(old.values, slots[staying], axis=0, out=values[: (count := len(staying))], mode="clip")
            slots[:], slots[staying] = -1, np.arange(count)
        slots[fresh] = count + np.arange(len(fresh))
        return _Kept(values, slots, count + len(fresh)), fresh
