"""Passes over single-precision tiles of rows, for the change in a loss between an anchor and points near it.

Only changes are rounded, so the errors are a share of the distance from the anchor, not of the gradient's terms.
A tile is column × row, with a few more columns and rows of zeros to fill the registers.
"""

from typing import Any

import numpy as np

from riata.arrays import Array, Floats, Indices
from riata.kernels.jit import inlined, kernel, ordered_helper
from riata.kernels.losses import LOGISTIC
from riata.kernels.simd import FOUR, THREE, VECTOR_BYTES, combine_tile, dot_tile

DEPTH = 336  # rows in a tile: an odd number of cache lines, so that its columns do not compete for a place
FARTHEST = 60.0  # the largest change of a linear predictor that is computed rightly

_single = np.float32
_ONE, _TWO, _LIMIT = _single(1), _single(2), _single(FARTHEST + 1)
_LOG_2, _LOG_2_HIGH, _LOG_2_LOW, _PER_DOUBLING = map(_single, (np.log(2), 355 / 512, -2.12194440e-4, 1 / np.log(2)))
_EXP = tuple(_single(1 / factorial) for factorial in (2, 6, 24, 120, 720, 5040))
_ATANH = tuple(_single(2 / odd) for odd in (3, 5, 7, 9))
_ROOT_HALF_BITS = 0x3F3504F3


@ordered_helper
def _expm1(x: Any) -> Any:
    x = x if x < _LIMIT else _LIMIT
    x = x if x > -_LIMIT else -_LIMIT
    doublings = np.rint(x * _PER_DOUBLING)
    r = x - doublings * _LOG_2_HIGH - doublings * _LOG_2_LOW
    r2 = r * r
    rest = r + r2 * (_EXP[0] + r * _EXP[1] + r2 * (_EXP[2] + r * _EXP[3] + r2 * (_EXP[4] + r * _EXP[5])))
    power = np.int32(_single(doublings + _single(2**23 + 127)).view(np.int32) << 23).view(np.float32)
    return power * rest + (power - _ONE)


@ordered_helper
def _log1p(x: Any) -> Any:
    """For x of at least −1/2."""
    doublings = np.int32(np.int32(_single(_ONE + x).view(np.int32) - _ROOT_HALF_BITS) >> 23)
    power = np.int32(np.int32(doublings + 127) << 23).view(np.float32)
    s = (x + (_ONE - power)) / (x + (_ONE + power))
    s2 = s * s
    series = _ATANH[0] + s2 * _ATANH[1] + s2 * s2 * (_ATANH[2] + s2 * _ATANH[3])
    return _single(doublings) * _LOG_2 + s * (_TWO + s2 * series)


@inlined
def _bend(formula: int, anchor: Floats, changes: Floats, grown: Floats) -> Any:
    """Replaces changes in η by those in the slopes. Returns the loss's rise above its tangent, or NaN if too far."""
    weights, means, signs = anchor[0], anchor[1], anchor[2]
    total, far = _single(0), _single(0)
    for i in range(DEPTH):
        far += _ONE if abs(changes[i]) > _single(FARTHEST) else _single(0)
        grown[i] = means[i] * _expm1(changes[i] * signs[i])
    if formula == LOGISTIC:
        for i in range(DEPTH):
            total += weights[i] * (_log1p(grown[i]) - means[i] * changes[i] * signs[i])
            changes[i] = weights[i] * signs[i] * (_ONE - means[i]) * (grown[i] / (_ONE + grown[i]))
    else:
        for i in range(DEPTH):
            total += weights[i] * (grown[i] - means[i] * changes[i])
            changes[i] = weights[i] * grown[i]
    return np.nan if far else total


@kernel
def describe(
    formula: int, rows: Indices, y: Floats, weights: Floats, slopes: Floats, curvatures: Floats, unit: float, out: Array
) -> None:
    """Fills in the `anchors` that `changes` reads, from the derivatives at one. Weights are shares of `unit`."""
    for t in range(len(out)):
        chosen, own, means, signs = rows[t * DEPTH : (t + 1) * DEPTH], out[t, 0], out[t, 1], out[t, 2]
        for i in range(len(chosen)):
            row = np.uint64(chosen[i])
            if formula == LOGISTIC:
                lean = (0.5 - y[row]) * weights[row] - slopes[row]
                own[i], signs[i] = weights[row] * (1 / unit), np.copysign(1, lean)
                means[i] = curvatures[row] / (0.5 * weights[row] + abs(lean))
            else:
                own[i], means[i], signs[i] = 1, curvatures[row] * (1 / unit), 1


@kernel
def changes(tiles: Array, formula: int, anchors: Array, used: Indices, steps: Array, work: Array, out: Floats) -> None:
    """Adds the changes in the gradients to the columns of `out`, and the losses' rises above their tangents to its end.

    `steps` (group × `used` column × 4) lead from the anchor to the points. For each tile, `anchors` has the weights,
    the means, and signs; a logistic mean is that of the less likely outcome, and its sign is −1 if that is a failure.
    """
    groups, width, tile_bytes = len(steps), len(out) - 1, 4 * DEPTH * tiles.shape[1]
    for t in range(len(tiles)):
        tile = tiles[t]
        for i in range(0, DEPTH, THREE * VECTOR_BYTES // 4):
            for group in range(groups):
                combine_tile(tile[0, i:], used, steps[group], work[FOUR * group, i:], (len(used), DEPTH))
        for k in range(FOUR * groups):
            out[width, k] += _bend(formula, anchors[t], work[k], work[FOUR * groups])
        for j in range(0, width, THREE):
            for group in range(groups):
                share = THREE * VECTOR_BYTES // groups + 1  # each group fetches some of these columns of the next tile
                counts = DEPTH, DEPTH, out.shape[1], tile_bytes + group * THREE * 4 * DEPTH // groups, share
                dot_tile(tile[j], work[FOUR * group], out[j, FOUR * group :], tile[j], counts)


@kernel
def gram(tiles: Array, formula: int, anchors: Array, work: Array, out: Floats) -> None:
    """Adds the Hessian at the anchor to the upper triangle of `out`, and to a few entries below it."""
    tile_bytes = 4 * DEPTH * tiles.shape[1]
    for t in range(len(tiles)):
        tile, own, weights, means = tiles[t], work[FOUR], anchors[t, 0], anchors[t, 1]
        for i in range(DEPTH):
            own[i] = weights[i] * means[i] * (_ONE - means[i] if formula == LOGISTIC else _ONE)
        for k in range(0, len(tile) - FOUR + 1, FOUR):
            for j in range(FOUR):
                source, target = tile[k + j], work[j]
                for i in range(DEPTH):
                    target[i] = source[i] * own[i]
            for j in range(0, min(k + FOUR, len(tile) - THREE + 1), THREE):
                counts = DEPTH, DEPTH, out.shape[1], tile_bytes + 4 * DEPTH * min(j // THREE, THREE), VECTOR_BYTES
                dot_tile(tile[j], work[0], out[j, k:], tile[k], counts)
