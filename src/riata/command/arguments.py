"""The command's options and help pages."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import riata
from riata.evaluation import METHODS
from riata.families import BY_NAME
from riata.families.links import LINKS
from riata.inference.covariance import KINDS
from riata.penalties import CONCAVITIES
from riata.selection.measures import MEASURES
from riata.tables import POLICIES

_TABLES = "a CSV, TSV, Parquet or xlsx file, or a Parquet folder"
_IMPLIED = "default: poisson with an exposure, binomial or multinomial for a target of labels, else gaussian"
_NAMES: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        prog="riata", description=riata.__doc__, epilog="riata VERB --help lists a verb's options."
    )
    main.add_argument("--version", action="version", version=f"riata {riata.__version__}")
    verbs = main.add_subparsers(dest="verb", required=True, metavar="VERB")
    for add in _add_fit, _add_glm, _add_infer, _add_compare, _add_predict:
        _add_file_options(add(verbs))
    return main


def _verb(verbs: Any, name: str, summary: str, description: str, *examples: str) -> Any:
    epilog = "examples:\n" + "\n".join(f"  riata {name} {example}" for example in examples)
    formatter = argparse.RawDescriptionHelpFormatter
    return verbs.add_parser(
        name,
        help=summary,
        description=description,
        epilog=epilog,
        formatter_class=formatter,
        usage=f"riata {name} {'MODEL ' * (name == 'predict')}DATA [options]",
    )


def _add_fit(verbs: Any) -> Any:
    verb = _verb(
        verbs,
        "fit",
        "choose a penalised model by cross-validation",
        "Cross-validates a penalised regression, and prints the chosen lambda, its held-out\n"
        "error and the selected coefficients.",
        "examples/diabetes.csv --target y --out model.riata --report report.html",
        "genes.parquet --target tumour --unpenalised age sex --drop patient",
        "trial.csv --family cox --target days --target died --strata site --group-terms",
    )
    model = _add_search_options(verb, loo=True)
    model.add_argument(
        "--l1-ratio",
        type=float,
        nargs="+",
        default=[1.0],
        metavar="R",
        help="1 is the lasso (default), 0 is ridge; several are compared",
    )
    model.add_argument(
        "--penalty", choices=list(CONCAVITIES), help="in place of the lasso, so large effects are not shrunk"
    )
    model.add_argument("--concavity", type=float, help="default: 3 for mcp, and 3.7 for scad")
    model.add_argument("--relax", action="store_true", help="tune a blend with the unpenalised refit of the selection")
    model.add_argument("--corrected", action="store_true", help="undo a gaussian elastic net's double shrinkage")
    model.add_argument("--adaptive", action="store_true", help="penalise less the columns that ridge finds large")
    _add_outputs(verb).add_argument(
        "--save",
        choices=["one-se", "best", "cv"],
        default="one-se",
        help="what --out holds: the simplest model within one standard error (default), the one with the least error, "
        "or the whole cross-validation",
    )
    return verb


def _add_compare(verbs: Any) -> Any:
    verb = _verb(
        verbs,
        "compare",
        "set several methods side by side",
        "Compares least squares, ridge, lasso, elastic net, relaxed lasso and forward selection\n"
        "on the same folds. Each is tuned inside the training rows of each fold.",
        "examples/diabetes.csv --target y",
        "examples/diabetes.csv --target y --degree 2 --methods ridge lasso",
    )
    model = _add_search_options(verb, loo=False)
    names = [name.replace(" ", "-") for name in METHODS]
    model.add_argument(
        "--methods", nargs="+", metavar="M", help=f"any of {', '.join(names)} (default: all but the last)"
    )
    model.add_argument("--inner-folds", type=int, default=10, metavar="K", help="the folds that tune (default: 10)")
    verb.add_argument_group("output").add_argument("--json", action="store_true", help="print JSON in place of text")
    return verb


def _add_search_options(verb: Any, *, loo: bool) -> Any:
    verb.add_argument(
        "data", type=Path, metavar="DATA", help=f"{_TABLES}; svmlight (.svm, .svmlight, .libsvm); or .npy"
    )
    model = _add_column_options(verb)
    model.add_argument("--threshold", type=float, help="the huber family's (default: estimated)")
    model.add_argument("--grouped", action="store_true", help="a multinomial column enters for all classes together")
    model.add_argument("--group-terms", action="store_true", help="a factor or a spline enters or leaves whole")
    model.add_argument(
        "--group",
        nargs="+",
        action="append",
        default=[],
        metavar="COLUMN",
        help="columns that enter together; repeat it for each group",
    )
    model.add_argument(
        "--lasso-share",
        type=float,
        default=0.0,
        metavar="S",
        help="also select inside groups, with this share of the penalty",
    )
    model.add_argument("--unpenalised", "--unpenalized", **_NAMES, help="columns that are always in the model")
    model.add_argument(
        "--no-standardize",
        "--no-standardise",
        dest="standardize",
        action="store_false",
        help="penalise the coefficients in the columns' own units",
    )
    model.add_argument(
        "--degree", type=int, choices=[1, 2], default=1, help="2 adds squares and products of the numbers"
    )
    model.add_argument(
        "--z-limit", type=float, metavar="Z", help="leave out training rows with a larger |z| in a column"
    )
    folds = verb.add_argument_group("cross-validation")
    folds.add_argument(
        "--folds",
        type=count_or_loo if loo else int,
        default=10,
        metavar="K",
        help="the number of folds (default: 10)" + ", or loo for leave-one-out from one fit" * loo,
    )
    folds.add_argument("--fold-groups", metavar="COLUMN", help="rows with the same value here are held out together")
    folds.add_argument("--repeats", type=int, default=1, metavar="N", help="how often the rows are shuffled into folds")
    folds.add_argument("--time", metavar="COLUMN", help="hold out periods of this, and train only on their past")
    folds.add_argument("--measure", choices=list(MEASURES), default="deviance", help="what is judged on held-out rows")
    folds.add_argument("--seed", type=int, default=0, help="seeds the folds (default: 0)")
    return model


def count_or_loo(text: str) -> int | str:
    return text if text == "loo" else int(text)


def _add_glm(verbs: Any) -> Any:
    verb = _verb(
        verbs,
        "glm",
        "fit without a penalty, with standard errors, tests and diagnoses",
        "Fits a generalised linear model, and prints its estimates and diagnoses.",
        'examples/diabetes.csv --formula "y ~ bmi + ltg + C(sex)"',
        'policies.csv --formula "claims ~ area + bs(age, df=4)" --family poisson --exposure years',
    )
    verb.add_argument("data", type=Path, metavar="DATA", help=_TABLES)
    model = _add_column_options(verb)
    model.add_argument("--firth", action="store_true", help="Firth's fit, which is finite under separation")
    model.add_argument("--covariance", choices=KINDS, default="model", help="all but the first are robust")
    model.add_argument("--clusters", metavar="COLUMN", help="rows with the same value here may be dependent")
    model.add_argument(
        "--weight-kind", choices=["frequency", "precision"], help="whether weights repeat rows or divide variances"
    )
    _add_outputs(verb)
    return verb


def _add_infer(verbs: Any) -> Any:
    verb = _verb(
        verbs,
        "infer",
        "say which columns can be reported, allowing for their selection",
        "Tests each column with the debiased lasso or by sample splitting, or finds those that\n"
        "are selected stably. There may be far more columns than rows.",
        "genes.csv --target response --unpenalised age sex --out tests.csv",
        "genes.csv --target tumour --method stability --report stability.html",
    )
    verb.add_argument("data", type=Path, metavar="DATA", help="any kind of file that fit reads")
    model = _add_column_options(verb)
    model.add_argument("--unpenalised", "--unpenalized", **_NAMES, help="columns that are always in the model")
    model.add_argument("--weight-kind", choices=["frequency", "precision"], help="as for riata glm")
    method = verb.add_argument_group("method")
    method.add_argument(
        "--method", choices=["debias", "split", "stability", "bootstrap"], default="debias", help="default: debias"
    )
    method.add_argument("--columns", **_NAMES, help="debias tests only these")
    method.add_argument("--splits", type=int, metavar="N", help="for split (default: 50)")
    method.add_argument("--resamples", type=int, metavar="N", help="for stability and bootstrap (default: 100)")
    method.add_argument(
        "--false-selections", type=float, metavar="E", help="the most that stability may expect (default: 1)"
    )
    method.add_argument("--max-columns", type=int, metavar="Q", help="the size of each resample's selection")
    method.add_argument("--seed", type=int, default=0, help="seeds the resamples (default: 0)")
    _add_outputs(verb, "FILE.csv", "write a row for every column")
    return verb


def _add_predict(verbs: Any) -> Any:
    verb = _verb(
        verbs,
        "predict",
        "predict from a saved model",
        "Writes a CSV row for each row of DATA, reading it a part at a time. Columns are\n"
        "matched by name. A binomial model gives the later label's probability, and the class.\n"
        "Several classes or responses get a column each.",
        "model.riata new.csv --id patient --out predictions.csv",
    )
    verb.add_argument("model", type=Path, metavar="MODEL", help="a file written by --out or by save()")
    verb.add_argument("data", type=Path, metavar="DATA", help="any kind of file that fit reads")
    verb.add_argument("--out", type=Path, metavar="FILE", help="a .csv or .tsv file (default: standard output)")
    verb.add_argument("--id", **_NAMES, help="columns to copy to the output")
    verb.add_argument(
        "--interval",
        type=float,
        nargs="?",
        const=0.95,
        metavar="LEVEL",
        help="add limits for a glm's mean (default level: 0.95)",
    )
    verb.add_argument(
        "--unseen", choices=["error", "average"], default="error", help="what to do with a level that the fit never saw"
    )
    verb.add_argument("--exposure", metavar="COLUMN", help="default: the column that the fit used")
    verb.add_argument("--offset", metavar="COLUMN", help="default: the column that the fit used")
    verb.add_argument("--strata", metavar="COLUMN", help="default: the column that the fit used")
    verb.add_argument("--times", type=float, nargs="+", metavar="T", help="add a cox model's survival at these times")
    verb.add_argument("--json", action="store_true", help="write a JSON object on each line, in place of CSV")
    return verb


def _add_column_options(verb: Any) -> Any:
    columns = verb.add_argument_group("columns")
    response = columns.add_mutually_exclusive_group()
    response.add_argument(
        "--target",
        metavar="COLUMN",
        action="append",
        help="the column to predict from all others; for .npy, its number or a second .npy file. "
        "Repeat it for several responses, or for cox: any start, the time, then the event",
    )
    response.add_argument("--formula", help='the response and the terms, as in "y ~ a * b + log(c)"')
    columns.add_argument("--drop", **_NAMES, help="columns that are not predictors")
    columns.add_argument("--categorical", **_NAMES, help="columns whose values are levels, whatever they look like")
    columns.add_argument("--weights", metavar="COLUMN", help="each row's weight")
    columns.add_argument("--exposure", metavar="COLUMN", help="the time or size that a count is proportional to")
    columns.add_argument("--offset", metavar="COLUMN", help="added to the linear predictor")
    columns.add_argument("--strata", metavar="COLUMN", help="for cox, each value has its own baseline hazard")
    columns.add_argument(
        "--missing", choices=POLICIES, default="error", help="drop rows with gaps, or impute the predictors"
    )
    model = verb.add_argument_group("model")
    model.add_argument(
        "--family", choices=[*BY_NAME, "tweedie"], metavar="F", help=f"{', '.join(BY_NAME)} or tweedie; {_IMPLIED}"
    )
    model.add_argument(
        "--link", choices=list(LINKS), metavar="L", help=f"{', '.join(LINKS)}; default: the family's usual one"
    )
    model.add_argument("--power", type=float, help="the tweedie family's, from 1 to 3")
    model.add_argument("--shape", type=float, help="the negative_binomial family's (default: estimated)")
    model.add_argument("--ties", choices=["efron", "breslow"], help="the cox family's (default: efron)")
    resources = verb.add_argument_group("resources")
    resources.add_argument("--memory", metavar="SIZE", help="such as 2GB, for a large .npy or Parquet file")
    resources.add_argument("--device", choices=["cpu", "cuda"], help="cuda multiplies dense data on the GPU")
    resources.add_argument("--jobs", type=int, metavar="N", help="the number of threads (default: all cores)")
    return model


def _add_outputs(verb: Any, out: str = "MODEL", saved: str = "save the model, for riata predict or riata.load") -> Any:
    outputs = verb.add_argument_group("output")
    outputs.add_argument("--json", action="store_true", help="print JSON in place of text")
    outputs.add_argument("--report", type=Path, metavar="FILE.html", help="write a page with plots and diagnoses")
    outputs.add_argument("--out", type=Path, metavar=out, help=saved)
    return outputs


def _add_file_options(verb: Any) -> None:
    file = verb.add_argument_group("reading the file")
    file.add_argument("--skip", type=int, default=0, metavar="LINES", help="the number of lines above the header")
    file.add_argument(
        "--skip-after", type=int, default=0, metavar="ROWS", help="the number of rows under it, such as units"
    )
    file.add_argument(
        "--decimal", choices=[".", ","], default=".", metavar="MARK", help="the decimal mark: . (default) or ,"
    )
    file.add_argument(
        "--separator", metavar="CHARACTER", help="default: whichever of , ; | and tab splits the header most"
    )
    file.add_argument("--encoding", default="utf-8", help="such as cp1252, utf-16, cp932 or cp949 (default: utf-8)")
    file.add_argument("--sheet", help="the sheet of an xlsx file, if several have data")
    file.add_argument(
        "--na", nargs="*", metavar="TEXT", help="the spellings of a missing value, in place of the usual ones"
    )
    file.add_argument("--lower-case", action="store_true", help="merge labels that differ only in case or spaces")
