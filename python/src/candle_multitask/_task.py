"""One task as it is delivered."""

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, to_rust, to_rust_if_any


class Task:
    """A task with its statistics and layout, from `Reader.task` or `Loader.task`."""

    name: str
    kind: str
    channels: int
    """Its channels, or its number of classes."""
    classes: list[str] | None
    """The names of its classes, if it has labels."""

    def __init__(self, native: _native.Task) -> None:
        self._native = native
        self.name = native.name()
        self.kind = native.kind()
        self.channels = native.channels()
        self.classes = native.classes()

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
        if np.ndim(values) > 3:
            raise ValueError(f"give one image, such as the first of these {np.shape(values)}")
        return np.asarray(self._native.plot(to_rust(values), to_rust_if_any(mask), range, raw))

    def __repr__(self) -> str:
        return f"Task({self.name!r}, kind={self.kind!r}, channels={self.channels})"
