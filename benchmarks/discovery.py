"""Inference after selection: a simulation study, and times beside hidimstat and glmnet.

    RACE_DATA=FOLDER python benchmarks/discovery.py simulate [--repeats 100] [--families gaussian ...]
    RACE_DATA=FOLDER python benchmarks/discovery.py race

The folder holds riboflavin.npz. `race/install-peers` installs the peers.
"""

import argparse
import os
import subprocess
import tempfile
import time
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np

import riata

PEERS = Path(os.environ.get("RACE_HOME", Path.home() / ".cache/riata-race"))
DESIGNS = "independent", "Toeplitz", "equicorrelated", "riboflavin"
# The rows of a made design, and the range of the effects' sizes per standard deviation.
FAMILIES = {"gaussian": (100, 0.3, 2), "binomial": (300, 0.5, 2), "poisson": (200, 0.15, 0.6)}
COLUMNS, EFFECTS = 500, 5


@cache
def riboflavin():
    data = np.load(Path(os.environ["RACE_DATA"]) / "riboflavin.npz")
    return data["X"].astype(float), data["y"]


def draw(design, family, rng):
    n, low, high = FAMILIES[family]
    X = riboflavin()[0] if design == "riboflavin" else rng.standard_normal((n, COLUMNS))
    if design == "Toeplitz":
        for j in range(1, COLUMNS):
            X[:, j] = 0.9 * X[:, j - 1] + np.sqrt(1 - 0.9**2) * X[:, j]
    if design == "equicorrelated":
        X = np.sqrt(0.2) * X + np.sqrt(0.8) * rng.standard_normal((n, 1))
    X, beta = (X - X.mean(axis=0)) / X.std(axis=0), np.zeros(X.shape[1])
    beta[rng.choice(len(beta), EFFECTS, replace=False)] = rng.uniform(low, high, EFFECTS) * rng.choice([-1, 1], EFFECTS)
    eta = X @ beta
    if family == "gaussian":
        return X, eta + rng.standard_normal(len(X)), beta
    return X, rng.poisson(np.exp(0.5 + eta)) if family == "poisson" else rng.logistic(eta) > 0, beta


def naive_refit(X, y, family):
    """The cross-validated lasso's columns, fitted again as if they had been chosen in advance."""
    used = riata.fit_cv(X, y, family=family, lambdas=40, n_jobs=1).best.used
    p_values, limits = np.full(X.shape[1], np.nan), np.full((X.shape[1], 2), np.nan)
    try:
        glm = riata.fit_glm(X[:, used], y, family=family, n_jobs=1)
        p_values[used], limits[used] = glm.p_values[1:], glm.conf_int()[1:]
    except (riata.InputError, riata.SeparationError):
        pass
    return p_values, limits, p_values * len(used) <= 0.05


def one_repeat(design, family, seed):
    """For each method and measure, the hits and the trials."""
    warnings.simplefilter("ignore")
    X, y, beta = draw(design, family, np.random.default_rng(seed))
    options, null = {"family": family, "n_jobs": 1, "seed": seed}, beta == 0
    tests = {"debias": riata.debias(X, y, **options)}
    tests |= {f"{k} split" + "s" * (k > 1): riata.sample_split(X, y, splits=k, **options) for k in (1, 50)}
    found = {name: (each.p_values, each.conf_int(), each.adjusted() <= 0.05) for name, each in tests.items()}
    counts = {}
    for name, (p_values, limits, rejected) in (found | {"naive refit": naive_refit(X, y, family)}).items():
        stated, covered = np.isfinite(limits).all(axis=1), (limits[:, 0] <= beta) & (beta <= limits[:, 1])
        judged = null & stated if name in ("1 split", "naive refit") else null
        counts[name] = [
            ((p_values[judged] <= 0.05).sum(), judged.sum()),
            (rejected[null].any(), 1),
            (covered[null & stated].sum(), (null & stated).sum()),
            (covered[~null & stated].sum(), (~null & stated).sum()),
            (rejected[~null].sum(), EFFECTS),
        ]
    stable = np.isin(np.arange(len(beta)), riata.stability(X, y, **options).selected)
    return counts | {"stability": [(stable[null].sum(), 1), (stable[~null].sum(), EFFECTS)]}


def simulate(families, repeats):
    for family in families:
        print(f"\n{family}\n\n| Design | Method | Type I | Family-wise | Covers zeros | Covers effects | Power |")
        print("| --- " * 7 + "|")
        for design in DESIGNS:
            totals = defaultdict(int)
            with ProcessPoolExecutor() as pool:
                for counts in pool.map(partial(one_repeat, design, family), range(repeats)):
                    for name, pairs in counts.items():
                        totals[name] += np.array(pairs, float)
            for k, (name, pairs) in enumerate(totals.items()):
                cells = [
                    f"{100 * hits / trials:.{int(j == 0)}f}" if trials else "" for j, (hits, trials) in enumerate(pairs)
                ]
                if name == "stability":
                    cells = ["", f"{pairs[0, 0] / repeats:.2f} false", "", "", cells[1]]
                print("| " + " | ".join([design * (k == 0), name, *cells]) + " |", flush=True)


HIDIMSTAT = """
import sys, time, warnings, numpy as np, hidimstat
warnings.simplefilter("ignore")
data = np.load(sys.argv[1]); X, y = data["X"].astype(float), data["y"]
start = time.perf_counter()
hidimstat.DesparsifiedLasso(n_jobs=-1, random_state=0).fit_importance(X, y)
print(time.perf_counter() - start)
"""
GLMNET = """
suppressMessages(library(glmnet))
data <- matrix(readBin("{file}", "double", {size}), {n}); X <- data[, -1]; y <- data[, 1]
loop <- function(...) system.time(for (pair in 1:50) {{
  first <- sample(rep(c(TRUE, FALSE), length.out = {n}))
  for (half in list(first, !first)) predict(suppressWarnings(glmnet(X[half, ], y[half], ...)), type = "nonzero")
}})[["elapsed"]]
cat(min(replicate(3, loop())), min(replicate(3, loop(pmax = {most}))))
"""


def best_seconds(call):
    times = []
    for _ in range(6):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def race(is_quick):
    (X, y), source = riboflavin(), Path(os.environ["RACE_DATA"]) / "riboflavin.npz"
    ours = best_seconds(lambda: riata.stability(X, y))
    with tempfile.TemporaryDirectory() as folder:
        np.column_stack([y, X]).T.tofile(file := Path(folder) / "data")
        code = GLMNET.format(file=file, size=X.size + len(y), n=len(y), most=riata.stability(X, y).max_columns)
        whole, stopped = map(float, subprocess.check_output([PEERS / "R/bin/Rscript", "-e", code]).split())
    print(f"stability {ours:.3f} s; glmnet {whole:.2f} s ({whole / ours:.1f}x)", end="")
    print(f", or {stopped:.2f} s with pmax ({stopped / ours:.1f}x)")
    print(f"sample_split {best_seconds(lambda: riata.sample_split(X, y)):.3f} s", flush=True)
    print(f"debias {(ours := best_seconds(lambda: riata.debias(X, y))):.2f} s", flush=True)
    if is_quick:
        return
    theirs = float(subprocess.check_output([PEERS / "peers/bin/python", "-c", HIDIMSTAT, source]))
    print(f"hidimstat {theirs:.1f} s ({theirs / ours:.0f}x)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["simulate", "race"])
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--quick", action="store_true", help="race without hidimstat, which takes many minutes")
    given = parser.parse_args()
    simulate(given.families, given.repeats) if given.task == "simulate" else race(given.quick)
