"""The claims of docs/which-penalty.md, and `riata.theory`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import riata
from riata import theory

HOSTILE = ["$\\frac{$", "_bell\a"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def columns(n, p, seed=0):
    """Correlated, off centre and in different units."""
    random = np.random.default_rng(seed)
    return (random.standard_normal((n, p)) + random.standard_normal((n, 1)) + 1) * np.linspace(0.5, 3, p)


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def frame(X):
    return pd.DataFrame(X, columns=[f"c{j}" for j in range(X.shape[1])])


X = columns(60, 5)
COEF = np.array([1, -0.5, 0, 0.2, 0])
Y = X @ COEF + np.random.default_rng(1).standard_normal(60)
STORAGES = [np.asarray, sparse.csr_array, frame]


def test_the_lasso_picks_within_a_group_by_luck_and_the_elastic_net_shares():
    random = np.random.default_rng(0)
    factors = random.standard_normal((150, 2))
    copies = factors[:, [0, 0, 0, 1, 1]] + 0.05 * random.standard_normal((150, 5))
    X = np.hstack([copies, random.standard_normal((150, 7))])
    assert min(np.corrcoef(X[:, :3].T).min(), np.corrcoef(X[:, 3:5].T).min()) > 0.99
    responses = factors @ [3, -2] + random.standard_normal((40, 150))
    lasso = np.array([riata.fit(X, y, lam=0.3).coef for y in responses])
    net = np.array([riata.fit(X, y, lam=0.4, l1_ratio=0.5).coef for y in responses])
    for group in slice(3), slice(3, 5):
        picked, shared = (coefs[:, group] / coefs[:, group].sum(axis=1, keepdims=True) for coefs in (lasso, net))
        assert (picked == 0).any(axis=0).all()
        assert len(set(picked.argmax(axis=1))) == picked.shape[1]
        assert np.abs(shared - 1 / shared.shape[1]).max() < 0.05
    assert (net[:, 5:] == 0).mean() > 0.9


def test_only_the_elastic_net_selects_more_columns_than_rows():
    X = columns(20, 200)
    y, lambdas = standardised(X).mean(axis=1), np.geomspace(1, 1e-4, 30)
    assert 15 < riata.fit_path(X, y, lambdas=lambdas).df.max() <= 20
    assert riata.fit_path(X, y, lambdas=lambdas, l1_ratio=0.2).df.max() > 40


def test_the_elastic_net_is_a_lasso_on_augmented_data():
    (n, p), lam, mix = X.shape, 0.5, 0.4
    rows = np.vstack([standardised(X), np.sqrt(n * lam * (1 - mix)) * np.eye(p)])
    y = np.append(Y - Y.mean(), np.zeros(p))
    lasso = riata.fit(rows, y, lam=lam * mix * n / (n + p), standardize=False, fit_intercept=False)
    assert 0 < lasso.df < p
    assert_allclose(lasso.coef, riata.fit(X, Y, lam=lam, l1_ratio=mix).coef * X.std(axis=0))


def test_training_error_is_optimistic():
    X, noise, random = columns(12, 3), 2, np.random.default_rng(2)
    means, gaps = X @ COEF[:3], []
    for y in means + noise * random.standard_normal((1500, 12)):
        fitted = riata.fit(X, y, lam=0).predict(X)
        gaps.append(np.sum((means - fitted) ** 2 + noise**2) - np.sum((y - fitted) ** 2))
    assert np.mean(gaps) == pytest.approx(2 * 4 * noise**2, rel=0.06)  # without the intercept it would be 25% less


@pytest.mark.parametrize("seed", range(3))
def test_a_little_ridge_beats_least_squares(seed):
    X, noise = columns(30, 5, seed), 1.5
    effects = COEF * X.std(axis=0)
    bound = noise**2 / np.max((np.linalg.svd(standardised(X))[2] @ effects) ** 2) / len(X)
    lambdas = bound * np.array([0, 1e-3, 0.1, 1, 1000])
    errors = theory.bias_variance(X, COEF, noise, l1_ratio=0, lambdas=lambdas, target="coefficients").error
    assert errors[0] == pytest.approx(noise**2 * np.trace(np.linalg.inv(standardised(X).T @ standardised(X))))
    assert errors[1:4].max() < errors[0] < errors[4]


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", [(40, 6), (8, 30)])
def test_shrinkage_is_what_ridge_does(shape, storage):
    X = columns(*shape)
    directions = np.linalg.svd(standardised(X), full_matrices=False)[0][:, : len(X) - 1].T
    kept = [[u @ riata.fit(X, u, lam=lam, l1_ratio=0).predict(X) for u in directions] for lam in (0.1, 2)]
    given = storage(np.column_stack([X, np.ones(len(X))]))
    assert_allclose(theory.shrinkage(given, 2), kept[1])
    assert_allclose([line.get_ydata() for line in theory.plot_shrinkage(given, [0.1, 2]).lines], kept)


@pytest.mark.parametrize("storage", [np.asarray, frame])
def test_rows_with_gaps_can_be_dropped(storage):
    gappy = storage(np.vstack([X, np.full(5, np.nan)]))
    assert_allclose(theory.shrinkage(gappy, 1, missing="drop"), theory.shrinkage(X, 1))


@pytest.mark.parametrize("target", ["prediction", "coefficients"])
@pytest.mark.parametrize("shape", [(25, 5), (10, 15)])
def test_ridges_closed_form_agrees_with_simulation(shape, target):
    settings = {"l1_ratio": 0, "lambdas": [0.05, 5, 0.5], "target": target}
    truth = columns(*shape), np.resize(COEF, shape[1]), 1.5
    exact, simulated = theory.bias_variance(*truth, **settings), theory.bias_variance(*truth, draws=400, **settings)
    assert (np.abs(simulated.error - exact.error) < 3.5 * simulated.se).all()
    assert (simulated.se < 0.05 * exact.error).all()
    assert_allclose(simulated.variance, exact.variance, rtol=0.12)
    noiseless = theory.bias_variance(*truth[:2], 0, draws=2, **settings)
    assert_allclose(noiseless.bias_squared, exact.bias_squared)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("storage", STORAGES)
def test_bias_and_variance_depend_on_the_seed_but_not_the_storage(storage, l1_ratio):
    settings = {"l1_ratio": l1_ratio, "lambdas": 12, "draws": 5 if l1_ratio else None}
    expected = theory.bias_variance(X, COEF, 1, **settings).error
    coef = {"c0" if storage is frame else "x0": 1, 1: -0.5, -2: 0.2}
    assert_allclose(theory.bias_variance(storage(X), coef, 1, **settings).error, expected)
    assert np.array_equal(theory.bias_variance(X, COEF, 1, seed=1, **settings).error, expected) == (l1_ratio == 0)


@pytest.mark.parametrize("noise", [1e-3, 3])
def test_the_automatic_ridge_grid_holds_the_least_error(noise):
    assert 0 < theory.bias_variance(X, COEF, noise, l1_ratio=0).error.argmin() < 99


def test_the_result_is_frozen_prints_and_plots():
    lambdas = np.array([0.1, 10, 1])
    result = pickle.loads(pickle.dumps(theory.bias_variance(X, COEF, 3, l1_ratio=0, lambdas=lambdas)))
    assert lambdas.flags.writeable
    assert not result.variance.flags.writeable
    assert f"at lambda {result.lambda_min:g}" in repr(result)
    assert_array_equal(result.table()["error"], result.error)
    given = pyplot.subplots()[1]
    assert result.plot(given) is given
    drawn = {line.get_label(): line.get_ydata() for line in given.lines}
    for label, values in ("error", result.error), ("bias²", result.bias_squared), ("variance", result.variance):
        assert_array_equal(drawn[label], values[[0, 2, 1]])


def marked(axes, label):
    return next(line.get_xydata()[0] for line in axes.lines if line.get_label() == label)


@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
@pytest.mark.parametrize(
    ("y", "options"),
    [
        (Y, {"weights": 1 + np.arange(60) % 3}),
        (Y, {"fit_intercept": False, "offset": X[:, 3]}),
        (Y > 0, {"family": "binomial"}),
        (np.exp(Y / 2).round(), {"family": "poisson", "exposure": np.linspace(1, 2, 60)}),
    ],
    ids=["weights", "offset", "binomial", "poisson"],
)
def test_the_contour_touches_the_region_at_the_solution(y, options, l1_ratio):
    def penalty(points):
        return l1_ratio * np.abs(points).sum(axis=-1) + (1 - l1_ratio) / 2 * np.square(points).sum(axis=-1)

    axes = theory.plot_constraint(X, y, columns=(1, "x0"), lam=0.1, l1_ratio=l1_ratio, **options)
    scales = np.sqrt(np.cov(X.T, aweights=options.get("weights"), ddof=0).diagonal()[[1, 0]])
    for label, lam in ("without a penalty", 0), ("solution", 0.1):
        model = riata.fit(X[:, [1, 0]], y, lam=lam, l1_ratio=l1_ratio, tol=1e-12, **options)
        assert_allclose(marked(axes, label), model.coef * scales, atol=1e-5)
    solution, contour = marked(axes, "solution"), axes.collections[-1].get_paths()[0].vertices
    assert_allclose(penalty(axes.patches[0].get_xy()), penalty(solution))
    assert penalty(contour).min() > 0.999 * penalty(solution)  # it touches, but does not enter
    assert np.linalg.norm(contour - solution, axis=1).min() < np.ptp(axes.get_xlim()) / 150


@pytest.mark.parametrize("lam", [0, 0.3, 100])
def test_the_constraint_from_any_storage(lam):
    table = frame(X).assign(y=Y)
    solutions = [
        marked(theory.plot_constraint(*data, lam=lam, **options), "solution")
        for data, options in [
            ((X, Y), {"columns": (3, 0)}),
            ((sparse.csc_array(X), Y), {"columns": np.array([3, 0])}),
            ((table, "y"), {"columns": ["c3", "c0"]}),
            ((table,), {"columns": (0, 1), "formula": "y ~ c3 + c0"}),
        ]
    ]
    assert_allclose(solutions, [solutions[0]] * 4, atol=1e-12)


def test_paths_share_their_scale_and_colours():
    given = pyplot.subplots(1, 2)[1]
    assert list(theory.plot_paths(frame(X), Y, l1_ratio=[1, 0], labelled=3, axes=given)) == list(given)
    for axes, l1_ratio in zip(given, (1, 0), strict=True):
        effects = riata.fit_path(X, Y, l1_ratio=l1_ratio).coefs.toarray() * X.std(axis=0)
        for line, label in zip(axes.lines[:3], axes.texts, strict=True):
            assert_allclose(line.get_ydata(), effects[:, int(label.get_text()[1:])], atol=1e-12)
    first, second = (([(text.get_text(), text.get_color()) for text in axes.texts], axes.get_ylim()) for axes in given)
    assert first == second


def test_paths_of_several_classes():
    (axes,) = theory.plot_paths(X, np.arange(len(X)) % 3, family="multinomial", l1_ratio=1, lambdas=5, labelled=1)
    assert ": x" in axes.texts[0].get_text()


def test_names_stay_text():
    region = theory.plot_constraint(X[:, :2], Y, columns=HOSTILE, lam=0.1, feature_names=HOSTILE)
    (panel,) = theory.plot_paths(X[:, :2], Y, l1_ratio=1, feature_names=HOSTILE)
    for axes in region, panel:
        axes.figure.canvas.draw()
    labels = region.get_xlabel(), region.get_ylabel(), *(text.get_text() for text in panel.texts)
    assert [label.splitlines()[0] for label in labels] == ["$\\frac{$", "_bell\\x07"] * 2


def test_empty_models_can_be_drawn():
    flat = np.ones(len(X))
    for axes in (
        theory.plot_paths(X, flat)[0],
        theory.plot_constraint(X, flat, columns=(0, 1), lam=1),
        theory.bias_variance(X, {}, 0, l1_ratio=0).plot(),
        theory.bias_variance(X, {}, 1, lambdas=[0], draws=2).plot(),
    ):
        axes.figure.canvas.draw()


def constraint(X=X, y=Y, columns=(0, 1), lam=1, **options):
    return theory.plot_constraint(X, y, columns=columns, lam=lam, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.shrinkage(X, -1), "lam must be"),
        (lambda: theory.shrinkage(X, []), "lam is empty"),
        (lambda: theory.shrinkage(X * np.nan, 1), "NaN in column 0"),
        (lambda: theory.shrinkage(X * 0, 1), "every column of X is constant"),
        (lambda: theory.shrinkage(sparse.eye_array(6001), 1), "at most 6,000"),
        (lambda: theory.shrinkage(X, 1, weights=Y), "no option 'weights'"),
        (lambda: constraint(columns="ab"), "two names or positions"),
        (lambda: constraint(columns=(0, 5)), "columns names 5"),
        (lambda: constraint(columns=(0, "age")), "columns names 'age'"),
        (lambda: constraint(columns=(0, "x0")), "same information"),
        (lambda: constraint(np.column_stack([Y, 1 - 2 * Y])), "same information"),
        (lambda: constraint(X * [1, 0, 1, 1, 1]), "'x1' is constant"),
        (lambda: constraint(y=None), "needs y"),
        (lambda: constraint(lam=[1, 2]), "lam must be"),
        (lambda: constraint(standardize=False), "no option 'standardize'"),
        (lambda: theory.bias_variance(X, [1, 2], 1), "one value per column"),
        (lambda: theory.bias_variance(X, {"age": 1}, 1), "coef names 'age'"),
        (lambda: theory.bias_variance(X, COEF, -1), "noise must be"),
        (lambda: theory.bias_variance(X, COEF, 1, draws=1), "draws must be"),
        (lambda: theory.bias_variance(X, COEF, 1, target="y"), "target must be"),
        (lambda: theory.bias_variance(columns(600, 5), COEF, 1, lambdas=10**5), "too large"),
        (lambda: theory.bias_variance(X[:4], COEF, 1, l1_ratio=0, lambdas=[0], target="coefficients"), "dependent"),
        (lambda: theory.plot_paths(X, Y, l1_ratio=[1, 2]), "l1_ratio must be"),
        (lambda: theory.plot_paths(X, Y, l1_ratio=np.linspace(0, 1, 9)), "pass your own axes"),
        (lambda: theory.plot_paths(X, Y, axes=pyplot.subplots()[1]), "one for each mix"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(riata.InputError, match=message):
        call()
