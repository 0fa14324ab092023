"""Coordinate descent with soft-thresholding on sparse columns.

The intercept is minimised out of the quadratic. That centres every column without touching its zeros.
"""

from typing import NamedTuple

from riata.arrays import Floats
from riata.kernels.jit import kernel
from riata.kernels.penalty import LASSO, LOWER, RIDGE, UNIT, UPPER
from riata.kernels.sparse import Compressed


class Curved(NamedTuple):
    """Sparse columns under one set of row curvatures."""

    columns: Compressed
    factors: Floats  # which standardise the columns
    curvatures: Floats
    inverse_total: float  # one over the sum of the curvatures, or 0 without an intercept
    sums: Floats  # of each column times the curvatures
    diagonal: Floats  # of the Hessian


@kernel
def weigh(curved: Curved) -> None:
    """Fills in `sums` and `diagonal`."""
    starts, all_rows, all_values = curved.columns
    for j in range(len(curved.sums)):
        rows, values = all_rows[starts[j] : starts[j + 1]], all_values[starts[j] :]
        total = square = 0.0
        for t in range(len(rows)):
            entry = curved.curvatures[rows[t]] * values[t]
            total += entry
            square += entry * values[t]
        spread = max(square - total * total * curved.inverse_total, 1e-12 * square)
        curved.sums[j], curved.diagonal[j] = total, max(spread * curved.factors[j] * curved.factors[j], 1e-300)


@kernel
def sweep(curved: Curved, terms: Floats, lam: float, x: Floats, slopes: Floats) -> tuple[float, float, float]:
    """Minimises over each coefficient in turn, and keeps the rows' `slopes` current but for the intercept's move.

    Returns the decrease of the objective, the gap and the largest violation. The gap sums what each coefficient could
    gain if its violation, as the sweep met it, held all the way to zero or to where its ridge part ends it.
    """
    starts, all_rows, all_values = curved.columns
    total = decrease = gap = worst = 0.0
    for i in range(len(slopes)):
        total += slopes[i]
    for j in range(len(x)):
        rows, values = all_rows[starts[j] : starts[j + 1]], all_values[starts[j] :]
        gradient = -curved.sums[j] * total * curved.inverse_total
        for t in range(len(rows)):
            gradient += values[t] * slopes[rows[t]]
        kink, ridge = lam * terms[j, LASSO], lam * terms[j, RIDGE]
        free, curvature = curved.diagonal[j] * x[j] - gradient * curved.factors[j], curved.diagonal[j] + ridge
        target = (free - min(max(free, -kink), kink)) / curvature
        target = min(max(target, terms[j, LOWER]), terms[j, UPPER])
        step = target - x[j]
        if step != 0:
            x[j], move = target, step * curved.factors[j]
            for t in range(len(rows)):
                slopes[rows[t]] += move * values[t] * curved.curvatures[rows[t]]
            total += move * curved.sums[j]
            violation, room = abs(curvature * step), max(abs(target), abs(step))
            if ridge > 0:
                room = min(room, violation / (2 * ridge)) if kink > 0 else violation / (2 * ridge)
            decrease += violation * abs(step) / 2
            gap += violation * room
            worst = max(worst, violation * terms[j, UNIT])
    return decrease, gap, worst
