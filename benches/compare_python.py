#!/usr/bin/env python3
"""Time the Python package and the native `multitask bench` in turn, and print a table.

Each DATASET is a root, or ROOT=MANIFEST. Rates are in samples per second. The last columns are with
one thread fewer for the loader, and a Python thread that is busy on the core which that leaves.
"""

import argparse
import json
import os
import sys
import threading
import time
from pathlib import Path
from statistics import median

from compare import HERE, print_row, rates_in_turns

BATCH_SIZE = 8
EPOCHS = 5


def keep_busy() -> None:
    while True:
        pass


def time_python(root: str, manifest: str | None, threads: int, is_busy: bool) -> float:
    """What `multitask bench` measures: the median rate of the epochs after one that warms up."""
    import candle_multitask

    reader = candle_multitask.Reader(root, manifest=manifest, threads=threads)
    loader = reader.loader(BATCH_SIZE, shuffle=0)
    if is_busy:
        threading.Thread(target=keep_busy, daemon=True).start()
    rates = []
    for _ in range(1 + EPOCHS):
        start = time.perf_counter()
        samples = sum(len(batch.ids) for batch in loader)
        rates.append(samples / (time.perf_counter() - start))
    return median(rates[1:])


def compare(multitask: Path, dataset: str, threads: int, is_busy: bool, rounds: int) -> list[str]:
    """The two rates, and the median and the range of Python's share."""
    root, _, manifest = dataset.partition("=")
    native = [str(multitask), "bench", root, "--threads", str(threads), "--json"]
    if manifest:
        native += ["--manifest", manifest]
    python = [
        sys.executable,
        __file__,
        "--one-run",
        json.dumps([root, manifest or None, threads, is_busy]),
    ]

    native_rates, python_rates = rates_in_turns(native, python, rounds)
    shares = [100 * ours / theirs for ours, theirs in zip(python_rates, native_rates)]
    return [
        f"{median(native_rates):.0f}",
        f"{median(python_rates):.0f}",
        f"{median(shares):.0f}% ({min(shares):.0f}–{max(shares):.0f})",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("datasets", nargs="*", metavar="DATASET")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--multitask", type=Path, default=HERE.parent / "target/release/multitask")
    parser.add_argument("--one-run", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.one_run:
        print(json.dumps({"samples_per_s": time_python(*json.loads(args.one_run))}))
        return

    cores = len(os.sched_getaffinity(0))
    if cores < 2 or not args.datasets:
        parser.error("it needs a dataset and two cores")
    print_row(
        "Dataset", "`bench`", "Python", "Share", "`bench`, a core less", "Busy Python", "Share"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")
    for dataset in args.datasets:
        alone = compare(args.multitask, dataset, cores, False, args.rounds)
        busy = compare(args.multitask, dataset, cores - 1, True, args.rounds)
        print_row(dataset, *alone, *busy)


if __name__ == "__main__":
    main()
