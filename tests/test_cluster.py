"""Fits on a real local Dask cluster equal those in memory."""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
from oracle import Objective
from test_devices import assert_same_path, data

import riata
from riata.cluster.shards import Blocks

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

# Dask leaves some sockets to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options, silence_logs=50) as cluster, distributed.Client(cluster) as started:
        yield started


def uneven(values, *shares):
    """With an empty chunk among them."""
    edges = (np.array([0, *(shares or (0.2, 0.2, 0.7)), 1]) * len(values)).astype(int)
    return da.from_array(values, (tuple(np.diff(edges).tolist()), *values.shape[1:]))


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("shape", [(3000, 12), (40, 600)])
def test_a_path_on_a_cluster_meets_the_optimality_conditions(client, shape, family):
    X, y = data(*shape, family, np.float32)
    weights = np.random.default_rng(1).integers(0, 3, len(y))
    there = uneven(X).rechunk({1: shape[1] // 2 + 1})
    path = riata.fit_path(there, uneven(y, 0.5), family=family, weights=weights, lambdas=8)
    assert max(map(Objective(X, y, family, weights=weights).kkt, path)) < (1e-8 if family == "gaussian" else 1e-3)
    predicted = path.predict(there)
    assert isinstance(predicted, da.Array)
    np.testing.assert_allclose(predicted.compute(), path.predict(X), rtol=1e-12)


def test_chunks_of_unknown_length(client):
    X, y = data(2000, 5, "binomial")
    kept, labels = X[:, 0] > 0, np.where(y, "yes", "no")
    there, mask = uneven(X), uneven(kept)
    model = riata.fit(there[mask], uneven(labels)[mask], lam=0.01, family="binomial")
    np.testing.assert_allclose(
        model.coef, riata.fit(X[kept], labels[kept], lam=0.01, family="binomial").coef, atol=1e-3
    )
    np.testing.assert_array_equal(model.predict(there[mask], kind="class"), model.predict(X[kept], kind="class"))


def test_a_worker_that_dies_in_mid_fit_changes_nothing(client, monkeypatch):
    X, y = data(4000, 8, "binomial")
    there, rounds, joined = (da.from_array(X, (500, -1)), da.from_array(y, 700)), [], Blocks.joined
    expected = riata.fit_path(*there, family="binomial", lambdas=10)
    before = set(client.run(os.getpid).values())

    def killing(*given):
        rounds.append(None)
        if len(rounds) == 14:
            os.kill(min(before), 9)
        return joined(*given)

    monkeypatch.setattr(Blocks, "joined", killing)
    found = riata.fit_path(*there, family="binomial", lambdas=10)
    client.wait_for_workers(2)
    assert len(rounds) > 18
    assert set(client.run(os.getpid).values()) != before
    np.testing.assert_array_equal(found.coefs.toarray(), expected.coefs.toarray())


@pytest.fixture
def policies():
    rng, n = np.random.default_rng(0), 3000
    table = pd.DataFrame(rng.standard_normal((n, 3))).add_prefix("x")
    table = table.assign(
        cars=rng.integers(0, 3, n), area=np.sort(rng.choice(list("abcd"), n))[::-1], fold=np.arange(n) % 3
    )
    table = table.assign(years=rng.uniform(1, 2, n))
    return table.assign(claims=rng.poisson(table.years * np.exp(table.x0 / 3 + (table.area == "b"))))


def test_a_data_frame_on_a_cluster(client, policies):
    frame, options = dd.from_pandas(policies, 4), {"family": "poisson", "exposure": "years"}
    ours, host = (riata.fit_glm(X, formula="claims ~ x0 * area + C(cars)", **options) for X in (frame, policies))
    assert ours.terms == host.terms
    np.testing.assert_allclose(ours.conf_int(), host.conf_int(), atol=1e-7)
    assert (ours.aic, ours.null_deviance) == pytest.approx((host.aic, host.null_deviance))
    assert "Dispersion" in pickle.loads(pickle.dumps(ours)).summary()
    np.testing.assert_allclose(ours.predict(frame), host.predict(policies), rtol=1e-6)
    ours, host = (riata.fit_cv(X, X.claims, folds="fold", lambdas=5, **options) for X in (frame, policies))
    np.testing.assert_allclose(ours.mean, host.mean, rtol=1e-4)
    new = policies[:3].assign(area="z")
    np.testing.assert_allclose(
        ours.best.predict(new, unseen="average"), host.best.predict(new, unseen="average"), rtol=1e-3
    )


@pytest.fixture
def in_process():
    """The same tasks without the network, which is quicker for the many options."""
    import dask

    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gaussian", {"l1_ratio": [0, 0.5], "penalty_factor": {0: 0}}),
        ("gaussian", {"measure": "mae", "fit_intercept": False, "lower": 0}),
        ("gaussian", {"penalty": "mcp", "concavity": 30}),
        ("gaussian", {"relax": True}),
        ("gaussian", {"adaptive": True}),
        ("binomial", {"family": "binomial", "measure": "misclassification", "penalty_factor": {0: 0}}),
        ("binomial", {"family": "binomial", "link": "probit", "offset": np.linspace(0, 1, 600), "l1_ratio": 0}),
        ("poisson", {"family": riata.NegativeBinomial(4), "feature_groups": [0, 0, 1, 1, 2, 2]}),
        ("gamma", {"family": "gamma", "offset": np.linspace(0, 1, 600)}),
        ("multinomial", {"family": "multinomial"}),
    ],
    ids=lambda value: str(value)[:60],
)
def test_cross_validation_equals_that_in_memory(in_process, kind, options):
    X, y = data(600, 6, kind)
    options = {"lambdas": [0.2, 0.05, 0.01], "folds": np.arange(600) % 2, "tol": 1e-9} | options
    ours, host = riata.fit_cv(uneven(X), uneven(y), **options), riata.fit_cv(X, y, **options)
    np.testing.assert_allclose(ours.mean, host.mean, rtol=1e-4)
    assert_same_path(ours.path, host.path)


def test_thousands_of_columns_are_screened(in_process):
    X, y = data(2200, 2100, "binomial", np.float32)
    options = {"family": "binomial", "lambdas": [0.1, 0.05]}
    assert_same_path(riata.fit_path(uneven(X), y, **options), riata.fit_path(X, y, **options))


@pytest.mark.parametrize(
    ("kind", "options"), [("cox", {"family": "cox"}), ("gaussian", {"l1_ratio": [0, 0.1]})], ids=str
)
def test_wide_data_takes_every_model(in_process, kind, options):
    X, y = data(40, 300, kind)
    options = {"lambdas": [0.5, 0.3], "folds": 3} | options
    host = riata.fit_cv(X, y, **options)
    np.testing.assert_allclose(
        riata.fit_cv(da.from_array(X, (15, 110)), uneven(y), **options).mean, host.mean, rtol=1e-3
    )
    frame = dd.from_pandas(pd.DataFrame(X).add_prefix("g"), 2)
    np.testing.assert_allclose(riata.fit_cv(frame, y, **options).mean, host.mean, rtol=1e-3)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gaussian", {"weights": np.linspace(0.5, 2, 600), "covariance": "HC3"}),
        ("binomial", {"family": "binomial", "firth": True}),
        ("poisson", {"family": riata.Tweedie(1.5), "covariance": "HC1"}),
        ("gamma", {"family": "gamma", "link": "inverse"}),
        ("multinomial", {"family": "multinomial"}),
    ],
    ids=lambda value: str(value)[:40],
)
def test_standard_errors_equal_those_in_memory(in_process, kind, options):
    X, y = data(600, 5, kind)
    X[:, 4] = X[:, 3] + 1e-4 * X[:, 4] * (kind == "gaussian") + X[:, 4] * (kind != "gaussian")
    ours, host = riata.fit_glm(uneven(X), uneven(y), **options), riata.fit_glm(X, y, **options)
    np.testing.assert_allclose(ours.conf_int(), host.conf_int(), rtol=1e-5, atol=1e-7)
    assert ours.aic == pytest.approx(host.aic)


def test_x_and_y_from_one_shuffle_stay_paired(in_process):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.standard_normal(3000), "k": rng.integers(0, 50, 3000)}).eval("y = 2 * x")
    mixed = dd.from_pandas(table, 6).shuffle("k", shuffle_method="disk")
    assert riata.fit(mixed[["x"]], mixed.y, lam=1e-6).coef == pytest.approx([2], abs=1e-4)
    assert list(riata.fit(mixed.drop(columns="k"), mixed.y, lam=0.1).feature_names) == ["x"]
    model = riata.fit(table[["x"]], 0 * table.y, offset=table.y, lam=1e-6)
    assert abs(model.predict(mixed[["x"]], offset=mixed.y).compute()).max() < 1e-3


def test_calls_on_the_same_collections_can_follow_each_other(client):
    X, y = data(400, 4)
    there, values, expected = uneven(X), uneven(y, 0.5), riata.fit(X, y, lam=0.1, offset=y / 2)
    for _ in range(5):
        model = riata.fit(there, values, lam=0.1, offset=values / 2)
        np.testing.assert_allclose(model.predict(there, offset=values), expected.predict(X, offset=y))
    frame = dd.from_pandas(pd.DataFrame(X).add_prefix("x"), 2)
    for _ in range(5):
        np.testing.assert_allclose(model.predict(frame, offset=frame.x0), expected.predict(X, offset=X[:, 0]))


def test_separation_is_found(in_process):
    X, y = data(600, 4, "binomial")
    X[:, 2] = (np.arange(600) % 50 == 0) * y
    with pytest.raises(riata.SeparationError) as caught:
        riata.fit_glm(uneven(X), y, family="binomial")
    assert caught.value.columns == ("x2",)
    with pytest.raises(riata.SeparationError):
        riata.fit_glm(uneven(X), np.digitize(X[:, 0], [0.5, 1.5]), family="multinomial")


def test_folds_do_not_depend_on_the_chunks_and_keep_groups_together(in_process):
    X, y = data(600, 5)
    first, second = (riata.fit_cv(each, y, repeats=2, folds=3) for each in (uneven(X), da.from_array(X, (77, 2))))
    np.testing.assert_allclose(first.mean, second.mean)
    assert not np.allclose(first.mean, riata.fit_cv(uneven(X), y, repeats=2, folds=3, seed=1).mean)
    assert riata.fit_cv(uneven(X), y, fold_groups=np.arange(600) % 10, lambdas=3).n_folds == 10
    assert (
        riata.fit_cv(uneven(np.tile(X, (4, 1))), np.tile(y, 4), fold_groups=np.arange(2400) // 2, folds=3).n_folds == 3
    )
    groups = np.arange(600) % 30
    X, y = np.eye(30)[groups], np.random.default_rng(0).standard_normal(30)[groups]
    assert (
        riata.fit_cv(uneven(X), y, fold_groups=groups, folds=3).mean.min()
        > 0.8 * y.var()
        > 10 * riata.fit_cv(uneven(X), y).mean.min()
    )


def test_what_travels_does_not_grow_with_the_rows(in_process, monkeypatch):
    import cloudpickle

    sizes, calls, joined, each = [], Blocks._calls, Blocks.joined, Blocks.each

    def measured(value):
        sizes.append(len(cloudpickle.dumps(value)))
        return value

    monkeypatch.setattr(Blocks, "_calls", lambda self, *given: calls(self, *measured(given)))
    monkeypatch.setattr(Blocks, "joined", lambda *given: measured(joined(*given)))
    monkeypatch.setattr(Blocks, "each", lambda *given: measured(each(*given)))
    X, y = data(100_000, 5, "binomial")
    riata.fit_cv(uneven(X), uneven(y), family="binomial", folds=2, lambdas=5)
    riata.fit_glm(uneven(X), uneven(y), family="binomial")
    assert max(sizes) < 25_000


def test_missing_values_are_dropped_or_named(in_process, policies):
    policies.loc[:800, "x1"] = policies.loc[2900, "x2"] = np.nan
    frame = dd.from_pandas(policies, 4)
    ours, host = (riata.fit(X, "claims", lam=0.01, missing="drop") for X in (frame, policies))
    np.testing.assert_allclose(ours.coef, host.coef, atol=1e-9)
    assert ours.schema.n_dropped == 802
    with pytest.raises(riata.InputError, match=r"missing in 'x2' \(1, first in row 2900\)"):
        riata.fit(frame, "claims", lam=0.01, drop=["x1"])


def test_bad_values_and_other_requests_are_named(in_process, policies):
    X, y = data(600, 5)
    bad = np.where(np.arange(600) == 500, np.nan, y)
    for call, message in (
        (lambda: riata.fit(uneven(X * (bad / y)[:, None]), y, lam=1), "NaN in column 0 .* row 500"),
        (lambda: riata.fit(uneven(X), uneven(bad), lam=1), "y has NaN in row 500"),
        (lambda: riata.fit(uneven(X), y, weights=bad**2, lam=1), "weights has NaN in row 500"),
        (lambda: riata.fit(uneven(X), uneven(y[1:]), lam=1), "y has 599 rows"),
        (lambda: riata.fit(uneven(X), np.ones(600), family="binomial", lam=1), "one class"),
        (lambda: riata.fit(uneven(X), X[:, :2], family="cox", lam=1), "risk sets"),
        (lambda: riata.fit(uneven(X), y, lam=1, degree=2), "not offered"),
        (lambda: riata.fit_cv(uneven(X), y, folds="loo"), "not offered"),
        (lambda: riata.fit_cv(uneven(X), y, predictions=True), "not offered"),
        (lambda: riata.fit_cv(uneven(X), y > 0, family="binomial", measure="auc", lambdas=2), "AUC needs all"),
        (lambda: riata.fit_glm(uneven(X), y, clusters=y > 0), "clusters= needs all"),
        (lambda: riata.fit(uneven(X), da.ma.masked_greater(uneven(y), 2), lam=1), "masked"),
        (lambda: riata.fit_glm(dd.from_pandas(policies, 2), formula="scale(x1) ~ x0"), "centre of scale"),
        (lambda: riata.stability(uneven(X), y), "not offered"),
        (lambda: riata.validate(uneven(X), y), "not offered"),
        (lambda: riata.nested_cv(uneven(X), y, folds=2), "not offered"),
        (lambda: riata.fit_glm(dd.from_pandas(policies, 2), formula="claims ~ bs(x0, df=4)"), "knots"),
    ):
        with pytest.raises(riata.InputError, match=message):
            call()


def test_proportions_with_their_trials_are_counts(client):
    X, rng = data(900, 4)[0], np.random.default_rng(0)
    trials = rng.integers(1, 9, len(X))
    successes = rng.binomial(trials, 0.3)
    there = riata.fit_glm(uneven(X), uneven(successes / trials, 0.5), weights=trials, family="binomial")
    here = riata.fit_glm(X, np.column_stack([successes, trials - successes]), family="binomial")
    np.testing.assert_allclose(there.conf_int(), here.conf_int(), atol=1e-8)
    np.testing.assert_allclose(there.aic, here.aic)
    with pytest.raises(riata.InputError, match="Give proportions"):
        riata.fit_glm(uneven(X), successes / trials, weights=trials + (np.arange(900) == 899) / 2, family="binomial")
