"""The options that all verbs share, declared and documented once."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from riata import checks
from riata.errors import InputError
from riata.families import Family
from riata.names import are_names

Verb = TypeVar("Verb", bound=Callable[..., Any])
PerColumn = ArrayLike | Mapping[str, float] | Mapping[int, float]

_PER_ROW = ("y", "weights", "offset", "exposure", "strata", "clusters", "folds", "fold_groups", "time", "split")


@dataclass(frozen=True, kw_only=True)
class Options:
    """Shared options
    --------------
    family : str or family object
        The loss: "gaussian", "binomial", "poisson", "quasibinomial", "quasipoisson", "negative_binomial", "gamma",
        "multinomial", "cox" or "huber". For their settings, give `NegativeBinomial(shape)`, `Tweedie(power)`,
        `Multinomial(grouped)`, `Cox(ties)` or `Huber(threshold)`; for your own loss, a `CustomFamily`.
    link : str, optional
        By default "identity" for the Gaussian family, "logit" for the binomial ones, and else "log". The others are
        "probit", "cloglog", "inverse" and "sqrt".
    formula : str, optional
        For a table: the response and the terms, as in "claims ~ age * region + bs(power, df=4)".
    missing : "error", "drop" or "impute"
        "drop" leaves out the rows with a missing value. "impute" gives a missing number its column's mean, learnt
        inside each fold, and a missing label a level of its own; it drops rows that lack y or a weight.
    drop, categorical : list of names, optional
        Columns that are not predictors, and columns whose values are levels although they are numbers.
    weights : array or name, optional
        One per row; they count as repeated rows.
    offset : array or name, optional
        Added to the linear predictor.
    exposure : array or name, optional
        An offset of its logarithm, for a family with the log link.
    strata : array or name, optional
        A label for each row. In a Cox model, each label has its own baseline hazard.
    fit_intercept : bool
        Whether to fit an intercept, which is never penalised.
    feature_names : sequence of str, optional
        Names for the columns of an array, in place of "x0", "x1" and so on.
    n_jobs : int, optional
        The number of threads, for folds, kernels and BLAS together. None or -1 uses all cores. Results do not depend
        on it.
    memory : int or str, optional
        For data on disk: the bytes, or a size like "2GB", to use beside the working sets and each row's values.
    device : "cpu" or "cuda", optional
        Where the products with X are formed. By default that is where X is.
    progress : bool, optional
        Whether long work shows a progress bar. By default it does in a terminal or a notebook.
    """

    family: str | Family = "gaussian"
    link: str | None = None
    formula: str | None = None
    missing: str = "error"
    drop: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    weights: ArrayLike | None = None
    offset: ArrayLike | None = None
    exposure: ArrayLike | None = None
    strata: ArrayLike | None = None
    fit_intercept: bool = True
    feature_names: Sequence[str] | None = None
    n_jobs: int | None = None
    memory: int | str | None = None
    device: str | None = None
    progress: bool | None = None

    @property
    def memory_bytes(self) -> int | None:
        return None if self.memory is None else checks.size(self.memory, "memory")

    @classmethod
    def parse(cls, verb: Callable[..., Any], given: Mapping[str, Any]) -> Self:
        for name in given:
            if name in ("alpha", "alphas") and cls is not Options:
                raise InputError(
                    f"{name} means the mix in glmnet and the strength in scikit-learn, so riata does not take it: "
                    "use lam (or lambdas) for the strength, and l1_ratio for the mix"
                )
            if name not in cls.__dataclass_fields__:
                known = list(inspect.signature(verb).parameters)
                close = [other for other in known if other.startswith("lam") and name.startswith("lam")]
                close += difflib.get_close_matches(name, known, 1)
                raise InputError(
                    f"{verb.__name__} has no option {name!r}" + (f"; is it {close[0]!r}?" if close else "")
                )
        options = cls(**given)
        for name, value in given.items():
            if cls.__dataclass_fields__[name].type == "bool" or (name == "progress" and value is not None):
                checks.flag(value, name)
        if options.device is not None and not (isinstance(options.device, str) and options.device in ("cpu", "cuda")):
            raise InputError(f'device must be "cpu" or "cuda", not {options.device!r}')
        return options


@dataclass(frozen=True, kw_only=True)
class PenaltyOptions(Options):
    """penalty : "elastic_net", "mcp" or "scad"
        The last two level off, so that large coefficients are not shrunk. They are not convex: the result is the
        stationary point that the path from the largest λ leads to. `l1_ratio` below 1 adds a ridge part.
    concavity : float, optional
        The multiple of λ at which they have levelled off: 3 for "mcp" and 3.7 for "scad" by default.
    feature_groups : array, dict by column name or position, or "terms"
        A label for each column; those with the same label are selected together. A column that a dict leaves out is
        alone. "terms" groups the columns of each factor, spline or interaction in a table.
    lasso_share : float
        With groups, the share of the penalty that selects single coefficients inside them: the sparse-group lasso.
    penalty_factor : number, array, or dict by column name or position
        Multiplies each column's penalty, as given. 0 leaves a column unpenalised, and infinity excludes it. The name
        of a table's column, or of a term, stands for all the columns that it makes.
    lower, upper : number, array, or dict by column name or position
        Bounds on the coefficients, in the units of X.
    standardize : bool
        Whether the penalty applies to each coefficient times its column's standard deviation. Coefficients are
        returned in the units of X either way.
    standardize_response : bool
        Divides the ridge part by the standard deviation of a Gaussian y, so that the mix does not depend on its units.
    corrected : bool
        Multiplies each Gaussian coefficient by one plus its ridge weight, which undoes the elastic net's double
        shrinkage (Zou and Hastie).
    relax : bool
        Fits the selected columns again without a penalty. Searches also tune a blend of the two fits.
    blend : float or sequence of float, optional
        With `relax`, the penalised fit's share: by default 0, and in a search 0, 0.25, 0.5, 0.75 and 1.
    adaptive : bool
        Divides each column's penalty by its size in a ridge fit, which is learnt inside each fold.
    degree : 1 or 2
        2 adds the squares and products of the standardised numeric columns, named like "rm^2" and "rm:lstat".
    z_limit : float, optional
        Leaves out the training rows in which a numeric column is more standard deviations than this from its mean.
    tol : float
        The most that the objective may exceed its optimum, as a share of the null model's objective.
    seed : int
        Seeds every random choice, such as the folds.
    """

    penalty: str = "elastic_net"
    concavity: float | None = None
    feature_groups: ArrayLike | Mapping[Any, Any] | None = None
    lasso_share: float = 0.0
    penalty_factor: PerColumn | None = 1.0
    lower: PerColumn | None = None
    upper: PerColumn | None = None
    standardize: bool = True
    standardize_response: bool = False
    corrected: bool = False
    relax: bool = False
    blend: float | Sequence[float] | None = None
    adaptive: bool = False
    degree: int = 1
    z_limit: float | None = None
    tol: float = 1e-6
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class FoldOptions(PenaltyOptions):
    """folds : int, array, name, splitter, pairs, or "loo"
        A number of shuffled folds, stratified for classes; a label for each row; a scikit-learn splitter; or pairs of
        training and held-out row numbers. For `fit_cv`, "loo" leaves out each row in turn, from one fit.
    fold_groups : array or name, optional
        A label for each row. Rows with the same label are held out together.
    repeats : int
        How often the rows are shuffled into folds.
    time : array or name, optional
        A number or date for each row. Each fold then holds out a period, and trains on all that came before it.
    measure : str or function
        What is judged on held-out rows: "deviance", "mse", "mae", "misclassification", "auc", "concordance", or a
        function of y and the predicted means (and `sample_weight`, if there are weights), as in `sklearn.metrics`.
    """

    folds: Any = 10
    fold_groups: ArrayLike | None = None
    repeats: int = 1
    time: ArrayLike | None = None
    measure: str | Callable[..., float] = "deviance"


@dataclass(frozen=True, kw_only=True)
class InferenceOptions(Options):
    """penalty_factor, tol, seed
        As in `fit`. A factor of 0 keeps a covariate in every model.
    weight_kind : "frequency" or "precision", optional
        As in `fit_glm`.
    """

    penalty_factor: PerColumn | None = 1.0
    weight_kind: str | None = None
    tol: float = 1e-6
    seed: int = 0


def takes(options: type[Options]) -> Callable[[Verb], Verb]:
    """Spells out `**options` in a verb's signature and help."""

    def spell_out(verb: Verb) -> Verb:
        signature = inspect.signature(verb)
        *own, _ = signature.parameters.values()
        shared = [inspect.Parameter(f.name, inspect.Parameter.KEYWORD_ONLY, default=f.default) for f in fields(options)]
        verb.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
        help_texts = [inspect.getdoc(part) or "" for part in reversed(options.__mro__[:-1])]
        verb.__doc__ = f"{inspect.getdoc(verb)}\n\n" + "\n".join(help_texts)
        return verb

    return spell_out


def call_text(verb: str, X: str, y: object, options: Mapping[str, Any]) -> str:
    """The call as Python. Data appears only as the name of its argument."""

    def text(name: str, value: Any) -> str:
        is_short = (
            isinstance(value, list | tuple | dict)
            and len(value) <= 100
            and (name not in _PER_ROW or (name == "y" and are_names(value)))
        )
        if isinstance(value, Family) and value.name != "custom":
            return f"riata.{value!r}"
        value = value.item() if isinstance(value, np.generic) else value
        return repr(value) if is_short or isinstance(value, str | int | float) else name

    named = [f"{name}={text(name, value)}" for name, value in options.items() if value is not None]
    return f"riata.{verb}({', '.join([X, *([] if y is None else [text('y', y)]), *named])})"
