"""Least squares that counts large residuals only by their size."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from riata import checks
from riata.arrays import Floats
from riata.devices import at_least, at_most, namespace
from riata.families.base import Family, Loss, Response, best_shift

_EFFICIENT = 1.345  # standard deviations; 95% as efficient as least squares if the noise is normal
_MEDIAN_SIZE = 0.6744897501960817  # of a standard normal
_ORDINARY = 3.0  # standard deviations of y
_SETTLED = 1e-7
_OUTLYING_CURVATURE = 0.05  # in place of 0, which could leave a step without bound


@dataclass(frozen=True)
class Huber(Family):
    """The loss is r²/2 up to |r| = `threshold`, in y's units, and linear beyond. It is estimated unless it is given."""

    threshold: float | None = None
    link: str = field(default="identity", kw_only=True)
    is_learnt: bool = field(default=False, kw_only=True, repr=False)

    name = "huber"
    links = ("identity",)
    error_name = "mean of twice the Huber loss"
    has_likelihood = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None:
            value = checks.number(self.threshold, "the threshold", checks.SMALLEST, checks.LARGEST)
            object.__setattr__(self, "threshold", value)

    @property
    def settings(self) -> dict[str, float | None]:
        return {"threshold": self.threshold}

    @property
    def mean_range(self) -> tuple[float, float]:
        return -math.inf, math.inf

    @property
    def learnt_settings(self) -> int:
        return int(self.is_learnt or self.threshold is None)

    def encode(self, y: object) -> Response:
        return Response(checks.vector(y, "y"))

    def row_losses(self, y: Floats, constants: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        limit, error = self.threshold or checks.LARGEST, eta - y
        slopes, last = at_most(at_least(error, -limit), limit), error[-1:, ...]
        curvatures = namespace(eta).where(slopes[-1:, ...] == last, 1.0, _OUTLYING_CURVATURE * limit / abs(last))
        return slopes * (error - slopes / 2), slopes, curvatures

    def outlying_deviances(self, loss: Loss) -> Floats:
        assert self.threshold is not None
        errors = loss.y if loss.offset is None else loss.y - loss.offset
        reach = max(_ORDINARY * _spread(errors, loss.weights, 0), self.threshold)
        return 2 * self.threshold * np.maximum(np.abs(errors - _median(errors, loss.weights)) - reach, 0)

    def null_intercept(self, loss: Loss) -> float:
        errors = loss.y if loss.offset is None else loss.y - loss.offset
        return best_shift(loss, np.zeros(1), _median(errors, loss.weights), self.threshold or 0.0)

    def tuned(self, loss: Loss, eta: Floats) -> Family:
        if not self.learnt_settings:
            return self
        # A fit that is exact in most rows must not drive the threshold to 0.
        spread = _spread(loss.y - eta, loss.weights, 1e-4 * _spread(loss.y, loss.weights, 0))
        threshold = max(_EFFICIENT * (spread or 1.0), checks.SMALLEST)
        if self.threshold is not None and math.isclose(threshold, self.threshold, rel_tol=_SETTLED):
            return self
        return replace(self, threshold=threshold, is_learnt=True)


def _spread(values: Floats, weights: Floats, least: float) -> float:
    """A standard deviation from the median deviation, or from the mean one if most values are equal."""
    sizes = np.abs(values - _median(values, weights))
    return max((_median(sizes, weights) or float(weights @ sizes)) / _MEDIAN_SIZE, least)


def _median(values: Floats, weights: Floats) -> float:
    used = weights > 0
    if np.ptp(weights[used]) == 0:
        return float(np.median(values[used]))
    order = np.argsort(values)
    return float(values[order[np.searchsorted(weights[order].cumsum(), [0.5 - 1e-12, 0.5 + 1e-12])]].mean())
