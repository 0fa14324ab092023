"""Missing values: finding them, and filling them in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from riata import mapped
from riata.arrays import Array, Flags, Floats
from riata.errors import InputError
from riata.tables.frame import Column, Frame, Labels

POLICIES = ("error", "drop", "impute")
MISSING = "(missing)"
"""The level that a missing label is imputed with."""


def gaps_in(frame: Frame) -> dict[str, Flags]:
    """The missing rows of each column that has any."""
    named: list[tuple[str, Column]] = list(frame.columns.items())
    suspects = (
        np.isnan(frame.numbers.sum(axis=1)).nonzero()[0]
        if isinstance(frame.numbers, np.ndarray)
        else range(len(frame.numbers))
    )
    named += [(frame.number_names[j], frame.numbers[j]) for j in suspects]
    found = {}
    for name, column in named:
        if isinstance(column, Labels):
            found[name] = column.codes < 0
        elif column.dtype.kind == "f" and np.isnan(column.sum()):
            found[name] = np.isnan(column)
    return {name: rows for name, rows in found.items() if rows.any()}


def require_none(gaps: Mapping[str, Flags], cure: str) -> None:
    if gaps:
        counts = [f"{name!r} ({rows.sum():,}, first in row {rows.argmax()})" for name, rows in list(gaps.items())[:8]]
        more = f" and {len(gaps) - 8:,} more columns" * (len(gaps) > 8)
        raise InputError(f"values are missing in {', '.join(counts)}{more}; {cure}")


@dataclass(frozen=True, eq=False)
class Fills:
    """The weighted mean of each numeric column."""

    columns: Mapping[str, float]
    numbers: Floats

    @classmethod
    def learn(cls, frame: Frame, weights: Floats, fallback: Fills | None = None) -> Fills:
        """A column without any weighted value takes its `fallback`. It is then constant, so that has no effect."""
        names = [name for name, column in frame.columns.items() if not isinstance(column, Labels)]
        means = np.array([_mean(column, weights) for column in (*map(frame.values, names), *frame.numbers)])
        if fallback is not None:
            means = np.where(np.isnan(means), [*fallback.columns.values(), *fallback.numbers], means)
        elif np.isnan(means).any():
            name = [*names, *frame.number_names][int(np.isnan(means).argmax())]
            raise InputError(f"column {name!r} has no values to impute from; leave it out with drop={[name]!r}")
        return cls(dict(zip(names, means.tolist(), strict=False)), means[len(names) :])

    def applied(self, frame: Frame) -> Frame:
        gaps = gaps_in(frame)
        filled = {name: self._filled(name, column) for name, column in frame.columns.items() if name in gaps}
        numbers = frame.numbers
        if len(gaps) > len(filled) and frame.is_on_disk:
            numbers = mapped.zeros_on_disk((len(numbers), frame.n_rows), np.float64)
            for target, column, fill in zip(numbers, frame.numbers, self.numbers, strict=True):
                target[:] = np.where(np.isnan(column), fill, column)
        elif len(gaps) > len(filled) and isinstance(numbers, np.ndarray):
            numbers = np.where(np.isnan(numbers), self.numbers[:, None], numbers)
        elif len(gaps) > len(filled):
            triples = zip(frame.number_names, numbers, self.numbers, strict=True)
            numbers = [np.where(gaps[name], fill, column) if name in gaps else column for name, column, fill in triples]
        return replace(frame.replacing(filled), numbers=numbers)

    def _filled(self, name: str, column: Column) -> Column:
        if not isinstance(column, Labels):
            return np.where(np.isnan(column), np.float64(self.columns[name]), column)
        levels = tuple(dict.fromkeys([*column.levels, MISSING]))
        return Labels(np.where(column.codes < 0, levels.index(MISSING), column.codes), levels)


def _mean(column: Array, weights: Floats) -> float:
    known = np.isfinite(column)  # infinity is refused later, with its row
    weights, values = weights * known, np.where(known, column, 0).astype(float, copy=False)
    pivot = values[weights.argmax()]  # so that a constant column stays exactly constant
    return float(pivot + weights @ (values - pivot) / weights.sum())
