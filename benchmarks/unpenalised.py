"""Times `fit_glm` with its standard errors beside glum, scikit-learn and statsmodels, and measures its extra memory.

    RACE_DATA=folder python benchmarks/unpenalised.py [PROBLEM ...]

The peers come from `race/install-peers`. Each contestant runs in a process of its own, and a peer's time counts only if
its deviance is within 1e-7 of riata's. scikit-learn has no standard errors, so it is timed without them.
"""

import json
import os
import subprocess
import sys
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

PEERS = Path(os.environ.get("RACE_HOME", Path.home() / ".cache/riata-race")) / "peers/bin/python"
FACTORS = "nclaims ~ coverage + sex + fuel + use + C(fleet) + ageph + bm + power + agec"


def logistic(n, p, order="C"):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 1)) / 2
    return np.asarray(X, order=order), 1.0 * (rng.random(n) < special.expit(X @ rng.normal(0, p**-0.5, p) - 1)), None


def claims(formula, rows=None):
    table = pd.read_parquet(Path(os.environ["RACE_DATA"]) / "bemtpl97.parquet")[:rows]
    if "postcode" in formula:  # the others have no finite estimate
        table = table[table.groupby("postcode").nclaims.transform("sum") > 0].reset_index(drop=True)
    return table, table.nclaims.to_numpy(), formula


PROBLEMS = {
    "logistic": lambda: logistic(1_000_000, 50),
    "logistic-columns": lambda: logistic(1_000_000, 50, "F"),
    "logistic-wide": lambda: logistic(20_000, 500),
    "logistic-100": lambda: logistic(100, 5),
    "claims": lambda: claims(FACTORS),
    "claims-splines": lambda: claims("nclaims ~ coverage * fuel + sex + C(bm) + bs(ageph, df=5) + bs(power, df=4)"),
    "claims-postcodes": lambda: claims(FACTORS + " + C(postcode)"),
    "claims-100": lambda: claims("nclaims ~ coverage + sex + ageph", 100),
}


def with_riata(X, y, formula):
    import riata

    options = (
        {"formula": formula, "family": "poisson", "exposure": "expo"} if formula else {"y": y, "family": "binomial"}
    )
    glm = riata.fit_glm(X, **options)
    assert glm.converged
    assert np.isfinite(glm.std_errors).all()
    return lambda: glm.predict(X)


def with_glum(X, y, formula):
    from glum import GeneralizedLinearRegressor

    options = {"formula": formula, "family": "poisson", "drop_first": True} if formula else {"family": "binomial"}
    offset = np.log(X.expo.to_numpy()) if formula else None
    model = GeneralizedLinearRegressor(alpha=0, robust=False, **options)
    model.fit(X, None if formula else y, offset=offset, store_covariance_matrix=True)
    return lambda: model.predict(X, offset=offset)


def with_scikit_learn(X, y, formula):
    from formulaic import model_matrix
    from sklearn.linear_model import LogisticRegression, PoissonRegressor

    if not formula:
        model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-6).fit(X, y)
        return lambda: model.predict_proba(X)[:, 1]
    matrix = model_matrix(formula.split("~")[1], X, output="sparse" if "postcode" in formula else "numpy")[:, 1:]
    model = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-6).fit(matrix, y / X.expo, X.expo)
    return lambda: model.predict(matrix) * X.expo


def with_statsmodels(X, y, formula):
    import statsmodels.api as sm

    if formula:
        result = sm.GLM.from_formula(formula, X, family=sm.families.Poisson(), exposure=X.expo).fit()
    else:
        result = sm.GLM(y, sm.add_constant(X), family=sm.families.Binomial()).fit()
    assert np.isfinite(result.bse).all()
    return lambda: result.fittedvalues


CONTESTANTS = {
    "riata": with_riata,
    "glum": with_glum,
    "scikit-learn": with_scikit_learn,
    "statsmodels": with_statsmodels,
}
TOO_SLOW = {("claims-postcodes", "statsmodels")}  # a dense matrix of 600 columns, decomposed at each iteration


def measure(problem, contestant):
    warnings.simplefilter("ignore")
    (X, y, formula), fit, times = PROBLEMS[problem](), CONTESTANTS[contestant], []
    fit(*logistic(200, 3))  # imports and compiles
    while len(times) < 200 and (sum(times) < 4 or (len(times) < 3 and sum(times) < 15)):
        start = time.perf_counter()
        predict = fit(X, y, formula)
        times.append(time.perf_counter() - start)
    mean = np.asarray(predict())
    half = special.kl_div(y, mean) if formula else special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean)
    result = {"seconds": min(times), "deviance": 2 * half.sum()}
    if contestant == "riata" and not formula:
        tracemalloc.start()
        fit(X, y, formula)
        result["memory"] = tracemalloc.get_traced_memory()[1] / X.nbytes
    return result


def report(problem):
    cells, ours = [], None
    for contestant in CONTESTANTS:
        if (problem, contestant) not in TOO_SLOW:
            command = [sys.executable if contestant == "riata" else PEERS, __file__, "--measure", problem, contestant]
            found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            ours = ours or found
            excess = found["deviance"] / ours["deviance"] - 1
            lead = "" if found is ours else f" ({found['seconds'] / ours['seconds']:.1f}x)"
            cells.append(
                f"{contestant} {found['seconds']:.3g} s{lead}" + f" OFF BY {excess:.0e}" * (abs(excess) > 1e-7)
            )
    memory = f"; extra memory {ours['memory']:.2f} of X" if "memory" in ours else ""
    print(f"{problem}: {', '.join(cells)}{memory}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        for name in sys.argv[1:] or PROBLEMS:
            report(name)
