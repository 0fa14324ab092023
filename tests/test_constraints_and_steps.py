"""The constrained form, and forward selection."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import FAMILIES, Objective, mean, simulate, variance
from scipy import optimize, sparse

import riata


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("l1_ratio", [1, 0.4, 0])
@pytest.mark.parametrize("shape", [(80, 6), (30, 90)])
def test_the_budget_is_met_by_an_optimum(family, l1_ratio, shape):
    (X, y), budget = simulate(family, *shape), 0.3 if l1_ratio else 0.02
    model = riata.fit(X * 3, y, family=family, l1_ratio=l1_ratio, budget=budget)
    effects = model.coef * 3 * X.std(axis=0)
    assert l1_ratio * np.abs(effects).sum() + (1 - l1_ratio) * effects @ effects / 2 == pytest.approx(budget, rel=1e-6)
    assert Objective(X * 3, y, family, l1_ratio).kkt(model) < 1e-6


def test_the_budget_against_a_constrained_optimiser():
    X, y = simulate("gaussian", 50, 5)
    found = optimize.minimize(
        lambda b: (y - X @ (b[:5] - b[5:])).var(),
        np.zeros(10),
        bounds=[(0, None)] * 10,
        constraints={"type": "ineq", "fun": lambda b: 0.9 - b.sum()},
        tol=1e-14,
    )
    assert_allclose(riata.fit(X, y, budget=0.9, standardize=False).coef, found.x[:5] - found.x[5:], atol=1e-6)


def test_the_ends_of_the_budget():
    X, y = simulate("gaussian", 30, 5)
    assert riata.fit(X, y, budget=0).df == 0
    assert_allclose(riata.fit(X, y, budget=1e3).coef, riata.fit(X, y, lam=0).coef)
    with pytest.raises(riata.InputError, match="never used up"):
        riata.fit(*simulate("gaussian", 10, 30), budget=1e3)
    with pytest.raises(riata.InputError, match="must be above"):
        riata.fit(X, y, budget=0.01, lower=0.5)
    with pytest.raises(riata.InputError, match="only one"):
        riata.fit(X, y, budget=1, lam=1)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("most", [0, 1, 4, 9])
def test_at_most_so_many_columns_up_to_the_next_entry(family, most):
    X, y = simulate(family, 60, 100)
    model = riata.fit(X, y, family=family, max_columns=most)
    assert model.df == most
    assert riata.fit(X, y, family=family, lam=model.lam * (1 - 1e-4), tol=1e-14).df == most + 1
    assert riata.fit(X, y, family=family, max_columns=most, relax=True).df == most


def test_the_ends_of_max_columns():
    X, y = simulate("gaussian", 30, 5)
    assert riata.fit(X, y, max_columns=5).lam == 0
    with pytest.raises(riata.InputError, match="always in"):
        riata.fit(X, y, max_columns=1, penalty_factor={0: 0, 1: 0})
    with pytest.raises(riata.InputError, match="lasso part"):
        riata.fit(X, y, max_columns=2, l1_ratio=0)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("shape", "storage"), [((120, 9), np.asarray), ((90, 110), np.asarray), ((120, 9), sparse.csr_array)]
)
@pytest.mark.parametrize("is_plain", [True, False])
def test_each_step_adds_the_column_with_the_largest_score(family, shape, storage, is_plain):
    X, y = simulate(family, *shape, correlation=0.6)
    w, chosen = np.ones(len(y)) if is_plain else np.resize([1.0, 2, 0, 1], len(y)), [] if is_plain else [8]
    options = {"family": family, "weights": w, "fit_intercept": is_plain}
    factors = None if is_plain else {8: 0, 0: np.inf}
    result = riata.fit_stepwise(storage(X), y, criterion="aic", max_columns=5, penalty_factor=factors, **options)
    assert len(result) == 6 - len(chosen)
    for steps in range(len(result) - 1):
        model = result[steps]
        if chosen:
            assert_allclose(model.coef[chosen], riata.fit_glm(X[:, chosen], y, **options).coef, rtol=1e-5)
        mu, held = (
            mean(family, model.intercept + X @ model.coef),
            np.column_stack([np.ones(len(y)), X[:, chosen]])[:, not is_plain :],
        )
        roots = np.sqrt(w * variance(family, mu))[:, None]
        left = X * roots - held * roots @ np.linalg.lstsq(held * roots, X * roots)[0]
        scores = (w * (y - mu) @ X) ** 2 / np.maximum((left**2).sum(axis=0), 1e-6)
        scores[0] *= is_plain
        chosen.append(int(scores.argmax()))
        assert result.order[steps] == f"x{chosen[-1]}"


def test_cross_validation_selects_anew_in_each_fold():
    rng, folds = np.random.default_rng(0), np.arange(60) % 3
    X, y = rng.standard_normal((60, 300)), rng.standard_normal(60)
    result, errors = riata.fit_stepwise(X, y, folds=folds, max_columns=4), np.zeros(5)
    for k in range(3):
        steps = riata.fit_stepwise(X[folds != k], y[folds != k], criterion="aic", max_columns=4)
        errors += [np.mean((y - steps[i].predict(X))[folds == k] ** 2) / 3 for i in range(5)]
    assert_allclose(result.values, errors)
    assert result.one_se.df == 0


@pytest.mark.parametrize("criterion", ["cv", "ebic", "bic"])
def test_long_and_wide_searches(criterion):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 450))
    model = riata.fit_stepwise(X, X[:, :45].sum(axis=1) + rng.standard_normal(400), criterion=criterion).best
    assert model.coef[:45].all()
    assert model.df < 60


def test_steps_end_at_twins_a_perfect_fit_or_separation():
    X, y = simulate("gaussian", 40, 3)
    assert len(riata.fit_stepwise(X[:, [0, 1, 0, 1]], y)) == 3
    assert riata.fit_stepwise(X, X[:, 1] * 2).best.selected == {"x1": pytest.approx(2)}
    result = riata.fit_stepwise(*simulate("binomial", 40, 200), family="binomial")
    assert len(result) < 10
    assert result[-1].converged
