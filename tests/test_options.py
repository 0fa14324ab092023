"""Weights, offsets, factors, bounds, labels and storages."""

import copy
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import FAMILIES, Objective, half_deviance, simulate
from scipy import sparse

import riata


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize("shape", [(90, 6), (50, 48), (40, 200)])
def test_weights_are_repeated_rows(family, l1_ratio, shape):
    X, y = simulate(family, *shape)
    counts, folds = np.random.default_rng(0).integers(0, 4, len(y)), np.arange(len(y)) % 4
    options = {"family": family, "l1_ratio": l1_ratio, "lambdas": 20, "tol": 1e-12}
    repeated = riata.fit_cv(X.repeat(counts, 0), y.repeat(counts), folds=folds.repeat(counts), **options)
    for weights in counts, 1000 * counts:
        weighted = riata.fit_cv(X, y, weights=weights, folds=folds, **options)
        assert_allclose(weighted.lambdas, repeated.lambdas, rtol=1e-8)
        assert_allclose(weighted.path.coefs.toarray(), repeated.path.coefs.toarray(), atol=1e-4)
        assert_allclose([weighted.mean, weighted.se], [repeated.mean, repeated.se], rtol=1e-3)


def test_the_grid_counts_repeats_even_if_no_weight_is_one():
    X, y = simulate("gaussian", 30, 50)
    counts = np.resize([2, 3, 0, 3], 30)
    assert_allclose(
        riata.fit_path(X, y, weights=counts).lambdas, riata.fit_path(X.repeat(counts, 0), y.repeat(counts)).lambdas
    )


def test_exposure_enters_the_grid_the_null_model_and_the_scores():
    X, _ = simulate("poisson", 200, 6)
    rng = np.random.default_rng(0)
    years = rng.uniform(1, 500, 200)
    y, folds = rng.poisson(years * 0.05 * np.exp(0.3 * X[:, 0])), np.arange(200) % 2
    path = riata.fit_path(X, y, family="poisson", exposure=years)
    assert_allclose(path.lambdas[0], np.abs((y - years * y.sum() / years.sum()) @ X / X.std(0)).max() / 200)
    assert path.deviance_ratio[0] == pytest.approx(0, abs=1e-12)
    rates = np.array([y[folds != k].sum() / years[folds != k].sum() for k in (0, 1)])
    cv = riata.fit_cv(X, y, family="poisson", exposure=years, folds=folds, lambdas=[1e6])
    assert_allclose(cv.mean, 2 * half_deviance("poisson", y, np.log(rates[folds] * years)).mean())
    assert_allclose(riata.fit_path(X, y, family="poisson", offset=np.log(years)).intercepts, path.intercepts)
    with pytest.raises(riata.InputError, match="exposure"):
        path[5].predict(X)
    assert_allclose(path[5].predict(X, exposure=years), years * path[5].predict(X, exposure=1))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("p", [6, 200])
def test_lambda_max_comes_after_the_free_columns(family, p):
    X, y = simulate(family, 120, p)
    path = riata.fit_path(X, y, family=family, penalty_factor={"x0": 0, "x1": 0, "x2": np.inf})
    free = riata.fit(X[:, :2], y, family=family, lam=0)
    assert_allclose(path[0].coef, np.append(free.coef, np.zeros(p - 2)), atol=1e-10)
    assert_allclose(path.lambdas[0], np.abs((y - free.predict(X[:, :2])) @ X / X.std(0))[3:].max() / 120)
    assert path.coefs[:, [2]].nnz == 0


@pytest.mark.parametrize("family", FAMILIES)
def test_all_factors_zero_is_the_unpenalised_fit(family):
    X, y = simulate(family, 150, 5)
    free = riata.fit(X, y, family=family, lam=0)
    assert_allclose((y - free.predict(X)) @ X, 0, atol=1e-9)
    assert_allclose(riata.fit_cv(X, y, family=family, penalty_factor=0).best.coef, free.coef)


def test_bounds_are_met_exactly_in_the_users_units():
    X, y = simulate("gaussian", 100, 4)
    X[:, 3] = 7
    model = riata.fit(X * 0.7, y, lam=1e-3, lower={"a": 2.3, "d": 0.1}, upper={"b": -3.1}, feature_names=list("abcd"))
    assert_array_equal(model.coef[[0, 1, 3]], [2.3, -3.1, 0.1])
    assert model.predict(X * 0.7).mean() == pytest.approx(y.mean())


@pytest.mark.parametrize("labels", [["no", "yes"], [-1, 1], [False, True], [1.5, 2.5], np.array(["a", "b"], object)])
def test_any_two_labels(labels):
    X, y = simulate("binomial", 80, 4)
    labels, plain = np.asarray(labels), riata.fit(X, y, family="binomial", lam=0.02)
    model = riata.fit(X, labels[y.astype(int)], family="binomial", lam=0.02)
    assert_array_equal(model.coef, plain.coef)
    assert_array_equal(model.classes, labels)
    assert_array_equal(model.predict(X, kind="class"), labels[1 * (plain.predict(X) > 0.5)])


def test_successes_and_failures_equal_single_rows():
    X, _ = simulate("binomial", 30, 4)
    counts = np.random.default_rng(0).integers(0, 4, (30, 2))
    grouped = riata.fit_path(X, counts, family="binomial", tol=1e-12)
    single = riata.fit_path(
        X.repeat(counts.sum(1), 0), np.tile([1, 0], 30).repeat(counts.ravel()), family="binomial", tol=1e-12
    )
    assert_allclose(grouped.lambdas, single.lambdas)
    assert_allclose(grouped.coefs.toarray(), single.coefs.toarray(), atol=1e-6)


def untidy(X, form):
    """X with each entry split in two and shuffled, and with 64-bit indices."""
    rows, columns = np.tile(X.nonzero(), 2)
    order = np.random.default_rng(0).permutation(len(rows))
    order = order[np.argsort({"coo": 0 * rows, "csr": rows, "csc": columns}[form][order], kind="stable")]
    rows, columns = rows[order], columns[order]
    if form == "coo":
        return sparse.coo_array((X[rows, columns] / 2, (rows, columns)), X.shape)
    major, minor, kind = (rows, columns, sparse.csr_array) if form == "csr" else (columns, rows, sparse.csc_array)
    starts = np.searchsorted(major, np.arange(X.shape[form == "csc"] + 1))
    return kind((X[rows, columns] / 2, minor, starts), X.shape)


@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize(
    ("weighted", "fit_intercept", "standardize"), [(1, True, True), (1, False, True), (0, True, False)]
)
def test_untidy_sparse_matrices_equal_dense_and_stay_unchanged(form, family, weighted, fit_intercept, standardize):
    X, y = simulate(family, 70, 90, density=0.2)
    options = {"family": family, "fit_intercept": fit_intercept, "standardize": standardize, "tol": 1e-12}
    options |= {"weights": 1 + weighted * np.arange(70), "lambdas": 15, "folds": 3}
    given = untidy(X, form)
    before, found, expected = copy.deepcopy(given), riata.fit_cv(given, y, **options), riata.fit_cv(X, y, **options)
    assert_allclose(found.path.predict(given), expected.path.predict(X), atol=1e-6)
    assert_allclose(found.mean, expected.mean, rtol=1e-5)
    assert_array_equal(given.data, before.data)
    assert given.nnz == before.nnz


@pytest.mark.parametrize("shape", [(100, 8), (40, 100)])
def test_read_only_memory_mapped_and_strided_arguments(tmp_path, shape):
    X, y = simulate("poisson", *shape)
    np.save(tmp_path / "X.npy", X)
    rows = {"weights": np.linspace(1, 2, len(y)), "offset": np.linspace(0, 1, len(y)), "lambdas": np.array([0.01, 0.1])}
    expected = riata.fit_cv(X, y, family="poisson", **rows)
    assert all(array.flags.writeable for array in (X, y, *rows.values()))
    for array in y, *rows.values():
        array.flags.writeable = False
    for given in np.load(tmp_path / "X.npy", mmap_mode="r"), X.repeat(2, 1)[:, ::2], X[::-1].copy()[::-1]:
        assert_allclose(riata.fit_cv(given, y, family="poisson", **rows).mean, expected.mean)


def peak_bytes(call):
    call()  # compiles
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("shape", "per_row", "l1_ratio", "megabytes"),
    [((2000, 1_000_000), 50, 1, 400), ((200_000, 20), 2, 0, 60), ((1_000_000, 5000), 1, 1, 500)],
)
def test_sparse_memory_follows_the_non_zeros(shape, per_row, l1_ratio, megabytes):
    rng, count = np.random.default_rng(0), shape[0] * per_row
    X = sparse.csr_array((np.ones(count), (np.arange(count) // per_row, rng.integers(0, shape[1], count))), shape)
    y = X @ rng.standard_normal(shape[1]) + rng.standard_normal(shape[0])
    path, peak = peak_bytes(lambda: riata.fit_path(X, y, l1_ratio=l1_ratio, lambdas=20))
    assert path.converged.all()
    assert path.deviance_ratio[-1] > 0.4
    assert peak < megabytes * 1e6


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("shape", "family"), [((500, 50_000), "gaussian"), ((150_000, 100), "gaussian")])
def test_dense_data_is_not_copied(shape, family, order):
    X, y = simulate(family, *shape)
    X = np.asarray(X, order=order)
    cv, peak = peak_bytes(lambda: riata.fit_cv(X, y, family=family, folds=3, n_jobs=2))
    assert Objective(X, y, family).kkt(cv.best) < 1e-3
    assert peak < 0.75 * X.nbytes
