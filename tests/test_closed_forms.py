"""Fits whose answers are known exactly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import FAMILIES, Objective, simulate
from scipy import linalg, optimize, sparse

import riata


def soft(value, threshold):
    return np.sign(value) * np.maximum(np.abs(value) - threshold, 0)


@pytest.mark.parametrize("l1_ratio", [1, 0.3, 0])
def test_orthogonal_columns_are_soft_thresholded(l1_ratio):
    X = linalg.hadamard(64)[:, 1:20]
    y = np.random.default_rng(0).standard_normal(64)
    path = riata.fit_path(X, y, l1_ratio=l1_ratio)
    lam = path.lambdas[:, None]
    assert_allclose(path.coefs.toarray(), soft(y @ X / 64, lam * l1_ratio) / (1 + lam * (1 - l1_ratio)), atol=1e-14)
    assert_allclose(path.intercepts, y.mean())


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(200, 15), (30, 400)])
@pytest.mark.parametrize("lambdas", [30, [0.1]])
def test_ridge_equals_the_singular_value_formula(shape, storage, lambdas):
    X, y = simulate("gaussian", *shape, density=0.5)
    path = riata.fit_path(storage(X), y, l1_ratio=0, lambdas=lambdas)
    U, d, Vt = np.linalg.svd((X - X.mean(0)) / X.std(0), full_matrices=False)
    expected = (d / (d**2 + len(y) * path.lambdas[:, None]) * ((y - y.mean()) @ U)) @ Vt / X.std(0)
    assert_allclose(path.coefs.toarray(), expected, atol=1e-10)
    if lambdas == 30:
        eigenvalues = d[d > 1e-8] ** 2 / len(y)
        assert path.lambdas[0] > eigenvalues.max() > eigenvalues.min() > path.lambdas[-1]


def test_ridge_with_columns_in_very_different_units():
    X, y = simulate("gaussian", 100, 6)
    units = 10.0 ** np.array([-8, -3, 0, 0, 4, 8])
    path, centred = riata.fit_path(X * units, y, l1_ratio=0, standardize=False), X - X.mean(0)
    for model in path:
        expected = np.linalg.solve(centred.T @ centred + np.diag(100 * model.lam / units**2), centred.T @ y)
        assert_allclose(model.coef * units, expected, atol=1e-10)


@pytest.mark.parametrize("dtype", [float, np.float16, np.longdouble, ">f8", np.int8, np.uint64, bool, object])
def test_one_column_of_any_dtype(dtype):
    x, y = np.array([0, 1, 1, 0, 1]), np.array([1.0, 3, 4, 0, 2])
    model = riata.fit(x[:, None].astype(dtype), y, lam=0.1)
    slope = soft(np.cov(x, y, bias=True)[0, 1] / x.std(), 0.1) / x.std()
    assert_allclose([model.intercept, *model.coef], [y.mean() - slope * x.mean(), slope])


def test_two_rows():
    model = riata.fit([[0.0], [2.0]], [1.0, 5.0], lam=0.5)
    assert_allclose([model.intercept, *model.coef], [1.5, 1.5])


def test_noiseless_response():
    X, _ = simulate("gaussian", 40, 5)
    model = riata.fit(X, X @ [1, 0, -2, 0, 3] + 4, lam=0)
    assert_allclose([model.intercept, *model.coef], [4, 1, 0, -2, 0, 3], atol=1e-13)
    assert model.kkt < 1e-13


@pytest.mark.parametrize("kind", ["random", "polynomial"])
def test_as_many_parameters_as_rows_gives_the_qr_solution(kind):
    X, y = simulate("gaussian", 12, 11)
    X = X if kind == "random" else np.vander(np.linspace(0, 1, 12), 12)[:, :-1]
    q, r = np.linalg.qr(np.column_stack([np.ones(12), X]))
    model = riata.fit(X, y, lam=0)
    assert_allclose([model.intercept, *model.coef], np.linalg.solve(r, y @ q), rtol=1e-9 if kind == "random" else 1e-6)


def test_non_negative_least_squares():
    X, y = simulate("gaussian", 30, 50)
    model = riata.fit(X, y, lam=0, lower=0, fit_intercept=False)
    assert_allclose(np.linalg.norm(model.predict(X) - y), optimize.nnls(X, y)[1], atol=1e-9)
    assert model.coef.min() == 0


def test_a_two_by_two_table_gives_the_odds_ratio():
    model = riata.fit([[0], [1]], [[10, 30], [25, 15]], family="binomial", lam=0)
    assert_allclose([model.intercept, *model.coef], np.log([10 / 30, 25 / 15 * 3]), rtol=1e-11)


def test_poisson_rates_with_exposure():
    model = riata.fit([[0], [0], [1], [1]], [3, 5, 20, 0], family="poisson", exposure=[1, 3, 2, 2], lam=0)
    assert_allclose(model.predict([[0], [1]], exposure=[1, 10]), [2, 50], rtol=1e-11)


@pytest.mark.parametrize("shape", [(200, 10), (40, 500)])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_grid_starts_where_the_first_column_enters(family, shape):
    X, y = simulate(family, *shape)
    path = riata.fit_path(X, y, family=family, l1_ratio=0.8)
    top = np.abs((y - y.mean()) @ X / X.std(0)).max() / len(y) / 0.8
    assert_allclose(path.lambdas, np.geomspace(top, top * (1e-4 if shape[0] > shape[1] else 1e-2), 100))
    assert path.df[0] == 0 < path.df[1]
    objective = Objective(X, y, family)
    assert_allclose(
        path.deviance_ratio[-1], 1 - objective.value(0, path.intercepts[-1], path[-1].coef) / objective.null
    )


def test_a_given_grid_is_solved_in_full_and_keeps_its_order():
    X, y = simulate("gaussian", 50, 100)
    lambdas = [0.01, 100, 0.2, 1e-7, 0.2]
    path = riata.fit_path(X, y, lambdas=lambdas)
    assert_array_equal(path.lambdas, lambdas)
    for lam, model in zip(lambdas, path, strict=True):
        assert_allclose(model.coef, riata.fit(X, y, lam=lam).coef, atol=1e-9)
