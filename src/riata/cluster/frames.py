"""One encoding for all partitions of a Dask data frame."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from riata import checks, tables
from riata.cluster.pieces import runs_of
from riata.cluster.shards import Blocks, Shard, counting_from
from riata.errors import InputError, counting_rows
from riata.sharded import refuse
from riata.tables import Bound, Labels, Layout, Reading, Source
from riata.tables.binding import complete_frame
from riata.tables.expressions import Categories
from riata.workers import Workers

_SPREAD_ROWS = 20


def without_response(blocks: Blocks, name: str, reading: Reading) -> Reading:
    """In `fit(table, table.y)`, y must not predict itself."""
    import pandas

    def is_same(shard: Shard) -> bool:
        return bool(pandas.Series(np.asarray(shard.matrix[name])).equals(pandas.Series(shard.values["y"])))

    return replace(reading, drop=[*reading.drop, name]) if all(blocks.each(is_same)) else reading


def encoded(
    blocks: Blocks, given: Mapping[str, Any], reading: Reading, n_given: int
) -> tuple[Blocks, Bound, list[int]]:
    """Shards of the matrix, their layout and their lengths. The layout is learnt on a few rows that show each level."""
    import pandas

    if reading.missing == "impute":
        refuse('missing="impute"')
    reading = replace(reading, n_rows=n_given)
    found = blocks.each(lambda shard: counting_from(shard.start, partial(_witnesses, reading, shard)))
    if not (shown := [each for _, each in found if each]):
        raise InputError("every row has a missing value; drop= the emptiest columns")
    lengths, table = [count for count, _ in found], pandas.concat([each.matrix for each in shown], ignore_index=True)
    for name, column in shown[0].matrix.items():
        if column.dtype.name == "category" and table[name].dtype.name != "category":  # the partitions' lists differ
            table[name] = pandas.api.types.union_categoricals([each.matrix[name] for each in shown], ignore_order=True)
    values = {
        role: np.concatenate([each.values[role] for each in shown]) if isinstance(first, np.ndarray) else first
        for role, first in shown[0].values.items()
    }
    bound = tables.bind(Source(table), values, reading, Workers())
    if learnt := [factor.expression.text for factor in bound.layout.encoding.factors if factor.has_learnt_numbers]:
        refuse(f"learning the knots or the centre of {learnt[0]}")
    for response in bound.layout.responses:
        state: dict[str, Any] = {}
        response.evaluate(Source(table).read(response.variables, (), (), Workers()), state)
        if any(state.values()):
            refuse(f"learning the centre of {response.text}")
    runs, layout = runs_of(lengths), bound.layout
    blocks = blocks.then(lambda shard, run: counting_from(shard.start, partial(_encode, layout, shard, run)), runs)
    own_sizes = filter(None, blocks.each(lambda shard: shard.values["sizes"]))
    sizes = [np.sum(each, axis=0) for each in zip(*own_sizes, strict=True)]
    factors = tuple(
        replace(factor, shares=size / (size.sum() or 1)) if factor.levels else factor
        for factor, size in zip(layout.encoding.factors, sizes, strict=True)
    )
    layout = replace(layout, encoding=replace(layout.encoding, factors=factors))
    blocks = blocks.then(lambda shard: shard._replace(values={role: shard.values.get(role) for role in given}))
    return blocks, replace(bound, layout=layout, kept=None, n_given=n_given), lengths


def _witnesses(reading: Reading, shard: Shard) -> tuple[int, Shard | None]:
    """How many rows are complete; and a few of them, with the heaviest of each level."""
    if not len(shard.matrix):
        return 0, None
    formula, _, (frame, per_row, kept) = complete_frame(
        Source(shard.matrix), shard.values, reading, Workers(), trusts_numbers=False
    )
    if not frame.n_rows:
        return 0, None
    with counting_rows(kept):
        given = per_row["weights"]
        weights = np.ones(frame.n_rows) if given is None else checks.non_negative(given, "weights")
        order = np.argsort(-weights, kind="stable")
        chosen = [np.linspace(0, frame.n_rows - 1, _SPREAD_ROWS).astype(int)]
        for factor in formula.factors:
            value = factor.evaluate(frame, {})
            value = value.labels if isinstance(value, Categories) else value
            if isinstance(value, Labels) or (isinstance(value, np.ndarray) and value.dtype.kind in "UO"):
                chosen.append(order[np.unique(Labels.of(value).codes[order], return_index=True)[1]])
    rows = np.unique(np.concatenate(chosen))
    rows = rows if kept is None else kept[rows]
    values = {role: value[rows] if isinstance(value, np.ndarray) else value for role, value in shard.values.items()}
    return frame.n_rows, Shard(0, shard.matrix.iloc[rows], values)


def _encode(layout: Layout, shard: Shard, run: slice) -> Shard:
    if run.start == run.stop:
        return Shard(run.start, np.empty((0, layout.encoding.width)), {"sizes": None})
    frame, per_row, kept = layout.read(Source(shard.matrix), shard.values)
    with counting_rows(kept):
        sizes = [
            np.bincount(factor.values(frame), per_row["weights"], factor.width) if factor.levels else np.zeros(0)
            for factor in layout.encoding.factors
        ]
        return Shard(run.start, layout.encoding.matrix(frame), per_row | {"sizes": sizes})
