"""What the Newton kernels ask of a penalty. Each name compiles to the elastic net's code, or to that for blocks."""

from typing import Any

from riata.kernels import active_set, block_descent, blocks, penalty
from riata.kernels.jit import either


def _always(terms: Any) -> bool:
    return True


def _is_convex(form: Any) -> Any:
    return form.is_convex


is_convex = either(_always, blocks.Blocks, _is_convex)
change = either(penalty.change, blocks.Blocks, blocks.change)
worst = either(penalty.worst, blocks.Blocks, blocks.worst)
minimise = either(active_set.minimise, block_descent.Sweeper, block_descent.minimise)
