"""A family whose loss the user writes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Floats
from riata.errors import InputError
from riata.families.base import Family, Loss, Response, best_shift

_FARTHEST = 40.0  # stands in for the infinite η of a y at the edge of the link's range
_ROWS_CHECKED = 200


@dataclass(frozen=True)
class CustomFamily(Family):
    """Your own loss. `function(y, eta)` returns each row's loss, with its first and second derivatives in eta.

    It must be convex, least where the mean is y, and work on arrays that broadcast. A model file keeps only the `label`
    and the link, which are all that prediction needs.
    """

    label: str
    function: Callable[[Floats, Floats], tuple[Any, Any, Any]] | None = field(default=None, repr=False)
    link: str = field(default="identity", kw_only=True)

    name = "custom"
    links = ("identity", "log", "logit", "probit", "cloglog")
    has_likelihood = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.label, str) or not (self.function is None or callable(self.function)):
            raise InputError('a CustomFamily takes a label and a function, as in CustomFamily("expectile", loss)')

    @property
    def is_portable(self) -> bool:
        return False

    @property
    def title(self) -> str:
        return self.label[:1].upper() + self.label[1:]

    @property
    def mean_range(self) -> tuple[float, float]:
        return -math.inf if self.link == "identity" else 0.0, math.inf if self.link in ("identity", "log") else 1.0

    def encode(self, y: object) -> Response:
        values, (low, high) = checks.vector(y, "y"), self.mean_range
        if len(outside := np.flatnonzero((values < low) | (values > high))):
            raise InputError(
                f"y is {values[outside[0]]:g} in row {outside[0]}, which the {self.link} link cannot reach"
            )
        if low < values.mean() < high:
            self._require_sound(np.quantile(values, np.linspace(0, 1, _ROWS_CHECKED), method="nearest"))
        return Response(values)

    def _linked(self, y: Floats) -> Floats:
        return np.nan_to_num(self.link_function.of(y), posinf=_FARTHEST, neginf=-_FARTHEST)

    def constants(self, y: Floats) -> Floats:
        return self._called(y, self._linked(y))[0]

    def row_losses(self, y: Floats, constants: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
        values, slopes, curvatures = self._called(y, eta)
        # Where the loss is straight, a share of the curvature of the parabola to its minimum keeps steps finite.
        parabolas = slopes * slopes / (2 * np.abs(values - constants) + 1e-9 * np.abs(constants) + 1e-300)
        return values - constants, slopes, np.where(curvatures > 0, curvatures, 0.1 * parabolas)

    def check_estimable(self, loss: Loss, where: str = "") -> None:
        super().check_estimable(loss, where)
        if not loss.y[loss.weights > 0].min() < self.mean_range[1]:
            raise InputError(f"y is 1 in every row{where}, which no fit under the {self.link} link can reach")

    def null_intercept(self, loss: Loss) -> float:
        level = float(self.link_function.of(loss.weights @ loss.y))
        offsets = np.zeros(1) if loss.offset is None else loss.offset[loss.weights > 0]
        return best_shift(loss, offsets, level, float(np.ptp(self._linked(loss.y))) / 100)

    def _called(self, y: Floats, eta: Floats) -> list[Floats]:
        if self.function is None:
            raise InputError("that needs the family's function, which a model file does not keep")
        found = self.function(y.copy(), eta.copy())
        try:
            parts = found if isinstance(found, tuple | list) else ()
            values, slopes, curvatures = (np.broadcast_to(np.asarray(part, float), eta.shape) for part in parts)
        except (TypeError, ValueError):
            raise InputError("the family's function must return three arrays with the shape of eta") from None
        return [values, slopes, curvatures]

    def _require_sound(self, y: Floats) -> None:
        """Holds the derivatives against finite differences. A few rows may lie on a kink."""
        spread = float(y.std() or 1.0) if self.link == "identity" else 0.5
        centre = float(
            self._linked(y.mean()[None]).clip(-5, 5)[0] if self.mean_range[1] == 1 else self._linked(y.mean())
        )
        eta = centre + spread * (np.sin(np.arange(1.0, len(y) + 1)) + 1e-4 * np.array([[-1], [0], [1]]))
        values, slopes, curvatures = found = self._called(y, eta)
        if not np.isfinite(found).all() or curvatures.min() < 0:
            raise InputError("the family's function must be finite and convex, but its second derivative is not >= 0")
        for name, whole, stated in ("first", values, slopes[1]), ("second", slopes, curvatures[1]):
            errors = np.abs((whole[2] - whole[0]) / (eta[2] - eta[0]) - stated)
            if np.mean(errors > 1e-3 * (np.abs(stated) + np.abs(stated).mean())) > 0.05:
                raise InputError(f"the {name} derivative that the family's function returns does not match its loss")
        if (values[1] < self.constants(y) - 1e-9 * np.abs(values).max()).any():
            raise InputError(f"the family's loss must be least where the mean is y; is the link {self.link!r} right?")
