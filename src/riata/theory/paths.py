"""The paths of several mixes, side by side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riata import checks, plots
from riata.errors import InputError
from riata.results.text import printable
from riata.theory.data import one_or_more
from riata.verbs import fit_path

_MOST_MIXES = 8
_MOST_LINES = 1000


def plot_paths(
    X: object,
    y: ArrayLike | None = None,
    *,
    l1_ratio: float | Sequence[float] = (1, 0.5, 0),
    labelled: int = 10,
    axes: Any = None,
    **options: Any,
) -> Any:
    """Draws the path of each mix on one scale, with a column in the same colour throughout. Returns an array of axes.

    Parameters
    ----------
    X, y, **options
        As in `riata.fit_path`.
    l1_ratio : sequence of float
        The mixes.
    labelled : int
        How many columns to name: those with the largest effects over all paths.
    axes : sequence of matplotlib axes, optional
        One for each mix.
    """
    mixes, count = one_or_more(l1_ratio, "l1_ratio", 1), checks.whole_number(labelled, "labelled", 0)
    if axes is None and len(mixes) > _MOST_MIXES:
        raise InputError(f"only {_MOST_MIXES} mixes fit side by side; for {len(mixes):,}, pass your own axes")
    if axes is not None and np.size(axes) != len(mixes):
        raise InputError(f"axes must have one for each mix ({len(mixes)}), not {np.size(axes)}")
    paths = [fit_path(X, y, l1_ratio=mix, **options) for mix in mixes]
    scales = paths[0].schema.coefficient_scales
    sizes = np.sum([abs(path.coefs).sum(axis=0) for path in paths], axis=0) * scales
    drawn = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MOST_LINES)]
    panels = [
        (path.schema.recipe.form.name(path.l1_ratio), path.lambdas, (path.coefs[:, drawn].toarray() * scales[drawn]).T)
        for path in paths
    ]
    return plots.theory.paths(panels, list(map(printable, paths[0].schema.coefficient_names(drawn[:count]))), axes)
