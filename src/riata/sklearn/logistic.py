"""Binomial and multinomial logistic regression, whose `C` is one over riata's λ times the total weight."""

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

    def _classes(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Floats | None, Floats | None]:
        """X, y, the given weights, and those with the classes' weights."""
        X, y, weights = self._training_data(X, y, sample_weight)
        if y.dtype.kind not in "biu":
            check_classification_targets(y)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise InputError("y has one class only, and a classifier needs at least two")
        if self.class_weight is None:
            return X, y, weights, weights
        factors = compute_class_weight(
            self.class_weight, classes=self.classes_, y=y, **({} if weights is None else {"sample_weight": weights})
        )
        return X, y, weights, factors[self._codes(y).astype(int)] * (1 if weights is None else weights)

    def _mix(self, l1_ratio: float | None) -> float:
        if self.penalty not in (*_MIXES, "elasticnet", "deprecated"):
            raise InputError(f"penalty must be one of {listing([*_MIXES, 'elasticnet'])}, not {self.penalty!r}")
        return _MIXES.get(self.penalty, l1_ratio or 0.0)

    def _solve(self, X: Any, y: Any, weights: Floats | None, C: float, l1_ratio: float) -> None:
        lam = (
            0 if self.penalty is None else 1 / (checks.number(C, "C", checks.SMALLEST, np.inf) * total(weights, len(y)))
        )
        model = riata.fit(
            X, self._codes(y), lam=lam, l1_ratio=l1_ratio, weights=weights, **self._options(X, family=self._family)
        )
        self._keep(np.column_stack([np.atleast_2d(model.coef.T), np.atleast_1d(model.intercept)]))

    @property
    def _family(self) -> str:
        return "binomial" if len(self.classes_) == 2 else "multinomial"

    def _codes(self, y: Any) -> Any:
        return y == self.classes_[1] if len(self.classes_) == 2 else np.searchsorted(self.classes_, y)

    def _keep(self, point: Floats) -> Self:
        """`point` has a row for each class, or one for two, with the intercept last."""
        self.coef_, self.intercept_, self.n_iter_ = point[:, :-1].copy(), point[:, -1].copy(), np.ones(1, int)
        return self

    def decision_function(self, X: Any) -> Floats:
        """The linear predictor of each row, with a column for each class if there are over two."""
        etas = self._linear(X)
        return etas[:, 0] if len(self.classes_) == 2 else etas

    def predict(self, X: Any) -> Any:
        """The likeliest label of each row."""
        places = _for_each_class(self._linear(X)).argmax(axis=-1)
        return self.classes_[places]

    def predict_proba(self, X: Any) -> Floats:
        """The probabilities, with a column for each of `classes_`."""
        return special.softmax(_for_each_class(self._linear(X)), axis=-1)

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithms of `predict_proba`."""
        return special.log_softmax(_for_each_class(self._linear(X)), axis=-1)


def _for_each_class(etas: Floats) -> Floats:
    return etas * [0, 1] if etas.shape[-1] == 1 else etas


@parameters
class LogisticRegression(_Logistic):
    """Penalised logistic regression, with the parameters of `sklearn.linear_model.LogisticRegression`."""

    penalty: str | None = "deprecated"
    _: KW_ONLY
    C: float = 1.0
    alpha: float | None = None
    """1 / C, which it replaces."""
    l1_ratio: float | None = 0.0
    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits at `C` or `alpha`, and returns the estimator. `classes_` has the sorted labels."""
        X, y, _, weights = self._classes(X, y, sample_weight)
        alpha = None if self.alpha is None else checks.number(self.alpha, "alpha", 0, checks.LARGEST)
        C = self.C if alpha is None else 1 / alpha if alpha else np.inf
        self._solve(X, y, weights, C, self._mix(self.l1_ratio))
        return self


@parameters
class LogisticRegressionCV(_Logistic):
    """`sklearn.linear_model.LogisticRegressionCV`. As there, the default score is accuracy."""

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
        """Chooses `C_` from `Cs_`, and `l1_ratio_`, by the folds' `scores_`, and returns the estimator."""
        X, y, given, weights = self._classes(X, y, sample_weight)
        if self.penalty is None:
            raise InputError("there must be a penalty to tune")
        self.Cs_ = self._grid()
        self.alphas_ = 1 / self.Cs_
        mixes = list(dict.fromkeys(map(self._mix, [None] if self.l1_ratios is None else self.l1_ratios)))
        splits = list(check_cv(self.cv, y, classifier=True).split(X, y, groups))
        codes = self._codes(y)
        points = np.stack(
            [self._fold_points(X, codes, weights, [train for train, _ in splits], mix) for mix in mixes], axis=1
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
        """Fold × C × class (one for two) × the coefficients, with the intercept last."""
        options = self._options(X, family=self._family)
        lambdas = 1 / np.outer([only(train, weights, len(y)).sum() for train in trains], self.Cs_)

        def together(design: Design) -> Floats | None:
            parsed = PenaltyOptions(weights=weights, **options)
            inputs = Inputs.check(design, Prepared.of(X, {"y": y}, parsed, MOST_COLUMNS, None), parsed, "")
            problem = inputs.problem(inputs.sample(None), 0)
            points = ridge_on_folds(problem, np.array([only(train, None, len(y)) for train in trains]), lambdas)
            if points is None:
                return None
            coefs = points[..., 1:] / problem.sample.scale
            intercepts = points[..., :1] - coefs @ problem.sample.centre[:, None]
            return np.concatenate([coefs, intercepts], axis=-1)[:, :, None]

        is_tall_ridge = mix == 0 and len(y) > X.shape[1] and len(self.classes_) == 2
        if is_tall_ridge and (points := run_on(X, options["n_jobs"], together)) is not None:
            return points
        paths = [
            riata.fit_path(X, y, weights=only(train, weights, len(y)), lambdas=grid, l1_ratio=mix, **options)
            for train, grid in zip(trains, lambdas, strict=True)
        ]
        flat = np.array([np.column_stack([path.coefs.toarray(), path.intercepts]) for path in paths])
        return flat.reshape(*lambdas.shape, 1 + X.shape[1], -1).swapaxes(2, 3)

    def _scores(self, X: Any, y: Any, weights: Floats | None, points: Floats) -> Floats:
        """Mix × C. The two usual scores are computed here, since a scorer would check the rows again for each."""
        flat, codes, shape = points.reshape(-1, points.shape[-1]), self._codes(y), points.shape[:2]
        if self.scoring in (None, "accuracy", "neg_log_loss"):
            etas = (X @ flat[:, :-1].T + flat[:, -1]).reshape(len(y), -1, points.shape[2])
            if points.shape[2] == 1:
                eta, is_later = etas[..., 0], codes[:, None]
                by_row = (
                    special.log_expit(eta * (2 * is_later - 1))
                    if self.scoring == "neg_log_loss"
                    else (eta > 0) == is_later
                )
            elif self.scoring == "neg_log_loss":
                by_row = special.log_softmax(etas, axis=2)[np.arange(len(y)), :, codes]
            else:
                by_row = etas.argmax(axis=2) == codes[:, None]
            return np.average(np.maximum(by_row, np.log(EPSILON)), axis=0, weights=weights).reshape(shape)
        # A named score takes 1 as the positive label, whatever the classes are called.
        score, model, is_named = scorer(self.scoring), LogisticRegression(), isinstance(self.scoring, str)
        model.classes_, truth = (np.arange(len(self.classes_)), 1 * codes) if is_named else (self.classes_, y)
        each = points.reshape(-1, *points.shape[2:])
        return np.reshape([score(model._keep(point), X, truth, weights) for point in each], shape)

    def _keep_search(self, C: float, mix: float, mixes: list[float], points: Floats, scores: Floats) -> None:
        self.l1_ratios_ = np.array(mixes)
        if not self.use_legacy_attributes:
            self.__dict__.update(C_=C, l1_ratio_=mix, scores_=scores, coefs_paths_=points)
            return
        points, scores = (
            values[:, 0] if self.l1_ratios is None else values.swapaxes(1, 2) for values in (points, scores)
        )
        labels = self.classes_[-points.shape[-2] :]
        self.C_, self.l1_ratio_ = np.full(len(labels), C), np.full(len(labels), mix)
        self.scores_ = dict.fromkeys(labels, scores)
        self.coefs_paths_ = {label: points[..., k, :] for k, label in enumerate(labels)}

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score that `scoring` names, or the accuracy."""
        return scorer(self.scoring or "accuracy")(self, X, y, sample_weight)
