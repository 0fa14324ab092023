"""The decisions of the proximal Newton method, for a run of λ values that each have a row of state.

A step takes the loss and gradient at a trial point from its caller, so the same rules serve the compiled loop here
and the loops in `solve` that stream the rows. The first two rows hold earlier solutions, to extrapolate from.
"""

from typing import Any, NamedTuple

from riata.arrays import EPSILON, Floats
from riata.kernels import any_penalty, blas, penalty
from riata.kernels.active_set import OUTLOOK, add_rows, reach_of
from riata.kernels.blas import TRANSPOSED
from riata.kernels.jit import helper, inlined, kernel
from riata.kernels.losses import row_losses

HISTORY = 2
POINT, GRADIENT, TRIAL, TRIAL_GRADIENT, VECTORS = range(5)
LAMBDA, LOSS, DECREMENT, PROMISE, STEPS, STATUS, STIFFNESS, BEND, CAUTION, ENTRIES = range(10)
WAITING, RUNNING, SLOW, CONVERGED, FAILED = range(5)

MOST_STEPS, _STEPS_AFTER_FAILURE = 200, 25
DATA = 6  # the rows of `advance`'s data before the slopes


class Rules(NamedTuple):
    excess: float  # the predicted decrease of the objective at which a fit may stop
    violation: float  # and the violation, as a share of λ
    slow: float  # the ratio of successive decrements that calls for a new Hessian
    slope: float  # the typical sizes of the loss's derivatives, which set the level of rounding errors
    curvature: float
    least_loss: float  # if not 0, a fit that gets below this is taken to have no solution
    blur: float = 0.0  # the error of a loss, beyond the rounding of double precision


class Run(NamedTuple):
    vectors: Floats  # kind × row × coefficient
    ledger: Floats  # row × entry
    terms: Any  # the table of `kernels.penalty`, or `Blocks`
    rules: Rules


@helper
def gradient_noise(rules: Rules, x: Floats) -> float:
    """The size of rounding errors in the gradient at `x`."""
    size = 0.0
    for j in range(len(x)):
        size += abs(x[j])
    return 4 * EPSILON * (rules.slope + rules.curvature * size)


@helper
def _begin(vectors: Floats, ledger: Floats, rules: Rules, row: int, anchor: int) -> float:
    """Starts `row` at the solution in `anchor`. Returns its `reach_of`."""
    blas.copy((vectors.shape[2], vectors[POINT, anchor], 1, vectors[POINT, row], 1))
    ledger[row, LOSS], ledger[row, STATUS] = ledger[anchor, LOSS], RUNNING
    ledger[row, DECREMENT] = ledger[row, PROMISE] = 0
    steps_left = MOST_STEPS if ledger[anchor, STATUS] != FAILED else 0 if rules.least_loss > 0 else _STEPS_AFTER_FAILURE
    ledger[row, STEPS] = MOST_STEPS - steps_left
    return reach_of(ledger[anchor - 1, LAMBDA], ledger[anchor, LAMBDA], ledger[row, LAMBDA])


@helper
def _accept(vectors: Floats, ledger: Floats, terms: Any, rules: Rules, row: int, loss: float) -> bool:
    """Moves to the trial point if it lowers the objective enough, and otherwise shortens the step."""
    point, trial = vectors[POINT, row], vectors[TRIAL, row]
    ledger[row, STEPS] += 1
    rise = loss - ledger[row, LOSS] + any_penalty.change(terms, ledger[row, LAMBDA], point, trial)
    rounding = rules.blur + 16 * (
        EPSILON * abs(ledger[row, LOSS]) + gradient_noise(rules, point) * max(1, rules.slope / rules.curvature)
    )
    if rise <= rounding - 1e-4 * ledger[row, PROMISE]:
        blas.copy((len(point), trial, 1, point, 1))
        blas.copy((len(point), vectors[TRIAL_GRADIENT, row], 1, vectors[GRADIENT, row], 1))
        ledger[row, LOSS] = loss
        ledger[row, CAUTION] *= 0.5 if ledger[row, PROMISE] > 0 else 1.0
        return True
    # A guess, which promised nothing, is given up whole.
    share = 0.25 if ledger[row, PROMISE] > 0 else 0.0
    if share > 0 and not any_penalty.is_convex(terms):  # the way may lead over a ridge, so the model is stiffened
        share, ledger[row, CAUTION] = 0.0, 4 * ledger[row, CAUTION] + 2
    for j in range(len(point)):
        trial[j] = point[j] + share * (trial[j] - point[j])
    ledger[row, PROMISE] *= share
    ledger[row, DECREMENT] = -1
    if ledger[row, STEPS] > MOST_STEPS:
        ledger[row, STATUS] = FAILED
    return False


@helper
def _conclude(vectors: Floats, ledger: Floats, terms: Any, rules: Rules, row: int, decrement: float) -> None:
    """Sets the status of `row`, given the decrease that its next trial point promises."""
    lam, point = ledger[row, LAMBDA], vectors[POINT, row]
    decrement = max(decrement, 1e-300)
    previous = ledger[row, DECREMENT]
    # The noise is only estimated, so a fit that has stopped improving gets the benefit of the doubt.
    noise = gradient_noise(rules, point) * (64 if previous != 0 and 4 * decrement > previous else 1)
    violation = any_penalty.worst(terms, lam, point, vectors[GRADIENT, row], noise)
    if ledger[row, LOSS] < rules.least_loss and rules.least_loss > 0:
        ledger[row, STATUS] = FAILED
    elif violation == 0 or (violation <= rules.violation * lam and decrement <= rules.excess):
        ledger[row, STATUS] = CONVERGED
    elif ledger[row, STEPS] > MOST_STEPS:
        ledger[row, STATUS] = FAILED
    elif ledger[row, STATUS] != SLOW and previous != 0 and decrement > rules.slow * previous:
        ledger[row, STATUS] = SLOW
    else:
        ledger[row, STATUS] = RUNNING
    ledger[row, DECREMENT] = ledger[row, PROMISE] = decrement


@kernel
def extrapolate(run: Run, terms: Floats, row: int, anchor: int) -> None:
    """Starts `row` on the line through `anchor` and the solution before, stopping coefficients at breakpoints."""
    reach = _begin(run.vectors, run.ledger, run.rules, row, anchor)
    last, earlier, trial = run.vectors[POINT, anchor], run.vectors[POINT, anchor - 1], run.vectors[TRIAL, row]
    for j in range(len(trial)):
        line = last[j] + reach * (last[j] - earlier[j])
        guess = line if line * last[j] > 0 or terms[j, penalty.LASSO] == 0 else 0.0
        trial[j] = min(max(guess, terms[j, penalty.LOWER]), terms[j, penalty.UPPER])


@kernel
def accept(run: Run, row: int, loss: float) -> bool:
    return _accept(run.vectors, run.ledger, run.terms, run.rules, row, loss)


@kernel
def conclude(run: Run, row: int, decrement: float) -> None:
    _conclude(run.vectors, run.ledger, run.terms, run.rules, row, decrement)


@inlined
def _move(run: Run, quadratic: Any, row: int, anchor: int, loss: float) -> None:
    """One move of `row` under a held Hessian: its first guess, its answer to a `loss`, or a new step after `SLOW`."""
    vectors, ledger, terms, rules = run
    lam, point, trial, slope = (
        ledger[row, LAMBDA],
        vectors[POINT, row],
        vectors[TRIAL, row],
        vectors[TRIAL_GRADIENT, row],
    )
    gradient, count, status, bend = vectors[GRADIENT, row], len(point), ledger[row, STATUS], 0.0
    outlook = quadratic.vectors[OUTLOOK]
    if status == WAITING:
        # The Hessian's error changes smoothly along the path, so the last step's error is carried forward.
        reach, stiffness = _begin(vectors, ledger, rules, row, anchor), ledger[anchor, STIFFNESS]
        for j in range(count):
            trial[j], last = vectors[TRIAL, anchor, j], vectors[TRIAL_GRADIENT, anchor, j]
            slope[j] = outlook[j] = (last + reach * (last - vectors[TRIAL_GRADIENT, anchor - 1, j])) / stiffness
            gradient[j] = reach * (vectors[TRIAL, anchor - 1, j] - trial[j])
        add_rows(quadratic.hessian, gradient, count, slope)
        blas.copy((count, vectors[GRADIENT, anchor], 1, gradient, 1))
    else:
        stiffness = ledger[row, STIFFNESS]
        if status == RUNNING:
            for j in range(count):
                bend += (trial[j] - point[j]) * (slope[j] - gradient[j])
            if not _accept(vectors, ledger, terms, rules, row, loss):
                return
            # An old Hessian is scaled by how much more the loss curved along the last step than it foresaw.
            if ledger[row, DECREMENT] > 0 and ledger[row, BEND] > 0:
                stiffness = min(max(bend / ledger[row, BEND], 0.25), 4.0)
        stiffness = max(stiffness, ledger[row, CAUTION])
        for j in range(count):
            trial[j] = point[j]
            slope[j] = outlook[j] = gradient[j] / stiffness
    any_penalty.minimise(quadratic, lam, stiffness, trial, slope, gradient_noise(rules, point), False)
    decrement, bend = -any_penalty.change(terms, lam, point, trial), 0.0
    for j in range(count):
        slope[j] *= stiffness
        decrement -= (trial[j] - point[j]) * gradient[j]
        bend += (trial[j] - point[j]) * (slope[j] - gradient[j])
    ledger[row, STIFFNESS], ledger[row, BEND] = stiffness, bend / stiffness
    if status != WAITING:
        _conclude(vectors, ledger, terms, rules, row, decrement - bend / 2)


@kernel
def advance(
    run: Run, quadratic: Any, row: int, anchor: int, loss: float, columns: Floats, formula: int, data: Floats
) -> int:
    """Makes one `_move` of `row`. Given the `columns`, it goes on by itself through this row and the next ones.

    Returns the row that it stopped at, which then needs a new Hessian. `data` holds y, the constants of the
    `formula`, the weights and the offset, two rows of scratch, and then each row's latest slopes if there is room.
    Both uses share a kernel to compile only once.
    """
    vectors, ledger = run.vectors, run.ledger
    count, n = columns.shape
    while row < len(ledger):
        _move(run, quadratic, row, anchor, loss)
        if count == 0 or ledger[row, STATUS] == SLOW or quadratic.stop[0]:
            break
        if ledger[row, STATUS] == RUNNING:
            eta, slopes = data[4], data[min(DATA + row, len(data) - 1)]
            blas.copy((n, data[3], 1, eta, 1))
            add_rows(columns, vectors[TRIAL, row], count, eta)
            loss = row_losses(formula, data[0], data[1], data[2], eta, slopes, data[5])
            blas.gemv((TRANSPOSED, n, count, 1.0, columns, n, slopes, 1, 0.0, vectors[TRIAL_GRADIENT, row], 1))
        else:
            row, anchor = row + 1, row
    return row
