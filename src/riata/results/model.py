"""One fitted model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from riata import checks, plots
from riata.arrays import Array, Floats, Indices
from riata.errors import listing
from riata.results.schema import Described, Kind, Schema, Unseen
from riata.results.storing import Stored
from riata.results.table import Table
from riata.results.text import Frozen, Summary, printable, table

if TYPE_CHECKING:
    from riata.scrutiny import Certificate, Grouping

BRIEF_ROWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Model(Frozen, Described, Stored):
    """The minimiser of the objective at one λ."""

    coef: Floats
    """One per column, in the units of X."""
    intercept: float
    lam: float
    l1_ratio: float
    converged: bool
    kkt: float
    """The largest violation of the optimality conditions over all columns, as a share of λ."""
    deviance_ratio: float
    """The share of the null model's deviance that is explained, on the training rows."""
    schema: Schema

    @property
    def df(self) -> int:
        """The number of non-zero coefficients."""
        return int(np.count_nonzero(self.coef))

    @property
    def selected(self) -> dict[str, float]:
        """The non-zero coefficients by name, with the largest effect per standard deviation first."""
        return self._largest(None)

    @property
    def aliased(self) -> tuple[str, ...]:
        """Unpenalised columns that the others span. Their coefficients are 0."""
        return tuple(name for name in self.schema.aliased if self.coef[self.feature_names.index(name)] == 0)

    def predict(
        self,
        X: object,
        *,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        kind: Kind = "response",
        unseen: Unseen = "error",
    ) -> Array:
        """For each row, the mean ("response"), the linear predictor ("link") or the likelier label ("class").

        A table's columns are matched by name. A level that the fit never saw is an error, unless `unseen="average"`.
        """
        used = self.coef.nonzero()[0] if 4 * self.df < len(self.coef) else np.arange(len(self.coef))
        return self.schema.predict(
            self.schema.new_rows(X, offset, exposure, unseen),
            used,
            self.coef[used, None],
            np.array([self.intercept]),
            kind,
        )[:, 0]

    def certify(
        self,
        X: object,
        y: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> Certificate:
        """How near the coefficients are to the optimum on these rows: each column's violation, and the duality gap.

        The rows are given as they were to the fit. Columns of a table that it named need no naming.
        """
        from riata import scrutiny

        return scrutiny.certify(self, X, {"y": y, "weights": weights, "offset": offset, "exposure": exposure})

    def grouping(
        self,
        X: object,
        y: ArrayLike | None = None,
        *,
        threshold: float = 0.9,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> Grouping:
        """The clusters of columns whose correlation with a selected one is at least `threshold` in size.

        The training rows are given as for `certify`.
        """
        from riata import scrutiny

        given = {"y": y, "weights": weights, "offset": offset, "exposure": exposure}
        return scrutiny.grouping(self, X, given, checks.number(threshold, "threshold", 0.01, 1))

    def summary(self, rows: int | None = None) -> Summary:
        """The fit and its non-zero coefficients, or the `rows` with the largest effects."""
        status = "converged" if self.converged else "NOT CONVERGED"
        facts = f"deviance explained {self.deviance_ratio:.1%}, {status} (kkt {self.kkt:.0e})"
        facts = f"lambda {self.lam:.4g}, " * (not self.schema.recipe.is_stepwise) + facts
        return Summary(
            "\n".join([self.schema.title(self.l1_ratio), *self.schema.on_rows, facts, "", self.coefficient_table(rows)])
        )

    def coefficient_table(self, rows: int | None = None) -> str:
        cells = [("(intercept)", f"{self.intercept:.6g}")]
        cells += [(name, f"{value:.6g}") for name, value in self._largest(rows).items()]
        lines = [table((f"{self.df:,} of {len(self.coef):,} selected", "coefficient"), cells)]
        if rows is not None and self.df > rows:
            lines.append(f"  ... and {self.df - rows:,} smaller effects; summary() lists all")
        if self.classes is not None:
            lines.append(
                f"Coefficients are log odds of {self.classes.tolist()[1]!r} against {self.classes.tolist()[0]!r}."
            )
        if self.aliased:
            lines.append(f"Aliased, and set to 0: {listing(self.aliased)}.")
        return "\n".join(lines)

    def table(self, rows: int | None = None) -> Table:
        """The intercept and the non-zero coefficients, or the `rows` with the largest effects."""
        order = self._by_effect(rows)
        columns = {
            "coefficient": np.append(self.intercept, self.coef[order]),
            "per_std": np.append(np.nan, self._effects[order]),
        }
        note = f"{self.df - len(order):,} smaller effects are not shown." * (self.df > len(order))
        return Table("term", ("(intercept)", *(self.feature_names[j] for j in order.tolist())), columns, note)

    def plot(self, axes: Any = None, *, most: int = 30) -> Any:
        """Draws the `most` largest effects per standard deviation on matplotlib `axes` or new ones; returns them."""
        order = self._by_effect(checks.whole_number(most, "most", 1))
        label = "coefficient × the column's standard deviation" + f" (largest {most} of {self.df:,})" * (self.df > most)
        return plots.coefficients(
            [printable(self.feature_names[j]) for j in order.tolist()], self._effects[order], None, label, axes
        )

    @property
    def _effects(self) -> Floats:
        return self.coef * self.schema.feature_scales

    def _by_effect(self, count: int | None) -> Indices:
        used = self.coef.nonzero()[0]
        return used[np.argsort(-np.abs(self._effects[used]), kind="stable")][:count]

    def _largest(self, count: int | None) -> dict[str, float]:
        return {self.feature_names[j]: float(self.coef[j]) for j in self._by_effect(count).tolist()}

    def __repr__(self) -> str:
        return str(self.summary(BRIEF_ROWS))
