#!/usr/bin/env python3
"""Time an OpenCV loader on `street` or `room` from photo_datasets.py, and print the rate as JSON.

It follows the manifest's recipe, in shuffled batches of 8 with a thread for each core. The first
epoch warms up, and the rate is the median of the others.

Wherever speed and exactness conflict, it chooses speed. Only the cropped window is resized, colours
stay bytes until they are normalized, the three jitters are one matrix, and distances take the
nearest pixel so that holes need no care.
"""

import argparse
import json
import os
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import cv2
import numpy as np

BATCH_SIZE = 8
# What blue, green and red add to grey, in the order in which OpenCV decodes them.
GREY_WEIGHTS = np.array([0.114, 0.587, 0.299])


@dataclass
class View:
    """One sample's draw: a resize, a turn about the centre, a crop, and perhaps a flip."""

    resized_height: int
    resized_width: int
    degrees: float
    top: int
    left: int
    height: int
    width: int
    is_flipped: bool

    def of(self, image: np.ndarray, interpolation: int) -> np.ndarray:
        zoom_y = self.resized_height / image.shape[0]
        zoom_x = self.resized_width / image.shape[1]
        size = (self.width, self.height)
        if self.degrees:
            seen = cv2.warpAffine(image, self.matrix(zoom_x, zoom_y), size, flags=interpolation)
        else:
            rows = slice(int(self.top / zoom_y), int((self.top + self.height) / zoom_y))
            columns = slice(int(self.left / zoom_x), int((self.left + self.width) / zoom_x))
            seen = cv2.resize(image[rows, columns], size, interpolation=interpolation)
        return cv2.flip(seen, 1) if self.is_flipped else seen

    def matrix(self, zoom_x: float, zoom_y: float) -> np.ndarray:
        """The resize, the turn and the crop as one map, so that pixels are blended only once."""
        centre = (self.resized_width / 2, self.resized_height / 2)
        turn = cv2.getRotationMatrix2D(centre, self.degrees, 1)
        shift = np.array([[0, 0, self.left], [0, 0, self.top]])
        return turn @ np.diag([zoom_x, zoom_y, 1]) - shift


class Batch:
    """The arrays that `multitask` delivers, in the same dtypes."""

    def __init__(self, samples: int, height: int, width: int) -> None:
        self.rgb = np.empty((samples, 3, height, width), np.float32)
        self.distance = np.empty((samples, height, width), np.float32)
        self.has_distance = np.empty((samples, height, width), np.bool_)
        self.labels = np.empty((samples, height, width), np.uint32)


class Loader:
    def __init__(self, root: Path, manifest_name: str) -> None:
        manifest = json.loads((root / manifest_name).read_text())
        self.root = root
        self.photos = sorted((root / "rgb").iterdir())
        self.steps = {step["op"]: step for step in manifest["transforms"]}
        self.distance_task = "disparity" if "disparity" in manifest["tasks"] else "depth"
        self.distance_scale = manifest["tasks"][self.distance_task]["scale"]

    def samples_per_second(self, pool: ThreadPoolExecutor) -> float:
        """The rate of one epoch."""
        order = random.sample(self.photos, len(self.photos))
        groups = [order[first : first + BATCH_SIZE] for first in range(0, len(order), BATCH_SIZE)]
        start = time.perf_counter()
        for job in [pool.submit(self.load_and_drop_batch, group) for group in groups]:
            job.result()
        return len(order) / (time.perf_counter() - start)

    def load_and_drop_batch(self, photos: list[Path]) -> None:
        batch = Batch(len(photos), *self.steps["random_crop"]["size"])
        for slot, photo in enumerate(photos):
            self.load_sample(partial(self.read_task, photo), batch, slot)

    def read_task(self, photo: Path, task: str) -> np.ndarray:
        return read_image(photo if task == "rgb" else self.root / task / f"{photo.stem}.png")

    def load_sample(self, read: Callable[[str], np.ndarray], batch: Batch, slot: int) -> None:
        photo = read("rgb")
        view = self.draw_view(*photo.shape[:2])
        # Disparity is in pixels, so it grows with the image.
        zoom = view.resized_width / photo.shape[1] if self.distance_task == "disparity" else 1

        # The whole photo is freed here, so that the later arrays can reuse its memory.
        photo = view.of(photo, cv2.INTER_LINEAR)
        self.normalize(self.jitter(photo), batch.rgb[slot])
        del photo

        stored = view.of(read(self.distance_task), cv2.INTER_NEAREST)
        np.multiply(stored, np.float32(self.distance_scale * zoom), out=batch.distance[slot])
        np.not_equal(stored, 0, out=batch.has_distance[slot])

        batch.labels[slot] = view.of(read("semantic"), cv2.INTER_NEAREST)

    def draw_view(self, stored_height: int, stored_width: int) -> View:
        if "resize" in self.steps:
            resized_height, resized_width = self.steps["resize"]["size"]
        else:
            zoom = random.uniform(*self.steps["random_resize"]["scale"])
            resized_height = round(zoom * stored_height)
            resized_width = round(zoom * stored_width)
        most_degrees = self.steps.get("random_affine", {}).get("degrees", 0)
        height, width = self.steps["random_crop"]["size"]
        return View(
            resized_height,
            resized_width,
            degrees=random.uniform(-most_degrees, most_degrees),
            top=random.randint(0, resized_height - height),
            left=random.randint(0, resized_width - width),
            height=height,
            width=width,
            is_flipped=random.choice([False, True]),
        )

    def jitter(self, photo: np.ndarray) -> np.ndarray:
        def factor(name: str) -> float:
            amount = self.steps["color_jitter"][name]
            return random.uniform(1 - amount, 1 + amount)

        brightness = factor("brightness")
        contrast = factor("contrast")
        saturation = factor("saturation")
        mean_grey = GREY_WEIGHTS.dot(cv2.mean(photo)[:3])
        saturate = saturation * np.identity(3) + (1 - saturation) * GREY_WEIGHTS
        matrix = np.empty((3, 4))
        matrix[:, :3] = contrast * saturate
        matrix[:, 3] = (1 - contrast) * mean_grey
        return cv2.transform(photo, brightness * matrix)

    def normalize(self, photo: np.ndarray, planes: np.ndarray) -> None:
        blue, green, red = cv2.split(photo)
        step = self.steps["normalize"]
        for channel, source in enumerate([red, green, blue]):
            gain = 1 / step["std"][channel]
            offset = -gain * step["mean"][channel]
            # This widens, scales and shifts in one pass, where NumPy would take two.
            cv2.addWeighted(source, gain, source, 0, offset, planes[channel], cv2.CV_32F)


def read_image(path: Path) -> np.ndarray:
    image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise OSError(f"cannot read {path}")
    return image


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("root", type=Path, help="the folder `street` or `room`")
    parser.add_argument("--rotate", action="store_true", help="follow rotate.json")
    parser.add_argument("--epochs", type=int, default=3, help="how many epochs count")
    args = parser.parse_args()

    loader = Loader(args.root, "rotate.json" if args.rotate else "multitask.json")
    # Every core has a batch of its own already.
    cv2.setNumThreads(1)
    with ThreadPoolExecutor(usable_cores()) as pool:
        loader.samples_per_second(pool)
        rates = [loader.samples_per_second(pool) for _ in range(args.epochs)]
    print(json.dumps({"samples_per_s": median(rates)}))


if __name__ == "__main__":
    main()
