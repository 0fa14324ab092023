"""Arrays on a GPU. All that the array API standard leaves to each library is here."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from riata.arrays import Array
from riata.errors import InputError

_PINNED_BYTES = range(1 << 20, 1 << 26)  # such host memory is filled several times as fast, but is never given back


class _CuPy:
    def holds(self, array: Any) -> bool:
        return True

    def plain(self, array: Any) -> Any:
        if array.device.id:  # a new thread starts on the first GPU, whatever the caller's thread had chosen
            raise InputError("a CuPy array must be on the first GPU; choose that with CUDA_VISIBLE_DEVICES")
        return array

    def fetch(self, array: Any) -> Array:
        if array.nbytes in _PINNED_BYTES and array.flags.c_contiguous:
            return array.get(out=importlib.import_module("cupyx").empty_pinned(array.shape, array.dtype))
        return array.get(order="A")

    def empty(self) -> Any:
        return importlib.import_module("cupy").empty(1)

    def free_bytes(self, array: Any) -> int:
        return array.device.mem_info[0] + importlib.import_module("cupy").get_default_memory_pool().free_bytes()


class _Torch:
    def holds(self, array: Any) -> bool:
        return bool(getattr(array, "is_cuda", False))

    def plain(self, array: Any) -> Any:
        if str(array.layout) != "torch.strided":
            raise InputError("a tensor on the GPU must be dense; give sparse data as a SciPy matrix")
        return array.detach()

    def fetch(self, array: Any) -> Array:
        array = array.detach().float() if str(array.dtype) == "torch.bfloat16" else array.detach()
        if array.nbytes in _PINNED_BYTES and array.is_cuda:
            return array.new_empty(array.shape, device="cpu", pin_memory=True).copy_(array).numpy()
        return array.cpu().numpy()

    def empty(self) -> Any:
        return importlib.import_module("torch").empty(1, device="cuda")

    def free_bytes(self, array: Any) -> int:
        cuda, device = importlib.import_module("torch").cuda, array.device
        return cuda.mem_get_info(device)[0] + cuda.memory_reserved(device) - cuda.memory_allocated(device)


LIBRARIES: dict[str, Any] = {"cupy": _CuPy(), "torch": _Torch()}
_NAMESPACES: dict[type, Any] = {}


def library_of(value: object) -> Any:
    """The entry of `LIBRARIES` if `value` is on a device, and else None."""
    if type(value) is np.ndarray:
        return None
    found = (LIBRARIES.get(kind.__module__.partition(".")[0]) for kind in type(value).__mro__)
    return next((library for library in found if library and library.holds(value)), None)


def namespace(array: object) -> Any:
    """The array API's functions for `array`."""
    if isinstance(array, np.ndarray | np.generic | float) or not library_of(array):
        return np
    if (found := _NAMESPACES.get(type(array))) is None:
        found = _NAMESPACES[type(array)] = importlib.import_module("array_api_compat").array_namespace(array)
    return found


def fetched(array: Any) -> Any:
    """On the host."""
    return library.fetch(array) if (library := library_of(array)) else array


def beside(values: Any, other: Any) -> Any:
    """An array, on the device that `other` is on."""
    if (xp := namespace(other)) is np or library_of(values):
        return values
    return xp.asarray(np.require(values, requirements=["C", "W"]), device=other.device)


def number_beside(value: float, other: Any) -> Any:
    """It is made there, since sending it would wait for the device."""
    return value if (xp := namespace(other)) is np else xp.full((), value, dtype=other.dtype, device=other.device)


def at_least(values: Any, floor: float) -> Any:
    return namespace(values).maximum(values, number_beside(float(floor), values))


def at_most(values: Any, ceiling: float) -> Any:
    return namespace(values).minimum(values, number_beside(float(ceiling), values))


def find_gpu() -> Any:
    """A small array on the GPU, from the first library that can reach one."""
    reasons = []
    for name, library in LIBRARIES.items():
        try:
            return library.empty()
        except Exception as failure:  # each library has its own errors for a missing driver, device or module
            is_installed = importlib.util.find_spec(name)
            reasons.append(f"{name}: {str(failure).strip().splitlines()[0]}" if is_installed else f"no {name}")
    raise InputError(
        f'device="cuda" needs an NVIDIA GPU, and CuPy or PyTorch, as riata[gpu] installs ({"; ".join(reasons)})'
    )


@contextmanager
def explaining_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as failure:
        if type(failure).__name__ != "OutOfMemoryError":
            raise
        reason = str(failure).splitlines()[0]
        raise MemoryError(f"the GPU is out of memory; free some, or fit on the CPU ({reason})") from None
