"""Ridge regression, whose `alpha` is riata's λ times the total weight."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.model_selection import check_cv

import riata
from riata import checks
from riata.arrays import Floats
from riata.design import Design, Moments
from riata.errors import InputError
from riata.families import Gaussian
from riata.inputs import checked_sample
from riata.names import NumberedNames
from riata.outcomes import Outcomes
from riata.preparation import run_on
from riata.selection import ridge_left_out
from riata.sklearn.base import LinearRegressor, only, parameters, scorer, targets, total


@parameters
class Ridge(MultiOutputMixin, LinearRegressor):  # type: ignore[misc]
    """`sklearn.linear_model.Ridge`. The parameters that only steer its solver have no effect."""

    alpha: Any = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    positive: bool = False
    tol: float = 1e-4
    copy_X: bool = True
    max_iter: int | None = None
    solver: str = "auto"
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits at `alpha`, and returns the estimator."""
        X, y, weights = self._training_data(X, y, sample_weight, multi_output=True, y_numeric=True)
        columns, options = targets(y), self._options(X, weights=weights, l1_ratio=0)
        alphas = [checks.number(alpha, "alpha", 0, checks.LARGEST) for alpha in np.ravel(self.alpha).tolist()]
        if len(alphas) not in (1, len(columns)):
            raise InputError(f"alpha must be one number or one for each target ({len(columns)}), not {len(alphas)}")
        lambdas = np.resize(alphas, len(columns)) / total(weights, X.shape[0])
        models = [riata.fit(X, target, lam=lam, **options) for target, lam in zip(columns, lambdas, strict=True)]
        self._keep(y, [model.coef for model in models], [model.intercept for model in models])
        return self


class _Known(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a scorer judge predictions that exist already."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions


@parameters
class RidgeCV(MultiOutputMixin, LinearRegressor):  # type: ignore[misc]
    """`sklearn.linear_model.RidgeCV`: exact leave-one-out by default, and else the folds of `cv`."""

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    fit_intercept: bool = True
    scoring: Any = None
    cv: Any = None
    store_cv_results: bool = False
    alpha_per_target: bool = False
    gcv_mode: str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Chooses `alpha_`, whose score is `best_score_`, fits on all rows, and returns the estimator."""
        X, y, weights = self._training_data(X, y, sample_weight, multi_output=True, y_numeric=True)
        alphas = checks.non_negative(np.atleast_1d(self.alphas), "alphas")
        if not len(alphas) or (self.cv is None and not alphas.all()):
            raise InputError("alphas must have some values, and only positive ones for leave-one-out")
        if self.cv is not None and (self.store_cv_results or self.alpha_per_target):
            raise InputError("store_cv_results and alpha_per_target need cv=None")
        if self.cv is None:
            self._by_leaving_out(X, y, weights, alphas)
        else:
            self._by_folds(X, y, weights, alphas, groups)
        return self

    def _by_folds(self, X: Any, y: Any, weights: Floats | None, alphas: Floats, groups: Any) -> None:
        score, scores = scorer(self.scoring or "r2"), []
        for train, test in check_cv(self.cv).split(X, y, groups):
            shares, held_out = only(train, weights, X.shape[0]), X[test]
            options = self._options(X, weights=shares, lambdas=alphas / shares.sum(), l1_ratio=0)
            predictions = np.array([riata.fit_path(X, target, **options).predict(held_out) for target in targets(y)]).T
            judged = None if weights is None else weights[test]
            scores.append([score(_Known(), each.reshape(y[test].shape), y[test], judged) for each in predictions])
        best = int(np.nan_to_num(means := np.mean(scores, axis=0), nan=-np.inf).argmax())
        self.alpha_, self.best_score_ = float(alphas[best]), float(means[best])
        final = Ridge(self.alpha_, fit_intercept=self.fit_intercept).fit(X, y, weights)
        self.coef_, self.intercept_ = final.coef_, final.intercept_

    def _by_leaving_out(self, X: Any, y: Any, weights: Floats | None, alphas: Floats) -> None:
        if X.shape[0] < 2:
            raise InputError("leave-one-out needs at least two rows, but there is 1 sample")
        columns, lambdas = targets(y), alphas / total(weights, X.shape[0])
        fits = [run_on(X, None, lambda design, y=y: self._left_out(design, y, weights, lambdas)) for y in columns]  # type: ignore[misc]
        residuals, coefs, intercepts = map(np.array, zip(*fits, strict=True))  # each is target × alpha × ...
        if self.scoring is None:
            results = residuals**2 * (1 if weights is None else weights)
            scores = -results.mean(axis=2)
        else:
            score, results = scorer(self.scoring), columns[:, None] - residuals
            truths = columns if self.alpha_per_target else [y]
            guesses = (
                results if self.alpha_per_target else [[each.T.reshape(y.shape) for each in results.swapaxes(0, 1)]]
            )
            scores = np.array(
                [
                    [score(_Known(), one, truth, weights) for one in many]
                    for many, truth in zip(guesses, truths, strict=True)
                ]
            )
        is_separate = self.alpha_per_target and len(columns) > 1
        scores = np.nan_to_num(scores if is_separate else scores.mean(axis=0), nan=-np.inf)
        best = scores.argmax(axis=-1)
        self.alpha_, self.best_score_, chosen = alphas[best], scores.max(axis=-1), (np.arange(len(columns)), best)
        self._keep(y, coefs[chosen], intercepts[chosen].tolist())
        if self.store_cv_results:
            self.cv_results_ = results.transpose(2, 0, 1).reshape(*y.shape, len(alphas))

    def _left_out(
        self, design: Design, y: Any, weights: Floats | None, lambdas: Floats
    ) -> tuple[Floats, Floats, Floats]:
        loss = Outcomes.check(design.n_rows, Gaussian(), {"y": y, "weights": weights}).loss
        moments = Moments.of(design, loss.y, loss.weights) if design.n_columns < design.n_rows else None
        fit_intercept = checks.flag(self.fit_intercept, "fit_intercept")
        sample = checked_sample(design, loss, NumberedNames(design.n_columns), fit_intercept, moments)
        residuals, points = ridge_left_out(sample, sample.scale**-2, lambdas)
        coefs = np.where(sample.inert, 0, points[:, 1:] / sample.scale)
        return residuals, coefs, points[:, 0] + sample.y_shift - coefs @ sample.centre
