"""Runs one contestant on one saved problem and prints a JSON line for each attempt.

A contestant takes the problem, the task ("path" or "cv") and a factor on its default
tolerance. It returns intercepts (k,) and coefficients (k, p), or None after "cv".
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from problems import Problem
from scipy import sparse

CORES = os.cpu_count()
ACCURATE = 1e-6
Answer = tuple[np.ndarray, np.ndarray] | None


def splits(q: Problem) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(np.flatnonzero(q.folds != f), np.flatnonzero(q.folds == f)) for f in range(10)]


def riata(q: Problem, task: str, factor: float) -> Answer:
    import riata as library

    options = {"family": q.family, "l1_ratio": q.l1_ratio, "lambdas": q.lambdas, "standardize": False}
    if task == "cv":
        path = library.fit_cv(q.X, q.y, folds=q.folds, **options).path
    else:
        path = library.fit_path(q.X, q.y, **options)
    return path.intercepts, path.coefs


riata_rows = riata  # given X in C order or as CSR


def adelie(q: Problem, task: str, factor: float, threads: int = 1) -> Answer:
    import adelie as ad

    X = ad.matrix.sparse(q.X, n_threads=threads) if sparse.issparse(q.X) else q.X
    glm = getattr(ad.glm, q.family)(q.y)
    options = {
        "alpha": q.l1_ratio,
        "tol": 1e-7 * factor,
        "irls_tol": 1e-7 * factor,
        "early_exit": False,
        "n_threads": threads,
        "progress_bar": False,
        "max_iters": 10**8,
    }
    if task == "cv":
        ad.cv_grpnet(X, glm, n_folds=10, min_ratio=q.min_ratio, seed=0, **options)
    state = ad.grpnet(X, glm, lmda_path=q.lambdas, **options)
    return state.intercepts, state.betas


def adelie_threads(q: Problem, task: str, factor: float) -> Answer:
    return adelie(q, task, factor, CORES)


def sklearn(q: Problem, task: str, factor: float) -> Answer:
    from sklearn.linear_model import ElasticNetCV, enet_path

    options = {"l1_ratio": q.l1_ratio, "alphas": q.lambdas, "tol": 1e-4 * factor, "max_iter": 10**6}
    if task == "cv":
        ElasticNetCV(cv=splits(q), n_jobs=CORES, **options).fit(q.X, q.y)
        return None
    mean = np.asarray(q.X.mean(0)).ravel() if sparse.issparse(q.X) else np.zeros(q.X.shape[1])
    centring = {"X_offset": mean, "X_scale": np.ones_like(mean)} if sparse.issparse(q.X) else {}
    coefs = enet_path(q.X, q.y, copy_X=False, **options, **centring)[1].T
    return -coefs @ mean, coefs


def celer(q: Problem, task: str, factor: float) -> Answer:
    from celer import ElasticNetCV, celer_path

    options = {"l1_ratio": q.l1_ratio, "alphas": q.lambdas, "tol": 1e-4 * factor, "max_iter": 1000, "prune": True}
    if task == "cv":
        ElasticNetCV(cv=splits(q), n_jobs=CORES, **options).fit(q.X, q.y)
        return None
    mean = np.asarray(q.X.mean(0)).ravel() if sparse.issparse(q.X) else np.zeros(q.X.shape[1])
    coefs = celer_path(q.X, q.y, "lasso", X_offset=mean, X_scale=np.ones_like(mean), **options)[1].T
    return -coefs @ mean, coefs


def skglm(q: Problem, task: str, factor: float) -> Answer:
    from skglm import ElasticNet, SparseLogisticRegression

    kind = ElasticNet if q.family == "gaussian" else SparseLogisticRegression
    model = kind(l1_ratio=q.l1_ratio, tol=1e-4 * factor, warm_start=True)
    fits = []
    for lam in q.lambdas:
        model.set_params(alpha=lam).fit(q.X, q.y)
        fits.append(np.append(model.intercept_, model.coef_))
    return np.array(fits)[:, 0], np.array(fits)[:, 1:]


def glum(q: Problem, task: str, factor: float) -> Answer:
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family=q.family, l1_ratio=q.l1_ratio, alpha=list(q.lambdas), alpha_search=True, gradient_tol=1e-4 * factor
    ).fit(q.X, q.y)
    return model.intercept_path_, model.coef_path_


def enters(name: str, q: Problem, task: str) -> bool:
    """Whether the contestant offers this job at all."""
    return {
        "sklearn": q.family == "gaussian",
        "celer": q.family == "gaussian",
        "skglm": q.family != "poisson" and task == "path",
        "glum": q.X.shape[1] <= 5000 and task == "path",
    }.get(name, True)


def run_glmnet(q: Problem, task: str, factor: float, folder: Path, limit: float) -> tuple[float, Answer]:
    script = Path(__file__).with_name("glmnet.R")
    command = [os.environ["RACE_RSCRIPT"], script, folder, q.family, q.l1_ratio, task, 1e-7 * factor]
    subprocess.run(["timeout", str(limit + 10), *map(str, command)], check=True)
    answer = np.fromfile(folder / "glmnet-answer")
    fits = answer[1:].reshape(-1, q.X.shape[1] + 1)
    return answer[0], (fits[:, 0], fits[:, 1:])


def best_of_several(
    run: Callable[[], Answer], limit: float, compiles: bool, seconds: float = 3
) -> tuple[float, Answer]:
    """The best time of up to seven runs. A first run that may compile is never the only one."""
    times: list[float] = []
    while len(times) <= compiles or (len(times) < 7 and sum(times[compiles:]) < seconds):
        signal.alarm(int(limit) + (30 if compiles and not times else 4))
        start = time.perf_counter()
        answer = run()
        times.append(time.perf_counter() - start)
    signal.alarm(0)
    return min(times), answer


def main(name: str, folder: Path, task: str, limit: float, factors: list[float]) -> None:
    warnings.simplefilter("ignore")
    q = Problem.load(folder)
    optimum = np.load(folder / "optimum.npy")
    if name == "riata_rows":
        q.X = q.X.tocsr() if sparse.issparse(q.X) else np.ascontiguousarray(q.X)
    for factor in factors if enters(name, q, task) else []:
        if name == "glmnet":
            seconds, answer = run_glmnet(q, task, factor, folder, limit)
        else:
            run = partial(globals()[name], q, task, factor)
            seconds, answer = best_of_several(run, limit, compiles=name.startswith(("skglm", "riata")))
        row = {"name": name, "factor": factor, "seconds": seconds, "excess": None}
        if answer is not None:
            value = q.objective(answer[0], answer[1].toarray() if sparse.issparse(answer[1]) else answer[1])
            row.update(excess=float((value - optimum).max()), objective=value.tolist())
        print(json.dumps(row), flush=True)
        if row["excess"] is None or row["excess"] <= ACCURATE or seconds > limit:
            break


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3], float(sys.argv[4]), [float(f) for f in sys.argv[5:]])
