"""The outcome of cross-validation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata import plots
from riata.arrays import Flags, Floats
from riata.errors import InputError
from riata.lazy import lazy
from riata.results.base import Searched, Stored
from riata.results.model import Model
from riata.results.path import Path
from riata.results.table import Table
from riata.results.text import Frozen, Summary, counted, spread, table

TIE = 1e-10  # errors this close, as a share, differ only by rounding


@dataclass(frozen=True, eq=False)
class Curve(Frozen):
    """The held-out `measure` along the grid, for one mix and blend."""

    l1_ratio: float
    """The mix."""
    lambdas: Floats
    """The grid of λ."""
    mean: Floats
    """The weighted mean over the folds. By default it is the deviance: for the Gaussian family, the squared error."""
    se: Floats
    """The standard error of each `mean`."""
    converged: Flags
    """Whether every fit at that λ converged. Other points are not chosen, unless there is nothing else."""
    fold_errors: Floats
    """Fold × λ. A model file does not keep them, and leave-one-out has none."""
    measure: str
    """The name of what was judged."""
    is_gain: bool = False
    """Whether more is better, as for the AUC."""
    blend: float = 1.0
    """The penalised fit's share, which is 1 unless the fit was relaxed."""
    predictions: Floats | None = None
    """Row × λ, if they were asked for: the mean that each row got when it was held out. A file does not keep them."""

    @property
    def label(self) -> str:
        """The mix and any blend, in words."""
        return f"l1_ratio {self.l1_ratio:g}" + f", blend {self.blend:g}" * (self.blend < 1)

    @property
    def errors(self) -> Floats:
        """`mean`, with the sign that makes less better."""
        return -self.mean if self.is_gain else self.mean

    @property
    def least_error(self) -> float:
        """The least of the `errors` that can be chosen."""
        return float(self._eligible.min(initial=np.inf))

    def at(self, places: Flags) -> Curve:
        """Only these places of the grid."""
        names = "lambdas", "mean", "se", "converged", "fold_errors", "predictions"
        arrays: dict[str, Any] = {
            name: values[..., places] for name in names if (values := getattr(self, name)) is not None
        }
        return replace(self, **arrays)

    def followed_by(self, other: Curve) -> Curve:
        """With the grid of `other` after its own."""
        arrays: dict[str, Any] = {name: values for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        arrays = {name: np.concatenate([values, getattr(other, name)], axis=-1) for name, values in arrays.items()}
        return replace(self, **arrays)

    @property
    def index_min(self) -> int:
        """The place of the least error. A tie goes to the larger λ."""
        return simplest_within(self.lambdas, self._eligible, self.least_error)

    @property
    def index_1se(self) -> int:
        """The place of the largest λ whose error is within one standard error of the least."""
        best = self.index_min
        return simplest_within(self.lambdas, self._eligible, self.errors[best] + np.nan_to_num(self.se[best]))

    @property
    def _eligible(self) -> Floats:
        return np.where(
            self.converged | ~self.converged.any(), np.where(np.isnan(self.mean), np.inf, self.errors), np.inf
        )


def simplest_within(lambdas: Floats, errors: Floats, limit: float) -> int:
    """The place of the largest λ whose error is at most `limit`."""
    return int(np.where(errors <= limit + TIE * abs(limit), lambdas, -np.inf).argmax())


@dataclass(frozen=True, eq=False, repr=False)
class CV(Searched, Stored):
    """The result of `fit_cv`: the held-out errors along a grid of λ, and the two models that they choose."""

    path: Path
    """The `Path` on all rows, at the chosen mix."""
    curve: Curve
    """The errors at the chosen mix and blend."""
    curves: tuple[Curve, ...]
    """A `Curve` for each mix and blend that was tried, on the same folds."""
    n_folds: int
    """How many sets of rows were held out."""
    scheme: str
    """How the rows were held out, in words."""

    @property
    def l1_ratio(self) -> float:
        """The chosen mix."""
        return self.curve.l1_ratio

    @property
    def converged(self) -> Flags:
        """Whether every fit at each λ converged."""
        return self.curve.converged

    @property
    def predictions(self) -> Floats:
        """The out-of-fold means: row × any output × λ, averaged over repeats, and NaN for a row never held out."""
        if self.curve.predictions is None:
            raise InputError("out-of-fold predictions need fit_cv(..., predictions=True), and files do not keep them")
        return self.curve.predictions

    @property
    def lambdas(self) -> Floats:
        """The grid of λ at the chosen mix."""
        return self.curve.lambdas

    @property
    def mean(self) -> Floats:
        """The held-out measure at each λ, as a weighted mean over the folds. By default it is the deviance."""
        return self.curve.mean

    @property
    def se(self) -> Floats:
        """The standard error of each `mean`."""
        return self.curve.se

    @property
    def lambda_min(self) -> float:
        """The λ with the least held-out error. A tie goes to the larger."""
        return float(self.lambdas[self.curve.index_min])

    @property
    def lambda_1se(self) -> float:
        """The largest λ whose error is within one standard error of the least."""
        return float(self.lambdas[self.curve.index_1se])

    @lazy
    def best(self) -> Model:
        """The model at `lambda_min`."""
        return self.path[self.curve.index_min]

    @lazy
    def one_se(self) -> Model:
        """The model at `lambda_1se`, which `predict` uses."""
        return self.path[self.curve.index_1se]

    @property
    def choices(self) -> dict[str, int]:
        """The places of `best` and `one_se` on the grid, by their descriptions."""
        curve = self.curve
        return {
            "best score" if curve.is_gain else "least error": curve.index_min,
            "one standard error": curve.index_1se,
        }

    @property
    def at_grid_end(self) -> bool:
        """Whether the least error is at the smallest λ, so that a smaller one might do better."""
        return bool(0 < self.lambda_min == self.lambdas.min() < self.lambdas.max())

    @property
    def _predictor(self) -> Model:
        return self.one_se

    def table(self, rows: int | None = None) -> Table:
        """A row for each λ; or for both choices, and `rows` others spread over the grid."""
        shown = np.union1d(spread(len(self.lambdas), rows), list(self.choices.values()))
        columns = {"lambda": self.lambdas, "selected": self.path.df, "mean": self.mean, "se": self.se}
        note = f"The mean is that of the held-out {self.curve.measure}."
        return Table("model", tuple(map(str, shown)), {name: values[shown] for name, values in columns.items()}, note)

    def plot(self, axes: Any = None) -> Any:
        """Draws each mix's held-out error, with both choices of λ, on matplotlib `axes` or new ones; returns them."""
        curves = {curve.label: (curve.lambdas, curve.mean, curve.se) for curve in self.curves}
        choices = {
            f"{name}: λ = {self.lambdas[i]:.3g}, {counted(int(self.path.df[i]), 'column')}": self.lambdas[i]
            for name, i in self.choices.items()
        }
        return plots.error_curves(curves, self.curve.label, choices, self.curve.measure, axes)

    @property
    def cautions(self) -> list[str]:
        """What the summary warns of."""
        failures = int(np.count_nonzero(~self.converged))
        notes = ["The least error is at the end of the grid: a smaller lambda, or none, may do as well or better."]
        return notes * self.at_grid_end + [f"NOT CONVERGED at {counted(failures, 'value')} of lambda."] * bool(failures)

    def summary(self, rows: int | None = None) -> Summary:
        """Both choices of λ, then the coefficients of `one_se`, or the `rows` with the largest effects."""
        schema, df = self.path.schema, self.path.df
        error = f"held-out {self.curve.measure}"
        choices = [
            (name, f"{self.lambdas[i]:.4g}", f"{self.mean[i]:.5g}", f"{self.se[i]:.3g}", f"{df[i]:,}")
            for name, i in self.choices.items()
        ]
        parts = [
            "\n".join([f"{schema.title(self.l1_ratio)}, {self.scheme}", *schema.notes]),
            table(("choice", "lambda", error, "se", "selected"), choices),
        ]
        if len(self.curves) > 1:
            mixes = [(c.label, f"{c.lambdas[c.index_min]:.4g}", f"{c.mean[c.index_min]:.5g}") for c in self.curves]
            parts.append(table(("setting", "best lambda", error), mixes))
        parts += self.cautions
        parts.append(f"The one-standard-error model:\n{self.one_se.coefficient_table(rows)}")
        return Summary("\n\n".join(parts))
