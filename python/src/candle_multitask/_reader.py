"""A dataset of several tasks per sample."""

from __future__ import annotations

import json
import random
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arguments import MOST_THREADS, StrPath, number_if_any, task_names, whole_number
from ._arrays import Array, to_rust
from ._batch import Batch, Sample, record_of
from ._findings import Findings
from ._loader import Loader, chosen_rank, shuffle_and_seed, weights_and_draws
from ._options import ReaderOptions, make_builder
from ._prediction import OneChannel, Prediction
from ._task import Task

if TYPE_CHECKING:
    from typing_extensions import Unpack

Key = SupportsIndex | str


def check(root: StrPath, **options: Unpack[ReaderOptions]) -> Findings:
    """As `Reader.check`, also for a dataset that has too many faults to be opened."""
    return Findings(make_builder(root, options))


class Reader:
    """A folder, an archive, a pack or an s3:// URL, as normalized and transformed arrays.

    Opening it reads no sample. Statistics are computed, or taken from the cache, when they are
    first needed. The options include `split`, `threads`, and `manifest`, which is a path or a dict.
    """

    def __init__(self, root: StrPath, **options: Unpack[ReaderOptions]) -> None:
        self._root = root
        self._builder = make_builder(root, options)
        self._native = self._builder.build()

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

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Reader cannot be pickled or copied; open one in each process")

    def __repr__(self) -> str:
        return f"Reader({self._root!r}, {len(self)} samples of {', '.join(self.tasks)})"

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

    def task(self, name: str) -> Task:
        """A task as this reader delivers it."""
        return Task(self._native.task(name))

    def split(self, name: str) -> Reader:
        """The same dataset with only the samples of a split, and its transforms."""
        reader = self._with_view(self._native.split(name))
        reader._builder = self._builder.split(name)
        return reader

    def with_tasks(self, names: Sequence[str]) -> Reader:
        """The same samples with only some tasks, in this order."""
        return self._with_view(self._native.with_tasks(task_names("names", names)))

    def get(self, key: Key, *, seed: int = 0, epoch: int = 0) -> Sample:
        """One sample by index or id, exactly as a loader of this seed gives it in this epoch."""
        seed, epoch = whole_number("seed", seed), whole_number("epoch", epoch)
        return Sample(*self._native.sample(self._id_of(key), seed, epoch))

    def get_raw(self, key: Key) -> Sample:
        """One sample in true units with the channels last, with no transforms or normalization."""
        return Sample(*self._native.raw_sample(self._id_of(key)))

    def batch(self, keys: Iterable[Key], seed: int = 0) -> Batch:
        """Samples by index or id, exactly as a loader gives them in epoch 0 of `seed`."""
        if isinstance(keys, str):
            raise TypeError(f"give a list of ids, such as [{keys!r}]")
        ids = [self._id_of(key) for key in keys]
        return Batch(*self._native.batch(ids, whole_number("seed", seed)))

    def statistics(self) -> dict[str, Any]:
        """Those of its tasks over its samples, as `multitask stats --json` prints them."""
        return dict(json.loads(self._native.statistics()))

    def check(self) -> Findings:
        """Reads every file of every task of its split, and lists every fault and warning."""
        return Findings(self._builder)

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
        batch: Batch,
        prediction: ArrayLike,
        *,
        one_channel: OneChannel | None = None,
    ) -> list[Prediction]:
        """Takes a model's output for `batch` back to the dataset's pixels and units.

        It is laid out and normalized as the task is delivered. Labels are class indices or scores.
        There is one prediction for each frame of each sample, except the batch's `repeats`.

        Two classes may have one channel of logits. If it lies within 0 to 1, `one_channel` must
        say whether it holds "logits" or "probabilities".
        """
        restored = self._native.restore(task, record_of(batch), to_rust(prediction), one_channel)
        return [Prediction(task, id, np.asarray(buffer), known) for id, buffer, known in restored]

    def loader(
        self,
        batch_size: int | None = None,
        *,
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
    ) -> Loader:
        """Checks the settings, finds the statistics, and gives a loader of this rank's batches.

        Args:
            batch_size: The samples in each batch of each rank. Default: 1.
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
        """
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
        first, *others = [reader._native for reader in readers]
        return Loader(_native.Loader(first, others, options), fixed_rank)

    def _id_of(self, key: Key) -> str:
        if isinstance(key, str):
            return key
        if isinstance(key, slice):
            raise TypeError("for several samples, use `batch`, as in `reader.batch(range(4))`")
        if isinstance(key, bool | np.bool_):
            raise TypeError("a sample is given by its index or its id, and not by True or False")
        try:
            return self.ids[key]
        except IndexError:
            raise IndexError(f"there is no sample {key} among {len(self)}") from None

    def _with_view(self, native: _native.Reader) -> Reader:
        reader = object.__new__(type(self))
        reader._root = self._root
        reader._builder = self._builder
        reader._native = native
        return reader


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
