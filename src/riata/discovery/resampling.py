"""Stability selection (Meinshausen and Bühlmann), on Shah and Samworth's complementary halves or on bootstraps."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from riata import fitting
from riata.arrays import Flags, Floats, Indices
from riata.discovery.finding import repeated_count
from riata.discovery.halves import bootstrap, halves
from riata.discovery.stability import Stability
from riata.errors import InputError, SeparationError
from riata.inference.rows import Rows
from riata.inputs import Inputs
from riata.progress import Progress
from riata.scrutiny.clusters import clusters_around
from riata.selection import most_at_once
from riata.solve import Problem, Sample, opening_of, solve_one

_LOWEST, _USUAL, _HIGHEST = 0.6, 0.75, 0.9  # thresholds
_ENOUGH_COLUMNS = 10
_GRID = 0.93 ** np.arange(1, 190)  # shares of λ_max
_LEAST_ROWS = 8


class Resampling(NamedTuple):
    is_bootstrap: bool
    resamples: int
    l1_ratio: float
    false_selections: float
    threshold: float | None
    max_columns: int | None
    lam: float | None
    correlation: float


def select_stably(inputs: Inputs, rows: Rows, plan: Resampling, progress: Progress) -> Stability:
    sample, rng = inputs.sample(None), np.random.default_rng(inputs.options.seed)
    free = inputs.factors == 0
    candidates = ~free & (inputs.factors < np.inf) & ~sample.plain.inert
    if rows.count < _LEAST_ROWS:
        raise InputError(f"stability needs at least {_LEAST_ROWS} rows, not {rows.count:g}")
    if not (count := int(candidates.sum())):
        raise InputError("there is nothing to select: every column is constant, excluded or unpenalised")
    # Among so many columns, a row that is in both halves would make its noise look stable.
    repeats = None if count >= sample.n_used else rows.repeats
    most = min(plan.max_columns or 0, count) or _columns_allowed(plan, count, (rows.count / 2 - free.sum()) / 2)
    progress.expect(plan.resamples)

    def entries(uses: Floats) -> tuple[Indices | None, bool]:
        try:
            part, own = inputs.part(uses).posed(100)
            return _in_order_of_entry(part.problem(own, plan.l1_ratio), candidates, most, plan.lam)
        except (InputError, SeparationError):
            return None, True
        finally:
            progress.advance(1)

    def run(rng: np.random.Generator) -> list[tuple[Indices | None, bool]]:
        loss = inputs.loss
        parts = [bootstrap(loss, repeats, rng)] if plan.is_bootstrap else halves(loss, repeats, rng)
        return list(map(entries, parts))

    rngs = rng.spawn(plan.resamples if plan.is_bootstrap else plan.resamples // 2)
    tasks = [partial(run, each) for each in rngs]
    found = [each for pair in inputs.design.together(tasks, most_at_once(inputs, reads_rows=True)) for each in pair]
    if not (orders := [order for order, _ in found if order is not None]):
        raise InputError("no resample could be fitted; a class may be too rare, or unpenalised columns may separate it")
    entered = np.full((plan.resamples, max(map(len, orders))), -1)
    for row, order in zip(entered, orders, strict=False):
        row[: len(order)] = order
    frequency = np.bincount(entered[entered >= 0], minlength=len(free)) / plan.resamples
    # Under a fixed λ the bound rests on the mean size of a selection, and otherwise on its limit.
    scale = (most if plan.lam is None else float(frequency.sum())) ** 2 / count
    threshold = plan.threshold or max((1 + scale / plan.false_selections) / 2, _LOWEST)
    if plan.is_bootstrap:
        threshold, scale = plan.threshold or _USUAL, math.nan
    elif threshold > 1 or (
        plan.lam is None and not plan.max_columns and scale / (2 * threshold - 1) > 1.000001 * plan.false_selections
    ):
        raise InputError(
            f"the fits select too many of the {count:,} columns for any threshold to keep false selections under "
            f"{plan.false_selections:g}; raise false_selections, or select fewer"
        )
    centred = sample.plain if sample.is_centred else Sample(sample.design, sample.loss, sample.names, True)
    clusters = [each[candidates[each]] for each in clusters_around(centred, frequency, plan.correlation)]
    return Stability(
        fitting.schema_of(inputs, sample, entered[0, :0], 1.0),
        all(converged for _, converged in found),
        None if repeats is None else repeated_count(rows),
        frequency=np.where(free, 1.0, frequency),
        threshold=threshold,
        bound=scale / (2 * threshold - 1),
        n_failed=plan.resamples - len(orders),
        _entered=entered,
        _clusters=tuple(each for each in clusters if len(each) > 1),
        _free=free,
    )


def _columns_allowed(plan: Resampling, count: int, most: float) -> int:
    """As many as the bound allows. A threshold near 1 is hard to reach, so it is used only to afford a few."""

    def allowed(threshold: float) -> int:
        return math.floor(math.sqrt(plan.false_selections * (2 * threshold - 1) * count) + 1e-9)

    wanted = (
        allowed(plan.threshold) if plan.threshold else max(allowed(_USUAL), min(allowed(_HIGHEST), _ENOUGH_COLUMNS))
    )
    return max(min(wanted, int(most), count), 1)


def _in_order_of_entry(problem: Problem, candidates: Flags, most: int, lam: float | None) -> tuple[Indices, bool]:
    """The first `most` columns to enter the path; or, at a given λ, its columns. Also whether the fits converged."""
    problem, lanes = replace(problem, is_reported=False), problem.sample.family.n_outputs
    order, converged = dict[int, None](), True
    for batch in opening_of(problem, _GRID, most) if lam is None else [solve_one(problem, lam)[1]]:
        columns = batch.columns // lanes
        sizes = np.abs(batch.points[:, 1:]) * np.append(candidates, False)[columns]
        firsts = (sizes > 0).argmax(axis=0)
        # Of those that enter within one step, the largest has most likely come first.
        sizes = sizes[firsts, np.arange(len(columns))]
        places = np.lexsort([-sizes, firsts])
        order.update(dict.fromkeys(columns[places[sizes[places] > 0]].tolist()))
        if not batch.converged.all() and problem.may_end:
            break
        converged &= bool(batch.converged.all())
        if len(order) >= most:
            break
    return np.array(list(order)[: most if lam is None else None], np.intp), converged
