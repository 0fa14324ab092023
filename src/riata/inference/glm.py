"""The result of `fit_glm`, with the analyses that need its training rows."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from riata import checks, plots, tables
from riata.arrays import Floats
from riata.design import as_design
from riata.errors import ConvergenceWarning, InputError, listing
from riata.families import Family, NegativeBinomial
from riata.inference import comparison, diagnoses, margins, profile, residuals, summary
from riata.inference.rows import Evaluated, Rows, is_estimable
from riata.inference.significance import Test, critical_value, ratio
from riata.inference.summary import Inspection
from riata.inference.wald import WaldResults
from riata.lazy import lazy
from riata.results import Report, Table
from riata.results.base import Reported
from riata.results.schema import padded
from riata.results.text import checked_rows, printable

Result = TypeVar("Result")
Method = Literal["wald", "profile"]


@dataclass(frozen=True, eq=False, repr=False)
class GLM(Reported, WaldResults):
    """A generalised linear model without a penalty.

    It refers to its training rows, for residuals, profiles and refits. A saved or pickled copy has none;
    see `with_data`. A Cox fit also has `concordance`, Harrell's C on its training rows.
    """

    _rows: Rows | None

    _brief_rows = 60

    # The estimates

    def conf_int(self, level: float = 0.95, method: Method = "wald", *, terms: Sequence[str] | None = None) -> Floats:
        """A row of two limits for each estimate, or for those named in `terms`.

        "profile" inverts the likelihood-ratio test. It takes longer, and is more accurate in small samples.
        """
        critical, chosen = critical_value(level, self._covariance.df), self._chosen(terms)
        if method not in ("wald", "profile"):
            raise InputError(f'method must be "wald" or "profile", not {method!r}')
        limits = self.estimates[chosen, None] + critical * self.std_errors[chosen, None] * [-1, 1]
        if method == "wald":
            return limits
        self._require_likelihood("profile intervals")
        if not self.schema.family.is_least_squares and (varies := self.std_errors[chosen] > 0).any():
            functionals = self._estimate.functionals(chosen[varies] + self._first)
            drop = critical**2 * self.dispersion / 2
            limits[varies] = self._on_rows(lambda fit: profile.limits(fit, functionals, drop / fit.total_weight))
            if lost := [self.terms[j] for j in chosen[varies & np.isnan(limits).any(axis=1)]]:
                message = f"a profile limit was not found for {listing(lost)}; it may be infinite, or at an edge"
                warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return limits

    def ratios(self, level: float = 0.95, method: Method | None = None) -> Table:
        """Odds ratios under the logit link, rate ratios under the log, and hazard ratios for Cox and the cloglog.

        An intercept's row is the baseline. Intervals are Wald's by default, and profile ones for Firth's fit.
        """
        if (name := summary.ratio_name(self.schema.family)) is None:
            raise InputError(f"under the {self.link} link, coefficients are not ratios; see marginal_effects()")
        usual: Method = "profile" if self.firth and not self._covariance.is_robust else "wald"
        columns = summary.ratio_columns(name, self._identified, self.conf_int(level, method or usual))
        return Table("term", self.terms, columns, " ".join(summary.on_event(self)))

    def marginal_effects(self, level: float = 0.95) -> Table:
        """The average change in the mean: per unit of each number, and for each level against its reference."""
        layout, critical = self.schema.layout, critical_value(level, self._covariance.df)
        effects = self._on_rows(
            lambda fit: list(margins.of_variables(fit, layout.encoding) if layout else margins.of_columns(fit))
        )
        gradients = np.array([effect.gradient for effect in effects]).reshape(-1, len(self._estimate.point))
        is_known = is_estimable(gradients, self._estimate.nulls)
        values = np.where(is_known, [effect.value for effect in effects], np.nan)
        errors = np.where(is_known, self._covariance.std_errors(gradients), np.nan)
        columns = summary.wald_columns("effect", values, errors, self._covariance.df)
        columns |= {"lower": values - critical * errors, "upper": values + critical * errors}
        note = "An effect is missing if it depends on an aliased column, or has steps or an infinite slope."
        return Table("variable", tuple(effect.name for effect in effects), columns, note * (not is_known.all()))

    # The likelihood

    @lazy
    def log_likelihood(self) -> float:
        """Its value at the estimates. It is NaN for a family without a likelihood, such as the quasi ones."""
        return self._log_likelihood_at(self.schema.family, self.deviance)

    @property
    def aic(self) -> float:
        """Akaike's criterion. An estimated dispersion or shape counts as a parameter."""
        return 2 * self._n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian criterion, on `n_observations`."""
        return math.log(self.n_observations) * self._n_parameters - 2 * self.log_likelihood

    # Tests

    def lr_test(self, other: GLM) -> Test:
        """The likelihood-ratio test against a smaller or larger fit; the F test if the dispersion is estimated."""
        if not isinstance(other, GLM):
            raise InputError(f"lr_test compares two results of fit_glm, not a {type(other).__name__}")
        small, large = sorted((self, other), key=lambda glm: glm._n_parameters)
        for glm in small, large:
            glm._require_likelihood("likelihood-ratio tests")
            if glm.firth:
                raise InputError("two Firth fits have different penalties; the larger's drop_terms() gives the test")
        if not small._attached.has_outcomes_of(large._attached):
            raise InputError(
                f"the fits are on different rows ({small.schema.n_rows:,} and {large.schema.n_rows:,}), responses or "
                "weights, or any strata differ, so their likelihoods cannot be compared"
            )
        family = large.schema.family
        settings = comparison.extra_settings(small.schema.family, family)
        if not large._spans(small):
            raise InputError(
                "the fits are not nested: the smaller has something that the larger lacks; compare their AIC"
            )
        if not (df := large.rank - small.rank + settings):
            raise InputError("the fits are the same model, so there is nothing to test")
        test = large._test_against(small.schema.family, small.deviance, df)
        is_at_edge = settings and not isinstance(small.schema.family, NegativeBinomial)
        return comparison.at_the_edge(test) if is_at_edge else test

    def drop_terms(self) -> Table:
        """Tests each term by dropping it. A term that an interaction contains is not dropped.

        The test is that of `lr_test`; with a robust covariance it is Wald's, and for Firth's fit the penalised one.
        """
        spans = [span for span in comparison.term_spans(self.schema) if not span.is_marginal]
        labels, refits = tuple(span.name for span in spans), {}
        if self._covariance.is_robust:
            point, root, df_residual = self._estimate.point, self._covariance.root, self._covariance.df
            held = [np.intersect1d(span.positions, self._estimate.kept) for span in spans]
            tests = [comparison.wald_test(point[positions], root[:, positions], df_residual) for positions in held]
        elif self.firth:
            tests, df_residual = self._for_each(comparison.penalised_test, [span.positions for span in spans]), math.inf
        else:
            self._require_likelihood("likelihood-ratio tests")
            dropped, df_residual = self._without_each(spans), self._covariance.df
            tests = [self._test_against(family, deviance, df) for df, deviance, family in dropped]
            aic = [
                2 * (self._n_parameters - df - self._log_likelihood_at(family, deviance))
                for df, deviance, family in dropped
            ]
            refits = {"deviance": np.array([found.deviance for found in dropped]), "aic": np.array(aic)}
        columns = {
            "df": np.array([test.df for test in tests], int),
            **refits,
            **comparison.columns_of(tests, df_residual),
        }
        return Table("dropped", labels, columns, f"{tests[0].name}s." if tests else "")

    # Diagnoses

    @lazy
    def vif(self) -> Table:
        """Each term's variance inflation factor. For several columns, `vif` is the generalised one's df-th root."""
        return self._on_rows(lambda fit: diagnoses.variance_inflation(fit, comparison.term_spans(self.schema)))

    def residuals(self, kind: Literal["response", "pearson", "deviance"] = "deviance") -> Floats:
        """One for each training row, not standardised."""
        if kind not in residuals.KINDS:
            raise InputError(f"kind must be one of {listing(residuals.KINDS)}, not {kind!r}")
        return self._per_row(lambda fit: residuals.residuals(fit, kind))

    def fitted(self) -> Floats:
        """The mean of each training row."""
        return self._per_row(lambda fit: fit.family.link_function.mean(fit.eta + fit.sample.y_shift))

    def leverage(self) -> Floats:
        """Each training row's entry on the diagonal of the hat matrix."""
        return self._per_row(lambda fit: fit.leverages)

    def cooks_distance(self) -> Floats:
        """How far each training row sways the estimates."""
        return self._per_row(lambda fit: residuals.cooks_distances(fit, self.dispersion))

    def plot(self, axes: Any = None) -> Any:  # type: ignore[override]
        """Draws four diagnostic panels on four matplotlib `axes`, or on a new figure, and returns the axes."""
        return plots.diagnostics(self._on_rows(lambda fit: residuals.for_plots(fit, self.dispersion)), axes)

    def plot_coefficients(self, axes: Any = None, *, most: int = 30) -> Any:
        """Draws the summary's estimates or ratios with their limits; of over `most`, those with the least p."""
        shown, order = self.summary().shown, np.argsort(self.p_values[self._slopes], kind="stable")
        rows = self._slopes[np.sort(order[: checks.whole_number(most, "most", 1)])]
        name, limits = summary.ratio_name(self.schema.family), np.column_stack([shown["lower"], shown["upper"]])
        label = f"{(name or 'estimate').replace('_', ' ')} with 95% limits"
        label += f" (least {most} of {len(order):,} p-values)" * (len(order) > most)
        names = [printable(self.terms[j]) for j in rows]
        return plots.coefficients(
            names, shown[name or "estimate"][rows], limits[rows], label, axes, are_ratios=bool(name)
        )

    def summary(self, rows: int | None = None) -> Report:
        """The fit, its estimates (or the first `rows`) and its diagnoses."""
        return summary.report(self, checked_rows(rows))

    # The training rows

    def with_data(
        self,
        X: object,
        y: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        strata: ArrayLike | None = None,
    ) -> Self:
        """This fit with its training rows, given as they were to `fit_glm`. Columns that it named need no naming."""
        given = {"y": y, "weights": weights, "offset": offset, "exposure": exposure, "strata": strata}
        tables.require_aligned({"X": (X := tables.opened(X)), **given})
        with np.errstate(all="ignore"):
            if (layout := self.schema.layout) is None:
                n_rows, kept = as_design(X, may_be_empty=True).n_rows, None
            else:
                table = X if tables.is_table(X) else tables.table_of(checks.array(X, "X"), layout.encoding.variables)
                frame, given, kept = layout.read(tables.source_of(table), given)
                X, n_rows = frame, frame.n_rows
            rows = Rows.check(X, n_rows, self.schema.family, given, self.weight_kind)
        attached = replace(self, _rows=replace(rows, kept=kept))
        if attached._attached.count != self.n_observations:
            raise InputError("these are not the rows and weights that the model was fitted on")
        return attached._verified()

    def _verified(self) -> Self:
        return self._on_rows(lambda fit: self)

    def __getstate__(self) -> dict[str, Any]:
        """Training rows never leave the process, so what the summary needs of them is worked out first."""
        for name in "log_likelihood", "_inspection":
            with contextlib.suppress(InputError):
                getattr(self, name)
        return vars(self) | {"_rows": None}

    @lazy
    def _inspection(self) -> Inspection:
        found = self._on_rows(lambda fit: Inspection.of(fit, self))
        vars(self).setdefault("vif", found.vif)
        return found

    @property
    def _attached(self) -> Rows:
        if self._rows is None:
            raise InputError(
                "this needs the training rows, which a saved, pickled or Dask fit does not hold; "
                "call with_data(...) first"
            )
        return self._rows

    def _on_rows(self, job: Callable[[Evaluated], Result]) -> Result:
        return self._attached.run(self.schema, self._estimate, job)

    def _per_row(self, job: Callable[[Evaluated], Floats]) -> Floats:
        return padded(self._on_rows(job), self._attached.kept, self.schema.n_rows + self.schema.n_dropped)

    def _for_each(self, refit: Callable[[Evaluated, Any], Result], items: Sequence[Any]) -> list[Result]:
        return self._on_rows(lambda fit: fit.for_each(refit, items))

    def _without_each(self, spans: Sequence[comparison.Span]) -> list[comparison.Dropped]:
        return self._for_each(comparison.without, spans)

    def _spans(self, small: GLM) -> bool:
        """Whether this fit's model holds that of `small`."""
        targets = small._on_rows(comparison.probes)

        def holds(fit: Evaluated) -> bool:
            return comparison.spans_all(fit.likelihood.columns, fit.likelihood.loss, fit.likelihood.basis, targets)

        return self._on_rows(holds)

    # Helpers

    def _log_likelihood_at(self, family: Family, deviance: float) -> float:
        with np.errstate(all="ignore"):
            return self._attached.log_likelihood(family, deviance)

    def _test_against(self, family: Family, deviance: float, df: int) -> Test:
        """Against a smaller model, whose deviance is on the same scale unless it learnt other settings."""
        rise = deviance - self.deviance
        if family != self.schema.family:
            rise = 2 * (self.log_likelihood - self._log_likelihood_at(family, deviance))
        name = "F test" if family.estimates_dispersion else "Likelihood-ratio test"
        return Test.of(name, float(ratio(rise, self.dispersion)), df, self._covariance.df)

    def _require_likelihood(self, what: str) -> None:
        if self._covariance.is_robust:
            raise InputError(
                f"{what} trust the likelihood, which a robust or clustered covariance does not; use Wald intervals "
                "and drop_terms(), or fit without that covariance"
            )
        if not self.converged or self.findings.n_at_edge:
            raise InputError(f"{what} need a fit that converged, with no mean at the edge of its range")
