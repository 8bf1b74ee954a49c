#!/usr/bin/env python3
"""Time `multitask bench` and baseline.py in turn, and print the table of docs/performance.md.

With --against, time two builds of `multitask` in turn instead, on the same jobs.
All figures are samples per second, so a ratio above 1 means that `multitask` is the faster.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent


@dataclass
class Store:
    """One way to store the samples, and the arguments with which `multitask` opens it."""

    name: str
    arguments: list[str | Path]


@dataclass
class Comparison:
    """A job that Python runs on one folder, and `multitask` on each store of the same samples."""

    job: str
    python_root: Path
    stores: list[Store]


def comparisons(stored_root: Path, deflated_root: Path, pack_root: Path) -> list[Comparison]:
    stored = Store("stored", [stored_root])
    true_kinds = Store("stored, with kinds", [stored_root, "--manifest", HERE / "true-kinds.json"])
    deflated = Store("deflated", [deflated_root])
    pack = Store("pack of deflated", [pack_root])
    return [
        Comparison("stats", stored_root, [stored]),
        Comparison("epoch", stored_root, [stored]),
        Comparison("epoch", deflated_root, [deflated]),
        Comparison("train", stored_root, [stored, true_kinds]),
        Comparison("train", deflated_root, [deflated, pack]),
    ]


def rate(*command: str | Path) -> float:
    return float(json.loads(subprocess.check_output(command))["samples_per_s"])


def rates_in_turns(
    first: Sequence[str | Path], second: Sequence[str | Path], rounds: int
) -> tuple[list[float], list[float]]:
    """The rate of each of two commands in each round."""
    first_rates: list[float] = []
    second_rates: list[float] = []
    turns = [(first, first_rates), (second, second_rates)]
    for _ in range(rounds):
        for command, rates in turns:
            rates.append(rate(*command))
        # They take turns to go first, in case one run warms a cache for the next.
        turns.reverse()
    return first_rates, second_rates


def bench_command(binary: str | Path, job: str, store: Store) -> list[str | Path]:
    return [binary, "bench", *store.arguments, "--job", job, "--json"]


def python_rate(job: str, root: Path) -> float:
    return rate(sys.executable, HERE / "baseline.py", root, "--job", job)


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(theirs: str, ours: str) -> None:
    print_row("Job", "Store", theirs, ours, "Ratio", "Range of ratios")
    print("|---|---|--:|--:|--:|--:|")


def compare_with_python(binary: str | Path, table: list[Comparison], rounds: int) -> None:
    print_header("Python", "`multitask`")
    for comparison in table:
        python_rates: list[float] = []
        rates: dict[str, list[float]] = {store.name: [] for store in comparison.stores}
        for _ in range(rounds):
            python_rates.append(python_rate(comparison.job, comparison.python_root))
            for store in comparison.stores:
                rates[store.name].append(rate(*bench_command(binary, comparison.job, store)))
        for name, our_rates in rates.items():
            ratios = [ours / theirs for ours, theirs in zip(our_rates, python_rates)]
            print_row(
                f"`{comparison.job}`",
                name,
                f"{median(python_rates):.1f}",
                f"{median(our_rates):.0f}",
                f"{median(ratios):.1f}×",
                f"{min(ratios):.1f}–{max(ratios):.1f}",
            )


def compare_builds(new: str | Path, old: str, table: list[Comparison], rounds: int) -> None:
    print_header("Old", "New")
    for comparison in table:
        for store in comparison.stores:
            old_rates, new_rates = rates_in_turns(
                bench_command(old, comparison.job, store),
                bench_command(new, comparison.job, store),
                rounds,
            )
            ratios = [after / before for after, before in zip(new_rates, old_rates)]
            print_row(
                f"`{comparison.job}`",
                store.name,
                f"{median(old_rates):.1f}",
                f"{median(new_rates):.1f}",
                f"{median(new_rates) / median(old_rates):.3f}×",
                f"{min(ratios):.3f}–{max(ratios):.3f}",
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stored", type=Path, help="the output of `render stored`")
    parser.add_argument("deflated", type=Path, help="the output of `render deflated`")
    parser.add_argument("pack", type=Path, help="a pack of the deflated dataset")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--multitask", default=HERE.parent / "target/release/multitask")
    parser.add_argument("--against", metavar="OLD_BINARY", help="another build of `multitask`")
    args = parser.parse_args()

    table = comparisons(args.stored, args.deflated, args.pack)
    if args.against:
        compare_builds(args.multitask, args.against, table, args.rounds)
    else:
        compare_with_python(args.multitask, table, args.rounds)


if __name__ == "__main__":
    main()
