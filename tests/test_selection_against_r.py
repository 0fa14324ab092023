"""Relaxed fits, measures and forward selection, against glmnet's and R's numbers."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import FAMILIES, mean

import riata

CASES = json.loads((Path(__file__).parent / "reference/selection.json").read_text())
FOLDS = np.arange(442) % 5


@pytest.fixture(params=FAMILIES)
def case(request, patients):
    y = {"gaussian": patients.y, "binomial": patients.y > 140, "poisson": (patients.y / 60).round()}[request.param]
    expected = CASES[request.param]
    return patients.assign(y=y), {"family": request.param, "lambdas": expected["lambdas"], "tol": 1e-12}, expected


def test_the_relaxed_path(case):
    table, options, expected = case
    path = riata.fit_path(table, "y", relax=True, **options)
    assert_allclose(np.column_stack([path.intercepts, path.coefs.toarray()]), expected["refits"], rtol=2e-4)


def test_relaxed_cross_validation(case):
    table, options, expected = case
    cv = riata.fit_cv(table, "y", relax=True, folds=FOLDS, **options)
    assert_allclose([curve.mean for curve in cv.curves], expected["means"], rtol=1e-4)
    assert cv.blend == cv.best.blend == expected["blend"]


def test_measures_and_out_of_fold_predictions(case):
    table, options, expected = case
    for measure, values in expected["measures"].items():
        cv = riata.fit_cv(table, "y", measure=measure, folds=FOLDS, predictions=True, **options)
        is_doubled = (options["family"], measure) == ("binomial", "mae")  # glmnet adds the errors of both classes
        assert_allclose(cv.mean * (1 + is_doubled), values, rtol=1e-4)
        assert cv.lambda_min == cv.lambdas[np.argmax(values) if measure == "auc" else np.argmin(values)]
        assert_allclose(cv.predictions[:3], mean(options["family"], np.array(expected["predictions"])), rtol=1e-5)


def test_forward_selection(case):
    table, options, expected = case
    result = riata.fit_stepwise(table, "y", family=options["family"], criterion="bic")
    coefs = dict(expected["forward"])
    assert result.best.intercept == pytest.approx(coefs.pop("(Intercept)"), rel=1e-6)
    assert result.best.selected == pytest.approx(coefs, rel=1e-6)
    assert result.order[: result.n_steps] == tuple(coefs)
