"""Cox's proportional hazards, whose loss joins each event to the rows that were at risk with it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Array, Floats, Indices, spans, tied_ranks
from riata.errors import InputError
from riata.families.base import Derivatives, Family, Loss, Response
from riata.families.risk_sets import Risks, Spells, risks_at
from riata.kernels import risk_sets
from riata.lazy import lazy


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
    def _spells(self) -> Spells:
        assert isinstance(self.family, Cox)
        return Spells(self.constants, self.y, self.weights, self.times, self.family.ties == "efron")

    def _risks(self, etas: Floats) -> list[Risks]:
        return risks_at(self._spells, etas if self.offset is None else etas + self.offset)

    def values(self, etas: Floats) -> Floats:
        parts = spans(len(etas), (1 << 16) // len(self.y))
        return np.concatenate([risks.losses for part in parts for risks in self._risks(etas[part])])

    def at(self, etas: Floats) -> Derivatives:
        """The curvatures are the rows' expected events, which bound the Hessian from above."""
        found = self._risks(etas)
        expected = found[0].expected_events if len(found) == 1 else np.vstack([each.expected_events for each in found])
        losses = np.concatenate([risks.losses for risks in found])
        return Derivatives(losses, np.subtract(expected, self._spells.observed, out=etas), expected[-1])

    def hessian_map(self, eta: Floats) -> Callable[[Floats], Floats]:
        (risks,) = self._risks(eta[None])
        expected, factors = risks.expected_events, self._spells.terms.weights / risks.sums**2
        return lambda moves: expected * moves - risks.by_row(risks.by_term(moves) * factors)

    def log_cumulative_hazard(self, eta: Floats) -> Floats:
        """That of a row whose linear predictor is 0, at each of `times`."""
        (risks,), terms, rises = self._risks(eta[None]), self._spells.terms, np.full(len(self.times), -np.inf)
        np.logaddexp.at(rises, terms.times, (np.log(terms.weights / risks.sums) - risks.levels)[0])
        runs = np.split(rises, np.flatnonzero(np.isinf(self.times))[1:])
        return np.concatenate([np.logaddexp.accumulate(run) for run in runs])

    def saturated_log_likelihood(self, total_weight: float) -> float:
        terms = self._spells.terms
        return -total_weight * float(terms.weights @ np.log(total_weight * terms.sizes))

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

    def concordance(self, eta: Floats) -> float:
        """Harrell's C: the chance that an event ranks above a row that outlived it, with ties counting half."""
        higher, no_lower, total = self.pair_weights(tied_ranks(eta)).tolist()
        return (higher + no_lower) / (2 * total) if total > 1e-9 * self.weights[self.weights > 0].min() ** 2 else np.nan

    def falls_for_ever(self, ranks: Floats) -> bool:
        """It does if every event ranks first in its risk set, and some strictly."""
        counting, is_event = replace(self, weights=1.0 * (self.weights > 0)), self.weights * self.y > 0
        higher, no_lower, total = counting.pair_weights(ranks.astype(np.intp))
        ends = self.constants[is_event, 1]
        is_even = len(np.unique(np.array([ends, ranks[is_event]]), axis=1).T) == len(np.unique(ends))
        return bool(higher > 0 and no_lower == total and is_even)
