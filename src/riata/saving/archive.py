"""The container: a zip file of one JSON record and the arrays that it refers to. Nothing in it is ever run."""

from __future__ import annotations

import io
import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from riata.arrays import Array
from riata.errors import InputError
from riata.files import File, as_path, replacing

FORMAT, VERSION = "riata", 1
_RECORD = "model.json"
_MOST_BYTES, _MOST_RECORD_BYTES = 4 << 30, 256 << 20
_DTYPES = {"f": "<f8", "i": "<i8", "u": "<i8", "b": "|b1"}
_SPECIAL = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}


def write(file: File, record: dict[str, Any]) -> None:
    arrays: list[Array] = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(value.astype(_DTYPES[value.dtype.kind], copy=False))
            return {"array": len(arrays) - 1, "dtype": arrays[-1].dtype.str, "shape": value.shape}
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [item if isinstance(item, str) else plain(item) for item in value]
        value = value.item() if isinstance(value, np.generic) else value
        return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value

    text = json.dumps({"format": FORMAT, "version": VERSION, **plain(record)}, allow_nan=False).encode()
    if len(text) > _MOST_RECORD_BYTES or len(text) + sum(array.nbytes for array in arrays) > _MOST_BYTES:
        raise InputError(f"the result is too large to save; the limit is {_MOST_BYTES >> 30} GiB")
    with replacing(file) as stream, zipfile.ZipFile(stream, "w") as archive:
        # Without a date, equal results give equal files.
        archive.writestr(zipfile.ZipInfo(_RECORD), text, zipfile.ZIP_DEFLATED)
        for number, array in enumerate(arrays):
            archive.writestr(zipfile.ZipInfo(f"arrays/{number}"), array.tobytes(), zipfile.ZIP_DEFLATED, 1)


@contextmanager
def reading(file: File) -> Iterator[Record]:
    """Whatever goes wrong inside, but for a lack of memory, means that the file is damaged."""
    path = as_path(file)
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is too large for a model file; the limit is {_MOST_BYTES >> 30} GiB")
    with path.open("rb") as stream:
        try:
            yield Record(_contents(stream), "")
        except _Refusal as refusal:
            raise InputError(f"{path} {refusal}") from None
        except MemoryError:
            raise InputError(f"{path} needs more memory than is free") from None
        except Exception as problem:
            raise InputError(f"{path} is damaged, or is not a riata model file: {problem}") from None


class _Refusal(Exception):
    pass


def _contents(stream: io.BufferedReader) -> Any:
    with zipfile.ZipFile(stream) as archive:
        entries = archive.infolist()
        if (
            sum(entry.file_size for entry in entries) > _MOST_BYTES
            or archive.getinfo(_RECORD).file_size > _MOST_RECORD_BYTES
        ):
            raise _Refusal(
                f"is too large when unpacked; the limits are {_MOST_BYTES >> 30} GiB, "
                f"and {_MOST_RECORD_BYTES >> 20} MiB of JSON"
            )
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            raise ValueError("it has an unknown compression")
        unread = {entry.filename: entry for entry in entries}

        def unpacked(name: str) -> bytes:
            """Each entry is read once, and no further than its stated size, so that the limits hold."""
            with archive.open(entry := unread.pop(name)) as part:
                return part.read(entry.file_size + 1)

        def restored(value: Any) -> Any:
            if isinstance(value, list):
                return [item if isinstance(item, str) else restored(item) for item in value]
            if not isinstance(value, dict):
                return value
            if value.keys() == {"array", "dtype", "shape"} and value["dtype"] in _DTYPES.values():
                return np.frombuffer(unpacked(f"arrays/{value['array']}"), value["dtype"]).reshape(value["shape"])
            return (
                _SPECIAL[value["float"]]
                if value.keys() == {"float"}
                else {key: restored(item) for key, item in value.items()}
            )

        head = Record(json.loads(unpacked(_RECORD)), "")
        if head.get("format", str) != FORMAT or (version := head.get("version", int)) < 1:
            raise ValueError("it has another format")
        if version > VERSION:
            raise _Refusal(
                f"has format version {version}, from a newer riata; this one reads up to {VERSION}, so upgrade it"
            )
        return restored(head.fields)


class Record:
    """A JSON object whose fields are checked as they are read."""

    def __init__(self, fields: Any, place: str) -> None:
        if not isinstance(fields, dict):
            raise ValueError(f"{place or 'its JSON'} is not an object")
        self.fields, self._place = fields, place

    def require(self, holds: object, key: str) -> None:
        if not holds:
            raise ValueError(f"{self._place}{key} is missing or has a wrong value")

    def get(self, key: str, kinds: Any) -> Any:
        self.require(key in self.fields and isinstance(self.fields[key], kinds), key)
        return self.fields[key]

    def number(self, key: str) -> Any:
        return self.get(key, int | float)

    def items(self, key: str, kinds: Any) -> tuple[Any, ...]:
        self.require(all(isinstance(item, kinds) for item in self.get(key, list)), key)
        return tuple(self.fields[key])

    def array(self, key: str, *shape: int | None, kind: str = "f", finite: bool = False) -> Array:
        """None in `shape` stands for any length."""
        values = self.get(key, np.ndarray)
        fits = values.ndim == len(shape) and all(
            want in (None, have) for want, have in zip(shape, values.shape, strict=True)
        )
        self.require(fits and values.dtype.kind == kind and (not finite or np.isfinite(values).all()), key)
        return values.astype(values.dtype.newbyteorder("="))

    def positions(self, key: str, end: int) -> Array:
        """Increasing whole numbers under `end`."""
        values = self.array(key, None, kind="i")
        self.require((np.diff(values, prepend=-1, append=end) > 0).all(), key)
        return values

    def has(self, key: str) -> bool:
        return self.get(key, object) is not None

    def record(self, key: str) -> Record:
        return Record(self.get(key, dict), f"{self._place}{key}.")

    def records(self, key: str) -> list[Record]:
        return [Record(item, f"{self._place}{key}[{i}].") for i, item in enumerate(self.get(key, list))]
