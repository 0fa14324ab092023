"""Races riata against the peers, side by side, at equal accuracy. See docs/performance.md."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from contestants import ACCURATE
from problems import PROBLEMS, Problem

HERE = Path(__file__).parent
HOME = Path(os.environ.get("RACE_HOME", Path.home() / ".cache/riata-race"))
PEERS = ["glmnet", "adelie", "adelie_threads", "sklearn", "celer", "skglm", "glum"]
OURS = ["riata", "riata_rows"]
TIGHTER = [10.0**-k for k in range(8)]


def attempts(
    name: str, folder: Path, task: str, limit: float, factors: list[float], script: str = "contestants.py"
) -> list[dict]:
    """One contestant's attempts, in a process of its own with the machine's best BLAS kernel."""
    python = HOME / ("adelie" if name.startswith("adelie") else "peers") / "bin/python"
    # adelie computes with Eigen, and its NumPy 1 may need the pinned kernel.
    pins = () if name.startswith("adelie") else ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    env = {k: v for k, v in os.environ.items() if k not in pins}
    env.update(RACE_RSCRIPT=str(HOME / "R/bin/Rscript"), PYTHONDONTWRITEBYTECODE="1")
    command = [sys.executable if name in OURS else python, HERE / script, name, folder, task, limit]
    done = subprocess.run([*map(str, command + factors)], env=env, capture_output=True, text=True)
    if done.returncode > 0:
        print(f"  {name} stopped: {done.stderr.strip().splitlines()[-1][-90:]}", file=sys.stderr)
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def accurate(row: dict) -> bool:
    return row["excess"] is None or row["excess"] <= ACCURATE


def search(folder: Path, peers: list[str], tasks: list[str], limit: float) -> dict[str, list[dict]]:
    """Every peer's attempts by task. The three fastest on the path cross-validate at the tolerance that it needed."""
    rows: dict[str, list[dict]] = {"path": [], "cv": []}
    for name in peers:
        fastest = min((r["seconds"] for r in rows["path"] if accurate(r)), default=limit)
        rows["path"] += attempts(name, folder, "path", min(limit, 2 * fastest + 1), TIGHTER)
    finishers = sorted(filter(accurate, rows["path"]), key=lambda r: r["seconds"])
    for row in finishers[:3] if "cv" in tasks else []:
        fastest = min((r["seconds"] for r in rows["cv"] if accurate(r)), default=5 * limit)
        rows["cv"] += attempts(row["name"], folder, "cv", 1.5 * fastest + 1, [row["factor"]])
    return {task: rows[task] for task in tasks}


def rerun(folder: Path, leaders: dict[str, list], tasks: list[str], limit: float) -> dict[str, list[dict]]:
    """The attempts of only those peers and tolerances that led in a full search."""
    return {
        task: [row for name, factor in leaders[task] for row in attempts(name, folder, task, 5 * limit, [factor])]
        for task in tasks
    }


def verdict(rows: list[dict]) -> tuple[str, float]:
    """A table row, and riata's lead over the fastest accurate peer (0 unless both are accurate)."""
    ours = next((r for r in rows if r["name"] in OURS), None)
    peers = sorted((r for r in rows if r is not ours), key=lambda r: r["seconds"])
    fair = next(filter(accurate, peers), None)
    loose = next((r for r in peers if r["factor"] == 1 and r["excess"] is not None), None)
    text = f"accurate peer {fair['name']} {fair['seconds']:.4f} s" if fair else "no accurate peer"
    if loose:
        text += f" | at defaults {loose['name']} {loose['seconds']:.4f} s (excess {loose['excess']:.0e})"
    if not ours:
        return text + " | riata gave no answer", 0.0
    lead = fair["seconds"] / ours["seconds"] if fair and accurate(ours) else 0.0
    return f"{text} | riata {ours['seconds']:.4f} s (excess {ours['excess']:.0e}) | lead {lead:.1f}x", lead


def main(problems: dict[str, Callable[[], Problem]], home: Path) -> None:
    """Runs the race. `home` holds the problems' optima.json and leaders.json."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(problems), help=", ".join(problems))
    parser.add_argument(
        "--search", nargs="*", choices=PEERS, help="try these peers (default: all), not just the leaders"
    )
    parser.add_argument("--tasks", nargs="+", default=["path", "cv"], choices=["path", "cv"])
    parser.add_argument("--limit", type=float, default=60, help="seconds allowed for a peer's path")
    parser.add_argument("--log", type=Path, help="append every attempt to this file as JSON lines")
    args = parser.parse_args()
    leads: dict[str, list[float]] = {f"{task} {us}": [] for task in args.tasks for us in OURS}
    for name in args.problems:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            problems[name]().save(folder)
            np.save(folder / "optimum.npy", json.loads((home / "optima.json").read_text())[name])
            if args.search is None:
                peers = rerun(folder, json.loads((home / "leaders.json").read_text())[name], args.tasks, args.limit)
            else:
                peers = search(folder, args.search or PEERS, args.tasks, args.limit)
            for task, rows in peers.items():
                ours = {us: attempts(us, folder, task, 5 * args.limit, [1.0]) for us in OURS}
                for us, own in ours.items():
                    text, lead = verdict(rows + own)
                    leads[f"{task} {us}"].append(lead)
                    print(f"{name:15} {task:4} {us:10} | {text}", flush=True)
                rows += [row for own in ours.values() for row in own]
                if args.log:
                    with args.log.open("a") as log:
                        log.writelines(json.dumps(dict(problem=name, task=task, **r)) + "\n" for r in rows)
    for task, values in leads.items():
        print(f"{task}: geometric mean {np.prod(values) ** (1 / len(values)):.1f}x, worst {min(values):.1f}x")


if __name__ == "__main__":
    main(PROBLEMS, HERE)
