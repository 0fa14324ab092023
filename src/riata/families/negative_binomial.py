"""Counts whose variance is μ + μ²/shape."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy

from riata import checks
from riata.arrays import Floats
from riata.devices import namespace
from riata.families.base import Family, Loss, Response
from riata.families.power import Poisson, log_or_zero, log_ratio, poisson_log_density, require_some_count

_POISSON_LIKE = 1e6  # a shape this many times the mean adds a variance that its score cannot resolve
_SETTLED = 1e-9


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """Counts whose variance is μ + μ²/shape. The `shape` (R's theta) is estimated unless it is given."""

    shape: float | None = None
    is_learnt: bool = field(default=False, kw_only=True, repr=False)

    name = "negative_binomial"
    is_discrete = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shape is not None:
            object.__setattr__(self, "shape", checks.number(self.shape, "the shape", 1e-12, math.inf))

    @property
    def title(self) -> str:
        return "Negative binomial"

    @property
    def settings(self) -> dict[str, float | None]:
        return {"shape": self.shape}

    @property
    def learnt_settings(self) -> int:
        return int(self.is_learnt or self.shape is None)

    @property
    def limit(self) -> Poisson:
        """What this family becomes as its shape grows. A fit that has yet to learn the shape starts there."""
        return Poisson(link=self.link)

    @property
    def formula(self) -> int | None:
        return self.limit.formula if self.shape in (None, math.inf) else None

    def encode(self, y: object) -> Response:
        return self.limit.encode(y)

    def constants(self, y: Floats) -> Floats:
        return log_or_zero(y)

    def check_estimable(self, loss: Loss, where: str = "") -> None:
        require_some_count(loss, where)

    def row_losses(self, y: Floats, constants: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        if self.shape is None or math.isinf(self.shape):
            return self.limit.row_losses(y, constants, eta)
        log_mean, rise = self.link_function.log_mean(eta)
        xp = namespace(eta)
        mean, shape = xp.exp(log_mean), self.shape
        damping, error = shape / (shape + mean), mean - y
        # Grouped in this way, the two terms stay small for a large count and for a large shape.
        growth = log_ratio(shape + mean, shape + y, error)
        count = xp.where(y > 0, y, 1.0)
        rest = log_ratio(count * (shape + mean), mean * (shape + count), (count - mean) * shape)
        return shape * growth + y * rest, error * damping * rise, mean * damping * rise * rise

    def curvature_excess(self, eta: Floats) -> Any:
        log_mean, rise = self.link_function.log_mean(eta)
        return self.link_function.trend(eta) - rise * (
            1 + 1 / (1 + (self.shape or math.inf) * namespace(eta).exp(-log_mean))
        )

    def saturated_log_density(self, y: Floats, trials: Any, dispersions: Any) -> Floats:
        if self.shape is None or math.isinf(self.shape):
            return poisson_log_density(y)
        shape, result, counts = self.shape, np.zeros(len(y)), y[y > 0]
        ways = -np.log(counts + shape) - scipy.special.betaln(shape, counts + 1)
        result[y > 0] = ways - shape * np.log1p(counts / shape) - counts * np.log1p(shape / counts)
        return result

    def tuned(self, loss: Loss, eta: Floats) -> Family:
        if not self.learnt_settings:
            return self
        shape = _ShapeLikelihood(loss, self.link_function.mean(eta)).best(self.shape)
        if self.shape is not None and math.isclose(shape, self.shape, rel_tol=_SETTLED * (1 + shape)):
            return self
        return replace(self, shape=shape, is_learnt=True)

    def shape_information(self, loss: Loss, eta: Floats) -> float:
        """The observed information on the shape, per unit of weight."""
        assert self.shape is not None
        return _ShapeLikelihood(loss, self.link_function.mean(eta)).information(self.shape)


class _ShapeLikelihood:
    """The likelihood as a function of the shape, with the means held."""

    def __init__(self, loss: Loss, means: Floats) -> None:
        used = loss.weights > 0
        self.y, self.means, self.weights = loss.y[used], means[used], loss.weights[used]
        self.counts = np.unique(self.y)  # few, which spares most special functions
        self.shares = np.bincount(np.searchsorted(self.counts, self.y), self.weights)

    def score(self, shape: float) -> float:
        by_count = self.shares @ (scipy.special.digamma(self.counts + shape) - scipy.special.digamma(shape))
        by_row = (self.means - self.y) / (self.means + shape) - np.log1p(self.means / shape)
        return float(by_count + self.weights @ by_row)

    def information(self, shape: float) -> float:
        by_count = self.shares @ (scipy.special.polygamma(1, shape) - scipy.special.polygamma(1, self.counts + shape))
        total = self.means + shape
        return float(by_count + self.weights @ (((self.means - self.y) / total - self.means / shape) / total))

    def best(self, previous: float | None) -> float:
        ceiling = _POISSON_LIKE * max(1, float(self.weights @ self.means)) ** 0.5
        is_warm = previous is not None and previous < ceiling
        here, stride = (previous or 1.0, 1.01) if is_warm else (1.0, 4.0)
        direction = 1 if self.score(here) > 0 else -1
        while (there := here * stride**direction) > 1e-12 and here < ceiling:
            if direction * self.score(there) <= 0:
                return float(scipy.optimize.brentq(self.score, here, there, xtol=1e-300, rtol=1e-13, maxiter=200))
            here, stride = there, min(stride**4, 10)
        return math.inf if direction > 0 else here
