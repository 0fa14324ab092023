"""From `fit_glm`'s arguments to its result."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata import checks, families
from riata.arrays import EPSILON
from riata.design import Design
from riata.errors import InputError, SeparationError, listing
from riata.families import Family, NegativeBinomial
from riata.inference import covariance, existence, joint
from riata.inference.covariance import Covariance
from riata.inference.diagnoses import Findings
from riata.inference.glm import GLM
from riata.inference.residuals import squared_pearson
from riata.inference.rows import Estimate, Evaluated, Rows
from riata.inputs import checked_sample
from riata.options import Options
from riata.outcomes import Outcomes
from riata.penalties import Form
from riata.preparation import Prepared
from riata.progress import Progress
from riata.recipe import Recipe
from riata.results import Schema
from riata.solve import Iteration, Rank, Sample, Solution, estimate
from riata.tables import Layout

MOST_COLUMNS = 10_000
_ADVICE = "fit_cv fits any number with a penalty"


@dataclass(frozen=True)
class Request:
    """The options that only `fit_glm` has."""

    covariance: str
    clusters: Any
    weight_kind: str | None
    firth: bool
    tol: float

    @classmethod
    def check(cls, kind: Any, clusters: object, weight_kind: Any, firth: object, tol: object) -> Request:
        if not isinstance(kind, str) or kind not in covariance.KINDS:
            raise InputError(
                f"covariance must be one of {listing(covariance.KINDS)}, not {kind!r}; "
                "clusters= gives the clustered one"
            )
        if clusters is not None and kind in ("HC2", "HC3"):
            raise InputError(f'with clusters, covariance can be "HC0" or "HC1", not {kind!r}')
        return cls(kind, clusters, weight_kind, checks.flag(firth, "firth"), checks.number(tol, "tol", 1e-30, 0.1))


def fit(X: object, y: object, request: Request, options: Options, call: str) -> GLM:
    family = families.resolve(options.family, options.link)
    if not family.has_likelihood:
        raise InputError(
            f"standard errors need a likelihood, and the {family.title} loss is not one; fit it with lam=0"
        )
    if not family.is_by_row and (request.covariance != "model" or request.clusters is not None):
        raise InputError(f"the {family.name} family has only the model's own covariance, not a robust or clustered one")
    if request.firth and not existence.allows_firth(family):
        raise InputError(
            "firth=True is for the binomial family with the logit, probit or cloglog link, and the poisson family "
            f"with the log link; not for {family.name} with the {family.link} link"
        )
    prepared = Prepared.of(X, {"y": y, "clusters": request.clusters}, options, MOST_COLUMNS, None)
    bound, given = prepared.bound, prepared.per_row

    def job(design: Design) -> GLM:
        if design.n_columns > MOST_COLUMNS:
            raise InputError(f"X has {design.n_columns:,} columns, and fit_glm's limit is {MOST_COLUMNS:,}; {_ADVICE}")
        rows = Rows.check(bound.frame if bound else prepared.matrix, design.n_rows, family, given, request.weight_kind)
        if rows.outcomes.loss.family.is_stacked and family.is_by_row:
            raise InputError("fit_glm takes one response; without a penalty, several share nothing, so fit each alone")
        rows = replace(rows, kept=bound.kept if bound else None, n_jobs=options.n_jobs, progress=options.progress)
        sample = checked_sample(design, rows.outcomes.loss, prepared.names(design), prepared.fit_intercept)
        recipe = Recipe(
            bool(sample.is_centred),
            options.weights is not None,
            rows.outcomes.total_weight,
            sample.null_loss,
            float(sample.n_used),
            has_strata=options.strata is not None,
            form=Form(n_outputs=sample.family.n_outputs),
        )
        schema = Schema.of(prepared, sample, rows.outcomes, call, (), recipe)
        if not family.is_by_row:
            return joint.fit(sample, rows, schema, request.tol)
        codes = None if given["clusters"] is None else covariance.cluster_codes(given["clusters"], sample.loss.weights)
        solution, rank = _solve(sample, rows, prepared.layout, request)
        return _result(_evaluated(sample, rows, solution, rank), solution, schema, replace(request, clusters=codes))

    glm = prepared.run(job, may_be_empty=True)
    if isinstance(given["y"], Outcomes):  # this frees the cluster, which may be closed before the result is read
        vars(glm).update(glm.__getstate__())
    return glm


def _solve(sample: Sample, rows: Rows, layout: Layout | None, request: Request) -> tuple[Solution, Rank]:
    count = int(np.count_nonzero(~sample.inert)) + sample.fit_intercept
    has_interactions = layout is not None and any(len(term.factors) > 1 for term in layout.encoding.terms)
    if count > sample.n_used * (4 if has_interactions else 1):  # empty cells make many of those aliased
        raise InputError(f"{count:,} coefficients cannot be estimated from {sample.n_used:,} distinct rows; {_ADVICE}")
    if sample.design.is_sparse and layout is not None and not request.firth:
        existence.require_mixed_levels(sample, rows.frame, layout.encoding)
    columns, firth_weight = sample.columns(np.arange(len(sample.names))), request.firth / rows.outcomes.total_weight
    try:
        return estimate(sample, columns, np.ones(len(sample.names), bool), request.tol, firth_weight=firth_weight)
    except SeparationError as error:
        levels = existence.pure_levels(sample, rows.frame, layout.encoding) if layout and rows.source else []
        raise existence.explained(error.columns, levels, sample.family) from None


def _evaluated(sample: Sample, rows: Rows, solution: Solution, rank: Rank) -> Evaluated:
    likelihood, position = solution.likelihood, solution.position
    last_step = sum(iteration.decrement for iteration in solution.history[-1:])
    blur = 1e-9 * (position.loss + abs(position.objective)) + 10 * last_step
    if solution.information is not None:
        blur += likelihood.rounding(position, solution.information)[1]
    constant = np.eye(0, len(solution.point))
    if len(inert := sample.inert.nonzero()[0]):
        constant = np.zeros((len(inert), len(solution.point)))
        constant[np.arange(len(inert)), 1 + inert] = 1
    found = Estimate(
        point=solution.point,
        centre=sample.centre,
        scale=sample.scale,
        has_intercept=sample.fit_intercept,
        kept=rank.kept,
        nulls=np.vstack([rank.nulls, constant]),
        firth_weight=likelihood.firth_weight,
        objective=position.objective,
        blur=blur,
    )
    return Evaluated(rows, sample, likelihood, position, found, Progress(False))


def _result(fit: Evaluated, solution: Solution, schema: Schema, request: Request) -> GLM:
    sample, family, found, total = fit.sample, fit.family, fit.estimate, fit.total_weight
    position = replace(fit.likelihood, firth_weight=0).at(found.point) if request.firth else fit.position
    deviance, null_deviance = 2 * total * max(position.loss, 0), 2 * total * _null_loss(fit)
    pearson = deviance
    if not family.is_least_squares:
        pearson = total * float(squared_pearson(position.slopes, position.curvatures).sum())
    df_residual = fit.rows.count - len(found.kept)
    if df_residual < 0:
        raise InputError(
            f"the weights add up to {fit.rows.count:g} repeated rows, too few for {len(found.kept):,} coefficients; "
            'use weight_kind="precision"'
        )
    dispersion = 1.0 if not family.estimates_dispersion else pearson / df_residual if df_residual else math.nan
    estimates = found.in_user_units(found.point)
    is_aliased = np.ones(len(estimates), bool)
    is_aliased[found.kept] = False
    return GLM(
        coef=estimates[1:],
        intercept=float(estimates[0]) + sample.y_shift,
        lam=0.0,
        l1_ratio=1.0,
        converged=solution.converged,
        kkt=_kkt(fit),
        deviance_ratio=1 - deviance / null_deviance if null_deviance else 0.0,
        schema=replace(
            schema, family=family, aliased=tuple(sample.names[j] for j in is_aliased[1:].nonzero()[0].tolist())
        ),
        deviance=deviance,
        null_deviance=null_deviance,
        pearson=pearson,
        dispersion=dispersion,
        n_observations=fit.rows.count,
        weight_kind=fit.rows.weight_kind,
        shape_std_error=_shape_std_error(fit, family),
        _iterations=tuple(Iteration(2 * total * loss, total * fall, step) for loss, fall, step in solution.history),
        findings=Findings.of(fit, deviance, pearson, df_residual),
        _estimate=found,
        _covariance=_covariance(fit, solution, request, dispersion, df_residual),
        _rows=fit.rows,
    )


def _null_loss(fit: Evaluated) -> float:
    sample, loss = fit.sample, fit.likelihood.loss
    null = sample.null_loss
    if loss.family is not sample.family:  # it has learnt its settings since
        intercept = loss.family.null_intercept(loss) if sample.fit_intercept else 0.0
        null = float(loss.at_level(intercept).losses[0])
    return null if math.isfinite(null) else math.nan


def _kkt(fit: Evaluated) -> float:
    sample, columns, kept = fit.sample, fit.likelihood.columns, fit.estimate.kept
    null = np.abs(columns.transposed_times(sample.null_slopes)[0, kept]).max(initial=0)
    is_measurable = 1e3 * EPSILON * sample.slope < null < math.inf
    return float(np.abs(fit.position.gradient[kept]).max() / null) if is_measurable else 0.0


def _covariance(
    fit: Evaluated, solution: Solution, request: Request, dispersion: float, df_residual: float
) -> Covariance:
    if solution.information is None:
        return Covariance(np.full((1, len(solution.point)), np.nan), "model", math.inf)
    if request.clusters is not None:
        return covariance.of_clusters(fit, request.clusters, request.covariance, df_residual)
    if request.covariance == "model":
        return covariance.of_model(fit, dispersion, df_residual)
    return covariance.of_rows(fit, request.covariance, df_residual)


def _shape_std_error(fit: Evaluated, family: Family) -> float | None:
    if not (isinstance(family, NegativeBinomial) and family.is_learnt):
        return None
    if family.shape == math.inf:
        return math.nan
    return float(np.float64(fit.total_weight * family.shape_information(fit.likelihood.loss, fit.eta)) ** -0.5)
