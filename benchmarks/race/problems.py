"""The problems of the race, and the objective by which every answer is judged."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy import sparse, special

DATA = Path(os.environ.get("RACE_DATA", "data"))
Matrix = np.ndarray | sparse.csc_matrix


@dataclass
class Problem:
    """A 100-step path. Columns and a Gaussian response have unit variance, so that
    every contestant minimises the same function with its own scaling switched off."""

    X: Matrix
    y: np.ndarray
    family: str = "gaussian"
    l1_ratio: float = 1.0
    min_ratio: float = 0.01
    lambdas: np.ndarray = field(init=False)
    folds: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        n = len(self.y)
        self.y = np.asarray(self.y, float)
        if self.family == "gaussian":
            self.y = (self.y - self.y.mean()) / self.y.std()
        top = np.abs(self.X.T @ (self.y - self.y.mean())).max() / (n * max(self.l1_ratio, 1e-3))
        self.lambdas = np.geomspace(top, top * self.min_ratio, 100)
        self.folds = np.random.default_rng(0).permutation(n) % 10

    def save(self, folder: Path) -> None:
        """Writes raw float64 files, which R and every NumPy version can read."""
        arrays = {"y": self.y, "lambdas": self.lambdas, "folds": self.folds}
        if sparse.issparse(self.X):
            arrays.update(values=self.X.data, indices=self.X.indices, indptr=self.X.indptr)
        else:
            arrays.update(values=self.X.T)
        for name, array in arrays.items():
            np.asarray(array, float).tofile(folder / name)
        (folder / "settings").write_text(json.dumps([self.family, self.l1_ratio, self.min_ratio]))

    @classmethod
    def load(cls, folder: Path) -> Problem:
        y, values = np.fromfile(folder / "y"), np.fromfile(folder / "values")
        if (folder / "indptr").exists():
            indices, indptr = (np.fromfile(folder / name).astype(np.int32) for name in ("indices", "indptr"))
            X = sparse.csc_matrix((values, indices, indptr), shape=(len(y), len(indptr) - 1))
        else:
            X = values.reshape(-1, len(y)).T
        return cls(X, y, *json.loads((folder / "settings").read_text()))

    def half_deviance(self, eta: np.ndarray) -> np.ndarray:
        y = self.y[:, None]
        if self.family == "gaussian":
            return 0.5 * ((y - eta) ** 2).mean(0)
        if self.family == "binomial":
            return (np.logaddexp(0, eta) - y * eta).mean(0)
        return (np.exp(eta) - y * eta + special.xlogy(y, y) - y).mean(0)

    def objective(self, intercepts: np.ndarray, coefs: np.ndarray) -> np.ndarray:
        """The objective at each lambda, as a share of the intercept-only model's."""
        if len(coefs) < len(self.lambdas):
            return np.full(len(self.lambdas), np.inf)
        used = np.flatnonzero(np.any(coefs, axis=0))
        loss = self.half_deviance(self.X[:, used] @ coefs[:, used].T + intercepts)
        penalty = self.l1_ratio * np.abs(coefs).sum(1) + (1 - self.l1_ratio) / 2 * (coefs**2).sum(1)
        link = {"gaussian": float, "binomial": special.logit, "poisson": np.log}[self.family]
        null = self.half_deviance(np.full((1, 1), link(self.y.mean())))
        return (loss + self.lambdas * penalty) / null


def standardized(X: np.ndarray) -> np.ndarray:
    X = np.asfortranarray(X[:, np.ptp(X, axis=0) > 0], dtype=float)
    X -= X.mean(0)
    X /= X.std(0)
    return X


def response(X: Matrix, family: str, signals: int, rng: np.random.Generator) -> np.ndarray:
    """A response from `signals` random columns, with a signal-to-noise ratio near 3."""
    eta = X[:, rng.choice(X.shape[1], signals, replace=False)] @ rng.standard_normal(signals)
    eta = (eta - eta.mean()) / eta.std()
    if family == "gaussian":
        return eta + rng.standard_normal(len(eta)) / np.sqrt(3)
    if family == "binomial":
        return rng.binomial(1, special.expit(2.5 * eta))
    return rng.poisson(np.exp(0.5 + 0.6 * eta.clip(-5, 5)))


def dense(n: int, p: int, rho: float, block: int, family: str = "gaussian", seed: int = 1, **path: float) -> Problem:
    """Blocks of `block` columns with correlation `rho` inside each."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((p, n)).T
    for start in range(0, p, block):
        X[:, start : start + block] += np.sqrt(rho / (1 - rho)) * rng.standard_normal((n, 1))
    X = standardized(X)
    return Problem(X, response(X, family, min(n // 10, p // 4), rng), family, **path)


def unit_variance(X: sparse.spmatrix) -> sparse.csc_matrix:
    X = sparse.csc_matrix(X, dtype=float)
    X = X[:, X.getnnz(0) >= 3]
    mean = np.asarray(X.mean(0)).ravel()
    scale = np.sqrt(np.asarray(X.power(2).mean(0)).ravel() - mean**2)
    return sparse.csc_matrix(X @ sparse.diags(1 / scale)).sorted_indices()


def words(n: int, p: int, per_row: int, family: str = "gaussian", seed: int = 1, **path: float) -> Problem:
    """Word counts whose frequencies follow Zipf's law."""
    rng = np.random.default_rng(seed)
    frequency = 1 / (np.arange(p) + 20)
    columns = rng.choice(p, n * per_row, p=frequency / frequency.sum())
    X = unit_variance(sparse.coo_matrix((np.ones(len(columns)), (np.arange(n).repeat(per_row), columns))))
    return Problem(X, response(X[:, :5000], family, 300, rng), family, **path)


def stored(name: str, family: str = "gaussian", **path: float) -> Problem:
    data = np.load(DATA / f"{name}.npz")
    if "indptr" in data:
        X = unit_variance(sparse.load_npz(DATA / f"{name}.npz"))
        return Problem(X, np.load(DATA / f"{name}_y.npy"), family, **path)
    return Problem(standardized(data["X"]), data["y"], family, **path)


PROBLEMS: dict[str, Callable[[], Problem]] = {
    "riboflavin": lambda: stored("riboflavin"),
    "spectra": lambda: stored("gasoline", min_ratio=1e-3),
    "genes": lambda: dense(200, 20_000, 0.7, 50),
    "genes-enet": lambda: dense(500, 20_000, 0.7, 50, l1_ratio=0.5),
    "genome": lambda: dense(1000, 100_000, 0.5, 20),
    "square": lambda: dense(2000, 1500, 0.8, 100, min_ratio=1e-3),
    "tall": lambda: dense(200_000, 200, 0.5, 20, min_ratio=1e-4),
    "words": lambda: words(20_000, 50_000, 100, min_ratio=0.02),
    "leukaemia": lambda: stored("golub", "binomial", l1_ratio=0.5),
    "genes-logistic": lambda: dense(500, 20_000, 0.7, 50, "binomial"),
    "tall-logistic": lambda: dense(100_000, 100, 0.5, 20, "binomial", min_ratio=1e-4),
    "tall-poisson": lambda: dense(100_000, 100, 0.5, 20, "poisson", min_ratio=1e-4),
    "reviews": lambda: stored("reviews", "binomial", min_ratio=0.02),
}
