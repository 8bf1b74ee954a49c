"""A loader that counts its own epochs."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from . import _native
from ._arguments import whole_number
from ._batch import Batch
from ._documents import to_json
from ._ranks import Rank, rank_of_process
from ._task import Task


@dataclass
class Progress:
    """How far an iteration has come. A loader keeps this, and not the iteration and its threads."""

    state: str


def epoch_of(state: str) -> int:
    return int(json.loads(state)["epoch"])


class Loader:
    """Batches that threads make ahead, from `Reader.loader`. Each iteration is the next epoch.

    Their order and contents depend only on the seed, the epoch and the data.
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
