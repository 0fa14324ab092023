"""Turns the `folds` option into training and held-out rows."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Array, Floats, Indices
from riata.errors import InputError
from riata.families import Loss


@dataclass(frozen=True)
class Fold:
    name: str
    test: Indices
    train: Indices | None = None  # None stands for all other rows

    def training_loss(self, loss: Loss) -> Loss:
        weights: Floats
        if self.train is None:
            weights = loss.weights.copy()
            weights[self.test] = 0
        else:
            weights = loss.weights * np.bincount(self.train, minlength=len(loss.weights))
        if not weights.any():
            raise InputError(f"fold {self.name} leaves no training rows of positive weight")
        return loss.reweighted(weights)


def make_folds(folds: Any, groups: object, loss: Loss, seed: int) -> list[Fold]:
    """The folds that hold out some weight. Refuses any whose training rows cannot be fitted."""
    n_rows = len(loss.y)
    group_of = None if groups is None else checks.labels(groups, "fold_groups", n_rows)[1]
    if isinstance(folds, numbers.Number):
        count = checks.whole_number(folds, "folds", 2)
        made = _by_label(np.arange(count), _deal(count, group_of, loss, np.random.default_rng(seed)))
    elif hasattr(folds, "split") and not isinstance(folds, str):
        made = _from_splitter(folds, groups, loss)
    elif is_pairs(folds):
        made = _from_pairs(folds, n_rows)
    else:
        made = _by_label(*checks.labels(folds, "folds", n_rows))
    made = [fold for fold in made if loss.weights[fold.test].any()]
    if not made:
        raise InputError("no fold holds out a row of positive weight")
    for fold in made:
        if group_of is not None:
            train = np.delete(group_of, fold.test) if fold.train is None else group_of[fold.train]
            if np.isin(group_of[fold.test], train).any():
                raise InputError(f"fold {fold.name} splits a group of fold_groups; give folds as a count instead")
        if not loss.family.is_least_squares:
            loss.family.check_estimable(fold.training_loss(loss), f" when fold {fold.name} is held out")
    return made


def _deal(count: int, group_of: Indices | None, loss: Loss, rng: np.random.Generator) -> Indices:
    """Shuffles the rows or groups, and deals each class out evenly."""
    sides, used = loss.family.open_sides(loss.y), loss.weights > 0
    keys: list[Array]
    if group_of is None:
        keys, noun = [sides], "rows"
    else:
        sizes = np.bincount(group_of, used)
        keys, noun, used = [-sizes, np.bincount(group_of, sides * used) / np.maximum(sizes, 1)], "groups", sizes > 0
    if count > (available := np.count_nonzero(used)):
        raise InputError(f"folds={count} needs at least {count} {noun} of positive weight, but there are {available}")
    order = rng.permutation(used.nonzero()[0])
    if any(key.any() for key in keys):
        order = order[np.lexsort([key[order] for key in keys])]
    labels = np.zeros(len(used), np.min_scalar_type(count))
    labels[order] = np.arange(len(order)) % count
    return labels if group_of is None else labels[group_of]


def _by_label(names: Any, labels: Indices) -> list[Fold]:
    order = np.argsort(labels.astype(np.min_scalar_type(len(names))), kind="stable")
    tests = np.split(order, np.bincount(labels, minlength=len(names)).cumsum()[:-1])
    return [Fold(repr(name), test) for name, test in zip(names.tolist(), tests, strict=True)]


def is_pairs(folds: object) -> bool:
    if isinstance(folds, list | tuple):
        return bool(folds) and isinstance(folds[0], list | tuple) and len(folds[0]) == 2
    return hasattr(folds, "__next__")


def _from_splitter(splitter: Any, groups: object, loss: Loss) -> list[Fold]:
    placeholder = np.zeros((len(loss.y), 1))  # splitters only count the rows of X
    try:
        pairs = list(splitter.split(placeholder, loss.y, *(() if groups is None else (groups,))))
    except (TypeError, ValueError) as problem:
        raise InputError(f"folds could not split the rows (groups come from fold_groups): {problem}") from problem
    return _from_pairs(pairs, len(loss.y))


def _from_pairs(pairs: Iterable[Any], n_rows: int) -> list[Fold]:
    made = []
    for number, pair in enumerate(pairs):
        try:
            train, test = (np.arange(n_rows)[np.asarray(rows)] for rows in pair)
        except (IndexError, TypeError, ValueError) as problem:
            raise InputError(f"fold {number} is not a pair of training and held-out row numbers: {problem}") from None
        uses = np.bincount(train, minlength=n_rows)
        if uses[test].any():
            raise InputError(f"fold {number} trains on row {test[uses[test].argmax()]}, which it also holds out")
        is_complement = (uses + np.bincount(test, minlength=n_rows) == 1).all()
        made.append(Fold(str(number), np.sort(test), None if is_complement else train))
    return made


def is_partition(folds: list[Fold], weights: Floats) -> bool:
    """Whether each row of positive weight is held out once, and trained on in all other folds."""
    uses = np.bincount(np.concatenate([fold.test for fold in folds]), minlength=len(weights))
    return len(folds) > 1 and all(fold.train is None for fold in folds) and bool((uses[weights > 0] == 1).all())
