#!/usr/bin/env python3
"""Time `multitask eval` beside pycocotools, each from its start to the AP of predicted masks.

The dataset's manifest needs a task `things` with one COCO file. The results are its own masks,
each shifted several times and given a random score, and sometimes another category.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
from compare import HERE, print_row
from pycocotools import mask as rle  # type: ignore
from pycocotools.coco import COCO  # type: ignore

BASELINE = """
import sys
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
truth = COCO(sys.argv[1])
scores = COCOeval(truth, truth.loadRes(sys.argv[2]), "segm")
scores.evaluate(), scores.accumulate(), scores.summarize()
print(scores.stats[0])
"""


def write_results(annotations: Path, path: Path, tries: int) -> None:
    truth, rng, results = COCO(annotations), np.random.default_rng(0), []
    categories = truth.getCatIds()
    for annotation in truth.anns.values():
        mask = truth.annToMask(annotation)
        for _ in range(tries):
            runs = rle.encode(np.asfortranarray(np.roll(mask, rng.integers(-9, 10, 2), (0, 1))))
            category = annotation["category_id"] if rng.random() < 0.5 else rng.choice(categories)
            ids = {"image_id": annotation["image_id"], "category_id": int(category)}
            runs["counts"] = runs["counts"].decode()
            results.append({**ids, "segmentation": runs, "score": round(rng.random(), 4)})
    path.write_text(json.dumps(results))


def timed(*command: str | Path) -> tuple[float, str]:
    start = time.perf_counter()
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - start, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("--tries", type=int, default=10, help="results for each object")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--multitask", type=Path, default=HERE.parent / "target/release/multitask")
    args = parser.parse_args()
    manifest = json.loads((args.root / "multitask.json").read_text())
    annotations = args.root / manifest["tasks"]["things"]["coco"]
    rounds = []
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "things.json"
        write_results(annotations, results, args.tries)
        for _ in range(args.rounds):
            theirs, printed = timed(sys.executable, "-c", BASELINE, annotations, results)
            ours, text = timed(args.multitask, "eval", args.root, "--predictions", folder, "--json")
            figures = float(printed.split()[-1]), json.loads(text)["tasks"]["things"]["mask_ap"]
            if abs(figures[0] - figures[1]) > 1e-6:
                sys.exit(f"the figures differ: {figures}")
            rounds.append((theirs, ours, theirs / ours))
    theirs, ours, ratio = map(median, zip(*rounds))
    print_row("pycocotools", "`multitask`", "Ratio")
    print("|--:|--:|--:|")
    print_row(f"{theirs:.2f} s", f"{ours:.2f} s", f"{ratio:.1f}×")


if __name__ == "__main__":
    main()
