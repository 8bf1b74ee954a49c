"""The arrays of a batch: their values, their dtypes and who owns their memory."""

import gc
import json
from collections.abc import Mapping

import numpy as np
import pytest
from conftest import SCENE, multitask, scene_manifest, write_dataset
from safetensors.numpy import load_file

from candle_multitask import Error, Reader

RUST_IGNORED = 2**32 - 1


def with_steps(steps, **keys):
    manifest = scene_manifest() | keys
    manifest["splits"]["train"]["transforms"] = steps
    return manifest


def with_task_keys(**keys_by_task):
    manifest = scene_manifest()
    for task, keys in keys_by_task.items():
        manifest["tasks"][task].update(keys)
    return manifest


MANIFESTS = {
    "as it ships": scene_manifest(),
    "no steps": with_steps([]),
    "padded": with_steps([{"op": "pad", "size": [130, 171]}, {"op": "permute"}]),
    "turned clips": with_steps([{"op": "random_affine", "degrees": 20}], frames=[0, 1]),
    "other dtypes": with_task_keys(rgb={"dtype": "f16"}, semantic={"mask": True}),
}


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_batch_equals_that_of_export_apart_from_the_dtypes_of_labels_and_masks(name, tmp_path):
    loader = Reader(SCENE, split="train", manifest=MANIFESTS[name]).loader(5, shuffle=42)
    batch = next(iter(loader))

    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(MANIFESTS[name]))
    file = tmp_path / "batch.safetensors"
    dataset = [SCENE, "--split", "train", "--manifest", manifest]
    samples = ["--ids", ",".join(batch.ids), "--seed", 42]
    assert multitask("export", *dataset, *samples, "--warps", "-o", file).returncode == 0
    expected = load_file(file)
    for key, array in expected.items():
        if key.endswith(".valid"):
            expected[key] = array.astype(bool)
        elif key == "semantic":
            expected[key] = np.where(array == RUST_IGNORED, -100, array.astype(np.int64))

    ours = {**batch, **{f"{task}.warp": warps for task, warps in batch.warps.items()}}
    assert ours.keys() == expected.keys()
    for key, array in ours.items():
        assert (array.dtype, array.shape) == (expected[key].dtype, expected[key].shape), key
        assert array.tobytes() == expected[key].tobytes(), key
    if name in ["padded", "turned clips"]:
        assert (batch["semantic"] == -100).any()


def test_labels_are_int64_with_minus_100_and_masks_are_bool(small):
    batch = Reader(small).batch([1, 5])
    assert isinstance(batch, Mapping)
    assert list(batch) == ["depth", "depth.valid", "label"]
    assert batch["label"].dtype == np.int64
    assert batch["label"][:, 0].tolist() == [[1, -100, 1, 1], [2, -100, 2, 2]]
    assert batch["depth.valid"].dtype == np.bool_
    assert batch["depth.valid"][0, 0].tolist() == [False, True, True, True]


def test_labels_that_are_stored_as_int64_are_still_translated(small):
    for file in (small / "label").iterdir():
        np.save(file, np.load(file).astype(np.int64))
    assert Reader(small)[1]["label"][0].tolist() == [1, -100, 1, 1]


def test_ids_are_int64_with_minus_100_and_can_be_drawn(small):
    reader = Reader(small, manifest={"tasks": {"label": {"kind": "ids", "ignore": 255}}})
    ids = reader[2]["label"]
    assert (ids.dtype, ids[0].tolist()) == (np.int64, [2, -100, 2, 2])
    assert reader.plot_fn("label", ids)[0].any(axis=1).tolist() == [True, False, True, True]


def test_holes_are_zero_unless_nan_is_asked_for(small):
    assert Reader(small)[2]["depth"][0, :2, 0].tolist() == [0, 3]
    assert np.isnan(Reader(small, holes="nan")[2]["depth"][0, 0, 0])
    assert np.isnan(Reader(small).get_raw(2)["depth"][0, 0, 0])
    with pytest.raises(Error, match="zero"):
        Reader(small, holes="zeros")


def test_a_missing_label_is_all_minus_100(tmp_path):
    root = write_dataset(tmp_path, missing="fill_zero")
    (root / "label" / "1.npy").unlink()
    batch = Reader(root).batch([0, 1])
    assert batch.present["label"].tolist() == [True, False]
    assert (batch["label"][1] == -100).all()
    assert not batch["label.valid"][1].any()


@pytest.fixture
def large(tmp_path):
    """Its arrays are large enough to be kept for reuse."""
    return Reader(write_dataset(tmp_path, samples=24, side=512))


def test_an_array_that_is_held_never_changes_whatever_else_is_dropped(large):
    loader = large.loader(2)
    # Only views are held, so that their arrays, batches, loader and reader may all go.
    views = [batch["depth"][:, 7] for batch in loader if batch.ids[0] in ["0", "6"]]
    for _ in range(3):
        for batch in loader:
            batch["depth"][...] = -1
    del loader, batch
    gc.collect()
    assert [np.unique(view).tolist() for view in views] == [[1, 2], [7, 8]]


def test_the_memory_of_dropped_arrays_is_reused(large):
    loader = large.loader(2, prefetch=2)
    addresses = set()
    for _ in range(3):
        for batch in loader:
            addresses.add(batch["depth"].ctypes.data)
            # These take up whatever memory has gone back to the system.
            others = [np.empty(batch["depth"].nbytes, np.uint8) for _ in range(2)]
            assert not addresses & {other.ctypes.data for other in others}
    # Two batches are prefetched, and two are held while `batch` is replaced.
    assert len(addresses) <= 4


def test_arrays_are_writable_contiguous_and_aligned():
    for array in Reader(SCENE, split="train").batch([0, 1]).values():
        assert array.flags.writeable
        assert array.flags.c_contiguous
        assert array.ctypes.data % 64 == 0


def test_bf16_is_refused_with_its_task_and_a_way_out():
    reader = Reader(SCENE, manifest=with_task_keys(rgb={"dtype": "bf16"}))
    for use in [reader.loader, lambda: reader[0], lambda: reader.batch([0])]:
        with pytest.raises(Error, match='task "rgb": NumPy has no bf16\n  help: set its "dtype"'):
            use()
    assert reader.with_tasks(["depth"])[0]["depth"].dtype == np.float32
