"""Folders of per-task files as normalized, augmented, collated arrays or PyTorch tensors.

    reader = candle_multitask.Reader("data/scene", split="train")
    for batch in reader.loader(batch_size=8, shuffle=42).torch():
        output = model(batch["rgb"])

All the work is done in Rust, by the crate of the same name.
"""

from . import _native
from ._batch import Batch, Sample
from ._errors import Error
from ._evaluate import Metrics, Writer
from ._findings import Finding, Findings
from ._hooks import ColorStep, WarpStep
from ._loader import Loader
from ._options import ReaderOptions
from ._prediction import Prediction
from ._reader import Reader, check
from ._task import Task

__version__ = _native.VERSION

__all__ = [
    "Batch",
    "ColorStep",
    "Error",
    "Finding",
    "Findings",
    "Loader",
    "Metrics",
    "Prediction",
    "Reader",
    "ReaderOptions",
    "Sample",
    "Task",
    "WarpStep",
    "Writer",
    "check",
]
