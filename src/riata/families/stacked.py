"""Families with several linear predictors for each row. Arrays of them are model × output × row."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import scipy

from riata import checks
from riata.arrays import Array, Floats
from riata.errors import InputError, listing
from riata.families.base import Derivatives, Family, Loss, Response
from riata.kernels import losses
from riata.sharded import by_row

MOST_OUTPUTS = 1000


@dataclass(frozen=True)
class Multinomial(Family):
    """Two or more classes. If `grouped`, a column enters or leaves for all classes together."""

    grouped: bool = False
    link: str = field(default="logit", kw_only=True)
    n_outputs: int = field(default=0, kw_only=True, repr=False)

    labels: tuple[object, ...] = field(default=(), kw_only=True, repr=False, compare=False)

    name = "multinomial"
    links = ("logit",)
    is_stacked = True
    sees_only_differences = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.flag(self.grouped, "grouped")

    @property
    def mean_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def groups_outputs(self) -> bool:
        return self.grouped

    def encode(self, y: object) -> Response:
        classes, codes = checks.labels(y, "y")
        if len(classes) < 2:
            raise InputError(f"y has one class only, {listing(classes.tolist())}; the multinomial family needs more")
        if len(classes) > MOST_OUTPUTS or (classes.dtype.kind == "f" and len(classes) > max(len(codes) / 2, 10)):
            raise InputError(
                f"y has {len(classes):,} labels in {len(codes):,} rows, so it looks like a number or an identifier; "
                f"the limit is {MOST_OUTPUTS:,} classes"
            )
        return Response(
            codes.astype(float),
            classes=classes,
            family=replace(self, n_outputs=len(classes), labels=tuple(classes.tolist())),
        )

    def means(self, etas: Floats, axis: int) -> Floats:
        return by_row(partial(_softmax, axis=axis), etas)

    def targets(self, y: Floats) -> Floats:
        return 1.0 * (y == np.arange(self.n_outputs)[:, None])

    def open_sides(self, y: Floats) -> Floats:
        return y

    def _shares(self, loss: Loss) -> Array:
        return np.bincount(loss.y.astype(np.intp), loss.weights, self.n_outputs)

    def check_estimable(self, loss: Loss, where: str = "") -> None:
        if not (shares := self._shares(loss)).all():
            label, rows = self.labels[shares.argmin()], np.count_nonzero(loss.y == shares.argmin())
            raise InputError(f"the class {label!r} has no weight{where} (it is {rows:,} of the rows); merge or drop it")

    def null_intercepts(self, loss: Loss) -> Floats:
        logs = np.log(self._shares(loss))
        return logs - logs.mean()

    def row_deviances(self, loss: Loss, etas: Floats) -> Floats:
        own = etas[:, loss.y.astype(np.intp), np.arange(len(loss.y))]
        return 2 * (scipy.special.logsumexp(etas, axis=1) - own)

    def derivatives(self, loss: Loss, etas: Floats) -> Derivatives:
        """The curvatures are the weighted probabilities. A row's Hessian also takes off their outer product."""
        result = Derivatives(np.empty(len(etas)), np.ascontiguousarray(etas), np.empty(etas.shape[1:]))
        losses.multinomial(loss.y, loss.weights, np.empty((3, len(loss.y))), *result)
        return result

    def falls_for_ever(self, loss: Loss, ranks: Floats) -> bool:
        """It does if every row's own class ranks first, and some strictly."""
        margins = by_row(lambda y, each: each[y.astype(np.intp), np.arange(len(y))] - each, loss.y, ranks)[
            :, loss.weights > 0
        ]
        return bool(margins.min() >= 0 and margins.max() > 0)


@dataclass(frozen=True)
class SeveralGaussian(Family):
    """Least squares for each column of y. A row's deviance is the sum of theirs."""

    link: str = field(default="identity", kw_only=True)
    n_outputs: int = field(default=0, kw_only=True)

    name = "gaussian"
    links = ("identity",)
    error_name = "mean squared error, summed over the responses"
    is_stacked = True

    @property
    def title(self) -> str:
        return f"Gaussian ({self.n_outputs} responses)"

    @property
    def mean_range(self) -> tuple[float, float]:
        return -np.inf, np.inf

    @property
    def groups_outputs(self) -> bool:
        return True

    @property
    def is_quadratic(self) -> bool:
        return True

    def encode(self, y: object) -> Response:
        values = checks.array(y, "y")
        if values.ndim != 2 or values.shape[1] > MOST_OUTPUTS:
            raise InputError(f"y must have from 1 to {MOST_OUTPUTS:,} columns, but its shape is {values.shape}")
        hint = '; for two classes, use family="binomial"'
        columns = [checks.vector(column, f"column {k} of y", hint=hint) for k, column in enumerate(values.T)]
        return Response(np.array(columns).T, family=replace(self, n_outputs=len(columns)))

    def constants(self, y: Floats) -> Floats:
        return y[:, 0]

    def targets(self, y: Floats) -> Floats:
        return y.T

    def open_sides(self, y: Floats) -> Floats:
        return np.zeros(len(y))

    def check_estimable(self, loss: Loss, where: str = "") -> None:
        pass

    def null_intercepts(self, loss: Loss) -> Floats:
        return loss.weights @ loss.y

    def row_deviances(self, loss: Loss, etas: Floats) -> Floats:
        return np.square(etas - loss.y.T).sum(axis=1)

    def derivatives(self, loss: Loss, etas: Floats) -> Derivatives:
        etas -= loss.y.T
        slopes = etas * loss.weights
        return Derivatives(
            np.vecdot(slopes, etas).sum(axis=1) / 2, slopes, np.broadcast_to(loss.weights, etas.shape[1:])
        )


def _softmax(etas: Floats, axis: int) -> Floats:
    """NumPy reduces a short axis quickly only if it is the outer one."""
    return scipy.special.softmax(np.asfortranarray(etas) if axis == etas.ndim - 1 else etas, axis=axis)
