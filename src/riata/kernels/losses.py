"""Row losses with their derivatives in the linear predictor.

The C library's exp and log take one number at a time. These series vectorise, and are accurate to a few roundings.
"""

import numpy as np

from riata.arrays import Floats
from riata.kernels.jit import helper, kernel, ordered_helper

LOGISTIC, POISSON = range(2)

_LARGEST_EXPONENT = 700.0
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has trailing zero bits


@ordered_helper
def _split_exp(x: float) -> tuple[float, float]:
    """A power of two and a small `rest`, with exp(x) = power · (1 + rest)."""
    x = x if x < _LARGEST_EXPONENT else _LARGEST_EXPONENT
    x = x if x > -_LARGEST_EXPONENT else -_LARGEST_EXPONENT
    doublings = np.rint(x * 1.4426950408889634)
    r = x - doublings * _LOG_2_HIGH - doublings * _LOG_2_LOW
    r2 = r * r
    even = 1 / 2 + r2 * (1 / 24 + r2 * (1 / 720 + r2 * (1 / 40320 + r2 * (1 / 3628800 + r2 * (1 / 479001600)))))
    odd = 1 / 6 + r2 * (1 / 120 + r2 * (1 / 5040 + r2 * (1 / 362880 + r2 * (1 / 39916800))))
    # Adding 2⁵² leaves the integer in the low bits, from where it shifts into the exponent field.
    bits = np.float64(doublings + (2.0**52 + 1023)).view(np.int64) << 52
    return np.int64(bits).view(np.float64), r + r2 * (even + r * odd)


@ordered_helper
def _log1p(x: float) -> float:
    """log(1 + x) for x from 0 to 1, by the series for atanh."""
    halved = 1.0 if x > 0.4142 else 0.0
    s = (x - halved) / (x + 2 + halved)
    s2 = s * s
    s4 = s2 * s2
    even = 2 / 3 + s4 * (2 / 7 + s4 * (2 / 11 + s4 * (2 / 15 + s4 * (2 / 19))))
    odd = 2 / 5 + s4 * (2 / 9 + s4 * (2 / 13 + s4 * (2 / 17)))
    return halved * 0.6931471805599453 + s * (2 + s2 * (even + s2 * odd))


@ordered_helper
def _log(x: float) -> float:
    """For x of at least 1."""
    bits = np.float64(x).view(np.int64)
    doublings = np.int64((bits >> 52) | 0x4330000000000000).view(np.float64) - (2.0**52 + 1023)
    fraction = np.int64((bits & 0xFFFFFFFFFFFFF) | 0x3FF0000000000000).view(np.float64)
    return float(doublings * 0.6931471805599453 + _log1p(fraction - 1))


@ordered_helper
def _logistic_row(eta: float, y: float, entropy: float) -> tuple[float, float, float]:
    power, rest = _split_exp(-abs(eta))
    odds = power + power * rest
    likely = 1 / (1 + odds)
    unlikely = odds * likely
    surprise = 1 - y if eta > 0 else y  # the share of the outcome that eta makes less likely
    slope = surprise - unlikely if eta > 0 else unlikely - surprise
    return _log1p(odds) + surprise * abs(eta) - entropy, slope, likely * unlikely


@ordered_helper
def _poisson_row(eta: float, y: float, log_y: float) -> tuple[float, float, float]:
    # Measuring eta from log y keeps the small difference of two large numbers accurate.
    error = eta - log_y
    power, rest = _split_exp(error)
    ratio = power + power * rest
    slope = y * (power - 1 + power * rest) if y > 0 else ratio
    return slope - y * error, slope, y * ratio if y > 0 else ratio


@helper
def row_losses(
    formula: int, y: Floats, constants: Floats, weights: Floats, eta: Floats, slopes: Floats, curvatures: Floats
) -> float:
    """The weighted half deviance. Writes the weighted first and second derivatives of each row."""
    total = 0.0
    if formula == LOGISTIC:
        for i in range(len(y)):
            loss, slope, curvature = _logistic_row(eta[i], y[i], constants[i])
            weight = weights[i]
            total += weight * loss
            slopes[i], curvatures[i] = weight * slope, weight * curvature
    else:
        for i in range(len(y)):
            weight = weights[i]
            loss, slope, curvature = _poisson_row(eta[i] if weight > 0 else 0.0, y[i], constants[i])
            total += weight * loss
            slopes[i], curvatures[i] = weight * slope, weight * curvature
    return total


@kernel
def evaluate(
    formula: int,
    y: Floats,
    constants: Floats,
    weights: Floats,
    etas: Floats,
    losses: Floats,
    slopes: Floats,
    curvatures: Floats,
) -> None:
    """`row_losses` for each row of `etas`. The curvatures are those of the last."""
    for k in range(len(etas)):
        losses[k] = row_losses(formula, y, constants, weights, etas[k], slopes[k], curvatures)


@kernel
def multinomial(y: Floats, weights: Floats, scratch: Floats, losses: Floats, etas: Floats, expected: Floats) -> None:
    """Replaces `etas` (model × class × row) by the slopes. `expected` gets the last model's weighted probabilities."""
    peaks, sums, own = scratch[0], scratch[1], scratch[2]
    for k in range(len(etas)):
        for i in range(len(y)):
            peaks[i], sums[i], own[i] = etas[k, 0, i], 0.0, 0.0
        for label in range(1, len(expected)):
            eta = etas[k, label]
            for i in range(len(y)):
                peaks[i] = eta[i] if eta[i] > peaks[i] else peaks[i]
        for label in range(len(expected)):
            eta = etas[k, label]
            for i in range(len(y)):
                own[i] += peaks[i] - eta[i] if y[i] == label else 0.0
                power, rest = _split_exp(eta[i] - peaks[i])
                eta[i] = power + power * rest
                sums[i] += eta[i]
        total = 0.0
        for i in range(len(y)):
            total += weights[i] * (_log(sums[i]) + own[i])
            sums[i] = weights[i] / sums[i]
        losses[k] = total
        for label in range(len(expected)):
            eta, shares = etas[k, label], expected[label]
            for i in range(len(y)):
                shares[i] = eta[i] * sums[i]
                eta[i] = shares[i] - (weights[i] if y[i] == label else 0.0)
