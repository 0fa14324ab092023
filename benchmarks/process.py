"""Measures extra memory, compiling, start-up and the delay after Ctrl-C, each in fresh processes. Needs Linux."""

import os
import signal
import subprocess
import sys
import tempfile
import time

DATA = """
import time, numpy as np, riata
from scipy import sparse
def data(n, p, family, order="C"):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) if order == "C" else rng.standard_normal((p, n)).T
    X += 0.5 * rng.standard_normal((n, 1))
    eta = X[:, :50] @ rng.standard_normal(min(p, 50))
    y = eta / eta.std() + 0.6 * rng.standard_normal(n)
    return X, y if family == "gaussian" else y > 0
"""
MEMORY = """
def status(field):
    return 1024 * int(open("/proc/self/status").read().split(field + ":")[1].split()[0])
n, p, family, order = {case}
for shape in (60, 600), (9000, 100):
    riata.fit_cv(*data(*shape, family, order), family=family)
X, y = data(n, p, family, order)
before = status("VmRSS")
open("/proc/self/clear_refs", "w").write("5")
riata.{verb}(X, y, family=family)
print(f"{{(status('VmHWM') - before) / X.nbytes:.2f}}")
"""
FIRST_FIT = """
X, y = data({n}, {p}, "{family}")
X = sparse.csr_array(X * (np.abs(X) > 2.5)) if {is_sparse} else X
def seconds():
    start = time.perf_counter()
    riata.fit_path(X, y, family="{family}")
    return time.perf_counter() - start
print(f"{{seconds() - seconds():.1f}}")
"""
INTERRUPTED = """
riata.fit_cv(*data(60, 600, "{family}"), family="{family}")
X, y = data({n}, {p}, "{family}")
try:
    print(flush=True)
    while True: riata.fit_cv(X, y, family="{family}", l1_ratio={l1_ratio})
except KeyboardInterrupt:
    print(flush=True)
"""
SMALL = "import numpy as np; X = np.random.default_rng(0).random((100, 10)); y = X[:, 0]; "
START_UP = {
    "riata": SMALL + "import riata; riata.fit(X, y, lam=0.01)",
    "scikit-learn": SMALL + "from sklearn.linear_model import Lasso; Lasso(0.01).fit(X, y)",
}


def python(code, **environment):
    return subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment, text=True).strip()


def memory():
    for shape in (
        (1000, 100_000, "gaussian"),
        (1000, 100_000, "binomial"),
        (2000, 50_000, "gaussian"),
        (1_000_000, 100, "gaussian"),
        (1_000_000, 100, "binomial"),
    ):
        for order in "CF":
            shares = [python(DATA + MEMORY.format(case=(*shape, order), verb=verb)) for verb in ("fit_path", "fit_cv")]
            print(*shape, order, "extra memory as a share of X, for a path and cross-validation:", *shares, flush=True)


def compiling():
    for family in "gaussian", "binomial":
        for n, p, is_sparse in (100, 10, False), (100, 2000, False), (1000, 3000, True):
            with tempfile.TemporaryDirectory() as empty:
                code = DATA + FIRST_FIT.format(n=n, p=p, family=family, is_sparse=is_sparse)
                print(
                    family,
                    n,
                    p,
                    "sparse" * is_sparse,
                    "compiles in",
                    python(code, NUMBA_CACHE_DIR=empty),
                    "s",
                    flush=True,
                )


def start_up():
    def seconds(code):
        start = time.perf_counter()
        python(code)
        return time.perf_counter() - start

    for name, code in START_UP.items():
        print(name, f"imports and fits in {min(seconds(code) for _ in range(7)):.2f} s", flush=True)


def interrupt():
    for n, p, family, l1_ratio in (
        (5000, 4000, "gaussian", 0),
        (4000, 10_000, "gaussian", 1),
        (500_000, 100, "binomial", 1),
    ):
        code = DATA + INTERRUPTED.format(n=n, p=p, family=family, l1_ratio=l1_ratio)
        with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            time.sleep(4)
            start = time.perf_counter()
            child.send_signal(signal.SIGINT)
            child.stdout.readline()
            raised = time.perf_counter() - start
        print(n, p, family, f"raises after {raised:.2f} s, exits after {time.perf_counter() - start:.2f} s", flush=True)


if __name__ == "__main__":
    measurements = {measure.__name__: measure for measure in (memory, compiling, start_up, interrupt)}
    for name in sys.argv[1:] or measurements:
        measurements[name]()
