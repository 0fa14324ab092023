"""Times tables against arrays, the estimators against scikit-learn's, and the command against scripts.

python benchmarks/interfaces.py [tables] [estimators] [command] [large_file]
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn import linear_model

import riata
import riata.sklearn

DIABETES = Path(__file__).parent.parent / "examples/diabetes.csv"
SCRIPT = f"""
import pandas as pd
from sklearn.linear_model import LassoCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
table = pd.read_csv({str(DIABETES)!r})
print(make_pipeline(StandardScaler(), LassoCV(cv=10)).fit(table.drop(columns="y"), table.y)[-1].coef_)
"""


def data(n, p):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    signal = X[:, :20] @ rng.standard_normal(min(p, 20))
    return X, signal / signal.std() + 0.6 * rng.standard_normal(n)


def best_times(*jobs, seconds=1.5):
    """The jobs take turns, so that a change in the machine's speed meets them all."""
    best, start, rounds = np.full(len(jobs), np.inf), time.perf_counter(), 0
    while rounds < 2 or time.perf_counter() - start < seconds:
        for i, job in enumerate(jobs):
            begun = time.perf_counter()
            job()
            best[i] = min(best[i], time.perf_counter() - begun)
        rounds += 1
    return best


def tables():
    for (n, p), family in ((1_000_000, 50), "gaussian"), ((200, 20_000), "gaussian"), ((100_000, 100), "binomial"):
        X, y = data(n, p)
        y, X = y > 0 if family == "binomial" else y, np.asfortranarray(X)
        columns = {f"c{j}": X[:, j].copy() for j in range(p)}
        kinds = X, pd.DataFrame(X), pd.DataFrame(columns, copy=False), pl.DataFrame(columns)
        for verb in (riata.fit_path, riata.fit_cv)[: 1 if family == "binomial" else 2]:
            times = best_times(*(partial(verb, kind, y, family=family) for kind in kinds), seconds=5)
            ratios = "pandas in one block {:.2f}, in separate columns {:.2f}, Polars {:.2f}".format(
                *times[1:] / times[0]
            )
            print(f"{n} x {p} {family} {verb.__name__}: array {times[0]:.3f} s; {ratios}", flush=True)


def loosest_sufficient(make, X, y, found):
    """scikit-learn at the loosest of its tolerances whose coefficients are within 0.1% of riata's."""
    for tol in 1e-4, 1e-5, 1e-6, 1e-8:
        model = make().set_params(**({"tol": tol, "max_iter": 10_000} if "max_iter" in make().get_params() else {}))
        if np.linalg.norm(model.fit(X, y).coef_ - found.coef_) <= 1e-3 * np.linalg.norm(found.coef_):
            break
    return model


def estimators():
    settings = {
        "Lasso": {"alpha": 0.02},
        "ElasticNet": {"alpha": 0.02},
        "LogisticRegressionCV": {"scoring": "neg_log_loss"},
    }
    for n, p in (100, 10), (2000, 100), (100_000, 100), (500, 5000):
        (X, y), cells = data(n, p), []
        for name in (name for name in riata.sklearn.__all__ if hasattr(linear_model, name)):
            target, options = y > 0 if "Logistic" in name else y, settings.get(name, {})
            if p > n and name in ("LassoCV", "ElasticNetCV"):
                options = {"eps": 0.01}
            ours = getattr(riata.sklearn, name)(**options).fit(X, target)
            theirs = loosest_sufficient(partial(getattr(linear_model, name), **options), X, target, ours)
            times = best_times(partial(ours.fit, X, target), partial(theirs.fit, X, target), seconds=0.7)
            cells.append(f"{name} {times[0]:.2g} s ({times[1] / times[0]:.1f}x)")
        print(f"{n} x {p}: {', '.join(cells)}", flush=True)


def run(*arguments):
    """The peak memory of a Python process, in bytes. Needs Linux."""
    child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    assert child.returncode == 0
    return 1024 * usage.ru_maxrss


def command():
    times = best_times(
        partial(run, "-m", "riata", "fit", DIABETES, "--target", "y"), partial(run, "-c", SCRIPT), seconds=15
    )
    print("the README's command {:.2f} s; a pandas and scikit-learn script {:.2f} s".format(*times))


def large_file():
    with tempfile.TemporaryDirectory() as folder:
        file, rows = Path(folder, "large.csv"), 2_100_000
        write = "import numpy, polars; polars.DataFrame(numpy.random.default_rng(0).normal(size=({}, 51)))"
        write += ".write_csv({!r}, float_precision=6)"
        run("-c", write.format(rows, str(file)))
        fit = partial(run, "-m", "riata", "fit", file, "--target", "column_0")
        readers = (
            f"import {module}; {module}.read_csv({str(file)!r})" for module in ("pandas", "pyarrow.csv", "polars")
        )
        times = best_times(fit, *(partial(run, "-c", reader) for reader in readers))
        print(
            f"{file.stat().st_size / 1e9:.2f} GB: riata fit {times[0]:.1f} s, "
            f"with {fit() / (8 * 51 * rows):.1f} times its numbers in memory"
        )
        print("only reading it: pandas {:.1f} s, pyarrow {:.1f} s, Polars {:.1f} s".format(*times[1:]))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (large_file, command, tables, estimators)}
    for name in sys.argv[1:] or parts:
        parts[name]()
