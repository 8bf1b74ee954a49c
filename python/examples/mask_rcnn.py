#!/usr/bin/env python3
"""Trains torchvision's Mask R-CNN on the rendered scene for a few steps, and scores it."""

import argparse
from itertools import chain, islice, repeat
from pathlib import Path

import torch
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.rpn import AnchorGenerator

from candle_multitask import Metrics, Reader, Writer

SCENE = Path(__file__).resolve().parents[2] / "data/scene"
TASK = "things"


def small_mask_rcnn(classes: int) -> MaskRCNN:
    """It starts from no weights, and its anchors suit photos of 120×160."""
    backbone = resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d, trainable_layers=5
    )
    sizes = tuple((side,) for side in (8, 16, 32, 64, 96))
    return MaskRCNN(
        backbone,
        num_classes=1 + classes,
        min_size=120,
        max_size=160,
        rpn_anchor_generator=AnchorGenerator(sizes, ((0.5, 1.0, 2.0),) * len(sizes)),
        rpn_post_nms_top_n_train=200,
        rpn_post_nms_top_n_test=100,
        box_batch_size_per_image=48,
        box_detections_per_img=30,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("detections"), help="for the results")
    parser.add_argument("--steps", type=int, default=150)
    args = parser.parse_args()

    torch.manual_seed(0)
    reader = Reader(SCENE, manifest=SCENE / "detection.json")
    model = small_mask_rcnn(len(reader.task(TASK).classes or ()))
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4)
    loader = reader.split("train").loader(batch_size=2, shuffle=0).torch()
    for step, batch in enumerate(islice(chain.from_iterable(repeat(loader)), args.steps)):
        losses = model(batch["rgb"] / 255, batch.objects(TASK))
        loss = torch.stack(list(losses.values())).sum()
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        if step % 10 == 0:
            print(f"step {step}: loss {loss.item():.3f}")

    val, metrics = reader.split("val"), Metrics(reader.task(TASK))
    model.eval()
    with Writer(val, args.out) as writer, torch.no_grad():
        for batch in val.loader(batch_size=2).torch():
            for prediction in val.restore(TASK, batch, model(batch["rgb"] / 255)):
                metrics.add_prediction(val, prediction)
                writer.write(prediction)
    results = metrics.results()
    print(", ".join(f"{name} {results[name]:.3f}" for name in ("box_ap", "mask_ap", "mask_ap50")))


if __name__ == "__main__":
    main()
