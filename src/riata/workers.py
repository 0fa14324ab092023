"""One budget of threads for folds, kernels and BLAS.

Work is always cut at the same boundaries and summed in the same order, so results do not depend on the thread count.
"""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from riata.arrays import equal_spans, spans

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_PARTIAL_SUMS = 16
PARTIAL_SUMS_BYTES = 32 << 20


class Cancelled(BaseException):
    """Unwinds a thread whose call has already failed or been interrupted."""


class Workers:
    """The threads of one call. `map` may be nested: idle threads join whichever level has work left."""

    def __init__(self, count: int = 1, memory: int | None = None) -> None:
        self.count, self.memory = count, memory  # the bytes that the user allows, if any were given
        self.sums_bytes = PARTIAL_SUMS_BYTES
        self.stop = np.zeros(1, np.uint8)  # an array, so that kernels can watch it too
        self._lock = threading.Lock()
        self._pool: futures.ThreadPoolExecutor | None = None  # small jobs never need one
        self._idle = threading.Semaphore(count - 1)

    def alone(self) -> Workers:
        """For work of the same call that gains nothing from more threads."""
        single = Workers()
        single.stop = self.stop
        return single

    @contextmanager
    def joining(self) -> Iterator[None]:
        """Makes a thread from elsewhere one of these, once another has made room."""
        with self._idle, np.errstate(all="ignore"):
            yield

    @contextmanager
    def lending(self) -> Iterator[None]:
        """Makes room while this thread waits."""
        self._idle.release()
        try:
            yield
        finally:
            self._idle.acquire()

    def _submit(self, task: Callable[[], None]) -> futures.Future[None]:
        with self._lock:
            self.checkpoint()
            self._pool = self._pool or futures.ThreadPoolExecutor(self.count - 1, "riata")
            return self._pool.submit(task)

    def checkpoint(self) -> None:
        """Leaves the current work if nobody waits for it any more."""
        if self.stop[0]:
            raise Cancelled

    def map(self, task: Callable[[Item], Result], items: Sequence[Item], most: int | None = None) -> list[Result]:
        """The results of `task` on `items`, in order, on at most `most` threads. The first item to fail raises."""
        if len(items) == 1:
            self.checkpoint()
            return [task(items[0])]
        results: list[Any] = [None] * len(items)
        failures: dict[int, Exception] = {}
        tickets = itertools.count()

        def work() -> None:
            while not failures and (ticket := next(tickets)) < len(items):
                self.checkpoint()
                try:
                    results[ticket] = task(items[ticket])
                except Exception as failure:
                    failures[ticket] = failure

        def assist() -> None:
            try:
                _quietly(work)
            finally:
                self._idle.release()

        # Only idle threads are asked: a request that waited in the queue would keep the task's arrays alive.
        helpers: list[futures.Future[None]] = []
        while len(helpers) + 1 < min(len(items), most or self.count) and self._idle.acquire(blocking=False):
            helpers.append(self._submit(assist))
        work()
        for helper in helpers:
            if helper.cancel():
                self._idle.release()
            else:
                helper.result()
        if failures:
            raise failures[min(failures)]
        return results

    def sum(self, task: Callable[[Item], Any], items: Sequence[Item], result_bytes: int = 1) -> Any:
        """The sum of the fresh arrays that `task` returns, holding only a few of them at once."""
        if len(items) == 1:
            return task(items[0])

        def partial_sum(span: slice) -> Any:
            total = task(items[span.start])
            for item in items[span.start + 1 : span.stop]:
                self.checkpoint()
                total += task(item)
            return total

        count = min(MOST_PARTIAL_SUMS, 2 * max(1, self.sums_bytes // (2 * result_bytes or 1)))
        total, *others = self.map(partial_sum, equal_spans(len(items), min(count, len(items))))
        for other in others:
            total += other
        return total

    def row_parts(self, n_rows: int, size: int) -> list[slice]:
        return spans(n_rows, size)

    def along_rows(self, task: Callable[[slice], Any], parts: Sequence[slice]) -> Any:
        """The results of `task` on the `row_parts`, joined along their last axis."""
        results = self.map(task, parts)
        return results[0] if len(results) == 1 else np.concatenate(results, axis=-1)

    def run(self, job: Callable[[], Result], *, long: bool) -> Result:
        """Runs the call's one job, then ends the threads.

        Python sees Ctrl-C only between compiled calls, and one factorisation can take many seconds. So a `long` job
        runs on a thread of its own while the caller waits.
        """
        runner = futures.ThreadPoolExecutor(1, "riata") if long else None
        with _blas.single_threaded():
            try:
                if runner is None:
                    return _quietly(job)
                outcome = runner.submit(_quietly, job)
                while not futures.wait([outcome], timeout=0.1).done:  # an endless wait is deaf on Windows
                    pass
                return outcome.result()
            finally:
                with self._lock:
                    self.stop[0] = 1
                for pool in filter(None, (runner, self._pool)):
                    pool.shutdown(wait=False, cancel_futures=True)


def _quietly(job: Callable[[], Result]) -> Result:
    """Overflow in a trial step or NaN in X is found from the results, whatever the caller's NumPy settings are."""
    with np.errstate(all="ignore"):
        return job()


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLimit:
    """Holds BLAS to one thread from the first overlapping call to the last, since the setting is process-wide."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._counts: list[tuple[Any, int]] = []

    @contextmanager
    def single_threaded(self) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._counts = [(library, library.get_num_threads()) for library in _libraries()]
                for library, _ in self._counts:
                    library.set_num_threads(1)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._restore()

    def _restore(self) -> None:
        for library, count in self._counts:
            library.set_num_threads(count)

    def forget_other_threads(self) -> None:
        """A forked child inherits the count and the lock, but not the threads that would release them."""
        if self._users:
            self._restore()
        self._lock, self._users = threading.Lock(), 0


_blas = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas.forget_other_threads)
