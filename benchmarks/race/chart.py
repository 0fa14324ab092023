"""Draws the leads in a log of race.py, and prints them as a table. python benchmarks/race/chart.py LOG PICTURE"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib import pyplot, ticker
from race import OURS, accurate

TASKS = {"path": ("100-step path", "#0072b2"), "cv": ("10-fold cross-validation", "#d55e00")}
MEAN = "geometric mean"


def leads_in(log: Path) -> dict[str, dict[str, list[float]]]:
    """By problem and task, one for each memory order."""
    attempts, leads = defaultdict(lambda: defaultdict(list)), defaultdict(dict)
    for row in filter(accurate, map(json.loads, log.read_text().splitlines())):
        attempts[row["problem"]][row["task"]].append(row)
    for problem, by_task in attempts.items():
        cells = []
        for task, rows in by_task.items():
            ours = [min(row["seconds"] for row in rows if row["name"] == name) for name in OURS]
            peer = min((row for row in rows if row["name"] not in OURS), key=lambda row: row["seconds"])
            leads[problem][task] = [peer["seconds"] / seconds for seconds in ours]
            cells += [
                f"{peer['name']} {peer['seconds']:.3g}",
                f"{ours[0]:.3g}",
                "{:.1f} / {:.1f}".format(*leads[problem][task]),
            ]
        print("|", " | ".join([problem, *cells]), "|")
    leads[MEAN] = {task: np.exp(np.log([each[task] for each in leads.values()]).mean(axis=0)) for task in TASKS}
    return leads


def draw(leads: dict[str, dict[str, list[float]]], picture: Path) -> None:
    names = [*sorted(set(leads) - {MEAN}, key=lambda name: -min(leads[name]["path"])), MEAN]
    places = np.arange(len(names)) + 0.5 * (np.array(names) == MEAN)
    figure, panels = pyplot.subplots(1, 2, figsize=(8, 3.9), sharex=True, sharey=True, layout="constrained")
    for axes, (task, (title, colour)) in zip(panels, TASKS.items(), strict=True):
        values = np.array([min(leads[name][task]) for name in names])
        bars = axes.barh(places, values - 1, left=1, color=[colour] * (len(names) - 1) + ["#333333"])
        axes.bar_label(bars, [f"{value:.{int(value < 20)}f}×" for value in values], padding=3, fontsize=9)
        axes.set(
            xscale="log", xlim=(1, 400), title=title, yticks=places, yticklabels=names, ylim=(places[-1] + 0.7, -0.7)
        )
        axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}×"))
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(axis="y", length=0)
    figure.supxlabel("riata's speed over the fastest peer's at equal accuracy, in the slower memory order", fontsize=10)
    figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    draw(leads_in(Path(sys.argv[1])), Path(sys.argv[2]))
