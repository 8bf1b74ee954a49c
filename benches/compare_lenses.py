#!/usr/bin/env python3
"""Time `multitask bench` beside OpenCV on photos with a lens: undistort, resize, crop, normalize.

The baseline folds the lens and the resize into one pair of fixed-point maps, which it computes
once. A crop is a slice of those maps, so that only delivered pixels are blended.
"""

import argparse
import json
import random
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import cv2
import numpy as np
from compare import HERE, print_header, print_row, rates_in_turns
from photo_baseline import Loader, read_image, usable_cores

CAMERA = [[1170.0, 0.0, 647.0], [0.0, 1170.0, 484.0], [0.0, 0.0, 1.0]]
LENSES = {"opencv": [-0.2, 0.06, 0.001, -0.001], "fisheye": [0.05, -0.01, 0.0, 0.0]}


def manifest(model: str) -> dict:
    lens = {"model": model, "coefficients": LENSES[model]}
    return {
        "tasks": {
            "rgb": {"kind": "rgb"},
            "camera": {"kind": "intrinsics", "value": CAMERA, "lens": lens},
        },
        "transforms": [
            {"op": "resize", "size": [480, 640]},
            {"op": "random_crop", "size": [416, 544]},
            {"op": "normalize", "mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]},
            {"op": "permute"},
        ],
    }


class LensLoader(Loader):
    def __init__(self, root: Path, model: str) -> None:
        self.photos = sorted((root / "rgb").iterdir())
        self.steps = {step["op"]: step for step in manifest(model)["transforms"]}
        height, width = self.steps["resize"]["size"]
        stored_height, stored_width = read_image(self.photos[0]).shape[:2]
        x, y = width / stored_width, height / stored_height
        resized = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]]) @ CAMERA
        module = cv2.fisheye if model == "fisheye" else cv2
        camera, lens = np.array(CAMERA), np.array(LENSES[model])
        self.maps = module.initUndistortRectifyMap(
            camera, lens, np.identity(3), resized, (width, height), cv2.CV_16SC2
        )

    def load_and_drop_batch(self, photos: list[Path]) -> None:
        height, width = self.steps["random_crop"]["size"]
        batch = np.empty((len(photos), 3, height, width), np.float32)
        for planes, photo in zip(batch, photos):
            top = random.randint(0, self.maps[0].shape[0] - height)
            left = random.randint(0, self.maps[0].shape[1] - width)
            whole, fraction = (part[top : top + height, left : left + width] for part in self.maps)
            self.normalize(cv2.remap(read_image(photo), whole, fraction, cv2.INTER_LINEAR), planes)


def time_baseline(root: Path, model: str) -> None:
    loader = LensLoader(root, model)
    cv2.setNumThreads(1)
    with ThreadPoolExecutor(usable_cores()) as pool:
        rates = [loader.samples_per_second(pool) for _ in range(6)]
    print(json.dumps({"samples_per_s": median(rates[1:])}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder `room` of photo_datasets.py")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--multitask", default=HERE.parent / "target/release/multitask")
    parser.add_argument("--baseline", choices=LENSES, help="only time OpenCV, and print JSON")
    args = parser.parse_args()
    if args.baseline:
        return time_baseline(args.root, args.baseline)

    print_header("OpenCV", "`multitask`")
    for model in LENSES:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "lens.json")
            path.write_text(json.dumps(manifest(model)))
            theirs, ours = rates_in_turns(
                [sys.executable, __file__, args.root, "--baseline", model],
                [args.multitask, "bench", args.root, "--manifest", path, "--json"],
                args.rounds,
            )
        ratios = [our / their for our, their in zip(ours, theirs)]
        rates = (f"{median(rates):.0f}" for rates in (theirs, ours))
        spread = f"{min(ratios):.1f}–{max(ratios):.1f}"
        print_row(model, "JPEG", *rates, f"{median(ratios):.1f}×", spread)


if __name__ == "__main__":
    main()
