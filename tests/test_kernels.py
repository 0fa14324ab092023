"""The compiled shortcuts against NumPy and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

from riata import families
from riata.design import as_design


def derivatives(family, y, eta):
    """Of each row alone."""
    losses = [
        families.Loss(family, np.array([value]), family.constants(np.array([value])), np.ones(1), None) for value in y
    ]
    found = [loss.at(np.array([[value]])) for loss, value in zip(losses, eta, strict=True)]
    return np.array([[item.item() for item in row] for row in found]).T


def test_logistic_loss_is_accurate_in_the_tails():
    eta = np.concatenate([np.linspace(-690, 690, 201), np.linspace(-3, 3, 200)])
    expected = np.logaddexp(0, -eta), -special.expit(-eta), special.expit(eta) * special.expit(-eta)
    assert_allclose(derivatives(families.Binomial(), np.ones(len(eta)), eta), expected, rtol=3e-15)


def test_poisson_loss_is_accurate_near_large_counts():
    y, error = np.full(200, 1e9), np.linspace(-1e-4, 1e-4, 200)
    error = (np.log(y) + error) - np.log(y)
    expected = y * error**2 * (1 / 2 + error / 6 + error**2 / 24), y * np.expm1(error), y * np.exp(error)
    assert_allclose(derivatives(families.Poisson(), y, np.log(y) + error), expected, rtol=1e-9)
    eta = np.linspace(-600, 600, 200)
    assert_allclose(derivatives(families.Poisson(), 0 * y, eta), [np.exp(eta)] * 3, rtol=3e-15)


@pytest.mark.parametrize("storage", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(1, 5), (7, 33), (200, 1001), (900, 70)])
@pytest.mark.parametrize("count", [1, 4, 11])
def test_a_scan_is_within_its_stated_error(storage, shape, count):
    rng = np.random.default_rng(0)
    X = rng.standard_t(1, shape) * 10.0 ** rng.uniform(-30, 30, shape[1])
    residuals = rng.standard_t(1, (count, shape[0]))
    residuals[0] = X[:, 0] / np.abs(X[:, 0]).max()  # the largest product that can occur
    design, centre, scale = as_design(storage(X)), np.zeros(shape[1]), np.abs(X).max(0)
    design.prepare_scans(centred=False)
    values, unit, error = design.scan(residuals, centre, scale)
    lengths = np.linalg.norm(X / scale, axis=0) * np.linalg.norm(residuals, axis=1).max()
    assert (np.abs(values[:, : shape[1]] * unit - residuals @ (X / scale)) <= error + 1e-14 * lengths).all()
    assert (error <= 2e-3 * lengths).all()


@pytest.mark.parametrize("storage", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("shape", "density"), [((40, 9), 0.5), ((70_000, 12), 0.02), ((30, 20_000), 0.5)])
@pytest.mark.parametrize("once", [False, True])
def test_every_storage_gives_the_same_products(storage, shape, density, once):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape) * (rng.random(shape) < density)
    design, weights = as_design(storage(X)), rng.dirichlet(np.ones(shape[0]))
    mean, variance = design.moments(weights)
    assert_allclose([mean, variance], [weights @ X, weights @ (X - weights @ X) ** 2], atol=1e-13)
    for index in np.arange(shape[1]), np.array([5, 0, 3]):
        scale = 1 + variance[index]
        columns, Z = (
            design.columns(index, mean[index], scale, once=once),
            np.insert((X - mean)[:, index] / scale, 0, 1, 1),
        )
        points, residuals = rng.standard_normal((3, Z.shape[1])), rng.standard_normal((3, shape[0]))
        assert_allclose(columns.times(points), points @ Z.T, atol=1e-10)
        assert_allclose(columns.transposed_times(residuals), residuals @ Z, atol=1e-10)
        assert_allclose(columns.gram(weights, np.array([2, 0])), (Z[:, [2, 0]].T * weights) @ Z, atol=1e-12)
        if Z.shape[1] < shape[0]:
            assert_allclose(columns.gram(weights), (Z.T * weights) @ Z, atol=1e-12)
        else:
            assert_allclose(columns.all_rows().row_gram(points[0]), (Z * points[0]) @ Z.T, atol=1e-9)
