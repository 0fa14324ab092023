"""Solutions at a run of λ values, as the solver hands them out."""

from __future__ import annotations

from typing import NamedTuple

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
