"""Cox models, against R's survival and against risk sets that are summed one by one."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from general_oracle import partial_likelihood, simple_case
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import riata

EXPECTED = json.loads((Path(__file__).parent / "reference/survival.json").read_text())
TERMS, ROW = "bmi + ltg + age", np.arange(442)
SETTINGS = {
    "plain": {"formula": f"time + event ~ {TERMS}"},
    "strata": {"formula": f"time + event ~ {TERMS}", "strata": "sex"},
    "late": {"formula": f"start + time + event ~ {TERMS}", "strata": "sex"},
    "weighted": {"formula": f"time + event ~ {TERMS}", "weights": "w", "offset": "shift"},
}


@pytest.fixture
def trial(patients):
    time = np.ceil(patients.y / 10)
    return patients.assign(
        time=time, event=ROW % 4 > 0, start=np.floor(time * (ROW % 3) / 4), w=1 + ROW % 3, shift=patients.hdl / 100
    )


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("name", SETTINGS)
def test_against_r(trial, ties, name):
    expected, options = EXPECTED["cox"][ties][name], {"family": riata.Cox(ties), **SETTINGS[name]}
    glm = riata.fit_glm(trial, weight_kind="precision", **options)
    for figure in "estimates", "std_errors", "log_likelihood", "aic", "bic", "concordance":
        assert_allclose(getattr(glm, figure), expected[figure], rtol=1e-8, err_msg=figure)
    assert glm.null_deviance - glm.deviance == pytest.approx(2 * (expected["log_likelihood"] - expected["null"]))
    assert_allclose(glm.ratios()["hazard_ratio"], np.exp(expected["estimates"]))
    for model in (
        glm,
        riata.fit(trial, lam=0, **options),
        riata.fit_path(trial, lambdas=[1, 1e-11], tol=1e-14, **options)[1],
    ):
        assert_allclose(model.survival(trial[:3], [2, 10, 21.5]), expected["survival"], rtol=1e-6)


def test_likelihood_ratio_tests(trial):
    large, small, other = (
        riata.fit_glm(trial, formula=f"time + event ~ {terms}", family="cox")
        for terms in (TERMS, "I(bmi + 3) + ltg", "hdl")
    )
    assert_allclose(large.drop_terms()["chi_squared"], EXPECTED["dropped"], rtol=1e-6)
    assert small.lr_test(large).statistic == pytest.approx(EXPECTED["dropped"][2])
    with pytest.raises(riata.InputError, match="not nested"):
        large.lr_test(other)
    with pytest.raises(riata.InputError, match="different rows"):
        small.lr_test(riata.fit_glm(trial, family="cox", **SETTINGS["strata"]))


def test_the_order_of_the_rows_and_the_origin_of_time_do_not_matter(trial):
    options = {"family": "cox", "lam": 0.02, "tol": 1e-13, **SETTINGS["late"]}
    model = riata.fit(trial, **options)
    moved = riata.fit(
        trial.assign(time=trial.time - 9, start=trial.start - 9).sample(frac=1, random_state=0), **options
    )
    assert_allclose(moved.coef, model.coef, rtol=1e-7)
    assert_allclose(moved.survival(trial[:5]), model.survival(trial[:5]), atol=1e-7)


def test_cutting_a_row_in_two_spells_changes_nothing():
    case = simple_case("efron", "lasso", 80, 3)
    time, event = case.y.T
    spells = np.column_stack([np.append(0 * time, time / 2), np.append(time / 2, time), np.append(0 * event, event)])
    whole, cut = (
        riata.fit_glm(case.X, case.y, family="cox"),
        riata.fit_glm(np.vstack([case.X] * 2), spells, family="cox"),
    )
    assert_allclose([cut.estimates, cut.std_errors], [whole.estimates, whole.std_errors], rtol=1e-9)


def test_weights_repeat_rows_under_breslows_ties():
    case, counts = simple_case("breslow", "lasso", 60, 4), np.arange(60) % 3
    options = {"family": riata.Cox("breslow"), "lam": 0.03, "tol": 1e-13}
    repeated = riata.fit(case.X.repeat(counts, axis=0), case.y.repeat(counts, axis=0), **options)
    assert_allclose(riata.fit(case.X, case.y, weights=counts, **options).coef, repeated.coef, atol=1e-7)


def test_cross_validation_scores_what_each_fold_adds_to_the_partial_likelihood():
    case, folds, lambdas = simple_case("efron", "lasso", 90, 6), np.arange(90) % 3, [0.2, 0.02]
    options = {"family": "cox", "lambdas": lambdas, "tol": 1e-13}
    found = {
        name: riata.fit_cv(case.X, case.y, folds=folds, measure=name, **options).curve
        for name in ("deviance", "concordance")
    }
    for fold in range(3):
        out, ones = folds == fold, np.ones(90)
        etas = riata.fit_path(case.X[~out], case.y[~out], **options).predict(case.X, kind="link").T
        added = [
            partial_likelihood(case.y, eta, ones)[0] - partial_likelihood(case.y, eta, 1.0 * ~out)[0] for eta in etas
        ]
        assert np.diff(found["deviance"].fold_errors[fold]) == pytest.approx(2 * np.diff(added) / 30, rel=1e-5)
        (time, event), risk = case.y[out].T, etas[1][out]
        pairs = (event[:, None] > 0) & ((time[:, None] < time) | ((time[:, None] == time) & (event == 0)))
        assert found["concordance"].fold_errors[fold, 1] == pytest.approx((risk[:, None] > risk)[pairs].mean())
    assert found["concordance"].is_gain


def test_the_empty_models_hazard_is_nelson_and_aalens():
    y = np.array([[1, 1], [2, 0], [3, 1], [3, 1], [5, 1]])
    for ties, rise in ("breslow", 2 / 3), ("efron", 1 / 3 + 1 / 2):
        model = riata.fit(np.arange(5.0)[:, None], y, family=riata.Cox(ties), lam=99)
        assert_allclose(model.baseline_hazard()["cumulative_hazard"], np.cumsum([1 / 5, rise, 1]))
        assert_allclose(model.survival([[0.0]], [0, 1, 2.9]), np.exp([[0, -0.2, -0.2]]))
    assert model.event_times.tolist() == [1, 3, 5]


def test_strata_for_new_rows(trial):
    trial["site"] = np.where(trial.sex == 1, "north", "south")
    model = riata.fit(trial, family="cox", lam=0.01, strata="site", **SETTINGS["plain"])
    rows, curves = trial[:3].drop(columns="site"), model.survival(trial[:3], 10)
    assert_allclose(model.survival(rows, 10, strata=trial.site[:3]), curves)
    assert_allclose(model.survival(rows, 10, strata="south")[0], curves[0])
    assert model.predict(rows).shape == (3,)
    for strata, message in (None, "give strata= too"), (["east"] * 3, "never saw the stratum 'east'"):
        with pytest.raises(riata.InputError, match=message):
            model.survival(rows, strata=strata)


def test_a_path_keeps_its_hazards_but_not_its_rows():
    case = simple_case("efron", "lasso", 50, 4)
    path = riata.fit_path(case.X, case.y, family="cox", lambdas=4)
    copy, rows = pickle.loads(pickle.dumps(path)), case.X[:2].copy()
    assert_allclose(copy[2].survival(rows), path[2].survival(rows))
    assert case.X[0].tobytes() not in pickle.dumps((path, path[2]))
    case.X[:] *= 2
    with pytest.raises(riata.InputError, match="have changed"):
        path[2].survival(rows)


def test_a_level_without_events_is_separation_and_a_strong_effect_is_not(trial):
    trial["spared"] = ~trial.event & (ROW < 100)
    with pytest.raises(riata.SeparationError) as caught:
        riata.fit_glm(trial, formula="time + event ~ bmi + I(1 * spared)", family="cox")
    assert caught.value.columns == ("I(1 * spared)",)
    trial.loc[trial.time.where(trial.spared).idxmax(), "event"] = True
    assert riata.fit_glm(trial, formula="time + event ~ bmi + I(1 * spared)", family="cox").converged


def test_a_column_that_is_constant_in_each_stratum_is_aliased(trial):
    with pytest.warns(riata.AliasingWarning, match="sex"):
        glm = riata.fit_glm(trial, formula=f"time + event ~ sex + {TERMS}", family="cox", strata="sex")
    assert_allclose(glm.std_errors, [np.nan, *EXPECTED["cox"]["efron"]["strata"]["std_errors"]])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 2, 3], "time and event"),
        ([[1, 2], [2, 1], [3, 1]], "must be 1, or 0 if censored, but is 2 in row 0"),
        ([[1, 0], [2, 0], [3, 0]], "no event"),
        ([[1, 1], [np.nan, 1], [3, 1]], "the time has NaN in row 1"),
        ([[0, 1, 1], [2, 2, 1], [0, 3, 1]], "not before the stop in row 1"),
    ],
)
def test_bad_outcomes(y, message):
    with pytest.raises(riata.InputError, match=message):
        riata.fit([[1], [2], [4]], y, family="cox", lam=1)


@pytest.mark.parametrize("penalty", ["elastic net", "group elastic net"])
def test_wide_fits_with_many_active_columns_converge(penalty):
    case = simple_case("efron", penalty, 80, 4000)
    case = replace(case, options=case.options | {"l1_ratio": 0.02})
    path = riata.fit_path(case.X, case.y, **case.arguments(lambdas=20))
    assert path.df[-1] > 500
    assert case.kkt(path[-1]) < 1e-3


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_risks_that_never_meet_may_differ_without_limit(ties):
    case, period, family = simple_case("efron", "lasso", 120, 2), np.arange(120) % 10, riata.Cox(ties)
    X, (time, event) = case.X, case.y.T
    time, weights = np.ceil(time) / (time.max() + 1), 1 + np.arange(120) % 4
    options = {"family": family, "weights": weights}
    plain = riata.fit_glm(X, np.column_stack([time, event]), strata=period, **options)
    for found in (
        riata.fit_glm(X, np.column_stack([time, event]), strata=period, offset=400.0 * period, **options),
        riata.fit_glm(X + 100 * period[:, None], np.column_stack([period, period + time, event]), **options),
        riata.fit_glm(X - 100 * period[:, None], np.column_stack([period, period + time, event]), **options),
    ):
        assert_allclose(
            [*found.estimates, *found.std_errors, found.deviance],
            [*plain.estimates, *plain.std_errors, plain.deviance],
            rtol=1e-7,
        )
    early = riata.fit_cv(
        np.vstack([X, 1e4 * plain.coef]), np.vstack([case.y, [0, 0]]), family=family, standardize=False
    )
    assert_allclose(early.path[-1].coef, riata.fit_glm(X, case.y, family=family).coef, atol=0.01)


def test_centring_x_after_the_fit_leaves_the_curves_alone():
    case = simple_case("efron", "lasso", 50, 4)
    path, rows = riata.fit_path(case.X, case.y, family="cox", lambdas=4), case.X[:2].copy()
    before = path[2].survival(rows)
    case.X[:] -= 3
    assert_allclose(path[2].survival(rows), before)
    assert path[2].survival(rows, []).shape == (2, 0)
    assert path[2].plot_survival(rows, Figure().subplots(), times=[2, 1]).lines[0].get_xdata().tolist() == [0, 1, 2]


def test_the_model_without_columns(trial):
    null = riata.fit_glm(trial, formula="time + event ~ 1", family="cox")
    assert null.log_likelihood == pytest.approx(EXPECTED["cox"]["efron"]["plain"]["null"])
    assert null.lr_test(riata.fit_glm(trial, family="cox", **SETTINGS["plain"])).df == 3
    assert "concordance 0.500" in null.summary()
