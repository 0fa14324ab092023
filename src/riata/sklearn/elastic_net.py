"""The lasso and the elastic net, whose `alpha` is riata's λ."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.model_selection import check_cv

import riata
from riata import checks
from riata.arrays import Floats
from riata.sklearn.base import LinearRegressor, parameters, targets


@parameters
class _Descended(LinearRegressor):
    """The parameters of scikit-learn's coordinate descent. Those that only steer its solver have no effect."""

    _: KW_ONLY
    fit_intercept: bool = True
    positive: bool = False
    tol: float = 1e-4
    precompute: Any = False
    max_iter: int = 1000
    copy_X: bool = True
    random_state: Any = None
    selection: str = "cyclic"

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse array."""
        return sparse.csr_array(np.atleast_2d(self.coef_))


@parameters
class _AtOneAlpha(MultiOutputMixin, _Descended):  # type: ignore[misc]
    alpha: float = 1.0
    _: KW_ONLY
    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits at `alpha`, and returns the estimator."""
        X, y, weights = self._training_data(X, y, sample_weight, multi_output=True, y_numeric=True)
        options = self._options(X, lam=checks.number(self.alpha, "alpha", 0, checks.LARGEST), weights=weights)
        models = [riata.fit(X, target, l1_ratio=self.l1_ratio, **options) for target in targets(y)]
        self._keep(y, [model.coef for model in models], [model.intercept for model in models])
        return self


class Lasso(_AtOneAlpha):
    """The lasso, with the parameters of `sklearn.linear_model.Lasso`."""

    l1_ratio: ClassVar[float] = 1.0


@parameters
class ElasticNet(_AtOneAlpha):
    """The elastic net, with the parameters of `sklearn.linear_model.ElasticNet`."""

    _: KW_ONLY
    l1_ratio: float = 0.5


@parameters
class _OverAlphas(_Descended):
    _: KW_ONLY
    eps: float = 1e-3
    alphas: Any = 100
    cv: Any = None
    precompute: Any = "auto"
    n_jobs: int | None = None
    verbose: int = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Chooses `alpha_` and `l1_ratio_`, fits on all rows, and returns the estimator.

        `alphas_` is the grid, and `mse_path_` has each fold's errors along it. `groups` goes to the splitter.
        """
        X, y, weights = self._training_data(X, y, sample_weight, y_numeric=True)
        options = self._options(X, weights=weights, folds=list(check_cv(self.cv).split(X, y, groups)))
        ratios = np.atleast_1d(self.l1_ratio).tolist()
        grids = self._grids(X, y, weights, ratios)
        searches = [
            riata.fit_cv(X, y, lambdas=grid, l1_ratio=ratio, **options)
            for ratio, grid in zip(ratios, grids, strict=True)
        ]
        errors = np.array([search.curve.fold_errors.T for search in searches])
        # Unlike `CV.mean`, scikit-learn gives each fold the same weight.
        mix, place = np.unravel_index(errors.mean(axis=2).argmin(), grids.shape)
        model = searches[mix].path[int(place)]
        self.alpha_, self.l1_ratio_, self.mse_path_ = model.lam, model.l1_ratio, errors.squeeze()
        self.alphas_ = grids if len(ratios) > 1 and np.ndim(self.alphas) == 0 else grids[0]
        self._keep(y, [model.coef], [model.intercept])
        return self

    def _grids(self, X: Any, y: Any, weights: Floats | None, ratios: list[float]) -> Floats:
        if np.ndim(self.alphas):
            return np.tile(-np.sort(-checks.non_negative(self.alphas, "alphas")), (len(ratios), 1))
        count, end = checks.whole_number(self.alphas, "alphas", 1), checks.number(self.eps, "eps", checks.SMALLEST, 1)
        mixes = np.array(
            [checks.number(ratio, "without given alphas, l1_ratio", checks.SMALLEST, 1) for ratio in ratios]
        )
        shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        with np.errstate(all="ignore"):  # the fit will name a value that is not finite
            gradients = np.nan_to_num((shares * (y - self.fit_intercept * (shares @ y))) @ X, posinf=0, neginf=0)
        largest = (gradients if self.positive else np.abs(gradients)).max()
        return np.outer((largest if largest > 0 else 1e-15) / mixes, np.geomspace(1, end, count))


class LassoCV(_OverAlphas):
    """The cross-validated lasso, with the parameters of `sklearn.linear_model.LassoCV`."""

    l1_ratio: ClassVar[float] = 1.0


@parameters
class ElasticNetCV(_OverAlphas):
    """The cross-validated elastic net, with the parameters of `sklearn.linear_model.ElasticNetCV`."""

    _: KW_ONLY
    l1_ratio: Any = 0.5
