"""Restoring, writing and scoring predictions."""

import json
import pickle

import numpy as np
import pytest
from conftest import SCENE, multitask_json, write_dataset

from candle_multitask import Error, Metrics, Prediction, Reader, Writer


def test_restoring_undoes_a_flip_a_crop_and_the_normalization(tmp_path):
    steps = [{"op": "center_crop", "size": [2, 4]}, {"op": "random_horizontal_flip", "prob": 1}]
    root = write_dataset(tmp_path, normalization="standardization", transforms=steps)
    depth = np.arange(1, 17, dtype=np.float32).reshape(4, 4)
    np.save(root / "depth" / "0.npy", depth)
    np.save(root / "label" / "0.npy", np.tile(np.uint8([0, 1, 2, 255]), (4, 1)))
    reader = Reader(root)
    batch = reader.batch([0])

    [restored] = reader.restore("depth", batch, batch["depth"])
    assert (restored.task, restored.id) == ("depth", "0")
    depth[[0, 3]] = np.nan
    np.testing.assert_allclose(restored.values[..., 0], depth, rtol=1e-5)

    [restored] = reader.restore("label", batch, batch["label"])
    assert restored.values.dtype == np.int64
    assert restored.values.tolist() == [[-100] * 4, [0, 1, 2, -100], [0, 1, 2, -100], [-100] * 4]


def test_arrays_of_any_layout_and_byte_order_score_alike(small):
    truth = np.array([[2.0, 4.0], [np.nan, 1.0]])
    prediction = np.array([[2.0, 5.0], [9.0, 1.5]])
    for given in [prediction, prediction.astype(">f4"), prediction.T.copy().T, prediction.tolist()]:
        metrics = Metrics(Reader(small).task("depth"))
        metrics.add("kitchen", given, truth)
        assert metrics.results()["abs_rel"] == pytest.approx((0 + 0.25 + 0.5) / 3)
    with pytest.raises(TypeError, match="complex"):
        metrics.add("kitchen", prediction.astype(complex), truth)


def test_the_options_of_metrics_reach_rust(small):
    task = Reader(small).task("depth")
    metrics = Metrics(task, align="median", range=(0.5, 3), average="pixel")
    metrics.add("kitchen", [[10.0, 20.0, 7.0]], [[1.0, 2.0, 100.0]])
    assert metrics.results()["abs_rel"] == pytest.approx(0, abs=1e-6)
    with pytest.raises(Error, match="garg"):
        Metrics(task, crop="kitti")


def test_a_batch_is_scored_without_its_ignored_labels_and_holes(small):
    reader = Reader(small)
    batch = reader.batch([0, 1, 3])
    labels = Metrics(reader.task("label"))
    labels.add_batch(batch, np.zeros_like(batch["label"]))
    assert labels.results()["pixel_accuracy"] == pytest.approx(2 / 3)
    assert labels.samples == 3

    depths = Metrics(reader.task("depth"))
    depths.add_batch(batch, np.full_like(batch["depth"], 2))
    assert depths.results()["abs_rel"] == pytest.approx((1 + 0 + 0.5) / 3)


def test_a_call_that_fails_adds_nothing(small):
    metrics = Metrics(Reader(small).task("label"))
    with pytest.raises(Error, match="-7"):
        metrics.add("kitchen", [[0, -7]], [[0, 1]])
    assert metrics.samples == 0


def test_ranks_merge_to_the_figures_that_eval_gives_for_their_files(tmp_path):
    reader = Reader(SCENE, split="val")
    random = np.random.default_rng(0)
    states = []
    for rank in range(2):
        metrics = Metrics(reader.task("semantic"))
        with Writer(reader, tmp_path) as writer:
            for batch in reader.loader(2, evaluation_rank=(rank, 2)):
                scores = random.normal(size=(len(batch.ids), 12, 120, 160))
                for prediction in reader.restore("semantic", batch, scores):
                    metrics.add_prediction(reader, prediction)
                    writer.write(prediction)
        states.append(json.dumps(metrics.state_dict()))

    total = Metrics(reader.task("semantic"))
    for state in states:
        total.merge(json.loads(state))
    assert total.samples == len(reader)
    scores = multitask_json("eval", SCENE, "--split", "val", "--predictions", tmp_path)
    assert total.results() == scores["tasks"]["semantic"]
    with pytest.raises(Error, match="do not merge"):
        total.merge(Metrics(reader.task("depth")))


def test_the_writer_takes_predictions_of_your_own_in_a_chosen_format(small, tmp_path):
    depth = np.array([[[1.5], [2.5]]], np.float32)
    with Writer(Reader(small), tmp_path / "out", formats={"depth": "npz"}) as writer:
        path = writer.write(Prediction("depth", "0", depth))
        writer.write(Prediction("label", "0", np.array([[2, -100]])))
    [saved] = np.load(path).values()
    assert saved.ravel().tolist() == [1.5, 2.5]
    assert Reader(tmp_path / "out")[0]["label"].tolist() == [[2, -100]]
    with pytest.raises(Error, match="finished"):
        writer.write(Prediction("depth", "1", depth))


def test_a_frame_counts_once_until_the_metrics_are_reset(small):
    reader = Reader(small)
    batch = reader.batch([0])
    [prediction] = reader.restore("depth", batch, batch["depth"])
    metrics = Metrics(reader.task("depth"))
    metrics.add_prediction(reader, prediction)
    with pytest.raises(Error, match="twice"):
        metrics.add_prediction(reader, prediction)
    metrics.reset()
    metrics.add_prediction(reader, prediction)
    assert metrics.samples == 1


def test_a_pickled_prediction_of_a_join_knows_its_dataset(tmp_path):
    readers = []
    for name in ["a", "b"]:
        (tmp_path / name).mkdir()
        readers.append(Reader(write_dataset(tmp_path / name)))
    batch = next(iter(readers[0].loader(join=readers[1], samples_per_batch=[1, 1])))
    restored = pickle.loads(pickle.dumps(readers[0].restore("depth", batch, batch["depth"])))
    assert [prediction.dataset for prediction in restored] == [0, 1]
    metrics = Metrics(readers[0].task("depth"))
    with pytest.raises(Error, match="join"):
        metrics.add_prediction(readers[0], restored[1])
    metrics.add_prediction(readers[1], restored[1])
    assert metrics.results()["abs_rel"] == pytest.approx(0, abs=1e-6)


def test_one_channel_within_0_to_1_needs_the_option(tmp_path):
    (tmp_path / "mask").mkdir()
    np.save(tmp_path / "mask" / "0.npy", np.uint8([[0, 0, 1]]))
    manifest = {"tasks": {"mask": {"kind": "classification", "classes": 2}}}
    (tmp_path / "multitask.json").write_text(json.dumps(manifest))
    reader = Reader(tmp_path)
    batch, output = reader.batch([0]), np.float32([[[0.1, 0.4, 0.8]]])
    with pytest.raises(Error, match="one_channel"):
        reader.restore("mask", batch, output)
    [restored] = reader.restore("mask", batch, output, one_channel="probabilities")
    assert restored.values.tolist() == [[0, 0, 1]]
    metrics = Metrics(reader.task("mask"), one_channel="logits")
    metrics.add_batch(batch, output)
    assert metrics.results()["pixel_accuracy"] == pytest.approx(1 / 3)
