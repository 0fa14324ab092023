"""Least squares, and its non-linear forms."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Floats
from riata.devices import namespace
from riata.families.base import Derivatives, Family, Loss, Response
from riata.families.stacked import SeveralGaussian


@dataclass(frozen=True)
class Gaussian(Family):
    link: str = field(default="identity", kw_only=True)

    name = "gaussian"
    error_name = "mean squared error"
    estimates_dispersion = True

    @property
    def is_least_squares(self) -> bool:
        return self.link == "identity"

    @property
    def is_convex(self) -> bool:
        return self.is_least_squares

    @property
    def mean_range(self) -> tuple[float, float]:
        return -math.inf if self.is_least_squares else 0.0, math.inf

    def encode(self, y: object) -> Response:
        values = checks.array(y, "y")
        if values.ndim == 2 and values.shape[1] > 1 and self.is_least_squares:
            return SeveralGaussian().encode(values)
        return Response(checks.vector(values, "y", hint='; for classes, use family="binomial" or "multinomial"'))

    def row_losses(self, y: Floats, constants: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        error, slope = self.link_function.mean(eta) - y, self.link_function.slope(eta)
        return error * error / 2, error * slope, slope * slope

    def curvature_excess(self, eta: Floats) -> Any:
        return self.link_function.trend(eta)

    def saturated_log_density(self, y: Floats, trials: Any, dispersions: Any) -> Floats:
        return np.broadcast_to(-np.log(2 * np.pi * dispersions) / 2, y.shape)

    def null_intercept(self, loss: Loss) -> float:
        if not self.is_least_squares:
            return super().null_intercept(loss)
        return float(loss.weights @ (loss.y if loss.offset is None else loss.y - loss.offset))

    def derivatives(self, loss: Loss, etas: Floats) -> Derivatives:
        if not self.is_least_squares:
            return super().derivatives(loss, etas)
        etas -= loss.y
        slopes = etas * loss.weights
        return Derivatives(namespace(etas).vecdot(slopes, etas) / 2, slopes, loss.weights)
