"""Prediction, printing and immutability."""

import copy
import dataclasses
import inspect
import pickle
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import FAMILIES, mean, simulate
from scipy import sparse

import riata


@pytest.fixture(scope="module")
def cv():
    return riata.fit_cv(*simulate("binomial", 100, 40), family="binomial", l1_ratio=[0, 0.5])


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix, sparse.coo_array, np.ndarray.tolist])
@pytest.mark.parametrize("family", FAMILIES)
def test_predict(family, storage):
    X, y = simulate(family, 60, 30, density=0.5)
    offset = np.linspace(-1, 1, 60)
    path = riata.fit_path(X, y, family=family, offset=offset, lambdas=[10, 0.15, 0.01])
    eta = X @ path.coefs.toarray().T + path.intercepts + offset[:, None]
    assert_allclose(path.predict(storage(X), offset=offset, kind="link"), eta)
    for i, model in enumerate(path):
        assert_allclose(model.predict(storage(X), offset=offset), mean(family, eta[:, i]))
        assert_allclose(model.predict(storage(X[:1]), offset=offset[:1], kind="link"), eta[:1, i])
    assert path[0].predict(X[:0], offset=offset[:0]).shape == (0,)


def test_predict_refuses_what_it_cannot_answer():
    X, y = simulate("gaussian", 30, 4)
    model = riata.fit(X, y, lam=0.1)
    for arguments, message in [
        ({"X": X[:, :3]}, "3 columns, but the fit had 4"),
        ({"X": X, "kind": "class"}, "no classes"),
        ({"X": X, "kind": "proba"}, "kind must be"),
        ({"X": X, "exposure": y}, "had no exposure"),
    ]:
        with pytest.raises(riata.InputError, match=message):
            model.predict(**arguments)


def test_a_lambda_off_the_grid_is_refused(cv):
    assert_array_equal(cv.path.at(cv.lambda_min).coef, cv.best.coef)
    with pytest.raises(riata.InputError, match="not on the grid"):
        cv.path.at(cv.lambda_min * 1.01)
    with pytest.raises(IndexError):
        cv.path[len(cv.path)]


def test_results_are_immutable_also_after_pickling(cv):
    for result in cv, pickle.loads(pickle.dumps(cv)):
        assert repr(result) == repr(cv)
        for array in result.mean, result.path.lambdas, result.path.coefs.data, result.best.coef:
            assert not array.flags.writeable
        with pytest.raises(dataclasses.FrozenInstanceError):
            result.best.lam = 1


def test_printing_is_brief_and_a_summary_is_whole(cv):
    assert f"{cv.lambda_1se:.4g}" in repr(cv)
    assert all(len(repr(result).splitlines()) < 40 for result in (cv, cv.path, cv.path[-1]))
    assert all(f"{name} " in cv.path[-1].summary() for name in cv.path[-1].selected)
    assert len(cv.path.summary().splitlines()) == len(cv.path) + 4


def test_selected_columns_are_ranked_whatever_their_units():
    X, noise = simulate("gaussian", 100, 3, signals=0)
    model = riata.fit(
        X * [1, 1, 1e6], X @ [1, 0, 3] + noise / 100, lam=0.1, feature_names=["age", "dose", "\x1b[2Jcost"]
    )
    assert list(model.selected) == ["\x1b[2Jcost", "age"]
    assert "\x1b" not in repr(model)


def test_help_lists_the_shared_options():
    for verb in riata.fit, riata.fit_path, riata.fit_cv:
        for name in inspect.signature(verb).parameters:
            assert name in verb.__doc__
        assert inspect.signature(verb).parameters["standardize"].default is True


def as_polars(X):
    return pl.DataFrame({f"x{j}": column.copy() for j, column in enumerate(X.T)})


STORAGES = [np.asarray, np.asfortranarray, np.float32, sparse.csr_array, sparse.coo_array, pd.DataFrame, as_polars]


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("n_rows", [1, 20_001])
def test_predict_finds_a_gap_in_any_column(storage, n_rows):
    X, y = simulate("gaussian", 60, 12)
    new = np.random.default_rng(0).integers(-3, 4, (n_rows, 12)).astype(float)
    sparsest = riata.fit(X, y, max_columns=1)
    path = riata.fit_path(X, y, lambdas=sparsest.lam * np.linspace(2, 1, 30))
    unused = np.flatnonzero(sparsest.coef == 0)[-1]
    for fit in sparsest, path, riata.fit_glm(X, y):
        coefs, intercepts = (fit.coefs.T, fit.intercepts) if fit is path else (fit.coef, fit.intercept)
        assert_allclose(fit.predict(storage(new)), new @ coefs + intercepts, atol=1e-12)
        for bad in np.nan, np.inf:
            spoilt = new.copy()
            spoilt[-1, unused] = bad
            with pytest.raises(riata.InputError, match=f"{unused}.*row {n_rows - 1}"):
                fit.predict(storage(spoilt))


def test_predict_refuses_a_huge_value_that_would_count():
    X, y = simulate("gaussian", 30, 4)
    with pytest.raises(riata.InputError, match="limit"):
        riata.fit_glm(X, y).predict(X * 1e101)


@pytest.mark.parametrize(
    "verb",
    [partial(riata.fit, lam=0.01), riata.fit_path, riata.fit_cv, riata.fit_glm, riata.fit_stepwise, riata.validate],
)
def test_every_fit_is_used_in_the_same_way(verb):
    X, y = simulate("binomial", 200, 3)
    result = verb(X, np.where(y, "yes", "no"), family="binomial", feature_names=list("abc"))
    assert (result.family, result.feature_names, result.classes.tolist()) == ("binomial", tuple("abc"), ["no", "yes"])
    assert set(result.predict(X, kind="class").ravel()) <= {"no", "yes"}
    assert len(result.to_frame()) == len(result.to_frame("polars")) == len(result.table()) >= len(result.table(1))
    assert len(result.summary(0)) < len(result.summary())
    for method in result.summary, result.table:
        with pytest.raises(riata.InputError, match="rows must be a whole number"):
            method(-1)
    assert copy.copy(result) is copy.deepcopy(result) is result
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_tables_of_a_path_and_of_its_cross_validation(cv):
    assert_array_equal(cv.path.to_frame()["selected"], cv.path.df)
    assert_array_equal(cv.table()["mean"], cv.mean)
    assert set(cv.table(0)["lambda"]) == {cv.lambda_min, cv.lambda_1se}
    assert cv.converged.all()
