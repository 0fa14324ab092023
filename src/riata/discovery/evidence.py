"""The results of `debias` and `sample_split`: a test of each coefficient."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from riata import checks, plots
from riata.arrays import Flags, Floats, Indices, read_only
from riata.discovery import multiplicity
from riata.discovery.finding import Finding
from riata.errors import InputError, listing
from riata.inference.significance import critical_value, ratio, two_sided
from riata.inference.summary import ratio_name
from riata.lazy import lazy
from riata.results import Model, Table
from riata.results.text import counted, printable

_LEVEL = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Evidence(Finding):
    """A test of each coefficient. Arrays have an entry for every column, which is NaN unless it was `tested`."""

    tested: Flags
    """Whether each column was tested."""

    caption = "The strongest columns, with 95% limits that do not allow for their number."

    @property
    @abstractmethod
    def p_values(self) -> Floats:
        """Each is valid for its own column. `adjusted` allows for their number."""

    @abstractmethod
    def conf_int(self, level: float = 0.95) -> Floats:
        """The lower and upper limit of each coefficient."""

    @abstractmethod
    def _adjusted(self, method: str) -> Floats: ...

    @abstractmethod
    def _own_columns(self) -> dict[str, Floats]:
        """For the table, with the estimates first."""

    def adjusted(self, method: str = "holm") -> Floats:
        """P-values that control the chance of any false rejection ("holm"), or their expected share ("bh")."""
        if not isinstance(method, str) or method.lower() not in ("holm", "bh"):
            raise InputError(f'method must be "holm" or "bh" (Benjamini and Hochberg), not {method!r}')
        return np.where(self.tested, self._adjusted(method.lower()), np.nan)

    def significant(self, level: float = _LEVEL, method: str = "holm") -> Indices:
        """The columns whose `adjusted` p-value is at most `level`."""
        return np.flatnonzero(self.adjusted(method) <= checks.number(level, "level", 0, 1))

    def table(self) -> Table:
        """Each column's estimate, 95% limits, and plain and adjusted p-values, in the order of X."""
        lower, upper = self.conf_int().T
        tests = {"p_value": self.p_values, "holm_p_value": self.adjusted(), "bh_p_value": self.adjusted("bh")}
        return Table("term", self.feature_names, self._own_columns() | {"lower": lower, "upper": upper} | tests)

    def plot(self, axes: Any = None, *, most: int = 20) -> Any:
        """Draws the `most` significant effects on matplotlib `axes` or new ones; returns them."""
        estimates = self._own_columns()["estimate"]
        order = self._ranking[np.isfinite(estimates[self._ranking])][: checks.whole_number(most, "most", 1)]
        scales, names = self.schema.feature_scales[order], list(map(printable, self._names(order)))
        label = "coefficient × the column's standard deviation, with 95% limits"
        label += (
            f"\nthe strongest {len(order)} of {self.tested.sum():,}; Holm's method passes {len(self.significant()):,}"
        )
        marks = {"significant at 5% by Holm's method": np.isin(order, self.significant())}
        limits = self.conf_int()[order] * scales[:, None]
        return plots.coefficients(names, estimates[order] * scales, limits, label, axes, marks=marks)

    @property
    def _note(self) -> str:
        name = ratio_name(self.schema.family)
        scale = f" Estimates are log {name.replace('_', ' ')}s." if name else ""
        if self.schema.classes is not None:
            scale += f" The event is {self.schema.event}."
        return f"The 95% limits and p_value hold for one column chosen in advance; the last two allow for all.{scale}"

    @property
    def _verdict(self) -> str:
        strict, lenient = (self._ranking[np.isin(self._ranking, self.significant(method=m))] for m in ("holm", "bh"))
        names = f": {listing(self._names(strict))}" * bool(len(strict))
        return (
            f"With a 5% chance of any false finding, {counted(len(strict), 'column')} can be reported{names}. "
            f"With 5% of the findings false on average, {len(lenient):,} can."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Debiased(Evidence):
    """The result of `debias`. Arrays have an entry for every column, which is NaN unless it was `tested`."""

    estimates: Floats
    """In the units of X. It is NaN for a column that is constant, or that others span."""
    std_errors: Floats
    """Those of the `estimates`."""
    df_residual: float
    """The degrees of freedom of the t distribution, which is the normal one if they are infinite."""
    dispersion: float
    """The estimate of the noise variance, or of the factor on the family's variance."""
    lasso: Model
    """The fit that was corrected."""
    _is_nodewise: bool
    _is_overdispersed: bool

    @lazy
    def p_values(self) -> Floats:
        """Each holds for its own column; `adjusted` allows for their number. A column without an estimate has 1."""
        found = two_sided(ratio(self.estimates, self.std_errors), self.df_residual)
        return read_only(np.where(self.tested & np.isnan(found), 1.0, found))

    def conf_int(self, level: float = 0.95) -> Floats:
        """The lower and upper Wald limit of each coefficient."""
        return self.estimates[:, None] + np.outer(self.std_errors * critical_value(level, self.df_residual), [-1, 1])

    def _adjusted(self, method: str) -> Floats:
        found, tests = np.ones(len(self.tested)), self.p_values[self.tested]
        found[self.tested] = multiplicity.holm(tests) if method == "holm" else multiplicity.step_up(tests * len(tests))
        return found

    def _own_columns(self) -> dict[str, Floats]:
        return {"estimate": self.estimates, "std_error": self.std_errors}

    @property
    def _ranking(self) -> Indices:
        return np.argsort(self.p_values, kind="stable")[: self.tested.sum()]

    def _words(self) -> tuple[str, list[str], str, list[str]]:
        facts = [f"The lasso, at lambda {self.lasso.lam:.4g}, has {counted(self.lasso.df, 'column')}."]
        findings = [self._verdict]
        if len(unknown := np.flatnonzero(self.tested & np.isnan(self.estimates))):
            findings.append(f"{listing(self._names(unknown))} have no estimate: each is constant, or others span it.")
        if self._is_overdispersed:
            findings.append(
                f"The counts vary {self.dispersion:.2g} times as much as their family allows, so these errors are too "
                f'small; use family="quasi{"poisson" if self.schema.classes is None else "binomial"}".'
            )
        if self._is_nodewise:
            findings.append(
                "The tests assume that few columns have effects. Correlated columns hide each other, and very close "
                "ones may be mistaken for each other; stability selection can find their cluster."
            )
        return "Debiased lasso", facts, self._note, findings


@dataclass(frozen=True, eq=False, repr=False)
class SampleSplit(Evidence):
    """The result of `sample_split`. Arrays have an entry for every column, which is NaN unless it was `tested`."""

    _columns: Indices
    """Those that any split selected. The next three are split × these."""
    _was_selected: Flags
    _estimates: Floats
    _errors: Floats
    _dfs: Floats

    @property
    def n_splits(self) -> int:
        """The number of random splits."""
        return len(self._dfs)

    @property
    def n_failed(self) -> int:
        """The splits that had no fit, as under separation. They count, with p-values of 1."""
        return int(np.isnan(self._dfs).sum())

    @property
    def frequency(self) -> Floats:
        """The share of the splits that selected each column."""
        return self._for_all(self._was_selected.mean(axis=0), 0.0)

    @property
    def estimates(self) -> Floats:
        """The median over the splits that tested the column, or NaN if none did."""
        return self._medians(self._estimates)

    @property
    def std_errors(self) -> Floats:
        """The median over the splits. With several, the p-values and limits do not follow from these."""
        return self._medians(self._errors)

    @lazy
    def p_values(self) -> Floats:
        """Aggregated over the splits. Each is valid for its own column, and `adjusted` allows for their number."""
        return read_only(self._for_all(np.minimum(multiplicity.aggregated(self._by_split), 1), 1.0))

    def conf_int(self, level: float = 0.95) -> Floats:
        """Two limits for each column, which hold every value that the aggregated test would not reject.

        They are infinite for a column that is seldom selected.
        """
        tail, (places, prices) = (
            1 - checks.number(level, "level", 1e-6, 1 - 1e-9),
            multiplicity.quantile_prices(self.n_splits),
        )
        limits = np.full((2, len(self._columns)), np.inf)
        for place, price in zip(places, prices, strict=True):
            reach = -scipy.special.stdtrit(np.minimum(self._dfs, 1e15), tail / price / 2)[:, None] * self._errors
            ends = np.partition([reach - self._estimates, reach + self._estimates], place, axis=1)[:, place]
            limits = np.fmin(limits, ends)
        return np.sort(np.column_stack([-self._for_all(limits[0], np.inf), self._for_all(limits[1], np.inf)]))

    @lazy
    def _by_split(self) -> Floats:
        """The p-values. They are infinite where there was no test, so that no multiple of one passes for a finding."""
        found = np.array(list(map(two_sided, ratio(self._estimates, self._errors), self._dfs)))
        return np.where(np.isnan(found), np.inf, found)

    def _adjusted(self, method: str) -> Floats:
        if method == "holm" and self.n_splits == 1:
            return self._for_all(multiplicity.holm(self._by_split[0]), 1.0)
        found = multiplicity.aggregated(self._by_split * np.maximum(self._was_selected.sum(axis=1, keepdims=True), 1))
        return self._for_all(np.minimum(found, 1) if method == "holm" else multiplicity.step_up(found), 1.0)

    def _medians(self, values: Floats) -> Floats:
        known = np.isfinite(values).any(axis=0)
        return self._for_all(np.where(known, np.nanmedian(np.where(known, values, 0), axis=0), np.nan), np.nan)

    def _for_all(self, values: Floats, otherwise: float) -> Floats:
        out = np.where(self.tested, otherwise, np.nan)
        out[self._columns] = values
        return out

    def _own_columns(self) -> dict[str, Floats]:
        return {"estimate": self.estimates, "frequency": self.frequency}

    @property
    def _ranking(self) -> Indices:
        return self._columns[np.lexsort([-self.frequency[self._columns], self.p_values[self._columns]])]

    def _words(self) -> tuple[str, list[str], str, list[str]]:
        size, findings = self._was_selected.sum(axis=1).mean(), [self._verdict]
        facts = [
            f"In {counted(self.n_splits, 'split')}, one half selected {size:.3g} columns on average, "
            "and the other tested them."
        ]
        if self.n_failed:
            findings.append(
                f"{counted(self.n_failed, 'split')} had no fit, because a half was separated or had too few rows. "
                "They count, with p-values of 1."
            )
        if count := int((self._was_selected & np.isnan(self._errors))[~np.isnan(self._dfs)].any(axis=1).sum()):
            findings.append(f"In {counted(count, 'split')}, some selected columns were aliased, and got p-values of 1.")
        findings += ["Another seed may give quite another answer; more splits mend that."] * (self.n_splits < 10)
        findings.append("The tests assume that the first half selects every column with an effect.")
        return "Sample splitting", facts, self._note, findings
