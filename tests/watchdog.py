"""Runs a check on many seeds, and outlives any that hangs or kills its process."""

import argparse
import multiprocessing
import sys
import time
import traceback
from pathlib import Path

FAILURES = WRONG, CRASHED, HUNG = "wrong", "crashed", "hung"


def described(error):
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} at {Path(place.filename).name}:{place.lineno}"


def _serve(task, seeds, pipe):
    for seed in seeds:
        pipe.send(task(seed))


def watched(task, seeds, patience):
    """Each seed with its outcome. They are found in another process, which may die or be ended if it falls silent."""
    seeds, context = list(seeds), multiprocessing.get_context("spawn")
    while seeds:
        ours, theirs = context.Pipe(duplex=False)
        (worker := context.Process(target=_serve, args=(task, seeds, theirs), daemon=True)).start()
        theirs.close()
        try:
            # In short waits, so that a suspended run does not count its pause.
            while seeds and any(ours.poll(patience / 100) for _ in range(100)):
                outcome = ours.recv()
                yield seeds.pop(0), *outcome
            if seeds:
                yield seeds.pop(0), HUNG, f"no answer in {patience} s"
        except (EOFError, BrokenPipeError):
            worker.join()
            yield seeds.pop(0), CRASHED, f"the process ended with status {worker.exitcode}"
        finally:
            worker.kill()
            worker.join()
            ours.close()


def main(task, verdicts, description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, help="the seed after the last")
    parser.add_argument("--all", action="store_true", help="print a line for every seed, with its seconds")
    parser.add_argument("--patience", type=float, default=300, help="the seconds after which a seed has hung")
    options, tally, last = parser.parse_args(), dict.fromkeys([*verdicts, *FAILURES], 0), time.monotonic()
    for seed, verdict, remark in watched(task, range(options.first, options.end), options.patience):
        tally[verdict] += 1
        seconds, last = time.monotonic() - last, time.monotonic()
        if options.all or verdict in FAILURES:
            print(f"{seed} ({seconds:.2f} s) {verdict}: {remark}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in tally.items()))
    sys.exit(any(tally[verdict] for verdict in FAILURES))
