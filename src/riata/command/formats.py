"""Opens each kind of table file as a header and a stream of Arrow columns."""

from __future__ import annotations

import codecs
import csv
import io
import itertools
import re
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow
import pyarrow.compute
import pyarrow.csv

from riata.errors import InputError, listing
from riata.tables import parquet
from riata.tables.source import index_columns

_NUMBER = re.compile(r" *-?[\d.,]*\d(e[-+]?\d+)?")
_SEPARATORS = ",;\t|"
_BLOCK_BYTES = 4 << 20
_BATCH_CELLS = 1 << 20
_LONGEST_HEADER = 32 << 20
_OTHER_FORMATS = (
    ".xls",
    ".ods",
    ".json",
    ".rds",
    ".rdata",
    ".sav",
    ".dta",
    ".sas7bdat",
    ".zip",
    ".xz",
    ".npz",
    ".riata",
)


class Sheet(NamedTuple):
    header: list[str]
    batches: Iterator[list[Any]]
    is_typed: bool = False
    """Whether the file says which columns are text, and which cells are missing."""
    index_names: Sequence[str] = ()
    """Columns that are no predictors, though they can be named."""


@contextmanager
def opened(file: Path, options: Namespace) -> Iterator[Sheet]:
    if options.skip < 0 or options.skip_after < 0:
        raise InputError("--skip and --skip-after cannot be negative")
    suffix = file.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{file} is not a kind of table that riata reads; save it as CSV, Parquet or xlsx")
    read = _parquet if parquet.is_parquet(file) else _workbook if suffix in (".xlsx", ".xlsm") else _delimited
    try:
        sheet = read(file, options)
        yield sheet._replace(
            header=[name.strip() for name in sheet.header], batches=_after(sheet.batches, options.skip_after)
        )
    except (UnicodeError, pyarrow.ArrowException, csv.Error, OSError) as problem:
        if getattr(problem, "errno", None):  # the system's failure, and not the content's
            raise
        if isinstance(problem, UnicodeError) or "invalid UTF8" in str(problem):
            raise InputError(
                f"{file} is not {options.encoding.upper()} text; name its --encoding, "
                "such as cp1252, utf-16, cp932 or cp949"
            ) from None
        raise InputError(f"{file} cannot be read: {str(problem).splitlines()[0]}") from None


def _after(batches: Iterator[list[Any]], count: int) -> Iterator[list[Any]]:
    for columns in batches:
        yield [column[count:] for column in columns] if count else columns
        count = max(count - len(columns[0]), 0)


def _delimited(file: Path, options: Namespace) -> Sheet:
    try:
        encoding = codecs.lookup(options.encoding).name
        stream = io.TextIOWrapper(
            pyarrow.input_stream(file), "utf-8-sig" if encoding == "utf-8" else encoding, newline=""
        )
    except LookupError:
        raise InputError(f"--encoding {options.encoding!r} is not known; try cp1252, utf-16, cp932 or cp949") from None
    separators = options.separator.replace("\\t", "\t") if options.separator else _SEPARATORS
    if options.separator and not (len(separators) == 1 and separators.isascii() and separators not in '"\r\n'):
        raise InputError(f"--separator must be one character, not {options.separator!r}")
    with stream:
        lines = enumerate(iter(lambda: stream.readline(_LONGEST_HEADER), ""))
        above, first = next(
            ((i, line) for i, line in lines if i >= options.skip and line.strip(f' "\r\n{separators}')), (0, "")
        )
        if not first:
            raise InputError(f"{file} has no rows of data")
        separator = max(separators, key="".join(first.split('"')[::2]).count)
        reader = csv.reader(
            itertools.chain([first], (line for _, line in lines)), delimiter=separator, skipinitialspace=True
        )
        header = next(reader)
    names, ragged = list(map(str, range(len(header)))), []

    def on_ragged(row: Any) -> str:
        if not row.text.strip(f' \t"{separator}'):
            return "skip"
        ragged.append(row)
        return "error"

    def batches() -> Iterator[list[Any]]:
        size = min(max(_BLOCK_BYTES, 4000 * len(header), 2 * len(first)), 1 << 30)
        reading = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=size, skip_rows=above + reader.line_num, column_names=names, encoding=encoding
        )
        parsing = pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged)
        # Cells stay text here, so that the first one that is not a number can be named.
        converting = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, "string"), null_values=[""], strings_can_be_null=True
        )
        try:
            with pyarrow.csv.open_csv(file, reading, parsing, converting) as rows:
                yield from (_with_closed_quotes(batch.columns, header, separator) for batch in rows)
        except pyarrow.ArrowInvalid as problem:
            if ragged:
                raise InputError(_on_ragged(ragged[0], len(header))) from None
            if "Could not skip" not in str(problem) and "Empty CSV" not in str(problem):  # else the header is all
                raise

    return Sheet(header, batches())


def _with_closed_quotes(columns: list[Any], header: list[str], separator: str) -> list[Any]:
    """A cell may span lines, but if those look like rows, a stray quote has swallowed them."""
    for name, column in zip(header, columns, strict=True):
        if (data := column.buffers()[2]) and b"\n" in data.to_pybytes():
            for cell in column.filter(pyarrow.compute.match_substring(column, "\n")).to_pylist():
                first, *lines = (line.split(separator) for line in cell.strip().splitlines() or [""])
                if 2 * sum(len(line) == len(header) and any(map(_NUMBER.fullmatch, line)) for line in lines) > len(
                    lines
                ):
                    start = separator.join(first)[:40]
                    raise InputError(
                        f"column {name!r} has a quote before {start!r} that is never closed; close or remove it"
                    )
    return columns


def _on_ragged(row: Any, width: int) -> str:
    amount = "many" if row.actual_columns > width else "few"
    return (
        f"the row {row.text[:60]!r} has too {amount} cells: {row.actual_columns}, where the header has {width}; "
        "every row needs one for each name. If the header's line is a title, pass over it with --skip"
    )


def _parquet(file: Path, options: Namespace) -> Sheet:
    dataset = parquet.dataset_of(file)
    header = dataset.schema.names
    batches = dataset.to_batches(
        batch_size=max(_BATCH_CELLS // max(len(header), 1), 1024), batch_readahead=1, fragment_readahead=1
    )
    return Sheet(header, (batch.columns for batch in batches), True, index_columns(dataset.schema))


def _workbook(file: Path, options: Namespace) -> Sheet:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no data
            cells = _sheet_cells(file, options.sheet)[options.skip :]
    except InputError:
        raise
    except Exception as problem:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"{file} cannot be read as xlsx: {problem}") from None

    def text(cell: object) -> str | None:
        return (
            None if cell is None else str(cell).replace(".", options.decimal) if isinstance(cell, float) else str(cell)
        )

    rows = [list(map(text, row)) for row in itertools.dropwhile(lambda row: all(cell is None for cell in row), cells)]
    if not rows:
        raise InputError(f"{file} has no rows of data")
    columns = list(itertools.zip_longest(*rows))
    return Sheet(
        [column[0] or "" for column in columns], iter([[pyarrow.array(column[1:], "string") for column in columns]])
    )


def _sheet_cells(file: Path, wanted: str | None) -> list[tuple[Any, ...]]:
    import openpyxl

    with file.open("rb") as stream:
        sheets = {
            sheet.title: sheet for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
        }
        for sheet in sheets.values():
            sheet.reset_dimensions()  # some writers state them wrongly
        filled = [
            name for name, sheet in sheets.items() if any(cell is not None for row in sheet.values for cell in row)
        ]
        if wanted not in sheets and (wanted is not None or len(filled) > 1):
            raise InputError(f"{file} has the sheets {listing(filled)}; choose one with --sheet")
        return list(sheets[wanted or filled[0]].values) if wanted or filled else []
