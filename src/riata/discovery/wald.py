"""Estimates and standard errors from the information of some columns."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from riata.arrays import Floats, Indices
from riata.families import Loss
from riata.inference.residuals import squared_pearson
from riata.solve import Information, Likelihood, Rank, Sample

_ESTIMABLE = 1e-6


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


def wald(
    likelihood: Likelihood,
    point: Floats,
    information: Information,
    rank: Rank,
    n_rows: float,
    total_weight: float,
    *,
    lacks_columns: bool = False,
) -> Wald:
    """A model that `lacks_columns` has counts that vary more than their family says, so that is measured."""
    family, df, dispersion = likelihood.loss.family, math.inf, 1.0
    if family.estimates_dispersion or lacks_columns:
        position, df = likelihood.at(point), n_rows - len(rank.kept)
        dispersion = total_weight * float(squared_pearson(position.slopes, position.curvatures).sum()) / df
        dispersion = dispersion if family.estimates_dispersion else max(dispersion, 1.0)
    errors = np.linalg.norm(information.inverse_root(), axis=0) * math.sqrt(dispersion / total_weight)
    is_known = np.isin(np.arange(len(point)), rank.kept)
    is_known &= ~(np.abs(rank.nulls) > _ESTIMABLE * np.linalg.norm(rank.nulls, axis=1, keepdims=True)).any(axis=0)
    return Wald(
        likelihood.columns.index[is_known[1:]], point[1:][is_known[1:]], errors[1:][is_known[1:]], df, dispersion
    )
