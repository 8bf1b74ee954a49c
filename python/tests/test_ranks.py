"""Which share of the samples each process gets."""

import sys
from types import SimpleNamespace

import pytest
from conftest import ids_of, write_dataset

from candle_multitask import Error, Reader

ALL = ["0", "1", "2", "3", "4", "5"]


@pytest.fixture
def launch(monkeypatch):
    def set_variables(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return set_variables


@pytest.fixture
def parted(tmp_path):
    splits = {"train": {"ids": ["0", "1", "2"]}, "val": {"ids": ["3", "4", "5"]}}
    return Reader(write_dataset(tmp_path, splits=splits))


def test_the_rank_comes_from_torchrun_unless_it_is_given(small, launch):
    launch(RANK=1, WORLD_SIZE=4)
    reader = Reader(small)
    assert ids_of(reader.loader()) == ["1", "5"]
    assert ids_of(reader.loader(rank=(0, 1))) == ALL
    assert ids_of(reader.loader(rank=False)) == ALL

    launch(RANK=3)
    assert len(reader.loader()) == 2
    assert ids_of(reader.loader(evaluation_rank=True)) == ["3"]
    assert len(reader.loader(evaluation_rank=True)) == 1
    assert ids_of(reader.loader(evaluation_rank=(0, 4))) == ["0", "4"]

    launch(RANK=4)
    with pytest.raises(Error, match="no rank 4 among 4"):
        iter(reader.loader())
    with pytest.raises(Error, match="no rank 2 among 2"):
        reader.loader(rank=(2, 2))


def test_torch_distributed_is_asked_when_an_iteration_starts(small, launch, monkeypatch):
    distributed = SimpleNamespace(
        is_available=lambda: True,
        is_initialized=lambda: False,
        get_rank=lambda: 1,
        get_world_size=lambda: 3,
    )
    monkeypatch.setitem(sys.modules, "torch.distributed", distributed)
    loader = Reader(small).loader()
    assert (len(loader), ids_of(loader)) == (6, ALL)

    launch(WORLD_SIZE=3)
    with pytest.raises(Error, match="WORLD_SIZE"):
        iter(loader)

    distributed.is_initialized = lambda: True
    assert loader.epoch == 1
    assert (len(loader), ids_of(loader)) == (2, ["1", "4"])


def test_the_launcher_of_lightning_gives_the_rank(small, launch):
    launch(LOCAL_RANK=2, NODE_RANK=0, WORLD_SIZE=3)
    assert ids_of(Reader(small).loader()) == ["2", "5"]


def test_the_shell_of_srun_is_one_process(small, launch):
    launch(SLURM_PROCID=0, SLURM_STEP_NUM_TASKS=3, SLURM_JOB_NAME="bash")
    assert ids_of(Reader(small).loader()) == ["0", "3"]
    launch(SLURM_PTY_PORT=40000)
    assert ids_of(Reader(small).loader()) == ALL


def test_a_held_out_split_is_shared_only_on_request(parted, launch):
    launch(RANK=1, WORLD_SIZE=2)
    train, val = parted.split("train"), parted.split("val")
    assert ids_of(val.loader()) == ["3", "4", "5"]
    assert ids_of(val.loader(join=val)) == ["3", "4", "5"] * 2
    assert ids_of(val.loader(join=train)) == ["4", "0", "2"]
    assert ids_of(val.loader(evaluation_rank=True)) == ["4"]

    batches = list(val.loader(rank=True))
    assert ids_of(batches) == ["4", "3"]
    assert [batch.repeats.tolist() for batch in batches] == [[False], [True]]


def test_an_epoch_without_batches_is_refused(small, launch):
    loader = Reader(small).loader(4, drop_last=True)
    launch(RANK=0, WORLD_SIZE=2)
    with pytest.raises(Error, match="leaves no batch"):
        iter(loader)
