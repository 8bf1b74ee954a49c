"""Folders of per-task files as normalized, augmented, collated NumPy arrays.

    reader = candle_multitask.Reader("data/scene", split="train")
    for batch in reader.loader(batch_size=8, shuffle=42):
        rgb = torch.from_numpy(batch["rgb"])

All the work is done in Rust, by the crate of the same name.
"""

from . import _native
from ._batch import Batch, Sample
from ._errors import Error
from ._evaluate import Metrics, Writer
from ._findings import Finding, Findings
from ._loader import Loader
from ._options import ReaderOptions
from ._prediction import Prediction
from ._reader import Reader, check
from ._task import Task

__version__ = _native.VERSION

__all__ = [
    "Batch",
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
    "Writer",
    "check",
]
