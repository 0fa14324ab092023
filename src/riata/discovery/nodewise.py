"""For each column, the part that the others cannot predict: the residual of its own scaled lasso on them.

Vectors here are whitened. Each row is multiplied by the root of its curvature, so plain products are the weighted ones.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from riata.arrays import Flags, Floats, Indices, spans
from riata.discovery.noise_level import at_noise_level, noise_multiple
from riata.families import Gaussian, Loss
from riata.kernels import active_set
from riata.kernels import nodewise as kernels
from riata.kernels.nodewise import IS_DONE, OWN, SIZE, SPANNED, TWIN, TWIN_CORRELATION
from riata.penalties import ElasticNet
from riata.solve import Problem, Sample, Subproblem

_MOST_POOLED_ROWS = 3000
_MOST_POOLED_ENTRIES = 1 << 27
_ENTRIES_AT_ONCE = 1 << 20
_MOST_ROUNDS = 200
_STRONG = 3.0  # the ratio of a coefficient to λ


class Whitened:
    """A sample's columns under the curvatures of a fit."""

    def __init__(self, sample: Sample, curvatures: Floats) -> None:
        self.sample, self.curvatures, self.used = sample, curvatures, curvatures > 0
        self.roots = np.sqrt(curvatures[self.used])

    def columns(self, index: Indices) -> Floats:
        """A row for the ones, and then for each of `index`."""
        values = self.sample.columns(index, once=True).all_rows().transposed()
        return (values if self.used.all() else values[:, self.used]) * self.roots


class Span:
    """The space of the intercept, if there is one, and some columns."""

    def __init__(self, space: Whitened, index: Indices) -> None:
        first = int(not space.sample.fit_intercept)
        left, sizes, right = np.linalg.svd(space.columns(index)[first:], full_matrices=False)
        self.rank = int(np.count_nonzero(sizes > 1e-9 * sizes.max(initial=0)))
        self._basis, self._index = right[: self.rank], index
        # What one member alone adds to the space. One that the others span adds nothing.
        left = left[1 - first :, : self.rank]
        own = left / sizes[: self.rank] * (np.vecdot(left, left) > 1 - 1e-9)[:, None]
        self._own = own / np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-300)

    @property
    def leverages(self) -> Floats:
        return np.vecdot(self._basis.T, self._basis.T)

    def removed(self, vectors: Floats, columns: Indices) -> Floats:
        """What the space leaves of each vector, if the corresponding one of `columns` is first taken out of it."""
        shares = vectors @ self._basis.T
        rows = np.flatnonzero(np.isin(columns, self._index))
        own = self._own[np.searchsorted(self._index, columns[rows])]
        shares[rows] -= own * np.vecdot(own, shares[rows])[:, None]
        return vectors - shares @ self._basis


def _less(vector: Floats, others: Floats) -> Floats:
    return vector - lapack.dposv(others @ others.T + 1e-13 * np.eye(len(others)), others @ vector)[1] @ others


def nodewise(space: Whitened, free: Flags, penalised: Flags) -> _Pooled | _OneByOne:
    """The `free` columns are in every regression without a penalty. Only the shape decides the method."""
    fits = len(space.roots) <= _MOST_POOLED_ROWS and len(space.roots) * int(penalised.sum()) <= _MOST_POOLED_ENTRIES
    return (_Pooled if fits else _OneByOne)(space, free, penalised)


class _Pooled:
    """Holds all columns in one dense array. Many regressions share each product with it."""

    def __init__(self, space: Whitened, free: Flags, penalised: Flags) -> None:
        self._space, self._free, self._index = space, Span(space, free.nonzero()[0]), penalised.nonzero()[0]
        self._workers, (count, n) = space.sample.workers, (len(self._index), len(space.roots))
        self._pool, self._rough = np.empty((count, n)), np.empty((count, n), np.float32)

        def fill(span: slice) -> Floats:
            self._rough[span] = self._pool[span] = part = self._units(self._index[span])
            return part.T @ part

        outer = self._workers.sum(fill, spans(count, _ENTRIES_AT_ONCE // n), 8 * n * n)
        # Repeated rows add no dimension for a column to differ in, so they must not lower λ.
        rank = lapack.dpstrf(outer, tol=1e-10 * outer.diagonal().max())[2] if outer.any() else 1
        self._level, self._joining = noise_multiple(rank, count), 16 + rank // 4
        self._room = (min(n, count) + 2 * self._joining) | 8
        self.targets_at_once = max(min(_ENTRIES_AT_ONCE // max(count, n), 256), 64)

    def _units(self, index: Indices) -> Floats:
        """Scaled to a length of 1 after the free columns are removed; or 0, if that leaves nothing."""
        values = self._space.columns(index)[1:]
        rests = self._free.removed(values, index)
        lengths = np.linalg.norm(rests, axis=1, keepdims=True)
        return rests / np.where(lengths > SPANNED * np.linalg.norm(values, axis=1, keepdims=True), lengths, np.inf)

    def residuals(self, index: Indices) -> tuple[Floats, bool]:
        """The lasso's, and then those that are also free of its strong columns; and whether all fits converged.

        Both are 0 for a column that the others span.
        """
        count, room, targets = len(index), self._room, self._units(index)
        ledger = np.zeros((count, kernels.ENTRIES), np.int64)
        ledger[:, OWN], ledger[:, TWIN] = (
            np.where(np.isin(index, self._index), np.searchsorted(self._index, index), -1),
            -1,
        )
        state = np.zeros((count, room), np.int64), np.zeros((count, room)), np.zeros(count), ledger
        nodes, quadratic = (
            kernels.Nodes(targets, targets.copy(), *state),
            active_set.unbounded(room, self._workers.stop),
        )
        work = np.empty((room + 1, max(room, targets.shape[1])))
        for _ in range(_MOST_ROUNDS):
            self._workers.checkpoint()
            if not len(which := np.flatnonzero(ledger[:, IS_DONE] == 0)):
                break
            scans = nodes.residuals[which].astype(np.float32) @ self._rough.T
            kernels.improve(self._pool, nodes, which, scans, self._level, self._joining, quadratic, work)
        is_strong = np.abs(nodes.coefs) > _STRONG * nodes.lambdas[:, None]
        is_strong &= np.arange(room) < ledger[:, SIZE, None]
        is_strong[:, 0] |= ledger[:, TWIN] >= 0
        strict = nodes.residuals.copy()
        for k in np.flatnonzero(is_strong.any(axis=1)):
            strict[k] = _less(strict[k], self._pool[nodes.members[k, is_strong[k]]])
        is_left = np.linalg.norm(strict, axis=1, keepdims=True) >= SPANNED
        return np.array([nodes.residuals, strict]) * is_left, bool(ledger[:, IS_DONE].all())


class _OneByOne:
    """Each regression goes to the general solver, which leaves X in its own storage."""

    targets_at_once = 1

    def __init__(self, space: Whitened, free: Flags, penalised: Flags) -> None:
        self._space, self._penalised = space, penalised
        self._factors = np.where(free, 0, np.where(penalised, 1, np.inf))

    def residuals(self, index: Indices) -> tuple[Floats, bool]:
        space, own, factors = self._space, self._space.sample, self._factors.copy()
        values = own.columns(index, once=True).all_rows().transposed()[1]
        loss = Loss(Gaussian(), values, values, space.curvatures / space.curvatures.sum(), None)
        sample, factors[index] = Sample(own.design, loss, own.names, own.fit_intercept), np.inf
        others = np.flatnonzero(self._penalised & np.isfinite(factors))
        correlations = np.abs(sample.null_gradient(others)) / sample.y_spread
        if correlations.max(initial=0) >= TWIN_CORRELATION:
            factors[others[correlations.argmax()]] = 0
        unbounded = np.full(len(factors), np.inf)
        problem = Problem.pose(sample, ElasticNet.mix(1, factors, -unbounded, unbounded), True, False, 1e-9)
        problem, batch = at_noise_level(problem, min(sample.n_used, len(others) + 1), np.inf)
        errors = sample.loss.y - Subproblem(problem, batch.columns).columns.times(batch.points)
        sizes, residual = np.abs(batch.points[0, 1:]), errors[0, space.used] * space.roots
        strict = residual
        if len(strong := batch.columns[sizes > _STRONG * batch.lambdas[0] * problem.penalty.lasso[batch.columns]]):
            strict = Span(space, np.union1d(strong, np.flatnonzero(factors == 0))).removed(residual[None], index)[0]
        is_left = strict @ strict >= (SPANNED * sample.y_spread) ** 2 * space.curvatures.sum()
        return np.array([[residual], [strict]]) * is_left, bool(batch.converged[0])
