"""Generalised linear models from the textbook, in plain NumPy and sharing no code with riata, and random ones."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse, special, stats

import riata

MEANS = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "inverse": lambda eta: 1 / eta,
    "sqrt": np.square,
}
SLOPES = {
    "identity": np.ones_like,
    "log": np.exp,
    "logit": lambda eta: special.expit(eta) * special.expit(-eta),
    "probit": stats.norm.pdf,
    "cloglog": lambda eta: np.exp(eta - np.exp(eta)),
    "inverse": lambda eta: -1 / eta**2,
    "sqrt": lambda eta: 2 * eta,
}
POWERS = {"gaussian": 0, "poisson": 1, "quasipoisson": 1, "gamma": 2, "tweedie": 1.5}
PAIRS = [(family, link) for family in ("binomial", "quasibinomial") for link in ("logit", "probit", "cloglog")]
PAIRS += [
    (family, link) for family in (*POWERS, "negative_binomial") for link in ("log", "identity", "sqrt", "inverse")
]
PAIRS += [("binomial", "log"), ("binomial", "identity")]


def variance(family, mean, shape=None):
    if family == "negative_binomial":
        return mean + mean**2 / shape
    return mean * (1 - mean) if family.endswith("binomial") else mean ** POWERS[family]


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    family: str
    link: str
    weights: object = None
    offset: object = None
    fit_intercept: bool = True
    storage: object = np.asarray

    def fit(self, **more):
        family = riata.Tweedie(1.5) if self.family == "tweedie" else self.family
        options = {"weights": self.weights, "offset": self.offset, "fit_intercept": self.fit_intercept}
        return riata.fit_glm(self.storage(self.X), self.y, family=family, link=self.link, **options | more)

    @property
    def design(self):
        return np.column_stack([np.ones(len(self.X)), self.X]) if self.fit_intercept else self.X

    def response(self):
        """y as a mean, and its weight."""
        weights = np.ones(len(self.X)) if self.weights is None else self.weights
        return (self.y[:, 0] / self.y.sum(1), weights * self.y.sum(1)) if self.y.ndim == 2 else (self.y, weights)

    def scoring_step(self, glm):
        """By QR: the next step from the estimates in unscaled standard errors, and those standard errors."""
        (y, weights), design = self.response(), self.design[:, [term not in glm.aliased for term in glm.terms]]
        eta = self.design @ glm.estimates + (0 if self.offset is None else self.offset)
        with np.errstate(all="ignore"):
            mean, slope = MEANS[self.link](eta), SLOPES[self.link](eta)
            roots = np.sqrt(weights / variance(self.family, mean, glm.shape))
        roots = np.where((weights > 0) & np.isfinite(roots), roots, 0)
        q, r = np.linalg.qr(design * (roots * slope)[:, None])
        return q.T @ (roots * (y - mean)), np.linalg.norm(np.linalg.inv(r), axis=1)

    def is_separated(self):
        """One dense linear programme over all rows (Konis)."""
        (y, weights), sides = self.response(), np.zeros(len(self.X))
        if self.link in ("log", "logit", "probit", "cloglog", "inverse"):
            sides[y <= 0] = 1 if self.link == "inverse" else -1
        if self.link in ("logit", "probit", "cloglog"):
            sides[y == 1] = 1
        design, sides = self.design[weights > 0], sides[weights > 0]
        design = design / np.maximum(np.abs(design).max(axis=0), 1e-300)
        facing, closed = (design * sides[:, None])[sides != 0], design[sides == 0]
        if not len(facing):
            return False
        found = optimize.linprog(
            -facing.sum(0), -facing, np.zeros(len(facing)), closed, np.zeros(len(closed)), bounds=(-1, 1)
        )
        return found.fun < -1e-6


def respond(family, mean, rng):
    if family == "gaussian":
        return mean + rng.standard_normal(len(mean)) * mean.mean() / 5
    if family == "negative_binomial":
        return rng.poisson(mean * rng.gamma(2, 1 / 2, len(mean))).astype(float)
    if family.endswith("binomial"):
        trials = rng.integers(1, 30, len(mean))
        successes = rng.binomial(trials, mean)
        return (
            np.column_stack([successes, trials - successes])
            if rng.random() < 0.4
            else 1.0 * (rng.random(len(mean)) < mean)
        )
    if family == "tweedie":
        return rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2)
    shape = rng.choice([0.5, 5])
    return rng.gamma(shape, mean / shape) if family == "gamma" else rng.poisson(mean).astype(float)


def random_glm(seed):
    rng = np.random.default_rng(seed)
    family, link = PAIRS[seed % len(PAIRS)]
    n, p = rng.choice([15, 40, 200, 1500]), rng.integers(1, 7)
    X = rng.standard_normal((n, p)) + rng.choice([0, 1, 30]) * rng.standard_normal((n, 1))
    X = np.where(rng.random(p) < 0.3, rng.random((n, p)) < 0.2, X)
    signal = X @ rng.standard_normal(p)
    signal = np.tanh(signal / (2 * signal.std() or 1))
    if link in ("logit", "probit", "cloglog") or (link == "log" and not family.endswith("binomial")):
        level, size = rng.uniform(-1, 1.5), rng.choice([0.5, 2])
    else:
        level = {"identity": 0.5 if family == "binomial" else 6, "log": -1.3, "sqrt": 2.5, "inverse": 0.2}[link]
        size = abs(level) / 3
    offset = size / 3 * rng.uniform(-1, 1, n) if rng.random() < 0.3 else None
    y = respond(family, MEANS[link](level + size * signal + (0 if offset is None else offset)), rng)
    weights = [None, None, rng.integers(0, 4, n) + 0.0, rng.uniform(0.1, 3, n)][rng.integers(4)]
    X = X * 10.0 ** rng.choice([0, 0, -8, 8], p)
    if rng.random() < 0.2:
        X = np.column_stack([X, X[:, 0] * 3])
    fit_intercept = rng.random() < 0.85
    X = X if fit_intercept else np.column_stack([X, np.ones(n)])
    storage = [np.asarray, np.asfortranarray, sparse.csr_array][rng.integers(3)]
    return Problem(X, y, family, link, weights, offset, bool(fit_intercept), storage)
