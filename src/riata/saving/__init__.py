"""Model files. `docs/files.md` describes the format; a change to it needs a new version and a migration."""

from riata.saving.results import load, save

__all__ = ["load", "save"]
