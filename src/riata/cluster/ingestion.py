"""From Dask collections to shards: rows are lined up with their values, and encoded alike on every worker."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from riata import checks, families, mapped
from riata.arrays import Array, ColumnList
from riata.cluster import frames
from riata.cluster.designs import RowBlocks, Tiles
from riata.cluster.pieces import Pieces, in_pieces, is_frame, lined_up, runs_of
from riata.cluster.shards import Blocks, Cluster, Shard, counting_from
from riata.errors import InputError
from riata.families import Binomial, Family, Huber, Loss, Multinomial
from riata.families.stacked import MOST_OUTPUTS
from riata.options import Options
from riata.outcomes import ROLES, Outcomes, as_counts, needs_trials, shares_of
from riata.sharded import refuse
from riata.tables import Bound, Reading

_LABELS = ("folds", "fold_groups")
_MOST_WIDE_ROWS = 100_000


class Ingested(NamedTuple):
    matrix: Any
    per_row: dict[str, Any]
    bound: Bound | None


def ingested(X: Any, given: Mapping[str, Any], options: Options, reading: Reading) -> Ingested:
    if options.device == "cuda":
        raise InputError('a Dask cluster computes on its own workers, so it takes no device="cuda"')
    if not is_frame(X) and (reading.formula or reading.drop or reading.categorical or reading.missing != "error"):
        raise InputError("formula, missing, drop and categorical need a Dask data frame, not an array")
    if is_frame(X) and options.feature_names is not None:
        raise InputError("a table has its own names, so it takes no feature_names")
    pieces = (split := in_pieces({"X": X, **given}, keep=True)).pop("X")
    if not (n_rows := sum(lengths := pieces.lengths)):
        raise InputError("X has no rows")
    if not is_frame(X) and _is_wide(shape := (n_rows, sum(pieces.widths))):
        places = list(itertools.product(runs_of(lengths), runs_of(pieces.widths)))
        per_row = {role: value.gathered(role) if isinstance(value, Pieces) else value for role, value in split.items()}
        return Ingested(_tiles(shape, X.dtype, pieces.delayed, places), per_row, None)
    starts, bound = [run.start for run in runs_of(lengths)], None
    blocks = Blocks(lined_up(pieces, split)).then(lambda pair, start: Shard(start, *pair), starts)
    if is_frame(X):
        if isinstance(name := getattr(given["y"], "name", None), str) and name in X.columns:
            reading = frames.without_response(blocks, name, reading)
        blocks, bound, lengths = frames.encoded(blocks, given, reading, sum(lengths))
    shape = sum(lengths), bound.layout.encoding.width if bound else sum(pieces.widths)
    if _is_wide(shape):
        return Ingested(*_wide_table(blocks, shape, lengths), bound)
    return Ingested(*_tall(blocks, shape, families.resolve(options.family, options.link)), bound)


def _is_wide(shape: tuple[int, int]) -> bool:
    return shape[0] <= min(shape[1], _MOST_WIDE_ROWS)


def _tiles(shape: tuple[int, int], dtype: Any, delayed: Any, places: list[tuple[slice, slice]]) -> Tiles:
    used = [k for k, place in enumerate(places) if all(side.stop > side.start for side in place)]
    dtype = mapped.holding([dtype if dtype.kind in "biuf" else np.float64])
    blocks = Blocks([delayed[k] for k in used]).then(lambda tile: _real(tile).astype(dtype, copy=False))
    return Tiles(shape, dtype, blocks, [places[k] for k in used])


def _real(block: Any) -> Any:
    if isinstance(block, ColumnList):
        return np.array(block.arrays).T
    return block.tocsr() if sparse.issparse(block) else checks.real(checks.array(block, "X"), "X")


def _wide_table(blocks: Blocks, shape: tuple[int, int], lengths: list[int]) -> tuple[Tiles, dict[str, Any]]:
    found = [values for values, length in zip(blocks.each(lambda shard: shard.values), lengths, strict=True) if length]
    per_row = {
        role: None if first is None else np.concatenate([each[role] for each in found])
        for role, first in found[0].items()
    }
    dense = blocks.then(lambda shard: shard.matrix.toarray() if sparse.issparse(shard.matrix) else shard.matrix)
    places = [(rows, slice(0, shape[1])) for rows in runs_of(lengths)]
    return _tiles(shape, np.dtype(float), dense.delayed, places), per_row


def _tall(blocks: Blocks, shape: tuple[int, int], family: Family) -> tuple[RowBlocks, dict[str, Any]]:
    if family.joins_rows:
        refuse("a Cox model, whose risk sets join rows from all workers,")
    if isinstance(family, Huber) or family.learnt_settings:
        refuse("the huber family's median" if isinstance(family, Huber) else "estimating a shape (give one instead)")
    found = [each for each in blocks.each(partial(_witnesses, family)) if each is not None]
    witnesses, roles = np.concatenate([each[0] for each in found]), found[0][1]
    if others := [role for role in roles if role not in ("y", *ROLES, *_LABELS)]:
        refuse(f"{others[0]}=")
    if "weights" in roles and needs_trials(family, witnesses):
        counted = blocks.then(lambda shard: counting_from(shard.start, partial(_counted, shard)))
        if all(counted.each(lambda shard: shard is not None)):
            return _tall(counted, shape, family)
    model = Outcomes.check(len(witnesses), family, {"y": witnesses})
    if model.loss.y.ndim > 1:
        refuse("fitting several responses together")
    encode = partial(_encoded, family, witnesses)
    blocks = blocks.then(lambda shard: counting_from(shard.start, partial(encode, shard)))
    empty = {role: witnesses[:0] if role == "y" else np.empty(0) for role in roles}
    cluster = Cluster(blocks, encode(Shard(0, np.empty((0, shape[1])), empty)))
    y, constants, offset, own, trials = map(cluster.values, ("y", "constants", "offset", "weights", "trials"))
    shares, total = shares_of(np.ones_like(y) if own is None else own, trials)
    loss = Loss(model.loss.family, y, constants, shares, offset)
    loss.family.check_estimable(loss)
    per_row = {"y": Outcomes(loss, model.classes, own, trials, total)} | {
        role: cluster.values(role) for role in _LABELS if role in roles
    }
    return RowBlocks(shape, cluster), dict.fromkeys([*ROLES, "fold_groups", "time", "clusters"]) | per_row


def _witnesses(family: Family, shard: Shard) -> tuple[Array, list[str]] | None:
    """A few values of y, from which the family learns what it would from all; and which other values there are."""
    if not shard.matrix.shape[0]:
        return None
    y, roles = checks.array(shard.values["y"], "y"), [role for role, value in shard.values.items() if value is not None]
    if isinstance(family, Binomial | Multinomial) and y.shape[1:] in ((), (1,)):
        distinct = counting_from(shard.start, lambda: checks.labels(y, "y")[0])
        return distinct[: MOST_OUTPUTS + 1].reshape(-1, *y.shape[1:]), roles
    values = counting_from(shard.start, lambda: checks.real(y, "y")).reshape(len(y), -1)
    counting_from(shard.start, lambda: [checks.vector(column, "y") for column in values.T])
    return y[values.argmax(axis=0)], roles


def _counted(shard: Shard) -> Shard | None:
    """With successes and failures in place of proportions and their trials, if they are those."""
    if not (count := shard.matrix.shape[0]):
        return shard._replace(values={})
    counts = as_counts(checks.array(shard.values["y"], "y"), shard.values["weights"], count)
    return None if counts is None else shard._replace(values=shard.values | {"y": counts, "weights": None})


def _encoded(family: Family, witnesses: Array, shard: Shard) -> Shard:
    """The shard is checked with the witnesses after its own rows, so that it sees every class."""
    count, given = shard.matrix.shape[0], {}
    for role in ROLES:
        if (values := shard.values.get(role)) is not None:
            given[role] = np.append(checks.one_dimensional(values, role), np.ones(len(witnesses)))
    y = np.concatenate([shard.values["y"], witnesses]) if count else witnesses
    found = Outcomes.check(len(y), family, given | {"y": y})
    values = {"y": found.loss.y, "constants": found.loss.constants, "offset": found.loss.offset}
    values |= {"weights": found.weights, "trials": found.trials}
    values = {name: None if each is None else each[:count] for name, each in values.items()}
    labels = {
        role: checks.one_dimensional(shard.values[role], role) for role in _LABELS if shard.values.get(role) is not None
    }
    for role, each in labels.items():
        checks.labels(each, role)
    return Shard(shard.start, _real(shard.matrix), values | labels)
