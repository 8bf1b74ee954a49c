"""Users' functions as the loader's threads call them. `native/hooks.rs` is the other half."""

import atexit
import io
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator, default_rng
from numpy.typing import ArrayLike

from . import _native
from ._arguments import plain_value, task_names, whole_number
from ._arrays import Array, GivenArray, Texts, by_sample, to_numpy, to_rust

# The key by which a step in JSON refers to a hook.
HOOK_KEY = "python_hook"

# A function that brightens a float image by more has taken its white to be 255.
MOST_GAIN = 8

SampleFunction = Callable[[int], Mapping[str, Any]]
MapFunction = Callable[[dict[str, Any], Generator], Mapping[str, Any]]

atexit.register(_native.stop_hooks)


def check_callable(function: object) -> None:
    if not callable(function):
        raise TypeError(f"give a function, and not {function!r}")


def check_mapping(result: object, of_what: str) -> None:
    if not isinstance(result, Mapping):
        raise TypeError(f"it must return a dict of {of_what}, and not a {type(result).__name__}")


class ColorStep:
    """A step that calls `function(image, rng)` for each colour image, or for those of `keys`.

    The image is (H, W, 3). It is uint8 if the files are, and otherwise float32 with black at 0 and
    white at 1. The result has the same shape and dtype, and no pixel may have moved. All frames and
    views of a sample get an `rng` in the same state.
    """

    def __init__(
        self,
        function: Callable[[Array, Generator], ArrayLike],
        keys: str | Sequence[str] | None = None,
    ) -> None:
        check_callable(function)
        self.function = function
        names = [keys] if isinstance(keys, str) else keys
        self.keys = None if names is None else task_names("keys", names)

    def __repr__(self) -> str:
        return f"ColorStep({self.function!r}, keys={self.keys})"

    def _run(self, image: _native.Buffer, seed: int) -> GivenArray:
        given = np.asarray(image)
        brightest = MOST_GAIN * max(1, given.max()) if given.dtype.kind == "f" else None
        result = to_numpy(self.function(given, default_rng(seed)))
        if brightest is not None and result.dtype.kind == "f" and result.max() > brightest:
            raise ValueError(f"white is 1 in a float32 image, but its result has {result.max()}")
        return to_rust(result)


class WarpStep:
    """A step that calls `function((height, width), rng)` once for each sample.

    That gives a 3×3 matrix from old pixels (x, y, 1) to new ones, or such a matrix and a new
    (height, width). Pixel centres are at whole numbers. Every task follows the warp.
    """

    def __init__(self, function: Callable[[tuple[int, int], Generator], Any]) -> None:
        check_callable(function)
        self.function = function

    def __repr__(self) -> str:
        return f"WarpStep({self.function!r})"

    def _run(self, size: Sequence[int], seed: int) -> tuple[list[list[float]], list[int]]:
        result = self.function((size[0], size[1]), default_rng(seed))
        middle = [(size[1] - 1) / 2, (size[0] - 1) / 2, 1]
        if isinstance(result, Sequence) and len(result) == 2 and np.ndim(result[0]) == 2:
            result, size = result
        matrix = to_numpy(result)
        if matrix.shape != (3, 3) or np.shape(size) != (2,):
            raise ValueError(
                "it must return a 3×3 matrix, or that and (height, width), "
                f"but the matrix is {matrix.shape} and the size {size!r}"
            )
        # Any multiple of a matrix is the same warp, but Rust takes its sign to tell what is ahead.
        rows = matrix.astype(float) * (-1 if matrix[2] @ middle < 0 else 1)
        return rows.tolist(), [whole_number("a side", side) for side in size]


def to_json_with_hooks(document: object) -> tuple[str, list[Callable[..., object]]]:
    """A manifest or a list of steps, and the hooks that its text refers to."""
    hooks: list[Callable[..., object]] = []

    def as_json(value: object) -> object:
        if not isinstance(value, ColorStep | WarpStep):
            if callable(value):
                raise TypeError(f"wrap {value!r} in a ColorStep or a WarpStep")
            return plain_value(value)
        step = {"op": "python", HOOK_KEY: len(hooks), "moves_pixels": isinstance(value, WarpStep)}
        hooks.append(value._run)
        if isinstance(value, ColorStep) and value.keys is not None:
            step["keys"] = value.keys
        return step

    return json.dumps(document, default=as_json), hooks


@dataclass
class DeriveHook:
    function: Callable[..., ArrayLike]

    def __call__(self, inputs: list[_native.Buffer]) -> GivenArray:
        return to_rust(np.atleast_1d(to_numpy(self.function(*map(np.asarray, inputs)))))


@dataclass
class MapHook:
    function: MapFunction
    prepare: Callable[[dict[str, Array]], None] | None
    """It changes a sample before the function sees it."""

    def __call__(
        self, buffers: list[tuple[str, _native.Buffer]], texts: list[Texts], seed: int
    ) -> tuple[list[tuple[str, GivenArray]], list[Texts]]:
        sample: dict[str, Any] = {key: np.asarray(buffer) for key, buffer in buffers}
        sample.update((strings[0], by_sample(strings)[0]) for strings in texts)
        if self.prepare is not None:
            self.prepare(sample)
        result = self.function(sample, default_rng(seed))
        check_mapping(result, "arrays")
        arrays, texts = [], []
        for key, values in result.items():
            if isinstance(values, str):
                texts.append((key, None, [values]))
            elif isinstance(values, list) and values and isinstance(values[0], str):
                texts.append((key, len(values), values))
            else:
                arrays.append((key, to_rust(values)))
        return arrays, texts


@dataclass
class SampleHook:
    function: SampleFunction
    tasks: dict[str, bool]
    """Whether each is a photo. Other keys are left alone, since they may hold anything."""

    def __call__(self, index: int) -> list[tuple[str, GivenArray | bytes]]:
        sample = self.function(index)
        check_mapping(sample, "tasks")
        given = [task for task in self.tasks if task in sample]
        return [(task, stored(sample[task], self.tasks[task])) for task in given]


def stored(data: Any, is_photo: bool) -> GivenArray | bytes:  # noqa: ANN401
    pillow = sys.modules.get("PIL.Image")
    if pillow is not None and isinstance(data, pillow.Image):
        # The array of such a picture holds indices, inks or the like, and no colours.
        if data.mode == "P" and not is_photo:
            data.save(file := io.BytesIO(), "PNG", compress_level=0)
            return file.getvalue()
        has_eight_bits = data.mode[0] not in "IF"
        if data.mode in ("CMYK", "YCbCr", "HSV", "LAB") or (is_photo and has_eight_bits):
            data = data if data.mode == "RGB" else data.convert("RGB")
    if isinstance(data, str):
        # Reading a file of text takes one line end from it.
        return f"{data}\r\n".encode()
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    return to_rust(np.atleast_1d(to_numpy(data)))


@dataclass
class Rows:
    """The function of a dataset whose arrays have the samples along their first axis."""

    arrays: dict[str, Any]

    def __call__(self, index: int) -> dict[str, Any]:
        return {task: array[index] for task, array in self.arrays.items()}
