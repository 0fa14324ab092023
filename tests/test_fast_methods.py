"""The methods that only some shapes reach, each against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Objective, respond, simulate
from scipy import sparse, special

import riata
from riata import families
from riata.design import as_design
from riata.kernels import newton
from riata.penalties import ElasticNet
from riata.solve import Problem, Sample, Subproblem, compact, nearby


def worst_kkt(path, X, y, **options):
    """It also holds the reported `kkt` to the true one."""
    objective = Objective(X, y, **options)
    found = np.array([objective.kkt(path[i]) for i in range(len(path))])
    assert path.converged.all()
    assert_allclose(path.kkt, found, atol=5e-5)
    return found.max()


def anchored(name, X, y, weights):
    family, p = families.resolve(name, None), X.shape[1]
    sample = Sample(as_design(X), family.loss(family.encode(y), weights / weights.sum(), None), ["x"] * p, True)
    penalty = ElasticNet.mix(1, np.ones(p), np.full(p, -np.inf), np.full(p, np.inf))
    return nearby.Nearby.of(Subproblem(Problem.pose(sample, penalty, True, False, 1e-6), np.arange(p))), sample


@pytest.mark.parametrize("distance", [1e-7, 1e-3, 0.3, 30])
@pytest.mark.parametrize(("shape", "count"), [((1000, 1), 1), ((3001, 14), 5), ((700, 36), 13)])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_single_precision_errs_by_a_share_of_the_distance(family, shape, count, distance):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_t(4, shape) + 1e3, rng.integers(0, 3, shape[0]).astype(float)
    y = respond(family, X[:, 0].clip(998, 1002) - 1e3, rng)
    near, sample = anchored(family, X, y, weights)
    anchor = rng.normal(0, 0.3 / np.sqrt(shape[1]), 1 + shape[1])
    points = anchor + distance * rng.normal(0, 0.3 / np.sqrt(shape[1]), (count, len(anchor)))
    hessian, found = near.hessian(anchor), near.evaluate(np.full(count, 1e3), points)

    Z, w = np.column_stack([np.ones(len(X)), (X - sample.centre) / sample.scale]), weights / weights.sum()
    mean = special.expit if family == "binomial" else np.exp
    etas, at_anchor = points @ Z.T, mean(Z @ anchor)
    variances = at_anchor * (1 - at_anchor) if family == "binomial" else at_anchor
    assert_allclose(hessian, (Z.T * w * variances) @ Z, atol=1e-6 * np.abs(hessian).max())
    used = w > 0
    gradients = ((mean(etas) - y) * w)[:, used] @ Z[used]
    assert_allclose(found.gradients, gradients, atol=1e-12 + 1e-6 * distance * max(1, np.abs(gradients).max()))
    totals = (np.logaddexp(0, etas) if family == "binomial" else np.exp(etas) + special.xlogy(y, y) - y) - y * etas
    assert_allclose(found.losses, totals[:, used] @ w[used], rtol=1e-12 + 1e-6 * distance)


@pytest.mark.parametrize("tol", [1e-6, 1e-13])
@pytest.mark.parametrize("kind", ["dummies", "near copies", "outlier"])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_tall_paths_whose_rounding_errors_are_not_random(family, kind, tol):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((12_000, 24))
    if kind == "dummies":
        X = 1.0 * (np.linspace(0, 3, 24) < X)
    elif kind == "near copies":
        X[:, 12:] = X[:, :12] + 1e-4 * X[:, 12:]
    y = respond(family, X[:, :6] @ rng.normal(0, 0.4, 6), rng)
    if kind == "outlier":
        X[0, :3] = 300, -200, 100
    path = riata.fit_path(X, y, family=family, lambdas=40, tol=tol)
    assert worst_kkt(path, X, y, family=family) <= max(1e-3 * np.sqrt(tol / 1e-6), 1e-6)


@pytest.mark.parametrize("room", [424, 60, 8])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_a_compact_path_hands_over_wherever_it_runs_out_of_room(family, room, monkeypatch):
    monkeypatch.setattr(compact, "_ROOM", room)
    X, y = simulate(family, 90, 500)
    factors = np.append([0, 0, np.inf], np.random.default_rng(0).uniform(0.5, 2, 497))
    options = {
        "family": family,
        "l1_ratio": 0.7,
        "penalty_factor": factors,
        "lower": np.append([0, 0], np.full(498, -0.3)),
    }
    path = riata.fit_path(X, y, lambdas=300, **options)
    assert len(path) == 300
    assert worst_kkt(path, X, y, **options) <= (1e-9 if family == "gaussian" else 1e-3)


@pytest.mark.parametrize(("family", "l1_ratio"), [("gaussian", 0.7), ("binomial", 0.6), ("gaussian", 0.05)])
def test_two_runs_side_by_side_do_not_depend_on_the_threads(family, l1_ratio):
    X, y = simulate(family, 450, 1500, correlation=0, signals=200)
    one, two = (riata.fit_path(X, y, family=family, l1_ratio=l1_ratio, lambdas=50, n_jobs=n) for n in (1, 2))
    assert one.df[-1] > 300
    assert_array_equal(one.coefs.toarray(), two.coefs.toarray())
    assert worst_kkt(two, X, y, family=family, l1_ratio=l1_ratio) <= (1e-9 if family == "gaussian" else 1e-3)


def test_sparse_sweeps_solve_a_factor_whose_levels_add_up_to_the_intercept(monkeypatch):
    monkeypatch.setattr("riata.solve.choice.LARGEST_GRAM", 0)  # so that the sweeps cannot give way
    rng, n, p = np.random.default_rng(0), 100_000, 3000
    levels, covariate = rng.integers(0, p, n), 4 + rng.standard_normal((n, 1))
    X = sparse.hstack([sparse.csr_array((np.ones(n), (np.arange(n), levels))), sparse.csr_array(covariate)]).tocsr()
    y = X @ rng.standard_normal(p + 1) + rng.standard_normal(n)
    path = riata.fit_path(X, y, lambdas=12)
    assert path.converged.all()
    assert max(path[i].certify(X, y).kkt for i in (6, 11)) < 0.05
    tight = riata.fit_path(X, y, lambdas=path.lambdas, tol=1e-11)
    assert tight[-1].certify(X, y).gap < 1e-7
    assert_allclose(path.deviance_ratio, tight.deviance_ratio, atol=1e-6)


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_an_overshooting_anchor_leaves_the_line_search_in_force(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(6000, 40)) * np.exp(rng.normal(size=(6000, 40)))
    signal = X[:, :8] @ rng.normal(size=8)
    y = 1.0 * rng.poisson(np.exp(np.clip(1.5 * signal / signal.std(), -9, 9)))
    assert worst_kkt(riata.fit_path(X, y, family="poisson", lambdas=25), X, y, family="poisson") <= 1e-3


def test_a_lane_that_backs_off_costs_the_others_no_steps(monkeypatch):
    rng, repeats = np.random.default_rng(0), []
    X = sparse.random_array((1500, 700), density=0.01, rng=rng, data_sampler=rng.lognormal).tocsc()
    y, accept = respond("binomial", X @ rng.normal(0, 2, 700), rng), newton.accept

    def watched(run, row, loss):
        is_repeat = (run.vectors[newton.POINT, row] == run.vectors[newton.TRIAL, row]).all()
        repeats.append((is_repeat, accept(run, row, loss)))
        return repeats[-1][1]

    monkeypatch.setattr(newton, "accept", watched)
    assert riata.fit_path(X, y, family="binomial", lambdas=8).converged.all()
    assert (False, False) in repeats, "no lane backed off"
    assert (True, False) not in repeats


def test_two_compact_followers_hand_over_unpenalised_columns_that_rest_at_a_bound(monkeypatch):
    monkeypatch.setattr(compact, "_ROOM", 130)
    monkeypatch.setattr(compact, "_WORK_FOR_TWO", 0)
    X, y = simulate("gaussian", 150, 600, signals=100)
    is_free = np.arange(600) >= 560
    options = {"penalty_factor": 1.0 * ~is_free, "lower": np.where(is_free, 0, -np.inf)}
    assert worst_kkt(riata.fit_path(X, y, **options), X, y, **options) <= 1e-9
