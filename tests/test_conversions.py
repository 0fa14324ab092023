"""Each conversion gives the other tool's coefficients."""

import dataclasses
import json
import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge

import riata
from riata import Penalty

HERE = Path(__file__).parent
DIABETES = np.loadtxt(HERE.parent / "examples/diabetes.csv", delimiter=",", skiprows=1)
X, Y, N = DIABETES[:, :-1], DIABETES[:, -1], len(DIABETES)
CENTRED = X - X.mean(axis=0)
GLMNET = json.loads((HERE / "reference/conversions.json").read_text("utf-8"))


def coef(penalty, X=X, y=Y, **options):
    return riata.fit(X, y, tol=1e-14, **penalty.options, **options).coef


def minimiser(columns, squares, lasso, ridge):
    """Of squares·‖r‖² + lasso·‖β‖₁ + ridge·‖β‖². The positive and negative parts of β make it a smooth problem."""
    p, lengths = columns.shape[1], np.linalg.norm(columns, axis=0)

    def criterion(parts):
        beta = (parts[:p] - parts[p:]) / lengths
        residuals = Y - Y.mean() - columns @ beta
        slope = 2 * ridge * beta - 2 * squares * residuals @ columns
        value = squares * residuals @ residuals + lasso * (parts[:p] + parts[p:]) @ (1 / lengths) + ridge * beta @ beta
        return value, np.append((lasso + slope) / lengths, (lasso - slope) / lengths)

    settings = {"jac": True, "bounds": [(0, None)] * 2 * p, "options": {"ftol": 0, "gtol": 1e-10}}
    parts = optimize.minimize(criterion, np.zeros(2 * p), **settings).x
    return (parts[:p] - parts[p:]) / lengths


@pytest.mark.parametrize("case", GLMNET, ids=lambda case: f"{case['family']}-{case['alpha']}")
def test_glmnet(case):
    settings = {name: value for name, value in case.items() if name != "coef"}
    family, s_y = case["family"], Y.std() if case["family"] == "gaussian" else None
    penalty = Penalty.from_glmnet(**settings, s_y=s_y)
    model = riata.fit(X, Y > 200 if family == "binomial" else Y, family=family, tol=1e-14, **penalty.options)
    assert_allclose([model.intercept, *model.coef], case["coef"], rtol=1e-6)

    back = penalty.to_glmnet(family=family, s_y=s_y)
    again = Penalty.from_glmnet(
        back["lambda"], back["alpha"], family=family, s_y=s_y, penalty_factor=back["penalty.factor"]
    )
    assert (again.l1_ratio, back["standardize"]) == (pytest.approx(penalty.l1_ratio), case["standardize"])
    assert_allclose(np.multiply(again.lam, again.penalty_factor), np.multiply(penalty.lam, penalty.penalty_factor))


def test_glmnets_lambda_makes_up_for_its_rescaled_factors():
    assert Penalty(2, penalty_factor=[0, 3, 6]).to_glmnet()["lambda"] == 6


@pytest.mark.parametrize("scaled", [False, True])
def test_scikit_learns_least_squares(scaled):
    scales, weights = X.std(axis=0) if scaled else 1, None if scaled else 1 + np.arange(N) % 3
    n = N if scaled else weights.sum()
    for penalty, other in (
        (
            Penalty.from_sklearn_elastic_net(2, 0.7, scaled=scaled),
            ElasticNet(2, l1_ratio=0.7, tol=1e-13, max_iter=10**5),
        ),
        (Penalty.from_sklearn_ridge(300, n=n, scaled=scaled), Ridge(300)),
    ):
        assert_allclose(coef(penalty, weights=weights), other.fit(X / scales, Y, weights).coef_ / scales, rtol=1e-7)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.filterwarnings("ignore:'C' was deprecated:FutureWarning")  # by scikit-learn 1.10
def test_scikit_learns_logistic_regression(l1_ratio):
    columns = CENTRED / X.std(axis=0) * np.linspace(0.5, 2, 10)
    other = LogisticRegression(C=0.05, l1_ratio=l1_ratio, solver="saga", tol=1e-11, max_iter=10**4, random_state=0)
    ours = coef(Penalty.from_sklearn_logistic(0.05, l1_ratio, n=N), columns, Y > 200, family="binomial")
    assert_allclose(ours, other.fit(columns, Y > 200).coef_[0], atol=1e-6)


@pytest.mark.parametrize(("lambda1", "lambda2"), [(200, 0.5), (200, 0), (0, 2)])
def test_zou_and_hastie(lambda1, lambda2):
    lengths = np.linalg.norm(CENTRED, axis=0)
    ours = coef(Penalty.from_zou_hastie(lambda1, lambda2, n=N))
    assert_allclose(ours * lengths, minimiser(CENTRED / lengths, 1, lambda1, lambda2), atol=1e-3)


def test_sums_of_squares():
    ridge = np.linalg.solve(CENTRED.T @ CENTRED + 900 * np.eye(10), CENTRED.T @ Y)
    assert_allclose(coef(Penalty.from_sum_of_squares(900, 0, n=N)), ridge)
    assert_allclose(coef(Penalty.from_sum_of_squares(900, 1, n=N)), minimiser(CENTRED, 0.5, 900, 0), atol=1e-4)


@pytest.mark.parametrize(
    ("tool", "settings", "data"),
    [
        ("sklearn_elastic_net", {"alpha": 0.3, "l1_ratio": 0.2}, {}),
        ("sklearn_elastic_net", {"alpha": 0.3, "l1_ratio": 1}, {"scaled": True}),
        ("sklearn_ridge", {"alpha": 7}, {"n": 50}),
        ("sklearn_logistic", {"C": 3, "l1_ratio": 0.2}, {"n": 50}),
        ("sklearn_logistic", {"C": math.inf, "l1_ratio": 0}, {"n": 50}),
        ("sum_of_squares", {"alpha": 7, "l1_ratio": 1}, {"n": 50}),
        ("zou_hastie", {"lambda1": 7, "lambda2": 0.1}, {"n": 50}),
        ("zou_hastie", {"lambda1": 0, "lambda2": 0}, {"n": 50}),
    ],
)
def test_round_trips(tool, settings, data):
    penalty = getattr(Penalty, f"from_{tool}")(**settings, **data)
    assert getattr(penalty, f"to_{tool}")(**data) == pytest.approx(settings)


def test_a_penalty_is_a_value():
    factors = np.array([1.0, 2.0])
    penalty = Penalty(np.float64(0.5), 1, penalty_factor=factors)
    factors[0] = 9
    assert {penalty} == {eval(repr(penalty)), Penalty(0.5, penalty_factor=(1, 2))}
    with pytest.raises(dataclasses.FrozenInstanceError):
        penalty.lam = 1


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda: Penalty(1, 0.5, False).to_sklearn_ridge(n=9), "Ridge has no lasso part"),
        (lambda: Penalty(1).to_sklearn_elastic_net(), "pass scaled=True"),
        (lambda: Penalty(1, 1, False).to_sklearn_logistic(n=9, scaled=True), "columns as they are"),
        (lambda: Penalty(1, 1, False).to_zou_hastie(n=9), "standardises the columns"),
        (lambda: Penalty(1, 1, False, [1, 2]).to_sum_of_squares(n=9), "nothing like penalty_factor"),
        (lambda: Penalty(1, 0.5).to_glmnet(), "s_y=numpy.std"),
        (lambda: Penalty.from_glmnet(1, 0.5), "s_y=numpy.std"),
        (lambda: Penalty.from_glmnet(1, 0.5, s_y=0), "s_y must be"),
        (lambda: Penalty.from_glmnet(1, family="binomial", s_y=2), "s_y is for the gaussian"),
        (lambda: Penalty.from_glmnet(1, family="normal"), "family must be"),
        (lambda: Penalty.from_glmnet(1, 2), "alpha must be"),
        (lambda: Penalty.from_glmnet(1, penalty_factor=[0, 0]), "to be positive"),
        (lambda: Penalty.from_glmnet(1, penalty_factor=[1, np.nan]), "each penalty_factor"),
        (lambda: Penalty.from_glmnet(1, penalty_factor={"age": 0}), "a number for each column"),
        (lambda: Penalty.from_sklearn_ridge(1, n=0), "n must be"),
        (lambda: Penalty.from_sklearn_logistic(0, n=9), "C must be"),
        (lambda: Penalty.from_zou_hastie(-1, 1, n=9), "lambda1 must be"),
        (lambda: Penalty("1"), "lam must be"),
    ],
)
def test_refusals(convert, message):
    with pytest.raises(riata.InputError, match=message):
        convert()
