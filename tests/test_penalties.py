"""Group and concave penalties, against closed forms and other libraries."""

import json
from pathlib import Path

import numpy as np
import pytest
from general_oracle import simple_case
from numpy.testing import assert_allclose
from scipy.linalg import hadamard

import riata

PEERS = json.loads((Path(__file__).parent / "reference/peers.json").read_text())
ORTHOGONAL, Z = hadamard(16)[:, 1:10] * 1.0, np.array([3.5, -2.4, 1.6, 0.9, -0.4, 0.1, 1.2, -5, 0.7])


def soft(values, level):
    return np.sign(values) * np.maximum(np.abs(values) - level, 0)


@pytest.mark.parametrize(("mix", "share"), [(1, 0), (0.6, 0), (1, 0.3), (0.6, 0.3), (1, 1)])
def test_groups_on_an_orthogonal_design(mix, share):
    labels, inner = np.array(list("abacccdbe")), soft(Z, mix * share)
    sizes, norms = (labels[:, None] == labels).sum(axis=1), np.sqrt((labels[:, None] == labels) @ inner**2)
    expected = inner * np.maximum(1 - mix * (1 - share) * np.sqrt(sizes) / np.maximum(norms, 1e-9), 0) / (2 - mix)
    model = riata.fit(ORTHOGONAL * 7, ORTHOGONAL @ Z, lam=1, l1_ratio=mix, feature_groups=labels, lasso_share=share)
    assert_allclose(model.coef * 7, expected, atol=1e-9)


def test_concave_penalties_on_an_orthogonal_design():
    def fit(**options):
        return 7 * riata.fit(ORTHOGONAL * 7, ORTHOGONAL @ Z, **options).coef

    size = np.abs(Z)
    assert_allclose(fit(lam=1, penalty="mcp"), np.where(size > 3, Z, soft(Z, 1) * 1.5), atol=1e-9)
    scad = np.select([size <= 2, size <= 3.7], [soft(Z, 1), soft(Z, 3.7 / 2.7) * 2.7 / 1.7], Z)
    assert_allclose(fit(lam=1, penalty="scad"), scad, atol=1e-9)
    with_ridge = np.where(size > 4, Z / 2, soft(Z, 1) / 1.5)
    assert_allclose(fit(lam=2, l1_ratio=0.5, penalty="MCP", concavity=2), with_ridge, atol=1e-9)


def test_several_responses_on_an_orthogonal_design():
    effects = np.column_stack([Z, Z[::-1] / 2])
    model = riata.fit(ORTHOGONAL, ORTHOGONAL @ effects + [1e9, -3], lam=1)
    assert_allclose(model.coef, effects * np.maximum(1 - 1 / np.linalg.norm(effects, axis=1), 0)[:, None], atol=1e-6)
    assert_allclose(model.intercept, [1e9, -3])


@pytest.mark.parametrize("name", ["group", "logistic group", "mcp", "scad", "tweedie"])
def test_against_adelie_skglm_and_glum(patients, name):
    X, y, groups = patients.drop(columns="y"), patients.y / 100, {"feature_groups": [0, 0, 1, 1, 2, 2, 2, 2, 3, 3]}
    y, options = {
        "group": (y, groups),
        "logistic group": (y > 1.4, groups | {"family": "binomial"}),
        "mcp": (y, {"penalty": "mcp", "concavity": 8}),
        "scad": (y, {"penalty": "scad", "concavity": 9}),
        "tweedie": (y * (np.arange(442) % 3 > 0), {"family": riata.Tweedie(1.5), "l1_ratio": 0.5}),
    }[name]
    path = riata.fit_path((X - X.mean()) / X.std(ddof=0), y, lambdas=np.geomspace(0.45, 0.01, 40), tol=1e-13, **options)
    found = np.column_stack([path.intercepts, path.coefs.toarray()])[9::10]
    assert_allclose(found[: len(PEERS[name])], PEERS[name], atol=2e-6)


def test_a_term_enters_or_leaves_whole(patients):
    patients["band"] = (patients.age // 20).astype(str)
    options = {"formula": "y ~ band + bs(bmi, df=4) + ltg + hdl", "lambdas": 30}
    path = riata.fit_path(patients, feature_groups="terms", **options)
    used = path.coefs.toarray() != 0
    for term in used[:, :4], used[:, 4:8]:
        assert set(term.sum(axis=1)) == {0, 4}
    by_name = riata.fit_path(patients, feature_groups={"band": "a", "bmi": "b"}, **options)
    assert_allclose(by_name.coefs.toarray(), path.coefs.toarray(), rtol=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_the_grid_starts_where_the_first_group_enters(family):
    case = simple_case(family, "sparse group", 50, 300)
    top = riata.fit_path(case.X, case.y, **case.arguments(lambdas=2)).lambdas[0]
    path = riata.fit_path(case.X, case.y, **case.arguments(lambdas=[top, 0.995 * top]))
    assert (path.df > 0).tolist() == [False, True]
    assert case.kkt(path[0]) < 1e-6


def test_budgets_and_refits_of_groups():
    case = simple_case("gaussian", "group", 80, 9)
    model, labels = riata.fit(case.X, case.y, budget=1, **case.options), case.options["feature_groups"]
    norms = np.sqrt(np.bincount(labels) * np.bincount(labels, (model.coef * case.s) ** 2))
    assert norms.sum() == pytest.approx(1, rel=1e-6)
    refit = riata.fit(case.X, case.y, lam=model.lam, relax=True, **case.options)
    assert_allclose(refit.coef[model.used], riata.fit_glm(case.X[:, model.used], case.y).coef)


def test_a_concave_path_ends_where_the_classes_are_separated():
    case = simple_case("binomial", "mcp", 40, 200)
    path, cv = (verb(case.X, case.y, **case.arguments()) for verb in (riata.fit_path, riata.fit_cv))
    assert 1 < len(cv.lambdas) <= len(path) < 100
    assert np.isfinite(cv.mean).all()
    with pytest.warns(riata.ConvergenceWarning):
        given = riata.fit_path(case.X, case.y, **case.arguments(lambdas=path.lambdas[0] * np.array([0.95, 0.01])))
    assert given.converged.tolist() == [True, False]
    assert len(riata.fit_path(case.X, case.y, **case.arguments(l1_ratio=0.5))) == 100


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_sweeps_in_single_precision_reach_any_tolerance_in_any_units(unit):
    case = simple_case("gaussian", "group", 100, 1500)
    case.options["feature_groups"], case.y = np.arange(1500) // 10, case.y * unit
    model = riata.fit(case.X, case.y, lam=0.01 * unit, tol=1e-13, **case.options)
    assert model.df > 300
    assert case.kkt(model) < 1e-6
