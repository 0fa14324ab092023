"""A progress bar that appears only once work has proved long."""

from __future__ import annotations

import sys
import threading
import time
from typing import Any, Self

DELAY_SECONDS = 1.0


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """Counts fitted models, or other units, from any thread."""

    def __init__(self, wanted: bool | None, unit: str = "fits") -> None:
        self._unit = f" {unit}"
        self._shown = _is_watched() if wanted is None else wanted
        self._due = time.monotonic() + (0 if wanted else DELAY_SECONDS)
        self._total = self._done = 0
        self._lock = threading.Lock()
        self._bar: Any = None

    def expect(self, count: int) -> None:
        self._total += count

    def advance(self, count: int) -> None:
        with self._lock:
            self._done += count
            if not self._shown or time.monotonic() < self._due:
                return
            if self._bar is None:
                from tqdm import tqdm  # most calls never need it

                self._bar = tqdm(total=self._total, initial=self._done, desc="riata", unit=self._unit, leave=False)
            self._bar.total = self._total
            self._bar.update(self._done - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._shown = False
            if self._bar is not None:
                self._bar.close()
