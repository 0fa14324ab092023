"""Runs a verb, and turns what goes wrong into one line and an exit code."""

from __future__ import annotations

import os
import shlex
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path

import riata
from riata.command import arguments
from riata.command.output import in_command_terms, renumbered
from riata.files import require_writable
from riata.results.text import printable

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(given: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if given is None else given)
    options = arguments.parser().parse_args(words, Namespace(command_line=shlex.join(["riata", *words])))
    try:
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            output = _run(options)
        for message in list(dict.fromkeys(str(warning.message) for warning in caught))[:5]:
            _complain(f"warning: {message}")
        if output is not None:
            encoding = sys.stdout.encoding or "utf-8"
            print(output.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except (riata.InputError, riata.SeparationError) as error:
        return _complain(renumbered(str(error)), BAD_INPUT)
    except BrokenPipeError:  # the reader, such as `head`, has had enough; Python would flush again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OSError, MemoryError) as error:
        return _complain(str(error) or "there is not enough memory", FAILED)
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def _run(options: Namespace) -> str | None:
    from riata.command import fitting, predicting  # their libraries would slow down --help

    _require_safe_outputs(options)
    if options.verb == "predict":
        predicting.predict(options)
        return None
    return getattr(fitting, options.verb)(options)


def _require_safe_outputs(options: Namespace) -> None:
    """Before any work, so that a long fit is not lost, and so that no output replaces an input or another output."""
    files = {name: Path(file) for name in ("out", "report", "data", "model") if (file := getattr(options, name, None))}
    if str(target := getattr(options, "target", None)).lower().endswith(".npy"):
        files["target"] = Path(str(target))
    for (name, file), (other_name, other) in permutations(files.items(), 2):
        if name in ("out", "report"):
            require_writable(file)
            if file.resolve() == other.resolve() or (file.exists() and other.exists() and file.samefile(other)):
                raise riata.InputError(f"--{name} {file} would replace the {other_name} file")


def _complain(message: str, status: int = 0) -> int:
    print(f"riata: {printable(in_command_terms(message))}", file=sys.stderr)
    return status
