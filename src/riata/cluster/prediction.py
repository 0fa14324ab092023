"""Predictions for Dask data, which stay where its rows are."""

from __future__ import annotations

from typing import Any

from riata.cluster.pieces import in_pieces, lined_up, runs_of
from riata.cluster.shards import counting_from


def predictions(fit: Any, X: Any, offset: object, exposure: object, **options: Any) -> Any:
    """A lazy Dask array of what `fit.predict` gives for each block of rows."""
    import dask
    import dask.array

    given = in_pieces({"X": X, "offset": offset, "exposure": exposure}, keep=False)
    lengths, pairs = (pieces := given.pop("X")).lengths, lined_up(pieces, given)
    call, model, runs = dask.delayed(_predict), dask.delayed(fit, traverse=False), runs_of(lengths)
    used = [k for k, length in enumerate(lengths) if length] or [0]
    blocks = [call(model, pairs[k], runs[k].start, options) for k in used]
    like = blocks[0][:0].compute()  # which also raises any error in the arguments now
    may_have_gaps = fit.schema.layout and fit.schema.layout.missing != "error"
    dtype = object if like.dtype.kind != "f" and may_have_gaps else like.dtype
    shapes = [(lengths[k], *like.shape[1:]) for k in used]
    return dask.array.concatenate([dask.array.from_delayed(*each, dtype) for each in zip(blocks, shapes, strict=True)])


def _predict(model: Any, pair: tuple[Any, dict[str, Any]], start: int, options: dict[str, Any]) -> Any:
    return counting_from(start, lambda: model.predict(pair[0], **pair[1], **options))
