"""Every loss and penalty in plain NumPy, sharing no code with riata, and random problems that pair them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special, stats

import riata


def expectile(y, eta):
    weights = np.where(y > eta, 0.8, 0.2)
    return weights * (eta - y) ** 2, 2 * weights * (eta - y), 2 * weights


FAMILIES = {
    "gaussian": {},
    "binomial": {"family": "binomial"},
    "probit": {"family": "binomial", "link": "probit"},
    "cloglog": {"family": "binomial", "link": "cloglog"},
    "poisson": {"family": "poisson"},
    "gamma": {"family": "gamma"},
    "tweedie": {"family": riata.Tweedie(1.5)},
    "negative_binomial": {"family": "negative_binomial"},
    "huber": {"family": "huber"},
    "custom": {"family": riata.CustomFamily("expectile", expectile)},
    "efron": {"family": "cox"},
    "breslow": {"family": riata.Cox("breslow")},
    "multinomial": {"family": "multinomial"},
    "grouped": {"family": riata.Multinomial(grouped=True)},
    "several": {},
}
STACKED, COX = ("multinomial", "grouped", "several"), ("efron", "breslow")
PENALTIES = ("lasso", "elastic net", "ridge", "group", "group elastic net", "sparse group", "mcp", "scad", "mcp ridge")


def is_supported(family, penalty):
    return not (family in STACKED and penalty.startswith(("mcp", "scad")))


def row_terms(family, y, eta, model):
    """Each row's loss, up to a constant, and its derivative."""
    mean = np.exp(np.minimum(eta, 700))
    if family in ("gaussian", "several"):
        return (eta - y) ** 2 / 2, eta - y
    if family in ("multinomial", "grouped"):
        own = y[:, None] == np.unique(y)
        return -special.log_softmax(eta, axis=1) * own, special.softmax(eta, axis=1) - own
    if family == "binomial":
        return np.logaddexp(0, eta) - y * eta, special.expit(eta) - y
    if family == "probit":
        logs = stats.norm.logcdf((2 * y - 1) * eta)
        return -logs, (1 - 2 * y) * np.exp(stats.norm.logpdf(eta) - logs)
    if family == "cloglog":
        chance = -np.expm1(-mean)
        return np.where(y, -np.log(chance), mean), np.where(y, -np.exp(eta - mean) / chance, mean)
    if family == "poisson" or model.shape == np.inf:
        return mean - y * eta, mean - y
    if family == "gamma":
        return y / mean + eta, 1 - y / mean
    if family == "tweedie":
        return 2 * (y / mean**0.5 + mean**0.5), mean**0.5 - y / mean**0.5
    if family == "negative_binomial":
        return (y + model.shape) * np.log1p(mean / model.shape) - y * eta, (mean - y) / (1 + mean / model.shape)
    if family == "huber":
        return special.huber(model.threshold, eta - y), np.clip(eta - y, -model.threshold, model.threshold)
    return expectile(y, eta)[:2]


def partial_likelihood(y, eta, weights, strata=None, ties="efron"):
    """Minus its logarithm, and the gradient in eta, from each risk set in turn."""
    start, stop, event = (
        y[:, 0] if y.shape[1] == 3 else np.full(len(y), -np.inf),
        y[:, -2],
        (y[:, -1] > 0) & (weights > 0),
    )
    strata, eta = np.zeros(len(y)) if strata is None else np.asarray(strata), eta - eta[weights > 0].max()
    value, slopes, risks = -weights[event] @ eta[event], -weights * event, weights * np.exp(np.minimum(eta, 0))
    for stratum, time in set(zip(strata[event], stop[event], strict=True)):
        at_risk, tied = (
            (strata == stratum) & (start < time) & (time <= stop),
            (strata == stratum) & event & (stop == time),
        )
        for gone in np.arange(tied.sum()) / tied.sum() * (ties == "efron"):
            shares = risks * (at_risk - gone * tied)
            value += weights[tied].mean() * np.log(shares.sum())
            slopes = slopes + weights[tied].mean() * shares / shares.sum()
    return value, slopes


@dataclass
class Case:
    family: str
    X: object
    y: object
    options: dict

    def __post_init__(self):
        self.dense = np.asarray(self.X.toarray() if sparse.issparse(self.X) else self.X, float)
        weights, factors = (self.options.get(name, 1.0) for name in ("weights", "penalty_factor"))
        self.w = np.broadcast_to(weights, len(self.y)) / np.broadcast_to(weights, len(self.y)).sum()
        self.factors, self.mix = np.broadcast_to(factors, self.dense.shape[1]), self.options.get("l1_ratio", 1.0)
        self.has_intercept = self.options.get("fit_intercept", True) and self.family not in COX
        centred = self.dense - self.dense[self.w.argmax()]
        centred -= self.w @ centred
        self.Z, deviation = centred if self.has_intercept else self.dense, np.sqrt(self.w @ centred**2)
        self.s = np.where(self.options.get("standardize", True) & (deviation > 0), deviation, 1)

    def arguments(self, **more):
        return {**FAMILIES[self.family], **self.options, **more}

    def loss(self, model):
        """Its value, and its gradient in the linear predictors."""
        eta = self.dense @ model.coef + model.intercept + self.options.get("offset", 0)
        if self.family in COX:
            return partial_likelihood(self.y, eta, self.w, self.options.get("strata"), self.family)
        with np.errstate(all="ignore"):
            values, slopes = row_terms(self.family, self.y, np.where(self.w > 0, eta.T, 0).T, model)
        return np.sum(self.w @ values), (self.w * slopes.T).T

    def _blocks(self, model):
        """Each block's rows, and the weight of its norm."""
        count, labels = len(model.coef), self.options.get("feature_groups")
        if labels is None and self.family not in ("grouped", "several"):
            return []
        labels, is_member = np.arange(count) if labels is None else labels, (self.factors > 0) & (self.factors < np.inf)
        members = [(labels == label) & is_member for label in np.unique(labels[is_member])]
        return [
            (rows, (1 - self.options.get("lasso_share", 0)) * self.mix * model.lam * rows.sum() ** 0.5)
            for rows in members
        ]

    def _singles(self, model):
        """The standardised coefficients and their factors; then the lasso part's value and slope at each."""
        b = model.coef.reshape(len(self.s), -1) * self.s[:, None]
        v, size = np.where(np.isinf(self.factors), 0, self.factors)[:, None] + 0 * b, np.abs(b)
        level = model.lam * self.mix * v * (self.options.get("lasso_share", 0) if self._blocks(model) else 1)
        kind = self.options.get("penalty")
        a = self.options.get("concavity", {"mcp": 3, "scad": 3.7}.get(kind))
        if kind == "mcp":
            return (
                b,
                v,
                np.where(size < a * level, level * size - size**2 / (2 * a), a * level**2 / 2),
                np.maximum(level - size / a, 0),
            )
        if kind == "scad":
            middle = (2 * a * level * size - size**2 - level**2) / (2 * (a - 1))
            value = np.select([size <= level, size <= a * level], [level * size, middle], level**2 * (a + 1) / 2)
            return b, v, value, np.clip((a * level - size) / (a - 1), 0, level)
        return b, v, level * size, level

    def objective(self, model):
        b, v, singles, _ = self._singles(model)
        norms = sum(weight * np.linalg.norm((v * b)[rows]) for rows, weight in self._blocks(model))
        return self.loss(model)[0] + singles.sum() + norms + model.lam * (1 - self.mix) * np.sum(v * b * b) / 2

    def kkt(self, model):
        """The distance of 0 from the subdifferential, in the worst coefficient, as a share of λ."""
        (b, v, _, kinks), slopes = self._singles(model), self.loss(model)[1].reshape(len(self.y), -1)
        assert not b[np.isinf(self.factors)].any()
        smooth = self.Z.T @ slopes / self.s[:, None] + model.lam * (1 - self.mix) * v * b
        left = np.where(b == 0, np.sign(smooth) * np.maximum(np.abs(smooth) - kinks, 0), smooth + kinks * np.sign(b))
        for rows, weight in self._blocks(model):
            if size := np.linalg.norm((v * b)[rows]):
                left[rows] += weight * (v * v * b)[rows] / size
            elif pull := np.linalg.norm(left[rows] / v[rows]):
                left[rows] *= max(1 - weight / pull, 0)
        level = np.abs(slopes.sum(axis=0)).max() * self.has_intercept * min((self.Z.std(axis=0) / self.s).max(), 1)
        return max(np.abs(left[self.factors < np.inf]).max(initial=0), level) / model.lam


def respond(family, X, rng):
    n, signals = X.shape[0], min(X.shape[1], 6)
    etas = X[:, :signals] @ rng.uniform(-1, 1, (signals, 3))
    etas = np.clip((etas - etas.mean(axis=0)) / (etas.std(axis=0) + 1e-12), -3, 3)
    eta = etas[:, 0]
    if family == "several":
        return 5 + etas + rng.standard_normal((n, 3))
    if family in STACKED:
        return np.append(np.arange(9) % 3, (etas + rng.gumbel(size=(n, 3))).argmax(axis=1)[9:])
    if family in COX:
        times = rng.exponential(np.exp(-eta))
        return np.column_stack(
            [np.ceil(times * 10) if rng.random() < 0.6 else times, (rng.random(n) < 0.7) | (np.arange(n) < 9)]
        )
    if family in ("binomial", "probit", "cloglog"):
        return np.append(np.arange(9) % 2, (eta + rng.logistic(size=n) > 0)[9:]).astype(float)
    amounts = rng.gamma(2, np.exp(eta / 2))
    if family in ("gamma", "tweedie"):
        return amounts * ((family == "gamma") | (rng.random(n) < 0.7))
    return (
        rng.poisson(amounts).astype(float) if family in ("poisson", "negative_binomial") else eta + rng.standard_t(3, n)
    )


def penalty_options(penalty, p, rng):
    options = {"l1_ratio": 0.0 if penalty == "ridge" else 0.5 if penalty.endswith(("net", "ridge")) else 1.0}
    if "group" in penalty:
        options |= {"feature_groups": rng.integers(0, 1 + p // 3, p), "lasso_share": 0.4 * ("sparse" in penalty)}
    return options | ({"penalty": penalty.split()[0]} if penalty.startswith(("mcp", "scad")) else {})


def simple_case(family, penalty, n, p, density=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((n, p)) + 0.6 * rng.standard_normal((n, 1))) * (rng.random((n, p)) < density)
    return Case(
        family, X if density == 1 else sparse.csr_array(X), respond(family, X, rng), penalty_options(penalty, p, rng)
    )


def random_case(seed):
    """Any pair, with awkward columns and a random choice of the options."""
    rng = np.random.default_rng(seed)
    family, penalty = rng.choice(list(FAMILIES)), rng.choice(PENALTIES)
    penalty = penalty if is_supported(family, penalty) else "lasso"
    n, p = [(40, 5), (60, 25), (30, 120), (200, 40), (50, 500), (400, 3), (90, 90)][rng.integers(7)]
    X = rng.standard_normal((n, p)) + rng.choice([0, 0.5, 4]) * rng.standard_normal((n, 1))
    X *= rng.random((n, p)) < (density := rng.choice([1, 1, 0.3]))
    y, options = respond(family, X, rng), penalty_options(penalty, p, rng)
    if p > 4 and rng.random() < 0.3:
        X[:, -1], X[:, -2] = X[:, 1], rng.choice([0, 3])
    if rng.random() < 0.3:
        X = X * 10.0 ** rng.integers(-2, 3, p) + (density == 1) * rng.choice([0, 100], p)
    if rng.random() < 0.4:
        options["weights"] = np.append(np.ones(9), rng.integers(0, 4, n - 9)) * rng.choice([1, 0.37])
    if rng.random() < 0.3:
        options["penalty_factor"] = np.append(
            rng.choice([0, 1] if density == 1 else [1]), rng.choice([0.5, 1, 2, np.inf], p - 1)
        )
    if family not in STACKED and rng.random() < 0.3:
        options["offset"] = rng.standard_normal(n) / 3
    if family in COX and rng.random() < 0.4:
        options["strata"] = rng.integers(0, 2, n)
    if family in COX and rng.random() < 0.4:
        y = np.column_stack([np.floor(y[:, 0] * rng.random(n) * 5) / 8, y])
    options |= {name: False for name in ("standardize", "fit_intercept") if rng.random() < 0.15}
    storage = sparse.csc_array if density < 1 else rng.choice([np.asfortranarray, np.ascontiguousarray])
    return Case(family, storage(X), y, options)
