"""Estimates and standard errors from the information of some columns."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from riata.arrays import Floats, Indices
from riata.families import Loss
from riata.inference.residuals import squared_pearson
from riata.inference.rows import Rows, is_estimable
from riata.solve import Information, Likelihood, Rank, Sample


class Wald(NamedTuple):
    """For the `columns` that can be told apart from the others, in the solver's units."""

    columns: Indices
    estimates: Floats
    errors: Floats
    df: float
    dispersion: float


def expected_loss(sample: Sample) -> Loss:
    """The sample's, with the expected curvatures that `fit_glm` also uses."""
    loss = sample.loss
    return Loss(loss.family, loss.y, loss.constants, loss.weights, loss.offset)


def may_be_overdispersed(rows: Rows) -> bool:
    """Least squares measures its own variance, and a single trial can have no other."""
    outcomes = rows.outcomes
    return not outcomes.loss.family.is_least_squares and (outcomes.classes is None or outcomes.trials is not None)


def squared_scores(slopes: Floats, leverages: Floats, repeats: Floats | None, power: int = 1) -> Floats:
    """Each row's part in a sandwich estimate (HC2, or HC3 at a `power` of 2)."""
    counts = 1 if repeats is None else np.maximum(repeats, 1e-300)
    return slopes**2 / counts / np.maximum(1 - leverages / counts, 1e-3) ** power


def wald(
    likelihood: Likelihood, point: Floats, information: Information, rank: Rank, rows: Rows, *, is_wary: bool
) -> Wald:
    """One that `is_wary` does not trust the family's variance of a count, and takes the largest of three errors."""
    family, columns, total = likelihood.loss.family, likelihood.columns, rows.outcomes.total_weight
    position, df, root = likelihood.at(point), float(rows.count - len(rank.kept)), information.inverse_root()
    dispersion = total * float(squared_pearson(position.slopes, position.curvatures).sum()) / df
    is_wary &= may_be_overdispersed(rows)
    factor = dispersion if family.estimates_dispersion else max(dispersion, 1.0) if is_wary else 1.0
    variances = np.vecdot(root.T, root.T) * factor / total
    if is_wary:
        scores = squared_scores(position.slopes, position.curvatures * columns.squared_lengths(root), rows.repeats, 2)
        inverse = root.T @ root
        variances = np.maximum(variances, np.vecdot(inverse @ columns.gram(scores), inverse))
    errors, df = np.sqrt(variances), df if is_wary or family.estimates_dispersion else math.inf
    is_known = np.isin(np.arange(len(point)), rank.kept)
    if len(rank.nulls):
        is_known &= is_estimable(np.eye(len(point)), rank.nulls)
    known = 1 + np.flatnonzero(is_known[1:])
    return Wald(columns.index[known - 1], point[known], errors[known], df, dispersion)
