"""Column names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from riata.errors import InputError, listing


@dataclass(frozen=True, eq=False)
class NumberedNames(Sequence[str]):
    """ "x0", "x1" and so on, made on demand since there may be millions."""

    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, position: Any) -> Any:
        chosen = range(self.length)[position]
        return tuple(f"x{j}" for j in chosen) if isinstance(chosen, range) else f"x{chosen}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return f"({listing(self)})"

    def index(self, name: Any, start: int = 0, stop: int | None = None) -> int:
        match = re.fullmatch(r"x(0|[1-9][0-9]*)", str(name))
        if not match or int(match[1]) not in range(self.length)[start:stop]:
            raise ValueError(f"no column is named {name!r}")
        return int(match[1])


def column_names(given: object, count: int) -> Sequence[str]:
    if given is None:
        return NumberedNames(count)
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"feature_names must be a sequence of names, not {given!r}")
    names = tuple(map(str, given))
    if len(names) != count:
        raise InputError(f"feature_names has {len(names):,} names, but X has {count:,} columns")
    if twice := repeated(names):
        raise InputError(f"feature_names repeats {listing(twice)}")
    return names


def repeated(names: Sequence[str]) -> list[str]:
    """Those that occur more than once."""
    return [] if len(set(names)) == len(names) else [name for name, uses in Counter(names).items() if uses > 1]


def are_names(value: object) -> bool:
    """Whether a list names columns. As labels of rows, texts that all differ would be of no use."""
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
        return False
    return len(value) <= 2 or len(set(value)) == len(value)
