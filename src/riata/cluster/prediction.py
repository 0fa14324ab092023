"""Predictions for Dask data, which stay where its rows are."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from riata.cluster.pieces import in_pieces, is_dask, lined_up
from riata.cluster.shards import counting_from

Predict = TypeVar("Predict", bound=Callable[..., Any])


def by_blocks(predict: Predict) -> Predict:
    """Makes a result's `predict` give a lazy Dask array for Dask data."""

    @functools.wraps(predict)
    def anywhere(self: Any, X: Any, **options: Any) -> Any:
        if not is_dask(X):
            return predict(self, X, **options)
        import dask
        import dask.array

        given = in_pieces({"X": X, **{role: options.pop(role, None) for role in ("offset", "exposure")}}, keep=False)
        lengths, pairs = (pieces := given.pop("X")).lengths, lined_up(pieces, given)
        call, model, starts = (
            dask.delayed(_predict),
            dask.delayed(self, traverse=False),
            np.cumsum([0, *lengths]).tolist(),
        )
        used = [k for k, length in enumerate(lengths) if length] or [0]
        blocks = [call(model, pairs[k], starts[k], options) for k in used]
        like = call(model, pairs[used[0]], starts[used[0]], options)[
            :0
        ].compute()  # which also raises any error in the arguments now
        dtype = (
            object
            if like.dtype.kind != "f" and self.schema.layout and self.schema.layout.missing != "error"
            else like.dtype
        )
        arrays = (
            dask.array.from_delayed(block, (lengths[k], *like.shape[1:]), dtype)
            for k, block in zip(used, blocks, strict=True)
        )
        return dask.array.concatenate(list(arrays))

    return cast(Predict, anywhere)


def _predict(model: Any, pair: tuple[Any, dict[str, Any]], start: int, options: dict[str, Any]) -> Any:
    return counting_from(start, lambda: model.predict(pair[0], **pair[1], **options))
