"""What a check has found."""

import json
from dataclasses import dataclass

from . import _native


@dataclass(frozen=True)
class Finding:
    """Faults or warnings of one kind that have one fix."""

    title: str
    help: str
    items: list[str]
    """Each case, with its file or sample and its task."""


class Findings:
    """The faults and warnings of a dataset. It prints as `multitask check` does."""

    samples: int
    faults: list[Finding]
    warnings: list[Finding]

    def __init__(self, builder: _native.Builder) -> None:
        text, self._printed = builder.check()
        document = json.loads(text)
        self.samples = document["samples"]
        self.faults = [Finding(**finding) for finding in document["faults"]]
        self.warnings = [Finding(**finding) for finding in document["warnings"]]

    def __repr__(self) -> str:
        return self._printed
