"""What a model says of one stored image."""

from dataclasses import dataclass

from ._arrays import Array, GivenArray, to_rust


@dataclass(frozen=True, eq=False)
class Prediction:
    """One task of one sample, in true units and at the stored size."""

    task: str
    id: str
    values: Array
    """(H, W, channels) with NaN, or (H, W) class indices with -100, where nothing is predicted."""


def values_of(prediction: Prediction) -> GivenArray:
    if not isinstance(prediction, Prediction):
        given = type(prediction).__name__
        raise TypeError(f"give one Prediction, such as each that `restore` lists, and no {given}")
    return to_rust(prediction.values)
