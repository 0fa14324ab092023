"""Families with several outputs: multinomial, and several Gaussian responses."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, MultiTaskElasticNet
from sklearn.metrics import log_loss

import riata

GLMNET, PEERS = (
    json.loads((Path(__file__).parent / f"reference/{name}.json").read_text()) for name in ("survival", "peers")
)


@pytest.fixture
def table(patients):
    return patients.assign(y=np.array(["a low", "b middle", "c high"])[np.digitize(patients.y, [100.1, 200.1])])


@pytest.mark.parametrize("name", GLMNET["cv"])
def test_cross_validation_against_glmnet(patients, table, name):
    y = np.column_stack([patients.y / 100, np.log(patients.y)]) if name == "responses" else table.y
    options = {
        "family": "gaussian" if name == "responses" else riata.Multinomial(grouped=name == "grouped"),
        "measure": name if name == "misclassification" else "deviance",
    }
    cv = riata.fit_cv(
        table.drop(columns="y"), y, lambdas=GLMNET["lambdas"], folds=np.arange(442) % 5, tol=1e-12, **options
    )
    assert_allclose(cv.mean, GLMNET["cv"][name], rtol=1e-5)


def test_a_function_judges_the_probabilities(table):
    options = {"family": "multinomial", "lambdas": 5, "folds": 3}
    assert_allclose(
        2 * riata.fit_cv(table, "y", measure=log_loss, **options).mean, riata.fit_cv(table, "y", **options).mean
    )


@pytest.mark.filterwarnings("ignore:'C' was deprecated:FutureWarning")  # by scikit-learn 1.10
def test_against_scikit_learn(patients, table):
    X = patients[["bmi", "ltg", "hdl", "age"]].to_numpy()
    ours = riata.fit(X, table.y, family="multinomial", lam=0.1, l1_ratio=0, standardize=False, tol=1e-14)
    theirs = LogisticRegression(C=1 / 44.2, solver="newton-cholesky", tol=1e-12).fit(X, table.y)
    assert_allclose(ours.coef, theirs.coef_.T, atol=1e-7)
    assert_allclose(ours.predict(X), theirs.predict_proba(X), atol=1e-6)
    assert (ours.predict(X, kind="class") == theirs.predict(X)).all()
    ours = riata.fit(
        patients[["bmi", "ltg", "hdl", "age", "y", "map"]],
        ["y", "map"],
        lam=9,
        l1_ratio=0.5,
        standardize=False,
        tol=1e-14,
    )
    theirs = MultiTaskElasticNet(9, tol=1e-14).fit(X, patients[["y", "map"]])
    assert_allclose(ours.coef, theirs.coef_.T, atol=1e-6)
    assert ours.outputs == tuple(ours.selected["bmi"]) == ("y", "map")


def test_standard_errors_against_statsmodels(table):
    glm = riata.fit_glm(table, formula="y ~ bmi + ltg", family="multinomial")
    estimates, errors, figures = PEERS["multinomial"]
    assert_allclose([glm.estimates, glm.std_errors], [estimates, errors], rtol=1e-8)
    assert_allclose([glm.log_likelihood, glm.aic, glm.bic], figures)
    assert glm.terms[3:5] == ("c high: (intercept)", "c high: bmi")
    assert_allclose(
        glm.predict(table), riata.fit(table, formula="y ~ bmi + ltg", family="multinomial", lam=0).predict(table)
    )
    test = glm.lr_test(riata.fit_glm(table, formula="y ~ bmi", family="multinomial"))
    assert (test.df, test.statistic) == (2, pytest.approx(glm.drop_terms().row("ltg")["chi_squared"]))


def test_two_classes_are_a_logistic_regression(patients):
    patients["y"] = patients.y > 140
    both = [riata.fit_glm(patients, "y", family=family) for family in ("multinomial", "binomial")]
    for name in "estimates", "std_errors", "deviance", "null_deviance", "aic", "df_residual", "df_null":
        assert_allclose(*(getattr(glm, name) for glm in both), rtol=1e-7)
    paths = [
        riata.fit_path(patients, "y", family=family, lambdas=[0.1, 0.01], tol=1e-13)
        for family in ("multinomial", "binomial")
    ]
    assert_allclose(paths[0].predict(patients)[:, 1], paths[1].predict(patients), atol=1e-6)
    assert_allclose(paths[0].criterion("bic"), paths[1].criterion("bic"), rtol=1e-6)


def test_separation_and_aliasing(table):
    table["twice"], table["marker"] = 2 * table.bmi, 1.0 * ((table.y == "c high") & (table.age > 60))
    with pytest.raises(riata.SeparationError, match="marker"):
        riata.fit_glm(table, formula="y ~ bmi + marker", family="multinomial")
    with pytest.warns(riata.AliasingWarning, match="twice"):
        glm = riata.fit_glm(table, formula="y ~ bmi + ltg + twice", family="multinomial")
    assert_allclose(
        glm.std_errors.reshape(2, 4), np.column_stack([np.reshape(PEERS["multinomial"][1], (2, 3)), [np.nan] * 2])
    )


def test_shapes_and_names(table):
    path = riata.fit_path(table, "y", family="multinomial", lambdas=7)
    model = path[2]
    assert (path.coefs.shape, path.predict(table[:4]).shape, path.predict(table[:4], kind="class").shape) == (
        (7, 30),
        (4, 3, 7),
        (4, 7),
    )
    assert_allclose(path.coefs.toarray()[2].reshape(10, 3), model.coef)
    assert model.df == path.df[2] == len(model.selected) == np.count_nonzero(model.coef.any(axis=1))
    assert list(model.table().columns) == model.classes.tolist() == ["a low", "b middle", "c high"]
    assert model.intercept.sum() == pytest.approx(0, abs=1e-12)


def test_a_class_that_a_fold_lacks_is_named(table):
    table.loc[0, "y"] = "rare"
    with pytest.raises(riata.InputError, match=r"class 'rare' .* when fold"):
        riata.fit_cv(table, "y", family="multinomial")


def test_the_model_without_columns_and_certificates(table):
    null, glm = (riata.fit_glm(table, formula=f"y ~ {terms}", family="multinomial") for terms in ("1", "bmi"))
    assert_allclose(null.predict(table)[0], table.y.value_counts(normalize=True).sort_index())
    assert null.lr_test(glm).statistic == pytest.approx(glm.null_deviance - glm.deviance)
    assert glm.certify(table).gap < 1e-8


@pytest.mark.parametrize("seed", range(8))
def test_more_columns_than_rows_separate_the_classes(seed):
    with pytest.raises(riata.SeparationError):
        riata.fit(np.random.default_rng(seed).normal(size=(120, 200)), np.arange(120) % 3, lam=0, family="multinomial")
