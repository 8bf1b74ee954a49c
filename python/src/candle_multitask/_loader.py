"""A loader that counts its own epochs, its options, and the rank of its process."""

import json
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arguments import to_json, whole_number
from ._batch import Batch
from ._task import Task

Rank = tuple[int, int]

ALONE = (0, 1)


@dataclass
class Progress:
    """How far an iteration has come. A loader keeps this, and not the iteration and its threads."""

    state: str


def epoch_of(state: str) -> int:
    return int(json.loads(state)["epoch"])


class Loader:
    """Batches that threads make ahead, from `Reader.loader`. Each iteration is the next epoch.

    Their order and contents depend only on the seed, the epoch and the data. Even
    `next(iter(loader))` begins an iteration; `Reader.batch` shows a batch without using an epoch.
    """

    # States are kept as JSON. This is where the next iteration starts.
    _next_start: str
    # That of the latest iteration, unless another start has been chosen since.
    _progress: Progress

    def __init__(self, native: _native.Loader, rank: Rank | None) -> None:
        """Without a `rank`, the process is asked at each use, since its group may start later."""
        self._native = native
        self._fixed_rank = rank
        self._lengths: dict[tuple[int, Rank], int] = {}
        self._start_at(native.first_state(0))

    def __iter__(self) -> Iterator[Batch]:
        start = self._next_start
        following = self._native.first_state(epoch_of(start) + 1)
        # This comes first, since another thread may begin an iteration while `resume` waits.
        self._next_start = following
        try:
            epoch = self._native.resume(start, self._rank())
        except BaseException:
            self._next_start = start
            raise
        progress = Progress(start)
        self._progress = progress
        return Iteration(epoch, progress, following)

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
        return Task(self._native.task(name))

    def statistics(self) -> dict[str, Any]:
        """Those that normalize its tasks. Give a join's to the `Reader` that you evaluate on."""
        return dict(json.loads(self._native.statistics()))

    def _rank(self) -> Rank:
        return self._fixed_rank or rank_of_process()

    def _start_at(self, state: str) -> None:
        self._next_start = state
        self._progress = Progress(state)


class Iteration(Iterator[Batch]):
    """The batches of one epoch. An error takes its batch's place. Dropping it stops the threads."""

    def __init__(self, epoch: _native.Epoch, progress: Progress, state_after_end: str) -> None:
        self._epoch = epoch
        self._progress = progress
        self._state_after_end = state_after_end

    def __next__(self) -> Batch:
        taken = self._epoch.take()
        if taken is None:
            self._progress.state = self._state_after_end
            raise StopIteration
        parts, self._progress.state = taken
        return Batch(*parts)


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
