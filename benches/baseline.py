#!/usr/bin/env python3
"""Time a tuned Python loader on the dataset that `examples/render` writes, and print JSON.

usage: baseline.py ROOT --job stats|epoch|train      needs: numpy, opencv-python-headless

Every job covers all five tasks on all cores, with the page cache warm. The figure is the median of
the epochs after the first. Zip checksums are verified, and no decoded sample is kept between
epochs.
  stats  per-channel count, min, max, mean and std of the finite values; class counts for the labels
  epoch  shuffled batches of 8, standardized f32 (B, H, W, C), labels as u32
  train  as epoch, after a bilinear resize to 360x640 (labels nearest), a random 256x256 crop
         and a random horizontal flip, channels first

NumPy and OpenCV release the GIL, so threads do here what a DataLoader's worker processes do,
without their copying.
"""

import argparse
import json
import os
import random
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

BATCH = 8
CHANNELS = {"rgb": 3, "depth": 1, "normals": 3, "flow": 2}
LABELS = "semantic"
CLASSES = 12
RESIZED_HEIGHT = 360
RESIZED_WIDTH = 640
CROP = 256
Arrays = dict[str, np.ndarray]


def read(root: Path, name: str) -> Arrays:
    arrays = {task: np.load(root / task / name)["arr_0"] for task in [*CHANNELS, LABELS]}
    return {task: widened(array) for task, array in arrays.items()}


def widened(array: np.ndarray) -> np.ndarray:
    """f16 to f32 through OpenCV, whose conversion is vectorized where NumPy's is not."""
    if array.dtype != np.float16:
        return array
    return cv2.multiply(array, (1.0,) * 4, dtype=cv2.CV_32F)


def moments(arrays: Arrays) -> Arrays:
    result = {LABELS: cv2.calcHist([arrays[LABELS]], [0], None, [CLASSES], [0, CLASSES])}
    for task in CHANNELS:
        rows = []
        for plane in cv2.split(arrays[task]):
            mask = None if plane.dtype == np.uint8 else np.isfinite(plane).view(np.uint8)
            low, high, _, _ = cv2.minMaxLoc(plane, mask)
            mean, std = cv2.meanStdDev(plane, mask=mask)
            count = plane.size if mask is None else cv2.countNonZero(mask)
            rows.append([count, low, high, mean.item(), std.item()])
        result[task] = np.array(rows)
    return result


def augmented(arrays: Arrays) -> Arrays:
    top = random.randint(0, RESIZED_HEIGHT - CROP)
    left = random.randint(0, RESIZED_WIDTH - CROP)
    flip = random.random() < 0.5
    result = {}
    for task, array in arrays.items():
        method = cv2.INTER_NEAREST_EXACT if task == LABELS else cv2.INTER_LINEAR
        resized = cv2.resize(array, (RESIZED_WIDTH, RESIZED_HEIGHT), interpolation=method)
        crop = resized[top : top + CROP, left : left + CROP]
        result[task] = cv2.flip(crop, 1) if flip else crop
    return result


def standardized(arrays: Arrays, channels_first: bool) -> Arrays:
    result = {LABELS: arrays[LABELS].astype(np.uint32)}
    for task, channels in CHANNELS.items():
        height, width = arrays[task].shape[:2]
        x = arrays[task].reshape(height, width, channels)
        x = np.ascontiguousarray(x.transpose(2, 0, 1) if channels_first else x, np.float32)
        # The values of mean and std do not change the time; whole rows broadcast fastest.
        shape = (channels, 1, 1) if channels_first else (width, channels)
        x -= np.full(shape, 0.5, np.float32)
        x *= np.full(shape, 0.02, np.float32)
        np.copyto(x, 0, where=np.isnan(x))
        result[task] = x
    return result


JOBS: dict[str, Callable[[Arrays], Arrays]] = {
    "stats": moments,
    "epoch": lambda arrays: standardized(arrays, channels_first=False),
    "train": lambda arrays: standardized(augmented(arrays), channels_first=True),
}


def epoch_rate(root: Path, job: str, pool: ThreadPoolExecutor) -> float:
    def collated_size(names: list[str]) -> int:
        samples = [JOBS[job](read(root, name)) for name in names]
        batch = {task: np.stack([sample[task] for sample in samples]) for task in samples[0]}
        return len(batch["rgb"])

    names = [path.name for path in (root / "rgb").iterdir()]
    random.shuffle(names)
    batches = [names[first : first + BATCH] for first in range(0, len(names), BATCH)]
    start = time.perf_counter()
    seen = sum(pool.map(collated_size, batches))
    return seen / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("root", type=Path)
    parser.add_argument("--job", choices=JOBS, required=True)
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        rates = [epoch_rate(args.root, args.job, pool) for _ in range(args.epochs + 1)]
    rate = statistics.median(rates[1:])
    print(json.dumps({"job": args.job, "samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
