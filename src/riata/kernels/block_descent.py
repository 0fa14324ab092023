"""The minimiser of a quadratic under a block penalty.

Sweeps take a proximal step in each block, and Anderson's method extrapolates from the last few. Given a Gram matrix,
a Newton step on the non-zero coefficients follows once the sweeps have cost as much, so correlation cannot stall them.
"""

import math
from typing import Any, NamedTuple

from riata.arrays import Array, Floats, Indices
from riata.kernels import blas
from riata.kernels.blocks import BEND, NORM, ONSET, Blocks, bent, change, length, pressure, shrink_block, shrink_one
from riata.kernels.jit import either, helper, kernel
from riata.kernels.penalty import LASSO, LOWER, RIDGE, UNIT, UPPER
from riata.kernels.surface import Gram, Weighted, move, rise, slope

MEMORY = 8
# Rows of `Sweeper.vectors`. The last are `MEMORY` results of sweeps, and then their steps.
ORIGIN, DIAGONAL, SPREAD, OUTLOOK, SLOPE, FREE, STIFF, TRIAL, STEP, SWEPT = range(10)
VECTORS = SWEPT + 2 * MEMORY
# Entries of `Sweeper.states`, after those of the results.
CURRENT, TRIED, STATES = range(MEMORY, MEMORY + 3)
GAP, VIOLATION, SWEEPS, SWEEPS_TAKEN, IS_MET = range(5)

_FARTHEST = 1e4  # of an extrapolation, which multiplies the rounding errors of the states
_RESOLVED = 1e-4  # the share of its first gap that one call can reach in single precision
_DRIFT = 16  # sweeps, after which those errors are cleared before the answer is trusted
_CONVEX_ENOUGH = 1.2  # the least curvature of a step, as a multiple of the penalty's bend


class Sweeper(NamedTuple):
    """A surface with its penalty and scratch. It can stand in for an `active_set.Quadratic`."""

    hessian: Floats  # empty without a Gram matrix
    surface: Any  # `Gram` or `Weighted`
    blocks: Blocks
    vectors: Floats
    states: Floats
    products: Floats  # of the last sweeps' steps
    factor: Floats  # flat, for the linear systems
    order: Indices
    goals: Floats  # the gap and the violation to reach in so many sweeps, and the outcome
    stop: Array


@helper
def _sweep(
    sweeper: Sweeper, lam: float, stiffness: float, x: Floats, gradient: Floats, wakes: bool, checks: bool
) -> tuple[float, float]:
    """Returns the gap and the largest violation, as in `descent.sweep`. Blocks at 0 are skipped unless it `wakes` them.

    A block's step takes its Hessian to be its diagonal times a spread. A sweep that `checks` raises any that was low.
    """
    surface, (terms, shapes, starts, all_members, _), vectors = sweeper.surface, sweeper.blocks, sweeper.vectors
    diagonal, spreads, slopes, free, stiff = (
        vectors[DIAGONAL],
        vectors[SPREAD],
        vectors[SLOPE],
        vectors[FREE],
        vectors[STIFF],
    )
    state, gap, worst = sweeper.states[CURRENT], 0.0, 0.0
    for block in range(len(starts) - 1):
        members = all_members[starts[block] : starts[block + 1]]
        first, is_resting = members[0], True
        for j in members:
            is_resting &= x[j] == 0
        if is_resting and not wakes:
            continue
        for j in members:
            slopes[j] = stiffness * (gradient[j] + slope(surface, j, state))
        has_norm = shapes[first, NORM] > 0
        if is_resting and has_norm and pressure(terms, shapes, members, lam, slopes) <= lam:
            continue
        for _attempt in range(8):
            for j in members:
                stiff[j] = max(stiffness * spreads[block] * diagonal[j], _CONVEX_ENOUGH * shapes[j, BEND])
                free[j] = stiff[j] * x[j] - slopes[j]
            turning = 0.0  # the norm's curvature across its radius
            if not has_norm:
                free[first] = shrink_one(terms, shapes, first, lam, stiff[first], free[first])
            else:
                size = shrink_block(terms, shapes, members, lam, stiff, free, length(shapes, members, x))
                turning = lam / size if size > 0 else 0.0
            radial = assumed = found = 0.0
            for j in members:
                step, ridge = free[j] - x[j], lam * terms[j, RIDGE]
                if step != 0:
                    move(surface, j, step, state)
                    violation, firm = (stiff[j] + ridge) * step, ridge + turning * shapes[j, NORM] ** 2
                    # A tied block flickers at the size of rounding errors, where its norm turns without limit.
                    if abs(violation) * terms[j, UNIT] > 1e-12 * lam:
                        worst = max(worst, abs(violation + (firm - ridge) * step) * terms[j, UNIT])
                    room = max(abs(free[j]), abs(step))
                    if has_norm or terms[j, LASSO] > 0 or ridge == 0:
                        radial += violation * (math.copysign(room, free[j] + x[j]) if firm == 0 else free[j])
                    gap += violation * violation / (2 * firm) if firm > 0 else 0.0
                    assumed += stiff[j] * step * step
                x[j], free[j] = free[j], step
            gap += abs(radial)
            if not (checks and assumed > 0 and len(members) > 1):
                break
            for j in members:
                later = stiffness * (gradient[j] + slope(surface, j, state))
                found, slopes[j] = found + (later - slopes[j]) * free[j], later
            if not found > 1.2 * assumed:
                break
            spreads[block] = min(spreads[block] * found / assumed, len(members))
    return gap, worst


@helper
def _copy(states: Floats, source: int, target: int) -> None:
    for lane in range(states.shape[1]):
        for i in range(states.shape[2]):
            states[target, lane, i] = states[source, lane, i]


@helper
def _adopt(sweeper: Sweeper, lam: float, stiffness: float, x: Floats, gradient: Floats, objective: float) -> float:
    """Moves to the trial point if its objective is lower. Returns the objective that holds afterwards."""
    origin, trial, states = sweeper.vectors[ORIGIN], sweeper.vectors[TRIAL], sweeper.states
    value = stiffness * rise(sweeper.surface, origin, gradient, trial, states[TRIED])
    value += change(sweeper.blocks, lam, origin, trial)
    terms = sweeper.blocks.terms
    for j in sweeper.blocks.members:
        value = value if terms[j, LOWER] <= trial[j] <= terms[j, UPPER] else math.inf
    if not value < objective:
        return objective
    blas.copy((len(x), trial, 1, x, 1))
    _copy(states, TRIED, CURRENT)
    return float(value)


@helper
def _extrapolate(sweeper: Sweeper, count: int, newest: int) -> bool:
    """Sets the trial to the blend of the last `count` sweeps whose steps most nearly cancel."""
    vectors, states, products, system = sweeper.vectors, sweeper.states, sweeper.products, sweeper.factor
    width, shares = vectors.shape[1], products[MEMORY]
    for a in range(count):
        product = blas.dot((width, vectors[SWEPT + MEMORY + a], 1, vectors[SWEPT + MEMORY + newest], 1))
        products[a, newest] = products[newest, a] = product
    for a in range(count):
        shares[a] = 1
        for b in range(count):
            system[a * count + b] = products[a, b] * (1 + 1e-10 * (a == b))
    blas.posv((blas.LOWER, count, 1, system, count, shares, count, sweeper.order))
    total = reach = 0.0
    for a in range(count):
        total, reach = total + shares[a], reach + abs(shares[a])
    if count < 2 or sweeper.order[0] != 0 or not reach < _FARTHEST * total:
        return False
    for a in range(count):
        shares[a] /= total
    blas.gemv((blas.PLAIN, width, count, 1.0, vectors[SWEPT], width, shares, 1, 0.0, vectors[TRIAL], 1))
    _copy(states, newest, TRIED)
    for lane in range(states.shape[1]):
        blend, last = states[TRIED, lane], states[newest, lane]
        for a in range(count):
            other, share = states[a, lane], shares[a]
            for i in range(len(blend)):
                blend[i] += share * (other[i] - last[i])
    return True


@helper
def _newton_step(sweeper: Sweeper, lam: float, stiffness: float, x: Floats, gradient: Floats, bends: bool) -> bool:
    """Sets the step of the coefficients at which the objective is smooth. Says whether their Hessian is positive."""
    surface, (terms, shapes, starts, all_members, _) = sweeper.surface, sweeper.blocks
    order, system, pulls, steps = sweeper.order[1:], sweeper.factor, sweeper.vectors[FREE], sweeper.vectors[STEP]
    count = 0
    for block in range(len(starts) - 1):
        members = all_members[starts[block] : starts[block + 1]]
        is_awake = shapes[members[0], NORM] == 0 or length(shapes, members, x) > 0
        for j in members:
            steps[j] = block
            if is_awake and (x[j] != 0 or terms[j, LASSO] == 0) and terms[j, LOWER] < x[j] < terms[j, UPPER]:
                order[count] = j
                count += 1
    if count * count > len(system):
        return False
    for a in range(count):
        j, row = order[a], system[a * count :]
        block, source = int(steps[j]), surface.matrix[surface.sources[j]]
        for b in range(a, count):
            row[b] = stiffness * source[surface.sources[order[b]]] * (surface.lanes[order[b]] == surface.lanes[j])
        kink, shift = lam * terms[j, LASSO], lam * terms[j, RIDGE]
        along = bent(shapes, j, kink, abs(x[j]))
        if shapes[j, NORM] > 0:
            size = length(shapes, all_members[starts[block] : starts[block + 1]], x)
            turning, b = lam * shapes[j, NORM] ** 2 / size, a
            shift += turning
            while b < count and steps[order[b]] == block:
                row[b] -= turning * (x[j] / size) * (shapes[order[b], NORM] ** 2 * x[order[b]] / size)
                b += 1
        is_bending = bends and along > 0 and along == abs(x[j]) - kink * shapes[j, ONSET]
        row[a] += shift + 1e-12 * stiffness * sweeper.vectors[DIAGONAL, j] - is_bending * shapes[j, BEND]
        smooth = stiffness * (gradient[j] + slope(surface, j, sweeper.states[CURRENT])) + shift * x[j]
        pulls[a] = -smooth - math.copysign(kink - shapes[j, BEND] * along, x[j])
    blas.posv((blas.LOWER, count, 1, system, max(count, 1), pulls, max(count, 1), sweeper.order))
    for j in range(len(x)):
        steps[j] = 0
    for a in range(count):
        steps[order[a]] = pulls[a]
    return bool(sweeper.order[0] == 0)


@helper
def _try_step(sweeper: Sweeper, x: Floats, share: float) -> float:
    """Sets the trial to a `share` of the step, with whatever would pass 0 stopped there. Returns the first stop."""
    terms, shapes, starts, all_members, _ = sweeper.blocks
    steps, trial, states, first = sweeper.vectors[STEP], sweeper.vectors[TRIAL], sweeper.states, math.inf
    blas.copy((len(x), x, 1, trial, 1))
    _copy(states, CURRENT, TRIED)
    for block in range(len(starts) - 1):
        members, inward = all_members[starts[block] : starts[block + 1]], 0.0
        for j in members:
            inward -= shapes[j, NORM] ** 2 * x[j] * steps[j]
        whole = length(shapes, members, x) ** 2 / inward if inward > 0 else math.inf
        for j in members:
            stop = min(whole, -x[j] / steps[j]) if terms[j, LASSO] > 0 and x[j] * steps[j] < 0 else whole
            first = min(first, stop)
            trial[j] = min(max(0.0 if share >= stop else x[j] + share * steps[j], terms[j, LOWER]), terms[j, UPPER])
            if trial[j] != x[j]:
                move(sweeper.surface, j, trial[j] - x[j], states[TRIED])
    return first


def _take_newton_step(
    gram: Gram, sweeper: Sweeper, lam: float, stiffness: float, x: Floats, gradient: Floats, before: float
) -> float:
    """Returns the objective afterwards. If a concave penalty leaves no minimum, its tangent stands in."""
    for attempt in range(1 if sweeper.blocks.is_convex else 2):
        if _newton_step(sweeper, lam, stiffness, x, gradient, attempt == 0):
            share = 1.0
            for _ in range(6):
                first = _try_step(sweeper, x, share)
                objective = _adopt(sweeper, lam, stiffness, x, gradient, before)
                if objective < before:
                    return objective
                share = first if first < share else share / 4
            break
    return before


def _stay(*arguments: Any) -> Any:
    return arguments[-1]


_polish = either(_stay, Gram, _take_newton_step)


@helper
def _restate(surface: Gram | Weighted, origin: Floats, x: Floats, state: Floats) -> None:
    for lane in range(len(state)):
        for i in range(state.shape[1]):
            state[lane, i] = 0
    for j in range(len(x)):
        if x[j] != origin[j]:
            move(surface, j, x[j] - origin[j], state)


@kernel
def minimise(
    sweeper: Sweeper, lam: float, stiffness: float, x: Floats, gradient: Floats, noise: float, exact: bool
) -> float:
    """Moves `x` to the minimum of `stiffness` times the quadratic, plus the penalty. Returns the decrease.

    A Gram matrix keeps the `gradient` current. Columns, unless `exact`, stop at a hundredth of the first gap.
    """
    surface, vectors, states, goals = sweeper.surface, sweeper.vectors, sweeper.states, sweeper.goals
    origin, diagonal, state, width = vectors[ORIGIN], vectors[DIAGONAL], states[CURRENT], len(x)
    blas.copy((width, x, 1, origin, 1))
    _restate(surface, origin, x, state)
    is_gram, objective, remembered, waited, wakes, checks = len(sweeper.hessian) > 0, 0.0, 0, 0, True, True
    gap_goal, violation_goal, done, fresh = goals[GAP], max(goals[VIOLATION] * lam, 4 * noise), 0, 0
    goals[IS_MET] = 0
    while done < goals[SWEEPS] and not sweeper.stop[0]:
        slot, size, active = remembered % MEMORY, 0.0, 0
        steps = vectors[SWEPT + MEMORY + slot]
        blas.copy((width, x, 1, steps, 1))
        gap, worst = _sweep(sweeper, lam, stiffness, x, gradient, wakes, checks or is_gram)
        done += 1
        for j in range(width):
            steps[j] = (x[j] - steps[j]) * math.sqrt(diagonal[j])
            size, active = size + abs(x[j]), active + (x[j] != 0)
        before = objective
        objective = stiffness * rise(surface, origin, gradient, x, state) + change(sweeper.blocks, lam, origin, x)
        is_small = gap <= max(gap_goal, 4 * noise * size) and worst <= violation_goal
        if is_small and is_gram and done > fresh + _DRIFT:
            _restate(surface, origin, x, state)
            fresh, remembered, wakes = done, 0, True
            continue
        if (is_small and wakes) or not math.isfinite(objective):
            goals[IS_MET] = is_small and gap <= max(goals[GAP], 4 * noise * size) and (exact or is_gram or done == 1)
            break
        if done == 1 and not is_gram:
            share = _RESOLVED if exact else 0.01
            gap_goal, violation_goal = max(gap_goal, gap * share), max(violation_goal, worst * share)
        wakes, checks = is_small or is_gram or done % 4 == 1, objective > before
        blas.copy((width, x, 1, vectors[SWEPT + slot], 1))
        _copy(states, CURRENT, slot)
        remembered, waited, before = remembered + 1, waited + 1, objective
        if is_gram and waited > 2 + active * (40 + active / 5) / (2 * state.shape[1] + 60):
            remembered = waited = 0
            objective = _polish(surface, sweeper, lam, stiffness, x, gradient, before)
        elif _extrapolate(sweeper, min(remembered, MEMORY), slot):
            objective = _adopt(sweeper, lam, stiffness, x, gradient, before)
            if objective == before and remembered > 2:
                remembered = 0
    goals[SWEEPS_TAKEN] = done
    if is_gram:
        for j in range(width):
            gradient[j] += slope(surface, j, state)
    return -objective
