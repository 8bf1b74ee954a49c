"""Trains a small PyTorch model to predict labels and depth from the photos of data/scene.

It scores the held-out samples at their stored size, and exits with 1 unless both heads beat the
best constant guess. Run it from the top of the repository. It takes under a minute on a CPU.
"""

import sys

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from candle_multitask import Batch, Metrics, Prediction, Reader

TASKS = ["rgb", "semantic", "depth"]
EPOCHS = 60
WIDTH = 32


def block(inputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, WIDTH, 3, stride, padding=dilation, dilation=dilation)
    return nn.Sequential(convolution, nn.GroupNorm(4, WIDTH), nn.ReLU())


class Model(nn.Module):
    """One encoder, with a head for each task."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            block(3, stride=2),
            block(WIDTH, stride=2),
            block(WIDTH, dilation=2),
            block(WIDTH, dilation=4),
        )
        self.semantic = nn.Conv2d(WIDTH, classes, 1)
        self.depth = nn.Conv2d(WIDTH, 1, 1)

    def forward(self, rgb: torch.Tensor) -> dict[str, torch.Tensor]:
        features = self.encoder(rgb)
        outputs = {"semantic": self.semantic(features), "depth": self.depth(features)}
        return {
            task: functional.interpolate(output, rgb.shape[-2:], mode="bilinear")
            for task, output in outputs.items()
        }


def loss_of(model: Model, batch: Batch) -> torch.Tensor:
    tensors = {key: torch.from_numpy(array) for key, array in batch.items()}
    outputs = model(tensors["rgb"])
    # It ignores the label -100 by default.
    label_loss = functional.cross_entropy(outputs["semantic"], tensors["semantic"])
    depth_errors: torch.Tensor = (outputs["depth"] - tensors["depth"]).abs().squeeze(1)
    return label_loss + depth_errors[tensors["depth.valid"]].mean()


def train(model: Model, reader: Reader) -> None:
    loader = reader.loader(batch_size=4, shuffle=42)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, EPOCHS * len(loader))
    for _ in range(EPOCHS):
        for batch in loader:
            loss = loss_of(model, batch)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            schedule.step()
        if loader.epoch % 10 == 0:
            print(f"epoch {loader.epoch}: loss {loss.item():.3f}")


def predict(model: Model, reader: Reader) -> list[Prediction]:
    predictions = []
    for batch in reader.loader(batch_size=4):
        with torch.no_grad():
            outputs = model(torch.from_numpy(batch["rgb"]))
        for task, output in outputs.items():
            predictions += reader.restore(task, batch, output.numpy())
    return predictions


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


def score(reader: Reader, predictions: list[Prediction], task: str, metric: str) -> float:
    metrics = Metrics(reader.task(task), average="pixel")
    for prediction in predictions:
        if prediction.task == task:
            metrics.add_prediction(reader, prediction)
    return float(metrics.results()[metric])


def main() -> int:
    torch.manual_seed(0)
    scene = Reader("data/scene").with_tasks(TASKS)
    model = Model(scene.task("semantic").channels)
    train(model, scene.split("train"))

    held_out = scene.split("val")
    ours = predict(model, held_out)
    guesses = best_constants(held_out)
    accuracy = score(held_out, ours, "semantic", "pixel_accuracy")
    constant_accuracy = score(held_out, guesses, "semantic", "pixel_accuracy")
    error = score(held_out, ours, "depth", "rmse")
    constant_error = score(held_out, guesses, "depth", "rmse")
    print(f"semantic: pixel accuracy {accuracy:.2f}, and {constant_accuracy:.2f} for a constant")
    print(f"depth: RMSE {error:.2f} m, and {constant_error:.2f} m for a constant")
    return 0 if accuracy > constant_accuracy and error < constant_error else 1


if __name__ == "__main__":
    sys.exit(main())
