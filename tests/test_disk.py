"""Fits from disk equal those in memory, within their passes and their memory."""

import json
import threading
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from oracle import Objective
from test_devices import assert_same_path, data

import riata
from riata import mapped
from riata.command import main
from riata.design import disk
from riata.design.disk import DiskDesign
from riata.design.lockstep import Lockstep
from riata.workers import Workers


@pytest.fixture
def saved(tmp_path):
    def save(X, order="C"):
        np.save(tmp_path / "X.npy", np.asarray(X, order=order))
        return tmp_path / "X.npy"

    return save


@pytest.fixture
def on_disk(monkeypatch):
    """Makes any mapped file count as large, and cuts it into many tiles."""
    monkeypatch.setattr(mapped, "LARGE_BYTES", 0)
    monkeypatch.setattr(mapped, "_USUAL_SHARE", 30)
    monkeypatch.setattr(disk, "_BAND_BYTES", 20_000)
    monkeypatch.setattr(disk, "_TILE_ENTRIES", 4000)


@pytest.fixture
def passes(monkeypatch):
    """A note of each use of the file. Every one counts as a whole pass."""
    made = []

    def counting(method):
        return lambda *given: made.append(method.__name__) or method(*given)

    for name in "_visit", "row_bands", "_streamed", "times":
        monkeypatch.setattr(DiskDesign, name, counting(getattr(DiskDesign, name)))
    return made


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.int8, ">f2"])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("shape", [(70, 1500), (3000, 80)])
def test_a_path_meets_the_optimality_conditions(saved, on_disk, passes, shape, family, dtype, order):
    X, y = data(*shape, family, dtype)
    weights = np.random.default_rng(1).integers(0, 3, len(y))
    path = riata.fit_path(saved(X, order), y, family=family, weights=weights, lambdas=15)
    assert passes
    assert max(map(Objective(X, y, family, weights=weights).kkt, path)) < (1e-8 if family == "gaussian" else 1e-3)
    np.testing.assert_allclose(path[9].predict(saved(X, order)), path[9].predict(X), rtol=1e-12)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gaussian", {"l1_ratio": [0, 0.1, 1]}),
        ("gaussian", {"fit_intercept": False, "penalty_factor": {0: 0}, "relax": True}),
        ("gaussian", {"repeats": 2}),
        ("poisson", {"family": "poisson"}),
        ("multinomial", {"family": "multinomial"}),
        ("cox", {"family": "cox"}),
    ],
    ids=str,
)
@pytest.mark.parametrize("shape", [(70, 900), (900, 12)])
def test_cross_validation_equals_that_in_memory(saved, on_disk, shape, kind, options):
    X, y = data(*shape, kind, np.float32)
    options = {"lambdas": np.geomspace(0.6, 0.15, 6), "folds": 3, "tol": 1e-9} | options
    ours, host = riata.fit_cv(saved(X), y, memory=None, **options), riata.fit_cv(X, y, **options)
    np.testing.assert_allclose(ours.mean, host.mean, rtol=1e-4)
    assert_same_path(ours.path, host.path)


def test_an_outlier_that_one_fold_holds_out_costs_the_others_no_digits(saved, on_disk):
    X, y = data(60, 800)
    X[7, :400] = 1e12
    ours, host = riata.fit_cv(saved(X), y, folds=3, lambdas=10), riata.fit_cv(X, y, folds=3, lambdas=10)
    np.testing.assert_allclose(ours.curve.fold_errors, host.curve.fold_errors, rtol=1e-6)


def test_tall_least_squares_is_read_at_most_twice(saved, on_disk, passes):
    X, y = data(20_000, 30, dtype=np.float32)
    cv = riata.fit_cv(saved(X), y, l1_ratio=[0.1, 0.5, 1], weights=np.arange(len(y)) % 4)
    assert len(passes) <= 2
    np.testing.assert_allclose(cv.mean, riata.fit_cv(X, y, l1_ratio=[0.1, 0.5, 1], weights=np.arange(len(y)) % 4).mean)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_wide_cross_validation_is_read_at_most_25_times(saved, passes, monkeypatch, family):
    monkeypatch.setattr(mapped, "LARGE_BYTES", 0)
    monkeypatch.setattr(mapped, "budget_for", lambda *_: 400_000_000)
    monkeypatch.setattr("riata.design.tiled._KEPT_SHARE", 0.001)  # so that memory holds a twentieth of the file
    X, y = data(200, 10_000, family, np.float32)
    first, second = (riata.fit_cv(saved(X), y, family=family, n_jobs=count) for count in (1, 3))
    assert 4 < len(passes) / 2 <= 25
    assert len(first.lambdas) == 100
    np.testing.assert_array_equal(first.mean, second.mean)
    np.testing.assert_allclose(first.mean, riata.fit_cv(X, y, family=family).mean, rtol=5e-3)


def peak_of(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("shape", "family"), [((2500, 44_000), "gaussian"), ((275_000, 400), "gaussian")])
def test_a_file_of_genotypes_takes_under_half_its_size(saved, shape, family):
    X = np.random.default_rng(0).integers(0, 3, shape, np.int8)
    y, file = X[:, :5] @ np.ones(5) + np.random.default_rng(1).standard_normal(len(X)), saved(X)
    call = partial(riata.fit_cv, file, y, family=family, folds=3, lambdas=np.geomspace(1, 0.07, 20), n_jobs=2)
    call()  # compiling takes memory too
    assert peak_of(call) < X.nbytes / 2


def test_a_failing_fit_ends_those_that_wait_for_it():
    def serve(requests):
        for request in requests:
            request.append(len(requests))

    def task(count):
        for _ in range(count):
            lockstep.ask(request := [])
        return 1 / (count - 3), request[0]

    lockstep, before = Lockstep(serve, Workers(2)), threading.active_count()
    assert [size for _, size in lockstep.map([partial(task, count) for count in (1, 2, 4)], 3)] == [3, 2, 1]
    with pytest.raises(ZeroDivisionError):
        lockstep.map([partial(task, count) for count in (10**9, 3, 10**9)], 3)
    for thread in threading.enumerate():
        if thread.name == "riata":
            thread.join(5)
    assert threading.active_count() <= before


def test_bad_files_and_values_are_named(saved, on_disk, tmp_path):
    X, y = data(3000, 5)
    X[2900, 3] = np.nan
    (tmp_path / "bad.parquet").write_text("a,b")
    (tmp_path / "empty").mkdir()
    for given, options, message in (
        (saved(X), {}, "NaN in column 3 .* row 2900"),
        (saved(X), {"memory": "lots"}, "memory must be"),
        (saved(X), {"memory": 2}, "at least a megabyte"),
        (tmp_path / "none.npy", {}, "is not a file"),
        (tmp_path / "bad.parquet", {}, "cannot be read as Parquet"),
        (tmp_path / "empty", {}, "no Parquet files"),
        ("data.csv", {}, "path of a .npy file or of a Parquet"),
    ):
        with pytest.raises(riata.InputError, match=message):
            riata.fit(given, y, lam=0.1, **options)


@pytest.fixture
def policies():
    rng, n = np.random.default_rng(0), 30_000
    table = pd.DataFrame(rng.standard_normal((n, 6), np.float32)).add_prefix("x")
    table = table.assign(
        cars=rng.integers(0, 4, n, np.int8), area=rng.choice(list("abcdef"), n), years=rng.uniform(1, 2, n)
    )
    table.loc[: n // 2, "area"] = table.area[: n // 2 + 1].replace("f", "a")  # the first files lack a level
    return table.assign(claims=rng.poisson(table.years * np.exp(table.x0 / 3 + (table.area == "f"))))


def write_folder(table, folder):
    folder.mkdir()
    for k, rows in enumerate(np.array_split(np.arange(len(table)), 12)):
        table.iloc[rows].to_parquet(folder / f"part-{k}.parquet", index=False)
    (folder / "_SUCCESS").touch()
    return folder


@pytest.mark.parametrize("memory", [None, "1MB"])
@pytest.mark.parametrize(
    "options",
    [
        {"y": "claims"},
        {"y": "claims", "drop": ["area"]},
        {"y": "claims", "missing": "drop"},
        {"y": "claims", "missing": "impute"},
        {"formula": "claims ~ bs(x0, df=4) + area * cars"},
    ],
    ids=str,
)
def test_parquet_gives_the_tables_result(policies, tmp_path, options, memory):
    if "missing" in options:
        policies = policies.astype({"cars": "Int8"})
        policies.loc[20_000::7, ["x1", "cars"]] = None
    folder, options = write_folder(policies, tmp_path / "parts"), options | {"family": "poisson", "exposure": "years"}
    ours, host = (riata.fit_cv(X, folds=3, lambdas=8, memory=memory, **options) for X in (folder, policies))
    assert list(ours.path.feature_names) == list(host.path.feature_names)
    np.testing.assert_allclose(ours.mean, host.mean, rtol=1e-4)
    np.testing.assert_allclose(ours.best.predict(str(folder)), host.best.predict(policies), rtol=1e-3)
    ours, host = (riata.fit_glm(X, memory=memory, **options) for X in (folder, policies))
    np.testing.assert_allclose(ours.conf_int(), host.conf_int(), atol=1e-7)
    assert ours.summary().findings == host.summary().findings


def test_parquet_is_not_loaded_whole(tmp_path):
    X, y = data(40_000, 200, dtype=np.float32)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(file := tmp_path / "d.parquet")
    expected = riata.fit(X, y, lam=0.1).coef
    found = []
    assert peak_of(lambda: found.append(riata.fit(file, "y", lam=0.1, memory="8MB", n_jobs=2))) < X.nbytes / 3
    np.testing.assert_allclose(found[0].coef, expected, atol=1e-10)


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_parquet_keeps_the_order_of_categories_and_drops_any_files_index(policies, tmp_path, memory):
    policies["area"] = pd.Categorical(policies.area, list("fedcba"))
    policies[:9000].to_parquet(tmp_path / "part-0.parquet")
    (later := policies[9000:].query("x0 > -1")).to_parquet(tmp_path / "part-1.parquet")
    ours, host = (
        riata.fit_glm(tmp_path, "claims", memory=memory),
        riata.fit_glm(pd.concat([policies[:9000], later]), "claims"),
    )
    assert ours.terms == host.terms
    np.testing.assert_allclose(ours.estimates, host.estimates)


def test_folder_names_become_columns(policies, tmp_path):
    policies.to_parquet(tmp_path / "by", partition_cols=["area"], index=False)
    ours, host = (riata.fit_glm(X, formula="claims ~ area + x0", family="poisson") for X in (tmp_path / "by", policies))
    np.testing.assert_allclose(ours.estimates, host.estimates)


def test_a_padded_folder_name_stays_a_label(policies, tmp_path):
    keys, years = np.resize(["007", "07", "12"], len(policies)), np.resize([2023, 2024], len(policies))
    table = policies.assign(key=keys, year=years)
    table.to_parquet(tmp_path / "by=01", partition_cols=["key", "year"], index=False)
    ours, host = (riata.fit_glm(X, formula="claims ~ key + year") for X in (tmp_path / "by=01", table))
    assert ours.terms == host.terms == ("(intercept)", "key[T.07]", "key[T.12]", "year")
    np.testing.assert_allclose(ours.estimates, host.estimates)


@pytest.mark.parametrize("kinds", [("category", "str"), ("str", "category")])
def test_files_may_store_a_factor_differently(policies, tmp_path, kinds):
    table = policies[["claims", "area", "x0"]].astype({"area": str})
    for k, kind in enumerate(kinds):
        table[k::2].astype({"area": kind}).to_parquet(tmp_path / f"{k}.parquet", index=False)
    np.testing.assert_allclose(riata.fit_glm(tmp_path, "claims").estimates, riata.fit_glm(table, "claims").estimates)
    assert main(["glm", str(tmp_path), "--target", "claims"]) == 0


def test_the_command_reads_folders_and_arrays_within_a_budget(policies, saved, tmp_path, capsys, passes):
    def run(*words):
        assert main([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)["one_se"]["coefficients"]

    folder = write_folder(policies.rename(columns={"x0": " X0"}), tmp_path / "parts")
    words = (
        "fit",
        folder,
        "--target",
        "Claims",
        "--exposure",
        "years",
        "--drop",
        "x5",
        "--folds",
        3,
        "--out",
        tmp_path / "m",
    )
    loaded = run(*words)
    assert not passes
    assert run(*words, "--memory", "1MB") == pytest.approx(loaded, rel=1e-3)
    assert passes
    assert main(["predict", str(tmp_path / "m"), str(folder), "--out", str(tmp_path / "p.csv")]) == 0
    assert len(pd.read_csv(tmp_path / "p.csv")) == len(policies)
    X, y = data(20_000, 30, dtype=np.float32)
    np.save(tmp_path / "y.npy", y)
    expected = riata.fit_cv(X, y).one_se.selected
    passes.clear()
    assert run("fit", saved(X), "--target", tmp_path / "y.npy", "--memory", "2MB") == pytest.approx(expected)
    assert len(passes) == 1
