"""The `riata` command."""

from riata.command.main import main

__all__ = ["main"]
