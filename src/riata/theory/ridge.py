"""Ridge regression, one principal direction at a time."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riata import checks, plots
from riata.arrays import Floats
from riata.errors import InputError
from riata.solve import Sample
from riata.theory.data import Data, one_or_more

_LARGEST_SIDE = 6000
_LEAST_VARIANCE = 1e-11  # as a share of the largest; below it, a Gram matrix has only rounding errors


def shrinkage(X: object, lam: ArrayLike, **options: Any) -> Floats:
    """The share d² / (d² + nλ) that ridge keeps of the least-squares fit along each principal direction.

    The d are the positive singular values of the standardised X, largest first. The shares add up to the effective
    degrees of freedom, without the intercept.

    Parameters
    ----------
    X : array, SciPy sparse matrix or table
        With at most 6,000 rows or at most 6,000 columns.
    lam : float or sequence of float
        For a sequence, the result has a row for each value.
    drop, categorical, missing, feature_names, n_jobs
        As in `riata.fit`.
    """
    lambdas = np.array(one_or_more(lam, "lam", checks.LARGEST))[:, None]
    data = Data.of_columns(X, shrinkage, options)
    variances = data.run(lambda sample: np.linalg.eigvalsh(_smaller_gram(sample)))[::-1]
    variances = variances[variances > _LEAST_VARIANCE * variances[0]]
    shares = variances / (variances + lambdas)
    return shares if np.ndim(lam) else shares[0]


def plot_shrinkage(X: object, lam: ArrayLike, *, axes: Any = None, **options: Any) -> Any:
    """Draws `shrinkage` on matplotlib `axes` or new ones, and returns them."""
    lambdas = one_or_more(lam, "lam", checks.LARGEST)
    return plots.theory.shrinkage(lambdas, shrinkage(X, lambdas, **options), axes)


def principal_parts(sample: Sample, effects: Floats) -> tuple[Floats, Floats]:
    """The variance d² / n along each principal direction, and the part of the standardised `effects` on it."""
    variances, vectors = np.linalg.eigh(_smaller_gram(sample))
    kept = variances > _LEAST_VARIANCE * variances[-1]
    if len(vectors) == len(effects):
        return variances[kept], (effects @ vectors)[kept]
    signal = sample.columns(np.arange(len(effects)), once=True).times(np.append(0, effects)[None])[0]
    return variances[kept], (signal @ vectors)[kept] / np.sqrt(len(signal) * variances[kept])


def _smaller_gram(sample: Sample) -> Floats:
    """ZᵀZ / n or ZZᵀ / n, which have the same positive eigenvalues."""
    n, p = sample.design.n_rows, sample.design.n_columns
    if min(n, p) > _LARGEST_SIDE:
        raise InputError(
            f"X is {n:,} × {p:,}, but finding its principal directions needs at most {_LARGEST_SIDE:,} rows "
            f"or at most {_LARGEST_SIDE:,} columns"
        )
    if sample.inert.all():
        raise InputError("every column of X is constant, so it has no principal directions")
    if p > n:
        return sample.row_gram(np.arange(p), np.full(p, 1 / n))
    return sample.columns(np.arange(p), once=True).gram(sample.loss.weights)[1:, 1:]
