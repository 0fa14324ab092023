"""Selects on one half of the rows, and tests on the other."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from riata import fitting
from riata.arrays import Floats, Indices
from riata.discovery.evidence import SampleSplit
from riata.discovery.finding import repeated_count
from riata.discovery.halves import halves
from riata.discovery.noise_level import at_noise_level
from riata.discovery.wald import Wald, expected_loss, wald
from riata.errors import InputError, SeparationError
from riata.inference.rows import Rows
from riata.inputs import Inputs
from riata.progress import Progress
from riata.scrutiny.clusters import correlations
from riata.selection import most_at_once
from riata.solve import TOL, Problem, estimate, solve_one

_LASSO_SHARE = 0.6
_NEIGHBOURS, _LEAST_CORRELATION = 4, 0.6
_ROWS_PER_COLUMN = 2
_EVENTS_PER_COLUMN = 4
_LEAST_ROWS = 8


def split(inputs: Inputs, rows: Rows, count: int, lam: float | None, progress: Progress) -> SampleSplit:
    sample, free = inputs.sample(None), np.flatnonzero(inputs.factors == 0)
    if (spare := rows.count - 2 * len(free)) < _LEAST_ROWS:
        raise InputError(f"splitting needs at least {_LEAST_ROWS + 2 * len(free)} rows here, not {rows.count:g}")
    most = spare / 2 / _ROWS_PER_COLUMN
    if inputs.outcomes.classes is not None:  # more columns would often separate the classes
        share = float(inputs.loss.weights @ inputs.loss.y)
        events = min(share, 1 - share) * (
            inputs.outcomes.total_weight if inputs.outcomes.trials is not None else rows.count
        )
        most = min(most, max(events / 2 / _EVENTS_PER_COLUMN - len(free), 1))
    progress.expect(count)

    def run(rng: np.random.Generator) -> tuple[Indices, Wald | None, bool]:
        first, second = halves(inputs.loss, rows.repeats, rng)
        selected: Indices = free
        found, converged = None, True
        try:
            selected, converged = _select(inputs, rows, first, lam, most)
            found = _test(inputs, rows, second, selected := np.union1d(selected, free))
        except (InputError, SeparationError):
            pass
        progress.advance(1)
        return selected, found, converged

    rngs = np.random.default_rng(inputs.options.seed).spawn(count)
    outcomes = inputs.design.together([partial(run, each) for each in rngs], most_at_once(inputs, reads_rows=True))
    index = np.unique(np.concatenate([selected for selected, _, _ in outcomes]))
    (estimates, errors), dfs = np.full((2, count, len(index)), np.nan), np.full(count, np.nan)
    was_selected = np.array([np.isin(index, selected) for selected, _, _ in outcomes])
    for k, (_, found, _) in enumerate(outcomes):
        if found is not None:
            places = np.searchsorted(index, found.columns)
            estimates[k, places], errors[k, places], dfs[k] = found.estimates, found.errors, found.df
    schema, converged = fitting.schema_of(inputs, sample, free[:0], 1.0), all(each[2] for each in outcomes)
    return SampleSplit(
        schema, converged, repeated_count(rows), inputs.factors < np.inf, index, was_selected, estimates, errors, dfs
    )


def _half(inputs: Inputs, rows: Rows, uses: Floats) -> tuple[Inputs, Rows]:
    half = inputs.part(uses)
    return half, Rows(None, half.outcomes, None if rows.repeats is None else (rows.repeats * uses).round())


def _select(inputs: Inputs, rows: Rows, uses: Floats, lam: float | None, most: float) -> tuple[Indices, bool]:
    half, rows = _half(inputs, rows, uses)
    problem = half.problem(half.posed(100)[1], 1.0)
    batch = (
        at_noise_level(problem, rows.count, max(_LASSO_SHARE * most, 1))[1]
        if lam is None
        else solve_one(problem, lam)[1]
    )
    sizes = np.abs(batch.points[0, 1:]) * problem.penalty.selectable[batch.columns]
    selected = batch.columns[np.argsort(-sizes)[: np.count_nonzero(sizes)]]
    return _with_neighbours(problem, selected, int(most)), bool(batch.converged[0])


def _with_neighbours(problem: Problem, selected: Indices, most: int) -> Indices:
    """The lasso may take a column for a correlated one. Tested alone, it would be credited with that one's effect."""
    if not 0 < len(selected) < most:
        return selected
    sizes = np.abs(correlations(problem.sample, selected, np.arange(len(problem.units)))) * problem.penalty.selectable
    sizes[np.arange(len(selected)), selected] = 0
    nearest = []
    for _ in range(_NEIGHBOURS):
        best = sizes.argmax(axis=1)
        nearest.append(best[sizes[np.arange(len(selected)), best] >= _LEAST_CORRELATION])
        sizes[np.arange(len(selected)), best] = 0
    return np.array(list(dict.fromkeys(np.concatenate([selected, *nearest]).tolist()))[:most])


def _test(inputs: Inputs, rows: Rows, uses: Floats, selected: Indices) -> Wald | None:
    """In the user's units."""
    half, rows = _half(inputs, rows, uses)
    sample = half.sample(None)
    if len(selected) + sample.fit_intercept >= min(rows.count, sample.n_used + (not sample.family.is_least_squares)):
        return None
    solution, rank = estimate(sample, sample.columns(selected), np.ones(len(selected), bool), TOL)
    likelihood = replace(solution.likelihood, loss=expected_loss(sample))
    if not solution.converged or (information := likelihood.inform(likelihood.at(solution.point))) is None:
        return None
    found = wald(likelihood, solution.point, information, rank, rows, is_wary=True)
    scale = sample.scale[found.columns]
    return found._replace(estimates=found.estimates / scale, errors=found.errors / scale)
