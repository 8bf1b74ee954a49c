"""What the tests share. They run against the installed wheel."""

import json
import os
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

PROJECT = Path(__file__).resolve().parents[2]
SCENE = PROJECT / "data" / "scene"
FIXTURES = PROJECT / "tests" / "fixtures"
COMMAND = Path(sysconfig.get_path("scripts")) / "multitask"

LAUNCHER_PREFIXES = ("RANK", "LOCAL_RANK", "NODE_RANK", "WORLD_SIZE", "OMPI_", "PMI_", "SLURM_")


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    for name in list(os.environ):
        if name.startswith(LAUNCHER_PREFIXES):
            monkeypatch.delenv(name)


def multitask(*arguments):
    """Runs the command that the wheel has installed."""
    command = [COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def multitask_json(*arguments):
    result = multitask(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def scene_manifest():
    return json.loads((SCENE / "multitask.json").read_text())


def write_dataset(root, samples=6, side=4, **manifest):
    """A dataset in which sample n has the depth n + 1 and the label n % 3 at every pixel.

    The top left pixel is a hole in the depth, and the one beside it has no label.
    """
    for task in ["depth", "label"]:
        (root / task).mkdir(parents=True)
    for number in range(samples):
        depth = np.full((side, side), number + 1, np.float32)
        depth[0, 0] = np.nan
        np.save(root / "depth" / f"{number}.npy", depth)
        label = np.full((side, side), number % 3, np.uint8)
        label[0, 1] = 255
        np.save(root / "label" / f"{number}.npy", label)
    tasks = {
        "depth": {"kind": "depth"},
        "label": {"kind": "classification", "classes": ["a", "b", "c"], "ignore": 255},
    }
    (root / "multitask.json").write_text(json.dumps({"tasks": tasks, **manifest}))
    return root


@pytest.fixture
def small(tmp_path):
    return write_dataset(tmp_path / "small")


def ids_of(batches):
    return [id for batch in batches for id in batch.ids]
