"""The verbs that say which columns can be reported."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from riata import checks, discovery
from riata.discovery import Debiased, Finding, Resampling, SampleSplit, Stability
from riata.errors import ConvergenceWarning, InputError
from riata.inference.rows import Rows
from riata.inputs import Inputs
from riata.options import InferenceOptions, PenaltyOptions, takes
from riata.per_column import positions
from riata.progress import Progress
from riata.verbs.running import call_of, one_mix, run, unusual

Result = TypeVar("Result", bound=Finding)

_MOST_RESAMPLES = 100_000


@takes(InferenceOptions)
def debias(
    X: object,
    y: ArrayLike | None = None,
    *,
    columns: Sequence[str | int] | None = None,
    lam: float | None = None,
    **options: Any,
) -> Debiased:
    """The debiased lasso: an estimate, standard error, interval and p-value for each column, however many there are.

    Parameters
    ----------
    X, y
        As in `fit`. A factor drops a reference level, as in `fit_glm`.
    columns : list of names or positions, optional
        Tests only these, which is quicker and leaves fewer tests to allow for. All columns stay in the model.
    lam : float, optional
        That of the lasso which is corrected. By default it follows the noise that the lasso leaves.
    """
    level = _strength(lam)

    def job(data: Inputs, rows: Rows, progress: Progress) -> Debiased:
        chosen = positions(columns, "columns", data.names, data.layout.encoding.groups() if data.layout else {})
        return discovery.debias(_with_likelihood(data, "debias"), chosen, level, rows, progress)

    return _run(debias, X, y, {"columns": columns, "lam": lam}, options, job, has_references=True)


@takes(InferenceOptions)
def sample_split(
    X: object, y: ArrayLike | None = None, *, splits: int = 50, lam: float | None = None, **options: Any
) -> SampleSplit:
    """Selects with the lasso on half of the rows, and fits and tests the selection on the other half.

    Parameters
    ----------
    X, y
        As in `debias`.
    splits : int
        How many random splits the p-values are aggregated over.
    lam : float, optional
        That of the selection. By default it follows the noise, and selects no more than the other half can test.
    """
    count, level = checks.whole_number(splits, "splits", 1, 10_000), _strength(lam)

    def job(data: Inputs, rows: Rows, progress: Progress) -> SampleSplit:
        return discovery.split(_with_likelihood(data, "sample_split"), rows, count, level, progress)

    return _run(sample_split, X, y, {"splits": splits, "lam": lam}, options, job, has_references=True)


@takes(InferenceOptions)
def stability(
    X: object,
    y: ArrayLike | None = None,
    *,
    resamples: int = 100,
    false_selections: float = 1.0,
    threshold: float | None = None,
    max_columns: int | None = None,
    lam: float | None = None,
    l1_ratio: float = 1.0,
    bootstrap: bool = False,
    correlation: float = 0.9,
    **options: Any,
) -> Stability:
    """Stability selection: how often each column is chosen on random halves of the rows.

    Parameters
    ----------
    X, y, l1_ratio
        As in `fit`.
    resamples : int
        The number of halves, which come in complementary pairs.
    false_selections : float
        The most that may be expected. It sets whichever of the next two are not given.
    threshold : float, optional
        The frequency, above 0.5, at which a column is selected.
    max_columns : int, optional
        Each half selects the first so many columns to enter its path.
    lam : float, optional
        In place of `max_columns`, each half selects the columns of its fit at this λ.
    bootstrap : bool
        Draws bootstrap samples in place of halves. Their frequencies come with no bound.
    correlation : float
        The least size of correlation that joins columns into a cluster.
    """
    if lam is not None and max_columns is not None:
        raise InputError("lam and max_columns each set the size of a selection, so give only one")
    plan = Resampling(
        checks.flag(bootstrap, "bootstrap"),
        checks.whole_number(resamples, "resamples", 2, _MOST_RESAMPLES),
        one_mix(l1_ratio),
        checks.number(false_selections, "false_selections", 1e-6, 1e6),
        None if threshold is None else checks.number(threshold, "threshold", 0.501, 1),
        None if max_columns is None else checks.whole_number(max_columns, "max_columns", 1),
        _strength(lam),
        checks.number(correlation, "correlation", 0.01, 1),
    )
    if plan.resamples % 2 and not plan.is_bootstrap:
        raise InputError(f"halves come in pairs, so resamples must be even, not {resamples}")
    if not plan.l1_ratio:
        raise InputError("ridge selects every column, so l1_ratio must be above 0")
    own = {"resamples": resamples, "false_selections": false_selections, "threshold": threshold, "lam": lam}
    own |= {"max_columns": max_columns, "l1_ratio": l1_ratio, "bootstrap": bootstrap, "correlation": correlation}
    return _run(stability, X, y, own, options, lambda data, rows, bar: discovery.select_stably(data, rows, plan, bar))


def _strength(lam: object) -> float | None:
    return None if lam is None else checks.number(lam, "lam", checks.SMALLEST, checks.LARGEST)


def _with_likelihood(data: Inputs, verb: str) -> Inputs:
    if not ((family := data.outcomes.loss.family).is_by_row and family.has_likelihood):
        subject = "several responses" if family.is_quadratic else f"the {family.name} family"
        raise InputError(
            f"{verb} needs a likelihood with one term and one mean for each row; for {subject}, use stability"
        )
    return data


def _run(
    verb: Callable[..., Any],
    X: object,
    y: object,
    own: dict[str, Any],
    options: dict[str, Any],
    job: Callable[[Inputs, Rows, Progress], Result],
    *,
    has_references: bool = False,
) -> Result:
    shared = vars(InferenceOptions.parse(verb, options)).copy()
    kind, call = shared.pop("weight_kind"), call_of(verb, X, y, unusual(verb, own) | options)
    result = run(
        X,
        {"y": y},
        PenaltyOptions(**shared),
        call,
        lambda data, progress: job(data, Rows.of(None, data.outcomes, kind), progress),
        lam=0 if has_references else None,
    )
    if not result.converged:
        warnings.warn("some fits stopped short of tol (see `converged`)", ConvergenceWarning, stacklevel=3)
    return result
