"""The exact minimiser of a penalised quadratic whose Hessian is held in memory.

The members are the coefficients that are free to move: off zero, and inside their bounds. With their signs fixed the
problem is linear. Take its Newton step, stop at the first zero or bound, let that member go, and repeat; then admit
the worst violators as a block. The Cholesky factor of the members is updated, and carries over to the next call.
"""

from typing import NamedTuple

import numpy as np

from riata.arrays import EPSILON, Array, Floats, Indices
from riata.kernels import blas, cholesky
from riata.kernels.jit import helper, kernel
from riata.kernels.penalty import LASSO, LOWER, RIDGE, UPPER, pull

# Rows of `Quadratic.vectors`. The first four are indexed by coefficient, the rest by position in the factor.
SIGN, PULL, BEFORE, OUTLOOK, SHIFT, SOLVED, SEARCH, STEP, SCRATCH, VECTORS = range(10)

_CHEAP_TO_REFACTOR = 100
_STALEST_SHIFT = 0.35
_FARTHEST_REACH = 30.0


class Quadratic(NamedTuple):
    """A Hessian with its penalty and solver state. The arrays may be larger than the problem."""

    hessian: Floats
    terms: Floats
    factor: Floats
    order: Indices  # the members, by position in the factor; the last entry is their number
    vectors: Floats
    stop: Array


def unbounded(room: int, stop: Array) -> Quadratic:
    """An empty one, for up to `room` coefficients without bounds."""
    (hessian, factor), terms = np.empty((2, room, room)), np.zeros((room, 5))
    terms[:, LOWER], terms[:, UPPER] = -np.inf, np.inf
    return Quadratic(hessian, terms, factor, np.zeros(room + 1, np.int64), np.zeros((VECTORS, room)), stop)


@helper
def add_rows(matrix: Floats, weights: Floats, count: int, out: Floats) -> None:
    """Adds the first `count` rows, times their `weights`, to `out`. Those with any weight go four at a time."""
    a = b = c = held = 0
    for d in range(count + 3):
        if d < count and weights[d] == 0:
            continue
        if held == 3:
            p, q = weights[a], weights[b] if b < count else 0.0
            r, s = weights[c] if c < count else 0.0, weights[d] if d < count else 0.0
            first, second = matrix[a], matrix[b if b < count else a]
            third, fourth = matrix[c if c < count else a], matrix[d if d < count else a]
            for j in range(len(out)):
                out[j] += p * first[j] + q * second[j] + r * third[j] + s * fourth[j]
        a, b, c, held = b, c, d, (held + 1) % 4


@helper
def _side(terms: Floats, j: int, x: float) -> float:
    """The sign of a coefficient that can move both ways, and 0 for one at a kink or a bound."""
    if x <= terms[j, LOWER] or x >= terms[j, UPPER] or (x == 0 and terms[j, LASSO] > 0):
        return 0.0
    return 1.0 if x > 0 or terms[j, LASSO] == 0 else -1.0


@helper
def _limit(terms: Floats, j: int, sign: float, step: float) -> float:
    """The first breakpoint that a member meets in the direction of `step`."""
    bound: float = terms[j, UPPER] if step > 0 else terms[j, LOWER]
    return 0.0 if terms[j, LASSO] > 0 and sign * step < 0 and sign * bound < 0 else bound


@helper
def _release_marked(factor: Floats, order: Indices, vectors: Floats, size: int) -> int:
    """Takes the members whose sign was cleared out of the factor. Returns how many remain."""
    for position in range(size - 1, -1, -1):
        if vectors[SIGN, order[position]] == 0:
            cholesky.remove(factor, size, position, vectors[SOLVED], vectors[SCRATCH])
            size -= 1
            for i in range(position, size):
                order[i], vectors[SHIFT, i] = order[i + 1], vectors[SHIFT, i + 1]
    return size


@helper
def _keep_factor(
    terms: Floats, factor: Floats, order: Indices, vectors: Floats, lam: float, x: Floats, exact: bool
) -> bool:
    """Clears the signs of members that no longer match `x`. Says whether updating the factor beats starting again."""
    size = order[-1]
    # The ridge part of the diagonal follows λ. A large factor is kept, as a preconditioner, until it is well off.
    allowed = 0.0 if exact and size < _CHEAP_TO_REFACTOR else _STALEST_SHIFT
    leaving = 0
    for position in range(size):
        j, shift = order[position], vectors[SHIFT, position]
        if abs(lam * terms[j, RIDGE] - shift) > allowed * max(shift, factor[position, position] ** 2 / 10):
            return False
        if _side(terms, j, x[j]) != vectors[SIGN, j]:
            vectors[SIGN, j] = 0
            leaving += 1
    return bool(leaving <= 8 + size // 8)


@helper
def _descend(quadratic: Quadratic, size: int, lam: float, x: Floats, reduction: float) -> int:
    """Minimises over the members, releasing those that reach a breakpoint. Returns how many remain.

    This is conjugate gradients preconditioned by the factor: one step if its diagonal is current, and otherwise as
    many as shrink the gradient by `reduction`.
    """
    _, terms, factor, order, vectors, stop = quadratic
    solved, search, step, scratch = vectors[SOLVED], vectors[SEARCH], vectors[STEP], vectors[SCRATCH]
    norm = blas.dot((size, solved, 1, solved, 1))
    goal, momentum = norm * reduction * reduction, 0.0
    for _attempt in range(2 * size + 50):
        for i in range(size):
            search[i] = step[i] = solved[i] + (momentum * search[i] if momentum > 0 else 0.0)
        cholesky.solve(factor, size, step)
        curvature, stale = blas.dot((size, search, 1, search, 1)), False
        for i in range(size):
            scratch[i] = (lam * terms[order[i], RIDGE] - vectors[SHIFT, i]) * step[i]
            curvature += scratch[i] * step[i]
            stale |= scratch[i] != 0
        if stop[0] or not curvature > 0:
            break
        length = full = norm / curvature
        for i in range(size):
            j = order[i]
            vectors[PULL, j] = (_limit(terms, j, vectors[SIGN, j], step[i]) - x[j]) / step[i] if step[i] else np.inf
            length = min(length, vectors[PULL, j])
        length = max(length, 0.0)
        for i in range(size):
            j = order[i]
            if vectors[PULL, j] <= length * (1 + 1e-14):
                x[j] = _limit(terms, j, vectors[SIGN, j], step[i])
                vectors[SIGN, j] = 0
            else:
                x[j] += length * step[i]
        blas.axpy((size, -length, search, 1, solved, 1))
        if stale:
            cholesky.solve_transposed(factor, size, scratch)
            blas.axpy((size, -length, scratch, 1, solved, 1))
        size = _release_marked(factor, order, vectors, size)
        previous, norm = norm, blas.dot((size, solved, 1, solved, 1))
        if length == full and (not stale or norm <= goal):
            break
        momentum = norm / previous if length == full else 0.0
    return size


@helper
def minimise(
    quadratic: Quadratic, lam: float, stiffness: float, x: Floats, gradient: Floats, noise: float, exact: bool
) -> float:
    """Moves `x` to the minimum of `stiffness` times the quadratic, plus the penalty. Returns the violation left.

    It keeps the quadratic's `gradient` current. Violations under `noise` count as zero. Unless `exact`, a stale factor
    may leave a hundredth of the step undone. At a new λ most violations vanish once the members have moved, so the
    first round admits columns by the caller's forecast of the final gradient, in `OUTLOOK`.
    """
    hessian, terms, factor, order, vectors, stop = quadratic
    sign, pulls, before, solved = vectors[SIGN], vectors[PULL], vectors[BEFORE], vectors[SOLVED]
    count, lam = len(x), lam / stiffness
    size = order[-1] if _keep_factor(terms, factor, order, vectors, lam, x, exact) else 0
    if size == 0:
        for j in range(len(sign)):
            sign[j] = 0
    size = _release_marked(factor, order, vectors, size)
    best, stalls, worst = np.inf, 0, 0.0
    for attempt in range(100 + 4 * count):
        goal, inside, outside = size, 0.0, 0.0
        for j in range(count):
            before[j], pulls[j] = x[j], 0.0
            if x[j] == 0 and sign[j] == 0 and abs(gradient[j]) < lam * terms[j, LASSO]:
                continue  # as most do
            pulls[j] = pull(terms, j, lam, x[j], gradient[j])
            if sign[j] == 0 and _side(terms, j, x[j]) != 0:
                order[goal], sign[j] = j, _side(terms, j, x[j])
                goal += 1
            if sign[j] != 0:
                inside, pulls[j] = max(inside, abs(pulls[j])), 0.0
            outside = max(outside, abs(pulls[j]))
        worst = max(inside, outside)
        settled = inside <= noise or (attempt > 0 and not exact)
        if (settled and outside <= noise) or stalls > 4 or stop[0]:
            for position in range(size, goal):
                sign[order[position]] = 0
            break
        if attempt == 0:
            for j in range(count):
                is_out = sign[j] != 0 or (x[j] == 0 and abs(vectors[OUTLOOK, j]) < lam * terms[j, LASSO])
                pulls[j] = 0.0 if is_out else pull(terms, j, lam, x[j], vectors[OUTLOOK, j])
        resident = goal
        end = goal
        for j in range(count if outside > noise else 0):
            if abs(pulls[j]) > noise:
                order[end] = j
                end += 1
        for goal in range(resident + 1, min(end, resident + 16 + resident // 4) + 1):
            for position in range(goal, end):
                j, rival = order[goal - 1], order[position]
                if abs(pulls[rival]) > abs(pulls[j]) + (noise if rival > j else -noise):  # of two copies, the first
                    order[position], order[goal - 1] = j, rival
            j = order[goal - 1]
            sign[j] = 1.0 if (x[j] if x[j] != 0 else pulls[j]) > 0 or terms[j, LASSO] == 0 else -1.0
        for position in range(size, goal):
            vectors[SHIFT, position] = lam * terms[order[position], RIDGE]
        cholesky.extend(factor, size, goal, hessian, order, vectors[SHIFT])
        for position in range(goal):
            j = order[position]
            solved[position] = -gradient[j] - lam * (terms[j, RIDGE] * x[j] + terms[j, LASSO] * sign[j])
        cholesky.solve_transposed(factor, goal, solved)
        for position in range(resident, goal):
            j, pivot = order[position], factor[position, position]
            dependent = pivot * pivot < 4 * cholesky.PIVOT_FLOOR * hessian[j, j]
            if dependent and abs(solved[position]) * pivot <= noise + 1e-9 * worst:
                sign[j] = 0  # a copy of a member, which would get a share made of rounding errors
        size = _release_marked(factor, order, vectors, goal)
        rough = not exact or attempt == 0 or goal > resident
        size = _descend(quadratic, size, lam, x, 1e-2 if rough else 0.1 * noise / worst)
        changed = False
        for j in range(count):
            if x[j] != before[j]:
                changed |= _side(terms, j, x[j]) != _side(terms, j, before[j])
            before[j] = x[j] - before[j]
        add_rows(hessian, before, count, gradient)
        stalls = 0 if changed or worst < best / 2 else stalls + 1
        best = worst if changed else min(best, worst)
    order[-1] = size
    return worst


@helper
def reach_of(earlier: float, last: float, lam: float) -> float:
    """How far `lam` lies beyond the last λ, in units of the step before; or 0 if that is too far to extrapolate."""
    reach = (last - lam) / (earlier - last) if earlier > last else 0.0
    return reach if reach < _FARTHEST_REACH else 0.0


@kernel
def follow(
    quadratic: Quadratic, lambdas: Floats, noise: float, slack: float, points: Floats, gradients: Floats
) -> bool:
    """Minimises exactly at each λ after the first two, whose solutions are given. `noise` is that at zero.

    Says whether every violation came down to the noise, plus `slack` times λ.
    """
    reached = True
    for k in range(2, len(lambdas)):
        reach, size = reach_of(lambdas[k - 2], lambdas[k - 1], lambdas[k]), 0.0
        shrink = 1.0 if reach > 0 or lambdas[k] == 0 else lambdas[k] / lambdas[k - 1]
        for j in range(points.shape[1]):
            points[k, j], gradients[k, j] = points[k - 1, j], gradients[k - 1, j]
            quadratic.vectors[OUTLOOK, j] = shrink * gradients[k, j] + reach * (gradients[k, j] - gradients[k - 2, j])
            size += abs(points[k, j])
        floor = noise + 4 * EPSILON * size + slack * lambdas[k]
        reached &= minimise(quadratic, lambdas[k], 1.0, points[k], gradients[k], floor, True) <= floor
    return reached


@kernel
def place(matrix: Floats, slots: Indices, rows: Floats) -> None:
    """Writes `rows` into the rows and columns `slots` of a symmetric matrix."""
    for j in range(rows.shape[1]):
        for i in range(len(slots)):
            matrix[j, slots[i]] = rows[i, j]
    for i in range(len(slots)):
        blas.copy((rows.shape[1], rows[i], 1, matrix[slots[i]], 1))
