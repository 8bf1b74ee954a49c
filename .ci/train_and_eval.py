"""Runs the training example, and checks that the commands it prints give its own figures.

Usage: train_and_eval.py BUILD_FOLDER [ARGUMENTS OF THE EXAMPLE]

It also fails if the example does, which is when a head does not beat its constant.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

# A shell would split and expand this name if the example did not quote it.
OUT_NAME = "the example's $out; (1)"
# The writer brings normals to unit length again, which can change their last bit.
TOLERANCE = 1e-6


def figures_of(commands: list[str], build: Path) -> dict[str, Any]:
    """Runs the commands in a shell, as a user would paste them, and joins their figures."""
    environment = {**os.environ, "PATH": f"{build}{os.pathsep}{os.environ['PATH']}"}
    figures: dict[str, Any] = {"tasks": {}}
    for command in commands:
        printed = subprocess.check_output(f"{command} --json", shell=True, env=environment)
        scores = json.loads(printed)
        figures["samples"] = scores["samples"]
        figures["tasks"].update(scores["tasks"])
    return figures


def agree(own: object, found: object) -> bool:
    """Whether two JSON values have the same shape, and the same numbers within the tolerance."""
    if isinstance(own, dict) and isinstance(found, dict):
        return own.keys() == found.keys() and all(agree(own[key], found[key]) for key in own)
    if isinstance(own, list) and isinstance(found, list):
        return len(own) == len(found) and all(map(agree, own, found))
    if isinstance(own, float) and isinstance(found, float):
        return math.isclose(own, found, rel_tol=TOLERANCE)
    return own == found


def check(build: Path, arguments: list[str], out: Path) -> int:
    """Returns the example's exit status, unless the figures differ."""
    example = [str(build / "examples" / "train"), *arguments, "--out", str(out)]
    training = subprocess.run(example, stdout=subprocess.PIPE, text=True, check=False)
    print(training.stdout, flush=True)
    commands = [line for line in training.stdout.splitlines() if line.startswith("multitask eval ")]
    if not commands:
        sys.exit("the example printed no command")

    own = json.loads((out / "metrics.json").read_text())
    found = figures_of(commands, build)
    if not agree(own, found):
        sys.exit(f"the figures differ\nexample: {own}\neval:    {found}")
    print(f"eval gives the same figures for {', '.join(own['tasks'])}")
    return training.returncode


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(check(Path(sys.argv[1]).resolve(), sys.argv[2:], Path(scratch) / OUT_NAME))
