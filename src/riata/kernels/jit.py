"""How kernels are compiled and cached."""

import hashlib
import os
import sys
from collections.abc import Callable
from importlib import resources
from typing import Any, TypeVar, cast

import numba
from numba.core import compiler_lock, event
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no reference counting. The two float flags vectorise sums and keep NaN intact.
_OPTIONS = {
    "no_rewrites": True,
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"reassoc", "contract"},
}


def _digest_of_sources() -> str:
    files = sorted(resources.files(__package__).iterdir(), key=lambda file: file.name)
    return hashlib.sha256(b"".join(file.read_bytes() for file in files if file.name.endswith(".py"))).hexdigest()[:12]


_DIGEST = _digest_of_sources()


def kernel(function: Function) -> Function:
    """Compiles `function` at its first call, and keeps the code on disk if some folder is writable."""
    # Numba names cache files after the function and checks only its own file, so a changed callee would go unseen.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def helper(function: Function) -> Function:
    """Lets kernels call `function`."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Like `helper`, but pasted into its caller. Numba optimises a helper again at each level of nesting."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def ordered_helper(function: Function) -> Function:
    """Like `helper`, for arithmetic whose accuracy depends on the order in which it is written."""
    return cast(Function, register_jitable(**_OPTIONS | {"fastmath": {"contract"}, "forceinline": True})(function))


def either(
    usual: Callable[..., Any], kind: type, special: Callable[..., Any], *, inline: bool = False
) -> Callable[..., Any]:
    """A helper that is `special` if its first argument is a tuple of this `kind`. Only the one in use is compiled."""

    def chosen(*arguments: Any) -> Any:
        return (special if isinstance(arguments[0], kind) else usual)(*arguments)

    @overload(chosen, jit_options=_OPTIONS | {"forceinline": inline}, strict=False)  # type: ignore[untyped-decorator]
    def _(*types: Any) -> Any:
        function = special if getattr(types[0], "instance_class", None) is kind else usual
        return getattr(function, "py_func", function)

    return chosen


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the pause at the first compilation in a process. Loading from the cache sends no event."""

    shown = False

    def on_start(self, started: Any) -> None:
        if not self.shown and started.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.shown = True
            if sys.stderr is not None and sys.stderr.isatty():
                print("riata: compiling for this machine; this happens once and takes a few seconds", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())

if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit a lock that nobody releases.
    _lock = compiler_lock.global_compiler_lock
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
