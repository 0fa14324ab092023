"""Arguments, exit codes and output."""

from __future__ import annotations

import argparse
import json
import math
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import riata
from riata.command.reading import read_csv
from riata.families import PENALISED
from riata.results.text import printable

BAD_INPUT, INTERRUPTED = 2, 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="riata", description=riata.__doc__)
    parser.add_argument("--version", action="version", version=f"riata {riata.__version__}")
    fit = parser.add_subparsers(dest="verb", required=True).add_parser(
        "fit",
        help="choose a penalised model by cross-validation",
        description="Cross-validates a penalised regression of one column on all others, and prints the chosen "
        "lambda, its held-out error and the selected coefficients.",
        epilog="example: riata fit examples/diabetes.csv --target y",
    )
    fit.add_argument("data", type=Path, metavar="DATA", help="a CSV file of numbers, in UTF-8, with a header")
    fit.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    fit.add_argument(
        "--family",
        choices=[family.name for family in PENALISED],
        help="default: binomial for a two-valued target, else gaussian",
    )
    fit.add_argument(
        "--l1-ratio",
        type=float,
        nargs="+",
        default=[1.0],
        metavar="R",
        help="1 is the lasso (default), 0 is ridge; several are compared",
    )
    fit.add_argument("--folds", type=int, default=10, metavar="K", help="the number of folds (default: 10)")
    fit.add_argument("--seed", type=int, default=0, help="seeds the folds (default: 0)")
    fit.add_argument("--drop", nargs="+", default=[], metavar="COLUMN", help="columns that are not predictors")
    fit.add_argument("--skip", type=int, default=0, metavar="LINES", help="the number of lines above the header")
    fit.add_argument("--json", action="store_true", help="print JSON in place of text")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings(record=True) as caught:
            output = _fit(args)
    except (riata.InputError, riata.SeparationError) as error:
        print(f"riata: {printable(str(error))}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    for warning in caught:
        print(f"riata: warning: {printable(str(warning.message))}", file=sys.stderr)
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(output.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # the reader, such as `head`, has had enough; Python would flush again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _fit(args: argparse.Namespace) -> str:
    X, y, names = read_csv(args.data, args.target, args.drop, args.skip)
    two_valued = len(set(y.tolist())) == 2
    family = args.family or ("binomial" if two_valued else "gaussian")
    cv = riata.fit_cv(
        X, y, family=family, l1_ratio=args.l1_ratio, folds=args.folds, seed=args.seed, feature_names=names
    )
    if args.json:
        return json.dumps(_as_json(cv, args.target), indent=2)
    note = f"{args.target!r} has two values, so the family is binomial.\n" if two_valued and not args.family else ""
    return note + cv.summary()


def _as_json(cv: riata.CV, target: str) -> dict[str, Any]:
    def choice(index: int) -> dict[str, Any]:
        model, error = cv.path[index], float(cv.mean[index])
        return {
            "lambda": model.lam,
            "error": error if math.isfinite(error) else None,
            "se": float(cv.se[index]) if math.isfinite(error) else None,
            "converged": model.converged,
            "intercept": model.intercept,
            "coefficients": model.selected,
        }

    return {
        "target": target,
        "family": cv.path.family,
        "classes": None if cv.path.classes is None else cv.path.classes.tolist(),
        "rows": cv.path.schema.n_rows,
        "l1_ratio": cv.l1_ratio,
        "folds": cv.n_folds,
        "best": choice(cv.curve.index_min),
        "one_se": choice(cv.curve.index_1se),
    }
