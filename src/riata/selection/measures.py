"""What predictions are judged by."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from riata.arrays import Floats, Indices
from riata.errors import InputError, listing
from riata.families import Loss
from riata.outcomes import Outcomes

MEASURES = {
    "deviance": "",
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "misclassification": "misclassification rate",
    "auc": "AUC",
}


@dataclass(frozen=True)
class Measure:
    kind: str | Callable[..., Any]
    name: str
    is_gain: bool
    outcomes: Outcomes

    @classmethod
    def of(cls, kind: object, outcomes: Outcomes) -> Measure:
        family = outcomes.loss.family
        if callable(kind):
            measure = cls(kind, getattr(kind, "__name__", "measure").replace("<lambda>", "measure"), False, outcomes)
            return cls(kind, measure.name, measure._rises_with_accuracy(), outcomes)
        if not isinstance(kind, str) or kind not in MEASURES:
            raise InputError(f"measure must be one of {listing(list(MEASURES))}, or a function, not {kind!r}")
        if kind in ("misclassification", "auc") and outcomes.classes is None:
            raise InputError(f'measure="{kind}" is for two classes, not for the {family.name} family')
        kind = "deviance" if kind == "mse" and family.is_least_squares else kind
        return cls(kind, MEASURES[kind] or family.error_name, kind == "auc", outcomes)

    @property
    def is_by_row(self) -> bool:
        return self.kind != "auc" and not callable(self.kind)

    def require_defined(self, rows: Indices, where: str) -> None:
        loss = self.outcomes.loss.rows(rows)
        if self.kind == "auc" and not (loss.weights @ loss.y > 0 and loss.weights @ (1 - loss.y) > 0):
            raise InputError(
                f"{where} has one class only, so it has no AUC; hold out more rows, or use another measure"
            )

    def scores(self, rows: Indices, etas: Floats) -> Floats:
        """One for each row of `etas`, which are linear predictors of `rows` without the offset."""
        if not (used := self.outcomes.loss.weights[rows] > 0).all():
            rows, etas = rows[used], etas[:, used]
        loss = self.outcomes.loss.rows(rows)
        if self.is_by_row:
            return self.by_row(rows, etas) @ loss.weights / loss.weights.sum()
        if self.kind == "auc":
            return np.array([_auc(loss, eta) for eta in _with_offset(loss, etas)])
        return np.array([self._called(loss, means) for means in self.means(rows, etas)])

    def means(self, rows: Indices | slice, etas: Floats) -> Floats:
        loss = self.outcomes.loss.rows(rows)
        return loss.family.link_function.mean(_with_offset(loss, etas))

    def by_row(self, rows: Indices | slice, etas: Floats) -> Floats:
        loss = self.outcomes.loss.rows(rows)
        y, family = loss.y, loss.family
        if self.kind == "deviance" and not family.is_least_squares:
            return 2 * np.maximum(family.row_losses(y, loss.constants, _with_offset(loss, etas))[0], 0)
        means = self.means(rows, etas)
        if self.kind == "misclassification":
            return np.where(means > 0.5, 1 - y, y)
        size: Any = np.abs if self.kind == "mae" else np.square
        # Counts of successes and failures score as the 0/1 rows that they stand for.
        return size(y - means) if self.outcomes.trials is None else y * size(1 - means) + (1 - y) * size(means)

    def _called(self, loss: Loss, means: Floats) -> float:
        assert callable(self.kind)
        is_weighted = self.outcomes.weights is not None or self.outcomes.trials is not None
        try:
            value = self.kind(loss.y.copy(), means, **({"sample_weight": loss.weights.copy()} if is_weighted else {}))
            return float(value)
        except (TypeError, ValueError) as problem:
            arguments = "y, predicted" + ", sample_weight=weights" * is_weighted
            raise InputError(f"measure({arguments}) must give one number, but failed: {problem}") from problem

    def _rises_with_accuracy(self) -> bool:
        """A user's function may be an error or a score, so it is shown good predictions and useless ones."""
        loss, rng = self.outcomes.loss.rows(self.outcomes.loss.weights.nonzero()[0]), np.random.default_rng(0)
        constant = np.full(loss.y.shape, loss.weights @ loss.y)
        best = self._called(loss, good := loss.y + (constant - loss.y) / 100)
        for useless in *(rng.permutation(good) for _ in range(3)), constant:
            if (other := self._called(loss, useless)) < best or other > best:
                return other < best
        if np.ptp(loss.y) == 0 and not np.isnan(best):
            return False
        raise InputError(
            f"the measure gives {best:g} for good predictions and {other:g} for useless ones, so it cannot choose"
        )


def _with_offset(loss: Loss, etas: Floats) -> Floats:
    return etas if loss.offset is None else etas + loss.offset


def _auc(loss: Loss, eta: Floats) -> float:
    """The chance that an event ranks above a non-event, with ties counting half."""
    values, places = np.unique(eta, return_inverse=True)
    ranks = np.append(0, np.diff(values) > 1e-13 * np.abs(values).max()).cumsum()[
        places
    ]  # equal rows round differently
    events, others = np.bincount(ranks, loss.weights * loss.y), np.bincount(ranks, loss.weights * (1 - loss.y))
    return min(float(events @ (others.cumsum() - others / 2) / (events.sum() * others.sum())), 1.0)
