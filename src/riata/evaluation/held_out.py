"""Predicts some of the inputs' own rows."""

from __future__ import annotations

import numpy as np

from riata.arrays import Floats, Indices
from riata.inputs import Inputs
from riata.results import Model, Path


def linear_predictors(inputs: Inputs, fitted: Model | Path, rows: Indices, span: slice = slice(None)) -> Floats:
    """Model × any output × row, without the offset. The fit's `inputs` also hold the rows that it left out."""
    if isinstance(fitted, Model):
        used, intercepts = fitted.used, np.array([fitted.intercept])
        coefs = fitted.coef[used][..., None]
    else:
        (used, coefs), intercepts = fitted.used_coefs(span), fitted.intercepts[span]
    columns = inputs.design.columns(used, np.zeros(len(used)), np.ones(len(used)), rows=rows)
    points = np.column_stack([intercepts.ravel(), coefs.T.reshape(intercepts.size, len(used))])
    return columns.times(points).reshape(*intercepts.shape, len(rows))
