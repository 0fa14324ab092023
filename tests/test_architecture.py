"""Imports point one way."""

import ast
from pathlib import Path

import riata

SOURCE = Path(riata.__file__).parent
LAYERS = [
    {"arrays", "errors", "lazy", "progress", "version"},
    {"devices", "mapped", "sharded"},
    {"checks", "names", "workers", "kernels", "plots", "files"},
    {"conversions", "design", "families", "penalties", "tables"},
    {"solve", "options", "outcomes", "recipe", "z_scores"},
    {"cluster"},
    {"preparation", "per_column", "pairings"},
    {"inputs"},
    {"results", "estimator"},
    {"fitting", "inference", "training"},
    {"selection", "saving", "report", "scrutiny"},
    {"evaluation", "discovery"},
    {"verbs"},
    {"theory"},
    {"__init__"},
    {"command", "sklearn"},
    {"__main__"},
]
LATE = {
    ("results", part) for part in ("saving", "report", "selection", "scrutiny", "training")
}  # by a method, when called
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def imports():
    """Pairs of a top-level part of riata and a module that it imports."""
    for file in SOURCE.rglob("*.py"):
        part = file.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((part, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((part, f"{node.module}.{alias.name}") for alias in node.names)


def test_each_part_imports_only_lower_layers():
    for part, module in imports():
        if module.startswith("riata.") and (other := module.split(".")[1]) != part:
            assert LEVEL[other] < LEVEL[part] or (part, other) in LATE, f"{part} imports {module}"


def test_only_kernels_import_numba():
    assert {part for part, module in imports() if module.startswith(("numba", "llvmlite"))} == {"kernels"}


def test_the_solver_knows_no_concrete_storage_or_family():
    concrete = ("riata.design.dense", "riata.design.sparse", "riata.design.sketch", "riata.families.")
    assert {module for part, module in imports() if part == "solve" and module.startswith(concrete)} == {
        "riata.families.Loss",
        "riata.families.plain_loss",
    }
