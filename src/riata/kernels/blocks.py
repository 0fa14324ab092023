"""Penalties on blocks of coefficients: the group lasso, the sparse-group lasso, MCP and SCAD.

Beside its `terms`, each coefficient has a row of `shapes`. A block pays λ·‖NORM·x‖. The slope of a coefficient's lasso
part starts at its kink, holds until |x| is ONSET times that, and then falls at the rate BEND until it is 0.
"""

import math
from typing import NamedTuple

from riata.arrays import Floats, Indices
from riata.kernels.jit import helper, inlined, kernel
from riata.kernels.penalty import LASSO, LOWER, RIDGE, UNIT, UPPER

NORM, BEND, ONSET = range(3)


class Blocks(NamedTuple):
    terms: Floats
    shapes: Floats
    starts: Indices  # of each block in `members`, and their end
    members: Indices  # the coefficients that can move
    is_convex: bool


@helper
def length(shapes: Floats, members: Indices, x: Floats) -> float:
    total = 0.0
    for j in members:
        total += (shapes[j, NORM] * x[j]) ** 2
    return math.sqrt(total)


@helper
def bent(shapes: Floats, j: int, kink: float, size: float) -> float:
    """How far a coefficient of this `size` has come along the part where its slope falls."""
    bend: float = shapes[j, BEND]
    return min(max(size - kink * shapes[j, ONSET], 0.0), kink / bend) if bend > 0 else 0.0


@helper
def _relief(shapes: Floats, j: int, kink: float, size: float) -> float:
    """What the bend takes off the lasso part."""
    along = bent(shapes, j, kink, size)
    return float(shapes[j, BEND] * along * (size - kink * shapes[j, ONSET] - along / 2))


@kernel
def change(blocks: Blocks, lam: float, start: Floats, end: Floats) -> float:
    """The penalty at `end` less that at `start`."""
    terms, shapes, starts, members, is_convex = blocks
    total = 0.0
    for block in range(len(starts) - 1):
        before = after = rise = 0.0
        for j in members[starts[block] : starts[block + 1]]:
            growth, weight, kink = (end[j] - start[j]) * (end[j] + start[j]), shapes[j, NORM], lam * terms[j, LASSO]
            total += kink * (abs(end[j]) - abs(start[j])) + lam * terms[j, RIDGE] * growth / 2
            if not is_convex:
                total -= _relief(shapes, j, kink, abs(end[j])) - _relief(shapes, j, kink, abs(start[j]))
            before, after = before + (weight * start[j]) ** 2, after + (weight * end[j]) ** 2
            rise += weight * weight * growth
        if rise != 0:
            total += lam * rise / (math.sqrt(before) + math.sqrt(after))
    return total


@helper
def pressure(terms: Floats, shapes: Floats, members: Indices, lam: float, gradient: Floats) -> float:
    """The λ that the norm alone would need to hold a block at 0, beside the lasso parts at `lam`."""
    total = 0.0
    for j in members:
        total += (max(abs(gradient[j]) - lam * terms[j, LASSO], 0.0) / shapes[j, NORM]) ** 2
    return math.sqrt(total)


@helper
def _violations(blocks: Blocks, lam: float, x: Floats, gradient: Floats, noise: float, out: Floats) -> float:
    """Writes each violation into `out`, if that has room. Returns the largest above `noise`, in the user's units."""
    terms, shapes, starts, all_members, _ = blocks
    largest = 0.0
    for block in range(len(starts) - 1):
        members = all_members[starts[block] : starts[block + 1]]
        size, share = length(shapes, members, x), 1.0
        if size == 0 and shapes[members[0], NORM] > 0:
            share = 1 - lam / max(pressure(terms, shapes, members, lam, gradient), lam, 1e-300)
        for j in members:
            smooth = gradient[j] + lam * x[j] * (terms[j, RIDGE] + (shapes[j, NORM] ** 2 / size if size > 0 else 0.0))
            kink = lam * terms[j, LASSO]
            kink -= shapes[j, BEND] * bent(shapes, j, kink, abs(x[j]))
            upwards = -smooth - (kink if x[j] >= 0 else -kink) if x[j] < terms[j, UPPER] else 0.0
            downwards = smooth - (kink if x[j] <= 0 else -kink) if x[j] > terms[j, LOWER] else 0.0
            violation = share * max(upwards, downwards, 0.0) if math.isfinite(smooth) else math.inf
            if len(out):
                out[j] = violation
            if violation > noise:
                largest = max(largest, violation * terms[j, UNIT])
    return largest


def worst(blocks: Blocks, lam: float, x: Floats, gradient: Floats, noise: float) -> float:
    return _violations(blocks, lam, x, gradient, noise, x[:0])


@kernel
def violations(blocks: Blocks, lambdas: Floats, points: Floats, gradients: Floats, out: Floats) -> None:
    for k in range(len(lambdas)):
        _violations(blocks, lambdas[k], points[k], gradients[k], 0.0, out[k])


@helper
def shrink_one(terms: Floats, shapes: Floats, j: int, lam: float, curvature: float, free: float) -> float:
    """The x that minimises curvature·x²/2 − free·x and the penalty. The curvature must exceed the bend."""
    kink, curvature = lam * terms[j, LASSO], curvature + lam * terms[j, RIDGE]
    size, onset, bend = max(abs(free) - kink, 0.0) / curvature, kink * shapes[j, ONSET], shapes[j, BEND]
    if bend > 0 and size > onset:
        size = min(onset + (size - onset) * curvature / (curvature - bend), abs(free) / curvature)
    return float(min(max(math.copysign(size, free), terms[j, LOWER]), terms[j, UPPER]))


@inlined
def shrink_block(
    terms: Floats, shapes: Floats, members: Indices, lam: float, curvatures: Floats, free: Floats, size: float
) -> float:
    """`shrink_one` for a block with a norm. Overwrites `free` with the answer, whose `length` is near `size`."""
    for j in members:
        free[j] -= min(max(free[j], -lam * terms[j, LASSO]), lam * terms[j, LASSO])
    # After one step, which is exact if the members are alike, Newton's method rises to the length from below.
    for _ in range(60):
        total = slope = 0.0
        for j in members:
            curvature = curvatures[j] + lam * terms[j, RIDGE]
            inverse = 1 / (curvature * size + lam * shapes[j, NORM] ** 2)
            square = (shapes[j, NORM] * free[j] * inverse) ** 2
            total, slope = total + square, slope + square * curvature * inverse
        step = max(total * (math.sqrt(total) - 1) / slope, -size) if total > 0 else -size
        size += step
        if not abs(step) > 1e-5 * size:
            break
    for j in members:
        free[j] *= size / ((curvatures[j] + lam * terms[j, RIDGE]) * size + lam * shapes[j, NORM] ** 2)
    return size


@kernel
def entry_levels(
    values: Floats, unit: Floats, error: Floats, rates: Floats, labels: Indices, sums: Floats, levels: Floats
) -> None:
    """Raises each group's level to the highest λ at which it enters, for gradients `values · unit ± error`.

    `rates` holds each column's lasso weight, and the inverse of its weight in the norm. With lasso weights, Newton's
    method rises to the level from any lower one. `sums` is scratch.
    """
    lasso, inverses, squares, slopes = rates[0], rates[1], sums[0], sums[1]
    has_lasso = False
    for j in range(len(labels)):
        has_lasso |= lasso[j] > 0
    for row in values:
        for _ in range(100):
            for group in range(len(levels)):
                squares[group] = slopes[group] = 0
            for j in range(len(labels)):
                size = abs(row[j]) * unit[j] + error[j]
                excess = max(size - levels[labels[j]] * lasso[j] if has_lasso else size, 0.0) * inverses[j]
                squares[labels[j]] += excess * excess
                if has_lasso:
                    slopes[labels[j]] += excess * lasso[j] * inverses[j]
            is_moving = False
            for group in range(len(levels)):
                pull = math.sqrt(squares[group])
                if pull > levels[group]:
                    step = (pull - levels[group]) / (1 + slopes[group] / pull)
                    levels[group] += step
                    is_moving |= step > 1e-7 * levels[group]
            if not (is_moving and has_lasso):
                break
