"""What all pictures share."""

from __future__ import annotations

from functools import cache
from typing import Any

POINT, ACCENT, GUIDE, INK, FAINT = "#4878a8", "#c4442a", "#777777", "#333333", "#c8c8c8"
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b8860b", "#3a9fd6", "#333333", "#8c564b", "#7b4fb3", "#6b8e23")
_LONGEST_NAME = 34
_WIDE_FONTS = (
    "Noto Sans CJK JP",
    "Hiragino Sans",
    "Apple SD Gothic Neo",
    "Yu Gothic",
    "Malgun Gothic",
    "Microsoft YaHei",
)


def new_figure(size: tuple[float, float], *grid: int, sharey: bool = False) -> Any:
    """Its axes, or an array of them for a `grid`."""
    from matplotlib import pyplot  # slow to import

    return pyplot.subplots(*grid, figsize=size, layout="constrained", sharey=sharey)[1]


def new_axes(axes: Any, height: float = 4.8) -> Any:
    axes = new_figure((8, height)) if axes is None else axes
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def shortened(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def as_text(*names: str) -> dict[str, Any]:
    """The properties under which a user's names are drawn as they are, and not as mathematics."""
    from matplotlib import rcParams

    fallbacks = [] if all(name.isascii() for name in names) else _installed_wide_fonts()
    return {"parse_math": False, "usetex": False, "fontfamily": [*rcParams["font.family"], *fallbacks]}


@cache
def _installed_wide_fonts() -> list[str]:
    from matplotlib.font_manager import get_font_names

    return sorted(set(_WIDE_FONTS) & set(get_font_names()))
