"""Certificates, and the grouping report."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import FAMILIES, Objective, simulate
from random_problems import random_problem
from scipy import sparse

import riata


@pytest.mark.parametrize("seed", range(60))
def test_certificates_of_random_problems(seed):
    X, y, options = random_problem(seed)
    rows, objective = {key: options[key] for key in ("weights", "offset") if key in options}, Objective(X, y, **options)
    model = riata.fit_path(X, y, lambdas=9, **options)[3]
    certificate = model.certify(X, y, **rows)
    assert certificate.gap <= 1e-6
    assert certificate.kkt <= 2e-3
    wrong = replace(model, coef=np.clip(model.coef * 1.2, objective.lower, objective.upper))
    excess = (
        objective.value(model.lam, wrong.intercept, wrong.coef)
        - objective.value(model.lam, model.intercept, model.coef)
    ) / objective.null
    assert wrong.certify(X, y, **rows).gap == pytest.approx(excess, rel=1e-5, abs=2e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_residuals_by_column(family):
    X, y = simulate(family, 60, 8)
    model = riata.fit(X, y, family=family, lam=0.05, l1_ratio=0.7)
    Z, other = (X - X.mean(axis=0)) / X.std(axis=0), np.roll(y, 1)
    gradients = Z.T @ (model.predict(X) - other) / 60 + 0.05 * 0.3 * model.coef * X.std(axis=0)
    expected = (
        np.where(model.coef, np.abs(gradients + 0.035 * np.sign(model.coef)), np.maximum(np.abs(gradients) - 0.035, 0))
        / 0.05
    )
    certificate = model.certify(X, other)
    assert_allclose(certificate.residuals, expected, atol=1e-12)
    assert certificate.kkt == pytest.approx(expected.max())
    assert certificate.gap > 0.01
    assert certificate.table(1).labels == [f"x{expected.argmax()}"]


@pytest.mark.parametrize(
    "fit",
    [
        lambda t: riata.fit(t, "y", lam=1, l1_ratio=0.5, corrected=True),
        lambda t: riata.fit(t, "y", lam=3, relax=True, categorical=["sex"]),
        lambda t: riata.fit(t, "y", lam=1, adaptive=True, degree=2, z_limit=3, weights="age"),
        lambda t: riata.fit(t, "y", lam=0.01, family="gamma"),
        lambda t: riata.fit(t, "y", lam=0.1, family=riata.Tweedie(1.5), exposure="age"),
        lambda t: riata.fit(t, "sex", lam=0.01, family="binomial", link="cloglog"),
        lambda t: riata.fit(t, "y", lam=0, lower=0),
        lambda t: riata.fit_stepwise(t, "y", family="poisson", max_columns=3).best,
        lambda t: riata.fit_glm(t, formula="y ~ bs(bmi, df=4) + C(sex)", family="poisson"),
    ],
)
def test_every_kind_of_saved_model(fit, patients, tmp_path):
    fit(patients).save(tmp_path / "model")
    model = riata.load(tmp_path / "model")
    assert model.certify(patients).gap < 1e-6 < model.certify(patients[:200]).gap


def test_what_cannot_be_certified():
    X, y = simulate("binomial", 30, 3)
    for model, rows, message in (
        (riata.fit(X, y, lam=0.1, weights=1 + y), (X, y), "had weights"),
        (riata.fit(X, y, lam=0.1), (X[:, :2], y), "2 columns"),
        (riata.fit(X, y, lam=0.1, relax=True, blend=0.5), (X, y), "no objective"),
        (riata.fit_glm(X, y, family="binomial", firth=True), (X, y), "Firth"),
    ):
        with pytest.raises(riata.InputError, match=message):
            model.certify(*rows)


def two_groups(seed=0):
    rng = np.random.default_rng(seed)
    hidden = rng.standard_normal((150, 2))
    X = np.hstack(
        [
            hidden[:, [0, 0, 0, 1, 1]] * [1, -1, 5, 1, 1] + 0.03 * rng.standard_normal((150, 5)),
            rng.standard_normal((150, 7)),
        ]
    )
    return X, hidden @ [3, -2] + rng.standard_normal(150)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_the_lasso_picks_and_the_elastic_net_shares(storage):
    X, y = two_groups()
    lasso, net = (riata.fit(storage(X), y, lam=0.5, l1_ratio=mix).grouping(storage(X), y) for mix in (1, 0.5))
    assert list(map(set, lasso.clusters)) == list(map(set, net.clusters)) == [{"x0", "x1", "x2"}, {"x3", "x4"}]
    assert lasso.arbitrary
    assert "picked the others" in repr(lasso)
    assert not net.arbitrary
    assert np.isnan(lasso.pairs["bound"]).all()


def test_the_guarantee():
    X, y = two_groups()
    model = riata.fit(X, y, lam=0.5, l1_ratio=0.4)
    pairs, effects, correlations = model.grouping(X, y).pairs, model.coef * X.std(axis=0), np.corrcoef(X.T)
    assert len(pairs) == 4
    for label in pairs.labels:
        i, j = (int(name[1:]) for name in label.split(", "))
        r, row = correlations[i, j], pairs.row(label)
        assert row == pytest.approx(
            {
                "correlation": r,
                "difference": abs(abs(effects[i]) - abs(effects[j])),
                "bound": y.std() * np.sqrt(2 * (1 - abs(r))) / 0.3,
            }
        )
        assert row["difference"] <= row["bound"]
    for options in {"penalty_factor": {3: 1.01}}, {"lower": {3: -0.5}}:
        pairs = riata.fit(X, y, lam=0.5, l1_ratio=0.4, **options).grouping(X, y).pairs
        assert np.isnan(pairs["bound"]).tolist() == ["x3" in label for label in pairs.labels]


def test_no_square_matrix_is_formed():
    X, y = simulate("gaussian", 40, 6000, correlation=0)
    X[:, 5999] = X[:, 17]
    model = riata.fit(X, y, lam=1, l1_ratio=0)
    tracemalloc.start()
    clusters = model.grouping(X, y, threshold=0.95).clusters
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(map(set, clusters)) == [{"x17", "x5999"}]
    assert peak < 6000**2 * 8 / 3


def test_an_empty_model_has_no_clusters():
    X, y = two_groups()
    assert "0 clusters" in repr(riata.fit(X, y, lam=100).grouping(X, y))
