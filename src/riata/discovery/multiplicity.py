"""P-values that allow for many tests, and for many splits."""

from __future__ import annotations

import math

import numpy as np

from riata.arrays import Floats, Indices

_LEAST_QUANTILE = 0.05


def holm(p_values: Floats) -> Floats:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def step_up(bonferroni: Floats) -> Floats:
    """Benjamini and Hochberg's, from p-values times the number of tests."""
    order, adjusted = np.argsort(bonferroni), np.empty(len(bonferroni))
    adjusted[order] = np.minimum.accumulate((bonferroni[order] / np.arange(1, len(order) + 1))[::-1])[::-1]
    return np.minimum(adjusted, 1)


def quantile_prices(count: int) -> tuple[Indices, Floats]:
    """Places among so many sorted p-values, and the factor that makes the best of them valid.

    It is that of Meinshausen, Meier and Bühlmann, for a search over the quantiles from 5% up.
    """
    ranks = np.arange(math.ceil(_LEAST_QUANTILE * count), count + 1)
    return ranks - 1, count / ranks * (1 - math.log(_LEAST_QUANTILE) if count > 1 else 1.0)


def aggregated(p_values: Floats) -> Floats:
    """Over the first axis. The result is not capped at 1."""
    places, prices = quantile_prices(len(p_values))
    return (np.sort(p_values, axis=0)[places] * prices[:, None]).min(axis=0)
