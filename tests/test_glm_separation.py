"""Estimates that do not exist, strong ones that do, and Firth's fit."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from glm_oracle import Problem
from numpy.testing import assert_allclose
from oracle import simulate
from scipy import sparse, special

import riata


def columns_named(X, y=None, **options):
    with pytest.raises(riata.SeparationError) as caught:
        riata.fit_glm(X, y, **options)
    return caught.value.columns, str(caught.value)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n", [60, 3000])
def test_only_the_separating_columns_are_named(n, storage, link):
    X, y = simulate("binomial", n, 6, correlation=0)
    flag = np.column_stack([X, (y == 1) & (X[:, 5] > 1)])
    for A, outcome, expected in (X, X[:, 2] > 0.3, ("x2",)), (X, X[:, 1] > X[:, 4], ("x1", "x4")), (flag, y, ("x6",)):
        columns, message = columns_named(storage(A), outcome, family="binomial", link=link)
        assert columns == expected
        assert "firth=True" in message


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "negative_binomial", riata.Tweedie(1.5)])
@pytest.mark.parametrize(("levels", "rows"), [(4, 40), (300, 6000)])
def test_levels_with_only_zeros(family, levels, rows):
    table = pd.DataFrame({"area": np.arange(rows) % levels, "x": np.sin(np.arange(rows))})
    table["claims"] = np.where(table.area.isin([1, 3]), 0, 1 + np.arange(rows) % 7)
    columns, message = columns_named(table, formula="claims ~ x + C(area)", family=family)
    assert columns == ("C(area)[T.1]", "C(area)[T.3]")
    assert "Where C(area) is 1, 3, y is always 0" in message
    assert ("firth" in message) == (family == "poisson")
    assert "is 1, 3," in columns_named(table, formula="claims ~ C(area, Treatment(3))", family=family)[1]


def test_one_faint_row_among_many_is_enough():
    X, y = simulate("poisson", 100_000, 2)
    X, y[0], exposure = np.column_stack([X, np.arange(100_000) == 0]), 0, np.ones(100_000)
    exposure[0] = 1e-15
    assert columns_named(X, y, family="poisson", exposure=exposure)[0] == ("x2",)


def test_a_row_of_weight_zero_does_not_prevent_separation():
    assert columns_named([[0], [1], [2], [3], [4]], [0, 0, 1, 1, 0], weights=[1, 1, 1, 1, 0], family="binomial")[0] == (
        "x0",
    )


@pytest.mark.parametrize("overlap", [1e-1, 1e-4, 1e-7])
def test_a_strong_finite_effect_is_not_separation(overlap):
    x = np.concatenate([np.linspace(-1, -0.2, 50), [overlap, -overlap], np.linspace(0.2, 1, 50)])
    glm = riata.fit_glm(x[:, None], np.arange(102) > 50, family="binomial")
    best = scipy.optimize.brentq(lambda slope: x @ ((np.arange(102) > 50) - special.expit(slope * x)), 1, 1e3)
    assert glm.coef[0] == pytest.approx(best, rel=1e-6)


def test_ordinary_fits_run_no_programme(monkeypatch):
    monkeypatch.delattr(scipy.optimize, "linprog")
    X = np.random.default_rng(0).standard_normal((2000, 3))
    for strength in 0.5, 5, 40:
        y = np.random.default_rng(1).random(2000) < special.expit(strength * X[:, 0])
        assert all(riata.fit_glm(X, y, family="binomial", link=link).converged for link in ("logit", "probit"))


@pytest.mark.parametrize("seed", range(150))
def test_small_tables_agree_with_a_plain_linear_programme(seed):
    rng = np.random.default_rng(seed)
    X, family = rng.integers(-2, 3, (10, 3)) + 0.0, ["binomial", "poisson"][seed % 2]
    y = np.append([0, 1], rng.random(8) < [0.5, 0.15][seed % 2])
    problem = Problem(X, y, family, ["logit", "log"][seed % 2])
    if problem.is_separated():
        involved = [int(name[1:]) for name in columns_named(X, y, family=family)[0]]
        assert Problem(X[:, involved], y, family, problem.link).is_separated()
        assert not Problem(np.delete(X, involved, axis=1), y, family, problem.link).is_separated()
    else:
        assert problem.fit().converged
    assert np.isfinite(problem.fit(firth=True).conf_int(method="profile")).all()


def test_firths_fit_of_a_saturated_table_adds_a_half_to_each_cell():
    glm = riata.fit_glm([[0], [1]], [[3, 7], [5, 0]], family="binomial", firth=True)
    assert_allclose(glm.predict([[0], [1]]), [3.5 / 11, 5.5 / 6])
    assert_allclose(riata.fit_glm([[0], [1]], [4, 0], family="poisson", firth=True).fitted(), [4.5, 0.5])


def test_the_endometrial_study(real_data):
    table = pd.read_csv(real_data / "endometrial.csv")
    assert columns_named(table, formula="HG ~ NV + PI + EH", family="binomial")[0] == ("NV",)
    glm = riata.fit_glm(table, formula="HG ~ NV + PI + EH", family="binomial", firth=True)
    assert_allclose(glm.estimates, [3.7746, 2.9293, -0.03475, -2.6042], rtol=1e-4)
    assert_allclose(glm.conf_int(method="profile", terms="NV"), [[0.61, 7.85]], atol=5e-3)
