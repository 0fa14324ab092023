"""What the solver may ask of a storage."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from riata import checks
from riata.arrays import Floats, Indices
from riata.design.columns import Columns
from riata.design.moments import Moments
from riata.design.single import SingleColumns
from riata.errors import InputError
from riata.kernels.compact import Sketched
from riata.lazy import lazy
from riata.workers import Workers

_FEW_COLUMNS = 64
FIT_BYTES = 96 << 20  # about what a running fit holds of large data


class Scan(NamedTuple):
    """Products of k residuals with all p standardised columns: each is `values · unit`, give or take `error`."""

    values: Floats  # k × p, perhaps with further columns of padding
    unit: Floats  # p
    error: Floats  # p


class Storage(ABC):
    """A matrix that brings its own design."""

    @abstractmethod
    def design(self, workers: Workers) -> Design: ...


class Design(ABC):
    is_sparse: ClassVar[bool]
    generous_width = 0
    """If passes are dear, a working set may grow to this for the chance of saving one."""
    most_fits: ClassVar[float] = math.inf
    """How many may run at once, if that is limited by anything but the host's memory."""

    def __init__(self, shape: tuple[int, ...], nbytes: int, workers: Workers) -> None:
        self.n_rows, self.n_columns = shape
        self.nbytes = nbytes
        self.workers = workers

    @property
    def widest_unscreened(self) -> int:
        """Up to this many columns, a path is quicker with all of them than with a working set."""
        return max(_FEW_COLUMNS, min(3 * _FEW_COLUMNS, self.n_rows // 20))

    @property
    def spare_bytes(self) -> int:
        """The memory for all running fits."""
        return self.workers.memory or (int(0.42 * self.nbytes) if self.nbytes > 7 * FIT_BYTES else 1 << 30)

    def working_bytes(self, width: int) -> int:
        """What a fit holds for a working set of up to `width` columns."""
        return max(min(FIT_BYTES, self.nbytes), 0 if self.is_sparse else self._square_bytes(width))

    def _square_bytes(self, width: int) -> int:
        return 30 * min(self.n_rows, self.n_columns, width) ** 2

    def together(self, tasks: Sequence[Callable[[], Any]], most: int) -> list[Any]:
        """The results of some fits, of which `most` may run at once."""
        return self.workers.map(lambda task: task(), tasks, most)

    def row_bands(self) -> Iterator[tuple[slice, Design]]:
        """Runs of rows that are cheap to read again and again, for as long as each is in hand."""
        yield slice(0, self.n_rows), self

    def least_squares_moments(self, y: Floats, weights: Floats, sets: Sequence[Indices | None]) -> list[Moments]:
        """Of each sorted set of rows, or of all for None, from one pass. A set must have some weight."""
        found: list[Any] = [None] * len(sets)
        for rows, band in self.row_bands():

            def add(k: int, rows: slice = rows, band: Design = band) -> None:
                if (own := sets[k]) is not None:
                    own = own[slice(*np.searchsorted(own, [rows.start, rows.stop]))] - rows.start
                if band is self or weights[rows][slice(None) if own is None else own].any():
                    part = Moments.of(band, y[rows], weights[rows], own)
                    found[k] = Moments.merged([found[k], part]) if found[k] else part

            self.workers.map(add, range(len(sets)))
        return found

    def beside(self, values: Any) -> Any:
        """An array where the products of X are formed."""
        return values

    def like(self, X: Any) -> Any:
        """Another matrix, moved to where this one is."""
        return X

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """The mean and variance of each column, under weights that sum to 1.

        A column that is constant on the rows of positive weight has a variance of exactly 0.
        """
        return self.plain_moments if weights.min() == weights.max() else self._moments(weights)

    @lazy
    def plain_moments(self) -> tuple[Floats, Floats]:
        return self._moments(np.full(self.n_rows, 1 / self.n_rows))

    @abstractmethod
    def _moments(self, weights: Floats) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def row(self, index: int) -> Floats:
        """One row, as a dense vector."""

    @abstractmethod
    def columns(
        self,
        index: Indices,
        centre: Floats,
        scale: Floats | None,
        *,
        rows: Indices | None = None,
        once: bool = False,
        replacing: Columns | None = None,
    ) -> Columns:
        """A column of ones, then (X[rows, index] − centre) / scale.

        Columns that are read only `once` are not worth a copy. `replacing` hands over columns with the same centres
        and scales, whose memory may be reused.
        """

    def scan(self, residuals: Floats, centre: Floats, scale: Floats) -> Scan:
        """The products of each row of `residuals` with all standardised columns, as fast as a known error allows."""
        products = self.columns(np.arange(self.n_columns), centre, scale, once=True).transposed_times(residuals)
        return Scan(products[:, 1:].copy(), np.ones(self.n_columns), np.zeros(self.n_columns))

    def single(self, index: Indices, centre: Floats, scale: Floats, weights: Floats) -> SingleColumns | None:
        """The `columns` on the rows that have weight, in single precision, if this storage gains from that."""
        return None

    @property
    def is_compact(self) -> bool:
        """Whether X is small, and prepared for scans, so that it can be `sketched`."""
        return False

    def sketched(self, centre: Floats, scale: Floats) -> tuple[Sketched, Floats, Floats]:
        """X as `kernels.compact` reads it, with `Sketch.units`."""
        raise NotImplementedError

    def prepare_scans(self, centred: bool) -> None:  # noqa: B027 (most storages need no preparation)
        """Announces that many scans will follow."""

    @abstractmethod
    def times(self, index: Indices, coefs: Floats) -> Floats:
        """X[:, index] @ coefs."""

    @abstractmethod
    def with_columns(self, extra: Floats) -> Any:
        """A new matrix of X and then the columns that are the rows of `extra`."""

    @abstractmethod
    def first_unusable(self) -> tuple[int, int, float] | None:
        """The row, column and value of the first entry that is not finite, or is too large."""

    def require_usable(self, names: Sequence[str]) -> None:
        if found := self.first_unusable():
            row, column, value = found
            raise InputError(f"X has {checks.describe(value)} in column {column} ({names[column]!r}), row {row}")
