"""Updates of an upper, row-major Cholesky factor that fills the top left corner of a larger square array."""

import math

from riata.arrays import Floats, Indices
from riata.kernels import blas
from riata.kernels.blas import LOWER, PLAIN, RIGHT, TRANSPOSED
from riata.kernels.jit import helper

PIVOT_FLOOR = 2e-13
_BLOCK = 48


@helper
def extend(factor: Floats, size: int, goal: int, matrix: Floats, order: Indices, shifts: Floats) -> None:
    """Grows the factor of `matrix[order][:, order] + diag(shifts)` from `size` columns to `goal`.

    The whole diagonal is raised a little above rounding, so a dependent column gets a small pivot in place of zero.
    Steps along it are then long, and end at a breakpoint. Raising only the small pivots would let errors compound.
    """
    stride = len(factor)
    for start in range(size, goal, _BLOCK):
        stop = min(start + _BLOCK, goal)
        for new in range(start, stop):
            source = matrix[order[new]]
            for i in range(new + 1):
                factor[i, new] = source[order[i]]
            factor[new, new] += shifts[new] + PIVOT_FLOOR * source[order[new]]
        width, above, corner = stop - start, factor[0, start:], factor[start, start:]
        blas.trsm((RIGHT, LOWER, TRANSPOSED, PLAIN, width, start, 1.0, factor, stride, above, stride))
        blas.syrk((LOWER, PLAIN, width, start, -1.0, above, stride, 1.0, corner, stride))
        for i in range(start, stop):
            row = factor[i, i:]
            above = factor[start, i:]
            blas.gemv((PLAIN, stop - i, i - start, -1.0, above, stride, above, stride, 1.0, row, 1))
            pivot = math.sqrt(max(abs(row[0]), PIVOT_FLOOR * matrix[order[i], order[i]], 1e-290))
            for j in range(stop - i):
                row[j] /= pivot
            row[0] = pivot


@helper
def remove(factor: Floats, size: int, position: int, solved: Floats, carried: Floats) -> None:
    """Deletes a column. `solved` is a right-hand side after `solve_transposed`, and stays so. `carried` is scratch."""
    tail = size - 1 - position
    for i in range(position + 1):
        # Going through `carried` is quicker than an overlapping copy.
        blas.copy((tail, factor[i, position + 1 :], 1, carried[position:], 1))
        blas.copy((tail, carried[position:], 1, factor[i, position:], 1))
    # Each rotation finishes one row, and carries what is left of the deleted row down to the next.
    for i in range(position, size - 1):
        finished, top, bottom = factor[i, i:], carried[i:], factor[i + 1, i + 1 :]
        length = math.sqrt(top[0] * top[0] + bottom[0] * bottom[0])
        cosine, sine = top[0] / length, bottom[0] / length
        for j in range(size - 1 - i):
            upper, lower = top[j], bottom[j]
            finished[j], top[j] = cosine * upper + sine * lower, cosine * lower - sine * upper
        solved[i], solved[i + 1] = cosine * solved[i] + sine * solved[i + 1], cosine * solved[i + 1] - sine * solved[i]


@helper
def solve(factor: Floats, size: int, vector: Floats) -> None:
    blas.trsv((LOWER, TRANSPOSED, PLAIN, size, factor, len(factor), vector, 1))


@helper
def solve_transposed(factor: Floats, size: int, vector: Floats) -> None:
    blas.trsv((LOWER, PLAIN, PLAIN, size, factor, len(factor), vector, 1))
