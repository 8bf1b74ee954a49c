#!/usr/bin/env python3
"""Turn the rendered scene into two datasets of PNG and JPEG files, each with a training recipe.

    OUT/street  1024x2048 PNG files of colours, labels and disparity, like those of Cityscapes
    OUT/room    968x1296 JPEG colours and PNG labels, and 480x640 PNG depth, like those of ScanNet

Flat rendered surfaces would shrink to almost nothing and decode far too fast, so they get texture
and a sensor's noise. OpenCV writes the files, with the libraries that wrote most public datasets.
Beside each manifest is rotate.json, whose recipe also turns the images.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

STREET_SIZE = (1024, 2048)
ROOM_SIZE = (968, 1296)
ROOM_DEPTH_SIZE = (480, 640)

# The standard deviation of the texture in grey levels, by the width of its blotches in pixels.
TEXTURE = {64: 10.0, 16: 8.0, 4: 5.0, 2: 2.5}
COLOR_NOISE = 1.2
# Measured distances err by this share of their value.
DISTANCE_NOISE = 0.0006

DISPARITY_AT_ONE_METRE = 200
DISPARITY_STEPS_PER_PIXEL = 256
MILLIMETRES_PER_METRE = 1000
# The scene has 12 classes. The last stands for unlabelled pixels here.
CLASSES = 11

ENCODER_OPTIONS = {
    ".png": [cv2.IMWRITE_PNG_COMPRESSION, 6],
    ".jpg": [cv2.IMWRITE_JPEG_QUALITY, 90],
}

Size = tuple[int, int]
Json = dict[str, Any]


@dataclass
class Frame:
    """One rendered frame, and the source of its noise."""

    rgb: np.ndarray
    metres: np.ndarray
    labels: np.ndarray
    random: np.random.Generator

    def noise(self, size: Size, blotch: int, channels: int = 1) -> np.ndarray:
        """Smooth noise with a standard deviation of about 1."""
        shape = (size[0] // blotch + 1, size[1] // blotch + 1, channels)
        coarse = self.random.standard_normal(shape, dtype=np.float32)
        return resized(coarse, size, cv2.INTER_CUBIC)

    def photo(self, size: Size) -> np.ndarray:
        """The colours with texture, in OpenCV's order of channels."""
        colors = resized(cv2.cvtColor(self.rgb, cv2.COLOR_RGB2BGR), size, cv2.INTER_CUBIC)
        texture = np.zeros(size, np.float32)
        for blotch, strength in TEXTURE.items():
            texture += strength * self.noise(size, blotch)
        grain = COLOR_NOISE * self.noise(size, blotch=2, channels=3)
        return np.clip(colors + texture[..., None] + grain, 0, 255).round().astype(np.uint8)

    def measured_metres(self, size: Size) -> np.ndarray:
        """Distances with a sensor's error, and NaN for the sky."""
        exact = resized(self.metres, size, cv2.INTER_LINEAR)
        return exact * (1 + DISTANCE_NOISE * self.noise(size, blotch=8))

    def semantic(self, size: Size) -> np.ndarray:
        return resized(self.labels, size, cv2.INTER_NEAREST)


def resized(image: np.ndarray, size: Size, interpolation: int) -> np.ndarray:
    height, width = size
    return cv2.resize(image, (width, height), interpolation=interpolation)


def load_frame(rendered: Path, number: int) -> Frame:
    def array(task: str) -> np.ndarray:
        with np.load(rendered / task / f"{number}.npz") as archive:
            return archive[archive.files[0]]

    return Frame(array("rgb"), array("depth"), array("semantic"), np.random.default_rng(number))


def sixteen_bits(values: np.ndarray) -> np.ndarray:
    """Rounded values, with 0 where there is none."""
    return np.clip(np.nan_to_num(values), 0, np.iinfo(np.uint16).max).round().astype(np.uint16)


def save(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not cv2.imwrite(str(path), image, ENCODER_OPTIONS[path.suffix]):
        raise OSError(f"cannot write {path}")


def write_sample(rendered: Path, out: Path, number: int) -> None:
    frame = load_frame(rendered, number)

    disparity = DISPARITY_AT_ONE_METRE / frame.measured_metres(STREET_SIZE)
    stored_disparity = sixteen_bits(DISPARITY_STEPS_PER_PIXEL * disparity)
    save(out / f"street/rgb/{number}.png", frame.photo(STREET_SIZE))
    save(out / f"street/disparity/{number}.png", stored_disparity)
    save(out / f"street/semantic/{number}.png", frame.semantic(STREET_SIZE))

    stored_depth = sixteen_bits(MILLIMETRES_PER_METRE * frame.measured_metres(ROOM_DEPTH_SIZE))
    save(out / f"room/rgb/{number}.jpg", frame.photo(ROOM_SIZE))
    save(out / f"room/depth/{number}.png", stored_depth)
    save(out / f"room/semantic/{number}.png", frame.semantic(ROOM_SIZE))


def write_manifests(root: Path, kind: str, scale: float, resize: Json, crop: Size) -> None:
    tasks = {
        "rgb": {"kind": "rgb"},
        kind: {"kind": kind, "scale": scale, "invalid": 0},
        "semantic": {"kind": "classification", "classes": CLASSES, "ignore": CLASSES},
    }
    turn = {"op": "random_affine", "degrees": 10}
    last_steps: list[Json] = [
        {"op": "random_crop", "size": crop},
        {"op": "random_horizontal_flip"},
        {"op": "color_jitter", "brightness": 0.3, "contrast": 0.3, "saturation": 0.3},
        # These are the usual figures of ImageNet, on the scale 0-255.
        {"op": "normalize", "mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]},
        {"op": "permute"},
    ]
    for name, first_steps in {"multitask.json": [resize], "rotate.json": [resize, turn]}.items():
        manifest = {"tasks": tasks, "transforms": [*first_steps, *last_steps]}
        (root / name).write_text(json.dumps(manifest, indent=2) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rendered", type=Path, help="the output of `render stored` or `deflated`")
    parser.add_argument("out", type=Path, help="the folder in which to make `street` and `room`")
    args = parser.parse_args()

    count = len(list(args.rendered.glob("rgb/*.npz")))
    if count == 0:
        parser.error(f"{args.rendered} has no rgb/*.npz; write it with `render deflated`")
    street = args.out / "street"
    room = args.out / "room"
    for root in (street, room):
        if root.exists():
            parser.error(f"{root} exists already; choose another folder")

    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(write_sample, args.rendered, args.out, n) for n in range(count)]
        for job in jobs:
            job.result()
    zoom = {"op": "random_resize", "scale": [0.5, 2.0]}
    write_manifests(street, "disparity", 1 / DISPARITY_STEPS_PER_PIXEL, zoom, crop=(512, 1024))
    shrink = {"op": "resize", "size": ROOM_DEPTH_SIZE}
    write_manifests(room, "depth", 1 / MILLIMETRES_PER_METRE, shrink, crop=(416, 544))


if __name__ == "__main__":
    main()
