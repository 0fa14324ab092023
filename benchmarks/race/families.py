"""Races each further family and penalty against the peers that have it. See docs/performance.md."""

from __future__ import annotations

import argparse
import itertools
import json
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from contestants import ACCURATE
from race import TIGHTER, accurate, attempts
from variety import CONCAVITY, MODELS, SHAPES, Case
from variety_contestants import as_answer, riata, riata_options

import riata as library

PEERS = ["adelie", "glmnet", "sklearn", "skglm", "adelie_threads", "glum"]
LEADERS = Path(__file__).with_name("variety_leaders.json")
LARGE = {"wide": (1000, 100_000, 0.7, 50, 0.15), "tall": (1_000_000, 100, 0.5, 20, 0.1)}
SCRIPT = "variety_contestants.py"


def prepared(model: str, shape: str, shapes: dict = SHAPES) -> Case:
    case = Case.make(model, shapes[shape])
    top = library.fit_path(case.X, case.y, **riata_options(case) | {"lambdas": 2, "tol": 0.1})[0]
    case.lambdas, case.setting = (
        np.geomspace(top.lam, top.lam * shapes[shape][-1], 100),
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


def traced(job: Callable[[], object]) -> int:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def search(folder: Path, limit: float) -> list:
    """The fastest accurate peer and any close rival, with their factors on the tolerance. Else the nearest peer."""
    rows: list[dict] = []
    for name in PEERS:
        fastest = min((row["seconds"] for row in rows if accurate(row)), default=limit)
        rows += attempts(name, folder, "path", min(limit, 3 * fastest), TIGHTER, SCRIPT)
    print(
        *(f"  {row['name']} at {row['factor']:g}: {row['seconds']:.3g} s, excess {row['excess']:.0e}" for row in rows),
        sep="\n",
    )
    rows.sort(key=lambda row: (max(row["excess"], ACCURATE), row["seconds"]))
    rivals = [row for row in rows if accurate(row) and row["name"][:5] != rows[0]["name"][:5]]
    return [[row["name"], row["factor"]] for row in rows[:1] + rivals[:1] if row["seconds"] < 4 * rows[0]["seconds"]]


def race(case: Case, folder: Path, leaders: list, task: str, limit: float) -> str:
    (ours,) = attempts("riata", folder, task, limit, [1.0], SCRIPT)
    memory = traced(partial(riata, case, task, 1)) / case.X.nbytes
    text = f"riata {ours['seconds']:.3g} s (excess {ours['excess']:.0e}, memory {memory:.2f})"
    for peer in (row for name, factor in leaders for row in attempts(name, folder, task, limit, [factor], SCRIPT)):
        text += f" | {peer['name']} {peer['seconds']:.3g} s (excess {peer['excess']:.0e})"
        text += f" | lead {peer['seconds'] / ours['seconds']:.1f}x"
    return text


def memory_at_scale(model: str, shape: str) -> str:
    """On 800 MB, where buffers of a fixed size no longer count. Every fourth λ and three folds keep it short."""
    case = prepared(model, shape, LARGE)
    options, shares = riata_options(case) | {"lambdas": case.lambdas[::4]}, []
    for verb in library.fit_path, partial(library.fit_cv, folds=3):
        shares.append(traced(partial(verb, case.X, case.y, **options)) / case.X.nbytes)
    return "path {:.2f}, cv {:.2f}".format(*shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--shapes", nargs="+", default=list(SHAPES), choices=list(SHAPES))
    parser.add_argument("--tasks", nargs="+", default=["path", "cv"], choices=["path", "cv"])
    parser.add_argument("--search", action="store_true", help=f"try every peer, and rewrite {LEADERS.name}")
    parser.add_argument("--limit", type=float, default=10, help="seconds allowed for a peer's path in a search")
    parser.add_argument("--memory", action="store_true", help="measure riata's extra memory on large data instead")
    args, leaders = parser.parse_args(), json.loads(LEADERS.read_text())
    for model, shape in itertools.product(args.models, args.shapes):
        if args.memory:
            print(f"{model:20} {shape} | {memory_at_scale(model, shape)}", flush=True)
            continue
        with tempfile.TemporaryDirectory() as temporary:
            save_with_optimum(case := prepared(model, shape), folder := Path(temporary))
            if args.search:
                leaders[f"{model} {shape}"] = search(folder, args.limit)
                LEADERS.write_text(json.dumps(leaders).replace("]], ", "]],\n ") + "\n")
            for task in args.tasks:
                text = race(case, folder, leaders[f"{model} {shape}"], task, 30 * args.limit)
                print(f"{model:20} {shape} {task:4} | {text}", flush=True)


if __name__ == "__main__":
    main()
