"""Saving predictions as a dataset."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from . import _native
from ._arguments import fixed_path
from ._documents import StrPath
from ._prediction import Prediction, parts_of
from ._reader import Reader

if TYPE_CHECKING:
    from typing_extensions import Self

FileFormat = Literal["npy", "npz", "png8", "png16", "flo", "pfm"]


class Writer:
    """Saves predictions as folder/<task>/<id>.<extension>, with a manifest that reads them back.

    By default labels are PNGs, flow is .flo, and all else is npy in true units. `formats` chooses
    another for some tasks. With `dataset_encoding`, files have the format, units and label ids of
    the dataset's own. Ranks may each have a writer for the same folder, and each must finish.
    """

    def __init__(
        self,
        reader: Reader,
        folder: StrPath,
        *,
        formats: Mapping[str, FileFormat] | None = None,
        dataset_encoding: bool = False,
    ) -> None:
        chosen: list[tuple[str, str]] = list((formats or {}).items())
        folder = fixed_path(folder)
        self._native = _native.Writer(reader._native, folder, chosen, dataset_encoding)
        for warning in self._native.warnings:
            warnings.warn(warning, stacklevel=2)

    def write(self, prediction: Prediction) -> Path:
        """Writes one file, whole or not at all, and returns its path."""
        return self._native.write(*parts_of(prediction))

    def finish(self) -> None:
        """Lets the folder be scored. The end of a `with` block does that too."""
        self._native.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.finish()
