"""Leave-one-out, measures, repeated and time-ordered folds, and out-of-fold predictions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracle import simulate
from scipy import sparse
from sklearn import metrics

import riata


def left_out_by_refitting(X, y, lambdas, weights, offset=None, **options):
    """With the penalty as it is on all rows: the same scales, and the same λ times the total weight."""
    Z, found = X / np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal()), []
    for i in range(len(y)):
        rest = weights * (np.arange(len(y)) != i)
        grid = lambdas * weights.sum() / rest.sum()
        path = riata.fit_path(Z, y, weights=rest, lambdas=grid, standardize=False, offset=offset, tol=1e-12, **options)
        found.append(path.predict(Z[[i]], offset=None if offset is None else offset[[i]])[0])
    return np.array(found)


@pytest.mark.parametrize("shape", [(30, 6), (20, 50)])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False}, {"penalty_factor": {0: 0, 1: np.inf, 2: 3}}, {"offset": True}]
)
def test_ridge_leave_one_out_is_exact(shape, storage, options):
    (X, y), weights = simulate("gaussian", *shape), np.resize([1, 2, 0, 0.5, 1], shape[0])
    options = {"offset": np.sin(np.arange(len(y)))} if "offset" in options else options
    cv = riata.fit_cv(
        storage(X + 2), y + 9, l1_ratio=0, lambdas=10, folds="loo", weights=weights, predictions=True, **options
    )
    expected = left_out_by_refitting(X + 2, y + 9, cv.lambdas, weights, l1_ratio=0, **options)
    assert_allclose(cv.predictions[weights > 0], expected[weights > 0], rtol=1e-7)
    errors = (y[:, None] + 9 - expected) ** 2
    assert_allclose(cv.mean, np.average(errors, 0, weights), rtol=1e-6)
    assert_allclose(
        cv.se, np.sqrt(np.average((errors - cv.mean) ** 2, 0, weights) / (np.count_nonzero(weights) - 1)), rtol=1e-5
    )
    assert "approximate" not in cv.summary()


@pytest.mark.parametrize(
    ("family", "link"),
    [("gaussian", None), ("binomial", None), ("poisson", None), ("binomial", "probit"), ("gamma", None)],
)
@pytest.mark.parametrize(("shape", "l1_ratio"), [((150, 10), 1), ((150, 10), 0), ((70, 100), 0), ((100, 130), 0.4)])
def test_approximate_leave_one_out_is_near_refitting(family, link, shape, l1_ratio):
    X, y = simulate("poisson" if family == "gamma" else family, *shape, seed=1)
    y, options = y + (family == "gamma"), {"family": family, "link": link, "l1_ratio": l1_ratio}
    lambdas = np.array([2, 0.7] if shape == (70, 100) else [0.15, 0.08] if shape[1] > 10 else [0.05, 0.01])
    cv = riata.fit_cv(X, y, lambdas=lambdas, folds="loo", predictions=True, **options)
    expected, fitted = left_out_by_refitting(X, y, lambdas, np.ones(len(y)), **options), cv.path.predict(X)
    assert (np.abs(cv.predictions - expected).mean(axis=0) < 0.2 * np.abs(fitted - expected).mean(axis=0)).all()


@pytest.mark.parametrize("l1_ratio", [1, 0.9])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_column_that_one_row_has_goes_with_that_row(l1_ratio, storage):
    X, y = simulate("gaussian", 60, 4)
    X, y = np.column_stack([X, np.eye(60)[:, [3, 9, 9]] * [1, 2, -1]]), y + 5 * (np.arange(60) == 3)
    cv = riata.fit_cv(storage(X), y, folds="loo", l1_ratio=l1_ratio, lambdas=[0.1, 0.01])
    expected = left_out_by_refitting(X, y, cv.lambdas, np.ones(60), l1_ratio=l1_ratio)
    assert_allclose(cv.mean, ((y[:, None] - expected) ** 2).mean(axis=0), rtol=0.02)


@pytest.mark.parametrize(
    ("family", "measure", "metric"),
    [
        ("gaussian", "mae", metrics.mean_absolute_error),
        ("poisson", "mse", metrics.mean_squared_error),
        ("poisson", "deviance", metrics.mean_poisson_deviance),
        ("binomial", "auc", metrics.roc_auc_score),
        ("binomial", "misclassification", lambda y, p, **weights: metrics.zero_one_loss(y, p > 0.5, **weights)),
    ],
)
def test_measures_against_scikit_learns(family, measure, metric):
    (X, y), folds, weights = simulate(family, 90, 5), np.arange(90) % 3, 1.0 + np.arange(90) % 4
    options = {
        "family": family,
        "weights": weights,
        "offset": X[:, 0] / 3,
        "folds": folds,
        "lambdas": [5, 0.1, 0.01],
        "tol": 1e-12,
    }
    named, called = (riata.fit_cv(X, y, measure=m, predictions=True, **options) for m in (measure, metric))
    for k in range(3):
        rows = folds == k
        path = riata.fit_path(
            X[~rows],
            y[~rows],
            family=family,
            weights=weights[~rows],
            offset=X[~rows, 0] / 3,
            lambdas=named.lambdas,
            tol=1e-12,
        )
        predicted = path.predict(X[rows], offset=X[rows, 0] / 3)
        assert_allclose(named.predictions[rows], predicted, rtol=1e-5)
        assert_allclose(
            named.curve.fold_errors[k],
            [metric(y[rows], p, sample_weight=weights[rows]) for p in predicted.T],
            rtol=1e-5,
        )
    assert_allclose(called.mean, named.mean)
    assert called.lambda_min == named.lambda_min < 5


def test_a_score_is_maximised():
    X, y = simulate("gaussian", 80, 5)
    cv = riata.fit_cv(X, y, measure=metrics.r2_score)
    assert cv.mean[cv.curve.index_min] == cv.mean.max()
    assert cv.lambda_1se > cv.lambda_min


@pytest.mark.parametrize("measure", ["mse", "mae", "misclassification", "auc"])
def test_counts_score_as_their_rows(measure):
    X, counts = simulate("gaussian", 30, 3)[0], np.random.default_rng(0).integers(1, 5, (30, 2))
    rows, options = (
        np.tile(np.arange(30), 2).repeat(counts.T.ravel()),
        {"family": "binomial", "measure": measure, "lambdas": [0.02], "tol": 1e-12},
    )
    single = riata.fit_cv(X[rows], np.repeat([1, 0], counts.sum(axis=0)), folds=rows % 3, **options)
    assert_allclose(riata.fit_cv(X, counts, folds=np.arange(30) % 3, **options).mean, single.mean, rtol=1e-6)


@pytest.mark.parametrize("shape", [(60, 5), (30, 80)])
def test_repeats_average_and_do_not_shrink_the_standard_error(shape):
    X, y = simulate("gaussian", *shape)
    once, often = (riata.fit_cv(X, y, folds=5, repeats=r, lambdas=[0.3, 0.1], predictions=True) for r in (1, 8))
    errors = often.curve.fold_errors
    assert_allclose(errors[:5], once.curve.fold_errors)
    assert_allclose([often.mean, often.se], [errors.mean(axis=0), errors.std(axis=0) / 2])
    assert_allclose(riata.fit_cv(X, y, folds=5, repeats=8, lambdas=[0.3, 0.1]).mean, often.mean)
    assert len(np.unique(errors[:, 0])) == 40
    assert np.corrcoef(once.predictions[:, 1], often.predictions[:, 1])[0, 1] > 0.8


DAYS = np.random.default_rng(0).permutation(np.arange(60) // 3)
DATES = np.datetime64("2020-09-25") + DAYS


@pytest.mark.parametrize("time", [DAYS, DAYS.astype(str), DATES, DATES.astype(str)], ids=lambda time: time.dtype.kind)
@pytest.mark.parametrize("library", [pd, pl])
def test_time_ordered_folds_train_on_the_past(time, library):
    X, y = simulate("gaussian", 60, 2)
    pairs = [(np.flatnonzero(5 * k > DAYS), np.flatnonzero(k == DAYS // 5)) for k in (1, 2, 3)]
    table = library.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y, "when": time})
    cv = riata.fit_cv(table, "y", folds=3, time="when", predictions=True)
    assert_allclose(cv.mean, riata.fit_cv(X, y, folds=pairs, lambdas=cv.lambdas).mean)
    assert_allclose(cv.mean, riata.fit_cv(X, y, folds=3, time=time, lambdas=cv.lambdas).mean)
    assert (np.isnan(cv.predictions[:, 0]) == (DAYS < 5)).all()


def test_predictions_keep_the_places_of_dropped_rows(patients):
    patients.loc[[0, 7], "bmi"] = np.nan
    cv = riata.fit_cv(patients, "y", missing="drop", predictions=True)
    assert np.flatnonzero(np.isnan(cv.predictions).any(axis=1)).tolist() == [0, 7]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "auc"}, "not for the gaussian family"),
        ({"measure": "rmse"}, "one of"),
        ({"measure": lambda y: 0}, "one number"),
        ({"measure": "auc", "family": "binomial", "folds": 20}, "one class only"),
        ({"folds": "loo", "relax": True}, "relax does not go"),
        ({"folds": "loo", "fold_groups": np.arange(20)}, "fold_groups does not go"),
        ({"folds": np.arange(20) % 2, "repeats": 2}, "must be a count"),
        ({"time": np.arange(20), "repeats": 2}, "cannot be repeated"),
        ({"time": np.arange(20) % 3}, "11 different times"),
        ({"time": [f"{day}/1/2020" for day in range(1, 21)]}, "dates like"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(riata.InputError, match=message):
        riata.fit_cv(*simulate("binomial", 20, 3), **options)
