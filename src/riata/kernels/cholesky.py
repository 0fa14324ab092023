"""Updates of an upper, row-major Cholesky factor that fills the top left corner of a larger square array."""

import math

from riata.arrays import Floats, Indices
from riata.kernels import blas
from riata.kernels.blas import LEFT, LOWER, PLAIN, TRANSPOSED
from riata.kernels.jit import helper

PIVOT_FLOOR = 2e-13
_BLOCK = 48
_WORTH_PACKING = 5  # right-hand sides, from which one solve for all is quicker although it copies the factor


@helper
def solve(factor: Floats, size: int, vector: Floats) -> None:
    blas.trsv((LOWER, TRANSPOSED, PLAIN, size, factor, len(factor), vector, 1))


@helper
def solve_transposed(factor: Floats, size: int, vector: Floats) -> None:
    blas.trsv((LOWER, PLAIN, PLAIN, size, factor, len(factor), vector, 1))


@helper
def extend(factor: Floats, size: int, goal: int, matrix: Floats, order: Indices, shifts: Floats) -> None:
    """Grows the factor of `matrix[order][:, order] + diag(shifts)` from `size` columns to `goal`.

    The whole diagonal is raised a little above rounding, so a dependent column gets a small pivot in place of zero.
    Steps along it are then long, and end at a breakpoint. Raising only the small pivots would let errors compound.
    A new column is worked out in the unused row below the diagonal, where it is contiguous.
    """
    stride = len(factor)
    for start in range(size, goal, _BLOCK):
        stop = min(start + _BLOCK, goal)
        for new in range(start, stop):
            source, target = matrix[order[new]], factor[new]
            for i in range(new + 1):
                target[i] = source[order[i]]
        if stop - start >= _WORTH_PACKING:
            blas.trsm((LEFT, LOWER, PLAIN, PLAIN, start, stop - start, 1.0, factor, stride, factor[start], stride))
        else:
            for new in range(start, stop):
                solve_transposed(factor, start, factor[new])
        for new in range(start, stop):
            column, floor = factor[new], PIVOT_FLOOR * matrix[order[new], order[new]]
            for i in range(start, new + 1):
                other, rest = factor[i], column[i]
                for j in range(i):
                    rest -= column[j] * other[j]
                column[i] = rest / other[i] if i < new else math.sqrt(max(abs(rest + shifts[i] + floor), floor, 1e-290))
        for i in range(stop):
            for new in range(max(start, i + 1), stop):
                factor[i, new] = factor[new, i]


@helper
def remove(factor: Floats, size: int, position: int, solved: Floats, carried: Floats) -> None:
    """Deletes a column. `solved` is a right-hand side after `solve_transposed`, and stays so. `carried` is scratch."""
    tail = size - 1 - position
    for i in range(position):
        blas.move(factor[i, position + 1 :], factor[i, position:], tail)
    blas.move(factor[position, position + 1 :], carried[position:], tail)
    # Each rotation finishes one row, and carries what is left of the deleted row down to the next.
    for i in range(position, size - 1):
        finished, top, bottom = factor[i, i:], carried[i:], factor[i + 1, i + 1 :]
        length = math.sqrt(top[0] * top[0] + bottom[0] * bottom[0])
        cosine, sine = top[0] / length, bottom[0] / length
        for j in range(size - 1 - i):
            upper, lower = top[j], bottom[j]
            finished[j], top[j] = cosine * upper + sine * lower, cosine * lower - sine * upper
        solved[i], solved[i + 1] = cosine * solved[i] + sine * solved[i + 1], cosine * solved[i + 1] - sine * solved[i]
