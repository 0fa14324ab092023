"""Tables in the penalised verbs: encodings, missing values and prediction."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import riata

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.standard_normal((200, 10))).add_prefix("x")
TABLE.insert(2, "g", rng.choice(["north", "south", "서울"], 200, p=[0.5, 0.3, 0.2]))
TABLE["k"], TABLE["flag"] = rng.integers(1, 5, 200), rng.random(200) < 0.3
TABLE["y"] = TABLE.x0 + (TABLE.g == "south") + TABLE.k / 2 + rng.standard_normal(200)
DUMMIES = pd.get_dummies(TABLE.drop(columns="y")).to_numpy(float)
GAPS = TABLE.assign(x0=TABLE.x0.mask(rng.random(200) < 0.2), g=TABLE.g.mask(rng.random(200) < 0.1))
GAPS = GAPS.assign(k=GAPS.k.astype("Int64").mask(GAPS.index == 9), y=GAPS.y.mask(GAPS.index % 50 == 0))
every_library = pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])


@every_library
def test_a_table_is_its_numbers_and_a_column_for_every_level(convert):
    cv, expected = riata.fit_cv(convert(TABLE), "y", l1_ratio=0.5), riata.fit_cv(DUMMIES, TABLE.y, l1_ratio=0.5)
    assert cv.best.feature_names[-5:] == ("k", "flag", "g[north]", "g[south]", "g[서울]")
    assert_allclose([cv.mean, cv.path.intercepts], [expected.mean, expected.path.intercepts])
    shuffled = TABLE[TABLE.columns[::-1]].assign(extra="text")
    assert_allclose(cv.path.predict(convert(shuffled)), expected.path.predict(DUMMIES))
    assert_allclose(cv.predict(convert(shuffled[7:8])), expected.predict(DUMMIES[7:8]))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("kind", ["one block", "rows", "separate", "polars", "with a factor"])
def test_a_long_table_gives_the_arrays_fit(kind, family):
    X = np.random.default_rng(1).standard_normal((40_000, 15)).round(2)
    X[:, 13:] = np.eye(2)[np.arange(40_000) % 2]
    y, columns = X[:, 0] + X[:, 14] + np.sin(np.arange(40_000)) > 0, {f"c{j}": X[:, j].copy() for j in range(15)}
    table = {
        "one block": lambda: pd.DataFrame(X),
        "rows": lambda: pd.DataFrame(X, copy=False),
        "separate": lambda: pd.DataFrame(columns | {"c14": X[:, 14].astype(np.int8), "c1": X[:, 1]}, copy=False),
        "polars": lambda: pl.DataFrame(columns),
        "with a factor": lambda: pd.DataFrame(X[:, :13]).assign(g=["a", "b"] * 20_000),
    }[kind]()
    found, expected = (riata.fit_cv(A, y, family=family, l1_ratio=0.5, lambdas=5, folds=3) for A in (table, X))
    assert_allclose(found.mean, expected.mean, rtol=1e-6)
    assert_allclose(found.predict(table), expected.predict(X), atol=1e-6)


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ x0 * g + C(k):g"])
def test_renaming_levels_changes_nothing(formula):
    renamed = TABLE.assign(g=TABLE.g.replace({"north": "zzz"}))
    first, second = (
        riata.fit(table, formula=formula, lam=0.05, l1_ratio=0.5).predict(table) for table in (TABLE, renamed)
    )
    assert_allclose(first, second, atol=1e-10)


def test_a_column_or_a_term_names_all_its_columns():
    model = riata.fit(TABLE, formula="y ~ g + bs(x0, df=4) + C(k) + x1", lam=1e3, penalty_factor={"g": 0, "x0": 0})
    assert_allclose(model.predict(TABLE), riata.fit_glm(TABLE, formula="y ~ g + bs(x0, df=4)").predict(TABLE))
    bounded = riata.fit(TABLE, "y", lam=0.001, categorical=["k"], upper={"k": 0})
    assert max(value for name, value in bounded.selected.items() if name.startswith("k[")) < 0
    assert_allclose(riata.fit(TABLE, "y", lam=0).predict(TABLE), riata.fit_glm(TABLE, "y").predict(TABLE))


@pytest.mark.parametrize("rows", [30_000, 120_000])
def test_a_factor_with_many_levels_stays_sparse_and_every_lambda_converges(rows):
    local = np.random.default_rng(0)
    table = pd.DataFrame({"area": local.integers(0, 600, rows), "latitude": local.normal(50, 0.3, rows)})
    table["claims"] = local.poisson(0.2 * np.exp(np.sin(table.area) / 3))
    path = riata.fit_path(table, "claims", family="poisson", categorical=["area"], lambdas=25)
    assert path.converged.all()
    assert sparse.issparse(
        path.schema.layout.encoding.matrix(path.schema.layout.read(riata.tables.Source(table), {}).frame)
    )


@pytest.mark.parametrize("verb", ["fit", "fit_glm"])
@pytest.mark.parametrize("terms", ["x0 + g", "x0 * g * C(k)", "C(g, Sum) + x0:C(k)"])
def test_an_unseen_level_can_take_the_average_effect(verb, terms):
    weights = np.where(TABLE.g == "north", 3, 1)
    model = getattr(riata, verb)(
        TABLE, formula=f"y ~ {terms}", weights=weights, **({"lam": 0.01} if verb == "fit" else {})
    )
    rows = TABLE[:6].assign(g=["west", "south"] * 3)
    with pytest.raises(riata.InputError, match=r"is 'west' in row 0.*unseen="):
        model.predict(rows)
    shares = pd.Series(weights).groupby(TABLE.g).sum() / weights.sum()
    average = sum(share * model.predict(rows.assign(g=level)) for level, share in shares.items())
    expected = np.where(rows.g == "west", average, model.predict(rows.assign(g="south")))
    assert_allclose(model.predict(rows, unseen="average"), expected)
    if verb == "fit_glm":
        limits = model.predict_interval(rows, unseen="average")
        assert_allclose(limits.mean(axis=1), expected)
        assert_allclose(limits[1::2], model.predict_interval(rows[1::2]))


@pytest.mark.parametrize("factors", [None, {"g": 0}])
def test_a_level_in_one_fold_only_does_not_stop_cross_validation(factors):
    table = TABLE.assign(g=TABLE.g.mask(TABLE.index == 0, "a rare one"))
    assert np.isfinite(riata.fit_cv(table, "y", penalty_factor=factors).mean).all()


@every_library
def test_missing_values_are_named_with_the_choices(convert):
    with pytest.raises(
        riata.InputError, match=r"'y' \(4, first in row 0\), 'g'.*'x0'.*'k'.*missing=\"drop\".*\"impute\""
    ):
        riata.fit_cv(convert(GAPS), "y")
    with pytest.raises(riata.InputError, match=r"missing in 'x0'.*missing=\"drop\""):
        riata.fit_cv(convert(TABLE.assign(x0=GAPS.x0)), "y")


@every_library
def test_dropped_rows_are_counted_and_take_their_weights_and_folds_along(convert):
    weights, folds = np.where(np.arange(200) == 3, np.nan, 1 + np.arange(200) % 3), np.arange(200) % 4
    kept = GAPS.notna().all(axis=1).to_numpy() & ~np.isnan(weights)
    cv = riata.fit_cv(convert(GAPS), "y", missing="drop", weights=weights, folds=folds)
    expected = riata.fit_cv(GAPS[kept], "y", weights=weights[kept], folds=folds[kept])
    assert_allclose(cv.mean, expected.mean)
    assert f"{(~kept).sum()} rows with missing values left out" in cv.summary()
    assert_array_equal(np.isnan(cv.predict(convert(GAPS))), GAPS.drop(columns="y").isna().any(axis=1))


@pytest.mark.parametrize("formula", ["y ~ x0 + x1 + g + k", None])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_imputed_values_are_learnt_inside_each_fold(formula, family):
    table = GAPS[["x0", "x1", "g", "k", "y"]].dropna(subset="y").reset_index(drop=True).astype({"k": float})
    table.loc[0, ["x0", "k"]] = 500, 1
    table["y"] = table.y > 1.5 if family == "binomial" else table.y
    folds, weights = np.arange(len(table)) % 3, 1 + np.arange(len(table)) % 2
    options = {"family": family, "lambdas": [0.05], "l1_ratio": 0.5, "tol": 1e-14} | (
        {"formula": formula} if formula else {"y": "y"}
    )
    cv = riata.fit_cv(table, missing="impute", folds=folds, weights=weights, **options)

    def filled_from(rows):
        means = {
            name: np.ma.average(np.ma.masked_invalid(table[name][rows]), weights=weights[rows]) for name in ("x0", "k")
        }
        return table.fillna(means | {"g": "(missing)"})

    for k in range(3):
        expected = riata.fit_cv(filled_from(folds != k), folds=folds, weights=weights, **options)
        assert_allclose(cv.curve.fold_errors[k], expected.curve.fold_errors[k], rtol=1e-6)
    assert_allclose(
        cv.predict(table[5:40]),
        riata.fit_path(filled_from(folds >= 0), weights=weights, **options)[0].predict(filled_from(folds >= 0)[5:40]),
        rtol=1e-6,
    )


def test_a_gap_that_training_never_had_is_imputed_too():
    model, row = riata.fit(TABLE, "y", lam=0.01, missing="impute"), TABLE[:1]
    assert_allclose(model.predict(row.assign(x0=None)), model.predict(row.assign(x0=TABLE.x0.mean())))
    assert_allclose(model.predict(row.assign(g=None)), model.predict(row.assign(g="new"), unseen="average"))


def test_arrays_and_tables_can_stand_in_for_each_other():
    numbers, names = GAPS[["x0", "x1"]].to_numpy(), ["x0", "x1"]
    from_array = riata.fit(numbers, TABLE.y, lam=0.1, missing="impute")
    assert_allclose(
        from_array.predict(numbers), riata.fit(GAPS[names], TABLE.y, lam=0.1, missing="impute").predict(numbers)
    )
    named = riata.fit(TABLE[names[::-1]].to_numpy(), TABLE.y, lam=0.1, feature_names=names[::-1])
    assert_allclose(named.predict(TABLE), named.predict(TABLE[names[::-1]].to_numpy()))


def test_a_glm_keeps_the_tables_row_numbers_and_refuses_other_rows():
    small, large = (riata.fit_glm(GAPS, formula=f"y ~ {terms}", missing="drop") for terms in ("x1", "x1 + x0"))
    assert_allclose(large.residuals("response"), GAPS.y - large.predict(GAPS))
    with pytest.raises(riata.InputError, match="different rows"):
        small.lr_test(large)


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (pd.date_range("2020-01-01", periods=200), "holds datetime"),
        (["2020-01-05", "2021-11-30"] * 100, "looks like dates"),
        (["5/1/2020", "30/11/2021"] * 100, "looks like dates"),
        ([f"P{i}" for i in range(200)], "looks like an identifier"),
        ([f"{i % 40},5" for i in range(200)], "looks like numbers stored as text"),
    ],
)
def test_a_column_that_is_no_predictor_is_refused_with_the_way_out(column, kind):
    table = TABLE.assign(odd=column)
    with pytest.raises(riata.InputError, match=rf"column 'odd' {kind}.*drop=\['odd'\]"):
        riata.fit(table, "y", lam=0.1)
    assert_array_equal(riata.fit(table, "y", lam=0.1, drop=["odd"]).coef, riata.fit(TABLE, "y", lam=0.1).coef)
    assert len(riata.fit(table, "y", lam=0.1, categorical=["odd"]).coef) == 15 + table.odd.nunique()


def test_what_is_no_predictor_stays_out():
    expected = riata.fit(TABLE, "y", lam=0.1).feature_names
    assert riata.fit(TABLE, TABLE.y, lam=0.1).feature_names == expected
    assert riata.fit(pa.Table.from_pandas(TABLE.sample(frac=1, random_state=0)), "y", lam=0.1).feature_names == expected


def test_imputing_changes_nothing_without_gaps():
    plain, imputing = (riata.fit_glm(TABLE, formula="y ~ k + x0:C(k)", missing=way) for way in ("error", "impute"))
    assert_array_equal(plain.estimates, imputing.estimates)


def test_pairing_by_position_is_refused_where_it_could_be_wrong():
    with pytest.raises(riata.InputError, match="different pandas indexes"):
        riata.fit_glm({"x0": TABLE.x0}, TABLE.y[::-1])
    for model in (
        riata.fit(TABLE, formula="y ~ x1 + x0", lam=0),
        riata.fit(TABLE[["x0", "x1"]].astype({"x0": object}), TABLE.y, lam=0),
    ):
        with pytest.raises(riata.InputError, match="must be a table"):
            model.predict(TABLE[["x0", "x1"]].to_numpy())


def test_errors_name_the_tables_rows_after_others_were_dropped():
    row = GAPS.dropna().index[-1]
    with pytest.raises(riata.InputError, match=f"in row {row}$"):
        riata.fit(GAPS, "y", lam=1, missing="drop", weights=np.where(GAPS.index == row, -1, 1))
    with pytest.raises(riata.InputError, match=f"'west' in row {row},"):
        riata.fit(GAPS, "y", lam=1, missing="drop").predict(GAPS.assign(g=GAPS.g.mask(GAPS.index == row, "west")))


def test_no_table_is_changed():
    table = GAPS.copy(deep=True)
    riata.fit_cv(table, "y", missing="impute", categorical=["k"]).predict(table)
    pd.testing.assert_frame_equal(table, GAPS)
