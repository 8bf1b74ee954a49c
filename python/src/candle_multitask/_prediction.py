"""What a model says of one stored image."""

from dataclasses import dataclass

from ._arrays import Array


@dataclass(frozen=True, eq=False)
class Prediction:
    """One task of one sample, in true units and at the stored size."""

    task: str
    id: str
    values: Array
    """(H, W, channels) with NaN, or (H, W) class indices with -100, where nothing is predicted."""
