"""Manifests, statistics and states on their way to Rust."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

StrPath = str | os.PathLike[str]


def to_json(document: Mapping[str, Any]) -> str:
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
