"""Bias and variance along a grid of λ, for a known true model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from riata import checks, inputs, plots
from riata.arrays import Floats
from riata.errors import InputError
from riata.penalties import Form
from riata.results import Summary, Table
from riata.results.base import Shown
from riata.results.text import spread
from riata.theory.data import Data
from riata.theory.ridge import principal_parts
from riata.verbs import fit_path

Target = Literal["prediction", "coefficients"]

_ERROR_NAMES = {
    "prediction": "mean squared error of the predictions",
    "coefficients": "squared error of the coefficients",
}
_DRAWS = 200
_MOST_ENTRIES = 50_000_000  # a simulation holds a few arrays with a number for each λ and each row or column
_GRID_REACH = 100  # how far a ridge grid extends past the λ at which something changes


@dataclass(frozen=True, eq=False, repr=False)
class BiasVariance(Shown):
    """The result of `bias_variance`. Each array has one entry per λ."""

    lambdas: Floats
    """The grid of λ."""
    bias_squared: Floats
    """The part of the `error` that remains on average over the noise."""
    variance: Floats
    """The part of the `error` that comes from the noise."""
    se: Floats
    """The standard error that simulation leaves in `error`. It is 0 for the closed form."""
    l1_ratio: float
    """The mix."""
    target: Target
    """Whose error it is: "prediction" or "coefficients"."""
    draws: int | None
    """The number of simulated responses, or None for the closed form."""

    _brief_rows = 8

    @property
    def error(self) -> Floats:
        """The expected squared error: `bias_squared` plus `variance`."""
        return self.bias_squared + self.variance

    @property
    def lambda_min(self) -> float:
        """The λ of the grid with the least error."""
        return float(self.lambdas[self.error.argmin()])

    def table(self, rows: int | None = None) -> Table:
        """A row for each λ, or for about `rows` of them spread over the grid, with the best among them."""
        shown = np.union1d(spread(len(self.lambdas), rows), [self.error.argmin()])
        columns = {"bias_squared": self.bias_squared, "variance": self.variance, "error": self.error}
        columns |= {"std_error": self.se} if self.draws else {}
        labels = [f"{lam:.4g}" for lam in self.lambdas[shown]]
        return Table("lambda", labels, {name: values[shown] for name, values in columns.items()})

    def summary(self, rows: int | None = None) -> Summary:
        """The least error, and `table(rows)`."""
        method = f"from {self.draws:,} simulated responses" if self.draws else "exact"
        at_end = len(self.lambdas) > 1 and self.lambda_min in (self.lambdas.min(), self.lambdas.max())
        return Summary(
            f"{Form().name(self.l1_ratio).capitalize()}: {_ERROR_NAMES[self.target]}, {method}\n"
            f"least error {self.error.min():.4g} at lambda {self.lambda_min:.4g}{', where the grid ends' * at_end}\n\n"
            f"{self.table(rows)!r}"
        )

    def plot(self, axes: Any = None) -> Any:
        """Draws the error and its two parts on matplotlib `axes` or new ones, and returns them."""
        parts = self.lambdas, self.bias_squared, self.variance
        return plots.theory.bias_variance(*parts, Form().name(self.l1_ratio), _ERROR_NAMES[self.target], axes)


class _Truth(NamedTuple):
    data: Data
    coef: Floats
    noise: float

    @property
    def effects(self) -> Floats:
        return self.coef * self.data.scales


def bias_variance(
    X: object,
    coef: ArrayLike | Mapping[Any, float],
    noise: float,
    *,
    l1_ratio: float = 1.0,
    lambdas: ArrayLike | None = None,
    target: Target = "prediction",
    draws: int | None = None,
    seed: int = 0,
    **options: Any,
) -> BiasVariance:
    """The expected error of `riata.fit` at each λ, and its two parts, if y is X·coef plus normal noise.

    Parameters
    ----------
    X : array, SciPy sparse matrix or table
        Held fixed; only the noise varies.
    coef : array, or dict by column name or position
        The true coefficients, in the units of X. Those that a dict leaves out are 0.
    noise : float
        The noise's standard deviation.
    l1_ratio, lambdas
        As in `riata.fit_path`.
    target : "prediction" or "coefficients"
        The mean squared error of the predictions at the rows of X, against the true means (add noise² for new
        responses); or the sum of the coefficients' squared errors, each per standard deviation of its column.
    draws : int, optional
        The number of responses to simulate from `seed`. By default ridge is exact, and other mixes take 200.
    drop, categorical, missing, feature_names, n_jobs
        As in `riata.fit`.
    """
    if not isinstance(target, str) or target not in _ERROR_NAMES:
        raise InputError(f'target must be "prediction" or "coefficients", not {target!r}')
    mix, grid = checks.number(l1_ratio, "l1_ratio", 0, 1), inputs.grid(lambdas)
    random = np.random.default_rng(checks.whole_number(seed, "seed", 0))
    data = Data.of_columns(X, bias_variance, options)
    truth = _Truth(data, _true_coef(coef, data), checks.number(noise, "noise", 0, checks.LARGEST))
    if mix == 0 and draws is None:
        return _exact_for_ridge(truth, grid, target)
    return _simulated(
        truth, grid, target, mix, _DRAWS if draws is None else checks.whole_number(draws, "draws", 2), random
    )


def _true_coef(given: object, data: Data) -> Floats:
    count = len(data.names)
    if isinstance(given, Mapping):
        coef = np.zeros(count)
        for column, value in given.items():
            size = checks.number(value, f"coef for {column!r}", -checks.LARGEST, checks.LARGEST)
            coef[data.position(column, "coef")] = size
        return coef
    if (shape := checks.array(given, "coef").shape) != (count,):
        raise InputError(f"coef must have one value per column ({count:,}) or be a dict by name, not of shape {shape}")
    return checks.vector(given, "coef")


def _exact_for_ridge(truth: _Truth, grid: int | Floats, target: Target) -> BiasVariance:
    data, effects = truth.data, truth.effects
    variances, parts = data.run(lambda sample: principal_parts(sample, effects))
    mean_noise, is_full_rank = truth.noise**2 / data.n_rows, len(parts) == np.count_nonzero(data.scales)
    if isinstance(grid, int):
        # Below this λ the error only rises, so a grid that passes it holds the best one.
        safe = mean_noise / np.max(parts**2) if parts.any() and mean_noise else np.inf
        grid = np.geomspace(variances.max() * _GRID_REACH, min(variances.min() / _GRID_REACH, safe / 10), grid)
    if target == "coefficients" and not is_full_rank and not grid.all():
        raise InputError("the columns of X are dependent, so the coefficients are not determined at a lambda of 0")

    weights = variances if target == "prediction" else 1
    bias_squared = np.array([np.sum(weights * (parts * (lam / (variances + lam))) ** 2) for lam in grid])
    variance = mean_noise * np.array([np.sum(weights * variances / (variances + lam) ** 2) for lam in grid])
    if target == "prediction":
        variance += mean_noise  # the intercept's
    elif not is_full_rank:
        bias_squared += max(effects @ effects - parts @ parts, 0)  # what lies outside all directions is never found
    return BiasVariance(grid, bias_squared, variance, np.zeros(len(grid)), 0.0, target, None)


def _simulated(
    truth: _Truth, grid: int | Floats, target: Target, l1_ratio: float, draws: int, random: np.random.Generator
) -> BiasVariance:
    data, prepared = truth.data, truth.data.prepared
    n, p = data.n_rows, len(data.names)
    height, count = n if target == "prediction" else p, grid if isinstance(grid, int) else len(grid)
    if height * count > _MOST_ENTRIES:
        raise InputError(
            f"simulating {height:,} estimates at {count:,} values of lambda is too large; use fewer lambdas"
        )
    signal = data.run(lambda sample: sample.design.times(np.arange(p), truth.coef[:, None]))
    settings: dict[str, Any] = {"l1_ratio": l1_ratio, "feature_names": data.names, "n_jobs": prepared.options.n_jobs}
    mean_miss, scatter, errors = np.zeros((height, count)), np.zeros(count), np.empty((draws, count))
    for draw in range(draws):
        y = signal[:, 0] + truth.noise * random.standard_normal(n)
        path = fit_path(prepared.matrix, y, lambdas=grid, progress=False, **settings)
        grid = path.lambdas  # the first response chooses an automatic grid for all
        if target == "prediction":
            miss = (path.predict(prepared.matrix) - signal) / np.sqrt(n)
        else:
            miss = ((path.coefs.toarray() - truth.coef) * data.scales).T
        errors[draw] = np.square(miss).sum(axis=0)
        miss -= mean_miss  # a running mean, so that a large bias costs the variance no digits
        mean_miss += miss / (draw + 1)
        scatter += np.square(miss).sum(axis=0) * draw / (draw + 1)
    # Squaring the mean miss would count some variance as bias, so the bias is what the variance leaves of the error.
    error = errors.mean(axis=0)
    variance, se = np.minimum(scatter / (draws - 1), error), errors.std(axis=0, ddof=1) / np.sqrt(draws)
    return BiasVariance(path.lambdas, error - variance, variance, se, l1_ratio, target, draws)
