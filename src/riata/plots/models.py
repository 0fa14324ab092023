"""The coefficient path, the cross-validation curve, and one model's coefficients and survival curves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from riata.arrays import Flags, Floats
from riata.plots.style import ACCENT, FAINT, GUIDE, INK, PALETTE, POINT, as_text, new_axes, shortened

_LABEL_GAP = 0.048  # of the axes' height


def lambda_axis(axes: Any, lambdas: Floats) -> None:
    """The penalty falls to the right, so that models grow in the direction of reading."""
    if lambdas.min() > 0:
        axes.set_xscale("log")
    elif lambdas.max() > 0:
        axes.set_xscale("symlog", linthresh=lambdas[lambdas > 0].min())
    axes.xaxis.set_inverted(True)
    axes.set_xlabel("λ (models grow to the right)")


def path(x: Floats, x_name: str | None, effects: Floats, names: Sequence[str], axes: Any) -> Any:
    """`effects` has a column for each x, and its first rows have the `names`. Without `x_name`, x is λ."""
    from matplotlib.collections import LineCollection

    axes, marker = new_axes(axes), "o" if len(x) < 3 else None
    if len(rest := effects[len(names) :]):
        axes.add_collection(LineCollection([np.column_stack([x, line]) for line in rest], colors=FAINT, linewidths=0.6))
    lines = [
        axes.plot(x, line, color=PALETTE[j % len(PALETTE)], lw=1.6, marker=marker)[0]
        for j, line in enumerate(effects[: len(names)])
    ]
    axes.axhline(0, color=GUIDE, lw=0.8)
    if x_name is None:
        lambda_axis(axes, x)
    else:
        axes.set_xlabel(x_name)
    axes.set_ylabel("coefficient × the column's standard deviation")
    axes.margins(x=0)
    axes.autoscale_view()
    low, high = axes.get_ylim()
    ends = effects[: len(lines), -1]
    for line, name, end, height in zip(lines, names, ends, _spread((ends - low) / (high - low)), strict=False):
        leader = {"arrowstyle": "-", "color": line.get_color(), "lw": 0.6, "relpos": (0, 0.5), "shrinkA": 0}
        axes.annotate(
            shortened(name),
            (x[-1], end),
            (1.04, height),
            textcoords="axes fraction",
            arrowprops=leader,
            annotation_clip=False,
            color=line.get_color(),
            va="center",
            size="small",
            **as_text(name),
        )
    return axes


def stability(shares: Floats, names: Sequence[str], threshold: float, axes: Any) -> Any:
    """`shares` has a column for each size of selection, from 1."""
    from matplotlib.ticker import MaxNLocator

    axes = new_axes(axes)
    axes.set_ylim(0, 1.02)
    axes.axhline(threshold, color=INK, ls="--", lw=1.2, label=f"threshold: {threshold:.2g}")
    shares = np.column_stack([np.zeros(len(shares)), shares])
    path(np.arange(shares.shape[1], dtype=float), "columns that each resample may select", shares, names, axes)
    axes.set_ylabel("share of resamples that select the column")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(fontsize="small", loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    return axes


def _spread(heights: Floats) -> Floats:
    """Moves labels apart, in their order, as little as it takes to keep them from overlapping."""
    from scipy.optimize import isotonic_regression

    order, gap = np.argsort(heights), min(_LABEL_GAP, 1 / max(len(heights), 1))
    steps, spread = gap * np.arange(len(heights)), np.empty(len(heights))
    if len(heights):
        spread[order] = isotonic_regression(heights[order] - steps).x.clip(0, 1 - steps[-1]) + steps
    return spread


def error_curves(
    curves: Mapping[str, tuple[Floats, Floats, Floats]],
    chosen: str,
    choices: Mapping[str, float],
    error_name: str,
    axes: Any,
) -> Any:
    """Each curve has its λ, mean errors and standard errors. `choices` are the λ to mark on the `chosen` one."""
    axes = new_axes(axes)
    for j, (label, (lambdas, mean, se)) in enumerate(curves.items()):
        order, colour, is_chosen = np.argsort(lambdas), PALETTE[j % len(PALETTE)], label == chosen
        bars = axes.errorbar(
            lambdas[order], mean[order], se[order], color=colour, lw=2 if is_chosen else 1, elinewidth=0.8, label=label
        )
        bars[2][0].set_alpha(0.4 if is_chosen else 0.12)
    lambdas, mean, _ = curves[chosen]
    for (label, lam), style in zip(choices.items(), ("--", ":"), strict=True):
        axes.axvline(lam, color=INK, ls=style, lw=1.2, label=label)
        axes.plot(lam, mean[lambdas == lam][0], "o", color=INK, ms=5, zorder=3)
    lambda_axis(axes, np.concatenate([lambdas for lambdas, _, _ in curves.values()]))
    if np.nanmax(mean) > 3 * (reference := mean[lambdas.argmax()]) > 0:  # a blow-up would flatten the part that matters
        axes.set_ylim(0, 3 * reference)
    axes.set_ylabel(f"held-out {error_name} ± 1 standard error")
    axes.legend(fontsize="small")
    return axes


def criteria(lambdas: Floats, curves: Mapping[str, tuple[Floats, float]], axes: Any) -> Any:
    """Each curve has its values and its chosen λ. Several are drawn less their least values, to share a scale."""
    axes, order, is_single = new_axes(axes), np.argsort(lambdas), len(curves) == 1
    for j, (label, (values, lam)) in enumerate(curves.items()):
        values = np.where(np.isfinite(values), values - (0 if is_single else values.min()), np.nan)
        axes.plot(lambdas[order], values[order], color=PALETTE[j % len(PALETTE)], lw=1.8, label=label)
        axes.plot(lam, values[lambdas == lam][0], "o", color=PALETTE[j % len(PALETTE)], mec="white", ms=8, zorder=3)
    lambda_axis(axes, lambdas)
    if not is_single:
        axes.set_yscale("symlog", linthresh=10)
        axes.set_ylim(bottom=-0.5)
    axes.set_ylabel("criterion" if is_single else "criterion, less its least value")
    axes.legend(fontsize="small")
    return axes


def scores(lambdas: Floats, curves: Mapping[str, Floats], chosen: float, name: str, axes: Any) -> Any:
    axes, order = new_axes(axes), np.argsort(lambdas)
    for (label, values), colour in zip(curves.items(), PALETTE, strict=False):
        axes.plot(lambdas[order], values[order], color=colour, lw=1.8, label=label)
    axes.axvline(chosen, color=INK, ls="--", lw=1.2, label=f"chosen: λ = {chosen:.3g}")
    lambda_axis(axes, lambdas)
    axes.set_ylabel(name)
    axes.legend(fontsize="small")
    return axes


def steps(values: Floats, se: Floats, chosen: int, name: str, axes: Any) -> Any:
    from matplotlib.ticker import MaxNLocator

    axes, values = new_axes(axes), np.where(np.isfinite(values), values, np.nan)
    bars = axes.errorbar(
        np.arange(len(values)), values, np.nan_to_num(se), color=PALETTE[0], marker="o", ms=3.5, elinewidth=0.8
    )
    bars[2][0].set_alpha(0.4)
    axes.axvline(chosen, color=INK, ls="--", lw=1.2, label=f"best: {chosen:,}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="steps", ylabel=name + " ± 1 standard error" * bool(np.isfinite(se).any()))
    axes.legend(fontsize="small")
    return axes


def coefficients(
    names: Sequence[str],
    values: Floats,
    limits: Floats | None,
    x_name: str,
    axes: Any,
    *,
    are_ratios: bool = False,
    marks: Mapping[str, Flags] | None = None,
) -> Any:
    """`marks` says which points to pick out, under what label. An infinite limit runs to the edge."""
    axes, rows = new_axes(axes, 1.4 + 0.26 * max(len(names), 3)), np.arange(len(names))
    axes.axvline(int(are_ratios), color=GUIDE, lw=0.8)
    if limits is None:
        axes.barh(rows, values, 0.65, color=np.where(values > 0, POINT, ACCENT).tolist())
    else:
        axes.hlines(rows, *limits.T, color=POINT, lw=1.6)
        axes.plot(values, rows, "o", color=POINT, ms=5)
        for row in rows[np.isinf(limits).all(axis=1)]:
            axes.axhline(row, color=POINT, lw=0.8, ls=":")
    for label, marked in (marks or {}).items():
        if marked.any():
            axes.plot(values[marked], rows[marked], "D", color=ACCENT, ms=6, label=label)
            axes.legend(fontsize="small", loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    if are_ratios:
        _ratio_axis(axes)
    if not len(names):
        axes.text(
            0.5, 0.5, "no column has a coefficient", ha="center", transform=axes.transAxes, backgroundcolor="white"
        )
    axes.set_yticks(rows, list(map(shortened, names)), **as_text(*names))
    axes.set(xlabel=x_name, ylim=(max(len(names), 1) - 0.4, -0.6))
    return axes


def _ratio_axis(axes: Any) -> None:
    from matplotlib import ticker

    axes.set_xscale("log")
    low, high = axes.get_xlim()
    steps = (1, 2, 5) if high < 300 * low else (1,)
    axes.xaxis.set_major_locator(
        ticker.MaxNLocator(7, steps=[1, 2, 5, 10]) if high < 5 * low else ticker.LogLocator(subs=steps)
    )
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_locator(ticker.NullLocator())


def survival(times: Floats, curves: Floats, names: Sequence[str], axes: Any) -> Any:
    """The first of the `curves` have the `names`, and the others are grey."""
    axes, steps = new_axes(axes), np.append(times.min(initial=0), times)
    curves = np.column_stack([np.ones(len(curves)), curves])
    for curve in curves[len(names) : 500]:
        axes.step(steps, curve, where="post", color=FAINT, lw=0.6)
    lines = [
        axes.step(steps, curve, where="post", color=colour, lw=1.8)[0]
        for curve, colour in zip(curves[: len(names)], PALETTE, strict=False)
    ]
    for text in axes.legend(lines, list(map(shortened, names)), fontsize="small").get_texts():
        text.set(**as_text(*names))
    axes.set(xlabel="time", ylabel="chance of no event yet", ylim=(0, 1.02), xlim=(steps[0], None))
    return axes
