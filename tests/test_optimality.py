"""Every fit against the optimality conditions, recomputed in plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from oracle import FAMILIES, Objective, respond, simulate
from random_problems import random_problem
from scipy import sparse

import riata

STORAGES = {"rows": np.ascontiguousarray, "columns": np.asfortranarray, "sparse": sparse.csr_array}


def assert_optimal(path, X, y, tol=1e-6, **options):
    objective = Objective(X, y, **options)
    assert path.converged.all()
    for i in np.unique(np.linspace(0, len(path) - 1, 8).astype(int)):
        kkt = objective.kkt(path[i])
        assert kkt <= 1.01 * path.kkt[i] + 1e-6, "the reported kkt is too low"
        if not sparse.issparse(X):
            assert kkt <= (1e-6 if path.family == "gaussian" and path.l1_ratio > 0 else 1e-3)
    assert max(objective.excess(path[i]) for i in (len(path) // 2, -1)) <= tol


def extras(name, n, p):
    rng = np.random.default_rng(1)
    return {
        "plain": {},
        "raw": {"standardize": False, "fit_intercept": False},
        "weighted": {"weights": np.append([1, 1], rng.integers(0, 4, n - 2)), "offset": rng.normal(0, 0.3, n)},
        "constrained": {"penalty_factor": np.resize([0, *[1, 2, np.inf, 0.5] * p], p), "lower": -0.05, "upper": 0.3},
    }[name]


@pytest.mark.parametrize("extra", ["plain", "raw", "weighted", "constrained"])
@pytest.mark.parametrize("shape", [(120, 12), (50, 300)], ids=["tall", "wide"])
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("l1_ratio", [1, 0.4, 0])
@pytest.mark.parametrize("family", FAMILIES)
def test_family_by_mix_by_storage_by_options(family, l1_ratio, storage, shape, extra):
    X, y = simulate(family, *shape, density=0.6)
    X, options = STORAGES[storage](X), {"family": family, "l1_ratio": l1_ratio, **extras(extra, *shape)}
    assert_optimal(riata.fit_path(X, y, lambdas=25, **options), X, y, **options)


@pytest.mark.parametrize("seed", range(120))
def test_random_problems(seed):
    X, y, options = random_problem(seed)
    tol = 1e-12 if seed % 4 == 0 else 1e-6
    assert_optimal(riata.fit_path(X, y, lambdas=[100, 20, 5][seed % 3], tol=tol, **options), X, y, tol, **options)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    data=st.tuples(st.integers(2, 9), st.integers(2, 9)).flatmap(
        lambda s: arrays(float, s, elements=st.integers(-2, 2))
    ),
    lam=st.sampled_from([1, 0.1, 1e-3]),
    l1_ratio=st.sampled_from([1, 0.5, 0]),
    fit_intercept=st.booleans(),
)
def test_small_integer_problems_full_of_ties(data, lam, l1_ratio, fit_intercept):
    X, y, options = data[:, 1:], data[:, 0], {"l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    model = riata.fit(X, y, lam=lam, **options)
    assert model.converged
    assert Objective(X, y, **options).kkt(model) < 1e-8


@pytest.mark.parametrize("tol", [1e-6, 1e-12])
@pytest.mark.parametrize("extra", ["plain", "raw", "weighted", "constrained"])
@pytest.mark.parametrize("family", FAMILIES)
def test_coordinate_descent_on_large_sparse_data(family, extra, tol):
    X, y = simulate(family, 600, 900, density=0.02, correlation=0, signals=200)
    X, options = sparse.csc_array(X), {"family": family, "l1_ratio": 0.9, **extras(extra, 600, 900)}
    assert_optimal(riata.fit_path(X, y, lambdas=30, tol=tol, **options), X, y, tol, **options)


@pytest.mark.parametrize("noise", [0.03, 0.001])
def test_weight_drifting_between_near_duplicates_is_not_taken_for_convergence(noise):
    rng = np.random.default_rng(0)
    twins = sparse.random_array((900, 300), density=0.03, rng=rng).toarray()
    X = np.hstack([twins, twins * (1 + noise * rng.standard_normal(twins.shape))])
    y = respond("gaussian", twins[:, :40] @ rng.normal(0, 2, 40), rng)
    exact = riata.fit_path(X, y)
    objective, descended = Objective(X, y), riata.fit_path(sparse.csc_array(X), y, lambdas=exact.lambdas)
    values = [[objective.value(m.lam, m.intercept, m.coef) for m in path] for path in (descended, exact)]
    assert np.subtract(*values).max() <= 1e-6 * objective.null


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, np.float32])
@pytest.mark.parametrize("mean", [0, 1000])
@pytest.mark.parametrize("family", FAMILIES)
def test_tall_data_that_is_read_in_blocks(family, mean, layout):
    X, y = simulate(family, 30_000, 40)
    X = layout(X + mean)
    path, objective = riata.fit_path(X, y, family=family), Objective(X, y, family)
    assert path.converged.all()
    assert max(objective.kkt(path[i]) for i in range(0, 100, 11)) <= (1e-7 if family == "gaussian" else 1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("l1_ratio", [0.01, 0])
def test_far_more_active_columns_than_rows(family, l1_ratio):
    X, y = simulate(family, 60, 10_000)
    path = riata.fit_path(X, y, family=family, l1_ratio=l1_ratio, lambdas=20)
    assert path.df[-1] > 10 * 60
    assert_optimal(path, X, y, family=family, l1_ratio=l1_ratio)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", [(300, 20), (80, 900)])
def test_one_lambda_alone_equals_that_of_the_path(family, shape):
    X, y = simulate(family, *shape)
    path = riata.fit_path(X, y, family=family, tol=1e-12)
    model = riata.fit(X, y, family=family, lam=path.lambdas[-1], tol=1e-12)
    np.testing.assert_allclose(model.coef, path[-1].coef, atol=1e-6)


def test_the_oracle_notices_a_wrong_model():
    X, y = simulate("binomial", 100, 10)
    wrong, objective = riata.fit(X, y, family="binomial", lam=0.02, l1_ratio=0.9), Objective(X, y, "binomial")
    assert objective.kkt(wrong) > 0.05
    assert objective.excess(wrong) > 1e-5


def test_the_errors_of_sweeps_and_of_newton_steps_together_stay_within_tol():
    X, y = simulate("poisson", 520, 1200, seed=17, density=0.01, signals=200)
    options = {"family": "poisson", "l1_ratio": 0.01}
    objective = Objective(X, y, **options)
    assert max(map(objective.excess, riata.fit_path(sparse.csr_array(X), y, lambdas=8, **options))) <= 1e-6
