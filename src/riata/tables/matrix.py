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
    if isinstance(numbers, np.ndarray) and not entries:
        return numbers.T
    size, sources = 8 * n_rows * (count + len(entries)), [*numbers[:1], *(entry.value for entry in entries)]
    if 3 * size > mapped.budget_for(size, workers.memory) and any(map(mapped.is_mapped, sources)):
        return _on_disk(numbers, entries, shape, workers)
    if width > _SPARSE_WIDTH * (count + len(entries)) and width * n_rows > _SPARSE_SIZE:
        return _sparse([*map(Entry, range(count), numbers), *entries], shape, workers)
    if count and n_rows >= MANY_ROWS:
        return ColumnList((*numbers, *_filled(np.zeros((width - count, n_rows)), entries, count, workers)))
    transposed = np.zeros((width, n_rows))
    if count:
        transposed[:count] = numbers
    return _filled(transposed, entries, 0, workers).T


def _on_disk(numbers: Array | Sequence[Array], entries: list[Entry], shape: tuple[int, int], workers: Workers) -> Any:
    if not entries and (matrix := ColumnList(tuple(numbers)).as_one()) is not None:
        return matrix
    entries = [*map(Entry, range(len(numbers)), numbers), *entries]
    transposed = mapped.zeros_on_disk(shape[::-1], mapped.holding([entry.value.dtype for entry in entries]))
    return _filled(transposed, entries, 0, workers).T


def _filled(transposed: Array, entries: list[Entry], first: int, workers: Workers) -> Array:
    """`transposed` has a row for each column from the `first`."""
    n_rows = transposed.shape[1]

    def fill(entry: Entry) -> None:
        if isinstance(entry.place, int):
            transposed[entry.place - first] = entry.value
        else:
            transposed.ravel()[(entry.place - first) * np.intp(n_rows) + np.arange(n_rows)] = entry.value

    workers.map(fill, entries, threads_for(n_rows))
    return transposed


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
