"""Seeded fits over family × penalty × storage × options, each checked in plain NumPy.

    python tests/strain.py 0 5000

prints a line for each of those seeds that fails, and a tally. With --all it prints one for every seed.
"""

import tempfile
import warnings
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import general_oracle
import numpy as np
import oracle
import pandas as pd
import polars as pl
import pyarrow as pa
from random_problems import degenerate, random_problem, tied_problem
from scipy import sparse
from test_devices import Strict
from threadpoolctl import ThreadpoolController
from watchdog import CRASHED, WRONG, described, main

import riata
from riata import devices, mapped
from riata.design import disk

PASSED, REFUSED, FLAGGED = "passed", "clearly refused", "flagged unconverged"

WIDE = [(60, 2500), (100, 5000), (150, 1500), (250, 2000), (33, 9000)]
TALL = [(20_000, 12), (30_000, 30), (70_000, 6), (12_000, 70), (5000, 220)]
LARGE_SPARSE = [(520, 1500), (600, 900), (1500, 520), (900, 2000), (4000, 600)]
SHARES = {"elastic net": 0.47, "any pair": 0.33, "tied": 0.125, "wide": 0.025, "tall": 0.025, "large sparse": 0.025}

SPARSE = {"csr": sparse.csr_array, "csc": sparse.csc_array, "coo": sparse.coo_matrix}
LAYOUTS = ["C", "F", "strided", "pandas", "polars", "arrow", "map", "device", "csr", "csc"]
PER_ROW = "weights", "offset", "strata"
MOST_CHECKED = 10  # models of a path
BLAS = ThreadpoolController()


def require(holds, message):
    if not holds:
        raise AssertionError(message)


@dataclass(frozen=True)
class Problem:
    """`pair` names a family of `general_oracle`. Without it, the problem is an elastic net that `oracle` knows."""

    X: np.ndarray
    y: np.ndarray
    options: dict
    pair: str | None = None

    @cached_property
    def oracle(self):
        if self.pair:
            return general_oracle.Case(self.pair, self.X, self.y, self.options)
        return oracle.Objective(self.X, self.y, **self.options)

    @property
    def arguments(self):
        return self.oracle.arguments() if self.pair else self.options

    @property
    def weights(self):
        return self.options.get("weights", np.ones(len(self.y)))

    @property
    def is_convex(self):
        return "penalty" not in self.options

    def rows(self, chosen):
        own = {name: self.options[name][chosen] for name in PER_ROW if name in self.options}
        return Problem(self.X[chosen], self.y[chosen], self.options | own, self.pair)


@dataclass(frozen=True)
class Trial:
    kind: str
    problem: Problem
    defect: str
    layout: str
    dtype: str
    verb: str
    grid: str
    count: int
    tol: float
    n_jobs: int

    @property
    def is_large(self):
        return self.kind in ("wide", "tall", "large sparse")

    def __str__(self):
        options = self.problem.options
        words = [self.kind, self.problem.pair, "{} x {}".format(*self.problem.X.shape), self.defect, self.layout]
        words += [
            self.dtype,
            self.verb,
            f"{self.grid} grid of {self.count}",
            f"tol={self.tol}",
            f"n_jobs={self.n_jobs}",
        ]
        words += [name if np.ndim(value) else f"{name}={value}" for name, value in options.items()]
        return ", ".join(filter(None, words))


def draw(seed):
    rng, pair, defect = np.random.default_rng([seed, 1]), None, ""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    kind, layouts = str(rng.choice(list(SHARES), p=list(SHARES.values()))), LAYOUTS
    if kind == "any pair":
        case = general_oracle.random_case(seed)
        X, y, options, pair = case.X, case.y, case.options, str(case.family)
    elif kind == "large sparse":
        (X, y, options), layouts = random_problem(seed, LARGE_SPARSE, pick(0.004, 0.01, 0.03)), list(SPARSE)
    elif kind in ("wide", "tall"):
        X, y, options = random_problem(seed, WIDE if kind == "wide" else TALL, 1)
        layouts = [*"CF" * 4, "strided", "pandas" if kind == "tall" else "C", "map", "device"]
    else:
        X, y, options = (tied_problem if kind == "tied" else random_problem)(seed)
    if sparse.issparse(X):
        X, layouts = X.toarray(), pick(layouts, list(SPARSE))
    is_swept = pair in ("grouped", "several") or "feature_groups" in options or "penalty" in options
    if is_swept and X.shape[1] > 40 and not options.get("fit_intercept", True) and X.mean() > 10:
        X = X - X.mean(axis=0)  # a known weakness: so far from zero, sweeps take minutes to say that they have failed
    if kind != "tied" and rng.random() < 0.3:
        X, options, defect = degenerate(X, options, rng)
    layout, dtype = pick(*layouts), "float64" if defect == "scales" else pick(*["float64"] * 6, "float32", "integer")
    if dtype == "integer":
        X = np.round(X if kind == "tied" else 2 * X)
        dtype = "int8" if np.abs(X).max() < 128 else "int64"
    problem = Problem(X.astype(dtype).astype(float), y, options, pair)
    verb = pick("fit", "fit_path", "fit_path", "fit_cv") if len(y) >= 25 else pick("fit", "fit_path")
    grid = "given" if verb == "fit" else pick("automatic", "automatic", "given")
    count = pick(3, 8, 12) if pair or layout in ("map", "device") else pick(5, 20, 20, 100)
    return Trial(
        kind, problem, defect, layout, dtype, verb, grid, count, pick(1e-6, 1e-6, 1e-6, 1e-10), pick(1, 1, 1, 2)
    )


def stored(trial, cleanup):
    X, layout = trial.problem.X.astype(trial.dtype), trial.layout
    if layout in SPARSE:
        return SPARSE[layout](X)
    if layout == "strided":
        return np.repeat(X[::-1], 2, axis=1)[::-1, ::2]
    if tables := {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}.get(layout):
        return tables({f"x{j}": column for j, column in enumerate(X.T.copy())})
    if layout == "device":
        cleanup.enter_context(mock.patch.object(devices, "LIBRARIES", {"array_api_strict": Strict()}))
        return devices.beside(X, Strict().empty())
    if layout == "map":  # it counts as large, and is cut into several tiles
        cleanup.enter_context(mock.patch.multiple(mapped, LARGE_BYTES=0, _USUAL_SHARE=30))
        cleanup.enter_context(mock.patch.multiple(disk, _BAND_BYTES=X.nbytes // 2, _TILE_ENTRIES=X.size // 6))
        file = Path(cleanup.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)), "X.npy")
        np.save(file, np.asarray(X, order="CF"[X.shape[1] % 2]))
        return np.load(file, mmap_mode="r")
    return np.asarray(X, order=layout)


def given_grid(trial, rng):
    """Values in any order, some above λ_max, and sometimes a repeat or 0."""
    problem, (n, p) = trial.problem, trial.problem.X.shape
    known = problem.oracle
    if problem.pair:  # whose responses all vary by about 1
        top = 0.4 * (known.Z.std(axis=0) / known.s).max() or 1
    else:
        top = (np.abs(known.w * (known.y - known.w @ known.y) @ known.Z) / known.s).max()
        top = top if top > 1e-9 * known.y.max() * (known.Z.std(axis=0) / known.s).max() else 1
    lambdas = (
        top / max(problem.options["l1_ratio"], 0.05) * 10 ** rng.uniform(-3 if n > 2 * p else -2, 0.2, trial.count)
    )
    if not problem.is_convex:
        return np.maximum(lambdas, top / 10)  # deeper fits often do not exist
    lambdas[-1] = rng.choice([lambdas[-1], lambdas[0]])
    if not problem.pair and n > 5 * p and rng.random() < 0.15:
        lambdas[0] = 0
    return lambdas


def rounding(problem, model):
    """The floor under a gradient. Where λ is near it, `kkt` says nothing and only the objective can judge."""
    known = problem.oracle
    sizes = np.abs(known.X if not problem.pair else known.dense) @ np.abs(model.coef) + np.abs(model.intercept)
    slope = 1 if problem.pair else np.sqrt(known.w @ known.y**2 + known.w @ known.offset**2)
    return 1e-13 * (np.sqrt(known.w @ known.Z**2) / known.s).max() * (slope + np.max(known.w @ sizes))


def check_model(trial, model, *, is_thorough):
    problem, at = trial.problem, f"at lambda {model.lam:.6g}"
    require(np.isfinite(model.coef).all() and np.isfinite(model.intercept).all(), f"a coefficient is not finite {at}")
    kkt = problem.oracle.kkt(model) if model.lam else np.nan
    is_descent = trial.layout in SPARSE and min(problem.X.shape) > 500
    if model.lam:
        is_exact = problem.options.get("family") == "gaussian" and model.l1_ratio > 0 and not is_descent
        most = np.inf if is_descent else 1e-6 if is_exact else 1.1e-3
        slack = 2 if problem.pair else 1.01  # that oracle weighs the intercept's error in its own way
        if not kkt <= (
            most := min(most, slack * model.kkt + (5e-5 if trial.kind == "tall" and not is_exact else 1e-6))
        ):
            is_thorough, most = True, most + rounding(problem, model) / model.lam
            require(kkt <= most, f"kkt is {kkt:.3g} {at}, and reported as {model.kkt:.3g}")
    if kkt < 1e-8 or not problem.is_convex or not (is_thorough or model.lam == 0):
        return
    if problem.pair:
        with warnings.catch_warnings(action="ignore"):
            rival = riata.fit(problem.X, problem.y, lam=model.lam, tol=1e-12, n_jobs=1, **problem.arguments)
        # The oracle values both, so a poor rival can hide a fault but cannot invent one.
        rival = judged_as(model, rival)
        excess = (problem.oracle.objective(model) - problem.oracle.objective(rival)) / model.schema.recipe.null_loss
    else:
        known, excess = problem.oracle, 0
        if known.null:  # bounds can force an objective so large that its last bit is over `tol`
            last_bits = 1e-15 * known.value(model.lam, model.intercept, model.coef) / known.null
            excess = known.excess(model, steps=25 if trial.is_large else 60) - last_bits
    require(excess <= trial.tol, f"the objective exceeds its optimum by {excess:.3g} {at}")


def judged_as(judge, model):
    """The model's coefficients, under the settings that the judge's family has learnt."""
    settings = {name: getattr(judge, name) for name in ("shape", "threshold")}
    return SimpleNamespace(coef=model.coef, intercept=model.intercept, lam=model.lam, **settings)


def check_predictions(trial, X, model):
    problem, offset = trial.problem, trial.problem.options.get("offset")
    found = model.predict(X, kind="link", offset=offset)
    found = Strict().fetch(found) if not isinstance(found, np.ndarray) else found
    expected = problem.X @ model.coef + model.intercept + (0 if offset is None else offset)
    size = (np.abs(problem.X) @ np.abs(model.coef)).max() + np.abs(expected).max()
    require(np.abs(found - expected).max() <= 1e-10 * size, "the predictions are not those of the coefficients")


def held_out_error(problem, is_held, model):
    """The mean deviance. For the families of `general_oracle` it lacks a constant."""
    if problem.pair in general_oracle.COX:
        parts = problem, problem.rows(~is_held)
        # That oracle takes the weights as shares, and the logarithm of their sum is part of the constant.
        whole, trained = (part.weights.sum() * part.oracle.loss(model)[0] for part in parts)
        return 2 * (whole - trained) / problem.weights[is_held].sum()
    held = problem.rows(is_held & (problem.weights > 0))
    if problem.pair:
        return 2 * held.oracle.loss(model)[0]
    eta = held.X @ model.coef + model.intercept + held.options.get("offset", 0)
    return 2 * np.average(oracle.half_deviance(held.options["family"], held.y, eta), weights=held.weights)


def leeway(problem, is_held, model, tol):
    """How far the held-out error can move, to first order, among the fits that are within `tol` of this one."""
    training, held = problem.rows(~is_held).oracle, problem.rows(is_held & (problem.weights > 0))
    family, has_intercept = training.family, training.fit_intercept
    means = oracle.mean(family, training.eta(model.intercept, model.coef))
    gradient = (training.w * (means - training.y)) @ training.Z
    is_free = (model.coef != 0) | (np.abs(gradient) >= 0.97 * model.lam * training.lasso)
    is_free &= (training.lower < training.upper) & training.Z.any(axis=0)
    Z, new = (
        np.column_stack([np.ones(len(rows))] * has_intercept + [rows[:, is_free]])
        for rows in (training.Z, held.X - training.centre)
    )
    hessian = Z.T * (training.w * oracle.variance(family, means)) @ Z
    hessian += np.diag(np.append([0] * has_intercept, model.lam * training.ridge[is_free]))
    eta = held.X @ model.coef + model.intercept + held.options.get("offset", 0)
    unit = np.sqrt(hessian.diagonal())
    pull = 2 * held.weights / held.weights.sum() * (oracle.mean(family, eta) - held.y) @ new / unit
    values, vectors = np.linalg.eigh(hessian / unit / unit[:, None])
    return np.sqrt(2 * tol * training.null * np.sum((pull @ vectors) ** 2 / np.maximum(values, 1e-16)))


def check_folds(trial, cv, folds, rng):
    problem, errors = trial.problem, cv.curve.fold_errors
    shares = np.bincount(folds, problem.weights) / problem.weights.sum()
    fold = rng.integers(3) if shares[:3].all() else 0  # one without weight is left out
    require(
        np.allclose(cv.mean, shares[shares > 0] @ errors, rtol=1e-9, atol=0), "cv.mean is not the mean over the folds"
    )
    places = np.flatnonzero(cv.curve.converged)
    if not len(places):
        return
    least = cv.mean[places].min()
    require(cv.mean[cv.curve.index_min] <= least + 1e-9 * abs(least), "lambda_min has not the least error")
    if not problem.is_convex:  # a separate fit may rightly reach another stationary point
        return
    places = places[np.argsort(-cv.lambdas[places])]
    places, is_held = np.append(places[0], rng.choice(places, 3)), folds == fold
    training = problem.rows(~is_held)
    with warnings.catch_warnings(action="ignore"):
        X = sparse.csc_array(training.X) if trial.kind == "large sparse" else training.X
        path = riata.fit_path(X, training.y, lambdas=cv.lambdas[places], tol=1e-12, n_jobs=1, **training.arguments)
    expected = np.array([held_out_error(problem, is_held, judged_as(cv.path[0], model)) for model in path])
    misses = errors[fold, places] - expected
    misses -= misses[0] if problem.pair else 0
    size = np.abs(errors[fold, places]) + 2 * cv.path.schema.recipe.null_loss
    # Where the training rows are all but separated, a held-out error is exponential in the coefficients.
    size *= np.maximum(np.log(size / size[0]), 1) if problem.pair and size[0] else 1
    for model, miss, near in zip(path, np.abs(misses), size * np.sqrt(trial.tol), strict=True):
        if model.converged and not miss <= near * (2 if problem.pair else 0.01):
            allowed = 0 if problem.pair else near / 100 + 2 * leeway(problem, is_held, model, trial.tol)
            require(miss <= allowed, f"fold {fold}'s error at lambda {model.lam:.6g} is off by {miss:.3g}")


def fit_and_check(trial, rng, cleanup):
    problem, X = trial.problem, stored(trial, cleanup)
    arguments = problem.arguments | {"tol": trial.tol, "n_jobs": trial.n_jobs}
    lambdas = given_grid(trial, rng) if trial.grid == "given" else trial.count
    arguments |= {"lam": lambdas[0]} if trial.verb == "fit" else {"lambdas": lambdas}
    if trial.verb == "fit_cv":  # the first three folds each get some of the first rows, which hold every class
        count = rng.choice([3, 3, 5])
        arguments["folds"] = np.append(np.arange(9) // 3, rng.permutation(len(problem.y) - 9) % count)
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = getattr(riata, trial.verb)(X, problem.y, **arguments)
    kinds = Counter(warning.category for warning in caught)
    strange = [warning for warning in caught if not warning.category.__module__.startswith("riata")]
    require(not strange, f"it warns: {strange and strange[0].message}")
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        require(np.array_equal(X.toarray() if sparse.issparse(X) else X, problem.X), "X was changed")

    models = [result] if trial.verb == "fit" else getattr(result, "path", result)
    converged = np.atleast_1d(getattr(result, "curve", result).converged)
    require(kinds[riata.ConvergenceWarning] == (not converged.all()), "the warnings do not match `converged`")
    if trial.grid == "given" and problem.is_convex:
        found = [result.lam] if trial.verb == "fit" else result.lambdas
        require(np.array_equal(found, lambdas[: 1 if trial.verb == "fit" else None]), "the grid was not kept")
    chosen = np.append(rng.permutation(len(models) - 1)[: MOST_CHECKED - 1], len(models) - 1)
    thorough = rng.choice(chosen[[0, -1]])
    with np.errstate(all="ignore"):
        for i in chosen[converged[chosen]]:
            check_model(trial, models[i], is_thorough=i == thorough)
        check_predictions(trial, X, models[-1])
        if trial.verb == "fit_cv":
            check_folds(trial, result, arguments["folds"], rng)
    return (
        PASSED if converged.all() else FLAGGED,
        "" if converged.all() else f"{np.sum(~converged)} of {len(converged)}",
    )


def outcome_of(seed):
    """The verdict, and what to say of it."""
    trial = draw(seed)
    try:
        with BLAS.limit(limits=1), ExitStack() as cleanup:
            verdict, remark = fit_and_check(trial, np.random.default_rng([seed, 2]), cleanup)
    except AssertionError as fault:  # the oracles assert the bounds
        verdict, remark = WRONG, str(fault) or described(fault)
    except riata.SeparationError as error:
        is_unpenalised = trial.grid == "given" or not np.all(trial.problem.options.get("penalty_factor", 1))
        verdict, remark = REFUSED if is_unpenalised else WRONG, str(error)
    except riata.InputError as error:  # the inputs are sound, but a concave fit may not exist
        is_fair = not trial.problem.is_convex and "does every fold have a fit" in str(error)
        verdict, remark = REFUSED if is_fair else WRONG, f"refused: {error}"
    except Exception as error:
        verdict, remark = CRASHED, described(error)
    return verdict, f"{remark} [{trial}]"


if __name__ == "__main__":
    main(outcome_of, [PASSED, REFUSED, FLAGGED], __doc__)
