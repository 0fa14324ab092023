"""Sums of relative risks over Cox's risk sets, at given linear predictors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import sparse

from riata.arrays import Array, Floats, Indices
from riata.kernels import risk_sets
from riata.lazy import lazy


class Terms(NamedTuple):
    """The terms of the partial likelihood: one for each event time, or under Efron's rule for each event."""

    times: Indices
    weights: Floats
    gone: Floats
    """The share of the tied events that the term leaves out of the risk set."""
    sizes: Floats
    """The least that each term's risk set can weigh, if the events' own linear predictor is 0."""
    has_ties: bool


class Spells:
    """When each row is at risk, and with what weight: see `kernels.risk_sets`."""

    def __init__(self, places: Array, events: Floats, weights: Floats, times: Floats, is_efron: bool) -> None:
        self.places, self.events, self.weights, self.times = places, events, weights, times
        self.observed, self.is_late = weights * events, bool((times[places[:, 0]] > -np.inf).any())
        ends = places[:, 1].astype(np.intp)
        totals, counts = (np.bincount(ends, values, len(times)) for values in (self.observed, self.observed > 0))
        counts = (counts if is_efron else counts > 0).astype(np.intp)
        own = np.repeat(np.arange(len(counts)), counts)
        gone = (np.arange(len(own)) - (counts.cumsum() - counts)[own]) / counts[own]
        self.terms = Terms(own, totals[own] / counts[own], gone, totals[own] * (1 - gone), bool(gone.any()))

    def by_time(self, values: Floats) -> Floats:
        """Adds up each row of `values` over the terms of each time."""
        return np.array([np.bincount(self.terms.times, row, len(self.times)) for row in values])

    @lazy
    def tree(self) -> tuple[Indices, Indices, Indices]:
        """Pairs of a row and a node of a binary tree on the times that cover its spell once; each term's nodes."""
        count, rows = len(self.times), np.flatnonzero(self.weights > 0)
        low, high = self.places[rows].T.astype(np.int64) + count + 1
        high -= self.events[rows] > 0  # an event's own time is apart, for Efron's rule
        pairs = [np.empty((2, 0), np.int64)]
        while (is_open := low < high).any():
            rows, low, high = rows[is_open], low[is_open], high[is_open]
            pairs += [np.array([rows, low])[:, low % 2 == 1], np.array([rows, high - 1])[:, high % 2 == 1]]
            low, high = (low + 1) // 2, high // 2
        rows, nodes = np.hstack(pairs)
        return rows, nodes, (self.terms.times[:, None] + count) >> np.arange((2 * count).bit_length())


class Risks(ABC):
    """For some models at once. Each term's sum is in units of exp(`levels`), which keep it in range."""

    spells: Spells
    levels: Floats
    sums: Floats
    _shortfalls: Floats  # the weighted sum of how far each event's linear predictor is under its term's level

    @abstractmethod
    def by_term(self, values: Floats) -> Floats:
        """Sums `values` times the weighted risks, over each term's risk set."""

    @abstractmethod
    def by_row(self, values: Floats) -> Floats:
        """The transpose of `by_term`."""

    @property
    def losses(self) -> Floats:
        terms = self.spells.terms
        return np.log(self.sums / terms.sizes) @ terms.weights + self._shortfalls

    @property
    def expected_events(self) -> Floats:
        return self.by_row(self.spells.terms.weights / self.sums)


class RunningRisks(Risks):
    """In linear time, with one level for each model."""

    def __init__(self, spells: Spells, etas: Floats) -> None:
        self.spells, weights = spells, spells.weights
        self.levels = (etas if weights.all() else np.where(weights > 0, etas, -np.inf)).max(axis=1, keepdims=True)
        risks = self._risks = etas - self.levels
        self._shortfalls = -(risks @ spells.observed)
        np.exp(np.minimum(risks, 0, out=risks), out=risks)
        risks *= weights
        self.sums = self._summed(risks)

    @property
    def is_accurate(self) -> bool:
        """A tiny sum cannot be squared, and if rows enter late it is a difference of large ones."""
        return not self.sums.min(initial=1) < (1e-18 if self.spells.is_late else 1e-100)

    def by_term(self, values: Floats) -> Floats:
        return self._summed(values * self._risks)

    def _summed(self, values: Floats) -> Floats:
        spells, terms = self.spells, self.spells.terms
        at_risk, tied = np.zeros((2, len(values), len(spells.times)))
        risk_sets.at_times(spells.places, spells.events, spells.times, spells.is_late, values, at_risk, tied)
        sums = at_risk.take(terms.times, axis=1)
        if terms.has_ties:
            sums -= terms.gone * tied.take(terms.times, axis=1)
        return sums

    def by_row(self, values: Floats) -> Floats:
        spells, out = self.spells, np.empty((len(values), len(self.spells.events)))
        sums, scratch = spells.by_time(values), np.empty((len(spells.times), 2))
        spared = spells.by_time(values * spells.terms.gone) if spells.terms.has_ties else np.zeros_like(sums)
        risk_sets.over_spells(spells.places, spells.events, spells.times, sums, spared, scratch, out)
        out *= self._risks
        return out


class TreeRisks(Risks):
    """For one model whose risks span any range. Each node of a tree has its own level, and nothing is subtracted."""

    def __init__(self, spells: Spells, eta: Floats) -> None:
        self.spells, terms, count, (rows, nodes, above) = spells, spells.terms, len(spells.times), spells.tree
        events = np.flatnonzero(spells.observed)
        ends = spells.places[events, 1].astype(np.intp)
        rows, nodes = np.append(rows, events), np.append(nodes, 2 * count + ends)
        above, peaks = np.column_stack([above, 2 * count + terms.times]), np.full(3 * count, -np.inf)
        np.maximum.at(peaks, nodes, eta[rows])
        levels = peaks[above].max(axis=1)
        shares = np.exp(peaks[above] - levels[:, None])
        shares[:, -1] *= 1 - terms.gone
        self._into_nodes = sparse.csr_array(
            (spells.weights[rows] * np.exp(eta[rows] - peaks[nodes]), (nodes, rows)), (len(peaks), len(eta))
        )
        starts = np.arange(len(above) + 1) * above.shape[1]
        self._into_terms = sparse.csr_array((shares.ravel(), above.ravel(), starts), (len(above), len(peaks)))
        self._shortfalls = (levels[np.searchsorted(terms.times, ends)] - eta[events]) @ spells.observed[events]
        self.levels, self.sums = levels[None], self.by_term(np.ones((1, len(eta))))

    def by_term(self, values: Floats) -> Floats:
        return (self._into_terms @ (self._into_nodes @ values.T)).T

    def by_row(self, values: Floats) -> Floats:
        return np.ascontiguousarray(values @ self._into_terms @ self._into_nodes)


def risks_at(spells: Spells, etas: Floats) -> list[Risks]:
    """Between them, they hold the models in order."""
    with np.errstate(all="ignore"):
        if (running := RunningRisks(spells, etas)).is_accurate:
            return [running]
        if len(etas) == 1:
            return [TreeRisks(spells, etas[0])]
    return [risks for eta in etas for risks in risks_at(spells, eta[None])]
