"""Reference distributions. An infinite number of degrees of freedom turns t into z, and F into χ²."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from riata import checks
from riata.arrays import Floats
from riata.results.table import number, probability


@dataclass(frozen=True, repr=False)
class Test:
    """A χ² or F test."""

    __test__ = False  # despite its name, it is not for pytest to collect

    name: str
    """Such as "Likelihood-ratio test"."""
    statistic: float
    """χ², or F if there is a `df_residual`."""
    df: float
    """The degrees of freedom; in an F test, the numerator's."""
    p_value: float
    """The chance of a larger statistic under the null hypothesis."""
    df_residual: float | None = None
    """The denominator's degrees of freedom, in an F test."""

    @classmethod
    def of(cls, name: str, chi_squared: float, df: float, df_residual: float = math.inf) -> Test:
        """The χ² test, or the F test if the statistic was divided by a dispersion on `df_residual`."""
        chi_squared = max(float(chi_squared), 0.0) if df else math.nan
        if math.isinf(df_residual):
            return cls(name, chi_squared, df, float(scipy.special.chdtrc(df, chi_squared)))
        ratio = chi_squared / (df or 1)
        return cls(name, ratio, df, float(scipy.special.fdtrc(df, df_residual, ratio)), df_residual)

    @property
    def verdict(self) -> str:
        """The p-value as text."""
        text = probability(self.p_value)
        return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"

    def __repr__(self) -> str:
        if self.df_residual is None:
            return f"{self.name}: chi-squared {number(self.statistic, 4)} on {number(self.df)} df, {self.verdict}"
        return (
            f"{self.name}: F {number(self.statistic, 4)} on {self.df} and {number(self.df_residual)} df, {self.verdict}"
        )


def two_sided(statistics: Any, df: float) -> Floats:
    lower = -np.abs(statistics)
    return 2 * (scipy.special.ndtr(lower) if math.isinf(df) else scipy.special.stdtr(df, lower))


def critical_value(level: object, df: float) -> float:
    tail = (1 - checks.number(level, "level", 1e-6, 1 - 1e-15)) / 2
    return -float(scipy.special.ndtri(tail) if math.isinf(df) else scipy.special.stdtrit(df, tail))


def ratio(top: Any, bottom: Any) -> Floats:
    """Infinite or NaN, quietly, where a standard error is 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(top, bottom)
