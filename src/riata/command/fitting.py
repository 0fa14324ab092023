"""`riata fit`, `compare`, `glm` and `infer`."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas

import riata
from riata import checks, report
from riata.command import formats, reading
from riata.command.cells import Kind
from riata.command.output import (
    as_json,
    delimited,
    describe_comparison,
    describe_cv,
    describe_finding,
    describe_glm,
    in_command_terms,
    text_suffix,
)
from riata.errors import InputError, listing
from riata.files import replacing
from riata.mapped import read_array
from riata.names import NumberedNames
from riata.tables import Labels, Source, is_table, parquet, source_of, table_of
from riata.tables.formula import Formula
from riata.workers import Workers

_ROLES: dict[str, Kind] = {
    "weights": "numbers",
    "exposure": "numbers",
    "offset": "numbers",
    "strata": "labels",
    "clusters": "labels",
    "fold_groups": "labels",
    "time": "labels",
}
_SETTINGS: dict[str, Any] = {
    "power": riata.Tweedie,
    "shape": riata.NegativeBinomial,
    "ties": riata.Cox,
    "threshold": riata.Huber,
    "grouped": riata.Multinomial,
}
_METHODS: dict[str, tuple[Callable[..., Any], set[str]]] = {
    "debias": (riata.debias, {"columns"}),
    "split": (riata.sample_split, {"splits"}),
    "stability": (riata.stability, {"resamples", "max_columns", "false_selections"}),
    "bootstrap": (partial(riata.stability, bootstrap=True), {"resamples", "max_columns"}),
}
_METHOD_OPTIONS = set().union(*(known for _, known in _METHODS.values()))


def fit(options: Namespace) -> str:
    X, shared, note = _data(options)
    own = _chosen(options, "l1_ratio", "relax", "corrected", "adaptive", "concavity")
    cv = riata.fit_cv(X, **shared, **_search_options(options), **own, penalty=options.penalty or "elastic_net")
    saved = {"one-se": cv.one_se, "best": cv.best, "cv": cv}[options.save]
    if options.save == "best" and options.out:
        note += "The saved model is the one with the least error.\n"
    return _finish(options, cv, saved, note, lambda: describe_cv(cv, _one_or_all(options.target)))


def compare(options: Namespace) -> str:
    X, shared, note = _data(options)
    methods = {"methods": options.methods} if options.methods else {}
    found = riata.compare(X, **shared, **_search_options(options), **methods, inner_folds=options.inner_folds)
    return as_json(describe_comparison(found), indent=2) if options.json else note + in_command_terms(found.summary())


def _search_options(options: Namespace) -> dict[str, Any]:
    names = "folds", "fold_groups", "repeats", "time", "measure", "seed", "degree", "z_limit", "lasso_share"
    if options.group and options.group_terms:
        raise InputError("give --group or --group-terms, not both; a factor that --group names enters whole")
    groups = {name: number for number, names in enumerate(options.group) for name in names}
    if len(groups) < sum(map(len, options.group)):
        raise InputError("--group names a column twice, and groups cannot overlap")
    return _chosen(options, *names, *["standardize"] * (not options.standardize)) | {
        "penalty_factor": dict.fromkeys(options.unpenalised, 0) or None,
        "feature_groups": "terms" if options.group_terms else groups or None,
    }


def glm(options: Namespace) -> str:
    X, shared, note = _data(options)
    own = _chosen(options, "firth", "covariance", "clusters", "weight_kind")
    fitted = riata.fit_glm(X, **shared, **own)
    return _finish(options, fitted, fitted, note, lambda: describe_glm(fitted))


def infer(options: Namespace) -> str:
    verb, known = _METHODS[options.method]
    own = {name: value for name in _METHOD_OPTIONS if (value := getattr(options, name)) not in (None, [])}
    if unused := own.keys() - known:
        raise InputError(f"--{min(unused).replace('_', '-')} does not go with --method {options.method}")
    suffix, (X, shared, note) = text_suffix(options.out), _data(options)
    own |= {"columns": options.columns} if options.columns else {}  # as the header spells them
    factors = dict.fromkeys(options.unpenalised, 0) or None
    found = verb(X, **shared, **own, penalty_factor=factors, weight_kind=options.weight_kind, seed=options.seed)
    if options.out:
        columns = {name: values.tolist() for name, values in found.table().columns.items()}
        text = delimited({"term": list(found.feature_names), **columns}, suffix, has_header=True)
        with replacing(options.out) as stream:
            stream.write(text.encode("utf-8", "backslashreplace"))
    if options.report:
        found.report(options.report, report.Origin(str(options.data), options.command_line))
    if options.json:
        return as_json(describe_finding(found, options.method), indent=2)
    return note + in_command_terms(repr(found))


def _chosen(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names}


def _finish(options: Namespace, result: Any, saved: Any, note: str, describe: Callable[[], Any]) -> str:
    if options.out:
        _remembering(options, saved).save(options.out)
    if options.report:
        report.write(result, options.report, report.Origin(str(options.data), options.command_line))
    return as_json(describe(), indent=2) if options.json else note + in_command_terms(result.summary())


def _remembering(options: Namespace, result: Any) -> Any:
    """The result with the options that decided what the file's cells mean."""
    if isinstance(result, riata.CV):
        return replace(result, path=_remembering(options, result.path))
    if options.na is None and not options.lower_case:
        return result
    spellings = None if options.na is None else tuple(options.na)
    return replace(result, schema=replace(result.schema, missing_spellings=spellings, folds_case=options.lower_case))


def _data(options: Namespace) -> tuple[Any, dict[str, Any], str]:
    """X, the options that the verbs share, and a note on the family if it was implied."""
    if options.family == "tweedie" and options.power is None:
        raise InputError("--family tweedie and --power go together, as in --family tweedie --power 1.5")
    reading.require_file(options.data)
    if options.data.suffix.lower() in reading.SVMLIGHT:
        X, y = reading.read_svmlight(options.data)
    elif options.target is None and options.formula is None:
        raise InputError("name the column to predict with --target, or give a --formula")
    elif reading.is_matrix(options.data):
        X, y = _from_array(options)
    else:
        X, y = _from_table(options), _one_or_all(options.target)
    shared = _chosen(options, "formula", "link", "weights", "exposure", "offset", "strata", "device", "memory")
    shared |= _chosen(options, "missing", "drop", "categorical") | {"y": y, "n_jobs": options.jobs}
    name, reason = (options.family, "") if options.family else _implied_family(X, y, options)
    return X, shared | {"family": _with_settings(name, options)}, f"{reason}, so the family is {name}.\n" * bool(reason)


def _with_settings(name: str, options: Namespace) -> Any:
    family = name
    for option, kind in _SETTINGS.items():
        if (value := getattr(options, option, None)) is not None and value is not False:
            if kind.name != name:
                raise InputError(f"--family {kind.name} and --{option} go together")
            family = kind(value)
    return family


def _one_or_all(names: list[str] | None) -> Any:
    return names[0] if names and len(names) == 1 else names


def _from_array(options: Namespace) -> tuple[Any, Any]:
    X, targets = reading.read_matrix(options.data), options.target
    names = NumberedNames(X.shape[1])
    if targets and len(targets) == 1 and targets[0].lower().endswith(".npy"):
        is_plain = options.formula is None and not any(getattr(options, role, None) for role in _ROLES)
        return X if is_plain else table_of(X, names), read_array(Path(targets[0]))
    named = targets and [
        names[int(y)] if re.fullmatch(r"-?\d+", y) and -len(names) <= int(y) < len(names) else y for y in targets
    ]
    return table_of(X, names), _one_or_all(named)


def _from_table(options: Namespace) -> Any:
    """Reads the columns that are needed, and respells the options' names as the header has them."""
    with formats.opened(options.data, options) as sheet:
        header, kinds = reading.Header(sheet.header), dict[str, Kind]()

        def spelled(name: str, option: str) -> str:
            return header.names[header.place(name, "--" + option.replace("_", "-"))]

        if options.target:
            options.target = [spelled(name, "target") for name in options.target]
            if len(set(options.target)) < len(options.target):
                raise InputError("--target names a column twice")
            kinds |= dict.fromkeys(options.target, "any" if len(options.target) == 1 else "numbers")
        for option, kind in _ROLES.items():
            if (name := getattr(options, option, None)) is not None:
                setattr(options, option, name := spelled(name, option))
                kinds[name] = kind
        dropped, options.drop = {spelled(name, "drop") for name in options.drop}, None
        options.categorical = [spelled(name, "categorical") for name in options.categorical]
        if options.formula is None:
            options.unpenalised = [spelled(name, "unpenalised") for name in getattr(options, "unpenalised", [])]
            options.columns = [spelled(name, "columns") for name in getattr(options, "columns", [])]
            options.group = [[spelled(name, "group") for name in names] for names in getattr(options, "group", [])]
        taken = {*dropped, *kinds, *sheet.index_names}
        free = [name for name in header.names if name and name not in taken]
        wanted = {
            name: (header.place(name, ""), kinds.get(name, "any"))
            for name in [*kinds, *_predictors(options, header, free)]
        }
        if used := [name for name in wanted if name in dropped and name not in kinds]:
            raise InputError(f"the formula uses {used[0]!r}, which --drop leaves out")
        options.categorical = [name for name in wanted if header.names[wanted[name][0]] in options.categorical]
        wanted |= {name: (wanted[name][0], "labels") for name in options.categorical}
        unnamed = [j for j, name in enumerate(header.names) if not name and "" not in dropped and not options.formula]
        if not unnamed and (source := _too_large(options, wanted)):
            return source
        table = reading.read_table(sheet, wanted | {f"\0{j}": (j, "labels") for j in unnamed}, options)
    for j in unnamed:
        if table.pop(f"\0{j}").notna().any():
            raise InputError(f"column {j + 1} has no name; if it numbers the rows, leave it out with --drop ''")
    return table


def _too_large(options: Namespace, wanted: dict[str, tuple[int, Kind]]) -> Source | None:
    """Parquet data that the library must read from the disk itself."""
    if not parquet.is_parquet(options.data):
        return None
    memory = None if options.memory is None else checks.size(options.memory, "--memory")
    source = parquet.ParquetSource(options.data, memory, {name: place for name, (place, _) in wanted.items()})
    respells = options.na is not None or options.lower_case or options.skip_after
    return None if respells or source.fits_in_memory(len(wanted)) else source


def _predictors(options: Namespace, header: reading.Header, free: list[str]) -> list[str]:
    if options.formula is None:
        if not free:
            raise InputError(f"{options.data} has no column beside {listing(options.target)} to predict it from")
        return free
    responses = Formula.parse(options.formula, free).responses
    taken = {header.names[header.place(name, "--formula")] for response in responses for name in response.variables}
    formula = Formula.parse(options.formula, [name for name in free if name not in taken])
    names = [name for factor in (*formula.responses, *formula.factors) for name in factor.variables]
    if len({header.place(name, "--formula") for name in names}) < len(set(names)):
        raise InputError("the formula spells one column in two ways; match the header's letter case")
    return names


def _implied_family(X: Any, y: Any, options: Namespace) -> tuple[str, str]:
    """Its name, and the reason unless it is the usual one."""
    if options.exposure:
        return "poisson", "There is an exposure"
    if options.strata:
        return "cox", "There are strata"
    name, values, count = "The target", y, len(y) if isinstance(y, list) else np.shape(y)[1] if np.ndim(y) == 2 else 1
    if options.formula is not None and is_table(X):
        responses = Formula.parse(options.formula, source_of(X).names).responses
        for response in responses[-1:]:
            with np.errstate(all="ignore"):
                values = response.evaluate(source_of(X).read(response.variables, (), (), Workers()), {})
            name, values = repr(response.text), getattr(values, "labels", values)
        # A last column of 0 and 1 could as well mark events.
        if (count := len(responses)) == 2 and options.verb == "glm" and not np.isin(values, (0, 1)).all():
            return "binomial", "The response is successes and failures"
    elif isinstance(y, str) and y in X:
        name, values = repr(y), X.read([y], (), (), Workers()).columns[y] if isinstance(X, Source) else X[y]
    if count > 1:
        raise InputError(
            "the response has several columns, so give --family: binomial for successes and failures, cox for times "
            "and events, or gaussian for several responses"
        )
    if isinstance(values, Labels):
        count, is_text = len(values.levels), True
    else:
        column = values if isinstance(values, pandas.Series) else pandas.Series(np.ravel(values))
        is_text = column.dtype.kind not in "biufmM"
        count = column.nunique() if is_text or column.iloc[:1000].nunique() <= 2 else 0
    if count == 2:
        return "binomial", f"{name} has two values"
    return ("multinomial", f"{name} has {count:,} labels") if is_text and count > 2 else ("gaussian", "")
