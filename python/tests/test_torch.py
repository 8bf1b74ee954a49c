"""`loader.torch()`, in a plain loop and in the real frameworks."""

import io
import itertools

import accelerate
import lightning
import numpy as np
import pytest
import torch
from accelerate.data_loader import prepare_data_loader
from accelerate.state import AcceleratorState, GradientState
from conftest import SCENE, ids_of
from PIL import Image

from candle_multitask import Error, Metrics, Reader

QUIET = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}


@pytest.fixture(autouse=True)
def fresh_accelerate():
    yield
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


def test_every_mask_broadcasts_over_the_channels_of_its_own_sample():
    (batch,) = Reader(SCENE, split="val").with_transforms([], frames=[0, 1]).loader(9).torch()
    clips = len(batch.ids)
    assert batch["flow.valid"].shape == (clips, 2, 120, 160, 1)
    assert batch["pose.valid"].shape == (clips, 2, 1, 1)
    assert next(iter(Reader(SCENE, split="val").loader().torch()))["flow.valid"].shape[1] == 1


def test_map_renames_labels_and_masks_in_the_form_that_torch_needs(small):
    def rename(sample, rng):
        return {"labels": sample["label"], "known": sample["depth.valid"]}

    (batch,) = Reader(small).loader(6, map=rename).torch(ignore_index=255)
    assert batch["labels"][2, 0].tolist() == [2, 255, 2, 2]
    assert batch["known"].shape == (6, 4, 4, 1) and batch.ids == list("012345")


def test_an_ignore_index_that_is_a_class_is_refused(small):
    with pytest.raises(ValueError, match="a class of 'label'"):
        Reader(small).loader().torch(ignore_index=0)


def test_only_floats_take_another_dtype(small):
    batch = next(iter(Reader(small).loader().torch())).to(torch.float16)
    assert [it.dtype for it in batch.values()] == [torch.float16, torch.bool, torch.int64]


def test_a_function_of_the_batch_is_compiled_once(small):
    graphs = []
    total = torch.compile(
        lambda batch: batch["depth"].sum(), backend=lambda graph, _: graphs.append(graph) or graph
    )
    assert [total(batch).item() for batch in Reader(small).loader(2).torch()] == [45, 105, 165]
    assert len(graphs) == 1


def test_a_batch_of_tensors_shows_the_sheet_of_its_arrays():
    reader = Reader(SCENE, split="val")
    tensors = next(iter(reader.loader(2).torch(ignore_index=255)))
    sheet = tensors._repr_png_()
    assert sheet == reader.batch([0, 1])._repr_png_()
    assert len(np.unique(Image.open(io.BytesIO(sheet)))) > 100


@pytest.mark.parametrize("in_hook", [False, True])
def test_lightning_predicts_every_sample_and_returns_the_predictions(small, in_hook):
    reader = Reader(small)

    class Model(lightning.LightningModule):
        def predict_step(self, batch):
            return reader.restore("depth", batch, batch["depth"] * 2)

        def predict_dataloader(self):
            return reader.loader(4).torch()

    trainer = lightning.Trainer(accelerator="cpu", **QUIET)
    batches = trainer.predict(Model(), None if in_hook else reader.loader(4).torch())
    metrics = Metrics(reader.task("depth"))
    for prediction in itertools.chain(*batches):
        metrics.add_prediction(reader, prediction)
    assert metrics.samples == 6 and metrics.results()["abs_rel"] == pytest.approx(1)


def test_accumulation_ends_with_the_epoch_also_after_a_look_at_another_loader(small):
    accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=2)
    model, loader = accelerator.prepare(torch.nn.Linear(1, 1), Reader(small).loader(2).torch())
    steps = []
    for _ in range(2):
        for _ in loader:
            next(iter(Reader(small).loader().torch()))
            with accelerator.accumulate(model):
                steps.append(accelerator.sync_gradients)
    assert steps == [False, True, True] * 2


def test_batches_that_a_loaded_state_has_skipped_are_not_skipped_twice(small):
    loader = Reader(small).loader(2).torch()
    batches = iter(loader)
    next(batches)
    loader.load_state_dict(loader.state_dict())
    assert ids_of(accelerate.skip_first_batches(loader, 1)) == list("2345")
    assert ids_of(accelerate.skip_first_batches(loader, 3)) == [] and loader.epoch == 2


def test_accelerate_learns_which_samples_of_the_last_step_are_no_repeats(small):
    for _ in Reader(small).loader(1, rank=(3, 4)).torch():
        remainder = GradientState().remainder
    assert remainder == 2


def test_an_accelerate_without_its_private_attributes_is_refused(small, monkeypatch):
    # This is what `prepare` does with a loader that it does not take for prepared.
    divided = prepare_data_loader(Reader(small).loader().torch(), num_processes=2, process_index=1)
    with pytest.raises(Error, match="divide"):
        list(divided)
    monkeypatch.delattr(GradientState, "_add_dataloader")
    with pytest.raises(Error, match="Accelerate"):
        list(Reader(small).loader().torch())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU, so pinned uploads are untested")
def test_pinned_uploads_give_the_batches_and_the_states_of_the_cpu():
    reader = Reader(SCENE, split="train")
    on_gpu, on_cpu = reader.loader(4, shuffle=1).torch("cuda"), reader.loader(4, shuffle=1).torch()
    for found, expected in zip(on_gpu, on_cpu, strict=True):
        assert all(it.is_cuda and torch.equal(it.cpu(), expected[key]) for key, it in found.items())
        assert on_gpu.state_dict() == on_cpu.state_dict()
    assert next(iter(reader.loader().torch(pin_memory=True)))["rgb"].is_pinned()


@pytest.mark.parametrize("permute", [[], [{"op": "permute", "bgr": True}]])
def test_bytes_are_normalized_on_any_device_that_they_are_sent_to(permute):
    def first_batch(device=None, **keys):
        normalize = {"op": "normalize", "mean": [120, 110, 100], "std": [50, 60, 70]}
        steps = [{"op": "resize", "size": [50, 70]}, {"op": "pad", "size": 72}, normalize]
        manifest = {"tasks": {"rgb": {"kind": "rgb", **keys}}, "transforms": steps + permute}
        return next(iter(Reader(SCENE, manifest=manifest).loader(2).torch(device)))

    floats, in_bytes = first_batch(), first_batch(dtype="u8")
    assert in_bytes["rgb"].dtype == torch.uint8
    assert in_bytes.to("meta")["rgb"].dtype == torch.float32
    # Rounding changes a colour by at most a half.
    normalized = in_bytes.to("cpu").to("cpu")["rgb"]
    assert torch.equal(first_batch("cpu", dtype="u8")["rgb"], normalized)
    assert (normalized - floats["rgb"]).abs().max() <= 0.5 / 50 + 1e-5
