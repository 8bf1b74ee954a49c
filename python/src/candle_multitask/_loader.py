"""A loader that counts its own epochs, its options, and the rank of its process."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arguments import to_json, whole_number
from ._arrays import Array
from ._batch import Batch
from ._hooks import MapFunction, MapHook
from ._native import Loader as NativeLoader
from ._native import Record as NativeRecord
from ._record import IGNORED, Maker, Record
from ._task import Task

if TYPE_CHECKING:
    from torch import device as Device

    from ._reader import Reader
    from ._torch import TorchLoader

Rank = tuple[int, int]

ALONE = (0, 1)


@dataclass
class Progress:
    """How far an iteration has come. A loader keeps this, and not the iteration and its threads."""

    state: str


def epoch_of(state: str) -> int:
    return int(json.loads(state)["epoch"])


def position_of(state: str) -> int:
    return int(json.loads(state)["position"])


class LoaderSettings(Maker):
    """All of a loader that does not change."""

    def __init__(self, readers: list[Reader], options: dict[str, Any]) -> None:
        self.readers = readers
        self.options = options

    @cached_property
    def _native(self) -> NativeLoader:
        first, *others = [reader._native for reader in self.readers]
        return NativeLoader(first, others, self.options)

    @property
    def _is_small(self) -> bool:
        return all(reader._is_small for reader in self.readers)

    def _remake(self, record: Record) -> NativeRecord:
        key, counts = record.draws
        samples = list(zip(record.datasets, record.ids, counts, strict=True))
        return self._native.remake(key, samples, bool(record.repeats.any()))


class Loader:
    """Batches that threads make ahead, from `Reader.loader`. Each iteration is the next epoch.

    Their order and contents depend only on the seed, the epoch and the data. Even
    `next(iter(loader))` begins an iteration; `Reader.batch` shows a batch without using an epoch.
    """

    # States are kept as JSON. This is where the next iteration starts.
    _next_start: str
    # That of the latest iteration, unless another start has been chosen since.
    _progress: Progress

    def __init__(self, settings: LoaderSettings, map: MapFunction | None) -> None:
        self._settings = settings
        self._map = map
        self._lengths: dict[tuple[int, Rank], int] = {}
        self._start_at(self._native.first_state(0))

    def __iter__(self) -> Iterator[Batch]:
        return self._begin()

    def __getstate__(self) -> dict[str, Any]:
        state = self._progress.state
        return {**vars(self), "_next_start": state, "_progress": Progress(state), "_lengths": {}}

    def __repr__(self) -> str:
        readers, options = self._settings.readers, self._settings.options
        samples = sum(options["samples_per_batch"] or [options["batch_size"] or 1])
        size = f"{images} images" if (images := options["images_per_batch"]) else samples
        order = "shuffled" if options["shuffle"] else "in order"
        order = "weighted" if options["weighted"] else order
        return (
            f"Loader({' + '.join(map(repr, readers))}, batches of {size}, {order}, "
            f"seed {options['seed']}, epoch {self.epoch})"
        )

    def torch(
        self,
        device: Device | str | int | None = None,
        pin_memory: bool | None = None,
        ignore_index: int = IGNORED,
    ) -> TorchLoader:
        """A `DataLoader` of dicts of tensors, which shares this loader's position.

        It works in a plain loop and in Lightning, Accelerate and Hugging Face's `Trainer`. Its
        masks have an axis of length 1 for their task's channels, also where `map` sees them.

        Args:
            device: Where batches go. Default: the CPU, or Accelerate's device after `prepare`. To a
                CUDA device, the next batch is copied on a stream of its own while the model works.
            pin_memory: Default: only for a CUDA device.
            ignore_index: What ignored class indices are delivered as.
        """
        from ._torch import TensorBatches, TorchLoader

        return TorchLoader(TensorBatches(self, device, pin_memory, ignore_index))

    def __len__(self) -> int:
        """The number of this rank's batches in the whole of the current epoch."""
        key = self.epoch, self._rank()
        length = self._lengths.get(key)
        if length is None:
            length = self._native.batch_count(*key)
            self._lengths = {key: length}
        return length

    @property
    def epoch(self) -> int:
        """The epoch that `state_dict` is in. It goes up when an iteration comes to its end."""
        return epoch_of(self._progress.state)

    def set_epoch(self, epoch: int) -> None:
        """Makes the next iteration this epoch. A state of it that was just loaded stays loaded."""
        epoch = whole_number("the epoch", epoch)
        if epoch == epoch_of(self._next_start):
            self._start_at(self._next_start)
        else:
            self._start_at(self._native.first_state(epoch))

    def state_dict(self) -> dict[str, Any]:
        """Where to resume: after the batches handed over so far, whatever has been prefetched.

        As JSON, it is the `LoaderState` of Rust. It is the same on every rank.

        After an iteration has run to its end, it is at the start of the next epoch. Taken inside
        the loop after the last batch, it resumes with an empty iteration, so that the code after
        the loop still runs. An iteration that is left early leaves it in the middle of its epoch:
        if you always cut epochs short, call `set_epoch(loader.epoch + 1)` before you save.
        """
        return dict(json.loads(self._progress.state))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration the rest of the epoch that `state` is in."""
        text = to_json(state)
        self._native.check_state(text)
        self._start_at(text)

    def task(self, name: str) -> Task:
        """A task as this loader delivers it, with pooled statistics if it has those."""
        return Task(self._settings, name)

    def statistics(self) -> dict[str, Any]:
        """Those that normalize its tasks. Give a join's to the `Reader` that you evaluate on."""
        return dict(json.loads(self._native.statistics()))

    @property
    def _native(self) -> NativeLoader:
        return self._settings._native

    def _begin(
        self, skipped: int = 0, prepare: Callable[[dict[str, Array]], None] | None = None
    ) -> Iteration:
        """The next iteration, from its epoch's batch `skipped` on unless it starts later anyway."""
        before = start = self._next_start
        following = self._native.first_state(epoch_of(start) + 1)
        map = None if self._map is None else MapHook(self._map, prepare)
        # This comes first, since another thread may begin an iteration while `resume` waits.
        self._next_start = following
        try:
            if skipped:
                later = self._native.state_after(epoch_of(start), skipped, self._rank())
                start = max(start, later, key=position_of)
            epoch = self._native.resume(start, self._rank(), map)
        except BaseException:
            self._next_start = before
            raise
        progress = Progress(start)
        self._progress = progress
        return Iteration(self._settings, epoch, progress, following)

    def _rank(self) -> Rank:
        """Unless the options fix it, the process is asked each time: its group may start later."""
        return self._settings.options["rank"] or rank_of_process()

    def _start_at(self, state: str) -> None:
        self._next_start = state
        self._progress = Progress(state)


class Iteration(Iterator[Batch]):
    """The batches of one epoch. An error takes its batch's place. Dropping it stops the threads."""

    def __init__(
        self, maker: Maker, epoch: _native.Epoch, progress: Progress, state_after_end: str
    ) -> None:
        self._maker = maker
        self._epoch = epoch
        self.progress = progress
        self.state_after_end = state_after_end

    def __next__(self) -> Batch:
        taken = self.take()
        if taken is None:
            self.progress.state = self.state_after_end
            raise StopIteration
        batch, self.progress.state, _ = taken
        return batch

    def take(self) -> tuple[Batch, str, bool] | None:
        """The next batch, the state after it and whether it is the last. `progress` stays."""
        taken = self._epoch.take()
        if taken is None:
            return None
        (record, buffers), state, is_last = taken
        return Batch(Record(record, self._maker), buffers), state, is_last


def is_flag(value: object) -> bool:
    return isinstance(value, bool | np.bool_)


def shuffle_and_seed(shuffle: bool | int | None, seed: int | None) -> tuple[bool, int]:
    if shuffle is None or is_flag(shuffle):
        return bool(shuffle), 0 if seed is None else whole_number("seed", seed)
    if seed is not None:
        raise TypeError("give the seed either as `shuffle` or as `seed`")
    return True, whole_number("shuffle", shuffle)


def weights_and_draws(
    weights: ArrayLike | None, draws: int | None
) -> tuple[list[float], int] | None:
    if weights is None:
        if draws is not None:
            raise TypeError("`draws` needs `weights`")
        return None
    numbers = np.asarray(weights, dtype=np.float64)
    if numbers.ndim != 1:
        raise ValueError(f"weights must be one number for each sample, and not {numbers.shape}")
    return numbers.tolist(), len(numbers) if draws is None else whole_number("draws", draws)


def chosen_rank(
    rank: bool | Rank | None, evaluation_rank: bool | Rank | None, is_held_out: bool
) -> Rank | None:
    """The rank that the options of a loader fix, or None if it takes that of the process."""
    given: Any = [each for each in (rank, evaluation_rank) if not (each is None or is_flag(each))]
    match given:
        case []:
            # Validating on one rank would otherwise score only a part.
            is_shared = rank or evaluation_rank or (rank is None and not is_held_out)
            return None if is_shared else ALONE
        case [[index, size]]:
            return whole_number("a rank", index), whole_number("the number of ranks", size)
        case [other]:
            raise TypeError(f"a rank must be (index, size), such as (0, 4), and not {other!r}")
        case _:
            raise TypeError("give the rank either as `rank` or as `evaluation_rank`")


def rank_of_process() -> Rank:
    """That of torch.distributed, which knows it where no variable does, or else the launcher's."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return _native.rank_of_launcher()
