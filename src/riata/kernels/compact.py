"""All that a path does between two batches, for a wide matrix so small that Python would take most of the time."""

from typing import NamedTuple

import numpy as np

from riata.arrays import Array, Floats, Indices
from riata.kernels import blas
from riata.kernels.blas import PLAIN, TRANSPOSED
from riata.kernels.dense import pack_residuals, packed_products
from riata.kernels.jit import inlined, kernel
from riata.kernels.newton import DATA, GRADIENT, HISTORY, LAMBDA, LOSS, POINT, Run, gradient_noise
from riata.kernels.penalty import LASSO, UNIT, pull
from riata.kernels.screening import entry_bounds, forecast, forecast_shares
from riata.kernels.simd import TILE_RESIDUALS

BATCH = 2 * TILE_RESIDUALS
# Rows of `Compact.table`: the penalty's terms, then these.
CENTRE, FACTOR, IS_RESIDENT, SCAN_UNIT, SCAN_DRIFT, VALUE_UNIT, VALUE_ERROR, BOUND, ROWS = range(UNIT + 1, UNIT + 10)
# Entries of `Compact.counts`.
WIDTH, FRESH, LISTED, DONE, SIZE, COUNTS = range(6)
LOSSES, KKT, FIRST_COEFFICIENT = range(3)  # rows of `Compact.answers`; the intercept's comes first

_LONGEST_BATCH = 1.2  # in log λ
_LEAST_RANK = 0.6
_VIOLATED = -1.0  # in place of a bound


class Sketched(NamedTuple):
    """X, its 16-bit copy, and the arrays of a scan."""

    entries: Floats
    row_step: int
    column_step: int
    tiles: Array
    length: float
    slack: float
    packed: Array
    shares: Array
    values: Array
    levels: Array
    extremes: Array


class Compact(NamedTuple):
    table: Floats  # row × column of X
    rates: Floats
    counts: Indices
    slots: Indices  # of each column of X, or 0; then its row of `answers`, or 0; then scratch
    members: Indices  # the column in each slot; then the slots that have just been filled
    columns: Floats  # slot × row, standardised
    terms: Floats
    data: Floats  # as `newton.advance` has it
    history: Floats  # kind × row × slot
    ledger: Floats  # that of the history
    answers: Floats  # row × λ


@inlined
def _standardised(X: Sketched, table: Floats, j: int, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = (X.entries[np.uint64(j * X.column_step + i * X.row_step)] - table[CENTRE, j]) * table[FACTOR, j]


@kernel
def square_errors(state: Compact, run: Run) -> None:
    """Fills in the slopes, losses and gradients of least squares, from the rows."""
    (_, rows, width), data, n = run.vectors.shape, state.data, state.data.shape[1]
    blas.gemm((PLAIN, PLAIN, n, rows, width, 1.0, state.columns, n, run.vectors[POINT], width, 0.0, data[DATA], n))
    for k in range(rows):
        slopes, total = data[DATA + k], 0.0
        for i in range(n):
            error = slopes[i] + data[3, i] - data[0, i]
            slopes[i] = data[2, i] * error
            total += slopes[i] * error
        run.ledger[k, LOSS] = total / 2
    gradients = run.vectors[GRADIENT]
    blas.gemm((TRANSPOSED, PLAIN, width, rows, n, 1.0, state.columns, n, data[DATA], n, 0.0, gradients, width))


@kernel
def review(state: Compact, X: Sketched, run: Run, first: int, answers: Floats) -> int:
    """Checks the rows of `run` from `first` against all columns. Returns the first that fails, or their number.

    It records the `answers` of those before it, and makes the last two the history.
    """
    table, counts, slots, data, vectors, ledger = (
        state.table,
        state.counts,
        state.slots,
        state.data,
        run.vectors,
        run.ledger,
    )
    (_, rows, width), n, kkt = vectors.shape, data.shape[1], state.answers[KKT, counts[DONE] :]
    scaled, groups = data[DATA + HISTORY + BATCH :], (rows - first - 1) // TILE_RESIDUALS + 1
    for k in range(first, rows):
        lam, worst = ledger[k, LAMBDA], 0.0
        for i in range(n):
            scaled[k - first, i] = data[DATA + k, i] / lam
        for s in range(width):
            violation = pull(state.terms, s, lam, vectors[POINT, k, s], vectors[GRADIENT, k, s])
            worst = max(worst, abs(violation) * state.terms[s, UNIT])
        kkt[k - first] = worst / lam
    longest, drift = pack_residuals(scaled[: rows - first], X.length, X.packed, X.shares)
    packed_products(X.tiles, np.intp(0), len(X.tiles), X.packed[:groups], X.shares, X.values)
    unit, error, bounds, failed = table[VALUE_UNIT], table[VALUE_ERROR], table[BOUND], rows
    units, drifts = table[SCAN_UNIT], table[SCAN_DRIFT]
    for j in range(len(unit)):
        unit[j], error[j] = units[j] * longest, units[j] * (X.slack * longest) + drifts[j] * drift
    entry_bounds(X.values[: rows - first], unit, error, state.rates, X.extremes, bounds)
    for j in range(len(bounds) if first == HISTORY else 0):
        if bounds[j] > 1 and slots[0, j] == 0:
            _standardised(X, table, j, data[4])
            for k in range(first, failed):
                gradient = blas.dot((n, data[4], 1, data[DATA + k], 1))
                excess = max(gradient * state.rates[0, j], gradient * state.rates[1, j]) - ledger[k, LAMBDA]
                if excess * table[LASSO, j] > 4 * gradient_noise(run.rules, vectors[POINT, k]):
                    failed, bounds[j] = k, _VIOLATED
                    break
                kkt[k - first] = max(kkt[k - first], excess * table[LASSO, j] * table[UNIT, j] / ledger[k, LAMBDA])
    for k in range(HISTORY, failed):
        done = counts[DONE]
        counts[DONE], state.answers[LOSSES, done] = done + 1, ledger[k, LOSS]
        state.answers[FIRST_COEFFICIENT, done] = answers[k, 0]
        for s in range(1, width):
            if answers[k, s] != 0 or table[IS_RESIDENT, state.members[0, s]]:
                if slots[1, state.members[0, s]] == 0:
                    slots[1, state.members[0, s]], counts[LISTED] = counts[LISTED], counts[LISTED] + 1
                    state.answers[counts[LISTED] - 1] = 0
                state.answers[slots[1, state.members[0, s]], done] = answers[k, s]
    # The first rejected solution lacks only a few columns, so it is the best start.
    for k in range(HISTORY):
        source = min(failed + 1, rows) - HISTORY + k
        blas.copy((n, data[DATA + source], 1, data[DATA + k], 1))
        state.ledger[k, LAMBDA], state.ledger[k, LOSS] = ledger[source, LAMBDA], ledger[source, LOSS]
        for kind in range(len(vectors)):
            blas.copy((width, vectors[kind % 2, source], 1, state.history[kind, k], 1))
    return failed


@kernel
def plan(state: Compact, X: Sketched, run: Run, first: int, failed: int, route: Floats) -> bool:
    """Chooses how many of `route` come next, and admits their likeliest columns. Says whether there was room."""
    table, counts, slots, members, history = state.table, state.counts, state.slots, state.members, state.history
    width, last, start, p = counts[WIDTH], len(run.ledger) - 1, state.ledger[HISTORY - 1, LAMBDA], table.shape[1]
    earlier, levels, ranks, listed, size, kept = max(last - 1, first), X.levels[0], X.levels[1], slots[2], 1, 0
    while size < min(BATCH, len(route)) and route[size] >= start * np.exp(-_LONGEST_BATCH):
        size += 1
    bounds = table[BOUND]
    current, latest, before = X.values[min(failed, last) - first], X.values[last - first], X.values[earlier - first]
    while True:
        shares = forecast_shares(run.ledger[last, LAMBDA], run.ledger[earlier, LAMBDA], route[size - 1])
        forecast(current, latest, before, shares, table[VALUE_UNIT], state.rates, X.levels)
        kept = rising = 0
        for s in range(1, width):
            # After a batch that gained nothing, no column leaves, so the set grows until it suffices.
            j = members[0, s]
            if history[POINT, 0, s] or history[POINT, 1, s] or table[IS_RESIDENT, j] or failed == HISTORY == first:
                levels[j], ranks[j], kept = 0, -1, kept + 1
        for j in range(p):
            rising += levels[j] > np.float32(1)
            ranks[j] = np.float32(3) if bounds[j] == _VIOLATED else min(ranks[j], np.float32(2))
        if size <= TILE_RESIDUALS or rising < 30 + kept // 2:
            break
        size = TILE_RESIDUALS
    wanted, count = int(min(1.2 * rising, 60 + kept) + 0.35 * kept * np.log(start / route[size - 1]) + 16), 0
    low, high = _LEAST_RANK, 4.0
    for j in range(p):
        listed[count], count = j, count + (ranks[j] > low)
    for _ in range(12 if count > wanted else 0):
        above = 0
        for i in range(count):
            above += ranks[listed[i]] > (low + high) / 2
        low, high = ((low + high) / 2, high) if above >= wanted else (low, (low + high) / 2)
    vacant, fresh, n = 1, 0, state.data.shape[1]
    for i in range(count):
        j = listed[i]
        if ranks[j] > low and slots[0, j] == 0 and (ranks[j] > high or fresh < wanted):
            while vacant < width and not 0 <= ranks[members[0, vacant]] <= low:
                vacant += 1
            if vacant == len(state.columns):
                return False
            if vacant < width:
                slots[0, members[0, vacant]] = 0
            slots[0, j], members[0, vacant], members[1, fresh] = vacant, j, vacant
            _standardised(X, table, j, state.columns[vacant])
            for kind in range(UNIT + 1):
                state.terms[vacant, kind] = table[kind, j]
            for k in range(HISTORY):
                gradient = blas.dot((n, state.columns[vacant], 1, state.data[DATA + k], 1))
                for kind in range(len(history)):
                    history[kind, k, vacant] = gradient if kind % 2 == GRADIENT else 0.0
            vacant, fresh, width = vacant + 1, fresh + 1, max(width, vacant + 1)
    counts[WIDTH], counts[FRESH], counts[SIZE] = width, fresh, size
    return (fresh > 0 or not failed == HISTORY == first) and counts[LISTED] + width <= len(state.answers)


@kernel
def weigh(columns: Floats, weights: Floats, slots: Indices, work: Floats, hessian: Floats) -> None:
    """Writes the weighted products of `columns` into the rows and columns `slots` of `hessian`."""
    (width, n), room = columns.shape, len(hessian)
    for start in range(0, len(slots), len(work)):
        chosen = slots[start : start + len(work)]
        for k in range(len(chosen)):
            source, target = columns[chosen[k]], work[k, room:]
            for i in range(n):
                target[i] = source[i] * weights[i]
        used = start + len(chosen) if len(slots) == width else width  # the rest follows by symmetry
        blas.gemm(
            (TRANSPOSED, PLAIN, used, len(chosen), n, 1.0, columns, n, work[0, room:], n + room, 0.0, work, n + room)
        )
        for k in range(len(chosen)):
            for j in range(used):
                hessian[chosen[k], j] = hessian[j, chosen[k]] = work[k, j]
