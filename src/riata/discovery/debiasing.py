"""The debiased lasso (Zhang and Zhang; van de Geer and others), with Bellec and Zhang's degrees of freedom."""

from __future__ import annotations

import contextlib
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riata import fitting
from riata.arrays import Flags, Floats, Indices, spans
from riata.discovery.evidence import Debiased
from riata.discovery.finding import repeated_count
from riata.discovery.nodewise import Span, Whitened, nodewise
from riata.discovery.noise_level import at_noise_level, noise_of
from riata.discovery.wald import Wald, expected_loss, may_be_overdispersed, squared_scores, wald
from riata.errors import InputError, SeparationError
from riata.inference.rows import Rows
from riata.inputs import Inputs
from riata.progress import Progress
from riata.solve import TOL, Basis, Batch, Likelihood, Problem, Sample, estimate, find_rank, solve_one

_ROWS_PER_COLUMN = 2  # from which a regression on all other columns needs no penalty
_ROWS_FOR_LIKELIHOOD = 30  # for each column, from which maximum likelihood has little bias
_MOST_UNPENALISED = 5000
_LEAST_DF = 3
_LEAK = 1.65  # standard errors between two estimates, which chance reaches one time in twenty
_EASINGS, _EASED = 2, 0.1
_STRONG = 0.5  # the least ratio of a coefficient to its shrinkage


class _Pilot(NamedTuple):
    problem: Problem
    coefs: Floats
    intercept: float
    converged: bool


def debias(inputs: Inputs, chosen: Indices, lam: float | None, rows: Rows, progress: Progress) -> Debiased:
    (inputs, sample), n_rows = inputs.posed(100), float(rows.count)
    problem = inputs.problem(sample, 1.0)
    if (spare := n_rows - problem.penalty.unpenalised.sum() - sample.fit_intercept) < 2 * _LEAST_DF:
        raise InputError(
            f"debias needs at least {2 * _LEAST_DF} more rows than unpenalised coefficients, not {spare:g}"
        )
    problem, batch = at_noise_level(problem, n_rows, spare / 2) if lam is None else solve_one(problem, lam)[:2]
    pilot = _eased(problem, batch)
    coefs = pilot.coefs
    index = np.flatnonzero((inputs.factors < np.inf) & ~sample.inert)
    is_tall = len(index) <= min(n_rows / _ROWS_PER_COLUMN, sample.n_used - 2, _MOST_UNPENALISED)
    if is_tall:
        found, converged = _without_penalty(sample, pilot, index, rows), True
    else:
        free = inputs.factors == 0
        found, converged = _by_nodes(sample, pilot, np.intersect1d(chosen, index), free, rows, progress)
    estimates, errors = np.full((2, len(coefs)), np.nan)
    estimates[found.columns], errors[found.columns] = (
        np.array([found.estimates, found.errors]) / sample.scale[found.columns]
    )
    tested = np.isin(np.arange(len(coefs)), chosen) & (inputs.factors < np.inf)
    estimates[~tested] = errors[~tested] = np.nan
    lasso = fitting.model_of(inputs, 1.0, problem, batch, chosen[:0])
    converged &= lasso.converged and pilot.converged
    harmless = 1.1 + 4 * math.sqrt(2 / n_rows)  # a dispersion that hardly matters, or that chance could give
    return Debiased(
        lasso.schema,
        converged,
        repeated_count(rows),
        tested,
        estimates,
        errors,
        found.df,
        found.dispersion,
        lasso,
        not is_tall,
        math.isinf(found.df) and may_be_overdispersed(rows) and found.dispersion > harmless,
    )


def _eased(problem: Problem, batch: Batch) -> _Pilot:
    """The lasso again, with less penalty on its strong columns.

    The correction is linear. From a logistic fit that is much shrunk, it would go only part of the way.
    """
    sample, penalty, lam = problem.sample, problem.penalty, float(batch.lambdas[0])
    for _ in range(0 if sample.family.has_constant_curvature else _EASINGS):
        pulls, lasso = np.abs(batch.points[0, 1:]) * sample.curvature, penalty.lasso.copy()
        lasso[batch.columns[pulls > _STRONG * lam * lasso[batch.columns]]] *= _EASED
        batch = solve_one(replace(problem, penalty=replace(penalty, lasso=lasso)), lam)[1]
    coefs = np.zeros(len(problem.units))
    coefs[batch.columns] = batch.points[0, 1:]
    return _Pilot(problem, coefs, batch.points[0, 0], bool(batch.converged[0]))


def _without_penalty(sample: Sample, pilot: _Pilot, index: Indices, rows: Rows) -> Wald:
    """A Newton step from the lasso, which for least squares is the ordinary fit. With many rows, all steps."""
    columns = sample.columns(index)
    rank = find_rank(sample, columns, np.arange(not sample.fit_intercept, columns.width))
    likelihood = Likelihood(columns, expected_loss(sample), Basis.of(rank.kept, columns.width))
    start, is_long = np.append(pilot.intercept, pilot.coefs[index]), rows.count >= _ROWS_FOR_LIKELIHOOD * len(index)
    if is_long and not sample.family.is_least_squares:
        with contextlib.suppress(SeparationError):
            solution = estimate(sample, columns, np.ones(len(index), bool), TOL)[0]
            start = solution.point if solution.converged else start
    position = likelihood.at(start)
    if (information := likelihood.inform(position)) is None:
        raise InputError("the lasso fits some rows so closely that its information is singular; give a larger lam")
    point = position.point - information.regress(columns, position.slopes)
    return wald(likelihood, point, information, rank, rows, is_wary=not is_long)


def _by_nodes(
    sample: Sample, pilot: _Pilot, chosen: Indices, free: Flags, rows: Rows, progress: Progress
) -> tuple[Wald, bool]:
    free, n_rows, total = free & ~sample.inert, float(rows.count), rows.outcomes.total_weight
    selected, loss = np.flatnonzero((pilot.coefs != 0) | free), expected_loss(sample)
    at = loss.at(sample.columns(selected).times(np.append(pilot.intercept, pilot.coefs[selected])[None]))
    space = Whitened(sample, at.curvatures)
    model, residuals = Span(space, selected), -at.slopes[0, space.used] / space.roots
    if (df := n_rows - model.rank) < _LEAST_DF:
        raise InputError(
            f"the lasso has {model.rank:,} coefficients, which leaves no rows to judge the noise; raise lam"
        )
    # The residuals also hold the lasso's own errors, so their size is taken from the data for every family.
    dispersion = total * float(noise_of(at.slopes[0], loss.weights)) ** 2 / float(at.curvatures.sum()) / df
    dispersion = dispersion if sample.family.estimates_dispersion else max(dispersion, 1.0)
    # A test that rests on a few rows, or on those that vary most, needs their own residuals.
    squares = squared_scores(residuals, model.leverages, None if rows.repeats is None else rows.repeats[space.used])
    regressions = nodewise(space, free, pilot.problem.penalty.selectable)
    estimates, errors = np.full((2, len(chosen)), np.nan)
    progress.expect(len(chosen))

    def run(span: slice) -> bool:
        index = chosen[span]
        (both, converged), values = regressions.residuals(index), space.columns(index)[1:]
        found = []
        for scores in both:
            # The other selected columns would take up part of any change in this one, which the step must allow for.
            rests = model.removed(scores, index)
            slopes = np.vecdot(rests, values)
            variances = np.maximum(dispersion / total * np.vecdot(rests, rests), rests**2 @ squares)
            found.append([pilot.coefs[index] + scores @ residuals / slopes, np.sqrt(variances) / np.abs(slopes)])
        (usual, error), (strict, wider) = found
        # The penalty leaves a share of each neighbour in a score, so their effects can pass for this column's.
        leaks = np.sign(usual) * (usual - strict) > _LEAK * np.sqrt(np.abs(wider**2 - error**2))
        estimates[span], errors[span] = np.where(leaks & (np.abs(strict) / wider < np.abs(usual) / error), *found[::-1])
        progress.advance(len(index))
        return converged

    converged = all(sample.workers.map(run, spans(len(chosen), regressions.targets_at_once) if len(chosen) else []))
    known = np.isfinite(estimates + errors)
    return Wald(chosen[known], estimates[known], errors[known], df, dispersion), converged
