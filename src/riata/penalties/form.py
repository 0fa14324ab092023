"""Which penalty a fit has, beside its mix, factors and bounds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from riata.arrays import Floats, Indices
from riata.penalties.blockwise import Concave, GroupLasso
from riata.penalties.elastic_net import ElasticNet

CONCAVITIES = {"mcp": (3.0, 1.0), "scad": (3.7, 2.0)}
"""The usual one, and the limit that it must exceed."""


@dataclass(frozen=True, eq=False)
class Form:
    concave: str | None = None
    concavity: float | None = None
    labels: Indices | None = None
    """Each column's group, numbered from 0."""
    lasso_share: float = 0.0
    n_outputs: int = 1
    """If there are several, coefficient j·K + k is that of column j for output k, and the intercepts come last."""
    groups_outputs: bool = False

    @property
    def has_groups(self) -> bool:
        return (self.labels is not None or self.groups_outputs) and self.lasso_share < 1

    @property
    def is_plain(self) -> bool:
        return not (self.concave or self.has_groups)

    def name(self, l1_ratio: float) -> str:
        mix = f" (l1_ratio {l1_ratio:g})" * (l1_ratio < 1)
        if l1_ratio == 0:
            return "ridge"
        if self.concave:
            return f"{self.concave.upper()} (concavity {self.concavity:g})" + f" with ridge{mix}" * bool(mix)
        kind = ("sparse-group " if self.lasso_share else "group ") * self.has_groups
        return kind + (f"elastic net{mix}" if mix else "lasso")

    def penalty(self, l1_ratio: float, factors: Floats, lower: Floats, upper: Floats) -> ElasticNet:
        if self.is_plain and self.n_outputs == 1:
            return ElasticNet.mix(l1_ratio, factors, lower, upper)
        labels = np.arange(len(factors)) if self.labels is None else self.labels
        sizes = np.bincount(labels, (factors > 0) & (factors < np.inf))[labels] if self.has_groups else factors
        if (count := self.n_outputs) > 1:
            factors, lower, upper, labels, sizes = (
                np.repeat(np.append(values, intercept), count)
                for values, intercept in ((factors, 0), (lower, -np.inf), (upper, np.inf), (labels, 0), (sizes, 0))
            )
        plain = ElasticNet.mix(l1_ratio, factors, lower, upper)
        lasso, ridge, lower, upper = plain.lasso, plain.ridge, plain.lower, plain.upper
        if self.is_plain or not l1_ratio:
            return plain
        if self.concavity:
            is_scad = self.concave == "scad"
            bend, onset = (lasso > 0) / (self.concavity - is_scad), np.full(len(lasso), float(is_scad))
            return Concave(lasso, ridge, lower, upper, bend, onset)
        norm = (1 - self.lasso_share) * lasso * np.sqrt(sizes)
        return GroupLasso(self.lasso_share * lasso, ridge, lower, upper, norm, labels)
