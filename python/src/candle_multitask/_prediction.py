"""What a model says of one stored image."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from . import _native
from ._arrays import GivenArray, to_rust
from ._objects import to_detections

OneChannel: TypeAlias = Literal["logits", "probabilities"]
Provenance: TypeAlias = tuple[int, int | None, bool]


# Lightning cannot collect a frozen dataclass from `predict_step`.
@dataclass(eq=False)
class Prediction:
    """One task of one sample, in true units and at the stored size."""

    task: str
    id: str
    values: Any
    """(H, W, channels) with NaN, or (H, W) class indices with -100, where nothing is predicted.

    Objects are a dict of `boxes`, `classes` from 0, `scores`, and any `masks` and `keypoints`.
    """
    _provenance: Provenance = field(default=(0, None, False), repr=False)

    @property
    def dataset(self) -> int:
        """The dataset of its sample, counted from 0 in the order of joining."""
        return self._provenance[0]


def parts_of(prediction: Prediction) -> tuple[str, str, GivenArray, Provenance]:
    if not isinstance(prediction, Prediction):
        given = type(prediction).__name__
        raise TypeError(f"give one Prediction, such as each that `restore` lists, and no {given}")
    values = prediction.values
    if isinstance(values, Mapping):
        values = _native.object_values(to_detections(values))
    return prediction.task, prediction.id, to_rust(values), prediction._provenance
