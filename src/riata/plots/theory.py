"""Ridge's shrinkage, the constraint region, bias against variance, and paths side by side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from riata.arrays import Floats
from riata.plots.models import lambda_axis, path
from riata.plots.style import ACCENT, GUIDE, INK, PALETTE, POINT, as_text, new_axes, new_figure, shortened

_MOST_MARKERS = 40


def shrinkage(lambdas: Sequence[float], shares: Floats, axes: Any) -> Any:
    """`shares` has a row for each λ."""
    from matplotlib.ticker import MaxNLocator

    axes, directions = new_axes(axes), 1 + np.arange(shares.shape[1])
    for j, (lam, line) in enumerate(zip(lambdas, shares, strict=True)):
        marker, label = "o" if len(line) <= _MOST_MARKERS else None, f"λ = {lam:.4g} ({line.sum():,.1f} df)"
        axes.plot(directions, line, color=PALETTE[j % len(PALETTE)], lw=1.6, marker=marker, ms=4, label=label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="principal direction (most variance first)", ylabel="share that ridge keeps", ylim=(0, 1.03))
    axes.legend(fontsize="small")
    return axes


class Contours(NamedTuple):
    u: Floats
    v: Floats
    losses: Floats  # a row for each v
    levels: Floats
    touching: float | None  # the level that passes through the solution


def constraint(
    contours: Contours,
    boundary: Floats,
    estimate: Floats,
    solution: Floats,
    names: Sequence[str],
    title: str,
    axes: Any,
) -> Any:
    axes, (*surface, levels, touching) = new_axes(axes), contours
    axes.axhline(0, color=GUIDE, lw=0.8)
    axes.axvline(0, color=GUIDE, lw=0.8)
    axes.fill(*boundary.T, facecolor=(POINT, 0.25), edgecolor=POINT, lw=1.4, label="allowed by the penalty")
    axes.contour(*surface, levels, colors=ACCENT, linewidths=0.7, alpha=0.4)
    if touching is not None:
        axes.contour(*surface, [touching], colors=ACCENT, linewidths=1.6)
    axes.plot([], [], color=ACCENT, lw=1.6, label="equal loss")
    axes.plot(*estimate, "+", color=INK, ms=9, mew=1.6, label="without a penalty")
    axes.plot(*solution, "o", color=INK, ms=6, label="solution")
    for set_label, name in zip((axes.set_xlabel, axes.set_ylabel), names, strict=True):
        set_label(f"{shortened(name)}\n(coefficient × standard deviation)", **as_text(name))
    axes.set(title=title, aspect="equal")
    axes.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)  # no corner is free
    return axes


def bias_variance(
    lambdas: Floats, bias_squared: Floats, variance: Floats, title: str, error_name: str, axes: Any
) -> Any:
    axes, order, error = new_axes(axes), np.argsort(lambdas), bias_squared + variance
    marker, best = "o" if len(lambdas) < 3 else None, error.argmin()
    axes.plot(lambdas[order], error[order], color=INK, lw=2.2, marker=marker, label="error")
    axes.plot(lambdas[order], bias_squared[order], color=ACCENT, lw=1.4, ls="--", marker=marker, label="bias²")
    axes.plot(lambdas[order], variance[order], color=POINT, lw=1.4, marker=marker, label="variance")
    axes.plot(lambdas[best], error[best], "o", color=INK, ms=6, label=f"least, at λ = {lambdas[best]:.3g}")
    lambda_axis(axes, lambdas)
    # One end may be so high that it would flatten the valley, which is the part that matters.
    top = min(error.max(), max(4 * error[best], 1.5 * error[order[[0, -1]]].min()) or np.inf)
    axes.set(title=title, ylabel=error_name, ylim=(0, 1.05 * top or 1))
    axes.legend(fontsize="small")
    return axes


def paths(panels: Sequence[tuple[str, Floats, Floats]], names: Sequence[str], axes: Any) -> Any:
    """Each panel has its title, its λ, and effects with a column for each λ, whose first rows have the `names`."""
    axes = new_figure((1 + 3.6 * len(panels), 4.2), 1, len(panels), sharey=True) if axes is None else axes
    low = min(effects.min(initial=0) for _, _, effects in panels)
    high = max(effects.max(initial=0) for _, _, effects in panels)
    margin, axes = 0.05 * (high - low) or 1, np.ravel(axes)
    for panel, (title, lambdas, effects) in zip(axes, panels, strict=True):
        order = np.argsort(-lambdas, kind="stable")
        panel.set(title=title, ylim=(low - margin, high + margin))  # first, since the labels are placed by it
        path(lambdas[order], None, effects[:, order], names, panel)
    for panel in axes[1:]:
        panel.set_ylabel("")
    return axes
