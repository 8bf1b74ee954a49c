"""Objects as torchvision's dicts: out of a batch, and back into predictions."""

import json
import pickle

import numpy as np
import pytest
import torch
from conftest import PROJECT
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from candle_multitask import Metrics, Reader, Writer

SCENE = PROJECT / "data/scene"
TRUTH = json.loads((SCENE / "objects/val.json").read_text())
THINGS = {"kind": "objects", "coco": "objects/val.json", "masks": True, "keypoints": True}
STEPS = [
    {"op": "resize", "size": [240, 320]},
    {"op": "random_horizontal_flip", "prob": 1},
    {"op": "pad", "size": [256, 352]},
]


def reader(**keys):
    tasks = {"rgb": {"kind": "rgb"}, "things": {**THINGS, "sigmas": [0.1] * 3}}
    return Reader(SCENE, manifest={"tasks": tasks, "missing": "drop", **keys})


def stored(index):
    return [it for it in TRUTH["annotations"] if it["image_id"] == TRUTH["images"][index]["id"]]


def test_targets_have_no_padding_and_count_from_one():
    batch = next(iter(reader().loader(batch_size=5).torch(ignore_index=255)))
    for index, target in enumerate(pickle.loads(pickle.dumps(batch)).objects("things")):
        # The first category has the id 3.
        assert target["labels"].tolist() == [it["category_id"] - 2 for it in stored(index)]
        assert target["masks"].sum((1, 2)).tolist() == [it["area"] for it in stored(index)]
        assert (target["masks"].dtype, target["labels"].dtype) == (torch.uint8, torch.int64)
    assert (batch["things.classes"][~batch["things.valid"]] == 255).all()


def test_a_sample_or_a_frame_that_lacks_the_task_has_none():
    lacking, having = reader(missing="fill_zero").batch(["train/0", "val/0"]).objects("things")
    assert lacking is None and len(having["boxes"]) == len(stored(0))
    (clip,) = reader(frames=[0, 1]).batch(["val/0"]).objects("things")
    assert [len(frame["boxes"]) for frame in clip] == [len(stored(0)), len(stored(1))]


def test_a_map_may_change_the_number_of_objects():
    def keep_some(sample, rng):
        count = 1 + int(sample["rgb"].sum()) % 3
        return {key: it[:count] if key.startswith("things") else it for key, it in sample.items()}

    batch = next(iter(reader().loader(batch_size=5, map=keep_some)))
    counts = [1 + int(photo.sum()) % 3 for photo in batch["rgb"]]
    assert len(set(counts)) > 1 and batch["things.valid"].sum(1).tolist() == counts
    assert (batch["things.classes"][~batch["things.valid"]] == -100).all()


def test_restored_targets_are_the_truth_for_pycocotools_too(tmp_path):
    val = reader(transforms=STEPS)
    metrics = Metrics(val.task("things"))
    with Writer(val, tmp_path / "out") as writer:
        for batch in val.loader(batch_size=2).torch():
            for prediction in val.restore("things", batch, batch.objects("things")):
                rows = stored(int(prediction.id[4:]))
                points = np.reshape([it["keypoints"] for it in rows], (-1, 3, 3))
                np.testing.assert_allclose(prediction.values["keypoints"], points, atol=1e-3)
                metrics.add_prediction(val, prediction)
                writer.write(prediction)
    results = pickle.loads(pickle.dumps(metrics)).results()
    assert [results[f"{it}_ap"] for it in ("box", "mask", "keypoint")] == pytest.approx([1] * 3)
    truth = COCO(SCENE / "objects/val.json")
    scores = COCOeval(truth, truth.loadRes(str(tmp_path / "out/things.json")), "segm")
    scores.evaluate(), scores.accumulate(), scores.summarize()
    assert scores.stats[0] == pytest.approx(1)


def test_an_image_may_have_no_detections_but_none_of_the_background():
    val = reader()
    batch, metrics = val.batch([0]), Metrics(val.task("things"))
    nothing = {"boxes": torch.zeros(0, 4), "labels": [], "masks": torch.zeros(0, 1, 120, 160)}
    metrics.add_prediction(val, *val.restore("things", batch, [nothing]))
    assert metrics.results()["box_ap"] == 0
    with pytest.raises(ValueError, match="count from 1"):
        val.restore("things", batch, [{"boxes": [[0, 0, 5, 5]], "labels": [0]}])
