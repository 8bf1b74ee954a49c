"""One task as it is delivered."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array, to_numpy, to_rust, to_rust_if_any
from ._native import Task as NativeTask
from ._record import Maker


class Task:
    """A task with its statistics and layout, from `Reader.task` or `Loader.task`."""

    name: str
    kind: str
    channels: int
    """Its channels, or its number of classes."""
    classes: list[str] | None
    """The names of its classes, if it has labels."""

    def __init__(self, maker: Maker, name: str) -> None:
        self._maker = maker
        self.name = name
        native = self._native
        self.kind = native.kind()
        self.channels = native.channels()
        self.classes = native.classes()

    @cached_property
    def _native(self) -> NativeTask:
        return self._maker._native.task(self.name)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_native"}

    def restore(self, values: ArrayLike) -> Array:
        """Undoes the normalization of a sample or a batch. The pixels stay where they are."""
        return np.asarray(self._native.restore(to_rust(values)))

    def plot_fn(
        self,
        values: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        range: tuple[float, float] | None = None,
        raw: bool = False,
    ) -> Array:
        """An (H, W, 3) uint8 picture of one sample, as it is delivered or as a model predicts it.

        It is black where `mask` is false. Colours are spread over `range`, in true units. `raw`
        says that the values are in true units already, as those of a `Prediction` are.
        """
        values = to_numpy(values)
        if values.ndim > 3:
            raise ValueError(f"give one image, such as the first of these {values.shape}")
        known = None if mask is None else to_numpy(mask)
        if known is not None and known.ndim == 3 and 1 in known.shape[::2]:
            # That of a batch of tensors has an axis for the channels.
            known = known[0] if len(known) == 1 else known[..., 0]
        return np.asarray(self._native.plot(to_rust(values), to_rust_if_any(known), range, raw))

    def __repr__(self) -> str:
        return f"Task({self.name!r}, kind={self.kind!r}, channels={self.channels})"
