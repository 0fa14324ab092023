"""Checks y with its weights and offsets, and joins them with their family."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Array, Floats
from riata.errors import InputError
from riata.families import Binomial, Family, Loss, ObservedLoss, are_proportions

ROLES = ("weights", "offset", "exposure", "strata")


@dataclass(frozen=True)
class Outcomes:
    loss: Loss
    classes: Array | None
    weights: Floats | None
    """As given."""
    trials: Floats | None
    total_weight: float
    """What the loss's weights, which include the trials, were divided by."""

    @classmethod
    def check(cls, n_rows: int, family: Family, given: Mapping[str, Any]) -> Outcomes:
        """`given` holds y and any of the `ROLES`."""
        y, weights, offset, exposure, strata = map(given.get, ("y", *ROLES))
        if isinstance(y, cls):  # a cluster's workers have checked their own rows
            return y
        if n_rows == 0:
            raise InputError("X has no rows")
        if exposure is not None and family.joins_rows:
            raise InputError("a Cox model's times are its exposure; for rows that enter late, give a start in y")
        if exposure is not None and family.link != "log":
            raise InputError(
                f'exposure needs a log link, as family="poisson" has; for {family.name}, use offset or weights'
            )
        values = checks.array(y, "y")
        if values.ndim and len(values) != n_rows:
            raise InputError(f"y has {len(values):,} rows, but X has {n_rows:,}")
        if needs_trials(family, values) and (counts := as_counts(values, weights, n_rows)) is not None:
            values, weights = counts, None
        encoded = family.encode(values)
        (response, trials, classes, *_), family = encoded, encoded.family or family
        if family.is_stacked and offset is not None:
            raise InputError("an offset needs one linear predictor for each row; make it an unpenalised column")
        own = None if weights is None else checks.non_negative(weights, "weights", n_rows)
        shares, total = shares_of(np.ones(n_rows) if own is None else own, trials)
        shift = total_offset(n_rows, offset, exposure)
        if shift is not None and (unexposed := np.isinf(shift)).any():
            if (impossible := unexposed & (response > 0) & (shares > 0)).any():
                raise InputError(f"exposure is 0 in row {impossible.argmax()}, but y is not; drop that row")
            raise InputError(f"exposure is 0 in row {unexposed.argmax()}; such rows say nothing, so drop them")
        if 0 < max(response.max(), -response.min()) < checks.SMALLEST:
            raise InputError(f"y is smaller than the limit of {checks.SMALLEST:g}; rescale it")
        loss = family.loss(encoded, shares, shift, strata)
        family.check_estimable(loss)
        return cls(loss, classes, own, trials, total)

    @property
    def row_weights(self) -> Floats:
        """The weights without the trials."""
        return np.ones_like(self.loss.weights) if self.weights is None else self.weights

    @property
    def solver_loss(self) -> Loss:
        """Least squares takes its offset off y, no setting is left to learn, and curvatures are the observed ones."""
        loss, family = self.loss, self.loss.family.settled()
        if family.is_least_squares:
            return loss if loss.offset is None else replace(loss, y=loss.y - loss.offset, offset=None)
        return ObservedLoss(family, loss.y, loss.constants, loss.weights, loss.offset) if family.is_by_row else loss

    def under(self, family: Family) -> Outcomes:
        """With other settings of the same family."""
        return replace(self, loss=replace(self.loss, family=family))

    def repeated(self, uses: Array) -> Outcomes:
        """With each row as often as it is used, which may be never."""
        weights = self.loss.weights * uses
        total = self.total_weight * float(weights.sum())
        return replace(self, loss=self.loss.reweighted(weights), weights=self.row_weights * uses, total_weight=total)


def shares_of(weights: Floats, trials: Floats | None) -> tuple[Floats, float]:
    """The loss's weights, which include any trials and add up to 1, and what they were divided by."""
    products = weights if trials is None else weights * trials
    if not (total := float(products.sum())):
        raise InputError("all weights are zero" if trials is None else "no row has a positive weight and any trials")
    return products / total, total


def needs_trials(family: Family, y: Array) -> bool:
    """Whether y is proportions that the family can take only as counts. Two distinct values are labels."""
    return type(family) is Binomial and are_proportions(y) and len(np.unique(y)) > 2


def as_counts(proportions: Array, weights: object, n_rows: int) -> Floats | None:
    """Successes and failures, if the weights are numbers of trials that make them whole."""
    if weights is None:
        return None
    trials = checks.non_negative(weights, "weights", n_rows)
    successes = checks.vector(proportions, "y", n_rows) * trials
    is_whole = are_whole(trials) and np.allclose(successes, successes.round(), rtol=2e-7, atol=1e-9)
    return np.column_stack([successes.round(), trials - successes.round()]) if is_whole else None


def are_whole(values: Floats) -> bool:
    return bool((values == values.round()).all())


def total_offset(n_rows: int, offset: object, exposure: object) -> Floats | None:
    """The offset plus the logarithm of the exposure, which is −∞ for an exposure of 0."""
    total = None if offset is None else checks.vector(offset, "offset", n_rows)
    if exposure is None:
        return total
    with np.errstate(divide="ignore"):
        logs = np.log(checks.non_negative(exposure, "exposure", n_rows))
    return logs if total is None else total + logs
