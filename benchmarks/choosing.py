"""Times the criteria against their path, leave-one-out against RidgeCV, and relaxed cross-validation against glmnet.

RACE_DATA=folder python benchmarks/choosing.py [criteria] [leave_one_out] [relaxed]
"""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from interfaces import best_times, data
from race.problems import dense, stored
from sklearn import linear_model

import riata
import riata.sklearn

RSCRIPT = Path(os.environ.get("RACE_HOME", Path.home() / ".cache/riata-race")) / "R/bin/Rscript"


def criteria():
    """The slowest criterion's time as a share of the path's."""
    for (n, p), family in (
        ((442, 10), "gaussian"),
        ((200, 20_000), "gaussian"),
        ((2000, 500), "gaussian"),
        ((200_000, 100), "gaussian"),
        ((200, 20_000), "binomial"),
        ((2000, 500), "binomial"),
        ((100_000, 100), "binomial"),
    ):
        (X, y), shares = data(n, p), []
        for mix in 1, 0.5, 0:
            fit = partial(riata.fit_path, X, y > 0 if family == "binomial" else y, family=family, l1_ratio=mix)
            path = fit()
            # A fresh copy has computed nothing yet.
            times = best_times(
                fit, *(lambda p=path, name=name: replace(p).select(name) for name in ("aic", "aicc", "bic"))
            )
            shares.append(f"l1_ratio {mix}: {times[1:].max() / times[0]:.2f} of {times[0]:.3f} s")
        print(f"{n:,} × {p:,} {family}:", "; ".join(shares), flush=True)


def leave_one_out():
    for n, p in (442, 10), (2000, 100), (100_000, 100), (5000, 1000), (200, 20_000), (500, 5000), (2000, 10_000):
        (X, y), alphas = data(n, p), np.logspace(5, -1, 100)
        peer, verb, estimator = best_times(
            lambda X=X, y=y, alphas=alphas: linear_model.RidgeCV(alphas).fit(X, y),
            partial(riata.fit_cv, X, y, l1_ratio=0, folds="loo", lambdas=alphas / n, standardize=False),
            lambda X=X, y=y, alphas=alphas: riata.sklearn.RidgeCV(alphas).fit(X, y),
        )
        print(f"{n:,} × {p:,}: RidgeCV {peer:.3f} s; leads: fit_cv {peer / verb:.1f}, estimator {peer / estimator:.1f}")


def relaxed():
    for name, make in {
        "400 × 10": lambda: dense(400, 10, 0.5, 5, min_ratio=1e-3),
        "riboflavin": lambda: stored("riboflavin"),
        "200 × 20,000": lambda: dense(200, 20_000, 0.7, 50),
        "10,000 × 200": lambda: dense(10_000, 200, 0.5, 20, min_ratio=1e-3),
        "leukaemia": lambda: stored("golub", "binomial"),
        "logistic, 500 × 2,000": lambda: dense(500, 2000, 0.5, 20, "binomial"),
        "logistic, 10,000 × 100": lambda: dense(10_000, 100, 0.5, 20, "binomial", min_ratio=1e-3),
        "Poisson, 2,000 × 200": lambda: dense(2000, 200, 0.5, 20, "poisson", min_ratio=1e-3),
    }.items():
        problem = make()
        options = {"family": problem.family, "lambdas": problem.lambdas, "folds": problem.folds, "relax": True}
        (ours,) = best_times(partial(riata.fit_cv, problem.X, problem.y, **options))
        with tempfile.TemporaryDirectory() as folder:
            problem.save(Path(folder))
            command = [RSCRIPT, Path(__file__).with_name("relaxed.R"), folder, problem.family]
            peer = float(subprocess.check_output(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}))
        print(f"{name}: riata {ours:.3f} s, glmnet {peer:.2f} s, lead {peer / ours:.1f}", flush=True)


if __name__ == "__main__":
    for section in sys.argv[1:] or ("criteria", "leave_one_out", "relaxed"):
        globals()[section]()
