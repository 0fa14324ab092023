"""The covariance of the estimates: from the model, or from the spread of the rows' or clusters' scores."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from riata import checks
from riata.arrays import Floats, Indices
from riata.errors import InputError
from riata.inference.rows import Evaluated
from riata.results.text import Frozen

KINDS = ("model", "sandwich", "HC0", "HC1", "HC2", "HC3")


@dataclass(frozen=True, eq=False)
class Covariance(Frozen):
    root: Floats
    """The covariance of Z's coefficients is rootᵀ·root. A variance taken from the root never cancels."""
    kind: str
    df: float
    """That of the t distribution for Wald tests, which is infinite for the normal."""
    n_clusters: int | None = None
    is_degenerate: bool = False
    """Whether some estimate rests on one row or cluster, whose residuals it makes 0."""

    @property
    def is_robust(self) -> bool:
        return self.kind != "model"

    def std_errors(self, functionals: Floats) -> Floats:
        return np.linalg.norm(functionals @ self.root.T, axis=-1)


def of_model(fit: Evaluated, dispersion: float, df_residual: float) -> Covariance:
    df = df_residual if fit.family.estimates_dispersion else math.inf
    return Covariance(fit.root * math.sqrt(dispersion / fit.total_weight), "model", df)


def of_rows(fit: Evaluated, kind: str, df_residual: float) -> Covariance:
    squares = fit.rows.per_observation(fit.position.slopes**2)
    if kind in ("HC2", "HC3"):
        if (alone := fit.leverages == 1).any():
            raise InputError(
                f"row {alone.argmax()} has leverage 1 (it alone decides a coefficient), so {kind} is undefined; "
                'merge its level, or use covariance="HC1"'
            )
        squares /= (1 - fit.leverages) ** (1 if kind == "HC2" else 2)
    columns = fit.likelihood.columns
    meat = fit.information.basis.gram(columns, squares, columns.gram(squares))
    factor = math.nan if df_residual <= 0 else fit.rows.count / df_residual if kind == "HC1" else 1
    df = df_residual if fit.family.estimates_dispersion else math.inf
    root = _sandwich(fit, meat) * math.sqrt(factor)
    return Covariance(root, "HC0" if kind == "sandwich" else kind, df, None, len(root) < len(fit.root))


def cluster_codes(labels: object, weights: Floats) -> Indices:
    codes = checks.labels(labels, "clusters", len(weights))[1]
    if np.ptp(codes[weights > 0]) == 0:
        raise InputError("clusters has one label only; at least two are needed, and tens for reliable errors")
    return codes


def of_clusters(fit: Evaluated, codes: Indices, kind: str, df_residual: float) -> Covariance:
    """Reads the rows in order of their clusters, so that only a block's sums are held at once."""
    used = fit.sample.loss.weights.nonzero()[0]
    order = used[np.argsort(codes[used], kind="stable")]
    codes, slopes, basis = codes[order], fit.position.slopes[order], fit.information.basis
    columns, edges = fit.sample.columns(fit.likelihood.columns.index, rows=order), dict[int, tuple[Indices, Floats]]()

    def of_block(rows: slice) -> Floats:
        starts = np.flatnonzero(np.diff(codes[rows], prepend=-1))
        sums = basis.reduce(np.add.reduceat(columns.read(rows).transposed() * slopes[rows], starts, axis=1).T)
        ends = sorted({0, len(starts) - 1})  # these clusters may go on in other blocks
        edges[rows.start] = codes[rows][starts[ends]], sums[ends]
        return sums[1:-1].T @ sums[1:-1]

    meat = columns.workers.sum(of_block, columns.parts_for(columns.width), 8 * columns.width**2)
    labels, sums = map(np.concatenate, zip(*(edges[start] for start in sorted(edges)), strict=True))
    sums = np.add.reduceat(sums, np.flatnonzero(np.diff(labels, prepend=-1)))
    count = 1 + int(np.count_nonzero(np.diff(codes)))
    factor = math.nan if df_residual <= 0 else (fit.rows.count - 1) / df_residual if kind == "HC1" else 1
    root = _sandwich(fit, meat + sums.T @ sums) * math.sqrt(factor * count / (count - 1))
    return Covariance(
        root, "HC1" if kind == "HC1" else "HC0", count - 1, count, len(root) < min(len(fit.root), count - 1)
    )


def _sandwich(fit: Evaluated, meat: Floats) -> Floats:
    white = fit.information.whiten(fit.information.whiten(meat).T)
    typical = float(fit.rows.per_observation(fit.position.slopes**2).sum() / fit.position.curvatures.sum())
    if not white.diagonal().max(initial=0) > 1e-12 * typical:
        return np.full((1, fit.root.shape[1]), np.nan)
    triangle, order, rank, _ = lapack.dpstrf(white, tol=1e-12 * typical)
    return np.triu(triangle[:rank]) @ fit.root[order - 1]
