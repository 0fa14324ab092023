"""The verbs that give an honest figure for a chosen model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike

from riata import checks, evaluation, inputs
from riata.errors import InputError, listing
from riata.evaluation import METHODS, Assessment, Comparison, Nesting, Validation
from riata.evaluation.holdout import are_shares
from riata.inputs import Inputs
from riata.options import FoldOptions, PenaltyOptions, takes
from riata.progress import Progress
from riata.selection import Plan, Search
from riata.verbs.running import call_of, mixes, run, run_on_folds, warn

Choice = Literal["one_se", "best"]

_USUAL_METHODS = tuple(METHODS)[:6]


@takes(PenaltyOptions)
def validate(
    X: object,
    y: ArrayLike | None = None,
    *,
    split: ArrayLike = (0.6, 0.2, 0.2),
    lambdas: ArrayLike | None = None,
    l1_ratio: float | Sequence[float] = 1.0,
    fold_groups: ArrayLike | None = None,
    measure: str | Callable[..., float] = "deviance",
    **options: Any,
) -> Validation:
    """Fits on training rows, chooses on validation rows, and scores that one model on test rows.

    Parameters
    ----------
    X, y, lambdas, l1_ratio, fold_groups, measure
        As in `fit_cv`.
    split : three shares, array or name
        The shares of the three parts, which are drawn by `seed` and stratified for classes; or "train", "validation"
        or "test" for each row.
    """
    parsed, search = PenaltyOptions.parse(validate, options), Search(mixes(l1_ratio), inputs.grid(lambdas), measure)

    def job(data: Inputs, progress: Progress) -> Validation:
        given = data.prepared.per_row
        return evaluation.validate(data, given.get("split", split), given["fold_groups"], search, progress)

    own = {"split": split, "lambdas": lambdas, "l1_ratio": l1_ratio, "fold_groups": fold_groups, "measure": measure}
    per_row = {"y": y, "fold_groups": fold_groups} | ({} if are_shares(split) else {"split": split})
    result = run(X, per_row, parsed, call_of(validate, X, y, own | options), job, is_search=True)
    warn(result.curve.converged, result.path.schema.aliased)
    return result


@takes(FoldOptions)
def nested_cv(
    X: object,
    y: ArrayLike | None = None,
    *,
    lambdas: ArrayLike | None = None,
    l1_ratio: float | Sequence[float] = 1.0,
    inner_folds: int | Literal["loo"] = 10,
    choice: Choice = "one_se",
    **options: Any,
) -> Assessment:
    """How well the model that `fit_cv` chooses will predict. All of `fit_cv` is repeated without each of the `folds`.

    Parameters
    ----------
    X, y, lambdas, l1_ratio
        As in `fit_cv`.
    inner_folds : int or "loo"
        The folds that tune the model. They keep to `fold_groups` and `time` too, and are fewer if those need it.
    choice : "one_se" or "best"
        Which of the tuned models is judged.
    """
    parsed, method = FoldOptions.parse(nested_cv, options), evaluation.tuned(mixes(l1_ratio), inputs.grid(lambdas))
    nest = _nester(parsed, inner_folds, choice)
    result = run_on_folds(X, y, parsed, "", lambda data, plan, bar: evaluation.assess(data, method, nest(plan), bar))
    warn([result.converged], of="assessments")
    return result


@takes(FoldOptions)
def compare(
    X: object,
    y: ArrayLike | None = None,
    *,
    methods: Sequence[str] = _USUAL_METHODS,
    inner_folds: int = 10,
    choice: Choice = "best",
    **options: Any,
) -> Comparison:
    """Sets several methods side by side, by nested cross-validation on the same splits.

    Parameters
    ----------
    X, y, inner_folds, choice
        As in `nested_cv`.
    methods : sequence of str
        Any of "unpenalised" (or "least squares"), "ridge", "lasso", "elastic net" (with the best l1_ratio of 0.1, 0.5
        and 0.9), "relaxed lasso", "forward selection" and "adaptive lasso". By default, all but the last.
    """
    parsed, names = FoldOptions.parse(compare, options), _method_names(methods)
    given = [name for name in ("relax", "blend", "corrected", "adaptive") if options.get(name) not in (None, False)]
    if given := given + ["penalty"] * (parsed.penalty != "elastic_net"):
        raise InputError(f"compare sets {given[0]} for each of its methods; nested_cv judges one of your own")
    nest = _nester(parsed, checks.whole_number(inner_folds, "inner_folds", 2), choice)
    result = run_on_folds(X, y, parsed, "", lambda data, plan, bar: evaluation.compare(data, names, nest(plan), bar))
    warn([each.converged for each in result.assessments.values()], of="methods")
    return result


def _nester(options: FoldOptions, inner_folds: object, choice: object) -> Callable[[Plan], Nesting]:
    if not isinstance(choice, str) or choice not in ("one_se", "best"):
        raise InputError(f'choice must be "one_se" or "best", not {choice!r}')
    if not (isinstance(inner_folds, str) and inner_folds == "loo"):
        checks.whole_number(inner_folds, "inner_folds", 2)
    return lambda outer: Nesting(
        outer, outer._replace(folds=inner_folds, repeats=1, is_inner=True), options.measure, choice
    )


def _method_names(methods: Any) -> list[str]:
    given = list(methods) if isinstance(methods, list | tuple) else [methods]
    names = [str(name).replace("-", " ").replace("_", " ").replace("least squares", "unpenalised") for name in given]
    if not names or not set(names) <= METHODS.keys():
        raise InputError(f"methods must be some of {listing(list(METHODS))}, not {methods!r}")
    return list(dict.fromkeys(names))
