"""Everything that `fit_glm` reports, against R's glm, MASS, sandwich, car, tweedie, logistf and brglm2."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import riata

REFERENCE = json.loads((Path(__file__).parent / "reference/glm.json").read_text("utf-8"))
TABLE, CASES, OTHERS = pd.DataFrame(REFERENCE["table"]), REFERENCE["cases"], REFERENCE["others"]
SOME = slice(4)


def fitted(name, **more):
    options = dict(CASES[name]["options"])
    if "power" in options:
        options["family"] = riata.Tweedie(options.pop("power"))
    return riata.fit_glm(TABLE, **options, **more)


def link_error(glm):
    limits = glm.predict_interval(TABLE[SOME], kind="link")
    return np.diff(limits)[:, 0] / np.diff(glm.conf_int()[0]) * glm.std_errors[0]


READERS = {
    "response": lambda glm: glm.residuals("response")[SOME],
    "pearson": lambda glm: glm.residuals("pearson")[SOME],
    "deviance_residuals": lambda glm: glm.residuals()[SOME],
    "leverage": lambda glm: glm.leverage()[SOME],
    "cooks_distance": lambda glm: glm.cooks_distance()[SOME],
    "link": lambda glm: glm.predict(TABLE[SOME], kind="link"),
    "link_error": link_error,
    "generalised_vif": lambda glm: glm.vif["generalised_vif"],
    "dropped": lambda glm: glm.drop_terms()["deviance"],
    "profile": lambda glm: glm.conf_int(method="profile"),
}
COVARIANCES = {kind: {"covariance": kind} for kind in ("HC0", "HC1", "HC2", "HC3")}
COVARIANCES |= {"clustered": {"clusters": "site"}, "clustered_HC1": {"clusters": "site", "covariance": "HC1"}}
# R interpolates its profiles and stops the shape's iterations early.
LOOSE = {"profile": {"atol": 1e-5}, "shape_std_error": {"rtol": 1e-4}, "p_values": {"rtol": 1e-5}}


@pytest.mark.parametrize("name", CASES)
def test_a_fit(name):
    glm = fitted(name)
    assert glm.converged
    for key, expected in CASES[name]["expect"].items():
        if key in COVARIANCES:
            found = fitted(name, **COVARIANCES[key]).std_errors
        else:
            found = READERS[key](glm) if key in READERS else getattr(glm, key)
        assert_allclose(found, expected, **{"rtol": 1e-6} | LOOSE.get(key, {}), err_msg=key)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "log"])
def test_firths_estimates(link):
    family, formula = "binomial", "event ~ rare + x + g"
    if link == "log":
        family, formula = "poisson", 'I(claims * (g != "c")) ~ x + g'
    with pytest.raises(riata.SeparationError):
        riata.fit_glm(TABLE, formula=formula, family=family, link=link)
    glm = riata.fit_glm(TABLE, formula=formula, family=family, link=link, firth=True)
    assert_allclose(np.column_stack([glm.estimates, glm.std_errors]), OTHERS[f"firth_{link}"], rtol=1e-7)


def test_firths_intervals_and_tests():
    glm = riata.fit_glm(TABLE, formula="event ~ rare + x + g", family="binomial", firth=True)
    shown = glm.summary().to_frame()
    for limits in glm.conf_int(method="profile"), shown[["lower", "upper"]]:
        assert_allclose(limits, OTHERS["firth_limits"], rtol=1e-6)
    assert_allclose(glm.ratios()["upper"], np.exp(shown["upper"]))
    assert_allclose(shown["lr_p_value"], OTHERS["firth_p_values"], rtol=1e-6)
    assert_allclose(glm.drop_terms()["chi_squared"], OTHERS["firth_dropped"], rtol=1e-6)


@pytest.mark.parametrize(
    ("key", "family", "response"),
    [("f_test", "gamma", "amount"), ("negative_binomial_test", "negative_binomial", "visits")],
)
def test_nested_fits(key, family, response):
    small, large = (
        riata.fit_glm(TABLE, formula=f"{response} ~ {terms}", family=family) for terms in ("x", "x + z + g")
    )
    for test in small.lr_test(large), large.lr_test(small):
        assert_allclose([test.statistic, test.p_value], OTHERS[key], rtol=1e-7)
        assert (test.df, test.df_residual) == (3, 75 if family == "gamma" else None)


def test_the_interval_for_a_new_observation():
    glm = riata.fit_glm(TABLE, formula="height ~ x + g")
    assert_allclose(glm.predict_interval(TABLE[SOME], 0.9, kind="observation"), OTHERS["observation"], rtol=1e-8)
