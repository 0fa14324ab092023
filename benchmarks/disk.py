"""Cross-validation on a file that is larger than the memory allowed. Needs Linux.

    python benchmarks/disk.py make FILE.npy ROWS COLUMNS
    systemd-run --user --scope -p MemoryMax=2G python benchmarks/disk.py fit FILE.npy

The limit must count the page cache, as a control group's does, or the file is read only once.
"""

import os
import sys
import threading
import time

import numpy as np

import riata
from riata.design.disk import DiskDesign


def make(file, n, p):
    """Float32 columns, of which 30 explain about three quarters of y."""
    rng, step, signal = np.random.default_rng(0), max(10_000_000 // p, 1), []
    beta = rng.standard_normal(30)
    with open(file, "wb") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": (n, p)})
        for start in range(0, n, step):
            (rows := rng.random((min(step, n - start), p), np.float32)).tofile(stream)
            signal.append(rows[:, :30] @ beta)
        os.fsync(stream.fileno())
    signal = np.concatenate(signal)
    np.save(f"{file}.y.npy", signal / signal.std() + 0.6 * rng.standard_normal(n))


def field(file, name):
    with open(f"/proc/self/{file}") as stream:
        return int(stream.read().split(f"\n{name}:")[1].split()[0])


def seconds_to_read(file):
    with open(file, "rb", buffering=0) as stream:
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        start, buffer = time.perf_counter(), bytearray(1 << 24)
        while stream.readinto(buffer):
            pass
        return time.perf_counter() - start


def fit(file):
    y, (n, p), passes, peak = np.load(f"{file}.y.npy"), np.load(file, "r").shape, [], [0]
    for shape in (60, 600), (600, 20):
        riata.fit_cv(np.random.default_rng(0).random(shape, np.float32), y[: shape[0]])
    for name in "_visit", "row_bands", "_streamed":
        method = getattr(DiskDesign, name)
        setattr(DiskDesign, name, lambda *given, method=method: passes.append(None) or method(*given))

    def watch():
        while True:
            peak[0] = max(peak[0], field("status", "RssAnon"))
            time.sleep(0.05)

    # A wide automatic grid would end with nearly as many columns as rows, far past the least error.
    options = {"lambdas": np.geomspace(0.5, 1.8 / np.sqrt(n), 100)} if p > n else {"l1_ratio": [0.1, 0.5, 1]}
    reading, memory, read = seconds_to_read(file), field("status", "RssAnon"), field("io", "read_bytes")
    threading.Thread(target=watch, daemon=True).start()
    start, cv = time.perf_counter(), riata.fit_cv(file, y, **options)
    seconds, times = time.perf_counter() - start, (field("io", "read_bytes") - read) / os.path.getsize(file)
    print(f"{n:,} × {p:,}: {seconds:.0f} s, {len(passes)} passes of {seconds / len(passes):.1f} s")
    print(f"one read takes {reading:.1f} s; the disk gave {times:.1f} times the file")
    print(f"extra memory {(peak[0] - memory) / 1e3:.0f} MB")
    print(f"least error at step {cv.mean.argmin()} with {cv.best.df} columns; {cv.path.df[-1]} at the end")


if __name__ == "__main__":
    make(sys.argv[2], *map(int, sys.argv[3:])) if sys.argv[1] == "make" else fit(sys.argv[2])
