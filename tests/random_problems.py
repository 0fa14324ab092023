"""Seeded problems over family × mix × storage × options, with degenerate ones among them."""

import numpy as np
from oracle import FAMILIES, respond
from scipy import sparse

SHAPES = [(12, 3), (30, 8), (25, 40), (60, 150), (200, 30), (40, 700), (300, 320), (700, 90)]


def random_problem(seed, shapes=SHAPES, density=None):
    """X, y and the options of a fit. Unless a `density` is given, X is sometimes sparse."""
    rng = np.random.default_rng(seed)

    def sometimes(chance=0.25):
        return rng.random() < chance

    family, (n, p) = rng.choice(FAMILIES), shapes[rng.integers(len(shapes))]
    correlation = rng.choice([0, 0.5, 0.9, 0.999])
    X = np.sqrt(1 - correlation) * rng.standard_normal((n, p)) + np.sqrt(correlation) * rng.standard_normal((n, 1))
    if sometimes(0.15):
        X = np.round(X)  # ties
    if is_sparse := sometimes(0.35) if density is None else density < 1:
        X *= rng.random((n, 1 if not density and sometimes() else p)) < (density or rng.choice([0.03, 0.15, 0.6]))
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


def tied_problem(seed):
    """A few small whole numbers, so that ties, twins and constant columns or responses are the rule."""
    rng = np.random.default_rng(seed)
    family, (n, p) = str(rng.choice(FAMILIES)), rng.integers([2, 1], 13)
    X = rng.integers(*[(-2, 3), (0, 2)][rng.integers(2)], (n, p)).astype(float)
    y = rng.integers(0, 2 if family == "binomial" else 4, n).astype(float)
    if family != "gaussian":
        y[:2] = 0, 1
    options = {"family": family, "l1_ratio": rng.choice([1, 1, 0.5, 0])}
    options |= {name: rng.random() < 0.7 for name in ("standardize", "fit_intercept")}
    if rng.random() < 0.3:
        options["weights"] = np.append([1, 1], rng.integers(0, 3, n - 2))
    return X, y, options


def degenerate(X, options, rng):
    """A dense X with one more defect, the options to match, and that defect's name."""
    (n, p), X, options = X.shape, X.copy(), dict(options)
    defect = rng.choice(["twins", "near twins", "sums", "low rank", "dummies", "repeated rows", "scales", "outlier"])
    half = p // 2
    if defect in ("twins", "near twins"):
        X[:, p - half :] = X[:, :half] * (1 + (defect == "near twins") * 1e-3 * rng.standard_normal((n, half)))
    elif defect == "sums":
        X[:, p - half :] = (X[:, :half] + np.roll(X[:, :half], 1, axis=1)) / 2
    elif defect == "low rank":
        X[:, 3:] = X[:, :3] @ rng.standard_normal((min(p, 3), max(p - 3, 0)))
    elif defect == "dummies":
        X[:, p - min(half, 8) :] = rng.integers(0, max(min(half, 8), 1), (n, 1)) == np.arange(min(half, 8))
    elif defect == "repeated rows":
        X[n - n // 2 :] = X[: n // 2]
    elif defect == "scales":
        # Without standardising, columns in different units would leave the small ones out of every model.
        units = 10.0 ** rng.integers(-30, 31, p if options.get("standardize", True) else 1)
        X *= units
        options |= {name: options[name] / units for name in ("lower", "upper") if name in options}
    else:
        X[rng.integers(n), rng.integers(min(p, 6))] *= 1000
    return X, options, str(defect)
