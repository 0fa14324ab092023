"""What predictions are judged by."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from riata.arrays import Floats, Indices, tied_ranks
from riata.errors import InputError, listing
from riata.families import CoxLoss, Loss
from riata.outcomes import Outcomes
from riata.selection.folds import Fold
from riata.sharded import Sharded, refuse

MEASURES = {
    "deviance": "",
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "misclassification": "misclassification rate",
    "auc": "AUC",
    "concordance": "concordance",
}
_RANKING = ("auc", "concordance")


def suited_measures(outcomes: Outcomes) -> list[str]:
    family, has_classes = outcomes.loss.family, outcomes.classes is not None
    if family.joins_rows:
        return ["deviance", "concordance"]
    return [
        "deviance",
        "mse",
        "mae",
        *["misclassification"] * has_classes,
        *["auc"] * (has_classes and family.is_by_row),
    ]


@dataclass(frozen=True)
class Measure:
    kind: str | Callable[..., Any]
    name: str
    is_gain: bool
    outcomes: Outcomes

    @classmethod
    def of(cls, kind: object, outcomes: Outcomes) -> Measure:
        family = outcomes.loss.family
        if callable(kind) and family.joins_rows:
            raise InputError('a function cannot judge censored times; use measure="deviance" or "concordance"')
        if callable(kind):
            measure = cls(kind, getattr(kind, "__name__", "measure").replace("<lambda>", "measure"), False, outcomes)
            return cls(kind, measure.name, measure._rises_with_accuracy(), outcomes)
        if not isinstance(kind, str) or kind not in MEASURES:
            raise InputError(f"measure must be one of {listing(list(MEASURES))}, or a function, not {kind!r}")
        if kind not in (suited := suited_measures(outcomes)):
            raise InputError(f'measure="{kind}" is not for the {family.name} family, which takes {listing(suited)}')
        kind = "deviance" if kind == "mse" and family.is_quadratic else kind
        return cls(kind, MEASURES[kind] or family.error_name, kind in _RANKING, outcomes)

    @property
    def is_by_row(self) -> bool:
        return self.kind not in _RANKING and not callable(self.kind) and not self.outcomes.loss.family.joins_rows

    @property
    def needs_training_rows(self) -> bool:
        return self.kind == "deviance" and self.outcomes.loss.family.joins_rows

    def require_defined(self, rows: Indices, where: str) -> None:
        loss = self.outcomes.loss.rows(rows)
        if self.kind == "auc" and not (loss.weights @ loss.y > 0 and loss.weights @ (1 - loss.y) > 0):
            raise InputError(
                f"{where} has one class only, so it has no AUC; hold out more rows, or use another measure"
            )
        if self.kind == "concordance" and np.isnan(_concordance(loss, np.zeros(len(rows)))):
            raise InputError(f"{where} has no event that another of its rows outlived; hold out more rows")

    def on_fold(self, fold: Fold, predict: Callable[[Indices], Floats]) -> tuple[Floats, Floats]:
        """Each model's score, and its linear predictors of the held-out rows. `predict` gives those of any rows.

        A few held-out rows make poor risk sets, so the partial likelihood is what they add to that of the training rows
        (Verweij and van Houwelingen).
        """
        if not self.needs_training_rows:
            return self.scores(fold.test, etas := predict(fold.test)), etas
        loss = self.outcomes.loss
        etas, trained = predict(np.arange(len(loss.y))), loss.weights * fold.uses(loss.weights)
        both = trained + loss.weights * np.bincount(fold.test, minlength=len(trained))
        whole, part = (weights.sum() * loss.reweighted(weights).values(etas) for weights in (both, trained))
        return 2 * (whole - part) / loss.weights[fold.test].sum(), etas[:, fold.test]

    def scores(self, rows: Indices, etas: Floats) -> Floats:
        """One for each row of `etas`, which are linear predictors of `rows` without the offset."""
        if not (used := self.outcomes.loss.weights[rows] > 0).all():
            rows, etas = rows[used], etas[..., used]
        loss = self.outcomes.loss.rows(rows)
        if self.is_by_row:
            return self.by_row(rows, etas) @ loss.weights / loss.weights.sum()
        if isinstance(etas, Sharded):
            refuse(f"the measure {self.name}")
        if self.kind in _RANKING:
            return np.array(
                [(_auc if self.kind == "auc" else _concordance)(loss, eta) for eta in _with_offset(loss, etas)]
            )
        if self.kind == "deviance":
            return 2 * loss.reweighted(loss.weights).values(etas)
        return np.array([self._called(loss, means.T) for means in self.means(rows, etas)])

    def means(self, rows: Indices | slice, etas: Floats) -> Floats:
        loss = self.outcomes.loss.rows(rows)
        return loss.family.means(_with_offset(loss, etas), axis=1)

    def by_row(self, rows: Indices | slice, etas: Floats) -> Floats:
        loss = self.outcomes.loss.rows(rows)
        y, family = loss.y, loss.family
        if self.kind == "deviance" and not family.is_least_squares:
            return family.row_deviances(loss, _with_offset(loss, etas))
        means = self.means(rows, etas)
        if self.kind == "misclassification":
            return 1.0 * (means.argmax(axis=1) != y) if family.is_stacked else np.where(means > 0.5, 1 - y, y)
        size: Any = np.abs if self.kind == "mae" else np.square
        if family.is_stacked:
            return size(family.targets(y) - means).sum(axis=1)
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
        targets = loss.family.targets(loss.y).T
        constant = np.full(targets.shape, loss.weights @ targets)
        best = self._called(loss, good := targets + (constant - targets) / 100)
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
    ranks = tied_ranks(eta)
    events, others = np.bincount(ranks, loss.weights * loss.y), np.bincount(ranks, loss.weights * (1 - loss.y))
    return min(float(events @ (others.cumsum() - others / 2) / (events.sum() * others.sum())), 1.0)


def _concordance(loss: Loss, eta: Floats) -> float:
    assert isinstance(loss, CoxLoss)
    return loss.concordance(eta)
