"""The columns that a table's terms stand for, fixed at the fit."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from riata.arrays import spans
from riata.errors import InputError
from riata.tables.expressions import Expression
from riata.tables.factors import Coding, Entry, Factor, Learnt, Values
from riata.tables.formula import Formula
from riata.tables.frame import Frame, threads_for
from riata.workers import Workers

_SPARSE_WIDTH = 4  # times the entries in a row
_SPARSE_SIZE = 1 << 18


@dataclass(frozen=True, eq=False)
class Term:
    factors: tuple[Expression, ...]
    products: tuple[tuple[Coding, ...], ...]
    """Its columns are those of each product in turn, with the first factor's varying fastest."""

    @property
    def name(self) -> str:
        return ":".join(factor.text for factor in self.factors)

    @property
    def width(self) -> int:
        return sum(math.prod(len(coding.names) for coding in product) for product in self.products)

    def column_names(self) -> Iterator[str]:
        for product in self.products:
            for names in itertools.product(*(coding.names for coding in reversed(product))):
                yield ":".join(reversed(names))

    def entries(self, values: Mapping[Expression, Values], start: int) -> Iterator[Entry]:
        for product in self.products:
            strides = np.cumprod([1, *(len(coding.names) for coding in product)]).tolist()
            for first, *others in itertools.product(*(coding.entries(values[coding.expression]) for coding in product)):
                place, value = first.place + start, first.value
                for other, stride in zip(others, strides[1:], strict=False):
                    place, value = place + stride * other.place, np.multiply(value, other.value, dtype=float)
                yield Entry(place, value)
            start += strides[-1]


@dataclass(frozen=True, eq=False)
class Encoding:
    factors: tuple[Factor, ...]
    terms: tuple[Term, ...]

    @classmethod
    def learn(cls, formula: Formula, frame: Frame, most_columns: int, workers: Workers) -> tuple[Encoding, Any]:
        """The encoding, and its matrix on `frame`."""
        found = workers.map(lambda factor: Learnt.of(factor, frame), formula.factors, threads_for(frame.n_rows))
        learnt = dict(zip(formula.factors, found, strict=True))
        scopes = formula.scopes(frozenset(key for key, factor in learnt.items() if factor.spans_intercept))
        terms = tuple(
            Term(factors, tuple(tuple(learnt[key].coding(reduced) for key, reduced in scope) for scope in products))
            for factors, products in zip(formula.terms, scopes, strict=True)
        )
        encoding = cls(tuple(factor.factor for factor in learnt.values()), terms)
        if encoding.width > most_columns:
            widest = max(terms, key=lambda term: term.width)
            raise InputError(
                f"the terms make {encoding.width:,} columns ({widest.name!r} makes {widest.width:,}); "
                f"the limit is {most_columns:,}"
            )
        return encoding, encoding._assemble(
            {key: factor.values for key, factor in learnt.items()}, frame.n_rows, workers
        )

    @property
    def width(self) -> int:
        return sum(term.width for term in self.terms)

    @property
    def variables(self) -> list[str]:
        """The table's columns that it reads."""
        return list(dict.fromkeys(name for factor in self.factors for name in factor.expression.variables))

    @property
    def spans(self) -> list[slice]:
        """Each term's columns."""
        ends = list(itertools.accumulate((term.width for term in self.terms), initial=0))
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    def column_names(self) -> tuple[str, ...]:
        return tuple(name for term in self.terms for name in term.column_names())

    def only(self, terms: list[Term]) -> Encoding:
        used = {factor for term in terms for factor in term.factors}
        return Encoding(tuple(factor for factor in self.factors if factor.expression in used), tuple(terms))

    def matrix(self, frame: Frame) -> Any:
        """A NumPy array, or a sparse one if most entries would be the zeros of dummies."""
        return self._assemble(
            {factor.expression: factor.values(frame) for factor in self.factors}, frame.n_rows, Workers()
        )

    def _assemble(self, values: Mapping[Expression, Values], n_rows: int, workers: Workers) -> Any:
        pairs = zip(self.terms, self.spans, strict=True)
        entries, width = [entry for term, span in pairs for entry in term.entries(values, span.start)], self.width
        if width > _SPARSE_WIDTH * len(entries) and width * n_rows > _SPARSE_SIZE:
            return _sparse(entries, (n_rows, width), workers)
        transposed = np.zeros((width, n_rows))

        def fill(entry: Entry) -> None:
            if isinstance(entry.place, int):
                transposed[entry.place] = entry.value
            else:
                transposed.ravel()[entry.place * n_rows + np.arange(n_rows)] = entry.value

        workers.map(fill, entries, threads_for(n_rows))
        return transposed.T


def _sparse(entries: list[Entry], shape: tuple[int, int], workers: Workers) -> Any:
    """Fills compressed rows of equal length, a block at a time, and then squeezes out their zeros."""
    size = shape[0] * len(entries)
    index_type = np.int32 if size < 2**31 else np.int64
    data, places = np.empty((shape[0], len(entries))), np.empty((shape[0], len(entries)), index_type)

    def fill(rows: slice) -> None:
        for j, (place, value) in enumerate(entries):
            data[rows, j], places[rows, j] = value[rows], place if isinstance(place, int) else place[rows]

    workers.map(fill, spans(shape[0], max(_SPARSE_SIZE // len(entries), 4096)))
    matrix = sparse.csr_array(
        (data.ravel(), places.ravel(), np.arange(0, size + 1, len(entries), dtype=index_type)), shape
    )
    matrix.eliminate_zeros()
    return matrix
