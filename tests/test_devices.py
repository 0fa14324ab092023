"""Fits on a device equal those on the host.

Without a GPU the same code runs on array-api-strict, whose second device refuses to mix with NumPy.
"""

import importlib

import numpy as np
import pandas as pd
import pytest
from oracle import Objective
from scipy import sparse

import riata
from riata import devices
from riata.design import as_design
from riata.design import device as storage

strict = pytest.importorskip("array_api_strict")


class Strict:
    free = 1 << 32

    def holds(self, array):
        return True

    def plain(self, array):
        return array

    def fetch(self, array):
        return np.array(np.from_dlpack(array.to_device(strict.Device("CPU_DEVICE"))))

    def empty(self):
        return strict.empty(1, device=strict.Device("device1"))

    def free_bytes(self, array):
        return self.free


def has_gpu(name):
    try:
        devices.LIBRARIES[name].empty()
    except Exception:
        return False
    return True


GPUS = list(filter(has_gpu, devices.LIBRARIES))


@pytest.fixture(params=["array_api_strict", *GPUS])
def library(request, monkeypatch):
    chosen = devices.LIBRARIES.get(request.param) or Strict()
    monkeypatch.setattr(devices, "LIBRARIES", {request.param: chosen})
    return chosen


@pytest.fixture
def put(library):
    return lambda values: devices.beside(np.asarray(values), library.empty())


@pytest.fixture(params=["roomy", "cramped"])
def memory(request, library, monkeypatch):
    """With little memory, X is read in many parts and nothing is kept."""
    if request.param == "cramped":
        monkeypatch.setattr(library, "free_bytes", lambda array: 800_000)


def data(n, p, family="gaussian", dtype=float, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    X = (X * 2).round().astype(dtype) if np.dtype(dtype).kind == "i" else (X * rng.uniform(0.5, 2, p) + 1).astype(dtype)
    eta = X[:, :4] @ [1, -1, 0.5, -0.5] / 3
    y = {
        "gaussian": eta + rng.standard_normal(n),
        "binomial": (rng.random(n) < 1 / (1 + np.exp(-eta))).astype(float),
        "poisson": rng.poisson(np.exp(eta / 2)).astype(float),
        "gamma": rng.gamma(3, np.exp(eta / 8) / 3),
        "multinomial": (eta + rng.standard_normal(n)).round().clip(-1, 1),
        "cox": np.column_stack([rng.exponential(np.exp(-eta)), rng.random(n) < 0.8]),
        "several": eta[:, None] + rng.standard_normal((n, 2)),
    }[family]
    return X, y


def assert_same_path(ours, host):
    np.testing.assert_allclose(ours.lambdas, host.lambdas, rtol=1e-9)
    np.testing.assert_allclose(ours.deviance_ratio, host.deviance_ratio, atol=3e-4)
    np.testing.assert_allclose(ours.coefs.toarray(), host.coefs.toarray(), atol=3e-3)
    assert ours.converged.all()


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("shape", [(50, 1500), (3000, 20)])
def test_a_path_meets_the_optimality_conditions(put, memory, shape, family, dtype):
    X, y = data(*shape, family, dtype)
    weights = np.random.default_rng(1).integers(0, 3, len(y))
    path = riata.fit_path(put(X), put(y), family=family, weights=put(weights), lambdas=12)
    objective = Objective(X, y, family, weights=weights)
    assert max(objective.kkt(model) for model in path) < (1e-8 if family == "gaussian" else 1e-3)
    assert_same_path(path, riata.fit_path(X, y, family=family, weights=weights, lambdas=12))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gaussian", {"l1_ratio": 0}),
        ("gaussian", {"l1_ratio": 0.05, "fit_intercept": False}),
        ("gaussian", {"penalty": "mcp", "concavity": 30}),
        ("gaussian", {"lower": 0, "penalty_factor": {0: 0}, "standardize": False}),
        ("gaussian", {"family": riata.Huber(1.0)}),
        ("gaussian", {"adaptive": True}),
        ("several", {}),
        ("binomial", {"family": "binomial", "l1_ratio": 0}),
        ("binomial", {"family": "binomial", "link": "probit"}),
        ("binomial", {"family": "binomial", "link": "cloglog"}),
        ("binomial", {"family": "binomial", "measure": "auc"}),
        ("poisson", {"family": riata.NegativeBinomial(4)}),
        ("poisson", {"family": riata.Tweedie(1.5)}),
        ("gamma", {"family": "gamma"}),
        ("gamma", {"family": "gamma", "link": "sqrt", "lambdas": [0.2, 0.1]}),
        ("multinomial", {"family": "multinomial"}),
        ("cox", {"family": "cox", "l1_ratio": 0.5}),
    ],
    ids=str,
)
@pytest.mark.parametrize("shape", [(60, 300), (700, 10)])
def test_cross_validation_equals_the_hosts(put, memory, shape, kind, options):
    X, y = data(*shape, kind, np.float32)
    options = {"lambdas": np.geomspace(0.5, 0.08, 5), "folds": 3, "tol": 1e-9} | options
    ours, host = riata.fit_cv(put(X), y, **options), riata.fit_cv(X, y, **options)
    np.testing.assert_allclose(ours.mean, host.mean, rtol=1e-3)
    assert_same_path(ours.path, host.path)


def test_predictions_and_later_analyses_take_the_same_array(put, memory):
    X, y = data(9000, 6, "poisson")
    exposure, there = np.linspace(1, 2, len(y)), put(X)
    model = riata.fit(there, y, lam=0.01, family="poisson", exposure=put(exposure))
    predicted = model.predict(there, exposure=put(exposure))
    assert type(predicted) is np.ndarray
    np.testing.assert_allclose(predicted, exposure * np.exp(model.intercept + X @ model.coef), rtol=1e-12)
    assert model.certify(there, y, exposure=exposure).kkt < 1e-3
    ours, host = (riata.fit_glm(each, y, family="poisson", covariance="HC3") for each in (there, X))
    np.testing.assert_allclose(ours.estimates, host.estimates, rtol=1e-8)
    np.testing.assert_allclose(ours.std_errors, host.std_errors, rtol=1e-7)


@pytest.mark.parametrize("order", "CF")
def test_host_data_is_sent_once(library, monkeypatch, order):
    X, y = data(40_000, 12, "binomial", np.float32)
    X, sent = np.asarray(X, order=order), []
    X.flags.writeable = False
    monkeypatch.setattr(storage, "_UPLOAD_BYTES", 200_000)
    monkeypatch.setattr(storage, "beside", lambda values, other: sent.append(values) or devices.beside(values, other))
    options = {"family": "binomial", "folds": 3, "lambdas": 10}
    cv = riata.fit_cv(X, y, device="cuda", **options)
    assert sum(values.size for values in sent if values.dtype == np.float32) == X.size
    np.testing.assert_allclose(cv.mean, riata.fit_cv(X, y, **options).mean, rtol=1e-5)


@pytest.mark.parametrize("options", [{"missing": "impute"}, {"missing": "drop", "degree": 2, "z_limit": 3}], ids=str)
def test_a_table_goes_to_the_device(library, patients, options):
    patients.loc[::9, "bmi"] = np.nan
    ours, host = (riata.fit_cv(patients, "y", device=device, folds=3, **options) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(ours.mean, host.mean, rtol=1e-7)


@pytest.mark.parametrize(("scale", "mean"), [(1e-30, 0), (1e36, 0), (1, 1e5)])
def test_extreme_single_precision_columns(put, scale, mean):
    X, y = data(40, 400)
    X = (X * scale + mean).astype(np.float32)
    path = riata.fit_path(put(X), y, lambdas=10)
    assert max(Objective(X, y).kkt(model) for model in path) < 1e-6


def test_a_scans_error_covers_ten_bit_products(put):
    """Every factor here loses as much as TF32 can, and in the same direction."""
    worst = np.float32(1 + 2.0**-10 - 2.0**-23)
    X = np.full((64, 80), worst) * np.resize([1, -1], (64, 1)).astype(np.float32)
    residuals = X[:, :1].T.astype(float)
    scan = as_design(put(X)).scan(residuals, np.zeros(80), np.ones(80))
    exact = residuals @ X
    assert (np.abs(scan.values * scan.unit - exact) <= scan.error).all()
    assert (exact - 64 <= scan.error).all()


@pytest.mark.skipif("torch" not in GPUS, reason="needs PyTorch and a GPU")
def test_pytorchs_reduced_precision_changes_nothing():
    torch, (X, y) = importlib.import_module("torch"), data(200, 2000, dtype=np.float32)
    there, host = torch.tensor(X, device="cuda", requires_grad=True), riata.fit_path(X, y)
    torch.set_float32_matmul_precision("medium")
    try:
        paths = [riata.fit_path(there, y)]
        with torch.autocast("cuda"):
            paths.append(riata.fit_path(there, y))
    finally:
        torch.set_float32_matmul_precision("highest")
    for path in paths:
        np.testing.assert_allclose(path.coefs.toarray(), host.coefs.toarray(), atol=1e-9)
    half = there.bfloat16()
    np.testing.assert_allclose(
        riata.fit(half, y, lam=0.1).coef, riata.fit(half, y, lam=0.1, device="cpu").coef, atol=1e-9
    )


def test_bad_values_and_shapes_are_named(put, memory):
    X, y = data(3000, 5)
    X[2900, 3] = np.nan
    with pytest.raises(riata.InputError, match=r"NaN in column 3 .* row 2900"):
        riata.fit(put(X), y, lam=0.1)
    with pytest.raises(riata.InputError, match="rows and columns"):
        riata.fit(put(y), y, lam=0.1)
    with pytest.raises(riata.InputError, match="real numbers"):
        riata.fit(put(X + 1j), y, lam=0.1)
    with pytest.raises(riata.InputError, match="only dense data"):
        riata.fit(sparse.csr_array(X), y, lam=0.1, device="cuda")
    with pytest.raises(riata.InputError, match="device must be"):
        riata.fit(X, y, lam=0.1, device="gpu")


def test_too_little_memory_is_explained(library, monkeypatch):
    X, y = data(3000, 5)
    monkeypatch.setattr(library, "free_bytes", lambda array: 100_000)
    with pytest.raises(MemoryError, match=r"X takes 0.00012 GB, and the GPU has 0.0001 GB free"):
        riata.fit(X, y, lam=0.1, device="cuda")


@pytest.mark.parametrize("name", GPUS)
def test_running_out_of_memory_is_explained(name):
    xp = devices.namespace(small := devices.LIBRARIES[name].empty())
    with pytest.raises(MemoryError, match="the GPU is out of memory"), devices.explaining_memory():
        xp.empty(1 << 40, device=small.device)


@pytest.mark.skipif(bool(GPUS), reason="there is a GPU")
def test_the_lack_of_a_gpu_is_explained():
    with pytest.raises(riata.InputError, match=r"needs an NVIDIA GPU.*riata\[gpu\]"):
        riata.fit(pd.DataFrame({"x": [1, 2, 3], "y": [1, 3, 2]}), "y", lam=0.1, device="cuda")
