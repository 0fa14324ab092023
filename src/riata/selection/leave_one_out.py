"""Each row's error when it is left out, from the fit on all rows.

One Newton step on the active columns undoes a row. That is exact for ridge least squares, and for the Gaussian lasso
wherever no sign would change (Rahnama Rad and Maleki's ALO). The penalty stays as it was on all rows.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from riata import training
from riata.arrays import Flags, Floats, Indices, spans
from riata.errors import InputError
from riata.inputs import Inputs
from riata.results import Curve, Path
from riata.selection.folds import Plan
from riata.selection.measures import Measure
from riata.selection.ridge_left_out import ridge_left_out
from riata.selection.smoother import LARGEST_SIDE, Run, Smoother
from riata.solve import Batch, Problem, Solver, Subproblem

_ENTRIES_AT_ONCE = 1 << 24
_LEAST_SPARE = 1e-9  # of a leverage; a row with less is fitted exactly, and the step says nothing

Part = tuple[Indices, Floats]
"""Some models, and their linear predictors of every row when it is left out, without the offset and `y_shift`."""


def require_possible(inputs: Inputs, plan: Plan, measure: Measure) -> None:
    inputs.require_pairing('folds="loo"')
    options = inputs.options
    unsuited = {
        "fold_groups": plan.groups is not None,
        "repeats": plan.repeats != 1,
        "time": plan.time is not None,
        **{name: getattr(options, name) for name in ("relax", "corrected", "adaptive")},
        "z_limit": options.z_limit is not None,
        f"the measure {measure.name}, which needs several rows,": not measure.is_by_row,
    }
    if names := [name for name, is_used in unsuited.items() if is_used]:
        raise InputError(f'{names[0]} does not go with folds="loo", which undoes single rows of one fit; use a count')
    if np.count_nonzero(inputs.loss.weights) < 3:
        raise InputError("leave-one-out needs at least 3 rows of positive weight")


def curve(solver: Solver, path: Path, count: int, measure: Measure, *, predicts: bool) -> Curve:
    """For the last `count` models of the path."""
    problem = solver.problem
    sample, last = problem.sample, slice(len(path) - count, None)
    weights, lambdas = sample.loss.weights, path.lambdas[last]
    (mean, variance), used = np.empty((2, count)), slice(None) if weights.all() else weights.nonzero()[0]
    predictions = np.empty((len(weights), count)) if predicts else None
    if _is_plain_ridge(problem, lambdas):
        parts = _exact(solver, lambdas)
    else:
        parts = _stepped(problem, training.as_batch(problem, lambdas, path.intercepts[last], path.coefs[last]))
    for models, etas in parts:

        def summarise(span: slice, models: Indices = models, etas: Floats = etas) -> None:
            errors = measure.by_row(used, etas[span][:, used] + sample.y_shift)
            mean[models[span]] = means = errors @ weights[used]
            errors -= means[:, None]
            variance[models[span]] = np.square(errors, out=errors) @ weights[used]

        sample.workers.map(summarise, spans(len(models), (1 << 16) // len(weights)))
        if predictions is not None:
            predictions[:, models] = measure.means(slice(None), etas + sample.y_shift).T
    se, converged, by_fold = np.sqrt(variance / (sample.n_used - 1)), path.converged[last], np.empty((0, count))
    return Curve(path.l1_ratio, lambdas, mean, se, converged, by_fold, measure.name, predictions=predictions)


def _is_plain_ridge(problem: Problem, lambdas: Floats) -> bool:
    sample, penalty, design = problem.sample, problem.penalty, problem.sample.design
    is_simple = (penalty.movable | sample.inert).all() and not (penalty.bounded.any() or penalty.rest.any())
    fits = min(design.n_rows, design.n_columns) <= LARGEST_SIDE and lambdas.all() and penalty.ridge.all()
    return bool(sample.family.is_least_squares and penalty.is_ridge and is_simple and fits)


def _exact(solver: Solver, lambdas: Floats) -> Iterator[Part]:
    sample, ridges, kernel = (
        solver.problem.sample,
        solver.problem.penalty.ridge,
        solver.lambda_max and solver.ridge.kernel,
    )
    for span in spans(len(lambdas), _ENTRIES_AT_ONCE // sample.design.n_rows):
        residuals = kernel.left_out(lambdas[span])[1] if kernel else ridge_left_out(sample, ridges, lambdas[span])[0]
        yield np.arange(len(lambdas))[span], np.subtract(sample.loss.y, residuals, out=residuals)


def _stepped(problem: Problem, batch: Batch) -> Iterator[Part]:
    is_own, owners, values = _own_columns(problem, batch.columns)
    smoother, loss = Smoother(problem, batch, is_own), problem.sample.loss
    is_wide = np.array([smoother.is_wide(i) for i in range(len(batch.lambdas))])
    columns = Subproblem(problem, batch.columns).columns

    def undone(models: Indices, variances: Floats | None) -> Part:
        etas = columns.times(batch.points[models])
        curvatures = loss.observed_curvatures(etas)
        if variances is None:
            spare = np.array([smoother.spare_leverages(i) for i in models.tolist()])
            variances = np.divide(1 - spare, curvatures, out=np.zeros_like(spare), where=curvatures > 0)
        else:
            spare = 1 - variances * curvatures
        etas += loss.at(etas.copy()).slopes * variances / np.where(spare > _LEAST_SPARE, spare, np.nan)
        np.subtract.at(etas.T, owners, (batch.points[models, 1:][:, is_own] * values).T)
        return models, etas

    size = _ENTRIES_AT_ONCE // (4 * len(loss.y))
    for run in smoother.runs(np.flatnonzero(~is_wide)):
        for span in spans(len(run.models), size):
            yield undone(run.models[span], _variances(run, span))
    for span in spans(int(is_wide.sum()), size) if is_wide.any() else ():
        yield undone(is_wide.nonzero()[0][span], None)


def _own_columns(problem: Problem, index: Indices) -> tuple[Flags, Indices, Floats]:
    """Which columns are 0 in all rows but one, that row, and their standardised step there.

    Without its row such a column drops to 0, whereas a Newton step would carry it on for ever.
    """
    sample, penalty, weights = problem.sample, problem.penalty, problem.sample.loss.weights
    mean, raw = sample.mean[index], sample.design.columns(index, np.zeros(len(index)), np.ones(len(index)), once=True)
    places = raw.transposed_times((weights * np.arange(len(weights)))[None])[0, 1:] / mean
    rows = np.rint(np.nan_to_num(places).clip(0, len(weights) - 1)).astype(np.intp)
    is_own = (np.abs(places - rows) < 1e-6) & ((penalty.lasso[index] > 0) | (penalty.ridge[index] == 0))
    is_own &= np.isclose(mean**2 / (mean**2 + sample.deviation[index] ** 2), weights[rows], rtol=1e-9, atol=0)
    return is_own, rows[is_own], (mean / (weights[rows] * sample.scale[index]))[is_own]


def _variances(run: Run, span: slice) -> Floats:
    columns = run.columns
    if len(shares := run.shares[span]) == 1:
        return columns.squared_lengths(run.root[shares[0] > 0])[None]
    parts = columns.parts_for(len(run.root))
    return np.hstack(columns.workers.map(lambda rows: shares @ columns.read(rows).times(run.root) ** 2, parts))
