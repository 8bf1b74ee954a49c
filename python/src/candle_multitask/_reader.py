"""A dataset of several tasks per sample."""

from __future__ import annotations

import hashlib
import json
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from multiprocessing.context import get_spawning_popen
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import (
    MOST_THREADS,
    StrPath,
    fixed_path,
    number_if_any,
    task_names,
    to_json,
    whole_number,
)
from ._arrays import Array, to_numpy, to_rust
from ._batch import Batch, Buffers, Sample, record_of
from ._errors import new_error
from ._findings import Findings
from ._hooks import (
    HOOK_KEY,
    ColorStep,
    DeriveHook,
    MapFunction,
    Rows,
    SampleFunction,
    SampleHook,
    WarpStep,
    check_callable,
    to_json_with_hooks,
)
from ._loader import Loader, LoaderSettings, chosen_rank, shuffle_and_seed, weights_and_draws
from ._native import Builder
from ._native import Reader as NativeReader
from ._native import Record as NativeRecord
from ._objects import are_objects, as_dict, each_image, to_detections
from ._options import ReaderOptions, native_options, without_credentials
from ._prediction import OneChannel, Prediction
from ._record import Maker, Record
from ._task import Task

if TYPE_CHECKING:
    from typing_extensions import Unpack

Key = SupportsIndex | str


def check(root: StrPath, **options: Unpack[ReaderOptions]) -> Findings:
    """As `Reader.check`, also for a dataset that has too many faults to be opened."""
    return Findings(Builder(fixed_path(root), native_options(options)))


class Change(NamedTuple):
    """A call of a native reader that has given another."""

    method: str
    arguments: tuple[Any, ...]
    part: int | None = None
    """Which one, if it has given several."""

    def apply(self, reader: NativeReader) -> NativeReader:
        result = getattr(reader, self.method)(*self.arguments)
        changed: NativeReader = result if self.part is None else result[self.part]
        return changed


class Reader(Maker):
    """A folder, an archive, a pack or an s3:// URL, as normalized and transformed arrays.

    Opening it reads no sample. Statistics are computed, or taken from the cache, when they are
    first needed. The options include `split`, `threads`, and `manifest`, which is a path or a dict.

    It pickles as its root and settings. Credentials go along only into a process that it is given
    to by `spawn`.
    """

    # A hash of the ids, which an unpickled reader must find again.
    _expected_ids: str | None = None

    def __init__(self, root: StrPath, **options: Unpack[ReaderOptions]) -> None:
        self._open(fixed_path(root), options)

    @classmethod
    def from_function(
        cls,
        length: int,
        function: SampleFunction,
        manifest: StrPath | Mapping[str, Any],
        **options: Any,  # noqa: ANN401
    ) -> Reader:
        """A dataset without files, whose ids are its indices as text.

        `function(index)` gives a dict with an array, a Pillow image, a string or the bytes of a
        file for each task of the manifest, and always the same for an index. `options` are those of
        `Reader`.
        """
        check_callable(function)
        keys = (
            manifest if isinstance(manifest, Mapping) else json.loads(Path(manifest).read_bytes())
        )
        tasks = keys.get("tasks", {}).items()
        photos = {name: str(task.get("kind")).strip().lower() == "rgb" for name, task in tasks}
        reader = object.__new__(cls)
        root = whole_number("length", length), SampleHook(function, photos)
        reader._open(root, ReaderOptions(manifest=keys, **options))  # type: ignore[typeddict-item]
        return reader

    @classmethod
    def from_arrays(
        cls,
        arrays: Mapping[str, Any],
        manifest: StrPath | Mapping[str, Any],
        **options: Any,  # noqa: ANN401
    ) -> Reader:
        """As `from_function`, for each task's array with the samples along its first axis.

        They are not copied, so a memory map stays on its disk.
        """
        rows = Rows(dict(arrays))
        lengths = {task: len(array) for task, array in rows.arrays.items()}
        if len(set(lengths.values())) != 1:
            raise ValueError(f"all arrays must have one number of samples, and not {lengths}")
        return cls.from_function(max(lengths.values()), rows, manifest, **options)

    def __len__(self) -> int:
        return len(self._native)

    def __getitem__(self, key: Key) -> Sample:
        """One sample by index or id, normalized, and augmented anew at each call.

        Its seed comes from the module `random`, which PyTorch seeds in each of its workers.
        """
        return self.get(key, seed=random.getrandbits(64))

    def __iter__(self) -> Iterator[Sample]:
        return (self[id] for id in self.ids)

    def __contains__(self, id: object) -> bool:
        return id in self.ids

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("ids", None)
        if "_native" in vars(self):
            state["_expected_ids"] = hash_of_ids(self._native)
        # A checkpoint may hold the pickle, and be published.
        if get_spawning_popen() is None:
            state["_options"] = without_credentials(self._options)
        return state

    def __repr__(self) -> str:
        root = repr(self._root) if isinstance(self._root, str) else "without files"
        return f"Reader({root}, {len(self)} samples of {', '.join(self.tasks)})"

    @cached_property
    def ids(self) -> tuple[str, ...]:
        """The samples' ids, in natural order: 2 before 10."""
        return tuple(self._native.ids())

    @property
    def tasks(self) -> list[str]:
        """The names of the tasks that it delivers."""
        return self._native.task_names()

    @property
    def splits(self) -> dict[str, int]:
        """Each split's number of samples."""
        return dict(self._native.splits())

    @property
    def manifest(self) -> dict[str, Any]:
        """That of its dataset, with this reader's steps. It is an error if it has Python code."""

        def refuse_hook(keys: dict[str, Any]) -> dict[str, Any]:
            if HOOK_KEY in keys:
                cause = "a step is a Python function, which JSON cannot say"
                raise new_error("config", cause, "take the manifest of a reader without it")
            return keys

        return dict(json.loads(self._native.manifest(), object_hook=refuse_hook))

    def task(self, name: str) -> Task:
        """A task as this reader delivers it."""
        return Task(self, name)

    def split(self, name: str) -> Reader:
        """The same dataset with only the samples of a split, and its transforms."""
        return self._changed("split", name)

    def with_tasks(self, names: Sequence[str]) -> Reader:
        """The same samples with only some tasks, in this order."""
        return self._changed("with_tasks", task_names("names", names))

    def with_transforms(
        self,
        steps: Sequence[Mapping[str, Any] | ColorStep | WarpStep],
        *,
        frames: int | Sequence[int] | Mapping[str, Any] | None = None,
        shapes: Sequence[Sequence[int]] | None = None,
    ) -> Reader:
        """The same samples and statistics with other steps, written as in a manifest.

        With `frames`, its samples are the clips among its ids, and `shapes` take the place of its
        own. A held-out reader stays held out.
        """
        if isinstance(steps, Mapping | ColorStep | WarpStep):
            raise TypeError("give a list of steps, even for one")
        offsets = list(frames) if isinstance(frames, range) else frames
        offsets_json = None if frames is None else to_json(offsets)
        shapes_json = None if shapes is None else to_json(shapes)
        return self._changed(
            "with_transforms", *to_json_with_hooks(list(steps)), offsets_json, shapes_json
        )

    def derive(
        self,
        name: str,
        function: Callable[..., ArrayLike],
        inputs: Sequence[str],
        *,
        fingerprint: str | None = None,
        **keys: object,
    ) -> Reader:
        """A reader with one more task, which `function(*arrays)` makes before any step.

        The arrays are the true values of `inputs`, with NaN in holes and -100 for ignored labels,
        and the result marks its own likewise. `keys` are those of a task in a manifest, such as
        `kind="depth"`. Its statistics are cached only with a `fingerprint`, a text that you change
        whenever you change the function.
        """
        check_callable(function)
        names = task_names("inputs", inputs)
        return self._changed(
            "derive", name, DeriveHook(function), names, to_json(keys), fingerprint
        )

    def subset(self, keys: Iterable[Key]) -> Reader:
        """The samples with these indices or ids, in this reader's order and normalized as it is."""
        return self._changed("subset", self._ids_of(keys))

    def random_split(self, shares: Iterable[float], seed: int = 0) -> list[Reader]:
        """A reader for each share of the samples. Shares add up to 1, or to the number of samples.

        The first is for training, and its statistics normalize all, unless statistics were given.
        The others are held out: each rank gets all their samples, and they are refused with random
        steps until `with_transforms` gives them their own. Clips are divided by whole sequences.
        """
        return self._parts("random_split", list(map(float, shares)), whole_number("seed", seed))

    def folds(self, count: int, seed: int = 0) -> list[tuple[Reader, Reader]]:
        """A reader for training and a held-out one for each fold, as `random_split` makes them."""
        parts = self._parts("folds", whole_number("count", count), whole_number("seed", seed))
        return list(zip(parts[::2], parts[1::2], strict=True))

    def get(self, key: Key, *, seed: int = 0, epoch: int = 0) -> Sample:
        """One sample by index or id, exactly as a loader of this seed gives it in this epoch."""
        seed, epoch = whole_number("seed", seed), whole_number("epoch", epoch)
        return Sample(*self._make("sample", self._id_of(key), seed, epoch))

    def get_raw(self, key: Key) -> Sample:
        """One sample in true units with the channels last, with no transforms or normalization."""
        return Sample(*self._make("raw_sample", self._id_of(key)))

    def batch(self, keys: Iterable[Key], seed: int = 0) -> Batch:
        """Samples by index or id, exactly as a loader gives them in epoch 0 of `seed`."""
        return Batch(*self._make("batch", self._ids_of(keys), whole_number("seed", seed)))

    def statistics(self) -> dict[str, Any]:
        """Those of its tasks over its samples, as `multitask stats --json` prints them."""
        return dict(json.loads(self._native.statistics()))

    def check(self) -> Findings:
        """Reads every file of every task of its split, and lists every fault and warning."""
        builder = Builder(self._root, self._options)
        for change in self._changes:
            if change.method == "split":
                builder = builder.split(*change.arguments)
        return Findings(builder)

    def plot_fn(
        self,
        task: str,
        values: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        range: tuple[float, float] | None = None,
        raw: bool = False,
    ) -> Array:
        """An (H, W, 3) uint8 picture of one sample's array, as `Task.plot_fn` draws it."""
        return self.task(task).plot_fn(values, mask=mask, range=range, raw=raw)

    def restore(
        self,
        task: str,
        batch: Mapping[str, Any],
        prediction: ArrayLike | Sequence[Any],
        *,
        one_channel: OneChannel | None = None,
    ) -> list[Prediction]:
        """Takes a model's output for `batch` back to the dataset's pixels and units.

        It is laid out and normalized as the task is delivered. Labels are class indices or scores.
        There is one prediction for each frame of each sample, except the batch's `repeats`.

        Two classes may have one channel of logits. If it lies within 0 to 1, `one_channel` must
        say whether it holds "logits" or "probabilities".

        Objects are a dict for each image, as torchvision's models give them, with `labels` from 1.
        """
        record = record_of(batch)
        if isinstance(prediction, Sequence) and are_objects(prediction):
            found = list(map(to_detections, each_image(prediction)))
            objects = self._native.restore_objects(task, record.native, found)
            return [Prediction(task, id, as_dict(buffers), known) for id, buffers, known in objects]
        output = to_rust(record.with_usual_labels(task, to_numpy(prediction)))
        restored = self._native.restore(task, record.native, output, one_channel)
        return [Prediction(task, id, np.asarray(buffer), known) for id, buffer, known in restored]

    def loader(
        self,
        batch_size: int | None = None,
        *,
        images_per_batch: int | None = None,
        shuffle: bool | int | None = False,
        seed: int | None = None,
        drop_last: bool = False,
        tasks: Sequence[str] | None = None,
        join: Reader | Sequence[Reader] | None = None,
        samples_per_batch: Sequence[int] | None = None,
        pool_statistics: bool | None = True,
        weights: ArrayLike | None = None,
        draws: int | None = None,
        group_by_size: bool = False,
        rank: bool | tuple[int, int] | None = None,
        evaluation_rank: bool | tuple[int, int] | None = False,
        skip_corrupt: bool = False,
        threads: int | None = None,
        prefetch: int | None = None,
        map: MapFunction | None = None,
    ) -> Loader:
        """Checks the settings, finds the statistics, and gives a loader of this rank's batches.

        Args:
            batch_size: The samples in each batch of each rank. Default: 1.
            images_per_batch: In its place: a batch with T frames has this // T samples, at least 1.
            shuffle: True, or the seed, to shuffle each epoch.
            seed: Seeds the order, the transforms and weighted draws. Default: 0.
            drop_last: Leaves out the samples that do not fill a batch on every rank.
            tasks: Only these tasks, of this reader and of those that are joined.
            join: More datasets, each with its own transforms. A task that a sample lacks is masked.
            samples_per_batch: How many samples of each joined dataset every batch has.
            pool_statistics: Normalizes by the statistics of all joined datasets together,
                and not each by its own.
            weights: One for each sample of each dataset. Samples are then drawn with replacement.
            draws: How many are drawn in an epoch. Default: as many as there are weights.
            group_by_size: Puts only samples of one stored size into a batch.
            rank: Takes a share for training, where all ranks get the same number of batches. It is
                (index, size), True for the rank from torch.distributed or the launcher, or False
                for all samples. Default: False for a held-out split, and otherwise True.
            evaluation_rank: True, or (index, size), to deliver each sample on exactly one rank.
            skip_corrupt: Masks a corrupt sample, and reports it in `Batch.skipped`.
            threads: Default: the reader's.
            prefetch: The most batches that are ready or being made. By default, the threads may go
                past theirs for up to 20 ms while Python waits for the GIL.
            map: `map(sample, rng)` gets a dict of each finished sample's arrays on the loader's
                threads, and gives a dict with any keys, which is collated in its place.
        """
        if map is not None:
            check_callable(map)
        readers = [self, join] if isinstance(join, Reader) else [self, *(join or [])]
        if tasks is not None:
            readers = with_chosen_tasks(readers, task_names("tasks", tasks))
        if samples_per_batch is not None:
            samples_per_batch = [whole_number("samples_per_batch", n) for n in samples_per_batch]
        shuffle, seed = shuffle_and_seed(shuffle, seed)
        is_held_out = all(reader._native.is_held_out() for reader in readers)
        fixed_rank = chosen_rank(rank, evaluation_rank, is_held_out)
        options = {
            "batch_size": number_if_any("batch_size", batch_size),
            "images_per_batch": number_if_any("images_per_batch", images_per_batch),
            "shuffle": shuffle,
            "seed": seed,
            "drop_last": bool(drop_last),
            "samples_per_batch": samples_per_batch,
            "pool_statistics": pool_statistics is None or bool(pool_statistics),
            "weighted": weights_and_draws(weights, draws),
            "group_by_size": bool(group_by_size),
            "rank": fixed_rank,
            "evaluates": bool(evaluation_rank),
            "skip_corrupt": bool(skip_corrupt),
            "threads": number_if_any("threads", threads, MOST_THREADS),
            "prefetch": number_if_any("prefetch", prefetch),
        }
        return Loader(LoaderSettings(readers, options), map)

    def _open(self, root: str | tuple[int, SampleHook], options: ReaderOptions) -> None:
        self._root = root
        self._options = native_options(options)
        self._changes: tuple[Change, ...] = ()
        self._native = Builder(root, self._options).build()

    @cached_property
    def _native(self) -> NativeReader:
        """An unpickled reader opens its dataset only when it is used."""
        native = Builder(self._root, self._options).build()
        for change in self._changes:
            native = change.apply(native)
        if self._expected_ids not in (None, hash_of_ids(native)):
            cause = "the dataset has other samples than when this reader was pickled"
            raise new_error("state", cause, "open a new reader")
        return native

    @property
    def _is_small(self) -> bool:
        return isinstance(self._root, str) and without_credentials(self._options) == self._options

    def _make(self, method: str, *arguments: object) -> tuple[Record, Buffers]:
        native, buffers = getattr(self._native, method)(*arguments)
        return Record(native, self, (method, *arguments)), buffers

    def _remake(self, record: Record) -> NativeRecord:
        return self._make(*record.call)[0].native

    def _ids_of(self, keys: Iterable[Key]) -> list[str]:
        if isinstance(keys, str):
            raise TypeError(f"give a list of ids, such as [{keys!r}]")
        return [self._id_of(key) for key in keys]

    def _id_of(self, key: Key) -> str:
        if isinstance(key, str):
            return key
        if isinstance(key, slice):
            raise TypeError("for several samples, use `batch`, as in `reader.batch(range(4))`")
        if isinstance(key, bool) or "bool" in str(getattr(key, "dtype", "")):
            raise TypeError("a sample is given by its index or its id, and not by True or False")
        try:
            return self.ids[key]
        except IndexError:
            raise IndexError(f"there is no sample {key} among {len(self)}") from None

    def _changed(self, method: str, *arguments: object) -> Reader:
        change = Change(method, arguments)
        return self._after(change, change.apply(self._native))

    def _parts(self, method: str, *arguments: object) -> list[Reader]:
        parts = enumerate(getattr(self._native, method)(*arguments))
        return [self._after(Change(method, arguments, index), part) for index, part in parts]

    def _after(self, change: Change, native: NativeReader) -> Reader:
        reader = object.__new__(type(self))
        reader._root = self._root
        reader._options = self._options
        reader._changes = (*self._changes, change)
        reader._native = native
        return reader


def hash_of_ids(reader: NativeReader) -> str:
    return hashlib.sha256("\n".join(reader.ids()).encode()).hexdigest()


def with_chosen_tasks(readers: list[Reader], tasks: list[str]) -> list[Reader]:
    """Each reader with those of the tasks that it delivers.

    A task that none delivers is asked of all, so that Rust finds it or refuses it by name.
    """
    delivered = {task for reader in readers for task in reader.tasks}
    chosen = []
    for reader in readers:
        own = [task for task in tasks if task in reader.tasks or task not in delivered]
        if not own:
            raise ValueError(f"{reader} has none of the tasks {tasks}; leave it out of the join")
        chosen.append(reader.with_tasks(own))
    return chosen
