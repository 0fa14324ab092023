"""Turns the `folds` option into training and held-out rows."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riata import checks
from riata.arrays import Array, Flags, Floats, Indices
from riata.errors import InputError
from riata.families import Loss
from riata.results.text import counted
from riata.sharded import Sharded, by_row, refuse, row_numbers

_MOST_LABELS = 1000


@dataclass(frozen=True)
class Fold:
    name: str
    test: Indices
    train: Indices | None = None  # None stands for all other rows
    repeat: int = 0

    def uses(self, weights: Floats) -> Array:
        """How often the fold trains on each row."""
        uses: Array
        if isinstance(self.test, Sharded):
            uses = 1.0 - self.test
        elif self.train is None:
            uses = np.ones(len(weights), np.uint8)
            uses[self.test] = 0
        else:
            uses = np.bincount(self.train, minlength=len(weights))
        if not weights @ uses:
            raise InputError(f"fold {self.name} leaves no training rows of positive weight")
        return uses

    def training_loss(self, loss: Loss) -> Loss:
        return loss.reweighted(loss.weights * self.uses(loss.weights))


class Plan(NamedTuple):
    """The options that say how rows are held out, with values in place of any column's name."""

    folds: Any
    groups: object = None
    repeats: object = 1
    time: object = None
    seed: int = 0
    is_inner: bool = False
    """Whether a count may shrink to the groups or times that an outer fold leaves."""

    @property
    def leaves_one_out(self) -> bool:
        return isinstance(self.folds, str) and self.folds == "loo"

    def describe(self, count: int) -> str:
        """For that many folds in all."""
        if self.time is not None:
            return f"cross-validated on {count:,} time-ordered folds"
        repeats = int(self.repeats)  # type: ignore[call-overload]
        return f"cross-validated on {counted(count // repeats, 'fold')}" + f", repeated {repeats} times" * (repeats > 1)


def make_folds(plan: Plan, loss: Loss) -> list[Fold]:
    """The folds that hold out some weight. Refuses any whose training rows cannot be fitted."""
    folds, groups, n_rows, used = plan.folds, plan.groups, len(loss.y), loss.weights > 0
    repeats = checks.whole_number(plan.repeats, "repeats", 1, 1000)
    if plan.leaves_one_out:
        raise InputError('folds="loo" is for fit_cv; here, give a number of folds')
    if not isinstance(folds, numbers.Number) and (repeats > 1 or plan.time is not None):
        raise InputError("repeats and time make their own folds, so folds must be a count")
    if repeats > 1 and plan.time is not None:
        raise InputError("time-ordered folds are not shuffled, so they cannot be repeated")
    group_of = (
        None if groups is None or isinstance(groups, Sharded) else checks.labels(groups, "fold_groups", n_rows)[1]
    )
    if isinstance(loss.y, Sharded):
        made = _on_cluster(plan, repeats, row_numbers(loss.y))
    elif plan.time is not None:
        count, times = checks.whole_number(folds, "folds", 1), _times(plan.time, n_rows)
        count = min(count, max(len(np.unique(times[used])) - 1, 1)) if plan.is_inner else count
        made = _in_time_order(count, times, used)
    elif isinstance(folds, numbers.Number):
        count, rng = checks.whole_number(folds, "folds", 2), np.random.default_rng(plan.seed)
        if plan.is_inner:
            count = min(count, max(int(used.sum()) if group_of is None else len(np.unique(group_of[used])), 2))
        made = [
            replace(fold, repeat=repeat)
            for repeat in range(repeats)
            for fold in _by_label(repeat * count + np.arange(count), _deal(count, group_of, loss, rng))
        ]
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


def _on_cluster(plan: Plan, repeats: int, rows: Any) -> list[Fold]:
    """Each fold's rows are a mask. A row's fold follows from its own number or group, so no worker needs another's."""
    if isinstance(labels := plan.folds, Sharded):
        if plan.groups is not None:
            refuse("checking fold labels against fold_groups")
        if len(names := _distinct(labels)) > _MOST_LABELS:
            raise InputError(f"folds has over {_MOST_LABELS:,} labels; to keep groups together, use fold_groups")
        return [Fold(repr(name), labels == name) for name in names.tolist()]
    if not isinstance(plan.folds, numbers.Number):
        refuse("a splitter")
    count, made = checks.whole_number(plan.folds, "folds", 2, _MOST_LABELS), []
    # A hash would deal a few groups unevenly.
    groups = None if plan.groups is None else _distinct(plan.groups)
    few: Any = groups if groups is not None and len(groups) <= _MOST_LABELS else None
    if few is not None and len(few) < count:
        raise InputError(f"folds={count} needs at least {count} groups, but there are {len(few)}")
    for repeat, salt in enumerate(np.random.default_rng(plan.seed).integers(1 << 62, size=repeats, dtype=np.uint64)):
        if plan.groups is None:
            labels = (by_row(partial(_hashed, salt), rows // count) + rows) % count
        elif few is None:
            labels = by_row(partial(_hashed, salt), plan.groups) % count
        else:
            dealt = np.random.default_rng(salt).permutation(len(few)) % count
            labels = by_row(lambda groups, dealt=dealt: dealt[np.searchsorted(few, groups)], plan.groups)
        made += [Fold(str(repeat * count + k), labels == k, None, repeat) for k in range(count)]
    return made


def _distinct(labels: Any) -> Array:
    """The first of them, up to one more than the limit."""

    def first(*values: Array) -> Array:
        return np.unique(np.concatenate(values))[: _MOST_LABELS + 1]

    return labels.shards.reduce(by_row(first, labels).rule, first)


def _hashed(salt: np.uint64, keys: Array) -> Indices:
    from pandas.util import hash_array

    own = hash_array(keys.astype(float if keys.dtype.kind in "biuf" else object))
    return (hash_array(own + salt) >> np.uint64(8)).astype(np.int64)


def _deal(count: int, group_of: Indices | None, loss: Loss, rng: np.random.Generator) -> Indices:
    """Deals each class out evenly."""
    if count > len(order := shuffled(group_of, loss, rng)):
        noun = "rows" if group_of is None else "groups"
        raise InputError(f"folds={count} needs at least {count} {noun} of positive weight, but there are {len(order)}")
    labels = np.zeros(len(loss.y), np.min_scalar_type(count))
    labels[order] = np.arange(len(order)) % count
    return labels if group_of is None else labels[group_of]


def shuffled(group_of: Indices | None, loss: Loss, rng: np.random.Generator) -> Indices:
    """The rows, or else the groups, that have some weight: in a random order, but with like ones together."""
    sides, used = loss.family.open_sides(loss.y), loss.weights > 0
    keys: list[Array] = [sides]
    if group_of is not None:
        sizes = np.bincount(group_of, used)
        keys, used = [-sizes, np.bincount(group_of, sides * used) / np.maximum(sizes, 1)], sizes > 0
    order = rng.permutation(used.nonzero()[0])
    return order[np.lexsort([key[order] for key in keys])] if any(key.any() for key in keys) else order


def _times(given: object, n_rows: int) -> Indices:
    """Each row's rank in time. Text is not sorted as it stands, since "10/1/2020" would come before "9/1/2020"."""
    labels, codes = checks.labels(given, "time", n_rows)
    if labels.dtype.kind in "OUST":
        import pandas

        texts = pandas.Series(labels).astype(str)
        moments = pandas.to_numeric(texts, errors="coerce")
        if moments.isna().any():
            moments = pandas.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
        if moments.isna().any():
            raise InputError(f"time must hold numbers, or dates like 2024-12-31, not {texts[moments.isna()].iloc[0]!r}")
        return np.asarray(moments.rank(method="dense"), np.intp)[codes]
    if labels.dtype.kind in "mM" and np.isnat(labels[-1]):
        raise InputError(f"time has a missing value in row {np.isnat(labels[codes]).argmax()}")
    return codes


def _in_time_order(count: int, times: Indices, used: Flags) -> list[Fold]:
    """Cuts the rows into `count` + 1 periods of about equal size, keeping those of one time together."""
    distinct, sizes = np.unique(times[used], return_counts=True)
    if len(distinct) <= count:
        raise InputError(f"folds={count} needs at least {count + 1} different times, but there are {len(distinct)}")
    steps = np.arange(1, count + 1)
    cuts = np.searchsorted(sizes.cumsum() - sizes / 2, steps * sizes.sum() / (count + 1))
    cuts = steps + np.maximum.accumulate(cuts - steps).clip(0, len(distinct) - 1 - count)  # so no period is empty
    periods = np.searchsorted(distinct[cuts], times, side="right")
    return [Fold(str(k), np.flatnonzero(periods == k + 1), np.flatnonzero(periods <= k)) for k in range(count)]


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
    """Whether, in each repeat, a row of positive weight is held out once, and trained on in all other folds."""
    if isinstance(weights, Sharded):
        return len(folds) > 1
    uses = np.bincount(np.concatenate([fold.test for fold in folds]), minlength=len(weights))
    is_even = bool((uses[weights > 0] == 1 + folds[-1].repeat).all())
    return len(folds) > 1 and all(fold.train is None for fold in folds) and is_even
