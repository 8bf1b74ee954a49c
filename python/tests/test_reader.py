"""Opening a dataset and looking at it."""

import pickle
import random
import tarfile
from pathlib import Path

import numpy as np
import pytest
from conftest import FIXTURES, SCENE, multitask, multitask_json, scene_manifest, write_dataset

import candle_multitask
from candle_multitask import Error, Reader


def test_samples_come_by_index_or_by_id(small):
    reader = Reader(small)
    assert len(reader) == 6
    assert reader.ids == ("0", "1", "2", "3", "4", "5")
    assert reader.tasks == ["depth", "label"]
    for key in [4, -2, np.int64(4), "4"]:
        sample = reader[key]
        assert sample.id == "4"
        assert sample["depth"].shape == (4, 4, 1)
        assert sample["depth"][3, 3, 0] == 5
    assert [sample.id for sample in reader] == list(reader.ids)
    assert reader[0].warps["depth"].tolist() == np.eye(3).tolist()
    with pytest.raises(IndexError, match="no sample 6 among 6"):
        reader[6]


def test_a_split_and_a_choice_of_tasks_are_views():
    scene = Reader(SCENE)
    assert len(scene.ids) == sum(scene.splits.values())
    train = scene.split("train").with_tasks(["semantic", "rgb"])
    assert train.ids == tuple(f"train/{number}" for number in range(20))
    assert [array.shape for array in train[0].values()] == [(96, 128), (3, 96, 128)]
    assert train.check().samples == 20


def test_a_sample_leaves_out_what_it_lacks_under_fill_none(tmp_path):
    root = write_dataset(tmp_path, missing="fill_none")
    (root / "label" / "1.npy").unlink()
    assert list(Reader(root)[1]) == ["depth", "depth.valid"]


def test_a_manifest_may_be_a_dict_with_paths_and_numpy_numbers(small):
    task = {"kind": "depth", "files": Path("depth/{id}.npy"), "scale": np.float32(0.5)}
    sample = Reader(small, manifest={"tasks": {"half": task}})[3]
    assert sample["half"][1, 1, 0] == 2


def test_statistics_are_those_of_numpy_and_can_be_given_to_another_reader(small):
    statistics = Reader(small).statistics()
    depths = np.repeat(np.arange(1, 7), 15)
    assert statistics["tasks"]["depth"]["mean"] == pytest.approx([depths.mean()])
    assert statistics["tasks"]["depth"]["std"] == pytest.approx([depths.std()])
    assert statistics == multitask_json("stats", small)

    statistics["tasks"]["depth"].update(mean=[1.0], std=[2.0])
    manifest = {"tasks": {"depth": {"kind": "depth"}}, "normalization": "standardization"}
    reader = Reader(small, manifest=manifest, statistics=statistics)
    assert reader[4]["depth"][1, 1, 0] == (5 - 1) / 2
    assert reader.get_raw(4)["depth"][1, 1, 0] == 5
    assert reader.task("depth").restore(reader[4]["depth"])[1, 1, 0] == 5


def test_statistics_from_names_the_split_that_normalizes(tmp_path):
    splits = {"near": {"ids": ["0", "1"]}, "far": {"ids": ["2", "3", "4", "5"]}}
    root = write_dataset(tmp_path, splits=splits, normalization="min_max")
    assert Reader(root, statistics_from="near")[3]["depth"][1, 1, 0] == (4 - 1) / (2 - 1)


def test_a_folder_of_photos_is_delivered_as_in_training():
    validation = Reader(SCENE, split="val")
    statistics = Reader(SCENE, split="train").statistics()
    options = {"manifest": scene_manifest(), "statistics": statistics, "split": "val"}
    photos = Reader(SCENE / "rgb" / "val", inputs=["rgb"], **options)
    assert photos.tasks == ["rgb"]
    assert photos.check().faults == []
    assert np.array_equal(photos[0]["rgb"], validation[0]["rgb"])


def test_check_lists_the_faults_of_a_dataset_that_cannot_be_opened(small):
    assert Reader(small).check().faults == []
    (small / "label" / "2.npy").unlink()
    (small / "depth" / "3.npy").write_bytes(b"nothing")
    findings = candle_multitask.check(small)
    assert [fault.title for fault in findings.faults] == ["corrupt files", "missing files"]
    assert f"{findings}\n" == multitask("check", small).stdout


def test_plot_fn_draws_labels_in_their_colours_and_black_where_there_are_none(small):
    task = {"kind": "classification", "classes": 3, "ignore": 255}
    task["colors"] = [[1, 2, 3], [40, 50, 60], [7, 8, 9]]
    reader = Reader(small, manifest={"tasks": {"label": task}})
    mask = np.ones((4, 4), bool)
    mask[0, 3] = False
    picture = reader.plot_fn("label", reader[1]["label"], mask=mask)
    assert picture.dtype == np.uint8
    assert picture[0].tolist() == [[40, 50, 60], [0, 0, 0], [40, 50, 60], [0, 0, 0]]


def test_plot_fn_undoes_the_normalization_of_a_photo():
    reader = Reader(SCENE, split="val")
    picture = reader.plot_fn("rgb", reader[0]["rgb"])
    assert np.array_equal(picture, reader.get_raw(0)["rgb"])


def test_an_error_has_the_text_of_the_command_and_its_parts(small):
    np.save(small / "label" / "2.npy", np.full((4, 4), 9, np.uint8))
    with pytest.raises(Error) as caught:
        Reader(small)["2"]
    printed = multitask("export", small, "--ids", "2", "-o", small.parent / "out").stderr
    for error in [caught.value, pickle.loads(pickle.dumps(caught.value))]:
        assert f"error: {error}\n" == printed
        assert (error.kind, error.task, error.sample) == ("label", "label", "2")
        assert error.file == str(small / "label" / "2.npy")


def test_mistakes_in_the_options_are_named(small):
    with pytest.raises(TypeError, match="unknown option 'splits'"):
        Reader(small, splits="train")
    with pytest.raises(Error, match="dept"):
        Reader(small, manifest={"tasks": {"depth": {"kind": "dept"}}})
    with pytest.raises(Error) as caught:
        Reader(small, max_array_bytes=10)[0]
    assert caught.value.kind == "limit"


@pytest.mark.parametrize("name", ["half.hdf5", "big.mat"])
def test_the_wheel_reads_containers(name, tmp_path):
    # tests/fixtures/generate_containers.py has written these numbers.
    expected = np.arange(24).reshape(2, 4, 3)
    assert np.array_equal(read_fixture(name, 3, tmp_path), expected)


@pytest.mark.parametrize(
    ("name", "channels"), [("zip.exr", 1), ("lzw-u2.tif", 2), ("picture-16.pgm", 1)]
)
def test_the_wheel_has_the_other_formats_that_the_crate_may_lack(name, channels, tmp_path):
    assert read_fixture(name, channels, tmp_path).shape[2] == channels


def read_fixture(name, channels, root):
    """It comes out of a tar, which the crate may lack too."""
    with tarfile.open(root / "dataset.tar", "w") as archive:
        archive.add(FIXTURES / "formats" / name, f"x/{name}")
    manifest = {"tasks": {"x": {"kind": "npz", "channels": channels}}}
    return Reader(root / "dataset.tar", manifest=manifest)[0]["x"]


def test_an_id_is_in_a_reader_and_a_list_of_flags_is_no_list_of_samples(small):
    reader = Reader(small)
    assert "4" in reader
    assert "6" not in reader
    with pytest.raises(TypeError, match="True or False"):
        reader.batch([True, False])


def test_a_reader_keeps_its_dataset_when_the_working_folder_changes(tmp_path, monkeypatch):
    write_dataset(tmp_path / "here" / "data")
    write_dataset(tmp_path / "there" / "data", side=2)
    monkeypatch.chdir(tmp_path / "here")
    reader = Reader("data", manifest="data/multitask.json")
    monkeypatch.chdir(tmp_path / "there")
    assert reader[0]["label"].shape == (4, 4)


def test_plot_fn_takes_true_units_and_only_one_image():
    reader = Reader(SCENE, split="val")
    photo = reader.get_raw(0)["rgb"]
    assert np.array_equal(reader.plot_fn("rgb", photo, raw=True), photo)
    with pytest.raises(ValueError, match="one image"):
        reader.plot_fn("rgb", reader.batch([0, 1])["rgb"])


@pytest.fixture
def augmented():
    return Reader(SCENE, split="train").with_tasks(["rgb"])


def test_indexing_augments_anew_with_a_seed_from_random(augmented):
    def photos(seed):
        random.seed(seed)
        return [augmented[0]["rgb"].tobytes() for _ in range(3)]

    assert len({*photos(1), *photos(2)}) == 6
    assert photos(1) == photos(1)


@pytest.mark.parametrize(("seed", "epoch"), [(0, 0), (0, 3), (7, 3)])
def test_get_gives_the_sample_of_a_loader(augmented, seed, epoch):
    loader = augmented.loader(2, seed=seed)
    loader.set_epoch(epoch)
    sample = augmented.get("train/1", seed=seed, epoch=epoch)
    assert np.array_equal(sample["rgb"], next(iter(loader))["rgb"][1])


def test_slips_with_a_batch_say_what_to_do(small):
    reader = Reader(small)
    batch = reader.batch([0])
    with pytest.raises(KeyError, match="depth.valid"):
        batch["image"]
    assert batch.get("image") is None
    with pytest.raises(TypeError, match="the Batch itself"):
        reader.restore("depth", dict(batch), batch["depth"])
    assert pickle.loads(pickle.dumps(dict(batch)))["depth"][0, 1, 1, 0] == 1
