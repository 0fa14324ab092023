"""Reads a CSV file of numbers."""

from __future__ import annotations

import glob
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from riata.arrays import Array, Floats
from riata.errors import InputError, listing


def read_csv(file: Path, target: str, drop: Sequence[str], skip: int) -> tuple[Floats, Array, list[str]]:
    """The predictors, the target and the predictors' names. A target of two labels may be text."""
    header, cells = _cells(file, skip)
    y = cells[:, _position(header, target, "--target")]
    unused = {_position(header, name, "--drop") for name in [target, *drop]}
    unused |= {j for j, name in enumerate(header) if name in drop}  # several columns may have no name
    used = [j for j in range(len(header)) if j not in unused]
    if not used:
        raise InputError(f"{file} has no column beside {target!r} to predict it from")
    if unnamed := [j + 1 for j in used if not header[j]]:
        raise InputError(f"column {unnamed[0]} has no name; if it numbers the rows, leave it out with --drop ''")
    X = np.column_stack([_numbers(cells[:, j], header[j]) for j in used])
    labels = set(y.tolist())
    is_text = len(labels) == 2 and "" not in labels and not any(map(_is_number, labels))
    return X, np.array(y.tolist()) if is_text else _numbers(y, target), [header[j] for j in used]


def _cells(file: Path, skip: int) -> tuple[list[str], Array]:
    """The header and the cells as text, without the rows and columns that are wholly empty."""
    import duckdb  # slow to import

    if not file.is_file():
        raise InputError(f"{file} is not a file")
    if skip < 0:
        raise InputError("--skip cannot be negative")
    # Nothing is left to be guessed but the separator, so no line is dropped or taken for a comment unasked.
    options: dict[str, Any] = {
        "header": False,
        "all_varchar": True,
        "skiprows": skip,
        "comment": "",
        "null_padding": True,
        "sample_size": -1,
    }
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            columns = connection.read_csv(
                glob.escape(str(file.resolve())), hive_partitioning=False, **options
            ).fetchnumpy()
    except duckdb.Error as problem:
        raise InputError(
            f"{file} cannot be read as CSV; it must be UTF-8, with one separator and one kind of line end. "
            + str(problem).splitlines()[0]
        ) from None
    cells = np.strings.strip(
        np.array([np.ma.filled(column, "") for column in columns.values()], np.dtypes.StringDType()).T
    )
    filled = cells != ""
    cells = cells[filled.any(axis=1)][:, filled.any(axis=0)]
    if len(cells) < 2:
        raise InputError(f"{file} has no rows of data")
    header = cells[0].tolist()
    if repeated := [name for name, uses in Counter(header).items() if name and uses > 1]:
        raise InputError(f"the header repeats {listing(repeated)}")
    return header, cells[1:]


def _position(header: list[str], name: str, option: str) -> int:
    matches = [j for j, other in enumerate(header) if other.casefold() == name.casefold()]
    if name in header or len(matches) == 1:
        return header.index(name) if name in header else matches[0]
    raise InputError(
        f"{option} names {name!r}, but the header is {listing([other for other in header if other], 12)}; "
        "if that is a title, pass over its lines with --skip; if it was not split, some row has too many cells"
    )


def _is_number(cell: str) -> bool:
    try:
        return bool(np.isfinite(float(cell))) and "_" not in cell
    except ValueError:
        return False


def _numbers(cells: Array, name: str) -> Floats:
    try:
        values = cells.astype(float)
        if np.isfinite(values).all() and not np.strings.count(cells, "_").any():
            return values
    except ValueError:
        pass
    row, cell = next((row, cell) for row, cell in enumerate(cells.tolist(), 1) if not _is_number(cell))
    found = f"has {cell!r}" if cell else "is empty"
    cure = "use a decimal point and no thousands separator" if _is_number(cell.replace(",", "")) else "correct the cell"
    raise InputError(
        f"column {name!r} {found} in data row {row}, where a number is needed; {cure}, or --drop the column"
    )
