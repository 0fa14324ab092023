"""Puts a table's numbers and its terms' entries together, in the storage that suits them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from riata import mapped
from riata.arrays import Array, ColumnList, spans
from riata.tables.factors import Entry
from riata.tables.frame import MANY_ROWS, threads_for
from riata.workers import Workers

_SPARSE_WIDTH = 4  # times the entries in a row
_SPARSE_SIZE = 1 << 18


def assemble(numbers: Array | Sequence[Array], entries: list[Entry], shape: tuple[int, int], workers: Workers) -> Any:
    """`numbers` are the first columns, and are not copied if that can be helped. `entries` place the others."""
    (n_rows, width), count = shape, len(numbers)
    sources = [*numbers[:1], *(entry.value for entry in entries)]
    room = mapped.budget_for(8 * n_rows * (count + len(entries)), workers.memory)
    is_on_disk = 24 * n_rows * (count + len(entries)) > room and any(map(mapped.is_mapped, sources))
    if width > _SPARSE_WIDTH * (count + len(entries)) and width * n_rows > _SPARSE_SIZE and not is_on_disk:
        return _sparse([*map(Entry, range(count), numbers), *entries], shape, workers)
    if isinstance(numbers, np.ndarray) and not entries:
        return numbers.T
    if is_on_disk and not entries and (matrix := ColumnList(tuple(numbers)).as_one()) is not None:
        return matrix
    first = count if n_rows >= MANY_ROWS and not is_on_disk else 0
    if is_on_disk:
        transposed = mapped.zeros_on_disk(
            (width, n_rows), mapped.holding([each.dtype for each in (*numbers, *sources)])
        )
        for target, column in zip(transposed, numbers, strict=False):
            target[:] = column
    else:
        transposed = np.zeros((width - first, n_rows))
        if count > first:
            transposed[:count] = numbers

    def fill(entry: Entry) -> None:
        if isinstance(entry.place, int):
            transposed[entry.place - first] = entry.value
        else:
            transposed.ravel()[(entry.place - first) * np.intp(n_rows) + np.arange(n_rows)] = entry.value

    workers.map(fill, entries, threads_for(n_rows))
    return ColumnList((*numbers, *transposed)) if first else transposed.T


def _sparse(entries: list[Entry], shape: tuple[int, int], workers: Workers) -> Any:
    """Fills compressed rows of equal length, a block at a time, and then squeezes out their zeros."""
    size = shape[0] * len(entries)
    index_type = np.int32 if size < 2**31 else np.int64
    data, places = np.empty((shape[0], len(entries))), np.empty((shape[0], len(entries)), index_type)

    def fill(rows: slice) -> None:
        for j, (place, value) in enumerate(entries):
            data[rows, j], places[rows, j] = value[rows], place if isinstance(place, int) else place[rows]

    workers.map(fill, spans(shape[0], max(_SPARSE_SIZE // len(entries), 4096)))
    matrix = sparse.csr_array(
        (data.ravel(), places.ravel(), np.arange(0, size + 1, len(entries), dtype=index_type)), shape
    )
    matrix.eliminate_zeros()
    return matrix
