"""Runs one contestant on one saved `Case`, and prints a JSON line for each attempt.

A contestant takes the case, the task ("path" or "cv") and a factor on its default tolerance. Those without
cross-validation of their own fit their folds in parallel processes.
"""

from __future__ import annotations

import json
import multiprocessing
import os
import subprocess
import sys
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from contestants import ACCURATE, CORES, best_of_several
from variety import CONCAVITY, GROUP, LASSO_SHARE, OUTPUTS, TWEEDIE, Case

ENTRIES = {
    "glmnet": "probit cloglog gamma tweedie negative_binomial cox multinomial responses",
    "adelie": "probit cox multinomial responses group",
    "skglm": "gamma huber responses group sparse-group mcp scad",
    "glum": "cloglog gamma tweedie negative_binomial",
    "sklearn": "responses",
}


def riata_options(q: Case) -> dict:
    import riata

    family = {
        "tweedie": riata.Tweedie(TWEEDIE),
        "multinomial": riata.Multinomial(q.penalty == "outputs"),
        "responses": "gaussian",
    }
    options = {"family": family.get(q.family, q.family), "lambdas": q.lambdas, "standardize": False}
    if q.family in ("probit", "cloglog"):
        options |= {"family": "binomial", "link": q.family}
    if "group" in q.penalty:
        options |= {
            "feature_groups": np.arange(q.X.shape[1]) // GROUP,
            "lasso_share": LASSO_SHARE * (q.penalty != "group"),
        }
    return options | ({"penalty": q.penalty} if q.penalty in CONCAVITY else {})


def riata(q: Case, task: str, factor: float) -> tuple:
    import riata as library

    options = riata_options(q) | {"tol": 1e-6 * factor}
    path = (
        library.fit_cv(q.X, q.y, folds=q.folds, **options).path
        if task == "cv"
        else library.fit_path(q.X, q.y, **options)
    )
    return path.intercepts, path.coefs


def adelie(q: Case, task: str, factor: float, threads: int = 1) -> tuple:
    import adelie as ad

    glm = {
        "probit": lambda: ad.glm.binomial(q.y, link="probit"),
        "cox": lambda: ad.glm.cox(np.zeros(len(q.y)), q.y[:, 0].copy(), q.y[:, 1].copy()),
        "multinomial": lambda: ad.glm.multinomial(np.eye(OUTPUTS)[q.y.astype(int)]),
        "responses": lambda: ad.glm.multigaussian(np.ascontiguousarray(q.y)),
    }.get(q.family, lambda: getattr(ad.glm, q.family)(q.y))()
    options = {"tol": 1e-7 * factor, "irls_tol": 1e-7 * factor, "max_iters": 10**8, "intercept": q.family != "cox"}
    options |= {"early_exit": False, "n_threads": threads, "progress_bar": False}
    if q.penalty == "group":
        options["groups"] = np.arange(0, q.X.shape[1], GROUP)
    if q.penalty == "outputs":  # its loss is the mean over the outputs, where riata's is the sum
        options["penalty"] = np.full(q.X.shape[1], 1 / OUTPUTS)
    if task == "cv":
        ad.cv_grpnet(q.X, glm, n_folds=10, min_ratio=q.lambdas[-1] / q.lambdas[0], seed=0, **options)
    state = ad.grpnet(q.X, glm, lmda_path=q.lambdas, **options)
    return state.intercepts, state.betas


def adelie_threads(q: Case, task: str, factor: float) -> tuple:
    return adelie(q, task, factor, CORES)


def skglm(q: Case, task: str, factor: float) -> tuple:
    from skglm import datafits, penalties, solvers
    from skglm.utils.data import grp_converter

    p, options, fits, w = q.X.shape[1], {"tol": 1e-4 * factor, "fit_intercept": True, "warm_start": True}, [], None
    indices, starts = grp_converter(GROUP, p)
    weights = np.full(p // GROUP, GROUP**0.5)
    if q.family == "responses":
        solver, datafit = solvers.MultiTaskBCD(**options), datafits.QuadraticMultiTask()
    elif "group" in q.penalty:
        kind = datafits.QuadraticGroup if q.family == "gaussian" else datafits.LogisticGroup
        strategy = "subdiff" if q.penalty == "group" else "fixpoint"
        solver, datafit = solvers.GroupBCD(ws_strategy=strategy, **options), kind(starts, indices)
    else:
        solver = solvers.ProxNewton(**options) if q.family == "gamma" else solvers.AndersonCD(**options)
        datafit = {"gamma": datafits.Gamma(), "huber": datafits.Huber(q.setting)}.get(q.family, datafits.Quadratic())
    solver.fit_intercept = q.penalty != "sparse-group"  # which fails with one; the data is centred
    w = np.zeros((p + solver.fit_intercept, *q.y.shape[1:]))
    for lam in q.lambdas:
        penalty = {
            "lasso": partial(penalties.L1, lam),
            "outputs": partial(penalties.L2_1, lam),
            "group": partial(penalties.WeightedGroupL2, lam, weights, starts, indices),
            "sparse-group": partial(
                penalties.WeightedL1GroupL2, lam, (1 - LASSO_SHARE) * weights, np.full(p, LASSO_SHARE), starts, indices
            ),
            "mcp": partial(penalties.MCPenalty, lam, CONCAVITY["mcp"]),
            "scad": partial(penalties.SCAD, lam, CONCAVITY["scad"]),
        }[q.penalty]()
        used = np.flatnonzero(w[:p].reshape(p, -1).any(axis=1))
        fits.append(
            w := solver.solve(q.X, q.y, datafit, penalty, w.copy(), q.X[:, used] @ w[used] + w[p:].sum(axis=0))[0]
        )
    return np.array(fits)[:, p:].sum(axis=1), np.array(fits)[:, :p]


def glum(q: Case, task: str, factor: float) -> tuple:
    import glum as library

    family = {
        "cloglog": "binomial",
        "tweedie": library.TweedieDistribution(TWEEDIE),
        "negative_binomial": library.NegativeBinomialDistribution(1 / (q.setting or 1)),
    }.get(q.family, q.family)
    link = "cloglog" if q.family == "cloglog" else "log"
    model = library.GeneralizedLinearRegressor(
        family=family, link=link, l1_ratio=1, alpha=list(q.lambdas), alpha_search=True, gradient_tol=1e-4 * factor
    ).fit(q.X, q.y)
    return model.intercept_path_, model.coef_path_


def sklearn(q: Case, task: str, factor: float) -> tuple:
    from sklearn.linear_model import lasso_path

    centre, level = q.X.mean(axis=0), q.y.mean(axis=0)
    X = q.X if np.abs(centre).max() < 1e-12 else q.X - centre
    coefs = lasso_path(X, q.y - level, alphas=q.lambdas, tol=1e-4 * factor, max_iter=10**6, copy_X=False)[1].T
    return level - centre @ coefs, coefs


def glmnet(q: Case, task: str, factor: float, folder: Path, limit: float) -> tuple[float, tuple]:
    command = [os.environ["RACE_RSCRIPT"], Path(__file__).with_name("variety.R"), folder, task, 1e-7 * factor]
    subprocess.run(["timeout", str(limit + 10), *map(str, command)], check=True)
    numbers = np.fromfile(folder / "glmnet-answer")
    fits = numbers[1:].reshape(OUTPUTS if q.family in ("multinomial", "responses") else 1, -1, q.X.shape[1] + 1)
    return numbers[0], (fits[:, :, 0].T, fits[:, :, 1:].transpose(1, 2, 0))


def fit_fold(name: str, factor: float, fold: int) -> tuple:
    rows = CASE.folds != fold
    return globals()[name](replace(CASE, X=np.asfortranarray(CASE.X[rows]), y=CASE.y[rows]), "path", factor)


def as_answer(q: Case, intercepts: np.ndarray, coefs: object) -> np.ndarray:
    coefs = (coefs.toarray() if hasattr(coefs, "toarray") else coefs).reshape(len(intercepts), q.X.shape[1], -1)
    return np.concatenate([np.reshape(intercepts, (len(coefs), 1, -1)), coefs], axis=1)


def main(name: str, folder: Path, task: str, limit: float, factors: list[float]) -> None:
    q, (optimum, unit) = CASE, np.load(folder / "optimum.npy")
    entries = ENTRIES.get(name.removesuffix("_threads"), q.family).split()
    is_ungrouped = name.startswith("adelie") and q.family == "multinomial" and q.penalty == "lasso"
    is_unfit = is_ungrouped or (name == "glum" and q.X.shape[1] > 5000)  # glum would form a p × p matrix
    for factor in factors if {q.family, q.penalty} & {*entries} and not is_unfit else []:
        if name == "glmnet":
            seconds, answer = glmnet(q, task, factor, folder, limit)
        elif task == "cv" and name in ("skglm", "glum", "sklearn"):
            with multiprocessing.get_context("spawn").Pool(CORES, warm_up, (name, folder)) as pool:
                pool.map(abs, range(CORES))
                folds = partial(pool.map, partial(fit_fold, name, factor), range(-1, 10), 1)
                seconds, answer = best_of_several(lambda folds=folds: folds()[0], limit, name == "skglm", 1)
        else:
            globals()[name](replace(q, lambdas=q.lambdas[:3]), "path", 1)  # which imports it
            run = partial(globals()[name], q, task, factor)
            seconds, answer = best_of_several(run, limit, name == "riata", 1)
        excess = float(((q.scores(as_answer(q, *answer)) - optimum) / unit).max())
        print(json.dumps({"name": name, "factor": factor, "seconds": seconds, "excess": excess}), flush=True)
        if excess <= ACCURATE or seconds > limit:
            break


def warm_up(name: str, folder: Path) -> None:
    from threadpoolctl import threadpool_limits

    global CASE
    CASE = Case.load(folder)
    warnings.simplefilter("ignore")
    globals()[name](replace(CASE, lambdas=CASE.lambdas[:3]), "path", 1)
    threadpool_limits(1)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    CASE = Case.load(Path(sys.argv[2]))
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3], float(sys.argv[4]), [float(f) for f in sys.argv[5:]])
