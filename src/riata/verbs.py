"""The public functions."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from riata import checks, fitting, inference, inputs, tables
from riata.arrays import Flags
from riata.design import MOST_COLUMNS
from riata.errors import AliasingWarning, ConvergenceWarning, InputError, listing
from riata.inference import GLM
from riata.inputs import Inputs
from riata.options import Options, PenaltyOptions, call_text, takes
from riata.preparation import Prepared
from riata.progress import Progress
from riata.results import CV, Model, Path, Schema
from riata.selection import cross_validate, is_pairs, make_folds
from riata.solve import TOL

Result = TypeVar("Result")


@takes(PenaltyOptions)
def fit(
    X: object, y: ArrayLike | None = None, *, lam: float | None = None, l1_ratio: float = 1.0, **options: Any
) -> Model:
    """Fits one penalised model.

    Parameters
    ----------
    X : array, SciPy sparse matrix, or pandas, Polars or Arrow table
        A row for each observation. A sparse matrix is never made dense. With a table, y and the other options that
        have a value for each row may name columns; without a formula, all other columns are predictors.
    y : array, name or two names
        The response. For the binomial family: any two labels, or two columns of successes and failures.
    lam : float
        The strength of the penalty, λ. `fit_cv` chooses one.
    l1_ratio : float
        The mix: 1 is the lasso, 0 is ridge, and those between are the elastic net.
    """
    parsed, mix = PenaltyOptions.parse(fit, options), _mix(l1_ratio)
    if lam is None:
        raise InputError("fit needs lam, the strength of the penalty; fit_cv chooses one for you")
    strength, call = (
        checks.number(lam, "lam", 0, checks.LARGEST),
        _call(fit, X, y, {"lam": lam, "l1_ratio": l1_ratio, **options}),
    )
    model = _run(X, {"y": y}, parsed, call, lambda data, _: fitting.fit_one(data, mix, strength), strength)
    _warn(model.schema, np.array([model.converged]))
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
    parsed, mix, grid = PenaltyOptions.parse(fit_path, options), _mix(l1_ratio), inputs.grid(lambdas)
    call = _call(fit_path, X, y, {"lambdas": lambdas, "l1_ratio": l1_ratio, **options})
    path = _run(X, {"y": y}, parsed, call, lambda data, progress: fitting.fit_path(data, mix, grid, progress))
    _warn(path.schema, path.converged)
    return path


@takes(PenaltyOptions)
def fit_cv(
    X: object,
    y: ArrayLike | None = None,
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
    fold_groups : array or name, optional
        A label for each row. Rows with the same label are held out together.
    """
    parsed, grid = PenaltyOptions.parse(fit_cv, options), inputs.grid(lambdas)
    mixes = list(dict.fromkeys(map(_mix, np.array(l1_ratio, dtype=object).ravel())))
    if not mixes:
        raise InputError("l1_ratio is empty")

    has_labels = isinstance(folds, str) or (hasattr(folds, "__len__") and not is_pairs(folds))
    per_row = {"y": y, "fold_groups": fold_groups} | ({"folds": folds} if has_labels else {})

    def job(data: Inputs, progress: Progress) -> CV:
        given, bound = data.prepared.per_row, data.prepared.bound
        if bound and bound.kept is not None and (is_pairs(folds) or hasattr(folds, "test_fold")):
            raise InputError("rows were dropped, so folds cannot list row numbers; give a label for each row")
        made = make_folds(given.get("folds", folds), given["fold_groups"], data.loss, parsed.seed)
        return cross_validate(data, made, mixes, grid, progress)

    own = {"lambdas": lambdas, "l1_ratio": l1_ratio, "folds": folds, "fold_groups": fold_groups}
    cv = _run(X, per_row, parsed, _call(fit_cv, X, y, own | options), job)
    _warn(cv.path.schema, np.concatenate([curve.converged for curve in cv.curves]))
    return cv


@takes(Options)
def fit_glm(
    X: object,
    y: ArrayLike | None = None,
    *,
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
    X, y
        As in `fit`.
    covariance : "model", "sandwich" (or "HC0"), "HC1", "HC2" or "HC3"
        All but the first stay valid if the family's variance is wrong.
    clusters : array or name, optional
        A label for each row. The covariance then allows any dependence between rows with the same label.
    weight_kind : "frequency" or "precision", optional
        Whether a weight repeats its row or divides its variance. By default whole weights repeat it, unless y is a
        Gamma or Tweedie amount, or a count or proportion that is not whole.
    firth : bool
        Maximises Firth's penalised likelihood, whose estimates are less biased and always finite.
    tol : float
        The fit stops when a further step would lower the deviance by less than this share of it.
    """
    parsed = Options.parse(fit_glm, options)
    request = inference.Request.check(covariance, clusters, weight_kind, firth, tol)
    own = {
        "covariance": None if covariance == "model" else covariance,
        "clusters": clusters,
        "weight_kind": weight_kind,
    }
    glm = inference.fit(X, y, request, parsed, _call(fit_glm, X, y, options | own | {"firth": firth or None}))
    if not glm.converged:
        warnings.warn(glm.findings.failure, ConvergenceWarning, stacklevel=2)
    _warn_of_aliasing(glm.aliased, stacklevel=3)
    return glm


def _mix(l1_ratio: object) -> float:
    if isinstance(l1_ratio, list | tuple):
        raise InputError("l1_ratio must be one number here; fit_cv searches over several")
    mix = checks.number(l1_ratio, "l1_ratio", 0, 1)
    return checks.number(mix, "a positive l1_ratio", checks.SMALLEST, 1) if mix else mix


def _call(verb: Callable[..., Any], X: object, y: object, options: dict[str, Any]) -> str:
    return call_text(verb.__name__, "table" if tables.is_table(X) else "X", y, options)


def _run(
    X: object,
    per_row: dict[str, Any],
    options: PenaltyOptions,
    call: str,
    job: Callable[[Inputs, Progress], Result],
    lam: float | None = None,
) -> Result:
    prepared = Prepared.of(X, per_row, options, MOST_COLUMNS, inputs.free_terms(options, lam))
    with Progress(options.progress) as progress:
        return prepared.run(lambda design: job(Inputs.check(design, prepared, options, call), progress))


def _warn(schema: Schema, converged: Flags) -> None:
    if failures := np.count_nonzero(~converged):
        message = (
            f"the fit stopped short of tol at {failures} of {len(converged)} values of lambda (see `converged`); "
            "the usual cause is nearly dependent columns, or a huge outlier, under little or no penalty"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    _warn_of_aliasing(schema.aliased, stacklevel=4)


def _warn_of_aliasing(names: Sequence[str], stacklevel: int) -> None:
    if names:
        message = f"the unpenalised columns {listing(names)} are aliased (the others span them), so they get 0"
        warnings.warn(message, AliasingWarning, stacklevel=stacklevel)
