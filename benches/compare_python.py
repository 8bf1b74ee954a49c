#!/usr/bin/env python3
"""Time the Python package and the native `multitask bench` in turn, and print a table.

Each DATASET is a root, or ROOT=MANIFEST. The first column is in samples per second, and the others
are Python's shares of it in these modes:

  numpy  a loop over the loader
  busy   the same with a thread fewer on both sides, and a Python thread that spins on its core
  torch  a loop over `loader.torch()`
  hook   that, with a ColorStep that does nothing after the other random steps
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
MODES = ["numpy", "busy", "torch", "hook"]


def keep_busy() -> None:
    while True:
        pass


def time_python(root: str, manifest: str | None, threads: int, mode: str) -> float:
    """What `multitask bench` measures: the median rate of the epochs after one that warms up."""
    import candle_multitask

    reader = candle_multitask.Reader(root, manifest=manifest, threads=threads)
    if mode == "hook":
        steps = reader.manifest["transforms"]
        final = [step for step in steps if step["op"] in ("normalize", "permute")]
        hook = candle_multitask.ColorStep(lambda image, rng: image)
        reader = reader.with_transforms([*(it for it in steps if it not in final), hook, *final])
    arrays = reader.loader(BATCH_SIZE, shuffle=0)
    loader = arrays.torch() if mode in ("torch", "hook") else arrays
    if mode == "busy":
        threading.Thread(target=keep_busy, daemon=True).start()
    rates = []
    for _ in range(1 + EPOCHS):
        start = time.perf_counter()
        samples = sum(len(batch.ids) for batch in loader)
        rates.append(samples / (time.perf_counter() - start))
    return median(rates[1:])


def compare(multitask: Path, dataset: str, mode: str, rounds: int) -> tuple[str, str]:
    """The native rate, and the median and the range of Python's share."""
    threads = len(os.sched_getaffinity(0)) - (mode == "busy")
    root, _, manifest = dataset.partition("=")
    native = [str(multitask), "bench", root, "--threads", str(threads), "--json"]
    if manifest:
        native += ["--manifest", manifest]
    python = [
        sys.executable,
        __file__,
        "--one-run",
        json.dumps([root, manifest or None, threads, mode]),
    ]

    native_rates, python_rates = rates_in_turns(native, python, rounds)
    shares = [100 * ours / theirs for ours, theirs in zip(python_rates, native_rates)]
    share = f"{median(shares):.0f}% ({min(shares):.0f}–{max(shares):.0f})"
    return f"{median(native_rates):.0f}", share


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("datasets", nargs="*", metavar="DATASET")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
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
    print_row("Dataset", "`bench`", *args.modes)
    print("|---|--:|" + "--:|" * len(args.modes))
    for dataset in args.datasets:
        results = [compare(args.multitask, dataset, mode, args.rounds) for mode in args.modes]
        print_row(dataset, results[0][0], *(share for _, share in results))


if __name__ == "__main__":
    main()
