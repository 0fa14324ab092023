"""The verbs that fit without a penalty."""

from __future__ import annotations

import warnings
from typing import Any

from numpy.typing import ArrayLike

from riata import checks, inference
from riata.errors import ConvergenceWarning, InputError, listing
from riata.inference import GLM
from riata.inputs import Inputs
from riata.options import FoldOptions, Options, takes
from riata.progress import Progress
from riata.results import Stepwise
from riata.selection import Plan, select_forward
from riata.solve import TOL
from riata.verbs.running import call_of, run_on_folds, unusual, warn

_CRITERIA = ("cv", "aic", "aicc", "bic", "ebic", "cp", "gcv")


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
    own = {"covariance": covariance, "clusters": clusters, "weight_kind": weight_kind, "firth": firth, "tol": tol}
    glm = inference.fit(X, y, request, parsed, call_of(fit_glm, X, y, options | unusual(fit_glm, own)))
    if not glm.converged:
        warnings.warn(glm.findings.failure, ConvergenceWarning, stacklevel=2)
    warn([], glm.aliased)
    return glm


@takes(FoldOptions)
def fit_stepwise(
    X: object, y: ArrayLike | None = None, *, criterion: str = "cv", max_columns: int | None = None, **options: Any
) -> Stepwise:
    """Forward selection: adds one column at a time, without a penalty, and chooses when to stop.

    Parameters
    ----------
    X, y
        As in `fit`. Columns with a `penalty_factor` of 0 are always in, and those with infinity never.
    criterion : "cv", "aic", "aicc", "bic", "ebic", "cp" or "gcv"
        With "cv", the columns are selected anew in each fold.
    max_columns : int, optional
        The size of the largest model to try.
    """
    parsed = FoldOptions.parse(fit_stepwise, options)
    if not isinstance(criterion, str) or (name := criterion.lower()) not in _CRITERIA:
        raise InputError(f"criterion must be one of {listing(_CRITERIA)}, not {criterion!r}")
    if name != "cv" and (unused := [key for key in ("folds", "repeats", "measure") if key in options]):
        raise InputError(f'{unused[0]} is for criterion="cv"')
    most = None if max_columns is None else checks.whole_number(max_columns, "max_columns", 0)

    def job(data: Inputs, plan: Plan, progress: Progress) -> Stepwise:
        return select_forward(data, name, most, plan, parsed.measure, progress)

    own = {"criterion": criterion, "max_columns": max_columns}
    result = run_on_folds(X, y, parsed, call_of(fit_stepwise, X, y, own | options), job)
    warn([model.converged for model in (result.best, result.one_se)], result.best.aliased, "chosen models")
    return result
