"""The command, on the diabetes data and on that file as people save it."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import riata
from riata.command import main

DIABETES = Path(__file__).parent.parent / "examples/diabetes.csv"
TEXT = DIABETES.read_text()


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
    ],
    ids=range(9),
)
def test_other_ways_of_saving_give_the_same_result(fit, text, arguments):
    assert fit(text, *arguments) == fit(TEXT)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("21.6", "#DIV/0!", 1), "column 'bmi' has '#DIV/0!' in data row 2"),
        (TEXT.replace("21.6", "", 1), "column 'bmi' is empty in data row 2"),
        (TEXT.replace("21.6", "21_6", 1), "'21_6'"),
        (TEXT.replace(",", ";").replace(".", ","), "decimal point"),
        (TEXT + "1,2,3\n", "is empty in data row 443"),
        (TEXT + "1," * 11 + "1\n", "too many cells"),
        ("Diabetes study\n" + TEXT, "--skip"),
        (TEXT.replace("sex", "age"), "repeats 'age'"),
        (TEXT.replace("age", "âge").encode("latin-1"), "UTF-8"),
        ("", "no rows"),
        ("y\n1\n2\n", "no column beside"),
    ],
    ids=range(11),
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
