"""Predicts some of the inputs' own rows."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from riata.arrays import Floats, Indices
from riata.inputs import Inputs
from riata.results import Model, Path


def linear_predictors(inputs: Inputs, fitted: Model | Path, rows: Indices, span: slice = slice(None)) -> Floats:
    """Model × row, without the offset. The fit's `inputs` also hold the rows that it left out."""
    if isinstance(fitted, Model):
        coefs, intercepts = sparse.csr_array(fitted.coef[None]), np.array([fitted.intercept])
    else:
        coefs, intercepts = fitted.coefs[span], fitted.intercepts[span]
    used = np.unique(coefs.indices).astype(np.intp)
    columns = inputs.design.columns(used, np.zeros(len(used)), np.ones(len(used)), rows=rows)
    return columns.times(np.column_stack([intercepts, coefs[:, used].toarray()]))
