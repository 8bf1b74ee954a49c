"""Arrays on their way to Rust. `native/arrays.rs` is the other half."""

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

GivenArray = tuple[str, tuple[int, ...], bytes]
# A key, the length of its axis of frames, and the strings of one sample after another.
Texts = tuple[str, int | None, list[str]]


def to_numpy(values: ArrayLike) -> Array:
    """It also takes a PyTorch tensor of any dtype, on any device and with a gradient."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(values, torch.Tensor):
        tensor = values.detach().cpu()
        if tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float64):
            tensor = tensor.float()
        return np.asarray(tensor.numpy())
    return np.asarray(values)


def to_rust(values: ArrayLike) -> GivenArray:
    """A copy, since Rust works on it while other Python threads may change the original."""
    array = to_numpy(values)
    if array.dtype.kind not in "biuf":
        found = f"a {type(array.item()).__name__}" if array.ndim == 0 else array.dtype
        raise TypeError(f"expected an array of numbers that NumPy has, but got {found}")
    array = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return array.dtype.name, array.shape, array.tobytes()


def to_rust_if_any(values: ArrayLike | None) -> GivenArray | None:
    return None if values is None else to_rust(values)


def by_sample(texts: Texts) -> list[Any]:
    """A string for each sample, or a list of them for each clip."""
    _, frames, each = texts
    return [each[at : at + frames] for at in range(0, len(each), frames)] if frames else each
