"""What the wheel installs."""

from importlib import metadata, resources

from conftest import SCENE, multitask, multitask_json

import candle_multitask


def test_the_command_has_the_exit_statuses_of_the_native_one(tmp_path):
    assert multitask("info", SCENE).returncode == 0
    assert multitask("info", tmp_path).returncode == 1
    usage = multitask("info")
    assert usage.returncode == 2
    assert "Usage: multitask info" in usage.stderr


def test_bench_runs():
    assert multitask_json("bench", SCENE, "--split", "train")["samples_per_s"] > 0


def test_the_package_has_the_version_of_the_crate():
    assert multitask("--version").stdout == f"multitask {candle_multitask.__version__}\n"
    assert metadata.version("candle-multitask") == candle_multitask.__version__


def test_it_needs_only_numpy_and_has_its_types():
    assert metadata.requires("candle-multitask") == ["numpy>=1.23"]
    assert "abi3" in metadata.distribution("candle-multitask").read_text("WHEEL")
    files = {file.name for file in resources.files(candle_multitask).iterdir()}
    assert {"py.typed", "_native.pyi"} <= files
