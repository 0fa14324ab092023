"""Random parts of the observations, as how often each row is used."""

from __future__ import annotations

import numpy as np

from riata.arrays import Floats
from riata.families import Loss
from riata.selection.folds import shuffled


def halves(loss: Loss, repeats: Floats | None, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Two that share no observation, with each class dealt out evenly. A row's `repeats` fall on either side."""
    if repeats is not None and repeats.max() > 1:
        first = rng.binomial(counts := repeats.clip(0, 1e15).astype(np.int64), 0.5) / np.maximum(counts, 1)
    else:
        first = np.zeros(len(loss.y))
        first[shuffled(None, loss, rng)[rng.integers(2) :: 2]] = 1
    return first, 1 - first


def bootstrap(loss: Loss, repeats: Floats | None, rng: np.random.Generator) -> Floats:
    counts = (loss.weights > 0) * (1 if repeats is None else repeats)
    return rng.multinomial(round(counts.sum()), counts / counts.sum()) / np.where(counts > 0, counts, 1)
