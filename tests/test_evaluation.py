"""Train, validation and test; nested cross-validation; comparing methods; degree 2 and outliers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import FAMILIES, simulate
from scipy import sparse, stats
from sklearn import metrics
from sklearn.preprocessing import PolynomialFeatures

import riata


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("options", [{}, {"degree": 2, "z_limit": 2.5, "missing": "impute"}])
def test_validation_is_a_path_on_the_training_rows(family, options):
    X, y = simulate(family, 200, 4)
    table, options = pd.DataFrame(X).add_prefix("c").assign(y=y), {"family": family, "tol": 1e-13, **options}
    table.loc[::9, "c1"] *= np.nan if "missing" in options else 1
    result = riata.validate(table, "y", lambdas=20, measure="mse", **options)
    train, validation, test = (table[result.split == part] for part in ("train", "validation", "test"))
    assert (len(train), len(validation), len(test)) == (120, 40, 40)
    path = riata.fit_path(train, "y", lambdas=20, **options)
    assert_allclose(result.path.lambdas[:20], path.lambdas)
    errors = ((validation.y.to_numpy()[:, None] - path.predict(validation)) ** 2).mean(axis=0)
    columns = result.table().columns
    assert_allclose(columns["validation"][:20], errors, rtol=1e-5)
    assert_allclose(columns["sum_abs"][:20], abs(path.coefs).sum(axis=1), rtol=1e-4)
    assert columns["zero"][0].startswith("c0, c1, c2, c3")
    assert result.zero_columns(5) == tuple(np.compress(path[5].coef == 0, path.feature_names))
    if "z_limit" not in options:
        assert_allclose(
            columns["training"][:20], ((train.y.to_numpy()[:, None] - path.predict(train)) ** 2).mean(axis=0), rtol=1e-5
        )
    assert result.model.lam == result.path.lambdas[columns["validation"].argmin()]
    assert result.scores["r2"] == pytest.approx(metrics.r2_score(test.y, result.predict(test)))
    assert result.scores["mae"] == pytest.approx(metrics.mean_absolute_error(test.y, result.predict(test)))


def test_the_test_rows_have_no_part_in_the_choice():
    (X, y), split = simulate("gaussian", 90, 5), np.resize(["train", "validation", "test"], 90)
    options = {"split": split, "l1_ratio": [0.5, 1], "relax": True, "adaptive": True, "degree": 2}
    changed = np.where(split == "test", 1e3, 1)
    first, second = riata.validate(X, y, **options), riata.validate(X * changed[:, None], y * changed, **options)
    assert_allclose(first.model.coef, second.model.coef, rtol=1e-7)
    assert second.scores["mse"] > 1e3 * first.scores["mse"]


def test_ties_go_to_the_simpler_model_and_parts_are_stratified():
    X, y = simulate("binomial", 200, 2)
    y = X[:, 0] > 1
    X[y, 0] += 5
    result = riata.validate(X, y, family="binomial", measure="misclassification")
    assert result.model.lam == result.path.lambdas[result.curve.mean == 0].max()
    assert y[result.split == "test"].mean() == pytest.approx(y.mean(), abs=0.03)
    assert result.scores["auc"] == 1


def test_groups_stay_in_one_part():
    groups = np.arange(100) % 20
    split = riata.validate(*simulate("gaussian", 100, 3), fold_groups=groups).split
    assert len(set(zip(groups, split, strict=True))) == 20


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_nested_cross_validation_is_fit_cv_in_each_fold(family):
    (X, y), folds = simulate(family, 90, 8), np.arange(90) % 3
    options = {"family": family, "l1_ratio": [0.3, 1], "lambdas": 12, "tol": 1e-12, "measure": "mae"}
    result = riata.nested_cv(X, y, folds=folds, inner_folds=4, **options)
    for k in range(3):
        model = riata.fit_cv(X[folds != k], y[folds != k], folds=4, **options).one_se
        assert_allclose(result.predictions[folds == k], model.predict(X[folds == k]), rtol=1e-5)
        assert result.table["lambda"][k] == pytest.approx(model.lam)
    assert result.mean == pytest.approx(np.abs(y - result.predictions).mean())
    assert result.se == pytest.approx(stats.sem(result.fold_errors))


def test_nesting_removes_the_optimism_of_the_choice():
    chosen, nested = [], []
    for seed in range(12):
        X, y = np.random.default_rng(seed).standard_normal((40, 60)), np.arange(40) % 2
        options = {"family": "binomial", "measure": "auc", "l1_ratio": [0, 1], "lambdas": 20, "folds": 4}
        chosen.append(riata.fit_cv(X, y, **options).mean.max())
        nested.append(riata.nested_cv(X, y, inner_folds=4, choice="best", **options).mean)
    assert np.mean(nested) == pytest.approx(0.5, abs=0.05)
    assert np.mean(chosen) > np.mean(nested) + 0.04


def test_methods_share_their_splits(patients):
    options = {"folds": 4, "inner_folds": 3, "choice": "best"}
    comparison = riata.compare(patients, "y", **options)
    assert comparison.table.labels == (
        "least squares",
        "ridge",
        "lasso",
        "elastic net",
        "relaxed lasso",
        "forward selection",
    )
    for name, own in {
        "least squares": {"lambdas": [0]},
        "ridge": {"l1_ratio": 0},
        "relaxed lasso": {"relax": True},
    }.items():
        assert_allclose(comparison[name].fold_errors, riata.nested_cv(patients, "y", **options, **own).fold_errors)
    differences = comparison["ridge"].fold_errors - comparison[comparison.best].fold_errors
    row = comparison.table.row("ridge")
    assert row["upper"] - row["difference"] == pytest.approx(
        stats.t.ppf(0.975, 3) * differences.std(ddof=1) * (1 / 4 + 1 / 3) ** 0.5, rel=0.02
    )


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_on_wide_sparse_truths_selection_wins_and_least_squares_is_skipped(family):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 200))
    y = X[:, 0] - X[:, 1] + rng.standard_normal(80) / 3
    comparison = riata.compare(X, y if family == "gaussian" else y > 0, family=family, folds=4, inner_folds=3)
    assert "too few for 200 columns" in next(iter(comparison.skipped.values()))
    assert comparison.table.row("ridge")["lower"] > 0


def test_degree_two_against_scikit_learns_terms(patients):
    columns = patients[["bmi", "map", "sex"]]
    model = riata.fit(columns, patients.y, lam=0.5, degree=2)
    assert model.feature_names == ("bmi", "map", "sex", "bmi^2", "map^2", "bmi:map", "bmi:sex", "map:sex")
    terms = PolynomialFeatures(include_bias=False).fit_transform(stats.zscore(columns.to_numpy()))[
        :, [0, 1, 2, 3, 6, 4, 5, 7]
    ]
    expected = riata.fit(terms, patients.y, lam=0.5)
    assert_allclose(model.coef[3:], expected.coef[3:])
    for rows in columns[:1], columns[:1].to_numpy(), sparse.csr_array(columns[:1].to_numpy()), patients[:1]:
        assert_allclose(model.predict(rows), expected.predict(terms[:1]))


@pytest.mark.parametrize("levels", [3, 300])
def test_degree_two_leaves_factors_alone_and_is_saved(levels, tmp_path):
    X, y = simulate("gaussian", 1500, 2)
    table = pd.DataFrame(
        {"g": [f"g{i % levels}" for i in range(1500)], "a": X[:, 0], "b": X[:, 1], "y": y + X[:, 0] ** 2}
    )
    riata.fit(table, "y", lam=0.001, degree=2, penalty_factor={"b": np.inf}).save(tmp_path / "model")
    model = riata.load(tmp_path / "model")
    assert model.feature_names[2 + levels :] == ("a^2", "b^2", "a:b")
    assert [name for name in model.selected if "g" not in name] == ["a^2", "a"]
    average = model.predict(table[:levels].assign(a=1.0, b=2.0)).mean()
    assert_allclose(model.predict(table[:1].assign(a=1.0, b=2.0, g="new"), unseen="average"), average)


def test_outliers_leave_only_the_training_rows(patients):
    patients["rare"] = np.arange(442) < 5
    is_near = (np.abs(stats.zscore(patients.iloc[:, :10])) <= 3).all(axis=1)
    model = riata.fit(patients, "y", lam=1, z_limit=3, degree=2)
    assert_allclose(model.predict(patients), riata.fit(patients[is_near], "y", lam=1, degree=2).predict(patients))
    assert f"{(~is_near).sum()} training rows with |z| over 3 left out" in model.summary()
    cv = riata.fit_cv(patients, "y", z_limit=3, predictions=True)
    assert_allclose(cv.mean, ((patients.y.to_numpy()[:, None] - cv.predictions) ** 2).mean(axis=0))


@pytest.mark.parametrize(
    ("verb", "options", "message"),
    [
        (riata.validate, {"split": (0.5, 0.5)}, "add up to 1"),
        (riata.validate, {"split": (0.9, 0.1, 0)}, "no test rows"),
        (riata.validate, {"split": ["train", "dev"] * 15}, "not 'dev'"),
        (riata.nested_cv, {"choice": "min"}, "choice must"),
        (riata.compare, {"methods": ["forest"]}, "some of"),
        (riata.compare, {"relax": True}, "compare sets relax"),
        (riata.fit_stepwise, {"lower": 0}, "does not apply"),
        (riata.fit_stepwise, {"criterion": "bic", "folds": 5}, "is for criterion"),
        (riata.fit_path, {"degree": 3}, "degree must"),
        (riata.fit_path, {"z_limit": 1}, "would remove"),
    ],
)
def test_refusals(verb, options, message):
    with pytest.raises(riata.InputError, match=message):
        verb(*simulate("gaussian", 30, 4), **options)


def test_too_many_terms_are_refused():
    with pytest.raises(riata.InputError, match="limits are"):
        riata.fit_path(*simulate("gaussian", 10, 2100), degree=2)
