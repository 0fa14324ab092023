"""Times 10-fold cross-validation on a GPU beside the CPU, and checks that the two agree.

python benchmarks/gpu.py [wide] [tall] [--library torch] [--no-cpu] [--shrink 10]
"""

import argparse
import time
from functools import partial

import numpy as np

import riata
from riata import devices
from riata.design import as_design, on_gpu
from riata.workers import Workers, available_cores

PROBLEMS = {"wide": (20_000, 200_000, "gaussian"), "tall": (5_000_000, 500, "binomial")}


def data(n, p, family):
    """Float32 columns with a correlation of 0.2, of which 50 explain about three quarters of the latent response."""
    X = np.empty((n, p), np.float32)

    def fill(start):
        rng, rows = np.random.default_rng(start), X[start : start + step]
        rng.standard_normal(rows.shape, np.float32, rows)
        rows += 0.5 * rng.standard_normal((len(rows), 1), np.float32)

    step, rng = max(10_000_000 // p, 1), np.random.default_rng(1)
    (team := Workers(available_cores())).run(lambda: team.map(fill, range(0, n, step)), long=False)
    eta = X[:, :50] @ rng.standard_normal(50).astype(np.float32)
    y = eta / eta.std() + 0.6 * rng.standard_normal(n)
    return X, y if family == "gaussian" else y > 0


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def median_seconds(call):
    return np.median([timed(call)[0] for _ in range(7)])


def bandwidth():
    """Of a copy on the device, counting the bytes read and written."""
    xp = devices.namespace(like := devices.find_gpu())
    source, target = (xp.ones(1 << 29, dtype=xp.float64, device=like.device) for _ in range(2))

    def copy():
        for _ in range(10):
            target[...] = source
        float(target[0])

    return 20 * 8 * len(source) / median_seconds(copy)


def scan_rate(X, count):
    """Bytes of X per second, from residuals on the host to products on the host."""
    design, (n, p) = as_design(X), X.shape
    residuals = np.random.default_rng(0).standard_normal((count, n))
    return design.nbytes / median_seconds(partial(design.scan, residuals, np.zeros(p), np.ones(p)))


def compare(name, shrink, on_cpu):
    n, p, family = PROBLEMS[name]
    X, y = data(n // shrink, p // shrink if p > n else p, family)
    sending, there = timed(lambda: on_gpu(X, Workers(available_cores())))
    options = {"family": family, "progress": False}
    if p > n:  # the automatic grid goes on until about as many columns as rows are in, which is all work for the host
        top = np.abs((y - y.mean()).astype(np.float32) @ X / len(y)).max()
        options["lambdas"] = np.geomspace(top, 1.5 / np.sqrt(len(y)), 100)
    riata.fit_cv(there[: len(y) // 10], y[: len(y) // 10], **options | {"lambdas": [0.2, 0.1]})
    seconds, cv = min((timed(lambda: riata.fit_cv(there, y, **options)) for _ in range(2)), key=lambda each: each[0])
    print(f"{name}: {X.shape[0]:,} × {X.shape[1]:,} {family}; least error at step {cv.mean.argmin()}", end="")
    print(f" of {len(cv.mean)}, with {cv.best.df} columns, and {cv.path.df[-1]} at the end")
    print(f"  GPU {seconds:.2f} s, and {sending:.2f} s to send X", flush=True)
    if p > n:
        print("  scans:", ", ".join(f"{scan_rate(there, k) / 1e12:.2f} TB/s for {k} λ" for k in (4, 12, 24)))
    if on_cpu:
        riata.fit_cv(X[:2000, :3000], y[:2000], **options | {"lambdas": [0.2, 0.1]})
        host_seconds, host = timed(lambda: riata.fit_cv(X, y, **options))
        print(
            f"  CPU {host_seconds:.1f} s on {available_cores()} cores: {host_seconds / seconds:.1f} times as long",
            end="",
        )
        print(f", or {host_seconds / (seconds + sending):.1f} with the sending")
        errors, coefs = np.abs(cv.mean / host.mean - 1).max(), np.abs(cv.path.coefs - host.path.coefs).max()
        print(
            f"  largest differences: {errors:.0e} of the held-out error, and {coefs:.0e} in a coefficient", flush=True
        )
        assert errors < 1e-4
        assert coefs < 1e-2


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--library", choices=devices.LIBRARIES)
    parser.add_argument("--no-cpu", action="store_true")
    parser.add_argument("--shrink", type=int, default=1, help="divides the long sides")
    given = parser.parse_args()
    if given.library:
        devices.LIBRARIES = {given.library: devices.LIBRARIES[given.library]}
    print(f"a copy on the device moves {bandwidth() / 1e12:.2f} TB/s")
    for name in given.problems:
        compare(name, given.shrink, not given.no_cpu)
