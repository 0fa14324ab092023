"""Families whose variance is a power of the mean: Poisson (1), Gamma (2) and Tweedie (any)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from riata import checks
from riata.arrays import Floats
from riata.devices import namespace
from riata.errors import InputError
from riata.families.base import Family, Loss, Response
from riata.kernels import losses
from riata.sharded import by_row


class PowerVariance(Family):
    power: float

    @property
    def has_constant_curvature(self) -> bool:
        return self.power == 2 and self.link == "log"

    @property
    def is_convex(self) -> bool:
        return self.link == "log" and self.power <= 2

    @property
    def formula(self) -> int | None:
        return losses.POISSON if self.power == 1 and self.link == "log" else None

    def encode(self, y: object) -> Response:
        values = checks.non_negative(y, "y (a count)" if self.power == 1 else "y")
        if self.power >= 2 and not values.all():
            raise InputError(
                f"y is 0 in row {values.argmin()}, but the {self.title} family needs positive values; "
                "for amounts with exact zeros, use family=riata.Tweedie(1.5)"
            )
        return Response(values)

    def constants(self, y: Floats) -> Floats:
        return log_or_zero(y)

    def row_losses(self, y: Floats, constants: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        # Measuring log μ from log y keeps the small difference of two large numbers accurate.
        xp, (log_mean, rise) = namespace(eta), self.link_function.log_mean(eta)
        error, upper, lower = log_mean - constants, 2 - self.power, 1 - self.power
        size, level = xp.exp(upper * constants), xp.exp(upper * log_mean)
        first, second = _box_cox(error, upper), _box_cox(error, lower)
        halves, slopes = size * (first - second), size * (upper * first - lower * second)
        if upper > 0:
            halves, slopes = xp.where(y > 0, halves, level / upper), xp.where(y > 0, slopes, level)
        return halves, slopes * rise, level * rise * rise

    def curvature_excess(self, eta: Floats) -> Any:
        if self.link == "log":
            return 1 - self.power
        return self.link_function.trend(eta) - self.power * self.link_function.log_mean(eta)[1]

    def null_intercept(self, loss: Loss) -> float:
        if self.link != "log" or loss.offset is None:
            return super().null_intercept(loss)
        offset, amounts = loss.offset, loss.weights * loss.y
        return _log_sum(amounts, (1 - self.power) * offset) - _log_sum(loss.weights, (2 - self.power) * offset)

    def check_estimable(self, loss: Loss, where: str = "") -> None:
        require_some_count(loss, where)


@dataclass(frozen=True)
class Poisson(PowerVariance):
    name = "poisson"
    power = 1.0
    allows_firth = True
    is_discrete = True

    def saturated_log_density(self, y: Floats, trials: Any, dispersions: Any) -> Floats:
        return poisson_log_density(y)

    def excess_kurtosis(self, eta: Floats) -> Floats:
        return 1 / self.link_function.mean(eta)

    def curvature_trend(self, eta: Floats) -> Floats:
        return 2 * self.link_function.trend(eta) - self.link_function.log_mean(eta)[1]


@dataclass(frozen=True)
class QuasiPoisson(Poisson):
    name = "quasipoisson"
    estimates_dispersion = True
    allows_firth = False

    @property
    def title(self) -> str:
        return "Quasi-Poisson"

    saturated_log_density = Family.saturated_log_density


@dataclass(frozen=True)
class Gamma(PowerVariance):
    name = "gamma"
    power = 2.0
    estimates_dispersion = True

    def saturated_log_density(self, y: Floats, trials: Any, dispersions: Any) -> Floats:
        return _gamma_log_density(y, 1 / dispersions)


@dataclass(frozen=True)
class Tweedie(PowerVariance):
    """The family whose variance is the dispersion times the mean to a `power`, from 1 to 3.

    Between 1 and 2 it suits amounts with exact zeros, such as claim costs. 3 is the inverse Gaussian.
    """

    power: float

    name = "tweedie"
    estimates_dispersion = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "power", checks.number(self.power, "the Tweedie power", 1, 3))

    @property
    def title(self) -> str:
        return f"Tweedie (power {self.power:g})"

    def saturated_log_density(self, y: Floats, trials: Any, dispersions: Any) -> Floats:
        if self.power == 2:
            return _gamma_log_density(y, 1 / dispersions)
        if self.power == 3:
            return -(np.log(2 * np.pi * dispersions) + 3 * np.log(y)) / 2
        if not 1 < self.power < 2:
            return np.full(len(y), np.nan)
        result, positive = np.zeros(len(y)), y > 0
        rates = (y ** (2 - self.power) / (dispersions * (2 - self.power)))[positive]
        result[positive] = _compound_series(rates, (2 - self.power) / (self.power - 1)) - np.log(y[positive])
        return result

    def likelihood_dispersion(self, y: Floats, precisions: Any, repeats: Floats, deviance: float) -> float:
        guess = super().likelihood_dispersion(y, precisions, repeats, deviance)
        if not (1 < self.power < 2 and guess > 0):
            return guess

        # With many zeros the mean deviance is far from the best dispersion.
        def cost(shift: float) -> float:
            dispersion = guess * np.exp(shift)
            return deviance / (2 * dispersion) - repeats @ by_row(
                self.saturated_log_density, y, None, dispersion / precisions
            )

        return float(guess * np.exp(scipy.optimize.minimize_scalar(cost, bracket=(0, 0.5), options={"xtol": 1e-7}).x))


def log_or_zero(y: Floats) -> Floats:
    return np.log(np.where(y > 0, y, 1))


def log_ratio(top: Floats, bottom: Floats, difference: Floats) -> Floats:
    """log(top / bottom), accurate near 0 because `difference` is top − bottom without its cancellation."""
    xp = namespace(difference)
    return xp.copysign(xp.log1p(xp.abs(difference) / xp.minimum(top, bottom)), difference)


def require_some_count(loss: Loss, where: str) -> None:
    if not loss.weights @ loss.y > 0:
        raise InputError(f"all counts in y are zero{where}, so no rate can be estimated")


def poisson_log_density(y: Floats) -> Floats:
    """At a mean equal to y."""
    result, positive = np.zeros(len(y)), y > 0
    result[positive] = _gamma_log_density(y[positive], y[positive])
    return result


def _gamma_log_density(y: Floats, shape: Any) -> Floats:
    """At a mean equal to y. For a large shape, Stirling's series replaces terms that would cancel."""
    direct = shape * np.log(shape) - shape - scipy.special.gammaln(shape)
    return np.where(shape < 1e4, direct, np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape)) - np.log(y)


def _compound_series(rates: Floats, shape: float) -> Floats:
    """log(y · density) at its mean y, for a Poisson number of Gamma amounts with this `shape` (Dunn and Smyth).

    The terms form one smooth peak near `rates`, so they are summed outwards, and sampled where it is wide.
    """

    def log_terms(counts: Floats, rates: Floats) -> Floats:
        surprise = (1 + shape) * (counts * log_ratio(rates, counts, rates - counts) - (rates - counts))
        return surprise + _gamma_log_density(counts, counts) + _gamma_log_density(np.ones(1), shape * counts)

    rates = np.minimum(rates, 1e24)  # beyond this, a stride would be lost in rounding
    peaks, strides = np.maximum(rates.round(), 1), np.maximum(np.sqrt(rates / (1 + shape)) // 3, 1)
    total = log_terms(peaks, rates)
    for direction in -1, 1:
        live, counts = np.arange(len(rates)), peaks
        while len(live):
            counts = counts + direction * strides[live]
            terms = np.where(counts >= 1, log_terms(np.maximum(counts, 1), rates[live]), -np.inf)
            total[live] = np.logaddexp(total[live], terms)
            matters = terms > total[live] - 37
            live, counts = live[matters], counts[matters]
    return total + np.log(strides)


def _box_cox(log: Floats, power: float) -> Floats:
    return namespace(log).expm1(power * log) / power if power else log


def _log_sum(weights: Floats, logs: Floats) -> float:
    """log Σ weights · exp(logs), whatever the rows of weight 0 hold."""
    if not weights.all():
        weights, logs = weights[weights > 0], logs[weights > 0]
    largest = logs.max()
    return float(largest + np.log(weights @ np.exp(logs - largest)))
