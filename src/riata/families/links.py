"""Links between the mean μ and the linear predictor η, written to stay accurate in the tails."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import scipy

from riata.arrays import Floats
from riata.devices import at_least, at_most, namespace, number_beside

_FARTHEST = 300.0  # the square of its exponential is still a double


class Link(ABC):
    name: ClassVar[str]
    is_unit_free: ClassVar[bool] = True
    """Whether η keeps its scale when y changes units."""
    is_symmetric: ClassVar[bool] = False
    is_portable: ClassVar[bool] = True
    """Whether the array API has all that the functions of η need."""

    @abstractmethod
    def of(self, mean: Any) -> Any:
        """η, given μ."""

    @abstractmethod
    def mean(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def slope(self, eta: Floats) -> Floats:
        """dμ/dη."""

    @abstractmethod
    def trend(self, eta: Floats) -> Floats:
        """The derivative of the slope, as a share of it."""

    def log_mean(self, eta: Floats) -> tuple[Floats, Any]:
        """log μ and its derivative."""
        mean = self.mean(eta)
        return namespace(eta).log(mean), self.slope(eta) / mean

    def log_complement(self, eta: Floats) -> tuple[Floats, Any]:
        """log(1 − μ) and its derivative."""
        mean = self.mean(eta)
        return namespace(eta).log1p(-mean), self.slope(eta) / (mean - 1)


class Identity(Link):
    name, is_unit_free = "identity", False

    def of(self, mean: Any) -> Any:
        return mean

    def mean(self, eta: Floats) -> Floats:
        return eta

    def slope(self, eta: Floats) -> Floats:
        return namespace(eta).ones_like(eta)

    def trend(self, eta: Floats) -> Floats:
        return namespace(eta).zeros_like(eta)


class Log(Link):
    name = "log"

    def of(self, mean: Any) -> Any:
        return np.log(mean)

    def mean(self, eta: Floats) -> Floats:
        return namespace(eta).exp(eta)

    def slope(self, eta: Floats) -> Floats:
        return namespace(eta).exp(eta)

    def trend(self, eta: Floats) -> Floats:
        return namespace(eta).ones_like(eta)

    def log_mean(self, eta: Floats) -> tuple[Floats, float]:
        return at_least(eta, -_FARTHEST), 1.0


class Inverse(Link):
    name, is_unit_free = "inverse", False

    def of(self, mean: Any) -> Any:
        return np.divide(1, mean)

    def mean(self, eta: Floats) -> Floats:
        return 1 / eta

    def slope(self, eta: Floats) -> Floats:
        return -1 / eta**2

    def trend(self, eta: Floats) -> Floats:
        return -2 / eta


class Sqrt(Link):
    name, is_unit_free = "sqrt", False

    def of(self, mean: Any) -> Any:
        return np.sqrt(mean)

    def mean(self, eta: Floats) -> Floats:
        return eta**2

    def slope(self, eta: Floats) -> Floats:
        return 2 * eta

    def trend(self, eta: Floats) -> Floats:
        return 1 / eta


class _Symmetric(Link):
    is_symmetric = True

    def log_complement(self, eta: Floats) -> tuple[Floats, Floats]:
        value, derivative = self.log_mean(-eta)
        return value, -derivative


class Logit(_Symmetric):
    name = "logit"

    def of(self, mean: Any) -> Any:
        return np.log(mean) - np.log1p(-mean)

    def mean(self, eta: Floats) -> Floats:
        xp = namespace(eta)
        return xp.reciprocal(1 + xp.exp(at_most(-eta, 709)))

    def slope(self, eta: Floats) -> Floats:
        xp = namespace(eta)
        odds = xp.exp(-xp.abs(eta))
        return odds / (1 + odds) ** 2

    def trend(self, eta: Floats) -> Floats:
        return -namespace(eta).tanh(eta / 2)

    def log_mean(self, eta: Floats) -> tuple[Floats, Floats]:
        return -namespace(eta).logaddexp(number_beside(0.0, eta), -eta), self.mean(-eta)


class Probit(_Symmetric):
    name, is_portable = "probit", False

    def of(self, mean: Any) -> Any:
        return scipy.special.ndtri(mean)

    def mean(self, eta: Floats) -> Floats:
        return scipy.special.ndtr(eta)

    def slope(self, eta: Floats) -> Floats:
        return np.exp(-eta * eta / 2) / np.sqrt(2 * np.pi)

    def trend(self, eta: Floats) -> Floats:
        return -eta

    def log_mean(self, eta: Floats) -> tuple[Floats, Floats]:
        value = scipy.special.log_ndtr(eta)
        return value, np.exp(-eta * eta / 2 - value) / np.sqrt(2 * np.pi)


class Cloglog(Link):
    name = "cloglog"

    def of(self, mean: Any) -> Any:
        return np.log(-np.log1p(-mean))

    def mean(self, eta: Floats) -> Floats:
        return -namespace(eta).expm1(-self._hazard(eta))

    def slope(self, eta: Floats) -> Floats:
        return namespace(eta).exp(eta - self._hazard(eta))

    def trend(self, eta: Floats) -> Floats:
        return 1 - self._hazard(eta)

    def log_mean(self, eta: Floats) -> tuple[Floats, Floats]:
        xp = namespace(eta)
        hazard = self._hazard(at_least(eta, -_FARTHEST))
        mean, survival = -xp.expm1(-hazard), xp.exp(-hazard)
        value = xp.where(hazard > 1, xp.log1p(-survival), xp.log(mean) + at_most(eta + _FARTHEST, 0))
        return value, hazard * survival / mean

    def log_complement(self, eta: Floats) -> tuple[Floats, Floats]:
        value = -self._hazard(eta)
        return value, value

    @staticmethod
    def _hazard(eta: Floats) -> Floats:
        return namespace(eta).exp(at_most(eta, _FARTHEST))


LINKS = {link.name: link for link in (Identity(), Log(), Logit(), Probit(), Cloglog(), Inverse(), Sqrt())}
