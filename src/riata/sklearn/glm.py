"""Any of riata's families as a regressor."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

import riata
from riata import checks, families
from riata.arrays import Floats
from riata.errors import InputError
from riata.families import Loss
from riata.sklearn.base import LinearRegressor, parameters


@parameters
class GLMRegressor(LinearRegressor):
    """A generalised linear model, with `family` and `link` as in `riata.fit_glm`.

    `alpha` and `l1_ratio` mean what they do in `ElasticNet`, so `alpha` is that of `PoissonRegressor` too. `model_` is
    riata's own result; without a penalty it is a `GLM`, with standard errors.
    """

    family: Any = "gaussian"
    _: KW_ONLY
    link: str | None = None
    alpha: float = 0.0
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    tol: float = 1e-4

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian" or self.link not in (None, "identity")
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits `model_`, and returns the estimator."""
        X, y, weights = self._training_data(X, y, sample_weight, y_numeric=True)
        alpha, options = (
            checks.number(self.alpha, "alpha", 0, checks.LARGEST),
            {"family": self.family, "link": self.link, "weights": weights},
        )
        if not (family := families.resolve(self.family, self.link)).is_by_row:
            raise InputError(f"GLMRegressor predicts one mean for each row; for {family.name}, use riata.fit")
        if (
            alpha
            or not family.has_likelihood
            or X.shape[1] >= (len(y) if weights is None else np.count_nonzero(weights))
        ):
            self.model_ = riata.fit(X, y, lam=alpha, l1_ratio=self.l1_ratio, **options, **self._options(X))
        else:
            self.model_ = riata.fit_glm(X, y, fit_intercept=self.fit_intercept, **options)
        self._keep(y, [self.model_.coef], [self.model_.intercept])
        return self

    def predict(self, X: Any) -> Floats:
        """The mean of each row."""
        eta = self._linear(X)
        return self.model_.schema.family.link_function.mean(eta)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the deviance that is explained, which for the Gaussian family is R²."""
        eta, family, classes = self._linear(X), self.model_.schema.family, self.model_.classes
        values = checks.vector(y, "y", len(eta))
        values = values if classes is None or not np.isin(values, classes).all() else 1.0 * (values == classes[1])
        weights = (
            np.ones(len(eta))
            if sample_weight is None
            else checks.non_negative(sample_weight, "sample_weight", len(eta))
        )
        loss = Loss(family, values, family.constants(values), weights / weights.sum(), None)
        with np.errstate(all="ignore"):
            fitted, null = loss.at(np.array([eta, np.full(len(eta), family.null_intercept(loss))], float)).losses
        return float(1 - fitted / null) if 1e-100 < null < np.inf else 0.0  # as for R², if y is constant
