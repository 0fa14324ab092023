"""Evaluates the Python inside a formula, such as `bs(log(power), df=4)`.

It is interpreted here, never passed to `eval`. Only functions of one row and formulaic's stateful transforms are known,
so that a row's value never depends on the other rows that are being predicted.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from riata.errors import InputError
from riata.tables.frame import Frame, Labels

_BACKTICKS = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`""")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_CONSTANTS = {"np.pi": np.pi, "np.e": np.e, "np.inf": np.inf}
_SCALINGS = ("center", "scale", "standardize")
_STATEFUL = ("bs", "cr", "cs", "cc", "poly", *_SCALINGS)
_CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
_LARGEST_SIZE = 1000
_LISTS = {"isin": np.isin, "digitize": np.digitize}  # their second argument must not be a column
_STEPS = re.compile(
    r"C|isin|digitize|where|floor.*|ceil|rint|round|trunc|sign.*|heaviside"
    r"|f?mod|remainder|(greater|less|logical|is|not).*|equal"
)
_HINTS = {
    "offset": "pass offset= or exposure= in its place",
    "factor": "C(...) makes a column categorical",
    "cbind": "write successes + failures ~ ..., or successes + I(trials - successes) ~ ...",
    "ns": 'a natural spline is cr(x, df=4, constraints="center")',
}


@dataclass(frozen=True)
class Categories:
    """The value of `C(...)`."""

    labels: Labels
    contrasts: Any = None
    levels: tuple[Any, ...] | None = None


@cache
def _functions() -> dict[str, Callable[..., Any]]:
    from formulaic.transforms import TRANSFORMS

    by_row: dict[str, Any] = {
        name: value for name, value in vars(np).items() if isinstance(value, np.ufunc) and value.nout == 1
    }
    by_row = {name: value for name, value in by_row.items() if not value.signature}  # not matmul and its kind
    by_row |= {  # none of these takes the `out` that would overwrite a column
        "where": lambda condition, yes, no: np.where(condition, yes, no),
        "clip": lambda x, a_min, a_max: np.clip(x, a_min, a_max),
        "round": lambda x, decimals=0: np.round(x, decimals),
        **_LISTS,
    }
    contrasts = ("treatment", "SAS", "sum", "helmert", "diff", "poly")
    return {
        **by_row,
        **{f"np.{name}": function for name, function in by_row.items()},
        **{name: TRANSFORMS[name] for name in (*_STATEFUL, "exp10", *_CONTRASTS)},
        **{f"contr.{name}": getattr(TRANSFORMS["contr"], name) for name in contrasts},
        "I": lambda value: value,
    }


@dataclass(frozen=True)
class Expression:
    text: str
    is_name: bool
    """Whether `text` is just a column's name, whatever it looks like."""

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.text,) if self.is_name else _parse(self.text).variables

    @property
    def is_smooth(self) -> bool:
        """Whether it has no steps, so that a derivative describes it."""
        return self.is_name or _parse(self.text).is_smooth

    @property
    def marks_categories(self) -> bool:
        """Whether it is `C(...)` of a plain column."""
        return not self.is_name and _parse(self.text).marks_categories

    def evaluate(self, frame: Frame, state: dict[str, Any]) -> Any:
        """Stateful transforms learn into `state` if it is empty, and otherwise follow it."""
        if self.is_name:
            return frame.columns[self.text]
        try:
            return _Interpreter(frame, state).raw(_parse(self.text).tree)
        except InputError:
            raise
        except Exception as problem:  # a transform may raise anything at arguments that do not suit it
            raise InputError(f"{self.text} cannot be evaluated: {problem}") from None


@dataclass(frozen=True)
class _Parsed:
    tree: ast.expr
    variables: tuple[str, ...] = ()
    is_smooth: bool = True
    marks_categories: bool = False


@lru_cache(maxsize=1024)
def _parse(text: str) -> _Parsed:
    source = _BACKTICKS.sub(lambda match: match[1] or f"Q({match[2]!r})", text)
    try:
        tree = ast.parse(source.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"{text} in the formula is not a valid expression") from None
    variables, steps = dict[str, None](), list[ast.AST]()

    def check(node: ast.AST) -> None:
        children = [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr_context)]
        if (name := _column_name(node)) is not None:
            variables[name], children = None, []
        elif isinstance(node, ast.Attribute) and ast.unparse(node) in (*_CONSTANTS, *_functions()):
            children = []
        elif isinstance(node, ast.Call):
            if (name := ast.unparse(node.func)) not in (*_functions(), "C"):
                raise InputError(f"{text} calls {name}, which formulas do not know; {_HINTS.get(name, _GENERAL_HINT)}")
            if name == "C":
                _call_bare_contrasts(node)
            if _STEPS.fullmatch(name.removeprefix("np.")) or "degree=0" in map(ast.unparse, node.keywords):
                steps.append(node)
            children = [*node.args, *(keyword.value for keyword in node.keywords)]
        elif isinstance(node, ast.BitXor):
            raise InputError(f"{text} has ^, which is not a power inside an expression; write **")
        elif isinstance(node, ast.cmpop | ast.FloorDiv | ast.Mod) and type(node) in _OPERATORS:
            steps.append(node)
        elif type(node) not in _OPERATORS and not isinstance(node, _STRUCTURE):
            raise InputError(f"{text} is more than a formula can hold; {_GENERAL_HINT}")
        for child in children:
            check(child)

    check(tree)
    is_marker = isinstance(tree, ast.Call) and ast.unparse(tree.func) == "C" and bool(tree.args)
    return _Parsed(tree, tuple(variables), not steps, is_marker and _column_name(tree.args[0]) is not None)  # type: ignore[attr-defined]


_STRUCTURE = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Constant, ast.List, ast.Tuple)
_GENERAL_HINT = (
    "they take arithmetic, comparisons, NumPy's elementwise functions, C, bs, cr, cc, poly, center and scale. "
    "Add anything else to the table as a column"
)


def _column_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name) | ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
            return name
        case ast.Attribute() if re.fullmatch(r"(?!np\.|contr\.)[\w.]+", name := ast.unparse(node)):
            return name  # R's style, as in Sepal.Length
    return None


def _call_bare_contrasts(node: ast.Call) -> None:
    """`C(g, Sum)` means `C(g, Sum())`. Anywhere else, such a name is a column."""

    def called(argument: ast.expr) -> ast.expr:
        return ast.Call(argument, [], []) if isinstance(argument, ast.Name) and argument.id in _CONTRASTS else argument

    node.args[1:] = map(called, node.args[1:])
    for keyword in node.keywords:
        keyword.value = called(keyword.value)


@dataclass(frozen=True)
class _Interpreter:
    frame: Frame
    state: dict[str, Any]

    def raw(self, node: ast.expr) -> Any:
        if (name := _column_name(node)) is not None:
            return self.frame.columns[name]
        match node:
            case ast.Constant(value=value):
                return value
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self.literal(item) for item in items]
            case ast.UnaryOp(op=operator, operand=ast.Constant(value=int(value))) if isinstance(operator, ast.USub):
                return -value
            case ast.UnaryOp(op=operator, operand=operand):
                return _OPERATORS[type(operator)](self.number(operand))
            case ast.BinOp(left=left, op=operator, right=right):
                return _OPERATORS[type(operator)](self.number(left), self.number(right))
            case ast.Compare(left=left, ops=operators, comparators=others):
                sides = [self.plain(side) for side in (left, *others)]
                is_text = any(np.asarray(side).dtype.kind in "UO" for side in sides)
                if is_text and not all(isinstance(test, ast.Eq | ast.NotEq) for test in operators):
                    raise TypeError("labels can only be equal or not; list them, as in isin(g, ['medium', 'high'])")
                tests = [_OPERATORS[type(test)](*sides[i : i + 2]) for i, test in enumerate(operators)]
                return np.logical_and.reduce(np.broadcast_arrays(*tests))
            case ast.Call():
                return self.call(node)
        return {**_CONSTANTS, **_functions()}[ast.unparse(node)]

    def plain(self, node: ast.expr) -> Any:
        """Columns as arrays. Whole numbers and flags become floats, so that arithmetic cannot wrap around."""
        value = self.raw(node)
        if isinstance(value, Labels):
            value = value.values()
        return (
            value.astype(float, copy=False) if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" else value
        )

    def number(self, node: ast.expr) -> Any:
        value = np.asarray(self.plain(node))
        if value.dtype.kind not in "biuf" or isinstance(node, ast.List | ast.Tuple):
            raise TypeError(f"{ast.unparse(node)} is not a number")
        return value.astype(float, copy=False)

    def literal(self, node: ast.expr) -> Any:
        try:
            return replace(self, frame=Frame({}, 0)).raw(node)
        except KeyError as name:
            raise TypeError(f"the column {name} stands where a fixed value is needed") from None

    def call(self, node: ast.Call) -> Any:
        name = ast.unparse(node.func)
        function = _functions().get(name)
        if isinstance(function, np.ufunc):
            if node.keywords or len(node.args) != function.nin:
                raise TypeError(f"{name} takes {function.nin} argument(s), without names")
            return function(*map(self.number, node.args))
        is_by_row = name.removeprefix("np.") in ("where", "clip")
        setting = self.plain if is_by_row else self.literal
        settings = {str(keyword.arg): setting(keyword.value) for keyword in node.keywords}
        if any(key.startswith("_") for key in settings):
            raise TypeError("names of arguments cannot start with an underscore")
        if name in _STATEFUL:
            if name not in _SCALINGS and any(
                isinstance(size, int) and size > _LARGEST_SIZE
                for size in (*map(setting, node.args[1:2]), *(settings.get(key) for key in ("df", "degree")))
            ):
                raise ValueError(f"its size is over the limit of {_LARGEST_SIZE}")
            settings["_state"] = self.state.setdefault(ast.unparse(node), {})
        read = self.raw if name in ("C", "I") else self.number if name in _STATEFUL else self.plain
        arguments = [*map(read, node.args[:1]), *map(setting, node.args[1:])]
        return (function or _categories)(*arguments, **settings)


def _categories(data: Any, contrasts: Any = None, *, levels: Any = None) -> Categories:
    from formulaic.transforms.contrasts import Contrasts

    contrasts = contrasts() if callable(contrasts) else contrasts
    if not isinstance(contrasts, Contrasts | None):
        raise TypeError('its second argument must be a contrast, such as Treatment("reference") or Sum')
    if isinstance(data, Mapping) or (not isinstance(data, Labels) and np.ndim(data) != 1):
        raise TypeError("C takes one column")
    if not isinstance(data, Labels) and data.dtype.kind == "f" and np.isnan(data).any():
        raise ValueError(f"it is NaN in row {np.isnan(data).argmax()}")
    return Categories(Labels.of(data), contrasts, None if levels is None else tuple(levels))
