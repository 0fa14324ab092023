"""Tests, margins, diagnoses and printing of a `GLM`."""

import copy
import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from oracle import simulate
from scipy import optimize, stats

import riata

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": rng.uniform(1, 4, 400), "z": rng.standard_normal(400), "g": rng.choice(list("abc"), 400)})
TABLE["flag"], TABLE["years"] = rng.random(400) < 0.4, rng.uniform(1, 3, 400)
MEAN = TABLE.years * np.exp(0.3 * TABLE.x + 0.2 * TABLE.z * (TABLE.g == "b"))
TABLE["y"], TABLE["wild"] = rng.poisson(MEAN), rng.poisson(MEAN * rng.gamma(1, size=400))


def poisson(terms, table=TABLE, **options):
    return riata.fit_glm(table, formula=f"y ~ {terms}", **{"family": "poisson"} | options)


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "negative_binomial"])
def test_dropping_a_term_is_the_test_against_the_fit_without_it(family):
    table = TABLE.assign(y=TABLE.wild)
    full = poisson("x + g * z", table, family=family)
    dropped = full.drop_terms()
    assert dropped.labels == ("x", "g:z")
    for label, rest in ("x", "g * z"), ("g:z", "x + g + z"):
        small, row = poisson(rest, table, family=family), dropped.row(label)
        test = full.lr_test(small)
        assert_allclose([row["df"], row["p_value"], row["aic"]], [test.df, test.p_value, small.aic], rtol=1e-6)


def test_a_robust_fit_drops_terms_by_wald_tests():
    glm = poisson("x + g", clusters=np.arange(400) % 40)
    estimates, covariance = glm.estimates[2:], glm.covariance[2:, 2:]
    statistic = estimates @ np.linalg.solve(covariance, estimates) / 2
    assert_allclose(glm.drop_terms()["p_value"], [glm.p_values[1], stats.f.sf(statistic, 2, 39)])


def test_nesting_is_about_the_span_and_not_the_names():
    assert poisson("I(2 * x + z)").lr_test(poisson("x + z")).df == 1
    assert poisson("x").lr_test(poisson("bs(x, df=5)")).df == 4
    assert poisson("1", exposure="years").lr_test(poisson("log(years)")).df == 1
    plain, wide = poisson("x"), poisson("x", family="negative_binomial")
    assert wide.lr_test(plain).p_value == pytest.approx(
        stats.chi2.sf(2 * (wide.log_likelihood - plain.log_likelihood), 1) / 2
    )


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: poisson("x + z", TABLE[1:]), "different rows"),
        (lambda: poisson("x + z", TABLE[::-1]), "different rows"),
        (lambda: poisson("x + z", weights=np.full(400, 2)), "different rows"),
        (lambda: poisson("z + g"), "not nested"),
        (lambda: poisson("x + z", TABLE.assign(x=TABLE.x.to_numpy()[::-1])), "not nested"),
        (lambda: poisson("x + z", exposure="years"), "not nested"),
        (lambda: poisson("0 + x + z + years"), "not nested"),
        (lambda: poisson("x + z", link="sqrt"), "not nested"),
        (lambda: poisson("I(x + 1)"), "same model"),
        (lambda: poisson("x + z", covariance="HC0"), "robust"),
        (lambda: poisson("x + z", firth=True), "drop_terms"),
        (lambda: 3, "two results"),
    ],
)
def test_a_comparison_that_would_mislead_is_refused(other, message):
    with pytest.raises(riata.InputError, match=message):
        poisson("x").lr_test(other())


@pytest.mark.parametrize(("family", "link"), [("poisson", "log"), ("quasipoisson", "sqrt"), ("gaussian", "log")])
def test_a_profile_limit_is_where_the_deviance_has_risen_enough(family, link):
    table, options = TABLE[:25], {"family": family, "link": link}
    glm = poisson("x + z", table, **options)
    critical = (stats.norm if family == "poisson" else stats.t(22)).ppf(0.95)
    for limit in glm.conf_int(0.9, "profile", terms=["x"])[0]:
        rise = poisson("z", table, offset=limit * table.x, **options).deviance - glm.deviance
        assert rise / glm.dispersion == pytest.approx(critical**2, rel=1e-6)


def test_marginal_effects_are_differences_of_predictions():
    glm = poisson('log(x) * g + bs(z, df=4, extrapolation="extend") + flag + x:flag', exposure="years")

    def effects(estimates):
        model = riata.Model(estimates[1:], estimates[0], 0, 1, True, 0, 0, glm.schema)

        def change(name, low, high):
            return (model.predict(TABLE.assign(**{name: high})) - model.predict(TABLE.assign(**{name: low}))).mean()

        slopes = [change(name, TABLE[name] - 1e-4, TABLE[name] + 1e-4) / 2e-4 for name in "xz"]
        return np.array(
            [slopes[0], change("g", "a", "b"), change("g", "a", "c"), slopes[1], change("flag", False, True)]
        )

    found, gradients = glm.marginal_effects(), optimize.approx_fprime(glm.estimates, effects, 1e-6)
    assert found.labels == ("x", "g[b - a]", "g[c - a]", "z", "flag[True - False]")
    assert_allclose(found["effect"], effects(glm.estimates), rtol=1e-6)
    assert_allclose(found["std_error"], np.sqrt(np.vecdot(gradients @ glm.covariance, gradients)), rtol=1e-3)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_marginal_effects_of_an_array_equal_those_of_its_table(link):
    X, y = simulate("binomial", 200, 3)
    array, table = (riata.fit_glm(A, y, family="binomial", link=link) for A in (X, pd.DataFrame(X)))
    assert_allclose(array.marginal_effects().to_frame(), table.marginal_effects().to_frame(), rtol=1e-6)


def test_marginal_effects_follow_the_reference_and_skip_steps():
    found = poisson('C(g, Treatment("b")) + I(x > 2)').marginal_effects()
    assert found.labels == ("g[a - b]", "g[c - b]", "x")
    assert np.isnan(found["effect"]).tolist() == [False, False, True]


@pytest.mark.parametrize("term", ["sqrt(wild)", "np.greater(x, 2)", "bs(x, knots=[2], degree=0)"])
def test_no_marginal_effect_is_made_up_where_there_is_no_derivative(term):
    assert np.isnan(poisson(term).marginal_effects()["effect"]).all()


@pytest.mark.parametrize(
    ("terms", "flagged"), [("C(site)", True), ("x + C(site)", True), ("I(site == 0)", True), ("x + g", False)]
)
def test_an_estimate_that_rests_on_one_cluster_is_flagged(terms, flagged):
    assert (
        "One cluster alone" in poisson(terms, TABLE.assign(site=np.arange(400) % 40), clusters="site").summary()
    ) == flagged


@pytest.mark.parametrize("link", ["identity", "sqrt", "inverse"])
def test_a_mean_out_of_range_is_not_predicted(link):
    glm, rows = poisson("x", link=link), {"x": [2, 1000 if link == "inverse" else -1000]}
    for method in glm.predict, glm.predict_interval:
        with pytest.warns(RuntimeWarning, match="out of range"):
            assert np.isnan(method(rows)).reshape(2, -1).all(axis=1).tolist() == [False, True]


def test_overdispersion_is_named_with_its_cure():
    calm, wild = (
        " ".join(poisson("x + z * g", TABLE.assign(y=y), exposure="years").summary().split())
        for y in (TABLE.y, TABLE.wild)
    )
    assert "Overdispersion" not in calm
    assert 'Use family="quasipoisson" or "negative_binomial"' in wild


@pytest.mark.parametrize("rate", [0.05, 20])
def test_the_overdispersion_test_holds_its_level(rate):
    X = np.linspace(-2, 2, 500)[:, None]
    fits = [
        riata.fit_glm(X, np.random.default_rng(seed).poisson(rate * np.exp(X[:, 0])), family="poisson")
        for seed in range(300)
    ]
    assert np.mean([glm.overdispersion.p_value < 0.05 for glm in fits]) < 0.08
    assert (fits[0].goodness_of_fit is None) == (rate < 1)


def test_variance_inflation_and_an_influential_row_are_named():
    X, y = simulate("gaussian", 50, 3)
    X[:, 2], y[7] = X[:, 1] + X[:, 2] / 20, 100
    X[7, 0] = 6
    glm = riata.fit_glm(X, y)
    assert_allclose(glm.vif["vif"], np.linalg.inv(np.corrcoef(X.T)).diagonal())
    assert "over 10 for x" in glm.summary()
    assert "in row 7 " in " ".join(glm.summary().split())


def test_intervals_for_predictions_stay_in_range():
    glm = riata.fit_glm([[1.0], [2], [3], [4], [5]], [1, 2.5, 2, 6, 5], family="gamma", link="inverse")
    ((low, high),) = glm.predict_interval([[5.5]], 0.999)
    assert 0 < low < glm.predict([[5.5]])[0] < high == np.inf


def test_the_summary_converts_to_frames():
    glm = poisson("x + g")
    frame = glm.summary(rows=1).to_frame()
    assert tuple(frame.index) == glm.terms
    assert_allclose(frame[["estimate", "std_error", "p_value"]].T, [glm.estimates, glm.std_errors, glm.p_values])
    assert_allclose(frame[["ratio_lower", "ratio_upper"]], np.exp(glm.conf_int()))
    assert glm.summary().to_frame("polars")["term"].to_list() == list(glm.terms)


def test_names_stay_text():
    name = "<script>alert(1)</script>\x1b[31m"
    glm, tags = riata.fit_glm(TABLE[["x", "z", "y"]].rename(columns={"x": name}), "y"), set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(glm._repr_html_() + glm.drop_terms()._repr_html_())
    assert "table" in tags
    assert "script" not in tags
    assert "\x1b" not in repr(glm)


@pytest.mark.parametrize("options", [{"exposure": "years"}, {"firth": True}, {"family": "negative_binomial"}])
def test_a_pickle_holds_no_rows_but_can_take_them_back(options):
    small, large = (poisson("log(x) + g", pd.concat([TABLE] * k, ignore_index=True), **options) for k in (1, 30))
    assert len(pickle.dumps(large)) < len(pickle.dumps(small)) + 200
    loaded = pickle.loads(pickle.dumps(small))
    assert (loaded.summary(), loaded.aic) == (small.summary(), small.aic)
    assert_allclose(loaded.predict_interval(TABLE), small.predict_interval(TABLE))
    with pytest.raises(riata.InputError, match="with_data"):
        loaded.residuals()
    assert_allclose(loaded.with_data(TABLE).residuals(), copy.deepcopy(small).residuals())
    for other in TABLE[1:], TABLE.assign(y=TABLE.wild), TABLE.assign(x=TABLE.x + 1e-3):
        with pytest.raises(riata.InputError, match="not the rows"):
            loaded.with_data(other)


def test_rows_that_changed_after_the_fit_are_not_used():
    X, y = simulate("binomial", 100, 3)
    glm, aic = riata.fit_glm(X, y, family="binomial"), riata.fit_glm(X, y, family="binomial").aic
    X[3, 1] += 1
    with pytest.raises(riata.InputError, match="changed since the fit"):
        glm.conf_int(method="profile")
    assert glm.aic == aic
    assert "not checked" in glm.summary()


@pytest.mark.parametrize(
    ("formula", "family", "second"), [("flag ~ x", "binomial", "Calibration"), ("years ~ g", "gamma", "Tails")]
)
def test_the_plot(formula, family, second):
    glm = riata.fit_glm(TABLE, formula=formula, family=family)
    axes = glm.plot()
    assert axes[0, 1].get_title().startswith(second)
    assert_allclose(axes[1, 1].collections[0].get_offsets(), np.column_stack([glm.leverage(), glm.cooks_distance()]))
    assert glm.plot(axes) is axes
    pyplot.close("all")


X, Y = simulate("binomial", 30, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": None}, "y must be an array"),
        ({"formula": "y ~ x0"}, "needs a table"),
        ({"X": "y ~ x0"}, "by name"),
        ({"X": np.random.default_rng(0).random((30, 31))}, "32 coefficients cannot be estimated from 30"),
        ({"X": np.zeros((30, 10_001))}, "limit is 10,000"),
        ({"X": np.where(X > 1, np.nan, X)}, "NaN in column"),
        ({"family": "tweedie"}, r"riata.Tweedie\(power"),
        ({"family": "gamma"}, "y is 0 in row 0"),
        ({"family": "gaussian", "link": "logit"}, "takes the links"),
        ({"family": "gaussian", "link": "log", "y": -Y}, "not positive"),
        ({"family": "gamma", "y": Y + 1, "firth": True}, "firth=True is for"),
        ({"y": np.linspace(0, 1, 30)}, "quasibinomial"),
        ({"covariance": "robust"}, "'sandwich'"),
        ({"clusters": np.ones(30)}, "one label only"),
        ({"clusters": np.arange(29)}, "29 rows"),
        ({"clusters": np.arange(30), "covariance": "HC3"}, "with clusters"),
        ({"weights": np.full(30, 0.01), "weight_kind": "frequency"}, "too few"),
        ({"weight_kind": "survey"}, "weight_kind"),
        ({"lam": 0.1}, "no option 'lam'"),
        ({"link": "identity", "offset": 5 * X[:, 0]}, "offsets span"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(riata.InputError, match=message):
        riata.fit_glm(**{"X": X, "y": Y, "family": "binomial"} | arguments)
