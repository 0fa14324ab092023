"""The columns that a table's terms stand for, fixed at the fit."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from riata.arrays import Floats, Indices
from riata.errors import InputError, listing
from riata.names import repeated
from riata.tables.expressions import Expression
from riata.tables.factors import Coding, Entry, Factor, Learnt, Values
from riata.tables.formula import Formula, Product, Scope
from riata.tables.frame import Frame, Level, threads_for
from riata.tables.matrix import assemble
from riata.workers import Workers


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
    numbers: tuple[str, ...] = ()
    """Columns that are used as they are, before those of the terms."""

    @classmethod
    def learn(
        cls,
        formula: Formula,
        frame: Frame,
        weights: Floats | None,
        is_free: Callable[[Product], bool] | None,
        most_columns: int,
        workers: Workers,
    ) -> tuple[Encoding, Any]:
        """The encoding, and its matrix on `frame`. See `_scopes` for `is_free`."""
        found = workers.map(
            lambda factor: Learnt.of(factor, frame, weights), formula.factors, threads_for(frame.n_rows)
        )
        learnt = dict(zip(formula.factors, found, strict=True))
        terms = tuple(
            Term(factors, tuple(tuple(learnt[key].coding(reduced) for key, reduced in scope) for scope in products))
            for factors, products in zip(formula.terms, _scopes(formula, learnt, is_free), strict=True)
        )
        encoding = cls(tuple(factor.factor for factor in found), terms, tuple(frame.number_names))
        if encoding.width > most_columns and terms:
            widest = max(terms, key=lambda term: term.width)
            raise InputError(
                f"the terms make {encoding.width:,} columns ({widest.name!r} makes {widest.width:,}); "
                f"the limit is {most_columns:,}"
            )
        return encoding, encoding._assemble(frame, {key: factor.values for key, factor in learnt.items()}, workers)

    @property
    def width(self) -> int:
        return len(self.numbers) + sum(term.width for term in self.terms)

    @property
    def variables(self) -> list[str]:
        """The table's columns that the terms read."""
        return list(dict.fromkeys(name for factor in self.factors for name in factor.expression.variables))

    @property
    def is_plain(self) -> bool:
        """Whether, without a formula, the matrix is the table's predictors in their order."""
        is_numeric = all(factor.expression.is_name and factor.levels is None for factor in self.factors)
        return is_numeric and not (self.numbers and self.terms)

    @property
    def spans(self) -> list[slice]:
        """Each term's columns."""
        ends = list(itertools.accumulate((term.width for term in self.terms), initial=len(self.numbers)))
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    @property
    def numeric_columns(self) -> Indices:
        """Those that involve no factor's levels."""
        labelled = {factor.expression for factor in self.factors if factor.levels is not None}
        is_numeric = np.ones(self.width, bool)
        for term, span in zip(self.terms, self.spans, strict=True):
            is_numeric[span] = labelled.isdisjoint(term.factors)
        return is_numeric.nonzero()[0]

    def column_names(self) -> tuple[str, ...]:
        names = (*self.numbers, *(name for term in self.terms for name in term.column_names()))
        if self.terms and (twice := repeated(names)):
            raise InputError(f"several columns would be named {listing(twice)}; rename one")
        return names

    def groups(self) -> dict[str, list[int]]:
        """The columns of each term by its name, and of the terms of one variable alone by that variable's."""
        groups: dict[str, list[int]] = {}
        for term, span in zip(self.terms, self.spans, strict=True):
            for name in names_of(term.factors):
                groups.setdefault(name, []).extend(range(span.start, span.stop))
        return groups

    def references(self) -> dict[Expression, Level]:
        """The level that each factor's dummies leave out."""
        levels = {factor.expression: factor.levels for factor in self.factors}
        return {
            coding.expression: known[int(coding.places.argmin())]
            for term in self.terms
            for product in term.products
            for coding in product
            if (known := levels[coding.expression]) and coding.places is not None and coding.places.min() < 0
        }

    def only(self, terms: list[Term]) -> Encoding:
        used = {factor for term in terms for factor in term.factors}
        return Encoding(tuple(factor for factor in self.factors if factor.expression in used), tuple(terms))

    def matrix(self, frame: Frame) -> Any:
        """For rows with known levels only. It is sparse if most entries would be the zeros of dummies."""
        return self.matrix_and_map(frame, averages_unseen=False)[0]

    def matrix_and_map(self, frame: Frame, averages_unseen: bool) -> tuple[Any, Any]:
        """If some level is unseen, the matrix has columns for that, and must be multiplied by the sparse map."""
        values = {factor.expression: factor.values(frame, averages_unseen) for factor in self.factors}
        unseen = {
            factor.expression: factor.shares
            for factor in self.factors
            if factor.shares is not None and np.max(values[factor.expression], initial=0) == factor.width
        }
        if not unseen:
            return self._assemble(frame, values, Workers()), None
        terms, blocks = [], [sparse.eye_array(len(self.numbers))] if self.numbers else []
        for term in self.terms:
            products = []
            for product in term.products:
                pairs = [
                    coding.widened(unseen[coding.expression])
                    if coding.expression in unseen
                    else (coding, sparse.eye_array(len(coding.names)))
                    for coding in product
                ]
                products.append(tuple(coding for coding, _ in pairs))
                blocks.append(reduce(lambda fast, slow: sparse.kron(slow, fast), (block for _, block in pairs)))
            terms.append(Term(term.factors, tuple(products)))
        return replace(self, terms=tuple(terms))._assemble(frame, values, Workers()), sparse.block_diag(blocks, "csr")

    def _assemble(self, frame: Frame, values: Mapping[Expression, Values], workers: Workers) -> Any:
        pairs = zip(self.terms, self.spans, strict=True)
        entries = [entry for term, span in pairs for entry in term.entries(values, span.start)]
        return assemble(frame.numbers if self.numbers else (), entries, (frame.n_rows, self.width), workers)


def names_of(factors: Product) -> set[str]:
    """What a user may call a term: its name, and its variable's if it has only one."""
    variables = {name for factor in factors for name in factor.variables}
    return {":".join(factor.text for factor in factors), *(variables if len(variables) == 1 else ())}


def _scopes(
    formula: Formula, learnt: Mapping[Expression, Learnt], is_free: Callable[[Product], bool] | None
) -> list[list[Scope]]:
    """Under a penalty every level keeps its column, so that the fit does not depend on the choice of a reference.

    A main effect that `is_free` of it drops one, which changes nothing, and so does a factor that has a contrast.
    """
    spanning = frozenset(key for key, factor in learnt.items() if factor.spans_intercept)
    if is_free is None or (formula.terms and all(map(is_free, formula.terms))):
        return formula.scopes(spanning)
    scopes: list[list[Scope]] = []
    has_constant = formula.has_intercept
    for term in formula.terms:
        adds_constant = len(term) == 1 and term[0] in spanning and is_free(term)
        scopes.append(
            [tuple((key, (adds_constant and has_constant) or learnt[key].contrasts is not None) for key in term)]
        )
        has_constant |= adds_constant
    return scopes
