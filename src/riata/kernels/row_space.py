"""The steps of the elastic net's n × n form. See `solve.row_space`."""

from riata.arrays import Array, Floats
from riata.kernels import blas
from riata.kernels.jit import kernel
from riata.kernels.penalty import LASSO, LOWER, RIDGE, UPPER

# Rows of the table of coefficients.
POINT, GRADIENT, RATE, CHANGE, TURN, TARGET, PIECE, NEXT_PIECE, ROWS = range(9)


@kernel
def respond(terms: Floats, lam: float, length: float, table: Floats) -> tuple[float, bool]:
    """Sets each `TARGET`, given that the gradient changes by `CHANGE` and `length` times `TURN`.

    `NEXT_PIECE` gets the linear piece that it is on: ±1 if it is free, 0 at the kink, and ±2 at a bound. Returns the
    product of the steps with `TURN`, and whether all are on their `PIECE`.
    """
    product, is_same = 0.0, True
    for j in range(table.shape[1]):
        x, kink = table[POINT, j], lam * terms[j, LASSO]
        smooth = table[GRADIENT, j] + lam * terms[j, RIDGE] * x + table[CHANGE, j] + length * table[TURN, j]
        free = min(max(0.0, x - (smooth + kink) * table[RATE, j]), x - (smooth - kink) * table[RATE, j])
        target = table[TARGET, j] = min(max(free, terms[j, LOWER]), terms[j, UPPER])
        piece = (target > 0) - (target < 0) if kink > 0 else 1
        piece = -2 if target <= terms[j, LOWER] else 2 if target >= terms[j, UPPER] else piece
        table[NEXT_PIECE, j], is_same = piece, is_same & (piece == table[PIECE, j])
        product += (target - x) * table[TURN, j]
    return product, is_same


@kernel
def solve(products: Floats, base: float, roots: Floats, lam: float, work: Floats, right: Floats, status: Array) -> None:
    """Solves (I + diag(roots)·(products + base)·diag(roots) / λ) x = right in place, unless it sets `status`."""
    n = len(roots)
    for i in range(n):
        source, target, others, scale = products[i, i:], work[i, i:], roots[i:], roots[i] / lam
        for j in range(n - i):
            target[j] = (source[j] + base) * scale * others[j]
        target[0] += 1
    blas.posv((blas.LOWER, n, 1, work, work.shape[1], right, n, status))
