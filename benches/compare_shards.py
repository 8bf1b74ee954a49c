#!/usr/bin/env python3
"""Time `room` as a folder, as tars and as Parquet, beside `webdataset` and `datasets`.

Those two only fetch each sample's files. photo_baseline.py then decodes and augments them with
OpenCV, in a thread for each core. The time that `datasets` takes to copy Parquet into its cache
does not count. It needs: pip install webdataset datasets
"""

import argparse
import json
import random
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import cv2
import datasets  # type: ignore
import numpy as np
import webdataset  # type: ignore
from compare import HERE, print_row, rate
from photo_baseline import BATCH_SIZE, Batch, Loader, usable_cores

SAMPLES_PER_SHARD = 16
EPOCHS = 3
Files = dict[str, bytes]


def write_shards(room: Path, out: Path) -> None:
    """Each form gets a folder in `out`, with a manifest that has the recipe of `room`."""
    manifest = json.loads((room / "multitask.json").read_text())
    columns = {task: sorted((room / task).iterdir()) for task in manifest["tasks"]}
    for form in ("tar", "parquet"):
        (out / form).mkdir()
    for first in range(0, len(columns["rgb"]), SAMPLES_PER_SHARD):
        part = {task: paths[first : first + SAMPLES_PER_SHARD] for task, paths in columns.items()}
        with tarfile.open(out / f"tar/{first}.tar", "w") as tar:
            for paths in zip(*part.values()):
                for task, path in zip(part, paths):
                    tar.add(path, f"{path.stem}.{task}{path.suffix}")
        cells = {task: [{"bytes": it.read_bytes()} for it in part[task]] for task in part}
        features = datasets.Features({task: datasets.Image(decode=False) for task in part})
        datasets.Dataset.from_dict(cells, features).to_parquet(out / f"parquet/{first}.parquet")

    def describe(form: str, place: Callable[[str], dict[str, str]], **top: str) -> None:
        tasks = {task: keys | place(task) for task, keys in manifest["tasks"].items()}
        (out / form / "multitask.json").write_text(json.dumps(manifest | top | {"tasks": tasks}))

    describe("tar", lambda it: {"files": f"{{id}}.{it}{columns[it][0].suffix}"}, archives="*.tar")
    describe("parquet", lambda task: {"table": "*.parquet", "column": task})


def from_tars(folder: Path) -> Callable[[], Iterable[Files]]:
    urls = [str(path) for path in folder.glob("*.tar")]
    samples = webdataset.WebDataset(urls, shardshuffle=len(urls)).shuffle(1000)
    return lambda: ({key.split(".")[0]: it[key] for key in it} for it in samples)


def from_parquet(folder: Path) -> Callable[[], Iterable[Files]]:
    files = [str(path) for path in folder.glob("*.parquet")]
    rows = datasets.Dataset.from_parquet(files, cache_dir=str(folder / ".cache"))

    def epoch() -> Iterable[Files]:
        for index in random.sample(range(len(rows)), len(rows)):
            yield {task: cell["bytes"] for task, cell in rows[index].items()}

    return epoch


def decode(files: Files, task: str) -> np.ndarray:
    return np.asarray(cv2.imdecode(np.frombuffer(files[task], np.uint8), cv2.IMREAD_UNCHANGED))


def baseline_rate(loader: Loader, epoch: Callable[[], Iterable[Files]]) -> float:
    def load_batch(samples: list[Files]) -> None:
        batch = Batch(len(samples), *loader.steps["random_crop"]["size"])
        for slot, files in enumerate(samples):
            loader.load_sample(partial(decode, files), batch, slot)

    rates = []
    with ThreadPoolExecutor(usable_cores()) as pool:
        for _ in range(1 + EPOCHS):
            start, samples = time.perf_counter(), iter(epoch())
            jobs = []
            while group := [files for _, files in zip(range(BATCH_SIZE), samples)]:
                jobs.append(pool.submit(load_batch, group))
            for job in jobs:
                job.result()
            rates.append(len(loader.photos) / (time.perf_counter() - start))
    return median(rates[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("room", type=Path, help="the folder `room` of photo_datasets.py")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--multitask", type=Path, default=HERE.parent / "target/release/multitask")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    datasets.disable_progress_bars()
    loader = Loader(args.room, "multitask.json")
    print_row("Form", "Baseline", "`multitask`", "Ratio", "Share of the folder's speed")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as temporary:
        out = Path(temporary)
        write_shards(args.room, out)
        for form, source in [("tar", from_tars), ("parquet", from_parquet)]:
            epoch, rounds = source(out / form), []
            for _ in range(args.rounds):
                roots = (args.room, out / form)
                folder, ours = (rate(args.multitask, "bench", root, "--json") for root in roots)
                theirs = baseline_rate(loader, epoch)
                rounds.append((theirs, ours, ours / theirs, ours / folder))
            theirs, ours, ratio, share = map(median, zip(*rounds))
            print_row(form, f"{theirs:.0f}", f"{ours:.0f}", f"{ratio:.1f}×", f"{share:.0%}")


if __name__ == "__main__":
    main()
