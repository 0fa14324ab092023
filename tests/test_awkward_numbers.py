"""Numbers on which solvers commonly go wrong without a word."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import FAMILIES, Objective, respond, simulate
from scipy import sparse, special

import riata

every_family = pytest.mark.parametrize("family", FAMILIES)
every_storage = pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sparse.csc_array])
tall_and_wide = pytest.mark.parametrize("shape", [(150, 8), (60, 200)])


def coefs(X, y, **options):
    return riata.fit_path(X, y, lambdas=[0.1, 0.03, 0.01], tol=1e-12, **options).coefs.toarray()


@every_family
def test_strong_correlation_in_either_column_order(family):
    X, y = simulate(family, 300, 20, correlation=0.999)
    forward, backward = (riata.fit_path(columns, y, family=family) for columns in (X, X[:, ::-1]))
    assert Objective(X, y, family).excess(forward[-1]) < 1e-6
    assert_allclose(forward.coefs.toarray(), backward.coefs.toarray()[:, ::-1], atol=1e-7)


@every_family
@every_storage
@tall_and_wide
@pytest.mark.parametrize(("mean", "dtype"), [(1e9, np.float64), (1e4, np.float32)])
def test_large_means(family, storage, shape, mean, dtype):
    X, y = simulate(family, *shape)
    shifted = (X + mean).astype(dtype)
    assert_allclose(
        coefs(storage(shifted), y, family=family), coefs(shifted.astype(float) - mean, y, family=family), atol=1e-6
    )


@every_storage
@tall_and_wide
def test_large_means_in_cross_validation(storage, shape):
    X, y = simulate("gaussian", *shape)
    X, y = X + 1e9, y + 1e9
    assert_allclose(riata.fit_cv(storage(X), y).mean, riata.fit_cv(X - 1e9, y - 1e9).mean, rtol=1e-6)


@every_family
@every_storage
@tall_and_wide
def test_column_scales(family, storage, shape):
    X, y = simulate(family, *shape)
    units = np.resize([1e-8, 1, 1e8], shape[1])
    assert_allclose(coefs(storage(X * units), y, family=family) * units, coefs(X, y, family=family), atol=1e-6)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
@pytest.mark.parametrize(("shape", "density"), [((150, 8), 1), ((60, 200), 1), ((600, 700), 0.02)])
def test_response_scales(unit, shape, density):
    X, y = simulate("gaussian", *shape, density=density)
    X = X if density == 1 else sparse.csr_array(X)
    plain, scaled = riata.fit_path(X, y), riata.fit_path(X, y * unit)
    assert_allclose(scaled.lambdas / unit, plain.lambdas)
    assert_allclose(scaled.coefs.toarray() / unit, plain.coefs.toarray(), atol=1e-7)


@pytest.mark.parametrize("l1_ratio", [0.5, 0])
def test_a_response_in_dollars(l1_ratio):
    X, y = simulate("gaussian", 400, 15, correlation=0.7)
    dollars, standard = (riata.fit_cv(X, y * unit, l1_ratio=l1_ratio).mean.min() / unit**2 for unit in (1e5, 1))
    assert dollars == pytest.approx(standard, rel=0.02)


def test_standardize_response_makes_the_mix_independent_of_units():
    X, y = simulate("gaussian", 80, 10)
    plain, scaled = (riata.fit_path(X, y * unit, l1_ratio=0.5, standardize_response=True) for unit in (1, 1e5))
    assert_allclose(scaled.coefs.toarray() / 1e5, plain.coefs.toarray(), atol=1e-12)


@every_family
@every_storage
@tall_and_wide
@pytest.mark.parametrize("l1_ratio", [1, 0])
def test_a_constant_column_gets_exactly_zero(family, storage, shape, l1_ratio):
    X, y = simulate(family, *shape)
    options = {"family": family, "l1_ratio": l1_ratio, "weights": np.random.default_rng(0).random(len(y))}
    found = coefs(storage(np.insert(X, 2, 0.3, axis=1)), y, **options)
    assert_array_equal(found[:, 2], 0)
    assert_allclose(np.delete(found, 2, axis=1), coefs(X, y, **options), atol=1e-6)


@every_storage
@tall_and_wide
def test_an_own_column_of_ones_is_fitted(storage, shape):
    X, y = simulate("gaussian", *shape)
    with_ones = storage(np.insert(X, 0, 1, axis=1))
    model, usual = (
        riata.fit(with_ones, y + 5, lam=0.1, fit_intercept=False, penalty_factor={0: 0}),
        riata.fit(X, y + 5, lam=0.1),
    )
    assert_allclose(model.coef, [usual.intercept, *usual.coef], atol=1e-10)
    penalised = riata.fit(with_ones, y + 5, lam=0.1, fit_intercept=False)
    assert Objective(with_ones, y + 5, fit_intercept=False).kkt(penalised) < 1e-10


@every_family
def test_identical_columns(family):
    X, y = simulate(family, 100, 5)
    X = np.column_stack([X, X[:, 0]])
    net = coefs(X, y, family=family, l1_ratio=0.5)
    assert_allclose(net[:, 0], net[:, 5], atol=1e-7)
    assert_allclose(coefs(X, y, family=family)[:, :5], coefs(X[:, :5], y, family=family), atol=1e-6)
    with pytest.warns(riata.AliasingWarning, match="'x5'"):
        free = riata.fit(X, y, family=family, lam=0)
    assert free.aliased == ("x5",)
    assert "'x5'" in free.summary()
    assert_allclose(free.coef[:5], riata.fit(X[:, :5], y, family=family, lam=0).coef, atol=1e-10)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("l1_ratio", [1, 0])
@tall_and_wide
def test_a_constant_response_gives_the_intercept_only_model(family, l1_ratio, shape):
    X, _ = simulate(family, *shape)
    cv = riata.fit_cv(X, np.full(len(X), 0.3), family=family, l1_ratio=l1_ratio, weights=1 + np.arange(len(X)))
    assert cv.path.coefs.nnz == 0
    assert_allclose(cv.best.predict(X), 0.3)
    assert_allclose(cv.mean, 0, atol=1e-25)


@pytest.mark.parametrize("signal", [0, 1])
def test_counts_near_a_billion(signal):
    X, _ = simulate("poisson", 300, 10)
    y = np.random.default_rng(0).poisson(1e9 * np.exp(signal * X[:, 0]))
    path = riata.fit_path(X, y, family="poisson")
    assert path.converged.all()
    assert max(path.kkt.max(), Objective(X, y, "poisson").kkt(path[50])) <= 1e-3


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("shape", [(3000, 20), (40_000, 30), (500, 800)])
def test_rare_events_with_heavy_tails(family, shape):
    rng = np.random.default_rng(0)
    X = rng.standard_t(1.5, shape)
    y = rng.random(len(X)) < special.expit(-5 + 0.3 * X[:, 0].clip(-20, 20))
    path, objective = riata.fit_path(X, y, family=family), Objective(X, y, family)
    assert path.converged.all()
    assert max(objective.kkt(path[i]) for i in range(0, 100, 9)) <= 1e-3


def test_separable_classes_are_fine_under_a_penalty():
    X, _ = simulate("binomial", 200, 5)
    path = riata.fit_path(X, X[:, 0] > 0, family="binomial", lambdas=np.geomspace(0.1, 1e-9, 20))
    assert path.converged.all()
    assert Objective(X, X[:, 0] > 0, "binomial").kkt(path[-1]) <= 1e-3


def separated(kind):
    X, y = simulate("poisson" if kind == "zero counts" else "binomial", 2000, 4)
    if kind == "complete":
        return X, X[:, 1] > 0.2, "binomial", ("x1",)
    if kind == "by a sum":
        return X, X[:, 1] + X[:, 3] > 0, "binomial", ("x1", "x3")
    X[:, 2] = np.arange(2000) % 700 == 5
    y[X[:, 2] == 1] = kind == "quasi-complete"
    return X, y, "poisson" if kind == "zero counts" else "binomial", ("x2",)


@every_storage
@pytest.mark.parametrize("kind", ["complete", "by a sum", "quasi-complete", "zero counts"])
@pytest.mark.parametrize("penalised", [False, True])
def test_separation_names_the_columns(kind, storage, penalised):
    X, y, family, columns = separated(kind)
    options = {"lam": 0.1, "penalty_factor": dict.fromkeys(columns, 0)} if penalised else {"lam": 0}
    with pytest.raises(riata.SeparationError, match="Penalise") as caught:
        riata.fit(storage(X), y, family=family, **options)
    assert caught.value.columns == columns


def test_a_strong_effect_or_a_bound_is_not_separation():
    X, _ = simulate("binomial", 3000, 3)
    strong = riata.fit(X, respond("binomial", 40 * X[:, 0], np.random.default_rng(0)), family="binomial", lam=0)
    assert strong.converged
    assert 20 < strong.coef[0] < 100
    assert riata.fit(X, X[:, 0] > 0, family="binomial", lam=0, upper=30).coef[0] == 30


def quartic_in_years():
    years = np.linspace(1990, 2020, 100)
    centred = (years - 2005) / 15
    y = np.sin(4 * centred) + np.cos(4 * centred) + np.random.default_rng(0).standard_normal(100) / 2
    return np.vander(years, 5)[:, :-1], np.vander(centred, 5)[:, :-1], y


def test_ill_conditioned_least_squares_has_the_right_errors():
    raw, centred, y = quartic_in_years()
    found, expected = (riata.fit_cv(X, y, lambdas=[0]) for X in (raw, centred))
    assert_allclose([found.mean, found.path.deviance_ratio], [expected.mean, expected.path.deviance_ratio], rtol=1e-4)


def beyond_a_gram_matrix(kind):
    raw, _, y = quartic_in_years()
    if kind == "bounded":
        return raw, y, {"lam": 0, "lower": {3: -1e30}}
    X, y = simulate("binomial", 100, 5)
    if kind == "own intercept":
        return np.insert(X + 1e9, 0, 1, axis=1), y, {"lam": 0.01, "fit_intercept": False, "penalty_factor": {0: 0}}
    X[0, 0] = 1e37 if kind == "sentinel" else 1e10
    return X, y, {"lam": 0 if kind == "sentinel" else 0.01, "family": "binomial", "standardize": False}


def test_an_unpenalised_glm_is_solved_beyond_a_gram_matrix():
    (raw, centred, y), options = quartic_in_years(), {"lam": 0, "family": "binomial"}
    found, expected = (riata.fit(X, y > 0, **options).predict(X) for X in (raw, centred))
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("size", [1e6, 1e10, 1e12])
def test_a_huge_outlier_does_not_hide_what_its_column_can_gain(size):
    X, y = simulate("binomial", 100, 5)
    expected = riata.fit(X[1:], y[1:], lam=0, family="binomial").coef
    X[0, 0] = size * np.sign(expected[0]) * (2 * y[0] - 1)  # on the side where the model fits it perfectly
    assert_allclose(riata.fit(X, y, lam=0, family="binomial").coef, expected, rtol=1e-4)


@pytest.mark.parametrize("kind", ["bounded", "own intercept", "sentinel", "penalised outlier"])
def test_what_rounding_hides_is_not_called_converged(kind):
    X, y, options = beyond_a_gram_matrix(kind)
    with pytest.warns(riata.ConvergenceWarning):
        assert not riata.fit(X, y, **options).converged


def test_ordinary_unpenalised_fits_converge():
    assert all(riata.fit(*simulate("poisson", 60, 3, seed), lam=0, family="poisson").converged for seed in range(300))


def test_aliasing_is_named_beside_a_bounded_column():
    X, y = simulate("gaussian", 100, 5)
    with pytest.warns(riata.AliasingWarning, match="'x5'"):
        model = riata.fit(np.column_stack([X, X[:, 0]]), y, lam=0, lower={2: -100})
    assert_allclose(model.coef[:5], riata.fit(X, y, lam=0).coef)


def test_aliased_free_columns_among_many_excluded_ones():
    X, y = simulate("poisson", 100, 6)
    X[:, 5], options = X[:, 0], {"family": "poisson", "penalty_factor": [0, 1, np.inf, np.inf, 1, 0]}
    with pytest.warns(riata.AliasingWarning, match="'x5'"):
        model = riata.fit(X, y, lam=0.01, **options)
    assert Objective(X, y, **options).kkt(model) < 1e-3


def test_a_bound_that_a_constant_response_must_make_up_for():
    X, y = simulate("gaussian", 100, 5)[0], np.ones(100)
    assert Objective(X, y, lower=[1, *[-np.inf] * 4]).kkt(riata.fit(X, y, lam=0.01, lower={0: 1})) < 1e-10


def test_poisson_without_an_intercept_far_from_its_null_model():
    X, y = simulate("poisson", 100, 5)
    options = {"family": "poisson", "fit_intercept": False}
    model = riata.fit(
        np.insert(X, 0, 1, axis=1), y, lam=0.01, offset=np.full(100, 28), penalty_factor={0: 0}, **options
    )
    assert_allclose(model.coef[1:], riata.fit(X, y, lam=0.01, family="poisson").coef, atol=1e-3)
    level = np.arange(90) % 3
    with pytest.raises(riata.SeparationError, match="'x0'"):
        riata.fit(np.eye(3)[level], 5e6 * (level > 0), lam=0, **options)


@pytest.mark.parametrize(("l1_ratio", "unit"), [(1, 1e5), (0, 1e7)])
def test_one_column_in_huge_units_does_not_end_the_grid_early(l1_ratio, unit):
    X, y = simulate("gaussian", 200, 6)
    usual, skewed = (riata.fit_cv(X * [u, 1, 1, 1, 1, 1], y, l1_ratio=l1_ratio, standardize=False) for u in (1, unit))
    assert skewed.mean.min() == pytest.approx(usual.mean.min(), rel=0.02)
