"""Times paths on shapes that the race lacks, and the cost of each option there. See docs/performance.md.

The peers run at their own tolerances, whatever their accuracy. python benchmarks/race/shapes.py [SHAPE ...] [--alone]
"""

from __future__ import annotations

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from problems import Problem, dense, response, standardized, unit_variance
from race import attempts
from scipy import sparse

import riata


def tiny(n: int, p: int, family: str = "gaussian") -> Problem:
    rng = np.random.default_rng(2)
    X = standardized(rng.standard_normal((n, p)))
    return Problem(X, response(X, family, 2, rng), family, min_ratio=0.01 if n < p else 1e-4)


def scattered(n: int, p: int, density: float, family: str = "gaussian", **path: float) -> Problem:
    rng = np.random.default_rng(2)
    X = unit_variance(sparse.random_array((n, p), density=density, rng=rng))
    return Problem(X, response(X, family, 100, rng), family, **path)


blocks = partial(dense, seed=2)
SHAPES = {
    "30x3": partial(tiny, 30, 3),
    "30x100": partial(tiny, 30, 100),
    "300x20-logistic": partial(tiny, 300, 20, "binomial"),
    "2000000x3": partial(tiny, 2_000_000, 3),
    "2000000x3-logistic": partial(tiny, 2_000_000, 3, "binomial"),
    "500000x20-poisson": partial(tiny, 500_000, 20, "poisson"),
    "30x1000000": partial(tiny, 30, 1_000_000),
    "100x150": partial(blocks, 100, 150, 0, 1),
    "100x150-logistic": partial(blocks, 100, 150, 0, 1, "binomial"),
    "1000x100": partial(blocks, 1000, 100, 0, 1, min_ratio=1e-4),
    "1000x100-logistic": partial(blocks, 1000, 100, 0, 1, "binomial", min_ratio=1e-3),
    "5000x500": partial(blocks, 5000, 500, 0, 1, min_ratio=1e-3),
    "5000x500-0.99": partial(blocks, 5000, 500, 0.99, 50, min_ratio=1e-3),
    "3000x500-logistic": partial(blocks, 3000, 500, 0, 1, "binomial"),
    "5000x300-logistic": partial(blocks, 5000, 300, 0, 1, "binomial", min_ratio=1e-3),
    "5000x300-poisson-0.9": partial(blocks, 5000, 300, 0.9, 30, "poisson", min_ratio=1e-3),
    "20000x1000-logistic": partial(blocks, 20_000, 1000, 0, 1, "binomial"),
    "2000x4000": partial(blocks, 2000, 4000, 0, 1),
    "6000x3000": partial(blocks, 6000, 3000, 0, 1),
    "2000x4000-logistic": partial(blocks, 2000, 4000, 0, 1, "binomial"),
    "200x5000-0.99": partial(blocks, 200, 5000, 0.99, 50),
    "200x5000-ridge": partial(blocks, 200, 5000, 0.5, 50, l1_ratio=0),
    "200x5000-ridge-logistic": partial(blocks, 200, 5000, 0.5, 50, "binomial", l1_ratio=0),
    "200x5000-mix-0.01": partial(blocks, 200, 5000, 0.5, 50, l1_ratio=0.01),
    "200x5000-mix-0.1": partial(blocks, 200, 5000, 0, 1, l1_ratio=0.1),
    "200x5000-mix-0.1-logistic": partial(blocks, 200, 5000, 0, 1, "binomial", l1_ratio=0.1),
    "1000x5000-mix-0.01": partial(blocks, 1000, 5000, 0, 1, l1_ratio=0.01),
    "5000x500-mix-0.01": partial(blocks, 5000, 500, 0.5, 50, l1_ratio=0.01),
    "sparse-0.01%": partial(scattered, 100_000, 100_000, 1e-4, min_ratio=0.05),
    "sparse-1%": partial(scattered, 5000, 5000, 0.01),
    "sparse-1%-logistic": partial(scattered, 5000, 5000, 0.01, "binomial"),
    "sparse-1%-ridge": partial(scattered, 5000, 5000, 0.01, l1_ratio=0),
    "sparse-30%": partial(scattered, 2000, 2000, 0.3),
    "sparse-tall-logistic": partial(scattered, 200_000, 300, 0.02, "binomial"),
    "sparse-short": partial(scattered, 300, 50_000, 0.03),
}


def seconds(job) -> float:
    """The best of the runs that fit in half a second, after one that may compile."""
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < 0.5:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def variants(q: Problem, path: partial) -> dict[str, partial]:
    weights, rows = (
        np.random.default_rng(0).uniform(0.5, 2, len(q.y)),
        q.X.tocsr() if sparse.issparse(q.X) else q.X.copy(),
    )
    settings = {name: value for name, value in path.keywords.items() if name != "lambdas"}
    return {
        "row-major float32": partial(riata.fit_path, rows.astype(np.float32), q.y, **path.keywords),
        "weighted and standardised": partial(path, weights=weights, standardize=True),
        "one lambda": partial(riata.fit, q.X, q.y, lam=q.lambdas[66], **settings),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--alone", action="store_true", help="time the options, not the peers")
    args = parser.parse_args()
    for name in args.shapes:
        q = SHAPES[name]()
        path = partial(
            riata.fit_path, q.X, q.y, family=q.family, l1_ratio=q.l1_ratio, lambdas=q.lambdas, standardize=False
        )
        ours = seconds(path)
        if args.alone:
            cells = [f"{kind} {seconds(job) / ours:.2f}" for kind, job in variants(q, path).items()]
        else:
            with tempfile.TemporaryDirectory() as temporary:
                q.save(folder := Path(temporary))
                best = path(tol=1e-9)
                np.save(folder / "optimum.npy", q.objective(best.intercepts, best.coefs.toarray()))
                rows = [
                    row for peer in ("glmnet", "sklearn") for row in attempts(peer, folder, "path", 2 + 4 * ours, [1.0])
                ]
            cells = [f"{row['name']} {row['seconds'] / ours:.1f}x (excess {row['excess']:.0e})" for row in rows]
        print(f"{name:26} {ours:7.4f} s | {' | '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
