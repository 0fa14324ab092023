"""A Parquet file, or a folder of them. One that is too large for memory is decoded once, into a temporary file."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from riata import mapped
from riata.arrays import spans
from riata.errors import InputError
from riata.lazy import lazy
from riata.tables.frame import Column, Frame
from riata.tables.source import Source, as_numbers, index_columns
from riata.workers import Workers

SUFFIXES = (".parquet", ".pq")
_PLAIN_NUMBER = re.compile(r"0|-?[1-9]\d{0,8}|__HIVE_DEFAULT_PARTITION__")  # the last is a gap
_COPIES = 6  # of a column, in Arrow's buffers and on the way out of them


def is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in SUFFIXES


@contextmanager
def reading(path: Path) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except pyarrow.ArrowMemoryError:
        raise
    except (pyarrow.ArrowException, OSError) as problem:
        raise InputError(f"{path} cannot be read as Parquet: {problem}") from None


def dataset_of(path: Path) -> Any:
    """A folder's files follow each other by name, with part-9 before part-10. A name like year=2024 is a column."""
    from pyarrow import dataset

    if not path.exists():
        raise InputError(f"{path} is not a file")
    with reading(path):
        found = dataset.dataset(path, format="parquet", partitioning=_folder_columns(path) if path.is_dir() else None)
        parts = sorted(found.get_fragments(), key=lambda part: re.sub(r"\d+", lambda m: m[0].zfill(20), part.path))
        if not parts:
            raise InputError(f"{path} has no Parquet files")
        schemas = [found.schema, *(part.physical_schema for part in parts[1:])]
        schema = _unified(schemas) if parts[1:] else found.schema
        if indexes := sorted({name for each in schemas for name in index_columns(each)}):  # not only the first file's
            schema = schema.with_metadata({"pandas": json.dumps({"index_columns": indexes})})
        return dataset.FileSystemDataset(parts, schema, found.format, found.filesystem)


def _folder_columns(path: Path) -> Any:
    """Arrow would read key=007 as the number 7, so a key with such a value is declared to be text."""
    import pyarrow
    from pyarrow import dataset

    files = dataset.dataset(path, pyarrow.schema([]), "parquet").files
    folders = (name for file in files for name in Path(os.path.relpath(file, path)).parent.parts)
    pairs = [name.split("=", 1) for name in dict.fromkeys(folders) if "=" in name]
    if not any(re.fullmatch(r"0\d+", value) for _, value in pairs):
        return "hive"
    texts = {key for key, value in pairs if not _PLAIN_NUMBER.fullmatch(value)}
    types = {unquote(key): "string" if key in texts else "int32" for key, _ in pairs}
    return dataset.partitioning(pyarrow.schema(types), flavor="hive")


def _unified(schemas: list[Any]) -> Any:
    """A column is categories only if every file that has values for it says so."""
    import pyarrow
    from pyarrow.types import is_dictionary, is_null

    plain = {field.name for each in schemas for field in each if not (is_dictionary(field.type) or is_null(field.type))}

    def decoded(field: Any) -> Any:
        return field.with_type(field.type.value_type) if is_dictionary(field.type) and field.name in plain else field

    schemas = [pyarrow.schema(map(decoded, each), each.metadata) for each in schemas]
    return pyarrow.unify_schemas(schemas, promote_options="permissive")


class ParquetSource(Source):
    """Its columns are read as those of an Arrow table are, a few at a time."""

    def __init__(self, path: Path, memory: int | None, chosen: Mapping[str, int] | None = None) -> None:
        """`chosen` keeps the columns at some places, under names of their own."""
        self._path, self._dataset = path, dataset_of(path)
        empty = self._dataset.schema.empty_table()
        if chosen is not None:
            empty = empty.select(list(chosen.values())).rename_columns(list(chosen))
        super().__init__(empty)
        self._stored = self.names if chosen is None else [self._dataset.schema.names[j] for j in chosen.values()]
        with reading(path):
            self.n_rows = self._dataset.count_rows()
        self._memory = mapped.budget_for(sum(Path(file).stat().st_size for file in self._dataset.files), memory)

    def fits_in_memory(self, n_columns: int) -> bool:
        return _COPIES * 4 * self.n_rows * n_columns <= self._memory

    def read(
        self, wanted: Sequence[str], number_names: Sequence[str], labelled: Collection[str], workers: Workers
    ) -> Frame:
        names = [*wanted, *number_names]
        self.places(names)
        if self.fits_in_memory(len(names)):
            return self._part(names).read(wanted, number_names, labelled, workers)
        numeric = [name for name in wanted if self.names[self._places[name]] not in self.not_numeric]
        places = dict(zip(numeric, mapped.columns_on_disk(list(map(self._dtype, numeric)), self.n_rows), strict=True))
        numbers = mapped.zeros_on_disk(
            (len(number_names), self.n_rows), mapped.holding(list(map(self._dtype, number_names)))
        )
        columns: dict[str, Column] = {}
        for span in spans(len(names), self._memory // (_COPIES * 8 * self.n_rows)):
            part = self._part(names[span]).read(names[span], (), labelled, workers).columns
            for j, name in enumerate(names[span], span.start - len(wanted)):
                if j >= 0:
                    numbers[j] = as_numbers(part[name], name)
                elif name in places:
                    places[name][:], columns[name] = part[name], places[name]
                else:
                    columns[name] = part[name]
            del part
        return Frame(columns, self.n_rows, number_names, numbers if number_names else ())

    def _part(self, names: Sequence[str]) -> Source:
        import pyarrow

        with reading(self._path):
            keys = [self._stored[j] for j in self.places(names)]
            table = self._dataset.to_table(keys, batch_size=1 << 20, fragment_readahead=1, batch_readahead=1)
        # Categories keep their order, as pandas and the command read them.
        columns = [
            column.cast(pyarrow.dictionary(kind.index_type, kind.value_type, True))
            if pyarrow.types.is_dictionary(kind := column.type)
            else column
            for column in table.unify_dictionaries().columns
        ]
        return Source(pyarrow.table(columns, list(names)))

    def _dtype(self, name: str) -> Any:
        """One that also has room for the column's gaps."""
        if self.names[place := self._places[name]] in self.not_numeric:
            return np.dtype(float)
        key = self._stored[place]
        dtype = np.dtype(self._dataset.schema.field(key).type.to_pandas_dtype())
        if dtype.kind == "O":
            return np.dtype(float)
        return dtype if key in self._complete else np.result_type(dtype, np.float32)

    @lazy
    def _complete(self) -> set[str]:
        """The columns that the files' statistics show to have no gaps."""
        complete = set(self._stored)
        for part in self._dataset.get_fragments():
            for group in map(part.metadata.row_group, range(part.metadata.num_row_groups)):
                chunks = [
                    (chunk.path_in_schema, chunk.statistics) for chunk in map(group.column, range(group.num_columns))
                ]
                complete &= {name for name, facts in chunks if facts and facts.has_null_count and not facts.null_count}
        return complete


def opened(X: Any, memory: int | None = None) -> Any:
    """What is in the file if X is a path, and else X."""
    if not isinstance(X, str | Path):
        return X
    if (path := Path(X)).suffix.lower() == ".npy":
        return mapped.read_array(path)
    if not X or "~ " in str(X) or not is_parquet(path):
        raise InputError(
            f"X is {str(X)!r}, but it must be data, or the path of a .npy file or of a Parquet file or folder; "
            'a formula goes by name, as in (table, formula="y ~ a + b")'
        )
    return ParquetSource(path, memory)
