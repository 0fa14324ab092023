"""Formulas and tables, against formulaic's own matrices."""

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import riata

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": rng.uniform(1, 4, 300), "z": rng.standard_normal(300), "k": rng.integers(1, 6, 300)})
TABLE["g"], TABLE["h"] = rng.choice(["north", "south", "東"], 300), rng.choice(["no", "yes"], 300)
TABLE["my col"], TABLE["y"] = rng.random(300), rng.poisson(3, 300)
FORMULAS = [
    "x * g + bs(z, df=4)",
    "g * h * x",
    "g:h",
    "0 + g:h + x:g",
    "g / x - 1",
    "(x + z + C(k)) ** 2",
    "C(k):g + x:z:h",
    'C(g, Treatment("south")) * x',
    "C(k, Sum) * h + C(g, contr.helmert)",
    "C(k, contr.poly) + C(g, levels=['東', 'north', 'south'])",
    "poly(x, 3) + cr(z, df=3, constraints='center'):h",
    "0 + bs(x, df=5, include_intercept=True)",
    "np.log(x) + I(z ** 2) + {x * z} + center(`my col`) + scale(k)",
    "np.maximum(x - 2, 0) + np.where(g == 'north', z, 0) + C(x > 2) + log(Q('my col'))",
    ".",
    "1",
]


@pytest.mark.parametrize("terms", FORMULAS)
def test_the_columns_are_formulaics(terms):
    glm, matrix = riata.fit_glm(TABLE, formula=f"y ~ {terms}"), formulaic.model_matrix(f"y ~ {terms}", TABLE).rhs
    assert glm.terms == tuple(name.replace("Intercept", "(intercept)") for name in matrix.columns)
    assert_allclose(glm.estimates, np.linalg.lstsq(matrix.astype(float), TABLE.y)[0], atol=1e-9)
    whole, shuffled = glm.predict(TABLE), TABLE[TABLE.columns[::-1]].drop(columns="y").assign(extra="text")
    assert_allclose(whole, matrix.astype(float) @ glm.estimates)
    assert_allclose([glm.predict(shuffled[i : i + 1])[0] for i in (0, 5)], whole[[0, 5]])
    assert glm.predict(TABLE[:0]).shape == (0,)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda table: pl.from_pandas(table).with_columns(pl.col("g").cast(pl.Categorical), pl.col("k").cast(pl.UInt8)),
        lambda table: pa.Table.from_pandas(table.astype({"g": "category"})),
        lambda table: table.astype({"g": object, "h": "string", "k": "Int8", "x": object}),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: table.set_axis(np.arange(300) % 7),
        lambda table: table.to_dict("list"),
    ],
)
def test_every_kind_of_table_gives_the_same_fit(convert):
    formula = "y ~ x * g + C(k) + h + I((k - 9) ** 5):z"
    expected, found = (riata.fit_glm(table, formula=formula, family="poisson") for table in (TABLE, convert(TABLE)))
    assert found.terms == expected.terms
    assert_allclose(found.estimates, expected.estimates)
    assert_allclose(expected.predict(convert(TABLE)), found.predict(TABLE))


def test_declared_levels_set_the_reference_and_unused_ones_go():
    order = ["unused", "south", "東", "north"]
    for table in TABLE.astype({"g": pd.CategoricalDtype(order)}), pl.from_pandas(TABLE).cast({"g": pl.Enum(order)}):
        assert riata.fit_glm(table, formula="y ~ g").terms[1:] == ("g[T.東]", "g[T.north]")


def test_many_levels_are_not_made_dense():
    table = pd.DataFrame({"g": np.arange(40_000) % 400, "x": rng.random(40_000), "y": rng.standard_normal(40_000)})
    glm = riata.fit_glm(table, formula="y ~ x + C(g)")
    within = table[["x", "y"]] - table.groupby("g").transform("mean")
    assert glm.coef[0] == pytest.approx(within.x @ within.y / (within.x @ within.x))
    assert glm.schema.layout.encoding.matrix(glm._rows.frame).nnz < 80_000


def test_named_columns_are_not_predictors():
    table = TABLE[["x", "z", "k", "h", "y"]]
    for arguments in {"y": "y"}, {"formula": "y ~ ."}, {"y": "y", "formula": "~ ."}:
        glm = riata.fit_glm(table, **arguments, family="poisson", exposure="x", weights="k", clusters="h")
        assert glm.terms == ("(intercept)", "z")
    assert_allclose(glm.predict(table), glm.predict(table[["z"]], exposure=1) * table.x)
    with pytest.raises(riata.InputError, match="needs the column 'x'"):
        glm.predict(table[["z"]])


def test_column_names_are_never_evaluated():
    table = TABLE[["x", "y"]].rename(columns={"x": "np.log(y) + 1/0"})
    assert_allclose(riata.fit_glm(table, "y").estimates, riata.fit_glm(TABLE, formula="y ~ x").estimates)


@pytest.mark.parametrize("name", ["Treatment", "Sum", "C", "scale", "Sepal.Length", "µg", "np"])
def test_any_name_can_be_used_in_an_expression(name):
    for column, terms in ("x", "log({0}) + I({0} > 2)"), ("g", "C({0}, Sum) + I(({0} == 'north') * z)"):
        found = riata.fit_glm(TABLE.rename(columns={column: name}), formula="y ~ " + terms.format(name))
        assert_allclose(found.estimates, riata.fit_glm(TABLE, formula="y ~ " + terms.format(column)).estimates)


def test_a_dot_leaves_out_a_transformed_response():
    assert riata.fit_glm(TABLE[["x", "y"]], formula="scale(y) ~ .").terms == ("(intercept)", "x")


def test_a_level_without_weight_is_not_the_reference():
    with pytest.warns(riata.AliasingWarning, match="north"):
        glm = riata.fit_glm(TABLE, formula="y ~ g", weights=TABLE.g != "north")
    assert glm.estimates[0] == pytest.approx(TABLE.y[TABLE.g == "south"].mean())


def test_a_small_table_with_empty_cells_is_saturated():
    table = {"a": list("aabbcc"), "b": list("xyyzzx"), "y": [1, 2, 3, 4, 5, 6]}
    with pytest.warns(riata.AliasingWarning):
        assert riata.fit_glm(table, formula="y ~ a * b", family="poisson").df_residual == 0


def test_an_empty_cell_of_an_interaction_is_aliased():
    table = TABLE[(TABLE.g != "south") | (TABLE.h != "yes")]
    with pytest.warns(riata.AliasingWarning, match=r"g\[T.south\]:h\[T.yes\]"):
        glm = riata.fit_glm(table, formula="y ~ g * h")
    assert np.isnan(glm.marginal_effects()["effect"]).tolist() == [True, False, True]
    with pytest.warns(riata.AliasingWarning, match="arbitrary"):
        glm.predict(TABLE)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ X", "no column 'X'; is it 'x'"),
        ("y ~ x +", "cannot be read"),
        ("y ~ log(x", "cannot be read"),
        ("y ~ x | z", "several parts"),
        ("x + z", "name the response"),
        ("y / x ~ z", r"I\(\.\.\.\)"),
        ("y - x ~ z", r"I\(\.\.\.\)"),
        ("y + (k - y) ~ z", r"I\(\.\.\.\)"),
        ("y ** 2 ~ z", r"I\(\.\.\.\)"),
        ("y ~ I(g > 'north')", "only be equal or not"),
        ("y ~ poly(x, 100000)", "over the limit"),
        ("y ~ y + x", "both sides"),
        ("y ~ I(k ^ 2)", r"write \*\*"),
        ("y ~ I(x - x.mean())", "do not know"),
        ("y ~ lag(x)", "do not know"),
        ("y ~ np.cumsum(x)", "do not know"),
        ("y ~ I(__import__('os').getcwd())", "do not know"),
        ("y ~ I(x[::-1])", "more than a formula can hold"),
        ("y ~ np.log(x, x)", "takes 1 argument"),
        ("y ~ np.isin(x, z)", "a fixed value is needed"),
        ("y ~ x + offset(z)", "pass offset="),
        ("y ~ log(z)", r"log\(z\) has NaN in row"),
        ("y ~ log(g)", "g is not a number"),
        ("y ~ I(2)", "a value for each row"),
        ("y ~ C(g, Treatment('west'))", "cannot be coded"),
        ("y ~ C(g, levels=['north'])", "not in its `levels`"),
        ("y ~ C(x):C(z)", "the limit is 10,000"),
        ("g ~ x", "real numbers"),
    ],
)
def test_a_bad_formula(formula, message):
    with pytest.raises(riata.InputError, match=message):
        riata.fit_glm(TABLE, formula=formula)


GAPS = TABLE.assign(x=TABLE.x.where(TABLE.index != 3), g=TABLE.g.where(TABLE.index < 298))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (GAPS, r"missing in 'x' \(1, first in row 3\), 'g' \(2, first in row 298\)"),
        (pl.from_pandas(GAPS), r"missing in 'x' \(1, first in row 3\), 'g' \(2"),
        (TABLE.assign(x=np.inf), "'x' has infinity in row 0"),
        (TABLE.assign(x=pd.Timestamp("2020-01-01")), "'x' holds datetime"),
        (TABLE.assign(g=[f"id{i}" for i in range(300)]), "looks like an identifier"),
        (TABLE.assign(x=[1.5, "about 2"] * 150), "'x' holds float and str"),
        (TABLE.rename(columns={"z": "x"}), "repeats the columns 'x'"),
        (pl.from_pandas(TABLE).lazy(), "collect"),
        (TABLE[:0], "no rows"),
    ],
)
def test_a_bad_table(table, message):
    with pytest.raises(riata.InputError, match=message):
        riata.fit_glm(table, formula="y ~ x + g")


def test_pandas_indexes_must_agree():
    with pytest.raises(riata.InputError, match="different pandas indexes"):
        riata.fit_glm(TABLE[["x"]], TABLE.y.sort_values())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (TABLE.assign(g="west"), "'g' is 'west' in row 0, a level that the fit never saw"),
        (TABLE.drop(columns="x"), "no column 'x'"),
        (TABLE.assign(x="3"), "holds labels"),
        (TABLE.assign(z=100), "beyond upper and/or lower bounds"),
        (TABLE[["x"]].to_numpy(), "must be a table"),
    ],
)
def test_bad_rows_to_predict(rows, message):
    with pytest.raises(riata.InputError, match=message):
        riata.fit_glm(TABLE, formula="y ~ x + g + bs(z, df=4)").predict(rows)
