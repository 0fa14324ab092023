"""Writing a file without ever leaving half of one."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from riata.errors import InputError

File = str | os.PathLike[str]


def as_path(file: object) -> Path:
    if not isinstance(file, str | os.PathLike):
        raise InputError(f"file must be a path, not a {type(file).__name__}")
    return Path(file).expanduser()


@contextmanager
def replacing(file: File) -> Iterator[BinaryIO]:
    """A stream whose content takes the file's place once it is complete. A failure leaves the old file as it was."""
    given = as_path(file)
    if given.is_char_device() or given.is_fifo() or _is_standard_output(given):  # these cannot be replaced
        with given.open("ab") as stream:
            yield stream
        return
    target = require_writable(given).resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _is_standard_output(path: Path) -> bool:
    with suppress(OSError):
        return any(os.path.samestat(path.stat(), os.fstat(descriptor)) for descriptor in (1, 2))
    return False


def require_writable(path: Path) -> Path:
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a file")
    if not path.resolve().parent.is_dir() and not path.exists():
        raise InputError(f"{path} cannot be written: the folder {path.parent} does not exist")
    return path
