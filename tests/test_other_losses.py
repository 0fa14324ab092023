"""The families that learn a setting, and a user's own."""

import numpy as np
import pytest
from general_oracle import expectile, simple_case
from glm_oracle import MEANS, PAIRS, SLOPES, variance
from numpy.testing import assert_allclose
from scipy import special

import riata


def test_the_shape_is_that_of_the_unpenalised_fit_if_there_is_one():
    case = simple_case("negative_binomial", "lasso", 400, 4)
    glm, model = (
        riata.fit_glm(case.X, case.y, family="negative_binomial"),
        riata.fit(case.X, case.y, family="negative_binomial", lam=0),
    )
    assert_allclose([model.shape, *model.coef], [glm.shape, *glm.coef], rtol=1e-6)
    assert f"The shape is {glm.shape:.4g}, as estimated" in model.summary()


def test_the_shape_on_wide_data_is_near_the_truth():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 1000))
    y = rng.poisson(rng.gamma(2, np.exp(1.5 + 0.6 * X[:, 0] - 0.6 * X[:, 1]) / 2))
    assert 1.5 < riata.fit(X, y, family="negative_binomial", lam=0.2).shape < 2.7


def test_huber_shrugs_off_outliers_in_any_units():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 20))
    y = 2 * X[:, 0] + rng.standard_normal(300) + 1e4 * (np.arange(300) < 15)
    model, scaled = (riata.fit_cv(X, unit * y, family="huber").best for unit in (1, 1e6))
    assert_allclose(model.coef, 2 * np.eye(20)[0], atol=0.3)
    assert riata.fit_cv(X, y, family="huber").one_se.coef[0] > 1.4
    assert 1.1 < model.threshold < 1.7
    assert_allclose(scaled.coef, 1e6 * model.coef, atol=1e4)


def test_a_large_threshold_gives_least_squares():
    case = simple_case("huber", "lasso", 60, 8)
    assert_allclose(
        riata.fit(case.X, case.y, family=riata.Huber(1e3), lam=0.1, tol=1e-13).coef,
        riata.fit(case.X, case.y, lam=0.1).coef,
        atol=1e-7,
    )


def counts(y, eta):
    return np.exp(eta) - y * eta, np.exp(eta) - y, np.exp(eta)


def test_a_users_poisson_family_is_the_built_in_one():
    case = simple_case("poisson", "lasso", 100, 6)
    ours, theirs = (
        riata.fit_cv(case.X, case.y, family=family, tol=1e-12)
        for family in ("poisson", riata.CustomFamily("counts", counts, link="log"))
    )
    assert_allclose(theirs.mean, ours.mean, rtol=1e-6)
    assert_allclose(theirs.best.predict(case.X), ours.best.predict(case.X), rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y, eta: ((eta - y) ** 2, eta - y, 1), "first derivative"),
        (lambda y, eta: ((eta - y) ** 2, 2 * (eta - y), 1), "second derivative"),
        (lambda y, eta: (eta - y) ** 2, "three arrays"),
        (lambda y, eta: (-np.cos(eta - y), np.sin(eta - y), np.cos(eta - y)), "convex"),
        (lambda y, eta: (np.exp(eta) - y * eta, np.exp(eta) - y, np.exp(eta)), "is the link 'identity' right"),
    ],
)
def test_a_wrong_function_is_caught(function, message):
    case = simple_case("poisson", "lasso", 50, 2)
    with pytest.raises(riata.InputError, match=message):
        riata.fit(case.X, case.y, family=riata.CustomFamily("mine", function), lam=0.1)


@pytest.mark.parametrize("family", ["huber", riata.CustomFamily("expectile", expectile)])
def test_what_needs_a_likelihood_is_refused(family):
    case = simple_case("huber", "lasso", 50, 2)
    with pytest.raises(riata.InputError, match="need a likelihood"):
        riata.fit_glm(case.X, case.y, family=family)
    with pytest.raises(riata.InputError, match="need a likelihood"):
        riata.fit_path(case.X, case.y, family=family).select("bic")


@pytest.mark.parametrize(("name", "link"), PAIRS)
@pytest.mark.parametrize("shape", [(300, 6), (60, 150)])
def test_every_link_reaches_a_stationary_point(name, link, shape):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape)
    means = 4 + 2 * np.tanh(X[:, 0])
    y = (
        1.0 * (rng.random(len(X)) < means / 12)
        if name.endswith("binomial") and "negative" not in name
        else 1.0 + rng.poisson(means)
    )
    family = {"tweedie": riata.Tweedie(1.5), "negative_binomial": riata.NegativeBinomial(2)}.get(name, name)
    model = riata.fit_path(X, y, family=family, link=link)[-1]
    eta = model.predict(X, kind="link")
    slopes = (MEANS[link](eta) - y) * SLOPES[link](eta) / np.maximum(variance(name, MEANS[link](eta), 2), 1e-300)
    pulls = slopes @ X / X.std(axis=0) / len(X) / model.lam
    assert np.where(model.coef == 0, np.abs(pulls) - 1, np.abs(pulls + np.sign(model.coef))).max() < 2e-3


def test_a_users_loss_may_be_straight_and_their_counts_rare():
    def huber(y, eta):
        return special.huber(1, eta - y), (eta - y).clip(-1, 1), 1.0 * (np.abs(eta - y) < 1)

    case = simple_case("huber", "lasso", 80, 4)
    mine, built_in = (
        riata.fit_path(case.X, 100 * case.y, family=family)
        for family in (riata.CustomFamily("mine", huber), riata.Huber(1))
    )
    assert_allclose(mine.deviance_ratio, built_in.deviance_ratio, atol=1e-3)
    family, rare = riata.CustomFamily("counts", counts, link="log"), 1.0 * np.isin(np.arange(1000), [1, 2, 3])
    assert riata.fit(np.ones((1000, 1)), rare, family=family, lam=1).intercept == pytest.approx(np.log(0.003))


def test_cross_validation_cannot_choose_among_infinite_errors():
    X = np.append(np.arange(20.0), -100)[:, None]
    with pytest.raises(riata.InputError, match="held-out error is infinite"):
        riata.fit_cv(X, np.abs(X[:, 0]) % 99 + 1, family="gamma", link="identity", lambdas=[1e-3], folds=3)
