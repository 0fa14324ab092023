"""The outcome of cross-validation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riata import plots
from riata.arrays import Array, Flags, Floats
from riata.results.model import BRIEF_ROWS, Model
from riata.results.path import Path
from riata.results.schema import Kind, Unseen
from riata.results.storing import Stored
from riata.results.text import Frozen, Summary, counted, table

_TIE = 1e-10  # errors this close, as a share, differ only by rounding


@dataclass(frozen=True, eq=False)
class Curve(Frozen):
    """The held-out error along the grid, for one mix."""

    l1_ratio: float
    lambdas: Floats
    mean: Floats
    """The weighted mean held-out deviance, which for the Gaussian family is the mean squared error."""
    se: Floats
    converged: Flags
    """Whether every fit at that λ converged. Other points are not chosen, unless there is nothing else."""
    fold_errors: Floats
    """Fold × λ. A model file does not keep them."""

    @property
    def index_min(self) -> int:
        return self._simplest_within(self._eligible.min())

    @property
    def index_1se(self) -> int:
        best = self.index_min
        return self._simplest_within(self.mean[best] + np.nan_to_num(self.se[best]))

    @property
    def _eligible(self) -> Floats:
        return np.where(self.converged | ~self.converged.any(), np.nan_to_num(self.mean, nan=np.inf), np.inf)

    def _simplest_within(self, error: float) -> int:
        return int(np.where(self._eligible <= error + _TIE * abs(error), self.lambdas, -1).argmax())


@dataclass(frozen=True, eq=False, repr=False)
class CV(Frozen, Stored):
    path: Path
    """Fitted on all rows, at the chosen mix."""
    curve: Curve
    curves: tuple[Curve, ...]
    """One for each mix that was tried, on the same folds."""
    n_folds: int

    @property
    def l1_ratio(self) -> float:
        return self.curve.l1_ratio

    @property
    def lambdas(self) -> Floats:
        return self.curve.lambdas

    @property
    def mean(self) -> Floats:
        return self.curve.mean

    @property
    def se(self) -> Floats:
        return self.curve.se

    @property
    def lambda_min(self) -> float:
        """The λ with the least held-out error. A tie goes to the larger."""
        return float(self.lambdas[self.curve.index_min])

    @property
    def lambda_1se(self) -> float:
        """The largest λ whose error is within one standard error of the least."""
        return float(self.lambdas[self.curve.index_1se])

    @property
    def best(self) -> Model:
        return self.path[self.curve.index_min]

    @property
    def one_se(self) -> Model:
        return self.path[self.curve.index_1se]

    @property
    def at_grid_end(self) -> bool:
        """Whether the least error is at the smallest λ, so that a smaller one might do better."""
        return bool(0 < self.lambda_min == self.lambdas.min() < self.lambdas.max())

    def predict(
        self,
        X: object,
        *,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        kind: Kind = "response",
        unseen: Unseen = "error",
    ) -> Array:
        """The predictions of `one_se`."""
        return self.one_se.predict(X, offset=offset, exposure=exposure, kind=kind, unseen=unseen)

    def plot(self, axes: Any = None) -> Any:
        """Draws each mix's held-out error, with both choices of λ, on matplotlib `axes` or new ones; returns them."""
        curves = {f"l1_ratio {curve.l1_ratio:g}": (curve.lambdas, curve.mean, curve.se) for curve in self.curves}
        places = {"least error": self.curve.index_min, "one standard error": self.curve.index_1se}
        choices = {
            f"{name}: λ = {self.lambdas[i]:.3g}, {counted(int(self.path.df[i]), 'column')}": self.lambdas[i]
            for name, i in places.items()
        }
        return plots.error_curves(
            curves, f"l1_ratio {self.l1_ratio:g}", choices, self.path.schema.family.error_name, axes
        )

    @property
    def cautions(self) -> list[str]:
        failures, end = (
            int(np.count_nonzero(~self.curve.converged)),
            "a smaller lambda, or none, may do as well or better",
        )
        notes = [f"The least error is at the end of the grid: {end}."] * self.at_grid_end
        return notes + [f"NOT CONVERGED at {counted(failures, 'value')} of lambda."] * bool(failures)

    def summary(self, rows: int | None = None) -> Summary:
        """Both choices of λ, then the coefficients of `one_se`, or the `rows` with the largest effects."""
        schema, df = self.path.schema, self.path.df
        error = f"held-out {schema.family.error_name}"
        choices = [
            (name, f"{self.lambdas[i]:.4g}", f"{self.mean[i]:.5g}", f"{self.se[i]:.3g}", f"{df[i]:,}")
            for name, i in (("least error", self.curve.index_min), ("one standard error", self.curve.index_1se))
        ]
        parts = [
            "\n".join(
                [
                    f"{schema.title(self.l1_ratio)}, cross-validated on {counted(self.n_folds, 'fold')}",
                    *schema.on_missing,
                ]
            ),
            table(("choice", "lambda", error, "se", "selected"), choices),
        ]
        if len(self.curves) > 1:
            mixes = [
                (f"{c.l1_ratio:g}", f"{c.lambdas[c.index_min]:.4g}", f"{c.mean[c.index_min]:.5g}") for c in self.curves
            ]
            parts.append(table(("l1_ratio", "best lambda", error), mixes))
        parts += self.cautions
        parts.append(f"The one-standard-error model:\n{self.one_se.coefficient_table(rows)}")
        return Summary("\n\n".join(parts))

    def __repr__(self) -> str:
        return str(self.summary(BRIEF_ROWS))
