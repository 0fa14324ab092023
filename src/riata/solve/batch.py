"""Solutions at a run of λ values, as the solver hands them out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from riata.arrays import Flags, Floats, Indices


class Batch(NamedTuple):
    lambdas: Floats
    columns: Indices
    points: Floats
    """A row per λ: the intercept, then the coefficients of `columns`, for centred columns of unit variance."""
    losses: Floats
    kkt: Floats
    converged: Flags

    def select(self, rows: slice | Flags | Indices) -> Batch:
        lambdas, columns, *others = self
        return Batch(lambdas[rows], columns, *(field[rows] for field in others))  # type: ignore[arg-type]


def joined(batches: Iterable[Batch], most_entries: int) -> Iterator[Batch]:
    """Neighbours as one, on the sorted columns that they use, since each batch costs its reader the same fixed time."""
    held: list[Batch] = []
    for batch in batches:
        held.append(batch)
        if sum(len(each.lambdas) for each in held) * len(batch.columns) > most_entries:
            yield as_one(held)
            held = []
    if held:
        yield as_one(held)


def as_one(batches: list[Batch], *kept: Indices) -> Batch:
    """On the columns that they use, and any that must be `kept`."""
    if len(batches) == 1:
        return batches[0]
    lambdas, columns, _, *facts = zip(*batches, strict=True)
    used = [batch.points.any(axis=0) | (np.arange(1 + len(batch.columns)) == 0) for batch in batches]
    chosen = [index[is_used[1:]] for index, is_used in zip(columns, used, strict=True)]
    union = np.unique(np.concatenate([*chosen, *kept]))
    points, start = np.zeros((sum(map(len, lambdas)), 1 + len(union))), 0
    for batch, index, is_used in zip(batches, chosen, used, strict=True):
        rows = points[start : (start := start + len(batch.lambdas))]
        rows[:, np.concatenate([[0], 1 + union.searchsorted(index)])] = batch.points[:, is_used]
    return Batch(np.concatenate(lambdas), union, points, *map(np.concatenate, facts))
