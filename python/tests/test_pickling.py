"""Pickles, also in a process that has none of the originals."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from conftest import write_dataset

from candle_multitask import Error, Metrics, Reader, WarpStep

FLIP = {"op": "random_horizontal_flip"}


def copied(value):
    return pickle.loads(pickle.dumps(value))


def test_another_process_goes_on_with_a_loader_and_restores_a_batch(tmp_path):
    root = write_dataset(tmp_path, samples=8, normalization="standardization", transforms=[FLIP])
    reader = Reader(root).random_split([0.75, 0.25], seed=1)[0]
    loader = reader.loader(batch_size=2, shuffle=3, weights=np.ones(6))
    loader.set_epoch(4)
    batches = iter(loader)
    batch = next(batches)
    metrics = Metrics(reader.task("depth"))
    metrics.add_batch(batch, batch["depth"])
    program = """
import pickle, sys
batch = pickle.load(sys.stdin.buffer)
reader, loader, metrics = pickle.load(sys.stdin.buffer)
metrics.add_batch(batch, batch["depth"])
restored = [it.values for it in reader.restore("depth", batch, batch["depth"])]
pickle.dump([restored, [it.ids for it in loader], metrics.samples], sys.stdout.buffer)
"""
    given = pickle.dumps(batch) + pickle.dumps([reader, loader, metrics])
    output = subprocess.check_output([sys.executable, "-c", program], input=given)
    restored, rest, samples = pickle.loads(output)
    assert rest == [it.ids for it in batches] and samples == 4
    for id, values in zip(batch.ids, restored, strict=True):
        np.testing.assert_allclose(values[1], int(id) + 1, rtol=1e-5)


def test_a_part_of_a_dataset_that_has_changed_is_refused(small):
    pickled = pickle.dumps(Reader(small).random_split([0.5, 0.5])[1])
    for path in small.glob("*/[01].npy"):
        path.unlink()
    with pytest.raises(Error, match="other samples"):
        len(pickle.loads(pickled))


def test_no_pickle_holds_credentials(small):
    options = {"AWS_SECRET_ACCESS_KEY": "hidden", "aws_session_token": "hidden", "AWS_REGION": "r9"}
    reader = Reader(small, storage_options=options)
    pickled = pickle.dumps([reader, reader.loader(), reader.task("depth"), reader.batch([0])])
    assert b"hidden" not in pickled and b"r9" in pickled


def test_a_batch_pickles_without_its_dataset_and_says_when_it_needs_that():
    arrays = {"depth": np.ones((1000, 8, 8), np.float32)}
    reader = Reader.from_arrays(arrays, {"tasks": {"depth": {"kind": "depth"}}})
    loader = reader.loader()
    pickled = pickle.dumps(next(iter(loader)))
    assert len(pickled) < 5000
    assert len(reader.restore("depth", pickle.loads(pickled), arrays["depth"][:1])) == 1
    del loader
    assert pickle.loads(pickled).ids == ["0"]
    with pytest.raises(Error, match="in this process"):
        reader.restore("depth", pickle.loads(pickled), arrays["depth"][:1])


def test_a_batch_whose_hook_ignores_its_rng_is_not_restored_by_another_warp(small):
    shifts = iter(range(9))
    step = WarpStep(lambda size, rng: [[1, 0, next(shifts)], [0, 1, 0], [0, 0, 1]])
    reader = Reader(small).with_transforms([step])
    batch = copied(reader.batch([0]))
    with pytest.raises(Error, match="rng"):
        reader.restore("depth", batch, batch["depth"])
