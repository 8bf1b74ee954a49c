#!/usr/bin/env python3
"""Score folders of label PNGs with NumPy's `bincount`, and print JSON.

usage: score_baseline.py TRUTH PREDICTIONS --classes N      needs: numpy, opencv-python-headless

Both folders hold PNGs of class indices under the same names. True labels from N up are ignored.
There is a process for each core. The time covers starting them, reading, decoding and counting,
but not the start of Python or its imports.
"""

import argparse
import json
import os
import time
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np


def read_labels(path: Path) -> np.ndarray:
    labels = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    if labels is None or labels.ndim != 2:
        raise ValueError(f"{path} is not a grey PNG of class indices")
    return labels


def confusion(name: Path, truth_root: Path, prediction_root: Path, classes: int) -> np.ndarray:
    truth = read_labels(truth_root / name)
    prediction = read_labels(prediction_root / name)
    valid = truth < classes
    pairs = classes * truth[valid].astype(np.int64) + prediction[valid]
    return np.bincount(pairs, minlength=classes * classes).reshape(classes, classes)


def mean_iou(matrix: np.ndarray) -> float:
    union = matrix.sum(0) + matrix.sum(1) - matrix.diagonal()
    return float(np.mean(matrix.diagonal()[union > 0] / union[union > 0]))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("truth", type=Path)
    parser.add_argument("predictions", type=Path)
    parser.add_argument("--classes", type=int, required=True)
    args = parser.parse_args()

    cv2.setNumThreads(0)
    start = time.perf_counter()
    names = [path.relative_to(args.truth) for path in sorted(args.truth.rglob("*.png"))]
    score = partial(
        confusion, truth_root=args.truth, prediction_root=args.predictions, classes=args.classes
    )
    matrix = np.zeros((args.classes, args.classes), np.int64)
    with get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        for part in pool.imap_unordered(score, names):
            matrix += part
    seconds = time.perf_counter() - start
    print(json.dumps({"samples": len(names), "seconds": seconds, "miou": mean_iou(matrix)}))


if __name__ == "__main__":
    main()
