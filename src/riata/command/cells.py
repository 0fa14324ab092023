"""Decides what a file's column holds, so that a stray cell never turns numbers into a factor."""

from __future__ import annotations

import re
import unicodedata
from argparse import Namespace
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import pandas
import pyarrow
import pyarrow.compute as compute

from riata.errors import InputError

Kind = Literal["any", "numbers", "labels"]

_MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "null")
_MISSING_NUMBER = (*_MISSING, "none", "nil", "missing", "n.a.", "\\n", ".", "?", "-", "--", "\u2013", "\u2014")
_MONEY = "$€£¥₩"
_LIKE_A_NUMBER = re.compile(rf"[-+−({_MONEY} ]*[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[\s%)\-{_MONEY}]*")
_WITH_A_UNIT = re.compile(r"[-+]?\d+([.,]\d+)?\s*[^\d\s]{1,8}")
_CENSORED = re.compile(r"[<>≤≥]=? ?[\d.,]+")
_DOTTED = re.compile(r"(?!\d{1,3}(\.\d{3})+$)\d+(\.\d+){2,}")  # a date or a version, but not thousands
_FEW_LEVELS = 10


class ColumnReader:
    """Takes a column a batch at a time."""

    def __init__(self, name: str, kind: Kind, options: Namespace, *, is_typed: bool, first_row: int = 0) -> None:
        self.name, self._kind, self._options, self._first_row = name, kind, options, first_row
        self._is_typed, self._is_clean = is_typed, options.decimal == "."
        self._numbers, self._count = np.empty(0), 0
        self._texts: list[Any] = []
        self._undecided: list[Any] | None = []
        """The cells so far, while all could be missing numbers. A "none" may yet prove to be a label."""
        self._declared: dict[str, None] | None = None
        """The levels in their order, if the file says that the column is text."""

    def add(self, cells: Any) -> None:
        kinds = pyarrow.types
        if self._kind != "labels" and any(
            test(cells.type) for test in (kinds.is_integer, kinds.is_floating, kinds.is_decimal)
        ):
            return self._append(cells.cast("float64", safe=False))
        values = cells.dictionary if kinds.is_dictionary(cells.type) else cells
        is_text = any(test(values.type) for test in (kinds.is_string, kinds.is_large_string, kinds.is_string_view))
        if self._is_typed and self._kind != "numbers" and (is_text or values is not cells):
            order = () if values is cells else as_text(values, self.name).to_pylist()
            self._declared = (self._declared or {}) | dict.fromkeys(order)
            cells = as_text(cells, self.name)
            return self._texts.append(cells if self._options.na is None else self._trimmed(cells, ()))
        cells = as_text(cells, self.name)
        if self._kind != "labels" and not self._texts:
            if (numbers := self._as_numbers(cells)) is not None:
                has_no_number = self._undecided is not None and not compute.any(compute.is_finite(numbers)).as_py()
                self._undecided = [*(self._undecided or ()), cells] if has_no_number else None
                return self._append(numbers)
            if self._kind == "numbers" or self._undecided is None:
                raise self._not_a_number(cells, self._count)
            self._texts += [self._trimmed(earlier, _MISSING) for earlier in self._undecided]
        self._texts.append(self._trimmed(cells, _MISSING))

    def _append(self, numbers: Any) -> None:
        end = self._count + len(numbers)
        if end > len(self._numbers):  # pages that are never written cost no memory
            earlier, self._numbers = self._numbers[: self._count], np.empty(4 * end if self._count else end)
            self._numbers[: self._count] = earlier
        added, self._count = self._numbers[self._count : end], end
        added[:] = numbers.to_numpy(zero_copy_only=False)
        for spelling in self._options.na or ():  # −999 may be written −999.0
            with suppress(ValueError):
                added[added == float(spelling.replace(self._options.decimal, "."))] = np.nan

    def _trimmed(self, cells: Any, usual: tuple[str, ...]) -> Any:
        cells, given = compute.utf8_trim_whitespace(cells), self._options.na
        is_missing = compute.is_in(
            compute.utf8_lower(cells) if given is None else cells,
            pyarrow.array(["", *(usual if given is None else given)]),
        )
        return compute.if_else(is_missing, None, cells)

    def _as_numbers(self, cells: Any) -> Any:
        """None unless every cell is a number or missing, or every cell is true, false or missing."""
        if self._is_clean and (numbers := _parsed(cells)) is not None:
            return numbers
        self._is_clean, cells = False, self._trimmed(cells, _MISSING_NUMBER)
        if self._options.decimal == ",":  # a point may then separate thousands, so it must not pass for a decimal one
            cells = compute.replace_substring(compute.replace_substring(cells, ".", "?"), ",", ".")
        if (numbers := _parsed(cells)) is not None:
            return numbers
        flags = compute.index_in(compute.utf8_lower(cells), pyarrow.array(["false", "true"]))
        return flags.cast("float64") if flags.null_count == cells.null_count else None

    def _not_a_number(self, cells: Any, above: int) -> InputError:
        low, high = 0, len(cells)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self._as_numbers(cells[low:middle]) is None else (middle, high)
        cell, row = cells[low].as_py().strip(), self._first_row + above + low + 1
        cure = "correct it, or name it with --na"
        if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) and self._options.decimal == ".":
            cure = "remove the comma if it separates thousands; if it is the decimal mark, use --decimal ,"
        elif re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", cell) and self._options.decimal == ".":
            cure = "use --decimal , for decimal commas"
        elif _LIKE_A_NUMBER.fullmatch(cell):
            cure = f"write it with the --decimal mark {self._options.decimal!r}, and no thousands separator or symbol"
        elif row == 1:
            cure = f"if that row holds units, use --skip-after 1; else {cure}"
        others = f". --categorical {self.name!r} makes the column a factor, and --drop leaves it out" * (
            self._kind == "any"
        )
        return InputError(
            f"column {self.name!r} has {cell[:60]!r} in data row {row}, where a number is needed; {cure}{others}"
        )

    def column(self, *, checks_text: bool) -> Any:
        if not self._texts:
            return self._numbers[: self._count]
        cells = pyarrow.chunked_array(self._texts, "string")
        spelled = compute.unique(cells).drop_null()
        # An accent may be stored with its letter or after it; both are the same label.
        labels = [
            _folded(text) if self._options.lower_case else unicodedata.normalize("NFC", text)
            for text in spelled.to_pylist()
        ]
        places, levels = pandas.factorize(np.array(labels, object), sort=True)
        codes, texts = np.append(places, -1)[compute.index_in(cells, spelled).fill_null(-1).to_numpy()], levels.tolist()
        if checks_text and self._kind == "any":
            self._require_labels(cells, codes, texts)
        if self._declared is not None:
            place = {level: i for i, level in enumerate(self._declared)}
            order = sorted(texts, key=lambda text: place.get(text, len(place)))
            return pandas.Categorical.from_codes(codes, texts).reorder_categories(order)
        if checks_text and all(re.fullmatch(r"0|-?[1-9]\d{0,14}", text, re.ASCII) for text in texts):
            numbers = list(map(int, texts))
            return pandas.Categorical.from_codes(codes, numbers).reorder_categories(sorted(numbers))
        return pandas.Categorical.from_codes(codes, texts)

    def _require_labels(self, cells: Any, codes: Any, texts: list[str]) -> None:
        sizes = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
        patterns = (_LIKE_A_NUMBER, _WITH_A_UNIT) if len(texts) > _FEW_LEVELS else (_LIKE_A_NUMBER,)
        is_numeric = np.array(
            [any(p.fullmatch(text) for p in patterns) and not _DOTTED.fullmatch(text) for text in texts], bool
        )
        if is_numeric.any():  # beside plain numbers, "<5" is a limit of detection and no age band
            is_numeric |= [bool(_CENSORED.fullmatch(text)) for text in texts]
        is_mostly = 2 * sizes[is_numeric].sum() >= sizes.sum() or is_numeric.sum() > max(_FEW_LEVELS, len(texts) / 2)
        if is_mostly and (self._declared is None or (len(texts) > _FEW_LEVELS and self._as_numbers(cells) is None)):
            raise self._not_a_number(cells, 0)
        spellings: dict[str, int] = {}
        for j in np.argsort(-sizes, kind="stable").tolist():
            if (usual := spellings.setdefault(_folded(texts[j]), j)) != j:
                raise InputError(
                    f"column {self.name!r} has {texts[j]!r} in data row {(codes == j).argmax() + 1}, and "
                    f"{texts[usual]!r} elsewhere; --lower-case merges such labels, and --categorical {self.name!r} "
                    "keeps them apart"
                )


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def as_text(cells: Any, name: str) -> Any:
    try:
        return cells if cells.type == pyarrow.string() else cells.cast("string")
    except pyarrow.ArrowException:
        raise InputError(
            f"column {name!r} holds {cells.type}, which is neither numbers nor labels; --drop it"
        ) from None


def _parsed(cells: Any) -> Any:
    try:
        if len(cells) > 10_000:
            cells[:100].cast("float64")  # a failing cast still reads every cell, and slowly
        return cells.cast("float64")
    except pyarrow.ArrowInvalid:
        return None
