"""Scoring predictions by the field's metrics, and saving them as a dataset."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import ArrayLike

from . import _native
from ._arguments import StrPath, fixed_path, to_json
from ._arrays import to_numpy, to_rust, to_rust_if_any
from ._batch import record_of
from ._prediction import OneChannel, Prediction, parts_of
from ._reader import Reader
from ._task import Task

if TYPE_CHECKING:
    from typing_extensions import Self

FileFormat = Literal["npy", "npz", "png8", "png16", "flo", "pfm"]


class Metrics:
    """The metrics of one image task, over all the images that have been added.

    The figures are the same to the last bit in whatever order images are added and accumulators are
    merged. A call that fails adds nothing. The options are the flags of `multitask eval`.
    `one_channel` says what a single channel of floats holds for two classes, as in `restore`.
    """

    def __init__(
        self,
        task: Task,
        *,
        average: Literal["pixel", "image"] | None = None,
        crop: Literal["garg", "eigen", "nyu"] | None = None,
        range: tuple[float, float] | None = None,
        align: Literal["median", "scale_shift", "inverse_scale_shift"] | None = None,
        one_channel: OneChannel | None = None,
    ) -> None:
        if not isinstance(task, Task):
            raise TypeError('give a task, such as `reader.task("depth")`')
        self._task = task
        self._options = average, crop, range, align, one_channel
        self._native = _native.Metrics(task._native, *self._options)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_native": self._native.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._native = _native.Metrics(self._task._native, *self._options)
        self._native.merge(state["_native"])

    @property
    def samples(self) -> int:
        """How many images have been added."""
        return self._native.samples()

    def add(self, id: str, prediction: ArrayLike, truth: ArrayLike) -> None:
        """Adds one image. Both are laid out as the values of a `Prediction`."""
        self._native.add(id, to_rust(prediction), to_rust(truth))

    def add_prediction(self, reader: Reader, prediction: Prediction) -> None:
        """Adds a prediction beside its stored truth, as a benchmark scores it.

        A second one for the same frame of the same dataset is refused.
        """
        self._native.add_prediction(reader._native, *parts_of(prediction))

    def add_batch(self, batch: Mapping[str, Any], prediction: ArrayLike) -> None:
        """Adds a model's output for `batch`. It is scored on the pixels that were delivered."""
        record, task = record_of(batch), self._task.name
        truth = record.with_usual_labels(task, to_numpy(batch[task])) if task in batch else None
        mask = to_rust_if_any(batch.get(f"{task}.valid"))
        output = to_rust(record.with_usual_labels(task, to_numpy(prediction)))
        self._native.add_batch(record.native, to_rust_if_any(truth), mask, output)

    def reset(self) -> None:
        """Forgets all that has been added, as before the next validation."""
        self._native.reset()

    def state_dict(self) -> dict[str, Any]:
        """All that it has seen, for `merge` on another rank. Rust saves the same JSON."""
        return dict(json.loads(self._native.state()))

    def merge(self, other: Metrics | Mapping[str, Any]) -> None:
        """Adds all that another accumulator has seen. Another task or other options are refused."""
        state = other.state_dict() if isinstance(other, Metrics) else other
        self._native.merge(to_json(state))

    def results(self) -> dict[str, Any]:
        """Each metric by name. Its value is None until a pixel has had valid truth."""
        return dict(json.loads(self._native.results()))

    def __repr__(self) -> str:
        return f"Metrics({self._task.name!r}, {self.samples} images)"


class Writer:
    """Saves predictions as folder/<task>/<id>.<extension>, with a manifest that reads them back.

    By default labels are PNGs, flow is .flo, and all else is npy in true units. `formats` chooses
    another for some tasks. With `dataset_encoding`, files have the format, units and label ids of
    the dataset's own. Ranks may each have a writer for the same folder, and each must finish.
    """

    def __init__(
        self,
        reader: Reader,
        folder: StrPath,
        *,
        formats: Mapping[str, FileFormat] | None = None,
        dataset_encoding: bool = False,
    ) -> None:
        chosen: list[tuple[str, str]] = list((formats or {}).items())
        folder = fixed_path(folder)
        self._native = _native.Writer(reader._native, folder, chosen, dataset_encoding)
        for warning in self._native.warnings:
            warnings.warn(warning, stacklevel=2)

    def write(self, prediction: Prediction) -> Path:
        """Writes one file, whole or not at all, and returns its path."""
        return self._native.write(*parts_of(prediction))

    def finish(self) -> None:
        """Lets the folder be scored. The end of a `with` block does that too."""
        self._native.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.finish()
