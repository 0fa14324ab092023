"""Logistic regression."""

from dataclasses import dataclass

import numpy as np

from riata import checks
from riata.arrays import Array, Floats
from riata.errors import InputError, listing
from riata.families.base import Family, Loss, Response
from riata.kernels import losses


@dataclass(frozen=True)
class Binomial(Family):
    name = "binomial"
    link = "logit"
    formula = losses.LOGISTIC

    def encode(self, y: object) -> Response:
        values = checks.array(y, "y")
        if values.ndim == 2 and values.shape[1] == 2:
            return _from_counts(values)
        classes, codes = checks.labels(values, "y")
        if len(classes) == 1:
            raise InputError(f"y has one class only, {listing(classes.tolist())}; the binomial family needs two")
        if len(classes) > 2:
            raise InputError(
                f"y has {len(classes):,} labels ({listing(classes.tolist())}), but the binomial family needs two; "
                "give proportions as two columns, successes and failures"
            )
        return Response(codes.astype(float), classes=classes)

    def mean(self, eta: Floats) -> Floats:
        return np.reciprocal(1 + np.exp(np.minimum(-eta, 709)))

    def null_intercept(self, loss: Loss) -> float:
        log_odds = float(np.log((loss.weights @ loss.y) / (loss.weights @ (1 - loss.y))))
        if loss.offset is None:
            return log_odds
        from scipy.optimize import brentq  # slow to import, and rarely needed

        def slope(intercept: float) -> float:
            return float(loss.at(np.full((1, len(loss.y)), intercept)).slopes.sum())

        offset = loss.offset[loss.weights > 0]
        return float(brentq(slope, log_odds - offset.max() - 1, log_odds - offset.min() + 1, xtol=1e-15, maxiter=2000))

    def constants(self, y: Floats) -> Floats:
        entropy, mixed = np.zeros(len(y)), np.flatnonzero((y > 0) & (y < 1))
        entropy[mixed] = -y[mixed] * np.log(y[mixed]) - (1 - y[mixed]) * np.log1p(-y[mixed])
        return entropy

    def open_sides(self, y: Floats) -> Floats:
        return np.subtract(y == 1, y == 0, dtype=float)

    def check_estimable(self, loss: Loss, where: str = "") -> None:
        if not (loss.weights @ loss.y > 0 and loss.weights @ (1 - loss.y) > 0):
            raise InputError(f"y has one class only among the rows of positive weight{where}; two are needed")


def _from_counts(counts: Array) -> Response:
    successes, failures = (checks.non_negative(counts[:, i], f"column {i} of y") for i in range(2))
    trials = successes + failures
    return Response(successes / np.where(trials > 0, trials, 1), trials, np.arange(2))
