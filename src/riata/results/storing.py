"""The methods with which every result leaves the process."""

from __future__ import annotations

from typing import Any

from riata.files import File


class Stored:
    # These parts know every kind of result, so they lie above the results and are imported late.

    def save(self: Any, file: File) -> None:
        """Writes a file that `riata.load` reads. It holds no training row, and replaces an older file atomically."""
        from riata import saving

        saving.save(self, file)

    def report(self: Any, file: File) -> None:
        """Writes one self-contained HTML page: the data, the choice, plots, coefficients, diagnoses and the call."""
        from riata import report

        report.write(self, file)
