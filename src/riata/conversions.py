"""A penalty in riata's terms, and its conversions from and to those of other tools."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from riata import checks
from riata.errors import InputError, listing

_GLMNET_FAMILIES = ("gaussian", "binomial", "poisson")


@dataclass(frozen=True)
class Penalty:
    """A penalty in riata's terms, with conversions from and to those of other tools.

    `riata.fit(X, y, **penalty.options)` fits it. Each `from_` method takes another tool's settings, and each `to_`
    method returns them by that tool's names. In all of them, `n` is the number of rows or the sum of the weights, and
    `scaled` says that the other tool gets columns that were divided by their standard deviations, as by scikit-learn's
    `StandardScaler`.
    """

    lam: float
    """The strength, λ."""
    l1_ratio: float = 1.0
    """The mix: 1 is the lasso, and 0 is ridge."""
    standardize: bool = True
    """Whether it applies to each coefficient times its column's standard deviation."""
    penalty_factor: tuple[float, ...] | None = None
    """What multiplies each column's penalty, or None for 1 throughout."""

    def __post_init__(self) -> None:
        vars(self).update(
            lam=_strength(self.lam, "lam"),
            l1_ratio=checks.number(self.l1_ratio, "l1_ratio", 0, 1),
            standardize=checks.flag(self.standardize, "standardize"),
            penalty_factor=_factors(self.penalty_factor),
        )

    @property
    def options(self) -> dict[str, Any]:
        """The keywords for `riata.fit`."""
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}

    def __repr__(self) -> str:
        return f"Penalty({', '.join(f'{name}={value!r}' for name, value in self.options.items())})"

    @classmethod
    def from_glmnet(
        cls,
        lambda_: float,
        alpha: float = 1.0,
        *,
        family: str = "gaussian",
        s_y: float | None = None,
        standardize: bool = True,
        penalty_factor: ArrayLike | None = None,
    ) -> Self:
        """A Gaussian fit with a ridge part needs `s_y`, the standard deviation of y with divisor n."""
        strength, mix = _strength(lambda_, "lambda_"), checks.number(alpha, "alpha", 0, 1)
        ridge = (1 - mix) / _glmnet_scale(family, s_y, strength * (1 - mix))
        if (factors := _factors(penalty_factor)) is not None:
            factors = tuple(np.divide(factors, _glmnet_mean(factors)))
        return cls(strength * (mix + ridge), mix / (mix + ridge), standardize, factors)

    def to_glmnet(self, *, family: str = "gaussian", s_y: float | None = None) -> dict[str, Any]:
        """See `from_glmnet`."""
        total = self.l1_ratio + (1 - self.l1_ratio) * _glmnet_scale(family, s_y, self._ridge)
        settings = {"lambda": self.lam * total, "alpha": self.l1_ratio / total, "standardize": self.standardize}
        if (factors := self.penalty_factor) is None:
            return settings
        return settings | {"lambda": self.lam * total * _glmnet_mean(factors), "penalty.factor": factors}

    @classmethod
    def from_sklearn_elastic_net(cls, alpha: float, l1_ratio: float, *, scaled: bool = False) -> Self:
        """Also for `Lasso`, with an `l1_ratio` of 1."""
        return cls(_strength(alpha, "alpha"), l1_ratio, checks.flag(scaled, "scaled"))

    def to_sklearn_elastic_net(self, *, scaled: bool = False) -> dict[str, float]:
        """The `alpha` and `l1_ratio` of `ElasticNet`."""
        self._require_plain("ElasticNet", scaled)
        return {"alpha": self.lam, "l1_ratio": self.l1_ratio}

    @classmethod
    def from_sklearn_ridge(cls, alpha: float, *, n: float, scaled: bool = False) -> Self:
        """For `Ridge`, whose `alpha` is n times λ."""
        return cls.from_sum_of_squares(alpha, 0, n=n, scaled=scaled)

    def to_sklearn_ridge(self, *, n: float, scaled: bool = False) -> dict[str, float]:
        """The `alpha` of `Ridge`."""
        if self._lasso:
            raise InputError(f"Ridge has no lasso part, but l1_ratio is {self.l1_ratio:g}; use to_sklearn_elastic_net")
        self._require_plain("Ridge", scaled)
        return {"alpha": self.lam * _positive(n, "n")}

    @classmethod
    def from_sklearn_logistic(cls, C: float, l1_ratio: float = 0.0, *, n: float, scaled: bool = False) -> Self:
        """For `LogisticRegression` with two classes. Fit it with `family="binomial"`."""
        return cls.from_sum_of_squares(
            1 / checks.number(C, "C", checks.SMALLEST, math.inf), l1_ratio, n=n, scaled=scaled
        )

    def to_sklearn_logistic(self, *, n: float, scaled: bool = False) -> dict[str, float]:
        """The `C` and `l1_ratio` of `LogisticRegression` with two classes."""
        self._require_plain("LogisticRegression", scaled)
        total = self.lam * _positive(n, "n")
        return {"C": 1 / total if total else math.inf, "l1_ratio": self.l1_ratio}

    @classmethod
    def from_sum_of_squares(cls, alpha: float, l1_ratio: float, *, n: float, scaled: bool = False) -> Self:
        """For ‖r‖² + α‖β‖² if `l1_ratio` is 0, and ½‖r‖² + α‖β‖₁ if it is 1. Any mix is n times riata's objective."""
        return cls(_strength(alpha, "alpha") / _positive(n, "n"), l1_ratio, checks.flag(scaled, "scaled"))

    def to_sum_of_squares(self, *, n: float, scaled: bool = False) -> dict[str, float]:
        """See `from_sum_of_squares`."""
        self._require_plain("the sum-of-squares form", scaled)
        return {"alpha": self.lam * _positive(n, "n"), "l1_ratio": self.l1_ratio}

    @classmethod
    def from_zou_hastie(cls, lambda1: float, lambda2: float, *, n: float) -> Self:
        """For ‖y − Xβ‖² + λ₂‖β‖² + λ₁‖β‖₁ on centred columns of length 1, which is their naive elastic net."""
        lasso = _strength(lambda1, "lambda1") / (2 * math.sqrt(_positive(n, "n")))
        total = lasso + _strength(lambda2, "lambda2")
        return cls(total, lasso / total if total else 1)

    def to_zou_hastie(self, *, n: float) -> dict[str, float]:
        """See `from_zou_hastie`."""
        if not self.standardize:
            raise InputError("Zou and Hastie's criterion standardises the columns, but this penalty does not")
        self._require_plain("Zou and Hastie's criterion", scaled=True)
        return {"lambda1": 2 * math.sqrt(_positive(n, "n")) * self._lasso, "lambda2": self._ridge}

    @property
    def _lasso(self) -> float:
        return self.lam * self.l1_ratio

    @property
    def _ridge(self) -> float:
        return self.lam * (1 - self.l1_ratio)

    def _require_plain(self, tool: str, scaled: bool) -> None:
        """For a tool that penalises all columns alike, in the units in which it gets them."""
        if self.penalty_factor is not None and set(self.penalty_factor) != {1}:
            raise InputError(f"{tool} has nothing like penalty_factor")
        if checks.flag(scaled, "scaled") != self.standardize and self.lam:
            raise InputError(
                f"this penalty is on standardised columns, but {tool} does not standardise; "
                "scale its columns, as StandardScaler does, and pass scaled=True"
                if self.standardize
                else f"this penalty is on the columns as they are, so {tool} cannot have it on scaled ones"
            )


def _strength(value: object, name: str) -> float:
    return checks.number(value, name, 0, checks.LARGEST)


def _positive(value: object, name: str) -> float:
    return checks.number(value, name, checks.SMALLEST, checks.LARGEST)


def _factors(given: object) -> tuple[float, ...] | None:
    if given is None:
        return None
    values = checks.array(given, "penalty_factor")
    if values.ndim != 1 or not len(values):
        raise InputError(f"penalty_factor must list a number for each column, not {given!r}")
    return tuple(checks.number(value, "each penalty_factor", 0, math.inf) for value in values.tolist())


def _glmnet_mean(factors: tuple[float, ...]) -> float:
    """What glmnet divides the factors by. It counts that of an excluded column as 1."""
    if not any(factors):
        raise InputError("glmnet needs some penalty_factor to be positive")
    return float(np.nan_to_num(factors, posinf=1).mean())


def _glmnet_scale(family: object, s_y: object, ridge: float) -> float:
    """What glmnet divides the ridge part by, since it solves for a Gaussian y of variance 1."""
    if not isinstance(family, str) or family not in _GLMNET_FAMILIES:
        raise InputError(f"family must be one of {listing(_GLMNET_FAMILIES)}, not {family!r}")
    if s_y is None:
        if family == "gaussian" and ridge:
            raise InputError(
                "glmnet divides a gaussian fit's ridge part by the standard deviation of y; "
                "pass it as s_y=numpy.std(y), or name another family"
            )
        return 1.0
    if family != "gaussian":
        raise InputError(f"s_y is for the gaussian family, not {family}")
    return _positive(s_y, "s_y")
