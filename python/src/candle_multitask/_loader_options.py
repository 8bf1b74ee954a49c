"""The options of `Reader.loader` that have several forms, each in the one that Rust takes."""

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import whole_number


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
