"""Puts a table's numbers and its terms' entries together, in the storage that suits them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from riata.arrays import Array, ColumnList, spans
from riata.tables.factors import Entry
from riata.tables.frame import MANY_ROWS, threads_for
from riata.workers import Workers

_SPARSE_WIDTH = 4  # times the entries in a row
_SPARSE_SIZE = 1 << 18


def assemble(numbers: Array | Sequence[Array], entries: list[Entry], shape: tuple[int, int], workers: Workers) -> Any:
    """`numbers` are the first columns, and are not copied if that can be helped. `entries` place the others."""
    (n_rows, width), count = shape, len(numbers)
    if width > _SPARSE_WIDTH * (count + len(entries)) and width * n_rows > _SPARSE_SIZE:
        return _sparse([*map(Entry, range(count), numbers), *entries], shape, workers)
    if isinstance(numbers, np.ndarray) and not entries:
        return numbers.T
    first = count if n_rows >= MANY_ROWS else 0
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
