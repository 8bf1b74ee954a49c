"""Samples and batches, as mappings of arrays."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np

from . import _native
from ._arrays import Array, by_sample, to_numpy, to_rust
from ._errors import Error
from ._objects import as_targets
from ._record import Record

Buffers = list[tuple[str, _native.Buffer]]

# A notebook shows no more samples of a batch.
SHEET_ROWS = 8


class Arrays(Mapping[str, Any]):
    """An array for each task and for each mask, such as "depth.valid". Text comes as strings."""

    # A mapping would compare the arrays, which have no single truth value.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, record: Record, buffers: Buffers) -> None:
        self._record = record
        self._arrays: dict[str, Any] = {key: np.asarray(buffer) for key, buffer in buffers}
        for texts in record.native.texts():
            strings = by_sample(texts)
            self._arrays[texts[0]] = strings[0] if isinstance(self, Sample) else strings

    def __getitem__(self, key: str) -> Any:  # noqa: ANN401
        if key not in self._arrays:
            raise KeyError(f"{key!r} is not among the keys {list(self._arrays)}")
        return self._arrays[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        entries = [
            f"{key}: {it.dtype} {it.shape}" if isinstance(it, np.ndarray) else f"{key}: text"
            for key, it in self.items()
        ]
        return f"{type(self).__name__}({', '.join(entries)})"


class Sample(Arrays):
    """One sample's arrays, by key. They are those of a batch without its first axis."""

    @property
    def id(self) -> str:
        return self._record.ids[0]

    @property
    def warps(self) -> dict[str, Array]:
        """As `Batch.warps`, without the first axis."""
        return {task: warps[0] for task, warps in self._record.warps.items() if task in self}

    def _repr_png_(self) -> bytes | None:
        arrays = {key: it[None] for key, it in self.items() if isinstance(it, np.ndarray)}
        return sheet(self._record, arrays)


class Recorded:
    """What a batch of arrays or of tensors knows of its samples."""

    _record: Record

    @property
    def ids(self) -> list[str]:
        """Each sample's id."""
        return self._record.ids

    @property
    def datasets(self) -> list[int]:
        """Each sample's dataset, counted from 0 in the order of joining."""
        return self._record.datasets

    @property
    def repeats(self) -> Array:
        """For each sample, whether it only repeats another, to fill a rank's last batch.

        `Reader.restore` and `Metrics` leave those out.
        """
        return self._record.repeats

    @property
    def warps(self) -> dict[str, Array]:
        """For each image task, the matrices that take its stored pixels to its delivered ones.

        They are float64, and (B, 3, 3) or, with a list of frames, (B, T, 3, 3).
        """
        return self._record.warps

    @property
    def present(self) -> dict[str, Array]:
        """For each task, whether each sample has it or only a fill for it."""
        return self._record.present

    @property
    def skipped(self) -> list[Error]:
        """Why each corrupt sample was masked, if the loader has `skip_corrupt`."""
        return self._record.skipped

    def frame_ids(self, task: str) -> list[list[str | None]]:
        """For each sample, the id of each frame of a task, or None where it is filled in."""
        if task not in self._record.frame_ids:
            raise KeyError(f"{task!r} is not among the tasks {list(self._record.frame_ids)}")
        ids = self._record.frame_ids[task]
        count = len(ids) // len(self.ids)
        return [ids[start : start + count] for start in range(0, len(ids), count)]

    def objects(self, task: str) -> list[Any]:
        """A dict for each sample, as torchvision's detection models take them.

        It has `boxes`, `labels`, which are the classes plus 1, and any `masks`, `keypoints` and
        `iscrowd`. A sample that lacks the task has None, and a clip has a list of such entries.
        """
        if task not in self._record.objects:
            raise KeyError(f"{task!r} is not among the objects {list(self._record.objects)}")
        arrays = cast(Mapping[str, Any], self)
        are_clips = arrays[f"{task}.valid"].ndim > 2
        samples = []
        for sample, frames in enumerate(self._record.objects[task]):
            places = [(sample, frame) if are_clips else (sample,) for frame in range(len(frames))]
            pairs = zip(places, frames, strict=True)
            targets = [as_targets(arrays, task, at) if has else None for at, has in pairs]
            samples.append(targets if are_clips else targets[0])
        return samples


class Batch(Arrays, Recorded):
    """Writable arrays with the samples along their first axis, by key.

    Class indices are int64 with -100 where ignored, and masks are bool. An array's memory is reused
    only after the array and all views of it are gone. A loader keeps up to 2 GiB for that, until it
    and its batches are gone. As for any mapping, `len` counts the keys.
    """

    def _repr_png_(self) -> bytes | None:
        return sheet(self._record, self)


def record_of(batch: object) -> Record:
    """What is known of a batch, which a plain dict of its arrays lacks."""
    if not isinstance(batch, Recorded):
        raise TypeError(f"`batch` must be the Batch itself, and not a {type(batch).__name__}")
    return batch._record


def sheet(record: Record, batch: Mapping[str, Any]) -> bytes | None:
    """A PNG of the first samples, unless `map` has left none of their tasks."""
    arrays = []
    for task in filter(batch.__contains__, record.present):
        if isinstance(batch[task], list):
            continue
        values = record.with_usual_labels(task, to_numpy(batch[task][:SHEET_ROWS]))
        arrays.append((task, to_rust(values)))
        if (key := f"{task}.valid") in batch:
            mask = to_numpy(batch[key][:SHEET_ROWS]).squeeze(record.added_axes.get(task, ()))
            arrays.append((key, to_rust(mask)))
    for key in filter(batch.__contains__, (f"{task}.valid" for task in record.objects)):
        arrays.append((key, to_rust(batch[key][:SHEET_ROWS])))
    return record.native.sheet(arrays, min(len(record.ids), SHEET_ROWS)) if arrays else None
