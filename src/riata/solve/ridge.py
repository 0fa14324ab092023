"""Ridge paths from one decomposition on the smaller side of X."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg

from riata.arrays import Floats, Indices, spans
from riata.design import as_design
from riata.lazy import lazy
from riata.penalties import ElasticNet, Form
from riata.solve.batch import Batch
from riata.solve.problem import Problem, Subproblem
from riata.solve.row_kernel import FEWEST_LAMBDAS, RowKernel
from riata.solve.sample import Sample
from riata.solve.stacked import sample_of

_LARGEST_DENSE_SIDE = 6000
_LARGEST_SPARSE_SIDE = 1000
_LARGEST_KKT = 1e-7
_BATCH_ENTRIES = 1 << 21

PathOf = Callable[[Problem, Floats], Iterator[Batch]]


class Ridge:
    """A problem whose penalty has no lasso part."""

    def __init__(self, problem: Problem) -> None:
        self._problem, penalty, sample = problem, problem.penalty, problem.sample
        self._sub = Subproblem(problem, problem.all_columns)
        self._penalised = (penalty.movable & ~penalty.unpenalised)[self._sub.index]
        self._free = penalty.unpenalised[self._sub.index]
        self._weights = penalty.ridge[self._sub.index][self._penalised]
        self._wide = len(self._weights) > sample.n_used
        side = sample.design.n_rows if self._wide else self._sub.width
        self.decomposable = side <= (_LARGEST_SPARSE_SIDE if sample.design.is_sparse else _LARGEST_DENSE_SIDE)

    @lazy
    def kernel(self) -> RowKernel | None:
        """For wide least squares in which every column has a penalty."""
        sample = self._problem.sample
        if self._wide and self.decomposable and sample.family.is_least_squares and not self._free.any():
            return RowKernel(sample, self._sub.index[self._penalised], self._weights)
        return None

    def eigenvalue_range(self) -> tuple[float, float]:
        """The least positive and the largest λ at which some direction of the null model is shrunk by half."""
        sample = self._problem.sample
        if not self.decomposable:
            trace = float(sample.curvature * (1 / self._weights).sum())
            return trace / min(sample.n_used, len(self._weights)), trace / 100
        if self.kernel and len(self.kernel.eigenvalues):
            values = self.kernel.eigenvalues
        else:
            values = (Ridge(self._reduction[0]) if self._wide else self)._spectrum[0] * sample.curvature
        # Columns in tiny units have eigenvalues below the rounding errors of the others, so their sizes count too.
        weight = np.median(self._weights) * sample.n_used / len(self._weights) if self._wide else self._weights.max()
        least = np.maximum(values[values > 1e-11 * values[-1]], 1e-7 * values[-1]).min(
            initial=sample.curvature / weight
        )
        return float(least), float(max(least, values[-1]))

    def solve(self, lambdas: Floats, path_of: PathOf) -> Iterator[Batch]:
        """The solutions at the first of `lambdas`, for as long as a decomposition applies and proves accurate."""
        penalty, sample = self._problem.penalty, self._problem.sample
        if not self.decomposable or penalty.bounded.any() or penalty.rest.any():
            return
        sound = np.ones(len(lambdas), bool)
        if kernel := self.kernel:
            duals = kernel.duals(lambdas)
            bounds = kernel.errors(lambdas, duals) * self._problem.intercept_unit / lambdas
        elif self._wide:
            reduced = list(path_of(self._reduction[0], lambdas))
            solutions = np.vstack([np.column_stack(self._reduction[0].in_user_units(batch)[::2]) for batch in reduced])
            sound = np.concatenate([batch.converged for batch in reduced])
        elif not sample.family.is_least_squares or len(lambdas) < FEWEST_LAMBDAS:
            return
        for span in spans(len(lambdas), max(_BATCH_ENTRIES // self._sub.width, 8)):
            sample.workers.checkpoint()
            if kernel:
                points = self._from_loads(kernel.loads(duals[span]))
                if bounds[span].max() <= _LARGEST_KKT:  # which spares two passes over X
                    losses = lambdas[span] ** 2 * np.vecdot(duals[span], duals[span]) / 2
                    yield Batch(lambdas[span], self._sub.index, points, losses, bounds[span], sound[span])
                    continue
            else:
                points = self._expand(solutions[span]) if self._wide else self._shrink(lambdas[span])
            found = self._sub.evaluate(points)
            batch = self._sub.batch(lambdas[span], points, found, sound[span])
            # Nearly dependent columns, or penalties that differ by many orders of magnitude, defeat a decomposition.
            converged = batch.converged & (batch.kkt <= self._problem.rules.violation)
            if sample.family.is_least_squares:
                converged &= self._sub.is_exact(batch.lambdas, points, found.gradients, 1e-18) & (
                    batch.kkt <= _LARGEST_KKT
                )
            if not converged.all():
                yield from [batch.select(slice(converged.argmin()))] if converged[0] else []
                return
            yield batch

    @lazy
    def _spectrum(self) -> tuple[Floats, Floats, Floats]:
        """Eigenvalues, and maps from the free columns' gradients and from eigenvectors to solutions."""
        gram, sample = self._sub.gram(), self._problem.sample
        free, penalised = np.append(sample.fit_intercept, self._free), np.append(False, self._penalised)
        inverse, cross = np.linalg.pinv(gram[np.ix_(free, free)], hermitian=True), gram[np.ix_(free, penalised)]
        root = 1 / np.sqrt(self._weights)
        values, vectors = np.linalg.eigh(
            (gram[np.ix_(penalised, penalised)] - cross.T @ inverse @ cross) * root * root[:, None]
        )
        directions = np.zeros((self._sub.width, len(values)))
        directions[penalised] = vectors * root[:, None]
        directions[free] = -inverse @ cross @ directions[penalised]
        return np.maximum(values, 0), inverse, directions

    def _shrink(self, lambdas: Floats) -> Floats:
        values, inverse, directions = self._spectrum
        pulls = -self._sub.evaluate(np.zeros((1, self._sub.width))).gradients[0]
        points: Floats = (pulls @ directions / (values + lambdas[:, None])) @ directions.T
        free = np.append(self._problem.sample.fit_intercept, self._free)
        points[:, free] += inverse @ pulls[free]
        return points

    @lazy
    def _reduction(self) -> tuple[Problem, Indices, Floats]:
        """The problem on at most n columns L, where L·Lᵀ is the rows' Gram matrix; its rows; and L at the pivots."""
        sample, index = self._problem.sample, self._sub.index
        used = sample.loss.weights.nonzero()[0]
        kernel = sample.row_gram(index[self._penalised], 1 / self._weights)[np.ix_(used, used)]
        factor, order, rank, _ = linalg.lapack.dpstrf(kernel.T, lower=True, overwrite_a=True)
        rows, factor = used[order - 1], np.tril(factor[:, :rank])
        free = sample.columns(index[self._free], rows=rows).all_rows().transposed()[1:]
        design = as_design(np.vstack([factor.T, free]).T, sample.workers)
        reduced = Sample(design, sample.loss.rows(rows), ["a combination"] * design.n_columns, sample.is_centred)
        unbounded = np.full(design.n_columns, np.inf)
        penalty = ElasticNet.mix(0, 1.0 * (np.arange(design.n_columns) < rank), -unbounded, unbounded)
        # The reduced problem is cheap, so it is solved well enough to meet the tolerance on the original's scale.
        return Problem.pose(reduced, penalty, False, False, min(self._problem.tol, 1e-10)), rows, factor[:rank]

    def _expand(self, solutions: Floats) -> Floats:
        _, rows, factor = self._reduction
        rows = rows[: len(factor)]
        loads = np.zeros((len(solutions), self._problem.sample.design.n_rows))
        loads[:, rows] = linalg.solve_triangular(factor, solutions[:, 1 : 1 + len(rows)].T, lower=True, trans="T").T
        points = self._from_loads(loads)
        points[:, 0], points[:, 1:][:, self._free] = solutions[:, 0], solutions[:, 1 + len(rows) :]
        return points

    def _from_loads(self, loads: Floats) -> Floats:
        """The penalised coefficients, which are combinations of the rows."""
        multipliers = np.zeros(self._sub.width)
        multipliers[1:][self._penalised] = 1 / self._weights
        points = self._sub.columns.transposed_times(loads)
        points *= multipliers
        return points


class StackedRidge(Ridge):
    """With several outputs. Wide data is reduced once, as for one output, and all of them are fitted on the result."""

    def __init__(self, problem: Problem) -> None:
        self._whole, count = problem, problem.sample.family.n_outputs
        penalty = problem.penalty
        first = ElasticNet(
            *(field[:-count:count] for field in (penalty.lasso, penalty.ridge, penalty.lower, penalty.upper))
        )
        super().__init__(Problem(problem.sample.plain, first, first, problem.units[:-count:count], problem.tol))

    def eigenvalue_range(self) -> tuple[float, float]:
        least, largest = super().eigenvalue_range()
        return least * self._whole.sample.curvature, largest * self._whole.sample.curvature

    def solve(self, lambdas: Floats, path_of: PathOf) -> Iterator[Batch]:
        if not (self._wide and self.decomposable):
            return
        sample, count, (plain, rows, _) = self._whole.sample, self._whole.sample.family.n_outputs, self._reduction
        own = sample_of(plain.sample.design, sample.loss.rows(rows), plain.sample.names, sample.is_centred)
        stated = Form(n_outputs=count).penalty(0, plain.stated.ridge, plain.stated.lower, plain.stated.upper)
        reduced = Problem.pose(own, stated, False, False, plain.tol)
        index = (count * np.append(self._sub.index, sample.design.n_columns)[:, None] + np.arange(count)).ravel()
        sub = Subproblem(self._whole, index)
        for whole in path_of(reduced, lambdas):
            for span in spans(len(whole.lambdas), max(_BATCH_ENTRIES // sub.width, 2)):
                intercepts, numbers, values = reduced.in_user_units(batch := whole.select(span))
                coefs = np.zeros((len(values), 1 + own.design.n_columns, count))
                coefs[:, 0], coefs[:, 1 + numbers // count, numbers % count] = intercepts, values
                lanes = np.stack([np.roll(self._expand(coefs[..., k]), -1, axis=1) for k in range(count)], axis=2)
                points = np.pad(lanes.reshape(len(lanes), -1), ((0, 0), (1, 0)))
                found = sub.batch(batch.lambdas, points, sub.evaluate(points), batch.converged)
                if not (found.converged & (found.kkt <= self._whole.rules.violation)).all():
                    return
                yield found
