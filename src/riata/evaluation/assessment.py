"""The outcomes of nested cross-validation, for one method and for several."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from riata import plots
from riata.arrays import Floats
from riata.results import Report, Table
from riata.results.base import Reported
from riata.results.table import number


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Reported):
    """How well a whole procedure predicts, with its tuning repeated inside each outer fold."""

    mean: float
    """The score, as a weighted mean over the outer folds."""
    se: float
    """The standard error of `mean`."""
    measure: str
    """The name of what was judged."""
    is_gain: bool
    """Whether more is better, as for the AUC."""
    table: Table
    """Each outer fold's score, its share of the weight, and what was chosen without it."""
    predictions: Floats
    """The mean that each row got when it was held out, averaged over repeats."""
    converged: bool
    """Whether the model that was chosen in every outer fold converged."""
    scheme: str
    """How the rows were held out and the model was tuned, in words."""

    @property
    def fold_errors(self) -> Floats:
        """The score on each outer fold."""
        return self.table["score"]

    def summary(self, rows: int | None = None) -> Report:
        """The score, then the folds, or the first `rows` of them."""
        title = f"Held-out {self.measure} {number(self.mean)}, with the standard error {number(self.se, 3)}"
        return Report.of(title, [self.scheme], self.table.head(rows), self.table, [])


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Reported):
    """Several methods on the same splits. `comparison["lasso"]` is one's `Assessment`."""

    assessments: Mapping[str, Assessment]
    """Those of the methods, by name."""
    skipped: Mapping[str, str]
    """The methods that have no fit on this data, each with the reason."""
    _test_share: float
    """The held-out weight over the training weight, in a typical fold."""

    def __getitem__(self, method: str) -> Assessment:
        name = method.replace("-", " ").replace("_", " ")
        return self.assessments["least squares" if name == "unpenalised" and name not in self.assessments else name]

    @property
    def best(self) -> str:
        """The name of the method with the best score."""
        return min(self.assessments, key=lambda name: self[name].mean * (-1 if self[name].is_gain else 1))

    @property
    def table(self) -> Table:
        """The differences are paired by fold. Their 95% limits allow for overlapping training sets."""
        best, found = self[self.best], list(self.assessments.values())
        shares, count = best.table["share"], len(best.table)
        differences = np.array([each.fold_errors - best.fold_errors for each in found])
        mean = differences @ shares
        variance = (differences - mean[:, None]) ** 2 @ shares * count / (count - 1 or np.nan)
        # Nadeau and Bengio's correction
        reach = scipy.special.stdtrit(count - 1, 0.975) * np.sqrt(variance * (1 / count + self._test_share))
        columns = {
            "score": np.array([each.mean for each in found]),
            "se": np.array([each.se for each in found]),
            "difference": mean,
            "lower": mean - reach,
            "upper": mean + reach,
            "columns": np.array([np.median(each.table["columns"]) for each in found]),
        }
        return Table("method", tuple(self.assessments), columns)

    def summary(self, rows: int | None = None) -> Report:
        """The methods, or the first `rows` of them, and which cannot be told from the best."""
        table, best = self.table, self[self.best]
        rivals = [
            name for name, low, high in zip(table.labels, table["lower"], table["upper"], strict=True)
            if name != self.best and not (low > 0 or high < 0)
        ]  # fmt: skip
        verdict = f"the data cannot tell it from {', '.join(rivals)}" if rivals else "it is clearly ahead of the others"
        facts = [
            best.scheme,
            "The difference is from the best, with its 95% limits; columns is the median number used.",
        ]
        findings = [f"The best is {self.best}; {verdict}."] * (len(table) > 1)
        findings += [f"Skipped {name}: {reason}." for name, reason in self.skipped.items()]
        return Report.of(f"Held-out {best.measure}", facts, table.head(rows), table, findings)

    def plot(self, axes: Any = None) -> Any:
        """Draws each method's difference from the best, with its limits, on matplotlib `axes` or new ones."""
        table = self.table
        label = f"held-out {self[self.best].measure}, less that of {self.best}, with 95% limits"
        return plots.coefficients(
            table.labels, table["difference"], np.column_stack([table["lower"], table["upper"]]), label, axes
        )
