"""Samples and batches, as mappings of arrays."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NoReturn

import numpy as np

from . import _native
from ._arrays import Array
from ._errors import Error


class Arrays(Mapping[str, Array]):
    """An array for each task, and one for each mask, such as "depth.valid"."""

    # A mapping would compare the arrays, which have no single truth value.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, record: _native.Record, buffers: list[tuple[str, _native.Buffer]]) -> None:
        self._record = record
        self._arrays = {key: np.asarray(buffer) for key, buffer in buffers}

    def __getitem__(self, key: str) -> Array:
        if key not in self._arrays:
            raise KeyError(f"{key!r} is not among the keys {list(self._arrays)}")
        return self._arrays[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        entries = [f"{key}: {array.dtype} {array.shape}" for key, array in self.items()]
        return f"{type(self).__name__}({', '.join(entries)})"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a batch or a sample cannot be pickled or copied, but `dict(batch)` can")

    def _batched_warps(self) -> dict[str, Array]:
        buffers = {key: self._record.warps(key) for key in self}
        return {key: np.asarray(buffer) for key, buffer in buffers.items() if buffer is not None}


class Sample(Arrays):
    """One sample's arrays, by key. They are those of a batch without its first axis."""

    @property
    def id(self) -> str:
        return self._record.ids()[0]

    @cached_property
    def warps(self) -> dict[str, Array]:
        """As `Batch.warps`, without the first axis."""
        return {task: warps[0] for task, warps in self._batched_warps().items()}


class Batch(Arrays):
    """Writable arrays with the samples along their first axis, by key.

    Class indices are int64 with -100 where ignored, and masks are bool. An array's memory is reused
    only after the array and all views of it are gone. A loader keeps up to 2 GiB for that, until it
    and its batches are gone. As for any mapping, `len` counts the keys.
    """

    @cached_property
    def ids(self) -> list[str]:
        """Each sample's id."""
        return self._record.ids()

    @cached_property
    def datasets(self) -> list[int]:
        """Each sample's dataset, counted from 0 in the order of joining."""
        return self._record.datasets()

    @cached_property
    def repeats(self) -> Array:
        """For each sample, whether it only repeats another, to fill a rank's last batch.

        `Reader.restore` and `Metrics` leave those out.
        """
        return np.array(self._record.repeats())

    @cached_property
    def warps(self) -> dict[str, Array]:
        """For each image task, the matrices that take its stored pixels to its delivered ones.

        They are float64, and (B, 3, 3) or, with a list of frames, (B, T, 3, 3).
        """
        return self._batched_warps()

    @cached_property
    def present(self) -> dict[str, Array]:
        """For each task, whether each sample has it or only a fill for it."""
        flags = {key: self._record.present(key) for key in self}
        return {task: np.array(each) for task, each in flags.items() if each is not None}

    @cached_property
    def skipped(self) -> list[Error]:
        """Why each corrupt sample was masked, if the loader has `skip_corrupt`."""
        return self._record.skipped()


def record_of(batch: Batch) -> _native.Record:
    """What Rust knows of a batch, which a copy of its arrays lacks."""
    if not isinstance(batch, Batch):
        raise TypeError(f"`batch` must be the Batch itself, and not a {type(batch).__name__}")
    return batch._record
