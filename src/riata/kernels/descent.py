"""Coordinate descent with soft-thresholding on sparse columns.

The intercept is minimised out of the quadratic. That centres every column without touching its zeros.
"""

from typing import NamedTuple

from riata.arrays import Floats
from riata.kernels.jit import kernel
from riata.kernels.penalty import LASSO, LOWER, RIDGE, UPPER
from riata.kernels.sparse import Compressed


class Curved(NamedTuple):
    """Sparse columns under one set of row curvatures."""

    columns: Compressed
    factors: Floats  # which standardise them
    weighted: Floats  # each entry times its row's curvature
    sums: Floats  # of those, by column
    diagonal: Floats  # of the Hessian of the centred columns


@kernel
def weigh(curved: Curved, curvatures: Floats, inverse_total: float) -> None:
    """Fills in `curved`. `inverse_total` is one over the sum of the curvatures, or 0 without an intercept."""
    starts, all_rows, all_values = curved.columns
    for j in range(len(curved.sums)):
        rows, values, weighted = (
            all_rows[starts[j] : starts[j + 1]],
            all_values[starts[j] :],
            curved.weighted[starts[j] :],
        )
        total = square = 0.0
        for t in range(len(rows)):
            entry = curvatures[rows[t]] * values[t]
            weighted[t] = entry
            total += entry
            square += entry * values[t]
        spread = max(square - total * total * inverse_total, 1e-12 * square)
        curved.sums[j], curved.diagonal[j] = total, max(spread * curved.factors[j] * curved.factors[j], 1e-300)


@kernel
def sweep(
    curved: Curved, terms: Floats, lam: float, inverse_total: float, x: Floats, slopes: Floats
) -> tuple[float, float]:
    """Minimises over each coefficient in turn, and keeps the rows' `slopes` current but for the intercept's move.

    Returns the decrease of the objective, and the largest product of a coefficient and its violation.
    """
    starts, all_rows, all_values = curved.columns
    total = decrease = leverage = 0.0
    for i in range(len(slopes)):
        total += slopes[i]
    for j in range(len(x)):
        rows, values = all_rows[starts[j] : starts[j + 1]], all_values[starts[j] :]
        gradient = -curved.sums[j] * total * inverse_total
        for t in range(len(rows)):
            gradient += values[t] * slopes[rows[t]]
        free, kink = curved.diagonal[j] * x[j] - gradient * curved.factors[j], lam * terms[j, LASSO]
        curvature = curved.diagonal[j] + lam * terms[j, RIDGE]
        target = (free - min(max(free, -kink), kink)) / curvature
        target = min(max(target, terms[j, LOWER]), terms[j, UPPER])
        step = target - x[j]
        if step != 0:
            x[j] = target
            weighted, move = curved.weighted[starts[j] :], step * curved.factors[j]
            for t in range(len(rows)):
                slopes[rows[t]] += move * weighted[t]
            total += move * curved.sums[j]
            decrease += curvature * step * step / 2
            leverage = max(leverage, abs(curvature * step * target))
    return decrease, leverage
