"""A wide and a tall problem for each further family and penalty, and the objective that judges the answers."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from problems import response, standardized
from scipy import special

OUTPUTS, GROUP, TWEEDIE, LASSO_SHARE = 5, 5, 1.5, 0.5
SHAPES = {"wide": (200, 10_000, 0.7, 50, 0.02), "tall": (30_000, 100, 0.5, 20, 1e-3)}
CONCAVITY = {"mcp": 3.0, "scad": 3.7}
MODELS = {
    "probit": ("probit", "lasso"),
    "cloglog": ("cloglog", "lasso"),
    "gamma": ("gamma", "lasso"),
    "tweedie": ("tweedie", "lasso"),
    "negative-binomial": ("negative_binomial", "lasso"),
    "huber": ("huber", "lasso"),
    "cox": ("cox", "lasso"),
    "multinomial": ("multinomial", "lasso"),
    "multinomial-grouped": ("multinomial", "outputs"),
    "responses": ("responses", "outputs"),
    "group": ("gaussian", "group"),
    "group-logistic": ("binomial", "group"),
    "sparse-group": ("gaussian", "sparse-group"),
    "mcp": ("gaussian", "mcp"),
    "scad": ("gaussian", "scad"),
}


@dataclass
class Case:
    """Columns have unit variance. An answer is model × (intercept, then column) × output."""

    X: np.ndarray
    y: np.ndarray
    family: str
    penalty: str
    lambdas: np.ndarray | None = None
    setting: float = 0.0
    """The shape or the threshold, which riata estimates and the peers are given."""

    @classmethod
    def make(cls, model: str, shape: tuple) -> Case:
        (n, p, rho, block, _), (family, penalty), rng = shape, MODELS[model], np.random.default_rng(1)
        X = rng.standard_normal((p, n)).T
        for start in range(0, p, block):
            X[:, start : start + block] += np.sqrt(rho / (1 - rho)) * rng.standard_normal((n, 1))
        X = standardized(X)
        signals = X[:, rng.choice(p, 20, replace=False)]
        etas = standardized(signals @ rng.standard_normal((20, OUTPUTS)))
        eta, times = etas[:, 0], rng.exponential(np.exp(-etas[:, 0]))
        amounts, ends = rng.gamma(2, np.exp(0.6 * eta) / 2), rng.exponential(3, n)
        y = {
            "gamma": amounts,
            "tweedie": amounts * (rng.random(n) < 0.7),
            "negative_binomial": rng.poisson(3 * amounts),
            "huber": eta + rng.standard_t(2, n) / 2,
            "cox": np.column_stack([np.minimum(times, ends), times < ends]),
            "multinomial": (2 * etas + rng.gumbel(size=etas.shape)).argmax(axis=1),
            "responses": standardized(etas + rng.standard_normal(etas.shape) / np.sqrt(3)),
            "gaussian": standardized(response(signals, "gaussian", 20, rng)[:, None])[:, 0],
        }.get(family, 2.5 * eta + rng.logistic(size=n) > 0)
        return cls(X, np.asarray(y, float), family, penalty)

    @property
    def folds(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(self.y)) % 10

    def save(self, folder: Path) -> None:
        """Writes raw float64 files, which R and every NumPy version can read."""
        for name, array in {"X": self.X.T, "y": self.y.T, "lambdas": self.lambdas, "folds": self.folds}.items():
            np.asarray(array, float).tofile(folder / name)
        (folder / "settings").write_text(json.dumps([self.family, self.penalty, self.setting, len(self.y)]))

    @classmethod
    def load(cls, folder: Path) -> Case:
        family, penalty, setting, n = json.loads((folder / "settings").read_text())
        X, y = (np.fromfile(folder / name).reshape(-1, n).T for name in "Xy")
        return cls(X, y[:, 0] if y.shape[1] == 1 else y, family, penalty, np.fromfile(folder / "lambdas"), setting)

    def loss(self, eta: np.ndarray) -> float:
        """Half the mean deviance, for row × output. The Cox times have no ties."""
        y, one = self.y, eta[:, 0]
        if self.family == "cox":
            order = np.argsort(-y[:, 0])
            return (y[order, 1] * (np.logaddexp.accumulate(one[order]) - one[order])).mean()
        mean, size = np.exp(one.clip(-300, 300)), self.setting
        return {
            "gaussian": lambda: (y - one) ** 2 / 2,
            "responses": lambda: ((y - eta) ** 2).sum(axis=1) / 2,
            "multinomial": lambda: special.logsumexp(eta, axis=1) - eta[np.arange(len(y)), y.astype(int)],
            "binomial": lambda: np.logaddexp(0, one) - y * one,
            "probit": lambda: -special.log_ndtr((2 * y - 1) * one),
            "cloglog": lambda: np.where(y > 0, -np.log(-np.expm1(-mean)), mean),
            "gamma": lambda: y / mean - 1 - np.log(y / mean),
            "tweedie": lambda: 2 * (np.sqrt(y) - np.sqrt(mean)) ** 2 / np.sqrt(mean),
            "negative_binomial": lambda: special.xlogy(y, y / mean) - (y + size) * np.log((y + size) / (mean + size)),
            "huber": lambda: special.huber(size, y - one),
        }[self.family]().mean()

    def scores(self, answer: np.ndarray) -> np.ndarray:
        """The objective at each λ. For MCP and SCAD it is the squared violation of stationarity, as a share of λ."""
        scores = np.full(len(self.lambdas), np.inf)
        for k, (lam, point) in enumerate(zip(self.lambdas, answer, strict=False)):
            coefs, used = point[1:], np.flatnonzero(point[1:].any(axis=1))
            eta, singles = self.X[:, used] @ coefs[used] + point[0], np.abs(coefs).sum()
            if self.penalty in CONCAVITY:
                b, gradient, a = coefs[:, 0], self.X.T @ (eta[:, 0] - self.y) / len(eta), CONCAVITY[self.penalty]
                slope = np.clip((a * lam - np.abs(b)) / (a - (self.penalty == "scad")), 0, lam)
                scores[k] = (
                    np.where(b == 0, np.abs(gradient) - lam, np.abs(gradient + slope * np.sign(b))).max() / lam
                ).clip(0) ** 2
                continue
            groups = GROUP**0.5 * np.linalg.norm(coefs.reshape(-1, GROUP), axis=1).sum()
            penalty = {
                "lasso": singles,
                "outputs": np.linalg.norm(coefs, axis=1).sum(),
                "group": groups,
                "sparse-group": LASSO_SHARE * singles + (1 - LASSO_SHARE) * groups,
            }[self.penalty]
            scores[k] = self.loss(eta) + lam * penalty
        return scores
