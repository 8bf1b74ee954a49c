"""Fine-tunes a pretrained ResNet-18 with Lightning, to predict labels and depth on data/scene.

Run it from the top of the repository. It keeps a checkpoint in --out, and goes on from there when
it is started again. It ends with a table of metrics on the held-out samples, and exits with 1
unless both heads beat the best constant guess.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import timm
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.nn import functional

from candle_multitask import Metrics, Prediction, Reader

BACKBONE = "hf-hub:timm/resnet18.a1_in1k"
WIDTH = 64
FIGURES = {"semantic": ["pixel_accuracy", "miou"], "depth": ["rmse", "abs_rel"]}

# The backbone was trained with ImageNet's mean and deviation, here for photos from 0 to 255.
FINAL_STEPS: list[dict[str, Any]] = [
    {"op": "normalize", "mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]},
    {"op": "permute"},
]
AUGMENTATION: list[dict[str, Any]] = [
    {"op": "random_resize", "scale": [1, 1.3]},
    {"op": "random_crop", "size": [96, 128]},
    {"op": "random_horizontal_flip"},
]


class Model(lightning.LightningModule):
    """Sums the backbone's features at a quarter of the size, for a head for each task."""

    def __init__(self, held_out: Reader) -> None:
        super().__init__()
        self.held_out = held_out
        self.backbone: Any = timm.create_model(BACKBONE, pretrained=True, features_only=True)
        widths = self.backbone.feature_info.channels()[1:]
        self.laterals = nn.ModuleList(nn.Conv2d(width, WIDTH, 1) for width in widths)
        self.heads = nn.ModuleDict({task: head(held_out.task(task).channels) for task in FIGURES})

    def forward(self, rgb: torch.Tensor) -> dict[str, torch.Tensor]:
        levels = self.backbone(rgb)[1:]
        pairs = zip(self.laterals, levels, strict=True)
        features = sum(enlarged(lateral(level), levels[0]) for lateral, level in pairs)
        return {task: enlarged(layers(features), rgb) for task, layers in self.heads.items()}

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        outputs = self(batch["rgb"])
        errors, valid = (outputs["depth"] - batch["depth"]).abs(), batch["depth.valid"]
        depth_loss: torch.Tensor = (errors * valid).sum() / valid.sum().clamp(min=1)
        return depth_loss + functional.cross_entropy(outputs["semantic"], batch["semantic"])

    def predict_step(self, batch: dict[str, torch.Tensor]) -> list[Prediction]:
        """Takes the outputs back to metres, class indices and the dataset's own pixels."""
        outputs = self(batch["rgb"])
        return [it for task in outputs for it in self.held_out.restore(task, batch, outputs[task])]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=1e-3)


def head(channels: int) -> nn.Module:
    hidden = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
    return nn.Sequential(nn.ReLU(), hidden, nn.ReLU(), nn.Conv2d(WIDTH, channels, 1))


def enlarged(values: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(values, like.shape[-2:], mode="bilinear")


def best_constants(reader: Reader) -> list[Prediction]:
    """The commonest class and the mean depth of the very samples that are scored."""
    statistics = reader.statistics()["tasks"]
    commonest = np.argmax(statistics["semantic"]["class_counts"])
    constants = {"semantic": commonest, "depth": statistics["depth"]["mean"]}
    # A prediction of another size is resized to the truth's.
    return [
        Prediction(task, id, np.full((1, 1), constant))
        for task, constant in constants.items()
        for id in reader.ids
    ]


def scores(reader: Reader, predictions: list[Prediction]) -> dict[str, float]:
    metrics = {task: Metrics(reader.task(task), average="pixel") for task in FIGURES}
    for prediction in predictions:
        metrics[prediction.task].add_prediction(reader, prediction)
    return {name: metrics[task].results()[name] for task in FIGURES for name in FIGURES[task]}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--out", type=Path, default=Path("target/finetuned"))
    args = parser.parse_args()

    scene = Reader("data/scene").with_tasks(["rgb", *FIGURES])
    train = scene.split("train").with_transforms(AUGMENTATION + FINAL_STEPS)
    held_out = scene.split("val").with_transforms(FINAL_STEPS)

    lightning.seed_everything(0)
    model = Model(held_out)
    saving = ModelCheckpoint(args.out, "latest", enable_version_counter=False)
    trainer = lightning.Trainer(max_epochs=args.epochs, callbacks=saving, logger=False)
    saved = args.out / "latest.ckpt"
    loader = train.loader(batch_size=4, shuffle=42).torch()
    trainer.fit(model, loader, ckpt_path=saved if saved.exists() else None)

    batches = trainer.predict(model, held_out.loader(batch_size=4).torch()) or []
    ours = scores(held_out, [prediction for batch in batches for prediction in batch])
    guess = scores(held_out, best_constants(held_out))
    print(f"\n{'task':10}{'metric':16}{'model':>8}{'best constant':>16}")
    for task, names in FIGURES.items():
        for name in names:
            print(f"{task:10}{name:16}{ours[name]:8.3f}{guess[name]:16.3f}")
    return int(ours["pixel_accuracy"] <= guess["pixel_accuracy"] or ours["rmse"] >= guess["rmse"])


if __name__ == "__main__":
    sys.exit(main())
