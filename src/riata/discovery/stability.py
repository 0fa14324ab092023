"""The result of `stability`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from riata import checks, plots
from riata.arrays import Flags, Floats, Indices, read_only
from riata.discovery.finding import Finding
from riata.errors import listing
from riata.lazy import lazy
from riata.per_column import positions
from riata.results import Table
from riata.results.table import number
from riata.results.text import counted, printable

_OFTEN = 0.25


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Finding):
    """The result of `stability`: how often each column was selected."""

    frequency: Floats
    """The share of the resamples that selected each column. It is 1 for an unpenalised one."""
    threshold: float
    """The frequency from which a column is `selected`."""
    bound: float
    """On the expected number of false selections. A bootstrap has none, so it is NaN."""
    n_failed: int
    """The resamples that had no fit. They count as selecting nothing."""
    _entered: Indices
    """A row for each resample, with its columns in the order of entry, and then −1."""
    _clusters: tuple[Indices, ...]
    _free: Flags

    caption = "How often each column was among the first to enter."

    @property
    def selected(self) -> Indices:
        """The columns whose frequency reaches the threshold."""
        return np.flatnonzero(self.frequency >= self.threshold - 1e-12)

    @property
    def max_columns(self) -> int:
        """The most that a resample selected."""
        return self._entered.shape[1]

    @property
    def clusters(self) -> tuple[tuple[str, ...], ...]:
        """The names in each set of correlated columns of which some was selected, with the most frequent first."""
        return tuple(tuple(self._names(members)) for members in self._clusters)

    @lazy
    def cluster_frequency(self) -> Floats:
        """The share of the resamples that selected the column, or another of its cluster."""
        found = self.frequency.copy()
        for members in self._clusters:
            found[members] = np.isin(self._entered, members).any(axis=1).mean()
        return read_only(found)

    def paths(self, columns: Any) -> Floats:
        """Column × k: the share of the resamples in which each of `columns` was among the first k + 1 to enter."""
        index = np.concatenate(
            [
                np.empty(0, np.intp),
                *(positions(key, "columns", self.feature_names, {}) for key in np.array(columns, object).ravel()),
            ]
        )
        shares = np.array([(self._entered == j).mean(axis=0) for j in index]).reshape(len(index), self.max_columns)
        return np.maximum(shares.cumsum(axis=1), self._free[index, None])

    def table(self) -> Table:
        """Each column's frequency and cluster, in the order of X."""
        cluster = np.full(len(self.frequency), np.nan)
        for label, members in enumerate(self._clusters):
            cluster[members] = label
        status = np.where(self._free, "always", np.where(np.isin(np.arange(len(cluster)), self.selected), "yes", "no"))
        columns = {"frequency": self.frequency, "selected": status, "cluster": cluster}
        return Table("term", self.feature_names, columns | {"cluster_frequency": self.cluster_frequency})

    def plot(self, axes: Any = None, *, most: int = 10) -> Any:
        """Draws the stability paths, with the `most` frequent named, on matplotlib `axes` or new ones; returns them."""
        order = self._ranking[~self._free[self._ranking]][:500]
        names = list(map(printable, self._names(order[: checks.whole_number(most, "most", 0)])))
        return plots.stability(self.paths(order), names, self.threshold, axes)

    @property
    def _ranking(self) -> Indices:
        chosen = np.flatnonzero(self.frequency)
        return chosen[np.lexsort([-self.frequency[chosen], self._free[chosen]])]

    def _words(self) -> tuple[str, list[str], str, list[str]]:
        is_bootstrap, chosen = math.isnan(self.bound), np.setdiff1d(self.selected, self._free.nonzero()[0])
        noun = "bootstrap sample" if is_bootstrap else "half-sample"
        facts = [f"Each of {counted(len(self._entered), noun)} selected up to {counted(self.max_columns, 'column')}."]
        names = f": {listing(self._names(self._ranking[: len(chosen)]))}" * bool(len(chosen))
        promise = f"The expected number of false ones is at most {number(self.bound, 2)}."
        findings = [
            f"A frequency of {number(self.threshold, 2)} is reached by {counted(len(chosen), 'column')}{names}. "
            + ("A bootstrap gives no bound on false selections." if is_bootstrap else promise)
        ]
        if not is_bootstrap and (self.frequency[~self._free] > _OFTEN).sum() >= self.max_columns <= 10:
            findings.append(
                f"More than {counted(self.max_columns, 'column')} may have effects, and crowd each other out. "
                "A larger false_selections makes room."
            )
        for members in self._clusters:
            if self.frequency[members[0]] >= self.threshold:
                findings.append(f"{self._names(members[:1])[0]!r} may stand for {listing(self._names(members[1:]))}.")
            if self.frequency[members[0]] < self.threshold <= (share := self.cluster_frequency[members[0]]):
                findings.append(
                    f"The correlated columns {listing(self._names(members))} share their votes: none reaches the "
                    f"threshold, but one or another is in {share:.0%} of the fits. The bound is not for clusters."
                )
        findings += [f"{counted(self.n_failed, noun)} had no fit, and count as selecting nothing."] * bool(
            self.n_failed
        )
        return "Stability selection", facts, "Correlated columns have the same cluster.", findings
