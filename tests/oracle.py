"""The objective and its optimality conditions in plain NumPy, sharing no code with riata."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse, special

FAMILIES = ("gaussian", "binomial", "poisson")


def half_deviance(family, y, eta):
    if family == "gaussian":
        return (y - eta) ** 2 / 2
    if family == "binomial":
        return np.logaddexp(0, eta) - y * eta + special.xlogy(y, y) + special.xlogy(1 - y, 1 - y)
    return special.kl_div(y, np.exp(eta))


def mean(family, eta):
    return {"gaussian": np.asarray, "binomial": special.expit, "poisson": np.exp}[family](eta)


def variance(family, mu):
    return {"gaussian": np.ones_like(mu), "binomial": mu * (1 - mu), "poisson": mu}[family]


@dataclass
class Objective:
    X: object
    y: object
    family: str = "gaussian"
    l1_ratio: float = 1.0
    weights: object = None
    offset: object = None
    penalty_factor: object = 1.0
    lower: object = -np.inf
    upper: object = np.inf
    fit_intercept: bool = True
    standardize: bool = True
    standardize_response: bool = False

    def __post_init__(self):
        X = np.asarray(self.X.toarray() if sparse.issparse(self.X) else self.X, float)
        w = np.ones(len(X)) if self.weights is None else np.asarray(self.weights, float)
        offset = np.zeros(len(X)) if self.offset is None else self.offset
        used = w > 0
        self.X, self.y, self.offset, self.w = X[used], np.asarray(self.y, float)[used], offset[used], w[used] / w.sum()
        centred = self.X - self.X[0]
        centred -= self.w @ centred
        deviation = np.sqrt(self.w @ centred**2)
        self.centre = self.w @ self.X * self.fit_intercept
        self.Z = centred if self.fit_intercept else self.X
        self.s = np.where(self.standardize & (deviation > 0), deviation, 1)
        excluded = np.broadcast_to(np.isinf(self.penalty_factor), self.s.shape)
        self.lower, self.upper = np.where(excluded, 0, self.lower), np.where(excluded, 0, self.upper)
        v = np.where(excluded, 0, self.penalty_factor)
        self.null = self._null()
        self.lasso = v * self.l1_ratio * self.s
        self.ridge = v * (1 - self.l1_ratio) * self.s**2 / (np.sqrt(2 * self.null) if self.standardize_response else 1)

    def _null(self):
        def slope(b):
            return self.w @ (mean(self.family, b + self.offset) - self.y)

        reach = 1 + np.abs(self.offset).max() + (np.abs(self.y).max() if self.family == "gaussian" else 40)
        intercept = optimize.brentq(slope, -reach, reach, xtol=1e-300, maxiter=2000) if self.fit_intercept else 0
        return self.w @ half_deviance(self.family, self.y, intercept + self.offset)

    def eta(self, intercept, coef):
        return intercept + self.centre @ coef + self.Z @ coef + self.offset

    def value(self, lam, intercept, coef):
        loss = self.w @ half_deviance(self.family, self.y, self.eta(intercept, coef))
        return loss + lam * (self.lasso @ np.abs(coef) + self.ridge @ coef**2 / 2)

    def kkt(self, model):
        """The largest violation as a share of λ, in the coefficients that the penalty is stated on."""
        coef, lam = model.coef, model.lam
        assert (coef >= self.lower).all() and (coef <= self.upper).all()  # noqa: PT018
        slopes = self.w * (mean(self.family, self.eta(model.intercept, coef)) - self.y)
        smooth, kink = slopes @ self.Z + lam * self.ridge * coef, lam * self.lasso
        lowest = np.where(coef <= self.lower, -np.inf, smooth + np.where(coef > 0, kink, -kink))
        highest = np.where(coef >= self.upper, np.inf, smooth + np.where(coef < 0, -kink, kink))
        worst = (np.maximum(np.maximum(lowest, -highest), 0) / self.s).max()
        widest = (np.sqrt(self.w @ self.Z**2) / self.s)[self.lower < self.upper].max(initial=0)
        return max(worst, abs(slopes.sum()) * widest * self.fit_intercept) / lam

    def excess(self, model, steps=300):
        """How much lower another method gets the objective from the model, as a share of the null model's."""
        lam, p = model.lam, len(model.coef)
        unit = (
            np.sqrt(self.w @ self.Z**2) / np.sqrt(self.null)
            if self.family == "gaussian"
            else np.sqrt(self.w @ self.Z**2)
        )
        unit = np.where(unit > 0, unit, 1)
        level = np.sqrt(self.null) if self.family == "gaussian" else 1

        def split_objective(parts):  # smooth in the positive and negative parts of the coefficients
            up, down = parts[1 : 1 + p] / unit, parts[1 + p :] / unit
            eta = parts[0] * level + self.Z @ (up - down) + self.offset
            slopes = self.w * (mean(self.family, eta) - self.y)
            smooth = slopes @ self.Z + lam * self.ridge * (up - down)
            penalty = self.lasso @ (up + down) + self.ridge @ (up - down) ** 2 / 2
            gradient = [[slopes.sum() * level], (lam * self.lasso + smooth) / unit, (lam * self.lasso - smooth) / unit]
            return (self.w @ half_deviance(self.family, self.y, eta) + lam * penalty) / self.null, np.concatenate(
                gradient
            ) / self.null

        def parts_of(intercept, up, down):
            return np.concatenate([[intercept], np.maximum(up, 0) * unit, np.maximum(-down, 0) * unit])

        reach = np.inf if self.fit_intercept else 0
        bounds = optimize.Bounds(parts_of(-reach, self.lower, self.upper), parts_of(reach, self.upper, self.lower))
        start = parts_of((model.intercept + self.centre @ model.coef) / level, model.coef, model.coef)
        with np.errstate(all="ignore"):
            options = {"ftol": 0, "gtol": 0, "maxiter": steps, "maxcor": 20}
            found = optimize.minimize(
                split_objective, start, jac=True, bounds=bounds, method="L-BFGS-B", options=options
            )
        return split_objective(start)[0] - found.fun


def simulate(family, n, p, seed=0, correlation=0.3, density=1.0, signals=5):
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - correlation) * rng.standard_normal((n, p)) + np.sqrt(correlation) * rng.standard_normal((n, 1))
    X *= rng.random((n, p)) < density
    eta = X[:, :signals] @ rng.uniform(-1, 1, min(p, signals))
    return X, respond(family, eta / (eta.std() or 1), rng)


def respond(family, eta, rng):
    if family == "gaussian":
        return eta + rng.standard_normal(len(eta)) / 2
    if family == "poisson":
        return rng.poisson(np.exp(eta.clip(-4, 4) * 0.7 + 0.5)).astype(float)
    y = (rng.random(len(eta)) < special.expit(1.5 * eta)).astype(float)
    y[:2] = 0, 1
    return y
