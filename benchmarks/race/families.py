"""Races each further family and penalty against the peers that have it. See docs/performance.md."""

from __future__ import annotations

import argparse
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from race import TIGHTER, accurate, attempts, verdict
from variety import CONCAVITY, MODELS, SHAPES, Case
from variety_contestants import as_answer, riata, riata_options

import riata as library

PEERS = ["adelie", "glmnet", "sklearn", "skglm", "glum", "adelie_threads"]
SCRIPT = "variety_contestants.py"


def prepared(model: str, shape: str) -> Case:
    case = Case.make(model, shape)
    top = library.fit_path(case.X, case.y, **riata_options(case) | {"lambdas": 2})[0]
    case.lambdas, case.setting = (
        np.geomspace(top.lam, top.lam * SHAPES[shape][-1], 100),
        top.shape or top.threshold or 0.0,
    )
    return case


def save_with_optimum(case: Case, folder: Path) -> None:
    """A peer that got below riata's most exact answer would show a negative excess."""
    case.save(folder)
    best = case.scores(as_answer(case, *riata(case, "path", 1e-6)))
    np.save(
        folder / "optimum.npy", [0 * best, 1 + 0 * best] if case.penalty in CONCAVITY else [best, best[0] + 0 * best]
    )


def extra_memory(case: Case, task: str) -> float:
    tracemalloc.start()
    riata(case, task, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / case.X.nbytes


def race(model: str, shape: str, folder: Path, limit: float) -> None:
    save_with_optimum(case := prepared(model, shape), folder)
    rows: list[dict] = []
    for name in PEERS:
        fastest = min((row["seconds"] for row in rows if accurate(row)), default=limit)
        rows += attempts(name, folder, "path", min(limit, 1.2 * fastest), TIGHTER, SCRIPT)
    # If no peer gets there in time, the nearest stands in.
    leader = min(rows, key=lambda row: (max(row["excess"], 1e-6), row["seconds"]), default=None)
    by_task = {
        "path": rows,
        "cv": leader and attempts(leader["name"], folder, "cv", 10 * limit, [leader["factor"]], SCRIPT),
    }
    for task, peers in by_task.items():
        text = verdict((peers or []) + attempts("riata", folder, task, 10 * limit, [1.0], SCRIPT))[0]
        print(f"{model:20} {shape} {task:4} | {text} | memory {extra_memory(case, task):.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES), choices=list(SHAPES))
    parser.add_argument("--limit", type=float, default=30, help="seconds allowed for a peer's path")
    args = parser.parse_args()
    for model in args.models:
        for shape in args.shapes:
            with tempfile.TemporaryDirectory() as temporary:
                race(model, shape, Path(temporary), args.limit)
