"""Counts with a log link."""

from dataclasses import dataclass

import numpy as np

from riata import checks
from riata.arrays import Floats
from riata.errors import InputError
from riata.families.base import Family, Loss, Response
from riata.kernels import losses


@dataclass(frozen=True)
class Poisson(Family):
    name = "poisson"
    link = "log"
    formula = losses.POISSON

    def encode(self, y: object) -> Response:
        return Response(checks.non_negative(y, "y (a count)"))

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)

    def null_intercept(self, loss: Loss) -> float:
        log_mean = float(np.log(loss.weights @ loss.y))
        if loss.offset is None:
            return log_mean
        used = loss.weights > 0
        largest = loss.offset[used].max()
        return float(log_mean - largest - np.log(loss.weights[used] @ np.exp(loss.offset[used] - largest)))

    def constants(self, y: Floats) -> Floats:
        return np.log(np.where(y > 0, y, 1))

    def open_sides(self, y: Floats) -> Floats:
        return np.where(y == 0, -1.0, 0.0)

    def check_estimable(self, loss: Loss, where: str = "") -> None:
        if not loss.weights @ loss.y > 0:
            raise InputError(f"all counts in y are zero{where}, so no rate can be estimated")
