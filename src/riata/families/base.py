"""What a family must provide, and a family joined with its data."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy

from riata.arrays import Array, Floats, Indices
from riata.devices import namespace
from riata.errors import InputError, listing
from riata.families.links import LINKS, Link
from riata.kernels import losses
from riata.sharded import Sharded, by_row, total

_FLATTEST = 1e-3  # of the expected curvature, which keeps Newton steps finite


class Response(NamedTuple):
    y: Floats
    trials: Floats | None = None  # multiplies the weights
    classes: Array | None = None
    family: Family | None = None  # if y has told more about it
    spans: Floats | None = None  # for times to an event, the starts and the stops


class Derivatives(NamedTuple):
    """The loss at k linear predictors of n rows. Row weights are included."""

    losses: Floats  # k
    slopes: Floats  # k × n
    curvatures: Floats  # n, the expected ones at the last linear predictor


@dataclass(frozen=True)
class Family(ABC):
    link: str = field(default="log", kw_only=True)

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]] = ("log", "identity", "sqrt", "inverse")
    error_name: ClassVar[str] = "mean deviance"
    estimates_dispersion: ClassVar[bool] = False
    allows_firth: ClassVar[bool] = False
    is_discrete: ClassVar[bool] = False
    has_likelihood: ClassVar[bool] = True
    """Whether the loss comes from a model of the noise, as criteria and standard errors assume."""
    has_intercept: ClassVar[bool] = True
    joins_rows: ClassVar[bool] = False
    """Whether the loss is no sum over the rows. Its `Loss` then has a `hessian_map`."""
    is_stacked: ClassVar[bool] = False
    """Whether each row has a linear predictor for each of `n_outputs`."""
    sees_only_differences: ClassVar[bool] = False
    """Whether adding the same number to a row's linear predictors changes nothing."""
    n_outputs = 1

    def __post_init__(self) -> None:
        if self.link not in self.links:
            raise InputError(f"the {self.name} family takes the links {listing(self.links)}, not {self.link!r}")

    @property
    def title(self) -> str:
        return self.name.capitalize()

    @property
    def settings(self) -> dict[str, float | None]:
        """Those that can be learnt."""
        return {}

    @property
    def is_by_row(self) -> bool:
        """Whether the Hessian in the linear predictors is diagonal."""
        return not (self.joins_rows or self.is_stacked)

    @property
    def is_portable(self) -> bool:
        """Whether `derivatives` runs on any device."""
        return self.is_by_row and self.link_function.is_portable

    @property
    def lanes(self) -> tuple[int, ...]:
        """The axis of the outputs in an array's shape, if there is one."""
        return (self.n_outputs,) * self.is_stacked

    @property
    def groups_outputs(self) -> bool:
        return False

    @property
    def link_function(self) -> Link:
        return LINKS[self.link]

    @property
    def mean_range(self) -> tuple[float, float]:
        return 0.0, math.inf

    @property
    def linear_range(self) -> tuple[float, float]:
        """The open interval of η whose means are in range."""
        low, high = sorted(_linked(self.link, self.mean_range))
        return low, high

    @property
    def is_bounded(self) -> bool:
        return self.linear_range != (-math.inf, math.inf)

    @property
    def is_convex(self) -> bool:
        """Whether the loss is convex and finite for every η."""
        return not self.is_bounded

    @property
    def is_least_squares(self) -> bool:
        return False

    @property
    def is_quadratic(self) -> bool:
        return self.is_least_squares

    @property
    def has_constant_curvature(self) -> bool:
        return self.is_least_squares

    @property
    def formula(self) -> int | None:
        """The number in `kernels.losses` of a compiled form of `row_losses`. Only canonical links have one."""
        return None

    @abstractmethod
    def encode(self, y: object) -> Response:
        """Checks the user's y, and turns it into numbers."""

    def loss(self, response: Response, weights: Floats, offset: Floats | None, strata: object = None) -> Loss:
        if strata is not None:
            raise InputError(f"strata is for the cox family; for {self.name}, make it an unpenalised factor")
        return Loss(self, response.y, self.constants(response.y), weights, offset)

    def row_losses(self, y: Floats, constants: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """Half the unit deviance, its derivative in η, and its expected second derivative."""
        raise NotImplementedError

    def curvature_excess(self, eta: Floats) -> Any:
        """The second derivative less the expected one, per unit of the first. It is 0 under a canonical link."""
        return 0.0

    def row_deviances(self, loss: Loss, etas: Floats) -> Floats:
        """Model × row. `etas` includes the offset."""
        deviances, (low, high) = 2 * np.maximum(self.row_losses(loss.y, loss.constants, etas)[0], 0), self.linear_range
        return np.where((etas > low) & (etas < high), deviances, np.inf) if self.is_bounded else deviances

    def outlying_deviances(self, loss: Loss) -> Floats | None:
        """For a robust loss, the part of each row's deviance that only shows how wild its y is."""
        return None

    def means(self, etas: Floats, axis: int) -> Floats:
        """Any outputs lie along `axis`."""
        return self.link_function.mean(etas)

    def targets(self, y: Floats) -> Floats:
        """What the `means` predict, with the rows last."""
        return y

    def saturated_log_density(self, y: Floats, trials: Any, dispersions: Any) -> Floats:
        """The log density of each y at a mean equal to it. It is NaN for a family that has no density."""
        return np.full(len(y), np.nan)

    def likelihood_dispersion(self, y: Floats, precisions: Any, repeats: Floats, deviance: float) -> float:
        """The estimate of the dispersion at which the likelihood is reported."""
        return deviance / float(repeats.sum())

    def excess_kurtosis(self, eta: Floats) -> Floats:
        """That of one unit's response, for the families whose variance can be tested."""
        raise NotImplementedError

    def curvature_trend(self, eta: Floats) -> Floats:
        """The derivative of the expected curvature's logarithm, for the families that allow Firth's fit."""
        raise NotImplementedError

    @property
    def learnt_settings(self) -> int:
        """How many of its own settings, beside the dispersion, the family takes from the data."""
        return 0

    def tuned(self, loss: Loss, eta: Floats) -> Family:
        """The family whose learnt settings are best at `eta`, which includes the offset. It is this one if settled."""
        return self

    def settled(self) -> Family:
        """The family with its learnt settings as if they had been given."""
        return replace(self, is_learnt=False) if self.learnt_settings else self  # type: ignore[call-arg]

    def constants(self, y: Floats) -> Floats:
        """One number per row that `row_losses` would otherwise recompute."""
        return y

    def open_sides(self, y: Floats) -> Floats:
        """For each row, the direction (−1 or 1) in which its loss falls for ever, or else 0."""
        (low, high), sides = self.mean_range, np.zeros_like(y)
        for reached, end in zip((y <= low, y >= high), _linked(self.link, self.mean_range), strict=True):
            if math.isinf(end):
                sides += math.copysign(1, end) * reached
        return sides

    def check_estimable(self, loss: Loss, where: str = "") -> None:
        """Raises `InputError` if not even the intercept has a finite estimate."""
        if not loss.weights @ loss.y > self.mean_range[0]:
            raise InputError(f"the mean of y is not positive{where}, which a {self.name} fit with this link needs")

    def null_intercept(self, loss: Loss) -> float:
        """The best intercept when there are no columns."""
        level = float(self.link_function.of(loss.weights @ loss.y))
        return level if loss.offset is None else best_shift(loss, loss.offset[loss.weights > 0], level)

    def null_intercepts(self, loss: Loss) -> Floats:
        """The same for each output of a family that `is_stacked`."""
        raise NotImplementedError

    def falls_for_ever(self, loss: Loss, ranks: Floats) -> bool:
        """Whether the loss has no minimum along a direction of the linear predictors, which has these `ranks`."""
        return False

    def derivatives(self, loss: Loss, etas: Floats) -> Derivatives:
        """Half the weighted deviance, with its derivatives. `etas` includes the offset and may be overwritten.

        The loss is infinite where a mean is out of range.
        """
        xp = namespace(etas)
        if (formula := self.formula) is not None and xp is np:
            result = Derivatives(np.empty(len(etas)), np.empty_like(etas), np.empty(etas.shape[1]))
            losses.evaluate(formula, loss.y, loss.constants, loss.weights, etas, *result)
            return result
        if not xp.all(is_used := loss.weights > 0):
            etas = xp.where(is_used, etas, float(self.link_function.of(0.5)))  # a mean in every family's range
        halves, slopes, curvatures = self.row_losses(loss.y, loss.constants, etas)
        totals, curvatures = halves @ loss.weights, curvatures[-1, :]
        if self.is_bounded:
            low, high = self.linear_range
            totals = xp.where((xp.min(etas, axis=1) <= low) | (xp.max(etas, axis=1) >= high), math.inf, totals)
        if isinstance(loss, ObservedLoss):
            observed = curvatures + slopes[-1, :] * self.curvature_excess(etas[-1, :])
            curvatures = xp.maximum(observed, _FLATTEST * curvatures)
        return Derivatives(totals, slopes * loss.weights, curvatures * loss.weights)


@cache
def _linked(link: str, means: tuple[float, float]) -> list[float]:
    with np.errstate(divide="ignore"):
        return LINKS[link].of(np.array(means)).tolist()


def best_shift(loss: Loss, offsets: Floats, level: float, stride: float = 0.0) -> float:
    """Walks downhill from a guess, without leaving the valid intercepts, until it has passed the best."""

    def slope(intercept: float) -> float:
        return float(loss.at_level(intercept).slopes.sum())

    low, high = np.subtract(loss.family.linear_range, (offsets.min(), offsets.max()))
    if not low < high:
        raise InputError(f"the offsets span more than the {loss.family.link} link allows for {loss.family.name} means")
    guesses = level - offsets.mean(), level - offsets.min(), level - offsets.max(), (low + high) / 2
    here = next(guess for guess in guesses if low < guess < high)
    stride, direction = stride or float(np.ptp(offsets)) / 4 + 1e-3 * abs(level) or 1.0, -np.sign(slope(here))
    for _ in range(40):
        there = np.clip(here + direction * stride, (here + low) / 2, (here + high) / 2)
        if direction * slope(there) >= 0:
            return float(
                scipy.optimize.brentq(slope, here, there, xtol=1e-15 * stride, maxiter=2000) if direction else here
            )
        here, stride = there, 2 * stride
    return float(here)  # the best is at the edge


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
        return type(self)(self.family, self.y[rows], self.constants[rows], self.weights[rows], offset, *self._shared)

    @property
    def _shared(self) -> tuple[Any, ...]:
        """A subclass's further fields, which belong to no row."""
        return ()

    def moved(self, move: Callable[[Floats], Any]) -> Loss:
        """With its arrays on a device, which a family that `is_portable` allows."""
        offset = None if self.offset is None else move(self.offset)
        return type(self)(self.family, move(self.y), move(self.constants), move(self.weights), offset)

    def reweighted(self, weights: Floats) -> Loss:
        return type(self)(self.family, self.y, self.constants, weights / weights.sum(), self.offset, *self._shared)

    def at(self, etas: Floats) -> Derivatives:
        """The loss at linear predictors (k × n) that lack the offset. Overwrites `etas`."""
        if isinstance(etas, Sharded):
            return Derivatives(total(self._part_of_at(0), etas, *self._arrays), *self.row_derivatives(etas))
        if self.offset is not None:
            etas += self.offset
        return self.family.derivatives(self, etas)

    def at_level(self, level: Any) -> Derivatives:
        """With the same linear predictor in every row, or the same for each output."""
        return self.at(
            by_row(lambda weights: np.repeat(np.array(level, float)[None, ..., None], len(weights), -1), self.weights)
        )

    def row_derivatives(self, etas: Floats) -> tuple[Floats, Floats]:
        """The slopes and the curvatures, which a cluster need not compute until they are used."""
        if not isinstance(etas, Sharded):
            return self.at(etas)[1:]
        return by_row(self._part_of_at(1), etas, *self._arrays), by_row(self._part_of_at(2), etas, *self._arrays)

    @property
    def _arrays(self) -> tuple[Any, ...]:
        return self.y, self.constants, self.weights, self.offset

    def _part_of_at(self, field: int) -> Callable[..., Floats]:
        kind, family = type(self), self.family
        return lambda etas, *arrays: (
            kind(family, *arrays).at(np.array(etas))[field] if etas.size else (etas[0], etas, etas[0])[field]
        )

    def values(self, etas: Floats) -> Floats:
        """The losses alone. It leaves `etas` as they are."""
        return self.at(etas.copy()).losses

    def hessian_map(self, eta: Floats) -> Callable[[Floats], Floats]:
        """Multiplies each row of its argument by the Hessian at `eta`, for a family that `joins_rows`."""
        raise NotImplementedError

    def falls_for_ever(self, ranks: Floats) -> bool:
        return self.family.falls_for_ever(self, ranks)

    def observed_curvatures(self, etas: Floats) -> Floats:
        """Each row's second derivative at each row of `etas`. Only a canonical link makes it the expected one."""
        if self.family.is_least_squares:
            return np.broadcast_to(self.weights, etas.shape)
        if self.family.formula is not None:
            return np.array([self.at(eta[None].copy()).curvatures for eta in etas])
        return np.maximum(self.at(etas + 1e-5).slopes - self.at(etas - 1e-5).slopes, 0) / 2e-5


@dataclass(frozen=True)
class ObservedLoss(Loss):
    """Its curvatures are the rows' own second derivatives, with which Newton's method is quicker."""
