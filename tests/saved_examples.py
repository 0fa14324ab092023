"""A result of each kind. Run this file to write those of a new format version; never rewrite older ones."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from general_oracle import FAMILIES

import riata
from riata.saving.archive import VERSION

FOLDER = Path(__file__).parent / "saved"
ROW = np.arange(120)
TABLE = pd.DataFrame(
    {"x": 2 + np.sin(ROW), "z": np.cos(ROW * 0.37), "g": np.take(["a", "b", "東"], ROW % 3), "k": ROW % 4}
)
TABLE["years"], TABLE["count"] = 1 + ROW % 5, (ROW * 7919 % 11) * (1 + (ROW % 3 == 1)) + (2 * TABLE.x).astype(int)
TABLE["state"], TABLE["gappy"] = (
    np.where(TABLE.x + np.sin(ROW * 2.9) > 2, "ill", "well"),
    TABLE.z.mask(ROW % 7 == 0) ** 2,
)
TABLE["died"] = ROW % 5 > 0
TERMS = "bs(x, df=4) + poly(z, 2) * g + C(k, Sum) + cr(log(years), df=2, constraints='center') + scale(x * z)"
MAKERS = {
    "model": lambda: riata.fit(
        TABLE[["x", "gappy", "g", "state"]], "state", family="binomial", lam=0.01, missing="impute"
    ),
    "array": lambda: riata.fit(TABLE[["x", "z"]].to_numpy(), TABLE["count"], lam=0.1, feature_names=["x", "z"]),
    "path": lambda: riata.fit_path(TABLE, formula=f"count ~ {TERMS}", family="poisson", exposure="years", lambdas=6),
    "cv": lambda: riata.fit_cv(
        TABLE, "count", missing="drop", drop=["died"], categorical=["k"], l1_ratio=[0.5, 1], lambdas=8
    ),
    "relaxed": lambda: riata.fit_cv(
        TABLE[["x", "z", "g", "count"]], "count", degree=2, z_limit=1.4, relax=True, adaptive=True, measure="mae"
    ),
    "glm": lambda: riata.fit_glm(TABLE, formula=f"count ~ {TERMS}", family="negative_binomial", clusters="years"),
    "firth": lambda: riata.fit_glm(TABLE, formula="state ~ x + g", family="binomial", firth=True),
    "tweedie": lambda: riata.fit_glm(
        TABLE, formula="count ~ x", family=riata.Tweedie(1.5), weights="years", offset="z"
    ),
    "cox": lambda: riata.fit_cv(
        TABLE, formula="count + died ~ x + g", family="cox", strata="k", feature_groups="terms", lambdas=5
    ),
    "hazards": lambda: riata.fit_glm(TABLE, formula="count + died ~ x + g", family=riata.Cox("breslow")),
    "classes": lambda: riata.fit_path(
        TABLE, formula="g ~ x + count", family=riata.Multinomial(grouped=True), lambdas=4
    ),
    "odds": lambda: riata.fit_glm(TABLE, formula="g ~ x + count", family="multinomial"),
    "responses": lambda: riata.fit(TABLE, formula="count + x ~ g + state", lam=0.05, lasso_share=0.3),
    "huber": lambda: riata.fit(TABLE, formula="count ~ x + g", family="huber", lam=0.1, penalty="scad"),
    "custom": lambda: riata.fit(TABLE, formula="count ~ x + g", lam=0.1, **FAMILIES["custom"]),
    "counts": lambda: riata.fit_glm(TABLE, formula="count ~ 0 + g", family="poisson"),
}


def figures(result):
    """What must survive, as flat lists of numbers."""
    found = {"predictions": result.predict(TABLE[:9])}
    for name in "coef", "lambdas", "mean", "se", "deviance_ratio", "covariance", "p_values", "aic":
        if hasattr(result, name):
            found[name] = getattr(result, name)
    if (model := getattr(result, "one_se", result)).family == "cox":
        found["survival"] = model.survival(TABLE[:3], [5, 12])
    return {name: np.ravel(values).tolist() for name, values in found.items()}


if __name__ == "__main__":
    (folder := FOLDER / str(VERSION)).mkdir(parents=True)
    results = {name: make() for name, make in MAKERS.items()}
    for name, result in results.items():
        result.save(folder / f"{name}.riata")
    lines = [f"{json.dumps(name)}: {json.dumps(figures(result))}" for name, result in results.items()]
    (folder / "figures.json").write_text("{" + ",\n".join(lines) + "}\n")
