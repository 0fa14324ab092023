"""The part of a `GLM` that follows from its estimates and their covariance, without any training row."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from riata.arrays import Array, Floats, Indices, read_only
from riata.errors import AliasingWarning, InputError, listing
from riata.inference.covariance import Covariance
from riata.inference.diagnoses import Findings
from riata.inference.rows import Estimate
from riata.inference.significance import Test, critical_value, ratio, two_sided
from riata.lazy import lazy
from riata.results import Model, Table
from riata.results.new_rows import NewRows, Unseen
from riata.results.schema import Kind
from riata.solve import Iteration

INTERCEPT = "(intercept)"


@dataclass(frozen=True, eq=False, repr=False)
class WaldResults(Model):
    """What a fit without a penalty can say once its rows are gone."""

    deviance: float
    """Twice the log-likelihood's shortfall from that of a perfect fit, at a dispersion of 1."""
    null_deviance: float
    """That of the model with only the intercept, if there is one, and the offset."""
    pearson: float
    """The sum of the squared Pearson residuals."""
    dispersion: float
    """`pearson` over `df_residual`, or 1 if the family fixes it."""
    n_observations: float
    """The rows of positive weight, with their repeats."""
    weight_kind: str | None
    """It is "frequency" if the weights repeat rows, "precision" if they divide variances, or None without weights."""
    shape_std_error: float | None
    """That of an estimated negative binomial `shape`; otherwise None."""
    findings: Findings
    """What the summary's diagnoses are made from."""
    _iterations: tuple[Iteration, ...]
    _estimate: Estimate
    _covariance: Covariance

    # The estimates

    @lazy
    def terms(self) -> tuple[str, ...]:
        """The names of the `estimates`."""
        return (INTERCEPT, *self.feature_names)[self._first :]

    @lazy
    def estimates(self) -> Floats:
        """The intercept, if there is one, then `coef`."""
        return read_only(np.append(self.intercept, self.coef)[self._first :])

    @lazy
    def std_errors(self) -> Floats:
        """NaN for an aliased column."""
        return read_only(np.linalg.norm(self._root_in_user_units(), axis=0))

    @property
    def covariance(self) -> Floats:
        """The covariance matrix of the `estimates`."""
        root = self._root_in_user_units()
        return root.T @ root

    @property
    def statistics(self) -> Floats:
        """Wald's z, or t if the dispersion is estimated or there are clusters."""
        return ratio(self.estimates, self.std_errors)

    @property
    def p_values(self) -> Floats:
        """The two-sided p-values of the `statistics`."""
        return two_sided(self.statistics, self._covariance.df)

    # The fit

    @property
    def history(self) -> Table:
        """For each iteration: the deviance, the share of the full step that led there, and the fall still expected."""
        deviances, decrements, steps = np.array(self._iterations).reshape(-1, 3).T
        columns = {"deviance": deviances, "step": steps, "decrement": decrements}
        return Table("iteration", tuple(map(str, range(len(steps)))), columns)

    @property
    def link(self) -> str:
        """The link's name, such as "logit"."""
        return self.schema.family.link

    @property
    def firth(self) -> bool:
        """Whether the fit has Firth's penalty."""
        return bool(self._estimate.firth_weight)

    @property
    def rank(self) -> int:
        """The number of estimates that are not aliased."""
        return len(self._estimate.kept)

    @property
    def df_residual(self) -> float:
        """`n_observations` less the `rank`."""
        return self.n_observations - self.rank

    @property
    def df_null(self) -> float:
        """The degrees of freedom of `null_deviance`."""
        return self.n_observations - self._estimate.has_intercept

    @property
    def goodness_of_fit(self) -> Test | None:
        """The deviance against χ², for binomial or Poisson counts that are large enough; otherwise None."""
        return self.findings.goodness_of_fit

    @property
    def overdispersion(self) -> Test | None:
        """Whether `pearson` is too large for binomial or Poisson counts; None for other data."""
        return self.findings.overdispersion

    # Prediction

    def predict_interval(
        self,
        X: object,
        level: float = 0.95,
        *,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        kind: Literal["response", "link", "observation"] = "response",
        unseen: Unseen = "error",
    ) -> Floats:
        """Two limits for each row's mean or linear predictor, or for a new Gaussian "observation" of weight 1."""
        family, critical = self.schema.family, critical_value(level, self._covariance.df)
        if kind not in ("response", "link", "observation"):
            raise InputError(f'kind must be "response", "link" or "observation", not {kind!r}')
        if kind == "observation" and not family.is_least_squares:
            raise InputError('kind="observation" is for the gaussian family with the identity link')
        rows = NewRows.read(self.schema, X, offset, exposure, unseen)
        eta, noise = self._predictions(rows, "link"), self.dispersion if kind == "observation" else 0
        errors = np.sqrt(self._estimate.squared_lengths(rows, self._covariance.root) + noise)
        limits = eta[:, None] + np.outer(critical * errors, [-1, 1])
        if kind != "response":
            return rows.padded(limits)
        limits[np.isnan(self.schema.in_range(eta, self._blur))] = np.nan
        with np.errstate(divide="ignore", over="ignore"):
            return rows.padded(np.sort(family.link_function.mean(limits.clip(*family.linear_range)), axis=1))

    def _predictions(self, rows: NewRows, kind: Kind) -> Array:
        eta = rows.linear(self.coef, np.asarray(self.intercept))
        if len(self._estimate.nulls) and len(doubtful := self._estimate.inestimable_rows(rows)):
            message = (
                f"the predictions for {len(doubtful):,} rows (the first is row {doubtful[0]}) are arbitrary: they need "
                f"the aliased columns {listing(self.schema.aliased)}, which the training rows could not estimate"
            )
            warnings.warn(message, AliasingWarning, stacklevel=4)
        return self.schema.on_scale(eta, kind, self._blur)

    # Helpers

    @property
    def _blur(self) -> float:
        """A bound on the error of a linear predictor at the edge of its range."""
        return 1e-9 * float(np.abs(self._estimate.point).sum())

    @property
    def _slopes(self) -> Indices:
        """The places of the estimates that are not intercepts."""
        return np.arange(1 - self._first, len(self.terms))

    @property
    def _first(self) -> int:
        """The position in Z of the first estimate."""
        return int(not self._estimate.has_intercept)

    @property
    def _identified(self) -> Floats:
        is_kept = np.isin(np.arange(self._first, len(self._estimate.point)), self._estimate.kept)
        return np.where(is_kept, self.estimates, np.nan)

    @property
    def _n_parameters(self) -> int:
        return self.rank + self.schema.family.estimates_dispersion + self.schema.family.learnt_settings

    def _root_in_user_units(self) -> Floats:
        root = self._estimate.in_user_units(self._covariance.root)[:, self._first :]
        if self.schema.aliased:
            root[:, np.isnan(self._identified)] = np.nan
        return root

    def _chosen(self, terms: Sequence[str] | None) -> Indices:
        if terms is None:
            return np.arange(len(self.terms))
        names, place = [terms] if isinstance(terms, str) else terms, {name: j for j, name in enumerate(self.terms)}
        if unknown := [name for name in names if name not in place]:
            raise InputError(f"no estimate is named {listing(unknown)}; they are {listing(self.terms)}")
        return np.array([place[name] for name in names], int)
