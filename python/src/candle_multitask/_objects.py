"""Objects as the dicts of torchvision's detection models, to and from the arrays of Rust."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ._arrays import Array, GivenArray, to_numpy, to_rust, to_rust_if_any

A = TypeVar("A")
# The boxes, classes and scores, and any masks and keypoints.
DetectionArrays: TypeAlias = tuple[A, A, A, A | None, A | None]

OPTIONAL_KEYS = {"masks": "masks", "keypoints": "keypoints", "crowd": "iscrowd"}


def as_targets(batch: Mapping[str, Any], task: str, at: tuple[int, ...]) -> dict[str, Any]:
    """One image's objects without their padding. They are views, unless a `map` has left gaps."""
    valid = batch[f"{task}.valid"][at]
    count = int(valid.sum())
    kept = slice(count) if bool(valid[:count].all()) else valid != 0
    target = {
        "boxes": batch[f"{task}.boxes"][at][kept],
        "labels": batch[f"{task}.classes"][at][kept] + 1,
    }
    for suffix, key in OPTIONAL_KEYS.items():
        if f"{task}.{suffix}" in batch:
            target[key] = batch[f"{task}.{suffix}"][at][kept]
    return target


def are_objects(found: Sequence[Any]) -> bool:
    first = found[0] if found else 0
    if isinstance(first, list | tuple):
        return are_objects(first)
    return first is None or isinstance(first, Mapping)


def each_image(found: object) -> list[Mapping[str, Any] | None]:
    """The dicts in a list that has one for each sample, or a list of them for each clip."""
    if found is None or isinstance(found, Mapping):
        return [found]
    if not isinstance(found, Sequence) or isinstance(found, str):
        raise TypeError(f"give a dict of objects for each image, and no {type(found).__name__}")
    return [image for part in found for image in each_image(part)]


def to_detections(found: Mapping[str, Any] | None) -> DetectionArrays[GivenArray]:
    if found is None:
        found = {"boxes": np.zeros((0, 4)), "classes": np.zeros(0)}
    if "boxes" not in found or ("labels" in found) == ("classes" in found):
        raise KeyError('objects need "boxes", and either "labels" from 1 or "classes" from 0')
    classes = to_numpy(found.get("classes", found.get("labels"))).astype(np.float64)
    if "labels" in found:
        if (classes < 1).any():
            raise ValueError('"labels" count from 1, as in torchvision; "classes" count from 0')
        classes -= 1
    return (
        to_rust(found["boxes"]),
        to_rust(classes),
        to_rust(found.get("scores", np.ones(classes.shape))),
        to_rust_if_any(found.get("masks")),
        to_rust_if_any(found.get("keypoints")),
    )


def as_dict(buffers: DetectionArrays[Any]) -> dict[str, Array]:
    pairs = zip(("boxes", "classes", "scores", "masks", "keypoints"), buffers, strict=True)
    return {key: np.asarray(buffer) for key, buffer in pairs if buffer is not None}
