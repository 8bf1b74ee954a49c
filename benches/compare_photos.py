#!/usr/bin/env python3
"""Time `multitask bench` and an OpenCV loader in turn on PNG and JPEG datasets, and print a table.

OpenCV always reads the source folder, and `multitask` reads that folder or a pack of it. Rates are
in samples per second, and each figure is the median of the rounds.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from compare import HERE, print_row, rate

BYTES_PER_MEGABYTE = 1_000_000


@dataclass
class Store:
    """One row of the table: a place that `multitask` reads the samples from."""

    name: str
    root: Path
    # The flags with which it is packed, or None for the source folder.
    pack_flags: list[str] | None = None
    rates: list[float] = field(default_factory=list)


@dataclass
class Recipe:
    """A pipeline that the baseline runs on the source folder, and `multitask` on each store."""

    name: str
    source: Path
    stores: list[Store]
    rotates: bool = False
    baseline_rates: list[float] = field(default_factory=list)


def all_recipes(street: Path, room: Path, packs: Path) -> list[Recipe]:
    street_stores = [
        Store("PNG", street),
        Store("a plain pack", packs / "street.pack", []),
        Store("`pack --compress`", packs / "street-compressed.pack", ["--compress"]),
    ]
    room_stores = [
        Store("JPEG and PNG", room),
        Store("`pack --resize 480,640`", packs / "room-resized.pack", ["--resize", "480,640"]),
    ]
    plain_room_pack = Store("a plain pack", packs / "room.pack", [])
    return [
        Recipe("`street`", street, street_stores),
        Recipe("`room`", room, room_stores),
        Recipe("`room`, rotated", room, [plain_room_pack], rotates=True),
    ]


def write_missing_packs(recipe: Recipe, multitask: Path) -> None:
    for store in recipe.stores:
        # A pack gets its index last, so one without it is unfinished.
        if store.pack_flags is None or (store.root / "pack-index.safetensors").exists():
            continue
        command = [str(multitask), "pack", str(recipe.source), "-o", str(store.root)]
        subprocess.run([*command, *store.pack_flags], check=True)


def run_round(recipe: Recipe, baseline: Path, multitask: Path) -> None:
    baseline_flags = ["--rotate"] if recipe.rotates else []
    our_flags = ["--manifest", str(recipe.source / "rotate.json")] if recipe.rotates else []
    recipe.baseline_rates.append(rate(sys.executable, baseline, recipe.source, *baseline_flags))
    for store in recipe.stores:
        store.rates.append(rate(multitask, "bench", store.root, "--json", *our_flags))


def size_in_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def print_header() -> None:
    rates = ["Baseline", "`multitask`", "Ratio", "Range of ratios"]
    print_row("Dataset", "Read from", *rates, "MB", "Of the source's size")
    print("|---|---|--:|--:|--:|--:|--:|--:|")


def print_rows(recipe: Recipe) -> None:
    for store in recipe.stores:
        ratios = [ours / theirs for ours, theirs in zip(store.rates, recipe.baseline_rates)]
        size = size_in_bytes(store.root)
        print_row(
            recipe.name,
            store.name,
            f"{median(recipe.baseline_rates):.1f}",
            f"{median(store.rates):.0f}",
            f"{median(ratios):.1f}×",
            f"{min(ratios):.1f}–{max(ratios):.1f}",
            f"{size / BYTES_PER_MEGABYTE:.0f}",
            f"{size / size_in_bytes(recipe.source):.2f}×",
        )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("street", type=Path, help="the folder `street` of photo_datasets.py")
    parser.add_argument("room", type=Path, help="the folder `room` of photo_datasets.py")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--multitask", type=Path, default=HERE.parent / "target/release/multitask")
    parser.add_argument(
        "--baseline",
        type=Path,
        default=HERE / "photo_baseline.py",
        metavar="SCRIPT",
        help='another Python script that takes ROOT [--rotate] and prints {"samples_per_s": X}',
    )
    parser.add_argument(
        "--packs",
        type=Path,
        metavar="DIR",
        help="keep the packs here, and use those that are here already (default: temporary ones)",
    )
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not args.multitask.is_file():
        parser.error(f"{args.multitask} is missing; run `cargo build --release`")
    return args


def main() -> None:
    args = parse_arguments()
    multitask = args.multitask.resolve()
    with tempfile.TemporaryDirectory() as temporary:
        packs = args.packs or Path(temporary)
        packs.mkdir(parents=True, exist_ok=True)
        recipes = all_recipes(args.street, args.room, packs)
        for recipe in recipes:
            write_missing_packs(recipe, multitask)
        print_header()
        for recipe in recipes:
            for _ in range(args.rounds):
                run_round(recipe, args.baseline, multitask)
            print_rows(recipe)


if __name__ == "__main__":
    main()
