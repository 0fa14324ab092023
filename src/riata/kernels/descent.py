"""Coordinate descent with soft-thresholding on sparse columns, for eight λ at once.

It finds a step from a point whose exact gradient is known, so single precision rounds only the step. A coefficient's
step is held as the change that it makes in its own gradient, which keeps it in range under any penalty. The intercept
is minimised out of the quadratic. That centres every column without touching its zeros.
"""

from typing import NamedTuple

import numpy as np

from riata.arrays import Array, Floats, Indices
from riata.kernels.jit import helper, kernel
from riata.kernels.lanes import any_positive, filled, least, like, load, most, store
from riata.kernels.penalty import LASSO, LOWER, RIDGE, UNIT, UPPER
from riata.kernels.simd import LANES
from riata.kernels.sparse import Compressed, dot

# Rows of a column's state.
IF_POSITIVE, IF_NEGATIVE, TO_ZERO, TO_LOWER, TO_UPPER, SUM, SHARE, INVERSE, REACH, RIDGE_REACH, STEP, BEFORE = range(12)
STATES = 12
# Rows of `Sweeps.lanes`.
LAMBDA, INVERSE_TOTAL, GOAL, LARGEST_VIOLATION, GAP, WORST, DECREASE, TURN, MOMENTUM, STREAK = range(10)
FIRST_GAP, LEAST_DECREASE, IS_DONE, IS_MET, ROWS = range(10, 15)

_HUGE = 1e30
_PLAIN_SWEEPS = 6
_RUN = np.uint64(1024)  # terms that single precision adds up well


class Sweeps(NamedTuple):
    """The last axis of each table is the lanes. Gradients and curvatures are shares of their typical sizes."""

    columns: Compressed  # standardised but for their centres, in the order of the sweep
    slots: Indices  # each one's row of `terms`
    centres: Floats
    terms: Floats
    slope: float
    curvature: float
    pushes: Array  # each entry times its row's curvature, or none if that differs between the lanes
    state: Array  # column × kind
    diagonal: Floats  # with the ridge part
    changes: Array  # of each row's slope; without `pushes`, its curvature follows in the same cache line
    earlier: Array  # the changes a sweep ago
    lanes: Floats
    stop: Array


@kernel
def arrange(source: Compressed, factors: Floats, weights: Floats, sweeps: Sweeps) -> None:
    """Copies the columns into `sweeps`, times their `factors`. The `weights` are for any `pushes`."""
    (starts, rows, values), pushes = sweeps.columns, sweeps.pushes
    place, stride = np.uint64(0), len(sweeps.changes) // len(sweeps.earlier)
    for position, slot in enumerate(sweeps.slots):
        for t in range(np.uint64(source.starts[slot - 1]), np.uint64(source.starts[slot])):
            rows[place], values[place] = stride * source.rows[t], source.values[t] * factors[slot - 1]
            if len(pushes):
                pushes[place] = values[place] * weights[source.rows[t]]
            place += np.uint64(1)
        starts[position + 1] = place


@kernel
def pose(sweeps: Sweeps, points: Floats, gradients: Floats) -> None:
    """Sets up the quadratic models at `points`, with steps of 0."""
    (starts, rows, values), terms, lanes = sweeps.columns, sweeps.terms, sweeps.lanes
    lam, inverse_total, level = load(lanes, LAMBDA), load(lanes, INVERSE_TOTAL), load(gradients, 0)
    per_slope, pushes = 1 / sweeps.slope, sweeps.pushes
    for position, j in enumerate(sweeps.slots):
        total = square = filled(0.0)
        for t in range(np.uint64(starts[position]), np.uint64(starts[position + 1])):
            entry = load(pushes, t) if len(pushes) else load(sweeps.changes, rows[t] + 1) * values[t]
            total, square = total + entry, square + entry * values[t]
        mean, x, state = inverse_total * total, load(points, j), sweeps.state[position]
        spread = most(most(mean * total * -1 + square, square * 1e-5), 1e-30)
        ridge, kink = lam * terms[j, RIDGE], lam * terms[j, LASSO]
        diagonal = spread * sweeps.curvature + ridge
        smooth = load(gradients, j) + ridge * x - level * (mean - sweeps.centres[position])
        inverse, rate = filled(sweeps.curvature) / diagonal, diagonal * per_slope
        store(sweeps.diagonal, position, diagonal)
        store(state, IF_POSITIVE, (smooth + kink) * -per_slope)
        store(state, IF_NEGATIVE, (smooth - kink) * -per_slope)
        store(state, TO_ZERO, x * -1 * rate)
        store(state, TO_LOWER, (filled(terms[j, LOWER]) - x) * rate)
        store(state, TO_UPPER, (filled(terms[j, UPPER]) - x) * rate)
        store(state, SUM, total)
        store(state, SHARE, spread * inverse)
        store(state, INVERSE, inverse)
        store(state, REACH, inverse if terms[j, LASSO] > 0 or terms[j, RIDGE] == 0 else filled(_HUGE))
        store(state, RIDGE_REACH, least(filled(sweeps.curvature / 2) / ridge, _HUGE))
        store(state, STEP, 0.0)
        store(state, BEFORE, 0.0)


@helper
def _review(lanes: Floats, count: int, forcing: float) -> bool:
    """Sets each lane's momentum for the next sweep. Says whether all are done."""
    # Rounding errors set the steps apart from the rows' changes, and momentum carries them on.
    drift, are_done = 2e-7 + 1e-8 * count**1.5, True
    doubt = min(max(count / 30, 1), 10)  # slow sweeps swing, so one small gap says less
    for k in range(LANES):
        gap, decrease = lanes[GAP, k], lanes[DECREASE, k]
        first = lanes[FIRST_GAP, k] = lanes[FIRST_GAP, k] if count else gap
        if max(doubt * gap, drift * first) <= lanes[GOAL, k] and lanes[WORST, k] <= lanes[LARGEST_VIOLATION, k]:
            lanes[IS_MET, k] = lanes[IS_DONE, k] = 1
        if not gap > max(forcing, drift) * first:
            lanes[IS_DONE, k] = 1
        are_done &= lanes[IS_DONE, k] > 0
        # Momentum starts again when the sweep has to undo it.
        is_helping = lanes[TURN, k] > 0 and decrease < 2 * lanes[LEAST_DECREASE, k] and not lanes[IS_DONE, k]
        streak = lanes[STREAK, k] = lanes[STREAK, k] + 1 if is_helping and count >= _PLAIN_SWEEPS - 1 else 0
        lanes[LEAST_DECREASE, k] = min(decrease, lanes[LEAST_DECREASE, k]) if streak else decrease
        lanes[MOMENTUM, k] = streak / (streak + 6)
    return are_done


@kernel
def sweep(sweeps: Sweeps, forcing: float, most_sweeps: int) -> int:
    """Sweeps until every lane meets its goals, or has shrunk its gap by `forcing`. Returns how many that took.

    The gap sums what each coefficient could gain if its violation, as the sweep met it, held all the way to zero or to
    where its ridge part ends it.
    """
    (starts, rows, values), lanes, changes, earlier = sweeps.columns, sweeps.lanes, sweeps.changes, sweeps.earlier
    zero, pushes, stride = filled(np.float32(0)), sweeps.pushes, len(changes) // len(earlier)
    for i in range(len(earlier)):
        store(changes, stride * i, 0.0)
    inverse_total, total = load(lanes, INVERSE_TOTAL), filled(0.0)
    for count in range(most_sweeps):
        momentum = like(zero, load(lanes, MOMENTUM))
        if count >= _PLAIN_SWEEPS - 1:
            total = filled(0.0)
            for i in range(len(earlier)):
                now = load(changes, stride * i)
                ahead = now + momentum * (now - load(earlier, i)) if count >= _PLAIN_SWEEPS else now
                store(changes, stride * i, ahead)
                store(earlier, i, now)
                total = total + ahead
        # Many small terms would be lost in a large sum, so the intercept's move has two parts.
        level, moved, per_total = like(zero, total * inverse_total), zero, like(zero, inverse_total)
        gap = worst = decrease = turn = zero
        for position in range(len(sweeps.slots)):
            first, last, state = np.uint64(starts[position]), np.uint64(starts[position + 1]), sweeps.state[position]
            product = zero
            for start in range(first, last, _RUN):
                product = product + dot(rows, values, start, min(start + _RUN, last), np.float32(1), changes, zero)
            old = load(state, STEP)
            guess = old + momentum * (old - load(state, BEFORE))
            others = product - load(state, SHARE) * guess - load(state, SUM) * (level + moved * per_total)
            step = most(load(state, TO_ZERO), load(state, IF_POSITIVE) - others)
            step = least(step, load(state, IF_NEGATIVE) - others)
            step = least(most(step, load(state, TO_LOWER)), load(state, TO_UPPER))
            store(state, STEP, step)
            store(state, BEFORE, old)
            violation, move = most(step - guess, guess - step), (step - guess) * load(state, INVERSE)
            if any_positive(violation):
                if len(pushes):
                    for t in range(first, last):
                        store(changes, rows[t], load(changes, rows[t]) + move * pushes[t])
                else:
                    for t in range(first, last):
                        store(changes, rows[t], load(changes, rows[t]) + move * values[t] * load(changes, rows[t] + 1))
                moved = moved + move * load(state, SUM)
                size = most(most(step - load(state, TO_ZERO), load(state, TO_ZERO) - step), violation)
                gap = gap + violation * least(size * load(state, REACH), violation * load(state, RIDGE_REACH))
                worst = most(worst, violation * (sweeps.terms[sweeps.slots[position], UNIT] / sweeps.terms[0, UNIT]))
                decrease, turn = decrease + move * (step - guess), turn + move * (step - old)
        total = total + moved
        store(lanes, GAP, gap)
        store(lanes, WORST, worst)
        store(lanes, DECREASE, decrease)
        store(lanes, TURN, turn)
        if _review(lanes, count, forcing) or sweeps.stop[0]:
            return count + 1
    return most_sweeps


@kernel
def move(sweeps: Sweeps, level_gradients: Floats, points: Floats) -> None:
    """Adds the steps to `points`, which has a row for each lane in use."""
    terms = sweeps.terms
    for k in range(len(points)):
        points[k, 0] -= level_gradients[k] * sweeps.lanes[INVERSE_TOTAL, k] / sweeps.curvature
    for position, j in enumerate(sweeps.slots):
        state = sweeps.state[position]
        for k in range(len(points)):
            step, old = state[STEP, k], points[k, j]
            new = old + step * sweeps.slope / sweeps.diagonal[position, k]
            new = 0.0 if step == state[TO_ZERO, k] else min(max(new, terms[j, LOWER]), terms[j, UPPER])
            new = terms[j, LOWER] if step == state[TO_LOWER, k] else new
            points[k, j] = new = terms[j, UPPER] if step == state[TO_UPPER, k] else new
            points[k, 0] -= (new - old) * (state[SUM, k] * sweeps.lanes[INVERSE_TOTAL, k] - sweeps.centres[position])
