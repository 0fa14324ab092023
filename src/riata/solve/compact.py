"""The path of an elastic net on small, wide data, with compiled code between the batches.

Batches then cost so little that they can be short, and their working sets tight. It goes as far as all goes well and
the working set stays small. `PathFollower` does the rest.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from riata.arrays import EPSILON, Floats
from riata.kernels import active_set, compact, newton
from riata.kernels.compact import BATCH, DONE, FIRST_COEFFICIENT, FRESH, KKT, LISTED, LOSSES, SIZE, WIDTH
from riata.kernels.newton import BEND, CONVERGED, DATA, GRADIENT, HISTORY, LAMBDA, POINT, STATUS, STIFFNESS, TRIAL, Run
from riata.kernels.penalty import LASSO, LOWER, RIDGE, UNIT, UPPER
from riata.solve.batch import Batch, as_one
from riata.solve.exact import slack_of
from riata.solve.newton import row_data
from riata.solve.problem import DOUBTFUL_KKT, Problem, Subproblem

_ROOM = 424  # columns; past this, two threads and the n × n form come into their own
_MOST_LAMBDAS = 128
_WORK_FOR_TWO = 3e6  # entries of X under least squares, from which two followers outside the folds take every other λ


def compact_path(problem: Problem, start: Batch, route: Floats) -> Iterable[Batch] | None:
    """The solutions at the first of these λ, or at all. It is None if the problem is of another kind."""
    sample, penalty = problem.sample, problem.penalty
    is_compiled = sample.family.is_by_row and (sample.family.is_least_squares or sample.family.formula is not None)
    if penalty.is_blockwise or not is_compiled or np.count_nonzero(penalty.resident) != len(start.columns):
        return None
    if 2 * len(start.columns) >= _ROOM or not sample.design.is_compact:
        return None
    work = sample.design.n_rows * sample.design.n_columns * (1 if sample.family.is_least_squares else 8)
    if not problem.is_reported or work < _WORK_FOR_TWO or len(route) > _MOST_LAMBDAS:
        return _Follower(problem, start).follow(route)
    halves = sample.workers.map(lambda k: next(_Follower(problem, start).follow(route[k::2])), (0, 1))
    even, odd = (len(half.lambdas) for half in halves)
    places = np.arange(min(2 * even, 2 * odd + 1))
    return [as_one(halves, start.columns).select(places // 2 + even * (places % 2))]


class _Follower:
    def __init__(self, problem: Problem, start: Batch) -> None:
        X, scan_units, scan_drifts = problem.sample.design.sketched(problem.sample.centre, problem.sample.scale)
        sample, penalty, sub = problem.sample, problem.penalty, Subproblem(problem, start.columns)
        (n, p), width = (sample.design.n_rows, sample.design.n_columns), sub.width
        self._problem, self._X, self._start = problem, X, (sub, start)
        table = np.empty((compact.ROWS, p))
        table[LASSO], table[RIDGE], table[LOWER], table[UPPER] = (
            penalty.lasso,
            penalty.ridge,
            penalty.lower,
            penalty.upper,
        )
        table[UNIT], table[compact.CENTRE], table[compact.FACTOR] = problem.units, sample.centre, 1 / sample.scale
        table[compact.IS_RESIDENT], table[compact.SCAN_UNIT], table[compact.SCAN_DRIFT] = (
            penalty.resident,
            scan_units,
            scan_drifts,
        )
        state = self._state = compact.Compact(
            table,
            penalty.entry_rates,
            np.zeros(compact.COUNTS, np.intp),
            np.zeros((3, p), np.int32),
            np.empty((2, _ROOM), np.intp),
            np.empty((_ROOM, n)),
            np.empty((_ROOM, sub.terms.shape[1])),
            row_data(sample.loss, HISTORY + 2 * BATCH),
            np.empty((newton.VECTORS, HISTORY, _ROOM)),
            np.zeros((HISTORY, newton.ENTRIES)),
            np.empty((3 * _ROOM, _MOST_LAMBDAS + 1)),
        )
        state.counts[WIDTH], state.counts[LISTED] = width, FIRST_COEFFICIENT + 1
        state.columns[:width], state.terms[:width] = sub.columns.all_rows().transposed(), sub.terms
        state.members[0, 1:width], state.slots[0, sub.index] = sub.index, np.arange(1, width)
        self._quadratic = active_set.unbounded(_ROOM, sample.workers.stop)._replace(terms=state.terms)
        self._work, self._slots = np.empty((48, _ROOM + n)), np.arange(_ROOM)
        self._slack = slack_of(problem, penalty.lasso)

    def follow(self, route: Floats) -> Iterator[Batch]:
        state, X, (sub, start), sample = self._state, self._X, self._start, self._problem.sample
        run, first = self._run(route[:0]), HISTORY - 1
        found = sample.loss.at(start.points @ state.columns[: sub.width])
        state.data[DATA : DATA + HISTORY], state.data[5] = found.slopes, found.curvatures
        run.ledger[:, LAMBDA], run.ledger[:, newton.LOSS] = start.lambdas, found.losses
        run.vectors[POINT], run.vectors[GRADIENT] = start.points, found.slopes @ state.columns[: sub.width].T
        while True:
            sample.workers.checkpoint()
            # The step that showed a point to be good enough leads to a better one, whose `kkt` a fold does not need.
            kind = POINT if self._problem.is_reported or sample.family.is_least_squares else TRIAL
            failed = compact.review(state, X, run, first, run.vectors[kind])
            if state.counts[DONE] > _MOST_LAMBDAS - BATCH:
                yield (batch := self._gathered(route))
                if len(route := route[len(batch.lambdas) :]) and state.counts[DONE]:
                    return
            rest = route[state.counts[DONE] :]
            if not len(rest) or not compact.plan(state, X, run, first, failed, rest):
                break
            run, is_first, first = self._run(rest[: state.counts[SIZE]]), first < HISTORY, HISTORY
            if not (self._least_squares(run, is_first) if sample.family.is_least_squares else self._newton(run)):
                break
        yield self._gathered(route)

    def _run(self, lambdas: Floats) -> Run:
        state, width = self._state, self._state.counts[WIDTH]
        vectors = np.empty((newton.VECTORS, HISTORY + len(lambdas), width))
        ledger = np.zeros((HISTORY + len(lambdas), newton.ENTRIES))
        vectors[:, :HISTORY], ledger[:HISTORY], ledger[HISTORY:, LAMBDA] = (
            state.history[..., :width],
            state.ledger,
            lambdas,
        )
        return Run(vectors, ledger, state.terms, self._problem.rules)

    def _least_squares(self, run: Run, is_first: bool) -> bool:
        state, quadratic, width = self._state, self._quadratic, run.vectors.shape[2]
        slots = self._slots[:width] if is_first else state.members[1, : state.counts[FRESH]]
        compact.weigh(state.columns[:width], state.data[2], slots, self._work, quadratic.hessian)
        quadratic.vectors[active_set.SIGN][slots] = 0  # takes them out of the factor
        lambdas, noise = run.ledger[:, LAMBDA].copy(), 4 * EPSILON * run.rules.slope
        is_solved = active_set.follow(quadratic, lambdas, noise, self._slack, run.vectors[POINT], run.vectors[GRADIENT])
        compact.square_errors(state, run)
        return is_solved

    def _newton(self, run: Run) -> bool:
        state, quadratic, formula = self._state, self._quadratic, self._problem.sample.family.formula
        columns, row = state.columns[: run.vectors.shape[2]], HISTORY
        assert formula is not None
        while row < len(run.ledger):
            self._problem.sample.workers.checkpoint()
            compact.weigh(columns, state.data[5], self._slots[: len(columns)], self._work, quadratic.hessian)
            run.ledger[:, STIFFNESS], run.ledger[:, BEND], quadratic.order[-1] = 1, 0, 0
            row = newton.advance(run, quadratic, row, row - 1, 0.0, columns, formula, state.data)
        return run.ledger[HISTORY:, STATUS].max() == CONVERGED

    def _gathered(self, route: Floats) -> Batch:
        """The answers so far, up to any whose `kkt` calls for a closer look. Only those are left in `DONE`."""
        state = self._state
        columns, answers = (state.slots[1] > 0).nonzero()[0], state.answers[:, : state.counts[DONE]]
        count = int(np.append(answers[KKT] <= DOUBTFUL_KKT, False).argmin())
        points = answers[np.append(FIRST_COEFFICIENT, state.slots[1, columns]), :count].T.copy()
        state.counts[DONE], state.counts[LISTED], state.slots[1, columns] = (
            state.counts[DONE] - count,
            FIRST_COEFFICIENT + 1,
            0,
        )
        return Batch(
            route[:count],
            columns,
            points,
            answers[LOSSES, :count].copy(),
            answers[KKT, :count].copy(),
            np.ones(count, bool),
        )
