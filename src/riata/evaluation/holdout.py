"""Trains on some rows, chooses on others, and scores once on the rest."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from riata import checks, plots
from riata.arrays import Array, Floats, Indices, spans
from riata.errors import InputError, listing
from riata.evaluation.held_out import linear_predictors
from riata.families import Loss
from riata.inputs import Inputs
from riata.lazy import lazy
from riata.progress import Progress
from riata.results import Curve, Model, Path, Summary, Table
from riata.results.base import Searched
from riata.results.schema import padded
from riata.results.table import number
from riata.results.text import checked_rows, spread
from riata.selection import Fold, Measure, Search, on_folds, shuffled, suited_measures

PARTS = ("train", "validation", "test")


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Searched):
    """The result of `validate`: a path, the model that the validation rows chose, and its scores on the test rows."""

    path: Path
    """Fitted on the training rows alone, at the chosen mix and blend."""
    curve: Curve
    """The scores on the validation rows."""
    training: Floats
    """The same measure on the training rows."""
    scores: Mapping[str, float]
    """The test scores of `model`, by name."""
    split: Array
    """The part of each row."""

    @lazy
    def model(self) -> Model:
        """The best on the validation rows. A tie goes to the larger λ."""
        return self.path[self.curve.index_min]

    @property
    def best(self) -> Model:
        """`model`, under the name that other searches give it."""
        return self.model

    def zero_columns(self, position: int) -> tuple[str, ...]:
        """The columns that `path[position]` leaves out."""
        return tuple(self.path.feature_names[j] for j in _unused(self.path[position]).tolist())

    def table(self, rows: int | None = None) -> Table:
        """A row for each λ, or for the chosen one and about `rows` others."""
        path, shown = self.path, np.union1d(spread(len(self.path), rows), self.curve.index_min)
        sizes, names, most = abs(path.coefs[shown]), path.feature_names, 30 if rows is None else 4
        zeros = [_unused(path[i]) for i in shown.tolist()]
        columns = {
            "lambda": path.lambdas[shown],
            "training": self.training[shown],
            "validation": self.curve.mean[shown],
            "sum_abs": sizes.sum(axis=1),
            "sum_abs_per_std": sizes @ path.schema.coefficient_scales,
            "zero": np.array(
                [
                    ", ".join(names[j] for j in z[:most].tolist()) + f" and {len(z) - most:,} more" * (len(z) > most)
                    for z in zeros
                ]
            ),
        }
        note = f"The scores are the {self.curve.measure}. Model {self.curve.index_min} was chosen."
        return Table("model", tuple(map(str, shown)), columns, note)

    def plot(self, axes: Any = None) -> Any:
        """Draws the training and validation scores, on matplotlib `axes` or new ones; returns them."""
        curves = {"training rows": self.training, "validation rows": self.curve.mean}
        return plots.scores(self.path.lambdas, curves, self.model.lam, self.curve.measure, axes)

    def summary(self, rows: int | None = None) -> Summary:
        """The scores along the grid and on the test rows, then the coefficients. Each shows at most about `rows`."""
        schema, model, rows = self.schema, self.model, checked_rows(rows)
        sizes = "{:,} for training, {:,} for validation and {:,} for the test".format(
            *((self.split == part).sum() for part in PARTS)
        )
        scores = ", ".join(f"{name} {number(value, 4)}" for name, value in self.scores.items())
        parts = [
            "\n".join([schema.title(model.l1_ratio), f"Rows: {sizes}.", *schema.notes]),
            repr(self.table(rows and rows // 2)),
            f"On the test rows: {scores}.",
            f"The chosen model, at lambda {model.lam:.4g}:\n{model.coefficient_table(rows)}",
        ]
        return Summary("\n\n".join(parts))


def _unused(model: Model) -> Indices:
    return np.delete(np.arange(len(model.coef)), model.used)


def are_shares(split: object) -> bool:
    return isinstance(split, list | tuple) and len(split) <= 3 and not any(isinstance(item, str) for item in split)


def validate(inputs: Inputs, split: object, groups: object, search: Search, progress: Progress) -> Validation:
    loss = inputs.scored.loss
    codes = _parts(split, groups, loss, inputs.options.seed)
    train, validation, test = (np.flatnonzero(codes == part) for part in range(3))
    measure = Measure.of(search.measure, inputs.scored)
    for name, rows in zip(PARTS, (train, validation, test), strict=True):
        if not loss.weights[rows].any():
            raise InputError(f"the split leaves no {name} rows of positive weight")
        measure.require_defined(rows, f"the {name} part")
    loss.family.check_estimable(loss.reweighted(loss.weights * (codes == 0)), " in the training rows")
    final = inputs.trained_on(codes == 0)
    cv = on_folds(inputs, [Fold("'validation'", validation, train)], search, progress, "", final)
    fitted = final.outcomes.loss.weights.nonzero()[0]
    training = [
        measure.scores(fitted, linear_predictors(final, cv.path, fitted, span))
        for span in spans(len(cv.path), (1 << 23) // (len(fitted) * loss.family.n_outputs))
    ]
    bound, labels = inputs.prepared.bound, np.array(PARTS)[codes]
    labels = padded(labels, bound.kept, bound.n_given) if bound else labels
    return Validation(
        cv.path,
        cv.curve,
        np.concatenate(training),
        _test_scores(final, cv.best, Fold("test", test, train), measure),
        labels,
    )


def _parts(split: object, groups: object, loss: Loss, seed: int) -> Indices:
    """Each row's place in `PARTS`."""
    group_of = None if groups is None else checks.labels(groups, "fold_groups", len(loss.y))[1]
    if not are_shares(split):
        labels, codes = checks.labels(split, "split", len(loss.y))
        if unknown := [label for label in labels.tolist() if label not in PARTS]:
            raise InputError(f"split must be three shares, or one of {listing(PARTS)} for each row, not {unknown[0]!r}")
        codes = np.array([PARTS.index(label) for label in labels.tolist()])[codes]
        if group_of is not None and len(np.unique(3 * group_of + codes)) > group_of.max() + 1:
            raise InputError("split divides a group of fold_groups; give three shares instead")
        return codes
    shares = checks.non_negative(split, "split")
    if len(shares) != 3 or abs(shares.sum() - 1) > 1e-9:
        raise InputError(f"split must be the shares of {listing(PARTS)}, which add up to 1, not {split!r}")
    order = shuffled(group_of, loss, np.random.default_rng(seed))
    sizes = np.diff(np.rint(np.append(0, shares.cumsum()) * len(order))).astype(int)
    # Each part is spread evenly along the order, and so over the classes.
    places = np.concatenate([(np.arange(size) + 0.5) / size for size in sizes])
    codes = np.zeros(len(loss.y), np.intp)
    codes[order] = np.repeat(np.arange(3), sizes)[np.argsort(places, kind="stable")]
    return codes if group_of is None else codes[group_of]


def _test_scores(inputs: Inputs, model: Model, test: Fold, chosen: Measure) -> dict[str, float]:
    outcomes, family = chosen.outcomes, chosen.outcomes.loss.family
    measures = {kind: Measure.of(kind, outcomes) for kind in suited_measures(outcomes)[family.is_quadratic :]}
    measures |= {chosen.name: chosen} if callable(chosen.kind) else {}
    predict = partial(linear_predictors, inputs, model)
    etas, scores = predict(test.test), dict[str, float]()
    for name, measure in measures.items():
        (score,) = measure.on_fold(test, predict)[0] if measure.needs_training_rows else measure.scores(test.test, etas)
        scores[name] = float(score)
    if "mse" not in scores:
        return scores
    y, weights = np.atleast_2d(family.targets(outcomes.loss.y[test.test])), outcomes.loss.weights[test.test]
    mean = np.average(y, axis=1, weights=weights, keepdims=True)
    spreads = mean * (1 - mean) if outcomes.trials is not None else np.average((y - mean) ** 2, 1, weights)
    varies = np.ptp(y, axis=1).any() or outcomes.trials is not None
    return {"r2": float(1 - scores["mse"] / spreads.sum()) if varies else np.nan, **scores}
