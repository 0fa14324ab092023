"""Four views of a GLM's residuals."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from riata.arrays import Floats, Indices
from riata.errors import InputError
from riata.plots.style import ACCENT, GUIDE, POINT, new_axes, new_figure

_MOST_POINTS = 4000


@dataclass(frozen=True)
class Diagnostics:
    """One value for each row that has residuals."""

    rows: Indices
    weights: Floats
    repeats: Floats
    y: Floats
    fitted: Floats
    eta: Floats
    pearson: Floats
    deviance: Floats
    """Both kinds of residual are standardised."""
    leverage: Floats
    cooks_distance: Floats
    is_coarse: bool
    """Whether y has so few values, or so many zeros, that single residuals cannot look normal."""


def diagnostics(data: Diagnostics, axes: Any = None) -> Any:
    if not len(data.rows):
        raise InputError("the fit passes through every row, so there are no residuals to plot")
    axes = new_figure((10, 7.5), 2, 2) if axes is None else axes
    if np.size(axes) != 4:
        raise InputError(f"the diagnostic plot needs four axes, not {np.size(axes)}")
    trend, shape, spread, influence = map(new_axes, np.ravel(axes))
    bins = _bins(data.eta)
    _trend(trend, data, bins)
    (_calibration if data.is_coarse else _quantiles)(shape, data, bins)
    _spread(spread, data, bins)
    _influence(influence, data)
    return axes


def _bins(values: Floats) -> Indices:
    """Groups of about equal size, in which ties stay together."""
    count = int(np.clip(np.sqrt(len(values)) / 1.5, 1, 25))
    edges = np.quantile(values, np.linspace(0, 1, count + 1)[1:-1])
    return np.unique(np.searchsorted(edges, values), return_inverse=True)[1]


def _means(bins: Indices, values: Floats, weights: Floats) -> Floats:
    return np.bincount(bins, weights * values) / np.bincount(bins, weights)


def _thinned(*extremes: Floats) -> Indices:
    """All rows if they are few, else an even sample and those that are most extreme."""
    count = len(extremes[0])
    if count <= _MOST_POINTS:
        return np.arange(count)
    largest = [np.argpartition(-values, 200)[:200] for values in extremes]
    return np.unique(np.concatenate([np.random.default_rng(0).choice(count, _MOST_POINTS, replace=False), *largest]))


def _scatter(panel: Any, x: Floats, y: Floats, *extremes: Floats) -> None:
    shown = _thinned(*extremes)
    label = "rows" if len(shown) == len(x) else "a sample of rows, and the extremes"
    size, alpha = (6, 0.35) if (is_crowded := len(shown) > 500) else (16, 0.7)
    panel.scatter(x[shown], y[shown], size, POINT, alpha=alpha, lw=0, rasterized=is_crowded, label=label)


def _trend(panel: Any, data: Diagnostics, bins: Indices) -> None:
    if not data.is_coarse:
        _scatter(panel, data.eta, data.pearson, np.abs(data.pearson))
    centres, means = (_means(bins, values, data.repeats) for values in (data.eta, data.pearson))
    errors = 2 / np.sqrt(np.bincount(bins, data.repeats))
    panel.axhline(0, color=GUIDE, lw=1)
    panel.errorbar(centres, means, errors, fmt="o", ms=4, color=ACCENT, label="group mean ± 2 standard errors")
    panel.set(
        title="Residuals: the means should stay near 0",
        xlabel="linear predictor",
        ylabel="standardised Pearson residual",
    )
    panel.legend(fontsize="small", loc="best")


def _calibration(panel: Any, data: Diagnostics, bins: Indices) -> None:
    fitted, observed = (_means(bins, values, data.weights) for values in (data.fitted, data.y))
    panel.axline((fitted[0], fitted[0]), slope=1, color=GUIDE, lw=1)
    panel.plot(fitted, observed, "o", ms=4, color=ACCENT)
    panel.set(
        title="Calibration: groups should lie on the line", xlabel="mean fitted value", ylabel="mean observed value"
    )


def _quantiles(panel: Any, data: Diagnostics, bins: Indices) -> None:
    order = np.argsort(data.deviance)
    repeats, values = data.repeats[order], data.deviance[order]
    normal = scipy.special.ndtri((repeats.cumsum() - repeats / 2) / repeats.sum())
    panel.axline((0, 0), slope=1, color=GUIDE, lw=1)
    _scatter(panel, normal, values, np.abs(normal))
    panel.set(
        title="Tails: rows should lie near the line", xlabel="normal quantile", ylabel="standardised deviance residual"
    )


def _spread(panel: Any, data: Diagnostics, bins: Indices) -> None:
    spreads = np.sqrt(_means(bins, data.pearson**2, data.repeats))
    panel.axhline(1, color=GUIDE, lw=1)
    panel.plot(_means(bins, data.eta, data.repeats), spreads, "o-", ms=4, lw=1, color=ACCENT)
    panel.set(
        title="Variance: the spread should stay near 1",
        xlabel="linear predictor",
        ylabel="root mean square of Pearson residuals",
    )
    panel.set_ylim(0, max(2, 1.1 * spreads.max()))


def _influence(panel: Any, data: Diagnostics) -> None:
    distances = data.cooks_distance
    _scatter(panel, data.leverage, distances, distances, data.leverage)
    for i in np.argsort(-distances)[:3]:
        place, is_left = (data.leverage[i], distances[i]), data.leverage[i] < data.leverage.max() / 2
        panel.plot(*place, "o", ms=4, color=ACCENT)
        shift, side = ((5, 0), "left") if is_left else ((-5, 0), "right")
        panel.annotate(f"row {data.rows[i]}", place, shift, textcoords="offset points", ha=side, va="center", size=8)
    if distances.max() > 0.5:
        panel.axhline(1, color=GUIDE, lw=1)
    panel.set(title="Influence: distances should stay under 1", xlabel="leverage", ylabel="Cook's distance")
    panel.set_xlim(left=0)
