"""The estimators, against scikit-learn's checks and its own models."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import simulate
from scipy import sparse
from sklearn import linear_model
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import riata
import riata.sklearn as ours

TIGHT = {"tol": 1e-11, "max_iter": 100_000}
SAGA = {"solver": "saga", **TIGHT}
NEWTON = {"solver": "newton-cholesky", **TIGHT}


@pytest.mark.parametrize(
    "estimator", [*(getattr(ours, name)() for name in ours.__all__), ours.GLMRegressor("poisson", alpha=0.1)], ids=repr
)
def test_scikit_learns_checks(estimator):
    with warnings.catch_warnings(action="ignore"):
        outcomes = check_estimator(estimator, on_fail=None)
    assert len(outcomes) > 40
    assert {outcome["check_name"]: outcome["exception"] for outcome in outcomes if outcome["status"] == "failed"} == {}


CASES = [
    ("Lasso", {"alpha": 0.05, **TIGHT}, []),
    ("Lasso", {"alpha": 0.02, "positive": True, "fit_intercept": False, **TIGHT}, []),
    ("ElasticNet", {"alpha": 0.1, "l1_ratio": 0.3, **TIGHT}, []),
    ("Ridge", {"alpha": 30, **TIGHT}, []),
    ("LassoCV", {"alphas": 15, "eps": 0.02, **TIGHT}, ["alpha_", "alphas_", "mse_path_"]),
    (
        "ElasticNetCV",
        {"l1_ratio": [0.2, 0.9], "alphas": 8, "eps": 0.02, "cv": 3, **TIGHT},
        ["alpha_", "l1_ratio_", "alphas_", "mse_path_"],
    ),
    ("ElasticNetCV", {"alphas": [0.1, 1, 0.03], "positive": True, **TIGHT}, ["alpha_", "alphas_", "mse_path_"]),
    ("RidgeCV", {"alphas": [0.1, 30, 1e4], "store_cv_results": True}, ["alpha_", "best_score_", "cv_results_"]),
    ("RidgeCV", {"scoring": "neg_mean_absolute_error", "fit_intercept": False}, ["alpha_", "best_score_"]),
    ("RidgeCV", {"alphas": [0.1, 30, 1e4], "cv": KFold(4, shuffle=True, random_state=0)}, ["alpha_", "best_score_"]),
    ("LogisticRegression", NEWTON, []),
    ("LogisticRegression", {"C": 0.2, "class_weight": "balanced", **NEWTON}, []),
    ("LogisticRegressionCV", {"Cs": 5, **NEWTON}, ["C_", "Cs_"]),
    (
        "LogisticRegressionCV",
        {"Cs": [1, 0.01, 0.1], "scoring": "neg_log_loss", "use_legacy_attributes": False, **NEWTON},
        ["C_", "scores_", "coefs_paths_"],
    ),
    ("LogisticRegressionCV", {"Cs": 3, "scoring": "neg_log_loss", "refit": False, **NEWTON}, ["C_"]),
]


def assert_same(name, options, attributes, X, y, weights=None, storage=np.asarray):
    found = getattr(ours, name)(**options).fit(storage(X), y, sample_weight=weights)
    with warnings.catch_warnings(action="ignore"):
        expected = getattr(linear_model, name)(**options).fit(X, y, sample_weight=weights)
        wanted = {attribute: getattr(expected, attribute) for attribute in ("coef_", "intercept_", *attributes)}
    for attribute, value in wanted.items():
        ours_, theirs = np.asarray(getattr(found, attribute), float), np.asarray(value, float)
        assert_allclose(ours_, theirs, rtol=1e-5, atol=1e-6, err_msg=attribute, strict=attribute != "intercept_")
    assert found.score(X, y) == pytest.approx(expected.score(X, y))


@pytest.mark.parametrize(("name", "options", "attributes"), CASES, ids=[case[0] for case in CASES])
@pytest.mark.parametrize(
    ("shape", "storage", "is_weighted"),
    [((90, 6), np.asarray, False), ((40, 60), np.asarray, True), ((90, 6), sparse.csr_array, True)],
)
def test_changing_the_import_gives_the_same_model(name, options, attributes, shape, storage, is_weighted):
    X, y = simulate("binomial" if "Logistic" in name else "gaussian", *shape)
    weights = np.random.default_rng(0).uniform(0.5, 3, len(y)) if is_weighted else None
    assert_same(name, options, attributes, X * np.resize([1, 3, 0.5], shape[1]) + 1, y, weights, storage)


@pytest.mark.parametrize(
    "options", [{"l1_ratio": 1, "C": 0.3}, {"l1_ratio": 0.5}, {"penalty": "l1"}, {"penalty": None}, {"C": np.inf}]
)
def test_logistic_penalties(options):
    if not options.keys() <= linear_model.LogisticRegression().get_params().keys():
        pytest.skip("this scikit-learn has no such parameter")
    X, y = simulate("binomial", 150, 4)
    assert_same("LogisticRegression", options | SAGA, [], X, np.where(y, "yes", "no"))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Lasso", {"alpha": 0.1, **TIGHT}),
        ("Ridge", {"alpha": np.array([1.0, 50])}),
        ("RidgeCV", {"alpha_per_target": True}),
        ("RidgeCV", {"scoring": "r2"}),
        ("RidgeCV", {"cv": 3}),
    ],
)
def test_several_targets(name, options):
    X, y = simulate("gaussian", 50, 4)
    assert_same(
        name, options, ["alpha_", "best_score_"] * (name == "RidgeCV"), X, np.column_stack([y, np.sin(np.arange(50))])
    )


@pytest.mark.parametrize("alpha", [0, 0.3])
@pytest.mark.parametrize(("family", "power"), [("poisson", 1), (riata.Tweedie(1.5), 1.5), ("gamma", 2)])
def test_the_glm_regressor(family, power, alpha):
    X, y = simulate("poisson", 200, 4)
    found = ours.GLMRegressor(family, alpha=alpha, tol=1e-8).fit(X, y + 0.5)
    expected = linear_model.TweedieRegressor(power=power, alpha=alpha, **NEWTON).fit(X, y + 0.5)
    assert_allclose(
        [*found.predict(X), found.score(X, y + 1)], [*expected.predict(X), expected.score(X, y + 1)], rtol=1e-6
    )


@pytest.mark.parametrize("labels", [[1, 2], ["no", "yes"]])
@pytest.mark.parametrize("scoring", ["recall", "f1", "neg_brier_score"])
def test_the_later_class_is_the_positive_one(labels, scoring):
    X, y = simulate("binomial", 120, 3)
    with warnings.catch_warnings(action="ignore"):
        found, expected = (
            m.LogisticRegressionCV(Cs=4, scoring=scoring, use_legacy_attributes=False, **NEWTON).fit(
                X, np.take(labels, y > 0)
            )
            for m in (ours, linear_model)
        )
    assert_allclose(found.scores_, expected.scores_, rtol=1e-6)


def test_alpha_is_one_over_c():
    X, y = simulate("binomial", 120, 3)
    for by_alpha, by_c in (
        (ours.LogisticRegression(alpha=4), ours.LogisticRegression(C=0.25)),
        (ours.LogisticRegression(alpha=0), ours.LogisticRegression(C=np.inf)),
        (ours.LogisticRegressionCV(alphas=[50, 4]), ours.LogisticRegressionCV(Cs=[0.02, 0.25])),
    ):
        assert_allclose(by_alpha.fit(X, y).coef_, by_c.fit(X, y).coef_)


@pytest.mark.parametrize("kind", ["ordinary", "scaled and weighted", "rare events", "separable"])
def test_logistic_folds_on_many_rows(kind):
    X, y = simulate("binomial", 6000, 4)
    y = {"rare events": np.arange(6000) % 500 == 1, "separable": X[:, 0] > 0}.get(kind, y)
    X, weights = (X * [1, 300, 0.01, 1] + 5, 1.0 + np.arange(6000) % 3) if kind.startswith("scaled") else (X, None)
    options = {"Cs": [1e-3, 0.1, 100], "scoring": "neg_log_loss", "use_legacy_attributes": False, "refit": False}
    assert_same("LogisticRegressionCV", options | NEWTON, ["scores_", "coefs_paths_"], X, y, weights)


def test_groups_reach_the_splitter_and_any_rows_can_be_scored():
    (X, y), groups = simulate("poisson", 60, 3), np.arange(60) % 7
    folds = list(GroupKFold(3).split(X, y, groups))
    assert_allclose(
        ours.LassoCV(cv=GroupKFold(3)).fit(X, y, groups=groups).mse_path_, ours.LassoCV(cv=folds).fit(X, y).mse_path_
    )
    assert ours.GLMRegressor("poisson").fit(X, y).score(X[:5], np.zeros(5)) == 0


def test_pipelines_searches_and_selection():
    X, y = simulate("gaussian", 120, 12, signals=3)
    table = pd.DataFrame(X).add_prefix("gene")

    def results(module):
        search = GridSearchCV(make_pipeline(StandardScaler(), module.Lasso(**TIGHT)), {"lasso__alpha": [0.01, 0.1, 1]})
        chosen = SelectFromModel(module.Lasso(0.1, **TIGHT)).fit(table, y).get_feature_names_out()
        classes = OneVsRestClassifier(module.LogisticRegression(**NEWTON)).fit(X, np.digitize(y, [-1, 1])).predict(X)
        return search.fit(table, y).cv_results_["mean_test_score"].round(7).tolist(), chosen.tolist(), classes.tolist()

    assert results(ours) == results(linear_model)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss", "f1_macro"])
@pytest.mark.parametrize("is_legacy", [False, True])
def test_several_classes(scoring, is_legacy):
    X, y = simulate("gaussian", 150, 4)
    labels, weights = np.array(list("cab"))[np.digitize(y, [-0.5, 0.5])], 1 + np.arange(150) % 3
    options = {"Cs": [0.01, 0.3], "scoring": scoring, "use_legacy_attributes": is_legacy, "l1_ratios": [0], **NEWTON}
    ours, theirs = (
        module.LogisticRegressionCV(**options).fit(X, labels, weights) for module in (riata.sklearn, linear_model)
    )
    for name in "coef_", "intercept_", "C_", "scores_", "coefs_paths_":
        pair = [getattr(each, name) for each in (ours, theirs)]
        assert_allclose(*[value["b"] if isinstance(value, dict) else value for value in pair], atol=1e-5, strict=False)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    assert (ours.predict(X) == theirs.predict(X)).all()
