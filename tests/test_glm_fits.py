"""The estimates of `fit_glm`, on ordinary and awkward numbers."""

import warnings
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from glm_oracle import MEANS, PAIRS, SLOPES, Problem, random_glm, variance
from numpy.testing import assert_allclose, assert_array_equal
from oracle import simulate
from scipy import sparse, special

import riata

COUPONS = pd.DataFrame(
    {"value": [*range(6)] * 2, "new": [0] * 6 + [1] * 6, "bought": [6, 10, 19, 20, 18, 27, 16, 15, 26, 23, 27, 41]}
).assign(declined=lambda table: 200 - table.bought)
PENALISED = [*PAIRS[:6], *((family, "log") for family in ("quasipoisson", "gamma", "tweedie", "negative_binomial"))]


def test_the_coupons():
    full, less = (
        riata.fit_glm(COUPONS, formula=f"bought + declined ~ {terms}", family="binomial")
        for terms in ("value + new", "value")
    )
    assert full.terms == ("(intercept)", "value", "new")
    assert_allclose(full.estimates, [-3.034123, 0.229266, 0.442641], atol=5e-7)
    assert_allclose(full.std_errors, [0.1632, 0.0410, 0.1374], atol=5e-5)
    assert_allclose(full.ratios().to_frame()[1:], [[1.258, 1.161, 1.363], [1.557, 1.189, 2.038]], atol=5e-4)
    figures = [full.deviance, full.goodness_of_fit.p_value, less.deviance, full.null_deviance]
    assert_allclose(figures, [7.47, 0.59, 18.03, 50.45], atol=5e-3)
    test = full.lr_test(less)
    assert (round(test.statistic, 2), test.df, round(test.p_value, 4)) == (10.56, 1, 0.0012)


def test_the_coupons_as_single_rows():
    rows = COUPONS.loc[COUPONS.index.repeat(200)].reset_index(drop=True)
    rows["buys"] = np.arange(2400) % 200 < rows.bought
    full, less = (
        riata.fit_glm(rows, formula=f"buys ~ {terms}", family="binomial") for terms in ("value + new", "value")
    )
    grouped = riata.fit_glm(COUPONS, ["bought", "declined"], family="binomial")
    assert_allclose([full.estimates, full.std_errors], [grouped.estimates, grouped.std_errors], rtol=1e-7)
    assert_allclose([full.deviance, full.lr_test(less).statistic], [1552.29, 10.56], atol=5e-3)
    assert_allclose(full.marginal_effects().to_frame(), grouped.marginal_effects().to_frame(), rtol=1e-5)
    assert full.goodness_of_fit is None
    assert full.overdispersion is None
    assert "not valid for 0/1 rows" in full.summary()


@pytest.mark.parametrize("seed", range(8 * len(PAIRS)))
def test_random_problems(seed):
    problem = random_glm(seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            glm = problem.fit()
        except riata.SeparationError:
            assert problem.is_separated()
            return
    assert not problem.is_separated()
    expected = [riata.ConvergenceWarning] * (not glm.converged) + [riata.AliasingWarning] * bool(glm.aliased)
    assert [warning.category for warning in caught] == expected
    if "At the edge" not in glm.summary():
        step, errors = problem.scoring_step(glm)
        assert glm.converged
        assert np.abs(step).max() <= 1e-6 * np.sqrt(glm.dispersion)
        assert_allclose(glm.std_errors[~np.isnan(glm.std_errors)], errors * np.sqrt(glm.dispersion), rtol=1e-5)


def exact_least_squares(design, y):
    """Estimates and the diagonal of the inverse Gram matrix, in rational arithmetic."""
    design, y = (np.vectorize(Fraction)(values) for values in (design, y))
    width = design.shape[1]
    system = np.column_stack([design.T @ design, design.T @ y, np.eye(width, dtype=int)])
    for j in range(width):
        system[j] /= system[j, j]
        system -= np.outer(system[:, j] * (np.arange(width) != j), system[j])
    return system[:, width].astype(float), system[:, width + 1 :].diagonal().astype(float)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("degree", "accuracy"), [(3, 1e-10), (6, 1e-9), (10, 1e-6)])
def test_ill_conditioned_polynomials(degree, accuracy, storage):
    x = np.linspace(-8.8, -3.1, 82)
    design, y = np.vander(x, degree + 1, increasing=True), np.sin(2 * x) + np.random.default_rng(0).normal(0, 0.01, 82)
    glm, (estimates, variances) = riata.fit_glm(storage(design[:, 1:]), y), exact_least_squares(design, y)
    assert_allclose(glm.estimates, estimates, rtol=accuracy)
    assert_allclose(glm.std_errors, np.sqrt(variances * glm.dispersion), rtol=accuracy)


@pytest.mark.parametrize(
    "options", [{}, {"link": "probit"}, {"firth": True}, {"covariance": "HC3"}, {"clusters": np.arange(300) % 9}]
)
def test_a_cubic_in_years_equals_the_centred_one(options):
    years = 1990.0 + np.arange(300) % 31
    y = np.random.default_rng(0).random(300) < special.expit(np.sin((years - 2005) / 5))
    (raw, rows), (centred, same_rows) = (
        (riata.fit_glm(X, y, family="binomial", **options), X)
        for X in (np.vander(t, 4)[:, :-1] for t in (years, years - 2005))
    )
    assert_allclose(raw.predict_interval(rows), centred.predict_interval(same_rows), rtol=1e-6)
    assert_allclose(raw.leverage(), centred.leverage(), rtol=1e-6)
    method = "wald" if {"covariance", "clusters"} & set(options) else "profile"
    assert_allclose(*(glm.conf_int(method=method, terms="x0") for glm in (raw, centred)), rtol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_units_and_large_means_change_no_test(family):
    X, y = simulate(family, 200, 3)
    X = X.round(3)
    plain, moved = (riata.fit_glm(A, y, family=family) for A in (X, X * [1e-8, 1e8, 1] + [0, 0, 1e9]))
    assert_allclose(moved.statistics[1:], plain.statistics[1:], rtol=1e-5)
    assert_allclose(plain.coef, riata.fit(X, y, lam=0, family=family).coef, rtol=1e-7)


@pytest.mark.parametrize("family", ["gamma", "poisson", "negative_binomial", "tweedie"])
def test_responses_over_ten_orders_of_magnitude(family):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (500, 2))
    y = np.exp(10 + 11.5 * X[:, 0]) * rng.gamma(2, 0.5, 500)
    problem = Problem(X, y if family in ("gamma", "tweedie") else y.round(), family, "log")
    glm = problem.fit()
    assert np.abs(problem.scoring_step(glm)[0]).max() < 1e-6 * np.sqrt(glm.pearson / 500)


def test_aliased_columns_are_named_and_cost_no_degrees_of_freedom():
    X, y = simulate("poisson", 60, 3)
    wide = np.column_stack([X[:, 0], np.full(60, 0.3), X[:, 1], X[:, 0] - 2 * X[:, 1] + 5, X[:, 2], X[:, 2]])
    with pytest.warns(riata.AliasingWarning, match="'x1', 'x3', 'x5'"):
        glm = riata.fit_glm(wide, y, family="poisson")
    plain, kept = riata.fit_glm(X, y, family="poisson"), [0, 1, 3, 5]
    assert (glm.aliased, glm.rank, glm.df_residual, glm.aic) == (("x1", "x3", "x5"), 4, 56, pytest.approx(plain.aic))
    assert_allclose(glm.conf_int(method="profile")[kept], plain.conf_int(method="profile"))
    assert_array_equal(np.isnan(glm.std_errors), ~np.isin(np.arange(7), kept))
    assert_array_equal(glm.drop_terms()["df"], 0)  # each has a stand-in
    assert_allclose(glm.predict(wide), plain.predict(X))
    with pytest.warns(riata.AliasingWarning, match="arbitrary"):
        glm.predict(wide + 1)


@pytest.mark.parametrize(
    "family", ["gaussian", "binomial", "quasipoisson", "negative_binomial", "gamma", riata.Tweedie(1.3)]
)
@pytest.mark.parametrize("errors", ["model", "HC1", "HC3", "clusters"])
def test_whole_weights_are_repeated_rows(family, errors):
    rng = np.random.default_rng(0)
    X, weights, sites = rng.standard_normal((60, 2)), rng.integers(0, 4, 60), rng.integers(0, 9, 60)
    y = rng.integers(0, 2, 60) if family == "binomial" else 1.0 + rng.negative_binomial(2, 0.3, 60)
    copies, firsts = np.repeat(np.arange(60), weights), (weights.cumsum() - weights)[weights > 0]
    weighted, repeated = (
        riata.fit_glm(
            X[rows],
            y[rows],
            family=family,
            **more,
            **({"clusters": sites[rows]} if errors == "clusters" else {"covariance": errors}),
        )
        for rows, more in ((slice(None), {"weights": weights, "weight_kind": "frequency"}), (copies, {}))
    )
    for name in "estimates", "std_errors", "p_values", "deviance", "null_deviance", "df_residual", "aic", "bic":
        assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-6, err_msg=name)
    for name in "residuals", "leverage", "cooks_distance":
        assert_allclose(getattr(weighted, name)()[weights > 0], getattr(repeated, name)()[firsts], rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "gamma", riata.Tweedie(1.5)])
def test_the_scale_of_precision_weights_does_not_matter(family):
    rng = np.random.default_rng(0)
    X, y, weights = rng.standard_normal((50, 2)), rng.gamma(2, size=50), rng.integers(1, 9, 50)
    whole = riata.fit_glm(X, y, family=family, weights=weights, weight_kind="precision")
    shares = riata.fit_glm(X, y, family=family, weights=weights / weights.sum())
    assert (shares.weight_kind, shares.df_residual) == ("precision", 47)
    assert_allclose([*shares.std_errors, shares.aic], [*whole.std_errors, whole.aic], rtol=1e-7)


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_array])
def test_many_rows_with_a_rare_level_on_any_number_of_threads(storage):
    rng = np.random.default_rng(0)
    levels, sites = (
        rng.choice(20, 90_000, p=[0.0001, *[0.9999 / 19] * 19]),
        rng.integers(0, 5, 90_000) * rng.integers(0, 3000, 90_000),
    )
    X = np.column_stack([rng.standard_normal(90_000), levels[:, None] == np.arange(19)])
    problem = Problem(X, rng.poisson(np.exp(X[:, 0] / 2)) + 0.0, "poisson", "log", storage=storage)
    glm, (one, many) = problem.fit(), (problem.fit(n_jobs=count, clusters=sites) for count in (1, 3))
    step, errors = problem.scoring_step(glm)
    assert np.abs(step).max() < 1e-7
    assert_allclose(glm.std_errors, errors, rtol=1e-6)
    assert_array_equal(one.covariance, many.covariance)
    sums = pd.DataFrame(problem.design * glm.residuals("response")[:, None]).groupby(sites).sum().to_numpy()
    assert_allclose(
        one.covariance, glm.covariance @ sums.T @ sums @ glm.covariance * len(sums) / (len(sums) - 1), atol=1e-10
    )
    assert_allclose(
        glm.leverage(), glm.fitted() * np.vecdot(problem.design @ glm.covariance, problem.design), rtol=1e-6
    )


@pytest.mark.parametrize(
    ("family", "y", "kind"),
    [
        ("gaussian", [1.5, 2, 4, 3], "frequency"),
        ("quasipoisson", [1, 2, 4, 3], "frequency"),
        ("binomial", [0, 1, 0, 1], "frequency"),
        ("quasipoisson", [1.5, 2, 4, 3], "precision"),
        ("quasibinomial", [0.333, 0.2, 0.5, 0.429], "precision"),
        ("gamma", [100, 200, 400, 300], "precision"),
        ("binomial", np.float32([1 / 3, 0.2, 0.5, 3 / 7]), None),
    ],
)
def test_whole_weights_on_averages_do_not_repeat_rows(family, y, kind):
    glm = riata.fit_glm([[1], [2], [3], [4]], y, weights=[3, 5, 2, 7], family=family)
    assert (glm.weight_kind, glm.df_residual) == (kind, 15 if kind == "frequency" else 2)


def test_steps_are_halved_and_the_deviance_never_rises():
    X = np.arange(50.0)[:, None] == 0
    glm = riata.fit_glm(X, np.where(X[:, 0], 5000, 1), family="poisson")
    assert glm.history["step"][1:].min() < 1
    assert (np.diff(glm.history["deviance"]) <= 1e-9).all()
    assert_allclose(glm.estimates, [0, np.log(5000)], atol=1e-10)


def test_an_estimate_at_the_edge_of_the_range_is_not_trusted():
    with warnings.catch_warnings(action="ignore", category=riata.ConvergenceWarning):
        glm = riata.fit_glm(np.arange(8.0)[:, None], [0, 0, 0, 1, 4, 5, 9, 8], family="poisson", link="identity")
    assert "At the edge" in glm.summary()
    with pytest.raises(riata.InputError, match="edge"):
        glm.conf_int(method="profile")


def test_degenerate_least_squares():
    X = np.arange(12.0).reshape(6, 2) ** 2
    for y in np.full(6, 0.3), 1 + X @ [2, 3]:
        glm = riata.fit_glm(X, y)
        assert_allclose(glm.predict(X), y)
        assert "Perfect fit" in glm.summary()
    saturated = riata.fit_glm(X[:3], [1, 5, 2])
    assert saturated.df_residual == 0
    assert np.isnan(saturated.p_values).all()
    assert "Perfect fit" in saturated.summary()


def test_longley(real_data):
    glm, certified = (
        riata.fit_glm(pd.read_csv(real_data / "longley.csv"), "TOTEMP"),
        pd.read_csv(real_data / "longley_certified.csv"),
    )
    assert_allclose([glm.estimates, glm.std_errors], [certified.estimate, certified.std_error], rtol=1e-11)


@pytest.mark.parametrize("seed", [seed for seed in range(6 * len(PAIRS)) if PAIRS[seed % len(PAIRS)] in PENALISED])
def test_penalised_fits_of_the_same_families_are_optimal(seed):
    problem = random_glm(seed)
    family = {"tweedie": riata.Tweedie(1.5), "negative_binomial": riata.NegativeBinomial(2)}.get(
        problem.family, problem.family
    )
    X, (y, weights), mix = problem.X[:, problem.X.std(axis=0) > 0], problem.response(), [1, 0.5, 0][seed % 3]
    options = {"family": family, "link": problem.link, "weights": problem.weights, "offset": problem.offset}
    path, shares = (
        riata.fit_path(problem.storage(X), problem.y, l1_ratio=mix, lambdas=12, **options),
        weights / weights.sum(),
    )
    Z, eta = X - shares @ X, path.predict(X, offset=problem.offset, kind="link")
    deviation, mean = np.sqrt(shares @ Z**2), MEANS[problem.link](eta)
    with np.errstate(all="ignore"):
        slopes = np.nan_to_num(
            (mean - y[:, None]) * SLOPES[problem.link](eta) / variance(problem.family, mean, 2), posinf=0, neginf=0
        )
    used = deviation > 1e-9 * np.abs(X).max(axis=0)
    coefs = (path.coefs.toarray() * deviation)[:, used]
    pulls = slopes.T * shares @ (Z[:, used] / deviation[used]) / path.lambdas[:, None] + (1 - mix) * coefs
    assert np.where(coefs == 0, np.abs(pulls) - mix, np.abs(pulls + mix * np.sign(coefs))).max() < 2e-3
