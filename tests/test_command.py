"""The command, on the diabetes data and on that file as people save it."""

import io
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file

import riata
from riata.command import formats, main

DIABETES = Path(__file__).parent.parent / "examples/diabetes.csv"
TEXT = DIABETES.read_text()


def with_column(name, cells):
    header, *rows = TEXT.split()
    return "".join(
        f"{row},{cell}\n" for row, cell in zip([header, *rows], [name, *np.resize(cells, len(rows))], strict=True)
    )


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        status = main([*shlex.split(line), *more])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def fit(tmp_path, capsys):
    def run(text, *arguments):
        file = tmp_path / "data [1].csv"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        status = main(["fit", str(file), "--target", "y", *arguments])
        out, err = capsys.readouterr()
        return status, out + err

    return run


def test_it_reports_what_the_library_finds(fit):
    table = np.loadtxt(DIABETES, delimiter=",", skiprows=1)
    cv = riata.fit_cv(table[:, :-1], table[:, -1], feature_names=TEXT.split(",")[:10])
    assert fit(TEXT) == (0, cv.summary() + "\n")
    assert list(cv.one_se.selected)[:4] == ["bmi", "ltg", "map", "hdl"]
    report = json.loads(fit(TEXT, "--json")[1])
    assert report["one_se"]["coefficients"] == pytest.approx(cv.one_se.selected)
    assert report["best"]["error"] == pytest.approx(cv.mean.min())


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        (TEXT.replace(",", ";"), []),
        (TEXT.replace(",", "\t"), []),
        (TEXT.replace(",", ", "), []),
        ("\ufeff" + TEXT.replace("\n", "\r\n"), []),
        (TEXT.replace("\n48,", "\n\n,,,,,,,,,,\n48,"), []),
        (TEXT.replace("\n", ",\n"), []),
        (TEXT.replace(",y\n", ",Y\n"), []),
        ("Diabetes, 2004\n\n" + TEXT, ["--skip", "2"]),
        ("id," + TEXT.strip().replace("\n", "\nP1,"), ["--drop", "id"]),
        (TEXT.replace(",", ";").replace(".", ","), ["--decimal", ","]),
        (TEXT.replace(",y\n", ",y\nyears,,kg/m2,,,,,,,,\n"), ["--skip-after", "1"]),
        (TEXT.replace(",", "\t").encode("utf-16"), ["--encoding", "utf-16"]),
        ("\n,,,\n" + TEXT.replace("\n", "\r", 5).replace("\n", "\r\n", 9) + "  \n", []),
        ("\n".join('"' + line.replace(",", '","') + '"' for line in TEXT.split()), []),
    ],
    ids=range(14),
)
def test_other_ways_of_saving_give_the_same_result(fit, text, arguments):
    assert fit(text, *arguments) == fit(TEXT)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("21.6", "#DIV/0!", 1), "column 'bmi' has '#DIV/0!' in data row 2"),
        (TEXT.replace("21.6", "", 1), "missing in 'bmi' (1, first in data row 2); use --missing drop"),
        (TEXT.replace("21.6", "21_6", 1), "'21_6'"),
        (
            TEXT.replace(",", ";").replace(".", ","),
            "has '32,1' in data row 1, where a number is needed; use --decimal ,",
        ),
        (TEXT + "1,2,3\n", "too few cells"),
        (TEXT + "1," * 11 + "1\n", "too many cells"),
        ("Diabetes study\n" + TEXT, "--skip"),
        (TEXT.replace("sex", "age"), "repeats 'age'"),
        (TEXT.replace("age", "âge").encode("latin-1"), "UTF-8"),
        ("", "no rows"),
        ("y\n1\n2\n", "no column beside"),
        (TEXT.split("\n")[0], "no rows"),
        (
            TEXT.replace(",y\n", ",y\nyears,,kg/m2,,,,,,,,\n"),
            "'years' in data row 1, where a number is needed; if that row holds units",
        ),
        (TEXT.replace("\n48,1,", "\n48,about 1,", 1), "column 'sex' has 'about 1' in data row 2"),
        (TEXT.replace(",151\n", ',"1,151.0"\n', 1), "thousands separator"),
        (with_column("share", ["5%", "12%"]), "column 'share' has '5%' in data row 1"),
        (with_column("weight", [f"{60 + i} kg" for i in range(30)]), "column 'weight' has '60 kg'"),
        (
            with_column("site", ["North", "South", "North", "north"]),
            "'north' in data row 4, and 'North' elsewhere; --lower-case",
        ),
        (with_column("site", ["New York", "New York", "New  York"]), "'New  York' in data row 3"),
        (with_column("seen", ["03.01.2020", "04.01.2020"]), "--drop 'seen'"),
        (with_column("seen", ["2020-01-03", "2020-01-04"]), "looks like dates"),
        (with_column("patient", [f"P{i}" for i in range(442)]), "identifier"),
        (with_column("lab", ["<5", "<5", "7"]), "column 'lab' has '<5'"),
        (with_column("cost", ["1.234.567", "12.000.000"]), "column 'cost' has '1.234.567'"),
        (
            with_column("note", ["ok"] * 49 + ['"see chart'] + ["ok"] * 392),
            "quote before 'see chart' that is never closed",
        ),
        (with_column("", ["1", "2"]), "column 12 has no name"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_gets_one_line_that_names_the_cause(fit, text, message):
    status, output = fit(text)
    assert (status, len(output.splitlines())) == (2, 1)
    assert message in output


def test_a_two_valued_target_implies_binomial(fit):
    status, output = fit("x,y\n" + "".join(f"{i},{'ill' if i % 7 < i / 10 else 'well'}\n" for i in range(60)))
    assert status == 0
    assert "the family is binomial" in output
    assert "log odds of 'well' against 'ill'" in output


def test_a_missing_file(capsys):
    assert main(["fit", "absent.csv", "--target", "y"]) == 2
    assert "absent.csv" in capsys.readouterr().err


def test_a_closed_pipe_gives_no_traceback():
    command = [sys.executable, "-m", "riata", "fit", DIABETES, "--target", "y"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.close()
        assert child.stderr.read() == b""


def test_several_unnamed_columns_are_dropped_together(fit):
    assert fit(",," + TEXT.strip().replace("\n", "\n1,2,"), "--drop", "") == fit(TEXT)


@pytest.mark.parametrize("gap", ["", "NA", "n/a", "#N/A", "NULL", "NaN", ".", "?", " - "])
def test_the_usual_spellings_of_a_missing_number(fit, gap):
    status, output = fit(TEXT.replace("21.6", gap, 1), "--missing", "drop")
    assert (status, "on 441 rows" in output, "1 row with missing values left out" in output) == (0, True, True)


@pytest.mark.parametrize(
    ("cells", "arguments", "columns"),
    [
        (["None", "some", " some "], [], 12),
        (["<25", "25-29", ">35"], [], 13),
        (["1st", "2nd", "3rd"], [], 13),
        (["TRUE", "false"], [], 11),
        (['"one, two\nthree, 4"', "five"], [], 12),
        (["café", "cafe\u0301", "tea"], [], 12),
        (["1", "2", "3+"], ["--categorical", "extra"], 13),
        (["a", "A"], ["--categorical", "extra"], 12),
        (["a", "A", "b"], ["--lower-case"], 12),
        (["NA", "EU"], ["--na"], 12),
    ],
)
def test_real_factors_are_taken(fit, cells, arguments, columns):
    assert f"on 442 rows and {columns} columns" in fit(with_column("extra", cells), *arguments)[1]


@pytest.mark.parametrize(
    ("names", "encoding"),
    [(["体重", "東京", "大阪"], "cp932"), (["체중", "서울", "부산"], "cp949"), (["체중", "東京", "é"], "utf-8")],
)
def test_names_in_other_scripts(fit, names, encoding):
    text = with_column("city", names[1:]).replace("bmi", names[0])
    output = fit(text.encode(encoding), "--encoding", encoding, "--unpenalised", "city")[1]
    assert names[0] in output
    assert f"city[T.{max(names[1:])}]" in output


def test_a_stray_cell_far_down_is_named(fit, monkeypatch):
    monkeypatch.setattr(formats, "_BLOCK_BYTES", 1)
    text = TEXT + "".join(TEXT.splitlines(keepends=True)[1:]) * 9
    assert "'?1' in data row 4421" in fit(text + "1,1,?1,1,1,1,1,1,1,1,1\n")[1]
    late = "x,g,y\n" + "1,,2\n" * 9000 + "".join(f"{i},{'ab'[i % 2]},{i % 7}\n" for i in range(50))
    assert "on 50 rows and 3 columns" in fit(late, "--missing", "drop")[1]


POLICIES = pd.DataFrame(
    {"id": [f"{i:04}" for i in range(300)], "age": np.arange(300) % 47 + 18.5, "area": np.arange(300) % 4}
)
POLICIES["use"], POLICIES["years"] = (
    np.resize(["work", "private", "private"], 300),
    np.resize([1, 0.5, 0.25, 2, 1], 300),
)
POLICIES["claims"] = np.random.default_rng(0).poisson(
    POLICIES.years * np.exp(POLICIES.area / 2 + (POLICIES.use == "work"))
)


@pytest.mark.parametrize("name", ["p.csv", "p.tsv", "p.csv.gz", "p.parquet", "P.xlsx"])
def test_fit_save_and_predict_in_each_format(run, name):
    writers = {"parquet": POLICIES.to_parquet, "xlsx": POLICIES.to_excel}
    writers.get(
        name.split(".")[1], lambda file, index: POLICIES.to_csv(file, index=index, sep="\t" if "tsv" in file else ",")
    )(name, index=False)
    line = (
        f"fit {name} --target claims --family poisson --exposure years --drop id --categorical area --unpenalised use"
    )
    options = {"drop": ["id"], "categorical": ["area"], "penalty_factor": {"use": 0}}
    cv = riata.fit_cv(POLICIES, "claims", family="poisson", exposure="years", **options)
    for more, model in ("", cv.one_se), ("--save best", cv.best), ("--save cv", cv.one_se):
        assert run(f"{line} --out m.riata {more}")[0] == run(f"predict m.riata {name} --id id --out out.csv")[0] == 0
        found = pd.read_csv("out.csv", dtype={"id": str})
        assert found.id.tolist() == POLICIES.id.tolist()
        assert_allclose(found.prediction, model.predict(POLICIES))
    assert_allclose(riata.load("m.riata").predict(POLICIES), cv.predict(POLICIES))


def test_glm_with_its_json_report_and_intervals(run):
    POLICIES.to_csv("p.csv", index=False)
    line = "glm p.csv --formula 'claims ~ log(age) + C(area) + use' --family poisson --exposure years"
    glm = riata.fit_glm(POLICIES, formula="claims ~ log(age) + C(area) + use", family="poisson", exposure="years")
    found = json.loads(run(f"{line} --json --out m.riata --report r.html")[1])
    assert_allclose([term["std_error"] for term in found["terms"].values()], glm.std_errors)
    assert "riata glm p.csv --formula" in Path("r.html").read_text("utf-8")
    rows = pd.read_json(io.StringIO(run("predict m.riata p.csv --interval 0.9 --json")[1]), lines=True)
    assert_allclose(rows[["lower", "upper"]], glm.predict_interval(POLICIES, 0.9))
    assert "Use --family quasipoisson or negative_binomial" in " ".join(
        run("glm p.csv --formula 'claims ~ 1' --family poisson")[1].split()
    )
    assert "so the family is binomial" in run("glm p.csv --formula 'use ~ age'")[1]
    assert "use --firth" in run("glm p.csv --formula 'I(area > 1) ~ area'")[1]


def predictions(run, line):
    status, output = run(line)
    assert status == 0
    return pd.read_csv(io.StringIO(output)).prediction


def test_a_label_that_could_be_a_missing_number_is_kept_when_it_fills_the_first_blocks(fit, monkeypatch):
    monkeypatch.setattr(formats, "_BLOCK_BYTES", 1)
    assert (
        "on 9,000 rows"
        in fit("arm,y\n" + "".join(f"{'none' if i < 8000 else 'drug'},{i % 7}\n" for i in range(9000)))[1]
    )


def test_a_model_remembers_how_its_file_was_read(run):
    table = POLICIES.assign(age=POLICIES.age.mask(POLICIES.index % 9 == 0), zip=np.resize(["01", "02", "10"], 300))
    table.fillna(-999.0).assign(use=table.use.mask(table.index % 2 == 0, table.use.str.upper())).to_csv(
        "p.csv", index=False
    )
    assert (
        run("glm p.csv --formula 'Claims ~ age + use:area + C(zip)' --na -999 --lower-case --missing impute --out m")[0]
        == 0
    )
    expected = riata.fit_glm(table, formula="claims ~ age + use:area + C(zip)", missing="impute").predict(table)
    assert_allclose(predictions(run, "predict m p.csv"), expected)


def test_a_row_of_gaps_keeps_its_place(run):
    (model := riata.fit(POLICIES[["age", "area"]], POLICIES.claims, lam=0.01, missing="impute")).save("m")
    (rows := pd.DataFrame({"age": [20, None, 60], "area": [1, None, 3]})).to_csv("p.csv", index=False)
    assert_allclose(predictions(run, "predict m p.csv"), model.predict(rows))


def test_parquet_gives_the_model_that_python_would(run):
    table = POLICIES.assign(zip=np.resize(["01", "NA", "10", "10", "10"], 300)).set_index("id")
    table.astype({"use": pd.CategoricalDtype(["work", "private"])}).to_parquet("p.parquet")
    expected = riata.fit_glm(pd.read_parquet("p.parquet"), "claims")
    assert run("glm p.parquet --target claims --out m")[0] == 0
    assert riata.load("m").terms == expected.terms
    assert_allclose(predictions(run, "predict m p.parquet --id id"), expected.predict(table))


def test_matrix_files(run):
    table = np.loadtxt(DIABETES, delimiter=",", skiprows=1)
    X, y = table[:, :-1], table[:, -1]
    np.save("all.npy", table), np.save("X.npy", X), np.save("y.npy", y)
    dump_svmlight_file(X, y, "all.svm", zero_based=False)
    for data, target in ("all.npy", "--target=-1"), ("X.npy", "--target y.npy"), ("all.svm", ""):
        assert run(f"fit {data} {target} --out m.riata")[0] == 0
        found = pd.read_csv(io.StringIO(run(f"predict m.riata {data}")[1])).prediction
        assert_allclose(found, riata.fit_cv(X, y).predict(X))


def test_predict_streams_and_names_a_bad_row_without_leaving_half_a_file(run, monkeypatch):
    monkeypatch.setattr(formats, "_BLOCK_BYTES", 1)
    riata.fit(POLICIES[["age", "use", "claims"]], "claims", lam=0.01).save("m.riata")
    rows = pd.concat([POLICIES] * 30, ignore_index=True)
    rows.loc[8000, "use"] = "taxi"
    rows.to_csv("p.csv", index=False)
    status, output = run("predict m.riata p.csv")
    assert (status, 5000 < len(output.splitlines()) < 8003) == (2, True)
    assert "'use' is 'taxi' in data row 8001, a level that the fit never saw; --unseen average" in output
    assert run("predict m.riata p.csv --out out.csv")[0] == 2
    assert sorted(path.name for path in Path().iterdir()) == ["m.riata", "p.csv"]
    assert len(run("predict m.riata p.csv --unseen average")[1].splitlines()) == 9001


def test_text_stays_text_in_a_spreadsheet(run):
    ids = ["=1+1", "+SUM(A1)", "-2+3", "@x", "-5", "NA", "a\rb", 'c,"d"']
    table = pd.DataFrame({"=id": ids, "x": range(8), "y": ["=yes", "no"] * 4})
    table.to_csv("p.csv", index=False, lineterminator="\r\n")
    riata.fit(table[["x", "y"]], "y", family="binomial", lam=0.001).save("m.riata")
    assert run("predict m.riata p.csv --id =id --out out.csv")[0] == 0
    found = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert found["'=id"].tolist() == ["'" + text for text in ids[:4]] + ids[4:]
    assert set(found["class"]) == {"'=yes", "no"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit p.csv", "--target"),
        ("fit p.csv --target claims --out p.csv", "would replace the data file"),
        ("fit p.csv --target claims --out a --report ./a", "would replace"),
        ("fit p.csv --target claims --out nowhere/m.riata", "does not exist"),
        ("fit p.csv --target use --drop nope", "--drop names 'nope'"),
        ("fit p.csv --target claims --encoding nope", "not known"),
        ("fit two.xlsx --target claims", "choose one with --sheet"),
        ("fit two.xlsx --target claims --sheet bad", "column 'age' has '#DIV/0!' in data row 1"),
        ("fit bad.xlsx --target y", "cannot be read"),
        ("fit bad.parquet --target y", "cannot be read"),
        ("fit bad.npy --target 0", "cannot be read"),
        ("fit bad.svm", "cannot be read"),
        ("glm p.csv --formula 'claims ~ agee'", "--formula names 'agee'"),
        ("glm p.csv --formula 'claims ~ age' --family tweedie", "--power"),
        ("fit bad.gz --target y", "bad.gz cannot be read"),
        ("predict p.csv p.csv", "not a riata model file"),
    ],
)
def test_other_mistakes_get_one_line(run, line, message):
    POLICIES.to_csv("p.csv", index=False)
    with pd.ExcelWriter("two.xlsx") as book:
        POLICIES[:9].to_excel(book, sheet_name="good", index=False)
        POLICIES[:9].assign(age=["#DIV/0!", *range(8)]).to_excel(book, sheet_name="bad", index=False)
    for suffix in "xlsx", "parquet", "npy", "svm", "gz":
        Path(f"bad.{suffix}").write_text("not what it says\n")
    status, output = run(line)
    assert (status, len(output.splitlines())) == (2, 1)
    assert message in output


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("--relax --repeats 2 --folds 3", {"relax": True, "repeats": 2, "folds": 3}),
        ("--corrected --l1-ratio 0.9 --measure mae", {"corrected": True, "l1_ratio": 0.9, "measure": "mae"}),
        ("--adaptive --time age --folds 3", {"adaptive": True, "time": "age", "folds": 3}),
        ("--folds loo", {"folds": "loo"}),
        ("--degree 2 --z-limit 3", {"degree": 2, "z_limit": 3}),
    ],
)
def test_the_options_for_choosing_reach_the_saved_model(run, patients, arguments, options):
    cv = riata.fit_cv(patients, "y", **options)
    assert run(f"fit --target y --out model {arguments}", "--", str(DIABETES)) == (0, cv.summary() + "\n")
    status, text = run("predict model", str(DIABETES))
    assert status == 0
    assert_allclose(pd.read_csv(io.StringIO(text)).prediction, cv.predict(patients))


def test_compare(run, patients):
    found = riata.compare(patients, "y", methods=["lasso", "forward selection"], folds=3, inner_folds=4)
    line = (
        f"compare {shlex.quote(str(DIABETES))} --target y --methods lasso forward-selection --folds 3 --inner-folds 4"
    )
    assert run(line) == (0, found.summary() + "\n")
    assert json.loads(run(line, "--json")[1])["methods"]["lasso"]["score"] == pytest.approx(found["lasso"].mean)


@pytest.mark.parametrize(
    ("line", "options", "header"),
    [
        (
            "--target band --grouped --family multinomial",
            {"y": "band", "family": riata.Multinomial(True)},
            "prediction_a,prediction_b,prediction_c,class",
        ),
        ("--target band", {"y": "band", "family": "multinomial"}, "prediction_a,prediction_b,prediction_c,class"),
        ("--target y --target MAP --family gaussian", {"y": ["y", "map"]}, "prediction_y,prediction_map"),
        (
            "--target y --target died --strata band --ties breslow",
            {"y": ["y", "died"], "strata": "band", "family": riata.Cox("breslow")},
            "prediction",
        ),
        (
            "--target y --penalty scad --concavity 5 --family huber",
            {"y": "y", "penalty": "scad", "concavity": 5, "family": "huber"},
            "prediction",
        ),
        (
            "--target y --family tweedie --power 1.5 --group-terms",
            {"y": "y", "family": riata.Tweedie(1.5), "feature_groups": "terms"},
            "prediction",
        ),
        (
            "--target died --link probit --group tc LDL --lasso-share 0.5",
            {
                "y": "died",
                "family": "binomial",
                "link": "probit",
                "feature_groups": {"tc": 0, "ldl": 0},
                "lasso_share": 0.5,
            },
            "prediction,class",
        ),
    ],
)
def test_further_families_and_penalties(run, patients, line, options, header):
    table = patients.assign(
        band=np.take(["a", "b", "c"], patients.age // 7 % 3), died=1 * (patients.glu + patients.index % 30 > 100)
    )
    table.to_csv("data.csv", index=False)
    assert json.loads(run(f"fit data.csv {line} --folds 3 --out model --report page.html --json")[1])["rows"] == 442
    model = riata.fit_cv(table, folds=3, **options).one_se
    status, text = run("predict model data.csv")
    assert (status, text.split()[0]) == (0, header)
    assert_allclose(
        pd.read_csv(io.StringIO(text)).filter(like="prediction"), model.predict(table).reshape(442, -1), rtol=1e-6
    )
    if model.family == "cox":
        curves = pd.read_csv(io.StringIO(run("predict model data.csv --times 90 200.5")[1]))
        assert_allclose(curves[["survival_90", "survival_200.5"]], model.survival(table, [90, 200.5]), rtol=1e-6)


def test_times_and_events_are_not_taken_for_counts(run, patients):
    patients.assign(died=patients.index % 2).to_csv("data.csv", index=False)
    status, text = run("glm data.csv --formula 'y + died ~ bmi'")
    assert (status, "give --family" in text) == (2, True)
    assert "hazard_ratio" in run("glm data.csv --formula 'y + died ~ bmi' --family cox --report page.html")[1]
    assert run("glm data.csv --formula 'y + died ~ bmi' --strata sex --out model")[0] == 0
    curves = pd.read_csv(io.StringIO(run("predict model data.csv --times 90")[1]))
    assert_allclose(curves[["survival_90"]], riata.load("model").survival(patients, 90))


def test_no_standardize_penalises_in_the_columns_own_units(tmp_path):
    assert main(["fit", str(DIABETES), "--target", "y", "--no-standardize", "--out", str(tmp_path / "m.riata")]) == 0
    expected = riata.fit_cv(pd.read_csv(DIABETES), "y", standardize=False).one_se
    assert_allclose(riata.load(tmp_path / "m.riata").coef, expected.coef)
