"""Passes over the scanned gradients of all columns, for the elastic net.

A resting column enters when its gradient times `rates[0]`, or times `rates[1]`, exceeds λ. The rates have opposite
signs, and are 0 for a direction that a bound shuts.
"""

from riata.arrays import Floats
from riata.kernels.jit import kernel


@kernel
def entry_bounds(highest: Floats, lowest: Floats, unit: Floats, error: Floats, rates: Floats, out: Floats) -> None:
    """The highest entry level of a gradient from `lowest · unit − error` to `highest · unit + error`."""
    down, up = rates[0], rates[1]
    for j in range(len(out)):
        out[j] = max((highest[j] * unit[j] + error[j]) * down[j], (lowest[j] * unit[j] - error[j]) * up[j])


@kernel
def forecast(
    current: Floats, last: Floats, earlier: Floats, shares: Floats, unit: Floats, rates: Floats, out: Floats
) -> None:
    """Two entry levels for each column: that of the gradient `shares[0] · last + shares[1] · earlier`, and a rank.

    Entries bend that line, so the rank counts only part of the rise from the `current` level.
    """
    of_last, of_earlier, levels, ranks = shares[0], shares[1], out[0], out[1]
    for j in range(len(levels)):
        down, up = rates[0, j] * unit[j], rates[1, j] * unit[j]
        gradient = of_last * last[j] + of_earlier * earlier[j]
        now, ahead = max(current[j] * down, current[j] * up), max(gradient * down, gradient * up)
        levels[j], ranks[j] = ahead, now + 0.65 * max(ahead - now, 0.0)
