"""Labels and text in samples, batches, tensors and hooks."""

import pickle

import numpy as np
import pytest
from conftest import PROJECT

from candle_multitask import Reader

TABLE = {"table": "labels.csv", "id_column": "file"}
TASKS = {
    "rgb": {"kind": "rgb", "files": "images/{id}.png"},
    "species": {"kind": "label", "classes": ["cat", "dog"], "column": "species", **TABLE},
    "name": {"kind": "text", "column": "file", **TABLE},
}
NAMES = ["0.png", "1.png", "2.png", "3.png"]


def pets(**keys):
    manifest = {"tasks": TASKS, **keys}
    return Reader(PROJECT / "tests/fixtures/pets", manifest=manifest, no_cache=True)


def test_text_is_a_string_a_list_or_a_list_of_clips():
    assert pets()[1]["name"] == "1.png"
    batch = pickle.loads(pickle.dumps(next(iter(pets().loader(batch_size=4)))))
    assert (batch["name"], batch["species"].tolist()) == (NAMES, [0, 1, 0, 1])
    assert batch._repr_png_().startswith(b"\x89PNG") and "name: text" in repr(batch)
    clips = next(iter(pets(frames=[0, 2]).loader(batch_size=2)))
    assert clips["name"] == [NAMES[::2], NAMES[1::2]]


def test_a_map_gets_text_and_may_give_text():
    def tokenize(sample, rng):
        return {"tokens": np.array([int(sample["name"][0])]), "shouted": sample["name"].upper()}

    batch = next(iter(pets().loader(batch_size=2, map=tokenize)))
    assert (batch["tokens"].tolist(), batch["shouted"]) == ([[0], [1]], ["0.PNG", "1.PNG"])
    assert "name" not in batch


def test_tensors_come_beside_the_strings():
    torch = pytest.importorskip("torch")
    batch = next(iter(pets().loader(batch_size=4).torch())).to(torch.float16)
    assert (batch["name"], batch["species"].dtype) == (NAMES, torch.int64)


def test_a_function_may_give_strings():
    manifest = {
        "tasks": {"words": {"kind": "text"}, "pet": {"kind": "label", "classes": ["a", "b"]}}
    }
    reader = Reader.from_function(1, lambda _: {"words": "one line\n", "pet": "b"}, manifest)
    assert (reader[0]["words"], reader[0]["pet"]) == ("one line\n", 1)
