"""A loader as PyTorch's `DataLoader`, in the form that Lightning, Accelerate and `Trainer` need.

Frameworks take a `DataLoader` apart and build another from its dataset and samplers. So all state
is in the dataset, and the samplers only pass on the epoch and the batches to skip.
"""

from __future__ import annotations

import operator
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, Protocol, SupportsIndex

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from ._arrays import Array
from ._batch import Batch, Recorded, sheet
from ._errors import Error, new_error
from ._loader import Iteration, Loader, position_of
from ._record import IGNORED, Record


class Key(str):
    """A key that carries its batch's record through `type(batch)(items)`."""

    record: Record

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class TorchBatch(dict[str, Any], Recorded):
    """A dict of tensors with the attributes of a `Batch`."""

    @classmethod
    def _of(cls, record: Record, tensors: Mapping[str, Any]) -> TorchBatch:
        batch = cls()
        batch._record = record
        for name, tensor in tensors.items():
            key = Key(name)
            key.record = record
            batch[key] = tensor
        return batch

    @cached_property
    def _record(self) -> Record:  # type: ignore[override]
        for key in self:
            if isinstance(key, Key):
                return key.record
        raise AttributeError("this batch was rebuilt with none of its keys, so it has no samples")

    def to(
        self,
        device: torch.device | torch.dtype | str | int | None = None,
        dtype: torch.dtype | None = None,
        non_blocking: bool = False,
    ) -> TorchBatch:
        """The batch on a device, where colours in u8 are normalized, also on the CPU.

        As in a module, only floats take the `dtype`.
        """
        if isinstance(device, torch.dtype):
            device, dtype = None, device
        moved = self.copy()
        for key, value in self._tensors():
            own_dtype = dtype if value.is_floating_point() else None
            moved[key] = value.to(device, own_dtype, non_blocking=non_blocking)
        for task, lines in (self._record.scalings if hasattr(self, "_record") else {}).items():
            if task not in moved or moved[task].dtype != torch.uint8:
                continue
            shift, gain, bias = torch.from_numpy(lines).to(moved[task].device, non_blocking=True)
            values = moved[task].float().sub_(shift).mul_(gain).add_(bias)
            if (valid := moved.get(f"{task}.valid")) is not None:
                values.masked_fill_(~valid, 0)
            moved[task] = values.to(dtype or values.dtype)
        return moved

    def pin_memory(self) -> TorchBatch:
        """The batch in page-locked memory."""
        pinned = self.copy()
        pinned.update((key, value.pin_memory()) for key, value in self._tensors())
        return pinned

    def copy(self) -> TorchBatch:
        copied = type(self)(self)
        vars(copied).update(vars(self))
        return copied

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._of, (self._record, dict(self))

    def _tensors(self) -> list[tuple[str, torch.Tensor]]:
        return [(key, value) for key, value in self.items() if isinstance(value, torch.Tensor)]

    def _repr_png_(self) -> bytes | None:
        return sheet(self._record, self)


class TensorBatches(Dataset[Any]):
    """What makes a loader's batches into tensors. All `DataLoader`s over it share it."""

    def __init__(
        self,
        loader: Loader,
        device: torch.device | str | int | None,
        pin_memory: bool | None,
        ignore_index: SupportsIndex,
    ) -> None:
        self.loader = loader
        self.device = None if device is None else torch.device(device)
        self.pin_memory = pin_memory
        self.is_prepared = False
        self.ignored_as: dict[str, int] = {}
        self.channels_first: dict[str, bool] = {}
        self.added_axes: dict[str, tuple[int, ...]] = {}
        ignored = operator.index(ignore_index)
        for task, are_first, classes in loader._native.layouts():
            self.channels_first[task] = are_first
            if classes is not None and 0 <= ignored < classes:
                raise ValueError(
                    f"ignore_index cannot be {ignored}, which is a class of {task!r}; "
                    'to ignore a class, name it in the task\'s "ignore"'
                )
            if classes is not None and ignored != IGNORED:
                self.ignored_as[task] = ignored
        self.scalings: dict[str, Array] = {}
        for task, lines in loader._native.scalings_of_bytes():
            if loader._map is not None:
                cause = f"{task!r} is normalized after `map`, which may have changed its meaning"
                raise new_error("config", cause, 'remove its "dtype": "u8", or its normalization')
            by_channel = np.array(lines, np.float32).T.copy()
            are_first = self.channels_first[task]
            self.scalings[task] = by_channel[..., None, None] if are_first else by_channel

    def __len__(self) -> int:
        return sum(map(len, self.loader._settings.readers))

    def __getitem__(self, index: object) -> NoReturn:
        raise divided_again()

    def __getitems__(self, tickets: list[Ticket]) -> TorchBatch:
        """How a plain `DataLoader` gets a batch, as when `Trainer` resumes inside an epoch."""
        match tickets:
            case [Ticket(iteration, index)]:
                return iteration.take_at(index)
        raise divided_again()

    def adapt(self, arrays: dict[str, Array]) -> None:
        """Gives a sample or a batch the masks and the ignored labels that PyTorch needs."""
        for task, ignored in self.ignored_as.items():
            if task in arrays:
                np.putmask(arrays[task], arrays[task] == IGNORED, ignored)
        for task, are_first in self.channels_first.items():
            mask = arrays.get(key := f"{task}.valid")
            if mask is not None and task in arrays and (lacking := arrays[task].ndim - mask.ndim):
                self.added_axes[task] = (-3,) if are_first else tuple(range(-lacking, 0))
                arrays[key] = np.expand_dims(mask, self.added_axes[task])

    def tensors_of(self, batch: Batch) -> TorchBatch:
        arrays = dict(batch)
        # Under a `map`, each sample has been adapted before its keys were changed.
        if self.loader._map is None:
            self.adapt(arrays)
        # Objects are padded only after a `map`.
        for task, ignored in self.ignored_as.items():
            if (classes := arrays.get(f"{task}.classes")) is not None:
                np.putmask(classes, classes == IGNORED, ignored)
        record = batch._record
        record.ignored_as, record.added_axes = self.ignored_as, self.added_axes
        record.scalings = self.scalings
        for key, values in arrays.items():
            if isinstance(values, np.ndarray):
                arrays[key] = torch.from_numpy(values)
        return TorchBatch._of(record, arrays)

    def target(self) -> torch.device:
        if self.device is None and self.is_prepared:
            state = sys.modules["accelerate.state"]
            if state.is_initialized():
                return torch.device(state.PartialState().device)
        return self.device or torch.device("cpu")


def divided_again() -> Error:
    cause = "something has tried to sample or divide the batches of a loader again"
    help = "use the loader as it is: it shuffles, and divides the samples among ranks, by itself"
    return new_error("state", cause, help)


class GradientState(Protocol):
    """Accelerate's list of running loaders, which tells it where an epoch ends."""

    initialized: bool

    def _add_dataloader(self, loader: object) -> None: ...
    def _remove_dataloader(self, loader: object) -> None: ...


def gradient_state() -> GradientState | None:
    module = sys.modules.get("accelerate.state")
    if module is None:
        return None
    state: GradientState = module.GradientState()
    if not (hasattr(state, "_add_dataloader") and hasattr(state, "_remove_dataloader")):
        cause = "this version of Accelerate cannot be told where an epoch ends"
        raise new_error("unsupported", cause, "update candle-multitask, or use Accelerate 1.16")
    return state


@dataclass
class Upload:
    """A batch on its way to its device."""

    batch: TorchBatch
    state: str
    is_last: bool
    done: torch.cuda.Event | None


class TorchIteration(Iterator[TorchBatch]):
    """It begins at its first batch, since Lightning sets the epoch only after it calls `iter`."""

    # Accelerate reads these two. The second is how many samples of the last step are no repeats.
    end_of_dataloader = False
    remainder = 0

    def __init__(self, batches: TensorBatches) -> None:
        self._batches = batches
        self._iteration: Iteration | None = None
        self._gradient_state: GradientState | None = None
        self._ahead: deque[Upload | Exception | None] = deque()
        self._next_index: int | None = None

    def __next__(self) -> TorchBatch:
        iteration = self._iteration or self._begin(0)
        while len(self._ahead) < (1 if self._stream is None else 2):
            self._ahead.append(self._start_upload(iteration))
        upload = self._ahead.popleft()
        if isinstance(upload, Exception):
            raise upload
        if upload is None:
            iteration.progress.state = iteration.state_after_end
            self._leave_accelerate()
            raise StopIteration
        if upload.done is not None:
            stream = torch.cuda.current_stream(self._device)
            stream.wait_event(upload.done)
            for _, tensor in upload.batch._tensors():
                tensor.record_stream(stream)
        if upload.is_last and self._batches.loader._rank()[1] > 1:
            self.remainder = position_of(upload.state) - position_of(iteration.progress.state)
        self.end_of_dataloader = upload.is_last
        iteration.progress.state = upload.state
        return upload.batch

    def take_at(self, index: int) -> TorchBatch:
        """The first call may skip batches, which are not read. The others must follow it."""
        if self._iteration is None:
            self._begin(index)
        elif index != self._next_index:
            raise divided_again()
        self._next_index = index + 1
        return next(self)

    def finish(self, count: int) -> None:
        """Ends an epoch whose `count` batches have all been taken or skipped."""
        if self._iteration is None:
            self._begin(count)
        if next(self, None) is not None:
            raise divided_again()

    def _begin(self, skipped: int) -> Iteration:
        self._device = self._batches.target()
        self._stream: torch.cuda.Stream | None = None
        if self._device.type == "cuda":
            self._stream = torch.cuda.Stream(self._device)  # type: ignore[no-untyped-call]
        self._gradient_state = gradient_state()
        self._iteration = self._batches.loader._begin(skipped, self._batches.adapt)
        if self._gradient_state is not None:
            self._gradient_state._add_dataloader(self)
        return self._iteration

    def _start_upload(self, iteration: Iteration) -> Upload | Exception | None:
        try:
            taken = iteration.take()
        except Error as error:
            # It takes the place of its own batch, and not of the one before.
            return error
        if taken is None:
            return None
        arrays, state, is_last = taken
        batch, pins = self._batches.tensors_of(arrays), self._batches.pin_memory
        if pins or (pins is None and self._stream is not None):
            batch = batch.pin_memory()
        if self._stream is None:
            is_there = self._batches.device is None and not self._batches.is_prepared
            return Upload(batch if is_there else batch.to(self._device), state, is_last, None)
        with torch.cuda.stream(self._stream):
            batch = batch.to(self._device, non_blocking=True)
        return Upload(batch, state, is_last, self._stream.record_event())

    def _leave_accelerate(self) -> None:
        state, self._gradient_state = self._gradient_state, None
        # Accelerate may have been reset since.
        if state is not None and state.initialized:
            state._remove_dataloader(self)

    def __del__(self) -> None:
        self._leave_accelerate()


@dataclass
class Ticket:
    """What stands for a batch among the indices that a `DataLoader` asks its dataset for."""

    iteration: TorchIteration
    index: int


class EpochSampler(DistributedSampler[Any]):
    """Its class tells Lightning that the samples have been divided among the ranks already."""

    def __init__(self, batches: TensorBatches) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> NoReturn:
        raise divided_again()

    def set_epoch(self, epoch: int) -> None:
        self.batches.loader.set_epoch(epoch)


class TicketSampler:
    """A batch sampler, with the arguments and attributes by which Lightning copies one."""

    def __init__(
        self, sampler: EpochSampler, batch_size: int | None = None, drop_last: bool = False
    ) -> None:
        if not isinstance(sampler, EpochSampler):
            raise divided_again()
        self.sampler = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __len__(self) -> int:
        return len(self.sampler.batches.loader)

    def __iter__(self) -> Iterator[list[Any]]:
        iteration, count = TorchIteration(self.sampler.batches), len(self)
        for index in range(count):
            yield [Ticket(iteration, index)]
        iteration.finish(count)

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)


def already_collated(batch: Iterable[Any]) -> Iterable[Any]:
    return batch


class TorchLoader(DataLoader[Any]):
    """What `Loader.torch` gives. Each iteration that takes a batch is the loader's next epoch."""

    dataset: TensorBatches

    # Accelerate's `save_state` and `load_state` then take the position along.
    use_stateful_dataloader = True

    def __init__(self, dataset: TensorBatches, **ignored: object) -> None:
        """Lightning's `predict` calls this with the samplers of another, which hold no state."""
        sampler = EpochSampler(dataset)
        super().__init__(dataset, batch_sampler=TicketSampler(sampler), collate_fn=already_collated)
        vars(self)["sampler"] = sampler

    def __iter__(self) -> TorchIteration:  # type: ignore[override]
        return TorchIteration(self.dataset)

    def __len__(self) -> int:
        return len(self.dataset.loader)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.dataset,)

    def __repr__(self) -> str:
        return f"{self.dataset.loader!r}.torch()"

    @property
    def epoch(self) -> int:
        """As `Loader.epoch`."""
        return self.dataset.loader.epoch

    def set_epoch(self, epoch: int) -> None:
        """As `Loader.set_epoch`."""
        self.dataset.loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """As `Loader.state_dict`."""
        return self.dataset.loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """As `Loader.load_state_dict`."""
        self.dataset.loader.load_state_dict(state)

    @property
    def _is_accelerate_prepared(self) -> bool:
        """`prepare` then returns the loader as it is, so being asked is the only sign of it.

        A version that no longer asked would divide the tickets, which `take_at` refuses.
        """
        self.dataset.is_prepared = "accelerate.state" in sys.modules
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, _: bool) -> None:
        """`prepare` sets it again."""
