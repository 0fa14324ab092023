"""One fitted model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from riata import checks, plots, tables
from riata.arrays import Array, Floats, Indices
from riata.errors import InputError, listing
from riata.lazy import lazy
from riata.results.base import Fitted, Stored
from riata.results.new_rows import NewRows, Unseen
from riata.results.schema import Kind, Rows, Schema
from riata.results.survival import Baseline
from riata.results.table import Table
from riata.results.text import Summary, checked_rows, printable, table

if TYPE_CHECKING:
    from riata.scrutiny import Certificate, Grouping

_MOST_CURVES = 10
NO_P_VALUES = "P-values would have to allow for the selection: see riata.debias, sample_split and stability."


@dataclass(frozen=True, eq=False, repr=False)
class Model(Fitted, Stored):
    """The minimiser of the objective at one λ."""

    coef: Floats
    """One per column, in the units of X. With K classes or responses, it is p × K."""
    intercept: Any
    """A float, or one for each class or response."""
    lam: float
    """The strength of the penalty, λ."""
    l1_ratio: float
    """The mix: 1 is the lasso, and 0 is ridge."""
    converged: bool
    """Whether the fit reached `tol`."""
    kkt: float
    """The largest violation of the optimality conditions over all columns, as a share of λ."""
    deviance_ratio: float
    """The share of the null model's deviance that is explained, on the training rows."""
    schema: Schema
    """What the fit fixed about its data."""
    _baseline: Baseline | Rows | None = field(default=None, kw_only=True)
    """A Cox model's, or the rows from which it follows."""

    @property
    def df(self) -> int:
        """The number of columns with a non-zero coefficient."""
        return len(self.used)

    @property
    def used(self) -> Indices:
        """The positions of the columns with a non-zero coefficient."""
        return np.flatnonzero(self.coef.any(axis=1) if self.coef.ndim > 1 else self.coef)

    @property
    def selected(self) -> dict[str, Any]:
        """The non-zero coefficients by name, with the largest effect per standard deviation first.

        With several outputs, each value is a dict by their names.
        """
        order, outputs = self._by_effect(None), self.outputs
        values = [dict(zip(outputs, row, strict=True)) if outputs else row for row in self.coef[order].tolist()]
        return {self.feature_names[j]: value for j, value in zip(order.tolist(), values, strict=True)}

    @property
    def aliased(self) -> tuple[str, ...]:
        """Unpenalised columns that the others span. Their coefficients are 0."""
        return tuple(name for name in self.schema.aliased if not self.coef[self.feature_names.index(name)].any())

    def _predictions(self, rows: NewRows, kind: Kind) -> Array:
        return self.schema.on_scale(rows.linear(self.coef, np.asarray(self.intercept)), kind)

    def survival(
        self,
        X: object,
        times: ArrayLike | None = None,
        *,
        strata: object = None,
        offset: ArrayLike | None = None,
        unseen: Unseen = "error",
    ) -> Floats:
        """Row × time: the chance that a Cox model gives each row of having had no event by then.

        `times` are `event_times` by default. A table needs no `strata` if it has the column that the fit used.
        """
        baseline, X = self.baseline, tables.opened(X)
        moments = baseline.event_times if times is None else checks.vector(np.atleast_1d(times), "times")
        if isinstance(strata, str) and not (tables.is_table(X) and strata in tables.source_of(X)):  # one label for all
            rows = replace(NewRows.read(self.schema, X, offset, None, unseen), strata=strata)
        else:
            rows = NewRows.read(self.schema, X, offset, None, unseen, strata=strata)
        return rows.padded(baseline.survival(rows.linear(self.coef, np.zeros(())), moments, rows.strata))

    @property
    def event_times(self) -> Floats:
        """The distinct times of the training events, at which a Cox model's curves step."""
        return self.baseline.event_times

    def baseline_hazard(self) -> Table:
        """The cumulative hazard of a row whose columns are all 0, at each event time of each stratum."""
        baseline = self.baseline
        is_event, names = np.isfinite(baseline.times), ["all"] if baseline.strata is None else baseline.strata.tolist()
        labels = [str(name) for name, run in zip(names, baseline.runs, strict=True) for _ in run[1:]]
        with np.errstate(over="ignore"):
            columns = {"time": baseline.times[is_event], "cumulative_hazard": np.exp(baseline.log_hazards[is_event])}
        return Table("stratum", labels, columns)

    def plot_survival(self, X: object, axes: Any = None, *, labels: Sequence[str] | None = None, **options: Any) -> Any:
        """Draws the `survival` curve of each row on matplotlib `axes` or new ones; returns them."""
        times = np.sort(checks.vector(np.atleast_1d(options.pop("times", self.event_times)), "times"))
        curves = self.survival(X, times, **options)
        names = [f"row {i}" for i in range(len(curves))] if labels is None else list(map(str, labels))
        if len(names) != len(curves):
            raise InputError(f"there are {len(names):,} labels for {len(curves):,} rows")
        return plots.survival(times, curves, list(map(printable, names[:_MOST_CURVES])), axes)

    @lazy
    def baseline(self) -> Baseline:
        """What a Cox model's hazards and survival curves are made from."""
        if self._baseline is None:
            raise InputError(f"survival curves and hazards are for the cox family, not {self.family}")
        if isinstance(self._baseline, Baseline):
            return self._baseline
        expected = self.schema.recipe.null_loss * (1 - self.deviance_ratio)
        return Baseline.of_rows(self._baseline, self.coef, expected)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_baseline": self._baseline and self.baseline}

    def certify(
        self,
        X: object,
        y: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> Certificate:
        """How near the coefficients are to the optimum on these rows: each column's violation, and the duality gap.

        The rows are given as they were to the fit. Columns of a table that it named need no naming.
        """
        from riata import scrutiny

        given = {"y": y, "weights": weights, "offset": offset, "exposure": exposure, "strata": strata}
        return scrutiny.certify(self, X, given)

    def grouping(
        self,
        X: object,
        y: ArrayLike | None = None,
        *,
        threshold: float = 0.9,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> Grouping:
        """The clusters of columns whose correlation with a selected one is at least `threshold` in size.

        The training rows are given as for `certify`.
        """
        from riata import scrutiny

        given = {"y": y, "weights": weights, "offset": offset, "exposure": exposure, "strata": strata}
        return scrutiny.grouping(self, X, given, checks.number(threshold, "threshold", 0.01, 1))

    def summary(self, rows: int | None = None) -> Summary:
        """The fit and its non-zero coefficients, or the `rows` with the largest effects."""
        status = "converged" if self.converged else "NOT CONVERGED"
        facts = f"deviance explained {self.deviance_ratio:.1%}, {status} (kkt {self.kkt:.0e})"
        facts = f"lambda {self.lam:.4g}, " * (not self.schema.recipe.is_stepwise) + facts
        lines = [self.schema.title(self.l1_ratio), *self.schema.notes, facts, "", self.coefficient_table(rows)]
        return Summary(
            "\n".join(lines + [NO_P_VALUES] * (rows is None and (self.lam > 0 or self.schema.recipe.is_stepwise)))
        )

    def coefficient_table(self, rows: int | None = None) -> str:
        """The coefficients as `summary` prints them."""
        names, values = self._listed(self._by_effect(rows))
        cells = [(name, *(f"{value:.6g}" for value in row)) for name, row in zip(names, values.tolist(), strict=True)]
        lines = [table((f"{self.df:,} of {len(self.coef):,} selected", *(self.outputs or ["coefficient"])), cells)]
        if rows is not None and self.df > rows:
            lines.append(f"  ... and {self.df - rows:,} smaller effects; summary() lists all")
        if self.classes is not None and self.outputs:
            lines.append("The difference between two classes' coefficients is a change in their log odds.")
        elif self.classes is not None:
            lines.append(
                "Coefficients are log odds of {1!r} against {0!r}.".format(*self.classes.tolist())
                if self.schema.family.link == "logit"
                else f"The event is {self.schema.event}."
            )
        if self.schema.family.joins_rows:
            lines.append("Coefficients are log hazard ratios.")
        if self.aliased:
            lines.append(f"Aliased, and set to 0: {listing(self.aliased)}.")
        return "\n".join(lines)

    def table(self, rows: int | None = None) -> Table:
        """The intercept and the non-zero coefficients, or the `rows` with the largest effects."""
        names, values = self._listed(order := self._by_effect(rows))
        columns = dict(zip(self.outputs or ["coefficient"], values.T, strict=True))
        if not self.outputs:
            columns["per_std"] = np.append(np.full(len(names) - len(order), np.nan), self._effects[order])
        note = f"{self.df - len(order):,} smaller effects are not shown." * (self.df > len(order))
        return Table("term", names, columns, note)

    def plot(self, axes: Any = None, *, most: int = 30) -> Any:
        """Draws the `most` largest effects per standard deviation on matplotlib `axes` or new ones; returns them."""
        effects, count = self._effects.ravel(), np.count_nonzero(self.coef)
        order = np.argsort(-np.abs(effects), kind="stable")[: min(checks.whole_number(most, "most", 1), count)]
        label = "coefficient × the column's standard deviation" + f" (largest {most} of {count:,})" * bool(count > most)
        names = list(map(printable, self.schema.coefficient_names(order)))
        return plots.coefficients(names, effects[order], None, label, axes)

    plot_coefficients = plot

    @property
    def _effects(self) -> Floats:
        return (self.coef.T * self.schema.feature_scales).T

    def _by_effect(self, count: int | None) -> Indices:
        sizes = np.abs(self._effects[used := self.used])
        return used[np.argsort(-(sizes.max(axis=1) if sizes.ndim > 1 else sizes), kind="stable")][: checked_rows(count)]

    def _listed(self, order: Indices) -> tuple[tuple[str, ...], Floats]:
        """The names and the values (term × output) of any intercept and these columns."""
        names = ("(intercept)", *(self.feature_names[j] for j in order.tolist()))
        values, first = np.append(self.intercept, self.coef[order]), int(not self.schema.family.has_intercept)
        return names[first:], values.reshape(len(names), -1)[first:]
