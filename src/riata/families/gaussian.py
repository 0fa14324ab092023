"""Least squares."""

from dataclasses import dataclass

import numpy as np

from riata import checks
from riata.arrays import Floats
from riata.families.base import Derivatives, Family, Loss, Response


@dataclass(frozen=True)
class Gaussian(Family):
    name = "gaussian"
    link = "identity"
    error_name = "mean squared error"
    is_least_squares = True

    def encode(self, y: object) -> Response:
        return Response(checks.vector(y, "y", hint='; for two classes, use family="binomial"'))

    def mean(self, eta: Floats) -> Floats:
        return eta

    def null_intercept(self, loss: Loss) -> float:
        return float(loss.weights @ (loss.y if loss.offset is None else loss.y - loss.offset))

    def derivatives(self, loss: Loss, etas: Floats) -> Derivatives:
        etas -= loss.y
        slopes = etas * loss.weights
        return Derivatives(np.vecdot(slopes, etas) / 2, slopes, loss.weights)
