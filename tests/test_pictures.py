"""Plots and the report."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from oracle import simulate
from saved_examples import MAKERS, TABLE

import riata

X, Y = simulate("gaussian", 80, 30)
HOSTILE = "</td><script>document.title='run'</script> $\\frac{$ <img src=x>"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize("against", ["lambda", "norm", "deviance"])
def test_the_path(against):
    path, given = riata.fit_path(X, Y), pyplot.subplots()[1]
    assert path.plot(given, against=against, labelled=12) is given
    effects = path.coefs.toarray() * X.std(axis=0)
    x = {"lambda": path.lambdas, "norm": np.abs(effects).sum(axis=1), "deviance": path.deviance_ratio}[against]
    for line, label in zip(given.lines, given.texts, strict=False):
        assert_allclose(line.get_xydata(), np.column_stack([x, effects[:, int(label.get_text()[1:])]]))
    assert (len(given.texts), len(given.collections[0].get_segments())) == (12, 18)
    assert np.diff(np.sort([label.xyann[1] for label in given.texts])).min() > 0.04


def test_the_error_curves():
    cv = riata.fit_cv(X, Y, l1_ratio=[0.3, 1])
    axes = cv.plot()
    for bars, curve in zip(axes.containers, cv.curves, strict=True):
        assert_allclose(bars[0].get_ydata()[::-1], curve.mean)
        assert_allclose(np.diff(np.array(bars[2][0].get_segments())[::-1, :, 1])[:, 0], 2 * curve.se)
    assert [line.get_xdata()[0] for line in axes.lines if "λ =" in line.get_label()] == [cv.lambda_min, cv.lambda_1se]


def test_criteria_steps_validation_and_comparison():
    path = riata.fit_path(X, Y)
    values = path.criterion("bic")
    assert_allclose(path.plot_criterion().lines[0].get_ydata()[::-1], values)
    validation = riata.validate(X, Y)
    drawn = [line.get_ydata()[::-1] for line in validation.plot().lines[:2]]
    assert_allclose(drawn, [validation.training, validation.curve.mean])
    steps = riata.fit_stepwise(X, Y, criterion="bic", max_columns=6)
    assert_allclose(steps.plot().lines[0].get_ydata(), steps.values)
    comparison = riata.compare(X, Y, methods=["ridge", "lasso"], folds=3, inner_folds=3)
    segments = np.array(comparison.plot().collections[0].get_segments())
    assert_allclose(segments[:, :, 0].T, [comparison.table["lower"], comparison.table["upper"]])


def test_coefficients_with_and_without_intervals():
    model, glm = riata.fit(X, Y, lam=0.1), riata.fit_glm(X[:, :4], Y > 0, family="binomial")
    assert [label.get_text() for label in model.plot().get_yticklabels()] == list(model.selected)
    segments = np.array(glm.plot_coefficients().collections[0].get_segments())
    assert_allclose(segments[:, :, 0], np.exp(glm.conf_int()[1:]))


@pytest.mark.parametrize("lambdas", [[100], [1, 0.1, 0], [0]])
def test_odd_grids_and_names_can_be_drawn(lambdas):
    cv = riata.fit_cv(X[:, :2], Y, lambdas=lambdas, feature_names=[HOSTILE, "_hidden"])
    for result in cv, cv.path, cv.best:
        result.plot().figure.canvas.draw()


@pytest.mark.parametrize("name", MAKERS)
def test_every_result_has_a_report_also_after_loading(name, tmp_path):
    result = MAKERS[name]()
    result.save(tmp_path / "model")
    for each in result, riata.load(tmp_path / "model"):
        each.report(tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text("utf-8")
        assert {"Data", "Coefficients", "Diagnoses", "To repeat this"} <= set(re.findall("<h2>(.*?)</h2>", page))
        assert not re.search(r'(src|href)="(?!data:)', page)


def test_the_reported_call_repeats_the_fit(tmp_path):
    cv = riata.fit_cv(
        TABLE, "count", missing="drop", family=riata.Tweedie(1.2), weights="years", penalty_factor={"x": 0}, lambdas=5
    )
    cv.report(tmp_path / "report.html")
    call = html.unescape(re.search("<pre>(.*)</pre>", (tmp_path / "report.html").read_text("utf-8"))[1])
    assert eval(call, {"riata": riata, "table": TABLE}).summary() == cv.summary()


BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
PROBE = """<iframe src="report.html" width="400"></iframe><script>onload = () => {
  const page = frames[0].document;
  document.body.textContent = JSON.stringify({
    title: page.title, widths: [...page.images].map(image => image.naturalWidth), scripts: page.scripts.length,
    cells: [...page.querySelectorAll("td")].map(cell => cell.textContent),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth});
}</script>"""


@pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")
@pytest.mark.parametrize(("verb", "pictures"), [(riata.fit_cv, 3), (riata.fit_glm, 2)])
def test_the_report_in_a_browser(verb, pictures, tmp_path):
    verb(X[:, :3], 9 * X[:, :3].sum(axis=1) + Y, feature_names=[HOSTILE, "遺伝子", "x"]).report(
        tmp_path / "report.html"
    )
    (tmp_path / "probe.html").write_text(PROBE)
    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    flags = ["--headless", "--no-first-run", "--allow-file-access-from-files", *(f"--disable-{part}" for part in quiet)]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        BROWSER,
        *flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        (tmp_path / "probe.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=90).stdout.decode()
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert seen["title"].startswith("Gaussian")
    assert {HOSTILE, "遺伝子"} <= set(seen["cells"])
    assert (seen["scripts"], seen["overflow"], len(seen["widths"])) == (0, 0, pictures)
    assert min(seen["widths"]) > 500
