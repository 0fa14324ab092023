"""`fit_glm` for the Cox and multinomial families, whose Hessians join rows or classes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from riata.arrays import Floats, Indices, read_only
from riata.design import Design
from riata.errors import InputError, SeparationError, listing
from riata.families import CoxLoss, Family, plain_loss
from riata.inference import comparison
from riata.inference.covariance import Covariance
from riata.inference.diagnoses import Findings
from riata.inference.glm import GLM
from riata.inference.rows import Estimate, Evaluated, Rows
from riata.inference.summary import Inspection
from riata.inference.wald import INTERCEPT
from riata.inputs import checked_sample
from riata.lazy import lazy
from riata.penalties import Form
from riata.results import Baseline, Schema, Table
from riata.solve import Basis, Iteration, JointFit, Problem, Sample, Subproblem, find_rank, fit_jointly

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False, repr=False)
class JointGLM(GLM):
    """The `estimates` of a multinomial fit are those of each class in turn, against the first."""

    concordance: float | None
    """A Cox model's, on its training rows."""

    @lazy
    def terms(self) -> tuple[str, ...]:
        """The names of the `estimates`. A multinomial fit's begin with the class."""
        names = (INTERCEPT, *self.feature_names)[not self._has_intercepts :]
        return tuple(f"{output}: {name}" for output in self.outputs[1:] for name in names) if self.outputs else names

    @lazy
    def estimates(self) -> Floats:
        """Each class's intercept and coefficients in turn, or a Cox model's `coef`."""
        return read_only(self._estimate.point[1:])

    @property
    def df_residual(self) -> float:
        """`n_observations`, for each class but the first, less the `rank`."""
        return self.n_observations * max(len(self.outputs) - 1, 1) - self.rank

    @property
    def df_null(self) -> float:
        """The degrees of freedom of `null_deviance`."""
        return self.df_residual + self.rank - self._has_intercepts * (len(self.outputs) - 1)

    @property
    def bic(self) -> float:
        """A Cox model's sample size is its number of events."""
        size = self.n_observations if self.outputs else self.findings.events
        return math.log(size) * self.rank - 2 * self.log_likelihood

    def predict_interval(self, X: object, level: float = 0.95, **options: Any) -> Floats:
        """As `GLM.predict_interval`, for a Cox model only."""
        if self.outputs:
            raise InputError("intervals for predictions are not given for the multinomial family")
        return super().predict_interval(X, level, **options)

    def plot(self, axes: Any = None) -> Any:  # type: ignore[override]
        """As `plot_coefficients`."""
        return self.plot_coefficients(axes)

    def _spans(self, small: GLM) -> bool:
        assert isinstance(small, JointGLM)
        targets = small._on_sample(_probes)
        return self._has_intercepts >= small._has_intercepts and self._on_sample(lambda sample: _holds(sample, targets))

    def _without_each(self, spans: Sequence[comparison.Span]) -> list[comparison.Dropped]:
        def without(sample: Sample, span: comparison.Span) -> comparison.Dropped:
            found = _solve(sample, np.delete(np.arange(len(self.coef)), span.positions - 1))[1]
            deviance = 2 * self.schema.recipe.total_weight * found.loss if found.converged else math.nan
            return comparison.Dropped(self.rank - len(found.kept), deviance, self.schema.family)

        return self._on_sample(lambda sample: [without(sample, span) for span in spans])

    def _log_likelihood_at(self, family: Family, deviance: float) -> float:
        return self.log_likelihood + (self.deviance - deviance) / 2

    @lazy
    def _inspection(self) -> Inspection:
        columns = {"df": np.empty(0, int), "vif": np.empty(0), "generalised_vif": np.empty(0)}
        return Inspection(Table("term", (), columns), None, None)

    def _on_rows(self, job: Callable[[Evaluated], Result]) -> Result:
        raise InputError(
            f"the {self.family} family has no residuals, leverages, profiles, marginal effects or inflation factors, "
            "which need one mean for each row"
        )

    def _on_sample(self, job: Callable[[Sample], Result]) -> Result:
        """Runs `job` on the training rows, once they have proved to be those."""
        loss, schema = self._attached.outcomes.loss, self.schema

        def on_design(design: Design) -> Result:
            if (design.n_rows, design.n_columns, loss.family) == (len(loss.y), len(self.coef), schema.family):
                coefs = self.coef.reshape(len(self.coef), loss.family.n_outputs)
                etas = design.times(np.arange(len(coefs)), coefs) + self.intercept
                etas = etas.T.reshape(1, *loss.family.lanes, -1)
                if math.isclose(2 * schema.recipe.total_weight * loss.values(etas)[0], self.deviance, rel_tol=1e-7):
                    return job(checked_sample(design, loss, self.feature_names, schema.recipe.fit_intercept))
            raise InputError("these are not the rows that the model was fitted on, or X has been changed since the fit")

        return self._attached.on_design(schema, on_design)

    def _verified(self) -> Self:
        vars(self)["log_likelihood"] = _log_likelihood(self._attached, self.deviance)
        return self._on_sample(lambda sample: self)

    @property
    def _has_intercepts(self) -> bool:
        return bool(self.outputs) and self.schema.recipe.fit_intercept

    @property
    def _slopes(self) -> Indices:
        places = np.arange(len(self.terms))
        return places[places % (1 + len(self.coef)) > 0] if self._has_intercepts else places


def fit(sample: Sample, rows: Rows, schema: Schema, tol: float) -> JointGLM:
    total, loss, count = rows.outcomes.total_weight, sample.loss, sample.family.n_outputs
    try:
        sub, found = _solve(sample, np.arange(sample.design.n_columns), tol)
    except SeparationError as error:
        outcome = "the order of some events" if sample.family.joins_rows else "some classes"
        raise SeparationError(
            f"no finite estimate exists: {listing(error.columns)} can predict {outcome} perfectly (separation). "
            "The cures: merge the rare levels or classes; drop the columns; or add a penalty, with fit_cv",
            error.columns,
        ) from None
    # Each output's column of ones, then its standardised columns.
    table: Floats = np.zeros((1 + len(found.kept), (1 + sample.design.n_columns) * count))
    places = (sub.index + count) % table.shape[1]
    table[0, places], table[1:, places[found.kept - 1]] = found.point[1:], found.root / math.sqrt(total)
    table = table.reshape(len(table), -1, count)
    table[:, 1:] /= sample.plain.scale[:, None]
    table[:, 0] -= sample.plain.centre @ table[:, 1:] * sample.family.has_intercept
    table[0] -= table[0, :, :1] * sample.family.is_stacked
    is_kept = np.isin(np.arange(table[0].size), places[found.kept - 1]).reshape(table[0].shape)
    shown = slice(not (sample.is_centred and sample.family.has_intercept), None), slice(sample.family.is_stacked, None)
    flat = np.pad(table[:, *shown].transpose(0, 2, 1).reshape(len(table), -1), ((0, 0), (1, 0)))
    width, deviance, null = flat.shape[1], 2 * total * max(found.loss, 0), 2 * total * sample.null_loss
    kept = 1 + np.flatnonzero(is_kept[shown].T)
    null_gradient = np.abs(sub.evaluate(sample.null_point(sub.index)[None]).gradients[0, found.kept]).max(initial=0)
    coef, intercept = schema.shaped(table[0, 1:].ravel(), table[0, 0] if sample.family.is_stacked else 0.0)
    baseline = concordance = None
    if isinstance(loss, CoxLoss):
        baseline, eta = Baseline.of(sample.design, loss, coef), sub.columns.times(found.point[None])[0]
        concordance = loss.concordance(eta if loss.offset is None else eta + loss.offset)
    sizes = np.bincount(loss.y.astype(np.intp), rows.repeats_of(slice(None)) * (loss.weights > 0), max(count, 2))
    glm = JointGLM(
        coef=coef,
        intercept=intercept,
        lam=0.0,
        l1_ratio=1.0,
        converged=found.converged,
        kkt=float(np.abs(found.gradient[found.kept]).max() / null_gradient) if null_gradient > 1e-13 else 0.0,
        deviance_ratio=1 - deviance / null if null else 0.0,
        schema=replace(schema, aliased=tuple(sample.names[j] for j in np.flatnonzero(~is_kept[1:, -1]).tolist())),
        _baseline=baseline,
        deviance=deviance,
        null_deviance=null,
        pearson=math.nan,
        dispersion=1.0,
        n_observations=rows.count,
        weight_kind=rows.weight_kind,
        shape_std_error=None,
        findings=Findings(events=float(sizes[1] if baseline else sizes.min())),
        _iterations=tuple(Iteration(2 * total * value, total * fall, step) for value, fall, step in found.history),
        _estimate=Estimate(
            flat[0], np.zeros(width - 1), np.ones(width - 1), False, kept, np.empty((0, width)), 0.0, found.loss, 0.0
        ),
        _covariance=Covariance(flat[1:] if len(kept) else 0 * flat, "model", math.inf),
        _rows=rows,
        concordance=concordance,
    )
    vars(glm)["log_likelihood"] = _log_likelihood(rows, deviance)
    return glm


def _log_likelihood(rows: Rows, deviance: float) -> float:
    loss, total = rows.outcomes.loss, rows.outcomes.total_weight
    return (loss.saturated_log_likelihood(total) if isinstance(loss, CoxLoss) else 0.0) - deviance / 2


def _solve(sample: Sample, columns: Indices, tol: float = 1e-20) -> tuple[Subproblem, JointFit]:
    count, width = sample.family.n_outputs, sample.design.n_columns
    if sample.family.is_stacked and sample.is_centred:
        columns = np.append(width, columns)
    unbounded = np.full(width, np.inf)
    free = Form(n_outputs=count).penalty(1, np.zeros(width), -unbounded, unbounded)
    index = (count * columns[:, None] + np.arange(count)).ravel()
    sub = Subproblem(Problem.pose(sample, free, True, False, 1e-12), index)
    return sub, fit_jointly(sub, tol)


def _probes(sample: Sample) -> Floats:
    """The offset, then two random combinations of the columns."""
    columns, offset = sample.plain.columns(np.arange(sample.design.n_columns)), sample.loss.offset
    mixes = np.random.default_rng(0).standard_normal((2, columns.width)) * (np.arange(columns.width) > 0)
    return np.vstack([np.zeros(columns.n_rows) if offset is None else offset, columns.times(mixes)])


def _holds(sample: Sample, targets: Floats) -> bool:
    plain = Sample(sample.design, plain_loss(sample.loss.weights), sample.names, sample.is_centred)
    columns = plain.columns(np.arange(sample.design.n_columns))
    kept = find_rank(plain, columns, np.flatnonzero(np.append(plain.fit_intercept, ~plain.inert))).kept
    return comparison.spans_all(columns, sample.loss, Basis.of(kept, columns.width), targets)
