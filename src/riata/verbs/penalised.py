"""The verbs that fit with a penalty."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riata import checks, fitting, inputs, selection
from riata.errors import InputError
from riata.inputs import Inputs
from riata.options import FoldOptions, PenaltyOptions, takes
from riata.progress import Progress
from riata.results import CV, Model, Path
from riata.selection import Plan, Search
from riata.verbs.running import call_of, mixes, one_mix, run, run_on_folds, warn


@takes(PenaltyOptions)
def fit(
    X: object,
    y: ArrayLike | None = None,
    *,
    lam: float | None = None,
    budget: float | None = None,
    max_columns: int | None = None,
    l1_ratio: float = 1.0,
    **options: Any,
) -> Model:
    """Fits one penalised model.

    Parameters
    ----------
    X : array, SciPy sparse matrix, table, path, or Dask or GPU array
        A row for each observation. A sparse matrix is never made dense. A path is that of a .npy file, or of a Parquet
        file or folder. With a pandas, Polars, Arrow or Dask table, y and the other options that have a value for each
        row may name columns; without a formula, all other columns are predictors.
    y : array, name or list of names
        The response. Binomial: any two labels, or two columns of successes and failures. Multinomial: labels. Cox: the
        columns time and event, or start, stop and event. Gaussian: several columns are several responses.
    lam : float
        The strength of the penalty, λ. `fit_cv` chooses one.
    budget : float
        In place of `lam`, the most that the penalty may be at λ = 1. For the lasso that is Σ|sβ|, where s is each
        column's standard deviation, or 1 without `standardize`.
    max_columns : int
        In place of `lam`: the penalty is eased for as long as the model has at most this many columns.
    l1_ratio : float
        The mix: 1 is the lasso, 0 is ridge, and those between are the elastic net.
    """
    parsed, mix = PenaltyOptions.parse(fit, options), one_mix(l1_ratio)
    own = {"lam": lam, "budget": budget, "max_columns": max_columns}
    if len(given := [name for name, value in own.items() if value is not None]) > 1:
        raise InputError(f"{given[0]} and {given[1]} each set the strength of the penalty, so give only one")
    if not given:
        raise InputError("fit needs lam, the strength of the penalty; fit_cv chooses one for you")
    if budget is not None and (parsed.relax or parsed.corrected):
        raise InputError("relax and corrected enlarge the coefficients past any budget; use lam or max_columns")
    value = (
        checks.whole_number(max_columns, "max_columns", 0)
        if max_columns is not None
        else checks.number(own[given[0]], given[0], 0, checks.LARGEST)
    )

    def job(data: Inputs, _: Progress) -> Model:
        if lam is not None:
            return fitting.fit_one(*data.posed(1), mix, value)
        data.require_pairing(given[0])
        data, sample = selection.tightened(data).posed(100)
        find = selection.solve_for_columns if budget is None else selection.solve_for_budget
        return fitting.model_of(data, mix, *find(data.problem(sample, mix), value))

    call = call_of(fit, X, y, own | {"l1_ratio": l1_ratio} | options)
    model = run(X, {"y": y}, parsed, call, job, lam=None if lam is None else value)
    warn([model.converged], model.schema.aliased)
    return model


@takes(PenaltyOptions)
def fit_path(
    X: object, y: ArrayLike | None = None, *, lambdas: ArrayLike | None = None, l1_ratio: float = 1.0, **options: Any
) -> Path:
    """Fits a model at each value of a grid of λ.

    Parameters
    ----------
    X, y, l1_ratio
        As in `fit`.
    lambdas : sequence of float, or int
        The values, which keep their order; or the size of an automatic, decreasing grid (100 by default).
    """
    parsed, mix, grid = PenaltyOptions.parse(fit_path, options), one_mix(l1_ratio), inputs.grid(lambdas)
    call = call_of(fit_path, X, y, {"lambdas": lambdas, "l1_ratio": l1_ratio, **options})
    path = run(X, {"y": y}, parsed, call, lambda data, progress: fitting.fit_path(data, mix, grid, progress))
    warn(path.converged, path.schema.aliased)
    return path


@takes(FoldOptions)
def fit_cv(
    X: object,
    y: ArrayLike | None = None,
    *,
    lambdas: ArrayLike | None = None,
    l1_ratio: float | Sequence[float] = 1.0,
    predictions: bool = False,
    **options: Any,
) -> CV:
    """Chooses λ, and the mix if several are given, by cross-validation.

    Parameters
    ----------
    X, y, lambdas
        As in `fit_path`. An automatic grid is extended while its last value is the best and still improving.
    l1_ratio : float or sequence of float
        The mixes to try, all on the same folds.
    predictions : bool
        Keeps each row's out-of-fold prediction at every λ, as `cv.predictions`.
    """
    parsed = FoldOptions.parse(fit_cv, options)
    search = Search(mixes(l1_ratio), inputs.grid(lambdas), parsed.measure, checks.flag(predictions, "predictions"))

    def job(data: Inputs, plan: Plan, progress: Progress) -> CV:
        return selection.cross_validate(data, plan, search, progress)

    own = {"lambdas": lambdas, "l1_ratio": l1_ratio, "folds": parsed.folds}
    cv = run_on_folds(X, y, parsed, call_of(fit_cv, X, y, own | options), job)
    warn(np.concatenate([curve.converged for curve in cv.curves]), cv.path.schema.aliased)
    return cv
