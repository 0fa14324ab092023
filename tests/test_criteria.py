"""Effective degrees of freedom, and choosing by a criterion."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import FAMILIES, half_deviance, mean, simulate, variance
from random_problems import random_problem
from scipy import sparse

import riata

CRITERIA = ["aic", "aicc", "bic", "ebic", "cp", "gcv"]


def trace_of_smoother(X, model, weights, factors, family, has_intercept):
    w = weights / weights.sum()
    active = model.coef != 0
    Z = (X / np.sqrt(w @ (X - w @ X) ** 2))[:, active]
    Z, ridge = np.column_stack([np.ones(len(X)), Z]), np.append(0, model.lam * (1 - model.l1_ratio) * factors[active])
    Z, ridge = (Z, ridge) if has_intercept else (Z[:, 1:], ridge[1:])
    gram = Z.T * (w * variance(family, mean(family, model.intercept + X @ model.coef))) @ Z
    return np.trace(np.linalg.solve(gram + np.diag(ridge), gram)) - has_intercept


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("l1_ratio", [0, 0.02, 0.6, 1])
@pytest.mark.parametrize(
    ("shape", "storage"), [((80, 12), np.asarray), ((30, 120), np.asarray), ((30, 120), sparse.csr_array)]
)
@pytest.mark.parametrize("is_plain", [True, False])
def test_degrees_of_freedom_are_the_trace_of_the_smoother(family, l1_ratio, shape, storage, is_plain):
    X, y = simulate(family, *shape, density=0.7)
    weights, factors = np.ones(len(y)), np.ones(shape[1])
    if not is_plain:
        weights, factors = np.resize([1, 0, 3, 0.5, 2], len(y)), np.r_[0, np.inf, np.resize([1, 2], shape[1] - 2)]
    options = {"weights": weights, "penalty_factor": factors, "fit_intercept": is_plain or l1_ratio != 0.02}
    path = riata.fit_path(storage(X), y, family=family, l1_ratio=l1_ratio, lambdas=7, **options)
    expected = [trace_of_smoother(X, model, weights, factors, family, options["fit_intercept"]) for model in path]
    assert_allclose(path.effective_df, expected, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": 0.4, "upper": 0.1},
        {"l1_ratio": 0.3, "corrected": True},
        {"l1_ratio": 0.3, "relax": True, "blend": 0.4},
        {"lower": -0.05},
    ],
)
def test_degrees_of_freedom_are_the_divergence_of_the_predictions(options):
    X, y = simulate("gaussian", 25, 6)

    def path(y):
        return riata.fit_path(X, y, lambdas=[0.2, 0.03], **options)

    divergence = sum(
        (path(y + 1e-6 * row).predict(X) - path(y).predict(X))[i] / 1e-6 for i, row in enumerate(np.eye(25))
    )
    assert_allclose(path(y).effective_df, divergence - 1, rtol=1e-5)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_gaussian_formulas(l1_ratio):
    X, y = simulate("gaussian", 90, 8)
    path = riata.fit_path(X, y, l1_ratio=l1_ratio, lambdas=np.append(np.geomspace(1, 1e-3, 20), 0))
    rss, k, n = ((y[:, None] - path.predict(X)) ** 2).sum(axis=0), path.effective_df + 1, 90
    noise = np.linalg.lstsq(np.column_stack([np.ones(n), X]), y)[1][0] / (n - 9)
    expected = {
        "aic": rss / noise + 2 * k,
        "bic": rss / noise + np.log(n) * k,
        "cp": rss / noise - n + 2 * k,
        "gcv": rss / n / (1 - k / n) ** 2,
        "aicc": n * np.log(rss / n) + 2 * (k + 1) + 2 * (k + 1) * (k + 2) / (n - k - 2),
    } | ({"ebic": rss / noise + np.log(n) * k + 2 * np.log(8) * path.df} if l1_ratio else {})
    for name, values in expected.items():
        assert_allclose(path.criterion(name), values, rtol=1e-9, err_msg=name)
        assert path.select(name).lam == path.lambdas[values.argmin()]
    assert_allclose(path.criterion("gic", weight=3.5, dispersion=2), rss / 2 + 3.5 * k)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_other_families_use_their_deviance(family):
    X, y = simulate(family, 120, 8)
    path = riata.fit_path(X, y, family=family, lambdas=15)
    deviances = 2 * half_deviance(family, y[:, None], path.predict(X, kind="link")).sum(axis=0)
    assert_allclose(path.criterion("bic"), deviances + np.log(120) * (path.df + 1))
    with pytest.raises(riata.InputError, match='use "aic"'):
        path.select("cp")


@pytest.mark.parametrize("family", ["gamma", "quasipoisson"])
def test_an_estimated_dispersion_is_that_of_fit_glm(family):
    X, y = simulate("poisson", 120, 4)
    path, glm = riata.fit_path(X, y + 1, family=family, lambdas=[0.1, 0]), riata.fit_glm(X, y + 1, family=family)
    assert path.criterion("aic")[1] == pytest.approx(glm.deviance / glm.dispersion + 10)


@pytest.mark.parametrize("name", CRITERIA)
@pytest.mark.parametrize("shape", [(80, 10), (50, 45), (60, 500)])
def test_the_choice_ignores_the_units_of_y(name, shape):
    X, y = simulate("gaussian", *shape)
    usual = riata.fit_path(X, y).select(name)
    for unit in 1e-8, 1e7:
        assert_allclose(riata.fit_path(X, y * unit).select(name).coef, usual.coef * unit, rtol=1e-6)


@pytest.mark.parametrize("name", CRITERIA)
@pytest.mark.parametrize("options", [{}, {"relax": True}, {"l1_ratio": 0.7}])
def test_wide_data_keeps_the_signals_and_does_not_saturate(name, options):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((100, 600))
        model = riata.fit_path(X, X[:, :4].sum(axis=1) * 1.5 + rng.standard_normal(100), **options).select(name)
        assert model.coef[:4].all()
        assert model.df <= (20 if "bic" in name else 65)


def test_weights_count_as_rows():
    (X, y), repeats = simulate("gaussian", 40, 6), np.arange(40) % 4
    weighted, repeated = (
        riata.fit_path(X, y, weights=repeats, l1_ratio=0.5),
        riata.fit_path(X.repeat(repeats, 0), y.repeat(repeats), l1_ratio=0.5),
    )
    assert_allclose(weighted.criterion("bic"), repeated.criterion("bic"))
    with pytest.raises(riata.InputError, match="total weight"):
        riata.fit_path(X, y, weights=np.full(40, 1 / 40)).select("bic")


@pytest.mark.parametrize("name", CRITERIA)
def test_perfect_fits_give_the_simplest(name):
    X = simulate("gaussian", 30, 4)[0]
    assert riata.fit_path(X, np.full(30, 2.0)).select(name).df == 0
    assert list(riata.fit_path(X, X[:, 1], relax=True).select(name).selected) == ["x1"]


def test_a_lasso_path_keeps_no_hold_on_the_rows(tmp_path):
    X, y = simulate("gaussian", 30, 50)
    path, reference = riata.fit_path(X, y), weakref.ref(X)
    del X
    gc.collect()
    assert reference() is None
    path.save(tmp_path / "path")
    assert riata.load(tmp_path / "path").select("bic").lam == path.select("bic").lam


def test_a_copy_takes_its_rows_again(patients, tmp_path):
    patients["w"] = 1 + patients.age % 3
    path = riata.fit_path(patients, "y", l1_ratio=0.5, weights="w", degree=2, z_limit=3, adaptive=True, lambdas=8)
    path.save(tmp_path / "path")
    for copy in riata.load(tmp_path / "path"), pickle.loads(pickle.dumps(path)):
        with pytest.raises(riata.InputError, match="with_data"):
            copy.select("bic")
        with pytest.raises(riata.InputError, match="not the rows"):
            copy.with_data(patients[1:])
        assert_allclose(copy.with_data(patients).effective_df, path.effective_df, atol=1e-9)


def test_rows_that_changed_after_the_fit_are_noticed():
    X, y = simulate("gaussian", 20, 50)
    path = riata.fit_path(X, y, l1_ratio=0.5)
    X[:] = X[::-1]
    with pytest.raises(riata.InputError, match="have changed"):
        path.select("aic")


@pytest.mark.parametrize(
    ("l1_ratio", "arguments", "message"),
    [
        (1, {"name": "hqc"}, "one of"),
        (1, {"name": "gic"}, "needs a weight"),
        (1, {"weight": 2}, "needs a weight"),
        (0, {"name": "ebic"}, "ridge"),
        (1, {"dispersion": 0}, "dispersion must"),
    ],
)
def test_refusals(l1_ratio, arguments, message):
    with pytest.raises(riata.InputError, match=message):
        riata.fit_path(*simulate("gaussian", 20, 3), l1_ratio=l1_ratio).select(**arguments)


@pytest.mark.parametrize("seed", range(40))
def test_select_skips_only_models_that_cannot_win(seed):
    X, y, options = random_problem(seed)
    options |= {"l1_ratio": [0, 0.05, 0.5][seed % 3], "lambdas": 25}
    path = riata.fit_path(X, y, **options)
    chosen = {name: path.select(name).lam for name in ("aic", "aicc", "bic")}
    for name, lam in chosen.items():
        values = path.criterion(name)
        assert values[path.lambdas == lam][0] == pytest.approx(values.min(), rel=1e-8)
