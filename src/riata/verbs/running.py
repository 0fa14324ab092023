"""What the verbs share: reading the data, running a job on it, and warning of its outcome."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from riata import checks, tables
from riata.arrays import Flags
from riata.design import MOST_COLUMNS
from riata.errors import AliasingWarning, ConvergenceWarning, InputError, listing
from riata.inputs import Inputs
from riata.options import FoldOptions, PenaltyOptions, call_text
from riata.per_column import free_terms
from riata.preparation import Prepared
from riata.progress import Progress
from riata.selection import Plan, is_pairs

Result = TypeVar("Result")


def one_mix(l1_ratio: object) -> float:
    if isinstance(l1_ratio, list | tuple):
        raise InputError("l1_ratio must be one number here; fit_cv searches over several")
    mix = checks.number(l1_ratio, "l1_ratio", 0, 1)
    return checks.number(mix, "a positive l1_ratio", checks.SMALLEST, 1) if mix else mix


def mixes(l1_ratio: object) -> list[float]:
    return list(map(one_mix, checks.shares(l1_ratio, "l1_ratio")))


def call_of(verb: Callable[..., Any], X: object, y: object, options: dict[str, Any]) -> str:
    return call_text(verb.__name__, "table" if tables.is_table(X) else "X", y, options)


def unusual(verb: Callable[..., Any], own: dict[str, Any]) -> dict[str, Any]:
    """Those of the verb's own options that are not at their defaults."""
    defaults = verb.__kwdefaults__ or {}
    return {name: value for name, value in own.items() if not (np.isscalar(value) and value == defaults[name])}


def run(
    X: object,
    per_row: dict[str, Any],
    options: PenaltyOptions,
    call: str,
    job: Callable[[Inputs, Progress], Result],
    *,
    lam: float | None = None,
    is_search: bool = False,
) -> Result:
    prepared = Prepared.of(X, per_row, options, MOST_COLUMNS, free_terms(options, lam))
    with Progress(options.progress) as progress:
        return prepared.run(
            lambda design: job(Inputs.check(design, prepared, options, call, is_search=is_search), progress)
        )


def run_on_folds(
    X: object, y: object, options: FoldOptions, call: str, job: Callable[[Inputs, Plan, Progress], Result]
) -> Result:
    folds = options.folds
    has_labels = folds != "loo" if isinstance(folds, str) else hasattr(folds, "__len__") and not is_pairs(folds)
    per_row = {"y": y, "fold_groups": options.fold_groups, "time": options.time}
    per_row |= {"folds": folds} if has_labels else {}

    def planned(inputs: Inputs, progress: Progress) -> Result:
        given, bound = inputs.prepared.per_row, inputs.prepared.bound
        if bound and bound.kept is not None and (is_pairs(folds) or hasattr(folds, "test_fold")):
            raise InputError("rows were dropped, so folds cannot list row numbers; give a label for each row")
        plan = Plan(given.get("folds", folds), given["fold_groups"], options.repeats, given["time"], options.seed)
        return job(inputs, plan, progress)

    return run(X, per_row, options, call, planned, is_search=True)


def warn(converged: Flags | Sequence[bool], aliased: Sequence[str] = (), of: str = "values of lambda") -> None:
    if failures := np.count_nonzero(np.logical_not(converged)):
        message = (
            f"the fit stopped short of tol at {failures} of {len(converged)} {of} (see `converged`); "
            "the usual cause is nearly dependent columns, or a huge outlier, under little or no penalty"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    if aliased:
        message = f"the unpenalised columns {listing(aliased)} are aliased (the others span them), so they get 0"
        warnings.warn(message, AliasingWarning, stacklevel=3)
