"""Two classes, or counts of successes and failures."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from riata import checks
from riata.arrays import Array, Floats
from riata.devices import at_least, at_most, namespace
from riata.errors import InputError, listing
from riata.families.base import Derivatives, Family, Loss, ObservedLoss, Response
from riata.kernels import losses


@dataclass(frozen=True)
class Binomial(Family):
    link: str = field(default="logit", kw_only=True)

    name = "binomial"
    links = ("logit", "probit", "cloglog", "log", "identity")
    allows_firth = True
    is_discrete = True

    @property
    def mean_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def formula(self) -> int | None:
        return losses.LOGISTIC if self.link == "logit" else None

    def encode(self, y: object) -> Response:
        values = checks.array(y, "y")
        if values.ndim == 2 and values.shape[1] == 2:
            return _from_counts(values)
        if values.ndim == 1 and values.dtype.kind in "biuf":  # the usual 0 and 1 need no sorting
            ones = values == 1
            if 0 < np.count_nonzero(ones) == np.count_nonzero(values) < len(values):
                return Response(ones.astype(float), classes=np.array([0, 1], values.dtype))
        classes, codes = checks.labels(values, "y")
        if len(classes) == 1:
            raise InputError(f"y has one class only, {listing(classes.tolist())}; the binomial family needs two")
        if len(classes) > 2:
            raise InputError(
                f"y has {len(classes):,} labels ({listing(classes.tolist())}), but the binomial family needs two; "
                'use family="multinomial". Give proportions as two columns, successes and failures, '
                'or with their trials as weights, or use family="quasibinomial"'
            )
        return Response(codes.astype(float), classes=classes)

    def constants(self, y: Floats) -> Floats:
        entropy, mixed = np.zeros(len(y)), np.flatnonzero((y > 0) & (y < 1))
        entropy[mixed] = -y[mixed] * np.log(y[mixed]) - (1 - y[mixed]) * np.log1p(-y[mixed])
        return entropy

    def row_losses(self, y: Floats, constants: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        (success, rise), (failure, fall) = self.link_function.log_mean(eta), self.link_function.log_complement(eta)
        return -y * success - (1 - y) * failure - constants, -y * rise - (1 - y) * fall, -rise * fall

    def derivatives(self, loss: Loss, etas: Floats) -> Derivatives:
        xp, link = namespace(etas), self.link_function
        is_compiled = self.formula is not None and xp is np
        if is_compiled or not link.is_symmetric or not isinstance(loss, ObservedLoss) or xp.any(loss.constants != 0):
            return super().derivatives(loss, etas)
        # A row of one outcome needs only its own tail.
        signs = xp.where(loss.weights > 0, 2 * loss.y - 1, 0.0)
        etas *= signs
        logs, rises = link.log_mean(etas)
        curvatures = at_most(at_least(rises[-1, :] * (rises[-1, :] - link.trend(etas[-1, :])), 0), 1) * loss.weights
        return Derivatives(-(logs @ loss.weights), rises * (-signs * loss.weights), curvatures)

    def curvature_excess(self, eta: Floats) -> Any:
        link = self.link_function
        return link.trend(eta) - link.log_mean(eta)[1] - link.log_complement(eta)[1]

    def saturated_log_density(self, y: Floats, trials: Any, dispersions: Any) -> Floats:
        if trials is None:
            return np.zeros(len(y))
        ways = -np.log1p(trials) - scipy.special.betaln(1 + y * trials, 1 + (1 - y) * trials)
        return ways - trials * self.constants(y)

    def excess_kurtosis(self, eta: Floats) -> Floats:
        mean = self.link_function.mean(eta)
        return 1 / (mean * (1 - mean)) - 6

    def curvature_trend(self, eta: Floats) -> Floats:
        link = self.link_function
        return 2 * link.trend(eta) - link.log_mean(eta)[1] - link.log_complement(eta)[1]

    def null_intercept(self, loss: Loss) -> float:
        if self.link == "logit" and loss.offset is None:  # a share near 1 would lose the digits of its complement
            return float(np.log((loss.weights @ loss.y) / (loss.weights @ (1 - loss.y))))
        return super().null_intercept(loss)

    def check_estimable(self, loss: Loss, where: str = "") -> None:
        if not (loss.weights @ loss.y > 0 and loss.weights @ (1 - loss.y) > 0):
            raise InputError(f"y has one class only among the rows of positive weight{where}; two are needed")


@dataclass(frozen=True)
class QuasiBinomial(Binomial):
    name = "quasibinomial"
    estimates_dispersion = True
    allows_firth = False

    @property
    def title(self) -> str:
        return "Quasi-binomial"

    def encode(self, y: object) -> Response:
        values = checks.array(y, "y")
        if not are_proportions(values):
            return super().encode(values)
        return Response(checks.vector(values, "y"), classes=np.arange(2))

    saturated_log_density = Family.saturated_log_density


def are_proportions(values: Array) -> bool:
    """Whether y is one column of numbers from 0 to 1, with some strictly between."""
    if values.dtype.kind != "f" or values.shape[1:] not in ((), (1,)) or not values.size:
        return False
    return bool(values.min() >= 0 and values.max() <= 1 and ((values > 0) & (values < 1)).any())


def _from_counts(counts: Array) -> Response:
    successes, failures = (checks.non_negative(counts[:, i], f"column {i} of y") for i in range(2))
    trials = successes + failures
    return Response(successes / np.where(trials > 0, trials, 1), trials, np.arange(2))
