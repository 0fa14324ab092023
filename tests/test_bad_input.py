"""Bad input gets an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from oracle import simulate
from scipy import sparse

import riata

X, y = simulate("poisson", 30, 4)


def spoilt(array, position, value):
    array = np.array(array, type(value) if isinstance(value, float) else object)
    array[position] = value
    return array


CASES = [
    ({"y": spoilt(y, 3, np.nan)}, "y has NaN in row 3"),
    ({"weights": spoilt(y, 4, np.inf)}, "weights has infinity in row 4"),
    ({"offset": spoilt(y, 5, np.nan)}, "offset has NaN in row 5"),
    ({"weights": spoilt(y, 6, -1.0)}, "weights cannot be negative.*row 6"),
    ({"weights": 0 * y}, "all weights are zero"),
    ({"y": y[:-1]}, "y has 29 rows, but X has 30"),
    ({"offset": y[:5]}, "offset has 5 rows, but X has 30"),
    ({"X": X[:0], "y": y[:0]}, "no rows"),
    ({"X": X[:, :0]}, "no columns"),
    ({"X": X[:, 0]}, "reshape"),
    ({"X": X * 1j}, "real numbers, not complex"),
    ({"X": sparse.csr_array(X * 1j)}, "real numbers, not complex"),
    ({"X": spoilt(X, (2, 1), "high")}, "'high' in row 2, column 1"),
    ({"X": spoilt(X, (2, 1), None)}, "NaN in column 1.*row 2"),
    ({"X": np.ma.masked_greater(X, 1)}, "masked"),
    ({"X": [[1, 2], [3]]}, "rectangular"),
    ({"X": X * 1e200}, "limit"),
    ({"X": X * 1e-200}, "limit"),
    ({"X": pd.DataFrame(X).assign(day=pd.Timestamp(0))}, "drop="),
    ({"X": sparse.coo_array((30, 10**9))}, "limit"),
    ({"y": np.where(y > 1, "a", "b")}, 'family="binomial"'),
    ({"y": X, "family": "poisson"}, "one value per row"),
    ({"y": 0 * y, "family": "poisson"}, "all counts in y are zero"),
    ({"y": spoilt(y, 7, -2.0), "family": "poisson"}, "negative.*row 7"),
    ({"y": 0 * y, "family": "binomial"}, "one class only"),
    ({"y": y > 1, "weights": y > 1, "family": "binomial"}, "one class only"),
    ({"y": np.arange(30) % 3, "family": "binomial"}, "3 labels"),
    ({"y": spoilt(["a"] * 30, 8, None), "family": "binomial"}, "missing value in row 8"),
    ({"y": np.column_stack([y, -y]), "family": "binomial"}, "column 1 of y cannot be negative"),
    ({"family": "normal"}, "family must be one of"),
    ({"y": np.ones(len(X)), "link": "sqrt", "fit_intercept": False}, "needs an intercept"),
    ({"exposure": y + 1}, "log link"),
    ({"exposure": 0 * y, "family": "poisson"}, "exposure is 0 in row"),
    ({"standardize_response": True, "family": "poisson"}, "gaussian"),
    ({"alpha": 0.5}, "lam.*l1_ratio"),
    ({"standardise": True}, "is it 'standardize'"),
    ({"standardize": "no"}, "True or False"),
    ({"l1_ratio": 1.5}, "l1_ratio must be a number from 0 to 1"),
    ({"l1_ratio": 1e-320}, "positive l1_ratio"),
    ({"tol": 10**400}, "tol must be a number"),
    ({"l1_ratio": []}, "empty"),
    ({"lambdas": [0.1, -1]}, "lambdas cannot be negative"),
    ({"lambdas": []}, "lambdas must have"),
    ({"lambdas": 0.1}, "count or a sequence"),
    ({"lambdas": 10**9}, "100,000"),
    ({"penalty_factor": [1, 2]}, "one per column"),
    ({"penalty_factor": {"x9": 0}}, "'x9'"),
    ({"penalty_factor": [1, -1, 1, 1]}, "negative for column 'x1'"),
    ({"lower": np.nan}, "lower is NaN"),
    ({"lower": 1, "upper": {2: 0}}, "no value for column 'x2'"),
    ({"lower": 1, "penalty_factor": np.inf}, "outside the bounds"),
    ({"feature_names": list("abca")}, "repeats 'a'"),
    ({"tol": 0}, "tol must be"),
    ({"n_jobs": 0}, "n_jobs"),
    ({"seed": -1}, "seed"),
    ({"folds": 1}, "at least 2"),
    ({"folds": 31}, "at least 31 rows"),
    ({"folds": np.zeros(30)}, "no training rows"),
    ({"folds": [0, 1]}, "folds has 2 rows"),
    ({"folds": [([0, 1, 2], [2, 3])]}, "row 2, which it also holds out"),
    ({"folds": [([0, 1, 2], [99])]}, "row numbers"),
    ({"fold_groups": np.arange(30) % 3}, "at least 10 groups"),
    ({"fold_groups": np.arange(30) % 3, "folds": np.arange(30) % 2}, "splits a group"),
]


@pytest.mark.parametrize(("arguments", "message"), CASES, ids=[message for _, message in CASES])
def test_the_error_names_the_cause(arguments, message):
    with pytest.raises(riata.InputError, match=message):
        riata.fit_cv(**{"X": X, "y": y, **arguments})


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(("family", "p"), [("gaussian", 4), ("gaussian", 100), ("poisson", 4)])
@pytest.mark.parametrize("weight", [1, 0])
def test_the_first_bad_entry_of_X_is_named(value, storage, family, p, weight):
    clean, y = simulate(family, 30, p)
    bad, weights = storage(spoilt(clean, ([7, 20], [2, 0]), value)), spoilt(np.ones(30), [7, 20], 1.0 * weight)
    model = riata.fit(clean, y, lam=10)
    for verb in riata.fit_path, riata.fit_cv, lambda X, *_, **__: model.predict(X):
        with pytest.raises(riata.InputError, match=r"X has (NaN|infinity) in column 2 \('x2'\), row 7"):
            verb(bad, y, family=family, weights=weights)


def test_fit_needs_one_lambda_and_one_mix():
    with pytest.raises(riata.InputError, match="fit_cv chooses"):
        riata.fit(X, y)
    with pytest.raises(riata.InputError, match="fit_cv searches"):
        riata.fit(X, y, lam=1, l1_ratio=[0, 1])


def test_too_many_unpenalised_columns_are_refused():
    with pytest.raises(riata.InputError, match="no penalty"):
        riata.fit(*simulate("gaussian", 20, 7000), lam=0)
