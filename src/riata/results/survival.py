"""A Cox model's baseline hazard, and the survival curves that follow from it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from riata import checks
from riata.arrays import Array, Floats, Indices
from riata.design import Design
from riata.errors import InputError, listing
from riata.families import CoxLoss, Loss
from riata.results.text import Frozen


@dataclass(frozen=True, eq=False)
class Baseline(Frozen):
    times: Floats
    """The distinct event times of each stratum in turn, each run beginning with −∞."""
    strata: Array | None
    log_hazards: Floats
    """Cumulative, for a linear predictor of 0. A path has a row of them for each model."""

    @classmethod
    def of(cls, design: Design, loss: Loss, coef: Floats, expected_loss: float | None = None) -> Baseline:
        assert isinstance(loss, CoxLoss)
        used = coef.nonzero()[0]
        eta = design.times(used, coef[used, None])[:, 0]
        with np.errstate(all="ignore"):
            if expected_loss is not None and not np.isclose(loss.at(eta[None].copy()).losses[0], expected_loss, 1e-6):
                raise InputError("the baseline hazard needs the training rows, and they have changed since the fit")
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
        runs, places = self.runs, self._places(strata, len(etas))
        used, places = np.unique(places, return_inverse=True)
        steps = [runs[k][np.searchsorted(self.times[runs[k]], times, side="right") - 1] for k in used.tolist()]
        with np.errstate(over="ignore"):
            return np.exp(
                -np.exp(etas[:, None] + self.log_hazards[np.reshape(steps, (-1, len(times))).astype(int)][places])
            )

    def _places(self, given: object, n_rows: int) -> Indices:
        if (self.strata is None) != (given is None):
            raise InputError(
                "the fit had no strata" if self.strata is None else "the fit had strata, so give strata= too"
            )
        if self.strata is None:
            return np.zeros(n_rows, np.intp)
        found, codes = checks.labels([given] * n_rows if np.isscalar(given) else given, "strata", n_rows)
        places = {label: k for k, label in enumerate(self.strata.tolist())}
        if unknown := [label for label in found.tolist() if label not in places]:
            raise InputError(f"the fit never saw the stratum {unknown[0]!r}; it knows {listing(list(places))}")
        return np.array([places[label] for label in found.tolist()], np.intp)[codes]
