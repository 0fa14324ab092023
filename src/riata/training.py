"""Poses a result's problem again, on rows that it refers to or is given."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from riata import checks, tables
from riata.arrays import Floats
from riata.design import Design, as_design
from riata.errors import InputError, counting_rows
from riata.inputs import checked_sample, without_outliers
from riata.outcomes import Outcomes
from riata.preparation import run_on
from riata.results import Model, Rows, Schema
from riata.solve import Batch, Problem, StackedSample, Subproblem

Result = TypeVar("Result")


def rows_of(schema: Schema, X: object, given: Mapping[str, Any]) -> Rows:
    """Reads rows as the fit read its own. `given` holds y and the `outcomes.ROLES`."""
    tables.require_aligned({"X": (X := tables.opened(X)), **given})
    kept, recipe = None, schema.recipe
    with np.errstate(all="ignore"):
        if (reading := schema.reading(X)) is not None:
            layout, source = reading
            layout = layout if given["y"] is None or isinstance(given["y"], str) else replace(layout, responses=())
            frame, given, kept = layout.read(source, given)
            X = layout.encoding.matrix(frame)
        for name, needed in (
            ("weights", recipe.has_weights),
            ("offset", schema.has_offset),
            ("exposure", schema.has_exposure),
            ("strata", recipe.has_strata),
        ):
            if needed != (given[name] is not None):
                raise InputError(f"the fit had {name}=, so give that too" if needed else f"the fit had no {name}=")
        with counting_rows(kept):
            design = as_design(X, may_be_empty=not schema.input_names)
            schema.require_width(design.n_columns)
            design.require_usable(schema.input_names)
            y = _in_the_fits_classes(schema, given["y"])
            outcomes = Outcomes.check(design.n_rows, schema.family, {**given, "y": y})
        if (count := outcomes.loss.family.n_outputs) != schema.family.n_outputs:
            raise InputError(f"y has {count} classes or responses, and the fit had {schema.family.n_outputs}")
        if recipe.z_limit is not None:
            outcomes = without_outliers(outcomes, design, schema.layout, recipe.z_limit)[0]
        return Rows(schema.expansion.matrix(design) if schema.expansion else X, outcomes)


def _in_the_fits_classes(schema: Schema, y: object) -> object:
    values = checks.array(y, "y")
    has_labels = schema.classes is not None and values.ndim == 1 and values.dtype.kind != "f"
    if has_labels and len(unknown := values[~np.isin(values, np.asarray(schema.classes))]):
        raise InputError(f"y has the label {unknown.tolist()[0]!r}, which the fit never saw")
    return values


def on_rows(rows: Rows, model: Model, job: Callable[[Problem], Result], *, are_own: bool = True) -> Result:
    """Runs `job` on the model's problem. Rows that `are_own` must first prove to be those it was fitted on."""
    schema, recipe = model.schema, model.schema.recipe

    def on_design(design: Design) -> Result:
        loss, names = rows.outcomes.solver_loss, schema.feature_names
        sample = checked_sample(design, loss, names, recipe.fit_intercept, rows.moments)
        stated = recipe.penalty(model.l1_ratio, len(names))
        problem = Problem.pose(sample, stated, recipe.standardize, recipe.standardize_response, 1e-6)
        if are_own and not _reproduces(problem, model, rows.outcomes.total_weight):
            raise InputError("these are not the rows and weights that the model was fitted on, or they have changed")
        return job(problem)

    return run_on(rows.matrix, rows.n_jobs, on_design, may_be_empty=True)


def _reproduces(problem: Problem, model: Model, total_weight: float) -> bool:
    recipe, used = model.schema.recipe, model.used
    batch = batch_of(problem, model, model.lam)
    loss = Subproblem(problem, batch.columns).evaluate(batch.points).losses[0]
    return (
        math.isclose(total_weight, recipe.total_weight, rel_tol=1e-9)
        and math.isclose(problem.sample.null_loss, recipe.null_loss, rel_tol=1e-6)
        and np.allclose(problem.sample.plain.deviation[used], model.schema.feature_scales[used], rtol=1e-6, atol=0)
        and abs(loss - recipe.null_loss * (1 - model.deviance_ratio)) <= 1e-6 * recipe.null_loss
    )


def batch_of(problem: Problem, model: Model, lam: float) -> Batch:
    coefs, intercept = model.coef.ravel(), model.intercept
    if isinstance(sample := problem.sample, StackedSample):
        coefs, intercept = sample.stacked(model.coef, intercept), 0.0
    return as_batch(problem, np.array([lam]), np.array([intercept]), sparse.csr_array(coefs[None]))


def as_batch(problem: Problem, lambdas: Floats, intercepts: Floats, coefs: sparse.csr_array) -> Batch:
    """Models in the solver's coordinates, on the columns that any of them uses or that have no penalty."""
    sample, is_used = problem.sample, problem.penalty.unpenalised.copy()
    is_used[coefs.indices] = True
    index = is_used.nonzero()[0]
    values = (coefs if is_used.all() else coefs[:, index]).toarray()
    levels, unknown = intercepts - sample.y_shift + values @ sample.centre[index], np.full(len(lambdas), np.nan)
    levels *= sample.fit_intercept or not sample.is_centred
    points = np.column_stack([levels, values * sample.scale[index]])
    return Batch(lambdas, index, points, unknown, unknown, np.ones(len(lambdas), bool))
