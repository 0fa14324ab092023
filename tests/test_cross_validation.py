"""Cross-validation against loops over single fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import FAMILIES, half_deviance, simulate
from scipy import sparse
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, ShuffleSplit, StratifiedKFold, TimeSeriesSplit

import riata
from riata import families
from riata.selection import Plan, make_folds
from riata.solve import Solver


def by_hand(X, y, splits, weights, family="gaussian", **options):
    errors, shares = [], []
    for train, test in splits:
        path = riata.fit_path(X[train], y[train], weights=weights[train], family=family, tol=1e-12, **options)
        deviances = 2 * half_deviance(family, y[test, None], path.predict(X[test], kind="link"))
        errors.append(np.average(deviances, axis=0, weights=weights[test]))
        shares.append(weights[test].sum())
    mean = np.average(errors, axis=0, weights=shares)
    return mean, np.sqrt(np.average((errors - mean) ** 2, axis=0, weights=shares) / (len(shares) - 1))


def splits_of(labels):
    return [((labels != k).nonzero()[0], (labels == k).nonzero()[0]) for k in np.unique(labels)]


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(150, 10), (60, 200)])
@pytest.mark.parametrize("l1_ratio", [1, 0.3, 0])
@pytest.mark.parametrize("family", FAMILIES)
def test_curve_and_choices(family, l1_ratio, shape, storage):
    X, y = simulate(family, *shape, density=0.6)
    labels, weights = np.resize(["a", "b", "c", "a"], len(y)), np.linspace(0.5, 2, len(y))
    options = {"family": family, "l1_ratio": l1_ratio, "lambdas": np.geomspace(2, 0.01, 20)}
    cv = riata.fit_cv(storage(X), y, folds=labels, weights=weights, **options)
    mean, se = by_hand(X, y, splits_of(labels), weights, **options)
    assert_allclose([cv.mean, cv.se], [mean, se], atol=(1e-9 if family == "gaussian" else 1e-3) * mean.max())
    best = cv.mean.argmin()
    assert cv.lambda_min == cv.best.lam == cv.lambdas[best]
    assert cv.lambda_1se == cv.one_se.lam == cv.lambdas[cv.mean <= cv.mean[best] + cv.se[best]].max()
    assert_allclose(
        cv.path.coefs.toarray(), riata.fit_path(X, y, weights=weights, **options).coefs.toarray(), atol=1e-2
    )


@pytest.mark.parametrize("splitter", [KFold(4), LeaveOneOut(), TimeSeriesSplit(3), ShuffleSplit(3, random_state=0)])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False, "l1_ratio": 0.5, "standardize_response": True}])
def test_splitters_and_pairs(splitter, options):
    X, y = simulate("gaussian", 120, 5)
    options = {"lambdas": [0.3, 0.01, 0.1], **options}
    expected = by_hand(X, y, splitter.split(X), np.ones(120), **options)
    for folds in splitter, list(splitter.split(X)), splitter.split(X):
        cv = riata.fit_cv(X, y, folds=folds, **options)
        assert_allclose([cv.mean, cv.se], expected)


def test_splitters_get_classes_and_groups():
    X, y = simulate("binomial", 80, 5)
    options = {"family": "binomial", "lambdas": [0.1, 0.01]}
    for splitter, groups in (StratifiedKFold(3), None), (GroupKFold(3), np.arange(80) // 7):
        cv = riata.fit_cv(X, y, folds=splitter, fold_groups=groups, **options)
        assert_allclose(cv.mean, by_hand(X, y, splitter.split(X, y, groups), np.ones(80), **options)[0], rtol=1e-3)


def dealt(y, count, groups=None, seed=0):
    loss = families.Loss(families.Binomial(), y, 0 * y, np.full(len(y), 1 / len(y)), None)
    return [fold.test for fold in make_folds(Plan(count, groups, seed=seed), loss)]


def test_folds_are_shuffled_stratified_and_seeded():
    y = np.repeat([0.0, 1.0], [80, 20])
    folds = dealt(y, 10)
    assert [(len(rows), y[rows].sum()) for rows in folds] == [(10, 2)] * 10
    assert_array_equal(np.sort(np.concatenate(folds)), np.arange(100))
    assert_array_equal(folds, dealt(y, 10))
    assert not np.array_equal(folds, dealt(y, 10, seed=1))


def test_groups_stay_together_and_their_classes_are_spread():
    groups = np.arange(120) // 4
    folds = dealt(1.0 * (groups < 5), 5, groups)
    assert [(len(rows), len(set(groups[rows])), np.sum(groups[rows] < 5)) for rows in folds] == [(24, 6, 4)] * 5


def test_a_class_with_two_rows_is_scored_and_one_row_is_refused():
    X, _ = simulate("binomial", 50, 4)
    assert np.isfinite(riata.fit_cv(X, np.arange(50) < 2, family="binomial").mean).all()
    with pytest.raises(riata.InputError, match=r"one class only.*when fold \d is held out"):
        riata.fit_cv(X, np.arange(50) < 1, family="binomial")


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(100, 6), (40, 150)])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_held_out_outlier_leaves_its_folds_model_alone(family, shape, storage, monkeypatch):
    X, y = simulate(family, *shape)
    labels, lambdas, seen = np.arange(len(y)) % 3, [0.2, 0.05], []
    expected = riata.fit_path(X[labels != 0], y[labels != 0], family=family, lambdas=lambdas, tol=1e-12)
    X[0], y[0], solve = 1e12, 1e12 if family == "gaussian" else y[0], Solver.solve

    def recording(solver, lambdas):
        for batch in solve(solver, lambdas):
            if solver.problem.sample.loss.weights[0] == 0:
                seen.append(np.zeros((len(batch.lambdas), shape[1])))
                seen[-1][:, batch.columns] = solver.problem.in_user_units(batch)[2]
            yield batch

    monkeypatch.setattr(Solver, "solve", recording)
    riata.fit_cv(storage(X), y, family=family, folds=labels, lambdas=lambdas, tol=1e-12)
    assert_allclose(np.vstack(seen), expected.coefs.toarray(), atol=1e-6)


@pytest.mark.parametrize("shape", [(60, 4), (30, 100)])
def test_a_column_or_response_that_is_constant_in_one_fold(shape):
    X, y = simulate("gaussian", *shape)
    labels, lambdas = np.arange(len(y)) % 3, [0.3, 0.05]
    X[labels != 0, 0], y[labels != 1] = 0.3, 0.7
    expected = by_hand(X, y, splits_of(labels), np.ones(len(y)), lambdas=lambdas)[0]
    assert_allclose(riata.fit_cv(X, y, folds=labels, lambdas=lambdas).mean, expected)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_mixes_are_compared_on_the_same_folds(family):
    X, y = simulate(family, 80, 100, correlation=0.8, signals=60)
    search = riata.fit_cv(X, y, family=family, l1_ratio=[0, 0.5, 1])
    alone = [riata.fit_cv(X, y, family=family, l1_ratio=ratio) for ratio in (0, 0.5, 1)]
    for curve, single in zip(search.curves, alone, strict=True):
        assert_array_equal(curve.mean, single.mean)
    winner = min(alone, key=lambda cv: cv.mean.min())
    assert search.l1_ratio == search.path.l1_ratio == winner.l1_ratio
    assert_allclose(search.best.coef, winner.best.coef, atol=1e-3)


def test_an_automatic_grid_is_extended_while_that_helps():
    X, noise = simulate("gaussian", 80, 200, signals=0)
    y = X[:, :3].sum(1) + 1e-3 * noise
    first, cv = riata.fit_path(X, y).lambdas, riata.fit_cv(X, y)
    assert cv.lambda_min < first[-1] / 10
    assert not cv.at_grid_end
    assert_array_equal(cv.lambdas, cv.path.lambdas)
    assert_allclose(cv.mean, riata.fit_cv(X, y, lambdas=cv.lambdas).mean, rtol=1e-6)
    fixed = riata.fit_cv(X, y, lambdas=first)
    assert fixed.at_grid_end
    assert "end of the grid" in repr(fixed)


def test_a_failure_in_folds_warns_once_and_is_not_chosen(monkeypatch):
    X, y = simulate("gaussian", 100, 10)
    sound, solve = riata.fit_cv(X, y), Solver.solve

    def failing(solver, lambdas):
        for batch in solve(solver, lambdas):
            yield batch._replace(converged=(batch.lambdas != sound.lambda_min) | solver.problem.is_reported)

    monkeypatch.setattr(Solver, "solve", failing)
    with pytest.warns(riata.ConvergenceWarning) as caught:
        cv = riata.fit_cv(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert cv.lambda_min != sound.lambda_min
    assert "NOT CONVERGED" in repr(cv)
