"""How a fit's coefficients were defined, which is all that it takes to pose its problem again."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from riata.arrays import Floats
from riata.penalties import ElasticNet, Form


@dataclass(frozen=True, eq=False)
class Recipe:
    fit_intercept: bool
    has_weights: bool
    total_weight: float
    """Σw, with any binomial trials. It is the n of the criteria."""
    null_loss: float
    n_used: float
    """The rows of positive weight."""
    standardize: bool = True
    standardize_response: bool = False
    factors: Floats | None = None
    """With the adaptive weights in them. Here and in the bounds, None stands for the default in every column."""
    lower: Floats | None = None
    upper: Floats | None = None
    z_limit: float | None = None
    has_strata: bool = False
    is_corrected: bool = False
    is_adaptive: bool = False
    is_stepwise: bool = False
    blend: float = 1.0
    """The penalised solution's share in a relaxed fit. The rest is the refit without a penalty."""
    form: Form = field(default_factory=Form)

    @property
    def is_refitted(self) -> bool:
        return self.is_stepwise or self.blend == 0

    def penalty(self, l1_ratio: float, count: int) -> ElasticNet:
        pairs = (self.factors, 1.0), (self.lower, -np.inf), (self.upper, np.inf)
        return self.form.penalty(
            l1_ratio, *(np.full(count, usual) if given is None else given for given, usual in pairs)
        )

    def name(self, l1_ratio: float) -> str:
        if self.is_stepwise:
            return "forward selection"
        words = ["relaxed"] * (self.blend < 1) + ["corrected"] * self.is_corrected + ["adaptive"] * self.is_adaptive
        return " ".join([*words, self.form.name(l1_ratio), *[f"(blend {self.blend:g})"] * (0 < self.blend < 1)])
