"""The corrected, relaxed and adaptive estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import FAMILIES, Objective, simulate
from scipy import sparse

import riata


def test_on_an_orthogonal_design_the_corrected_fit_is_soft_thresholding():
    Z = np.linalg.qr(np.column_stack([np.ones(40), simulate("gaussian", 40, 6)[0]]))[0][:, 1:] * 40**0.5
    y, scales, factors = Z @ [3, -2, 1, 0.2, 0, 0] + 5, np.arange(1.0, 7), np.array([1, 2, 0, 1, 1, 1])
    model = riata.fit(Z * scales + 7, y, lam=0.8, l1_ratio=0.5, corrected=True, penalty_factor=factors)
    assert_allclose(model.coef * scales, [2.6, -1.2, 1, 0, 0, 0], atol=1e-12)
    assert model.predict(Z * scales + 7).mean() == pytest.approx(5)


@pytest.mark.parametrize("shape", [(60, 8), (30, 90)])
@pytest.mark.parametrize("standardize", [True, False])
def test_the_correction_is_one_plus_the_ridge_weight(shape, standardize):
    X, y = simulate("gaussian", *shape)
    X, options = X * np.resize([1, 3], shape[1]), {"l1_ratio": 0.3, "standardize": standardize, "lambdas": [0.5, 0.1]}
    naive, corrected = riata.fit_path(X, y, **options), riata.fit_path(X, y, corrected=True, **options)
    ridges = 0.7 * naive.lambdas[:, None] / (1 if standardize else X.var(axis=0))
    assert_allclose(corrected.coefs.toarray(), naive.coefs.toarray() * (1 + ridges))
    assert_allclose(corrected.deviance_ratio, 1 - (y[:, None] - corrected.predict(X)).var(axis=0) / y.var())


@pytest.mark.parametrize(
    ("family", "options"),
    [("gaussian", {"corrected": True, "l1_ratio": 0.3})]
    + [(family, options) for family in FAMILIES for options in ({"relax": True, "blend": 0.25}, {"adaptive": True})]
    + [("gaussian", {"degree": 2}), ("poisson", {"z_limit": 2.8, "degree": 2, "adaptive": True})],
)
@pytest.mark.parametrize("shape", [(150, 6), (90, 100)])
def test_each_fold_is_the_fit_on_its_own_rows(family, options, shape):
    X, y = simulate(family, shape[0], min(shape[1], 14) if "degree" in options else shape[1])
    folds, options = np.arange(len(y)) % 3, {"family": family, "lambdas": [0.3, 0.15], "tol": 1e-13, **options}
    X[0] *= 4
    cv = riata.fit_cv(X, y, folds=folds, predictions=True, **options)
    for k in range(3):
        path = riata.fit_path(X[folds != k], y[folds != k], **options)
        assert_allclose(cv.predictions[folds == k], path.predict(X[folds == k]), rtol=2e-4, atol=1e-6)
    assert_allclose(riata.fit_cv(X, y, folds=folds, **options).mean, cv.mean)
    assert_allclose(cv.path.predict(X), riata.fit_path(X, y, **options).predict(X), rtol=1e-5)


@pytest.mark.parametrize("family", [*FAMILIES, "gamma"])
@pytest.mark.parametrize(
    ("shape", "storage"), [((300, 12), np.asarray), ((80, 200), np.asarray), ((300, 40), sparse.csr_array)]
)
def test_a_relaxed_model_is_the_glm_on_the_selected_columns(family, shape, storage):
    X, y = simulate("poisson" if family == "gamma" else family, *shape, density=0.6)
    options = {"family": family, "weights": 1.0 + np.arange(len(y)) % 3, "offset": X[:, -1] / 4}
    y = y + (family == "gamma")
    relaxed = riata.fit_path(storage(X), y, relax=True, lambdas=25, **options)
    plain = riata.fit_path(storage(X), y, lambdas=relaxed.lambdas, **options)
    assert len(relaxed) >= 5
    assert relaxed.converged.all()
    for model, selection in list(zip(relaxed, plain, strict=True))[1::2]:
        glm = riata.fit_glm(X[:, selection.coef != 0], y, **options)
        assert_allclose([model.intercept, *model.coef[selection.coef != 0]], glm.estimates, rtol=1e-4, atol=1e-6)
        assert (model.df, model.deviance_ratio) == (selection.df, pytest.approx(glm.deviance_ratio))


def test_a_blend_lies_between():
    X, y = simulate("poisson", 80, 10)
    plain, refit, blend = (riata.fit(X, y, family="poisson", lam=0.2, relax=True, blend=b) for b in (1, 0, 0.3))
    assert_allclose(blend.coef, 0.3 * plain.coef + 0.7 * refit.coef)
    assert "relaxed lasso (blend 0.3)" in blend.summary()


def test_a_refit_keeps_its_bounds_and_survives_twin_columns():
    X, y = simulate("gaussian", 60, 6)
    model = riata.fit(X, y, lam=0.1, relax=True, lower=-0.2, upper=0.2)
    expected = riata.fit(X[:, model.coef != 0], y, lam=0, lower=-0.2, upper=0.2)
    assert_allclose(model.coef[model.coef != 0], expected.coef)
    twins = riata.fit(X[:, [0, 0, 1]], y, lam=1e-3, l1_ratio=0.5, relax=True)
    assert_allclose(twins.predict(X[:, [0, 0, 1]]), riata.fit(X[:, :2], y, lam=0).predict(X[:, :2]))


def separated(kind):
    if kind == "complete":
        return *simulate("binomial", 40, 200), "binomial"
    X, y = simulate("poisson", 200, 4)
    return np.column_stack([X, (y == 0) & (np.arange(200) < 20)]), y, "poisson"


@pytest.mark.parametrize("kind", ["complete", "a level of zeros"])
def test_refits_that_do_not_exist(kind):
    X, y, family = separated(kind)
    grid, path = riata.fit_path(X, y, family=family).lambdas, riata.fit_path(X, y, family=family, relax=True)
    assert 1 < len(path) < 100
    riata.fit_glm(X[:, path[-1].coef != 0], y, family=family)
    with pytest.raises(riata.SeparationError):
        riata.fit_glm(X[:, riata.fit(X, y, family=family, lam=grid[len(path)]).coef != 0], y, family=family)
    for verb, given in (riata.fit, {"lam": grid[len(path)]}), (riata.fit_path, {"lambdas": grid}):
        with pytest.raises(riata.SeparationError, match="relax=True has no refit"):
            verb(X, y, family=family, relax=True, **given)
    cv = riata.fit_cv(X, y, family=family, relax=True)
    assert [len(curve.lambdas) < 100 for curve in cv.curves] == [True] * 4 + [False]
    assert len(cv.path) == len(cv.lambdas)


def test_more_columns_than_rows_have_no_refit():
    with pytest.raises(riata.InputError, match="too many for 20 rows"):
        riata.fit(*simulate("gaussian", 20, 60), lam=0.01, l1_ratio=0.05, relax=True)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", [(100, 10), (40, 80)])
def test_adaptive_weights_come_from_a_ridge_fit(family, shape):
    X, y = simulate(family, *shape)
    X, ratio = X * np.resize([1, 50], shape[1]), shape[1] / shape[0]
    sizes = np.abs(riata.fit(X, y, family=family, lam=ratio * min(ratio, 1), l1_ratio=0, tol=1e-14).coef) * X.std(
        axis=0
    )
    model = riata.fit(X, y, family=family, lam=0.05, adaptive=True)
    assert Objective(X, y, family, penalty_factor=np.sqrt(np.mean(sizes**2)) / sizes).kkt(model) < 5e-3


def test_both_find_a_sparse_truth_more_often_than_the_lasso():
    false = np.zeros(3)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((200, 40))
        y = X[:, :4] @ [3, -2, 2, 1.5] + rng.standard_normal(200)
        false += [riata.fit_cv(X, y, **options).best.df - 4 for options in ({}, {"relax": True}, {"adaptive": True})]
    assert (1.5 * false[1:] < false[0]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corrected": True, "family": "binomial"}, "gaussian"),
        ({"corrected": True, "relax": True}, "choose one"),
        ({"corrected": True, "upper": 1}, "bounds"),
        ({"blend": 0.5}, "needs relax"),
        ({"relax": True, "blend": [0, 1]}, "one number"),
        ({"relax": 0.5}, "True or False"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(riata.InputError, match=message):
        riata.fit(*simulate("binomial", 20, 3), lam=0.1, **options)
