"""The public functions."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from riata import checks, fitting, inference, inputs
from riata.arrays import Flags
from riata.errors import AliasingWarning, ConvergenceWarning, InputError, listing
from riata.inference import GLM
from riata.inputs import Inputs
from riata.options import Options, PenaltyOptions, takes
from riata.progress import Progress
from riata.results import CV, Model, Path
from riata.selection import cross_validate, make_folds
from riata.solve import TOL

Result = TypeVar("Result")


@takes(PenaltyOptions)
def fit(X: object, y: ArrayLike, *, lam: float | None = None, l1_ratio: float = 1.0, **options: Any) -> Model:
    """Fits one penalised model.

    Parameters
    ----------
    X : array or SciPy sparse matrix
        A row for each observation, in any order and real dtype. A sparse matrix is never made dense.
    y : array
        The response. For the binomial family: any two labels, or two columns of successes and failures.
    lam : float
        The strength of the penalty, λ. `fit_cv` chooses one.
    l1_ratio : float
        The mix: 1 is the lasso, 0 is ridge, and those between are the elastic net.
    """
    parsed, mix = PenaltyOptions.parse(fit, options), _mix(l1_ratio)
    if lam is None:
        raise InputError("fit needs lam, the strength of the penalty; fit_cv chooses one for you")
    grid = np.array([checks.number(lam, "lam", 0, checks.LARGEST)])
    path = _run(X, y, parsed, lambda data, progress: fitting.fit_path(data, mix, grid, progress))
    _warn(path, path.converged)
    return path[0]


@takes(PenaltyOptions)
def fit_path(
    X: object, y: ArrayLike, *, lambdas: ArrayLike | None = None, l1_ratio: float = 1.0, **options: Any
) -> Path:
    """Fits a model at each value of a grid of λ.

    Parameters
    ----------
    X, y, l1_ratio
        As in `fit`.
    lambdas : sequence of float, or int
        The values, which keep their order; or the size of an automatic, decreasing grid (100 by default).
    """
    parsed, mix, grid = PenaltyOptions.parse(fit_path, options), _mix(l1_ratio), inputs.grid(lambdas)
    path = _run(X, y, parsed, lambda data, progress: fitting.fit_path(data, mix, grid, progress))
    _warn(path, path.converged)
    return path


@takes(PenaltyOptions)
def fit_cv(
    X: object,
    y: ArrayLike,
    *,
    lambdas: ArrayLike | None = None,
    l1_ratio: float | Sequence[float] = 1.0,
    folds: Any = 10,
    fold_groups: ArrayLike | None = None,
    **options: Any,
) -> CV:
    """Chooses λ, and the mix if several are given, by cross-validation.

    Parameters
    ----------
    X, y, lambdas
        As in `fit_path`. An automatic grid is extended while its last value is the best and still improving.
    l1_ratio : float or sequence of float
        The mixes to try, all on the same folds.
    folds : int, array, splitter, or pairs
        A number of shuffled folds, stratified for classes; a label for each row; a scikit-learn splitter; or pairs of
        training and held-out row numbers.
    fold_groups : array, optional
        A label for each row. Rows with the same label are held out together.
    """
    parsed, grid = PenaltyOptions.parse(fit_cv, options), inputs.grid(lambdas)
    mixes = list(dict.fromkeys(map(_mix, np.array(l1_ratio, dtype=object).ravel())))
    if not mixes:
        raise InputError("l1_ratio is empty")

    def job(data: Inputs, progress: Progress) -> CV:
        return cross_validate(data, make_folds(folds, fold_groups, data.loss, parsed.seed), mixes, grid, progress)

    cv = _run(X, y, parsed, job)
    _warn(cv.path, np.concatenate([curve.converged for curve in cv.curves]))
    return cv


@takes(Options)
def fit_glm(
    X: object,
    y: ArrayLike | None = None,
    *,
    formula: str | None = None,
    covariance: str = "model",
    clusters: ArrayLike | None = None,
    weight_kind: str | None = None,
    firth: bool = False,
    tol: float = TOL,
    **options: Any,
) -> GLM:
    """Fits a generalised linear model without a penalty, with standard errors, tests and diagnoses.

    Parameters
    ----------
    X : array, SciPy sparse matrix, or pandas, Polars or Arrow table
        With a table, `y`, `weights`, `offset`, `exposure` and `clusters` may be names of its columns. Without a
        formula, all its other columns are predictors.
    y : array, name or two names
        The response. For the binomial families: any two labels, or two columns of successes and failures.
    formula : str, optional
        The response and the terms, as in "claims ~ age * region + bs(power, df=4)".
    covariance : "model", "sandwich" (or "HC0"), "HC1", "HC2" or "HC3"
        All but the first stay valid if the family's variance is wrong.
    clusters : array or name, optional
        A label for each row. The covariance then allows any dependence between rows with the same label.
    weight_kind : "frequency" or "precision", optional
        Whether a weight repeats its row or divides its variance. By default, whole numbers repeat it.
    firth : bool
        Maximises Firth's penalised likelihood, whose estimates are less biased and always finite.
    tol : float
        The fit stops when a further step would lower the deviance by less than this share of it.
    """
    parsed = Options.parse(fit_glm, options)
    request = inference.Request.check(covariance, clusters, weight_kind, firth, tol)
    glm = inference.fit(X, y, formula, request, parsed)
    if not glm.converged:
        warnings.warn(glm.findings.failure, ConvergenceWarning, stacklevel=2)
    _warn_of_aliasing(glm.aliased, stacklevel=3)
    return glm


def _mix(l1_ratio: object) -> float:
    if isinstance(l1_ratio, list | tuple):
        raise InputError("l1_ratio must be one number here; fit_cv searches over several")
    mix = checks.number(l1_ratio, "l1_ratio", 0, 1)
    return checks.number(mix, "a positive l1_ratio", checks.SMALLEST, 1) if mix else mix


def _run(X: object, y: object, options: PenaltyOptions, job: Callable[[Inputs, Progress], Result]) -> Result:
    with Progress(options.progress) as progress:
        return inputs.run_on(X, options.n_jobs, lambda design: job(Inputs.check(design, y, options), progress))


def _warn(path: Path, converged: Flags) -> None:
    if failures := np.count_nonzero(~converged):
        message = (
            f"the fit stopped short of tol at {failures} of {len(converged)} values of lambda (see `converged`); "
            "the usual cause is nearly dependent columns, or a huge outlier, under little or no penalty"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    _warn_of_aliasing(path.schema.aliased, stacklevel=4)


def _warn_of_aliasing(names: Sequence[str], stacklevel: int) -> None:
    if names:
        message = f"the unpenalised columns {listing(names)} are aliased (the others span them), so they get 0"
        warnings.warn(message, AliasingWarning, stacklevel=stacklevel)
