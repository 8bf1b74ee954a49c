"""Arguments as Rust takes them, or an error that names the argument."""

import json
import operator
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import SupportsIndex

import numpy as np

StrPath = str | os.PathLike[str]

LARGEST_NUMBER = 2**64 - 1
MOST_THREADS = 4096


def whole_number(name: str, value: SupportsIndex, most: int = LARGEST_NUMBER) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, and not {value!r}")
    number = operator.index(value)
    if not 0 <= number <= most:
        raise ValueError(f"{name} must be between 0 and {most}, and not {number}")
    return number


def number_if_any(name: str, value: SupportsIndex | None, most: int = LARGEST_NUMBER) -> int | None:
    return None if value is None else whole_number(name, value, most)


def task_names(name: str, tasks: Iterable[str]) -> list[str]:
    if isinstance(tasks, str):
        raise TypeError(f"{name} must be a list of tasks, such as [{tasks!r}]")
    names = list(tasks)
    if not names:
        raise ValueError(f"{name} must name at least one task")
    return names


def fixed_path(path: StrPath) -> str:
    """A path or URL that means the same after the working folder has changed."""
    text = os.fspath(path)
    return text if "://" in text else str(Path(text).absolute())


def to_json(document: object) -> str:
    """Keys of a manifest, statistics or a state."""
    return json.dumps(document, default=plain_value)


def plain_value(value: object) -> object:
    """What JSON has in place of a path, a NumPy array or number, or another kind of mapping."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")
