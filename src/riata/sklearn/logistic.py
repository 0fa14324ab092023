"""Logistic regression for two classes, whose `C` is one over riata's λ times the total weight."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from scipy import special
from sklearn import linear_model
from sklearn.base import ClassifierMixin
from sklearn.model_selection import check_cv
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

import riata
from riata import checks
from riata.arrays import EPSILON, Floats
from riata.design import MOST_COLUMNS, Design
from riata.errors import InputError, listing
from riata.inputs import Inputs
from riata.options import PenaltyOptions
from riata.preparation import Prepared, run_on
from riata.selection import ridge_on_folds
from riata.sklearn.base import Linear, only, parameters, scorer, total

_MIXES = {"l1": 1.0, "l2": 0.0, None: 0.0}
# The default depends on the version of scikit-learn, which warns for as long as it is true.
_IS_LEGACY = linear_model.LogisticRegressionCV().use_legacy_attributes == "warn"


@parameters
class _Logistic(ClassifierMixin, Linear):  # type: ignore[misc]
    """The parameters that only steer scikit-learn's solvers have no effect. The intercept is never penalised."""

    _: KW_ONLY
    fit_intercept: bool = True
    class_weight: Any = None
    tol: float = 1e-4
    n_jobs: int | None = None
    solver: str = "lbfgs"
    dual: bool = False
    intercept_scaling: float = 1
    max_iter: int = 100
    random_state: Any = None
    verbose: int = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _classes(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Floats | None, Floats | None]:
        """X, y, the given weights, and those with the classes' weights."""
        X, y, weights = self._training_data(X, y, sample_weight)
        if y.dtype.kind not in "biu":
            check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) != 2:
            amount = "one class" if len(self.classes_) == 1 else f"{len(self.classes_)} classes"
            raise InputError(
                f"Only binary classification is supported. y has {amount}; for more than two, use OneVsRestClassifier"
            )
        if self.class_weight is None:
            return X, y, weights, weights
        factors = compute_class_weight(
            self.class_weight, classes=self.classes_, y=y, **({} if weights is None else {"sample_weight": weights})
        )
        return X, y, weights, factors[(y == self.classes_[1]).astype(int)] * (1 if weights is None else weights)

    def _mix(self, l1_ratio: float | None) -> float:
        if self.penalty not in (*_MIXES, "elasticnet", "deprecated"):
            raise InputError(f"penalty must be one of {listing([*_MIXES, 'elasticnet'])}, not {self.penalty!r}")
        return _MIXES.get(self.penalty, l1_ratio or 0.0)

    def _solve(self, X: Any, y: Any, weights: Floats | None, C: float, l1_ratio: float) -> None:
        lam = (
            0 if self.penalty is None else 1 / (checks.number(C, "C", checks.SMALLEST, np.inf) * total(weights, len(y)))
        )
        model = riata.fit(
            X, y == self.classes_[1], family="binomial", lam=lam, l1_ratio=l1_ratio, weights=weights, **self._options(X)
        )
        self._keep(np.append(model.coef, model.intercept))

    def _keep(self, point: Floats) -> Self:
        self.coef_, self.intercept_, self.n_iter_ = point[None, :-1].copy(), point[-1:].copy(), np.ones(1, int)
        return self

    def decision_function(self, X: Any) -> Floats:
        return self._linear(X)[:, 0]

    def predict(self, X: Any) -> Any:
        is_later = self.decision_function(X) > 0
        return self.classes_[is_later.astype(int)]

    def predict_proba(self, X: Any) -> Floats:
        return special.expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict_log_proba(self, X: Any) -> Floats:
        return special.log_expit(np.outer(self.decision_function(X), [-1, 1]))


@parameters
class LogisticRegression(_Logistic):
    """`sklearn.linear_model.LogisticRegression`, for two classes."""

    penalty: str | None = "deprecated"
    _: KW_ONLY
    C: float = 1.0
    alpha: float | None = None
    """1 / C, which it replaces."""
    l1_ratio: float | None = 0.0
    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y, _, weights = self._classes(X, y, sample_weight)
        alpha = None if self.alpha is None else checks.number(self.alpha, "alpha", 0, checks.LARGEST)
        C = self.C if alpha is None else 1 / alpha if alpha else np.inf
        self._solve(X, y, weights, C, self._mix(self.l1_ratio))
        return self


@parameters
class LogisticRegressionCV(_Logistic):
    """`sklearn.linear_model.LogisticRegressionCV`, for two classes. As there, the default score is accuracy."""

    _: KW_ONLY
    Cs: Any = 10
    alphas: Any = None
    """1 / Cs, which they replace."""
    l1_ratios: Any = None
    cv: Any = None
    scoring: Any = None
    refit: bool = True
    penalty: str | None = "deprecated"
    use_legacy_attributes: bool = _IS_LEGACY

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        X, y, given, weights = self._classes(X, y, sample_weight)
        if self.penalty is None:
            raise InputError("there must be a penalty to tune")
        self.Cs_ = self._grid()
        self.alphas_ = 1 / self.Cs_
        mixes = list(dict.fromkeys(map(self._mix, [None] if self.l1_ratios is None else self.l1_ratios)))
        splits = list(check_cv(self.cv, y, classifier=True).split(X, y, groups))
        is_later = y == self.classes_[1]
        points = np.stack(
            [self._fold_points(X, is_later, weights, [train for train, _ in splits], mix) for mix in mixes], axis=1
        )
        scores = np.array(
            [
                self._scores(X[test], y[test], None if given is None else given[test], each)
                for (_, test), each in zip(splits, points, strict=True)
            ]
        )
        flat = scores.reshape(len(splits), -1)
        best_mixes, best_Cs = np.unravel_index(
            flat.sum(axis=0).argmax() if self.refit else flat.argmax(axis=1), scores.shape[1:]
        )
        C = float(self.Cs_[best_Cs].mean() if self.alphas is None else 1 / self.alphas_[best_Cs].mean())
        self.alpha_ = 1 / C
        mix = float(np.take(mixes, best_mixes).mean())
        if self.refit:
            self._solve(X, y, weights, C, mix)
        else:
            self._keep(points[np.arange(len(splits)), best_mixes, best_Cs].mean(axis=0))
        self._keep_search(C, mix, mixes, points if self.fit_intercept else points[..., :-1], scores)
        return self

    def _grid(self) -> Floats:
        name, given = ("Cs", self.Cs) if self.alphas is None else ("alphas", self.alphas)
        if np.ndim(given) == 0:
            return np.logspace(-4, 4, checks.whole_number(given, name, 1))
        if not (len(values := checks.non_negative(given, name)) and values.all()):
            raise InputError(f"{name} must be positive")
        return values if self.alphas is None else 1 / values

    def _fold_points(self, X: Any, y: Any, weights: Floats | None, trains: list[Any], mix: float) -> Floats:
        """Fold × C × the coefficients, with the intercept last."""
        options = self._options(X, family="binomial")
        lambdas = 1 / np.outer([only(train, weights, len(y)).sum() for train in trains], self.Cs_)

        def together(design: Design) -> Floats | None:
            parsed = PenaltyOptions(weights=weights, **options)
            inputs = Inputs.check(design, Prepared.of(X, {"y": y}, parsed, MOST_COLUMNS, None), parsed, "")
            problem = inputs.problem(inputs.sample(None), 0)
            points = ridge_on_folds(problem, np.array([only(train, None, len(y)) for train in trains]), lambdas)
            if points is None:
                return None
            coefs = points[..., 1:] / problem.sample.scale
            return np.concatenate([coefs, points[..., :1] - coefs @ problem.sample.centre[:, None]], axis=-1)

        if mix == 0 and len(y) > X.shape[1] and (points := run_on(X, options["n_jobs"], together)) is not None:
            return points
        paths = [
            riata.fit_path(X, y, weights=only(train, weights, len(y)), lambdas=grid, l1_ratio=mix, **options)
            for train, grid in zip(trains, lambdas, strict=True)
        ]
        return np.array([np.column_stack([path.coefs.toarray(), path.intercepts]) for path in paths])

    def _scores(self, X: Any, y: Any, weights: Floats | None, points: Floats) -> Floats:
        """Mix × C. The two usual scores are computed here, since a scorer would check the rows again for each."""
        flat, is_later = points.reshape(-1, points.shape[-1]), y == self.classes_[1]
        if self.scoring in (None, "accuracy", "neg_log_loss"):
            eta = (X @ flat[:, :-1].T + flat[:, -1]).T
            if self.scoring == "neg_log_loss":
                by_row = np.maximum(special.log_expit(eta * (2 * is_later - 1)), np.log(EPSILON))
            else:
                by_row = (eta > 0) == is_later
            return np.average(by_row, axis=1, weights=weights).reshape(points.shape[:-1])
        # A named score takes 1 as the positive label, whatever the classes are called.
        score, model = scorer(self.scoring), LogisticRegression()
        model.classes_, truth = (np.arange(2), 1 * is_later) if isinstance(self.scoring, str) else (self.classes_, y)
        return np.reshape([score(model._keep(point), X, truth, weights) for point in flat], points.shape[:-1])

    def _keep_search(self, C: float, mix: float, mixes: list[float], points: Floats, scores: Floats) -> None:
        self.l1_ratios_ = np.array(mixes)
        if not self.use_legacy_attributes:
            self.__dict__.update(C_=C, l1_ratio_=mix, scores_=scores, coefs_paths_=points[:, :, :, None])
            return
        points, scores = (
            values[:, 0] if self.l1_ratios is None else values.swapaxes(1, 2) for values in (points, scores)
        )
        label = self.classes_[1]
        self.__dict__.update(
            C_=np.array([C]), l1_ratio_=np.array([mix]), scores_={label: scores}, coefs_paths_={label: points}
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return scorer(self.scoring or "accuracy")(self, X, y, sample_weight)
