"""Python code in the pipeline."""

import subprocess
import sys

import numpy as np
import pytest
from conftest import SCENE, write_dataset
from PIL import Image

from candle_multitask import ColorStep, Error, Reader, WarpStep


def photos(dtype, white, **keys):
    """One photo of 1×2 pixels, which are black and white."""
    pixels = np.array([0, white], dtype).repeat(3).reshape(1, 1, 2, 3)
    return Reader.from_arrays({"rgb": pixels}, {"tasks": {"rgb": {"kind": "rgb", **keys}}})


@pytest.mark.parametrize(
    ("reader", "seen", "true_white"),
    [
        (photos(np.uint8, 255), np.uint8(255), 255),
        (photos(np.uint8, 255, scale=1 / 255), np.uint8(255), 1),
        (photos(np.uint16, 65535), np.float32(1), 65535),
        (photos(np.float32, 255), np.float32(1), 255),
    ],
)
def test_a_color_step_sees_the_usual_range_and_leaves_padding_black(reader, seen, true_white):
    def invert(image, rng):
        assert image.dtype == seen.dtype
        np.testing.assert_allclose(image[0, :, 0], [0, seen, 0])
        return seen - image

    sample = reader.with_transforms([{"op": "pad", "size": [1, 3]}, ColorStep(invert)]).get(0)
    np.testing.assert_allclose(sample["rgb"][0, :, 0], [true_white, 0, 0], rtol=1e-6)


def test_a_hook_works_in_a_manifest_and_in_a_one_of_which_then_have_no_json():
    choice = {"op": "one_of", "steps": [ColorStep(lambda image, rng: image * 0 + 9, keys="rgb")]}
    manifest = {"tasks": {"rgb": {"kind": "rgb"}}, "transforms": [choice]}
    reader = Reader(SCENE, manifest=manifest)
    assert (reader.get(0)["rgb"] == 9).all()
    with pytest.raises(Error, match="Python function"):
        _ = reader.manifest


@pytest.mark.parametrize("raised", [StopIteration, KeyboardInterrupt, SystemExit, OSError])
def test_no_exception_ends_an_epoch_or_is_skipped(small, raised):
    def fail(depth):
        if depth[1, 1] == 2:
            raise raised
        return depth

    reader = Reader(small).derive("copy", fail, ["depth"], kind="depth")
    batches = iter(reader.loader(batch_size=3, skip_corrupt=True))
    with pytest.raises(Error) as caught:
        next(batches)
    assert (caught.value.kind, caught.value.sample, caught.value.task) == ("hook", "1", "copy")
    assert isinstance(caught.value.__cause__, raised)
    assert next(batches).ids == ["3", "4", "5"]


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (None, "3×3"),
        (np.eye(3)[:2], "3×3"),
        (np.zeros((3, 3)), "singular"),
        (np.full((3, 3), np.nan), "finite"),
        ((np.eye(3), (2.5, 2)), "whole number"),
        ((np.eye(3), (0, 2)), "each side"),
    ],
)
def test_a_warp_that_cannot_be_is_refused(small, result, words):
    with pytest.raises(Error, match=words):
        Reader(small).with_transforms([WarpStep(lambda size, rng: result)]).get(0)


def test_derived_labels_keep_ignored_pixels_and_a_wrong_shape_is_not_skipped(small):
    keys = {"kind": "classification", "classes": 2}
    reader = Reader(small).derive("any", lambda label: label.clip(max=1), ["label"], **keys)
    assert reader.get(2)["any"][0].tolist() == [1, -100, 1, 1]
    wrong = Reader(small).derive("flow", lambda depth: depth, ["depth"], kind="flow")
    with pytest.raises(Error, match="function's result"):
        list(wrong.loader(skip_corrupt=True))


def test_map_may_give_samples_of_different_sizes_one_size():
    sizes = Reader.from_function(
        3, lambda n: {"x": np.full((n + 1, 2), n + 1.0)}, {"tasks": {"x": {"kind": "depth"}}}
    )
    (batch,) = sizes.loader(3, map=lambda sample, rng: {"sum": sample["x"].sum()})
    assert batch["sum"].tolist() == [2, 8, 18] and batch.ids == ["0", "1", "2"]
    assert batch.present["x"].all() and batch.warps["x"].shape == (3, 3, 3)
    for function, words in [
        (lambda sample, rng: sample, "different sizes"),
        (lambda sample, rng: {str(len(sample["x"])): 0}, "same keys"),
        (lambda sample, rng: {"x": 0 if len(sample["x"]) == 1 else 0.5}, "same dtype"),
        (lambda sample, rng: None, "dict"),
    ]:
        with pytest.raises(Error, match=words):
            list(sizes.loader(3, map=function))


def test_hooks_need_no_torch_and_a_program_exits_while_they_run(tmp_path):
    program = """
import sys, time
sys.modules["torch"] = None
from candle_multitask import Reader
def slow(sample, rng):
    time.sleep(0.2)
    return sample
batches = iter(Reader(sys.argv[1]).loader(map=slow, threads=2))
print(next(batches).ids)
"""
    command = [sys.executable, "-c", program, write_dataset(tmp_path)]
    assert subprocess.check_output(command, text=True, timeout=60) == "['0']\n"


def test_a_color_step_that_takes_floats_for_bytes_is_refused():
    with pytest.raises(Error, match="white is 1"):
        photos(np.uint16, 65535).with_transforms([ColorStep(lambda image, rng: 255 - image)]).get(0)


def test_the_negative_of_a_matrix_is_the_same_warp(small):
    reader = Reader(small).with_transforms([WarpStep(lambda size, rng: -np.eye(3))])
    assert reader.get(2)["label"][0].tolist() == [2, -100, 2, 2]


def test_a_folder_does_not_silently_stand_in_for_a_derived_task(small):
    reader = Reader(small, manifest={"tasks": {"depth": {"kind": "depth"}}})
    with pytest.raises(Error, match="another name"):
        reader.derive("label", lambda depth: depth, ["depth"], kind="depth")


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "CMYK"])
def test_a_pillow_image_gives_its_colours_or_its_indices(mode):
    labels = Image.new("P", (2, 2), 1)
    labels.putpalette([0, 0, 0, 204, 102, 51])
    sample = {"rgb": labels.convert("RGB").convert(mode), "labels": labels, "caption": "a wall"}
    tasks = {"rgb": {"kind": "rgb"}, "labels": {"kind": "classification", "classes": 2}}
    found = Reader.from_function(1, lambda _: sample, {"tasks": tasks}).get(0)
    assert (found["rgb"] == [204, 102, 51]).all() and (found["labels"] == 1).all()
