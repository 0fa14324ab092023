"""Seeded problems over family × mix × storage × options, with degenerate ones among them."""

import numpy as np
from oracle import FAMILIES, respond
from scipy import sparse

SHAPES = [(12, 3), (30, 8), (25, 40), (60, 150), (200, 30), (40, 700), (300, 320), (700, 90)]


def random_problem(seed):
    """X, y and the options of a fit."""
    rng = np.random.default_rng(seed)

    def sometimes(chance=0.25):
        return rng.random() < chance

    family, (n, p) = rng.choice(FAMILIES), SHAPES[rng.integers(len(SHAPES))]
    correlation = rng.choice([0, 0.5, 0.9, 0.999])
    X = np.sqrt(1 - correlation) * rng.standard_normal((n, p)) + np.sqrt(correlation) * rng.standard_normal((n, 1))
    if sometimes(0.15):
        X = np.round(X)  # ties
    if is_sparse := sometimes(0.35):
        X *= rng.random((n, 1 if sometimes() else p)) < rng.choice([0.03, 0.15, 0.6])
    eta = X[:, :6] @ rng.standard_normal(min(p, 6))
    y = respond(family, eta / (eta.std() or 1), rng)
    if sometimes():
        X[:, -1] = X[:, 0] * rng.choice([1, -1, 2])
    if sometimes():
        X[:, 1] = rng.choice([0, 0.3])
    options = {"family": str(family), "l1_ratio": rng.choice([1, 1, 0.9, 0.5, 0.02, 0]), "standardize": sometimes(0.6)}
    options["fit_intercept"] = sometimes(0.8)
    if sometimes():
        X *= 10.0 ** rng.uniform(*(-6, 6) if options["standardize"] else (-1, 1), p)
    if options["fit_intercept"] and sometimes():
        X[:, 2] += X[:, 2].std() * rng.choice([3, 100, 1e5])
    if sometimes(0.4):
        options["weights"] = rng.integers(0, 4, n) if sometimes(0.5) else rng.lognormal(size=n)
        options["weights"][:2] = 1
    if sometimes():
        options["offset"] = rng.standard_normal(n) / 2
    if sometimes():
        options["penalty_factor"] = rng.choice([1, 1, 0.2, 3, np.inf], p)
        options["penalty_factor"][0] = 0 if n >= 60 and not is_sparse else 1
    if sometimes():
        size = 1 / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)
        allowed = np.isfinite(options.get("penalty_factor", 1))
        options["lower"] = rng.choice([-np.inf, -0.1, 0, 0.001], p, p=[0.3, 0.3, 0.37, 0.03]) * size
        options["lower"] = np.where(allowed, options["lower"], 0)
        options["upper"] = np.maximum(rng.choice([np.inf, 0.15, 0], p) * size, options["lower"])
    if family == "gaussian":
        options["standardize_response"] = sometimes()
        y = y * 10.0 ** rng.integers(-4, 5) if sometimes() else y
    layouts = [sparse.csr_array, sparse.csc_matrix, sparse.coo_array] if is_sparse else [np.asarray, np.asfortranarray]
    return layouts[rng.integers(len(layouts))](X), y, options
