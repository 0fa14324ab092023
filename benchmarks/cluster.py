"""One logistic lasso on a local Dask cluster, beside dask-glm at equal accuracy. Needs `pip install dask-glm`."""

import time
import warnings

import cloudpickle
import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

import riata
from riata.cluster.shards import Blocks

ROWS, COLUMNS, CHUNKS, LAM, ACCURACY = 1_000_000, 100, 8, 0.002, 1e-6


def data():
    rng = da.random.default_rng(0)
    X = rng.standard_normal((ROWS, COLUMNS), chunks=(ROWS // CHUNKS, -1))
    X = X + 0.5 * rng.standard_normal((ROWS, 1), chunks=(ROWS // CHUNKS, 1))
    eta = X[:, :20] @ np.random.default_rng(1).normal(0, 0.3, 20)
    X, y = dask.persist(X, (rng.random(ROWS, chunks=ROWS // CHUNKS) < 1 / (1 + da.exp(-eta))).astype(float))
    wait([X, y])
    return X, y


def excess(X, y, coef, best):
    def objective(beta):
        eta = X @ beta
        return float((da.logaddexp(0, eta) - y * eta).mean().compute()) + LAM * np.abs(beta).sum()

    return (objective(coef) - objective(best)) / np.log(2)


def traffic(call):
    """The number of rounds, and the bytes of the largest task and of the largest result."""
    tasks, results, calls, joined = [], [], Blocks._calls, Blocks.joined
    Blocks._calls = lambda self, *given: tasks.append(len(cloudpickle.dumps(given))) or calls(self, *given)
    Blocks.joined = lambda *given: (found := joined(*given), results.append(len(cloudpickle.dumps(found))))[0]
    call()
    Blocks._calls, Blocks.joined = calls, joined
    typical = sorted(results)[len(results) // 2]
    return f"{len(tasks)} rounds; tasks of up to {max(tasks):,} bytes; sums of {typical:,} to {max(results):,}"


def main():
    from dask_glm import algorithms, families

    X, y = data()

    def fit(**options):  # dask-glm would penalise an intercept, so neither has one
        return riata.fit(X, y, lam=LAM, family="binomial", fit_intercept=False, standardize=False, **options).coef

    best = fit(tol=1e-14)
    start = time.perf_counter()
    coef, ours = fit(), time.perf_counter() - start
    print(f"riata {ours:.2f} s, excess {excess(X, y, coef, best):.0e}; {traffic(fit)}", flush=True)
    attempts = {
        "proximal_grad": [{"tol": tol, "max_iter": 1000} for tol in (1e-5,)],
        "admm": [{"rho": ROWS / CHUNKS / 20, "max_iter": count} for count in (3, 6)],
    }
    for name, settings in attempts.items():
        for options in settings:
            start = time.perf_counter()
            coef = getattr(algorithms, name)(
                X, y, regularizer="l1", lamduh=LAM * ROWS, family=families.Logistic, **options
            )
            seconds, gap = time.perf_counter() - start, excess(X, y, np.asarray(coef), best)
            print(f"{name} {options}: {seconds:.1f} s ({seconds / ours:.1f}x), excess {gap:.0e}", flush=True)
            if gap <= ACCURACY:
                break


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
        ) as cluster,
        Client(cluster),
    ):
        main()
