"""What a family must provide, and a family joined with its data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from riata.arrays import Array, Floats, Indices
from riata.kernels import losses


class Response(NamedTuple):
    y: Floats
    trials: Floats | None = None  # multiplies the weights
    classes: Array | None = None


class Derivatives(NamedTuple):
    """The loss at k linear predictors of n rows. Row weights are included."""

    losses: Floats  # k
    slopes: Floats  # k × n
    curvatures: Floats  # n, at the last linear predictor


class Family(ABC):
    name: ClassVar[str]
    link: ClassVar[str]
    error_name: ClassVar[str] = "mean deviance"
    is_least_squares: ClassVar[bool] = False
    formula: ClassVar[int | None] = None
    """The family's number in `kernels.losses`. A family without one overrides `derivatives`."""

    @abstractmethod
    def encode(self, y: object) -> Response:
        """Checks the user's y, and turns it into numbers."""

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The inverse link."""

    @abstractmethod
    def null_intercept(self, loss: Loss) -> float:
        """The best intercept when there are no columns."""

    def constants(self, y: Floats) -> Floats:
        """One number per row that `derivatives` would otherwise recompute."""
        return y

    def open_sides(self, y: Floats) -> Floats:
        """For each row, the direction (−1 or 1) in which its loss falls for ever, or else 0."""
        return np.zeros(len(y))

    def check_estimable(self, loss: Loss, where: str = "") -> None:  # noqa: B027 (most families always are)
        """Raises `InputError` if not even the intercept has a finite estimate."""

    def derivatives(self, loss: Loss, etas: Floats) -> Derivatives:
        """Half the weighted deviance, with its derivatives. `etas` includes the offset and may be overwritten."""
        assert self.formula is not None
        result = Derivatives(np.empty(len(etas)), np.empty_like(etas), np.empty(etas.shape[1]))
        losses.evaluate(self.formula, loss.y, loss.constants, loss.weights, etas, *result)
        return result


@dataclass(frozen=True)
class Loss:
    """The first term of the objective. The weights of a whole loss sum to 1, and rows of weight 0 have no effect."""

    family: Family
    y: Floats
    constants: Floats
    weights: Floats
    offset: Floats | None

    def rows(self, rows: slice | Indices) -> Loss:
        offset = None if self.offset is None else self.offset[rows]
        return Loss(self.family, self.y[rows], self.constants[rows], self.weights[rows], offset)

    def reweighted(self, weights: Floats) -> Loss:
        return Loss(self.family, self.y, self.constants, weights / weights.sum(), self.offset)

    def at(self, etas: Floats) -> Derivatives:
        """The loss at linear predictors (k × n) that lack the offset. Overwrites `etas`."""
        if self.offset is not None:
            etas += self.offset
        return self.family.derivatives(self, etas)
