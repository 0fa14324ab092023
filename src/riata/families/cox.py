"""Cox's proportional hazards, whose loss joins each event to the rows that were at risk with it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from riata import checks
from riata.arrays import Array, Floats, Indices, spans
from riata.errors import InputError
from riata.families.base import Derivatives, Family, Loss, Response
from riata.kernels import risk_sets
from riata.lazy import lazy

_LEAST_RISK = 1e-150  # of the largest, so that its inverse can be squared


@dataclass(frozen=True)
class Cox(Family):
    """Times to an event, with censoring. `ties` is "efron" or "breslow"."""

    ties: str = "efron"

    name = "cox"
    links = ("log",)
    error_name = "partial-likelihood deviance"
    has_intercept = False
    joins_rows = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.ties, str) or self.ties not in ("efron", "breslow"):
            raise InputError(f'ties must be "efron" or "breslow", not {self.ties!r}')

    def encode(self, y: object) -> Response:
        values = checks.array(y, "y")
        if values.ndim != 2 or values.shape[1] not in (2, 3):
            raise InputError(
                "the cox family needs y with the columns time and event, or start, stop and event; "
                f"its shape is {values.shape}"
            )
        names = ("the time", "the event") if values.shape[1] == 2 else ("the start", "the stop", "the event")
        *starts, stop, event = (checks.vector(column, name) for column, name in zip(values.T, names, strict=True))
        if len(others := np.flatnonzero((event != 0) & (event != 1))):
            raise InputError(
                f"the event, which is y's last column, must be 1, or 0 if censored, but is {event[others[0]]:g} in "
                f"row {others[0]}"
            )
        start = starts[0] if starts else np.full(len(stop), -np.inf)
        if (empty := start >= stop).any():
            raise InputError(f"the start is not before the stop in row {empty.argmax()}")
        return Response(event, spans=np.array([start, stop]))

    def loss(self, response: Response, weights: Floats, offset: Floats | None, strata: object = None) -> CoxLoss:
        """Sorts the times, once."""
        assert response.spans is not None
        events, alike = response.y, (None, np.zeros(len(weights), np.intp))
        labels, codes = alike if strata is None else checks.labels(strata, "strata", len(weights))
        distinct = np.append(-np.inf, np.unique(response.spans[1, events > 0]))
        firsts = len(distinct) * np.arange(codes.max() + 1)
        keys = firsts[codes] + np.searchsorted(distinct, response.spans, side="right") - 1
        own = np.union1d(firsts, keys[1, events > 0])
        spells = np.ascontiguousarray((np.searchsorted(own, keys, side="right") - 1).T, np.uint32)
        return CoxLoss(self, events, spells, weights, offset, distinct[own % len(distinct)], labels)

    def open_sides(self, y: Floats) -> Floats:
        return y - 1

    def check_estimable(self, loss: Loss, where: str = "") -> None:
        if not loss.weights @ loss.y > 0:
            raise InputError(f"there is no event among the rows of positive weight{where}")


class _Ties(NamedTuple):
    """The terms of the partial likelihood: one for each event time, or under Efron's rule for each event."""

    times: Indices
    weights: Floats
    gone: Floats
    """The share of the tied events that the term leaves out of the risk set."""
    sizes: Floats
    """The least that each term's risk set can weigh, if the events' own linear predictor is 0."""


@dataclass(frozen=True)
class CoxLoss(Loss):
    """y marks the events, and `constants` are the rows' spells: see `kernels.risk_sets`."""

    constants: Array
    times: Floats
    strata: Array | None

    @property
    def _shared(self) -> tuple[Any, ...]:
        return self.times, self.strata

    @lazy
    def _ties(self) -> _Ties:
        ends, weights = self.constants[:, 1].astype(np.intp), self.weights * self.y
        totals, counts = (np.bincount(ends, values, len(self.times)) for values in (weights, weights > 0))
        counts = (counts if self.family.ties == "efron" else counts > 0).astype(np.intp)  # type: ignore[attr-defined]
        times = np.repeat(np.arange(len(counts)), counts)
        gone = (np.arange(len(times)) - (counts.cumsum() - counts)[times]) / counts[times]
        return _Ties(times, totals[times] / counts[times], gone, totals[times] * (1 - gone))

    @lazy
    def _is_late(self) -> bool:
        return bool((self.times[self.constants[:, 0]] > -np.inf).any())

    @lazy
    def _has_ties(self) -> bool:
        return bool(self._ties.gone.any())

    def _by_term(self, values: Floats) -> Floats:
        """Sums each row of `values` over each term's risk set."""
        (at_risk, tied), (times, _, gone, _) = np.zeros((2, len(values), len(self.times))), self._ties
        risk_sets.at_times(self.constants, self.y, self.times, self._is_late, values, at_risk, tied)
        sums = at_risk.take(times, axis=1)
        if self._has_ties:
            sums -= gone * tied.take(times, axis=1)
        return sums

    def _by_time(self, values: Floats) -> Floats:
        return np.array([np.bincount(self._ties.times, row, len(self.times)) for row in values])

    def _by_row(self, values: Floats) -> Floats:
        """The transpose of `_by_term`."""
        sums, out = self._by_time(values), np.empty((len(values), len(self.y)))
        spared = self._by_time(values * self._ties.gone) if self._has_ties else np.zeros_like(sums)
        risk_sets.over_spells(self.constants, self.y, self.times, sums, spared, np.empty((len(self.times), 2)), out)
        return out

    def _risks(self, etas: Floats) -> tuple[Floats, Floats]:
        """The weighted relative risks, and the shift that was taken off `etas`, in place, to keep them finite."""
        if self.offset is not None:
            etas += self.offset
        shifts = np.where(self.weights > 0, etas, -np.inf).max(axis=1) if not self.weights.all() else etas.max(axis=1)
        etas -= shifts[:, None]
        risks = np.exp(np.minimum(etas, 0))
        risks *= self.weights
        return risks, shifts

    def _forward(self, etas: Floats) -> tuple[Floats, Floats, Floats]:
        """The losses, the risks, and their sums by term. Overwrites `etas`."""
        (risks, _), ties = self._risks(etas), self._ties
        sums = self._by_term(risks)
        losses = np.log(sums / ties.sizes) @ ties.weights - etas @ (self.weights * self.y)
        losses[~(sums.min(axis=1, initial=1) > _LEAST_RISK)] = np.inf
        return losses, risks, sums

    def values(self, etas: Floats) -> Floats:
        return np.concatenate(
            [self._forward(etas[part].copy())[0] for part in spans(len(etas), (1 << 16) // len(self.y))]
        )

    def at(self, etas: Floats) -> Derivatives:
        """The curvatures are the rows' expected events, which bound the Hessian from above."""
        losses, risks, sums = self._forward(etas)
        risks *= self._by_row(self._ties.weights / sums)
        return Derivatives(losses, np.subtract(risks, self.weights * self.y, out=etas), risks[-1])

    def hessian_map(self, eta: Floats) -> Callable[[Floats], Floats]:
        risks = self._risks(eta[None].copy())[0]
        sums = self._by_term(risks)
        hazards = self._ties.weights / sums
        expected = self._by_row(hazards)
        return lambda moves: risks * (expected * moves - self._by_row(self._by_term(risks * moves) / sums * hazards))

    def log_cumulative_hazard(self, eta: Floats) -> Floats:
        """That of a row whose linear predictor is 0, at each of `times`."""
        risks, (shift,) = self._risks(eta[None].copy())
        rises = self._by_time(self._ties.weights / self._by_term(risks))[0]
        runs = np.split(rises, np.flatnonzero(np.isinf(self.times))[1:])
        return np.log(np.concatenate([run.cumsum() for run in runs])) - shift

    def saturated_log_likelihood(self, total_weight: float) -> float:
        return -total_weight * float(self._ties.weights @ np.log(total_weight * self._ties.sizes))

    @lazy
    def _sweep(self) -> tuple[Indices, Floats]:
        """The rows from the last time to the first, for `count_pairs`. Events at one time are not compared."""
        rows, (entries, ends) = np.arange(len(self.y)), self.constants.T.astype(np.int64)
        is_event = self.y > 0
        keys = np.concatenate([4 * entries + 3, 4 * ends + np.where(is_event, 0, 2), 4 * ends[is_event] + 1])
        changes = np.repeat([-1.0, 1.0, 0.0], [len(rows), len(rows), int(is_event.sum())])
        order = np.argsort(-keys, kind="stable")
        return np.concatenate([rows, rows, rows[is_event]])[order], changes[order]

    def pair_weights(self, ranks: Indices) -> Floats:
        """Of each event with the rows that outlived it: the pairs in which it ranks higher, no lower, and all."""
        out = np.zeros(3)
        risk_sets.count_pairs(*self._sweep, ranks, self.weights, np.zeros(len(ranks) + 1), out)
        return out

    def concordance(self, ranks: Indices) -> float:
        """Harrell's C: the chance that an event ranks above a row that outlived it, with ties counting half."""
        higher, no_lower, total = self.pair_weights(ranks).tolist()
        return (higher + no_lower) / (2 * total) if total > 1e-9 * self.weights[self.weights > 0].min() ** 2 else np.nan

    def falls_for_ever(self, ranks: Floats) -> bool:
        """It does if every event ranks first in its risk set, and some strictly."""
        counting, is_event = replace(self, weights=1.0 * (self.weights > 0)), self.weights * self.y > 0
        higher, no_lower, total = counting.pair_weights(ranks.astype(np.intp))
        ends = self.constants[is_event, 1]
        is_even = len(np.unique(np.array([ends, ranks[is_event]]), axis=1).T) == len(np.unique(ends))
        return bool(higher > 0 and no_lower == total and is_even)
