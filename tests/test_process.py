"""Threads, forks, interrupts and the cache of compiled code."""

import io
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal
from oracle import simulate
from scipy import sparse

import riata
from riata import progress
from riata.solve import Solver

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

PRELUDE = """
import numpy as np, riata
from numba.core import event
X = np.random.default_rng(0).standard_normal((50, 5))
def compiles(call):
    with event.install_recorder("numba:compile") as recorder:
        result = call()
    return len(recorder.buffer) > 0, result
"""


def python(code, **environment):
    command = [sys.executable, "-c", PRELUDE + code]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize(
    ("family", "shape", "density"),
    [
        ("gaussian", (40_000, 60), 1),
        ("gaussian", (600, 4000), 1),
        ("binomial", (30_000, 40), 1),
        ("poisson", (2000, 3000), 0.06),
    ],
)
def test_the_answer_does_not_depend_on_the_number_of_threads(family, shape, density):
    X, y = simulate(family, *shape, density=density)
    X = X if density == 1 else sparse.csr_array(X)
    one, *others = (riata.fit_cv(X, y, family=family, folds=3, lambdas=[0.2, 0.1, 0.05], n_jobs=n) for n in (1, 2, 5))
    for other in others:
        assert_array_equal(other.mean, one.mean)
        assert_array_equal(other.path.coefs.toarray(), one.path.coefs.toarray())


def blas_threads():
    return [library["num_threads"] for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"]


def test_one_job_uses_one_thread_and_restores_blas(monkeypatch):
    seen, solve = set(), Solver.solve

    def watching(*arguments):
        seen.add((threading.get_ident(), max(blas_threads())))
        return solve(*arguments)

    monkeypatch.setattr(Solver, "solve", watching)
    with threadpoolctl.threadpool_limits(2):
        before = blas_threads()
        riata.fit_cv(*simulate("gaussian", 100, 10), n_jobs=1)
        with pytest.raises(riata.InputError):
            riata.fit([[np.nan]], [1], lam=1)
        assert blas_threads() == before
    assert seen == {(threading.get_ident(), 1)}


def test_fits_from_several_threads_at_once():
    X, y = simulate("binomial", 80, 300)
    expected, before = riata.fit_cv(X, y, family="binomial").mean, blas_threads()
    with ThreadPoolExecutor(4) as pool:
        for mean in pool.map(lambda _: riata.fit_cv(X, y, family="binomial").mean, range(8)):
            assert_array_equal(mean, expected)
    assert blas_threads() == before


@posix_only
def test_a_fit_after_fork_while_another_thread_is_fitting():
    code = """
import multiprocessing, threading
def fit(_): return riata.fit_cv(X, X[:, 0], n_jobs=2).mean.sum()
expected = fit(0)
busy = threading.Thread(target=lambda: [fit(0) for _ in range(30)]); busy.start()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(fit, range(4)) == [expected] * 4)
"""
    assert python(code) == ["True"]


@posix_only
def test_ctrl_c_ends_a_long_fit():
    code = """
X = np.random.default_rng(0).standard_normal((3000, 2500))
try:
    print(flush=True)
    while True: riata.fit_cv(X, X[:, 0] > X[:, 1:].sum(1), family="binomial", l1_ratio=0.5)
except KeyboardInterrupt:
    print(riata.fit(X[:9, :1], X[:9, 0], lam=0).coef[0].round(9))
"""
    with subprocess.Popen([sys.executable, "-c", PRELUDE + code], stdout=subprocess.PIPE, text=True) as child:
        child.stdout.readline()
        time.sleep(2)
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=60)[0].split() == ["1.0"]


def test_a_second_process_compiles_nothing():
    code = "print(compiles(lambda: riata.fit_cv(X, X[:, 0] > 0, family='binomial'))[0])"
    python(code)
    assert python(code) == ["False"]


@pytest.fixture
def installation(tmp_path):
    shutil.copytree(Path(riata.__file__).parent, tmp_path / "riata", ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def test_a_changed_callee_is_compiled_again(installation):
    code = """
from riata.kernels import newton
ledger = np.ones((3, 8)) * [[3], [2], [1]]
run = newton.Run(np.ones((4, 3, 1)), ledger, np.array([[0, 0, -9, 9, 1.0]]), newton.Rules(*[1.0] * 5, 0.0))
run.vectors[0, 0] = 0
print(compiles(lambda: newton.extrapolate(run, run.terms, 2, 1))[0], run.vectors[newton.TRIAL, 2, 0] - 1)
"""
    environment = {"PYTHONPATH": str(installation), "NUMBA_CACHE_DIR": ""}
    assert python(code, **environment) == ["True", "1.0"]
    assert python(code, **environment) == ["False", "1.0"]
    callee = installation / "riata/kernels/active_set.py"
    callee.write_text(callee.read_text("utf-8").replace("_FARTHEST_REACH = 30.0", "_FARTHEST_REACH = 0.5"), "utf-8")
    assert python(code, **environment) == ["True", "0.0"]


def test_it_works_with_nowhere_to_cache(installation):
    blocked = installation / "riata/kernels/__pycache__"
    blocked.touch()  # a file in the folder's place stops even root
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked / "home"))
    code = "print(riata.fit(X, 2 * X[:, 0], lam=0).coef[0].round(9), riata.__file__)"
    assert python(code, PYTHONPATH=str(installation), **nowhere) == ["2.0", str(installation / "riata/__init__.py")]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_compiling_notice_shows_once_and_only_on_a_terminal(tmp_path, is_terminal):
    code = f"""
import io, sys
sys.stderr = type("Stream", (io.StringIO,), {{"isatty": lambda self: {is_terminal}}})()
riata.fit(X, X[:, 0], lam=100)
print(sys.stderr.getvalue().count("compiling"))
"""
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)) == [str(int(is_terminal))]


def test_importing_loads_no_optional_library():
    heavy = {"sklearn", "pandas", "matplotlib", "dask", "pyarrow", "tqdm", "scipy.optimize"}
    assert python(f"import sys; print(*{heavy} & set(sys.modules))") == []


@pytest.mark.parametrize(
    ("is_terminal", "delay", "option", "shown"),
    [
        (True, 0, None, True),
        (True, 1e3, None, False),
        (False, 0, None, False),
        (True, 0, False, False),
        (False, 1e3, True, True),
    ],
)
def test_progress_shows_on_long_watched_work(monkeypatch, is_terminal, delay, option, shown):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    X, y = simulate("gaussian", 50, 5)
    riata.fit_cv(X, y)  # compiles
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
    riata.fit_cv(X, y, progress=option)
    assert ("/1100" in stream.getvalue()) == shown
