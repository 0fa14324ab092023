"""Lets several fits share each pass over X."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

from riata.workers import Workers


class Lockstep:
    """A fit that needs a pass waits until every other running fit needs one too, or has ended."""

    def __init__(self, serve: Callable[[list[Any]], None], workers: Workers) -> None:
        """`serve` makes one pass for a list of requests."""
        self._serve, self._workers = serve, workers
        self._own, self._serving = threading.local(), threading.Lock()

    def ask(self, request: Any) -> None:
        if (wait := getattr(self._own, "wait", None)) is None:
            with self._serving:
                return self._serve([request])
        wait(request)

    def map(self, tasks: Sequence[Callable[[], Any]], most: int) -> list[Any]:
        """Each task gets a thread, but no more of them run at once than the call has threads."""
        results, failures, tickets = list[Any]([None] * len(tasks)), dict[int, BaseException](), itertools.count()
        waiting, paused, workers = dict[int, tuple[Any, futures.Future[None]]](), threading.Semaphore(0), self._workers

        def work() -> None:
            def wait(request: Any) -> None:
                waiting[ticket] = request, (served := futures.Future[None]())
                with workers.lending():
                    paused.release()
                    served.result()

            self._own.wait, ticket = wait, 0
            try:
                with workers.joining():
                    while not failures and (ticket := next(tickets)) < len(tasks):
                        results[ticket] = tasks[ticket]()
            except BaseException as failure:
                failures[ticket] = failure
            finally:
                paused.release()

        running = min(most, len(tasks))
        for _ in range(running):
            threading.Thread(target=work, name="riata", daemon=True).start()
        while running:
            with workers.lending():
                for _ in range(running):
                    paused.acquire()
            turn = [waiting.pop(ticket) for ticket in sorted(waiting)]
            self._answer(turn, failures[min(failures)] if failures else None)
            running = len(turn)
        if failures:
            raise failures[min(failures)]
        return results

    def _answer(self, turn: list[tuple[Any, futures.Future[None]]], failure: BaseException | None) -> None:
        try:
            if turn and failure is None:
                with self._serving:
                    self._serve([request for request, _ in turn])
        except BaseException as error:
            failure = error
        for _, served in turn:
            served.set_exception(failure) if failure else served.set_result(None)
