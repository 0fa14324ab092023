"""Arrays that lie in files: the user's own, or temporary ones."""

from __future__ import annotations

import errno
import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from riata.arrays import Array
from riata.errors import InputError

LARGE_BYTES = 100_000_000
_USUAL_SHARE, _USUAL_MOST = 0.4, 1_000_000_000


def budget_for(file_bytes: int, memory: int | None) -> int:
    """The memory that a call may use, if the user has set none or has set `memory`."""
    return memory or (min(int(_USUAL_SHARE * file_bytes), _USUAL_MOST) if file_bytes > LARGE_BYTES else _USUAL_MOST)


def is_mapped(array: object) -> bool:
    while array is not None and not isinstance(array, mmap.mmap):
        array = getattr(array, "base", None)
    return array is not None


def read_array(file: Path) -> Any:
    if not file.is_file():
        raise InputError(f"{file} is not a file")
    try:
        return np.lib.format.open_memmap(file, "r")
    except Exception as problem:  # a damaged header is parsed as Python, with all the errors that allows
        raise InputError(f"{file} cannot be read as a .npy file of numbers: {problem}") from None


def zeros_on_disk(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """In a temporary file that has no name, and goes with the array."""
    if not (size := math.prod(shape) * np.dtype(dtype).itemsize):
        return np.zeros(shape, dtype)
    if size > (free := shutil.disk_usage(folder := tempfile.gettempdir()).free):
        raise OSError(
            f"a temporary copy needs {size / 1e9:.3g} GB, and {folder} has {free / 1e9:.3g} GB free; "
            "name another folder in TMPDIR"
        )
    with tempfile.TemporaryFile() as file:
        _reserve(file.fileno(), size)
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


def _reserve(descriptor: int, size: int) -> None:
    """Otherwise a disk that fills up later would kill the process. Not every system, or file system, can do it."""
    try:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(descriptor, 0, size)
    except OSError as problem:
        if problem.errno not in (errno.EINVAL, errno.EOPNOTSUPP):
            raise


def columns_on_disk(dtypes: Sequence[Any], n_rows: int) -> list[Array]:
    """Those of one dtype share a file, and follow each other in it."""
    rows = {dtype: iter(zeros_on_disk((dtypes.count(dtype), n_rows), dtype)) for dtype in set(dtypes)}
    return [next(rows[dtype]) for dtype in dtypes]


def holding(dtypes: Sequence[Any]) -> Any:
    """The narrowest dtype that kernels read, and that has every value of `dtypes` as exactly as a double would."""
    common = np.result_type(np.bool_, *set(dtypes))
    return np.dtype(np.float32 if common == np.float16 else common.type if common.itemsize <= 4 else float)
