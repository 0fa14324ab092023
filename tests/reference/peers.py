"""Adds to peers.json the fits of whichever peers are installed. Run it in this folder, in each race environment."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np

table = np.loadtxt("../../examples/diabetes.csv", delimiter=",", skiprows=1)
X, y = np.asfortranarray((table[:, :-1] - table[:, :-1].mean(0)) / table[:, :-1].std(0)), table[:, -1] / 100
LAMBDAS, file = np.geomspace(0.45, 0.01, 40), Path("peers.json")
found = json.loads(file.read_text()) if file.exists() else {}

if find_spec("adelie"):
    import adelie

    exact = {
        "groups": np.array([0, 2, 4, 8]),
        "lmda_path": LAMBDAS,
        "tol": 1e-16,
        "irls_tol": 1e-14,
        "early_exit": False,
    }
    for name, glm, mix in (
        ("group", adelie.glm.gaussian(y), 1.0),
        ("logistic group", adelie.glm.binomial(1.0 * (y > 1.4)), 1.0),
    ):
        state = adelie.grpnet(X, glm, alpha=mix, progress_bar=False, **exact)
        found[name] = np.column_stack([state.intercepts, state.betas.toarray()])[9::10].tolist()
else:
    import glum
    import skglm
    import statsmodels.api as statsmodels

    for name, kind, concavity in ("mcp", skglm.penalties.MCPenalty, 8.0), ("scad", skglm.penalties.SCAD, 9.0):
        solver, fits = skglm.solvers.AndersonCD(tol=1e-12, fit_intercept=False), [np.zeros(10)]
        for lam in LAMBDAS[:30]:
            fits.append(
                solver.solve(
                    X, y - y.mean(), skglm.datafits.Quadratic(), kind(lam, concavity), fits[-1].copy(), X @ fits[-1]
                )[0]
            )
        found[name] = [[y.mean(), *coef] for coef in fits[10::10]]
    model = glum.GeneralizedLinearRegressor(
        family=glum.TweedieDistribution(1.5), l1_ratio=0.5, alpha=list(LAMBDAS), alpha_search=True, gradient_tol=1e-12
    ).fit(X, y * (np.arange(442) % 3 > 0))
    found["tweedie"] = np.column_stack([model.intercept_path_, model.coef_path_])[9::10].tolist()
    fit = statsmodels.MNLogit(np.digitize(y, [1.001, 2.001]), statsmodels.add_constant(table[:, [2, 8]])).fit(tol=1e-13)
    found["multinomial"] = [fit.params.T.ravel().tolist(), fit.bse.T.ravel().tolist(), [fit.llf, fit.aic, fit.bic]]
file.write_text(json.dumps(found, sort_keys=True) + "\n")
