"""What each training row leaves unexplained, and how much it sways the fit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from riata.arrays import Floats
from riata.inference.rows import Evaluated
from riata.plots import Diagnostics

KINDS = ("response", "pearson", "deviance")


def residuals(fit: Evaluated, kind: str) -> Floats:
    loss = fit.likelihood.loss
    differences = loss.y - fit.family.link_function.mean(fit.eta)
    if kind == "response":
        return differences
    halves, slopes, curvatures = fit.family.row_losses(loss.y, loss.constants, fit.eta)
    squares = squared_pearson(slopes, curvatures) if kind == "pearson" else 2 * np.maximum(halves, 0)
    return np.where(loss.weights > 0, np.copysign(np.sqrt(squares * fit.rows.precisions()), differences), 0)


def squared_pearson(slopes: Floats, curvatures: Floats) -> Floats:
    return np.where(slopes == 0, 0, slopes * (slopes / curvatures))


def standardised(fit: Evaluated, kind: str, dispersion: float) -> Floats:
    """Residuals over their own standard deviations. That of a row which the fit must pass through is NaN."""
    return np.where(fit.leverages < 1, residuals(fit, kind) / np.sqrt(dispersion * (1 - fit.leverages)), np.nan)


def cooks_distances(fit: Evaluated, dispersion: float) -> Floats:
    odds = fit.leverages / (1 - fit.leverages)
    return standardised(fit, "pearson", dispersion) ** 2 * odds / len(fit.estimate.kept)


def for_plots(fit: Evaluated, dispersion: float) -> Diagnostics:
    loss, pearson, (low, high) = fit.rows.outcomes.loss, standardised(fit, "pearson", dispersion), fit.family.mean_range
    rows = np.flatnonzero((loss.weights > 0) & np.isfinite(pearson))
    y, eta, repeats = loss.y[rows], fit.eta[rows] + fit.sample.y_shift, fit.rows.repeats_of(rows)
    return Diagnostics(
        rows=fit.rows.places(rows),
        weights=loss.weights[rows],
        repeats=repeats,
        y=y,
        fitted=fit.family.link_function.mean(eta),
        eta=eta,
        pearson=pearson[rows],
        deviance=standardised(fit, "deviance", dispersion)[rows],
        leverage=fit.leverages[rows],
        cooks_distance=cooks_distances(fit, dispersion)[rows],
        is_coarse=bool(repeats @ ((y <= low) | (y >= high)) > 0.3 * repeats.sum()),
    )


class Influence(NamedTuple):
    """The rows that stand out."""

    rows: tuple[int, ...]
    """Those whose Cook's distance is over 1, largest first."""
    largest: float
    n_decisive: int
    """How many have leverage 1."""

    @classmethod
    def of(cls, fit: Evaluated, dispersion: float) -> Influence:
        distances = np.nan_to_num(cooks_distances(fit, dispersion), posinf=np.inf)
        rows = np.flatnonzero(distances > 1)
        rows = rows[np.argsort(-distances[rows], kind="stable")]
        return cls(
            tuple(fit.rows.places(rows[:100]).tolist()),
            float(distances.max()),
            int(np.count_nonzero(fit.leverages == 1)),
        )
