"""All that is known of a batch but its arrays, and how that survives pickling.

Rust's record refers to an open dataset. So a pickle holds what users can see of it, and the way to
make the batch again, which is taken only if `restore` or `Metrics` needs Rust's record.
"""

from __future__ import annotations

import pickle
import uuid
from functools import cached_property, lru_cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ._arrays import Array
from ._errors import Error, new_error
from ._native import Loader as NativeLoader
from ._native import Reader as NativeReader
from ._native import Record as NativeRecord

IGNORED = -100

# Each pickled batch carries its maker, if that takes no more bytes than this.
LARGEST_CARRIED = 1 << 20

# The makers of this process, by tokens that their copies in other processes share.
MAKERS: WeakValueDictionary[str, Maker] = WeakValueDictionary()


class Maker:
    """What makes batches and tasks. It never changes, and a copy opens its dataset again."""

    @property
    def _is_small(self) -> bool:
        """Whether pickling it is cheap, and gives all that it needs."""
        raise NotImplementedError

    @cached_property
    def _native(self) -> NativeReader | NativeLoader:
        raise NotImplementedError

    def _remake(self, record: Record) -> NativeRecord:
        raise NotImplementedError

    @cached_property
    def _token(self) -> str:
        token = uuid.uuid4().hex
        MAKERS[token] = self
        return token

    @cached_property
    def _pickled(self) -> bytes | None:
        try:
            pickled = pickle.dumps(self) if self._is_small else None
        except (pickle.PicklingError, AttributeError, TypeError):
            # Its batches pickle even if one of its hooks does not.
            return None
        return pickled if pickled and len(pickled) <= LARGEST_CARRIED else None

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_token": self._token}
        return {key: value for key, value in state.items() if key not in ("_native", "_pickled")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        MAKERS.setdefault(self._token, self)

    def __deepcopy__(self, memo: object) -> Maker:
        return self


@lru_cache(maxsize=4)
def unpickled(maker: bytes) -> Maker:
    loaded: Maker = pickle.loads(maker)
    return loaded


class Record:
    """It does not change once its batch is delivered, so the copies of that share it."""

    SHOWN = (
        "ids",
        "datasets",
        "repeats",
        "warps",
        "present",
        "objects",
        "skipped",
        "draws",
        "frame_ids",
    )

    # An unpickled one has these in place of its maker.
    _token: str
    _pickled_maker: bytes | None

    def __init__(self, native: NativeRecord, maker: Maker, call: tuple[Any, ...] = ()) -> None:
        """`call` is the method of a reader that has made the batch, and its arguments."""
        self.native = native
        self.call = call
        self.ignored_as: dict[str, int] = {}
        """The tasks whose ignored labels are not -100."""
        self.added_axes: dict[str, tuple[int, ...]] = {}
        """The axes of length 1 that each task's mask has been given, counted from its end."""
        self.scalings: dict[str, Array] = {}
        """The shift, gain and bias of each task of u8, shaped for its channels."""
        self._maker: Maker | None = maker

    @cached_property
    def native(self) -> NativeRecord:
        maker = self._maker = self._find_maker()
        again = Record(maker._remake(self), maker)
        warps = self.warps
        is_same = again.ids == self.ids and again.warps.keys() == warps.keys()
        if not (is_same and all(np.array_equal(again.warps[key], warps[key]) for key in warps)):
            cause = "the pickled batch came out otherwise when it was made again"
            help = "leave the dataset as it was, and let hooks draw only from their `rng`"
            raise new_error("state", cause, help)
        return again.native

    @cached_property
    def ids(self) -> list[str]:
        return self.native.ids()

    @cached_property
    def datasets(self) -> list[int]:
        return self.native.datasets()

    @cached_property
    def repeats(self) -> Array:
        return np.array(self.native.repeats())

    @cached_property
    def warps(self) -> dict[str, Array]:
        buffers = {task: self.native.warps(task) for task in self.native.task_names()}
        return {task: np.asarray(buffer) for task, buffer in buffers.items() if buffer is not None}

    @cached_property
    def present(self) -> dict[str, Array]:
        return {task: np.array(self.native.present(task)) for task in self.native.task_names()}

    @cached_property
    def objects(self) -> dict[str, list[list[bool]]]:
        """For each task of objects, whether each frame of each sample has it."""
        frames = {task: self.native.frames_with_objects(task) for task in self.native.task_names()}
        return {task: present for task, present in frames.items() if present is not None}

    @cached_property
    def frame_ids(self) -> dict[str, list[str | None]]:
        return {task: self.native.frame_ids(task) for task in self.native.task_names()}

    @cached_property
    def skipped(self) -> list[Error]:
        return self.native.skipped()

    @cached_property
    def draws(self) -> tuple[tuple[int, int], list[int]]:
        """The epoch and the position in it, and how often each sample has come in that before."""
        return self.native.draws()

    def with_usual_labels(self, task: str, values: Array) -> Array:
        """The values with -100 where they are ignored labels."""
        if task not in self.ignored_as or values.dtype.kind not in "iu":
            return values
        labels = values.astype(np.int64)
        return np.where(labels == self.ignored_as[task], IGNORED, labels)

    def _find_maker(self) -> Maker:
        maker = MAKERS.get(self._token)
        if maker is not None:
            return maker
        if self._pickled_maker is not None:
            return unpickled(self._pickled_maker)
        cause = "the pickled batch could not carry the reader or loader that has made it"
        help = "keep that, or an unpickled copy of it, in this process"
        raise new_error("state", cause, help)

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), **{name: getattr(self, name) for name in self.SHOWN}, "_maker": None}
        state.pop("native", None)
        if self._maker is not None:
            state.update(_token=self._maker._token, _pickled_maker=self._maker._pickled)
        return state

    def __deepcopy__(self, memo: object) -> Record:
        return self
