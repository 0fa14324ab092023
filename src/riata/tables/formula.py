"""Parses a formula with formulaic, and asks it which factors lose a level in which terms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Any

from riata.errors import InputError
from riata.tables.expressions import Expression

Product = tuple[Expression, ...]
Scope = tuple[tuple[Expression, bool], ...]
"""Factors whose columns are multiplied, each with whether it drops a reference level."""

LONGEST = 1_000_000


@dataclass(frozen=True)
class Formula:
    responses: tuple[Expression, ...]
    terms: tuple[Product, ...]
    has_intercept: bool

    @classmethod
    def parse(cls, text: object, available: Sequence[str]) -> Formula:
        """`available` are the columns that a dot stands for, less the response."""
        if not isinstance(text, str) or len(text) > LONGEST:
            raise InputError(f'formula must be text such as "y ~ a + b", of at most {LONGEST:,} characters')
        if "." not in text:
            return _parse(text, ())
        used = {name for response in _parse(text, tuple(available)).responses for name in response.variables}
        return _parse(text, tuple(name for name in available if name not in used))

    @classmethod
    def of_columns(cls, names: Sequence[str]) -> Formula:
        return cls((), tuple((Expression(name, is_name=True),) for name in names), has_intercept=True)

    @property
    def factors(self) -> list[Expression]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    def scopes(self, spanning: frozenset[Expression]) -> list[list[Scope]]:
        """For each term, the products that add its span to that of the earlier ones.

        The columns of a `spanning` factor add up to a constant.
        """
        if self.has_intercept and all(len(term) == 1 for term in self.terms):
            return [[((factor, factor in spanning),)] for (factor,) in self.terms]
        return _scopes(self, spanning)


@lru_cache(maxsize=256)
def _parse(text: str, available: tuple[str, ...]) -> Formula:
    import formulaic

    try:
        parsed: Any = formulaic.Formula.from_spec(text, context={"__formulaic_variables_available__": available})
    except (formulaic.errors.FormulaicError, SyntaxError, ValueError, RecursionError) as problem:
        reason = str(problem).split("\n\n")[0]
        raise InputError(f"the formula {text!r} cannot be read: {reason}") from None
    is_simple = isinstance(parsed, formulaic.SimpleFormula)
    left, right = ([], parsed) if is_simple else (getattr(parsed, "lhs", None), getattr(parsed, "rhs", None))
    if not is_simple and not all(isinstance(side, formulaic.SimpleFormula) for side in (left, right)):
        raise InputError(f"the formula {text!r} has several parts; it must be one response ~ terms")
    responses, terms = ([_product(term) for term in side] for side in (left, right))  # type: ignore[union-attr]
    # The operators of terms would quietly turn `after - before` into `after`.
    operators = (token.token for token in formulaic.parser.algos.tokenize(text) if token.kind.value == "operator")
    if responses and set(takewhile(lambda operator: not operator.startswith("~"), operators)) - {"+"}:
        raise InputError(f"the left of the formula {text!r} must be columns; put arithmetic in I(...)")
    if repeated := [product[0].text for product in responses if product in terms]:
        raise InputError(f"the formula has {repeated[0]!r} on both sides")
    return Formula(tuple(factor for (factor,) in responses), tuple(term for term in terms if term), () in terms)


def _product(term: Any) -> Product:
    if str(term) == "1" and term.degree == 0:
        return ()
    if any(factor.eval_method.value == "literal" for factor in term.factors):
        raise InputError(f"the term {term} has a bare number; put arithmetic in I(...)")
    return tuple(Expression(factor.expr, factor.eval_method.value == "lookup") for factor in term.factors)


@lru_cache(maxsize=256)
def _scopes(formula: Formula, spanning: frozenset[Expression]) -> list[list[Scope]]:
    """formulaic decides this while it builds a matrix, so it builds one for a stand-in table of two rows."""
    import formulaic
    import pandas

    factors = {f"f{i}": factor for i, factor in enumerate(formula.factors)}
    names = {factor: name for name, factor in factors.items()}
    stand_in = pandas.DataFrame(
        {name: pandas.Categorical([0, 1]) if factor in spanning else [0.0, 1.0] for name, factor in factors.items()}
    )
    terms = [str(int(formula.has_intercept)), *(":".join(names[factor] for factor in term) for term in formula.terms)]
    matrix: Any = formulaic.Formula(" + ".join(terms)).get_model_matrix(stand_in, context={}, output="numpy")
    return [
        [tuple((factors[part.factor.expr], part.reduced) for part in scoped.factors) for scoped in row.scoped_terms]
        for row in matrix.model_spec.structure[formula.has_intercept :]
    ]
