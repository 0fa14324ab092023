"""What all the estimators share: checking data as scikit-learn does, and the linear predictor."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, dataclass_transform

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.utils.validation import check_is_fitted, validate_data

from riata import checks
from riata.arrays import Floats
from riata.errors import InputError

Class = TypeVar("Class", bound=type)

_ARRAYS: dict[str, Any] = {"accept_sparse": ["csr", "csc"], "dtype": [np.float64, np.float32]}


@dataclass_transform(eq_default=False)
def parameters(cls: Class) -> Class:
    """Turns the annotated attributes into the constructor that scikit-learn inspects."""
    dataclass(eq=False, repr=False)(cls)
    return cls


class Linear(BaseEstimator):  # type: ignore[misc]
    fit_intercept: bool
    coef_: Floats
    """The coefficients after `fit`, with a row for each target or class where scikit-learn has one."""
    intercept_: Any
    """The intercept after `fit`, or one for each target or class."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _training_data(self, X: Any, y: Any, sample_weight: Any, **rules: Any) -> tuple[Any, Any, Floats | None]:
        """riata finds NaN in its first pass over X, so plain arrays need no further check."""
        if _is_plain(X, 2) and _is_plain(y, 1) and len(X) == len(y):
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        else:
            X, y = validate_data(self, X, y, ensure_all_finite=False, **_ARRAYS, **rules)
        if sample_weight is None:
            return X, y, None
        weights = np.full(len(y), sample_weight) if np.isscalar(sample_weight) else sample_weight
        if not (weights := checks.non_negative(weights, "sample_weight", len(y))).any():
            raise InputError("all of sample_weight is zero; at least one weight must be positive")
        return X, y, weights

    def _options(self, X: Any, **others: Any) -> dict[str, Any]:
        # scikit-learn's tol bounds a gradient, and the objective's excess goes with its square.
        tol = checks.number(getattr(self, "tol", 1e-4), "tol", 0, np.inf)
        return {
            "standardize": False,
            "fit_intercept": self.fit_intercept,
            "lower": 0 if checks.flag(getattr(self, "positive", False), "positive") else None,
            "tol": min(max(tol / 100 if sparse.issparse(X) else tol**2, 1e-16), 1e-6),
            "n_jobs": None if (jobs := getattr(self, "n_jobs", None)) is None or jobs < 0 else jobs,
            "progress": False,
            **others,
        }

    def _linear(self, X: Any) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_ARRAYS) @ self.coef_.T + self.intercept_


class LinearRegressor(RegressorMixin, Linear):  # type: ignore[misc]
    def predict(self, X: Any) -> Floats:
        """The fitted value of each row."""
        return self._linear(X)

    def _keep(self, y: Any, coefs: Sequence[Floats], intercepts: Sequence[float]) -> None:
        """One of each for every target."""
        self.coef_ = np.array(coefs if len(coefs) > 1 else coefs[0])
        self.intercept_ = intercepts[0] if y.ndim == 1 else np.array(intercepts)
        self.n_iter_ = 1


def _is_plain(values: Any, ndim: int) -> bool:
    return (
        type(values) is np.ndarray
        and values.ndim == ndim
        and values.dtype.kind in ("f" if ndim == 2 else "biuf")
        and values.size > 0
    )


def targets(y: Any) -> Any:
    return (y.toarray() if sparse.issparse(y) else y).reshape(y.shape[0], -1).T


def total(weights: Floats | None, count: int) -> float:
    return count if weights is None else float(weights.sum())


def only(rows: Any, weights: Floats | None, count: int) -> Floats:
    """The weights of a fit on `rows`, which needs no copy of X."""
    return np.bincount(rows, minlength=count) * (1.0 if weights is None else weights)


def scorer(scoring: Any) -> Callable[[Any, Any, Any, Floats | None], float]:
    """Scores an estimator on rows, with their weights if it can take them."""
    score = get_scorer(scoring)
    is_weighted = "sample_weight" in inspect.signature(getattr(score, "_score_func", score)).parameters
    return lambda model, X, y, weights: score(
        model, X, y, **({"sample_weight": weights} if is_weighted and weights is not None else {})
    )
