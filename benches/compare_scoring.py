#!/usr/bin/env python3
"""Time `multitask eval` and score_baseline.py in turn on the same label PNGs, and print a table.

usage: compare_scoring.py LABELS --classes N      needs: numpy, opencv-python-headless

LABELS is a folder of grey PNGs of class indices, such as ROOT/semantic. Labels from N up are
ignored. They are copied to a temporary dataset, over again until there are --samples of them.
Each row of the table has its own predictions, which are made from the labels:
  shifted   the labels moved by a few pixels, which is wrong along every edge, as a model is
  speckled  those with one pixel in ten replaced by a random class, which leaves no long runs

The time of `multitask` is that of its whole process. Both must find the same mIoU.
"""

import argparse
import json
import math
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from compare import print_row
from score_baseline import read_labels

HERE = Path(__file__).parent
TASK = "semantic"
SHIFT = (5, 9)
SPECKLED_SHARES = {"shifted": 0.0, "speckled": 0.1}


@dataclass
class Run:
    samples_per_s: float
    miou: float


def copy_in_turn(sources: list[Path], folder: Path, samples: int) -> None:
    folder.mkdir(parents=True)
    for sample in range(samples):
        shutil.copyfile(sources[sample % len(sources)], folder / f"{sample}.png")


def write_truth(sources: list[Path], root: Path, classes: int, samples: int) -> None:
    copy_in_turn(sources, root / TASK, samples)
    labels = {int(label) for source in sources for label in np.unique(read_labels(source))}
    ignored = sorted(label for label in labels if label >= classes)
    task = {"kind": "classification", "classes": classes, "ignore": ignored}
    (root / "multitask.json").write_text(json.dumps({"tasks": {TASK: task}}))


def predict(sources: list[Path], folder: Path, classes: int, speckled_share: float) -> list[Path]:
    folder.mkdir()
    rng = np.random.default_rng(0)
    paths = [folder / f"{index}.png" for index in range(len(sources))]
    for source, path in zip(sources, paths):
        labels = np.roll(read_labels(source), SHIFT, axis=(0, 1))
        labels[labels >= classes] = 0
        speckles = rng.random(labels.shape) < speckled_share
        labels[speckles] = rng.integers(classes, size=int(speckles.sum()))
        # This is zlib's default level, at which Pillow saves too.
        cv2.imwrite(str(path), labels, [cv2.IMWRITE_PNG_COMPRESSION, 6])
    return paths


def run_numpy(truth: Path, predictions: Path, classes: int) -> Run:
    script = HERE / "score_baseline.py"
    arguments: list[str | Path] = [truth / TASK, predictions / TASK, "--classes", str(classes)]
    result = json.loads(subprocess.check_output([sys.executable, script, *arguments]))
    return Run(result["samples"] / result["seconds"], result["miou"])


def run_multitask(binary: str | Path, truth: Path, predictions: Path) -> Run:
    start = time.perf_counter()
    output = subprocess.check_output(
        [binary, "eval", truth, "--predictions", predictions, "--json"]
    )
    seconds = time.perf_counter() - start
    result = json.loads(output)
    return Run(result["samples"] / seconds, result["tasks"][TASK]["miou"])


def compare(binary: str | Path, truth: Path, predictions: Path, classes: int, rounds: int) -> None:
    theirs: list[float] = []
    ours: list[float] = []
    for _ in range(rounds):
        baseline = run_numpy(truth, predictions, classes)
        run = run_multitask(binary, truth, predictions)
        if not math.isclose(baseline.miou, run.miou):
            sys.exit(f"the mIoU is {baseline.miou} in NumPy, but {run.miou} in multitask")
        theirs.append(baseline.samples_per_s)
        ours.append(run.samples_per_s)
    ratios = [our_rate / their_rate for our_rate, their_rate in zip(ours, theirs)]
    print_row(
        predictions.name,
        f"{median(theirs):.1f}",
        f"{median(ours):.0f}",
        f"{median(ratios):.1f}×",
        f"{min(ratios):.1f}–{max(ratios):.1f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("labels", type=Path)
    parser.add_argument("--classes", type=int, required=True)
    parser.add_argument("--samples", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--predictions", choices=SPECKLED_SHARES, help="time only this row")
    parser.add_argument("--multitask", default=HERE.parent / "target/release/multitask")
    args = parser.parse_args()

    sources = sorted(args.labels.rglob("*.png"))[: args.samples]
    if not sources:
        parser.error(f"there are no PNGs in {args.labels}")
    print_row("Predictions", "NumPy", "`multitask`", "Ratio", "Range of ratios")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_truth(sources, scratch / "truth", args.classes, args.samples)
        for row in [args.predictions] if args.predictions else SPECKLED_SHARES:
            made = predict(sources, scratch / f"made-{row}", args.classes, SPECKLED_SHARES[row])
            copy_in_turn(made, scratch / row / TASK, args.samples)
            compare(args.multitask, scratch / "truth", scratch / row, args.classes, args.rounds)


if __name__ == "__main__":
    main()
