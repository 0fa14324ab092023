"""What is learnt from the numeric columns' z-scores: terms of degree 2, and which training rows are outliers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata.arrays import Flags, Floats, Indices, spans
from riata.design import Design
from riata.errors import InputError, listing
from riata.names import repeated

MOST_PRODUCTS, MOST_ENTRIES = 2_000_000, 1_000_000_000
_ENTRIES_AT_ONCE = 1 << 22


def values_of(design: Design, index: Indices) -> Floats:
    """A row for each of the columns `index`."""
    return design.columns(index, np.zeros(len(index)), None, once=True).all_rows().transposed()[1:]


def _runs(design: Design, index: Indices) -> Iterator[tuple[Indices, Floats]]:
    for span in spans(len(index), _ENTRIES_AT_ONCE // design.n_rows):
        yield index[span], values_of(design, index[span])


def _has_many_values(values: Floats, means: Floats | None) -> Flags:
    """Over two, beside any `means` that fill the gaps."""
    low, high = values.min(axis=1)[:, None], values.max(axis=1)[:, None]
    is_inside = (low < values) & (values < high)
    if means is not None:
        is_inside &= np.abs(values - means[:, None]) > 1e-7 * (high - low)
    return np.asarray(is_inside.any(axis=1))


def outliers(design: Design, numeric: Indices, weights: Floats, limit: float, is_imputed: bool) -> Flags:
    """The rows of positive weight that have |z| over `limit`. A two-valued column is a label, and has no outliers."""
    (mean, variance), used = design.moments(weights / weights.sum()), weights > 0
    is_far = np.zeros(design.n_rows, bool)
    for index, values in _runs(design, numeric):
        is_measure = _has_many_values(values[:, used], mean[index] if is_imputed else None)
        reach = np.where(is_measure, limit * np.sqrt(variance[index]), np.inf)
        is_far |= (np.abs(values - mean[index, None]) > reach[:, None]).any(axis=0)
    if 2 * (count := np.count_nonzero(is_far & used)) > np.count_nonzero(used):
        raise InputError(
            f"z_limit={limit:g} would remove {count:,} of {np.count_nonzero(used):,} training rows, since one far "
            f"value in any of {len(numeric):,} columns is enough; raise it"
        )
    return is_far & used


@dataclass(frozen=True, eq=False)
class Expansion:
    """Squares and products of the standardised `columns`, which follow the plain columns in the matrix."""

    plain_names: Sequence[str]
    columns: Indices
    is_squared: Flags
    """The square of a two-valued column would only repeat it."""
    centre: Floats
    scale: Floats

    @classmethod
    def plan(cls, design: Design, names: Sequence[str], numeric: Indices, means: Floats | None) -> Expansion:
        """Which terms there are. Their centres and scales are yet to be `learnt`. Gaps were filled with any `means`."""
        if not len(numeric):
            raise InputError("degree=2 needs a numeric column; for products of factors, use a formula")
        count = len(numeric) * (len(numeric) + 1) // 2
        if count > MOST_PRODUCTS or count * design.n_rows > MOST_ENTRIES:
            raise InputError(
                f"degree=2 would make {count:,} terms on {design.n_rows:,} rows; the limits are {MOST_PRODUCTS:,} "
                f"terms and {MOST_ENTRIES:,} entries. Name the ones that matter in a formula"
            )
        runs = _runs(design, numeric)
        is_squared = np.concatenate([_has_many_values(x, None if means is None else means[index]) for index, x in runs])
        return cls(names, numeric, is_squared, np.zeros(len(numeric)), np.ones(len(numeric)))

    def learnt(self, design: Design, weights: Floats) -> Expansion:
        mean, variance = (moment[self.columns] for moment in design.moments(weights / weights.sum()))
        return replace(self, centre=mean, scale=np.sqrt(np.where(variance > 0, variance, 1)))

    @property
    def pairs(self) -> tuple[Indices, Indices]:
        """Each term's two places among `columns`: first the squares, then the products."""
        squared, (left, right) = self.is_squared.nonzero()[0], np.triu_indices(len(self.columns), 1)
        return np.concatenate([squared, left]), np.concatenate([squared, right])

    def names(self) -> tuple[str, ...]:
        own, (left, right) = [self.plain_names[j] for j in self.columns.tolist()], self.pairs
        pairs = zip(left.tolist(), right.tolist(), strict=True)
        names = (*self.plain_names, *(f"{own[i]}^2" if i == j else f"{own[i]}:{own[j]}" for i, j in pairs))
        if twice := repeated(names):
            raise InputError(f"degree=2 would repeat the names {listing(twice)}; rename or drop those columns")
        return names

    def matrix(self, design: Design, values: Floats | None = None) -> Any:
        """The design's matrix with the terms after it. `values` are those of `columns`, if it has them elsewhere."""
        values = values_of(design, self.columns) if values is None else values
        z = (values - self.centre[:, None]) / self.scale[:, None]
        left, right = self.pairs
        terms = z[left]
        for span in spans(len(left), _ENTRIES_AT_ONCE // (design.n_rows or 1)):
            terms[span] *= z[right[span]]
        return design.with_columns(terms)
