"""The debiased lasso, sample splitting and stability selection."""

import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import sparse, stats
from sklearn.linear_model import Lasso, lars_path

import riata
from riata.command import main
from riata.discovery import nodewise
from riata.discovery.halves import halves
from riata.discovery.multiplicity import aggregated
from riata.families import Gaussian, Loss
from riata.solve import opening

FAMILIES = ["gaussian", "binomial", "poisson"]
VERBS = [riata.debias, riata.sample_split, riata.stability]


def data(n=100, p=200, family="gaussian", seed=0, correlation=0.0, sizes=(1.5, -1.2, 1)):
    rng = np.random.default_rng(seed)
    X, beta = rng.standard_normal((n, p)), np.zeros(p)
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    beta[: 3 * len(sizes) : 3] = np.multiply(sizes, 0.4 if family == "poisson" else 1)
    eta = X @ beta
    if family == "gaussian":
        return X, eta + rng.standard_normal(n), beta
    return X, rng.poisson(np.exp(0.5 + eta)) if family == "poisson" else 1.0 * (rng.logistic(eta) > 0), beta


def scaled_lasso(X, y, n):
    """The documented rule, with scikit-learn's solver."""
    p = 80
    multiple = max(np.sqrt(np.log(p)), stats.norm.isf(n / 16 / p)) / np.sqrt(n)
    for lam in multiple * y.std() * 0.95 ** np.arange(99):
        coef = Lasso(lam, tol=1e-13, max_iter=100_000).fit(X, y).coef_
        if lam <= multiple * (y - X @ coef).std() * (1 + 1e-9):
            return coef


def test_debiasing_equals_its_formula_in_plain_numpy():
    X, y, _ = data(50, 80, correlation=0.7)
    found, Z, y = riata.debias(X * 3 + 5, y), stats.zscore(X), y - y.mean()
    coef = scaled_lasso(Z, y, 50)
    np.testing.assert_allclose(found.lasso.coef * 3 * X.std(axis=0), coef, atol=1e-8)
    residual, df = y - Z @ coef, len(y) - 1 - np.count_nonzero(coef)
    for j in 0, 1, 3, 40, 79:
        others = np.delete(Z, j, axis=1)
        score = Z[:, j] - others @ scaled_lasso(others, Z[:, j], 49)
        selected = others[:, np.delete(coef, j) != 0]
        rest = score - selected @ np.linalg.lstsq(selected, score)[0]
        estimate, model = coef[j] + score @ residual / (rest @ Z[:, j]), Z[:, coef != 0]
        leverages = 1 / len(y) + np.diag(model @ np.linalg.pinv(model))
        variance = max(residual @ residual / df * (rest @ rest), rest**2 @ (residual**2 / (1 - leverages)))
        error = np.sqrt(variance) / (rest @ Z[:, j])
        unit = 3 * X[:, j].std()
        np.testing.assert_allclose(
            [found.estimates[j], found.std_errors[j]], [estimate / unit, error / unit], rtol=1e-6
        )
        assert found.p_values[j] == pytest.approx(2 * stats.t.sf(abs(found.estimates[j] / found.std_errors[j]), df))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("correlation", [0, 0.8])
def test_debiased_errors_and_coverage_in_a_simulation(family, correlation):
    rejected, covered, any_false, found_all = [], [], [], []
    for seed in range(30):
        X, y, beta = data(150 if family == "binomial" else 80, 120, family, seed, correlation)
        found = riata.debias(X, y, family=family, n_jobs=1)
        (lower, upper), null = found.conf_int().T, beta == 0
        rejected.append(np.mean(found.p_values[null] <= 0.05))
        covered.append(np.mean(((lower <= beta) & (beta <= upper))[~null]))
        any_false.append(null[found.significant()].any())
        found_all.append(found.p_values[0] <= 0.05)
    assert 0.025 <= np.mean(rejected) <= 0.07
    assert np.mean(covered) >= 0.84
    assert np.sum(any_false) <= 5
    assert np.mean(found_all) >= 0.7


@pytest.mark.parametrize("family", FAMILIES)
def test_splitting_and_stability_keep_their_promises_in_a_simulation(family):
    false_tests = false_selections = hits = 0
    for seed in range(12):
        X, y, beta = data(200, 100, family, seed, 0.6)
        chosen = riata.sample_split(X, y, family=family, splits=10, seed=seed).significant()
        stable = riata.stability(X, y, family=family, resamples=20, seed=seed).selected
        false_tests += (beta[chosen] == 0).any()
        false_selections += np.count_nonzero(beta[stable] == 0)
        hits += (0 in chosen) + (0 in stable)
    assert false_tests <= 1
    assert false_selections <= 12
    assert hits >= 19


def total_of_true_columns(rng):
    X = rng.standard_normal((100, 150))
    X[:, 4] = X[:, :4].sum(axis=1) / 2 + 0.3 * X[:, 4]
    return X, X[:, :4].sum(axis=1) + rng.standard_normal(100), {"columns": range(4, 150)}


def uneven_exposures(rng):
    exposure = np.exp(2 * rng.standard_normal(100))
    return rng.standard_normal((100, 150)), rng.poisson(exposure), {"family": "poisson", "exposure": exposure}


def overdispersed_counts(rng):
    return rng.standard_normal((200, 60)), rng.poisson(rng.gamma(2, 4, 200)), {"family": "poisson"}


def rare_words_and_skewed_noise(rng):
    return 1.0 * (rng.random((100, 150)) < 0.03), rng.lognormal(size=100), {}


def separable_classes(rng):
    X = rng.standard_normal((40, 150))
    X[:, 0] += 2 * np.sign(X[:, 0])
    return X, X[:, 0] > 0, {"family": "binomial", "columns": range(1, 150)}


@pytest.mark.parametrize(
    "draw",
    [total_of_true_columns, uneven_exposures, overdispersed_counts, rare_words_and_skewed_noise, separable_classes],
)
def test_awkward_data_gives_few_false_findings(draw):
    draws = [draw(np.random.default_rng(seed)) for seed in range(20)]
    assert sum(len(riata.debias(X, y, **options).significant()) > 0 for X, y, options in draws) <= 3


def test_summaries_name_repeats_and_overdispersion():
    X, y, _ = data(1000, 8, "poisson")
    text = " ".join(riata.debias(X, 5 * y, family="poisson", weights=np.full(1000, 2)).summary().findings)
    assert "count as 2,000 independent" in text
    assert "quasipoisson" in text


def test_a_single_split_is_valid_where_a_naive_refit_is_not():
    honest, naive = [], []
    for seed in range(60):
        X, y, _ = data(60, 100, seed=seed, sizes=[0])
        found = riata.sample_split(X, y, splits=1, lam=0.25, seed=seed)
        honest += list(found.p_values[found.frequency > 0])
        naive += list(riata.fit_glm(X[:, riata.fit(X, y, lam=0.25).used], y).p_values[1:])
    assert stats.kstest(honest, "uniform").pvalue > 0.01
    assert np.mean(np.less(naive, 0.05)) > 0.3


@pytest.mark.parametrize("family", [*FAMILIES, "quasipoisson"])
def test_with_many_rows_debiasing_approaches_the_unpenalised_fit(family):
    X, y, _ = data(20_000, 12, family.removeprefix("quasi"), correlation=0.5)
    options = {"family": family, "weights": np.random.default_rng(0).uniform(0.5, 2, len(y)), "offset": X[:, 1] / 9}
    found, glm = riata.debias(X, y, **options), riata.fit_glm(X, y, **options)
    closeness = 1e-9 if family == "gaussian" else 1e-6
    assert np.abs((found.estimates - glm.coef) / found.std_errors).max() < closeness
    np.testing.assert_allclose(found.std_errors, glm.std_errors[1:], rtol=closeness)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("verb", [riata.debias, riata.sample_split])
def test_negating_and_rescaling_columns_only_moves_their_intervals(verb, family):
    X, y, _ = data(family=family, correlation=0.5)
    factors = np.resize([-1, 1e4, -1e-3, 1], X.shape[1])
    before, after = verb(X, y, family=family), verb(X * factors + 7, y, family=family)
    np.testing.assert_allclose(after.p_values, before.p_values, rtol=1e-3)
    np.testing.assert_allclose(np.sort(after.conf_int() * factors[:, None]), before.conf_int(), atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_whole_weights_are_repeated_rows(family):
    X, y, _ = data(80, 150, family)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    found = riata.debias(X, y, family=family, weights=weights, tol=1e-12)
    repeated = riata.debias(X.repeat(weights, axis=0), y.repeat(weights), family=family, tol=1e-12)
    np.testing.assert_allclose(found.conf_int(), repeated.conf_int(), atol=1e-4)


def test_the_unit_of_precision_weights_does_not_matter():
    X, y, _ = data()
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    for verb in VERBS:
        first, second = (verb(X, y, weights=weights * unit).to_frame() for unit in (1, 1000))
        pd.testing.assert_frame_equal(first, second)


def test_halves_share_no_observation_and_split_repeats():
    loss, rng = Loss(Gaussian(), *np.ones((3, 9)), None), np.random.default_rng(0)
    assert sorted(map(np.sum, halves(loss, None, rng))) == [4, 5]
    first, second = halves(loss, np.full(9, 1000.0), rng)
    np.testing.assert_allclose(first + second, 1)
    np.testing.assert_allclose(first, 0.5, atol=0.06)


@pytest.mark.parametrize("verb", VERBS)
def test_storage_threads_and_pickling_change_nothing(verb):
    X, y, _ = data()
    X[np.abs(X) < 0.7] = 0
    found = verb(X, y, n_jobs=1)
    pd.testing.assert_frame_equal(
        found.to_frame(), pickle.loads(pickle.dumps(verb(X, y, n_jobs=3))).to_frame(), check_exact=True
    )
    pd.testing.assert_frame_equal(found.to_frame(), verb(sparse.csr_array(X), y).to_frame())


def test_chosen_columns_get_the_same_tests_and_a_smaller_adjustment():
    X, y, _ = data(correlation=0.6)
    every, some = riata.debias(X, y), riata.debias(X, y, columns=["x6", 0, 17])
    np.testing.assert_allclose(some.conf_int()[[0, 6, 17]], every.conf_int()[[0, 6, 17]], rtol=1e-9)
    assert np.isnan(np.delete(some.p_values, [0, 6, 17])).all()
    assert some.adjusted()[0] == pytest.approx(3 * some.p_values[0])


def test_large_data_takes_the_general_solver_to_nearly_the_same_answer(monkeypatch):
    X, y, _ = data(100, 120, "poisson", correlation=0.6)
    X[:, 21] = X[:, 20]
    options = {"family": "poisson", "columns": range(25), "penalty_factor": {1: 0}}
    pooled = riata.debias(X, y, **options)
    monkeypatch.setattr(nodewise, "_MOST_POOLED_ROWS", 0)
    alone = riata.debias(sparse.csc_array(X), y, **options)
    np.testing.assert_allclose(alone.estimates, pooled.estimates, atol=0.04)
    np.testing.assert_allclose(alone.std_errors, pooled.std_errors, rtol=0.15)


def test_adjustments_match_their_definitions():
    found = riata.debias(*data(sizes=(0.6, 0.5, 0.4, 0.4))[:2])
    np.testing.assert_allclose(found.adjusted("bh"), stats.false_discovery_control(found.p_values))
    ordered = np.sort(found.p_values)
    holm = [min(1, max((200 - i) * ordered[i] for i in range(k + 1))) for k in range(200)]
    np.testing.assert_allclose(np.sort(found.adjusted("Holm")), holm)
    draws = np.random.default_rng(0).random((40, 3)) ** 4
    quantiles = [
        np.quantile(draws, share, axis=0, method="inverted_cdf") / share for share in np.arange(2, 41) / 40 - 1e-12
    ]
    np.testing.assert_allclose(aggregated(draws), (1 - np.log(0.05)) * np.min(quantiles, axis=0))


@pytest.mark.parametrize("splits", [1, 20])
def test_split_limits_leave_out_zero_just_when_the_test_rejects(splits):
    found = riata.sample_split(*data(sizes=(1, 0.6, 0.5))[:2], splits=splits)
    for j in np.flatnonzero((found.p_values > 1e-7) & (found.p_values < 0.9)):
        assert np.prod(found.conf_int(1 - 1.01 * found.p_values[j])[j]) > 0
        assert np.prod(found.conf_int(1 - 0.99 * found.p_values[j])[j]) < 0
    assert np.isinf(found.conf_int()[found.frequency == 0]).all()


@pytest.mark.parametrize("shape", [(60, 100), (400, 12)])
def test_columns_that_cannot_be_told_apart_get_no_estimate(shape):
    X, y, _ = data(*shape)
    X[:, 1], X[:, 2], X[:, 10] = -2 * X[:, 0], 4, X[:, 8] + X[:, 9]
    found = riata.debias(X, y, penalty_factor={11: np.inf})
    assert np.isnan(found.estimates).nonzero()[0].tolist() == [0, 1, 2, 8, 9, 10, 11]
    assert (found.p_values[:3] == 1).all()
    assert np.isnan(found.p_values[11])
    assert 3 in found.significant()
    assert "have no estimate" in repr(found)


def test_a_near_copy_of_a_true_column_is_not_reported():
    for seed in range(20):
        X, y, _ = data(seed=seed, sizes=[3])
        X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
        assert 1 not in riata.debias(X, y, columns=range(50)).significant()
        assert 1 not in riata.sample_split(X, y, splits=10).significant()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_confounder_without_a_penalty_takes_its_effect(family):
    X, y, _ = data(300, 320, family, sizes=[2, 1.5])
    table = pd.DataFrame(X).add_prefix("g").rename(columns={"g0": "age"}).assign(y=y, site=list("abc") * 100)
    table["g1"] = table.age + 0.5 * table.g1
    options = {"family": family, "penalty_factor": {"age": 0, "site": 0, "g9": 0}}
    for found in riata.debias(table, "y", **options), riata.sample_split(table, "y", splits=10, **options):
        frame = found.to_frame()
        assert frame.holm_p_value["g3"] < 0.05 < frame.holm_p_value["g1"]
        assert np.isfinite(frame.loc[["age", "g9", "site[T.b]", "site[T.c]"]].estimate).all()
    frame = riata.stability(table, "y", resamples=20, **options).to_frame()
    assert frame.selected[["age", "g9", "g3", "g1"]].tolist() == ["always", "always", "yes", "no"]


def test_separated_and_aliased_halves_count_as_no_evidence():
    X, _, _ = data(60, 30)
    X[:, 0] += np.sign(X[:, 0])
    found = riata.sample_split(X, X[:, 0] > 0, family="binomial", splits=6)
    assert (found.n_failed, found.frequency[0]) == (6, 1)
    assert (found.p_values == 1).all()
    assert "6 splits had no fit" in repr(found)
    X, y, _ = data(100, 30)
    X[:, 1] = X[:, 0]
    found = riata.sample_split(X, y, splits=6)
    assert found.p_values[0] == found.p_values[1] == 1 > 1e4 * found.p_values[3]
    assert "were aliased" in repr(found)


def test_stability_counts_the_first_columns_of_an_independent_path():
    X, y, _ = data(60, 90, correlation=0.5)
    found, counts = riata.stability(X, y, resamples=40, max_columns=5, seed=3), np.zeros(90)
    for rng in np.random.default_rng(3).spawn(20):
        for uses in halves(Loss(Gaussian(), y, y, np.ones(60), None), None, rng):
            coefs = lars_path(stats.zscore(X[uses > 0]), y[uses > 0] - y[uses > 0].mean(), method="lasso")[2]
            counts[np.argsort(np.where(coefs.any(axis=1), (coefs != 0).argmax(axis=1), 999))[:5]] += 1
    np.testing.assert_allclose(found.frequency, counts / 40, atol=0.06)
    assert found.frequency.sum() == pytest.approx(5)
    assert found.bound == pytest.approx(25 / 90 / (2 * found.threshold - 1))
    np.testing.assert_allclose(found.paths([0, 3])[:, -1], found.frequency[[0, 3]])


@pytest.mark.parametrize(
    "options", [{}, {"l1_ratio": 0.3, "penalty_factor": {0: 3, 3: np.inf}, "fit_intercept": False}], ids=str
)
def test_the_compiled_top_of_a_path_equals_the_general_one(monkeypatch, options):
    X, y, _ = data(50, 300, correlation=0.7)
    compiled = riata.stability(X + 1, y, resamples=20, **options)
    monkeypatch.setattr(opening, "_MOST_COMPILED", 0)
    np.testing.assert_array_equal(
        compiled.paths(range(300)), riata.stability(X + 1, y, resamples=20, **options).paths(range(300))
    )


@pytest.mark.parametrize("p", [2, 10, 50, 1000])
@pytest.mark.parametrize("options", [{}, {"false_selections": 0.7}, {"threshold": 0.9}], ids=str)
def test_the_bound_is_met(p, options):
    found = riata.stability(*data(80, p, sizes=[2])[:2], resamples=10, **options)
    assert found.bound <= options.get("false_selections", 1) + 1e-12
    assert 0 in found.selected


def test_a_cluster_is_stable_when_its_members_are_not():
    X, y, _ = data(sizes=[2])
    X[:, 1:5] = X[:, :1] + 0.02 * X[:, 1:5]
    found = riata.stability(X[:, 1:], y, max_columns=1)
    assert sorted(found.clusters[0]) == ["x0", "x1", "x2", "x3"]
    assert found.cluster_frequency[:4].tolist() == [1] * 4
    assert found.frequency[:4].sum() == pytest.approx(1)
    np.testing.assert_array_equal(found.cluster_frequency[4:], found.frequency[4:])


def test_bootstrap_frequencies_at_a_given_lambda_match_a_plain_loop():
    X, y, _ = data(60, 20, sizes=(1, 0.3))
    found, rng = riata.stability(X, y, bootstrap=True, lam=0.2, resamples=301), np.random.default_rng(5)
    draws = [Lasso(0.2).fit(stats.zscore(X[rows]), y[rows]).coef_ != 0 for rows in rng.integers(60, size=(300, 60))]
    np.testing.assert_allclose(found.frequency, np.mean(draws, axis=0), atol=0.13)
    assert np.isnan(found.bound)


@pytest.mark.parametrize("family", ["cox", "multinomial"])
def test_stability_takes_the_other_families(family):
    X, y, _ = data(150, 60)
    y = np.column_stack([np.exp(-y), np.ones(150)]) if family == "cox" else np.digitize(y, [-1, 1])
    assert {0, 3} <= set(riata.stability(X, y, family=family, resamples=10).selected)
    with pytest.raises(riata.InputError, match="use stability"):
        riata.debias(X, y, family=family)


def test_a_resample_without_a_rare_class_is_counted():
    X, _, _ = data(40, 20)
    found = riata.stability(X, np.arange(40) == 3, family="binomial", resamples=10)
    assert found.n_failed == 5
    assert found.frequency.max() <= 0.5
    assert "5 half-samples had no fit" in repr(found)


@pytest.mark.parametrize("verb", VERBS)
def test_a_constant_response_finds_nothing(verb):
    found = verb(data(40, 60)[0], np.full(40, 2.0))
    assert not len(found.selected if verb is riata.stability else found.significant())
    assert "0 columns" in repr(found)
    pyplot.close(found.plot().figure)


def test_memory_holds_no_square_of_the_columns():
    X, y, _ = data(30, 6000)
    riata.debias(X[:, :100], y)
    tracemalloc.start()
    riata.debias(X, y, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2


@pytest.mark.parametrize(
    ("verb", "options", "message"),
    [
        (riata.debias, {"columns": ["nope"]}, "columns names 'nope'"),
        (riata.debias, {"columns": [True, False]}, "names or positions"),
        (riata.debias, {"columns": []}, "not nothing"),
        (riata.debias, {"lam": 1e-9}, "raise lam"),
        (riata.debias, {"alpha": 0.05}, "does not take it"),
        (riata.debias, {"penalty_factor": 0}, "more rows than unpenalised"),
        (riata.debias, {"weight_kind": "survey"}, "weight_kind must be"),
        (riata.sample_split, {"splits": 0}, "splits must be"),
        (riata.stability, {"resamples": 5}, "must be even"),
        (riata.stability, {"threshold": 0.5}, "threshold must be"),
        (riata.stability, {"l1_ratio": 0}, "ridge selects every"),
        (riata.stability, {"max_columns": 15}, "too many"),
        (riata.stability, {"max_columns": 3, "lam": 1}, "only one"),
    ],
)
def test_bad_options_are_named(verb, options, message):
    with pytest.raises(riata.InputError, match=message):
        verb(*data(40, 60)[:2], **options)


def test_a_penalised_summary_points_here():
    text = riata.fit(*data()[:2], lam=0.3).summary()
    assert "riata.debias" in text
    assert "p_value" not in text


@pytest.mark.parametrize("method", ["debias", "split", "stability", "bootstrap"])
def test_the_command_writes_the_librarys_result(tmp_path, capsys, method):
    X, y, _ = data(80, 50)
    table = pd.DataFrame(X).add_prefix("g").rename(columns={"g0": "=<b>$x$", "g1": "Age"}).assign(y=y)
    table.to_csv(file := tmp_path / "d.csv", index=False)
    words = ["infer", str(file), "--target", "y", "--method", method, "--unpenalised", "age", "--json"]
    assert main([*words, "--out", str(tmp_path / "o.csv"), "--report", str(tmp_path / "r.html")]) == 0
    verb = {"debias": riata.debias, "split": riata.sample_split}.get(method, riata.stability)
    expected = verb(
        table, "y", penalty_factor={"Age": 0}, **{"bootstrap": True} if method == "bootstrap" else {}
    ).to_frame()
    column, written = expected.columns[0], pd.read_csv(tmp_path / "o.csv")
    np.testing.assert_allclose(written[column], expected[column], atol=1e-9)
    assert written.term[0] == "'=<b>$x$"
    assert json.loads(capsys.readouterr().out)["terms"]["g3"][column] == pytest.approx(expected[column]["g3"])
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "=&lt;b&gt;$x$" in page
    assert "<b>" not in page


def test_the_command_refuses_another_methods_option(capsys):
    assert main(["infer", "examples/diabetes.csv", "--target", "y", "--splits", "3"]) == 2
    assert "--splits does not go with --method debias" in capsys.readouterr().err


def test_proportions_with_their_trials_are_counts():
    rng = np.random.default_rng(0)
    X, trials = rng.standard_normal((80, 6)), rng.integers(1, 9, 80)
    successes = rng.binomial(trials, 1 / (1 + np.exp(-X[:, 0])))
    shares, counts = {"y": successes / trials, "weights": trials}, np.column_stack([successes, trials - successes])
    for verb, name in (riata.debias, "std_errors"), (riata.sample_split, "p_values"), (riata.fit_cv, "mean"):
        found, expected = verb(X, **shares, family="binomial"), verb(X, counts, family="binomial")
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    assert found.best.certify(X, **shares).gap < 1e-6
    two_labels = np.where(X[:, 0] > 0, 0.25, 0.75)
    assert riata.fit(X, two_labels, weights=np.full(80, 4), family="binomial", lam=1).classes.tolist() == [0.25, 0.75]
