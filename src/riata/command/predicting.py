"""`riata predict`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import pandas

import riata
from riata.arrays import spans
from riata.command import formats, reading
from riata.command.cells import ColumnReader, Kind, as_text
from riata.command.output import as_json, delimited, renumbered, text_suffix
from riata.errors import InputError
from riata.files import replacing
from riata.names import NumberedNames
from riata.progress import Progress
from riata.results.text import as_label
from riata.tables import table_of

_BATCH_CELLS = 1 << 22

Batch = tuple[Any, dict[str, list[Any]]]
"""Rows to predict, and the columns to carry through."""


def predict(options: Namespace) -> None:
    model = riata.load(options.model)
    model = model.one_se if isinstance(model, riata.CV) else model
    if isinstance(model, riata.Path):
        raise InputError(f"{options.model} holds a whole path; save one of its models, as in path[i].save(...)")
    if options.interval is not None and not isinstance(model, riata.GLM):
        raise InputError("--interval needs a model from riata glm; a penalised one has no valid intervals")
    suffix = text_suffix(options.out)
    reading.require_file(options.data)
    options.na = model.schema.missing_spellings if options.na is None else options.na
    options.lower_case |= model.schema.folds_case
    batches = (_from_matrix if reading.is_matrix(options.data) else _from_table)(model, options)
    with (
        replacing(options.out) if options.out else nullcontext(sys.stdout.buffer) as stream,
        Progress(None, "rows") as progress,
    ):
        done = 0
        for rows, carried in batches:
            try:
                found = _predictions(model, rows, options)
            except InputError as error:
                raise InputError(renumbered(str(error), done)) from None
            if clash := carried.keys() & found.keys():
                raise InputError(f"--id {clash.pop()!r} has the name of an output column")
            text = (
                _json_lines(carried | found)
                if options.json
                else delimited(carried | found, suffix, has_header=not done)
            )
            stream.write(text.encode("utf-8", "backslashreplace"))
            done += rows.shape[0]
            progress.advance(rows.shape[0])
        stream.flush()
        if not done:
            raise InputError(f"{options.data} has no rows of data")


def _predictions(model: riata.Model, rows: Any, options: Namespace) -> dict[str, list[Any]]:
    given = {"offset": options.offset, "exposure": options.exposure, "unseen": options.unseen}
    means = model.predict(rows, **given).T.tolist()
    names = [f"prediction_{name}" for name in model.outputs]
    found = dict(zip(names, means, strict=True)) if names else {"prediction": means}
    if options.times:
        curves = model.survival(
            rows, options.times, strata=options.strata, offset=options.offset, unseen=options.unseen
        )
        found |= {
            f"survival_{time:.15g}": values for time, values in zip(options.times, curves.T.tolist(), strict=True)
        }
    if model.classes is not None:
        found["class"] = model.predict(rows, kind="class", **given).tolist()
        found["class"] = list(map(as_label, found["class"])) if model.outputs else found["class"]
    if isinstance(model, riata.GLM) and options.interval is not None:
        found["lower"], found["upper"] = model.predict_interval(rows, options.interval, **given).T.tolist()
    return found


def _from_table(model: riata.Model, options: Namespace) -> Iterator[Batch]:
    layout = model.schema.layout
    names = [*layout.encoding.numbers, *layout.encoding.variables] if layout else model.schema.input_names
    labelled, roles = set(layout.labelled if layout else ()), (layout and layout.roles) or {}
    kinds: dict[str, Kind] = {name: "labels" if name in labelled else "numbers" for name in names}
    for role in "offset", "exposure":
        if (name := getattr(options, role) or roles.get(role)) is not None:
            kinds.setdefault(name, "numbers")
    if options.times and (name := options.strata or roles.get("strata")) is not None:
        kinds[name] = "labels"
    with formats.opened(options.data, options) as sheet:
        header, done = reading.Header(sheet.header), 0
        places, ids = (
            {name: header.place(name, "the model") for name in kinds},
            [header.place(name, "--id") for name in options.id],
        )
        # A model that expects gaps may be given a row of nothing else, which needs its line of output.
        expects_gaps = layout is not None and layout.missing != "error"
        for columns in sheet.batches if expects_gaps else reading.filled_batches(sheet):
            readers = {
                name: ColumnReader(name, kind, options, is_typed=sheet.is_typed, first_row=done)
                for name, kind in kinds.items()
            }
            for name, reader in readers.items():
                reader.add(columns[places[name]])
            cells = {name: reader.column(checks_text=False) for name, reader in readers.items()}
            carried = {header.names[j]: as_text(columns[j], header.names[j]).to_pylist() for j in ids}
            yield pandas.DataFrame(cells, pandas.RangeIndex(len(columns[0])), copy=False), carried
            done += len(columns[0])


def _from_matrix(model: riata.Model, options: Namespace) -> Iterator[Batch]:
    if options.id:
        raise InputError("--id needs a table; a matrix's rows are written in order")
    if options.data.suffix.lower() in reading.SVMLIGHT:
        if model.schema.layout is not None or not isinstance(model.schema.input_names, NumberedNames):
            raise InputError("the model's columns have names, so it cannot predict from a svmlight file")
        X = reading.read_svmlight(options.data)[0]
        # A later column was 0 in every training row, so it has no effect.
        X.resize((X.shape[0], len(model.schema.input_names)))
        yield X, {}
        return
    X, layout = reading.read_matrix(options.data), model.schema.layout
    is_positional = layout is None or (layout.takes_arrays and X.shape[1] == len(model.schema.input_names))
    for rows in spans(len(X), _BATCH_CELLS // max(X.shape[1], 1)):
        yield X[rows] if is_positional else table_of(X[rows], NumberedNames(X.shape[1])), {}


def _json_lines(columns: dict[str, list[Any]]) -> str:
    return "".join(as_json(dict(zip(columns, row, strict=True))) + "\n" for row in zip(*columns.values(), strict=True))
