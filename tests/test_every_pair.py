"""Each family with each penalty and storage, against optimality conditions in plain NumPy."""

import itertools

import numpy as np
import pytest
from general_oracle import COX, FAMILIES, PENALTIES, STACKED, is_supported, random_case, simple_case
from numpy.testing import assert_allclose

import riata
from riata import families
from riata.outcomes import Outcomes

PAIRS = [pair for pair in itertools.product(FAMILIES, PENALTIES) if is_supported(*pair)]
SHAPES = [(120, 9, 1.0), (40, 150, 1.0), (150, 40, 0.2)]


def assert_optimal(case, path):
    assert path.converged.all()
    for model in path[len(path) // 2], path[-1]:
        assert case.kkt(model) < 1.1e-3


@pytest.mark.parametrize(("family", "penalty"), PAIRS)
def test_paths(family, penalty):
    for shape in SHAPES:
        case = simple_case(family, penalty, *shape)
        assert_optimal(case, riata.fit_path(case.X, case.y, **case.arguments(lambdas=12)))


@pytest.mark.parametrize("seed", range(80))
def test_random_problems(seed):
    case = random_case(seed)
    assert_optimal(case, path := riata.fit_path(case.X, case.y, **case.arguments(lambdas=12)))
    if "penalty" not in case.options:
        exact = riata.fit(case.X, case.y, **case.arguments(lam=path.lambdas[8], tol=1e-12))
        assert case.kkt(exact) < 1e-5
        assert case.objective(path[8]) - case.objective(exact) < 1e-6 * path.schema.recipe.null_loss


@pytest.mark.parametrize(
    ("family", "penalty"),
    [
        ("gaussian", "mcp"),
        ("binomial", "sparse group"),
        ("efron", "lasso"),
        ("multinomial", "lasso"),
        ("several", "elastic net"),
    ],
)
def test_large_sparse_data(family, penalty):
    case = simple_case(family, penalty, 700, 900, 0.02)
    top = riata.fit_path(case.X, case.y, **case.arguments(lambdas=2, l1_ratio=1, tol=0.1)).lambdas[0]
    assert_optimal(case, riata.fit_path(case.X, case.y, **case.arguments(lambdas=top * np.geomspace(1, 0.15, 8))))


@pytest.mark.parametrize("family", FAMILIES)
def test_derivatives_match_finite_differences(family):
    case, rng = simple_case(family, "lasso", 30, 2), np.random.default_rng(0)
    given = {"negative_binomial": riata.NegativeBinomial(2), "huber": riata.Huber(0.8)}
    kind = families.resolve(
        given.get(family) or FAMILIES[family].get("family", "gaussian"), FAMILIES[family].get("link")
    )
    loss = Outcomes.check(30, kind, {"y": case.y, "weights": rng.random(30)}).solver_loss
    eta, move = rng.standard_normal((2, *loss.family.lanes, 30))
    losses, slopes, curvatures = loss.at(np.array([eta - 1e-5 * move, eta + 1e-5 * move, eta]))
    assert (losses[1] - losses[0]) / 2e-5 == pytest.approx(np.vdot(slopes[2], move), rel=1e-6)
    bend = loss.hessian_map(eta)(move[None])[0] if family in COX else curvatures * move
    if family in ("multinomial", "grouped"):
        bend -= curvatures * bend.sum(axis=0) / loss.weights
    is_exact = np.abs(eta - case.y) < 0.8 if family == "huber" else np.ones(30, bool)
    assert_allclose(
        ((slopes[1] - slopes[0]) / 2e-5)[..., is_exact], bend[..., is_exact], atol=1e-5 * np.abs(bend).max()
    )


@pytest.mark.parametrize(
    ("family", "penalty"),
    [(family, PENALTIES[k % 9]) for k, family in enumerate([*FAMILIES][:12])]
    + [(family, "group") for family in STACKED],
)
def test_cross_validation_equals_fits_to_each_folds_rows(family, penalty):
    case, folds = simple_case(family, penalty, 150, 8), np.arange(150) % 3
    options = case.arguments(lambdas=[0.1, 0.03], tol=1e-12)
    cv = riata.fit_cv(case.X, case.y, folds=folds, predictions=True, **options)
    for fold in range(3):
        path = riata.fit_path(case.X[folds != fold], case.y[folds != fold], **options)
        assert_allclose(cv.predictions[folds == fold], path.predict(case.X[folds == fold]), rtol=1e-4, atol=1e-5)
    assert_allclose(cv.path.predict(case.X)[..., 1], cv.path[1].predict(case.X))
    assert (cv.mean == riata.fit_cv(case.X, case.y, folds=folds, predictions=True, n_jobs=1, **options).mean).all()


@pytest.mark.parametrize(
    ("family", "penalty"),
    [("efron", "group"), ("grouped", "lasso"), ("several", "ridge"), ("huber", "lasso"), ("poisson", "sparse group")],
)
def test_certificates_bound_the_excess(family, penalty):
    case = simple_case(family, penalty, 80, 12)
    model, rough = (riata.fit(case.X[:rows], case.y[:rows], **case.arguments(lam=0.05, tol=1e-12)) for rows in (80, 50))
    assert model.certify(case.X, case.y).gap < 1e-7
    if family != "huber":  # whose threshold differs between the two
        found, excess = rough.certify(case.X, case.y), case.objective(rough) - case.objective(model)
        assert found.gap == pytest.approx(excess / model.schema.recipe.null_loss, rel=1e-4)
        assert found.kkt == pytest.approx(case.kkt(rough))


@pytest.mark.parametrize("family", ["efron", "multinomial", "several", "negative_binomial"])
def test_evaluation(family):
    case, options = simple_case(family, "lasso", 120, 5), FAMILIES[family]
    found = riata.validate(case.X, case.y, lambdas=8, **options)
    assert np.isfinite([*found.scores.values(), *found.training]).all()
    assert "On the test rows" in repr(found)
    comparison = riata.compare(
        case.X, case.y, folds=2, inner_folds=2, methods=["unpenalised", "lasso", "relaxed lasso"], **options
    )
    assert comparison["lasso"].predictions.shape == found.predict(case.X).shape
    assert list(comparison.skipped) == ["relaxed lasso"] * (family != "negative_binomial")


GROUPS, MCP = {"feature_groups": [0, 0, 1]}, {"penalty": "mcp"}


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("multinomial", MCP, "concave penalty does not go with the multinomial"),
        ("several", {"lower": 0}, "does not go with several responses"),
        ("multinomial", {"offset": np.zeros(30)}, "offset needs one linear predictor"),
        ("efron", {"relax": True}, "relax=True does not go with the cox family"),
        ("efron", {"folds": "loo"}, "does not go with the cox"),
        ("efron", {"measure": "mae"}, "takes 'deviance', 'concordance'"),
        ("efron", {"exposure": np.ones(30)}, "times are its exposure"),
        ("gaussian", {"strata": np.ones(30)}, "strata is for the cox family"),
        ("gaussian", GROUPS | MCP, "does not go with feature_groups"),
        ("gaussian", GROUPS | {"upper": 1}, "does not go with a group penalty"),
        ("gaussian", MCP | {"adaptive": True}, "not convex"),
        ("gaussian", MCP | {"concavity": 1}, "over 1"),
        ("gaussian", {"penalty": "scad", "concavity": 2}, "over 2"),
        ("gaussian", {"concavity": 3}, "concavity is for"),
        ("gaussian", {"penalty": "l1"}, "l1_ratio chooses"),
        ("gaussian", {"lasso_share": 0.5}, "needs feature_groups"),
        ("gaussian", {"feature_groups": [0, 1]}, "each of the 3 columns"),
        ("gaussian", {"feature_groups": "terms"}, "for a table"),
        ("gaussian", {"feature_groups": {"age": 1}}, "names 'age'"),
    ],
)
def test_unsupported_pairs_are_refused_with_the_reason(family, options, message):
    case = simple_case(family, "lasso", 30, 3)
    with pytest.raises(riata.InputError, match=message):
        riata.fit_cv(case.X, case.y, **case.arguments(**options))
