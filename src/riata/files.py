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
    return Path(os.path.expanduser(file))  # Path's own method fails on a name like "~draft"


@contextmanager
def replacing(file: File) -> Iterator[BinaryIO]:
    """A stream whose content takes the file's place once it is complete. A failure leaves the old file as it was."""
    given = as_path(file)
    if given.is_char_device() or given.is_fifo() or _is_standard_output(given):  # these cannot be replaced
        with given.open("ab") as stream:
            yield stream
        return
    target = require_writable(given).resolve()
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")  # a name may have 255 bytes
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except BaseException:
        with suppress(OSError):
            draft.chmod(0o600)  # Windows does not delete a read-only file
        draft.unlink(missing_ok=True)
        raise


def _is_standard_output(path: Path) -> bool:
    with suppress(OSError):
        if (status := path.stat()).st_ino:  # Windows gives 0 for consoles, pipes and the files of some drives alike
            return any(os.path.samestat(status, os.fstat(descriptor)) for descriptor in (1, 2))
    return False


def require_writable(path: Path) -> Path:
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a file")
    if not path.resolve().parent.is_dir() and not path.exists():
        raise InputError(f"{path} cannot be written: the folder {path.parent} does not exist")
    return path
