"""Epochs, states, ranks and the loader's options."""

import json

import numpy as np
import pytest
from conftest import FIXTURES, SCENE, ids_of, write_dataset

from candle_multitask import Error, Reader


def test_each_iteration_is_the_next_epoch_and_set_epoch_chooses_one():
    loader = Reader(SCENE, split="train").loader(8, shuffle=42)
    assert len(loader) == 3
    first = list(loader)
    second = list(loader)
    assert loader.epoch == 2
    assert ids_of(first) != ids_of(second)
    assert sorted(ids_of(first)) == sorted(ids_of(second))

    loader.set_epoch(1)
    for again, batch in zip(loader, second, strict=True):
        assert again.ids == batch.ids
        assert np.array_equal(again["rgb"], batch["rgb"])


def test_an_iteration_that_is_left_early_counts_as_an_epoch(small):
    whole = Reader(small).loader(2, shuffle=1)
    whole.set_epoch(1)
    loader = Reader(small).loader(2, shuffle=1)
    next(iter(loader))
    assert loader.state_dict()["position"] == 2
    assert ids_of(loader) == ids_of(whole)


def test_shuffle_is_a_flag_or_a_seed_and_zero_is_a_seed():
    reader = Reader(SCENE, split="train").with_tasks(["semantic"])
    order = ids_of(reader.loader(20, shuffle=0))
    assert order != list(reader.ids)
    assert ids_of(reader.loader(20, shuffle=True)) == order
    assert ids_of(reader.loader(20, shuffle=False)) == list(reader.ids)
    assert ids_of(reader.loader(20, shuffle=True, seed=1)) == ids_of(reader.loader(20, shuffle=1))
    with pytest.raises(TypeError, match="either"):
        reader.loader(shuffle=1, seed=2)


@pytest.mark.parametrize("calls_set_epoch", [False, True])
def test_a_run_resumes_after_every_batch_and_every_epoch(small, calls_set_epoch):
    def run(state=None):
        """The ids of three epochs, and each state with the number of ids before it."""
        loader = Reader(small).loader(4, shuffle=3)
        if state is not None:
            loader.load_state_dict(json.loads(json.dumps(state)))
        ids = []
        states = [(loader.state_dict(), 0)]
        for epoch in range(loader.epoch, 3):
            if calls_set_epoch:
                loader.set_epoch(epoch)
            for batch in loader:
                ids += batch.ids
                states.append((loader.state_dict(), len(ids)))
            states.append((loader.state_dict(), len(ids)))
        return ids, states

    ids, states = run()
    assert len(ids) == 18
    for state, done in states:
        assert run(state)[0] == ids[done:]


def test_a_state_from_python_is_the_file_that_rust_resumes():
    # The Rust test `a_version_1_loader_state_resumes` resumes this file.
    stored = json.loads((FIXTURES / "v1" / "loader-state.json").read_text())
    loader = Reader(FIXTURES / "v1" / "dataset").loader(1, shuffle=7)
    loader.set_epoch(2)
    next(iter(loader))
    assert loader.state_dict() == stored


def test_a_state_of_another_loader_is_refused_when_it_is_loaded(small):
    state = Reader(small).loader(shuffle=1).state_dict()
    loader = Reader(small).loader(shuffle=2)
    with pytest.raises(Error, match="the state has the seed 1, but the loader has 2"):
        loader.load_state_dict(state)
    assert len(ids_of(loader)) == 6


def test_a_join_has_a_fixed_share_and_masks_what_a_dataset_lacks(small):
    reader = Reader(small)
    loader = reader.loader(join=[reader.with_tasks(["depth"])], samples_per_batch=[2, 1])
    batch = next(iter(loader))
    assert batch.datasets == [0, 0, 1]
    assert batch.present["label"].tolist() == [True, True, False]
    assert (batch["label"][2] == -100).all()


def test_tasks_are_chosen_among_those_of_all_joined_datasets(small):
    reader = Reader(small)
    assert list(next(iter(reader.loader(tasks=["label"])))) == ["label"]
    other = Reader(small, manifest={"tasks": {"depth": {"kind": "depth"}}})
    batch = next(iter(other.loader(12, join=[reader], tasks=["label", "depth"])))
    assert batch.present["label"].tolist() == [False] * 6 + [True] * 6
    with pytest.raises(Error, match="lable"):
        reader.loader(tasks=["lable"])


def test_pooled_statistics_are_those_of_both_datasets(tmp_path):
    first = Reader(write_dataset(tmp_path / "a", samples=2, normalization="standardization"))
    second = Reader(write_dataset(tmp_path / "b", samples=4, normalization="standardization"))
    loader = first.loader(6, join=[second])
    delivered = next(iter(loader))["depth"]
    depths = np.array([1, 2, 1, 2, 3, 4])
    assert delivered[:, 1, 1, 0] == pytest.approx((depths - depths.mean()) / depths.std(), abs=1e-6)
    assert loader.task("depth").restore(delivered)[:, 1, 1, 0] == pytest.approx(depths)

    alone = Reader(tmp_path / "b", statistics=loader.statistics())
    assert np.array_equal(alone[3]["depth"], delivered[5])
    apart = first.loader(6, join=[second], pool_statistics=False)
    assert next(iter(apart))["depth"][:2, 1, 1, 0].tolist() == [-1, 1]


def test_weights_draws_and_drop_last(small):
    weights = np.array([0, 0, 1, 0, 0, 0])
    assert ids_of(Reader(small).loader(4, weights=weights)) == ["2"] * 6
    assert ids_of(Reader(small).loader(4, weights=weights, draws=9, drop_last=True)) == ["2"] * 8


def test_samples_are_grouped_by_size(small):
    for task, dtype in [("depth", np.float32), ("label", np.uint8)]:
        np.save(small / task / "1.npy", np.ones((2, 2), dtype))
    batches = list(Reader(small).loader(6, group_by_size=True))
    assert sorted(batch.ids for batch in batches) == [["0", "2", "3", "4", "5"], ["1"]]


def test_a_corrupt_sample_is_an_error_in_its_batchs_place_unless_it_is_skipped(small):
    (small / "depth" / "2.npy").write_bytes(b"nothing")
    batches = iter(Reader(small).loader(2))
    assert next(batches).ids == ["0", "1"]
    with pytest.raises(Error, match="2.npy"):
        next(batches)
    assert next(batches).ids == ["4", "5"]

    batch = list(Reader(small).loader(2, skip_corrupt=True))[1]
    assert [(error.kind, error.sample) for error in batch.skipped] == [("corrupt", "2")]
    assert (batch["label"][0] == -100).all()
    assert not batch["depth.valid"][0].any()


def test_the_state_after_an_error_is_before_the_batch_that_failed(small):
    (small / "depth" / "2.npy").write_bytes(b"nothing")
    loader = Reader(small).loader(2)
    with pytest.raises(Error):
        list(loader)
    assert loader.state_dict()["position"] == 2


def test_none_is_the_default_of_an_option(small):
    reader = Reader(small, storage_options=None, no_cache=None)
    loader = reader.loader(6, shuffle=None, evaluation_rank=None, join=None, rank=(0, 1))
    assert ids_of(loader) == list(reader.ids)


def test_options_may_be_numpy_values_generators_and_a_single_reader(small):
    reader = Reader(small)
    tasks = (task for task in ["label"])
    loader = reader.loader(np.int64(12), join=reader, tasks=tasks, evaluation_rank=np.True_)
    [batch] = loader
    assert list(batch) == ["label", "label.valid"]
    assert batch.datasets == [0] * 6 + [1] * 6


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch_size": -1}, "batch_size must be between"),
        ({"batch_size": 2.5}, "batch_size must be a whole number"),
        ({"shuffle": -1}, "shuffle must be between"),
        ({"threads": 10**6}, "threads must be between 0 and 4096"),
        ({"rank": 1}, "a rank must be"),
        ({"weights": np.ones((2, 3))}, "weights must be one number for each sample"),
        ({"tasks": "depth"}, "tasks must be a list"),
        ({"tasks": []}, "tasks must name at least one"),
    ],
)
def test_a_wrong_option_is_named(small, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Reader(small).loader(**options)


def test_a_loop_that_cuts_each_epoch_short_resumes_after_set_epoch(small):
    loader = Reader(small).loader(2, shuffle=3)
    next(iter(loader))
    loader.set_epoch(loader.epoch + 1)
    resumed = Reader(small).loader(2, shuffle=3)
    resumed.load_state_dict(loader.state_dict())
    assert resumed.epoch == 1
    assert ids_of(resumed) == ids_of(loader)
