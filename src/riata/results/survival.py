"""A Cox model's baseline hazard, and the survival curves that follow from it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from riata import checks
from riata.arrays import Array, Floats, Indices
from riata.design import Design, as_design
from riata.errors import InputError, listing
from riata.families import CoxLoss, Loss
from riata.results.schema import Rows
from riata.results.text import Frozen, as_label


@dataclass(frozen=True, eq=False)
class Baseline(Frozen):
    times: Floats
    """The distinct event times of each stratum in turn, each run beginning with −∞."""
    strata: Array | None
    log_hazards: Floats
    """Cumulative, for a linear predictor of 0. A path has a row of them for each model."""

    @classmethod
    def of(cls, design: Design, loss: Loss, coef: Floats) -> Baseline:
        return cls._at(loss, _linear(design, coef))

    @classmethod
    def of_rows(cls, rows: Rows, coef: Floats, expected_loss: float) -> Baseline:
        """From a matrix that its owner may have changed. The loss shows any change but a shift, which is undone."""
        loss, eta = rows.outcomes.loss, _linear(as_design(rows.matrix), coef)
        with np.errstate(all="ignore"):
            if not np.isclose(loss.values(eta[None])[0], expected_loss, 1e-6):
                raise InputError("the baseline hazard needs the training rows, and they have changed since the fit")
        assert rows.means is not None
        return cls._at(loss, eta + (rows.means @ coef - loss.weights @ eta))

    @classmethod
    def _at(cls, loss: Loss, eta: Floats) -> Baseline:
        assert isinstance(loss, CoxLoss)
        return cls(loss.times, loss.strata, loss.log_cumulative_hazard(eta))

    @property
    def runs(self) -> list[Indices]:
        """The places of each stratum's times."""
        return np.split(np.arange(len(self.times)), np.flatnonzero(np.isinf(self.times))[1:])

    @property
    def event_times(self) -> Floats:
        return np.unique(self.times)[1:]

    def survival(self, etas: Floats, times: Floats, strata: object) -> Floats:
        """Row × time."""
        runs, (used, places) = self.runs, np.unique(self._places(strata, len(etas)), return_inverse=True)
        logs = np.empty((len(used), len(times)))
        for row, run in zip(logs, (runs[k] for k in used.tolist()), strict=True):
            row[:] = self.log_hazards[run[np.searchsorted(self.times[run], times, side="right") - 1]]
        with np.errstate(over="ignore"):
            return np.exp(-np.exp(etas[:, None] + logs[places]))

    def _places(self, given: object, n_rows: int) -> Indices:
        if (self.strata is None) != (given is None):
            raise InputError(
                "the fit had no strata" if self.strata is None else "the fit had strata, so give strata= too"
            )
        if self.strata is None:
            return np.zeros(n_rows, np.intp)
        found, codes = checks.labels([given] * n_rows if np.isscalar(given) else given, "strata", n_rows)
        places = {label: k for k, label in enumerate(self.strata.tolist())}
        places = {str(spelling): k for label, k in places.items() for spelling in (label, as_label(label))} | places
        if unknown := [label for label in found.tolist() if label not in places]:
            raise InputError(f"the fit never saw the stratum {unknown[0]!r}; it knows {listing(self.strata.tolist())}")
        return np.array([places[label] for label in found.tolist()], np.intp)[codes]


def _linear(design: Design, coef: Floats) -> Floats:
    used = coef.nonzero()[0]
    return design.times(used, coef[used, None])[:, 0]
