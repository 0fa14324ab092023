"""Awkward inputs to the ways of choosing and evaluating a model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import simulate
from scipy import sparse, stats

import riata


def test_scores_that_a_constant_leaves_undefined_are_maximised(patients):
    cv = riata.fit_cv(patients, "y", measure=lambda y, p: stats.spearmanr(y, p)[0], lambdas=[40, 20, 1])
    assert cv.lambda_min == 1
    with pytest.raises(riata.InputError, match="cannot choose"):
        riata.fit_cv(patients, "y", measure=lambda y, p: np.nan)


def test_a_measure_gets_the_weights_in_every_fold(patients):
    def error(y, predicted, sample_weight):
        return np.average((y - predicted) ** 2, weights=sample_weight)

    options = {"weights": 1 + (np.arange(442) < 3), "lambdas": 5}
    assert_allclose(*(riata.fit_cv(patients, "y", measure=m, **options).mean for m in (error, "mse")))


@pytest.mark.parametrize("name", ["aicc", "bic", "ebic"])
def test_weights_do_not_let_a_criterion_saturate(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 200))
    path = riata.fit_path(X, X[:, :3] @ [2, 2, 2] + rng.normal(size=50), weights=np.linspace(1, 3, 50))
    assert 3 <= path.select(name).df < (10 if name == "ebic" else 25)


def test_an_imputed_flag_has_no_outliers_and_no_square(patients):
    table = patients[["bmi", "y"]].assign(flag=(np.arange(442) % 20 == 0).astype(float))
    table.loc[1, "flag"] = np.nan
    model = riata.fit(table, "y", lam=0.1, z_limit=4, degree=2, missing="impute")
    assert (model.schema.n_outliers, "flag^2" in model.feature_names) == (0, False)


def test_forward_selection_goes_past_a_column_that_separates(patients):
    table = patients.assign(y=patients.y > 200)
    rare = table.y & (table.y.cumsum() <= 25)
    steps = [riata.fit_stepwise(t, "y", family="binomial", criterion="bic") for t in (table, table.assign(rare=rare))]
    assert steps[1].order == steps[0].order


def test_max_columns_is_met_in_any_units_and_storage():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(200, 10)) * (rng.random((200, 10)) < 0.4)
    y = rng.poisson(np.exp(X @ rng.normal(size=10) * 0.3))
    for k in range(8):
        assert riata.fit(sparse.csr_array(X), y, family="poisson", max_columns=k).df == k
        assert riata.fit(X * [1e5, *[1] * 9], y, standardize=False, max_columns=k).df == k


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_budget_is_kept_when_a_factor_is_aliased(l1_ratio):
    table = pd.DataFrame({"g": np.resize(list("abc"), 60), "y": np.resize([0.0, 5, 6], 60) + np.sin(np.arange(60))})

    def spent(model):
        return np.sum(np.abs(model.table()["per_std"][1:]) ** (2 - l1_ratio)) / (2 - l1_ratio)

    budget = 1.05 * spent(riata.fit(table, "y", lam=1e-8, l1_ratio=l1_ratio))
    model = riata.fit(table, "y", budget=budget, l1_ratio=l1_ratio)
    assert (spent(model) <= budget, model.kkt < 1) == (True, True)


@pytest.mark.parametrize("terms", ["scale(bmi) * scale(ltg)", "bs(bmi, df=5) + poly(ltg, 2)"])
def test_test_rows_do_not_move_knots_or_centres(patients, terms):
    split, moved = np.repeat(["train", "validation", "test"], [250, 100, 92]), patients.copy()
    moved.loc[350:, ["bmi", "ltg"]] = 30, 9
    for table in patients, moved:
        table.loc[:1, "bmi"] = 10, 50  # a spline's range is that of all rows
    first, second = (riata.validate(t, formula=f"y ~ {terms}", split=split, lambdas=[0.3]) for t in (patients, moved))
    assert_allclose(first.curve.mean, second.curve.mean)
    alone = riata.fit(patients[:250], formula=f"y ~ {terms}", lam=0.3)
    assert_allclose(first.predict(patients[:250]), alone.predict(patients[:250]))


@pytest.mark.parametrize("options", [{"time": "age"}, {"fold_groups": np.arange(442) % 10}])
def test_inner_folds_shrink_to_what_is_left(patients, options):
    assert len(riata.nested_cv(patients, "y", lambdas=5, **options).table) == 10


@pytest.mark.parametrize("shape", [(60, 4), (20, 40)])
def test_ridge_degrees_with_a_column_in_huge_units(shape):
    X, y = simulate("gaussian", *shape)
    X = X * [1e8, *[1] * (shape[1] - 1)]
    squares = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
    path = riata.fit_path(X, y, l1_ratio=0, lambdas=[0.1], standardize=False)
    assert_allclose(path.effective_df, np.sum(squares / (squares + 0.1 * shape[0])), rtol=1e-6)


def test_a_factors_own_dummies_are_no_cluster(patients):
    table = patients[["sex", "bmi", "y"]]
    assert riata.fit(table, "y", lam=0.01, categorical=["sex"]).grouping(table).clusters == ()
