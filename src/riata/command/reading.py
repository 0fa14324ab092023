"""From a file to the table or matrix that the verbs take."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import pyarrow.compute as compute

from riata.command.cells import ColumnReader, Kind
from riata.command.formats import Sheet
from riata.errors import InputError, listing
from riata.mapped import read_array
from riata.names import repeated
from riata.preparation import thread_count
from riata.progress import Progress
from riata.workers import Workers

SVMLIGHT = (".svm", ".svmlight", ".libsvm")


def require_file(file: Path) -> None:
    if not (file.is_file() or file.is_dir()):
        raise InputError(f"{file} is not a file")


def is_matrix(file: Path) -> bool:
    return file.suffix.lower() in (".npy", *SVMLIGHT)


def read_matrix(file: Path) -> Any:
    if (X := read_array(file)).ndim != 2:
        raise InputError(f"{file} must have rows and columns, but its shape is {X.shape}")
    return X


def read_svmlight(file: Path) -> tuple[Any, Any]:
    """Index j is always column j, so that files agree whether they count from 0 or from 1."""
    try:
        from sklearn.datasets import load_svmlight_file
    except ImportError:
        raise InputError('svmlight files need scikit-learn: pip install "riata[sklearn]"') from None
    try:
        return load_svmlight_file(str(file), zero_based=True)
    except (ValueError, OverflowError) as problem:
        raise InputError(f"{file} cannot be read as svmlight: {problem}") from None


class Header:
    def __init__(self, names: Sequence[str]) -> None:
        if twice := repeated(list(filter(None, names))):
            raise InputError(f"the header repeats {listing(twice)}; if that line is a title or data, see --skip")
        self.names, self._places = names, {name: j for j, name in enumerate(names)}
        folded = Counter(name.casefold() for name in names)
        self._loose = {name.casefold(): j for j, name in enumerate(names) if folded[name.casefold()] == 1}

    def place(self, name: str, asker: str) -> int:
        """Letter case matters only where it tells two columns apart."""
        if (place := self._places.get(name, self._loose.get(name.strip().casefold()))) is None:
            shown = listing([other[:60] for other in self.names if other], 12)
            raise InputError(
                f"{asker} names {name!r}, but the header is {shown}; "
                "if that is a title, pass over its lines with --skip; if it is garbled, see --encoding and --separator"
            )
        return place


def filled_batches(sheet: Sheet) -> Iterator[list[Any]]:
    """Without the rows that are wholly blank."""
    for columns in sheet.batches:
        is_blank = np.ones(len(columns[0]), bool)
        for column in columns:
            if sheet.is_typed or not is_blank.any():
                break
            is_blank &= compute.utf8_is_space(column).fill_null(True).to_numpy(zero_copy_only=False)
        else:
            if is_blank.any():
                columns = [column.filter(~is_blank) for column in columns]
        if len(columns[0]):
            yield columns


def read_table(sheet: Sheet, wanted: Mapping[str, tuple[int, Kind]], options: Namespace) -> Any:
    """A data frame of the `wanted` columns, each from its place in the header."""
    readers = [
        (place, ColumnReader(name, kind, options, is_typed=sheet.is_typed)) for name, (place, kind) in wanted.items()
    ]
    team, batches = Workers(thread_count(options.jobs)), filled_batches(sheet)

    def read(progress: Progress) -> None:
        if (columns := next(batches, None)) is None:
            raise InputError(f"{options.data} has no rows of data")
        while columns is not None:  # the next batch is parsed while this one is converted
            tasks = [partial(next, batches, None), *(partial(reader.add, columns[place]) for place, reader in readers)]
            progress.advance(count := len(columns[0]))
            columns = team.map(lambda task: task(), tasks, None if count > 2000 else 1)[0]

    with Progress(None, "rows") as progress:
        team.run(partial(read, progress), long=False)
    return pandas.DataFrame({reader.name: reader.column(checks_text=True) for _, reader in readers}, copy=False)
